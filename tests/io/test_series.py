"""`ph.io.write` and `ph.io.read`, against h5py, VTK's reader and other ranks."""

import os
import resource
import signal
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from launch import on_ranks

import pgashalo as ph

SHAPES = {"line": (11,), "plane": (7, 5), "100% box": (4, 3, 5), "thin": (1, 6, 1)}
ODD = 'a/b "<ü>" %b'


def kinds(axes):
    """Each field's name and options."""
    return {
        "u": {"halo": 2},
        "v": {"components": 3, "component_axis": 0, "dtype": "f4"},
        "nodes": {"staggered": True, "dtype": "i2"},
        "faces": {"staggered": [True] + [False] * (axes - 1)},
        "z": {"dtype": "c16"},
        ODD: {"dtype": bool},
    }


def whole(shape, name, time):
    """A field's global array, components first. Axis 0 is periodic."""
    options = kinds(len(shape))[name]
    points = shape + np.broadcast_to(options.get("staggered", False), len(shape))
    values = np.random.default_rng(int(2 * time)).integers(0, 99, (*[3] * (name == "v"), *points))
    if "staggered" in options:
        values[-1] = values[0]
    values = {"z": values + 0.5j, ODD: values % 2}.get(name, values)
    return values.astype(options.get("dtype", float))


def fields_on(shape, **division):
    grid = ph.Grid(shape, [True] + [False] * (len(shape) - 1), **division)
    return [grid.field(name=name, **options) for name, options in kinds(len(shape)).items()]


def small_parts():
    assert ph.io.write
    sys.modules["pgashalo.io.shared"].SLAB_BYTES = 100
    sys.modules["pgashalo.io.vtkhdf"].SPAN = 2


def write_all(folder):
    small_parts()
    for title, shape in SHAPES.items():
        fields = fields_on(shape)
        for time in (0.0, 2.0, 1.0, 9.0, 1.0, 2.0, 0.5)[: 5 if title == "line" else None]:
            for field in fields:
                field.interior[...] = whole(shape, field.name, time)[field.slices]
            ph.io.write(f"{folder}/{title}.vtkhdf", *fields, time=time, spacing=0.5, origin=1)


def times(title):
    return [0.0, 1.0] if title == "line" else [0.0, 0.5, 1.0, 2.0]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("series")
    on_ranks(2, write_all, str(folder))
    return folder.rename(folder.with_name("moved: elsewhere"))


@pytest.mark.parametrize("title", SHAPES)
def test_h5py_and_vtk_read_every_step(written, title):
    import h5py
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkIOHDF import vtkHDFReader

    shape, path = SHAPES[title], written / f"{title}.vtkhdf"
    assert len(os.listdir(path.with_suffix(".steps"))) == len(times(title)) * 3 // 2
    reader = vtkHDFReader()
    reader.SetFileName(str(path))
    reader.UpdateInformation()
    assert reader.GetNumberOfSteps() == len(times(title))
    for step, time in enumerate(times(title)):
        u, v, nodes, faces, z, odd = (whole(shape, name, time) for name in kinds(len(shape)))
        expected = {
            "CellData/u": u,
            "CellData/v": np.moveaxis(v, 0, -1),
            "PointData/nodes": nodes,
            "CellData/z": np.stack([z.real, z.imag], -1),
            "CellData/" + ODD.replace("/", "\N{DIVISION SLASH}"): odd.astype("u1"),
        }
        expected |= {"CellData/faces (low side)": faces[:-1]} if len(shape) > 1 else {}
        reader.UpdateTimeStep(time)
        image = reader.GetOutputDataObject(0)
        assert image.GetBounds()[:2] == (1, 1 + shape[-1] / 2)
        with h5py.File(path) as file:
            assert len(shape) == 1 or (file["Staggered/faces"][step] == faces).all()
            for key, values in expected.items():
                np.testing.assert_array_equal(file["VTKHDF"][key][step], values, strict=True)
                section, name = key.split("/")
                found = vtk_to_numpy(getattr(image, f"Get{section}")().GetArray(name))
                np.testing.assert_array_equal(found.reshape(values.shape), values)


def read_all(folder):
    small_parts()
    for title, shape in SHAPES.items():
        cyclic = ph.Partition.block_cyclic(shape, [3] + [1] * (len(shape) - 1), 2)
        fields = fields_on(shape, partition=cyclic)
        for step in (0, -1):
            time = ph.io.read(f"{folder}/{title}.vtkhdf", *fields[::-1], step=step)
            assert time == times(title)[step]
            for field in fields:
                values = whole(shape, field.name, time)
                assert all((b.interior == values[b.slices]).all() for b in field.blocks)


@pytest.mark.slow
def test_other_ranks_read_it(written):
    on_ranks(3, read_all, str(written))


