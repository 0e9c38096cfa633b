"""Regions of a few RMA windows, which all the plans and segments of a communicator share.

MPI has only so many windows, and each is slow to make. Every rank places its own part of a region,
but all use the same window for it.
"""

from __future__ import annotations

import bisect

import numpy as np

from .._native import lib
from ..runtime.context import Context
from ..runtime.mpi import MPI
from .shared import round_up
from .window import ALIGNMENT, WHAT, RmaWindow, everywhere

# A new window is as large as the earlier ones together, within these bounds.
SMALLEST, LARGEST_GROWTH = 256 << 10, 64 << 20

TRIAL_BYTES = 2 * lib.PH_BLOCK  # each window begins with these
DEPARTURE_SECONDS = 0.1


class _Pooled:
    """A window, and this rank's gaps in it."""

    def __init__(self, context: Context, nbytes: int) -> None:
        self.window = RmaWindow(context, TRIAL_BYTES + nbytes)
        self.nbytes, self.users = nbytes, 0
        self._gaps: list[tuple[int, int]] = [(TRIAL_BYTES, TRIAL_BYTES + nbytes)]
        if "departure" not in context.choices:
            context.choices["departure"] = _departure(context, self.window)
        self.window.c.departure = context.choices["departure"]

    def gap_for(self, nbytes: int) -> int | None:
        return next((k for k, (a, b) in enumerate(self._gaps) if b - a >= nbytes), None)

    def take(self, nbytes: int) -> int:
        k = self.gap_for(nbytes)
        assert k is not None
        start, stop = self._gaps[k]
        self._gaps[k : k + 1] = [(start + nbytes, stop)] if start + nbytes < stop else []
        self.users += 1
        return start

    def give_back(self, start: int, stop: int) -> None:
        first = last = bisect.bisect(self._gaps, (start, stop))
        if last < len(self._gaps) and self._gaps[last][0] == stop:
            stop, last = self._gaps[last][1], last + 1
        if first and self._gaps[first - 1][1] == start:
            start, first = self._gaps[first - 1][0], first - 1
        self._gaps[first:last] = [(start, stop)]
        self.users -= 1


def _departure(context: Context, window: RmaWindow) -> int:
    """What it takes for a Put to leave. The standard promises only that a flush will do."""
    if context.size == 1:
        return int(lib.PH_AT_ONCE)
    win, target = window.win, (context.rank + 1) % context.size
    inboxes = window.memory[:TRIAL_BYTES].reshape(2, -1)
    inboxes[...] = 0
    window.connect([target])
    ones, requests, found = np.ones_like(inboxes[0]), [], lib.PH_WITH_A_FLUSH
    for departure, inbox in zip((lib.PH_AT_ONCE, lib.PH_WITH_A_GET), inboxes, strict=True):
        requests.append(win.Rput(ones, target, departure * len(ones)))
        if departure == lib.PH_WITH_A_GET:
            requests.append(win.Rget(np.empty(1, np.uint8), target, TRIAL_BYTES))

        def missing(inbox: np.ndarray = inbox) -> int:
            return not (MPI.Request.Testall(requests) and inbox.all())

        if everywhere(context, missing, DEPARTURE_SECONDS):
            found = departure
            break
    win.Flush(target)
    MPI.Request.Waitall(requests)
    return int(found)


_pools: dict[Context, list[_Pooled]] = {}


class Region:
    """`nbytes` for this rank, from `offset` on in `window`. Made and freed collectively.

    `memory` is not zeroed. Whatever was put into it must have landed before `free`.
    """

    def __init__(self, context: Context, nbytes: int) -> None:
        self._context, self._nbytes = context, round_up(max(nbytes, 1), ALIGNMENT)
        pool = [pooled for pooled in _pools.get(context, ()) if not pooled.window.failed]
        full = context.maximum([0, *(p.gap_for(self._nbytes) is None for p in pool)], WHAT)[1:]
        if all(full):
            growth = min(sum(pooled.nbytes for pooled in pool), LARGEST_GROWTH)
            self._pooled = _Pooled(context, max(self._nbytes, growth, SMALLEST))
            _pools.setdefault(context, []).append(self._pooled)
        else:
            self._pooled = pool[full.index(0)]
        self.window = self._pooled.window
        self.offset = self._pooled.take(self._nbytes)
        self.address = self.window.address + self.offset
        self.memory = self.window.memory[self.offset :][:nbytes]

    def free(self) -> None:
        """Give the region back, and its window if nothing else uses that."""
        self._pooled.give_back(self.offset, self.offset + self._nbytes)
        if not (self._pooled.users or self.window.is_for_good):  # such a one is used again
            _pools[self._context].remove(self._pooled)
            if not _pools[self._context]:
                del _pools[self._context]
            self.window.free()
