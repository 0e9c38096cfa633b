"""How a job scales, and the sizes that follow from that. Nothing here needs MPI."""

from __future__ import annotations

import heapq
import math
from collections.abc import Mapping
from dataclasses import dataclass

from ..checks import whole_number
from ..errors import Error, size_text
from ..geometry.partition import MOST_RANKS, rank_total

ROUNDING = 1e-9


@dataclass(frozen=True)
class Scaling:
    """A job's description of itself. On p processes a step takes `serial + parallel / p` seconds.

    `change_cost` is the seconds that a resize takes. The job runs on `least` to `most` processes,
    and on enough of them that its `memory`, in bytes, leaves each at most `memory_per_process`.
    It does not want so many that its parallel efficiency falls below `efficiency`.
    """

    serial: float = 0.0
    parallel: float = 1.0
    change_cost: float = 0.0
    least: int = 1
    most: int | None = None
    memory: float = 0.0
    memory_per_process: float | None = None
    efficiency: float = 0.5

    def __post_init__(self) -> None:
        for name in ("serial", "parallel", "change_cost", "memory", "efficiency"):
            _amount(getattr(self, name), name)
        if self.efficiency > 1:
            raise Error(f"efficiency must lie between 0 and 1, not {self.efficiency}")
        if self.memory_per_process is not None:
            _amount(self.memory_per_process, "memory_per_process", positive=True)
            if self.memory > MOST_RANKS * self.memory_per_process:
                raise Error(
                    f"the memory needs more than {MOST_RANKS} processes, which is the limit"
                )
        rank_total(self.least, "least")
        if self.most is not None and whole_number(self.most, "most", self.least) < self.fewest:
            raise Error(
                f"{size_text(self.memory)} of memory need {self.fewest} processes, "
                f"but most is {self.most}"
            )

    @property
    def fewest(self) -> int:
        """The smallest size that `least` and the memory allow."""
        return max(self.least, math.ceil(self.memory / (self.memory_per_process or math.inf)))

    def step_time(self, processes: int) -> float:
        """The seconds for a step, by Amdahl's law."""
        return self.serial + self.parallel / processes


def _wants(job: Scaling, processes: int) -> bool:
    if processes <= job.fewest:
        return processes == job.fewest
    used = job.efficiency * processes * job.step_time(processes) * (1 - ROUNDING)
    return job.parallel > 0 and processes <= (job.most or processes) and used <= job.step_time(1)


def _amount(value: float, name: str, *, positive: bool = False) -> None:
    try:
        valid = math.isfinite(value) and (value > 0 if positive else value >= 0)
    except (TypeError, OverflowError):
        valid = False
    if not valid:
        bound = "above 0" if positive else "of at least 0"
        raise Error(f"{name} must be a finite number {bound}, not {value!r}")


def choose_sizes(
    jobs: Mapping[str, Scaling],
    processes: int,
    present: Mapping[str, int] | None = None,
    steps: float = 100,
) -> dict[str, int]:
    """Share `processes` among `jobs`, so that the slowest takes its steps as fast as it can.

    Processes that no job wants are left over. The `present` sizes are kept, if they are allowed,
    unless the gain over so many `steps` pays for the change.
    """
    processes = whole_number(processes, "the number of processes", 1)
    for name, job in jobs.items():
        if not isinstance(job, Scaling):
            raise Error(f"job {name!r} must be described by a Scaling, not {job!r}")
    sizes = {name: job.fewest for name, job in jobs.items()}
    if (spare := processes - sum(sizes.values())) < 0:
        raise Error(f"the least sizes, {sizes}, add up to more than the {processes} processes")
    slowest = sorted((-job.step_time(sizes[name]), name) for name, job in jobs.items())
    while spare and slowest:
        _, name = heapq.heappop(slowest)
        if _wants(jobs[name], sizes[name] + 1):
            sizes[name] += 1
            spare -= 1
            heapq.heappush(slowest, (-jobs[name].step_time(sizes[name]), name))
    if present is None or present.keys() != jobs.keys() or sum(present.values()) > processes:
        return sizes
    if not all(_wants(job, present[name]) for name, job in jobs.items()):
        return sizes
    changed = [name for name in jobs if sizes[name] != present[name]]
    before, after = (
        max((jobs[name].step_time(size[name]) for name in changed), default=0.0)
        for size in (present, sizes)
    )
    cost = max((jobs[name].change_cost for name in changed), default=0.0)
    return sizes if (before - after) * steps > cost else dict(present)
