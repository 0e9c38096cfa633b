"""Dividing the lattice among the ranks: evenly, or so that each gets the same pore space."""

import math
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph
from ludwig_lb.config import Config
from ludwig_lb.fluid.block import Block
from ludwig_lb.fluid.fluid import periodicity
from ludwig_lb.fluid.solids import PorousMap, structure

if TYPE_CHECKING:
    from mpi4py import MPI

SOLID_COST = 0.05  # of sweeping past a solid site, where a fluid site costs 1
PACKED_SOLID_COST = 0.005  # no sweep sees it, but the statistics do
WORTH_MOVING = 1.03  # the slowest rank's work on the even grid, over that on the balanced one


def lattice_grid(config: Config, comm: "MPI.Intracomm") -> ph.Grid:
    """The grid that the input asks for if that fits the job, and else pgashalo's choice."""
    procs = config.grid
    if procs and (math.prod(procs) != comm.size or any(np.greater(procs, config.size))):
        procs = None
    return ph.Grid(config.size, periodic=periodicity(config), comm=comm, procs=procs)


def can_balance(config: Config, even: ph.Grid) -> bool:
    """Whether the work follows the pore space, and the input leaves the cuts to us."""
    simple = config.porous and not config.physics and not config.colloids
    procs = even.procs or ()
    free = even.comm.size > 1 and procs != tuple(config.grid or ())
    return bool(simple and free and all(np.less_equal(procs, config.size)))


def own_solids(config: Config, grid: ph.Grid, porous: PorousMap | None) -> NDArray[np.bool_]:
    """Collective: whether each of this rank's sites is in the porous solid."""
    block = Block(grid, None, flat=False)
    assert config.porous
    with ph.together(grid.comm):
        solid = np.zeros(block.shape, bool)
        if config.porous.structure != "file":
            for x in block.slabs():
                solid[x] = structure(config.porous, config.size, block.coordinates(x))
        elif porous:
            solid[...] = np.asarray(porous(grid)[0]) != 0
    return solid


def balanced(
    config: Config, even: ph.Grid, solid: NDArray[np.bool_], *, packed: bool
) -> ph.Partition | None:
    """Collective: blocks of equal work in the places of `even`'s, unless those are good enough.

    The lattice is cut along x, then each slab along y, and then each column along z.
    """
    block, procs = Block(even, None, flat=False), even.procs
    assert procs
    mine, cost = ph.Box.from_slices(even.slices), PACKED_SOLID_COST if packed else SOLID_COST

    def work(box: ph.Box, axis: int) -> NDArray[np.float64]:
        """That of this rank's sites in each of the lattice's layers, within a box."""
        layers, part = np.zeros(config.size[axis]), mine.intersection(box)
        if part.size:
            others = tuple(a for a in range(3) if a != axis)
            solids = np.count_nonzero(solid[part.within(mine.lo)], axis=others)
            sites = part.size // (part.hi[axis] - part.lo[axis])
            layers[part.lo[axis] : part.hi[axis]] = sites - (1.0 - cost) * solids
        return layers

    boxes, loads = [ph.Box((0, 0, 0), config.size)], []
    for axis, count in enumerate(procs):
        if count > 1:
            profiles = even.comm.bcast(block.total([work(box, axis) for box in boxes]))
            pieces = [_cut(*pair, axis, count) for pair in zip(boxes, profiles, strict=True)]
            boxes, loads = map(list, zip(*(each for some in pieces for each in some), strict=True))
    if block.largest(work(mine, 0).sum()) < WORTH_MOVING * max(loads):
        return None
    owners = [even.partition.owner(number) for number in range(len(boxes))]
    return ph.Partition(config.size, boxes, owners)


def _cut(
    box: ph.Box, layers: NDArray[np.float64], axis: int, count: int
) -> list[tuple[ph.Box, float]]:
    """A box in `count` pieces of at least one layer and of about equal work, with that work."""
    before = np.concatenate([[0.0], np.cumsum(layers)])
    cuts = [0]
    for n in range(1, count):
        nearest = int(np.abs(before - before[-1] * n / count).argmin())
        cuts.append(min(max(nearest, cuts[-1] + 1), len(layers) - (count - n)))
    pieces = []
    for first, end in zip(cuts, [*cuts[1:], len(layers)], strict=True):
        lo, hi = list(box.lo), list(box.hi)
        lo[axis], hi[axis] = first, end
        pieces.append((ph.Box(tuple(lo), tuple(hi)), float(before[end] - before[first])))
    return pieces
