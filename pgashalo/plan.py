"""Plans: transfers worked out once, then replayed with start, test and wait."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ._native import ffi, lib
from .context import Context, communicator
from .datatypes import Strided, host_array, op_code, solid_views
from .engine import Engine
from .errors import Error, seconds, whole_number
from .mpi import MPI
from .notify import advance_all, in_flight
from .resource import Resource
from .transport.choice import transport_name
from .transport.link import Round, Route, Transfer

_exchange = lib.ph_exchange

# A route that C refuses to start, for plans that have to take the way through Python.
_NO_PLAN = ffi.new("ph_plan *", {"status": lib.PH_CLOSED})
_NO_ROUTE = ffi.new("ph_route *", {"plan": _NO_PLAN})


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


class Replayable(Resource):
    """What `Plan` and `Halo` share: an engine, whose first route is the exchange."""

    def __init__(
        self,
        context: Context,
        routes: Sequence[Route],
        *parents: Resource,
        transport: str,
        timeout: float | None,
        op: int = lib.PH_REPLACE,
    ) -> None:
        self._engine = Engine(context, routes, transport, type(self).__name__)
        super().__init__(context, *parents)
        self._engine.pin(self)
        self._timeout, self._op = timeout, op
        route = self._engine.program(0).c
        route.op = op
        self._route = _NO_ROUTE if self._engine.uses_mpi else route

    def exchange(self) -> None:
        """Do one whole exchange, as `start` and `wait` would."""
        status = _exchange(self._route)
        if not status:  # the usual case within a node: one call did it all
            if in_flight:
                advance_all()
        elif status == lib.PH_RUNNING:
            self._engine.resume(self._timeout)
        else:
            self._engine.start(0, self._op)
            self._engine.wait(self._timeout)

    def start(self) -> None:
        """Begin an exchange, without waiting for any other rank."""
        self._engine.start(0, self._op)

    def test(self) -> bool:
        """Whether `wait` would return at once. It never blocks; `wait` must still be called."""
        return self._engine.test()

    def wait(self, timeout: float | None = None) -> None:
        """End the exchange in flight. `timeout` replaces the plan's own, for this call.

        After `Timeout` the exchange is still in flight, and `wait` can be called again.
        """
        self._engine.wait(self._timeout if timeout is None else seconds(timeout))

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
        """The time spent copying and waiting so far. Time in MPI counts as waiting."""
        c = self._engine.c
        return Timings(c.finished, c.copy_ns / 1e9, c.wait_ns / 1e9)

    def _free(self) -> None:
        self._route = _NO_ROUTE
        self._engine.free()


class Plan(Replayable):
    """Any set of transfers between arrays, compiled once and replayed. Collective.

    `sends` and `receives` hold `(rank, view)` pairs, with NumPy views of any strides. What one
    rank sends to another fills that rank's receives from it, in the order of the lists, and each
    view in C order. Nothing that is sent may also be received into.

    With `op` ("sum", "min", "max", "prod" or "replace"), receives may overlap, and are combined
    with what is there in the order of the list. Without it they must not overlap.
    """

    def __init__(
        self,
        sends: Iterable[tuple[int, Any]] = (),
        receives: Iterable[tuple[int, Any]] = (),
        *,
        comm: MPI.Comm | None = None,
        op: str | None = None,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        context = Context.acquire(communicator(comm))
        try:
            with context.together("Plan") as facts:
                outgoing = _transfers(context, sends, "sends")
                incoming = _transfers(context, receives, "receives")
                code = op_code("replace" if op is None else op, {t.piece.dtype for t in incoming})
                facts["op"] = op
                facts["transport"] = transport = transport_name(transport)
                timeout = seconds(timeout)
            round_ = Round(outgoing, incoming, reduces=op is not None, ordered=op is not None)
            super().__init__(context, [[round_]], transport=transport, timeout=timeout, op=code)
        except Error:
            context.release()
            raise

    def _free(self) -> None:
        super()._free()
        self._context.release()


def _transfers(context: Context, pairs: Iterable[tuple[int, Any]], what: str) -> list[Transfer]:
    transfers = []
    for k, pair in enumerate(pairs):
        name = f"{what}[{k}]"
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise Error(f"{name} must be a (rank, view) pair")
        rank = whole_number(pair[0], f"the rank of {name}", None)
        if rank == MPI.PROC_NULL:
            continue
        if not 0 <= rank < context.size:
            raise Error(f"{name} names rank {rank}, but the communicator has {context.size} ranks")
        view = host_array(pair[1], writable=what == "receives")
        transfers += [
            Transfer(rank, Strided.of(part), name) for part in solid_views(view) if part.size
        ]
    return transfers


def move_once(context: Context, round_: Round, what: str) -> None:
    """Run transfers a single time. Collective. Messages need the least setting up."""
    engine = Engine(context, [[round_]], "p2p", what)
    engine.start(0, lib.PH_REPLACE)
    engine.wait(None)
    engine.free()
