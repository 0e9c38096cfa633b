"""Boxes of cells, and their algebra."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..checks import is_sequence, per_axis, whole_number
from ..errors import Error

Index = tuple[int, ...]
Widths = tuple[tuple[int, int], ...]


def ghost_widths(halo: Any, ndim: int, what: str = "halo") -> Widths:
    """A `(low, high)` pair for each axis, from a width, one for each axis, or such pairs."""
    if ndim == 1 and is_sequence(halo) and len(halo) == 2:
        halo = (halo,)
    widths = []
    for entry in per_axis(halo, ndim, what):
        pair = entry if is_sequence(entry) else (entry, entry)
        if len(pair) != 2:
            raise Error(
                f"each entry of {what} must be a width or a (low, high) pair, not {entry!r}"
            )
        low, high = (whole_number(width, f"each width of {what}") for width in pair)
        widths.append((low, high))
    return tuple(widths)


class Box(NamedTuple):
    """The cells from `lo` up to, but not including, `hi`."""

    lo: Index
    hi: Index

    @staticmethod
    def from_slices(slices: Iterable[slice]) -> Box:
        """The box that slices select. Each needs its stop, and no step."""
        slices = tuple(slices)
        if any(s.stop is None or s.step not in (None, 1) for s in slices):
            raise Error(f"a box needs slices with a stop and without a step, not {slices}")
        return Box(tuple(s.start or 0 for s in slices), tuple(s.stop for s in slices))

    @staticmethod
    def around(boxes: Iterable[Box]) -> Box:
        """The smallest box that holds all of `boxes`."""
        if not (corners := list(zip(*boxes, strict=True))):
            raise Error("there is no box around no boxes")
        lows, highs = (zip(*corner, strict=True) for corner in corners)
        return Box(tuple(map(min, lows)), tuple(map(max, highs)))

    @property
    def shape(self) -> Index:
        """The number of cells along each axis."""
        return tuple(b - a for a, b in zip(self.lo, self.hi, strict=True))

    @property
    def size(self) -> int:
        """The number of cells."""
        return math.prod(self.shape)

    @property
    def slices(self) -> tuple[slice, ...]:
        """The box as an index into the global array."""
        return tuple(map(slice, self.lo, self.hi))

    def within(self, origin: Iterable[int]) -> tuple[slice, ...]:
        """The box as an index into an array whose first cell is `origin`."""
        return self.shifted(-a for a in origin).slices

    def shifted(self, offset: Iterable[int]) -> Box:
        """The box, moved by `offset`."""
        offset = tuple(offset)
        return Box(*(tuple(a + d for a, d in zip(corner, offset, strict=True)) for corner in self))

    def grown(self, widths: int | Sequence[int | Sequence[int]]) -> Box:
        """The box with layers added: a width, one for each axis, or `(low, high)` pairs."""
        pairs = ghost_widths(widths, len(self.lo), "widths")
        return Box(
            tuple(a - low for a, (low, _) in zip(self.lo, pairs, strict=True)),
            tuple(b + high for b, (_, high) in zip(self.hi, pairs, strict=True)),
        )

    def intersection(self, other: Box) -> Box:
        """The cells that lie in both boxes. If none do, a box of `size` 0 within this one."""
        lo, hi = (
            tuple(min(max(x, a), b) for x, a, b in zip(corner, *self, strict=True))
            for corner in other
        )
        return Box(lo, hi)

    def without(self, hole: Box) -> list[Box]:
        """Boxes that tile what is left once `hole` is cut out, the first axis's slabs first."""
        inner = self.intersection(hole)
        if not inner.size:
            return [self] if self.size else []
        parts, rest = [], self
        for axis, (start, stop) in enumerate(zip(*inner, strict=True)):
            sides = (self.lo[axis], start), (stop, self.hi[axis])
            parts += [with_span(rest, axis, a, b) for a, b in sides if a < b]
            rest = with_span(rest, axis, start, stop)
        return parts

    def slabs(self, most: int) -> Iterator[Box]:
        """The box in parts of at most `most` cells (or of one), which follow on in C order."""
        if not self.size:
            return
        shape = self.shape
        steps = [max(1, most // math.prod(shape[axis + 1 :])) for axis in range(len(shape))]
        for lo in itertools.product(*map(range, self.lo, self.hi, steps)):
            ends = zip(lo, steps, self.hi, strict=True)
            yield Box(lo, tuple(min(a + step, b) for a, step, b in ends))

    def images(self, shape: Sequence[int], periodic: Sequence[bool]) -> Iterator[tuple[Box, Index]]:
        """The box in parts, wrapped into a grid along its periodic axes.

        Each part comes with the offset that shifts it back. Other axes stay as they are.
        """
        axes = [
            [(max(a - shift, 0), min(b - shift, n), shift) for shift in range(a // n * n, b, n)]
            if wraps
            else [(a, b, 0)]
            for a, b, n, wraps in zip(self.lo, self.hi, shape, periodic, strict=True)
        ]
        for spans in itertools.product(*axes):
            lo, hi, offset = zip(*spans, strict=True)
            yield Box(lo, hi), offset


def with_span(box: Box, axis: int, start: int, stop: int) -> Box:
    """`box`, but from `start` to `stop` along `axis`."""
    lo, hi = box
    return Box((*lo[:axis], start, *lo[axis + 1 :]), (*hi[:axis], stop, *hi[axis + 1 :]))
