"""Cutting a grid into one box for each rank, of equal cost."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pgashalo.checks import per_axis
from pgashalo.errors import Error
from pgashalo.geometry.box import Box, with_span
from pgashalo.geometry.box_arrays import common
from pgashalo.geometry.partition import Partition, rank_total

from ._checks import BoxLike, Floats, Ints, corners, count, extents, integers
from .density import Density

SURFACE_WORTH = 0.03  # the imbalance that a cut may add if that halves its area
KEEPING_WORTH = 0.03  # and if it only shifts a present cut
SWEEPS = 8
LONGEST_AXIS = 2**26  # the cuts are sought plane by plane


def _widths(density: Density, min_width: int | Sequence[int]) -> list[int]:
    if max(density.shape) > LONGEST_AXIS:
        raise Error(f"an axis of {max(density.shape)} cells is over the limit of {LONGEST_AXIS}")
    widths = per_axis(min_width, len(density.shape), "min_width")
    return [min(count(w, "min_width"), n) for w, n in zip(widths, density.shape, strict=True)]


def bisect(
    density: Density,
    parts: int,
    *,
    min_width: int | Sequence[int] = 1,
    like: Iterable[BoxLike] | None = None,
) -> list[Box]:
    """`parts` compact (lo, hi) boxes of about equal cost that tile the grid: recursive bisection.

    No box is thinner than `min_width`, so an axis with `min_width` at its extent stays whole.
    A grid that is too small for so many boxes gives as many as it can. Given the present boxes
    as `like`, it shifts their cuts where that will do, so that few cells move.
    """
    widths = _widths(density, min_width)
    room = math.prod(n // width for n, width in zip(density.shape, widths, strict=True))
    old = np.zeros((0, 2, len(widths)), np.int64)
    if like is not None:
        old = np.stack(corners(like, density.shape), axis=1)
        old = old[(old[:, 1] > old[:, 0]).all(axis=1)]
    boxes, parts = [], min(count(parts, "parts"), room)
    stack = [(Box((0,) * len(widths), density.shape), rank_total(parts, "parts"), old)]
    while stack:
        box, parts, old = stack.pop()
        if parts == 1:
            boxes.append(box)
            continue
        kept = _first_cut(old) if len(old) == parts else None
        _, axis, plane, low = min(_halvings(density, box, parts, widths, kept))
        old = old[np.argsort(old[:, 0, axis], kind="stable")] if (axis, low) == kept else old[:0]
        stack.append((with_span(box, axis, plane, box.hi[axis]), parts - low, old[low:]))
        stack.append((with_span(box, axis, box.lo[axis], plane), low, old[:low]))
    return boxes


def weighted_partition(
    weights: ArrayLike, ranks: int, *, min_width: int | Sequence[int] = 1
) -> Partition:
    """One box a rank, of about equal weight, by `bisect`. `weights` holds each cell's cost."""
    density = Density(weights)
    boxes = bisect(density, ranks, min_width=min_width)
    return Partition(density.shape, boxes, range(len(boxes)))


def _first_cut(boxes: Ints) -> tuple[int, int] | None:
    """The axis of the most even cut that passes between boxes, and how many lie below it."""
    found = []
    for axis in range(boxes.shape[2]):
        lo, hi = boxes[np.argsort(boxes[:, 0, axis]), :, axis].T
        for low in 1 + np.flatnonzero(np.maximum.accumulate(hi)[:-1] <= lo[1:]):
            found.append((abs(2 * low - len(boxes)), axis, int(low)))
    return min(found)[1:] if found else None


