"""The lines of Ludwig's log that several models print."""

import math
from collections.abc import Callable

import numpy as np

from ..colloids.suspension import Suspension
from ..fluid.d3q19 import Array
from ..fluid.fluid import Fluid
from ..fluid.statistics import Summary, summarise


def scalar_line(tag: str, values: Summary) -> str:
    numbers = values.total, values.mean, values.variance, values.least, values.most
    return f"[{tag}]" + "".join(f" {number:14.7e}" for number in numbers)


def energy_line(tag: str, time: int, *numbers: float) -> str:
    return f"[{tag}] {time:14d}" + "".join(f" {number:17.10e}" for number in numbers)


def energy_lines(
    fluid: Fluid, suspension: Suspension | None, density: Callable[[slice], Array]
) -> list[str]:
    """Collective: `[fed]` or `[fe]`, from the free energy density on some planes."""

    def both(x: slice) -> Array:
        values, solid = density(x), fluid.solids.solid(x)
        return np.moveaxis(np.array([values, np.where(solid, 0.0, values), ~solid]), 0, -1)

    everywhere, energy, volume = (part.total for part in summarise(fluid, both, everywhere=True))
    if any(fluid.config.walls.axes):
        title = "Free energies - timestep f v f/v f_s1 fs_s2 "
        line = energy_line("fe", fluid.time, energy, volume, energy / volume, 0.0, 0.0)
    elif suspension:
        title = "Free energies - timestep f v f/v f_s a f_s/a"
        line = energy_line("fe", fluid.time, energy, volume, energy / volume, 0.0)
    else:
        title = "Free energy density - timestep total fluid"
        mean = everywhere / math.prod(fluid.config.size)
        line = energy_line("fed", fluid.time, mean, energy / volume)
    return ["", title, line]
