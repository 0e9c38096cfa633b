"""A heat solver that shrinks, grows and rebalances while it runs.

    mpiexec -n 4 python examples/malleable_heat.py --resize 100:1 --resize 200:3

With `--control DIR`, `pgashalo resize DIR 2` changes its size from outside.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

if TYPE_CHECKING:
    from mpi4py import MPI

RATE = 0.2  # the diffusivity, in cells squared a step


def wave(edge: int) -> NDArray[Any]:
    """The slowest mode of a periodic square, which keeps its shape as it decays."""
    line = np.sin(2 * np.pi * np.arange(edge) / edge)
    return np.outer(line, line)


def diffuse(a: NDArray[Any]) -> None:
    """Take one explicit step on an array with its ghosts."""
    neighbours = a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]
    a[1:-1, 1:-1] += RATE * (neighbours - 4 * a[1:-1, 1:-1])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--edge", type=int, default=96, help="cells along each side")
    parser.add_argument("--steps", type=int, default=300)
    ph.Schedule.add_arguments(parser)
    args = parser.parse_args()

    def start(comm: MPI.Intracomm) -> ph.Field:
        u = ph.Grid((args.edge, args.edge), periodic=True, comm=comm).field(halo=1)
        u.interior[...] = wave(args.edge)[u.slices]
        return u

    with ph.Job(ph.Schedule.from_arguments(args)) as job:
        for u in job.phases(start):
            halo = ph.Halo(u, stencil="star")
            for _ in job.steps(args.steps):
                halo.exchange()
                diffuse(u.data)
        whole = u.gather() if job.comm else None

    if whole is not None:
        decay = (1 - 8 * RATE * np.sin(np.pi / args.edge) ** 2) ** args.steps
        error = np.abs(whole - decay * wave(args.edge)).max()
        print(f"The wave has decayed to {decay:.4f}; the largest error is {error:.1e}")


if __name__ == "__main__":
    main()
