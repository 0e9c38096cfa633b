"""`pgashalo-bench flow` at small sizes. It checks its own results, and fails if they are wrong."""

import json

import pytest
from launch import mpirun

SMALL = ["pgashalo-bench", "flow", "--repeats", 1, "--edge", 9, "-n", 65, "--json"]


def test_poisson_is_timed_against_the_fastest_loop():
    rows = json.loads(mpirun(2, *SMALL, "--only", "poisson", "--workers", 2).stdout)["rows"]
    assert [row["case"] for row in rows] == ["poisson"]
    assert all(row["peer_us"] == min(row["loops_us"].values()) for row in rows)


@pytest.mark.slow
def test_all_parts_run_and_are_drawn(tmp_path):
    rows = json.loads(mpirun(1, *SMALL, "--plot", tmp_path / "flow.png").stdout)["rows"]
    assert {row["case"] for row in rows} == {"overhead", "poisson", "cannon"}
    assert rows[-1]["speedup"] == pytest.approx(rows[-1]["peer_us"] / rows[-1]["flow_us"])
    assert (tmp_path / "flow.png").read_bytes().startswith(b"\x89PNG")
