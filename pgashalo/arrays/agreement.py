"""Finds out when ranks give a call such as `Grid.exchange` different things, at no other cost.

A rank that knows the plan for its arrays starts at once. One that does not cannot simply enter a
collective call, which could never be withdrawn: it first goes through a barrier of notes. A rank
that has waited long tells its neighbours what it is doing, too. Whoever hears of another plan for
the same call raises, and passes an alarm on to all that may wait for it. An alarm spares
the calls before the one that failed, which a slower rank may still be finishing.
"""

from __future__ import annotations

from collections import deque
from typing import NamedTuple, NoReturn

from ..errors import Error, RankLeft
from ..runtime.context import Context, may_call_mpi
from ..runtime.mpi import MPI

PATIENT_SECONDS = 0.25
REMEMBERED_CALLS = 64
ALARM, STALL = -2, -1  # in the place of a round of the barrier


class Word(NamedTuple):
    """What one rank tells another."""

    era: int
    call: int
    round: int
    text: str  # the plan, or the alarm's message


class Agreement:
    """The notes on a series of calls. `calls` counts them, and `plans` describes the last ones.

    Messages name the function `what`, the `subject` that ranks can disagree on, and a `hint`.
    """

    def __init__(self, context: Context, what: str, subject: str, hint: str) -> None:
        self._what, self._subject, self._hint = what, subject, hint
        self._context, self._tag = context, context.take_tag()
        rank, size = context.rank, context.size
        self._distances = [1 << k for k in range((size - 1).bit_length())]
        self.neighbours = {(rank + distance) % size for distance in self._distances}
        context.departures.neighbours.update(self.neighbours)
        self.calls, self.failed, self._era = 0, False, 0
        self.plans: deque[str] = deque(maxlen=REMEMBERED_CALLS)
        self._heard: list[tuple[int, Word]] = []
        self._sends: list[MPI.Request] = []
        self._stalls: dict[int, tuple[int, MPI.Request]] = {}

    def restart(self) -> None:
        """Forget a failure. All ranks do so together."""
        self.calls, self.failed, self._era = 0, False, self._era + 1
        self.plans.clear()
        self._stalls = {rank: (-1, send) for rank, (_, send) in self._stalls.items()}

    def _send(self, rank: int, round_: int, text: str, call: int | None = None) -> MPI.Request:
        word = Word(self._era, self.calls if call is None else call, round_, text)
        self._sends = [send for send in self._sends if not send.Test()]
        self._sends.append(self._context.comm.issend(word, rank, self._tag))
        return self._sends[-1]

    def _receive(self) -> None:
        status = MPI.Status()
        while message := self._context.comm.improbe(MPI.ANY_SOURCE, self._tag, status):
            self._heard.append((status.source, message.recv()))

    def _listen(self) -> None:
        """Raise at an alarm or at another plan, and keep the words that are for later."""
        self._receive()
        for rank, (era, call, round_, text) in self._heard:
            if era != self._era or (age := self.calls - call) < 0:
                continue
            if round_ == ALARM:
                self.fail(Error(text), text, call)
            if age < len(self.plans) and text != self.plans[-1 - age]:
                self.disagree(self.plans[-1 - age], rank, text, call)
        self._heard = [(r, w) for r, w in self._heard if w[:2] >= (self._era, self.calls)]

    def disagree(self, mine: str, rank: int, theirs: str, call: int = 0) -> NoReturn:
        """Fail, since `rank` has another plan for a call."""
        text = (
            f"ranks disagree on {self._subject} of {self._what}: rank {self._context.rank} "
            f"has {mine}; rank {rank} has {theirs}. {self._hint}"
        )
        self.fail(Error(text), text, call)

    def tell(self) -> None:
        """Let the neighbours know this call's plan, before a wait in which this cannot listen."""
        self._receive()
        for rank in self.neighbours - {self._context.rank}:
            self._send(rank, STALL, self.plans[-1])

    def fail(self, error: Error, text: str, call: int = 0) -> NoReturn:
        """Raise `error` here, and one with `text` on the ranks that would wait, from `call` on."""
        if not self.failed and may_call_mpi():
            for rank in self.neighbours - {self._context.rank}:
                self._send(rank, ALARM, text, call)
        self.failed = True
        raise error

    def while_waiting(self, seconds: float) -> None:
        """Call now and then in an exchange that has not ended."""
        if not may_call_mpi():
            return
        self._listen()
        for rank in self.neighbours - {self._context.rank} if seconds > PATIENT_SECONDS else ():
            call, send = self._stalls.get(rank, (None, MPI.REQUEST_NULL))
            if call != self.calls and send.Test():  # so few pile up at a rank that never listens
                self._stalls[rank] = self.calls, self._send(rank, STALL, self.plans[-1])

    def confirm(self) -> None:
        """Return once all ranks are known to need the same plan for this call."""
        context = self._context
        for round_, distance in enumerate(self._distances):
            self._send((context.rank + distance) % context.size, round_, self.plans[-1])
            self._await((context.rank - distance) % context.size, round_)

    def _await(self, rank: int, round_: int) -> None:
        def ready() -> bool:
            gone = rank in self._context.departures.left
            self._listen()
            if (rank, (self._era, self.calls, round_, self.plans[-1])) in self._heard:
                return True
            if gone:
                raise RankLeft(
                    f"{self._what} needs all ranks, but rank {rank} has left the program"
                )
            return False

        self._context.waiter.until(
            ready, lambda: f"rank {self._context.rank} waits for rank {rank} in {self._what}"
        )

    def free(self) -> None:
        """Receive the words that nobody listened for. Collective."""
        barrier: list[MPI.Request] = []

        def drained() -> bool:
            self._receive()
            if not barrier and MPI.Request.Testall(self._sends):
                barrier.append(self._context.last_barrier())
            return bool(barrier) and barrier[0].Test()

        self._context.waiter.until(drained)
        self._context.return_tag(self._tag)
