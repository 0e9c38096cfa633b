"""Files that release 0.1.0 wrote, where no other test has the run that they need.

The others lie beside the tests of checkpoints, control folders, colloids, traces and `lulesh`.
"""

import json
import shutil

import numpy as np
import pytest
from launch import ROOT, mpirun, on_ranks
from stored import assert_holds, sample

from pgashalo.commands.cli import main

BENCHMARKS = {
    "colloids": "colloids --edge 16 --steps 1",
    "contention": "contention --sizes 8 --seconds 0.001",
    "flow": "flow --edge 9 -n 16 --only poisson",
    "lb": "lb --edges 4 --ranks 2 --steps 1",
    "lb-cases": "lb --cases periodic --edges 16 --steps 1",
    "lulesh": "lulesh --edge 4 -s 3 -i 2",
    "lulesh-resize": "lulesh --resize --edge 6 -i 2",
    "lulesh-rebalance": "lulesh --rebalance 2 --edge 6 -i 4",
}


def run_the_benchmarks():
    from pgashalo_bench import cli

    for name, words in BENCHMARKS.items():
        assert cli.main([*words.split(), "--repeats", "1", "--json", name]) == 0


@pytest.mark.slow
def test_the_benchmarks_still_write_all_that_they_did(tmp_path):
    on_ranks(2, run_the_benchmarks, cwd=tmp_path)
    for name in BENCHMARKS:
        stored = sample(f"bench/samples/{name}-version-1.json")
        if name == "flow":  # but for the simulated latency: see the changelog
            del stored["rows"][1], stored["rows"][0]["latency_us"]
        assert_holds(json.loads((tmp_path / name).read_text()), stored)


def test_map_still_writes_all_that_it_did(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    words = "map --stencil 2x2x2 --machine torus:2x2 --ppn 2 --hosts n[1-4] --rankfile ranks --json"
    assert main(words.split()) == 0
    found, stored = (
        json.loads(capsys.readouterr().out),
        sample("placement/samples/map-version-1.json"),
    )
    assert_holds(found, stored)
    assert (found["before"], found["after"]) == (stored["before"], stored["after"])


def test_a_set_whose_job_was_killed_between_two_renames_is_continued(tmp_path):
    shutil.copytree(
        ROOT / "tests/ludwig/samples/killed-between-renames", tmp_path, dirs_exist_ok=True
    )
    assert (tmp_path / ".ludwig-lb-journal").exists()
    with (tmp_path / "input").open("a") as file:
        file.write("N_start 3\n")
    mpirun(2, "ludwig-lb", cwd=tmp_path)
    found, unbroken = (
        np.fromfile(tmp_path / name) for name in ("phi-000000006.001-001", "unbroken-phi-000000006")
    )
    np.testing.assert_allclose(found, unbroken, rtol=0, atol=1e-15)
    assert not list(tmp_path.glob(".*"))
