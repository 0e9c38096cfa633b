"""`pgashalo-bench lb` at small sizes. It fails if its three exchanges give different results."""

import json
import sys

import pytest
from launch import mpirun

QUICK = ["pgashalo-bench", "lb", "--repeats", 1, "--steps", 2, "--json"]
EXCHANGES = ["datatypes", "segments", "windows"]


@pytest.mark.parametrize("ranks", [2, pytest.param(8, marks=pytest.mark.slow)])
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
    peer.write_text(f"#!{sys.executable}\nprint('{report}')\n")
    peer.chmod(0o755)
    options = ["--cases", "--edges", 16, "--ludwig", peer, "--lbmpy", peer, "--plot", "cases.png"]
    rows = json.loads(mpirun(2, *QUICK, *options, cwd=tmp_path).stdout)["rows"]
    assert [row["case"] for row in rows if "ludwig" in row] == ["periodic", "binary"]
    assert (rows[0]["ludwig"], rows[0]["lbmpy"]) == pytest.approx((1.0, 4.0))
    assert rows[0]["over_lbmpy"] == pytest.approx(rows[0]["mlups"] / 4)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "words"),
    [(["--ranks", 3], "this job has 2"), (["--edges", 8, "--lbmpy", "absent"], "cannot run")],
)
def test_mistakes_are_named(options, words):
    job = mpirun(2, *QUICK, *options, check=False)
    assert job.returncode and words in job.stderr and "Traceback" not in job.stderr
