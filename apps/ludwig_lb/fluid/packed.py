"""Populations that are stored for the fluid sites alone. csrc/packed.h sweeps them."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph
from ludwig_lb._native import ffi, lib
from ludwig_lb.config import Config
from ludwig_lb.fluid.block import Block, Sites, aligned_zeros
from ludwig_lb.fluid.d3q19 import Array, C, Q, W, opposite
from ludwig_lb.fluid.solids import Solids

TILE: int = lib.LB_TILE
MOST_POROSITY = 0.45  # beyond this, a whole lattice is faster
MOST_SLOTS = 1 << 32  # on a rank: their offsets are uint32
PAGE, SPREAD = 4096, 27 * 64  # bytes: components lie so far apart in a page, and share no cache set
REMOTE = -1  # the number of another rank's site

Indices = NDArray[np.int64]


def may_pack(config: Config) -> bool:
    """Whether the run has a porous solid, and nothing that needs the slots of a whole lattice."""
    walls = config.walls
    closed = all(map(max, config.periodic, walls.axes))
    still = not any((*walls.speeds, *walls.slip_bottom, *walls.slip_top))
    simple = config.hydrodynamics and not config.physics and not config.colloids
    return bool(config.porous and simple and closed and still)


def packs(config: Config, pores: float) -> bool:
    """Whether a lattice with so many fluid sites in all is packed. The partition plays no part."""
    return may_pack(config) and pores <= MOST_POROSITY * math.prod(config.size)


def packed_bytes(config: Config, pores: float) -> int:
    """Of the populations, the offsets of their slots, and the link words."""
    return math.ceil(pores * (Q * (4 if config.precision == "single" else 8) + Q * 4 + 4))


class PackedPopulations:
    """The fluid sites in C order, with the offset of each slot that an odd sweep uses.

    A link to another rank's site uses a ghost of that site's slot. After the populations come
    copies of the slots that this rank lends in that way, and then its ghosts: a mesh's field.
    """

    def __init__(self, block: Block, solids: Solids, rest: float = 0.0) -> None:
        """With the density of a fluid at `rest`, they are floats: the departures from that."""
        self._block, self._solids = block, solids
        self.odd = False  # whether the next sweep is
        self._base: Array = rest * W
        self._kernels = lib.lb_single_kernels_in_use() if rest else block.kernels
        dtype = np.dtype(np.float32 if rest else np.float64)

        fluid = ~solids.solid()
        self._starts = np.append(0, np.count_nonzero(fluid, axis=(1, 2)).cumsum())  # of the planes
        self._count = int(self._starts[-1])
        tiles = -(-self._count // TILE)
        spare = (SPREAD - tiles * TILE * dtype.itemsize) % PAGE // dtype.itemsize
        self._component = tiles * TILE + spare
        end = Q * self._component
        with ph.together(block.grid.comm):
            self._require_offsets(end)
            self._slots = np.empty((tiles, Q, TILE), np.uint32)
            self._links = np.zeros(tiles * TILE, np.uint32)
            self._lent, lent_ids, ghost_ids = self._find_slots(fluid)
            self._memory = aligned_zeros(end + 2 * len(self._lent), dtype)
        self._own = self._memory[:end].reshape(Q, -1)
        # The sites that fill the last tile are a fluid at rest, and have no neighbours.
        self._own[:, self._count :] = 0.0 if rest else W[:, None]
        self._copies = self._memory[end : end + len(self._lent)]
        mesh = block.keep(ph.Mesh(lent_ids, ghost_ids, comm=block.grid.comm))
        self._halo = block.halo(mesh.wrap(self._memory[end:], name="f"))

        self._early, reach = self._plan_pairs()
        self._c = ffi.new("lb_packed *", {"tiles": tiles, "reach": reach, "rest": rest})
        self._c.at, self._c.component = ffi.from_buffer(self._memory), self._component
        self._c.slots = ffi.from_buffer("uint32_t[]", self._slots)
        self._c.links = ffi.from_buffer("uint32_t[]", self._links)
        self._c.early = ffi.from_buffer("uint8_t[]", self._early)
        self._c.threads = block.threads

    def _require_offsets(self, slots: int) -> None:
        if slots > MOST_SLOTS:
            raise ph.Error(
                f"{self._count:,} fluid sites are too many for one rank, which can hold about "
                f"{MOST_SLOTS // Q:,} in a porous solid: use more ranks"
            )

    def _numbered(self, fluid: NDArray[np.bool_]) -> Sites:
        """The number of each fluid site, with a layer of ghosts."""
        block, depth = self._block, self._block.depth(1)
        numbers = Sites(
            np.full((1, *np.add(block.shape, 2 * np.array(depth))), REMOTE, np.int32),
            depth,
            block.flat,
        )
        numbers.interior[0][fluid] = np.arange(self._count, dtype=np.int32)
        for axis in np.flatnonzero(depth).tolist():
            if block.shape[axis] == block.grid.shape[axis]:  # if it is not periodic, walls block
                layers = np.moveaxis(numbers.data[0], axis, 0)
                layers[0], layers[-1] = layers[-2], layers[1]
        return numbers

    def _ids(self, places: Indices, step: Indices) -> Indices:
        """The lattice's numbers for the sites a `step` away from some `places` of the block."""
        block = self._block
        at = np.unravel_index(places, block.shape) if len(places) else [places] * 3
        moved = tuple(x + o + c for x, o, c in zip(at, block.origin, step, strict=True))
        return np.asarray(np.ravel_multi_index(moved, block.grid.shape, mode="wrap"), np.int64)

    def _find_slots(self, fluid: NDArray[np.bool_]) -> tuple[Indices, Indices, Indices]:
        """Fill in the tables. Returns the slots that are lent, their ids, and the ghosts' ids."""
        assert self._solids.links
        numbers, places = self._numbered(fluid), np.flatnonzero(fluid)
        links = self._links[: self._count]
        links[:] = self._solids.links.interior[0][fluid]
        crossing = []
        for p in range(Q):  # what comes along the link p is the opposite population
            neighbours, clear = numbers.shifted(C[p])[0][fluid], links >> p & 1 == 0
            slots = np.arange(len(self._links)) + opposite(p) * self._component
            np.copyto(slots[: self._count], neighbours + np.int64(p * self._component), where=clear)
            self._slots[:, opposite(p)] = slots.reshape(-1, TILE)
            crossing.append(np.flatnonzero(clear & (neighbours == REMOTE)))

        sites = np.concatenate(crossing)
        links_out = np.repeat(np.arange(Q), [len(some) for some in crossing])
        incoming = -links_out % Q
        first_ghost = Q * self._component + len(sites)
        self._require_offsets(first_ghost + len(sites))
        self._slots[sites // TILE, incoming, sites % TILE] = first_ghost + np.arange(len(sites))
        lent_ids = self._ids(places[sites], C[0]) * Q + incoming
        ghost_ids = self._ids(places[sites], C[links_out].T) * Q + links_out
        return incoming * self._component + sites, lent_ids, ghost_ids

    def _plan_pairs(self) -> tuple[NDArray[np.uint8], int]:
        """The tiles that take their even sweep first, and how far links reach into the others."""
        starts, early = self._starts, np.zeros(len(self._slots), np.uint8)
        early[self._lent % self._component // TILE] = 1
        if self._count:  # the first and the last plane may be neighbours
            early[: -(-starts[1] // TILE)] = early[starts[-2] // TILE :] = 1
        reach, here = 0, np.arange(len(early))[:, None]
        for slots in self._slots.swapaxes(0, 1):
            local = slots < self._own.size
            tiles = np.where(local, slots % self._component // TILE, here)
            reach = max(reach, int(np.abs(tiles - here).max(initial=0, where=early[tiles] == 0)))
        return early, reach

    def advance(self, fluid: Any, tally: Any) -> None:
        """Collide and stream, with an `lb_fluid` and a tally."""
        self._kernels.collide_packed(self._c, lib.LB_ODD if self.odd else lib.LB_EVEN, fluid, tally)
        self._stream()

    def advance_twice(self, fluids: Any, tallies: Any, between: Callable[[], None]) -> None:
        """An even and an odd step in one pass over memory, with an `lb_fluid` and a tally each."""
        self._kernels.collide_packed(self._c, lib.LB_EARLY, fluids, tallies)
        self._stream()
        between()
        self._kernels.collide_packed(self._c, lib.LB_LATE_AND_ODD, fluids, tallies)
        self._stream()

    def _stream(self) -> None:
        if self.odd:
            self._halo.accumulate("replace")
            self._memory[self._lent] = self._copies
        else:
            self._copies[:] = self._memory[self._lent]
            self._halo.exchange()
        self.odd = not self.odd

    def _sites(self, x: slice) -> tuple[slice, NDArray[np.bool_]]:
        """The numbers of the fluid sites of the planes `x`, and where in the planes they are."""
        planes = self._block.ranges(x)[0]
        return slice(*self._starts[[planes.start, planes.stop]]), ~self._solids.solid(x)

    def _offsets(self, sites: slice, odd: bool) -> NDArray[Any]:
        """Of the slots that a sweep reads each population of some sites from."""
        if not odd:
            return np.add.outer(np.arange(Q) * self._component, np.arange(sites.start, sites.stop))
        first = sites.start // TILE
        table = self._slots[first : -(-sites.stop // TILE)].swapaxes(0, 1)
        table = table.reshape(Q, table.shape[1] * TILE)
        return table[:, sites.start - first * TILE : sites.stop - first * TILE]

    def moments(self, x: slice, *, collided: bool = False) -> tuple[Array, Array]:
        """Σf and Σfc on the planes `x`, 0 in solids; `collided`: before the last streaming."""
        sites, fluid = self._sites(x)
        count = sites.stop - sites.start
        length = (count // TILE + 1) * TILE
        row, sums = np.zeros((Q, length), self._memory.dtype), np.empty((4, length))
        # The last sweep left each population in the slot that it read the opposite one from.
        row[:, :count] = self._memory.take(self._offsets(sites, self.odd ^ collided))
        f, rho, u = ({"at": ffi.from_buffer(a), "component": length} for a in (row, sums, sums[1:]))
        self._kernels.moments(
            ffi.new("lb_lattice *", {"f": f, "rest": self._c.rest}),
            ffi.new("lb_fluid *", {"rho": rho, "u": u}),
            ffi.new("lb_box *", {"hi": (1, 1, count), "threads": 1}),
        )
        out = np.zeros((4, *fluid.shape))
        out.reshape(4, -1)[:, np.flatnonzero(fluid)] = sums[:, :count]
        return out[0], -out[1:] if collided else out[1:]

    def read(self, x: slice, records: Array, column: int) -> None:
        """Copy the planes `x` into 19 columns of an array (x, y, z, column), but for solids."""
        sites, fluid = self._sites(x)
        values = self._memory.take(self._offsets(sites, self.odd))
        records[fluid, column : column + Q] = values.T + self._base

    def write(self, x: slice, records: Array, column: int) -> None:
        """The reverse of `read`."""
        for slab in self._block.slabs(x):
            sites, fluid = self._sites(slab)
            values = records[slab.start - x.start : slab.stop - x.start][fluid, column : column + Q]
            self._memory[self._offsets(sites, self.odd)] = (values - self._base).T

    def fill(self, p: int, x: slice, values: Array) -> None:
        """Set one population on the planes `x`, before the first step."""
        sites, fluid = self._sites(x)
        self._own[p, sites] = np.broadcast_to(values, fluid.shape)[fluid] - self._base[p]

    @cached_property
    def _mesh(self) -> ph.Mesh:
        ids = self._ids(np.flatnonzero(~self._solids.solid()), C[0])
        return self._block.keep(ph.Mesh(ids, ids[:0], comm=self._block.grid.comm))

    def wrapped(self, name: str) -> ph.MeshField:
        """Collective: each site's own slots, as a field that the caller closes."""
        return self._mesh.wrap(self._own[:, : self._count].T, name=name)

    def arrived(self, odd: bool) -> None:
        """Collective: go on from another partition's slots, whose next sweep is `odd` or not."""
        self.odd = False
        if odd:
            self._stream()
