"""Cannon's matrix product on a square of ranks. The blocks move on while BLAS multiplies them.

    mpiexec -n 4 python examples/cannon.py [N | ROWS INNER COLUMNS]

The result is compared with NumPy's.
"""

import math
import os
import sys
import time

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the ranks fill the cores, so BLAS should not

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph
from pgashalo import flow

Array = NDArray[np.float64]


def cut(matrix: Array, row: int, column: int, side: int) -> Array:
    """One of side × side blocks. Where the sizes do not divide, the last blocks are smaller."""
    height, width = (math.ceil(length / side) for length in matrix.shape)
    return matrix[row * height :, column * width :][:height, :width]


def load(graph: flow.Graph, matrix: Array, row: int, column: int, name: str) -> flow.Buffers:
    """Buffers that hold a block of `matrix`, padded with zeros to the size of the first."""
    side = math.isqrt(ph.world().size)
    buffers = graph.buffers(cut(matrix, 0, 0, side).shape, name=name)
    block = cut(matrix, row, column, side)
    buffers.data[: block.shape[0], : block.shape[1]] = block
    return buffers


def multiply(a: Array, b: Array, c: Array, term: Array) -> None:
    c += np.matmul(a, b, out=term)


def main(rows: int, inner: int, columns: int) -> None:
    comm = ph.world()
    side = math.isqrt(comm.size)
    if side**2 != comm.size:
        sys.exit(f"the number of ranks must be a square, such as 1, 4 or 9, not {comm.size}")
    i, j = divmod(comm.rank, side)
    # To keep this short, every rank makes the whole matrices.
    random = np.random.default_rng(0)
    left, right = random.normal(size=(rows, inner)), random.normal(size=(inner, columns))

    # One worker multiplies, while this thread moves the blocks.
    with flow.Graph(workers=1) as graph:
        a = load(graph, left, i, (i + j) % side, "a")
        b = load(graph, right, (i + j) % side, j, "b")
        c, term = np.full((2, a.data.shape[0], b.data.shape[1]), 0.0)
        graph.task(multiply, [flow.Read(a, old=True), flow.Read(b, old=True)], writes=[c, term])
        graph.shift(a, to=i * side + (j - 1) % side)
        graph.shift(b, to=(i - 1) % side * side + j)
        graph.build()
        began = time.perf_counter()
        graph.run(steps=side)
        seconds = time.perf_counter() - began

    seconds = max(comm.allgather(seconds))
    if blocks := comm.gather(c):
        product = np.block([blocks[k * side : (k + 1) * side] for k in range(side)])
        error = abs(product[:rows, :columns] - left @ right).max()
        print(
            f"{rows} x {inner} times {inner} x {columns} on {side} x {side} ranks: "
            f"{2e-9 * rows * inner * columns / seconds:.1f} Gflop/s, error {error:.1e}"
        )
        if not error < 1e-13 * inner:
            sys.exit("the product differs from NumPy's")


if __name__ == "__main__":
    sizes = [int(word) if word.isdecimal() else 0 for word in sys.argv[1:]] or [1001]
    if len(sizes) not in (1, 3) or min(sizes) < 1:
        sys.exit(__doc__)
    main(*(sizes * 3)[:3])
