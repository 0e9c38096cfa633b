"""Sleeping cheaply, and yet waking at once.

MPI offers no wait that leaves the core idle, so a sleeper has to poll. It does that rarely, and
a process of its node that wants it rings a bell in shared memory.
"""

from __future__ import annotations

from time import perf_counter

from .._native import ffi, lib
from ..memory.shared import SharedWindow, address_of
from ..notify import NAP_SHARE
from ..runtime.context import Context
from ..transport.link import LINE

LONGEST_SLEEP = 25e-3  # a poll costs about 0.1 ms, with cold caches


class Alarm:
    """A bell for each process of this node. Collective to make."""

    def __init__(self, context: Context) -> None:
        self._window = window = SharedWindow.allocate(context, LINE)
        parts = {rank: window.part(rank) for rank in context.node_ranks} if window else {}
        self._bells = {k: ffi.cast("uint32_t *", address_of(part)) for k, part in parts.items()}
        self._mine = self._bells.pop(context.rank, ffi.NULL)
        self._rung = perf_counter()

    def ring(self) -> None:
        """Wake the node's sleepers, and stay alert for a while."""
        self._rung = perf_counter()
        for bell in self._bells.values():
            if bell[0]:
                lib.ph_ring(bell)

    def nap(self, _: int) -> None:
        """Sleep until the bell rings, but the less the more recently it has."""
        if self._mine and not self._mine[0]:
            self._mine[0], self._rung = 1, perf_counter()
        quiet = perf_counter() - self._rung
        lib.ph_nap(self._mine, int(1e9 * min(quiet * NAP_SHARE, LONGEST_SLEEP)) + 1)
