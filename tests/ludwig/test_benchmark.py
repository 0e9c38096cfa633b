"""`pgashalo-bench lb` at small sizes. It fails if its three exchanges give different results."""

import json
import sys

import ludwig_lb as lb
import pytest
from launch import SHARED, mpirun, needs_shared
from pgashalo_bench.lb_cases import CASES

QUICK = ["pgashalo-bench", "lb", "--repeats", 1, "--steps", 2, "--json"]
HOLD_50_MB = "import time; held = b'x' * 50_000_000; time.sleep(0.7)"
EXCHANGES = ["datatypes", "segments", "windows"]


@pytest.mark.parametrize("ranks", [2, pytest.param(8, marks=pytest.mark.thorough)])
def test_scaling_with_each_exchange(ranks, tmp_path):
    plot = ["--plot", tmp_path / "lb.png"] if ranks > 2 else []
    job = mpirun(ranks, *QUICK, "--edges", 2, 9, "--ranks", 1, ranks, *plot)
    rows = json.loads(job.stdout)["rows"]
    assert [(row["edge"], row["ranks"], row["exchange"]) for row in rows] == [
        (edge, n, name) for edge in (2, 9) for n in (1, ranks) for name in EXCHANGES
    ]
    assert all(0 < row["halo_share"] < 1 for row in rows)
    assert not plot or plot[1].read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_the_cases_beside_peers(tmp_path):
    peer = tmp_path / "peer"
    report = "Time step loop: 1 2 3 0.004096\\nfinished normally\\naa: 2.0 MLUPS\\nb: 4.0 MLUPS"
    peer.write_text(f"#!{sys.executable}\n{HOLD_50_MB}\nprint('{report}')\n")
    peer.chmod(0o755)
    options = [
        "--cases",
        "periodic",
        "rock",
        "binary",
        "--edges",
        16,
        "--ludwig",
        peer,
        "--lbmpy",
        peer,
        "--peer-runs",
        1,
    ]
    options += ["--plot", "cases.png"]
    rows = json.loads(mpirun(2, *QUICK, *options, cwd=tmp_path).stdout)["rows"]
    assert [row["case"] for row in rows if "ludwig" in row] == ["periodic", "binary"]
    assert (rows[0]["ludwig"], rows[0]["lbmpy"]) == pytest.approx((1.0, 4.0))
    assert 50 < rows[0]["ludwig_MB"] < 90 and all(row["MB"] > 20 for row in rows)
    assert rows[0]["over_lbmpy"] == pytest.approx(rows[0]["mlups"] / 4)


@pytest.mark.slow
def test_every_case_runs():
    rows = json.loads(mpirun(1, *QUICK, "--cases", "--edges", 16).stdout)["rows"]
    assert [row["case"] for row in rows if row["mlups"] > 0] == list(CASES)


@needs_shared
def test_the_cases_are_the_reference_timing_inputs(tmp_path):
    for name in {"binary", "lc", "noise", "shear", "electro"} & CASES.keys():
        (tmp_path / "input").write_text(CASES[name].text(64).replace("1000000", "100000"))
        theirs = SHARED / f"ludwig/perf/{name}-64/input"
        assert lb.read_input(tmp_path / "input") == lb.read_input(theirs), name


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words"),
    [(["--ranks", 3], "this job has 2"), (["--edges", 8, "--lbmpy", "absent"], "cannot run")],
)
def test_mistakes_are_named(options, words):
    job = mpirun(2, *QUICK, *options, check=False)
    assert job.returncode and words in job.stderr and "Traceback" not in job.stderr


@pytest.mark.slow
def test_the_poisson_solver_is_timed_on_the_right_answer():
    command = "pgashalo-bench", "poisson", "--edges", 5, 8, "--repeats", 2, "--json"
    rows = json.loads(mpirun(2, *command).stdout)["rows"]
    assert [row["edge"] for row in rows] == [5, 8] and max(row["error"] for row in rows) < 1e-13
    assert min(row["over_least"] for row in rows) == 1
