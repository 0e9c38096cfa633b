"""The settings of an electrolyte, as frozen dataclasses."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ludwig_lb.errors import require
from ludwig_lb.models.binary.config import Binary
from ludwig_lb.physics import Needs, Physics, Quantity
from ludwig_lb.vectors import ZERO, Vector

if TYPE_CHECKING:
    from ludwig_lb.colloids.suspension import Suspension
    from ludwig_lb.config import Config
    from ludwig_lb.fluid.fluid import Fluid
    from ludwig_lb.models.model import Model

Start = Literal["uniform", "gouy_chapman", "liquid_junction", "point_charges", "from_file"]
ElectricForce = Literal["stress_divergence", "phi_gradmu_correction"]
MOST_SUBSTEPS = 1 << 16
STEM = "electrokinetics_"


@dataclass(frozen=True, kw_only=True)
class Species:
    """One kind of ion."""

    valency: int
    diffusivity: float = 0.01
    solvation: float = 0.0  # its energy where φ = 1, less that where φ = −1, in kT


@dataclass(frozen=True, kw_only=True)
class InitialIons:
    """The densities at step 0 (`electrokinetics_init`). Counter-ions then make the box neutral."""

    kind: Start = "uniform"
    density: float = 0.0  # of each species
    sigma: float = 0.0  # gouy_chapman: of the first species, in the two walls
    step: float = 0.0  # liquid_junction: by how much the lower half along x is denser


@dataclass(frozen=True, kw_only=True)
class Electrolyte(Physics):
    """Two species of ions in one fluid, or with `mixture` in two."""

    temperature: float  # kT
    permittivity: float = 1e4  # in a mixture, where φ = −1
    species: tuple[Species, ...] = (Species(valency=1), Species(valency=-1))
    charge_unit: float = 1.0
    applied_field: Vector = ZERO  # in kT/e per site
    initial: InitialIons = field(default_factory=InitialIons)
    force_method: ElectricForce = "stress_divergence"
    substeps: int = 1  # of the ions, in each step
    turnover: float = 0.0  # above 0, they double when more of a site's ions than this move in one
    mixture: Binary | None = None  # its own force method is not used
    permittivity_plus: float | None = None  # where φ = 1; None: as `permittivity`
    most_iterations: int = 10000  # for the potential, if the two permittivities differ

    @property
    def mean_permittivity(self) -> float:
        return 0.5 * (self.permittivity + (self.permittivity_plus or self.permittivity))

    @property
    def contrast(self) -> float:
        """γ, where the permittivity is its mean times 1 − γφ."""
        return self.permittivity / self.mean_permittivity - 1.0

    @property
    def bjerrum_length(self) -> float:
        """The distance at which two unit charges have the energy kT."""
        return self.charge_unit**2 / (4.0 * math.pi * self.mean_permittivity * self.temperature)

    @property
    def reach(self) -> int:
        """The layers of ψ that a step looks through."""
        return 2 if self.mixture or self.force_method == "stress_divergence" else 1

    def free_energy(self) -> str:
        return "fe_electro_symmetric" if self.mixture else "fe_electro"

    def quantities(self) -> Sequence[Quantity]:
        return (
            *(self.mixture.quantities() if self.mixture else ()),
            Quantity("psi", halo=self.reach),
            Quantity("ions", components=2, halo=1, file="qsi", keys="psi"),
            Quantity("charge", restart=False),
        )

    def needs(self) -> Needs:
        doubles = 11.0 + 9.0 * bool(self.mixture) + 10.0 * bool(self.contrast)
        wetting = self.mixture.needs().wetting if self.mixture else None
        return Needs(velocity=True, wetting=wetting, doubles=doubles)

    def starting_files(self) -> Mapping[str, str]:
        files = dict(self.mixture.starting_files()) if self.mixture else {}
        if self.initial.kind == "from_file":
            files |= dict.fromkeys(("psi", "ions"), STEM + "init")
        return files

    def check(self, config: "Config") -> None:
        positive = {
            "temperature": self.temperature,
            STEM + "epsilon": self.permittivity,
            STEM + "epsilon2": 1.0 if self.permittivity_plus is None else self.permittivity_plus,
            STEM + "eunit": self.charge_unit,
            STEM + "maxits": self.most_iterations,
        }
        for key, value in positive.items():
            require(value > 0, key, "must be above 0")
        require(len(self.species) == 2, "species", "there must be two")
        for number, species in enumerate(self.species):
            require(species.diffusivity >= 0, f"{STEM}d{number}", "cannot be negative")
            require(self.mixture or not species.solvation, "solvation", "needs a mixture")
        require(self.mixture or not self.contrast, "permittivity_plus", "needs a mixture")
        reason = f"must be from 1 to {MOST_SUBSTEPS}"
        require(1 <= self.substeps <= MOST_SUBSTEPS, STEM + "multisteps", reason)
        require(not config.open_ends, "lb_bc_open", "ions cannot enter or leave the box")
        self._check_start(config)
        if self.mixture:
            require(self.mixture.method == "symmetric", "mixture", "φ must use finite differences")
            require(not any(self.mixture.grad_mu), "grad_mu", "cannot be combined with ions")
            self.mixture.check(config)

    def _check_start(self, config: "Config") -> None:
        initial, porous = self.initial, config.porous
        require(initial.density >= 0, STEM + "init_rho_el", "cannot be negative")
        if initial.kind == "liquid_junction":
            reason = "makes a density negative"
            require(abs(initial.step) <= 2 * initial.density, STEM + "init_delta_el", reason)
        elif initial.kind == "gouy_chapman":
            reason = "cannot be negative; for negative walls, exchange the two valencies"
            require(initial.sigma >= 0, STEM + "init_sigma", reason)
            reason = "gouy_chapman needs the porous structure wall_x, and no other"
            require(porous and porous.structure == "wall_x", STEM + "init", reason)
        elif initial.kind == "point_charges":
            reason = "point_charges needs a porous file with porous_media_data status_with_sigma"
            require(porous and porous.with_charge, STEM + "init", reason)

    def departures(self, config: "Config") -> Iterable[str]:
        if any(species.solvation for species in self.species):
            yield "Ludwig takes solvation in kT for the ions, but as an energy for φ and the force"
        if self.contrast:
            yield "Ludwig's equation for a varying permittivity does not conserve the electric flux"
        if self.mixture:
            yield from self.mixture.departures(config)

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from ludwig_lb.models.electro.model import ElectricMixture, Electrokinetics

        return (ElectricMixture if self.mixture else Electrokinetics)(fluid, suspension, self)
