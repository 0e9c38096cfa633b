"""What to simulate: frozen dataclasses with Ludwig's defaults.

`ludwig_lb.read_input` fills them from an input file. By hand:

    Config(size=(64, 32, 32), viscosity=0.1, force=(1e-6, 0, 0), walls=Walls(axes=(0, 1, 0)))
"""

import math
from dataclasses import dataclass, field
from typing import Literal

from .colloids.config import Colloids
from .vectors import ZERO as ZERO
from .vectors import Triple as Triple
from .vectors import Vector as Vector

Relaxation = Literal["m10", "bgk", "trt"]
Flow = Literal["rest", "3d_uniform_u", "1d_poiseuille", "2d_shear_wave", "2d_kelvin_helmholtz"]
Structure = Literal[
    "file",
    "wall_x",
    "wall_y",
    "wall_z",
    "square_xy",
    "circle_xy",
    "simple_cubic",
    "body_centred_cubic",
    "face_centred_cubic",
]
Pattern = Literal["spinodal", "drop", "block", "patches"]
Gradient = Literal["3d_7pt_fluid", "3d_27pt_fluid", "3d_27pt_solid"]
ForceMethod = Literal["stress_divergence", "phi_gradmu"]
Format = Literal["binary", "ascii"]


@dataclass(frozen=True, kw_only=True)
class InitialFlow:
    """The velocity at step 0 (`distribution_initialisation`)."""

    kind: Flow = "rest"
    u: Vector = ZERO  # 3d_uniform_u: the velocity; 1d_poiseuille: its maximum on each axis
    u0: float = 0.0  # these three: 2d_kelvin_helmholtz
    delta: float = 0.0
    kappa: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Walls:
    """Pairs of flat walls just outside the lattice (`boundary_walls`)."""

    axes: Triple = (0, 0, 0)
    speed_bottom: float = 0.0  # along x
    speed_top: float = 0.0
    slip_bottom: Vector = ZERO  # the slip fraction of each axis's lower wall
    slip_top: Vector = ZERO
    slip_active: bool = False

    @property
    def slip(self) -> bool:
        """Whether slip is on: by its switch, or by any fraction above zero."""
        return self.slip_active or any(self.slip_bottom) or any(self.slip_top)

    @property
    def speeds(self) -> tuple[float, float]:
        """The bottom and top speeds in effect: only one pair of no-slip walls can move."""
        if sum(map(bool, self.axes)) != 1 or self.slip:
            return 0.0, 0.0
        return self.speed_bottom, self.speed_top


@dataclass(frozen=True, kw_only=True)
class Porous:
    """Solid sites inside the lattice: a built-in structure, or `"file"` for a map."""

    structure: Structure
    acell: int = 0  # the lattice constant of a crystal
    with_wetting: bool = False  # the map gives C and H for each site (`status_with_c_h`)


@dataclass(frozen=True, kw_only=True)
class OpenEnds:
    """Inflow and outflow along the one axis that has no walls (`lb_bc_open`)."""

    inflow_u: Vector = ZERO
    outflow_rho: float = 1.0


@dataclass(frozen=True, kw_only=True)
class InitialPhi:
    """The composition at step 0 (`phi_initialisation`)."""

    kind: Pattern = "spinodal"
    phi0: float = 0.0
    noise: float = 0.1
    seed: int = 13
    drop_radius: float = 8.0
    drop_amplitude: float = 1.0
    drop_centred: bool = False
    patch_size: int = 1
    patch_volume: float = 0.5
    from_file: bool = False  # `ludwig_lb.prepare` then replaces the pattern by phi-000000000


@dataclass(frozen=True, kw_only=True)
class Arrhenius:
    """A viscosity that depends on the composition (`viscosity_model arrhenius`)."""

    eta_plus: float
    eta_minus: float
    phistar: float


@dataclass(frozen=True, kw_only=True)
class Binary:
    """A binary fluid with the free energy density ½Aφ² + ¼Bφ⁴ + ½K|∇φ|²."""

    a: float
    b: float
    kappa: float
    mobility: float
    method: Literal["symmetric", "symmetric_lb"] = "symmetric"  # finite differences, or LB
    gradient: Gradient = "3d_27pt_fluid"
    advection_order: int = 1
    force_method: ForceMethod = "stress_divergence"
    grad_mu: Vector = ZERO
    wetting_c: float = 0.0  # of built-in porous solids; see `wetting_h_for_angle`
    wetting_h: float = 0.0
    initial: InitialPhi = field(default_factory=InitialPhi)
    arrhenius: Arrhenius | None = None

    @property
    def width(self) -> float:
        """The interface width ξ = √(−2K/A)."""
        return math.sqrt(-2.0 * self.kappa / self.a)


@dataclass(frozen=True, kw_only=True)
class FileOptions:
    """How one quantity is read and written (`<quantity>_io_freq` and so on)."""

    every: int = 0  # 0: only as part of a restart set
    input_format: Format = "binary"
    output_format: Format = "binary"
    input_grid: Triple = (1, 1, 1)  # the lattice is cut into this many files on each axis
    output_grid: Triple = (1, 1, 1)


@dataclass(frozen=True, kw_only=True)
class Output:
    """What a run reports and writes. An interval of 0 means never."""

    statistics_every: int = 100
    volume_flux: bool = False
    restart_at_end: bool = True
    restart_every: int = 0
    paraview_every: int = 0
    dist: FileOptions = field(default_factory=FileOptions)
    rho: FileOptions = field(default_factory=FileOptions)
    vel: FileOptions = field(default_factory=FileOptions)
    phi: FileOptions = field(default_factory=FileOptions)
    map: FileOptions = field(default_factory=FileOptions)


@dataclass(frozen=True, kw_only=True)
class Config:
    """One simulation, in lattice units. `dataclasses.replace` makes a variant."""

    size: Triple
    steps: int = 0  # N_cycles
    start: int = 0  # N_start: above 0, the step whose files the run continues from
    grid: Triple | None = None  # ranks per axis; a wish, dropped if it does not fit the job
    periodic: Triple = (1, 1, 1)
    viscosity: float = 1.0 / 6.0
    viscosity_bulk: float | None = None  # None: as `viscosity`
    rho0: float = 1.0
    relaxation: Relaxation = "m10"
    force: Vector = ZERO
    pulse_amplitude: Vector = ZERO  # F = force + amplitude · sin(2π · frequency · t)
    pulse_frequency: float = 0.0
    initial: InitialFlow = field(default_factory=InitialFlow)
    walls: Walls = field(default_factory=Walls)
    porous: Porous | None = None
    open_ends: OpenEnds | None = None
    binary: Binary | None = None
    colloids: Colloids | None = None
    output: Output = field(default_factory=Output)

    @property
    def bulk_viscosity(self) -> float:
        """The bulk viscosity in effect."""
        if self.viscosity_bulk is None or self.relaxation == "bgk":
            return self.viscosity
        return self.viscosity_bulk


def wetting_h_for_angle(degrees: float, kappa: float, b: float) -> float:
    """The H that gives a contact angle when C = 0.

    H = h √(KB), where cos θ = ½[(1 + h)^1.5 − (1 − h)^1.5]; this is that relation's inverse.
    """
    theta = math.radians(degrees)
    c = math.cos(math.acos(math.sin(theta) ** 2) / 3.0)
    h = 2.0 * math.sqrt(c * (1.0 - c))
    return math.copysign(h, math.cos(theta)) * math.sqrt(kappa * b)
