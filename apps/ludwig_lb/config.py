"""What to simulate: frozen dataclasses with Ludwig's defaults.

`ludwig_lb.read_input` fills them from an input file. By hand:

    Config(size=(64, 32, 32), viscosity=0.1, force=(1e-6, 0, 0), walls=Walls(axes=(0, 1, 0)))
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from typing import Literal

from .colloids.config import Colloids
from .models.binary.config import Binary
from .physics import Needs, Physics, Quantity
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
Precision = Literal["double", "single"]
Format = Literal["binary", "ascii"]

VELOCITIES = 19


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
    with_charge: bool = False  # or in C's place a density of ions (`status_with_sigma`)
    with_h: bool = False  # or H alone, and C is 0 (`status_with_h`)


@dataclass(frozen=True, kw_only=True)
class OpenEnds:
    """Inflow and outflow along the one axis that has no walls (`lb_bc_open`)."""

    inflow_u: Vector = ZERO
    outflow_rho: float = 1.0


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
    others: Mapping[str, FileOptions] = field(default_factory=dict, hash=False)  # by quantity

    def of(self, name: str) -> FileOptions:
        """The options of any quantity."""
        options = self.others.get(name) or getattr(self, name, None)
        return options if isinstance(options, FileOptions) else FileOptions()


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
    models: tuple[Physics, ...] = ()  # any further physics
    hydrodynamics: bool = True  # if not, the models evolve in a fluid that stays as it is
    match_ludwig: bool = False  # whether to repeat Ludwig's faults, to get its numbers
    precision: Precision = "double"  # of the populations; "single" is for a simple fluid
    output: Output = field(default_factory=Output)

    @property
    def physics(self) -> tuple[Physics, ...]:
        """The settings of all models."""
        return (self.binary, *self.models) if self.binary else tuple(self.models)

    @property
    def free_energy(self) -> str:
        """The value of the key `free_energy`."""
        return "".join(physics.free_energy() for physics in self.physics) or "none"

    @cached_property
    def needs(self) -> Needs:
        """What the models and the particles ask of the fluid."""
        own = Needs(moments=bool(self.colloids), pairs=self.hydrodynamics and not self.colloids)
        return reduce(or_, (physics.needs() for physics in self.physics), own)

    @cached_property
    def quantities(self) -> Mapping[str, Quantity]:
        """All that a simulation has for each site, by name."""
        populations, flowing = VELOCITIES * self.needs.sets, self.hydrodynamics
        quantities = [
            Quantity("dist", populations, keys="lb", shown=False, lines=VELOCITIES),
            Quantity("rho", restart=flowing),
            Quantity("vel", 3, restart=flowing),
            Quantity("solid", restart=False, dtype="bool"),
            *(quantity for physics in self.physics for quantity in physics.quantities()),
        ]
        return {quantity.name: quantity for quantity in quantities}

    @property
    def halo(self) -> int:
        """The ghost layers that the models' finite differences reach."""
        return max(quantity.halo for quantity in self.quantities.values())

    @property
    def bulk_viscosity(self) -> float:
        """The bulk viscosity in effect."""
        if self.viscosity_bulk is None or self.relaxation == "bgk":
            return self.viscosity
        return self.viscosity_bulk
