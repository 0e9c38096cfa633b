"""Ludwig's files, restart sets, and output for ParaView and pictures."""

import resource
import shutil
import xml.etree.ElementTree as ElementTree
from dataclasses import replace
from pathlib import Path

import ludwig_lb as lb
import numpy as np
import pytest
from launch import SHARED, mpirun, needs_shared, on_ranks, run
from ludwig_lb.commands import plot
from ludwig_lb.files import lattice, layout, maps, slices, text

import pgashalo as ph

SIZE = (7, 6, 5)
MIXTURE = lb.Binary(a=-0.0625, b=0.0625, kappa=0.04, mobility=0.15, gradient="3d_27pt_solid")
FLOW = lb.Config(
    size=SIZE,
    viscosity=0.1,
    force=(1e-5, 0, 2e-5),
    pulse_amplitude=(1e-5, 0, 0),
    pulse_frequency=0.03,
    initial=lb.InitialFlow(kind="1d_poiseuille", u=(0.01, 0.02, 0.03)),
)


def with_files(config, **options):
    files = lb.FileOptions(**options)
    return replace(config, output=lb.Output(dist=files, rho=files, vel=files, phi=files, map=files))


CUT = {"input_grid": (2, 1, 3), "output_grid": (2, 1, 3)}
ASCII = {"input_format": "ascii", "output_format": "ascii"}
CONFIGS = {
    "walls": replace(FLOW, walls=lb.Walls(axes=(0, 1, 0), speed_top=0.01)),
    "mixture": replace(FLOW, binary=MIXTURE, porous=lb.Porous(structure="file", with_wetting=True)),
    "two-sets-ascii": with_files(
        replace(FLOW, binary=replace(MIXTURE, method="symmetric_lb")), **ASCII
    ),
    "six-files": with_files(replace(FLOW, binary=MIXTURE), **CUT),
}
SPHERES = [lb.Sphere(a0=1.0)] * 9
SOLID = np.random.default_rng(1).random(SIZE) < 0.2


def state(simulation):
    names = ["dist", "rho", "vel", "solid", *(["phi"] if simulation.config.binary else [])]
    return {name: simulation.gather(name) for name in names}


def run_unbroken(root):
    for name, config in CONFIGS.items():
        simulation = lb.prepare(replace(config, grid=(1, 1, 2)), f"{root}/{name}")
        for step in (3, 6):
            simulation.step(3)
            lb.write_restart(simulation, f"{root}/{name}")
            lb.write_paraview(simulation, f"{root}/{name}")
            fields = state(simulation)
            if ph.world().rank == 0:
                np.savez(f"{root}/{name}/{step}.npz", **fields)
        simulation.close()


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    root = tmp_path_factory.mktemp("written")
    (root / "mixture").mkdir()
    lb.write_map(SOLID, 0.01, np.linspace(-0.01, 0.01, SIZE[2]), folder=root / "mixture")
    on_ranks(2, run_unbroken, str(root))
    return root


def test_files_hold_the_fields_in_ludwigs_order(written):
    fields = np.load(written / "mixture/3.npz")
    assert (fields["solid"] != 0).tolist() == SOLID.tolist()
    for name in ("dist", "rho", "vel", "phi"):
        found = np.fromfile(written / f"mixture/{name}-000000003.001-001")
        np.testing.assert_array_equal(
            found.reshape(fields[name].shape)[~SOLID], fields[name][~SOLID]
        )
    table = np.loadtxt(written / "two-sets-ascii/dist-000000003.001-001").reshape(*SIZE, 19, 2)
    expected = np.load(written / "two-sets-ascii/3.npz")["dist"].reshape(*SIZE, 2, 19)
    np.testing.assert_allclose(table.swapaxes(3, 4), expected, rtol=1e-15)
    last = np.fromfile(written / "six-files/phi-000000003.006-006").reshape(4, 6, 2)
    np.testing.assert_array_equal(last, np.load(written / "six-files/3.npz")["phi"][3:, :, 3:])
    assert not list(written.glob("**/.*"))


def restart_and_compare(root):
    layout_of_job = {3: (1, 3, 1), 8: (8, 1, 1)}.get(ph.world().size)  # 8: a rank without sites
    for name, config in CONFIGS.items():
        simulation = lb.prepare(replace(config, start=3, grid=layout_of_job), f"{root}/{name}")
        simulation.step(3)
        fields = state(simulation)
        if ph.world().rank == 0:
            expected = np.load(f"{root}/{name}/6.npz")
            fluid = expected["solid"] == 0
            for key, values in fields.items():
                np.testing.assert_allclose(
                    values[fluid], expected[key][fluid], rtol=0, atol=2e-15, err_msg=f"{name} {key}"
                )
        simulation.close()


@pytest.mark.parametrize(
    "ranks",
    [3, pytest.param(1, marks=pytest.mark.slow), pytest.param(8, marks=pytest.mark.thorough)],
)
def test_a_restart_on_other_ranks_continues_the_unbroken_run(written, ranks):
    on_ranks(ranks, restart_and_compare, str(written))


