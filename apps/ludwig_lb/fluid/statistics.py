"""Sums and extremes over the fluid sites, and Ludwig's lines for them."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from ludwig_lb.errors import unstable
from ludwig_lb.fluid.d3q19 import Array
from ludwig_lb.fluid.fluid import Fluid

LEAST_MAXIMUM = float(np.finfo(np.float32).tiny)  # where Ludwig starts its search for the largest u


@dataclass
class Summary:
    """The count, sums and extremes of some values."""

    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    least: float = math.inf
    most: float = -math.inf

    @property
    def mean(self) -> float:
        return self.total / self.count

    @property
    def variance(self) -> float:
        return abs(self.squares / self.count - self.mean * self.mean)


def summarise(
    fluid: Fluid, values: Callable[[slice], Array], everywhere: bool = False
) -> list[Summary]:
    """Collective: over the fluid sites, or all, each component of what `values` gives for planes.

    Its components, if it has several, come last. Raises if any value is not finite.
    """
    block, rows = fluid.block, []
    with np.errstate(all="ignore"):
        for x in block.slabs():
            solid, slab = fluid.solids.solid(x), values(x)
            chosen = ~solid if not everywhere and solid.any() else ...
            components = np.moveaxis(slab, -1, 0) if slab.ndim == 4 else [slab]
            rows.append([_measures(component[chosen].ravel()) for component in components])
        count = int(block.largest(len(rows[0]) if rows else 0))
        table = np.reshape(rows, (len(rows), count, 5))
        sums = block.total(table[..., :3].sum(axis=0))
        extremes = block.largest(table[..., 3:].max(axis=0, initial=-math.inf))
    if not np.isfinite(sums).all():
        raise unstable(fluid.time)
    return [
        Summary(int(sites), total, squares, -low, high)
        for (sites, total, squares), (low, high) in zip(
            sums.tolist(), extremes.tolist(), strict=True
        )
    ]


def _measures(values: Array) -> tuple[float, ...]:
    extremes = -values.min(initial=math.inf), values.max(initial=-math.inf)
    return values.size, values.sum(), np.square(values).sum(), *extremes


def measure(fluid: Fluid) -> tuple[str, Array]:
    """Collective: the line `[rho]`, and the fluid's momentum."""
    rho0 = fluid.config.rho0

    def moments(x: slice) -> Array:
        rho, momentum = fluid.stored[0].moments(x)
        return np.moveaxis(np.array([rho - rho0, *momentum]), 0, -1)  # this variance cannot cancel

    excess, *momentum = summarise(fluid, moments)
    line = (
        f"[rho] {excess.total + excess.count * rho0:14.2f} {excess.mean + rho0:14.11f}"
        f" {excess.variance:14.7e} {excess.least + rho0:14.11f} {excess.most + rho0:14.11f}"
    )
    return line, np.array([component.total for component in momentum])


def momentum_lines(fluid: Fluid, momentum: Array, colloids: Array | None) -> list[str]:
    """Collective: the momentum of the fluid, of any particles, and of the walls."""
    solids = any(fluid.config.walls.axes) or fluid.config.porous
    walls = fluid.block.total(fluid.wall_momentum) if solids else np.zeros(3)
    total = momentum + walls + (0 if colloids is None else colloids)
    lines = ["", "Momentum - x y z", vector_line("total", total), vector_line("fluid", momentum)]
    if colloids is not None:
        lines.append(vector_line("colloids", colloids))
    return [*lines, vector_line("walls", walls)] if solids else lines


def velocity_lines(fluid: Fluid) -> list[str]:
    """Collective: the extremes of the last collision's velocity, and its sum if that is wanted."""
    velocity = summarise(fluid, lambda x: fluid.read("vel", x))
    lines = [
        "",
        "Velocity - x y z",
        vector_line("minimum", (u.least for u in velocity)),
        vector_line("maximum", (max(u.most, LEAST_MAXIMUM) for u in velocity)),
    ]
    if fluid.config.output.volume_flux:
        lines.append(vector_line("vol flux", (u.total for u in velocity)))
    return lines


def vector_line(label: str, values: Iterable[float]) -> str:
    return f"[{label:8}]" + "".join(f" {value:14.7e}" for value in values)
