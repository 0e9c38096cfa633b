"""How a field lies in memory: its ghosts, components and padding. Nothing here needs MPI."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..checks import flags_per_axis, is_sequence, one_of, per_axis, whole_number
from ..datatypes import Array
from ..errors import Error
from .box import Box, Index, Widths, ghost_widths

T = TypeVar("T")

PAGE = 4096
MOST_AXES = 32  # as in NumPy 1


def _positions(axis: Any, count: int, ndim: int) -> Index:
    """Where `count` component axes stand among the axes of an array on a grid of `ndim`."""
    if not is_sequence(axis):
        axis = whole_number(axis, "component_axis", None)
        if not -ndim - 1 <= axis <= ndim:
            raise Error(f"component_axis must lie between {-ndim - 1} and {ndim}, not {axis}")
        return tuple(axis % (ndim + 1) + k for k in range(count))
    total = ndim + count
    given = [whole_number(a, "each entry of component_axis", None) for a in axis]
    positions = tuple(a % total for a in given if -total <= a < total)
    if not len(positions) == len(given) == count or list(positions) != sorted(set(positions)):
        raise Error(
            f"component_axis must name {count} of the array's {total} axes, in rising order, "
            f"not {axis!r}"
        )
    return positions


@dataclass(frozen=True)
class FieldLayout:
    """What all ranks must agree on about a field."""

    dtype: np.dtype[Any]
    halo: Widths
    staggered: tuple[bool, ...]
    component_shape: Index
    component_axes: Index  # their positions in the array

    @classmethod
    def parse(
        cls, ndim: int, dtype: np.dtype[Any], halo: Any, staggered: Any, components: Any, axis: Any
    ) -> FieldLayout:
        """The layout that a user's arguments describe."""
        listed = (
            () if components is None else components if is_sequence(components) else [components]
        )
        if len(listed) > MOST_AXES - ndim:
            raise Error(f"an array has at most {MOST_AXES} axes, so {components!r} are too many")
        return cls(
            dtype,
            ghost_widths(halo, ndim),
            flags_per_axis(staggered, ndim, "staggered"),
            tuple(whole_number(n, "components", 1) for n in listed),
            _positions(axis, len(listed), ndim),
        )

    @classmethod
    def of(cls, array: Array, ndim: int, halo: Any, staggered: Any, axis: Any) -> FieldLayout:
        """The layout of an array whose axes beyond the grid's `ndim` hold components."""
        positions = _positions(axis, max(0, array.ndim - ndim), ndim)
        return cls.parse(
            ndim, array.dtype, halo, staggered, [array.shape[k] for k in positions], axis
        )

    @property
    def components(self) -> int | Index | None:
        """The length of the component axis, or the lengths of several."""
        shape = self.component_shape
        return shape[0] if len(shape) == 1 else shape or None

    @property
    def component_axis(self) -> int | Index | None:
        """The position of the first component axis if the others follow it, or else of each."""
        axes = self.component_axes
        return None if not axes else axes[0] if axes[-1] - axes[0] < len(axes) else axes

    @property
    def grid_axes(self) -> Index:
        """The position in the array of each axis of the grid."""
        total = len(self.halo) + len(self.component_axes)
        return tuple(k for k in range(total) if k not in self.component_axes)

    def facts(self) -> dict[str, Any]:
        """The layout under the names that messages use."""
        return {
            "dtype": self.dtype,
            "the halo widths": self.halo,
            "staggered": self.staggered,
            "components": self.components,
            "component_axis": self.component_axis,
        }

    def interleaved(self, spatial: Sequence[T], components: Sequence[T]) -> tuple[T, ...]:
        """One entry for each array axis, from those of the grid's axes and of the components'."""
        entries = list(spatial)
        for position, entry in zip(self.component_axes, components, strict=True):
            entries.insert(position, entry)
        return tuple(entries)

    def with_component(self, spatial: Sequence[T], component: T) -> tuple[T, ...]:
        """The same, with one entry for all the component axes."""
        return self.interleaved(spatial, [component] * len(self.component_axes))

    def components_last(self, view: Array) -> Array:
        """A view of a block's array, or of a part, with the grid's axes first."""
        return view.transpose(self.grid_axes + self.component_axes)

    def points(self, cells: Index) -> Index:
        """The interior points along each grid axis, for a block of so many cells."""
        return tuple(n and n + extra for n, extra in zip(cells, self.staggered, strict=True))

    def array_shape(self, cells: Index, *, ghosts: bool = True) -> Index:
        """The shape of a block's array."""
        sizes = [n + sum(w) * ghosts for n, w in zip(self.points(cells), self.halo, strict=True)]
        return self.interleaved(sizes, self.component_shape)

    def index(self, spans: Sequence[slice], components: slice | None = None) -> tuple[slice, ...]:
        """An index into a block's array, from slices that count from its first owned cell."""
        moved = [
            slice(s.start + w[0], s.stop + w[0]) for s, w in zip(spans, self.halo, strict=True)
        ]
        return self.with_component(moved, components or slice(None))


class Storage:
    """Where the arrays of a rank's blocks lie in one allocation of `nbytes`."""

    def __init__(
        self, layout: FieldLayout, boxes: Sequence[Box], align: Any, padding: Any, order: Any = "C"
    ) -> None:
        self._dtype, itemsize = layout.dtype, layout.dtype.itemsize
        self._order = one_of(order, ("C", "F"), "order")
        fastest = -1 if order == "C" else 0
        widths = layout.with_component(layout.halo, (0, 0))
        extra = [
            whole_number(n, "each entry of padding")
            for n in per_axis(padding, len(widths), "padding")
        ]
        unit = itemsize if align is None else whole_number(align, "align", 1)
        if align is not None and (PAGE % unit or unit % itemsize):
            raise Error(
                f"align must be a power of two up to {PAGE} that holds whole elements "
                f"of {itemsize} bytes, not {align}"
            )
        lead = -widths[fastest][0] * itemsize % unit
        self.nbytes = 0
        self._arrays = []
        for box in boxes:
            shape = layout.array_shape(box.shape)
            padded = [n + more for n, more in zip(shape, extra, strict=True)]
            padded[fastest] += -padded[fastest] % (unit // itemsize)
            start = self.nbytes + -self.nbytes % max(128, 0 if align is None else unit) + lead
            self.nbytes = start + math.prod(padded) * itemsize
            self._arrays.append((slice(start, self.nbytes), padded, shape))

    def arrays(self, memory: Array) -> list[Array]:
        """The blocks' arrays, as views of the bytes `memory`."""
        order: Any = self._order
        return [
            memory[where].view(self._dtype).reshape(padded, order=order)[tuple(map(slice, shape))]
            for where, padded, shape in self._arrays
        ]
