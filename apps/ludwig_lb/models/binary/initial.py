"""The composition at step 0, as a function of Ludwig's coordinates."""

from collections.abc import Sequence

import numpy as np

from ...fluid.d3q19 import Array
from ...fluid.initial import Coordinates, site_random
from .config import Binary


def composition(binary: Binary, size: Sequence[int], at: Coordinates) -> Array:
    """φ, in an array that broadcasts to the sites."""
    start = binary.initial
    match start.kind:
        case "spinodal":
            return start.phi0 + start.noise * (site_random(start.seed, at) - 0.5)
        case "patches":
            corners = [x - (x - 1) % start.patch_size for x in at]
            return np.where(site_random(start.seed, corners) < start.patch_volume, -1.0, 1.0)
        case "drop":
            offsets = [x - 0.5 * (n + start.drop_centred) for x, n in zip(at, size, strict=True)]
            distance = np.sqrt(sum(x * x for x in offsets)) - start.drop_radius
            return np.asarray(start.drop_amplitude * np.tanh(distance / binary.width))
        case "block":
            z, height = at[2], size[2]
            distance = np.where(z > 0.5 * height, z - 0.75 * height, 0.25 * height - z)
            return np.asarray(np.tanh(distance / binary.width))
