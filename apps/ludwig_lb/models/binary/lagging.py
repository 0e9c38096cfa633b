"""A fault of Ludwig's in a lattice one site deep, which only `match_ludwig` repeats.

Its second ghost layer along z is copied from the first, so it holds the last step's φ. A `3d_`
stencil then finds a slope along z in the first layer, and the stress there pushes within the plane.
"""

import numpy as np

from ...fluid.block import Block, Sites
from ...fluid.d3q19 import Array
from ..operators import Evolving, differentiate
from ..planes import Planes
from .config import Binary


def lagging_force(block: Block, binary: Binary, phi: Evolving, planes: Planes) -> Array:
    """Collective: its x and y components, from φ's ghosts of `now` and before a sweep."""
    derivatives = block.private(4)

    def find(field: Sites, x: slice) -> Array:
        differentiate(block, field, binary.gradient, derivatives, x)
        return np.moveaxis(derivatives.interior[:, x], 0, -1).copy()

    measure = planes.reported(lambda x: find(phi.before, x))
    old = np.moveaxis(measure(slice(0, block.shape[0])), -1, 0)
    for part in planes.parts():
        find(phi.now, part.x)
    new = derivatives.interior
    along, across = new[:2], 0.5 * (phi.before.interior - phi.now.interior)
    if binary.gradient == "3d_27pt_fluid":
        along, across = along + (old[:2] - along) / 3, across + (old[3] - new[3]) / 6
    return np.asarray(-binary.kappa * along * across)
