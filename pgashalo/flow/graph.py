"""Graphs: tasks declared once, then replayed step after step."""

from __future__ import annotations

import math
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from time import perf_counter_ns
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..arrays.field import Field
from ..checks import is_sequence, one_of, seconds, whole_number
from ..datatypes import op_code, plain_dtype
from ..errors import Error, Timeout
from ..files import check_writable
from ..memory.capacity import require
from ..memory.shared import allocate_array, round_up
from ..plan.plan import Replayable
from ..runtime.collectives import least
from ..runtime.context import borrowed, may_call_mpi
from ..runtime.mpi import MPI
from ..runtime.resource import Resource
from ..transport.choice import transport_name
from ..transport.link import LINE
from . import trace
from .data import UFUNCS, Buffers, Reduction, Ring, Tally
from .engines import Engines
from .nodes import StepNodes
from .notices import Notices
from .order import serial_order
from .scheduler import Crew, Scheduler, ThreadedScheduler
from .tasks import Datum, Declaration, Read, Task, TaskList, refuse_aliases
from .wiring import EACH_RUN, Transfers, Wiring

Reads = Datum | Read | Sequence[Datum | Read]
Writes = Datum | Sequence[Datum]
After = Task | Reduction | Sequence[Task | Reduction]
Shape = int | Sequence[int]

MOST_WORKERS = MOST_BUFFERS = 1024
MOST_AXES = 30


