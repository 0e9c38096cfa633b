"""When to repartition."""

from __future__ import annotations

from dataclasses import dataclass

from pgashalo.errors import Error

from ._checks import amounts

EVIDENCE = 0.1  # the gains beyond the margin, summed over intervals in a row, that justify a move
PROGRESS = 0.99  # a move succeeds if it beats the best partition so far by this factor
DRIFT = 1.25  # a step time that changes by this factor without a move means a new load
DRIFT_INTERVALS = 4


@dataclass
class Governor:
    """Decides after each interval of measuring whether a proposed partition is worth its move.

    The gain must exceed `margin` of the step time, and repay the move within `horizon` steps.
    A small gain must last for several intervals. Each move that fails to beat every partition
    before it doubles the margin, so under a steady load the moves come to an end, however wrong
    the predictions are. A lasting change of load restores the margin.

    It is deterministic: ranks that give it the same figures get the same answers.
    """

    margin: float = 0.03
    horizon: float = 100

    def __post_init__(self) -> None:
        if not 0 < self.margin < 1 or not self.horizon > 0:
            raise Error(f"{self} needs a margin between 0 and 1 and a positive horizon")
        self._failures = 0
        self._evidence = 0.0
        self._left: float | None = None  # the step time before a move that is yet to be judged
        self._behind = 1.0  # this partition's step time over the best one's
        self._settled = 0.0  # this partition's first step time
        self._drift = 0  # intervals in a row that were slower (+) or faster (-) than that

    def decide(
        self, step_time: float, predicted: float, move_time: float, steps_left: float | None = None
    ) -> bool:
        """Whether to move now. After a yes, the next call must describe the new partition.

        `step_time` is the slowest rank's measured time for a step, `predicted` the same under
        the proposal, and `move_time` the expected cost of moving, all in seconds.
        """
        amounts([step_time, predicted, move_time, steps_left or 0], "times and steps")
        if step_time == 0:
            return False
        self._observe(step_time)
        gain = step_time - predicted
        steps = self.horizon if steps_left is None else min(self.horizon, steps_left)
        surplus = gain / step_time - self.margin * 2**self._failures
        if surplus <= 0 or gain * steps <= move_time:
            self._evidence = 0.0
            return False
        self._evidence += surplus
        if self._evidence < EVIDENCE:
            return False
        self._evidence, self._left = 0.0, step_time
        return True

    def _observe(self, step_time: float) -> None:
        if self._left is not None:
            self._behind *= step_time / self._left
            if self._behind < PROGRESS:
                self._behind = 1.0
            else:
                self._failures += 1
            self._left, self._settled, self._drift = None, step_time, 0
            return
        self._settled = self._settled or step_time
        if step_time > self._settled * DRIFT:
            self._drift = max(self._drift, 0) + 1
        elif step_time < self._settled / DRIFT:
            self._drift = min(self._drift, 0) - 1
        else:
            self._drift = 0
        if abs(self._drift) >= DRIFT_INTERVALS:
            self._failures, self._behind, self._settled, self._drift = 0, 1.0, step_time, 0
