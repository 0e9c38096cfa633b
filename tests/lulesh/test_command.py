"""The `lulesh` command as a user meets it: output, files and failures."""

import contextlib
import io
import json
import re
import resource
from pathlib import Path

import numpy as np
import pytest
from launch import mpirun, on_ranks, run
from lulesh import cli
from lulesh.native import available_kernels
from lulesh.problem import Problem
from lulesh.simulation import Breakdown, Simulation
from lulesh.state import State, mesh_grid

import pgashalo as ph


def command(flags):
    """Run the command in this job, and return its status, stdout and stderr."""
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = cli.main(flags.split())
    return status, out.getvalue(), err.getvalue()


def test_the_report_on_two_ranks():
    done = mpirun(2, "lulesh", "-s", 4, "-p")
    assert "global edge 5 is the nearest" in done.stdout
    lines = re.findall(r"(?m)^cycle = (\d+), time = (\S+), dt=(\S+)$", done.stdout)
    assert [int(line[0]) for line in lines] == list(range(1, 73))
    assert lines[-1][1:] == ("1.000000e-02", "1.193338e-04")
    assert done.stdout.count("Final Origin Energy =  7.853665e+03") == 1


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
        "-s 3 --json .": "it is a directory",
        "-s 3 --kernels mmx": "no 'mmx' kernels",
    }.items():
        status, out, err = command(flags)
        assert (status, out) == (255, "")
        assert cause in err if speaks else not err, err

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
    for cycles, files in (38, 1), (39, 99), (40, 2):
        assert command(f"--edge 7 -i {cycles} -v -f {files} --json {cycles}.json")[0] == 0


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


def measure_memory():
    peaks = []
    for edge in 1, 60:
        assert command(f"--edge {edge} -i 2")[0] == 0
        peaks.append(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
    assert 100 < (peaks[1] - peaks[0]) / 60**3 <= 350


def test_memory_per_zone():
    on_ranks(1, measure_memory)


@pytest.mark.slow
def test_the_benchmark(tmp_path):
    peer = tmp_path / "peer"
    peer.write_text("#!/bin/sh\necho 'Final Origin Energy = 7.853665e+03 ( 0.5 overall)'\n")
    peer.chmod(0o755)
    flags = ["pgashalo-bench", "lulesh", "--repeats", 1, "--edge", 5, "--reference", peer]
    done = mpirun(2, *flags, "-s", 5, "--json", tmp_path / "figures.json")
    assert "weak scaling" in done.stdout and "x heap kept" in done.stdout
    figures = json.loads((tmp_path / "figures.json").read_text())
    one, two = figures["strong scaling, edge 5"]
    assert one["peers"]["reference"] == 72 * 5**3 / 0.5 and not two["peers"]
    assert 0 < two["exchange_share"] < 1
    assert [row["edge"] for row in figures["weak scaling, 5^3 zones per rank"]] == [5, 6]

    wrong = mpirun(2, *flags, "-i", 3, check=False)
    assert wrong.returncode and "found the origin energy 7.853665e+03" in wrong.stderr
