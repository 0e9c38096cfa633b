"""Replays a step: each node runs once those before it have ended.

The calling thread moves all the data, so MPI is never called from another. Without workers it
makes the calls too, and looks at the exchanges in flight between any two of them.
"""

from __future__ import annotations

import contextlib
import threading
import weakref
from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush
from queue import Empty, SimpleQueue
from time import perf_counter_ns

from ..errors import Error
from ..notify import in_flight
from ..runtime.context import Context
from .nodes import Exchange, Node, StepNodes
from .notices import Notices
from .trace import Event


class Flight:
    """An exchange under way, and its links that have not been seen to finish."""

    def __init__(self, node: Node, exchange: Exchange) -> None:
        self.node, self.exchange, self.engine = node, exchange, exchange.engine
        self.arrivals = dict(node.arrivals)
        self.began = perf_counter_ns()


class Scheduler:
    """Runs steps on the calling thread alone."""

    def __init__(self, context: Context, notices: Notices, timeout: float | None) -> None:
        self._context, self._notices, self._timeout = context, notices, timeout
        self.events: list[Event] | None = None  # a list while a trace is being taken
        self.failure: tuple[Node, BaseException] | None = None  # the first that a task raised
        self._nodes: list[Node] = []
        self._missing: list[int] = []  # for each node, how many it still waits for
        self._ready: list[int] = []  # a heap of calls
        self._startable: deque[Node] = deque()
        self._flights: list[Flight] = []
        self._left = 0

    def begin(self, step: StepNodes) -> None:
        """Make `step` the one to `finish`."""
        self._nodes, self._missing, self._left = step.nodes, step.missing.copy(), len(step.nodes)
        self._startable.extend(step.exchanges)
        self._ready += step.calls

    def finish(self) -> None:
        """Run what is left of the step."""
        ready = self._ready
        while self._left:
            if self._flights:
                self._poll()
            if self._startable:
                self._start()
            elif ready:
                node = self._nodes[heappop(ready)]
                self._call(node, 0)
                self._release(node)
            elif self._left:
                self._idle()

    def settle(self) -> None:
        """After a failure: return once no task is running."""

    def _call(self, node: Node, thread: int) -> None:
        events = self.events
        began = 0 if events is None else perf_counter_ns()
        try:
            node.call()  # type: ignore[misc]
        except BaseException as error:
            self.failure = self.failure or (node, error)
            raise
        finally:
            if events is not None:
                events.append(Event(node.name, thread, began, perf_counter_ns(), node.block))

    def _release(self, node: Node) -> None:
        self._left -= 1
        missing = self._missing
        for later in node.successors:
            number = later.number
            missing[number] -= 1
            if not missing[number]:
                if later.call:
                    heappush(self._ready, number)
                else:
                    self._startable.append(later)

    def _arrived(self, node: Node) -> None:
        self._release(node)

    def _start(self) -> None:
        node = self._startable.popleft()
        assert node.exchange
        self._flights.append(Flight(node, node.exchange))
        node.exchange.start()

    def _poll(self) -> bool:
        """Advance the exchanges, release the nodes that they let run, and say if any link ended."""
        moved = False
        for flight in tuple(self._flights):
            if flight.engine.advance():
                self._land(flight)
                moved = True
            elif len(flight.node.arrivals) > 1:
                pending = flight.engine.pending()
                if len(pending) < len(flight.arrivals):
                    self._notify(flight, flight.arrivals.keys() - {link.rank for link in pending})
                    moved = True
        return moved

    def _notify(self, flight: Flight, ranks: set[int]) -> None:
        for rank in ranks:
            self._record(f"{flight.node.name}, rank {rank}", None, flight.began)
            self._arrived(flight.arrivals.pop(rank))

    def _land(self, flight: Flight) -> None:
        self._flights.remove(flight)
        flight.engine.wait(None)
        if flight.exchange.end:
            flight.exchange.end()
        if not flight.node.arrivals:
            self._record(flight.node.name, None, flight.began)
        self._notify(flight, set(flight.arrivals))
        self._arrived(flight.node)

    def _record(self, name: str, thread: int | None, began: int) -> None:
        if self.events is not None:
            self.events.append(Event(name, thread, began, perf_counter_ns(), None))

    def _idle(self) -> None:
        """Wait for a link, with nothing else to do. Only this counts towards the time-out."""
        began = perf_counter_ns()
        try:
            self._context.waiter.until(
                self._poll, self._explain, timeout=self._timeout, check=self._check
            )
        finally:
            self._record("waiting", 0, began)

    def _explain(self) -> str:
        return "; ".join(f"{f.node.name}: {f.engine.explain()}" for f in self._flights)

    def _check(self) -> None:
        try:
            for flight in self._flights:
                flight.engine.check_neighbours()
        finally:
            self._notices.check()  # if a rank failed before it left, that says more


