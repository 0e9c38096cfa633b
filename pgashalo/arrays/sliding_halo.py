"""Ghosts beyond planes at which a grid slides: shearing boxes and Lees-Edwards planes."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ..checks import is_sequence, whole_number
from ..datatypes import Array
from ..errors import Error
from ..geometry.box import Box, with_span
from ..plan.plan import Timings
from ..runtime.resource import Resource
from .field import Block, Field
from .slide import Slide, cut, sliding_axis


class View(NamedTuple):
    """Layers of a block's array that a part of it sees across some planes."""

    cells: Box
    stored: Array  # in the field
    seen: Array  # the same array, if no other part reads these layers
    crossed: int  # the planes on the way from the layers up to the part; negative for down


class SlidingHalo(Resource):
    """What a field's cells see across planes at which the grid slides. Collective.

    Each of the `planes` lies across `axis`, just below the layer of that index; 0 is the periodic
    edge, as in a shearing box. The side above a plane is displaced along the axis `along`, so from
    there the cell at y sees the values at y + offset below, and from below those at y − offset.
    They are interpolated by Lagrange's polynomial of an odd `order`, as deep as the field's halo.

    `parts` holds this rank's blocks as boxes of the grid, cut at the planes.
    """

    def __init__(
        self,
        field: Field,
        planes: int | Sequence[int] = 0,
        *,
        axis: int = 0,
        along: int = 1,
        order: int = 1,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        if not isinstance(field, Field):
            raise Error(f"SlidingHalo takes a field of a grid, not {type(field).__name__}")
        self.field, grid = field, field.grid
        self.parts: list[Box] = []
        self._views: dict[Box, list[View]] = {}
        with field.inner.context.together("SlidingHalo") as facts:
            field.inner.require_open()
            facts["the field"] = field.inner.number
            facts["axis"] = self._axis = whole_number(axis, "axis")
            if axis >= len(grid.shape) or axis == sliding_axis(grid, along):
                raise Error(f"axis must be an axis of the grid other than along, not {axis}")
            if field.staggered[axis]:
                raise Error(
                    f"field {field.name!r} is staggered on axis {axis}, so both sides of a plane "
                    "would own the points on it"
                )
            facts["planes"] = self._planes = self._checked(planes)
            sources = [self._add(block) for block in field.blocks]
        views = self._all = [view for views in self._views.values() for view in views]
        targets = [(view.cells.lo, view.seen, view.crossed) for view in views]
        self._slide = Slide(
            grid, sources, targets, along=along, order=order, transport=transport, timeout=timeout
        )
        super().__init__(field.inner.context, field)
        self._slide.inner.lifetime.end_with(self.inner.lifetime)

    def _checked(self, planes: Any) -> list[int]:
        grid = self.field.grid
        first, length = 0 if grid.periodic[self._axis] else 1, grid.shape[self._axis]
        given = planes if is_sequence(planes) else [planes]
        layers = sorted(whole_number(plane, "each plane", None) for plane in given)
        if len(set(layers)) < len(layers) or not all(first <= x < length for x in layers):
            edge = "; the edge is a plane only on a periodic axis" * first
            raise Error(
                f"planes must differ and lie from {first} to {length - 1}{edge}: {planes!r}"
            )
        return layers

    def _below(self, layer: int) -> int:
        """The number of planes below a layer, counting on through the periodic images."""
        grid, turns = self.field.grid, 0
        if grid.periodic[self._axis]:
            turns, layer = divmod(layer, grid.shape[self._axis])
        return turns * len(self._planes) + bisect.bisect_right(self._planes, layer)

    def _runs(self, start: int, stop: int) -> Iterator[tuple[int, int]]:
        """A range of layers, cut at the planes."""
        for _, run in itertools.groupby(range(start, stop), self._below):
            layers = list(run)
            yield layers[0], layers[-1] + 1

    def _add(self, block: Block) -> tuple[tuple[int, ...], Array]:
        """Find a block's parts and what they see, and return the block as a source."""
        field, axis = self.field, self._axis
        layout = field.inner.layout
        data = block.data.transpose(layout.component_axes + layout.grid_axes)
        widths = [(lo, hi + s) for (lo, hi), s in zip(field.halo, field.staggered, strict=True)]
        whole, (low, high) = block.box.grown(widths), widths[axis]
        bottom, top = block.box.lo[axis], block.box.hi[axis]
        for start, stop in self._runs(bottom, top):
            self.parts.append(part := with_span(block.box, axis, start, stop))
            self._views[part] = []
            for a, b in self._runs(start - low, stop + high):
                if crossed := self._below(start) - self._below(a):
                    cells = with_span(whole, axis, a, b)
                    stored = cut(data, whole, cells)
                    outermost = start == bottom if crossed > 0 else stop == top
                    seen = stored if outermost else np.zeros(stored.shape, stored.dtype)
                    self._views[part].append(View(cells, stored, seen, crossed))

        grid = field.grid
        beyond_edges = [
            (0, 0) if wraps else (lo * (a == 0), hi * (b == n))
            for (lo, hi), a, b, n, wraps in zip(
                widths, *block.box, grid.shape, grid.periodic, strict=True
            )
        ]
        source = block.box.grown(beyond_edges)
        return source.lo, cut(data, whole, source)

    def exchange(self, offset: float, jump: ArrayLike = 0.0) -> None:
        """Fill the ghosts beyond planes. It follows the field's `Halo`, which leaves them unslid.

        All ranks give the same `offset`, in cells. Seen from below a plane, values gain `jump`,
        and from above they lose it: for a velocity, that of the upper side. It is a number, or
        one for each component.
        """
        self._require_open()
        step = np.asarray(jump)
        if step.dtype.kind not in "iufc" or step.shape not in (
            (),
            self.field.inner.layout.component_shape,
        ):
            raise Error(f"jump must be a number, or one for each component, not {jump!r}")
        self._slide.exchange(offset)
        for component in map(tuple, np.argwhere(step)):
            for view in self._all:
                values = view.seen[component]
                values -= view.crossed * step[component]

    @contextmanager
    def seen_from(self, part: Box) -> Iterator[None]:
        """For a while, make the layers around one of the `parts` what that part sees.

        Where a plane cuts a block, those layers are the next part's cells. They come back at the
        end, and what was written to them meanwhile is lost.
        """
        self._require_open()
        if part not in self._views:
            raise Error(f"{part!r} is not one of this rank's parts")
        borrowed = [view for view in self._views[part] if view.seen is not view.stored]
        kept = [view.stored.copy() for view in borrowed]
        for view in borrowed:
            view.stored[...] = view.seen
        try:
            yield
        finally:
            for view, values in zip(borrowed, kept, strict=True):
                view.stored[...] = values

    @property
    def timings(self) -> Timings:
        """The time spent copying and waiting so far, without the interpolation."""
        return self._slide.timings

    def _free(self) -> None:
        self._views, self._all = {}, []
