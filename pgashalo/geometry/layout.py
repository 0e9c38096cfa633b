"""How a field lies in memory: its ghosts, components and padding. Nothing here needs MPI."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np

from ..checks import flags_per_axis, per_axis, whole_number
from ..datatypes import Array
from ..errors import Error
from .box import Box, Index, Widths, ghost_widths

T = TypeVar("T")

PAGE = 4096


@dataclass(frozen=True)
class FieldLayout:
    """What all ranks must agree on about a field."""

    dtype: np.dtype[Any]
    halo: Widths
    staggered: tuple[bool, ...]
    components: int | None
    component_axis: int | None

    @classmethod
    def parse(
        cls, ndim: int, dtype: np.dtype[Any], halo: Any, staggered: Any, components: Any, axis: Any
    ) -> FieldLayout:
        """The layout that a user's arguments describe."""
        axis = whole_number(axis, "component_axis", None)
        if not -ndim - 1 <= axis <= ndim:
            raise Error(f"component_axis must lie between {-ndim - 1} and {ndim}, not {axis}")
        return cls(
            dtype,
            ghost_widths(halo, ndim),
            flags_per_axis(staggered, ndim, "staggered"),
            None if components is None else whole_number(components, "components", 1),
            None if components is None else axis % (ndim + 1),
        )

    def facts(self) -> dict[str, Any]:
        """The layout under the names that messages use."""
        return {
            "dtype": self.dtype,
            "the halo widths": self.halo,
            "staggered": self.staggered,
            "components": self.components,
            "component_axis": self.component_axis,
        }

    def with_component(self, spatial: Sequence[T], component: T) -> tuple[T, ...]:
        """One entry for each array axis, from one for each grid axis."""
        if self.component_axis is None:
            return tuple(spatial)
        return (*spatial[: self.component_axis], component, *spatial[self.component_axis :])

    def points(self, cells: Index) -> Index:
        """The interior points along each grid axis, for a block of so many cells."""
        return tuple(n and n + extra for n, extra in zip(cells, self.staggered, strict=True))

    def array_shape(self, cells: Index, *, ghosts: bool = True) -> Index:
        """The shape of a block's array."""
        sizes = [n + sum(w) * ghosts for n, w in zip(self.points(cells), self.halo, strict=True)]
        return self.with_component(sizes, self.components or 0)

    def index(self, spans: Sequence[slice], components: slice | None = None) -> tuple[slice, ...]:
        """An index into a block's array, from slices that count from its first owned cell."""
        moved = [
            slice(s.start + w[0], s.stop + w[0]) for s, w in zip(spans, self.halo, strict=True)
        ]
        return self.with_component(moved, components or slice(None))


class Storage:
    """Where the arrays of a rank's blocks lie in one allocation of `nbytes`."""

    def __init__(self, layout: FieldLayout, boxes: Sequence[Box], align: Any, padding: Any) -> None:
        self._dtype, itemsize = layout.dtype, layout.dtype.itemsize
        ndim = len(layout.with_component(layout.halo, (0, 0)))
        extra = [
            whole_number(n, "each entry of padding") for n in per_axis(padding, ndim, "padding")
        ]
        unit = itemsize if align is None else whole_number(align, "align", 1)
        if align is not None and (PAGE % unit or unit % itemsize):
            raise Error(
                f"align must be a power of two up to {PAGE} that holds whole elements "
                f"of {itemsize} bytes, not {align}"
            )
        lead = -layout.with_component(layout.halo, (0, 0))[-1][0] * itemsize % unit
        self.nbytes = 0
        self._arrays = []
        for box in boxes:
            shape = layout.array_shape(box.shape)
            padded = [n + more for n, more in zip(shape, extra, strict=True)]
            padded[-1] += -padded[-1] % (unit // itemsize)
            start = self.nbytes + -self.nbytes % max(128, 0 if align is None else unit) + lead
            self.nbytes = start + math.prod(padded) * itemsize
            self._arrays.append((slice(start, self.nbytes), padded, shape))

    def arrays(self, memory: Array) -> list[Array]:
        """The blocks' arrays, as views of the bytes `memory`."""
        return [
            memory[where].view(self._dtype).reshape(padded)[tuple(map(slice, shape))]
            for where, padded, shape in self._arrays
        ]
