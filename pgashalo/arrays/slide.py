"""The movement of data that slides along a periodic axis, by an offset that changes.

A plan is worked out once, but the rows that a target needs drift with the offset. So a plan
fetches a window of rows that serves a whole range of offsets, and the next range has the next
plan. Where a window would span the axis, one plan serves every offset.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from numbers import Real
from typing import Any

import numpy as np

from ..checks import is_sequence, seconds, whole_number
from ..datatypes import Array, host_array
from ..errors import Error
from ..geometry.box import Box, Index, with_span
from ..plan.plan import Plan, Timings
from ..runtime.context import borrowed
from ..runtime.resource import Resource
from ..transport.choice import transport_name
from .grid import Grid

WHAT = "Slide"
ORDERS = (1, 3, 5, 7)
LEAST_STRIDE = 16  # rows from one window to the next
KEPT_PLANS = 4  # an oscillating offset comes back to its windows


def lagrange(order: int, fraction: float) -> list[float]:
    """The weights of the `order + 1` rows around a point `fraction` beyond the middle-left one."""
    nodes = range(-(order // 2), order // 2 + 2)
    return [math.prod((fraction - m) / (n - m) for m in nodes if m != n) for n in nodes]


class Target:
    """An array that is filled, and the window of rows that it is interpolated from."""

    def __init__(self, box: Box, array: Array, times: int, along: int, rows: int) -> None:
        self.box, self.array, self.times = box, array, times
        self._axis = array.ndim - len(box.lo) + along
        shape = list(array.shape)
        shape[self._axis] = rows
        self.window = np.zeros(shape, array.dtype)
        self._sum, self._term = np.empty((2, *array.shape), array.dtype)

    def interpolate(self, row: int, period: int, weights: Sequence[float]) -> None:
        """Fill the array, whose first row takes the window's rows from `row` on."""
        before, length, done = (slice(None),) * self._axis, self.array.shape[self._axis], 0
        terms = [(k, weight) for k, weight in enumerate(weights) if weight]
        while done < length:
            count = min(length - done, period - row)
            part = (*before, slice(done, done + count))
            total, term = self._sum[part], self._term[part]
            for n, (k, weight) in enumerate(terms):
                rows = self.window[(*before, slice(row + k, row + k + count))]
                np.multiply(rows, weight, term if n else total)
                if n:
                    total += term
            done, row = done + count, 0
        self.array[...] = self._sum


