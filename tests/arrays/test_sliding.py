"""Sliding halos, against interpolation in the global array."""

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks

import pgashalo as ph
from pgashalo.placement import weighted_partition


def interpolated(whole, along, shift, order):
    """The values at y + shift, from the polynomial that a linear solve fits through the rows."""
    row, fraction = divmod(shift, 1)
    nodes = np.arange(order + 1) - order // 2
    weights = np.linalg.solve(np.vander(nodes).T, np.vander([fraction], order + 1)[0])
    return sum(
        w * np.roll(whole, -int(row + n), along) for w, n in zip(weights, nodes, strict=True)
    )


def partition_of(shape, rng):
    ranks = ph.world().size
    if rng.random() < 0.3:
        return weighted_partition(rng.random(shape) ** 4, ranks)
    procs = rng.permutation([ranks] + [1] * (len(shape) - 1))
    return ph.Partition.regular(shape, procs, blocks=rng.integers(1, 4, len(shape)))


def one_grid(seed, transport):
    rng = np.random.default_rng(seed)
    ndim = int(rng.integers(2, 4))
    axis, along = rng.permutation(ndim)[:2].tolist()
    shape, periodic = rng.integers(1, 8, ndim), rng.random(ndim) < 0.6
    shape[along], periodic[along] = rng.choice([1, 3, 9, 150]), True
    shape, order = tuple(shape.tolist()), int(rng.choice([1, 3, 5]))
    planes = [x for x in range(1 - int(periodic[axis]), shape[axis]) if rng.random() < 0.4]
    widths = rng.integers(0, 4, (ndim, 2)).tolist()
    whole = rng.random((2, *(n if p else n + 6 for n, p in zip(shape, periodic, strict=True))))

    def at(values, box):
        """Beyond an edge, `whole` has three more layers."""
        spans = zip(*box, shape, periodic, strict=True)
        index = [np.arange(a, b) % n if p else np.arange(a, b) + 3 for a, b, n, p in spans]
        return values[:, *np.ix_(*index)]

    def planes_below(x):
        turns = range(-4, 5) if periodic[axis] else [0]
        return sum(plane + turn * shape[axis] <= x for plane in planes for turn in turns)

    with ph.Grid(shape, periodic.tolist(), partition=partition_of(shape, rng)) as grid:
        u = grid.field(halo=widths, components=2, component_axis=-1)
        sliding = ph.SlidingHalo(
            u, planes, axis=axis, along=along, order=order, transport=transport
        )
        assert sum(part.size for part in sliding.parts) == sum(b.box.size for b in u.blocks)
        for offset in [0, 2, -1e-20, *rng.normal(0, 100, 5).tolist(), 2.5]:
            for block in u.blocks:
                block.data[...] = np.moveaxis(at(whole, block.box.grown(widths)), 0, -1)
            sliding.exchange(offset, jump=(0, 0.25))
            for part in sliding.parts:
                (block,) = (b for b in u.blocks if b.box.intersection(part) == part)
                around = part.grown(widths)
                with sliding.seen_from(part):
                    seen = block.data[around.within(block.box.grown(widths).lo)].copy()
                for k, x in enumerate(range(around.lo[axis], around.hi[axis])):
                    n = planes_below(part.lo[axis]) - planes_below(x)
                    slid = interpolated(whole, 1 + along, n * offset, order)
                    slid[1] -= 0.25 * n
                    expected = np.moveaxis(at(slid, around), 0, -1).take(k, axis)
                    np.testing.assert_allclose(seen.take(k, axis), expected, atol=1e-11)
                assert (np.moveaxis(block.interior, -1, 0) == at(whole, block.box)).all()
        assert sliding.timings.exchanges == 9


def many_grids(seeds, transport):
    for seed in range(*seeds):
        one_grid(seed, transport)


def test_each_part_sees_the_slid_values():
    on_ranks(2, many_grids, (0, 5), None)


@pytest.mark.slow
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_on_three_ranks_and_each_transport(transport):
    first = 5 + 4 * TRANSPORTS.index(transport)
    on_ranks(3, many_grids, (first, first + 4), transport)


def refusals():
    with ph.Grid((6, 8), periodic=(False, True)) as grid:
        u = grid.field(halo=1, components=2)
        for message, make in {
            "edge is a plane only on a periodic": lambda: ph.SlidingHalo(u),
            "planes must differ": lambda: ph.SlidingHalo(u, [3, 3]),
            "along must be a periodic axis": lambda: ph.SlidingHalo(u, 3, axis=1, along=0),
            "other than along": lambda: ph.SlidingHalo(u, 3, axis=1),
            "order must be one of": lambda: ph.SlidingHalo(u, 3, order=2),
            "cannot be interpolated": lambda: ph.SlidingHalo(grid.field(1, dtype=int), 3),
            "staggered on axis 0": lambda: ph.SlidingHalo(grid.field(1, staggered=True), 3),
            "disagree": lambda: ph.SlidingHalo(u, 2 + grid.comm.rank),
            "no source has them": lambda: ph.Slide(grid, [], [((0, 0), np.zeros((1, 8)), 1)]),
            "finite number": lambda: ph.SlidingHalo(u, 3).exchange(float("nan")),
            "one for each component": lambda: ph.SlidingHalo(u, 3).exchange(1, (0, 1, 0)),
        }.items():
            with pytest.raises(ph.Error, match=message):
                make()
        sliding = ph.SlidingHalo(u, 3)
    with pytest.raises(ph.Error, match="closed"):
        sliding.exchange(1)

    # The points of a staggered axis slide like cells.
    with ph.Grid((4, 8), periodic=True, procs=(1, 2)) as grid:
        v = grid.field(halo=(1, 0), staggered=(False, True))
        v.scatter(np.broadcast_to(np.arange(9) % 8, (4, 9)))
        ph.SlidingHalo(v).exchange(3)
        assert (v.data[0] == (v.data[1] + 3) % 8).all()
        assert (v.data[-1] == (v.data[1] - 3) % 8).all()


def test_bad_arguments_are_refused_on_all_ranks():
    on_ranks(2, refusals)
