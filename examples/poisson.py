"""Poisson's equation in the unit cube, by red-black over-relaxation on eight blocks a rank.

    mpiexec -n 2 python examples/poisson.py [POINTS ...]

The result is compared with a serial solve, bit for bit, and with the analytic solution.
"""

import math
import sys

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph
from pgashalo import flow

Array = NDArray[np.float64]
TOLERANCE = 1e-7


def problem(n: int) -> tuple[Array, Array, Array]:
    """On n³ inner points: the solution u, h²f for -∇²u = f, and each point's colour."""
    h = 1 / (n + 1)
    i, j, k = np.ogrid[1 : n + 1, 1 : n + 1, 1 : n + 1]
    y, waves = j * h, np.sin(np.pi * i * h) * np.sin(2 * np.pi * k * h)
    exact = waves * y * (1 - y) * np.exp(y)
    f = 5 * np.pi**2 * exact + waves * y * (y + 3) * np.exp(y)
    return exact, h**2 * f, (i + j + k) % 2


def defect(u: Array, f: Array) -> Array:
    """h² (f + ∇²u), for `u` with one layer of ghosts."""
    c = slice(1, -1)
    around = u[:-2, c, c] + u[2:, c, c] + u[c, :-2, c] + u[c, 2:, c] + u[c, c, :-2] + u[c, c, 2:]
    return f + around - 6 * u[c, c, c]


def relax(u: Array, f: Array, chosen: Array, n: int) -> None:
    omega = 2 / (1 + math.sin(math.pi / (n + 1)))
    u[1:-1, 1:-1, 1:-1] += omega / 6 * chosen * defect(u, f)


def solve(source: Array, colours: Array) -> Array | None:
    """The solution, on rank 0. Ghosts beyond the walls stay zero: the boundary condition."""
    n = len(source)
    with ph.Grid(source.shape, blocks=(2, 2, 2)) as grid:
        u, f = grid.field(halo=1, name="u"), grid.field(name="f")
        f.scatter(source)

        def red(u: ph.Block, f: ph.Block) -> None:
            relax(u.data, f.data, colours[u.slices] == 0, n)

        def black(u: ph.Block, f: ph.Block) -> None:
            relax(u.data, f.data, colours[u.slices] == 1, n)

        def residual(u: ph.Block, f: ph.Block) -> float:
            return float(abs(defect(u.data, f.data)).max())

        graph = flow.Graph()
        reads: list[flow.Read | ph.Field] = [flow.Read(u, ghosts=1, stencil="star"), f]
        first = graph.task(red, reads, writes=u)
        graph.task(black, reads, writes=u, after=first)
        largest = graph.reduce(residual, reads, op="max", initial=np.inf)
        while largest.value > TOLERANCE / n**2:
            graph.run()
        return u.gather()


def solve_serially(source: Array, colours: Array) -> Array:
    n = len(source)
    u, largest = np.zeros((n + 2,) * 3), math.inf
    while largest > TOLERANCE / n**2:
        relax(u, source, colours == 0, n)
        relax(u, source, colours == 1, n)
        largest = abs(defect(u, source)).max()
    return u[1:-1, 1:-1, 1:-1]


def main(sizes: list[int]) -> None:
    last = None
    for n in sorted(set(sizes)):
        exact, source, colours = problem(n)
        u = solve(source, colours)
        if u is not None:
            if u.tobytes() != solve_serially(source, colours).tobytes():
                sys.exit(f"n = {n}: the result differs from the serial one")
            error = abs(u - exact).max()
            line = f"n = {n:3}: same bits as serial, error {error:.3e}"
            if last:
                line += f", order {math.log(last[1] / error, (n + 1) / (last[0] + 1)):.2f}"
            print(line, flush=True)
            last = (n, error)


if __name__ == "__main__":
    if not all(word.isdecimal() and int(word) for word in sys.argv[1:]):
        sys.exit(__doc__)
    main([int(word) for word in sys.argv[1:]] or [7, 15, 31])
