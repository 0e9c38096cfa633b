"""The settings that free energies of two conserved fields share."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ...errors import require
from ...physics import Needs
from .config import CahnHilliard, check_stencil

if TYPE_CHECKING:
    from ...config import Config

Gradient = Literal[
    "3d_ternary_solid",
    "2d_ternary_solid",
    "2d_tomita_fluid",
    "2d_5pt_fluid",
    "3d_7pt_fluid",
    "3d_27pt_fluid",
]
# The stencils that these names have for other free energies.
PLAIN_NAMES = {
    "3d_ternary_solid": "3d_27pt_fluid",
    "2d_ternary_solid": "2d_9pt_fluid",
    "2d_tomita_fluid": "2d_9pt_fluid",
}


@dataclass(frozen=True, kw_only=True)
class TwoFields(CahnHilliard):
    """φ and ψ, which are the two components of the quantity "phi"."""

    mobility_phi: float
    mobility_psi: float
    gradient: Gradient = "3d_ternary_solid"

    @property
    def mobilities(self) -> tuple[float, ...]:
        return self.mobility_phi, self.mobility_psi

    @property
    def stencil(self) -> str:
        """What the gradient is away from solids."""
        return PLAIN_NAMES.get(self.gradient, self.gradient)

    @property
    def sees_solids(self) -> bool:
        """Whether a solid neighbour has a difference of its own, and not the value stored there."""
        return self.gradient.endswith("solid")

    def needs(self) -> Needs:
        return Needs(velocity=True, doubles=15, shear=True)

    def check_fields(self, config: "Config", prefix: str) -> None:
        """As `check`, with the prefix of the mobilities' keys."""
        super().check(config)
        check_stencil(self.gradient, config)
        require(self.mobility_phi >= 0, f"{prefix}_mobility_phi", "cannot be negative")
        require(self.mobility_psi >= 0, f"{prefix}_mobility_psi", "cannot be negative")
        reason = f"{self.free_energy()} has no rule for what enters through an open end"
        require(not config.open_ends, "lb_bc_open", reason)
