"""The `lulesh` command as a user meets it: output, files and failures."""

import contextlib
import io
import json
import os
import re
import resource
import signal
import time
from pathlib import Path

import numpy as np
import pytest
from launch import finish, mpirun, on_ranks, run, start
from lulesh import cli
from lulesh.native import available_kernels
from lulesh.problem import Problem
from lulesh.simulation import Breakdown, Simulation
from lulesh.state import State, mesh_grid
from pgashalo_bench import cli as bench
from stored import assert_holds, sample

import pgashalo as ph


def command(flags):
    """Run the command in this job, and return its status, stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.main(flags.split())
    return status, out.getvalue(), err.getvalue()


def test_the_report_on_two_ranks(tmp_path):
    path = tmp_path / "results.json"
    done = mpirun(2, "lulesh", "-s", 4, "-p", "--resize", "30:1", "--json", path)
    assert "global edge 5 is the nearest" in done.stdout
    lines = re.findall(r"(?m)^cycle = (\d+), time = (\S+), dt=(\S+)$", done.stdout)
    assert [int(line[0]) for line in lines] == list(range(1, 73))
    assert lines[-1][1:] == ("1.000000e-02", "1.193338e-04")
    assert len(re.findall(r"step 30: 2 -> 1 ranks in [\d.]+ s", done.stdout)) == 1
    assert done.stdout.count("Final Origin Energy =  7.853665e+03") == 1
    assert_holds(json.loads(path.read_text()), sample("lulesh/results-v1.json"))


def test_the_q_limit_ends_the_whole_job():
    done = mpirun(2, "lulesh", "--edge", 5, "--q-limit", 100, check=False)
    assert done.returncode == 254
    message = "lulesh: cycle 3, zone 1 (x=1, y=0, z=0): the artificial viscosity q is above"
    assert done.stderr.count(message) == 1
    assert "Run completed" not in done.stdout


@pytest.mark.slow
def test_a_closed_pipe_ends_the_run_quietly():
    done = run("bash", "-o", "pipefail", "-c", "lulesh -s 60 -p | head -1", check=False)
    assert (done.returncode, done.stderr) == (141, "")


def refuse_and_accept():
    speaks = ph.world().rank == 0
    for flags, cause in {
        "-s 0": "must be at least 1",
        "--edge 100000": "100000^3 zones",
        "-s 4000000000": "zones in 11 regions",
        "-s 3 --json missing/results.json": "cannot write missing/results.json: No such file",
        "-s 3 -c 1000000000000": "at most 1000000",
        "--edge 100000 -v": "No space for the plot",
        "-s 3 --json .": "it is a directory",
        "-s 3 --kernels mmx": "no 'mmx' kernels",
        "-s 3 --resize 4:1000000": "cannot resize at step 4: 1000000 ranks are too many",
    }.items():
        status, out, err = command(flags)
        assert status == 255 and "Run completed" not in out
        assert cause in err if speaks else not err, err

    # A rank that sleeps through a failure is let go.
    for flags, status in (
        ("--edge 100000 --resize 0:1", 255),
        ("-s 4 --q-limit 9 --resize 1:1", 254),
    ):
        assert command(flags)[0] == (status if speaks else 0)

    status, out, _ = command("-h")
    assert status == 0 and ("--edge" in out) == speaks
    assert command("--edge 4 -q -p -b 10 -i 5000000000") == (0, "", "")
    assert command("--edge 1 -q") == (0, "", "")
    status, out, _ = command("--edge 3 -i 0 -c 3000000000 --json none.json")
    assert status == 0 and "nan" not in out
    if speaks:
        assert "Iteration count     =  0" in out
        results = json.loads(Path("none.json").read_text())
        assert results["eos_evaluations_per_cycle"] == 2 + 25 * 30000000010
        assert results["total_energy"] == pytest.approx(616.9915625, rel=1e-14)
        assert [path.name for path in Path().iterdir()] == ["none.json"]

    invert_a_zone()


def invert_a_zone():
    problem = Problem(6)
    for kernels in available_kernels():
        for name, shove, cause in ("position", 2, "Jacobian"), ("velocity", 1e6, "volume"):
            with mesh_grid(problem, ph.world()) as grid:
                state = State.initial(problem, grid)
                simulation = Simulation(problem, state, kernels=kernels)
                simulation.step()
                field = getattr(state, name)
                if (nodes := field.gather()) is not None:
                    nodes[6, 3, 2, 5] -= shove  # a node of the top side, into the mesh
                field.scatter(nodes)
                message = rf"cycle 2, zone 196 \(x=4, y=2, z=5\): inverted zone: its {cause}"
                with pytest.raises(Breakdown, match=message):
                    simulation.step()
                    simulation.settle()


def test_every_rank_fails_or_succeeds_alike(tmp_path):
    on_ranks(2, refuse_and_accept, cwd=tmp_path)


def plot_in_each_number_of_files():
    for cycles, files, more in (38, 1, ""), (39, 99, ""), (40, 2, "--resize 9:3"):
        assert command(f"--edge 7 -i {cycles} -v -f {files} --json {cycles}.json {more}")[0] == 0


@pytest.mark.slow
def test_vtk_reads_the_plot(tmp_path):
    xml = pytest.importorskip("vtkmodules.vtkIOXML")
    from vtkmodules.util.numpy_support import vtk_to_numpy

    on_ranks(4, plot_in_each_number_of_files, cwd=tmp_path)
    for cycles, files in (38, 1), (39, 7), (40, 2):
        assert len(list(tmp_path.glob(f"lulesh_plot_c{cycles}.*.vts"))) == files
        results = json.loads((tmp_path / f"{cycles}.json").read_text())
        reader = xml.vtkXMLPStructuredGridReader()
        reader.SetFileName(str(tmp_path / f"lulesh_plot_c{cycles}.pvts"))
        reader.Update()
        mesh = reader.GetOutput()
        assert mesh.GetExtent() == (0, 7, 0, 7, 0, 7)
        zones, nodes = mesh.GetCellData(), mesh.GetPointData()
        e, p, v, region = (vtk_to_numpy(zones.GetArray(name)) for name in ("e", "p", "v", "region"))
        mass = (1.125 / 7) ** 3
        assert (e[0], p.max()) == (results["origin_energy"], results["max_pressure"])
        assert e.sum() * mass == pytest.approx(results["internal_energy"], rel=1e-13)
        assert region.min() >= 1 and region.max() == 11

        share = np.r_[0.5, np.ones(6), 0.5]
        speed = vtk_to_numpy(nodes.GetArray("speed")).reshape(8, 8, 8)
        kinetic = mass / 2 * (speed**2 @ share @ share @ share)
        assert kinetic == pytest.approx(results["kinetic_energy"], rel=1e-13)
        points = vtk_to_numpy(mesh.GetPoints().GetData()).reshape(8, 8, 8, 3)
        assert not points[:, :, 0, 0].any() and not points[0, :, :, 2].any()  # the mirrors
        np.testing.assert_allclose(points[..., 0], points[..., 2].T, atol=1e-12)
        assert points[-1, -1, -1] == pytest.approx([1.125] * 3) and v[0] > 2


def run_on_threads():
    problem = Problem(9, cost=3)
    for kernels in available_kernels():
        states = set()
        for threads in "", "2", "4,2", "30":
            os.environ["OMP_NUM_THREADS"] = threads
            with mesh_grid(problem, ph.world()) as grid:
                state = State.initial(problem, grid)
                state.velocity.interior[...] = np.random.default_rng(2).random((10, 10, 3, 10))
                simulation = Simulation(problem, state, kernels=kernels)
                for _ in range(6):
                    simulation.step()
                simulation.settle()
                states.add((repr(state.clock), *(f.interior.tobytes() for f in state.fields)))
        assert len(states) == 1
    assert len(os.listdir("/proc/self/task")) >= 9
    os.environ["OMP_NUM_THREADS"] = "two"
    assert command("-s 3")[::2] == (
        255,
        "lulesh: OMP_NUM_THREADS must be a number from 1 to 4096, not 'two'\n",
    )
    del os.environ["OMP_NUM_THREADS"]
    assert ph.kernel_threads() == 1


@pytest.mark.kernels
def test_any_number_of_threads_gives_the_same_bits():
    on_ranks(1, run_on_threads, env={"OMP_WAIT_POLICY": "passive"})


def measure_memory():
    peaks = []
    for edge in 1, 60:
        assert command(f"--edge {edge} -i 2")[0] == 0
        peaks.append(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    assert 100 < (peaks[1] - peaks[0]) / 60**3 <= 350


def test_memory_per_zone():
    on_ranks(1, measure_memory)


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize()


def leave_and_measure():
    """While it sleeps, a rank holds none of the 27 MB that its half of the mesh took."""
    assert command("--edge 2 -i 2 --resize 1:1")[0] == 0
    before, sleep, asleep = resident_bytes(), ph.Pool.sleep, []
    ph.Pool.sleep = lambda pool: asleep.append(resident_bytes()) or sleep(pool)
    assert command("--edge 64 -i 3 --resize 1:1")[0] == 0
    assert len(asleep) == ph.world().rank and all(size < before + 5e6 for size in asleep)


def test_a_rank_that_leaves_frees_its_zones():
    on_ranks(2, leave_and_measure)


@pytest.mark.slow
def test_growing_past_the_launched_ranks():
    done = mpirun(1, "lulesh", "-s", 5, "--resize", "10:3", "--resize", "40:2")
    changes = re.findall(r"step (\d+): (\d) -> (\d) ranks in [\d.]+ s", done.stdout)
    assert changes == [("10", "1", "3"), ("40", "3", "2")]
    assert done.stdout.count("Running problem size") == 1
    assert done.stdout.count("Final Origin Energy =  7.853665e+03") == 1


@pytest.mark.slow
def test_requests_from_outside(tmp_path):
    control = tmp_path / "control"
    job = start(["mpiexec", "-n", 2, "lulesh", "-s", 60, "-c", 20, "--control", control])
    try:
        while job.poll() is None and not (control.is_dir() and any(control.iterdir())):
            time.sleep(0.05)
        assert "2 -> 1 ranks" in run("pgashalo", "resize", control, 1).stdout
        assert run("pgashalo", "resize", control, 1000000, check=False).returncode
        assert "1 -> 2 ranks" in run("pgashalo", "resize", control, 2).stdout
    finally:
        os.killpg(job.pid, signal.SIGTERM)
        out = finish(job, check=False).stdout
    assert re.findall(r"(\d -> \d) ranks in", out) == ["2 -> 1", "1 -> 2"]


def benchmark(flags):
    status = bench.main(f"lulesh --repeats 1 --json rows.json {flags}".split())
    rows = json.loads(Path("rows.json").read_text())["rows"]
    ph.world().Barrier()
    return status, rows


def run_the_benchmarks():
    status, (one, two, *weak) = benchmark("--edge 5 -s 5 --reference peer")
    assert status == 0 and one["reference"] == 72 * 5**3 / 1e6 / 0.5 and "reference" not in two
    assert one["x heap kept"] == one["Mzones/s"] / one["reference"]
    assert 0 < two["exchanges"] < 1
    assert [(row["scaling"], row["edge"]) for row in weak] == [("weak", 5), ("weak", 6)]
    assert benchmark("--edge 5 -i 3 --reference peer")[0] == 1  # the peer's answer is wrong

    status, rows = benchmark("--resize --edge 8 -i 5")
    assert status == 0 and [(row["from"], row["to"]) for row in rows] == [(2, 1), (1, 2)]
    status, (row,) = benchmark("--rebalance 4 --edge 16 -i 40 -r 21 -b 3 -c 99 --plot gain.png")
    assert status == 0 and row["moves"] >= 1


@pytest.mark.slow
def test_the_benchmark(tmp_path):
    peer = tmp_path / "peer"
    peer.write_text("#!/bin/sh\necho 'Final Origin Energy = 7.853665e+03 ( 0.5 overall)'\n")
    peer.chmod(0o755)
    done = on_ranks(2, run_the_benchmarks, cwd=tmp_path)
    assert "found the origin energy 7.853665e+03" in done.stderr
    assert (tmp_path / "gain.png").read_bytes().startswith(b"\x89PNG")
