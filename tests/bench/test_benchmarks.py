"""`pgashalo-bench sizes`, and the suite that times the packing kernels."""

import json
import sys

import pytest
from launch import ROOT, mpirun

QUICK = ["sizes", "--sizes", "8", "100000", "--seconds", "0.001"]


def variants(row):
    return [key.removesuffix("_us") for key in row if key.endswith("_us")]


def test_table_and_json(tmp_path):
    table = mpirun(2, "pgashalo-bench", *QUICK, "--json", "out.json", cwd=tmp_path).stdout
    rows = json.loads((tmp_path / "out.json").read_text())["rows"]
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