class Slide(Resource):
    """A copy between boxes of a grid that are displaced along a periodic axis. Collective.

    `sources` holds `(corner, array)`: this rank's values for the cells from `corner` on, in one of
    its blocks or in that block's ghosts beyond an edge of the grid. `targets` holds
    `(corner, array, n)`, for any cells: at y, `exchange(offset)` gives the array the sources'
    value at y + n · offset, by Lagrange's polynomial of an odd `order`. The last axes of an
    array are the grid's, and any before them are components. An array may be source and target.
    """

    def __init__(
        self,
        grid: Grid,
        sources: Iterable[Sequence[Any]],
        targets: Iterable[Sequence[Any]],
        *,
        along: int = 1,
        order: int = 1,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        with borrowed(grid.comm) as context:
            with context.together(WHAT) as facts:
                grid.inner.require_open()
                ndim = len(grid.shape)
                facts["along"] = self._along = sliding_axis(grid, along)
                facts["order"] = self._order = whole_number(order, "order")
                if order not in ORDERS:
                    raise Error(f"order must be one of {ORDERS}, not {order}")
                facts["transport"] = self._transport = transport_name(transport)
                self._timeout = seconds(timeout)
                self._sources = [_placed(entry, ndim, target=False)[:2] for entry in sources]
                wanted = [_placed(entry, ndim, target=True) for entry in targets]
                wanted = [entry for entry in wanted if entry[1].size]
            longest = max((box.shape[along] for box, _, _ in wanted), default=0)
            furthest = max((abs(times) for _, _, times in wanted), default=0)
            longest, furthest = context.maximum([longest, furthest], WHAT)
            self._grid, self._period = grid, grid.shape[along]
            self._multiples = range(-furthest, furthest + 1)
            self._stride = max(longest, LEAST_STRIDE)
            if longest + self._stride >= self._period:
                self._stride = self._period
            self._targets = [
                Target(box, array, times, along, self._rows(box)) for box, array, times in wanted
            ]
            self._retired = Timings(0, 0.0, 0.0)
            self._plans: dict[Index, Plan] = {}
            super().__init__(context, grid)
        self._plan(tuple(0 for _ in self._multiples))

    def _rows(self, box: Box) -> int:
        return min(box.shape[self._along] + self._stride, self._period) + self._order

    def exchange(self, offset: float) -> None:
        """Fill the targets. All ranks give the same `offset`, in cells, of any size and sign."""
        self._require_open()
        if not isinstance(offset, Real) or not math.isfinite(offset):
            raise Error(f"offset must be a finite number, not {offset!r}")
        shifts = {n: divmod(n * float(offset), 1.0) for n in self._multiples}
        rows = {n: int(whole) % self._period for n, (whole, _) in shifts.items()}
        self._plan(tuple(row // self._stride for row in rows.values())).exchange()
        weights: dict[int, list[float]] = {}
        for target in self._targets:
            n = target.times
            weights[n] = weights.get(n) or lagrange(self._order, shifts[n][1])
            target.interpolate(rows[n] % self._stride, self._period, weights[n])

    def _plan(self, windows: Index) -> Plan:
        """The plan for a window of each multiple of the offset. All ranks evict alike."""
        plan = self._plans.pop(windows, None)
        if plan is None:
            if len(self._plans) == KEPT_PLANS:
                self._retire(next(iter(self._plans)))
            plan = self._new_plan(dict(zip(self._multiples, windows, strict=True)))
            plan.inner.lifetime.end_with(self.inner.lifetime)
        self._plans[windows] = plan
        return plan

    def _retire(self, windows: Index) -> None:
        plan = self._plans.pop(windows)
        self._retired = _added(self._retired, plan.timings)
        plan.close()

    def _new_plan(self, windows: dict[int, int]) -> Plan:
        grid, along = self._grid, self._along
        requests: dict[int, list[Box]] = defaultdict(list)
        receives = []
        with borrowed(grid.comm) as context:
            with context.together(f"{WHAT}.exchange") as facts:
                facts["the offset"] = f"in the windows {list(windows.values())}"
                for target in self._targets:
                    first = target.box.lo[along] + windows[target.times] * self._stride
                    first -= self._order // 2
                    window = with_span(target.box, along, first, first + self._rows(target.box))
                    for rank, cells, shift in _owners(grid, window):
                        requests[rank].append(cells)
                        receives.append((rank, cut(target.window, window, cells.shifted(shift))))
            asked = context.sparse_exchange(requests, WHAT)
            with context.together(WHAT):
                sends = [(rank, self._source(cells)) for rank in asked for cells in asked[rank]]
        return Plan(
            sends, receives, comm=grid.comm, transport=self._transport, timeout=self._timeout
        )

    def _source(self, cells: Box) -> Array:
        for box, array in self._sources:
            if box.intersection(cells) == cells:
                return cut(array, box, cells)
        raise Error(f"a target needs the cells from {cells.lo} to {cells.hi}: no source has them")

    @property
    def timings(self) -> Timings:
        """The time spent copying and waiting so far, without the interpolation."""
        return _added(self._retired, *(plan.timings for plan in self._plans.values()))

    def _free(self) -> None:
        self._sources, self._targets = [], []


def cut(array: Array, box: Box, cells: Box) -> Array:
    """Some of the cells of an array whose last axes hold `box`."""
    return array[(slice(None),) * (array.ndim - len(box.lo)) + cells.within(box.lo)]


def sliding_axis(grid: Grid, along: Any) -> int:
    """`along`, if it is a periodic axis of the grid."""
    axis = whole_number(along, "along")
    if axis >= len(grid.shape) or not grid.periodic[axis]:
        raise Error(f"along must be a periodic axis of the grid, which {axis} is not")
    return axis


def _added(*timings: Timings) -> Timings:
    return Timings(*map(sum, zip(*timings, strict=True)))


def _placed(entry: Any, ndim: int, *, target: bool) -> tuple[Box, Array, int]:
    """The cells of a source or a target, its array, and its multiple of the offset."""
    form = "target must be (corner, array, n)" if target else "source must be (corner, array)"
    if not isinstance(entry, tuple | list) or len(entry) != 2 + target:
        raise Error(f"each {form}")
    if not is_sequence(entry[0]) or len(entry[0]) != ndim:
        raise Error(f"a corner must have {ndim} entries, not {entry[0]!r}")
    lo = tuple(whole_number(x, "each entry of a corner", None) for x in entry[0])
    array = host_array(entry[1], writable=target)
    if array.ndim < ndim:
        raise Error(f"an array of shape {array.shape} lacks some of the grid's {ndim} axes")
    if array.dtype.kind not in "fc":
        raise Error(f"values of dtype {array.dtype} cannot be interpolated")
    hi = tuple(x + n for x, n in zip(lo, array.shape[-ndim:], strict=True))
    return Box(lo, hi), array, whole_number(entry[2], "n", None) if target else 0


def _owners(grid: Grid, box: Box) -> Iterator[tuple[int, Box, Index]]:
    """`box` in parts: each with its owner, wrapped into the grid, and the shift that undoes that.

    What lies beyond an edge belongs to the block at that edge.
    """
    partition = grid.partition
    for image, shift in box.images(grid.shape, grid.periodic):
        lo = [min(max(x, 0), n - 1) for x, n in zip(image.lo, grid.shape, strict=True)]
        hi = [min(max(x, 1), n) for x, n in zip(image.hi, grid.shape, strict=True)]
        found = 0
        for block in partition.overlapping((lo, hi)):
            owned = partition.box(block)
            reach = [
                (max(0, -low) * (a == 0), max(0, high - n) * (b == n))
                for low, high, a, b, n in zip(*image, *owned, grid.shape, strict=True)
            ]
            cells = image.intersection(owned.grown(reach))
            found += cells.size
            yield partition.owner(block), cells, shift
        if found != image.size:
            raise Error("a slide needs a partition whose blocks have no gaps and do not overlap")
