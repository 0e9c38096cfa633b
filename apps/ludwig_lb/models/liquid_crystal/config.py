"""What a liquid crystal is made of: frozen dataclasses with Ludwig's defaults."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

from ...errors import require
from ...physics import Needs, Physics, Quantity
from ...vectors import ZERO, Triple, Vector
from ..shear.config import LeesEdwards

if TYPE_CHECKING:
    from ...colloids.suspension import Suspension
    from ...config import Config
    from ...fluid.fluid import Fluid
    from ..model import Model

Texture = Literal[
    "nematic",
    "cholesteric_x",
    "cholesteric_y",
    "cholesteric_z",
    "twist",
    "active_nematic",
    "active_nematic_q2d_x",
    "active_nematic_q2d_y",
    "random",
    "random_xy",
    "cf1_x",
    "cf1_y",
    "cf1_z",
    "cf1_fluc_x",
    "cf1_fluc_y",
    "cf1_fluc_z",
    "o8m",
    "o2",
    "o5",
    "dtc",
    "h2d",
    "h3da",
    "h3db",
    "bp3",
    "from_file",
]
Stencil = Literal[
    "3d_7pt_fluid",
    "3d_27pt_fluid",
    "2d_5pt_fluid",
    "2d_tomita_fluid",
    "3d_7pt_solid",
    "s7_anchoring",
]
Coupling = Literal["stress_divergence", "relaxation_antisymmetric"]
Alignment = Literal["normal", "planar", "fixed"]

ANCHORING_STENCILS = ("3d_7pt_solid", "s7_anchoring")
LEAST_NEMATIC_GAMMA = 8.0 / 3.0  # below it the bulk free energy has only the isotropic minimum
LEAST_REDSHIFT = 1e-11
MOST_CYLINDERS = 10_000_000

QUANTITIES = (
    Quantity("q", 5, halo=2, tags=("Qxx", "Qxy", "Qxz", "Qyy", "Qyz")),
    Quantity("order", restart=False),
    Quantity("director", 3, restart=False),
)


@dataclass(frozen=True, kw_only=True)
class InitialQ:
    """The order parameter at step 0 (`lc_q_initialisation`)."""

    kind: Texture = "nematic"
    amplitude: float = 1.0 / 3.0
    director: Vector = (1.0, 0.0, 0.0)  # nematic and active_nematic
    euler_angles: Vector = ZERO  # o8m and o2, in degrees
    bp3: Triple = (64, 3, 1)  # cylinders, their radius, and 1 for a cholesteric background
    bp3_seed: int = 7361237
    seed: int = 13  # of the sites' own generators: random, random_xy, cf1_fluc and the block
    block_min: Triple | None = None  # the corners of a block of weak random order, from 1
    block_max: Triple | None = None


@dataclass(frozen=True, kw_only=True)
class Anchoring:
    """How a surface aligns the liquid crystal."""

    kind: Alignment = "normal"
    w1: float = 0.0
    w2: float = 0.0  # planar
    director: Vector = (0.0, 1.0, 0.0)  # fixed, which only walls can be


@dataclass(frozen=True, kw_only=True)
class LiquidCrystal(Physics):
    """A Landau-de Gennes free energy with Beris-Edwards dynamics (`lc_blue_phase`)."""

    a0: float
    gamma: float
    kappa: float
    xi: float
    rotational_diffusion: float  # Γ
    q0: float = 0.0
    redshift: float = 1.0
    redshift_update: bool = False
    zeta0: float = 0.0  # activity
    zeta1: float = 0.0
    zeta2: float = 0.0
    dielectric_anisotropy: float = 0.0  # 12π ε
    electric_field: Vector = ZERO
    electric_frequency: float = 0.0
    noise: bool = False  # whether Q fluctuates, at the temperature of the run's `Noise`
    gradient: Stencil = "3d_7pt_fluid"
    advection_order: int = 1
    force_method: Coupling = "stress_divergence"
    wall_anchoring: Anchoring | None = None  # porous solids too
    colloid_anchoring: Anchoring | None = None
    initial: InitialQ = field(default_factory=InitialQ)

    @property
    def anchored(self) -> bool:
        """Whether the stencil obeys the anchoring. The others ignore solids."""
        return self.gradient in ANCHORING_STENCILS

    @property
    def relaxed(self) -> bool:
        """Whether the symmetric part of the stress goes into the collision."""
        return self.force_method == "relaxation_antisymmetric"

    @property
    def in_field(self) -> bool:
        """Whether an electric field acts on it."""
        return bool(self.dielectric_anisotropy) and any(self.electric_field)

    def field_lags(self, config: "Config") -> bool:
        """Whether Ludwig's force has the electric field of the step before."""
        return self.in_field and not self.anchored and LeesEdwards.of(config) is not None

    def free_energy(self) -> str:
        return "lc_blue_phase"

    def quantities(self) -> Sequence[Quantity]:
        return QUANTITIES

    def needs(self) -> Needs:
        doubles = 2 * 5 + 3 + 6 * self.relaxed + 3 * bool(self.zeta2)
        return Needs(velocity=True, doubles=doubles, shear=True, noise=self.noise)

    def starting_files(self) -> Mapping[str, str]:
        return {"q": "lc_q_initialisation"} if self.initial.kind == "from_file" else {}

    def build(self, fluid: "Fluid", suspension: "Suspension | None") -> "Model":
        from .model import BerisEdwards  # this starts MPI

        return BerisEdwards(fluid, suspension, self)

    def check(self, config: "Config") -> None:
        require(self.a0 >= 0, "lc_a0", "cannot be negative")
        require(self.gamma > 0, "lc_gamma", "must be above 0")
        require(self.kappa >= 0, "lc_kappa0", "cannot be negative")
        require(self.rotational_diffusion >= 0, "lc_Gamma", "cannot be negative")
        require(abs(self.redshift) >= LEAST_REDSHIFT, "lc_init_redshift", "cannot be 0")
        check_differences(config, self.gradient, self.advection_order)
        if self.anchored:
            require(self.kappa > 0, "lc_kappa0", f"must be above 0 for {self.gradient}")
        if self.wall_anchoring:
            _check_anchoring(self.wall_anchoring, "lc_wall_anchoring")
        if self.colloid_anchoring:
            _check_anchoring(self.colloid_anchoring, "lc_coll_anchoring")
            reason = "can be normal or planar; only walls can have a fixed director"
            require(self.colloid_anchoring.kind != "fixed", "lc_coll_anchoring", reason)
        walls = [self.wall_anchoring] if any(config.walls.axes) or config.porous else []
        surfaces = [*walls, self.colloid_anchoring] if config.colloids else walls
        if any(surface.w1 or surface.w2 for surface in surfaces if surface):
            reason = "must be at least 8/3 for anchoring, which prefers the order of the nematic"
            require(self.gamma >= LEAST_NEMATIC_GAMMA, "lc_gamma", reason)
        _check_start(self.initial, config.size)

    def departures(self, config: "Config") -> Iterator[str]:
        if config.hydrodynamics and any(config.walls.speeds):
            yield "Ludwig takes a sliding wall to be at rest in the flow that turns the director"
        if config.hydrodynamics and config.colloids:
            yield "Ludwig leaves out the liquid crystal's torque on colloids"
            if self.relaxed:
                yield "Ludwig loses the antisymmetric stress on colloids, and with it momentum"
        if config.colloids and any(config.periodic):
            yield "Ludwig refills a site at a periodic edge from a Q that is a step out of date"
        if config.colloids and self.anchored and self.redshift_update:
            yield "Ludwig counts the last gradient of each covered site in the redshift"
        if self.in_field and self.electric_frequency and config.start:
            yield "Ludwig counts N_start twice in the phase of the electric field"
        if self.field_lags(config):
            yield "Ludwig's force in a sheared box has the electric field of the step before"


