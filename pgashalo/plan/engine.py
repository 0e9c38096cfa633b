"""The engine behind every data movement: routes compiled once, then started and waited for."""

from __future__ import annotations

import contextlib
import weakref
from collections import OrderedDict
from collections.abc import Callable, Sequence

import numpy as np
from numpy.lib.stride_tricks import as_strided

from .._native import ffi, lib
from ..checks import seconds
from ..datatypes import OPS, Array, op_code
from ..errors import Error
from ..memory.shared import address_of
from ..notify import nanoseconds
from ..runtime.context import Context
from ..runtime.lifetime import Lifetime
from ..transport.choice import connect
from ..transport.link import Arrays, Link, Route
from ..transport.pairing import pair_up, pieces_by_link
from ..transport.program import Program, Replay
from .arrivals import Arrivals, Source

REVERSE = 1  # the route that a handle accumulates along, if calls bring their arrays
KEPT_STRIDES = 16  # programs for other strides than the plan's own
_BEGUN = (lib.PH_UNDER_WAY, lib.PH_COMPLETE)

# C goes on with these whatever becomes of their owners.
_in_flight: set[Engine] = set()


class Call:
    """One way to start an exchange: a route, a reduction and the arrays. `c` is its `ph_call`."""

    def __init__(
        self, engine: Engine, route: int, op: int, arrays: Sequence[Array] | None, hold: bool
    ) -> None:
        self._handle, self._engine, self._route = 0, weakref.ref(engine), route
        self._programs = [engine.program(route, arrays)]
        self._arrays = arrays if hold else None
        self._like = None if arrays is None else [_Like(array) for array in arrays]
        addresses = [ffi.cast("void *", address_of(array)) for array in self._arrays or ()]
        self._pointers = ffi.NULL if self._arrays is None else ffi.new("void *[]", addresses)
        self.c = ffi.new("ph_call *", [self._programs[0].c, self._pointers, op])

    def handle(self) -> int:
        """The integer by which the functions of `pgashalo.h` make this call, while it lasts."""
        engine = self._engine()
        if not self._handle and engine:
            ops = engine.reverse_ops() if self._route == 0 else 0
            if ops:
                arrays = None if self._like is None else [like.array() for like in self._like]
                self._programs.append(engine.program(REVERSE, arrays))
            engine.replay.describe_links()
            self._handle = lib.ph_plan_handle(self.c, self._programs[1].c if ops else ffi.NULL, ops)
        if not self._handle:
            raise Error("no handle is to be had: the plan is gone, or memory has run out")
        return self._handle

    def __del__(self, revoke: Callable[[int], None] = lib.ph_revoke) -> None:
        if self._handle:
            revoke(self._handle)


class _Like:
    """All about an array but its memory."""

    def __init__(self, array: Array) -> None:
        self._dtype, self._shape, self._strides = array.dtype, array.shape, array.strides

    def array(self) -> Array:
        """One to compile moves for. Its elements must never be touched."""
        return as_strided(np.empty(1, self._dtype), self._shape, self._strides)


