"""The settings of the dipolar interaction."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ludwig_lb.errors import require
from ludwig_lb.physics import Physics

if TYPE_CHECKING:
    from ludwig_lb.colloids.suspension import Suspension
    from ludwig_lb.config import Config
    from ludwig_lb.fluid.fluid import Fluid
    from ludwig_lb.models.model import Model

MOST_MODES = 1 << 24  # in the box around the sphere of wave vectors


@dataclass(frozen=True, kw_only=True)
class Dipoles(Physics):
    """The interaction of the `magnetic` spheres, whose moments are `strength` times their `s`."""

    strength: float
    cutoff: float  # of the sum over pairs
    sharpness: float = 2.5  # κ times the cut-off; both sums leave out about exp(−sharpness²)

    @property
    def kappa(self) -> float:
        """The inverse width of the screening."""
        return self.sharpness / self.cutoff

    def highest_modes(self, size: Sequence[int], match_ludwig: bool = False) -> list[int]:
        """The last wave number on each axis. Ludwig stops every axis at that of x."""
        needed = [self.kappa * self.sharpness * n / math.pi for n in size]
        along_x = math.ceil(needed[0])
        return [along_x if match_ludwig else max(along_x, math.floor(n)) for n in needed]

    def check(self, config: "Config") -> None:
        require(config.colloids, "ewald_sum", "needs colloids")
        periodic = all(config.periodic) and not any(config.walls.axes)
        require(periodic, "ewald_sum", "needs a box that is periodic on every axis, with no walls")
        half = min(config.size) / 2
        reason = f"must be above 0, and at most half the box, which is {half:g}"
        require(0 < self.cutoff <= half, "ewald_rc", reason)
        require(1 <= self.sharpness <= 10, "ewald_kappa_rc", "must be from 1 to 10")
        reason = f"is so short for this box that it needs more than {MOST_MODES} wave vectors"
        require(self.kappa < MOST_MODES, "ewald_rc", reason)
        modes = math.prod(2 * n + 1 for n in self.highest_modes(config.size))
        require(modes <= MOST_MODES, "ewald_rc", reason)

    def departures(self, config: "Config") -> Iterable[str]:
        if self.highest_modes(config.size) != self.highest_modes(config.size, match_ludwig=True):
            yield "Ludwig's Ewald sum leaves out wave vectors along the axes that are longer than x"

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from ludwig_lb.models.dipoles.model import Magnetism

        return Magnetism(fluid, suspension, self)
