"""The velocity set, in Ludwig's order."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

Q = 19
_MOVING = [c for c in itertools.product((1, 0, -1), repeat=3) if 0 < np.count_nonzero(c) < 3]
C: NDArray[np.int64] = np.array([(0, 0, 0), *_MOVING])
W: Array = np.array([1 / 3, 1 / 18, 1 / 36])[np.count_nonzero(C, axis=1)]


def opposite(p: int) -> int:
    """The velocity that points the other way."""
    return -p % Q


def velocity(c: NDArray[np.int64]) -> int:
    """The number of the velocity `c`."""
    return int(np.flatnonzero((c == C).all(axis=1))[0])


def equilibrium(p: int, rho: Array | float, u: Sequence[Array | float] | Array) -> Array:
    """Population `p` at equilibrium: ρ w (1 + 3 c·u + 4.5 (cc − I/3):uu)."""
    along = sum(C[p, a] * u[a] for a in range(3) if C[p, a])
    square = u[0] * u[0] + u[1] * u[1] + u[2] * u[2]
    return np.asarray(rho * W[p] * (1.0 + 3.0 * along + 4.5 * along * along - 1.5 * square))
