"""The flow at step 0, and random numbers, as functions of Ludwig's coordinates."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from ludwig_lb.config import Config
from ludwig_lb.fluid.d3q19 import Array

Coordinates = Sequence[NDArray[np.int64]]
Words = NDArray[np.uint32]

SHEAR_WAVE_SPEED = 0.04
WIDE, NARROW = np.sqrt(2.0 + np.sqrt(2.0)), np.sqrt(2.0 - np.sqrt(2.0))
NOISE_VALUES = np.array([-WIDE, -NARROW, 0.0, 0.0, 0.0, 0.0, NARROW, WIDE])


def flow(config: Config, at: Coordinates) -> tuple[float, Sequence[Array | float]]:
    """The density, and the three components of the velocity."""
    start = config.initial
    s = [(x - 0.5) / length for x, length in zip(at, config.size, strict=True)]
    match start.kind:
        case "3d_uniform_u":
            return config.rho0, start.u
        case "1d_poiseuille":
            return config.rho0, [4.0 * start.u[a] * s[a] * (1.0 - s[a]) for a in range(3)]
        case "2d_shear_wave":
            return 1.0, [SHEAR_WAVE_SPEED * np.sin(2.0 * np.pi * s[1]), 0.0, 0.0]
        case "2d_kelvin_helmholtz":
            across = np.where(s[1] <= 0.5, s[1] - 0.25, 0.75 - s[1])
            ripple = start.delta * np.sin(2.0 * np.pi * (s[0] + 0.25))
            return config.rho0, [start.u0 * np.tanh(start.kappa * across), start.u0 * ripple, 0.0]
        case "rest":
            return config.rho0, [0.0, 0.0, 0.0]


def site_generators(seed: int, at: Coordinates) -> list[Words]:
    """The four words of each site's own generator, fresh, as Ludwig seeds it."""
    x, y, z = np.broadcast_arrays(*at)
    words = [seed % 2**32 + x, 12953 + y, 712357 + z, np.full(x.shape, 22383979)]
    state = [word.astype(np.uint32) for word in words]
    return [_kiss(state) for _ in range(4)]


def site_randoms(seed: int, at: Coordinates, count: int) -> Array:
    """The first `count` numbers in [0, 1] from each site's generator."""
    state = site_generators(seed, at)
    return np.array([_kiss(state) for _ in range(count)]) * (1.0 / (2**32 - 1))


def site_random(seed: int, at: Coordinates) -> Array:
    """The first of them."""
    return np.asarray(site_randoms(seed, at, 1)[0])


def site_noise(seed: int, at: Coordinates, count: int) -> Array:
    """Up to ten values of mean 0 and variance 1, from the first draw of each site's generator."""
    draw = _kiss(site_generators(seed, at))
    return np.array([NOISE_VALUES[draw >> np.uint32(2 + 3 * n) & 7] for n in range(count)])


def _kiss(state: list[Words]) -> Words:
    """Advance Marsaglia's KISS generator, and return its output."""
    a, b, c, d = state
    a = 69069 * a + 1234567
    b = b ^ (b << np.uint32(17))
    b = b ^ (b >> np.uint32(13))
    b = b ^ (b << np.uint32(5))
    c = 36969 * (c & 0xFFFF) + (c >> 16)
    d = 18000 * (d & 0xFFFF) + (d >> 16)
    state[:] = a, b, c, d
    return np.asarray(b + (a ^ ((c << 16) + d)), np.uint32)
