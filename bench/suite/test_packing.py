"""The packing kernels beside NumPy and MPI_Pack, on one core: `pytest bench/suite`.

Each group of the table is one set of cells, packed or unpacked by all three, and checked.
"""

from functools import partial

import numpy as np
import pytest
from mpi4py import MPI

import pgashalo as ph

EDGE, LISTED_ROWS = 64, 10_000

# name: (dtype, components, the axis that the face is normal to; None for a list of cells)
CASES = {
    **{f"{n}xfloat64-axis{axis}": ("f8", n, axis) for n in (1, 19) for axis in range(3)},
    "1xfloat32-axis2": ("f4", 1, 2),
    "1xuint8-axis2": ("u1", 1, 2),
    "3xfloat64-axis2": ("f8", 3, 2),
    "1xfloat64-listed": ("f8", 1, None),
    "5xfloat64-listed": ("f8", 5, None),
}


class Cells:
    """Some cells of a block with one ghost layer, as each library describes them."""

    def __init__(self, dtype, components, axis):
        rng, shape = np.random.default_rng(0), (*(EDGE + 2,) * 3, components)
        self.array = rng.integers(1, 100, shape).astype(dtype)
        element = MPI.Datatype.fromcode(self.array.dtype.char)
        if axis is None:
            self.array = self.array.reshape(-1, components)
            self.index = np.sort(rng.choice(len(self.array), LISTED_ROWS, replace=False))
            part = element.Create_indexed_block(components, (components * self.index).tolist())
        else:
            self.index = tuple(slice(1, 2 if a == axis else EDGE + 1) for a in range(3))
            part = element.Create_subarray(shape, self.array[self.index].shape, (1, 1, 1, 0))
        self.datatype = part.Create_resized(0, self.array.nbytes).Commit()
        self.buffer = np.zeros_like(self.array[self.index], order="C")


def pgashalo(cells, direction):
    ends = [[(0, [cells.array, 1, cells.datatype])], [(0, cells.buffer)]]
    return ph.Plan(*(ends if direction == "pack" else ends[::-1]), comm=MPI.COMM_SELF).exchange


def numpy(cells, direction):
    if direction == "unpack":
        return partial(cells.array.__setitem__, cells.index, cells.buffer)
    if isinstance(cells.index, tuple):
        return partial(np.copyto, cells.buffer, cells.array[cells.index])
    return partial(np.take, cells.array, cells.index, 0, cells.buffer, "clip")  # "raise" buffers


def mpi_pack(cells, direction):
    if direction == "pack":
        return partial(cells.datatype.Pack, cells.array, cells.buffer, 0, MPI.COMM_SELF)
    return partial(cells.datatype.Unpack, cells.buffer, 0, cells.array, MPI.COMM_SELF)


@pytest.mark.parametrize("library", [pgashalo, numpy, mpi_pack])
@pytest.mark.parametrize("direction", ["pack", "unpack"])
@pytest.mark.parametrize("case", CASES)
@pytest.mark.benchmark(max_time=0.05)
def test_kernel(benchmark, case, direction, library):
    cells = Cells(*CASES[case])
    expected = cells.array.copy()
    if direction == "unpack":
        cells.buffer[...] = expected[cells.index]
        cells.array[cells.index] = 0
    benchmark.group = f"{direction} {case}"
    benchmark.extra_info["bytes"] = cells.buffer.nbytes
    benchmark(library(cells, direction))
    assert np.array_equal(cells.array, expected)
    assert np.array_equal(cells.buffer, expected[cells.index])
