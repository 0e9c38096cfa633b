"""Particles among the ranks: each has one owner, and copies on the blocks that it comes near."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph

from ._native import ffi, lib
from .state import PARTICLE, Particles, redistribute

if TYPE_CHECKING:
    from mpi4py import MPI

ROUTE = np.dtype([("rank", "i4"), ("shift", "i4", 3), ("lo", "i4", 3), ("hi", "i4", 3)])
# NumPy copies and joins opaque records much faster than those with named fields.
RAW_PARTICLE = np.dtype(f"V{PARTICLE.itemsize}")
RAW_SUMS = np.dtype(f"V{ffi.sizeof('colloid_sums')}")
RAW_REFILL = np.dtype(f"V{ffi.sizeof('colloid_refill')}")


def pointer(kind: str, array: NDArray[Any]) -> Any:
    """A contiguous array, as a C array of `kind`."""
    return ffi.from_buffer(f"{kind}[]", array)


def deliver(comm: MPI.Intracomm, partition: ph.Partition, particles: Particles) -> Particles:
    """Collective: send particles, from wherever they are, to the ranks that own their centres."""
    cells = np.floor(particles["r"] - 0.5)
    owners = np.zeros(len(particles), int)
    for block in range(len(partition)) if len(particles) else ():
        box = partition.box(block)
        owners[((cells >= box.lo) & (cells < box.hi)).all(axis=1)] = partition.owner(block)
    return redistribute(comm, particles, owners)


def _routes(grid: ph.Grid, periodic: Sequence[int], margin: int) -> NDArray[Any]:
    """The blocks within `margin` of mine, and of its periodic images, in order of rank."""
    lo, hi = (np.array([getattr(s, end) for s in grid.slices]) for end in ("start", "stop"))
    shifts = [
        [k * n for k in range(-(margin // n) - 1, margin // n + 2)] if wraps else [0]
        for n, wraps in zip(grid.shape, periodic, strict=True)
    ]
    found = []
    for shift in itertools.product(*shifts) if (lo < hi).all() else ():
        near = np.maximum(lo + shift - margin, 0), np.minimum(hi + shift + margin, grid.shape)
        for block in grid.partition.overlapping(near) if (near[0] < near[1]).all() else ():
            box = grid.partition.box(block)
            found.append((grid.partition.owner(block), shift, box.lo, box.hi))
    return np.array(sorted(found), ROUTE)


class Network:
    """Copies of particles for every block within `reach` of their centres. All is collective.

    A block may be near through several periodic images, and then gets a copy for each. It need
    not be adjacent, so a sphere can be larger than a block.
    """

    def __init__(
        self, grid: ph.Grid, periodic: Sequence[int], reach: float, transport: str | None
    ) -> None:
        self._reach = reach
        # An owner's particles have moved by less than a site since they were in its block.
        self.routes = _routes(grid, periodic, math.ceil(reach) + 1)
        ranks = self.routes["rank"].tolist()
        self._last_route = {rank: route for route, rank in enumerate(ranks)}
        self._particles, self._sums, self._refills = self.mailboxes = [
            ph.Mailbox(ranks, dtype, comm=grid.comm, transport=transport)
            for dtype in (RAW_PARTICLE, RAW_SUMS, RAW_REFILL)
        ]
        self._outgoing = np.empty(0, RAW_PARTICLE)
        self._sources = np.empty(0, np.int64)
        self._ends = np.empty(len(ranks), np.int64)
        self._owned = 0
        self._sent: dict[int, slice] = {}
        self._received: dict[int, slice] = {}

    def share(self, particles: NDArray[Any]) -> NDArray[Any]:
        """The copies that this rank gets when each rank sends out its own `particles`."""
        while (made := self._copy(particles)) > len(self._outgoing):
            self._outgoing = np.empty(2 * made, RAW_PARTICLE)
            self._sources = np.empty(2 * made, np.int64)
        ends = self._ends.tolist()
        self._owned = len(particles)
        self._sent = _spans({rank: ends[route] for rank, route in self._last_route.items()})
        incoming = self._particles.exchange(_split(self._outgoing, self._sent))
        ends = list(itertools.accumulate(map(len, incoming.values())))
        self._received = _spans(dict(zip(incoming, ends, strict=True)))
        return _joined(incoming, RAW_PARTICLE)

    def _copy(self, particles: NDArray[Any]) -> int:
        made: int = lib.colloid_copy(
            pointer("colloid", particles),
            len(particles),
            pointer("colloid_route", self.routes),
            len(self.routes),
            self._reach,
            pointer("colloid", self._outgoing),
            pointer("int64_t", self._sources),
            pointer("int64_t", self._ends),
            len(self._outgoing),
        )
        return made

    def total(self, sums: NDArray[Any]) -> NDArray[Any]:
        """From a part for each copy of the last `share`, the particle's total for each copy.

        The owner adds the parts up, so all copies get the same bits.
        """
        parts = _joined(self._sums.exchange(_split(sums, self._received)), RAW_SUMS)
        totals = np.zeros(self._owned, RAW_SUMS)
        sources = self._sources[: len(parts)]
        lib.colloid_add(
            pointer("colloid_sums", parts),
            pointer("int64_t", sources),
            len(parts),
            pointer("colloid_sums", totals),
        )
        return _joined(self._sums.exchange(_split(totals.take(sources), self._sent)), RAW_SUMS)

    def post(self, refills: NDArray[Any]) -> NDArray[Any]:
        """Send each `colloid_refill` to the rank that it names, and return those sent here."""
        ranks = refills.view(np.int32)[:: RAW_REFILL.itemsize // 4]
        messages = {rank: refills[ranks == rank] for rank in set(ranks.tolist())}
        return _joined(self._refills.exchange(messages), RAW_REFILL)

    def close(self) -> None:
        for mailbox in self.mailboxes:
            mailbox.close()


def _spans(ends: dict[int, int]) -> dict[int, slice]:
    bounds = itertools.pairwise([0, *ends.values()])
    return {rank: slice(*pair) for rank, pair in zip(ends, bounds, strict=True)}


def _split(records: NDArray[Any], spans: dict[int, slice]) -> dict[int, NDArray[Any]]:
    return {rank: records[span] for rank, span in spans.items()}


def _joined(messages: dict[int, NDArray[Any]], dtype: np.dtype[Any]) -> NDArray[Any]:
    arrays = list(messages.values())
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.empty(0, dtype)])
