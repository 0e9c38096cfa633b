"""MPI RMA windows, held open for passive access from creation to release."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from .._native import lib
from ..errors import Error
from ..runtime.context import HANDLE_LIMIT, Context, handles_in_use, too_many_handles
from ..runtime.mpi import MPI
from . import capacity
from .shared import Bytes, address_of, private_bytes, round_up

# MPI counts are C ints, so longer transfers go in parts.
LARGEST_MESSAGE = 1 << 30
LARGEST_CLAIM = 2 << 30
ALIGNMENT = 128
TIDY_EVERY = 256


def chunks(data: Bytes, size: int = LARGEST_MESSAGE) -> Iterator[tuple[int, Bytes]]:
    """`data` in parts that one MPI call can move, each with its offset. There is at least one."""
    for start in range(0, max(len(data), 1), size):
        yield start, data[start : start + size]


class RmaWindow:
    """A window over a context's ranks, with `memory` on this one. Made and freed collectively.

    `memory` is not zeroed, and must not be touched after `free` unless the caller supplied it.
    """

    def __init__(self, context: Context, nbytes: int, memory: Bytes | None = None) -> None:
        self._context, self._uses = context, 0
        # MPI's own memory is faster within a node, and needs no help from the target there. But
        # it lies in /dev/shm, so all of it must be claimed at once, or touching it may be SIGBUS.
        node = context.node
        total = sum(node.allgather(nbytes))
        cramped = node.size > 1 and total > min(capacity.shared_room(node.size), LARGEST_CLAIM)
        full, own_memory = context.maximum(
            [handles_in_use() >= HANDLE_LIMIT, cramped or memory is not None], "the RMA window"
        )
        if full:
            raise too_many_handles()
        try:
            if own_memory:
                self.memory = private_bytes(nbytes) if memory is None else memory
                self.win = MPI.Win.Create(self.memory, 1, comm=context.comm)
            else:
                self.win = MPI.Win.Allocate(round_up(nbytes, ALIGNMENT), 1, comm=context.comm)
                self.memory = np.asarray(self.win.tomemory(), np.uint8)[:nbytes]
                if node.size > 1:
                    lib.ph_populate(address_of(self.memory), nbytes)
        except MPI.Exception as error:
            raise Error(f"this MPI cannot make an RMA window here: {error}") from error
        self.address = address_of(self.memory)
        context.windows += 1
        self.win.Lock_all(MPI.MODE_NOCHECK)

    def connect(self, ranks: Iterable[int]) -> None:
        """Publish what was stored so far, and reach each of `ranks` once. Collective.

        Open MPI's first access to a rank blocks until that rank calls MPI; later ones do not.
        """
        self.win.Sync()
        self._context.maximum([0], "the RMA window")
        for rank in ranks:
            self.win.Rget(np.empty(1, np.uint8), rank, (0, 1, MPI.BYTE)).Wait()
        self._context.maximum([0], "the RMA window")

    def tidy(self) -> None:
        """Call with each use: now and then it lets MPI forget old requests. It never blocks.

        Within a node, MPICH keeps a record of each one until the next flush of any kind.
        """
        self._uses += 1
        if self._uses % TIDY_EVERY == 0:
            self.win.Flush_local(self._context.rank)

    def free(self) -> None:
        """Complete what is under way, and give the window back. Collective."""
        self.win.Unlock_all()
        self.win.Free()
        self._context.windows -= 1
