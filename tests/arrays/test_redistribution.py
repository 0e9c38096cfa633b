"""Moving fields between partitions, against the global array."""

import resource

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks

import pgashalo as ph
from pgashalo.placement import weighted_partition

KINDS = ("blocks", "cuts", "bisection", "cyclic", "single", "replicated", "boxes")
DTYPES = (np.float64, np.uint8, np.complex64, [("a", "i2"), ("b", "f8")])


def partition_of(kind, shape, ranks, rng):
    if kind == "blocks":
        return ph.Partition.regular(shape, ranks, blocks=rng.integers(1, 3, len(shape)))
    procs = rng.permutation([ranks] + [1] * (len(shape) - 1))
    if kind == "cuts":
        cuts = [
            [0, *sorted(rng.integers(0, n + 1, p - 1)), n]
            for n, p in zip(shape, procs, strict=False)
        ]
        return ph.Partition.from_cuts(cuts, ranks=rng.permutation(ranks))
    if kind == "bisection":
        return weighted_partition(rng.random(shape) ** 4, ranks)
    if kind == "cyclic":
        return ph.Partition.block_cyclic(shape, procs, rng.integers(2, 4, len(shape)))
    if kind == "single":
        return ph.Partition.single(shape, rng.integers(ranks))
    if kind == "replicated":
        return ph.Partition.replicated(shape, ranks)
    tiles = weighted_partition(rng.random(shape), 5)
    boxes = [tiles.box(k) for k in range(len(tiles))]
    return ph.Partition(shape, boxes, rng.integers(ranks, size=len(boxes)))


def subset(members):
    """A communicator of these ranks of the world, in this order, or None outside it."""
    world = ph.world()
    inside = world.rank in members
    comm = world.Split(inside, list(members).index(world.rank) if inside else 0)
    return comm if inside else comm.Free()


def one_move(seed, old_kind, new_kind):
    world, rng = ph.world(), np.random.default_rng(seed)
    shape = tuple(rng.integers(1, 9, rng.integers(1, 4)).tolist())
    periodic, staggered = (rng.random((2, len(shape))) < [[0.5], [0.3]]).tolist()
    common = {"dtype": DTYPES[seed % 4], "staggered": staggered, "components": (None, 2)[seed % 2]}
    fields, comms = [], []
    for kind in (old_kind, new_kind):
        members = rng.permutation(world.size)[: rng.integers(1, world.size + 1)].tolist()
        partition = partition_of(kind, shape, len(members), rng)
        own = {"halo": int(rng.integers(3)), "component_axis": int(rng.integers(len(shape) + 1))}
        comms.append(comm := subset(members))
        grid = comm and ph.Grid(shape, periodic, comm=comm, partition=partition)
        fields.append(grid.field(**common, **own) if grid else None)
    old, new = fields

    def values(field, block, turn, width):
        """The right values of a block with so many ghosts, and where they lie in the grid."""
        axes, inside = [], []
        for lo, hi, n, wraps, extra in zip(*block.box, shape, periodic, staggered, strict=False):
            at = np.arange(lo - width, hi + extra + width)
            axes.append(at % n if wraps else at)
            inside.append(wraps | (at >= 0) & (at < n + extra))
        total = turn + sum(11**k * at for k, at in enumerate(np.ix_(*axes)))
        mask = np.all(np.broadcast_arrays(*np.ix_(*(i.astype(int) for i in inside))), axis=0)
        if field.components:
            total = np.stack([total, total + 5], field.component_axis)
            mask = np.stack([mask, mask], field.component_axis)
        return total.astype(field.dtype), mask

    ghosts, transport = bool(seed // 4 % 2), TRANSPORTS[seed % 3]
    with ph.Redistribution(old, new, comm=world, ghosts=ghosts, transport=transport) as plan:
        for turn in (1, 2):
            for block in old.blocks if old else ():
                block.interior[...] = values(old, block, turn, 0)[0]
            if turn == 1:
                plan.exchange()
            else:
                plan.start()
                plan.wait()
            for block in new.blocks if new else ():
                wanted, mask = values(new, block, turn, new.halo[0][0] * ghosts)
                got = block.data if ghosts else block.interior
                assert (got[mask] == wanted[mask]).all(), (seed, old_kind, new_kind)
    for field, comm in zip(fields, comms, strict=False):
        if field:
            field.grid.close()
            comm.Free()


def every_pair(first_seed):
    for k, old in enumerate(KINDS):
        for j, new in enumerate(KINDS):
            one_move(first_seed + k * len(KINDS) + j, old, new)


def reductions():
    world = ph.world()
    boxes = [((k, 0), (k + 3, 4)) for k in range(world.size)]
    shape = (world.size + 3, 4)  # no box has the last row
    rows = np.random.default_rng(0).integers(1, 5, (world.size, *shape)).astype(float)
    overlapping = ph.Partition(shape, boxes, range(world.size))
    with ph.Grid(shape, partition=overlapping) as old, ph.Grid(shape, procs=(1, world.size)) as new:
        source, target = old.field(), new.field()
        source.interior[...] = rows[world.rank][source.slices]
        ops = {"sum": np.add, "min": np.minimum, "max": np.maximum, "prod": np.multiply}
        for op, combine in (ops | {"replace": lambda _, b: b}).items():
            expected = np.full(shape, -7.0)
            for k in range(world.size):
                both = combine(expected[k : k + 3], rows[k, k : k + 3])
                expected[k : k + 3] = np.where(expected[k : k + 3] < 0, rows[k, k : k + 3], both)
            target.interior[...] = -7
            with ph.Redistribution(source, target, op=op) as plan:
                plan.exchange()
                plan.exchange()
            assert (target.interior == expected[target.slices]).all(), op


def refusals():
    with ph.Grid((6, 6)) as a, ph.Grid((6, 7)) as b:
        u, single = a.field(name="u"), a.field(dtype=np.float32)
        v = a.field()
        for message, sources, targets in [
            ("has shape", u, b.field()),
            ("has dtype float64", u, single),
            ("1 sources for 2 targets", u, [a.field(), a.field()]),
            ("cannot be listed again", u, u),
            ("takes fields", np.zeros(3), u),
            ("gave none", u, None if a.comm.rank == 1 else v),
        ]:
            with pytest.raises(ph.Error, match=message):
                ph.Redistribution(sources, targets)


def peak_memory():
    """A transposition between private arrays, in which nothing can be copied straight."""
    world, shape = ph.world(), (4200, 4200)
    with ph.Grid(shape, procs=(world.size, 1)) as a, ph.Grid(shape, procs=(1, world.size)) as b:
        old, new = (grid.wrap(np.ones(grid.local_shape)) for grid in (a, b))
        old.data[...] = np.arange(shape[0])[a.slices[0], None]
        old.data[...] += np.arange(shape[1]) / 8192
        before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        for transport in TRANSPORTS:
            with ph.Redistribution(old, new, transport=transport) as plan:
                plan.exchange()
                assert plan.bytes_moved == 8 * 4200**2 * (world.size - 1) // world.size
            extra = 1024 * (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before)
            for k, row in enumerate(new.data):
                assert (row == k + np.arange(shape[1])[b.slices[1]] / 8192).all()
                row[:] = 0
            assert extra < 0.25 * (old.data.nbytes + new.data.nbytes), (transport, extra)


def everything():
    peak_memory()
    every_pair(0)
    reductions()
    refusals()


@pytest.mark.slow
def test_between_all_kinds_of_partition():
    on_ranks(3, everything)


@pytest.mark.thorough
def test_other_draws_on_five_ranks():
    on_ranks(5, every_pair, 1001)
