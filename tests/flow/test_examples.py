"""The two examples. Each checks itself against a serial result, and fails if they differ."""

import re
import sys

import pytest
from launch import ROOT, mpirun

slow = pytest.mark.slow


def example(name, ranks, *args, **options):
    return mpirun(ranks, sys.executable, ROOT / "examples" / name, *args, **options)


def test_poisson_matches_a_serial_solve_and_is_of_second_order():
    out = example("poisson.py", 2).stdout
    assert out.count("same bits as serial") == 3
    orders = [float(order) for order in re.findall(r"order (\S+)", out)]
    assert orders == pytest.approx([2, 2], abs=0.1)


@pytest.mark.parametrize(
    ("ranks", "sizes"),
    [
        (1, [33]),
        (4, [100, 4, 71]),
        pytest.param(9, [100, 4, 71], marks=pytest.mark.thorough),
    ],
)
def test_cannon_matches_numpy(ranks, sizes):
    assert float(example("cannon.py", ranks, *sizes).stdout.split("error")[1]) < 1e-11


@slow
def test_cannon_refuses_ranks_that_make_no_square():
    job = example("cannon.py", 2, check=False)
    assert job.returncode
    assert "must be a square" in job.stderr