class Graph(Resource):
    """The tasks of one step. All ranks declare the same ones: every method is collective.

    `workers` threads run the tasks while the caller's moves the data; with 0, it does both.
    `transport` is as for `Halo`. `timeout` is how long a rank may wait with nothing to run.
    """

    def __init__(
        self,
        comm: MPI.Comm | None = None,
        *,
        workers: int = 0,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        with borrowed(comm) as context:
            with context.together("Graph") as facts:
                facts["transport"] = transport = transport_name(transport)
                self._workers = _at_most(MOST_WORKERS, whole_number(workers, "workers"), "workers")
                self._timeout = seconds(timeout)
            super().__init__(context)
        self._tasks = TaskList(context)
        self._engines, self._crew = Engines(context, transport), Crew(self._workers)
        self._shifts: dict[Ring, int] = {}  # in each step
        self._scheduler: Scheduler | None = None  # once built
        self._steps: list[StepNodes] = []  # the first of a run, and then the others if they differ
        self._steps_left = 0
        self._running = threading.Lock()
        self._failure: str | None = None

    def task(
        self,
        function: Callable[..., object],
        reads: Reads = (),
        writes: Writes = (),
        *,
        after: After = (),
        name: str | None = None,
    ) -> Task:
        """Add a task that calls `function` on each block of its fields, or once if it has none.

        The function gets one argument for each thing in `reads`, then for those in `writes` that
        it does not read: a field's `Block`, a reduction's value, or the array of some buffers.
        """
        with self._declaring("Graph.task") as facts:
            task = self._tasks.new(facts, name or _name_of(function), reads, writes, after)
            task.set_function(function)
        return self._add(task)

    def reduce(
        self,
        function: Callable[..., ArrayLike],
        reads: Reads = (),
        writes: Writes = (),
        *,
        op: str = "sum",
        shape: Shape = (),
        dtype: DTypeLike = np.float64,
        initial: ArrayLike | None = None,
        after: After = (),
        name: str | None = None,
    ) -> Reduction:
        """Add a task as `task` does, and combine what it returns over all blocks and ranks.

        `op` is "sum", "min", "max" or "prod". `initial` is the value before the first step.
        """
        with self._declaring("Graph.reduce") as facts:
            task = self._tasks.new(facts, name or _name_of(function), reads, writes, after)
            task.set_function(function)
            kind = plain_dtype(dtype)
            op_code(one_of(op, UFUNCS, "op"), [kind])
            facts.update(op=op, shape=_shape(shape), dtype=kind)
            blocks = next((len(d.blocks) for d in task.data if isinstance(d, Field)), 1)
        # Besides the parts: the total, its echo, and the values of this step and the last.
        nbytes = (blocks + 4) * math.prod(facts["shape"]) * kind.itemsize
        require(self._context, nbytes, f"the reduction {task.name!r}")
        with self._context.together("Graph.reduce"):
            reduction = task.reduction = Reduction(Tally(op, facts["shape"], kind, blocks, initial))
        self._add(task)
        return reduction

    def buffers(
        self,
        shape: Shape,
        dtype: DTypeLike = np.float64,
        *,
        count: int = 2,
        name: str = "buffers",
    ) -> Buffers:
        """Room for a block that `shift` moves: `count` arrays of zeros, and never any more."""
        with self._declaring("Graph.buffers") as facts:
            extent = _shape(shape)
            facts["dtype"] = kind = plain_dtype(dtype)
            facts["count"] = count = _at_most(
                MOST_BUFFERS, whole_number(count, "count", 2), "count"
            )
        nbytes = math.prod(extent) * kind.itemsize
        pitch = round_up(nbytes, LINE)
        memory = allocate_array(self._context, count * pitch, f"buffers {name!r}")
        arrays = [memory[k * pitch :][:nbytes].view(kind).reshape(extent) for k in range(count)]
        return Buffers(Ring(self._tasks, arrays), str(name))

    def shift(
        self, buffers: Buffers, to: int | None, *, after: After = (), name: str | None = None
    ) -> Task:
        """Add a task that sends this rank's block to rank `to`, and takes the one sent here.

        It counts as a writer of `buffers`. With `to=None` nothing is sent, and a rank that nobody
        sends to keeps its block.
        """
        context = self._context
        with self._declaring("Graph.shift") as facts:
            if not isinstance(buffers, Buffers):
                raise Error(f"shift takes what Graph.buffers made, not {type(buffers).__name__}")
            task = self._tasks.new(facts, name or f"shift {buffers.name}", (), buffers, after)
            to = None if to is None or to == MPI.PROC_NULL else whole_number(to, "to")
            if to is not None and to >= context.size:
                raise Error(f"to is {to}, but the communicator has {context.size} ranks")
        shape = buffers.data.shape
        senders = context.sparse_exchange({} if to is None else {to: shape}, "Graph.shift")
        with context.together("Graph.shift"):
            if len(senders) > 1:
                raise Error(f"ranks {list(senders)} all shift to rank {context.rank}")
            for rank, theirs in senders.items():
                if theirs != shape:
                    raise Error(f"rank {rank} shifts shape {theirs} into buffers of shape {shape}")
        task.shifted, task.ends = buffers, (to, next(iter(senders), None))
        return self._add(task)

    def transfer(
        self,
        plan: Replayable,
        reads: Reads,
        writes: Writes,
        *,
        after: After = (),
        name: str = "transfer",
    ) -> Task:
        """Add a task that does one exchange of a `Plan` or `Halo`, which touches the given data."""
        with self._declaring("Graph.transfer") as facts:
            if not isinstance(plan, Replayable):
                raise Error(f"transfer takes a Plan or a Halo, not {type(plan).__name__}")
            self._tasks.require_mine(plan, f"the {type(plan).__name__}")
            task = self._tasks.new(facts, name, reads, writes, after)
            if any(isinstance(datum, Buffers) for datum in task.data):
                raise Error("a plan has fixed addresses, so it cannot move buffers: use shift")
            task.plan, facts["the plan"] = plan, plan.inner.number
        return self._add(task)

    @contextmanager
    def _declaring(self, what: str) -> Iterator[dict[str, Any]]:
        self._require_usable()
        with self._context.together(what) as facts:
            if self._scheduler:
                raise Error("this Graph has been built, and takes no more tasks")
            facts["the graph"] = self.inner.number
            yield facts

    def _add(self, task: Declaration) -> Task:
        """Keep `task`. The graph is closed along with anything that it uses."""
        self._tasks.add(task)
        for parent in (*task.data, task.plan):
            if isinstance(parent, Resource) and parent.inner.context is self._context:
                self._lifetime.end_with(parent.inner.lifetime)
        return task.handle

    def build(self) -> None:
        """Order the tasks and set the transfers up. The first `run` does this if need be.

        A cycle, or two writers of the same data in no set order, raises `Error` on every rank.
        """
        self._require_usable()
        if self._scheduler:
            return
        context, transfers = self._context, Transfers(self._context, self._engines)
        with self._declaring("Graph.build"):
            order = serial_order(self._tasks.tasks)
            refuse_aliases(order)
        try:
            transfers.connect(order)
        except Error:
            self._engines.free()
            raise
        kinds = (True, False) if EACH_RUN in transfers.halos else (True,)
        self._steps = [Wiring(order, transfers, first=first).step for first in kinds]
        self._notices = Notices(context, transfers.neighbours)
        common = (context, self._notices, self._timeout)
        threaded = ThreadedScheduler(*common, self._crew) if self._workers else None
        self._scheduler, self._shifts = threaded or Scheduler(*common), transfers.shifts
        # None of these knows the tasks, whose functions may well refer to this graph.
        for action in (self._engines.free, self._notices.free, self._crew.stop):
            self._lifetime.at_end(action)

    def run(self, steps: int = 1) -> None:
        """Do so many steps. A task's exception is raised here, and fails the other ranks' runs."""
        self.build()
        if self._steps_left:
            raise Error("this Graph has a run that timed out: call wait() first")
        self._continue(whole_number(steps, "steps"))

    def wait(self) -> None:
        """Carry on with a run that raised `Timeout`. It concerns this rank alone."""
        self._require_usable()
        if not self._steps_left:
            raise Error("this Graph has no run that timed out")
        self._continue(0)

    def _require_usable(self) -> None:
        self._require_open()
        if self._running.locked():
            raise Error("this Graph is running, and cannot be used from a task or another thread")
        if self._failure:
            raise Error(f"this Graph can only be closed, since a run failed: {self._failure}")
        if not may_call_mpi():
            raise Error("a Graph calls MPI, which was initialised for the main thread only")

    def _continue(self, new_steps: int) -> None:
        scheduler = self._scheduler
        assert scheduler
        with self._running:
            try:
                if new_steps:
                    self._steps_left = new_steps
                    scheduler.begin(self._steps[0])
                while self._steps_left:
                    scheduler.finish()
                    for ring, shifts in self._shifts.items():
                        ring.end_step(shifts)
                    self._steps_left -= 1
                    if self._steps_left:
                        scheduler.begin(self._steps[-1])
            except BaseException as error:
                if scheduler.failure or not isinstance(error, Timeout):
                    self._fail(scheduler, error)
                raise

    def _fail(self, scheduler: Scheduler, error: BaseException) -> None:
        where = f"on rank {self._context.rank}"
        if scheduler.failure and scheduler.failure[1] is error:
            node = scheduler.failure[0]
            block = "" if node.block is None else f", block {node.block}"
            where = f"in task {node.name!r}{block}, {where}"
            error.add_note(f"raised {where}")
        self._failure = f"{type(error).__name__} {where}: {error}"
        self._crew.stop()
        self._notices.sound(self._failure)
        if not isinstance(error, KeyboardInterrupt):
            scheduler.settle()

    @contextmanager
    def trace(self, path: str | os.PathLike[str]) -> Iterator[None]:
        """Record the runs in this block; at its end, rank 0 writes a file that Perfetto opens."""
        self.build()
        context, scheduler = self._context, self._scheduler
        assert scheduler
        with context.together("Graph.trace"):
            if scheduler.events is not None:
                raise Error("this Graph is already being traced")
            file = Path(path).absolute()
            if context.rank == 0:
                check_writable(file)
        # The ranks of a node share a clock; nodes are aligned by the collective call just made.
        origin = least(context.node, perf_counter_ns())
        events = scheduler.events = []
        try:
            yield
        finally:
            scheduler.events = None
        with context.together("the end of Graph.trace"):
            self._require_open()
        ranks = context.comm.gather((origin, events))
        with context.together("the end of Graph.trace"):
            if ranks:
                trace.write(file, ranks)

    def _free(self) -> None:
        self._scheduler, self._steps, self._tasks = None, [], TaskList(self._context)
        self._shifts = {}


def _name_of(function: Any) -> str:
    function = getattr(function, "func", function)  # a functools.partial
    return str(getattr(function, "__name__", type(function).__name__))


def _at_most(limit: int, number: int, what: str) -> int:
    if number > limit:
        raise Error(f"{what} must be at most {limit}, not {number}")
    return number


def _shape(shape: Any) -> tuple[int, ...]:
    lengths = shape if is_sequence(shape) else [shape]
    _at_most(MOST_AXES, len(lengths), "the number of axes")
    extent = tuple(whole_number(length, "each entry of shape") for length in lengths)
    if math.prod(filter(None, extent)) >= 2**56:
        raise Error(f"shape {extent} is too large for any memory")
    return extent
