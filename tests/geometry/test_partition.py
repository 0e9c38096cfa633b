"""Partitions against a map of every cell. No MPI."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgashalo as ph


@pytest.mark.parametrize(
    ("shape", "ranks", "procs"),
    [
        ((64, 64, 64), 2, (2, 1, 1)),
        ((64, 64, 64), 4, (2, 2, 1)),
        ((64, 64, 64), 8, (2, 2, 2)),
        ((64, 64, 64), 12, (3, 2, 2)),
        ((8, 8, 512), 4, (1, 1, 4)),
        ((1, 100), 7, (1, 7)),
        ((3, 3), 9, (3, 3)),
        ((3200,) * 3, 10**6, (100, 100, 100)),
    ],
)
def test_the_default_has_the_least_surface_and_spares_the_last_axis(shape, ranks, procs):
    assert ph.Partition.regular(shape, ranks).procs == procs


def test_the_default_is_the_best_of_all_layouts():
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape, ranks = rng.integers(1, 9, rng.integers(1, 5)), int(rng.integers(1, 49))
        factors = [d for d in range(1, ranks + 1) if ranks % d == 0]
        layouts = []
        for procs in itertools.product(factors, repeat=len(shape)):
            if math.prod(procs) == ranks:
                used = np.minimum(procs, shape)
                layouts.append((-used.prod(), (used - 1) @ (shape.prod() // shape), procs[::-1]))
        assert ph.Partition.regular(shape, ranks).procs == min(layouts)[2][::-1]


def test_partitions_near_the_limits_are_made_at_once():
    assert math.prod(ph.Partition.regular((1000,) * 6, 14_414_400).procs) == 14_414_400
    cyclic = ph.Partition.block_cyclic((10**12 + 1,), (10**6,), 2)
    assert (cyclic.box(-1), cyclic.owner(-1)) == (((10**12,), (10**12 + 1,)), 0)


AXIS = st.tuples(
    st.integers(1, 9),
    st.integers(1, 4),
    st.integers(1, 2),
    st.integers(-9, 9),
    st.integers(0, 12),
    st.booleans(),
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(st.lists(AXIS, min_size=1, max_size=3))
def test_blocks_tile_the_grid_and_are_found(axes):
    shape, procs, blocks, lo, length, periodic = zip(*axes, strict=True)
    regular = ph.Partition.regular(shape, procs, blocks=blocks)
    numbers = range(len(regular))
    listed = ph.Partition(
        shape, [regular.box(k) for k in numbers], [regular.owner(k) for k in numbers]
    )
    cells = np.full(shape, -1)
    for k in numbers:
        assert (cells[regular.box(k).slices] == -1).all()
        cells[regular.box(k).slices] = k
    assert cells.min() >= 0
    query = ph.Box(lo, tuple(np.add(lo, length).tolist()))
    ranges = [
        [i % n for i in range(a, b) if wraps or 0 <= i < n]
        for a, b, n, wraps in zip(*query, shape, periodic, strict=True)
    ]
    expected = sorted({cells[at] for at in itertools.product(*ranges)})
    assert regular.overlapping(query, periodic) == listed.overlapping(query, periodic) == expected
    assert regular.rank_count == listed.rank_count
    for rank in range(regular.rank_count + 1):
        assert regular.blocks_of(rank) == listed.blocks_of(rank)


def test_a_coarse_cell_goes_with_the_first_cell_in_it():
    fine = ph.Partition.regular((11, 6), (3, 2))
    coarse = fine.coarsened((2, 3))
    assert coarse.shape == (6, 2)
    for x, y in itertools.product(range(6), range(2)):
        cell, first = ((x, y), (x + 1, y + 1)), ((2 * x, 3 * y), (2 * x + 1, 3 * y + 1))
        assert list(coarse.overlapping(cell)) == list(fine.overlapping(first))


def test_cuts_and_rank_order():
    partition = ph.Partition.from_cuts([[0, 2, 7], [0, 4]], ranks=[3, 1])
    assert partition.box(1) == ((2, 0), (7, 4)) and partition.box(1).shape == (5, 4)
    assert (partition.owner(1), partition.coords(1), partition.coords(0)) == (1, (1, 0), None)


@pytest.mark.parametrize(
    ("message", "make"),
    [
        ("does not lie in", lambda: ph.Partition((4,), [((0,), (5,))], [0])),
        ("boxes must", lambda: ph.Partition((4, 4), [((0,), (4,))], [0])),
        ("owners must", lambda: ph.Partition((4,), [((0,), (4,))], [0, 1])),
        ("must rise", lambda: ph.Partition.from_cuts([[0, 3, 2]])),
        ("different ranks", lambda: ph.Partition.regular((4,), (2,), ranks=[1, 1])),
        ("different ranks", lambda: ph.Partition.regular((4,), (2,), ranks=range(10**12))),
        ("owners must", lambda: ph.Partition((4,), [((0,), (4,))], range(10**12))),
        ("ranks, but the limit", lambda: ph.Partition((4,), [((0,), (4,))], [2**63])),
        ("ranks, but the limit", lambda: ph.Partition.regular((8, 8), 10**18)),
        ("ranks, but the limit", lambda: ph.Partition.regular((8, 8), (10**10, 10**10))),
        ("ranks, but the limit", lambda: ph.Partition.replicated((8,), 10**10)),
        ("ranks, but the limit", lambda: ph.Partition.from_cuts([range(10**12)])),
        ("blocks, but the limit", lambda: ph.Partition.regular((8, 8), 1, blocks=(10**5,) * 2)),
        ("blocks, but the limit", lambda: ph.Partition.block_cyclic((10**12,), (1,), 1)),
    ],
)
def test_bad_partitions_are_refused(message, make):
    with pytest.raises(ph.Error, match=message):
        make()
