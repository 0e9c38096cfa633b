"""The settings of a polar active fluid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ...errors import require
from ...physics import Needs, Physics, Quantity
from ..liquid_crystal.config import check_differences

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model

PolarStart = Literal["aster", "from_code", "from_file"]
PolarStencil = Literal["3d_7pt_fluid", "3d_27pt_fluid", "2d_5pt_fluid", "2d_tomita_fluid"]


@dataclass(frozen=True, kw_only=True)
class PolarFluid(Physics):
    """A vector p with the free energy density ½ap² + ¼bp⁴ + ½k|∇p|² (`polar_active`)."""

    a: float
    b: float
    k: float
    zeta: float = 0.0  # the activity
    alignment: float = 0.0  # λ
    rotational_diffusion: float = 0.0  # Γ
    swim: float = 0.0  # p carries itself along at this speed
    gradient: PolarStencil = "3d_7pt_fluid"
    advection_order: int = 1
    initial: PolarStart = "from_code"  # which is p = (1, 0, 0)

    def free_energy(self) -> str:
        return "polar_active"

    def quantities(self) -> Sequence[Quantity]:
        return [Quantity("p", 3, halo=2, tags=("Px ", "Py ", "Pz "))]

    def needs(self) -> Needs:
        return Needs(velocity=True, doubles=2 * 3 + 9 + 3, shear=True)

    def starting_files(self) -> Mapping[str, str]:
        return {"p": "polar_active_initialisation"} if self.initial == "from_file" else {}

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import LeslieEricksen  # this starts MPI

        return LeslieEricksen(fluid, suspension, self)

    def check(self, config: "Config") -> None:
        require(self.b >= 0, "polar_active_b", "cannot be negative")
        require(self.k >= 0, "polar_active_k", "cannot be negative")
        require(self.rotational_diffusion >= 0, "leslie_ericksen_gamma", "cannot be negative")
        check_differences(config, self.gradient, self.advection_order)

    def departures(self, config: "Config") -> Iterator[str]:
        if any(config.walls.axes) or config.porous or config.colloids:
            yield "Ludwig lets the polarisation flow through solids, and takes them to be at rest"
        if config.colloids and config.hydrodynamics:
            yield "Ludwig leaves out the polar fluid's torque on colloids"
