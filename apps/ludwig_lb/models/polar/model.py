"""The polarisation p of an active fluid, and what it does to the flow."""

from collections.abc import Sequence

import numpy as np

from ...colloids.suspension import Suspension
from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ...fluid.initial import Coordinates
from ..model import Model
from ..operators import ALL, STENCILS, Evolving, stress_force
from ..planes import Planes
from ..reports import energy_lines
from ..velocity import Velocity
from ._native import ffi, lib
from .config import PolarFluid


class LeslieEricksen(Model):
    """p relaxes down its free energy, and is carried and turned by the flow and by itself."""

    def __init__(self, fluid: Fluid, suspension: Suspension | None, polar: PolarFluid) -> None:
        super().__init__(fluid, suspension, polar.quantities())
        block, config = self.block, fluid.config
        self.polar = polar
        self.p = self.fields["p"] = Evolving(block, "p", 3, 2)
        self.planes = Planes(fluid, self.p)
        right = not config.match_ludwig
        self.velocity = Velocity(fluid, suspension if right else None, sliding=right)
        constants = {
            "a": polar.a,
            "b": polar.b,
            "k": polar.k,
            "zeta": polar.zeta,
            "alignment": polar.alignment,
            "mobility": polar.rotational_diffusion,
            "swim": polar.swim,
            "stencil": STENCILS[polar.gradient],
            "order": polar.advection_order,
            "u": self.velocity.u.c,
        }
        self.c = ffi.new("polar_fluid *", constants)
        if right and fluid.solids.neighbours:
            self.c.links = fluid.solids.neighbours.c
        self.stress = block.private(9, 1) if config.hydrodynamics else None
        if self.stress:
            self._force = fluid.force_field()
            if suspension:
                suspension.feel(self.stress, turning=right)

    def initialise(self) -> None:
        size = self.fluid.config.size
        for x in self.block.slabs():
            if self.polar.initial == "aster":
                self.write("p", x, aster(size, self.block.coordinates(x)))
            else:
                self.write("p", x, np.reshape([1.0, 0.0, 0.0], (1, 1, 1, 3)))

    def remapped(self, time: int) -> None:
        if self.suspension:
            self.p.follow(self.suspension, stale_edges=self.fluid.config.match_ludwig)

    def advance(self, time: int) -> None:
        self.velocity.start()
        self.p.exchange()
        self.velocity.wait()
        for part in self.planes.parts():
            self.sweep(part.x)
            for face in part.faces:
                assert self.stress
                self.planes.feel_tensor(face, self.stress)
        if self.stress:
            self.planes.balance(self._force)
        self.velocity.release()
        self.p.swap()

    def sweep(self, x: slice = ALL) -> None:
        """The force and the next p, in `p.before`, on the planes `x`."""
        block, now = self.block, self.p.now.pointer
        if self.stress:
            lib.polar_stress(self.c, now, self.stress.pointer, block.box(x, grown=1))
            stress_force(self.fluid, self.stress, self._force, x)
        lib.polar_advance(self.c, now, self.p.before.pointer, block.box(x), self.fluid.tally)

    def energies(self) -> list[str]:
        return energy_lines(self.fluid, self.suspension, self.planes.reported(self._energy))

    def _energy(self, x: slice) -> Array:
        """The free energy density. As in Ludwig, the gradient is the last step's."""
        steepness, (array,) = self.block.scratch(1, x)
        out = ffi.new("lb_array *", array)
        lib.polar_steepness(self.c, self.p.before.pointer, out, self.block.box(x))
        polar, square = self.polar, np.square(self.read("p", x)).sum(axis=-1)
        bulk = square * (0.5 * polar.a + 0.25 * polar.b * square)
        return np.asarray(bulk + 0.5 * polar.k * steepness[0])


def aster(size: Sequence[int], at: Coordinates) -> Array:
    """Unit vectors towards the middle of the box, and along y at that point."""
    offsets = [x - 1.0 - 0.5 * length for x, length in zip(at, size, strict=True)]
    d = np.stack(np.broadcast_arrays(*offsets), axis=-1) * (1.0, 1.0, size[2] > 1)
    distance = np.linalg.norm(d, axis=-1, keepdims=True)
    return np.where(distance > 0, -d / np.where(distance > 0, distance, 1.0), (0.0, 1.0, 0.0))
