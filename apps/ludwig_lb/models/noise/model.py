"""The generators of the sites, and the temperature of the fluid."""

import hashlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...colloids.suspension import Suspension
from ...fluid.block import Sites
from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ...fluid.initial import Coordinates, Words, site_generators
from ...fluid.statistics import summarise, vector_line
from .. import operators
from ..model import Model
from .config import LUDWIG_SEED, Noise


def fresh_generators(seed: int, time: int, at: Coordinates, size: tuple[int, ...]) -> list[Words]:
    """The four words of each site's generator, for a stream that begins after step `time`.

    Ludwig adds its seed to x, so its next seed would give the same noise, one site along. Hence
    every other stream starts from a hash of the seed, the step and the site.
    """
    if (seed, time) == (LUDWIG_SEED, 0):
        return site_generators(seed, at)
    site = (((at[0] - 1) * size[1] + at[1] - 1) * size[2] + at[2] - 1).astype(np.uint64)
    digest = hashlib.blake2b(f"{seed} {time}".encode(), digest_size=16).digest()
    words = []
    for key in np.frombuffer(digest, "<u8"):  # Steele, Lea and Flood's SplitMix64
        z = site * np.uint64(0x9E3779B97F4A7C15) + key
        z = (z ^ z >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ z >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        z ^= z >> np.uint64(31)
        words += [z.astype(np.uint32), (z >> np.uint64(32)).astype(np.uint32)]
    return words


class HeatBath(Model):
    """Each site has one generator, from which only its owner draws, for all kinds of noise."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None, noise: Noise) -> None:
        super().__init__(fluid, suspension)
        self._noise, self._generators, config = noise, fluid.generators, fluid.config
        for x in self.block.slabs():
            at = self.block.coordinates(x)
            self._generators.interior[:, x] = fresh_generators(
                noise.seed, fluid.time, at, config.size
            )
        if noise.fluid:
            density = 1.0 if config.match_ludwig else config.rho0
            fluid.c.generators, fluid.c.ghost_noise = self._generators.c, noise.ghost_modes
            fluid.c.thermal_energy = density * noise.temperature
            if suspension:
                reseeded = noise.reseed and fluid.time == config.start
                fresh = reseeded if fluid.time else noise.seed != LUDWIG_SEED
                suspension.heat(
                    noise.temperature, noise.seed, (noise.seed, fluid.time) if fresh else None
                )

    def streamed(self, time: int) -> None:
        """In Ludwig's collision of two sets, the sites within solids draw too."""
        fluid, noise = self.fluid, self._noise
        if noise.fluid and len(fluid.sets) > 1 and fluid.solids.obstacles:
            for _ in range(1 + noise.ghost_modes):
                operators.draw_in_solids(fluid)

    def read(self, name: str, x: slice) -> NDArray[Any]:
        return np.moveaxis(self._generators.interior[:, x], 0, -1)

    def write(self, name: str, x: slice, values: NDArray[Any]) -> None:
        self.read(name, x)[...] = values

    def state(self) -> list[Sites]:
        return [self._generators]

    def closing(self) -> list[str]:
        if not (self._noise.fluid and self.fluid.stepped):
            return []

        def energies(x: slice) -> Array:
            rho, momentum = self.fluid.f.moments(x)
            return np.moveaxis(np.square(momentum) / rho, 0, -1)

        means = [part.mean for part in summarise(self.fluid, energies)]
        return [
            "",
            "Isothermal fluctuations",
            vector_line("eqipart.", means),
            vector_line("measd/kT", (sum(means), 3.0 * self._noise.temperature)),
        ]
