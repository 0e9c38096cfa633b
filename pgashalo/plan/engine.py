"""The engine behind every data movement: routes compiled once, then started and waited for."""

from __future__ import annotations

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import perf_counter_ns

from .._native import ffi, lib
from ..errors import Error, RankLeft
from ..memory.shared import address_of
from ..notify import advance_all, in_flight
from ..runtime.context import FORKED, Context, may_call_mpi
from ..transport.choice import connect
from ..transport.link import Link, Route
from ..transport.pairing import pair_up
from ..transport.program import Program

RUNNING, REFUSED, IDLE = lib.PH_RUNNING, lib.PH_REFUSED, lib.PH_IDLE
SPIN_NS = 20_000  # between two looks at the other plans, MPI and signals

_latency_ns = 0


@contextmanager
def simulated_latency(seconds: float) -> Iterator[None]:
    """Give the plans made in this block a simulated latency on their shared-memory links.

    A rank sees its neighbour's start that much later, at no cost in CPU time to either.
    """
    global _latency_ns
    before, _latency_ns = _latency_ns, round(1e9 * seconds)
    try:
        yield
    finally:
        _latency_ns = before


def _direction_text(direction: tuple[int, ...]) -> str:
    return f"({', '.join(f'{side:+d}' if side else '0' for side in direction)})"


