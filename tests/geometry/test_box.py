"""Box algebra against sets of cells. No MPI."""

import itertools

import numpy as np
import pytest

from pgashalo import Box, Error
from pgashalo.geometry.box_arrays import common, ghost_cells


def cells(box):
    return list(itertools.product(*map(range, *box)))


def random_boxes(rng, count, ndim):
    lo = rng.integers(-4, 5, (count, ndim))
    hi = lo + rng.integers(0, 6, (count, ndim))
    return [Box(tuple(a), tuple(b)) for a, b in zip(lo.tolist(), hi.tolist(), strict=True)]


@pytest.mark.parametrize("ndim", [1, 2, 3])
def test_algebra_agrees_with_sets_of_cells(ndim):
    rng = np.random.default_rng(ndim)
    for a, b in itertools.pairwise(random_boxes(rng, 200, ndim)):
        both = a.intersection(b)
        assert set(cells(both)) == set(cells(a)) & set(cells(b))
        assert both.size == len(cells(both))
        assert Box.around([a, both]) == a
        rest = [cell for part in a.without(b) for cell in cells(part)]
        assert sorted(rest) == sorted(set(cells(a)) - set(cells(b)))
        slabs = list(a.slabs(most := int(rng.integers(0, 30))))
        assert [cell for slab in slabs for cell in cells(slab)] == cells(a)
        assert all(0 < slab.size <= max(most, 1) for slab in slabs)
        images = list(a.images((3,) * ndim, (True,) * ndim))
        assert sorted(c for part, back in images for c in cells(part.shifted(back))) == cells(a)
        assert all(0 <= x < 3 for part, _ in images for cell in cells(part) for x in cell)


def test_slices_and_growth():
    box = Box.from_slices(np.s_[:3, 2:5])
    assert box == ((0, 2), (3, 5))
    assert box.within((-1, 2)) == np.s_[1:4, 0:3]
    assert box.grown(1) == ((-1, 1), (4, 6))
    assert box.grown([(0, 1), 2]) == ((0, 0), (4, 7))
    assert len(list(Box((0, 0), (6, 4)).slabs(9))) == 3
    for slices in (np.s_[1:,], np.s_[0:4:2,]):
        with pytest.raises(Error, match="a stop and without a step"):
            Box.from_slices(slices)
    with pytest.raises(Error, match="no boxes"):
        Box.around([])


def test_many_boxes_meet_as_single_ones_do():
    rng = np.random.default_rng(0)
    lo, other_lo = rng.integers(0, 40, (150, 2)), rng.integers(0, 40, (120, 2))
    hi, other_hi = lo + rng.integers(0, 7, lo.shape), other_lo + rng.integers(0, 7, other_lo.shape)
    hi[0], other_hi[0] = 50, 50
    expected = [
        (i, j, *shared)
        for i, box in enumerate(map(Box, lo.tolist(), hi.tolist()))
        for j, other in enumerate(map(Box, other_lo.tolist(), other_hi.tolist()))
        if (shared := box.intersection(other)).size
    ]
    found = zip(*common(lo, hi, other_lo, other_hi), strict=True)
    assert [(i, j, tuple(low), tuple(high)) for i, j, low, high in found] == expected


@pytest.mark.parametrize("widths", [(1, 0), (2, 3), (11, 4)])
@pytest.mark.parametrize("periodic", [(True, True), (True, False), (False, False)])
def test_ghost_cells_are_those_of_a_padded_array(widths, periodic):
    lo = np.array([(0, 0), (2, 0), (2, 1), (3, 3)])
    hi = np.array([(2, 3), (5, 1), (5, 3), (3, 3)])
    owner = np.array([[0, 0, 0]] * 2 + [[1, 2, 2]] * 3)
    for axis, wraps in enumerate(periodic):
        pad = [(w * (a == axis),) * 2 for a, w in enumerate(widths)]
        owner = np.pad(owner, pad, "wrap") if wraps else np.pad(owner, pad, constant_values=-1)
    grown = [owner[tuple(map(slice, lo[i], hi[i] + 2 * np.array(widths)))] for i in range(3)]
    expected = [(i, j, n) for i in range(3) for j in range(3) if (n := (grown[i] == j).sum())]
    found = ghost_cells(lo, hi, np.array(widths), (5, 3), periodic)
    assert list(zip(*found, strict=True)) == expected
