"""The dipoles' part of each step, and of the log."""

import math

import numpy as np

from ludwig_lb.colloids.suspension import Suspension
from ludwig_lb.fluid.fluid import Fluid
from ludwig_lb.models.dipoles.config import Dipoles
from ludwig_lb.models.dipoles.ewald import Ewald
from ludwig_lb.models.model import Model


class Magnetism(Model):
    """Adds the Ewald sum to the forces on the particles, after they have moved."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None, dipoles: Dipoles) -> None:
        super().__init__(fluid, suspension)
        config, self._dipoles = fluid.config, dipoles
        self._count = suspension.count if suspension else 0
        highest = dipoles.highest_modes(config.size, config.match_ludwig)
        self._ewald = Ewald(dipoles, config.size, highest)

    def start(self) -> None:
        dipoles = self._dipoles
        own = -2.0 * dipoles.strength**2 * dipoles.kappa**3 / (3.0 * math.sqrt(math.pi))
        self.fluid.say(
            f"Ewald sum with {2 * len(self._ewald.waves)} wave vectors\n"
            f"Self energy (constant): {own * self._count:14.7e}\n"
        )

    def advance(self, time: int) -> None:
        if self.suspension and self._count > 1:  # as in Ludwig, a lone dipole ignores its images
            copies = self.suspension.copies
            chosen = np.flatnonzero(copies["home"] * copies["magnetic"])
            r = copies["r"][chosen] + copies["shift"][chosen]
            self.suspension.external[chosen] += self._ewald.interact(
                self.block.grid.comm, r, copies["s"][chosen]
            )[0]

    def energies(self) -> list[str]:
        if not self.suspension or self._count < 2:
            return []
        mine = self.suspension.particles()
        mine = mine[mine["magnetic"] != 0]
        energy = self.block.total(
            np.array(self._ewald.interact(self.block.grid.comm, mine["r"], mine["s"])[1])
        )
        return ["", f"Dipolar energy: {energy:17.10e}"]