class Crew:
    """Worker threads. One that is idle does not keep the scheduler, nor through it the graph."""

    def __init__(self, size: int) -> None:
        self._size = size
        self.lock = threading.Lock()  # guards the scheduler's counts and heap
        self.work = threading.Condition(self.lock)
        self.stopped = False
        self._threads: list[threading.Thread] = []

    def start(self, serve: Callable[[int], None]) -> None:
        """Have each thread call the method `serve`, under the lock, whenever there is `work`."""
        while (number := len(self._threads) + 1) <= self._size:
            arguments = (weakref.WeakMethod(serve), number)
            thread = threading.Thread(None, self._live, f"worker {number}", arguments, daemon=True)
            try:
                thread.start()
            except RuntimeError as error:
                raise Error(f"cannot start worker {number} of {self._size}: {error}") from None
            self._threads.append(thread)

    def _live(self, method: weakref.WeakMethod[Callable[[int], None]], number: int) -> None:
        with self.lock:
            while not self.stopped and (serve := method()):
                serve(number)
                del serve
                if not self.stopped:
                    self.work.wait()

    def stop(self) -> None:
        """Let the threads end, once their calls have returned."""
        with self.lock:
            self.stopped = True
            self.work.notify_all()

    def join(self) -> None:
        """Wait for that."""
        for thread in self._threads:
            thread.join()


class ThreadedScheduler(Scheduler):
    """Runs the calls on worker threads, which take them from the heap themselves."""

    def __init__(
        self, context: Context, notices: Notices, timeout: float | None, crew: Crew
    ) -> None:
        super().__init__(context, notices, timeout)
        self._crew, self._lock, self._work = crew, crew.lock, crew.work
        self._bell: SimpleQueue[None] = SimpleQueue()  # wakes the calling thread
        self._running = 0
        # While tasks run, the calling thread sleeps between polls, and leaves them the cores.
        self._polite = context.waiter.polite()

    def begin(self, step: StepNodes) -> None:
        self._crew.start(self._serve)
        with self._lock:
            super().begin(step)

    def finish(self) -> None:
        while True:
            with self._lock:
                left, startable = self._left, bool(self._startable)
                busy, mine = bool(self._running or self._ready), None
                if self._is_for_caller():
                    mine = None if startable else self._nodes[self._ready.pop()]
                elif self._ready:
                    self._work.notify()  # each worker wakes the next, if it leaves work behind
            if self.failure:
                raise self.failure[1]
            if not left:
                return
            if startable:
                self._start()
            elif mine:
                self._call(mine, 0)
                self._arrived(mine)
            elif not busy:
                self._idle()
            elif in_flight() or self._flights:
                self._polite.until(self._stirred, check=self._check, nap=self._nap)
            else:
                self._bell.get()

    def _is_for_caller(self) -> bool:
        """Whether one call is ready that would hold nothing up. Waking a worker takes longer."""
        if self._running or len(self._ready) != 1:
            return False
        return self._nodes[self._ready[0]].is_copy or not (self._startable or in_flight())

    def _stirred(self) -> bool:
        """Whether a link has ended, or the workers need the calling thread."""
        if self._poll():
            return True
        with self._lock:
            return bool(self._startable or self.failure or not (self._running or self._ready))

    def _nap(self, nanoseconds: int) -> None:
        with contextlib.suppress(Empty):
            self._bell.get(timeout=nanoseconds / 1e9)

    def _arrived(self, node: Node) -> None:
        with self._lock:
            self._release(node)

    def _serve(self, thread: int) -> None:
        """Make calls while any are ready. The lock is held, but for during them."""
        ready, crew = self._ready, self._crew
        while ready and not (self.failure or crew.stopped):
            node = self._nodes[heappop(ready)]
            if ready:
                self._work.notify()
            self._running += 1
            self._lock.release()
            try:
                self._call(node, thread)
            except BaseException:  # it is in `failure`, which the calling thread raises
                self._lock.acquire()
            else:
                self._lock.acquire()
                self._release(node)
            self._running -= 1
            idle = not self._running and (crew.stopped or not ready)
            if (idle or self._startable or self.failure) and self._bell.empty():
                self._bell.put(None)

    def settle(self) -> None:
        self._crew.join()
