"""Where in a grid the work lies."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from pgashalo.errors import Error
from pgashalo.geometry.box_arrays import common, intersections

from ._checks import BoxLike, Floats, Ints, amounts, corners, extents

REMEMBERED = 4  # measurements that shape an estimate
FITTING_SWEEPS = 30
PIECES_PER_BOX = 64


def _overlaps(lo: Ints, hi: Ints, cuts: Sequence[int]) -> Ints:
    """The cells that each interval shares with each slab between `cuts`."""
    return np.diff(np.clip(cuts, lo[:, None], hi[:, None]), axis=1)


class Density:
    """The cost of each cell of a grid: an array, or constant within boxes (`measured`)."""

    def __init__(self, costs: ArrayLike) -> None:
        self._cells = amounts(costs, "cell costs")
        self.shape = extents(self._cells.shape, "the array of costs")

    @staticmethod
    def measured(
        shape: Sequence[int],
        boxes: Iterable[BoxLike],
        times: ArrayLike,
        *,
        earlier: Density | None = None,
    ) -> Density:
        """The density under which each of the disjoint (lo, hi) `boxes` costs its time.

        Given the `earlier` result, it also fits the last few measurements as far as they agree
        with this one, so repeated cutting and measuring closes in on work that is concentrated.
        """
        shape = extents(shape, "the grid's shape")
        lo, hi = corners(boxes, shape)
        filled = (hi > lo).all(axis=1)
        latest = lo[filled], hi[filled], amounts(times, "times", len(lo))[filled]
        if len(intersections(*latest[:2], *latest[:2])[0]) > filled.sum():
            raise Error("the measured boxes overlap")
        if earlier is not None and earlier.shape != shape:
            raise Error(f"the earlier density has shape {earlier.shape}, not {shape}")
        history = earlier.history if isinstance(earlier, _Pieces) else []
        history = [old for old in history if not all(map(np.array_equal, old[:2], latest[:2]))]
        return _Pieces(shape, [latest, *history][:REMEMBERED])

    def costs(self, boxes: Iterable[BoxLike]) -> Floats:
        """The cost of each (lo, hi) box."""
        lo, hi = corners(boxes, self.shape)
        return np.array(
            [
                self._table(list(zip(a, b, strict=True))).sum() if (b > a).all() else 0.0
                for a, b in zip(lo, hi, strict=True)
            ]
        )

    def table(self, cuts: Sequence[Sequence[int]]) -> Floats:
        """The cost of each block between `cuts`, which rise strictly along each axis."""
        if len(cuts) != len(self.shape) or not all(
            len(axis) > 1 and axis[0] >= 0 and axis[-1] <= n and (np.diff(axis) > 0).all()
            for axis, n in zip(cuts, self.shape, strict=True)
        ):
            raise Error(f"cuts must list two or more rising planes on each axis of {self.shape}")
        return self._table(cuts)

    def _table(self, cuts: Sequence[Sequence[int]]) -> Floats:
        table = self._cells[tuple(slice(axis[0], axis[-1]) for axis in cuts)]
        for axis in sorted(range(len(cuts)), key=lambda axis: len(cuts[axis])):
            table = np.add.reduceat(table, np.subtract(cuts[axis][:-1], cuts[axis][0]), axis)
        return table


class _Pieces(Density):
    """The common refinement of measured partitions, the latest first, fitted to their times."""

    def __init__(self, shape: tuple[int, ...], history: list[tuple[Ints, Ints, Floats]]) -> None:
        self.shape, self.history = shape, history
        lo, hi, times = history[0]
        fits = [(np.arange(len(lo)), times)]
        for old_lo, old_hi, old_times in history[1:]:
            i, j, low, high = common(lo, hi, old_lo, old_hi)
            covers = (high - low).prod(axis=1).sum() == (hi - lo).prod(axis=1).sum()
            if len(i) > PIECES_PER_BOX * len(times) or not covers or not old_times.any():
                break
            lo, hi = low, high
            fits = [(box[i], wanted) for box, wanted in fits]
            fits.append((j, old_times * times.sum() / old_times.sum()))
        cells = (hi - lo).prod(axis=1, dtype=np.float64)
        cost = cells.copy()
        # Iterative proportional fitting, ending on the latest times. The floor lets work appear
        # where an earlier measurement saw none.
        for box, wanted in itertools.chain(*[fits[::-1]] * (FITTING_SWEEPS if fits[1:] else 1)):
            cost += cells * (1e-12 * cost.sum() / max(cells.sum(), 1) or 1.0)
            cost *= wanted[box] / np.bincount(box, cost)[box]
        self._lo, self._hi, self._density = lo, hi, cost / cells

    def _table(self, cuts: Sequence[Sequence[int]]) -> Floats:
        inside = np.arange(len(self._lo))
        for axis, planes in enumerate(cuts):
            lo, hi = self._lo[inside, axis], self._hi[inside, axis]
            inside = inside[(hi > planes[0]) & (lo < planes[-1])]
        shape = [len(planes) - 1 for planes in cuts]
        longest = int(np.argmax(shape))
        others = [axis for axis in range(len(cuts)) if axis != longest]
        table = np.zeros((shape[longest], math.prod(shape) // shape[longest]))
        for some in np.array_split(inside, 1 + len(inside) * max(table.shape) // 2**22):
            parts = [_overlaps(self._lo[some, k], self._hi[some, k], c) for k, c in enumerate(cuts)]
            columns = self._density[some, None]
            for axis in others:
                width = columns.shape[1] * shape[axis]
                columns = (columns[:, :, None] * parts[axis][:, None]).reshape(len(some), width)
            table += parts[longest].T @ columns
        return np.moveaxis(table.reshape([shape[k] for k in (longest, *others)]), 0, longest)
