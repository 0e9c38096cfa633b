"""Which points of one partition fill which points of another. Pure geometry: no MPI.

Boxes here count points, not cells: they take in a staggered field's last plane, and may reach
into the ghosts, beyond the grid's ends.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .box import Box, Index, Widths
from .partition import Partition


class Holding(NamedTuple):
    """Points that one block holds, and where they lie in the box that wants them."""

    block: int
    points: Box
    wanted_at: Index


def grown(box: Box, staggered: Sequence[bool], widths: Widths) -> Box:
    """All the points of a block's array, if it has ghosts of `widths`."""
    return box.grown([(low, high + s) for (low, high), s in zip(widths, staggered, strict=True)])


def is_tiling(partition: Partition) -> bool:
    """Whether the blocks hold as many cells as the grid, as they do without gaps and overlaps."""
    return sum(partition.box(k).size for k in range(len(partition))) == math.prod(partition.shape)


@dataclass(frozen=True)
class Holdings:
    """Which block answers for each point of a field. `beyond` counts its ghosts past the walls."""

    partition: Partition
    periodic: tuple[bool, ...]
    staggered: tuple[bool, ...]
    beyond: Widths

    def held(self, block: int) -> Box:
        """A block's own points. A plane that it shares with the next block is that one's."""
        box, shape = self.partition.box(block), self.partition.shape
        whole = grown(box, self.staggered, self.beyond)
        lo, hi = list(box.lo), list(box.hi)
        for axis, wraps in enumerate(self.periodic):
            if not wraps and lo[axis] == 0:
                lo[axis] = whole.lo[axis]
            if not wraps and hi[axis] == shape[axis]:
                hi[axis] = whole.hi[axis]
        return Box(tuple(lo), tuple(hi))

    def unique(self, block: int, points: Box, order: Callable[[int], Any]) -> list[Box]:
        """Those of a block's `points` that no block holds which comes before it in `order`."""
        parts = [points]
        if self.partition.procs is None:  # a product of cuts cannot overlap itself
            for twin in self.partition.overlapping(self._cells(points)):
                if parts and order(twin) < order(block):
                    hole = self.held(twin)
                    parts = [rest for part in parts for rest in part.without(hole)]
        return parts

    def patches(self, wanted: Box, order: Callable[[int], Any] | None) -> Iterator[Holding]:
        """Where the points of `wanted` are: in every block, or just in the first by `order`."""
        for part, offset in self.images(wanted):
            missing = part.size
            for block in sorted(self.partition.overlapping(self._cells(part)), key=order or int):
                if missing and (found := part.intersection(self.held(block))).size:
                    for points in self.unique(block, found, order) if order else [found]:
                        yield Holding(block, points, points.shifted(offset).lo)
                        missing -= points.size if order else 0

    def _cells(self, points: Box) -> Box:
        """The cells whose blocks may hold `points`."""
        shape = self.partition.shape
        lo = tuple(min(max(a, 0), n - 1) for a, n in zip(points.lo, shape, strict=True))
        return Box(lo, tuple(min(max(b, 1), n) for b, n in zip(points.hi, shape, strict=True)))

    def images(self, box: Box) -> Iterator[tuple[Box, Index]]:
        """`box` in parts, wrapped round the periodic axes, each with the way back."""
        return box.images(self.partition.shape, self.periodic)
