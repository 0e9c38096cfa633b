"""A job whose ranks and partition change while it runs."""

from __future__ import annotations

import gc
import math
import signal
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from time import perf_counter
from typing import Any, NamedTuple, TypeVar

from ..arrays.field import Block, Field
from ..arrays.grid import Grid
from ..checks import per_axis, seconds, whole_number
from ..errors import Error, RankLeft
from ..memory.shared import Bytes, held_by_first_rank
from ..runtime.context import borrowed, together
from ..runtime.mpi import MPI
from ..runtime.resource import Closing
from ..transport.choice import transport_name
from .communicators import free_retired
from .director import NEVER, Change, Director, Order
from .meter import Meter
from .move import Blueprint, Move, grid_of
from .policy import Scaling
from .pool import MISSING, Pool
from .relay import catchable
from .schedule import Schedule

State = TypeVar("State")
NAME, NOTICE = "job", "pgashalo.notice"


class Notice(NamedTuple):
    """What the ranks that join read in the dictionary."""

    step: int
    next_stop: int
    old_ranks: int
    new_ranks: int
    blueprint: Blueprint | None  # None at the start


class Job(Closing):
    """A time loop that shrinks, grows and rebalances as `schedule` says. Collective over `comm`.

    The job runs on the first processes of `comm`, so rank 0 is always there. It decides, hands a
    line about each change to `report`, and keeps `changes`. `step` counts the finished steps, and
    `next_stop` is the next step that `due` must be told of. No rebalanced block is thinner than
    `min_width`. `transport` carries the moves. The signals in `relay` do not run the handlers of
    a process that sleeps, but are passed on to `relayed`.

    A process that is spawned for the job runs the program from its start. It has `spawned` true,
    and should go on to `phases` without repeating the program's input and output.
    """

    def __init__(
        self,
        schedule: Schedule | None = None,
        *,
        comm: MPI.Comm | None = None,
        min_width: int | Sequence[int] = 1,
        transport: str | None = None,
        report: Callable[[str], object] | None = partial(print, flush=True),  # noqa: B008
        relay: Iterable[int] = (),
    ) -> None:
        self._pool = pool = Pool(comm)
        self.spawned = pool.spawned
        self.step, self.next_stop = 0, NEVER
        self._schedule = Schedule() if schedule is None else schedule
        self._min_width, self._transport = min_width, transport
        self._director: Director | None = None
        self._grid: Grid | None = None
        self._order: Order | None = None
        self._windows: list[Bytes] = []  # kept mapped until the other ranks have let go
        self._wanted: int | None = None
        self._meter: Meter | None = None
        self._unreported: int | None = None  # the bytes moved by a change that is just over
        self._last: int | None = None
        self._described = self._started = self._running = False
        if pool.spawned:
            self._relay = catchable(relay)
        else:
            with pool.inner.context.together("Job") as facts:
                if not isinstance(self._schedule, Schedule):
                    raise Error(f"schedule must be a Schedule, not {schedule!r}")
                facts["the schedule"], facts["transport"] = schedule, transport_name(transport)
                self._relay = catchable(relay)
                if pool.rank == 0:
                    self._director = Director(
                        self._schedule, pool.size, pool.inner.limit, min_width, report
                    )
            pool.create(NAME)
        self._members = pool[NAME]

    @property
    def comm(self) -> MPI.Intracomm | None:
        """The ranks of this phase, or of the last one. None on a process that is not among them."""
        grid = self._grid  # the program may have freed the communicator that it lies on
        return grid.comm if grid and not grid.closed and grid.comm else self._members.comm

    @property
    def changes(self) -> list[Change]:
        """The changes so far, on rank 0."""
        return list(self._director.changes) if self._director else []

    @property
    def imbalance(self) -> float | None:
        """On rank 0, the max-to-mean load as rebalancing last measured it, if it has."""
        planner = self._director and self._director.planner
        return planner.imbalance if planner else None

    def publish(self, key: str, value: Any) -> None:
        """Put a copy of `value` in the job's dictionary. Every rank has it in the next phase."""
        # A spawned process is only repeating the program's start, and has newer values already.
        if self._started or not self.spawned:
            self._members.publish(key, value)

    def lookup(self, key: str, default: Any = MISSING) -> Any:
        """A copy of what was published under `key`; failing that `default`, if one is given."""
        return self._members.lookup(key, default)

    def phases(
        self,
        start: Callable[[MPI.Intracomm], State],
        *,
        step: int = 0,
        divide: Callable[[MPI.Intracomm], Grid] | None = None,
        move: Callable[[State | None, Move], State | None] | None = None,
    ) -> Iterator[State]:
        """Yield the state once for each partition that this process has a part in. Collective.

        `start(comm)` makes the first state, at `step`: a field, or a list of fields of one grid.
        When the loop's body ends because a change is `due`, they move to a new grid and the old
        one is closed. Ranks that leave sleep in here. When the body ends for any other reason,
        the loop ends on every process.

        `divide(comm)` makes the grid after a resize, if the default will not do. With `move`, the
        state is any object with a `.grid`, and `move(old, Move)` returns the new one; either is
        None on a rank that lacks it. If it raises `Error`, which it must do on all ranks and with
        the old state unharmed, the change is undone.
        """
        if self._started:
            raise Error("a Job goes through its phases once")
        self._started, state = True, None
        if not self.spawned:
            self._set_first_size(step)
        while True:
            if state is None:
                if self._members.comm is None and not self._sleep():
                    return
                notice: Notice = self.lookup(NOTICE)
                self.step, self.next_stop = notice.step, notice.next_stop
                if notice.blueprint:
                    state = self._carry_out(notice, None, divide, move)
                else:
                    state = self._start(start, own_move=bool(move))
                continue
            self._running, self._meter = True, None
            yield state
            self._running = False
            if self._order is None:
                break
            state = self._change(state, divide, move)
        self._report_change()
        if self._director:
            self._director.finish(self.step)
            self._director.close()
        self._pool.close()

    def steps(self, last: int | None = None) -> Iterator[int]:
        """Yield `step`, counting up until `last` steps are finished or a change is due."""
        last = None if last is None else whole_number(last, "the last step")
        step = self.step
        while not self.due(step, last) and (last is None or step < last):
            self.step = step + 1  # a loop that breaks has taken the step
            yield step
            step += 1

    def due(self, step: int, last: int | None = None) -> bool:
        """Whether the phase must end, now that `step` steps of `last` are finished. Collective.

        `steps` calls it. A loop that takes many steps at a time calls it before each batch, and
        ends its batches at `next_stop`. Before that step it makes no MPI call, and at `last`
        nothing is due.
        """
        if not self._running:
            raise Error("steps and due belong in the loop over a Job's phases")
        self.step = step
        if self._meter is None:
            self._report_change()
            self._meter = Meter(step)
        self._last = last
        if step >= self.next_stop and self._order is None and (last is None or step < last):
            self._decide(self._meter)
        return self._order is not None

    def add_load(self, duration: float, block: int | None = None) -> None:
        """Count `duration` seconds of computing for this rank, or for the block of that index.

        If no rank does, the load is all the time outside pgashalo's exchanges, which is wrong
        for a loop that also waits elsewhere, as in an Allreduce.
        """
        if not math.isfinite(seconds(duration, "a load") or 0):
            raise Error("a load must be finite")
        if self._meter:
            self._meter.given[block] += duration

    def timed(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Yield the blocks, and count the time spent on each as its load."""
        for block in blocks:
            began = perf_counter()
            yield block
            self.add_load(perf_counter() - began, block.index)

    def relayed(self) -> set[signal.Signals]:
        """On rank 0, the signals of `relay` that sleeping processes have had since the last call.

        It is empty on other ranks, and never waits. Ask where the loop looks for its own signals.
        """
        return self._pool.inner.relay.take()

    def resize(self, ranks: int) -> None:
        """Go on with so many ranks from the next step. Collective; refuses an impossible size."""
        with self._together("Job.resize") as facts:
            facts["ranks"] = ranks = whole_number(ranks, "ranks", 1)
            if not self._running:
                raise Error("resize belongs in the loop over a Job's phases")
            if self._director:
                self._director.check(ranks)
        self._wanted, self.next_stop = ranks, self.step

    def describe(self, scaling: Scaling) -> None:
        """Say how the job scales, as rank 0 has it. Collective, before the phases or within one.

        The job takes the size that suits it, if the change pays, and from then on refuses sizes
        beyond the description's bounds.
        """
        with self._together("Job.describe"):
            if not isinstance(scaling, Scaling):
                raise Error(f"a job is described by a Scaling, not by {scaling!r}")
            if self._director:
                self._director.scaling = scaling
        if self._running:
            self._described, self.next_stop = True, self.step

    def close(self) -> None:
        """Close the last grid and end the job. Collective; a second call does nothing."""
        self._abandon()
        if self._grid:
            self._grid.close()
        self._pool.close()
        free_retired()

    def _abandon(self) -> None:
        if self._director:
            self._director.close()

    def _together(self, what: str) -> Any:
        """A collective step of the ranks that work. One that was spawned has missed the first."""
        if self._grid and not self._grid.closed:
            return self._grid.inner.context.together(what)
        if self._started:
            raise Error(f"{what} belongs before a Job's phases, or within one")
        return nullcontext({}) if self.spawned else self._pool.inner.context.together(what)

    def _set_first_size(self, step: int) -> None:
        context, director = self._pool.inner.context, self._director
        verdict: Notice | Error | None = None
        with context.together("Job.phases") as facts:
            facts["the first step"] = step = whole_number(step, "the first step")
            if director:
                try:
                    ranks = director.first_order(step).ranks
                    verdict = Notice(step, director.next_stop(step), context.size, ranks, None)
                except Error as error:  # it concerns the whole job, and not rank 0
                    verdict = error
        notice = context.comm.bcast(verdict)
        if isinstance(notice, Error):
            raise notice
        self._announce(notice)
        if director and notice.new_ranks != notice.old_ranks:
            director.succeeded(0)

    def _announce(self, notice: Notice) -> None:
        """Publish the notice, and give the set its new size. Collective over the old ranks."""
        if self._director:
            self.publish(NOTICE, notice)
        if notice.new_ranks == notice.old_ranks:
            self._members.sync()
        self._set_size(notice.new_ranks)

    def _set_size(self, ranks: int) -> None:
        if more := ranks - len(self._members):
            self._members = self._members.grow(more) if more > 0 else self._members.shrink(-more)

    def _sleep(self) -> bool:
        """Wait until this process is wanted, and say whether it is."""
        self._grid = None
        gc.collect()  # a cycle that holds an old array would keep the whole node's window
        with self._pool.inner.relay.catching(self._relay):
            woken = self._pool.sleep()
        self._members = self._members if woken is None else woken
        return woken is not None

    def _start(self, start: Callable[[MPI.Intracomm], State], *, own_move: bool) -> State:
        comm = self._members.comm
        assert comm is not None
        state = start(comm)
        with together(comm):
            grid = grid_of(state, own_move=own_move)
            if grid.inner.context.comm.Compare(comm) not in (MPI.IDENT, MPI.CONGRUENT):
                raise Error("the job's grid must lie on the communicator that start is given")
            for width in per_axis(self._min_width, len(grid.shape), "min_width"):
                whole_number(width, "min_width", 1)
        self._grid = grid
        self._members.sync()
        return state

    def _report_change(self) -> None:
        moved, self._unreported = self._unreported, None
        if self._director and moved is not None:
            self._director.succeeded(moved)

    def _decide(self, meter: Meter) -> None:
        assert self._grid
        grid, director, step, every = (
            self._grid,
            self._director,
            self.step,
            self._schedule.rebalance,
        )
        context, load = grid.inner.context, (dict(meter.given), meter.elapsed())
        with context.together("Job.due") as facts:
            facts["the step"] = step
        balances = bool(every) and step // every > meter.step // every
        loads = context.comm.gather((*load, context.token)) if balances else None
        verdict = None
        with context.together("Job.due"):
            if director:
                # A run of unknown length is taken to go on for as long again.
                left = max(step, every) if self._last is None else max(0, self._last - step)
                if self._described and not self._wanted:
                    self._wanted = director.best_size(self._pool.size, left)
                order = director.decide(step, self._wanted)
                if loads and not order:
                    from .balance import Interval, traits_of

                    fields = [c for c in grid.inner.lifetime.dependants() if isinstance(c, Field)]
                    traits = traits_of(grid.periodic, fields, [node for *_, node in loads])
                    measured = Interval.of(loads, step - meter.step)
                    order = director.balance(step, left, grid.partition, measured, traits)
                verdict = order, director.next_stop(step)
        self._order, self.next_stop = context.comm.bcast(verdict)
        self._wanted, self._described = None, False
        if self._order:
            self._windows = held_by_first_rank(context)
        if balances:
            self._meter = Meter(step)

    def _change(self, state: Any, divide: Any, move: Any) -> Any:
        """Carry out the order, on the ranks of the phase that has just ended."""
        order, grid, self._order = self._order, self._grid, None
        assert order and grid
        blueprint = None
        with self._together("a change of the job"):
            grid_of(state, own_move=bool(move))
            if self._director:
                blueprint = Blueprint.of(state, grid, *order, own_move=bool(move))
        self._windows = []  # frees the fields that the phase closed at its end
        try:
            self._announce(
                Notice(self.step, self.next_stop, len(self._members), order.ranks, blueprint)
            )
        except RankLeft:
            raise
        except Error as error:  # no more processes are to be had
            if self._director:
                self._director.failed(error)
            return state
        return self._carry_out(self.lookup(NOTICE), state, divide, move)

    def _carry_out(self, notice: Notice, state: Any, divide: Any, move: Any) -> Any:
        """Return the new state, or the old one after a failure. Collective over both's ranks."""
        old, comm, blueprint = self._grid, self._members.comm, notice.blueprint
        shrinks = notice.new_ranks < notice.old_ranks
        both = (old.comm or old.inner.context.comm) if old and shrinks else comm
        assert blueprint and both is not None
        change = Move(None, both, self._transport)
        # Holding the context saves making it anew for each call, where no grid has it yet.
        with borrowed(both) as context:
            try:
                with context.together("a change of the job"):
                    change.grid = None if comm is None else blueprint.grid(comm, divide)
                new = (move or blueprint.move_fields)(state, change)
            except RankLeft:
                raise
            except Error as error:
                if self._director:
                    self._director.failed(error)
                if change.grid:
                    change.grid.close()
                self._set_size(notice.old_ranks)
                return state
            self._windows = held_by_first_rank(context)
            if old:
                old.close()
            context.maximum([0], "a change of the job")
            self._windows = []
        self._grid, self._unreported = change.grid, change.bytes_moved
        return new if change.grid else None
