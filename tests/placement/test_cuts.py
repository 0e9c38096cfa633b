"""Weighted cuts, the density behind them, and the rule that decides when to use them."""

import itertools

import numpy as np
import pytest

from pgashalo import Error
from pgashalo.placement import Density, Governor, bisect, cartesian_cuts, imbalance, inherit


def cells(box):
    return tuple(map(slice, *box))


def true_costs(cost, boxes):
    return np.array([cost[cells(box)].sum() for box in boxes])


def boxes_between(cuts):
    spans = itertools.product(*map(itertools.pairwise, cuts))
    return [tuple(zip(*span, strict=True)) for span in spans]


def blob(n, ndim):
    return 1 + 8.0 * (((np.indices((n,) * ndim) / n - 0.3) ** 2).sum(axis=0) < 0.06)


def test_bisection_tiles_any_grid():
    rng = np.random.default_rng(0)
    for _ in range(60):
        shape = rng.integers(1, 10, rng.integers(1, 4))
        cost = rng.random(shape) * (rng.random(shape) < rng.choice([0, 0.1, 1]))
        parts, width = int(rng.integers(1, 30)), int(rng.integers(1, 4))
        boxes = bisect(Density(cost), parts, min_width=width)
        assert len(boxes) == min(parts, np.maximum(shape // width, 1).prod())
        covered = np.zeros(shape, int)
        for box in boxes:
            covered[cells(box)] += 1
            assert (np.subtract(box[1], box[0]) >= np.minimum(width, shape)).all()
        assert (covered == 1).all()


@pytest.mark.parametrize("parts", [2, 3, 7, 27, 64])
def test_bisection_balances(parts):
    cost = blob(64, 3)
    assert imbalance(true_costs(cost, bisect(Density(cost), parts))) < 1.1


def test_an_even_load_gives_cubes():
    density = Density.measured((12, 12, 12), [((0, 0, 0), (12, 12, 12))], [1])
    assert sorted(bisect(density, 8)) == boxes_between([[0, 6, 12]] * 3)
    assert cartesian_cuts(density, (3, 1, 2)) == [[0, 4, 8, 12], [0, 12], [0, 6, 12]]


def test_cuts_along_one_axis_are_optimal():
    rng = np.random.default_rng(1)
    for width in (1, 2, 3) * 4:
        cost = rng.lognormal(0, 1.5, (13, 2))
        best = min(
            true_costs(cost, boxes_between([[0, *inner, 13], [0, 1, 2]])).max()
            for inner in itertools.combinations(range(1, 13), 2)
            if np.diff([0, *inner, 13]).min() >= width
        )
        cuts = cartesian_cuts(Density(cost), (3, 2), min_width=(width, 1))
        assert np.diff(cuts[0]).min() >= width
        assert true_costs(cost, boxes_between(cuts)).max() == pytest.approx(best)


def test_cartesian_cuts_balance_a_separable_load():
    x = np.linspace(1, 5, 200)
    cost = np.outer(x, x**2)
    assert imbalance(true_costs(cost, boxes_between(cartesian_cuts(Density(cost), (4, 4))))) < 1.05


def test_measured_boxes_equal_their_array():
    rng = np.random.default_rng(2)
    boxes = bisect(Density(rng.random((9, 8, 7))), 11)
    times, cost = rng.random(11), np.empty((9, 8, 7))
    for box, time in zip(boxes, times, strict=True):
        cost[cells(box)] = time / cost[cells(box)].size
    others = [*bisect(Density(rng.random(cost.shape)), 6), ((1, 1, 1), (1, 4, 4))]
    measured = Density.measured(cost.shape, boxes, times)
    for density in (measured, Density(cost)):
        assert density.costs(others) == pytest.approx(true_costs(cost, others))
    assert cartesian_cuts(measured, (2, 3, 2)) == cartesian_cuts(Density(cost), (2, 3, 2))
    refitted = Density.measured(cost.shape, others, np.arange(7), earlier=measured)
    assert refitted.costs(others) == pytest.approx([0, 1, 2, 3, 4, 5, 0])


@pytest.mark.parametrize(("ranks", "ndim", "n"), [(2, 3, 48), (7, 3, 48), (64, 2, 256)])
def test_measuring_and_cutting_settles_under_1_1(ranks, ndim, n):
    cost, rng = blob(n, ndim), np.random.default_rng(3)
    boxes, density, governor, moves = bisect(Density(cost * 0), ranks), None, Governor(), []
    for interval in range(16):
        times = true_costs(cost, boxes) * rng.normal(1, 0.005, ranks)
        density = Density.measured(cost.shape, boxes, times, earlier=density)
        proposal = bisect(density, ranks, like=boxes)
        if governor.decide(times.max(), density.costs(proposal).max(), times.mean()):
            boxes = proposal
            moves.append(interval)
    assert imbalance(true_costs(cost, boxes)) < 1.1
    assert moves[0] == 0
    assert moves[-1] < 12


def test_new_boxes_go_to_the_ranks_that_hold_them():
    old = boxes_between([[0, 4, 8, 12], [0, 2]])
    owners, moved = inherit(boxes_between([[0, 3, 9, 12], [0, 2]]), old, [2, 0, 1], 3)
    assert (owners.tolist(), moved) == ([2, 0, 1], 4)
    owners, moved = inherit(boxes_between([[0, 6, 12], [0, 2]]), old, [2, 0, 1], 2)
    assert (owners.tolist(), moved) == ([0, 1], 12)
    owners, moved = inherit(old, [((0, 0), (12, 2))], [1], 5)
    assert (sorted(owners), moved) == ([0, 1, 2], 16)


def test_a_move_must_pay():
    assert Governor().decide(1.0, 0.6, move_time=30)
    assert not Governor().decide(1.0, 0.6, move_time=50)
    assert not Governor().decide(1.0, 0.6, move_time=30, steps_left=10)
    governor = Governor()
    assert not any(governor.decide(1.0, 0.98, 0) for _ in range(100))
    assert [governor.decide(1.0, 0.93, 0) for _ in range(3)] == [False, False, True]


@pytest.mark.parametrize("times", [(1, 1), (1, 2), (3, 1, 2), (1, 0.995, 1.3)])
@pytest.mark.parametrize("promise", [0.0, 0.5, 0.8])
def test_false_promises_end_the_moves_until_the_load_changes(times, promise):
    governor, rng, moves = Governor(), np.random.default_rng(4), 0
    for _ in range(1000):
        time = times[moves % len(times)] * rng.normal(1, 0.02)
        moves += governor.decide(time, promise * time, 0)
    assert 1 <= moves <= 8
    assert any(governor.decide(10, 6, 0) for _ in range(5))


def test_a_drifting_load_is_followed():
    governor, time, worst = Governor(), 1.0, 0
    for _ in range(300):
        time = 1.0 if governor.decide(time, 1.0, 0.5) else time + 0.02
        worst = max(worst, time)
    assert worst < 1.2


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Density([1, -1]), "not negative"),
        (lambda: Density.measured((4,), [((0,), (5,))], [1]), "outside"),
        (lambda: Density.measured((4,), [((0,), (3,)), ((2,), (4,))], [1, 1]), "overlap"),
        (lambda: cartesian_cuts(Density([1, 1, 1]), (2,), min_width=2), "too few"),
        (lambda: bisect(Density([1]), 0), "at least 1"),
        (lambda: inherit([((0,), (1,))] * 2, [((0,), (1,))], [0], 1), "2 boxes"),
        (lambda: Governor().decide(np.nan, 1, 1), "finite"),
        (lambda: Governor(margin=0), "margin"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(Error, match=cause):
        call()
