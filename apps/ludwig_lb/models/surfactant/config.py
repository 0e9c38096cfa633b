"""The settings of a binary fluid with a surfactant."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from ...errors import require
from ...physics import Quantity
from ..conserved.composition import InitialPhi, interface_width
from ..conserved.two_fields import TwoFields

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model

STEM = "surfactant1"


@dataclass(frozen=True, kw_only=True)
class Surfactant(TwoFields):
    """A composition φ, and the share ψ of the places for a surfactant that are taken.

    The free energy density is ½Aφ² + ¼Bφ⁴ + ½(K − εψ − βψ²)|∇φ|² + ½Wψφ²
    + θ [ψ ln ψ + (1 − ψ) ln(1 − ψ)].
    """

    a: float
    b: float
    kappa: float
    theta: float
    epsilon: float
    beta: float = 0.0
    w: float = 0.0
    psi0: float  # at step 0, everywhere
    initial: InitialPhi = field(default_factory=InitialPhi)

    @property
    def width(self) -> float:
        """That of a clean interface."""
        return interface_width(self.a, self.kappa)

    def free_energy(self) -> str:
        return "surfactant"

    def quantities(self) -> Sequence[Quantity]:
        tags = ("phi", "phi")
        return [Quantity("phi", 2, self.reach, file=STEM, keys=STEM, inherits=False, tags=tags)]

    def starting_files(self) -> Mapping[str, str]:
        return self.initial.starting_files()

    def check(self, config: "Config") -> None:
        self.check_fields(config, "surf")
        self.initial.check(config, has_width=bool(self.width))
        for key, value in (("B", self.b), ("kappa", self.kappa), ("kT", self.theta)):
            require(value >= 0, f"surf_{key}", "cannot be negative")
        require(0 < self.psi0 < 1, "psi_initialisation_psi0", "must lie between 0 and 1")

    def departures(self, config: "Config") -> Iterator[str]:
        if self.has_stress(config):
            yield "Ludwig's pressure of a surfactant has the wrong sign before ½K|∇φ|²"
        if self.initial.off_centre():
            yield "Ludwig ignores phi0 if there is a surfactant"

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import Adsorption  # this starts MPI

        return Adsorption(fluid, suspension, self)
