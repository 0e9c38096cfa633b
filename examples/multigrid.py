"""Multigrid for -Δu = f on the unit square, with u = 0 on its sides.

    mpiexec -n 3 python examples/multigrid.py

The levels go down to a single cell, so on the last ones most ranks have nothing. They make the
same calls all the same, on empty arrays.
"""

import itertools
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

Array = NDArray[Any]

SWEEPS, DAMPING = 2, 0.8


class Level:
    """The solution u, the right-hand side f and a scratch field on one grid, and all below it."""

    def __init__(self, grid: ph.Grid) -> None:
        self.grid, self.h = grid, 1 / grid.shape[0]
        self.u, self.f, self.scratch = grid.field(halo=1), grid.field(), grid.field(halo=1)
        self.walls = ph.Halo(self.u, boundary=ph.Dirichlet(0))
        self.inside = ph.Halo(self.scratch)
        self.coarse = Level(grid.coarsen(2)) if grid.shape[0] > 1 else None

    def residual(self) -> Array:
        self.walls.exchange()
        a = self.u.data
        around = a[2:, 1:-1] + a[:-2, 1:-1] + a[1:-1, 2:] + a[1:-1, :-2]
        left: Array = self.f.interior + (around - 4 * self.u.interior) / self.h**2
        return left

    def smooth(self) -> None:
        for _ in range(SWEEPS):
            self.u += DAMPING * self.h**2 / 4 * self.residual()

    def children(self, i: int, j: int) -> Array:
        """Child (i, j) of each coarse cell of this rank, in `scratch`. The last may be a ghost."""
        assert self.coarse
        axes = zip(self.coarse.grid.slices, self.grid.slices, (i, j), strict=True)
        spans = ((2 * c.start, 2 * c.stop, 1 + k - fine.start) for c, fine, k in axes)
        return self.scratch.data[tuple(slice(a + shift, b + shift, 2) for a, b, shift in spans)]

    def cycle(self) -> None:
        """One V-cycle."""
        if not (coarse := self.coarse):
            self.u.interior[...] = self.f.interior * self.h**2 / 8
            return
        self.smooth()
        self.scratch.interior[...] = self.residual()
        self.inside.exchange()
        corners = list(itertools.product((0, 1), repeat=2))
        coarse.f.interior[...] = sum(self.children(i, j) for i, j in corners) / 4
        coarse.u.data[...] = 0
        coarse.cycle()

        # A coarse cell interpolates for its children, and the adjoint takes ghosts to their owners.
        coarse.walls.exchange()
        self.scratch.data[...] = 0
        e, (m, n) = coarse.u.data, coarse.grid.local_shape
        for i, j in corners:
            rows = (3 * e[1:-1] + e[2 * i : 2 * i + m]) / 4
            self.children(i, j)[...] = (3 * rows[:, 1:-1] + rows[:, 2 * j : 2 * j + n]) / 4
        self.inside.adjoint()
        self.u += self.scratch
        self.smooth()


def solve(cells: int, cycles: int) -> tuple[ph.Field, list[float]]:
    """The solution for f = 2π² sin πx sin πy, and the size of the residual after each cycle."""
    top = Level(ph.Grid((cells, cells)))
    x, y = (np.pi * (k + 0.5) / cells for k in np.ogrid[top.grid.slices])
    top.f.interior[...] = 2 * np.pi**2 * np.sin(x) * np.sin(y)
    history = []
    for _ in range(cycles):
        top.cycle()
        top.scratch.interior[...] = top.residual()
        history.append(float(top.scratch.norm() / top.f.norm()))
    return top.u, history


if __name__ == "__main__":
    u, history = solve(256, 10)
    highest = u.max()
    if u.grid.comm.rank == 0:
        print(*(f"cycle {k + 1:2}: residual {r:.2e}" for k, r in enumerate(history)), sep="\n")
        print(f"largest value {highest:.6f}; the exact solution's is 1")
