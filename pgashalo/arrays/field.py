"""Fields: a grid's arrays, with their ghosts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from ..datatypes import Array, Strided, solid_views
from ..errors import Error
from ..geometry.box import Box, Index, Widths, ghost_widths
from ..geometry.holdings import Holdings
from ..geometry.layout import FieldLayout
from ..plan.plan import move_once
from ..transport.link import Round, Transfer
from .arraylike import ActsAsArray, ArraysInner, Held

if TYPE_CHECKING:
    from .grid import Grid

Slices = tuple[slice, ...]


def transfers(
    rank: int, view: Array, label: str, direction: Index = (), array: int | None = None
) -> list[Transfer]:
    """The transfers of one view to or from `rank`. It may be of the call's `array`."""
    parts = solid_views(view) if view.dtype.names else [view]
    return [
        Transfer(rank, Strided.of(part), label, direction, array) for part in parts if part.size
    ]


def refuse_rebinding(field: object, name: str, value: Array) -> None:
    """`u.interior += 1` ends by assigning the same array, which is harmless."""
    if value is not getattr(field, name):
        raise Error(f"a field's {name} cannot be replaced: assign to {name}[...]")


def _fits(array: Array, dtype: np.dtype[Any]) -> bool:
    """Whether `array` can become `dtype` by mere rounding. Integers go by their values."""
    if array.dtype != dtype and array.dtype.kind in "iu" and dtype.kind in "iu":
        return np.iinfo(dtype).min <= int(array.min()) and int(array.max()) <= np.iinfo(dtype).max
    return np.can_cast(array.dtype, dtype, "same_kind")


def scattered(array: ArrayLike | None, shape: Index, dtype: np.dtype[Any]) -> Array:
    """The global array that was given to `scatter`, in the field's `dtype`."""
    whole = np.asarray(array)
    if array is None or whole.shape != shape:
        given = "None" if array is None else f"shape {whole.shape}"
        raise Error(f"scatter needs an array of shape {shape}, not {given}")
    if whole.size and not _fits(whole, dtype):
        raise Error(f"scatter cannot turn these {whole.dtype} values into {dtype}")
    return whole.astype(dtype, copy=False)


class Block:
    """One block of a field.

    `data` is its array, ghosts included, and `interior` the view without them. `slices` is the
    interior's place in the global array, `box` its cells, and `index` its number in the partition.
    """

    def __init__(self, layout: FieldLayout, index: int, box: Box, data: Array) -> None:
        self._layout = layout
        self._points = layout.points(box.shape)
        self.index, self.box, self.data = index, box, data
        self.interior: Array = data[layout.index([slice(0, n) for n in self._points])]
        self.slices = _global_slices(layout, box.lo, self._points)

    def regions(self, depth: Any = None) -> tuple[Slices, list[Slices]]:
        """The interior in parts, as indices into `data`: the inner box, and the boundary's slabs.

        The inner box can be updated while an exchange is in flight, since its stencil reads no
        ghost and no neighbour needs its cells. `depth`, given like `halo=`, is the boundary's
        thickness; by default it is the wider of each axis's two ghost widths.
        """
        layout = self._layout
        if depth is None:
            depth = [max(w) + s for w, s in zip(layout.halo, layout.staggered, strict=True)]
        inner = [slice(0, n) for n in self._points]
        slabs = []
        for axis, (low, high) in enumerate(ghost_widths(depth, len(inner), "depth")):
            length = self._points[axis]
            start = min(low, length)
            stop = max(start, length - high)
            for part in (slice(0, start), slice(stop, length)):
                slabs.append([*inner[:axis], part, *inner[axis + 1 :]])
            inner[axis] = slice(start, stop)
        filled = [slab for slab in slabs if all(s.start < s.stop for s in slab)]
        return layout.index(inner), [layout.index(slab) for slab in filled]


def _global_slices(layout: FieldLayout, lo: Index, points: Index) -> Slices:
    spatial = [slice(a, a + n) for a, n in zip(lo, points, strict=True)]
    return layout.with_component(spatial, slice(None))


@dataclass
class FieldInner(ArraysInner):
    """A field's place in memory."""

    layout: FieldLayout
    storing: dict[str, Any]  # the arguments of `Grid.field` that leave the shape alone

    def arguments(self) -> dict[str, Any]:
        """What `Grid.field` needs to make a field like this one, on any grid."""
        layout = self.layout
        return self.storing | {
            "halo": layout.halo,
            "dtype": layout.dtype,
            "components": layout.components,
            "component_axis": layout.component_axis or 0,
            "staggered": layout.staggered,
        }