def _halvings(
    density: Density, box: Box, parts: int, widths: list[int], kept: tuple[int, int] | None
) -> Iterable[tuple[float, int, int, int]]:
    """Good cuts of a box: each one's score, its axis, its plane and the parts below it."""
    sides = box.shape
    room = [side // width for side, width in zip(sides, widths, strict=True)]
    for axis, (side, width) in enumerate(zip(sides, widths, strict=True)):
        if room[axis] < 2:
            continue
        cuts: list[Sequence[int]] = list(zip(*box, strict=True))
        cuts[axis] = range(box.lo[axis], box.hi[axis] + 1)
        planes = density.table(cuts).ravel()
        planes = planes + (1e-9 * planes.mean() or 1.0)  # cells that cost nothing are shared evenly
        at = np.arange(width, side - width + 1)
        below = (planes.cumsum() / planes.sum())[at - 1]
        across = math.prod(room) // room[axis]
        most = np.minimum(at // width * across, parts - 1)
        least = np.maximum(parts - (side - at) // width * across, 1)
        old = kept[1] if kept and kept[0] == axis else 0
        wanted = [np.floor(below * parts), np.ceil(below * parts), np.full(len(at), old)]
        low = np.clip(wanted, least, most)
        peak = parts * np.maximum(below / low, (1 - below) / (parts - low))
        # Large faces and lopsided splits both mean more surface.
        surface = math.log2(max(sides) / side) + 4 * np.floor(abs(low - parts / 2)) / parts
        score = peak + SURFACE_WORTH * surface - KEEPING_WORTH * (low == old)
        score[:, least > most] = np.inf
        row, best = np.unravel_index(score.argmin(), score.shape)
        plane = box.lo[axis] + int(at[best])
        yield round(float(score[row, best]), 9), axis, plane, int(low[row, best])


def cartesian_cuts(
    density: Density, procs: Sequence[int], *, min_width: int | Sequence[int] = 1
) -> list[list[int]]:
    """For each axis, `procs[axis]` + 1 planes from 0 to its extent, for blocks of even cost.

    Each axis in turn gets the cuts that make the dearest block cheapest, given those of the others.
    """
    procs = per_axis(extents(procs, "procs"), len(density.shape), "procs")
    rank_total(math.prod(procs), "procs")
    widths = _widths(density, min_width)
    for axis, (n, parts, width) in enumerate(zip(density.shape, procs, widths, strict=True)):
        if parts * width > n:
            raise Error(f"axis {axis} has {n} cells, too few for {parts} blocks of {width} or more")

    def improved(cuts: list[list[int]]) -> tuple[float, list[list[int]]]:
        peak = float(density.table(cuts).max())
        for _ in range(SWEEPS):
            before = peak
            for axis in range(len(cuts)):
                trial = [
                    *cuts[:axis],
                    _recut(density, cuts, axis, procs, widths),
                    *cuts[axis + 1 :],
                ]
                if (lower := float(density.table(trial).max())) < peak * (1 - 1e-9):
                    peak, cuts = lower, trial
            if peak == before:
                break
        return peak, cuts

    even = [[n * k // p for k in range(p + 1)] for n, p in zip(density.shape, procs, strict=True)]
    whole = [[0, n] for n in density.shape]
    projected = [_recut(density, whole, axis, procs, widths) for axis in range(len(procs))]
    first, second = improved(even), improved(projected)
    return second[1] if second[0] < first[0] * (1 - 1e-9) else first[1]


def _recut(
    density: Density, cuts: list[list[int]], axis: int, procs: Sequence[int], widths: list[int]
) -> list[int]:
    n = density.shape[axis]
    table = density.table([*cuts[:axis], range(n + 1), *cuts[axis + 1 :]])
    planes = np.moveaxis(table, axis, 0).reshape(n, -1)
    running = np.vstack([np.zeros(planes.shape[1]), planes.cumsum(axis=0)])
    low, high = 0.0, float(running[-1].max()) * (1 + 1e-9)
    best = _cuts_under(running, procs[axis], widths[axis], high)
    for _ in range(32):
        if found := _cuts_under(running, procs[axis], widths[axis], middle := (low + high) / 2):
            best, high = found, middle
        else:
            low = middle
    return best


def _cuts_under(running: Floats, parts: int, width: int, limit: float) -> list[int]:
    """Cuts that keep every column of every slab within `limit`, or none if there are none."""
    n = len(running) - 1
    plane = np.arange(n + 1)
    # earliest[p]: the first plane from which a slab may reach up to p.
    earliest = np.max([np.searchsorted(column, column - limit) for column in running.T], axis=0)
    latest = np.maximum(plane - width + 1, 0)
    reachable = [plane == 0]
    for _ in range(parts):
        counted = np.concatenate([[0], reachable[-1].cumsum()])
        reachable.append(counted[latest] > counted[earliest])
    if not reachable[-1][n]:
        return []
    cuts, total = [n], running.sum(axis=1) + plane * (1e-9 * running[-1].sum() / n or 1.0)
    for k in range(parts - 1, -1, -1):
        end = cuts[-1]
        options = plane[reachable[k] & (plane >= earliest[end]) & (plane < latest[end])]
        cuts.append(int(options[abs(total[options] - total[end] * k / (k + 1)).argmin()]))
    return cuts[::-1]


def inherit(
    boxes: Iterable[BoxLike], old_boxes: Iterable[BoxLike], old_owners: ArrayLike, ranks: int
) -> tuple[Ints, int]:
    """A different rank below `ranks` for each box, chosen so that many cells stay where they are.

    Returns those owners, and the number of cells that change rank.
    """
    (lo, hi), (old_lo, old_hi) = corners(boxes), corners(old_boxes)
    holders = integers(old_owners, "the old owners")
    if holders.shape != (len(old_lo),) or lo.shape[1] != old_lo.shape[1]:
        raise Error("the old boxes need one owner each, and as many axes as the new ones")
    if len(lo) > rank_total(ranks, "the number of ranks"):
        raise Error(f"{len(lo)} boxes cannot each have one of {ranks} ranks")
    i, j, low, high = common(lo, hi, old_lo, old_hi)
    cells = (high - low).prod(axis=1)
    owners = match(i, holders[j], cells.astype(np.float64), len(lo), ranks)
    return owners, int((hi - lo).prod(axis=1).sum() - cells[owners[i] == holders[j]].sum())


def match(part: Ints, holder: Ints, size: Floats, parts: int, ranks: int) -> Ints:
    """A different rank for each part, when `holder[k]` already has `size[k]` of `part[k]`."""
    staying = (holder >= 0) & (holder < ranks)
    pairs, which = np.unique(part[staying] * ranks + holder[staying], return_inverse=True)
    sizes = np.bincount(which, size[staying], len(pairs))
    kept = {divmod(pair, ranks): size for pair, size in zip(pairs.tolist(), sizes, strict=True)}
    owner = dict.fromkeys(range(parts), -1)
    owned: dict[int, int] = {}
    for new, rank in sorted(kept, key=lambda pair: -kept[pair]):
        if owner[new] < 0 and rank not in owned:
            owner[new], owned[rank] = rank, new
    free = (rank for rank in range(ranks) if rank not in owned)
    for new in [new for new, rank in owner.items() if rank < 0]:
        owner[new] = rank = next(free)
        owned[rank] = new
    for _ in range(SWEEPS):  # the largest overlaps first can strand a part, which swaps repair
        for (new, rank), gain in kept.items():
            if (rival := owned.get(rank)) is not None:
                mine = owner[new]
                if gain + kept.get((rival, mine), 0) > kept.get((new, mine), 0) + kept.get(
                    (rival, rank), 0
                ):
                    owner[new], owner[rival], owned[rank], owned[mine] = rank, mine, new, rival
    return np.array(list(owner.values()), dtype=np.int64)
