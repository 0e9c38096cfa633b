"""Leaving the program without leaving others to wait.

A rank that ends tells its neighbours how far it got, so that any that need more from it raise.
It then waits for the others, as MPI_Finalize would, and all free what was left open together.
"""

from __future__ import annotations

import atexit
import os
import sys
import threading
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .mpi import MPI

if TYPE_CHECKING:
    from .context import Context


class Note(NamedTuple):
    """How far a rank had got when it left."""

    rank: int
    steps: int  # collective steps finished
    exchanges: dict[int, int]  # exchanges finished, by the plan's serial number


# What frees each open object that holds MPI resources, oldest first. Holding the objects here
# keeps the garbage collector, which runs at other times on other ranks, from freeing them.
unclosed: dict[object, Callable[[], None]] = {}

# What delivers the data that a rank still owes to others. Its note must not overtake that.
undelivered: dict[object, Callable[[], None]] = {}


class Farewell:
    """The notes of one communicator's ranks. `comm` carries nothing else."""

    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm = comm
        self.steps = 0
        self.said = False  # this rank has left, and MPI may be gone
        self.plans: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self.left: dict[int, Note] = {}
        # The next rank is told as well, and passes the word on if it meets a collective call.
        self._next = (comm.rank + 1) % comm.size
        self.neighbours = {self._next}
        self._sends: list[MPI.Request] = []
        self._barrier: MPI.Request | None = None
        self._kept: list[object] = []
        self._lock = threading.Lock()

    def listen(self) -> None:
        """Receive any notes. This also makes MPI progress."""
        while message := self.comm.improbe():
            note = message.recv()
            with self._lock:  # a new dict, since another thread may be reading the old
                self.left = {**self.left, note.rank: note}

    def missing_from_step(self) -> int | None:
        """The first rank heard of that will never finish the collective step under way."""
        for note in self.left.values():
            if note.steps <= self.steps:
                self._sends.append(self.comm.issend(note, self._next))
                return note.rank
        return None

    def never_finishes(self, rank: int, serial: int, finished: int) -> bool:
        """Whether `rank` left before it had finished more than `finished` of a plan's exchanges."""
        return rank in self.left and self.left[rank].exchanges.get(serial, 0) <= finished

    def keep(self, operation: object) -> None:
        """Hold on to the buffers of an MPI operation that was given up."""
        self._kept.append(operation)

    def say(self) -> None:
        """Tell the neighbours that this rank is leaving."""
        self.said = True
        exchanges = {serial: plan.finished for serial, plan in self.plans.items()}
        note = Note(self.comm.rank, self.steps, exchanges)
        # The first note heard goes ahead of this one, so that errors name the rank that began it.
        notes = [*list(self.left.values())[:1], note]
        for rank in self.neighbours - {note.rank}:
            self._sends += [self.comm.issend(n, rank) for n in notes if n.rank != rank]

    def all_have_left(self) -> bool:
        """Whether every rank is leaving, and every note has been received."""
        self.listen()
        if self._barrier is None and MPI.Request.Testall(self._sends):
            self._barrier = self.comm.Ibarrier()
        return self._barrier is not None and self._barrier.Test()


def install(contexts: list[Context]) -> None:
    """Arrange to take leave of `contexts`, at exit or in MPI_Finalize, whichever is first."""
    pid = os.getpid()

    def leave(*_: object) -> None:
        if contexts and os.getpid() == pid and not aborting and not MPI.Is_finalized():
            _leave(contexts)
            contexts.clear()

    # `python -m mpi4py` aborts the job after a failure, but only once the exit handlers are done.
    aborting = False
    runner: Any = sys.modules.get("mpi4py.run")
    if runner:
        set_abort_status = runner.set_abort_status

        def note_failure(status: Any) -> None:
            nonlocal aborting
            aborting = bool(status.code if isinstance(status, SystemExit) else status)
            set_abort_status(status)

        runner.set_abort_status = note_failure

    atexit.register(leave)
    # MPI_Finalize deletes the attributes of COMM_SELF before anything else.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=leave), None)


def _leave(contexts: Sequence[Context]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream and not stream.closed:
            stream.flush()
    for deliver in list(undelivered.values()):
        deliver()
    for context in contexts:
        context.farewell.say()
    contexts[0].waiter.until(lambda: min([c.farewell.all_have_left() for c in contexts]))
    for free in reversed(list(unclosed.values())):
        free()
