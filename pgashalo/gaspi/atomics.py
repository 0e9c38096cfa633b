"""A segment's atomics over MPI RMA.

Words are changed by MPI's atomics alone, also within a node, as those do not mix with the CPU's.
They have a window of their own over the data. Some MPIs' flushes wait for every target of their
window, and would else wait for transfers to ranks that compute.
"""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..memory import quirks
from ..memory.window import RmaWindow
from ..runtime.mpi import MPI

RECORDS = 256  # requests between two flushes, without which MPICH never forgets them


class Atomics:
    """MPI's own operations on the words of `window`. Their target must be in MPI."""

    def __init__(self, window: RmaWindow) -> None:
        self._win, self._uses = window.win, itertools.count(1)
        self.flushes_all = quirks.flushes_all_windows()

    def _fetch(self, win: MPI.Win, rank: int, offset: int, operand: int, op: MPI.Op) -> int:
        given, previous = np.array([[operand], [0]], np.uint64)
        win.Sync()
        if self.flushes_all:
            win.Rget_accumulate(given, previous, rank, offset, op).Wait()
        else:  # the call that networks have hardware for
            win.Fetch_and_op(given, previous, rank, offset, op)
            win.Flush(rank)
        win.Sync()
        return int(previous[0])

    def fetch_add(self, rank: int, offset: int, amount: int, *, may_flush: bool) -> int:
        previous = self._fetch(self._win, rank, offset, amount, MPI.SUM)
        if self.flushes_all and may_flush and next(self._uses) % RECORDS == 0:
            self._win.Flush_local(rank)
        return previous

    def compare_swap(self, rank: int, offset: int, expected: int, value: int) -> int:
        new, old, previous = np.array([[value], [expected], [0]], np.uint64)
        self._win.Sync()
        self._win.Compare_and_swap(new, old, previous, rank, offset)
        self._win.Flush(rank)
        self._win.Sync()
        return int(previous[0])


class LockedAtomics(Atomics):
    """The same without MPI's compare-and-swap, under a lock at `locks[rank]` in `lock_window`."""

    def __init__(self, window: RmaWindow, lock_window: RmaWindow, locks: list[int]) -> None:
        super().__init__(window)
        self._lock_win, self._locks = lock_window.win, locks

    @contextmanager
    def _locked(self, rank: int) -> Iterator[None]:
        while self._fetch(self._lock_win, rank, self._locks[rank], 1, MPI.REPLACE):
            os.sched_yield()
        try:
            yield
        finally:
            self._fetch(self._lock_win, rank, self._locks[rank], 0, MPI.REPLACE)

    def fetch_add(self, rank: int, offset: int, amount: int, *, may_flush: bool) -> int:
        with self._locked(rank):
            return self._fetch(self._win, rank, offset, amount, MPI.SUM)

    def compare_swap(self, rank: int, offset: int, expected: int, value: int) -> int:
        with self._locked(rank):
            previous = self._fetch(self._win, rank, offset, 0, MPI.SUM)
            if previous == expected:
                self._fetch(self._win, rank, offset, value, MPI.REPLACE)
        return previous
