"""Measuring a rank's load: the time that it computes, as opposed to exchanging or waiting."""

from __future__ import annotations

from collections import defaultdict
from time import perf_counter

from ..runtime import context


def _exchanging() -> dict[tuple[int, int], int]:
    """The nanoseconds that each open plan of this process has spent copying and waiting."""
    return {
        (id(owner), serial): plan.busy_ns
        for owner in context.live
        for serial, plan in list(owner.plans.items())
    }


class Meter:
    """One interval's load, which begins after `step`."""

    def __init__(self, step: int) -> None:
        self.step = step
        self.given: dict[int | None, float] = defaultdict(float)  # by block
        self._exchanging, self._began = _exchanging(), perf_counter()

    def elapsed(self) -> float:
        """The seconds so far, but for those in pgashalo's plans."""
        seconds = perf_counter() - self._began
        idle = sum(ns - self._exchanging.get(plan, 0) for plan, ns in _exchanging().items())
        return max(0.0, seconds - idle / 1e9)