def refuse_and_fail():
    import h5py

    world, grid = ph.world(), ph.Grid((300, 300))
    u, v = grid.field(name="u"), grid.field(name="v")
    u.data[...] = 1
    ph.io.write("run.vtkhdf", u)
    ph.io.write("run.vtkhdf", u)
    if world.rank == 0:
        Path("notes").write_text("mine")
    u.data[...] = 2
    for call, arguments, options, message in [
        (ph.io.write, ["run.vtkhdf", u, v], {}, r"hold 'u' \(float64\) on a grid"),
        (ph.io.write, ["run.vtkhdf", u, u], {}, "different names"),
        (ph.io.write, ["run.vtkhdf", u], {"time": np.nan}, "finite number"),
        (ph.io.write, ["run.vtkhdf", u], {"spacing": 0.1}, r"spacing \[1.0, 1.0\], but this"),
        (ph.io.write, ["run.vtkhdf", u], {"origin": (0, 5)}, r"origin \[0.0, 0.0\]"),
        (ph.io.write, ["notes", u], {}, "not from ph.io.write"),
        (ph.io.write, ["a", u.data if world.rank else u], {}, "rank 1: ph.io.write takes"),
        (ph.io.write, ["absent/a", u], {}, "No such file"),
        (ph.io.write, ["a", ph.Grid((2,) * 4).field()], {}, "up to 3 axes"),
        (ph.io.write, ["a", grid.field(dtype="i4,i4")], {}, "no type"),
        (ph.io.read, ["run.vtkhdf", u], {"step": 2}, "only 0 to 1"),
        (ph.io.read, ["run.vtkhdf", u, v], {}, "no field 'v'"),
        (ph.io.read, ["run.vtkhdf", grid.field(dtype="f4", name="u")], {}, "float32, but float64"),
        (ph.io.read, ["run.vtkhdf", ph.Grid((100, 900)).field(name="u")], {}, "has shape"),
    ]:
        with pytest.raises(ph.Error, match=message):
            call(*arguments, **options)
    assert (u.data == 2).all()

    tensor = grid.field(components=(2, 3), component_axis=(0, 3), order="F", name="t")
    plain = grid.field(components=(2, 3), name="t")
    tensor.interior[...] = np.arange(6).reshape(2, 1, 1, 3)
    ph.io.write("tensor.vtkhdf", tensor)
    ph.io.read("tensor.vtkhdf", plain)
    assert (plain.interior == np.arange(6).reshape(2, 3, 1, 1)).all()

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    sys.modules["pgashalo.io.shared"].SLAB_BYTES = 50_000
    for full in range(2):
        if world.rank == full:
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        with pytest.raises(ph.Error, match=r"run.vtkhdf.*too large"):
            ph.io.write("run.vtkhdf", u, time=0)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    world.Barrier()
    assert ph.io.read("run.vtkhdf", u) == 1 and (u.interior == 1).all()
    assert len(os.listdir("run.steps")) == 2
    world.Barrier()

    with h5py.File("run.vtkhdf") as reader:  # which neither locks the writer out nor is disturbed
        tracemalloc.start()
        ph.io.write("run.vtkhdf", u)
        assert tracemalloc.get_traced_memory()[1] < u.interior.nbytes
        assert reader["VTKHDF/CellData/u"][()].sum() == 2 * 300**2
    world.Barrier()
    if world.rank == 0:
        os.rename("run.vtkhdf", "kept.vtkhdf")
    ph.io.write("run.vtkhdf", v)
    assert ph.io.read("kept.vtkhdf", u) == 2


def test_refusals_and_a_full_disk_harm_nothing(tmp_path):
    on_ranks(2, refuse_and_fail, cwd=tmp_path)
    assert (tmp_path / "notes").read_text() == "mine" and not list(tmp_path.rglob(".*"))
    assert {folder.stem for folder in tmp_path.glob("*.steps")} == {"run", "tensor"}


def die_at_rename(survived):
    u, replace, left = ph.Grid((6, 6)).field(name="u"), os.replace, iter(range(survived))

    def replace_or_die(*arguments, **options):
        if next(left, None) is None:
            os.kill(os.getpid(), signal.SIGKILL)
        replace(*arguments, **options)

    if not os.path.exists("run.vtkhdf"):
        ph.io.write("run.vtkhdf", u)
        ph.io.write("run.vtkhdf", u)
    assert ph.io.read("run.vtkhdf", u) == 1 and not u.interior.any()
    os.replace, u.data[...] = replace_or_die, 1
    ph.io.write("run.vtkhdf", u, time=0)


@pytest.mark.slow
def test_a_kill_leaves_the_earlier_steps_and_in_the_end_nothing_else(tmp_path):
    for survived in range(2):
        killed = on_ranks(1, die_at_rename, survived, cwd=tmp_path, check=False)
        assert killed.returncode and "Traceback" not in killed.stderr
    on_ranks(1, die_at_rename, 2, cwd=tmp_path)
    assert len(list(tmp_path.rglob("*"))) == 3