class Engine:
    """The links of some routes, of which one at a time is in flight. Made and freed collectively.

    Every rank passes the same numbers of routes and rounds, and no empty piece.
    """

    def __init__(
        self, context: Context, routes: Sequence[Route], transport: str, what: str
    ) -> None:
        self._context, self._routes, self._what = context, routes, what
        self.links = pair_up(context, routes, what)
        others = [link for link in self.links if link.rank != context.rank]
        keys = [(r, k) for r, route in enumerate(routes) for k in range(len(route))]
        self._window, self._carrier = connect(context, others, keys, transport, what)
        self.uses_mpi = any(link.channel for link in others)
        self.c = ffi.new("ph_plan *", {"crowded": context.waiter.crowded})
        self.c.latency_ns = _latency_ns
        if self._window:
            self.c.bell = ffi.cast("uint32_t *", address_of(self._window.part(context.rank)))
        self._programs: dict[int, Program] = {}
        self._lock = threading.Lock()
        try:
            with context.together(what):
                self._active = self.program(0)
        except Error:
            self.free()
            raise
        self._serial = context.steps
        context.plans[self._serial] = self
        context.departures.neighbours.update(link.rank for link in others)

    @property
    def holds_mpi(self) -> bool:
        """Whether `free` makes MPI calls on any rank, so that all must live to call it."""
        return self._carrier is not None

    @property
    def finished(self) -> int:
        """The number of exchanges completed."""
        return int(self.c.finished)

    @property
    def busy_ns(self) -> int:
        """The time spent in exchanges, copying and waiting."""
        return int(self.c.copy_ns + self.c.wait_ns)

    def disown(self) -> None:
        """In a forked child: refuse all exchanges from now on."""
        self.c.status = lib.PH_CLOSED
        in_flight.pop(self, None)

    def program(self, route: int) -> Program:
        """A route's compiled form. All but the first are compiled when they are first used."""
        if route not in self._programs:
            self._require_status(IDLE)
            links = [link for link in self.links if link.key[0] == route]
            self._programs[route] = Program(self.c, self._routes[route], links, self._context.rank)
        return self._programs[route]

    def require_idle(self) -> None:
        """Raise unless an exchange could begin now."""
        self._require_status(IDLE)

    def _require_status(self, *allowed: int) -> None:
        status = self.c.status
        if status in allowed:
            return
        if self._context.gone == FORKED:
            raise Error(f"this {self._what} is used {FORKED}")
        if status == lib.PH_CLOSED:
            raise Error(f"this {self._what} is closed")
        if status == IDLE:
            raise Error(f"this {self._what} has no exchange in flight: call start() first")
        raise Error(f"this {self._what} already has an exchange in flight: call wait() first")

    def start(self, route: int, op: int) -> None:
        """Begin an exchange along `route`, combining what arrives by the C code `op`."""
        program = self.program(route)
        if self.uses_mpi and not may_call_mpi():
            raise Error(
                f"this {self._what} calls MPI, which was initialised for the main thread only"
            )
        with self._lock:
            if self.c.status == IDLE:
                program.c.op = op
                self._active = program
            if lib.ph_start(program.c) == REFUSED:
                self._require_status(IDLE)
        in_flight[self] = None
        if self.uses_mpi:
            self.advance()

    def advance(self) -> bool:
        """Do what can be done without blocking, and say whether the exchange is complete."""
        c = self.c
        if not self.uses_mpi:
            return bool(lib.ph_advance(c) != RUNNING)
        if not may_call_mpi() or not self._lock.acquire(False):
            return False
        try:
            while c.status == RUNNING:
                index, epoch = c.round, c.route.epoch
                for channel, link in self._active.channels[index]:
                    if link.arrived != epoch and channel.poll(epoch):
                        link.arrived = epoch
                if lib.ph_advance(c) == RUNNING and c.round == index:
                    return False
            return True
        finally:
            self._lock.release()

    def test(self) -> bool:
        """Advance everything in flight, and say whether this exchange is complete."""
        self._require_status(RUNNING, lib.PH_COMPLETE)
        advance_all()
        if self.advance():
            return True
        self._context.waiter.poll()
        self.check_neighbours()
        return False

    def wait(self, timeout: float | None) -> None:
        """End the exchange in flight, waiting for at most `timeout` seconds."""
        if len(in_flight) > 1:
            advance_all()
        if self.uses_mpi:
            self._require_status(RUNNING, lib.PH_COMPLETE)
            self.resume(timeout)
        elif (status := lib.ph_finish(self.c)) == RUNNING:
            self.resume(timeout)
        elif status == REFUSED:
            self._require_status(RUNNING)
        in_flight.pop(self, None)

    def resume(self, timeout: float | None) -> None:
        """The slow part of a wait, for an exchange that C could not finish at once."""
        c, waiter = self.c, self._context.waiter
        in_flight.pop(self, None)  # the loop below advances it
        began = perf_counter_ns() - c.copy_ns - c.wait_ns
        try:
            if self.uses_mpi:
                waiter.until(
                    self.advance, self.explain, timeout=timeout, check=self.check_neighbours
                )
            else:
                waiter.until(
                    lambda: lib.ph_linger(c, 0 if waiter.crowded else SPIN_NS, False) != RUNNING,
                    self.explain,
                    timeout=timeout,
                    check=self.check_neighbours,
                    nap=lambda nanoseconds: lib.ph_linger(c, nanoseconds, True),
                )
        except BaseException:
            in_flight[self] = None
            raise
        finally:
            c.wait_ns = perf_counter_ns() - began - c.copy_ns
        lib.ph_finish(c)

    def pending(self) -> list[Link]:
        """The links of the current round that have not finished."""
        if self.c.status != RUNNING:
            return []
        active = next(p for p in self._programs.values() if p.c == self.c.route)
        return [link for link, c_link in active.links[self.c.round] if c_link.todo]

    def _describe(self, link: Link) -> str:
        transfers = [t for t in link.round.receives if t.rank == link.rank]
        verb = "which sends" if transfers else "which receives"
        transfers = transfers or [t for t in link.round.sends if t.rank == link.rank]
        # The largest first, so that faces come before edges and corners.
        transfers.sort(key=lambda transfer: -transfer.piece.nbytes)
        directions: dict[str, dict[str, None]] = {}
        for transfer in transfers:
            found = directions.setdefault(transfer.label, {})
            if transfer.direction:
                found[_direction_text(transfer.direction)] = None
        parts = [
            f"{label} in direction {', '.join(list(found)[:2])}{', ...' * (len(found) > 2)}"
            if found
            else label
            for label, found in directions.items()
        ]
        return f"rank {link.rank}, {verb} {' and '.join(parts)} (path: {link.path})"

    def explain(self) -> str:
        missing = "; and for ".join(self._describe(link) for link in self.pending())
        return (
            f"in exchange {self.finished + 1} of a {self._what}, "
            f"rank {self._context.rank} waits for {missing}"
        )

    def check_neighbours(self) -> None:
        notes = self._context.departures
        if notes.left:
            never = [r for r in notes.left if notes.never_finishes(r, self._serial, self.finished)]
            # All that those ranks did for this exchange came before their notes.
            if never and not self.advance():
                awaited = {link.rank for link in self.pending()}
                for rank in never:  # the first to leave is the cause; others may have followed it
                    if rank in awaited:
                        raise RankLeft(f"rank {rank} has left the program: {self.explain()}")

    def free(self) -> None:
        """Give everything back, and drop any exchange in flight. All ranks must be here."""
        in_flight.pop(self, None)
        with self._lock:
            self.c.status = lib.PH_CLOSED
            if self._carrier:
                self._carrier.free()
            self._programs.clear()
            self.__dict__.pop("_active", None)
            self.links, self._routes, self._window, self._carrier = [], [], None, None
