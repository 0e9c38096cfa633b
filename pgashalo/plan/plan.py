"""Plans: transfers worked out once, then replayed with start, test and wait."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .._native import lib
from ..checks import seconds
from ..datatypes import op_code
from ..runtime.context import Context, borrowed
from ..runtime.mpi import MPI
from ..runtime.resource import Inner, Resource
from ..transport.choice import transport_name
from ..transport.link import Arrays, Round, Route
from . import messages
from .engine import Engine
from .races import refuse_races

_exchange = lib.ph_exchange


class LinkInfo(NamedTuple):
    """What one exchange moves between this rank and `rank`, and how.

    `path` is "local", "direct", "staged", "direct+staged", "rma" or "p2p".
    """

    rank: int
    bytes_sent: int
    bytes_received: int
    path: str


class Timings(NamedTuple):
    """Totals since a plan was made: exchanges completed, and seconds spent in them."""

    exchanges: int
    copying: float
    waiting: float


def timings_of(engine: Engine) -> Timings:
    """An engine's totals."""
    return Timings(engine.finished, engine.c.copy_ns / 1e9, engine.c.wait_ns / 1e9)


@dataclass
class PlanInner(Inner):
    """A plan's engine, for those that drive it beside others."""

    engine: Engine


class Replayable(Resource):
    """What `Plan` and `Halo` share: an engine, whose first route is the exchange."""

    inner: PlanInner

    def __init__(
        self,
        context: Context,
        routes: Sequence[Route],
        *parents: Resource,
        transport: str,
        timeout: float | None,
        op: int = lib.PH_REPLACE,
        arrays: Arrays | None = None,
        what: str | None = None,
    ) -> None:
        what = what or type(self).__name__
        self._engine = engine = Engine(
            context, routes, transport, what, timeout=timeout, op=op, arrays=arrays
        )
        super().__init__(context, *parents)
        self.inner = PlanInner(**vars(self.inner), engine=engine)
        engine.end_with(self._lifetime)
        self._own = engine.own.c

    def exchange(self) -> None:
        """Do one whole exchange, as `start` and `wait` would."""
        try:
            if status := _exchange(self._own):
                self._engine.resume(status, self._engine.own)
        except KeyboardInterrupt:
            self._engine.interrupted()
            raise

    def start(self) -> None:
        """Begin an exchange, without waiting for any other rank."""
        self._engine.start(self._engine.own)

    def test(self) -> bool:
        """Whether `wait` would return at once. It never blocks; `wait` must still be called."""
        return self._engine.test()

    def wait(self, timeout: float | None = None) -> None:
        """End the exchange in flight. `timeout` replaces the plan's own, for this call.

        After `Timeout` the exchange is still in flight, and `wait` can be called again.
        """
        self._engine.wait(timeout)

    def wait_any(self, timeout: float | None = None) -> tuple[int, ...] | int | None:
        """Wait for the next direction whose ghosts are complete, such as `(1, 0, 0)`.

        Data that has no direction, as on a mesh, is named by the rank that sends it. After the
        last comes None, which ends the exchange as `wait` does; a `wait` may follow all the same.
        """
        return self._engine.wait_any(timeout)

    @property
    def handle(self) -> int:
        """The integer by which compiled code drives this, through `pgashalo.h`."""
        self._require_open()
        return self._engine.handle()

    @property
    def links(self) -> list[LinkInfo]:
        """The links of `exchange`: one for each neighbour in each round, this rank included."""
        self._require_open()
        return [
            LinkInfo(link.rank, link.send.nbytes, link.receive.nbytes, link.path)
            for link in self._engine.links
            if link.key[0] == 0
        ]

    @property
    def timings(self) -> Timings:
        """The time spent copying and waiting so far."""
        return timings_of(self._engine)


class Plan(Replayable):
    """Any set of transfers between arrays, compiled once and replayed. Collective.

    `sends` and `receives` hold `(rank, buffer)` or `(rank, buffer, tag)`. A buffer is a NumPy
    view of any strides, taken in C order, or one of mpi4py's specifications, such as
    `[array, count, datatype]`. What one rank sends to another fills that rank's receives from it
    with the same tag, 0 unless given, in the order of the lists. `MPI.PROC_NULL` is skipped.
    Nothing that is sent may also be received into.

    With `op` ("sum", "min", "max", "prod" or "replace"), receives may overlap, and are combined
    with what is there in the order of their tags, then of the list. Without it they must not.
    """

    def __init__(
        self,
        sends: Iterable[Sequence[Any]] = (),
        receives: Iterable[Sequence[Any]] = (),
        *,
        comm: MPI.Comm | None = None,
        op: str | None = None,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        with borrowed(comm) as context:
            with context.together("Plan") as facts:
                sent = messages.parse(context, sends, "sends")
                expected = messages.parse(context, receives, "receives")
                outgoing, incoming = messages.transfers(sent), messages.transfers(expected)
                refuse_races(outgoing, incoming, reduces=op is not None)
                code = op_code("replace" if op is None else op, {t.piece.dtype for t in incoming})
                facts["op"] = op
                facts["transport"] = transport = transport_name(transport)
                timeout = seconds(timeout)
            messages.match(context, sent, expected)
            round_ = Round(outgoing, incoming, reduces=op is not None, ordered=op is not None)
            super().__init__(context, [[round_]], transport=transport, timeout=timeout, op=code)


def move_once(context: Context, round_: Round, what: str) -> None:
    """Run transfers a single time. Collective. Messages need the least setting up."""
    engine = Engine(context, [[round_]], "p2p", what)
    engine.exchange(engine.own)
    engine.free()
