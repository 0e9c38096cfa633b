"""The solids as a liquid crystal meets them: their anchoring, and their share of the energy."""

import functools
from typing import Any

import numpy as np

from ...colloids.suspension import Suspension
from ...fluid.block import Sites, layer
from ...fluid.d3q19 import Array
from ...fluid.fluid import Fluid
from ._native import ffi, lib
from .config import Anchoring, LiquidCrystal, bulk_order
from .textures import unit

ALIGNMENTS = {"normal": lib.LC_NORMAL, "planar": lib.LC_PLANAR, "fixed": lib.LC_FIXED}


class Surfaces:
    """Fills an `lc_surfaces`, and keeps it up with the particles. `gamma` is that at the solids."""

    def __init__(
        self,
        c: Any,
        fluid: Fluid,
        suspension: Suspension | None,
        crystal: LiquidCrystal,
        gamma: float,
    ) -> None:
        self._c, self._block, self._suspension = c, fluid.block, suspension
        c.walls, c.particles = map(_record, (crystal.wall_anchoring, crystal.colloid_anchoring))
        c.kappa, c.q0, c.bulk_order = crystal.kappa, crystal.q0, bulk_order(gamma)
        c.shared_term = crystal.gradient == "s7_anchoring"
        c.origin = fluid.block.origin
        if fluid.solids.neighbours:
            c.links = fluid.solids.neighbours.c
            c.inverses = ffi.cast("double *", _inverses().ctypes.data)
        if suspension:
            c.owner = suspension.owner.c

    def find_particles(self) -> None:
        """Point at this step's copies."""
        if self._suspension:
            self._c.copies = ffi.cast("colloid *", self._suspension.copies.ctypes.data)

    def wall_energies(self, q: Sites, axis: int) -> Array:
        """Collective: the surface energy of the lower and of the upper wall on an axis."""
        block, energies = self._block, np.zeros(2)
        for n, side in enumerate((-1, 1)):
            if block.touches(axis, side):
                box = block.box(*layer(axis, side))
                energies[n] = lib.lc_wall_energy(self._c, q.pointer, box, axis)
        return block.total(energies)

    def particle_energy(self, q: Sites) -> Array:
        """Collective: the surface energy of the particles, and the number of their faces."""
        sums = ffi.new("double[2]")
        lib.lc_particle_energy(self._c, q.pointer, self._block.box(), sums)
        return self._block.total(list(sums))


def _record(anchoring: Anchoring | None) -> dict[str, Any]:
    if anchoring is None:
        return {"kind": lib.LC_NONE}
    kind, director = ALIGNMENTS[anchoring.kind], unit(anchoring.director)
    return {"kind": kind, "w1": anchoring.w1, "w2": anchoring.w2, "director": director}


@functools.cache
def _inverses() -> Array:
    """The inverse of the anchoring's matrix for each pattern of solid faces."""
    matrices = np.empty((lib.LC_PATTERNS, lib.LC_UNKNOWNS, lib.LC_UNKNOWNS))
    for pattern, matrix in enumerate(matrices):
        lib.lc_anchoring_matrix(pattern, ffi.from_buffer("double[]", matrix))
    return np.ascontiguousarray(np.linalg.inv(matrices))
