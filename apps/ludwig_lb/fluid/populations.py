"""One set of 19 populations, streamed in place. csrc/streaming.h describes where they lie."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ludwig_lb._native import ffi, lib
from ludwig_lb.fluid.block import Block, addresses, lanes_of, layer
from ludwig_lb.fluid.d3q19 import Array, C, Q, W, opposite
from ludwig_lb.fluid.solids import FACES, Solids


class Populations:
    """The array, its exchange, and the sweeps over it."""

    def __init__(self, block: Block, solids: Solids, name: str, rest: float = 0.0) -> None:
        """With the density of a fluid at `rest`, they are floats: the departures from that."""
        self._block = block
        self._links = solids.links
        self.before_streaming: Callable[[], None] | None = None  # called after each whole sweep
        self.sites, self.field = block.shared(name, Q, 1, np.float32 if rest else np.float64)
        self.base: Array = rest * W  # what the array leaves out of each population
        self.kernels = lib.lb_single_kernels_in_use() if rest else block.kernels
        self.c = ffi.new("lb_lattice *", {"f": self.sites.c, "rest": rest})
        if solids.links:
            self.c.links = solids.links.c

        # Where no block is cut along z, the kernel joins the ends of each row itself.
        grid = block.grid
        cut = bool(block.total(not block.empty and block.shape[2] < grid.shape[2]))
        self.exchanged_axes = 3 if cut else 2
        if not cut and not block.flat and grid.periodic[2]:
            self.c.wrap = grid.shape[2]
        # Both sweeps use component p at x + c_p: the odd one reads it there, and writes it there.
        self.shifts = [(x, y, z if cut else 0) for x, y, z in C.tolist()]
        self.halo = block.halo(self.field, shifts=self.shifts)

        # Within a node an exchange is a copy by the same core, and there is nothing to hide.
        remote = any(link.path in ("rma", "p2p") for link in self.halo.links)
        self.overlaps = remote and not cut and not block.flat and min(block.shape[:2]) > 2
        self._whole = block.box()
        self._shell, self._core = self._peeled(())
        self._paired = ffi.new("lb_box[2]")
        self.plan_pairs(())
        self.find_exposed_links()

    @property
    def odd(self) -> bool:
        """Whether the next sweep is."""
        return bool(self.c.odd)

    def arrived(self, odd: bool) -> None:
        """Go on from another partition's slots, whose next sweep is `odd` or not."""
        self.c.odd = odd

    def index_pores(self) -> None:
        """List the fluid and the links of each row, for a faster sweep. No solid may ever move."""
        if self._links and not self._block.empty:
            lo, hi = self._whole.lo, self._whole.hi
            self._starts = np.empty(2 * (hi[0] - lo[0]) * (hi[1] - lo[1]) + 1, np.int64)
            starts = ffi.from_buffer("int64_t[]", self._starts)
            count = self.kernels.index(self.c, self._whole, starts, ffi.NULL)
            self._entries = np.empty(count, np.uint32)
            entries = ffi.from_buffer("uint32_t[]", self._entries)
            self.kernels.index(self.c, self._whole, starts, entries)
            self.c.pores = starts, entries, hi[1] - lo[1]

    def _peeled(self, ends: Collection[int]) -> tuple[list[Any], Any]:
        """The block's outer rows, with a vector at these `ends` of the other rows; and the core."""
        shape, lanes = self._block.shape, lanes_of(self.sites.data.dtype)
        core = [slice(min(1, n), max(min(1, n), n - 1)) for n in shape[:2]]
        if ends:
            first = min(lanes, shape[2]) if -1 in ends else 0
            last = (shape[2] - 1) // lanes * lanes if 1 in ends else shape[2]
            core.append(slice(first, max(first, last)))

        def around() -> Iterator[tuple[slice, ...]]:
            for axis, span in enumerate(core):
                yield (*core[:axis], slice(0, span.start))
                yield (*core[:axis], slice(span.stop, None))

        return [self._block.box(*index) for index in around()], self._block.box(*core)

    def plan_pairs(self, ends: Collection[int]) -> None:
        """Prepare `advance_twice`, for rules at the lower (−1) or upper (+1) `ends` of the rows."""
        self._first_shell, core = self._peeled((-1, 1) if self.exchanged_axes == 3 else ends)
        self._paired[0] = core[0]
        self._paired[1] = (self._core if self.overlaps else self._whole)[0]

    def find_exposed_links(self) -> None:
        """List the blocked links that leave the block, whose slots an exchange overwrites."""
        block, found = self._block, [np.empty(0, np.intp)]
        for axis, side in FACES[: 2 * self.exchanged_axes] if self._links else ():
            if block.grid.periodic[axis] or not block.touches(axis, side):
                assert self._links is not None
                words = self._links.interior[0][layer(axis, side)]
                for p in np.flatnonzero(C[:, axis] == side).tolist():
                    found.append(addresses(self.bounced(p)[layer(axis, side)], words >> p & 1))
        data, size = self.sites.data, self.sites.data.itemsize
        span = 1 + sum((n - 1) * s for n, s in zip(data.shape, data.strides, strict=True)) // size
        self._memory = np.lib.stride_tricks.as_strided(data, (max(span, 0),), (size,))
        self._exposed = (np.sort(np.concatenate(found)) - data.ctypes.data) // size
        self._static = self._exposed
        self._first = (int(ffi.cast("intptr_t", self.c.f.at)) - data.ctypes.data) // size

    def expose(self, slots: NDArray[np.int64]) -> None:
        """Add the like links of moving solids, as offsets from the first site, for one step."""
        if self.c.odd:
            self._exposed = np.concatenate([self._static, slots + self._first])

    def bounced(self, p: int) -> Array:
        """For sites whose link `p` is blocked: what they sent along it, and will get back.

        It is a view, and lacks `base[p]`.
        """
        return np.asarray(self.sites.interior[opposite(p)])

    def advance(self, collide: Callable[[Any], None]) -> None:
        """Call `collide(box)` on every site, and complete the streaming between blocks."""
        overlaps = self.overlaps and not self.before_streaming
        for box in self._shell if overlaps else (self._whole,):
            collide(box)
        if self.before_streaming:
            self.before_streaming()
        self._stream((lambda: collide(self._core)) if overlaps else None)

    def advance_twice(self, fluids: Any, tallies: Any, between: Callable[[], None]) -> None:
        """An even and an odd step in one pass over memory, with an `lb_fluid` and a tally each.

        `between` is called when the sites on the block's faces have taken the first, and before any
        takes the second.
        """
        kernels, halo = self.kernels, self.halo
        for box in self._first_shell:
            kernels.collide(self.c, fluids, box, tallies)
        halo.start() if self.overlaps else halo.exchange()
        self.c.odd = True
        between()
        kernels.collide_twice(self.c, fluids, self._paired, tallies)
        if self.overlaps:
            halo.wait()
            for box in self._shell:
                kernels.collide(self.c, fluids + 1, box, tallies + 1)
        self._stream(None)

    def _stream(self, meanwhile: Callable[[], None] | None) -> None:
        """Exchange what the sweep of the outer rows sent to other blocks."""
        odd, halo = self.c.odd, self.halo
        kept = self._memory[self._exposed] if odd and self._exposed.size else None
        if meanwhile:
            halo.start_accumulate("replace") if odd else halo.start()
            meanwhile()
            halo.wait()
        elif odd:
            halo.accumulate("replace")
        else:
            halo.exchange()
        if kept is not None:
            self._memory[self._exposed] = kept
        self.c.odd = not odd

    def moments(self, *index: slice, collided: bool = False) -> tuple[Array, Array]:
        """Σf and Σfc on a part of the block, 0 in solids; `collided`: before the last streaming."""
        out, (rho, momentum, _, _) = self._block.scratch(4, *index)
        # The last sweep left each population in the slot that it read the opposite one from.
        lattice = ffi.new("lb_lattice *", self.c[0])
        lattice.odd ^= collided
        results = ffi.new("lb_fluid *", {"rho": rho, "u": momentum})
        self.kernels.moments(lattice, results, self._block.box(*index))
        return out[0], -out[1:] if collided else out[1:]

    def fill(self, p: int, x: slice, values: Array) -> None:
        """Set one population on the planes `x`, before the first step."""
        self.sites.interior[p, x] = values - self.base[p]

    def read(self, x: slice, records: Array, column: int) -> None:
        """Copy the planes `x` into 19 columns of a C-ordered array (x, y, z, column)."""
        first = ffi.from_buffer("double[]", records) + column
        lib.lb_read(self.c, self._block.box(x), first, records.shape[-1])

    def write(self, x: slice, records: Array, column: int) -> None:
        """The reverse of `read`."""
        first = ffi.from_buffer("double[]", records) + column
        lib.lb_write(self.c, self._block.box(x), first, records.shape[-1])
