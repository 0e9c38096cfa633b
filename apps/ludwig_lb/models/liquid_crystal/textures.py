"""The order parameter Q at step 0, as functions of Ludwig's coordinates."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...colloids.state import uniform_numbers
from ...fluid.d3q19 import Array
from ...fluid.initial import Coordinates, site_noise, site_randoms
from .config import InitialQ

Values = Sequence[NDArray[Any] | float]  # each broadcasts to the sites

ENTRIES = ((0, 0), (0, 1), (0, 2), (1, 1), (1, 2))  # xx, xy, xz, yy, yz
KINK = math.radians(10.0)  # the tilt that sets an active nematic off
BLOCK_AMPLITUDE = 0.01
FINGER_NOISE = 0.1
ISOTROPIC = 1e-6  # the order of bp3's disordered background, relative to the amplitude
ROOT2, ROOT3 = math.sqrt(2.0), math.sqrt(3.0)


class Texture:
    """Gives Q, with the component first, on one part of a block after another along x."""

    def __init__(self, start: InitialQ, q0: float, size: Sequence[int]) -> None:
        self._start, self._q0, self._size = start, q0, size
        self._background = _Draws(start.bp3_seed, size)

    def __call__(self, at: Coordinates) -> Array:
        start = self._start
        q = _stacked(self._pattern(at), at)
        if start.kind.startswith("cf1_fluc"):
            q += FINGER_NOISE * _stacked(_random_tensor(start.seed, at), at)
        if start.kind == "bp3":
            self._add_cylinders(q, at)
        if start.block_min is not None and start.block_max is not None:
            spans = zip(at, start.block_min, start.block_max, strict=True)
            x, y, z = ((low <= x) & (x <= high) for x, low, high in spans)
            weak = uniaxial(BLOCK_AMPLITUDE, _random_director(start.seed, at))
            q = np.where(x & y & z, _stacked(weak, at), q)
        return q

    def _pattern(self, at: Coordinates) -> Values:
        start, q0, size = self._start, self._q0, self._size
        a = start.amplitude
        match start.kind:
            case "o8m" | "o2" | "o5":
                r = at if start.kind == "o5" else _turned(at, start.euler_angles, size)
                shape = _cubic(start.kind, q0, r)
            case "dtc":
                shape = _double_twist(q0, at[0], at[1])
            case "h2d" | "h3da" | "h3db":
                shape = _hexagonal(start.kind, q0, at, size)
            case "bp3" if start.bp3[2]:
                shape = uniaxial(a, _helix(1, q0 * at[1]))
            case "bp3":
                alpha, theta = np.pi * (0.5 - self._background.pairs(at))
                return uniaxial(ISOTROPIC * a, _spherical(alpha, np.cos(theta), np.sin(theta)))
            case _:
                return uniaxial(a, self._director(at))
        return [a * entry for entry in shape]

    def _director(self, at: Coordinates) -> Values:
        start, size = self._start, self._size
        kind, n = start.kind, unit(start.director)
        axis = "xyz".find(kind[-1]) if kind[-2] == "_" else 2
        if kind.startswith(("cholesteric", "twist")):
            return _helix(axis, self._q0 * at[axis])
        if kind.startswith("cf1"):
            return _finger(axis, self._q0, at, size)
        if kind.startswith("active_nematic_q2d"):
            return _kinked(axis, 1 - axis, at, size)
        if kind == "active_nematic" and n in ((1, 0, 0), (0, 1, 0)):
            return _kinked(n.index(1), 2, at, size)
        if kind.startswith("random"):
            return _random_director(start.seed, at, in_plane=kind == "random_xy")
        return n

    def _add_cylinders(self, q: Array, at: Coordinates) -> None:
        """Overwrite balls of Q with double-twist cylinders that point in random directions."""
        start, size = self._start, np.array(self._size)
        count, radius, _ = start.bp3
        first, shape = np.array([x.min() for x in at]), np.array(q.shape[1:])
        draws = np.fromiter(uniform_numbers(start.bp3_seed), float, 5 * count).reshape(count, 5)
        centres = size * draws[:, 2:]
        near = ((centres + radius >= first) & (centres - radius < first + shape)).all(axis=1)
        for centre, (alpha, beta) in zip(centres[near], 2 * np.pi * draws[near, :2], strict=True):
            low, high = np.maximum(1, centre - radius), np.minimum(size, centre + radius)
            sites = np.mgrid[tuple(map(slice, low.astype(int), high.astype(int) + 1))]
            d = sites.reshape(3, -1) - centre[:, None]
            d = d[:, (d * d).sum(axis=0) < radius * radius]
            moved = centre[:, None] + _rotation(1, -beta) @ _rotation(0, alpha) @ d
            index = np.floor(moved).astype(int) - first[:, None]
            mine = np.flatnonzero(((index >= 0) & (index < shape[:, None])).all(axis=0))[::-1]
            # Of the values that fall on one site, the last counts.
            mine = mine[np.unique(index[:, mine], axis=1, return_index=True)[1]]
            values = np.broadcast_arrays(*_double_twist(self._q0, d[0, mine], d[1, mine]))
            q[:, *index[:, mine]] = start.amplitude * np.array(values)


class _Draws:
    """Two numbers for each site of the lattice, from one stream, in the order of its files."""

    def __init__(self, seed: int, size: Sequence[int]) -> None:
        self._stream: Iterator[float] = uniform_numbers(seed)
        self._plane, self._next = (size[1], size[2], 2), 1

    def pairs(self, at: Coordinates) -> Array:
        """Those of the sites `at`, which lie beyond the planes of the last call."""
        planes, length = [], math.prod(self._plane)
        for x in at[0].ravel().tolist():
            skipped = (x - self._next) * length
            plane = np.fromiter(itertools.islice(self._stream, skipped, None), float, length)
            planes.append(plane.reshape(self._plane)[at[1][0] - 1, at[2][0] - 1])
            self._next = x + 1
        return np.moveaxis(np.array(planes), -1, 0)


def unit(vector: Sequence[float]) -> tuple[float, ...]:
    """The vector, scaled to length 1."""
    return tuple(x / math.hypot(*vector) for x in vector)


def uniaxial(amplitude: float, n: Values) -> Values:
    """The five stored entries of ½ amplitude (3nn − I), for a unit vector n."""
    return [0.5 * amplitude * (3.0 * n[a] * n[b] - (a == b)) for a, b in ENTRIES]


def _stacked(entries: Values, at: Coordinates) -> Array:
    return np.array(np.broadcast_arrays(*entries, *at)[: len(entries)], np.float64)


def _spherical(azimuth: Array, cosine: Array | float, sine: Array | float) -> Values:
    return np.cos(azimuth) * sine, np.sin(azimuth) * sine, cosine


def _helix(axis: int, angle: NDArray[Any]) -> Values:
    c, s = np.cos(angle), np.sin(angle)
    helices: list[Values] = [(0.0, c, s), (c, 0.0, -s), (c, s, 0.0)]
    return helices[axis]


def _kinked(along: int, across: int, at: Coordinates, size: Sequence[int]) -> Values:
    """A director `along` one axis, but nearly `across` it in the middle layers of another."""
    middle = np.isin(at[across], (size[across] // 2, (size[across] - 1) // 2))
    side = np.where(at[along] <= size[along] // 2, 1.0, -1.0)
    n: list[Array | float] = [0.0, 0.0, 0.0]
    n[along] = np.where(middle, side * math.sin(KINK), 1.0)
    n[across] = np.where(middle, math.cos(KINK), 0.0)
    return n


def _finger(axis: int, q0: float, at: Coordinates, size: Sequence[int]) -> Values:
    """A cholesteric finger of the first kind, along `axis`."""
    y, z, height = at[(axis + 1) % 3], at[(axis + 2) % 3], size[(axis + 2) % 3]
    alpha, beta = 0.5 * np.pi * np.sin(np.pi * z / height), np.pi - 2.0 * np.pi * z / height
    sine, cosine = np.sin(alpha), np.cos(alpha)
    u, v = sine * np.sin(q0 * y), sine * cosine * (1.0 - np.cos(q0 * y))
    n = (
        u * np.cos(beta) + v * np.sin(beta),
        v * np.cos(beta) - u * np.sin(beta),
        sine * sine * np.cos(q0 * y) + cosine * cosine,
    )
    return [n[(a - axis) % 3] for a in range(3)]


def _random_director(seed: int, at: Coordinates, in_plane: bool = False) -> Values:
    first, second = site_randoms(seed, at, 2)
    cosine = 0.0 if in_plane else 2.0 * second - 1.0
    return _spherical(2.0 * np.pi * (0.5 - first), cosine, np.sin(np.arccos(cosine)))


def _random_tensor(seed: int, at: Coordinates) -> Values:
    """A symmetric traceless tensor with unit variance along each member of an orthonormal basis."""
    chi = site_noise(seed, at, 5)
    even, odd = -chi[0] / math.sqrt(6.0), chi[1] / ROOT2
    return even + odd, chi[2] / ROOT2, chi[3] / ROOT2, even - odd, chi[4] / ROOT2


def _rotation(axis: int, angle: float) -> Array:
    """The matrix of a right-handed turn about an axis."""
    b, c, matrix = (axis + 1) % 3, (axis + 2) % 3, np.eye(3)
    matrix[b, b] = matrix[c, c] = math.cos(angle)
    matrix[c, b], matrix[b, c] = math.sin(angle), -math.sin(angle)
    return matrix


def _turned(at: Coordinates, degrees: Sequence[float], size: Sequence[int]) -> Values:
    """The points from which Euler's angles turn a pattern to the sites, about the box's middle."""
    alpha, beta, gamma = np.radians(degrees)
    matrix = _rotation(2, -gamma) @ _rotation(0, -beta) @ _rotation(2, -alpha)
    d = [x - 0.5 * length for x, length in zip(at, size, strict=True)]
    return [
        0.5 * length + sum(entry * x for entry, x in zip(row, d, strict=True) if entry)
        for row, length in zip(matrix, size, strict=True)
    ]


def _cubic(kind: str, q0: float, r: Values) -> Values:
    """The cubic blue phases, whose other entries follow from xx and xy by cycling the axes."""
    k = (2.0 if kind == "o2" else ROOT2) * q0
    sines, cosines = [np.sin(k * x) for x in r], [np.cos(k * x) for x in r]

    def cycled(turns: int) -> tuple[Array, Array]:
        sx, sy, sz = sines[turns:] + sines[:turns]
        cx, cy, cz = cosines[turns:] + cosines[:turns]
        if kind == "o8m":
            return -2.0 * cy * sz + sx * cz + cx * sy, ROOT2 * (cy * cz + sx * sz) - sx * cy
        if kind == "o2":
            return cz - cy, sz
        return 2.0 * cy * cz - cx * cz - cx * cy, ROOT2 * (cy - cx) * sz - sx * sy

    (xx, xy), (yy, yz), (_, zx) = map(cycled, range(3))
    return xx, xy, zx, yy, yz


def _double_twist(q0: float, x: NDArray[Any], y: NDArray[Any]) -> Values:
    x, y = 2.0 * q0 * x, 2.0 * q0 * y
    return -np.cos(y), 0.0, np.sin(y), -np.cos(x), -np.sin(x)


def _hexagonal(kind: str, q0: float, at: Coordinates, size: Sequence[int]) -> Values:
    x, y, z = q0 * at[0], ROOT3 * q0 * at[1], q0 * at[2] * size[0] / size[2]
    sx, cx, sy, cy = np.sin(x), np.cos(x), np.sin(y), np.cos(y)
    flat = (
        -1.5 * cx * cy,
        -0.5 * ROOT3 * sx * sy,
        ROOT3 * cx * sy,
        -np.cos(2.0 * x) - 0.5 * cx * cy,
        -np.sin(2.0 * x) - sx * cy,
    )
    if kind == "h2d":
        return flat
    sign = 1.0 if kind == "h3da" else -1.0
    twist: Values = np.cos(z), np.sin(z), 0.0, -np.cos(z), 0.0
    return [0.25 * t + sign * entry for t, entry in zip(twist, flat, strict=True)]
