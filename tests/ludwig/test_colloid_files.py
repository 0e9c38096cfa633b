"""Ludwig's colloid files, restarts with particles, and particles in ParaView."""

import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from pathlib import Path

import ludwig_lb as lb
import numpy as np
import pytest
from launch import ROOT, SHARED, mpirun, needs_shared, on_ranks
from ludwig.test_colloids import AWKWARD, CROWD

import pgashalo as ph

SAMPLES = ROOT / "tests/ludwig/samples"
FORMS = {
    "squirmers that meet": "ascii",
    "rarely rebuilt": "ascii",
    "between walls": "binary",
    "wetted": "binary",
    "two sets": "binary",
}
FIRST, LAST = 13, 24  # the first is between two rebuilds


def filed(name, start=0):
    config, form = AWKWARD[name], FORMS[name]
    colloids = replace(config.colloids, spheres=None, input_format=form, output_format=form)
    return replace(config, start=start, colloids=colloids)


def run_unbroken(root):
    for name in FORMS:
        folder = Path(root, name)
        with lb.prepare(filed(name), folder) as simulation:
            for step in (0, FIRST, LAST):
                simulation.step(step - simulation.time)
                lb.write_restart(simulation, folder)
                lb.write_paraview(simulation, folder)
                fields = {key: simulation.gather(key) for key in ("colloids", "dist", "solid")}
                if ph.world().rank == 0:
                    np.savez(folder / f"{step}.npz", **fields)


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("written")
    for name, form in FORMS.items():
        (root / name).mkdir()
        lb.write_spheres(AWKWARD[name].colloids.spheres, folder=root / name, form=form)
    on_ranks(2, run_unbroken, str(root))
    return root


def test_the_files_hold_ludwigs_records(written):
    start = np.load(written / "wetted/0.npz")["colloids"]
    np.testing.assert_array_equal(start["r"], [sphere.r for sphere in CROWD])
    name = f"config.cds{LAST:08d}.001-001"
    data = (written / "wetted" / name).read_bytes()
    binary = np.frombuffer(data, [("integers", "i4", 32), ("reals", "f8", 48)], offset=4)
    count, *words = (written / "rarely rebuilt" / name).read_text().split()
    assert int(count) == np.frombuffer(data, "i4", 1)[0] == len(CROWD)
    tables = {
        "wetted": np.hstack([binary["integers"], binary["reals"]]),
        "rarely rebuilt": np.array(words, float).reshape(-1, 80),
    }
    for case, table in tables.items():
        particles = np.load(written / case / f"{LAST}.npz")["colloids"]
        columns = [particles[field] for field in ("index", "a0", "ah", "r", "v", "w")]
        np.testing.assert_allclose(table[:, [0, *range(32, 43)]], np.column_stack(columns), 1e-15)


def restart_and_meet_damage(root):
    comm = ph.world()
    for name in FORMS:
        with lb.prepare(filed(name, FIRST), Path(root, name)) as simulation:
            simulation.step(LAST - FIRST)
            particles, dist = simulation.gather("colloids"), simulation.gather("dist")
        if comm.rank == 0:
            expected = np.load(Path(root, name, f"{LAST}.npz"))
            for field in ("index", "r", "v", "w", "m"):
                np.testing.assert_allclose(particles[field], expected["colloids"][field], 0, 1e-12)
            np.testing.assert_allclose(dist, expected["dist"], 0, 1e-13, err_msg=name)

    def refused(name, damage, message):
        path = Path(root, "config.cds.init.001-001")
        if comm.rank == 0:
            path.write_bytes(damage(Path(root, name, path.name).read_bytes()))
        comm.Barrier()
        with pytest.raises(lb.FileError, match=f"colloid_init: .*{path.name}: {message}"):
            lb.prepare(filed(name), root)

    refused("wetted", lambda data: data[:-8], "has 6140 bytes.* 12 colloids")
    refused("wetted", lambda data: b"", "has 0 bytes")
    refused("rarely rebuilt", lambda data: data[:-50], "has 959 numbers.* take 961")
    refused("rarely rebuilt", lambda data: b"", "has 0 numbers")
    refused(
        "rarely rebuilt", lambda data: data.replace(b"1.77", b"1,77"), r"holds some.* on line \d"
    )
    refused("rarely rebuilt", lambda data: b"\n1e18" + data, "must start .*'1e18' on line 2")
    refused(
        "rarely rebuilt", lambda data: data[:-25] + b"inf", "holds a number .*'inf' on line 817"
    )

    # Free format, as another program might save it.
    if comm.rank == 0:
        words = Path(root, "rarely rebuilt/config.cds.init.001-001").read_text().split()
        Path(root, "config.cds.init.001-001").write_text("\t\r\n".join(words), "utf-8-sig")
    comm.Barrier()
    with lb.prepare(filed("rarely rebuilt"), root) as simulation:
        assert comm.allreduce(len(simulation.local("colloids"))) == len(CROWD)

    # The stored file has a sphere at x = 3.4, whose sites were made solid when it was at 3.
    config = lb.Config(size=(6, 6, 6), start=3, colloids=lb.Colloids(rebuild_every=50))
    with lb.Simulation(replace(config, colloids=None)) as fluid:
        lb.write_restart(fluid, root)
    with lb.prepare(config, [root, SAMPLES]) as simulation:
        particles, solid = simulation.gather("colloids"), simulation.gather("solid")
    if comm.rank == 0:
        assert particles["r"].tolist() == [[3.4, 3, 3]]
        assert solid.sum(axis=(1, 2)).tolist() == [0, 1, 5, 1, 0, 0]


def test_restarts_continue_the_unbroken_run_and_damage_is_named(written):
    on_ranks(3, restart_and_meet_damage, str(written))


def test_vtk_reads_the_particles(written):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    folder = written / "wetted/paraview"
    frames = ElementTree.parse(folder / "colloids.pvd").findall("Collection/DataSet")
    assert [int(frame.get("timestep")) for frame in frames] == [0, FIRST, LAST]
    for frame in frames:
        reader = vtkXMLPolyDataReader()
        reader.SetFileName(str(folder / frame.get("file")))
        reader.Update()
        points = reader.GetOutput()
        particles = np.load(folder.parent / f"{frame.get('timestep')}.npz")["colloids"]
        assert points.GetNumberOfVerts() == len(CROWD)
        np.testing.assert_array_equal(vtk_to_numpy(points.GetPoints().GetData()), particles["r"])
        for name in ("index", "a0", "v", "w"):
            values = vtk_to_numpy(points.GetPointData().GetArray(name))
            np.testing.assert_array_equal(values, particles[name])


@needs_shared
@pytest.mark.slow
def test_the_file_agrees_with_ludwigs(tmp_path):
    source, name = SHARED / "ludwig/io-sample/colloid-ascii", "config.cds00000005.001-001"
    mpirun(2, "ludwig-lb", source / "input", cwd=tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    ours, theirs = ((folder / name).read_text() for folder in (tmp_path, source))
    assert list(map(len, ours.splitlines())) == list(map(len, theirs.splitlines()))
    np.testing.assert_allclose(*(np.array(t.split(), float) for t in (ours, theirs)), 0, 1e-14)
