"""The settings of Lees-Edwards planes."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from ...errors import require
from ...physics import Needs, Physics

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model


@dataclass(frozen=True, kw_only=True)
class LeesEdwards(Physics):
    """Evenly spaced planes across x. The fluid above each slides along y past the fluid below."""

    planes: int = 1
    speed: float  # or its amplitude
    period: int = 0  # in steps, if the shear oscillates
    time_offset: int = 0  # the step at which nothing is displaced
    initial_profile: bool = False  # whether step 0 has the steady flow

    def layers(self, length: int) -> list[int]:
        """For each plane, how many of the `length` layers lie below it."""
        return [(2 * k + 1) * length // (2 * self.planes) for k in range(self.planes)]

    def velocity(self, time: int) -> float:
        """Of the fluid above a plane, as seen from below."""
        return self.speed * math.cos(self._phase(time)) if self.period else self.speed

    def displacement(self, time: int) -> float:
        """Likewise."""
        if self.period:
            return self.speed * self.period / math.tau * math.sin(self._phase(time))
        return self.speed * (time - self.time_offset)

    def _phase(self, time: int) -> float:
        return math.tau * ((time - self.time_offset) % self.period) / self.period

    def needs(self) -> Needs:
        return Needs(moments=True, shear=True)

    def check(self, config: "Config") -> None:
        key, length = "N_LE_plane", config.size[0]
        require(self.planes > 0, key, f"must be above 0, not {self.planes}")
        require(length % self.planes == 0, key, f"must divide the {length} sites along x")
        require(length >= 2 * self.planes, key, "needs at least two layers for each plane")
        require(self.period >= 0, "LE_oscillation_period", "cannot be negative")
        slides = bool(config.periodic[1]) and not config.walls.axes[1]
        require(slides, key, "the planes slide along y, which must be periodic and have no walls")
        require(config.hydrodynamics, key, "needs hydrodynamics")
        require(not config.colloids, key, "particles cannot cross the planes")
        require(not config.porous, key, "porous solids cannot be sheared")
        for physics in config.physics:
            name = physics.free_energy() or type(physics).__name__
            require(physics.needs().shear, key, f"{name} cannot be sheared")

    def departures(self, config: "Config") -> Iterable[str]:
        if self.time_offset and not self.period and "phi" in config.quantities:
            yield "Ludwig leaves LE_time_offset out when it matches the flux of φ across a plane"

    def metadata(self) -> Mapping[str, Any]:
        described: dict[str, Any] = {"Number of planes": self.planes, "Shear type": "STEADY"}
        if self.period:
            described |= {"Shear type": "OSCILLATORY", "Period (timesteps)": self.period}
        described |= {"Reference time": self.time_offset, "Plane speed": self.speed}
        return {"lees_edwards": described}

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import Shear  # this starts MPI

        return Shear(fluid, self)
