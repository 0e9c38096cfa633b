"""The velocity whose gradient turns an oriented fluid, which reaches into the solids."""

import numpy as np

from ..colloids.suspension import Suspension
from ..fluid.block import layer
from ..fluid.fluid import Fluid
from ..fluid.solids import FACES
from .operators import velocity_halo


class Velocity:
    """Between `wait` and `release`, u has its ghosts, and each solid site has its solid's motion.

    Walls count as at rest unless `sliding`. Making it, `start` and `wait` are collective.
    """

    def __init__(self, fluid: Fluid, suspension: Suspension | None, sliding: bool) -> None:
        assert fluid.u
        self.u, self._suspension, self._halo = fluid.u, suspension, velocity_halo(fluid)
        walls = fluid.config.walls
        self._walls = [
            (self.u.data[:, *layer(axis, side)], sliding * walls.speeds[side > 0])
            for axis, side in FACES
            if walls.axes[axis] and fluid.block.touches(axis, side)
        ]

    def start(self) -> None:
        if self._suspension:
            self._suspension.paint_velocity(self.u)
        self._halo.start()

    def wait(self) -> None:
        self._halo.wait()
        for ghosts, speed in self._walls:
            ghosts[0], ghosts[1:] = speed, 0.0

    def release(self) -> None:
        """Put the covered sites back to rest, as the fluid keeps them."""
        if self._suspension:
            np.copyto(self.u.interior, 0.0, where=self._suspension.owner.interior > 0)
