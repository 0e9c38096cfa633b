"""Which region each zone belongs to. Regions change a zone's cost, never its physics."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from .native import describe, ffi, lib
from .problem import Problem

DRAWS = 2**31
"""How many values a draw can take."""

MOST_REDRAWS = 2**16
"""The reference's method is kept while it expects at most so many draws for one run."""

Totals = NDArray[np.int64]


def _scaled_totals(slots: int, balance: int) -> Totals:
    """Running totals of the weights (j + 1)^balance, scaled to the range of a draw."""
    totals = np.cumsum((np.arange(1, slots + 1) / slots) ** float(balance))
    return np.asarray(np.rint(totals / totals[-1] * DRAWS), np.int64)


def weight_totals(regions: int, balance: int) -> tuple[Totals, Totals | None]:
    """The running totals that pick a slot, and any others to use just after the last slot.

    The reference takes one draw modulo the total weight, again and again until the slot differs
    from the previous one. That overflows for large weights, and never ends when the last slot has
    nearly all the weight. In those cases the same distribution is drawn from directly.
    """
    if regions == 1:
        return np.ones(1, np.int64), None
    if regions ** min(balance, 31) < DRAWS:
        totals = np.cumsum(np.arange(1, regions + 1, dtype=np.int64) ** balance)
        if totals[-1] < DRAWS and totals[-1] <= MOST_REDRAWS * totals[-2]:
            return totals, None
    return _scaled_totals(regions, balance), _scaled_totals(regions - 1, balance)


def deal_regions(problem: Problem, box: Sequence[slice], out: NDArray[np.int32]) -> None:
    """Write the regions of the zones in `box`, a slice of the mesh along z, y and x, to `out`."""
    if not out.size:
        return
    totals, rest = weight_totals(problem.regions, problem.balance)
    side = problem.edge // problem.tiles
    deal = ffi.new("lulesh_deal *", {"edge": side, "regions": problem.regions})
    deal.totals = ffi.cast("int64_t *", totals.ctypes.data)
    if rest is not None:
        deal.rest_totals = ffi.cast("int64_t *", rest.ctypes.data)

    low, high = np.array([(part.start, part.stop) for part in box]).T
    for tile in itertools.product(*map(range, low // side, (high - 1) // side + 1)):
        corner = np.array(tile) * side
        first, last = np.maximum(low, corner), np.minimum(high, corner + side)
        part = out[tuple(map(slice, first - low, last - low))]
        deal.rank = int(np.ravel_multi_index(tile, (problem.tiles,) * 3))
        lib.lulesh_deal_regions(
            deal,
            (first - corner)[::-1].tolist(),
            part.shape[::-1],
            ffi.new("lulesh_array *", describe(part)),
        )