def test_vtk_reads_the_time_series(written):
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOXML import vtkXMLImageDataReader

    folder = written / "mixture/paraview"
    frames = ElementTree.parse(folder / "fluid.pvd").findall("Collection/DataSet")
    assert [frame.get("timestep") for frame in frames] == ["3", "6"]
    for frame in frames:
        reader = vtkXMLImageDataReader()
        reader.SetFileName(str(folder / frame.get("file")))
        reader.Update()
        image = reader.GetOutput()
        assert image.GetBounds() == (1, 7, 1, 6, 1, 5)
        fields = np.load(written / f"mixture/{frame.get('timestep')}.npz")
        for name in ("rho", "vel", "phi", "solid"):
            values = vtk_to_numpy(image.GetPointData().GetArray(name))
            found = values.reshape(*SIZE[::-1], -1).transpose(2, 1, 0, 3)
            np.testing.assert_array_equal(found.reshape(fields[name].shape), fields[name])


def test_a_slice_is_read_from_any_kind_of_file(written):
    for name, suffix in (("six-files", "002-006"), ("two-sets-ascii", "001-001")):
        vel = np.load(written / name / "6.npz")["vel"]
        for axis in range(3):
            found = slices.read_slice(written / name / f"vel-000000006.{suffix}", None, axis, 4)
            np.testing.assert_allclose(found, vel.take(3, axis), rtol=1e-15)
    with pytest.raises(lb.FileError, match="layers along z are 1 to 5"):
        slices.read_slice(written / "walls/rho-000000006.001-001", None, 2, 6)
    with pytest.raises(lb.FileError, match="has 1680 bytes"):
        slices.read_slice(written / "walls/rho-000000006.001-001", (8, 8, 8), 2, 1)


@pytest.mark.parametrize("form", ["binary", "ascii"])
def test_a_slice_has_the_components_that_its_metadata_gives(form, tmp_path):
    size, record = (3, 4, 2), layout.Record(form, 2)
    values, (part,) = (
        np.arange(48.0).reshape(*size, 2),
        layout.parts_found(tmp_path, "phi", size, (1, 1, 1)),
    )
    (path := tmp_path / part.name("phi", 7)).write_bytes(record.encode(values))
    with pytest.raises(lb.FileError, match="must say what a site holds"):
        slices.read_slice(path, size, 2, 1)
    (tmp_path / "phi-metadata.001-001").write_text(layout.metadata(size, (1, 1, 1), part, record))
    found = slices.read_slice(path, None, 2, 1, usual=1)
    assert np.array_equal(plot.picture("phi", found, "2")[1], values[:, :, 0, 1])
    with pytest.raises(lb.FileError, match="has 2 for each site"):
        plot.picture("phi", found, "3")


def test_plot_writes_a_png(written, tmp_path):
    from matplotlib.image import imread

    run("ludwig-lb", "plot", written / "mixture/phi-000000006.001-001", cwd=tmp_path)
    picture = imread(tmp_path / "phi-000000006.png")
    redness = picture[..., 0] - picture[..., 2]
    assert min((redness > 0.1).mean(), (redness < -0.1).mean()) > 0.05


def meet_trouble(root):
    comm, folder = ph.world(), Path(root)
    config = replace(CONFIGS["mixture"], start=3)

    def refused(config, message, name=None, damage=None):
        if name:
            original = (folder / name).read_bytes()
            comm.Barrier()
            if comm.rank == 0:
                (folder / name).write_bytes(damage(original))
        with pytest.raises(lb.FileError, match=message):
            lb.prepare(config, folder)
        if name and comm.rank == 0:
            (folder / name).write_bytes(original)
        comm.Barrier()

    vel, solids = "vel-000000003.001-001", "map-000000000.001-001"
    nan = np.full(105, np.nan).tobytes()
    refused(replace(config, start=4), "dist-000000004.001-001: cannot read it: No such file")
    refused(config, f"{vel}: has 5032 bytes.* take 5040", vel, lambda data: data[:-8])
    refused(config, f"{vel}: is damaged", vel, lambda data: data[: -len(nan)] + nan)
    refused(config, f"{solids}: is damaged", solids, lambda data: data[:-17] + b"\7" + data[-16:])
    refused(with_files(config, **ASCII), f"{solids}: .* size of the binary format")
    about = "dist-metadata.001-001"
    refused(config, "big-endian", about, lambda data: data.replace(b"LITTLE", b"BIG"))
    refused(
        config, "size 5_6_7, not 7_6_5", about, lambda data: data.replace(b"7, 6, 5", b"5, 6, 7")
    )

    # A disk that is too full for `dist`, while a new set or an old one is written.
    simulation = lb.prepare(config, folder)
    before = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for steps in (1, 2):
        simulation.step(steps)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
        with pytest.raises(lb.FileError, match=r"/dist-00000000[46].001-001: cannot write it"):
            lb.write_restart(simulation, folder)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        comm.Barrier()
        assert before == {p.name: p.read_bytes() for p in folder.iterdir() if p.is_file()}
        comm.Barrier()

    # A restarted run drops the frames that lay ahead of it.
    simulation = lb.prepare(config, folder)
    simulation.step(1)
    lb.write_paraview(simulation, folder)
    frames = ElementTree.parse(folder / "paraview/fluid.pvd").findall("Collection/DataSet")
    assert [frame.get("timestep") for frame in frames] == ["3", "4"]


