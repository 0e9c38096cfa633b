"""One case of the halo benchmark: its geometry, and how an exchange of it is timed and checked.

The field is float64 in C order with one ghost layer, on a periodic grid. A cell's components lie
side by side and are folded into the last axis, which gives every library its longest runs.
"""

from __future__ import annotations

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

Field = NDArray[np.float64]
Box = tuple[slice, ...]
Offset = tuple[int, ...]
Exchanger = tuple[Field, Callable[[], object]]  # the storage and the call that updates it

AXES = range(3)
SIDES = (-1, 1)
OFFSETS = [o for o in itertools.product((-1, 0, 1), repeat=3) if any(o)]
MIN_SAMPLES, MAX_SAMPLES, WARMUP = 15, 2000, 3


@dataclass(frozen=True)
class Block:
    """This rank's cube of `edge` cells a side on a periodic process grid."""

    comm: MPI.Cartcomm
    edge: int
    components: int

    @property
    def widths(self) -> tuple[int, ...]:
        return (1, 1, self.components)

    @property
    def owned(self) -> tuple[int, ...]:
        return tuple(self.edge * w for w in self.widths)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple((self.edge + 2) * w for w in self.widths)

    @property
    def origin(self) -> tuple[int, ...]:
        return tuple(c * n for c, n in zip(self.comm.coords, self.owned, strict=True))

    @property
    def global_shape(self) -> tuple[int, ...]:
        return tuple(p * n for p, n in zip(self.comm.dims, self.owned, strict=True))

    def neighbour(self, offset: Offset) -> int:
        return self.comm.Get_cart_rank(
            [c + o for c, o in zip(self.comm.coords, offset, strict=True)]
        )

    def box(self, offset: Offset, *, ghost: bool, whole_axes: int = 0) -> Box:
        """The ghost or boundary cells towards `offset`; the first `whole_axes` stay uncut."""
        n = self.edge
        spans = {-1: (0, 1), 1: (n + 1, n + 2)} if ghost else {-1: (1, 2), 1: (n, n + 1)}
        spans[0] = (1, n + 1)
        cells = [(0, n + 2) if a < whole_axes else spans[o] for a, o in enumerate(offset)]
        return tuple(slice(lo * w, hi * w) for (lo, hi), w in zip(cells, self.widths, strict=True))

    def shell(self, depth: int) -> list[Box]:
        """Six disjoint slabs that cover layer `depth`: 0 is the ghosts, 1 the boundary."""
        lo, hi = depth, self.edge + 2 - depth
        slabs = [
            [(lo + 1, hi - 1)] * axis + [(at, at + 1)] + [(lo, hi)] * (2 - axis)
            for axis in AXES
            for at in (lo, hi - 1)
        ]
        return [
            tuple(slice(a * w, b * w) for (a, b), w in zip(s, self.widths, strict=True))
            for s in slabs
        ]

    def global_index(self, box: Box) -> Field:
        """The flat global index of each element of `box`, wrapped periodically."""
        ranges = [
            np.arange(s.start, s.stop) + o - w
            for s, o, w in zip(box, self.origin, self.widths, strict=True)
        ]
        flat = np.ravel_multi_index(np.ix_(*ranges), self.global_shape, mode="wrap")
        return np.asarray(flat, dtype=np.float64)


def measure(
    comm: MPI.Comm, block: Block, halo: Exchanger, seconds: float, burst: int
) -> dict[str, Any]:
    """Sample for about `seconds`, checking the ghosts after the warm-up and at the end.

    Each sample rewrites the boundary cells, passes a barrier on `comm` and times `burst` updates.
    The figure is the median over the samples of the slowest rank's time for one.
    """
    u, update = halo
    u.fill(-1.0)
    for box in block.shell(1):
        u[box] = block.global_index(box)
    boundary = [u[box] for box in block.shell(1)]
    others = (None,) * (burst - 1)

    def sample() -> float:
        for slab in boundary:
            slab += 1.0
        comm.Barrier()
        start = time.perf_counter()
        update()
        for _ in others:
            update()
        return (time.perf_counter() - start) / burst

    def ghosts_match(steps: int) -> bool:
        return all(
            np.array_equal(u[box], block.global_index(box) + steps) for box in block.shell(0)
        )

    sample()
    began = time.perf_counter()
    for _ in range(WARMUP - 1):
        sample()
    # The barrier counts: with more ranks than cores it takes far longer than the update.
    pace = comm.allreduce((time.perf_counter() - began) / (WARMUP - 1), MPI.MAX)
    ok = ghosts_match(WARMUP)
    count = min(MAX_SAMPLES, max(MIN_SAMPLES, int(seconds / pace)))
    times = np.array([sample() for _ in range(count)])
    ok = comm.allreduce(ok and ghosts_match(WARMUP + count), MPI.LAND)
    comm.Allreduce(MPI.IN_PLACE, times, MPI.MAX)
    q1, median, q3 = (round(float(t), 2) for t in 1e6 * np.percentile(times, [25, 50, 75]))
    return {"median_us": median, "q1_us": q1, "q3_us": q3, "samples": count, "ok": ok}