class Engine:
    """The links of some routes, of which one at a time is in flight. Made and freed collectively.

    Every rank passes the same numbers of routes and rounds, and no empty piece. `own` is the call
    along the first route, with `op`, on the plan's own arrays. `while_waiting` is called every few
    milliseconds of a wait, with the seconds so far, and may raise.
    """

    def __init__(
        self,
        context: Context,
        routes: Sequence[Route],
        transport: str,
        what: str,
        *,
        timeout: float | None = None,
        op: int = lib.PH_REPLACE,
        arrays: Arrays | None = None,
    ) -> None:
        self._routes, self._arrays = routes, arrays
        own, count = (arrays.own, len(arrays.own)) if arrays else ((), None)
        self.links = pair_up(context, routes, own, what)
        others = [link for link in self.links if link.rank != context.rank]
        keys = [(r, k) for r, route in enumerate(routes) for k in range(len(route))]
        self._window, self._carrier = connect(context, others, keys, count, transport, what)
        self.replay = Replay(context, others, what, timeout, own)
        self.c = self.replay.c
        if self._window:
            self.c.bell = ffi.cast("uint32_t *", address_of(self._window.part(context.rank)))
        self.while_waiting: Callable[[float], object] | None = None
        self._own_strides = [array.strides for array in own]
        self._own_programs: dict[int, Program] = {}
        self._other_programs: OrderedDict[object, Program] = OrderedDict()
        self._route_of: weakref.WeakKeyDictionary[Program, int] = weakref.WeakKeyDictionary()
        self._calls: dict[tuple[int, int], Call] = {}
        self._arrivals: dict[int, Arrivals] = {}
        self._held: object = None  # what the exchange in flight needs
        try:
            with context.together(what):
                self.own = self.call(0, op)
        except Error:
            self.free()
            raise
        self.c.serial = context.steps
        context.plans[context.steps] = self
        context.departures.neighbours.update(link.rank for link in others)

    def end_with(self, lifetime: Lifetime) -> None:
        """Be freed when `lifetime` ends. What holds nothing of MPI's may go with its owner."""
        (lifetime.at_end if self._carrier else lifetime.at_end_if_alive)(self.free)

    @property
    def finished(self) -> int:
        """The number of exchanges completed."""
        return int(self.c.finished)

    @property
    def in_flight(self) -> bool:
        """Whether an exchange has begun, and not yet been waited for."""
        return self.c.state in _BEGUN

    @property
    def busy_ns(self) -> int:
        """The time spent in exchanges, copying and waiting."""
        return int(self.c.copy_ns + self.c.wait_ns)

    def program(self, route: int, arrays: Sequence[Array] | None = None) -> Program:
        """A route's compiled form for the strides of `arrays`. It is made when first needed."""
        strides = self._own_strides if arrays is None else [array.strides for array in arrays]
        if arrays is None or strides == self._own_strides:
            if route not in self._own_programs:
                self._own_programs[route] = self._compile(route, None)
            return self._own_programs[route]
        key, others = (route, *strides), self._other_programs
        others[key] = program = others.pop(key, None) or self._compile(route, arrays)
        if len(others) > KEPT_STRIDES:
            others.popitem(last=False)
        return program

    def _compile(self, route: int, arrays: Sequence[Array] | None) -> Program:
        if self.c.state == lib.PH_SHUT:
            self.replay.require_rest()
        links = [link for link in self.links if link.key[0] == route]
        if arrays is None or self._arrays is None:
            own = self._arrays.own if self._arrays else ()
            pieces = {link: (link.send.mine, link.receive.mine) for link in links}
            program = Program(self.replay, self._routes[route], pieces, own)
        else:
            rounds = self._arrays.routes_on(arrays)[route]
            found = pieces_by_link([rounds], arrays)
            pieces = {link: found[link.rank][0, link.key[1]] for link in links}
            program = Program(self.replay, rounds, pieces, arrays, own_strides=False)
        self._route_of[program] = route
        return program

    def call(
        self,
        route: int = 0,
        op: int = lib.PH_REPLACE,
        arrays: Sequence[Array] | None = None,
        *,
        hold: bool = True,
    ) -> Call:
        """The call along `route` that combines by the C code `op`, on `arrays` or the plan's own.

        They must have the shapes and dtypes of its own. Without `hold` the call has just their
        strides, and the arrays must come with each use.
        """
        if arrays is not None:
            return Call(self, route, op, arrays, hold)
        if (route, op) not in self._calls:
            self._calls[route, op] = Call(self, route, op, None, hold)
        return self._calls[route, op]

    def handle(self) -> int:
        """The handle of the plan's own call."""
        return self.own.handle()

    def reverse_ops(self) -> int:
        """The reductions that a handle can accumulate by, with bit `op` set for each."""
        if not self._arrays or len(self._routes) <= REVERSE:
            return 0
        ops = 0
        for op in OPS:
            with contextlib.suppress(Error):
                ops |= 1 << op_code(op, {array.dtype for array in self._arrays.own})
        return ops

    def _hold(self, *needed: object) -> None:
        self._held = needed
        _in_flight.add(self)

    def _let_go(self) -> None:
        self._held = None
        _in_flight.discard(self)

    def exchange(self, call: Call) -> None:
        """Do one whole exchange."""
        try:
            if status := lib.ph_exchange(call.c):
                self.resume(status, call)
        except KeyboardInterrupt:
            self.interrupted(call)
            raise

    def resume(self, status: int, call: Call, arrays: object = None) -> None:
        """Go on with an exchange for which C has returned `status`, or raise."""
        if status != lib.PH_IN_FLIGHT and self.c.state in _BEGUN:
            self._hold(call, arrays)
        self.replay.conclude(status, self.while_waiting)
        self._let_go()

    def interrupted(self, *needed: object) -> None:
        """After Ctrl-C, let one `wait` follow even if the exchange had just ended.

        If it has not, `needed` is kept for it: its call, and any arrays that this does not hold.
        """
        if self.c.state == lib.PH_RESTING:
            self.c.ended_unasked = True
        elif self.c.state in _BEGUN:
            self._hold(self._held, *needed)

    def start(self, call: Call) -> None:
        """Begin an exchange."""
        try:
            if status := lib.ph_start(call.c):
                self.replay.conclude(status)
        except KeyboardInterrupt:
            self.interrupted(call)
            raise
        self._held = call
        _in_flight.add(self)

    def advance(self) -> bool:
        """Do what this exchange can do without blocking, and say whether it is complete."""
        if self.c.operation.polls:
            lib.ph_poll(self.c.operation.site)
        return self._is_complete(lib.ph_advance(self.c))

    def test(self) -> bool:
        """Advance everything in flight, and say whether this exchange is complete."""
        return self._is_complete(lib.ph_test(self.c))

    def _is_complete(self, status: int) -> bool:
        return status != lib.PH_RUNNING and not (status and self.replay.conclude(status))

    def _limit(self, timeout: float | None) -> int:
        return int(self.c.timeout_ns) if timeout is None else nanoseconds(seconds(timeout))

    def wait(self, timeout: float | None = None) -> None:
        """End the exchange in flight, within `timeout` seconds or else the plan's own limit."""
        try:
            if status := lib.ph_wait(self.c, self._limit(timeout), -1):
                self.replay.conclude(status, self.while_waiting)
            self._held = None
            _in_flight.discard(self)
        except KeyboardInterrupt:
            self.interrupted()
            raise

    def wait_any(self, timeout: float | None = None) -> Source | None:
        """The next direction or rank whose data is complete. None ends the exchange."""
        c, limit = self.c, self._limit(timeout)
        if c.state not in _BEGUN:
            self.wait(timeout)  # it raises, unless the exchange has only just ended
            c.ended_unasked = True
            return None
        route = next(r for program, r in self._route_of.items() if program.c == c.program)
        if route not in self._arrivals:
            self._arrivals[route] = Arrivals(c, route, self._routes[route], self.links)
        arrivals = self._arrivals[route]
        while True:
            seen = c.arrivals
            source = arrivals.next()
            if source is not None:
                return source
            if arrivals.all_reported:
                self.wait(timeout)
                c.ended_unasked = True
                return None
            self.replay.conclude(lib.ph_wait(c, limit, seen), self.while_waiting)

    def pending(self) -> list[Link]:
        """The links of the current round that have not finished."""
        if self.c.state != lib.PH_UNDER_WAY:
            return []
        return [link for link in self.replay.links if link.c.todo]

    def explain(self) -> str:
        """What the exchange in flight waits for."""
        return self.replay.explain(lib.PH_RUNNING)

    def check_neighbours(self) -> None:
        """Raise if the exchange in flight needs a rank that has left."""
        if lib.ph_deserter(self.c) >= 0:
            self.test()

    def disown(self) -> None:
        """In a forked child: refuse all exchanges from now on."""
        self.c.state, self.c.operation.lock = lib.PH_SHUT, 0
        _in_flight.discard(self)

    def free(self) -> None:
        """Give everything back, and drop any exchange in flight. All ranks must be here."""
        lib.ph_close(self.c)
        if self._carrier:
            self._carrier.free()
        self._let_go()
        for program in self._route_of:
            program.drop()
        self.links, self.replay.links, self._routes, self._arrivals = [], [], [], {}
        self._window = self._carrier = self._arrays = None

    def __del__(self, close: Callable[[object], None] = lib.ph_close) -> None:
        if hasattr(self, "c"):  # compiled code may have left an exchange in flight
            close(self.c)