def bulk_order(gamma: float) -> float:
    """The largest eigenvalue of Q in a uniform nematic at equilibrium, for γ ≥ 8/3."""
    return (
        1.0 + 3.0 * math.sqrt(1.0 - LEAST_NEMATIC_GAMMA / max(gamma, LEAST_NEMATIC_GAMMA))
    ) / 6.0


def check_differences(config: "Config", gradient: str, order: int) -> None:
    """Refuse a stencil that the box cannot have, or advection that reaches too far."""
    reason = f"this free energy has orders 1 to 4, not {order}"
    require(1 <= order <= 4, "fd_advection_scheme_order", reason)
    reason = f"{gradient} needs a lattice that is one site deep in z"
    require(config.size[2] == 1 or not gradient.startswith("2d"), "fd_gradient_calculation", reason)


def _check_start(start: InitialQ, size: Triple) -> None:
    require(any(start.director), "lc_init_nematic", "is a direction, so it cannot be zero")
    count, radius, background = start.bp3
    fits = 0 <= count <= MOST_CYLINDERS and radius >= 0 and background in (0, 1)
    reason = f"needs up to {MOST_CYLINDERS} cylinders, their radius, and a background of 0 or 1"
    require(fits, "lc_init_bp3", reason)
    low, high = start.block_min, start.block_max
    if low is not None or high is not None:
        require(low is not None, "lc_q_init_rectangle_min", "is required with the other corner")
        require(high is not None, "lc_q_init_rectangle_max", "is required with the other corner")
        spans = zip(low or (), high or (), size, strict=True)
        meets = all(max(first, 1) <= min(last, length) for first, last, length in spans)
        require(meets, "lc_q_init_rectangle_max", "the block holds no site of the lattice")


def _check_anchoring(anchoring: Anchoring, stem: str) -> None:
    require(anchoring.w1 >= 0, f"{stem}_w1", "cannot be negative")
    require(anchoring.w2 >= 0, f"{stem}_w2", "cannot be negative")
    require(
        anchoring.kind == "planar" or not anchoring.w2, f"{stem}_w2", "is only for planar anchoring"
    )
    reason = "is a direction, so it cannot be zero"
    require(any(anchoring.director), "lc_wall_fixed_orientation", reason)
