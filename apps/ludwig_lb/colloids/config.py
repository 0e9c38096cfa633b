"""The particles of a simulation and the forces on them, as frozen dataclasses."""

from dataclasses import dataclass
from typing import Literal

from ..vectors import ZERO, Triple, Vector


@dataclass(frozen=True, kw_only=True)
class Sphere:
    """One particle at the start. The box spans ½ to L + ½ on each axis."""

    a0: float  # sites nearer than this to the centre are solid
    ah: float | None = None  # the hydrodynamic radius, for interactions; None: as a0
    r: Vector = ZERO
    v: Vector = ZERO
    w: Vector = ZERO  # angular velocity
    s: Vector = ZERO  # magnetic dipole
    m: Vector = ZERO  # a squirmer's axis
    active: bool = False  # whether it squirms, with the slip b1 sin θ + b2 sin θ cos θ
    b1: float = 0.0
    b2: float = 0.0
    c: float = 0.0  # wetting
    h: float = 0.0
    bonds: tuple[int, ...] = ()  # up to two partners, numbered from 1
    angle: bool = False  # whether the angle between its two bonds has a potential
    kind: int = 0  # its row in the tables of `SoftSphere`
    fixed_r: Triple = (0, 0, 0)  # the axes on which position and velocity are held
    fixed_v: Triple = (0, 0, 0)
    fixed_w: bool = False
    fixed_s: bool = False  # whether s and m are held
    magnetic: bool = False  # whether s takes part in `Dipoles`
    q: tuple[float, float] = (0.0, 0.0)  # the amount of each species of an `Electrolyte` on it
    subgrid: bool = False  # a point force that covers no site: it has ah and al, and a0 only weighs
    al: float = 0.0  # the radius that the lattice gives such a force, about 1.5
    rng: int = 0  # the seed of its noise; 0: its number


@dataclass(frozen=True, kw_only=True)
class RandomSpheres:
    """Copies of a sphere at Ludwig's random positions (`colloid_init input_random`)."""

    sphere: Sphere
    count: int
    clearance: float = 0.0  # the least gap between spheres, and to walls
    seed: int = 7361237


@dataclass(frozen=True, kw_only=True)
class Repulsion:
    """The soft-sphere potential ε(σ/h)^ν in the gap h between surfaces."""

    epsilon: float
    sigma: float
    nu: float
    cutoff: float


@dataclass(frozen=True, kw_only=True)
class SoftSphere:
    """A Repulsion for each pair of kinds: the upper triangle, by rows. One serves all kinds."""

    table: tuple[Repulsion, ...]

    @property
    def kinds(self) -> int:
        """The number of kinds that the table covers."""
        return int((2 * len(self.table)) ** 0.5)


@dataclass(frozen=True, kw_only=True)
class LennardJones:
    """4ε[(σ/r)¹² − (σ/r)⁶] in the distance r between centres."""

    epsilon: float
    sigma: float
    cutoff: float


@dataclass(frozen=True, kw_only=True)
class Yukawa:
    """ε e^(−κr)/r in the distance r between centres."""

    epsilon: float
    kappa: float
    cutoff: float


@dataclass(frozen=True, kw_only=True)
class Lubrication:
    """The gaps below which two spheres feel the lubrication that the lattice misses."""

    normal_cutoff: float = 0.0
    tangential_cutoff: float = 0.0


@dataclass(frozen=True, kw_only=True)
class Bonds:
    """FENE springs −½k r₀² ln(1 − r²/r₀²), and the potential `angle_k` · cos θ between them."""

    k: float
    r0: float
    angle_k: float | None = None


@dataclass(frozen=True, kw_only=True)
class Colloids:
    """A suspension. Potentials with a cut-off are shifted so that value and slope vanish there."""

    spheres: tuple[Sphere, ...] | RandomSpheres | None = None  # None: `prepare` reads their file
    density: float = 1.0
    gravity: Vector = ZERO  # a force on each sphere; the fluid bears its opposite
    buoyancy: Vector = ZERO  # the same, but per unit mass
    magnetic_field: Vector = ZERO  # gives the torque s × B
    rebuild_every: int = 1  # steps between updates of the solid sites
    pair: SoftSphere | LennardJones | Yukawa | None = None
    lubrication: Lubrication | None = None
    bonds: Bonds | None = None
    wall_repulsion: Repulsion | None = None
    wall_lubrication_cutoff: float = 0.0
    wall_lubrication_offset: float = 0.0
    calibration: bool = False  # drive one sphere, and measure its hydrodynamic radius
    write_every: tuple[int, ...] = ()  # intervals at which the colloid file is written
    input_format: Literal["binary", "ascii"] = "ascii"
    output_format: Literal["binary", "ascii"] = "ascii"
