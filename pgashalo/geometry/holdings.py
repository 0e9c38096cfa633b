"""Which points of one partition fill which points of another. Pure geometry: no MPI.

Boxes here count points, not cells: they take in a staggered field's last plane, and may reach
into the ghosts, beyond the grid's ends.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from .layout import Widths
from .partition import Box, Index, Partition


class Patch(NamedTuple):
    """Points that one block holds, and where they lie in the box that wants them."""

    block: int
    points: Box
    wanted_at: Index


def moved(box: Box, offset: Sequence[int]) -> Box:
    """`box`, shifted by `offset`."""
    return Box(*(tuple(a + d for a, d in zip(corner, offset, strict=True)) for corner in box))


def within(box: Box, origin: Index) -> tuple[slice, ...]:
    """`box` as slices that count from `origin`."""
    return moved(box, [-a for a in origin]).slices


def common(a: Box, b: Box) -> Box | None:
    """The points that lie in both boxes, if any do."""
    lo, hi = tuple(map(max, a.lo, b.lo)), tuple(map(min, a.hi, b.hi))
    return Box(lo, hi) if all(x < y for x, y in zip(lo, hi, strict=True)) else None


def without(box: Box, hole: Box) -> Iterator[Box]:
    """Boxes that tile what is left of `box` once `hole` is cut out."""
    inner = common(box, hole)
    if inner is None:
        yield box
        return
    lo, hi = list(box.lo), list(box.hi)
    for axis, (start, stop) in enumerate(zip(*inner, strict=True)):
        for a, b in (lo[axis], start), (stop, hi[axis]):
            if a < b:
                yield Box((*lo[:axis], a, *lo[axis + 1 :]), (*hi[:axis], b, *hi[axis + 1 :]))
        lo[axis], hi[axis] = start, stop


def slabs(shape: Index, most: int) -> Iterator[tuple[slice, ...]]:
    """Slices that cut an array into parts of at most `most` elements (or one), in C order."""
    rest = tuple(slice(0, n) for n in shape[1:])
    plane = math.prod(shape[1:])
    if plane > most and rest:
        for k in range(shape[0]):
            yield from ((slice(k, k + 1), *part) for part in slabs(shape[1:], most))
        return
    step = max(1, most // plane)
    yield from ((slice(k, min(k + step, shape[0])), *rest) for k in range(0, shape[0], step))


def grown(box: Box, staggered: Sequence[bool], widths: Widths) -> Box:
    """All the points of a block's array, if it has ghosts of `widths`."""
    lo = tuple(a - low for a, (low, _) in zip(box.lo, widths, strict=True))
    return Box(lo, tuple(b + s + w[1] for b, s, w in zip(box.hi, staggered, widths, strict=True)))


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
                    parts = [rest for part in parts for rest in without(part, hole)]
        return parts

    def patches(self, wanted: Box, order: Callable[[int], Any] | None) -> Iterator[Patch]:
        """Where the points of `wanted` are: in every block, or just in the first by `order`."""
        for part, offset in self.images(wanted):
            missing = part.size
            for block in sorted(self.partition.overlapping(self._cells(part)), key=order or int):
                if missing and (found := common(part, self.held(block))):
                    for points in self.unique(block, found, order) if order else [found]:
                        yield Patch(block, points, moved(points, offset).lo)
                        missing -= points.size if order else 0

    def _cells(self, points: Box) -> Box:
        """The cells whose blocks may hold `points`."""
        shape = self.partition.shape
        lo = tuple(min(max(a, 0), n - 1) for a, n in zip(points.lo, shape, strict=True))
        return Box(lo, tuple(min(max(b, 1), n) for b, n in zip(points.hi, shape, strict=True)))

    def images(self, box: Box) -> Iterator[tuple[Box, Index]]:
        """`box` in parts, wrapped round the periodic axes, each with the way back."""
        axes = [
            [(max(a - shift, 0), min(b - shift, n), shift) for shift in range(a // n * n, b, n)]
            if wraps
            else [(a, b, 0)]
            for a, b, n, wraps in zip(*box, self.partition.shape, self.periodic, strict=True)
        ]
        for spans in itertools.product(*axes):
            lo, hi, offset = zip(*spans, strict=True)
            yield Box(lo, hi), offset
