"""Sequences of byte offsets, kept compact: the algebra behind MPI's derived datatypes. No MPI."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import Error

Offsets = NDArray[np.int64]
Loop = tuple[int, int]  # count and stride

# A nest of its own costs about as much to set up and to keep as this many entries of an index.
NEST_COST = 1024
FEW_NESTS = 8
LONGEST_INDEX = 2**30  # entries, of 8 bytes each
DEEPEST = 7  # loops around which the C kernels still have room for an index


def check_index(entries: int) -> None:
    """Refuse a datatype whose offsets would have to be listed, and are too many for that."""
    if entries > LONGEST_INDEX:
        raise Error(
            f"a datatype needs a list of {entries} offsets, but the limit is {LONGEST_INDEX}"
        )


class Nest(NamedTuple):
    """The offsets `start + table[k] + i * stride + ...`, with the last loop running fastest."""

    start: int = 0
    loops: tuple[Loop, ...] = ()
    table: Offsets | None = None

    @classmethod
    def of(cls, start: int, loops: Iterable[Loop], table: Offsets | None = None) -> Nest:
        """The nest in its fewest loops."""
        merged: list[Loop] = []
        for count, stride in loops:
            if merged and merged[-1][1] == count * stride:
                count *= merged.pop()[0]
            if count != 1:
                merged.append((count, stride))
        nest = cls(start, tuple(merged), table)
        if len(merged) > DEEPEST:
            return cls(0, nest.loops[-DEEPEST:], nest.rows(DEEPEST))
        return nest

    @classmethod
    def listing(cls, offsets: Offsets, loops: tuple[Loop, ...] = ()) -> Nest:
        """`loops` at each of `offsets`, in which any regular runs become further loops."""
        while len(offsets) > 1:
            steps = np.diff(offsets)
            ends = np.flatnonzero(steps != steps[0]) + 1
            run = math.gcd(len(offsets), int(np.gcd.reduce(ends)))
            if run == 1:
                return cls.of(0, loops, np.ascontiguousarray(offsets))
            offsets, loops = offsets[::run], ((run, int(steps[0])), *loops)
        return cls.of(int(offsets[0]), loops)

    def row_count(self, kept: int = 0) -> int:
        """The length of `rows(kept)`."""
        outer = self.loops[: len(self.loops) - kept]
        return math.prod(n for n, _ in outer) * (1 if self.table is None else len(self.table))

    def rows(self, kept: int = 0) -> Offsets:
        """The offsets at which the innermost `kept` loops begin."""
        check_index(self.row_count(kept))
        rows = self.start + (np.zeros(1, np.int64) if self.table is None else self.table)
        for count, stride in self.loops[: len(self.loops) - kept]:
            rows = np.add.outer(rows, stride * np.arange(count)).ravel()
        return rows

    def bounds(self) -> tuple[int, int]:
        """The lowest offset and the highest."""
        spans = [(count - 1) * stride for count, stride in self.loops]
        table = np.zeros(1, np.int64) if self.table is None else self.table
        return (
            self.start + int(table.min()) + sum(min(span, 0) for span in spans),
            self.start + int(table.max()) + sum(max(span, 0) for span in spans),
        )


def _common_loops(nests: Sequence[Nest]) -> int:
    """How many of their innermost loops all of `nests` have in common."""
    levels = list(zip(*(reversed(nest.loops) for nest in nests), strict=False))
    return next((k for k, level in enumerate(levels) if len(set(level)) > 1), len(levels))


def fused(nests: Sequence[Nest]) -> Sequence[Nest]:
    """`nests` as a single one, unless they are so large that its index would cost more."""
    kept = _common_loops(nests)
    if len(nests) < 2 or sum(nest.row_count(kept) for nest in nests) > NEST_COST * len(nests):
        return nests
    loops = nests[0].loops[len(nests[0].loops) - kept :]
    return [Nest.listing(np.concatenate([nest.rows(kept) for nest in nests]), loops)]


def joined(lists: Iterable[Sequence[Nest]]) -> Sequence[Nest]:
    """The nests of `lists`, one after the other."""
    nests = [nest for part in lists for nest in part]
    return fused(nests) if len(nests) > FEW_NESTS else nests


def repeated(nests: Sequence[Nest], places: Nest) -> Sequence[Nest]:
    """All of `nests` at the first of `places`, then at the second, and so on."""
    if places.row_count() > 1:
        nests = fused(nests)
    if len(nests) != 1:
        check_index(places.row_count() * len(nests) * NEST_COST)
        return [n._replace(start=n.start + at) for at in places.rows().tolist() for n in nests]
    (nest,) = nests
    if nest.table is None:
        return [Nest.of(places.start + nest.start, places.loops + nest.loops, places.table)]
    check_index(places.row_count() * len(nest.table))
    return [Nest(nest.start, nest.loops, np.add.outer(places.rows(), nest.table).ravel())]
