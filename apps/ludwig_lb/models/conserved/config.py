"""The settings that all conserved fields share."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ...errors import require
from ...physics import Physics
from ..shear.config import LeesEdwards

if TYPE_CHECKING:
    from ...config import Config

ForceMethod = Literal[
    "stress_divergence", "phi_gradmu", "phi_gradmu_correction", "relaxation_symmetric", "no_force"
]
STRESS = 6  # entries


@dataclass(frozen=True, kw_only=True)
class CahnHilliard(Physics):
    """How finite differences move a conserved field, and how it pushes the fluid."""

    advection_order: int = 1
    force_method: ForceMethod = "stress_divergence"
    conservation: Literal[0, 1, 2] = 0  # 1: compensated sums; 2: each step restores the total

    @property
    def mobilities(self) -> tuple[float, ...]:
        """One for each field."""
        raise NotImplementedError

    @property
    def reach(self) -> int:
        """The ghost layers that the advection and a Laplacian's flux need."""
        return 3 if self.advection_order == 5 else 2

    def force_in(self, config: "Config") -> ForceMethod:
        """The method in effect. Only a stress can be carried across Lees-Edwards planes."""
        if self.force_method == "no_force" or not config.hydrodynamics:
            return "no_force"
        return "stress_divergence" if LeesEdwards.of(config) else self.force_method

    def has_stress(self, config: "Config") -> bool:
        """Whether a step needs the stress."""
        return self.force_in(config) in ("stress_divergence", "relaxation_symmetric")

    def check(self, config: "Config") -> None:
        order = self.advection_order
        require(1 <= order <= 5, "fd_advection_scheme_order", f"must be from 1 to 5, not {order}")

    def departures(self, config: "Config") -> Iterator[str]:
        if config.open_ends:
            yield "Ludwig carries φ through an open end at half the speed of the flow"


def check_stencil(gradient: str, config: "Config") -> None:
    """Refuse a stencil of the plane in a deeper lattice."""
    flat = config.size[2] == 1 or not gradient.startswith("2d")
    require(flat, "fd_gradient_calculation", f"{gradient} needs a lattice one site deep in z")
