"""Sums and extremes over the fluid sites, and Ludwig's lines for them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from ludwig_lb.config import Config
from ludwig_lb.solver.d3q19 import Array
from ludwig_lb.solver.fluid import Fluid

LEAST_MAXIMUM = float(np.finfo(np.float32).tiny)  # where Ludwig starts its search for the largest u


@dataclass
class Summary:
    """The count, sums and extremes of some values."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    least: float = math.inf
    most: float = -math.inf

    @classmethod
    def of(cls, values: Array) -> "Summary":
        if not values.size:
            return cls()
        values = values.ravel()
        squares = np.square(values).sum()
        return cls(values.size, *map(float, (values.sum(), squares, values.min(), values.max())))

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.count + other.count,
            self.total + other.total,
            self.squares + other.squares,
            min(self.least, other.least),
            max(self.most, other.most),
        )

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def variance(self) -> float:
        return abs(self.squares / self.count - self.mean * self.mean)


def _three() -> list[Summary]:
    return [Summary(), Summary(), Summary()]


@dataclass
class Statistics:
    """What Ludwig reports, for some of the sites. Parts add up to the whole."""

    excess: Summary = field(default_factory=Summary)  # ρ − ρ₀, whose variance does not cancel
    phi: Summary = field(default_factory=Summary)
    u: list[Summary] = field(default_factory=_three)
    momentum: Array = field(default_factory=lambda: np.zeros(3))
    walls: Array = field(default_factory=lambda: np.zeros(3))
    energy: Array = field(default_factory=lambda: np.zeros(2))  # of all sites, and of the fluid
    colloids: Array | None = None  # their momentum, set on the whole

    def __add__(self, other: "Statistics") -> "Statistics":
        return Statistics(
            self.excess + other.excess,
            self.phi + other.phi,
            [mine + theirs for mine, theirs in zip(self.u, other.u, strict=True)],
            self.momentum + other.momentum,
            self.walls + other.walls,
            self.energy + other.energy,
        )

    @property
    def finite(self) -> bool:
        totals = [summary.squares for summary in (self.excess, self.phi, *self.u)]
        return bool(np.isfinite([*totals, *self.momentum, *self.energy]).all())


def measure(fluid: Fluid, *, velocity: bool) -> Statistics:
    """The statistics of the whole lattice. Collective."""
    if fluid.mixture:
        fluid.mixture.differentiated.halo.exchange()
    mine = Statistics(walls=fluid.wall_momentum)
    with np.errstate(all="ignore"):
        mine = sum((_slab(fluid, x, velocity) for x in fluid.block.slabs()), mine)
        whole: Statistics = fluid.block.grid.comm.allreduce(mine)
    return whole


def _slab(fluid: Fluid, x: slice, velocity: bool) -> Statistics:
    solid = fluid.solids.solid(x)
    chosen = ~solid if solid.any() else ...
    rho, momentum = fluid.f.moments(x)
    part = Statistics(Summary.of(rho[chosen] - fluid.config.rho0))
    part.momentum = np.array([component.ravel().sum() for component in momentum])
    if velocity:
        part.u = [Summary.of(component[chosen]) for component in fluid.moments(x)[1]]
    if fluid.mixture:
        phi = fluid.mixture.current(x)
        energy = fluid.mixture.free_energy(x, phi)
        part.phi = Summary.of(phi[chosen])
        part.energy = np.array([energy.sum(), energy[chosen].sum()])
    return part


def report(statistics: Statistics, config: Config, time: int, *, velocity: bool) -> str:
    """Ludwig's block of statistics, which starts with a blank line."""
    excess, rho0 = statistics.excess, config.rho0
    lines = [
        "",
        "Scalars - total mean variance min max",
        f"[rho] {excess.total + excess.count * rho0:14.2f} {excess.mean + rho0:14.11f}"
        f" {excess.variance:14.7e} {excess.least + rho0:14.11f} {excess.most + rho0:14.11f}",
    ]
    if config.binary:
        lines += _composition(statistics, config, time)
    solids = any(config.walls.axes) or config.porous
    walls = statistics.walls if solids else np.zeros(3)
    colloids = statistics.colloids
    lines += [
        "",
        "Momentum - x y z",
        vector_line("total", statistics.momentum + walls + (0 if colloids is None else colloids)),
        vector_line("fluid", statistics.momentum),
    ]
    if colloids is not None:
        lines.append(vector_line("colloids", colloids))
    if solids:
        lines.append(vector_line("walls", walls))
    if velocity:
        lines += [
            "",
            "Velocity - x y z",
            vector_line("minimum", (u.least for u in statistics.u)),
            vector_line("maximum", (max(u.most, LEAST_MAXIMUM) for u in statistics.u)),
        ]
        if config.output.volume_flux:
            lines.append(vector_line("vol flux", (u.total for u in statistics.u)))
    return "\n".join(lines)


def _composition(statistics: Statistics, config: Config, time: int) -> list[str]:
    phi, (everywhere, in_fluid) = statistics.phi, statistics.energy
    if any(config.walls.axes):
        title, label = "Free energies - timestep f v f/v f_s1 fs_s2 ", "fe"
        energies = [in_fluid, phi.count, in_fluid / phi.count, 0.0, 0.0]
    elif statistics.colloids is not None:
        title, label = "Free energies - timestep f v f/v f_s a f_s/a", "fe"
        energies = [in_fluid, phi.count, in_fluid / phi.count, 0.0]
    else:
        title, label = "Free energy density - timestep total fluid", "fed"
        energies = [everywhere / math.prod(config.size), in_fluid / phi.count]
    return [
        f"[phi] {phi.total:14.7e} {phi.mean:14.7e}{phi.variance:14.7e}"
        f" {phi.least:14.7e}{phi.most:14.7e}",
        "",
        title,
        f"[{label}] {time:14d}" + "".join(f" {energy:17.10e}" for energy in energies),
    ]


def vector_line(label: str, values: Iterable[float]) -> str:
    return f"[{label:8}]" + "".join(f" {value:14.7e}" for value in values)
