"""This rank's block of the lattice, and arrays on it in the form that the kernels take."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

import pgashalo as ph
from ludwig_lb._native import ffi, lib

LANES: int = lib.LB_WIDEST  # rows are padded to whole vectors of this many sites
CACHE_WAY = 512  # doubles: addresses this far apart compete for a set of the first-level cache
SLAB_SITES = 1 << 15  # temporary arrays cover about this many sites

Made = TypeVar("Made", bound="ph.Field | ph.Grid | ph.Mesh")
Exchange = TypeVar("Exchange", bound="ph.Halo | ph.Slide | ph.SlidingHalo")


class Sites:
    """An array over a block: `data[component, x, y, z]`, with `depth` ghost layers on each axis."""

    def __init__(self, data: NDArray[Any], depth: Sequence[int], flat: bool) -> None:
        self.data = data
        self.depth = tuple(depth)
        self.interior = self.shifted((0, 0, 0))
        self._flat = flat
        self.c = self.placed_at((0, 0, 0))

    def shifted(self, c: Sequence[int] | NDArray[np.int64]) -> NDArray[Any]:
        """The values at x + c for every owned site x. Without ghosts, an axis is one site long."""
        spans = [
            slice(d + step, n - d + step) if d else slice(None)
            for n, d, step in zip(self.data.shape[1:], self.depth, c, strict=True)
        ]
        return self.data[(slice(None), *spans)]

    def placed_at(self, site: Sequence[int]) -> Any:
        """The `lb_array` in which the first owned site of this array is that site of the block."""
        size = self.data.itemsize
        component, *step = (stride // size for stride in self.data.strides)
        first = sum((d - x) * s for d, x, s in zip(self.depth, site, step, strict=True))
        return {
            "at": ffi.cast("void *", self.data.ctypes.data + first * size),
            "row": [0, step[0]] if self._flat else step[:2],
            "step": [*step[:2], 0] if self._flat else step,
            "component": component,
        }

    def part(self, first: int, count: int = 1) -> "Sites":
        """Some of the components."""
        return Sites(self.data[first : first + count], self.depth, self._flat)

    @cached_property
    def pointer(self) -> Any:
        """`c`, for a kernel that takes it as an argument."""
        return ffi.new("lb_array *", self.c)


class Block:
    """The sites that this rank owns, which may be none, and the exchanges made on them."""

    def __init__(self, grid: ph.Grid, transport: str | None, *, flat: bool) -> None:
        self.grid = grid
        self.transport = transport
        self.flat = flat  # a periodic lattice one site deep: rows lie along y, and z has no ghosts
        self.shape = tuple(grid.local_shape)
        self.origin = tuple(span.start for span in grid.slices)
        self.empty = 0 in self.shape
        self.kernels = lib.lb_kernels_in_use()
        self.threads = ph.kernel_threads()
        self.halos: list[ph.Halo | ph.Slide | ph.SlidingHalo] = []
        self._made: list[ph.Field | ph.Grid | ph.Mesh] = []

    def depth(self, layers: int) -> tuple[int, int, int]:
        """The ghost layers on each axis of an array that needs `layers` of them."""
        return layers, layers, 0 if self.flat else layers

    def touches(self, axis: int, side: int) -> bool:
        """Whether the block reaches the lattice's lower (`side` −1) or upper (+1) edge."""
        edge = self.grid.shape[axis] - self.shape[axis] if side > 0 else 0
        return not self.empty and self.origin[axis] == edge

    def coordinates(self, x: slice = slice(None)) -> list[NDArray[np.int64]]:
        """Ludwig's coordinates, from 1, of the planes `x`: three arrays that broadcast."""
        axes = [np.arange(o + 1, o + n + 1) for o, n in zip(self.origin, self.shape, strict=True)]
        return list(np.ix_(axes[0][x], axes[1], axes[2]))

    def slabs(self, x: slice = slice(None)) -> Iterator[slice]:
        """The planes `x`, a few at a time."""
        if not self.empty:
            start, stop, _ = x.indices(self.shape[0])
            planes = max(1, SLAB_SITES // (self.shape[1] * self.shape[2]))
            yield from (slice(i, min(i + planes, stop)) for i in range(start, stop, planes))

    def ranges(self, *index: slice) -> list[range]:
        """The sites on each axis that an index into the block chooses."""
        spans = (*index, *[slice(None)] * (3 - len(index)))
        return [range(n)[span] for span, n in zip(spans, self.shape, strict=True)]

    def box(self, *index: slice, grown: int = 0) -> Any:
        """The `lb_box` of a part of the block, with `grown` layers of ghosts."""
        if self.empty:
            return ffi.new("lb_box *")
        spans = zip(self.ranges(*index), self.depth(grown), strict=True)
        ranges = [(span.start - d, span.stop + d) for span, d in spans]
        lo, hi = zip(*([(0, 1), *ranges[:2]] if self.flat else ranges), strict=True)
        return ffi.new("lb_box *", [lo, hi, self.threads])

    def private(
        self,
        components: int,
        layers: int = 0,
        dtype: DTypeLike = np.float64,
        shape: Sequence[int] | None = None,
    ) -> Sites:
        """A zeroed array that is never exchanged, over the block or some other `shape`."""
        depth = self.depth(layers)
        nx, ny, nz = (n + 2 * d for n, d in zip(shape or self.shape, depth, strict=True))
        rows, length = (1, ny) if self.flat else (ny, nz)
        pitch = -(-length // LANES) * LANES + LANES
        padded = (nx, components, rows + _spreading(rows, pitch), pitch)
        data = aligned_zeros(math.prod(padded), dtype, layers).reshape(padded)[:, :, :rows, :length]
        data = data.swapaxes(2, 3) if self.flat else data
        return Sites(data.swapaxes(0, 1), depth, self.flat)

    def scratch(self, components: int, *index: slice) -> tuple[NDArray[np.float64], list[Any]]:
        """Zeros for a part of the block, and an `lb_array` that starts at each component."""
        ranges = self.ranges(*index)
        sites = self.private(components, shape=[len(span) for span in ranges])
        first = sites.placed_at([span.start for span in ranges])
        starts = (
            ffi.cast("double *", first["at"]) + n * first["component"] for n in range(components)
        )
        return sites.interior, [{**first, "at": start} for start in starts]

    def shared(
        self, name: str, components: int, layers: int, dtype: DTypeLike = np.float64
    ) -> tuple[Sites, ph.Field]:
        """A zeroed array whose ghosts can be exchanged, and its field. Collective."""
        ny, nz = (n + 2 * layers for n in self.shape[1:])
        lanes = lanes_of(dtype)
        options: dict[str, Any] = {"padding": (0, 0, lanes, 0)}
        if not self.flat:
            spare = lanes if layers > 1 else -self.shape[2] % lanes
            pitch = -(-(nz + spare) // lanes) * LANES  # as so many doubles
            options = {"padding": (0, 0, _spreading(ny, pitch), spare), "align": LANES * 8}
        field = self.grid.field(
            halo=self.depth(layers),
            dtype=dtype,
            components=components,
            component_axis=1,
            name=name,
            **options,
        )
        return Sites(field.data.swapaxes(0, 1), self.depth(layers), self.flat), self.keep(field)

    def face(self, name: str, axis: int, side: int, components: int) -> tuple[Sites, ph.Halo]:
        """An array over the lattice's first or last layer on `axis`, and its halo. Collective."""
        grid, partition = self.grid, self.grid.partition

        def flattened(values: Sequence[int], to: int) -> tuple[int, ...]:
            return tuple(to if a == axis else value for a, value in enumerate(values))

        layer = grid.shape[axis] - 1 if side > 0 else 0
        within = (flattened((0, 0, 0), layer), flattened(grid.shape, layer + 1))
        blocks = list(partition.overlapping(within))
        boxes = [(flattened(lo, 0), flattened(hi, 1)) for lo, hi in map(partition.box, blocks)]
        shape = flattened(grid.shape, 1)
        plane = ph.Grid(
            shape,
            periodic=grid.periodic,
            comm=grid.comm,
            partition=ph.Partition(shape, boxes, [partition.owner(i) for i in blocks]),
        )
        self.keep(plane)
        depth = flattened(self.depth(1), 0)
        field = plane.field(halo=depth, components=components, name=name)
        return Sites(field.data, depth, self.flat), self.halo(field, stencil="star")

    def halo(self, *fields: ph.Field | ph.MeshField, **options: Any) -> ph.Halo:
        """An exchange on the simulation's transport, counted in its halo time. Collective."""
        return self.adopt(ph.Halo(*fields, transport=self.transport, **options))

    def keep(self, made: Made) -> Made:
        """Close something with the block."""
        self._made.append(made)
        return made

    def adopt(self, exchange: Exchange) -> Exchange:
        """Count an exchange in the halo time, and close it with the block."""
        self.halos.append(exchange)
        return exchange

    def total(self, values: ArrayLike) -> NDArray[np.float64]:
        """Collective: the sum of some numbers over the ranks."""
        mine = np.array(values, np.float64)
        whole = np.empty_like(mine)
        self.grid.comm.Allreduce(mine, whole)
        return whole

    def largest(self, values: ArrayLike) -> NDArray[np.float64]:
        """Collective: the maximum of some numbers over the ranks."""
        from mpi4py import MPI

        whole = np.array(values, np.float64)
        self.grid.comm.Allreduce(MPI.IN_PLACE, whole, MPI.MAX)
        return whole

    @staticmethod
    def exact(c_sum: Any) -> float:
        """The value of an `lb_sum`."""
        return float(sum(reversed(list(c_sum.part))))

    def exact_total(self, c_sums: Any) -> list[float]:
        """Collective: the values of some `lb_sum` over the ranks, alike on every partition."""
        parts = self.total([list(c_sum.part) for c_sum in c_sums])
        return [float(sum(reversed(row))) for row in parts.tolist()]

    def close(self) -> None:
        """Release the exchanges and the fields. Collective."""
        for made in (*self.halos, *self._made):
            made.close()


def lanes_of(dtype: DTypeLike) -> int:
    """The most sites in a vector of this type."""
    return int(lib.LB_WIDEST_SINGLE) if np.dtype(dtype) == np.float32 else LANES


def aligned_zeros(count: int, dtype: DTypeLike, first: int = 0) -> NDArray[Any]:
    """Zeros, of which the one at `first` begins a vector."""
    lanes = lanes_of(dtype)
    memory = np.zeros(count + lanes, dtype)
    skip = -(memory.ctypes.data // memory.itemsize + first) % lanes
    return memory[skip : skip + count]


def layer(axis: int, side: int) -> tuple[slice, ...]:
    """The index of the first (`side` −1) or last (+1) layer of a block's sites on `axis`."""
    edge = slice(-1, None) if side > 0 else slice(0, 1)
    return tuple(edge if a == axis else slice(None) for a in range(3))


def addresses(values: NDArray[Any], where: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Where the chosen elements of a view lie in memory."""
    offsets = sum(i * stride for i, stride in zip(np.nonzero(where), values.strides, strict=True))
    return np.asarray(values.ctypes.data + offsets, np.intp)


def _spreading(rows: int, pitch: int) -> int:
    """Rows to add to a plane, so that a site's components fall into different cache sets."""

    def crowding(extra: int) -> int:
        lines = np.arange(19) * (rows + extra) * pitch % CACHE_WAY // 16
        return int(np.bincount(lines).max())

    return min(range(1 + min(3, rows // 16)), key=lambda extra: max(crowding(extra), 2))
