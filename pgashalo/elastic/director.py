"""What a job does next, and what it says about it. Rank 0 decides for all; no MPI here."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter
from typing import TYPE_CHECKING, NamedTuple

from ..errors import Error, size_text
from ..geometry.partition import Partition
from .control import Listener
from .policy import Scaling, choose_sizes
from .schedule import Schedule

if TYPE_CHECKING:
    from .balance import Interval, Planner, Traits
    from .spawning import Limit

NEVER = sys.maxsize
LOOK_SECONDS = 0.1  # between two looks into the control directory
LOOK_GROWTH = 2  # the first steps may be much faster than later ones


class Change(NamedTuple):
    """A resize or a rebalance that has happened; as text, the line that reports it.

    `seconds` runs until the program is ready for its next step, so it includes the new plans.
    A rebalance has the max-to-mean load that was measured, and the one that is expected.
    """

    step: int
    old_ranks: int
    new_ranks: int
    seconds: float
    bytes_moved: int
    imbalance: tuple[float, float] | None = None

    def __str__(self) -> str:
        text = (
            f"{'Rebalance' if self.imbalance else 'Resize'} at step {self.step}: "
            f"{self.old_ranks} -> {self.new_ranks} ranks in {self.seconds:.4f} s, "
            f"{size_text(self.bytes_moved)} moved"
        )
        if self.imbalance:
            text += ", max-to-mean load {:.2f} -> {:.2f} expected".format(*self.imbalance)
        return text


class Order(NamedTuple):
    """A change that is due: to a number of ranks, or to a partition on the present ones."""

    ranks: int
    partition: Partition | None = None


def complain(message: str) -> None:
    """Say what went wrong, in a job that goes on."""
    sys.stderr.write(f"pgashalo: {message}\n")
    sys.stderr.flush()


class Director:
    """Weighs the schedule, the job's description, outside requests and the measured loads."""

    def __init__(
        self,
        schedule: Schedule,
        ranks: int,
        limit: Limit,
        min_width: int | Sequence[int],
        report: Callable[[str], object] | None,
    ) -> None:
        self._schedule, self._limit, self._report = schedule, limit, report
        self._sizes = dict(schedule.resize)  # those yet to come
        self.ranks = ranks
        self.scaling: Scaling | None = None
        self.changes: list[Change] = []
        self.planner: Planner | None = None
        if schedule.rebalance:
            from .balance import Planner  # its kernels are not loaded until needed

            self.planner = Planner(schedule.strategy, min_width)
        self._listener: Listener | None = None
        self._look, self._looked = NEVER, (0, 0.0)  # the next step; the last step and its time
        self._ticket: str | None = None
        self._begun = Change(0, ranks, ranks, 0.0, 0)

    def check(self, ranks: int) -> None:
        """Refuse a size that the job cannot have."""
        if ranks > self._limit.processes:
            raise Error(f"{ranks} ranks are too many: {self._limit.reason}")
        job = self.scaling
        if job and not job.fewest <= ranks <= (job.most or ranks):
            bounds = f"{job.fewest} to {job.most}" if job.most else f"at least {job.fewest}"
            raise Error(f"the job runs on {bounds} ranks, not on {ranks}")

    def best_size(self, processes: int, steps: float | None) -> int:
        """The size that the description calls for, among so many `processes` if they will do."""
        if self.scaling is None:
            return self.ranks
        self.check(self.scaling.fewest)
        present = None if steps is None else {"job": self.ranks}
        room = max(processes, self.scaling.fewest)
        return choose_sizes({"job": self.scaling}, room, present, steps or 0)["job"]

    def first_order(self, step: int) -> Order:
        """The starting size. What is wrong with the schedule is refused now, not in mid-run."""
        for at, ranks in self._sizes.items():
            try:
                self.check(ranks)
            except Error as error:
                raise Error(f"cannot resize at step {at}: {error}") from None
        order = Order(self._scheduled(step) or self.best_size(self.ranks, None))
        if self._schedule.control is not None:
            path = Path(self._schedule.control)
            self._listener = Listener(path, order.ranks, self._limit.processes)
            self._look, self._looked = step + 1, (step, perf_counter())
        self._begin(step, order)
        return order

    def next_stop(self, step: int) -> int:
        """The first step after `step` at which there is something to decide."""
        every = self._schedule.rebalance
        balance = step + every - step % every if every else NEVER
        return max(step + 1, min(balance, self._look, *self._sizes))

    def decide(self, step: int, wanted: int | None) -> Order | None:
        """The resize that is due, if any. The program itself may have `wanted` one."""
        scheduled = self._scheduled(step)
        ranks = wanted or scheduled or self._requested(step)
        return None if ranks in (None, self.ranks) else self._begin(step, Order(ranks or 0))

    def balance(
        self, step: int, left: float, partition: Partition, interval: Interval, traits: Traits
    ) -> Order | None:
        """A new partition, if it pays in the steps that are `left`, or until the next resize."""
        assert self.planner
        steps = min(left, min(self._sizes, default=math.inf) - step)
        proposal = self.planner.consider(partition, interval, traits, steps)
        if proposal is None:
            return None
        order = self._begin(step, Order(self.ranks, proposal.partition))
        loads_then_and_now = (self.planner.imbalance or 1.0, proposal.imbalance)
        self._begun = self._begun._replace(imbalance=loads_then_and_now)
        return order

    def _begin(self, step: int, order: Order) -> Order:
        self._begun, self._began = Change(step, self.ranks, order.ranks, 0.0, 0), perf_counter()
        return order

    def _scheduled(self, step: int) -> int | None:
        due = [self._sizes.pop(at) for at in list(self._sizes) if at <= step]
        return due[-1] if due else None

    def _requested(self, step: int) -> int | None:
        if self._listener is None or step < self._look:
            return None
        steps, now = step - self._looked[0], perf_counter()
        pace = LOOK_SECONDS / max(now - self._looked[1], LOOK_SECONDS / LOOK_GROWTH)
        self._look, self._looked = step + max(1, int(steps * pace)), (step, now)
        for ticket, ranks, fault in self._listener.requests():
            self._ticket = ticket
            try:
                if fault:
                    raise Error(fault)
                self.check(ranks)
            except Error as error:
                self._refuse(f"a request at step {step} is refused: {error}")
                continue
            if ranks != self.ranks:
                return ranks
            self._answer(True, f"The job already has {ranks} ranks.")
        return None

    def _answer(self, done: bool, message: str) -> None:
        if self._listener and self._ticket is not None:
            self._listener.answer(self._ticket, done, message)
        self._ticket = None

    def _refuse(self, message: str) -> None:
        complain(message)
        self._answer(False, message)

    def succeeded(self, bytes_moved: int) -> None:
        """Record and report the change that was ordered last."""
        change = self._begun._replace(seconds=perf_counter() - self._began, bytes_moved=bytes_moved)
        self.ranks = change.new_ranks
        self.changes.append(change)
        if self.planner and change.imbalance:
            self.planner.change_seconds = change.seconds
        elif self.planner:
            self.planner.start_afresh()
        if self._listener:
            self._listener.announce(self.ranks, change.step)
        if self._report:
            self._report(str(change))
        self._answer(True, str(change))

    def failed(self, error: Error) -> None:
        """Report that the change that was ordered last has been undone."""
        step, old, new, *_ = self._begun
        what = "rebalance" if old == new else f"resize from {old} to {new} ranks"
        self._refuse(f"cannot {what} at step {step}, so the job goes on as it is: {error}")

    def finish(self, step: int) -> None:
        """Say what there is to say about a run that has come to its end."""
        if self._sizes:
            listed = ", ".join(f"{at}:{ranks}" for at, ranks in self._sizes.items())
            complain(f"the run ended at step {step}, so it made no resize {listed}")
        if self._report and self.planner and self.planner.imbalance:
            self._report(f"Max-to-mean load: {self.planner.imbalance:.2f}, as last measured")

    def close(self) -> None:
        """Stop listening."""
        if self._listener:
            self._listener.close()
            self._listener = None
