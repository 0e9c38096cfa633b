"""Arrays that only their own library can touch, such as those on a GPU.

That library gathers the cells that an exchange reads into one buffer, which crosses to the host.
The exchange runs there on a stand-in, and what it wrote goes back the same way.
"""

from __future__ import annotations

import contextlib
import math
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from ..datatypes import Array, bfloat16_bits
from ..errors import Error
from ..geometry.box import Index
from ..memory.shared import private_bytes
from .directory import Ids
from .pattern import Pattern, Portion

REFUSALS = (BufferError, RuntimeError, TypeError, ValueError, NotImplementedError, AttributeError)

_dtypes: dict[tuple[type, str], np.dtype[Any]] = {}


def _library(array: Any) -> Any:
    """An array's Array API namespace. PyTorch and CuPy name none, but their modules will do."""
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    modules = (sys.modules.get(cls.__module__.partition(".")[0]) for cls in type(array).__mro__)
    return next((m for m in modules if hasattr(m, "asarray") and hasattr(m, "concat")), None)


class DeviceArray:
    """A mutable array of an Array API library. `why` is the reason that NumPy cannot view it."""

    def __init__(self, array: Any, why: Error) -> None:
        array, true_dtype = bfloat16_bits(array) or (array, None)
        self._array, self._xp, self.shape = (
            array,
            _library(array),
            tuple(getattr(array, "shape", ())),
        )
        if self._xp is None or getattr(array, "requires_grad", False):
            raise why
        nothing = (slice(0, 0),) * len(self.shape)
        try:
            array[nothing] = array[nothing]
        except REFUSALS as error:
            raise Error(f"the array cannot be changed in place: {error}") from None
        if (key := (type(array), str(array.dtype))) not in _dtypes:
            _dtypes[key] = self._on_host(self._xp.reshape(array[nothing], (0,))).dtype
        self._travels_as, self.ndim = _dtypes[key], len(self.shape)
        self.dtype = self._travels_as if true_dtype is None else true_dtype

    def _ways_to_host(self, buffer: Any) -> Iterator[Array | None]:
        """DLPack's own copy, or else a move to whichever device lends its memory."""
        devices: list[Any] = [None, "cpu"]
        with contextlib.suppress(*REFUSALS):
            devices += self._xp.__array_namespace_info__().devices()
        for device in devices:
            with contextlib.suppress(*REFUSALS):
                if device is None:
                    yield np.from_dlpack(buffer, device="cpu")
                else:
                    yield np.from_dlpack(self._xp.asarray(buffer, device=device))
        yield None

    def _on_host(self, buffer: Any) -> Array:
        if (values := next(self._ways_to_host(buffer))) is None:
            kind = type(self._array).__name__
            raise Error(f"this {kind} of {buffer.dtype} has no way to a NumPy array on the host")
        return values

    def read(self, places: Sequence[Any], into: Array) -> None:
        """Copy some boxes, or lists of rows, to the same places of a host array."""
        xp, array, parts = self._xp, self._array, []
        for where in places:
            if isinstance(where, tuple):
                parts.append(xp.reshape(array[where], (-1,)))
            else:  # as elements, since PyTorch's `take` knows no axis
                row = math.prod(self.shape[1:])
                flat = xp.asarray(
                    (row * where[:, None] + np.arange(row)).ravel(), device=array.device
                )
                parts.append(xp.take(xp.reshape(array, (-1,)), flat))
        values, done = self._on_host(xp.concat(parts)).view(self.dtype), 0
        for where in places:
            shape = into[where].shape
            into[where] = values[done : (done := done + math.prod(shape))].reshape(shape)

    def write(self, boxes: Sequence[tuple[slice, ...]], source: Array) -> None:
        """Copy some boxes from the same places of a host array."""
        xp, array, done = self._xp, self._array, 0
        packed = np.concatenate([source[box].ravel() for box in boxes])
        values = xp.asarray(packed.view(self._travels_as), device=array.device)
        for box in boxes:
            part = source[box]
            array[box] = xp.reshape(values[done : (done := done + part.size)], part.shape)


def _portable(where: tuple[slice, ...] | Ids, shape: Index) -> tuple[slice, ...] | Ids:
    """A box in slices that every library takes: rising, and one for each axis. Rows stay rows."""
    if not isinstance(where, tuple):
        return where
    spans = [range(n)[s] for n, s in zip(shape, where, strict=False)]
    rising = [span[::-1] if span.step < 0 else span for span in spans]
    boxes = [slice(span[0], span[-1] + 1, span.step) for span in rising]
    return (*boxes, *(slice(0, n) for n in shape[len(boxes) :]))


class Ferry:
    """Takes a plan's faces from device arrays to their stand-ins on the host, and back."""

    def __init__(self, pattern: Pattern) -> None:
        self._pattern = pattern
        self._stand_ins: dict[int, Array] = {}  # only the pages that are touched take memory
        self._arrays: dict[int, DeviceArray] = {}
        self._due: list[Portion] = []

    def fetch(self, arrays: Sequence[Any], *, backwards: bool, walls: bool) -> list[Array]:
        """The arrays to exchange on the host, with all in them that the exchange reads."""
        read = self._pattern.sources(walls=walls)
        self._due = self._pattern.blank or self._pattern.ghosts(walls=walls)
        if backwards:
            read = self._due = read + self._due
        self._arrays = {k: a for k, a in enumerate(arrays) if isinstance(a, DeviceArray)}
        for k, array in self._arrays.items():
            if k not in self._stand_ins:
                memory = private_bytes(math.prod(array.shape) * array.dtype.itemsize)
                self._stand_ins[k] = memory.view(array.dtype).reshape(array.shape)
            if places := [_portable(p.where, array.shape) for p in read if p.array == k]:
                array.read(places, self._stand_ins[k])
        return [self._stand_ins[k] if k in self._arrays else a for k, a in enumerate(arrays)]

    def deliver(self, direction: Index | int | None) -> None:
        """Take back the ghosts of a direction or rank, or for None all that is left."""
        due = self._due
        if isinstance(direction, tuple):
            due = [p for p in self._due if p.direction == direction]
            self._due = [p for p in self._due if p.direction != direction]
        for k, array in self._arrays.items():
            places = [_portable(p.where, array.shape) for p in due if p.array == k]
            boxes = [where for where in places if isinstance(where, tuple)]
            if rows := [where for where in places if not isinstance(where, tuple)]:
                boxes.append(self._around(k, np.concatenate(rows)))
            if boxes:
                array.write(boxes, self._stand_ins[k])
        if direction is None:
            self._arrays = {}

    def _around(self, k: int, rows: Ids) -> tuple[slice, ...]:
        """The Array API cannot assign to listed rows. This readies the box that holds them."""
        stand_in, array = self._stand_ins[k], self._arrays[k]
        box, values = _portable((slice(rows.min(), rows.max() + 1),), array.shape), stand_in[rows]
        assert isinstance(box, tuple)
        array.read([box], stand_in)
        stand_in[rows] = values
        return box
