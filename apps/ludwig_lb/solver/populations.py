"""One set of 19 populations, streamed in place. csrc/streaming.h describes where they lie."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ludwig_lb._native import ffi, lib
from ludwig_lb.solver.block import Block, addresses, layer
from ludwig_lb.solver.d3q19 import Array, C, Q, opposite
from ludwig_lb.solver.solids import FACES, Solids


class Populations:
    """The array, its exchange, and the sweeps over it."""

    def __init__(self, block: Block, solids: Solids, name: str) -> None:
        self._block = block
        self._links = solids.links
        self.sites, self.field = block.shared(name, Q, 1)
        self.c = ffi.new("lb_lattice *", {"f": self.sites.c})
        if solids.links:
            self.c.links = solids.links.c

        # Where no block is cut along z, the kernel joins the ends of each row itself.
        grid = block.grid
        cut = grid.comm.allreduce(not block.empty and block.shape[2] < grid.shape[2])
        self.exchanged_axes = 3 if cut else 2
        if not cut and not block.flat and grid.periodic[2]:
            self.c.wrap = grid.shape[2]
        # Both sweeps use component p at x + c_p: the odd one reads it there, and writes it there.
        self.shifts = [(x, y, z if cut else 0) for x, y, z in C.tolist()]
        self.halo = block.halo(self.field, shifts=self.shifts)

        self._whole = block.box()
        self._shell: list[Any] = []
        self._core = None
        self.find_exposed_links()

    def overlap(self) -> None:
        """From now on, sweep the block's outer rows first, and the rest during the exchange."""
        block = self._block
        if self.exchanged_axes == 2 and not block.flat and min(block.shape[:2]) > 2:
            first, inner, last = slice(0, 1), slice(1, -1), slice(-1, None)
            self._shell = [
                block.box(first),
                block.box(last),
                block.box(inner, first),
                block.box(inner, last),
            ]
            self._core = block.box(inner, inner)

    def find_exposed_links(self) -> None:
        """List the blocked links that leave the block, whose slots an exchange overwrites."""
        block, found = self._block, [np.empty(0, np.intp)]
        for axis, side in FACES[: 2 * self.exchanged_axes] if self._links else ():
            if block.grid.periodic[axis] or not block.touches(axis, side):
                assert self._links is not None
                words = self._links.interior[0][layer(axis, side)]
                for p in np.flatnonzero(C[:, axis] == side).tolist():
                    found.append(addresses(self.bounced(p)[layer(axis, side)], words >> p & 1))
        data = self.sites.data
        span = 1 + sum((n - 1) * s for n, s in zip(data.shape, data.strides, strict=True)) // 8
        self._memory = np.lib.stride_tricks.as_strided(data, (max(span, 0),), (8,))
        self._exposed = (np.sort(np.concatenate(found)) - data.ctypes.data) // 8
        self._static = self._exposed
        self._first = (int(ffi.cast("intptr_t", self.c.f.at)) - data.ctypes.data) // 8

    def expose(self, slots: NDArray[np.int64]) -> None:
        """Add the like links of moving solids, as offsets from the first site, for one step."""
        if self.c.odd:
            self._exposed = np.concatenate([self._static, slots + self._first])

    def bounced(self, p: int) -> Array:
        """For sites whose link `p` is blocked: what they sent along it, and will get back."""
        return np.asarray(self.sites.interior[opposite(p)])

    def advance(self, collide: Callable[[Any], None]) -> None:
        """Call `collide(box)` on every site, and complete the streaming between blocks."""
        odd, halo = self.c.odd, self.halo
        for box in self._shell or (self._whole,):
            collide(box)
        kept = self._memory[self._exposed] if odd and self._exposed.size else None
        if self._core:
            halo.start_accumulate("replace") if odd else halo.start()
            collide(self._core)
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
        lib.lb_moments(lattice, results, self._block.box(*index))
        return out[0], -out[1:] if collided else out[1:]

    def read(self, x: slice, records: Array, column: int) -> None:
        """Copy the planes `x` into 19 columns of a C-ordered array (x, y, z, column)."""
        first = ffi.from_buffer("double[]", records) + column
        lib.lb_read(self.c, self._block.box(x), first, records.shape[-1])

    def write(self, x: slice, records: Array, column: int) -> None:
        """The reverse of `read`."""
        first = ffi.from_buffer("double[]", records) + column
        lib.lb_write(self.c, self._block.box(x), first, records.shape[-1])