def test_bad_files_and_a_full_disk_are_named_and_harm_nothing(written, tmp_path):
    shutil.copytree(written / "mixture", tmp_path, dirs_exist_ok=True)
    on_ranks(2, meet_trouble, str(tmp_path))


def read_maps_as_people_save_them():
    comm, path = ph.world(), Path("map-000000000.001-001")
    text.CHUNK_BYTES, lattice.TEXT_NUMBERS = 61, 100
    config = with_files(CONFIGS["mixture"], **ASCII)
    c = np.random.default_rng(2).integers(-99, 99, SIZE) / 1024
    if comm.rank == 0:
        lb.write_map(SOLID, c, -c, form="ascii")
    comm.Barrier()
    plain = path.read_text()
    grid = ph.Grid(SIZE, procs=(1, comm.size, 1))

    def read(data, grid=grid):
        comm.Barrier()
        if comm.rank == 0:
            path.write_bytes(data)
        return maps.read_map(grid, config, Path())

    for data in [
        plain.replace("\n", "\r\n").encode("utf-16"),
        plain.replace("\n", " \t\r").encode("utf-8-sig"),
        (plain + "\n").encode(),
        plain[:-1].encode(),
        plain.replace("\n", " ").upper().encode(),  # of the usual size
    ]:
        for found, expected in zip(read(data), (SOLID, c, -c), strict=True):
            assert (found == expected[grid.slices]).all()
    for ending in "\n", "\r\n":
        for row, message in [
            ("  2" + plain[3:49], "must be 0 .*'2' on line 151"),
            (plain[:8] + "," + plain[9:49], "other than numbers: '.*,.*' on line 151"),
            (plain[:8] + "_" + plain[9:49], "other than numbers: .* on line 151"),
            ("1 0 nan", "not finite: 'nan' on line 151"),
            ("1 0", "has 629 numbers, but 7×6×5 sites take 630"),
            ("1 0 0 0 0 0", "has 633 numbers"),
        ]:
            rows = plain.splitlines()
            rows[150] = row
            with pytest.raises(lb.FileError, match=message):
                read((ending.join(rows) + ending).encode())
    with pytest.raises(lb.FileError, match=r"map-metadata.* the size 7_6_5, not 5_6_7"):
        read(plain.encode(), ph.Grid(SIZE[::-1]))


def test_text_maps_are_read_in_any_layout_and_a_bad_number_is_named(tmp_path):
    on_ranks(2, read_maps_as_people_save_them, cwd=tmp_path)


def test_a_failed_write_leaves_the_earlier_map_and_spheres(tmp_path):
    lb.write_map(SOLID, folder=tmp_path)
    lb.write_spheres([lb.Sphere(a0=1.0)], folder=tmp_path)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, limits[1]))
    try:
        for write, content in (lb.write_map, np.ones((20,) * 3)), (lb.write_spheres, SPHERES):
            with pytest.raises(lb.FileError, match="too large"):
                write(content, folder=tmp_path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert before == {path.name: path.read_bytes() for path in tmp_path.iterdir()}


def test_ascii_numbers_keep_their_width():
    record = layout.Record("ascii", 3)
    values = np.array([[-1e-120, -0.1, 1e300], [0.0, -3.3e-99, 2.0]])
    data = record.encode(values)
    assert data.size == 2 * record.size
    np.testing.assert_allclose(record.decode(data), np.minimum(values, 9e99), atol=1e-99)
    with pytest.raises(ValueError, match="fixed width"):
        record.decode(np.frombuffer(data.tobytes().replace(b"\n", b" "), np.uint8))


@needs_shared
@pytest.mark.parametrize("sample", ["phi-ascii", "phi-binary"])
def test_files_agree_with_ludwigs(sample, tmp_path):
    source = SHARED / "ludwig/io-sample" / sample
    mpirun(2, "ludwig-lb", source / "input", cwd=tmp_path)
    theirs = sorted(source.glob("*.001-001"))
    assert sorted(path.name for path in tmp_path.iterdir()) == [path.name for path in theirs]
    for path in theirs:
        ours = tmp_path / path.name
        assert ours.stat().st_size == path.stat().st_size
        if "metadata" in path.name:
            assert ours.read_text() == path.read_text()
        else:
            read = np.loadtxt if "ascii" in sample else np.fromfile
            np.testing.assert_allclose(read(ours), read(path), rtol=0, atol=1e-14)
