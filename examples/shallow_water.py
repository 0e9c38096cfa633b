"""Shallow water in a rotating basin with no-slip walls, on a staggered grid.

    mpiexec -n 3 python examples/shallow_water.py

The depth h lies in the cells, and the velocities u and v on their faces. The walls are nothing
but boundary rules, so no line asks whether a rank is at one.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

Array = NDArray[Any]

GRAVITY, CORIOLIS, VISCOSITY, DT = 1.0, 0.05, 0.1, 0.2  # a cell is 1 wide


def mean(a: Array, axis: int) -> Array:
    """The values halfway between neighbours."""
    mid: Array = (a[1:] + a[:-1]) / 2 if axis == 0 else (a[:, 1:] + a[:, :-1]) / 2
    return mid


def laplacian(a: Array) -> Array:
    total: Array = a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2] - 4 * a[1:-1, 1:-1]
    return total


def simulate(shape: tuple[int, int], steps: int) -> ph.Field:
    """The depth, some steps after a mound of water was let go."""
    grid = ph.Grid(shape)
    h = grid.field(halo=1, name="h")
    u = grid.field(halo=1, staggered=(True, False), name="u")
    v = grid.field(halo=1, staggered=(False, True), name="v")
    depth, flow = ph.Halo(h, boundary="edge"), ph.Halo(u, v, boundary=ph.Dirichlet(0))

    x, y = np.ogrid[grid.slices]
    h.interior[...] = 1 + 0.2 * np.exp(-((x - shape[0] / 3) ** 2 + (y - shape[1] / 2) ** 2) / 20)
    for _ in range(steps):
        depth.exchange()
        along_x, along_y = h.data[:, 1:-1], h.data[1:-1]
        turned_u, turned_v = mean(mean(v.data[:, 1:-1], 0), 1), mean(mean(u.data[1:-1], 0), 1)
        du = -GRAVITY * np.diff(along_x, axis=0) + CORIOLIS * turned_u
        dv = -GRAVITY * np.diff(along_y, axis=1) - CORIOLIS * turned_v
        u += DT * (du + VISCOSITY * laplacian(u.data))
        v += DT * (dv + VISCOSITY * laplacian(v.data))
        flow.exchange()
        h -= DT * (np.diff(mean(along_x, 0) * u, axis=0) + np.diff(mean(along_y, 1) * v, axis=1))
    return h


if __name__ == "__main__":
    for steps in (0, 100, 400):
        h = simulate((96, 64), steps)
        volume, highest = h.sum(), h.max()
        if h.grid.comm.rank == 0:
            print(f"step {steps:3}: volume {volume:.9f}, highest {highest:.6f}")
