"""Finds transfers that race: bytes that are received into twice, or received into and sent.

The check is exact at any size. Large boxes are cleared by arithmetic. The contiguous runs of what
is left are sorted, one stretch of addresses at a time, so the memory needed stays bounded.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..datatypes import Array, Strided
from ..errors import Error
from .typemap import Nest, Offsets

if TYPE_CHECKING:
    from ..transport.link import Transfer

RUNS_AT_ONCE = 1 << 20
RUNS_A_COMPARISON = 64  # sorting so many runs costs as much as comparing two boxes
MOST_WORK = 1000  # steps after which NumPy's solver gives a pair of boxes up


class Footprint(NamedTuple):
    """The bytes of one transfer: runs of `run` bytes, in a nest whose strides and table rise."""

    number: int
    nest: Nest
    run: int
    low: int
    high: int

    @classmethod
    def of(cls, number: int, piece: Strided) -> Footprint:
        """The bytes of `piece`, which must have some."""
        loops = list(zip(piece.shape, piece.strides, strict=True))[piece.offsets is not None :]
        start = piece.address + sum(min(0, (count - 1) * stride) for count, stride in loops)
        # A loop that stands still overlaps itself as much in two turns as in more.
        loops = [(n if stride else min(n, 2), abs(stride)) for n, stride in loops]
        nest = Nest.of(start, sorted(loops, key=lambda loop: -loop[1]), piece.offsets)
        run = piece.dtype.itemsize
        if nest.table is not None:
            nest = nest._replace(table=np.sort(nest.table))
        if nest.loops and nest.loops[-1][1] == run:
            nest, run = nest._replace(loops=nest.loops[:-1]), run * nest.loops[-1][0]
        low, last = nest.bounds()
        return cls(number, nest, run, low, last + run)

    def reaches(self) -> list[int]:
        """The bytes spanned by all the loops, then by all but the outermost, and so on."""
        spans = [self.run]
        for count, stride in reversed(self.nest.loops):
            spans.append(spans[-1] + (count - 1) * stride)
        return spans[::-1]

    def is_nested(self) -> bool:
        """Whether it is a box whose every turn begins beyond the last, so that none overlap."""
        inner = zip(self.nest.loops, self.reaches()[1:], strict=True)
        return self.nest.table is None and all(stride >= reach for (_, stride), reach in inner)

    def hull(self) -> Array:
        """An array that is never read, on these bytes; for an index list, on all between too."""
        box = self.nest.table is None
        loops = (*self.nest.loops, (self.run, 1)) if box else ((self.high - self.low, 1),)
        shape, strides = zip(*loops, strict=True)
        interface = {"data": (self.low, True), "typestr": "|u1", "shape": shape, "strides": strides}
        return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))

    def starts(self, low: int, high: int, most: float) -> Offsets | None:
        """Where the runs that touch `low` to `high` begin; None if they are more than `most`."""
        nest = self.nest
        if low <= self.low and self.high <= high:
            return nest.rows() if nest.row_count() <= most else None
        whole, *reaches = self.reaches()
        table = np.zeros(1, np.int64) if nest.table is None else nest.table
        a, b = np.searchsorted(table, [low - nest.start - whole + 1, high - nest.start])
        if b - a > most:
            return None
        rows = nest.start + table[a:b]
        for (count, stride), reach in zip(nest.loops, reaches, strict=True):
            first, stop = np.zeros_like(rows), np.full_like(rows, count)
            if stride:
                first = np.clip((low - reach - rows) // stride + 1, 0, count)
                stop = np.clip((high - 1 - rows) // stride + 1, 0, count)
            counts = stop - first
            if (total := int(counts.sum())) > most:
                return None
            before = np.cumsum(counts) - counts
            rows = np.repeat(rows + (first - before) * stride, counts) + np.arange(total) * stride
        return rows


def _may_share(a: Array, b: Array) -> bool:
    try:
        return bool(np.shares_memory(a, b, max_work=MOST_WORK))  # type: ignore[arg-type, unused-ignore]
    except (np.exceptions.TooHardError, OverflowError):
        return True


def _suspects(prints: Sequence[Footprint], receives: int, reduces: bool) -> list[Footprint]:
    """`prints`, without the large ones that provably race with nothing."""
    large = [p for p in prints if p.nest.row_count() > RUNS_A_COMPARISON * len(prints)]
    hulls = {p.number: p.hull() for p in prints} if large else {}

    def may_race(one: Footprint, other: Footprint) -> bool:
        written = (one.number < receives) + (other.number < receives)
        if not written or (written == 2 and reduces):
            return False
        if one is other:
            return not one.is_nested()
        return _may_share(hulls[one.number], hulls[other.number])

    clear = {p.number for p in large if not any(may_race(p, other) for other in prints)}
    return [p for p in prints if p.number not in clear]


def _stretches(prints: list[Footprint]) -> Iterator[tuple[list[Footprint], list[Offsets]]]:
    """The runs that touch each of some stretches of addresses, which cover all `prints`."""
    stack = [(0, 2**63 - 1, prints)]
    while stack:
        low, high, prints = stack.pop()
        if not (prints := [p for p in prints if p.low < high and p.high > low]):
            continue
        low, high = max(low, min(p.low for p in prints)), min(high, max(p.high for p in prints))
        room = RUNS_AT_ONCE + len(prints) if high - low > 1 else np.inf
        found = []
        for footprint in prints:
            if (starts := footprint.starts(low, high, room)) is None:
                middle = (low + high) // 2
                stack += [(middle, high, prints), (low, middle, prints)]
                break
            found.append(starts)
            room -= len(starts)
        else:
            yield prints, found


def first_race(pieces: Sequence[Strided], receives: int, reduces: bool) -> list[int] | None:
    """The numbers of two pieces that race, if any do. The first `receives` are written."""
    everything = [Footprint.of(k, piece) for k, piece in enumerate(pieces) if piece.nbytes]
    for prints, found in _stretches(_suspects(everything, receives, reduces)):
        starts, counts = np.concatenate(found), list(map(len, found))
        order = np.argsort(starts, kind="stable")
        owners = np.repeat([p.number for p in prints], counts)[order]
        ends = (starts + np.repeat([p.run for p in prints], counts))[order]
        starts, written = starts[order], owners < receives
        # A run overlaps an earlier one if it begins before the furthest end so far.
        for earlier, later in ((~written, written), (written, ~written | (not reduces))):
            reach = np.maximum.accumulate(np.where(earlier, ends, 0))
            if len(clashes := np.flatnonzero(later[1:] & (starts[1:] < reach[:-1]))):
                pair = [np.searchsorted(reach, reach[clashes[0]]), clashes[0] + 1]
                return sorted(owners[pair].tolist())
    return None


def refuse_races(sends: Sequence[Transfer], receives: Sequence[Transfer], reduces: bool) -> None:
    """Raise if a receive overlaps a send or, unless the plan `reduces`, another receive."""
    transfers = [*receives, *sends]
    if receives and (pair := first_race([t.piece for t in transfers], len(receives), reduces)):
        first, second = (transfers[k].label for k in pair)
        cure = (
            "give op= to combine them in order"
            if pair[1] < len(receives)
            else "use a plan for each step, or separate buffers"
        )
        raise Error(f"{first} overlaps {'itself' if first == second else second}: {cure}")
