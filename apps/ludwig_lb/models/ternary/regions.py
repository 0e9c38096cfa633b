"""Where the three fluids are at step 0, as a function of Ludwig's coordinates."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...fluid.d3q19 import Array
from ...fluid.initial import Coordinates
from .config import InitialTernary

FIRST, SECOND, THIRD = range(3)
FIELDS = np.array([(1.0, 0.0), (-1.0, 0.0), (0.0, 1.0)])  # φ and ψ of each


def regions(start: InitialTernary, size: Sequence[int], at: Coordinates) -> Array:
    """φ and ψ, in an array that broadcasts to the sites."""
    x, y = np.broadcast_arrays(at[0], at[1])
    xs, ys = ([share * n for share in cuts] for cuts, n in zip(start.cuts, size, strict=False))
    inside = [(x - a) ** 2 + (y - b) ** 2 < radius**2 for a, b, radius in start.circles]
    rules: list[tuple[NDArray[Any], int]] = []  # over the third fluid; later ones win
    match start.kind:
        case "ternary_X":
            rules = [(x < 0.3 * size[0], FIRST), (x > 0.6 * size[0], SECOND)]
        case "2d_double_emulsion":
            band = (ys[0] < y) & (y < ys[1])
            rules = [(band & (xs[0] < x) & (x < xs[1]), FIRST)]
            rules += [(band & (xs[1] <= x) & (x < xs[2]), SECOND)]
        case "2d_tee":
            rules = [(x < xs[0], FIRST), (x >= xs[0], SECOND), (y < ys[0], THIRD)]
        case "2d_lens":
            rules = [(y < 0.5 * size[1], FIRST), (y >= 0.5 * size[1], SECOND), (inside[0], THIRD)]
        case "2d_double_drop":
            rules = [(inside[0], FIRST), (inside[1], SECOND)]
    which = np.full(x.shape, THIRD)
    for where, fluid in rules:
        which[where] = fluid
    return np.asarray(FIELDS[which])
