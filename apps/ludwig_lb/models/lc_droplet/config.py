"""The settings of an emulsion of a liquid crystal and an isotropic fluid."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from ...errors import require
from ...physics import Needs, Physics, Quantity
from ..binary.config import Binary
from ..liquid_crystal.config import LiquidCrystal, check_differences

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model


@dataclass(frozen=True, kw_only=True)
class LiquidCrystalEmulsion(Physics):
    """A binary fluid whose phase φ = +1 is a liquid crystal (`lc_droplet`).

    γ is `crystal.gamma` + `delta` (1 + φ), and the crystal's `zeta0` and `zeta1` act in proportion
    to (1 + φ)/2. The force is −φ∇μ, whatever `binary.force_method` says.
    """

    crystal: LiquidCrystal
    binary: Binary
    delta: float
    anchoring: float = 0.0  # W: below 0 the director is normal to the interface, above 0 along it

    @property
    def ordered_gamma(self) -> float:
        """γ where φ = +1."""
        return self.crystal.gamma + 2.0 * self.delta

    def free_energy(self) -> str:
        return "lc_droplet"

    def quantities(self) -> Sequence[Quantity]:
        return [*self.binary.quantities(), *self.crystal.quantities()]

    def needs(self) -> Needs:
        return replace(self.binary.needs() | self.crystal.needs() | Needs(doubles=3), shear=True)

    def starting_files(self) -> Mapping[str, str]:
        return {**self.binary.starting_files(), **self.crystal.starting_files()}

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import Emulsion  # this starts MPI

        return Emulsion(fluid, self)

    def check(self, config: "Config") -> None:
        reason = "lc_droplet cannot have colloids: its body force has no reaction on them"
        require(not config.colloids, "colloid_init", reason)
        require(self.binary.method == "symmetric", "free_energy", "φ moves by finite differences")
        require(not any(self.binary.grad_mu), "grad_mu", "an emulsion's mean force is taken away")
        require(not self.crystal.zeta2, "lc_active_zeta2", "an emulsion has only ζ₀ and ζ₁")
        require(self.crystal.gamma > 0, "lc_droplet_gamma", "must be above 0")
        require(self.ordered_gamma > 0, "lc_droplet_delta", "makes γ negative where φ = 1")
        check_differences(config, self.binary.gradient, self.binary.advection_order)
        replace(self.crystal, gamma=self.ordered_gamma).check(config)
        self.binary.check(config)

    def departures(self, config: "Config") -> Iterator[str]:
        if self.crystal.in_field:
            yield "Ludwig leaves the electric field out of an emulsion"
