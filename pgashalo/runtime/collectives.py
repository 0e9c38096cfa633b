"""Small blocking reductions, for when all ranks are known to be in the call.

The library never uses mpi4py's `reduce`, `allreduce` or `scan` of objects. The first such call on
a communicator makes a hidden copy of it, under a lock for the whole process. The copy takes one of
MPI's few handles, and two threads that come in different orders on two ranks wait for each other.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from .mpi import MPI

T = TypeVar("T")

TREE_TAG = 3


def _reduced(comm: MPI.Comm, value: int, op: MPI.Op) -> int:
    data = np.array([value], np.int64)
    comm.Allreduce(MPI.IN_PLACE, data, op)
    return int(data[0])


def total(comm: MPI.Comm, value: int) -> int:
    """The sum of the ranks' values, which must fit in 64 bits."""
    return _reduced(comm, value, MPI.SUM)


def total_before(comm: MPI.Intracomm, value: int) -> int:
    """The sum of the values of the lower ranks."""
    data = np.array([value], np.int64)
    comm.Scan(MPI.IN_PLACE, data, MPI.SUM)
    return int(data[0]) - value


def least(comm: MPI.Comm, value: int) -> int:
    """The smallest of the ranks' values."""
    return _reduced(comm, value, MPI.MIN)


def every(comm: MPI.Comm, holds: bool) -> bool:
    """Whether something holds on all ranks."""
    return bool(least(comm, holds))


def combined(comm: MPI.Comm, value: T, combine: Callable[[T, T], T]) -> T:
    """The ranks' objects, combined pairwise in the order of the ranks. `comm` must be private."""
    distance = 1
    while distance < comm.size:
        if comm.rank & distance:
            comm.send(value, comm.rank - distance, TREE_TAG)
            break
        if comm.rank + distance < comm.size:
            value = combine(value, comm.recv(None, comm.rank + distance, TREE_TAG))
        distance *= 2
    result: T = comm.bcast(value)
    return result
