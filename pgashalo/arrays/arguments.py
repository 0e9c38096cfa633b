"""Checks the fields and arrays that come with a call against those that a plan was made for."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..datatypes import Array, OutOfReach, host_array
from ..errors import Error
from ..geometry.box import Index
from ..geometry.layout import FieldLayout
from ..memory.shared import address_of
from .arraylike import ActsAsArray
from .devices import DeviceArray


class Slot(NamedTuple):
    """One argument of a call: the plan's own arrays for it, one for each of this rank's blocks."""

    label: str
    arrays: Sequence[Array]
    layout: FieldLayout | None = None  # on a grid
    corners: Sequence[Index] = ()  # each block's first owned cell

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self.arrays[0].dtype

    def misfit(self, own: Array, shape: Index, dtype: object) -> Error:
        """The refusal of an array that is to stand for `own`, but is not like it."""
        return Error(
            f"the array has shape {shape} and dtype {dtype}, but stands for "
            f"{self.label}, which has shape {own.shape} and dtype {own.dtype} on this rank"
        )


def blocks_of(argument: Any, count: int) -> list[Any]:
    """The arrays of an array, or of a list of them for a rank's `count` blocks."""
    listed = isinstance(argument, list | tuple) and all(hasattr(a, "shape") for a in argument)
    arrays = list(argument) if listed else [argument]
    if len(arrays) != count:
        raise Error(
            f"this rank needs {count} arrays, one a block, not {len(arrays)}"
            if count > 1
            else f"this rank has one block, so it needs an array and not a list of {len(arrays)}"
        )
    return arrays


def anywhere(array: Any) -> Array | DeviceArray:
    """A view of an array in host memory, or else the way to it through its own library."""
    try:
        return host_array(array, writable=True)
    except OutOfReach as error:
        return DeviceArray(array, error)


def refuse_repeats(arrays: Sequence[Any]) -> None:
    """One array in two places of a call would get its sums and its boundary rules twice."""
    starts = [address_of(a) for a in arrays if isinstance(a, np.ndarray) and a.size]
    if len(set(starts)) < len(starts):
        raise Error("two of the arrays begin at the same element: pass each array once")


def arrays_of(slots: Sequence[Slot], given: Sequence[Any]) -> list[Any]:
    """The arrays of a call in one list, if they are like the plan's own, which are the default."""
    if not given:
        return [array for slot in slots for array in slot.arrays]
    if len(given) != len(slots):
        raise Error(f"this Halo has {len(slots)} fields, but was given {len(given)} for them")
    found: list[Any] = []
    for slot, argument in zip(slots, given, strict=True):
        layout = None
        if isinstance(argument, ActsAsArray):
            argument.inner.require_open()
            arrays, layout = (
                blocks_of(argument.inner.arrays, len(slot.arrays)),
                argument.inner.layout,
            )
        else:
            arrays = [anywhere(array) for array in blocks_of(argument, len(slot.arrays))]
        for array, own in zip(arrays, slot.arrays, strict=True):
            if (array.shape, array.dtype) != (own.shape, own.dtype):
                raise slot.misfit(own, array.shape, array.dtype)
        if layout and slot.layout and layout != slot.layout:
            raise Error(
                f"{argument!r} has {layout.facts()}, but {slot.label} {slot.layout.facts()}"
            )
        found += arrays
    return found
