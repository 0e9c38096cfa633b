"""`pgashalo-bench halo` and `sizes`, the limits of every benchmark, and the packing suite."""

import contextlib
import json
import sys

import pytest
from launch import ROOT, mpirun, on_ranks
from stored import assert_holds, sample

QUICK = ["sizes", "--sizes", "8", "100000", "--seconds", "0.001"]


def variants(row):
    return [key.removesuffix("_us") for key in row if key.endswith("_us")]


def test_halo_beside_its_peers(tmp_path):
    options = ["--edges", 4, "--components", 2, "--seconds", 0.001, "--json"]
    result = mpirun(2, "pgashalo-bench", "halo", *options, cwd=tmp_path)
    report = json.loads(result.stdout)
    assert [(row["split"], row["edge"]) for row in report["rows"]] == [(0, 4), (2, 4)]
    for row in report["rows"]:
        assert {"pgashalo", "wrapped", "floor", "persistent-26", "c"} <= row["variants"].keys()
        assert all(variant["ok"] for variant in row["variants"].values())
        assert row["over_C"] == row["C"] / row["pgashalo"]
    assert report["over_C"]["least"] == min(row["over_C"] for row in report["rows"])
    assert "geometric mean" in result.stderr
    assert_holds(report, sample("bench/samples/halo-version-1.json"))


@pytest.mark.slow
def test_halo_without_a_compiler_and_with_a_plot(tmp_path):
    options = ["halo", "--edges", 4, "--components", 1, "--seconds", 0, "--plot", "halo.png"]
    result = mpirun(2, "pgashalo-bench", *options, cwd=tmp_path, env={"MPICC": "false"})
    assert "The peer in C needs this MPI's mpicc" in result.stdout
    assert (tmp_path / "halo.png").read_bytes().startswith(b"\x89PNG")


def patterns(folder):
    from pgashalo_bench.cli import main

    for pattern in ("bandwidth", "bidirectional", "rate", "overlap"):
        output = ["--json", f"{folder}/{pattern}.json"]
        assert main([*QUICK, "--pattern", pattern, "--window", "4", *output]) == 0


@pytest.mark.parametrize("ranks", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_each_pattern_counts_what_it_moved(ranks, tmp_path):
    on_ranks(ranks, patterns, str(tmp_path))
    transfers = {"bandwidth": 4, "bidirectional": 8, "rate": 4 * (ranks // 2), "overlap": 2}
    for pattern, count in transfers.items():
        for row in json.loads((tmp_path / f"{pattern}.json").read_text())["rows"]:
            assert variants(row) == ["shm", "rma", "mpi"]
            assert row["rma_M/s"] == pytest.approx(count / row["rma_us"])
            assert row["mpi_GB/s"] == pytest.approx(count * row["bytes"] / row["mpi_us"] / 1000)
            assert ("shm_overlap" in row) == (pattern == "overlap")


ABSURD = {
    "halo --edges 100000": "largest case",
    "halo --components 10000000000000": "up to 1,000,000,000,000",
    "halo --seconds inf": "0 to 3600 seconds",
    "halo --repeats 1000000000": "up to 1,000,000",
    "sizes --sizes 1000000000000": "largest size",
    "sizes --seconds nan": "0 to 3600 seconds",
    "sizes --pattern rate --variants p2p": "only --pattern latency",
    "contention --sizes 1000000000000": "the messages",
    "lb --edges 16 100000": "--edges",
    "lb --cases rock --edges 1000000000000": "--edges",
    "colloids --edge 100000": "largest lattice",
    "flow --edge 100000": "Poisson's fields",
    "flow --only poisson --edge 8 --blocks 1000000000": "blocks",
    "flow --only poisson --edge 8 --workers 1000000000": "workers",
    "lulesh --edge 1000000": "edge",
    "lulesh -s 1000000000000": "edge",
}


def absurd_requests():
    from pgashalo_bench.cli import main

    for words in ABSURD:
        with contextlib.suppress(SystemExit):
            assert main(words.split()) == 1


def test_absurd_sizes_are_refused_at_once():
    lines = on_ranks(2, absurd_requests, timeout=60).stderr.splitlines()
    refusals = [line for line in lines if line.startswith("pgashalo-bench")]
    for refusal, cause in zip(refusals, ABSURD.values(), strict=True):
        assert cause in refusal


def test_table_and_json(tmp_path):
    table = mpirun(2, "pgashalo-bench", *QUICK, "--json", "out.json", cwd=tmp_path).stdout
    report = json.loads((tmp_path / "out.json").read_text())
    rows = report["rows"]
    assert_holds(report, sample("bench/samples/sizes-version-1.json"))
    assert [row["bytes"] for row in rows] == [8, 100000]
    for row, line in zip(rows, table.splitlines()[-2:], strict=True):
        assert variants(row) == ["shm", "rma", "p2p", "mpi"]
        assert line.split()[:2] == [str(row["bytes"]), f"{row['shm_us']:.2f}"]
        assert row["mpi_GB/s"] == pytest.approx(row["bytes"] / row["mpi_us"] / 1000)


@pytest.mark.slow
def test_between_hosts_with_a_plot(tmp_path):
    plot = tmp_path / "sizes.png"
    job = mpirun(2, "pgashalo-bench", *QUICK, "--json", "--plot", plot, two_hosts=True)
    report = json.loads(job.stdout)
    assert report["nodes"] == 2 and variants(report["rows"][0]) == ["rma", "p2p", "mpi"]
    assert plot.read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "complaint"), [(1, "needs two ranks"), (3, "wrong data")])
def test_failures(ranks, complaint):
    code = (
        "import sys, pgashalo as ph, pgashalo_bench.cli; "
        "ph.Segment.write_notify = lambda self, rank, at, data, slot: self.notify(rank, slot); "
        f"sys.exit(pgashalo_bench.cli.main({QUICK}))"
    )
    job = mpirun(ranks, sys.executable, "-c", code, check=False)
    assert job.returncode != 0 and complaint in job.stderr


@pytest.mark.slow
def test_the_packing_suite_checks_every_kernel():
    job = mpirun(1, "pytest", "-q", "--benchmark-disable", "bench/suite", cwd=ROOT)
    assert " passed" in job.stdout and "skipped" not in job.stdout


@pytest.mark.slow
def test_a_late_neighbour_is_timed_both_ways():
    options = ["--edge", 4, "--work", 50, "--repeats", 1, "--json"]
    rows = json.loads(mpirun(2, "pgashalo-bench", "late", *options).stdout)["rows"]
    assert [row["delay_us"] for row in rows] == [0, 50, 100, 200, 400]
    assert all(min(row["wait_us"], row["wait_any_us"]) >= 6 * 50 for row in rows)


@pytest.mark.parametrize(
    "ways", [["c"], pytest.param(["numba", "jax", "torch"], marks=pytest.mark.thorough)]
)
def test_interop_times_each_way(ways, tmp_path):
    options = ["interop", "--ways", *ways, "--edges", 8, "--repeats", 1, "--json"]
    result = mpirun(2, "pgashalo-bench", *options, env={"XDG_CACHE_HOME": str(tmp_path)})
    rows = json.loads(result.stdout)["rows"]
    assert len({row["from"] for row in rows}) == len(ways)
    assert rows[0]["speed_up"] == rows[0]["its_us"] / rows[0]["time_us"]
