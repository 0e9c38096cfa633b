"""Array types and argument checks that the placement modules share."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pgashalo.checks import whole_number
from pgashalo.errors import Error

MOST_AXES = 16

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
BoxLike = Sequence[Sequence[int]]


def count(value: Any, what: str) -> int:
    """`value` as a positive integer."""
    return whole_number(value, what, 1)


def extents(values: Iterable[int], what: str) -> tuple[int, ...]:
    """`values` as a shape: one or more positive integers."""
    if not isinstance(values, Iterable) or not (listed := tuple(values)):
        raise Error(f"{what} needs one positive integer for each axis, not {values!r}")
    if len(listed) > MOST_AXES:
        raise Error(f"{what} has {len(listed)} axes, but at most {MOST_AXES} are possible")
    return tuple(count(value, f"each extent of {what}") for value in listed)


def amounts(values: ArrayLike, what: str, length: int | None = None) -> Floats:
    """`values` as finite, non-negative floats; with `length`, that many (or one for all)."""
    try:
        array = np.array(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise Error(f"{what} must be numbers: {error}") from None
    if length is not None and array.shape not in ((), (length,)):
        raise Error(f"{what} must have {length} entries, not shape {array.shape}")
    if (bad := ~np.isfinite(array) | (array < 0)).any():
        raise Error(f"{what} must be finite and not negative, but one is {array[bad][0]}")
    return array if length is None else np.broadcast_to(array, length).copy()


def integers(values: ArrayLike, what: str) -> Ints:
    """`values` as an array of integers."""
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise Error(f"{what} must be an array of integers: {error}") from None
    if array.size and array.dtype.kind not in "iu":
        raise Error(f"{what} must be integers, not {array.dtype}")
    return array.astype(np.int64)


def indices(values: ArrayLike, limit: int, what: str) -> Ints:
    """`values` as integers from 0 to `limit` - 1."""
    array = integers(values, what)
    if (bad := (array < 0) | (array >= limit)).any():
        raise Error(f"{what} must lie between 0 and {limit - 1}, but one is {array[bad][0]}")
    return array


def corners(boxes: Iterable[BoxLike], shape: Sequence[int] | None = None) -> tuple[Ints, Ints]:
    """The low and the high corners of (lo, hi) boxes, a row for each."""
    array = integers(list(boxes), "boxes")
    if array.ndim != 3 or array.shape[1] != 2 or (shape and array.shape[2] != len(shape)):
        raise Error("boxes must be one or more (lo, hi) pairs, each with an integer for each axis")
    lo, hi = array[:, 0], array[:, 1]
    if (bad := ((lo < 0) | (hi < lo) | (hi > (shape or hi))).any(axis=1)).any():
        first = int(bad.argmax())
        raise Error(f"box {first}, {lo[first]} to {hi[first]}, is reversed or outside the grid")
    return lo, hi


def ranks_within(groups: Ints) -> Ints:
    """For each entry, how many earlier entries have the same value."""
    order = np.argsort(groups, kind="stable")
    ordered = groups[order]
    result = np.empty_like(order)
    result[order] = np.arange(len(order)) - np.searchsorted(ordered, ordered)
    return result
