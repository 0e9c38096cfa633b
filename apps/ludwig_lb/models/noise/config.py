"""The settings of thermal noise."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...errors import require
from ...physics import Needs, Physics, Quantity

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model

LUDWIG_SEED = 13


@dataclass(frozen=True, kw_only=True)
class Noise(Physics):
    """A heat bath at the `temperature` kT, for the fluid and for any model that fluctuates."""

    temperature: float
    fluid: bool = True  # whether the collision fluctuates (`lb_fluctuations`)
    ghost_modes: bool = True  # and not just in the stress
    seed: int = LUDWIG_SEED  # each gives an independent sample
    reseed: bool = False  # whether a restart begins a new stream, and reads no file of noise

    def quantities(self) -> Sequence[Quantity]:
        words = Quantity("noise", 4, shown=False, dtype="uint32", metadata=False, inherits=False)
        return [replace(words, loaded=not self.reseed)]

    def needs(self) -> Needs:
        return Needs(doubles=2, pairs=True, shear=True)

    def check(self, config: "Config") -> None:
        require(self.temperature >= 0, "temperature", "cannot be negative")
        reason = "needs hydrodynamics, since it is a part of the collision"
        require(config.hydrodynamics or not self.fluid, "lb_fluctuations", reason)

    def parts_at_the_edge(self, config: "Config") -> bool:
        """Whether the two ends of x disagree on Ludwig's random flux of φ between them.

        Its ghost sites have copies of the generators, which beyond x miss the collision's draws.
        """
        joined = bool(config.periodic[0]) and not config.walls.axes[0]
        return self.fluid and joined and config.free_energy == "symmetric_noise"

    def departures(self, config: "Config") -> Iterable[str]:
        if self.fluid and config.rho0 != 1:
            yield "Ludwig's noise lacks the density, so its fluid has the temperature kT/ρ₀"
        if self.parts_at_the_edge(config) and not config.start:
            yield "Ludwig's noise gains and loses φ at the periodic ends of x"
        if self.fluid and config.colloids and config.colloids.wall_lubrication_cutoff:
            yield "Ludwig has the friction of lubrication at walls, but not its noise"

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import HeatBath  # this starts MPI

        return HeatBath(fluid, suspension, self)
