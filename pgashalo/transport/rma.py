"""Links by MPI RMA: a double-buffered segment for each, and counters that are put.

For exchange n, a rank packs into half n % 2 of its own segment and puts n into the neighbour's
counter. The neighbour gets the data and puts n into a second counter, to say so. The half is free
again for n + 2: by then the neighbour was seen to start n + 1, so it has fetched n.

The obvious protocol, Put, Flush and then the counter, takes as many trips, but Flush blocks while
the target computes: `test` could block, no time-out would hold, and a rank that went into an
Allreduce before flushing would starve its neighbour. Here every call is a request. Nothing
depends on the order of two operations, which MPI does not promise. Counters are compared for
equality only, which is all that MPI allows of a plain load.
"""

from __future__ import annotations

from collections.abc import Sequence
from time import perf_counter
from typing import NamedTuple

import numpy as np

from .._native import lib
from ..memory.shared import round_up
from ..memory.window import RmaWindow, chunks
from ..runtime.context import Context
from ..runtime.mpi import MPI
from .link import LINE, Arena, Buffer, Link

READY, FETCHED = 0, 2  # each counter has a word for even exchanges, and one for odd
WORD = 8

# Most MPIs serve a Get only while its target is in an MPI call. So a rank that has its own data
# stays until the neighbour has fetched, but not for good: the neighbour may be in a collective
# that needs this rank. It stays this long, plus the time of a slow network for the data.
COURTESY_SECONDS = 2e-3
SLOW_BYTES_PER_SECOND = 100e6


class Place(NamedTuple):
    """The offsets of a link's counters and of its double buffer, in one rank's window."""

    counters: int
    buffer: int


class RmaLink:
    """One link's counters and buffers. `here` and `there` are its places at the two ends."""

    def __init__(
        self, context: Context, window: RmaWindow, link: Link, here: Place, there: Place
    ) -> None:
        self._win, self._rank, self._there = window.win, link.rank, there
        self._tidy = window.tidy
        self._progress = context.side.Iprobe
        self._counters = window.memory[here.counters :][: 4 * WORD].data.cast("q")
        self._values = np.zeros((4, 1), np.int64)
        link.send.buffer = Buffer(window.address + here.buffer, _half(link.send.room))
        self._their_half = _half(link.receive.room)
        inbox = link.receive.private_buffer(in_place=not link.round.reduces)
        # Even with nothing to receive, one byte is fetched: it shows that the other is in MPI.
        self._parts = list(chunks(inbox if len(inbox) else np.empty(1, np.uint8)))
        self._courtesy = COURTESY_SECONDS + link.send.nbytes / SLOW_BYTES_PER_SECOND
        self._epoch = 0
        self._gets: list[MPI.Request] = []
        self._puts: list[MPI.Request] = []
        self._fetched_at: float | None = None

    def _notify(self, counter: int, epoch: int) -> None:
        slot = counter + epoch % 2
        self._values[slot] = epoch
        target = (self._there.counters + slot * WORD, WORD, MPI.BYTE)
        lib.ph_jitter()
        self._puts.append(self._win.Rput([self._values[slot], MPI.BYTE], self._rank, target))

    def poll(self, epoch: int) -> bool:
        if self._epoch != epoch:
            self._epoch, self._gets, self._fetched_at = epoch, [], None
            self._tidy()
            self._win.Sync()  # makes the packed data visible to a Get
            self._notify(READY, epoch)
            return False
        if self._fetched_at is None and not self._fetch(epoch):
            return False
        if self._seen(FETCHED, epoch):
            return True
        return perf_counter() - (self._fetched_at or 0) > self._courtesy

    def _seen(self, counter: int, epoch: int) -> bool:
        self._puts = [request for request in self._puts if not request.Test()]
        self._progress()
        self._win.Sync()
        return self._counters[counter + epoch % 2] == epoch

    def _fetch(self, epoch: int) -> bool:
        if not self._gets:
            if not self._seen(READY, epoch):
                return False
            lib.ph_jitter()
            start = self._there.buffer + epoch % 2 * self._their_half
            self._gets = [
                self._win.Rget(part, self._rank, (start + offset, len(part), MPI.BYTE))
                for offset, part in self._parts
            ]
        if not MPI.Request.Testall(self._gets):
            return False
        self._notify(FETCHED, epoch)
        self._fetched_at = perf_counter()
        return True

    def free(self) -> None:
        MPI.Request.Waitall(self._gets + self._puts)
        self._counters.release()


def _half(nbytes: int) -> int:
    return round_up(max(nbytes, 1), LINE)


class OneSided:
    """The RMA links of one plan, as regions of one window."""

    def __init__(self, context: Context, links: Sequence[Link]) -> None:
        arena = Arena(LINE)
        offsets: dict[int, dict[tuple[int, int], Place]] = {link.rank: {} for link in links}
        for link in links:
            buffer = (2 * _half(link.send.room), link.slot if link.send.room else None)
            offsets[link.rank][link.key] = Place(arena.take(LINE), arena.take(*buffer))
        self._window = RmaWindow(context, arena.size)
        theirs = context.neighbour_exchange(offsets)
        self._links, self._rma_links = links, []
        for link in links:
            here, there = offsets[link.rank][link.key], theirs[link.rank][link.key]
            self._window.memory[here.counters :][:LINE] = 0
            self._rma_links.append(RmaLink(context, self._window, link, here, there))
            link.channel, link.path = self._rma_links[-1], "rma"
        self._window.connect(offsets)

    def free(self) -> None:
        for link, mine in zip(self._links, self._rma_links, strict=True):
            mine.free()
            link.channel = None
        self._window.free()
