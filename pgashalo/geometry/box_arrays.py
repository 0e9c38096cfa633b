"""Many boxes at once: an array of low corners and one of high corners, with a row for each box."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]

FEW_PAIRS = 2**12  # comparing so many directly is faster than dividing them
PAIRS_AT_ONCE = 2**20
WORTHWHILE = 0.8  # the share of the pairs that a division may leave


def intersections(lo: Ints, hi: Ints, other_lo: Ints, other_hi: Ints) -> tuple[Ints, Ints]:
    """The pairs (i, j), in order, for which box i of one set shares cells with box j of the other.

    Space is halved until few boxes are left, so two tilings of n boxes take about n log n.
    """

    def halves(i: Ints, j: Ints, axis: int) -> list[tuple[Ints, Ints]]:
        plane = np.median(np.r_[other_lo[j, axis], other_hi[j, axis]])
        below = i[lo[i, axis] < plane], j[other_lo[j, axis] < plane]
        return [below, (i[hi[i, axis] > plane], j[other_hi[j, axis] > plane])]

    def work(parts: list[tuple[Ints, Ints]]) -> int:
        return sum(len(i) * len(j) for i, j in parts)

    def compared(i: Ints, j: Ints) -> Iterator[Ints]:
        for some in np.array_split(i, 1 + len(i) * len(j) // PAIRS_AT_ONCE):
            low, high = lo[some, None], hi[some, None]
            shared = np.minimum(high, other_hi[j]) > np.maximum(low, other_lo[j])
            a, b = np.nonzero(shared.all(axis=2))
            yield some[a] * len(other_lo) + j[b]

    found: list[Ints] = []
    stack: list[tuple[Ints, Ints]] = [(np.arange(len(lo)), np.arange(len(other_lo)))]
    while stack:
        i, j = stack.pop()
        if len(i) * len(j) > FEW_PAIRS:
            parts = min((halves(i, j, axis) for axis in range(lo.shape[1])), key=work)
            if work(parts) < WORTHWHILE * len(i) * len(j):
                stack += parts
                continue
        found += compared(i, j)
    return np.divmod(np.unique(np.concatenate(found)), max(len(other_lo), 1))


def common(lo: Ints, hi: Ints, other_lo: Ints, other_hi: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """The pairs of `intersections`, then the corners of what each pair shares."""
    i, j = intersections(lo, hi, other_lo, other_hi)
    return i, j, np.maximum(lo[i], other_lo[j]), np.minimum(hi[i], other_hi[j])


def ghost_cells(
    lo: Ints, hi: Ints, widths: Ints, shape: Sequence[int], periodic: Sequence[bool]
) -> tuple[Ints, Ints, NDArray[np.float64]]:
    """Pairs (i, j), and how many cells of box i, grown by `widths`, lie in box j or its images."""
    first, last = lo - widths, hi + widths
    boxes = np.flatnonzero((hi > lo).all(axis=1))
    low, high = first[boxes], last[boxes]
    for axis in np.flatnonzero(periodic).tolist():  # what passes an end stands at the other too
        n = shape[axis]
        length = np.minimum(high[:, axis] - low[:, axis], n)
        low[:, axis] %= n
        high[:, axis] = low[:, axis] + length
        over, back = high[:, axis] > n, n * (np.arange(len(shape)) == axis)
        boxes = np.r_[boxes, boxes[over]]
        low, high = np.r_[low, low[over] - back], np.r_[high, high[over] - back]
    part, j = intersections(low, high, lo, hi)
    i, j = np.divmod(np.unique(boxes[part] * len(lo) + j), len(lo))

    def before(planes: Ints) -> Ints:
        turns, rest = np.divmod(planes, np.array(shape))
        wrapped = turns * (hi[j] - lo[j]) + np.clip(rest, lo[j], hi[j])
        return np.where(periodic, wrapped, np.clip(planes, lo[j], hi[j]))

    return i, j, (before(last[i]) - before(first[i])).prod(axis=1, dtype=np.float64)
