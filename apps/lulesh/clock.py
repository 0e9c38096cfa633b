"""Simulated time, and the choice of each step."""

from __future__ import annotations

import math
from dataclasses import dataclass

from .problem import END_TIME

NO_LIMIT = 1e20
LEAST_GROWTH, MOST_GROWTH = 1.1, 1.2


@dataclass
class Clock:
    """The part of a run's state that is the same on every rank."""

    dt: float
    time: float = 0.0
    cycle: int = 0
    courant_limit: float = NO_LIMIT
    hydro_limit: float = NO_LIMIT

    @property
    def cycles_left(self) -> int:
        """The cycles to the end time, were the step to stay as it is. Zero only at the end."""
        return max(0, math.ceil((END_TIME - self.time) / self.dt))

    def advance(self) -> None:
        """Begin the next cycle: choose its step from the last one's limits, and take it."""
        if self.cycle:
            self.dt = min(self._stable_step(), END_TIME)
        remaining = END_TIME - self.time
        if self.dt < remaining < 4 * self.dt / 3:  # leave no sliver for the last step
            self.dt = 2 * self.dt / 3
        self.dt = min(self.dt, remaining)
        self.time += self.dt
        self.cycle += 1

    def _stable_step(self) -> float:
        # Not the smaller of the two candidates, and not monotone in the limits. That is why
        # they are reduced separately: forming this per rank would make it depend on the cuts.
        goal = self.courant_limit / 2
        if self.hydro_limit < goal:
            goal = self.hydro_limit * 2 / 3
        growth = goal / self.dt
        if 1 <= growth < LEAST_GROWTH:
            return self.dt
        return self.dt * MOST_GROWTH if growth > MOST_GROWTH else goal
