"""The check for overlapping transfers, against a count of every byte, and on large plans."""

import tracemalloc

import numpy as np
import pytest

from pgashalo.datatypes import Strided
from pgashalo.plan import races


def random_piece(rng):
    ndim = rng.integers(1, 4)
    shape, strides = rng.integers(1, 5, ndim).tolist(), rng.integers(-40, 41, ndim).tolist()
    offsets = rng.integers(-60, 60, shape[0]) if rng.random() < 0.3 else None
    dtype = np.dtype(f"V{rng.integers(1, 4)}")
    return Strided(int(rng.integers(1000, 1100)), tuple(shape), tuple(strides), dtype, offsets)


def byte_counts(piece):
    axes = [np.arange(n) * stride for n, stride in zip(piece.shape, piece.strides, strict=True)]
    axes[0] = axes[0] if piece.offsets is None else piece.offsets
    places = piece.address + sum(np.ix_(*axes, np.arange(piece.dtype.itemsize)))
    return np.bincount(places.ravel(), minlength=2000)


@pytest.mark.parametrize(("at_once", "comparison"), [(2**20, 64), (4, 64), (4, 0)])
def test_against_every_byte(monkeypatch, at_once, comparison):
    monkeypatch.setattr(races, "RUNS_AT_ONCE", at_once)
    monkeypatch.setattr(races, "RUNS_A_COMPARISON", comparison)
    rng, verdicts = np.random.default_rng(at_once + comparison), []
    for _ in range(120):
        pieces = [random_piece(rng) for _ in range(rng.integers(1, 4))]
        receives, reduces = int(rng.integers(1, len(pieces) + 1)), rng.random() < 0.5
        counts = [byte_counts(piece) for piece in pieces]
        racing = [
            [a, b]
            for a in range(receives)
            for b in range(receives if reduces else a, len(pieces))
            if (counts[a] * (counts[b] - (a == b))).any()
        ]
        assert races.first_race(pieces, receives, reduces) in (racing or [None])
        verdicts.append(bool(racing))
    assert 30 < sum(verdicts) < 90


def column(address, rows, offsets=None):
    return Strided(address, (rows,), (16,), np.dtype("f8"), offsets)


def test_huge_boxes_need_no_list_of_their_runs():
    rows = 10**11
    assert races.first_race([column(64, rows), column(72, rows)], 1, False) is None
    assert races.first_race([column(64, rows), column(64, rows)], 1, False) == [0, 1]
    assert races.first_race([column(64, rows)._replace(strides=(4,))], 1, False) == [0, 0]


def test_one_shared_byte_at_the_end_of_many_runs_is_found_in_bounded_memory(monkeypatch):
    monkeypatch.setattr(races, "RUNS_AT_ONCE", 2**12)
    rows, tables = 2**17, np.array([0, 16 * 2**17])
    sent = Strided(72, (2, rows), (0, 16), np.dtype("f8"), tables)
    last = 72 + 16 * (2 * rows - 1)
    tracemalloc.start()
    assert races.first_race([column(64, 2 * rows), sent], 1, False) is None
    assert races.first_race([column(64, 2 * rows), column(last + 7, 1), sent], 2, False) == [1, 2]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * rows
