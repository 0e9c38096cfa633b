"""The settings of a smectic."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from ...errors import require
from ...physics import Needs, Quantity
from ..conserved.composition import Composition
from ..conserved.config import check_stencil

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model

Gradient = Literal["3d_27pt_fluid", "3d_7pt_fluid", "2d_5pt_fluid", "2d_tomita_fluid"]


@dataclass(frozen=True, kw_only=True)
class Brazovskii(Composition):
    """A smectic with the free energy density ½Aφ² + ¼Bφ⁴ + ½K|∇φ|² + ½C(∇²φ)²."""

    a: float
    b: float
    kappa: float  # below 0, it makes layers of the period 2π √(−2C/K)
    c: float
    gradient: Gradient = "3d_27pt_fluid"

    def free_energy(self) -> str:
        return "brazovskii"

    def quantities(self) -> Sequence[Quantity]:
        return [Quantity("phi", halo=3, tags=("phi",))]

    def needs(self) -> Needs:
        return Needs(velocity=True, doubles=13, shear=True)

    def check(self, config: "Config") -> None:
        super().check(config)
        self.initial.check(config)
        check_stencil(self.gradient, config)
        require(self.b >= 0, "B", "cannot be negative")
        require(self.c >= 0, "C", "cannot be negative")
        require(self.c > 0 or self.kappa >= 0, "C", "must be above 0 if K is negative")

    def departures(self, config: "Config") -> Iterator[str]:
        yield from super().departures(config)
        if self.has_stress(config):
            yield "Ludwig's pressure of a smectic has the wrong sign before ½K|∇φ|²"
        if self.initial.off_centre():
            yield "Ludwig ignores phi0 in a smectic"

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import Smectic  # this starts MPI

        return Smectic(fluid, suspension, self)
