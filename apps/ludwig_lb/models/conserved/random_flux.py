"""The thermal noise in the flux of a conserved field."""

import math

import numpy as np

from ...fluid.block import Sites
from ...fluid.fluid import Fluid
from ..noise.config import Noise
from ..operators import Evolving, add_noise


class RandomFlux:
    """Each site draws a vector, and a face carries the mean of its two sites'."""

    def __init__(self, fluid: Fluid, mobility: float) -> None:
        self._fluid, block, config = fluid, fluid.block, fluid.config
        bath = Noise.of(config)
        assert bath
        self._amplitudes = math.sqrt(2.0 * mobility * bath.temperature) * np.eye(3)
        self._flux = Evolving(block, "random flux", 3, 1, double=False)
        self.c = self._flux.now.c
        self._copies: Sites | None = None  # of the generators, from which no collision draws
        if config.match_ludwig and bath.parts_at_the_edge(config) and not config.start:
            self._copies = block.private(4, dtype=np.uint32)
            self._beyond = Evolving(block, "copied flux", 3, 1, double=False)

    def state(self) -> list[Sites]:
        """What a step hands to the next."""
        return [self._copies] if self._copies else []

    def draw(self) -> None:
        """Collective: the vectors of this step, in the ghosts too."""
        fluid = self._fluid
        if self._copies and fluid.time == 1:
            self._copies.data[...] = fluid.generators.data
        self._fill(self._flux, fluid.generators)
        if self._copies:
            self._fill(self._beyond, self._copies)
            for side, ghosts in ((-1, 0), (1, -1)):
                if fluid.block.touches(0, side):
                    self._flux.now.data[:, ghosts] = self._beyond.now.data[:, ghosts]

    def _fill(self, flux: Evolving, generators: Sites) -> None:
        flux.now.data[...] = 0.0
        add_noise(self._fluid, self._amplitudes, flux.now, everywhere=True, generators=generators)
        flux.exchange()
