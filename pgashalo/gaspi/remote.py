"""A segment that some ranks reach over MPI RMA. csrc/lanes.c drives its transfers.

The channels lie in a region of a shared window, and the data has windows of its own.
"""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import ffi, lib
from ..errors import Error
from ..memory import quirks
from ..memory.regions import Region
from ..memory.shared import Bytes, address_of, private_bytes, round_up
from ..memory.window import RmaWindow
from ..runtime import shutdown
from ..runtime.context import Context
from .access import WORD, Access
from .atomics import Atomics, LockedAtomics

# A rank has an inbox for every other. They share this much, within bounds. Half of one is the
# longest write that takes a single trip.
INBOX_BYTES, LARGEST_INBOX, SMALLEST_INBOX = 2 << 20, 256 << 10, 1 << 10

# Up to this many ranks, all are connected beforehand. Beyond, that would cost too much.
FEW_RANKS = 256


class Remote(Access):
    """Made and freed collectively. Each target names the rank whose windows hold its segment."""

    name = "rma"

    def __init__(
        self,
        context: Context,
        targets: NDArray[Any],
        mapped: Mapping[int, tuple[Bytes, Bytes]],
        slots: int,
        timeout: float | None,
    ) -> None:
        super().__init__(context, targets, mapped, slots, timeout)
        self._holders = holders = targets["holder"]
        holds = holders[context.rank] == context.rank
        data = mapped[context.rank][0][: None if holds else 0]
        ring = min(max(INBOX_BYTES // context.size, SMALLEST_INBOX), LARGEST_INBOX)
        # The mail begins with a receipt for each rank, and a word for a lock. The rings follow.
        blocks, receipts = ring // lib.PH_BLOCK, round_up(context.size + WORD, lib.PH_BLOCK)
        rings = context.size * blocks * lib.PH_BLOCK
        with contextlib.ExitStack() as undo:
            self._mail = mail = Region(context, (receipts + rings) * holds)
            undo.callback(mail.free)
            self._data = RmaWindow(context, 0, data)
            undo.callback(self._data.free)
            self._words = RmaWindow(context, 0, data)
            undo.callback(self._words.free)
            mail.memory[...] = 0
            offsets = np.empty(context.size, np.int64)
            context.comm.Allgather(np.array([mail.offset], np.int64), offsets)
            targets["mail"] = offsets
            self._atomics = Atomics(self._words)
            if quirks.compare_and_swap_may_crash():
                locks = (offsets + receipts - WORD).tolist()
                self._atomics = LockedAtomics(self._words, mail.window, locks)
            self._connect()
            undo.callback(lib.ph_close_lanes, self.c)
            with context.together("Segment"):
                self._outboxes = private_bytes(rings)
                inboxes = ffi.cast("char *", mail.address if holds else 0)
                outboxes = ffi.cast("char *", address_of(self._outboxes))
                # A rank that holds the segment for others must answer them while it computes.
                serves = bool(holds and np.count_nonzero(holders == context.rank) > 1)
                windows = self._data.c, mail.window.c
                if not lib.ph_open_lanes(
                    self.c, *windows, inboxes, receipts, outboxes, blocks, serves
                ):
                    raise Error("a Segment over RMA needs a helper thread, and cannot start one")
            self._undo = undo.pop_all()
        shutdown.undelivered[self] = self._deliver

    def _connect(self) -> None:
        context, few = self._context, self._context.size <= FEW_RANKS
        holders = np.unique(self._holders).tolist() if few else []
        self._mail.window.connect(holders)
        for window in (self._data, self._words):
            window.connect(rank for rank in holders if self._targets["size"][rank])
        context.departures.neighbours.update(range(context.size) if few else ())

    def _reach(self, rank: int, timeout: float | None) -> int:
        """Wait until the holder of `rank`'s segment answers. An atomic cannot be withdrawn."""
        holder = int(self._holders[rank])
        # A rank that spins on its own word asks nobody, but must let others at it.
        number = 0 if holder == self._context.rank else lib.ph_ask(self.c, holder)
        self.wait_for(lib.PH_AN_ANSWER, timeout, source=holder, first=number)
        return holder

    def fetch_add(self, rank: int, offset: int, amount: int, timeout: float | None) -> int:
        holder = self._reach(rank, timeout)
        return self._atomics.fetch_add(holder, offset, amount, may_flush=not self.c.posts)

    def compare_swap(
        self, rank: int, offset: int, expected: int, value: int, timeout: float | None
    ) -> int:
        if timeout is not None and self._atomics.flushes_all:  # which might outlast the time-out
            self.wait_for(lib.PH_ALL_DELIVERED, timeout)
        return self._atomics.compare_swap(self._reach(rank, timeout), offset, expected, value)

    def _deliver(self) -> None:
        """Complete every post at its target. Those notified will hear if this rank leaves."""
        self.wait_for(lib.PH_ALL_DELIVERED, None)
        holders = enumerate(self._holders.tolist())
        notified = (rank for rank, holder in holders if lib.ph_has_notified(self.c, holder))
        self._context.departures.neighbours.update(notified)

    def free(self) -> None:
        del shutdown.undelivered[self]
        self._deliver()
        # Until all have delivered, this rank's inboxes must be drained.
        self._context.waiter.until(self._context.last_barrier().Test)
        self._undo.close()
        super().free()