class Field(ActsAsArray):
    """An array spread over a grid, with ghosts. `Grid.field` and `Grid.wrap` make one."""

    inner: FieldInner

    def __init__(
        self,
        grid: Grid,
        layout: FieldLayout,
        arrays: Sequence[Array],
        name: str,
        storing: dict[str, Any],
    ) -> None:
        super().__init__(grid.inner.context, grid)
        self.grid, self.name, self._layout = grid, name, layout
        self.inner = FieldInner(
            **vars(self.inner),
            layout=layout,
            label=f"field {name!r}",
            arrays=Held(arrays),
            storing=storing,
        )
        self._all_blocks = [
            Block(layout, index, box, array)
            for (index, box), array in zip(grid.inner.division.boxes.items(), arrays, strict=True)
        ]

    def __repr__(self) -> str:
        return f"<Field {self.name!r}: {self.shape} of {self.dtype}, halo {self.halo}>"

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""
        return self._layout.dtype

    @property
    def shape(self) -> Index:
        """The shape of the global array."""
        return self._layout.array_shape(self.grid.shape, ghosts=False)

    @property
    def halo(self) -> Widths:
        """The `(low, high)` ghost widths of each grid axis."""
        return self._layout.halo

    @property
    def components(self) -> int | Index | None:
        """The length of the component axis, if there is one; the lengths, if there are several."""
        return self._layout.components

    @property
    def component_axis(self) -> int | Index | None:
        """The position of the first component axis; of each, if they do not stand together."""
        return self._layout.component_axis

    @property
    def staggered(self) -> tuple[bool, ...]:
        """For each grid axis, whether the points lie on the cells' faces."""
        return self._layout.staggered

    @property
    def blocks(self) -> list[Block]:
        """This rank's blocks that have cells."""
        self._require_open()
        return [block for block in self._all_blocks if block.box.size]

    def _only_block(self) -> Block:
        if len(self._all_blocks) != 1:
            self._require_open()
            raise Error(f"this rank has {len(self._all_blocks)} blocks of the field: use .blocks")
        return self._all_blocks[0]

    @property
    def data(self) -> Array:
        """This rank's array, ghosts included."""
        return self._only_block().data

    @data.setter
    def data(self, value: Array) -> None:
        refuse_rebinding(self, "data", value)

    @property
    def interior(self) -> Array:
        """The view of `data` without the ghosts."""
        return self._only_block().interior

    @interior.setter
    def interior(self, value: Array) -> None:
        refuse_rebinding(self, "interior", value)

    @property
    def slices(self) -> Slices:
        """The place of `interior` in the global array."""
        return self._only_block().slices

    def regions(self, depth: Any = None) -> tuple[Slices, list[Slices]]:
        """The inner box and the boundary's slabs, as indices into `data`: see `Block.regions`."""
        return self._only_block().regions(depth)

    def copy(self, *, name: str | None = None) -> Field:
        """A new field with the same layout and values, ghosts included. Collective."""
        self._require_open()
        twin = self.grid.field(**self.inner.arguments(), name=name)
        for theirs, mine in zip(twin.blocks, self.blocks, strict=True):
            theirs.data[...] = mine.data
        return twin

    def _owned_views(self, other: Any) -> list[Array]:
        grid = self.grid
        if not isinstance(other, Field) or other.grid is not grid:
            raise Error(f"{self.inner.label} and {other!r} are not fields of one grid")
        layout, none = other.inner.layout, ((0, 0),) * len(grid.shape)
        if (layout.component_shape, layout.staggered) != (
            self._layout.component_shape,
            self.staggered,
        ):
            raise Error(f"{self!r} and {other!r} differ in their components or staggering")
        holdings = Holdings(grid.partition, grid.periodic, self.staggered, none)
        return [
            layout.components_last(block.data[layout.index(box.within(block.box.lo))])
            for block in other.blocks
            for box in holdings.unique(block.index, holdings.held(block.index), lambda k: -k)
        ]

    def gather(self, root: int = 0) -> Array | None:
        """The global array on rank `root`, and None on the others. Collective."""
        self._require_open()
        context, whole = self._context, None
        with context.together("gather") as facts:
            root = self._agree_on_root(facts, root)
            if context.rank == root:
                whole = np.zeros(self.shape, self.dtype)
        sends = []
        for block in self.blocks:
            owned = self._layout.index([slice(0, n) for n in self._owned_points(block.box)])
            sends += transfers(root, block.data[owned], self.inner.label)
        receives = [] if whole is None else self._parts_of(whole, owned=True)
        # Blocks that overlap are applied in the partition's order, so the last one wins.
        overlap = self.grid.procs is None
        move_once(context, Round(sends, receives, reduces=overlap, ordered=overlap), "gather")
        if whole is not None:
            for axis, wraps in enumerate(self._layout.with_component(self._wrapping, False)):
                if wraps:
                    planes = np.moveaxis(whole, axis, 0)
                    planes[-1] = planes[0]
        return whole

    def scatter(self, array: ArrayLike | None, root: int = 0) -> None:
        """Fill the interior from the global `array`, which only `root` need give. Collective."""
        self._require_open()
        context, sends = self._context, []
        with context.together("scatter") as facts:
            root = self._agree_on_root(facts, root)
            if context.rank == root:
                sends = self._parts_of(scattered(array, self.shape, self.dtype), owned=False)
        receives = [
            t for block in self.blocks for t in transfers(root, block.interior, self.inner.label)
        ]
        move_once(context, Round(sends, receives), "scatter")

    @property
    def _wrapping(self) -> list[bool]:
        """The axes whose last plane of points is the first one again."""
        return [s and p for s, p in zip(self.staggered, self.grid.periodic, strict=True)]

    def _owned_points(self, box: Box) -> Index:
        axes = zip(
            box.shape, box.hi, self.grid.shape, self.staggered, self.grid.periodic, strict=True
        )
        return tuple(n + (s and not p and hi == end) for n, hi, end, s, p in axes)

    def _parts_of(self, whole: Array, *, owned: bool) -> list[Transfer]:
        """Each block's part of the global array, with or without the planes that it shares."""
        partition, parts = self.grid.partition, []
        for index in range(len(partition)):
            box = partition.box(index)
            if box.size:
                points = self._owned_points(box) if owned else self._layout.points(box.shape)
                view = whole[_global_slices(self._layout, box.lo, points)]
                parts += transfers(partition.owner(index), view, self.inner.label)
        return parts

    def _free(self) -> None:
        self._all_blocks, self.inner.arrays = [], Held()
