"""The composition at step 0, as a function of Ludwig's coordinates."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...fluid.d3q19 import Array
from ...fluid.initial import Coordinates, site_random
from .composition import InitialPhi

BATH_WIDTH = 1.13


def composition(start: InitialPhi, width: float, size: Sequence[int], at: Coordinates) -> Array:
    """φ, in an array that broadcasts to the sites. Interfaces of the `width` 0 are steps."""

    def interface(distance: NDArray[Any]) -> Array:
        return np.asarray(np.tanh(distance / width) if width else np.sign(distance))

    match start.kind:
        case "spinodal":
            return start.phi0 + start.noise * (site_random(start.seed, at) - 0.5)
        case "patches":
            corners = [x - (x - 1) % start.patch_size for x in at]
            return np.where(site_random(start.seed, corners) < start.patch_volume, -1.0, 1.0)
        case "drop":
            offsets = [x - 0.5 * (n + start.drop_centred) for x, n in zip(at, size, strict=True)]
            distance = np.sqrt(sum(x * x for x in offsets))
            return start.drop_amplitude * interface(distance - start.drop_radius)
        case "block":
            z, height = at[2], size[2]
            return interface(np.where(z > 0.5 * height, z - 0.75 * height, 0.25 * height - z))
        case "block_X" | "block_Y" | "block_Z":
            axis = "XYZ".index(start.kind[-1])
            return interface(np.abs(at[axis] - 0.5 * size[axis]) - 0.5 * start.block_width)
        case "layer_X" | "layer_Y" | "layer_Z":
            axis = "XYZ".index(start.kind[-1])
            return interface(at[axis] - start.layer_share * size[axis])
        case "bath":
            return np.asarray(np.tanh((at[2] - 0.25 * size[2]) / BATH_WIDTH))
        case "emulsion":
            axes = itertools.islice(_hexagonal(start.drop_spacing, size[1]), start.drops)
            nearest = functools.reduce(
                np.minimum, (np.hypot(at[1] - y, at[2] - z) for y, z in axes)
            )
            return start.drop_amplitude * interface(nearest - start.drop_radius)


def _hexagonal(spacing: float, length: int) -> Iterator[tuple[int, int]]:
    """Sites (y, z), in rows that fill the `length` along y and follow each other for ever."""
    first = math.floor(spacing / 2)
    for row in itertools.count():
        for n in itertools.count():
            y = math.floor(first + 0.5 * spacing * (row % 2) + n * spacing)
            yield y, math.floor(first + row * spacing * math.sqrt(3.0) / 2)
            if y + 1.5 * spacing > length:
                break
