"""Checkpoints: other rank counts, failures while writing, damage, and the stored sample."""

import os
import resource
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from launch import on_ranks

import pgashalo as ph

SAMPLE = Path(__file__).with_name("samples") / "version-1.checkpoint"
SHAPE, PERIODIC = (7, 5), (True, False)
RECORD = np.dtype([("a", "i2"), ("b", "f4", 2)])
WALL = -3.0


def whole():
    u = np.arange(35.0).reshape(SHAPE)
    nodes = np.arange(2 * 7 * 6, dtype=np.int16).reshape(2, 7, 6)
    records = np.zeros(SHAPE, RECORD)
    records["a"], records["b"] = u, u[..., None] / [2, 4]
    return u, nodes, records


def fields_on(grid):
    return [
        grid.field(halo=1, name="u"),
        grid.field(dtype=np.int16, components=2, staggered=(False, True), name="nodes"),
        grid.field(dtype=RECORD, name="records"),
    ]


def save(path):
    with ph.Grid(SHAPE, PERIODIC) as grid:
        fields = fields_on(grid)
        fields[0].data[...] = WALL
        for field, values in zip(fields, whole(), strict=False):
            field.interior[...] = values[field.slices]
        ph.save_checkpoint(path, *fields, values={"step": np.int64(12), "name": "π"})


def load(path, **division):
    with ph.Grid(SHAPE, PERIODIC, **division) as grid:
        fields = fields_on(grid)
        assert ph.load_checkpoint(path, *fields[::-1]) == {"step": 12, "name": "π"}
        for field, values in zip(fields, whole(), strict=False):
            assert all((block.interior == values[block.slices]).all() for block in field.blocks)
        wrapped = np.pad(whole()[0], ((1, 1), (0, 0)), "wrap")
        padded = np.pad(wrapped, ((0, 0), (1, 1)), constant_values=WALL)
        for block in fields[0].blocks:
            (i, j), (m, n) = block.box
            assert (block.data == padded[i : m + 2, j : n + 2]).all()


def save_then_fail(folder):
    world, path = ph.world(), Path(folder, "state")
    save(path)
    with ph.Grid((300, 300)) as grid:
        u = grid.field(name="u")
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        if world.rank == 2:  # its disk is full
            resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, limits[1]))
        with pytest.raises(ph.Error, match=r"on rank 2: cannot write the checkpoint .*too large"):
            ph.save_checkpoint(path, u)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        for message, arguments, values in [
            ("No such file", (Path(folder, "absent/state"), u), None),
            ("not a regular file", (folder, u), None),
            ("different names", (path, u, u), None),
            ("such as JSON holds", (path, u), {"f": print}),
        ]:
            with pytest.raises(ph.Error, match=message):
                ph.save_checkpoint(*arguments, values=values)


def load_and_refuse(folder):
    world, path = ph.world(), Path(folder, "state")
    load(path)
    load(path, partition=ph.Partition.block_cyclic(SHAPE, (2, 2), 2))
    load(SAMPLE)
    facts = ph.inspect_checkpoint(path)
    assert facts["values"]["step"] == 12
    assert facts["fields"]["records"]["dtype"] == RECORD
    assert facts["fields"]["nodes"]["shape"] == list(SHAPE)
    with ph.Grid(SHAPE, PERIODIC) as grid:
        fields = fields_on(grid)
        for name, message in [
            ("flipped", "damaged: field 'u'"),
            ("short", "cut short"),
            ("future", "format version 2"),
            ("other", "not a pgashalo checkpoint"),
            ("absent", "No such file"),
        ]:
            with pytest.raises(ph.Error, match=message):
                ph.load_checkpoint(Path(folder, name), *fields[::-1])
        assert not world.allreduce(fields[1].data.any())
        with pytest.raises(ph.Error, match="no field 'v'"):
            ph.load_checkpoint(path, grid.field(name="v"))
        with pytest.raises(ph.Error, match="has dtype <f4, but <f8"):
            ph.load_checkpoint(path, grid.field(dtype="f4", name="u"))


def test_three_ranks_save_and_five_load(tmp_path):
    on_ranks(3, save_then_fail, str(tmp_path))
    assert os.listdir(tmp_path) == ["state"]
    data = (tmp_path / "state").read_bytes()
    (tmp_path / "flipped").write_bytes(data[:4100] + b"\xff" + data[4101:])
    (tmp_path / "short").write_bytes(data[:-1])
    (tmp_path / "future").write_bytes(data[:16] + b"\2" + data[17:])
    (tmp_path / "other").write_bytes(b"size 64_64_64\n" * 9)
    on_ranks(5, load_and_refuse, str(tmp_path))


def die_while_saving(path):
    save(path)
    with ph.Grid(SHAPE, PERIODIC) as grid:
        if grid.comm.rank == 1:
            os.fsync = lambda _: os.kill(os.getpid(), signal.SIGKILL)
        ph.save_checkpoint(path, *fields_on(grid))


@pytest.mark.slow
def test_a_kill_leaves_the_earlier_checkpoint(tmp_path):
    path = str(tmp_path / "state")
    assert on_ranks(2, die_while_saving, path, check=False).returncode
    on_ranks(1, load, path)
    assert len(os.listdir(tmp_path)) == 2
    on_ranks(1, save, str(tmp_path / "next"))
    assert sorted(os.listdir(tmp_path)) == ["next", "state"]


def keep_values_and_meshes(path):
    world = ph.world()
    values = {
        "probes": {1: 0.5, "1": None, (2, 3): [True, (), {2.5: "list"}], np.int64(7): ["dict"]},
        "table": np.arange(6, dtype="f4").reshape(3, 2)[:, ::-1],
        "none": np.empty((0, 3), int),
    }
    ids = np.random.default_rng(3).permutation(90) * 10**10 - 5
    sys.modules[ph.save_checkpoint.__module__].CHUNK_BYTES = 500

    def on(owned, ghosts):
        mesh = ph.Mesh(owned, ghosts)
        rows = np.zeros((3, 2, len(mesh)), "f4").T
        return mesh.field(dtype="i8", name="id"), mesh.wrap(rows, name="rows")

    number, rows = on(ids[world.rank :: world.size], ids[:3])
    number.interior[...] = number.mesh.owned
    rows.interior[...] = (number.interior % 97)[:, None, None] + np.arange(6).reshape(2, 3)
    ph.save_checkpoint(path, number, ph.Grid((4, 4)).field(name="u"), rows, values=values)

    number, rows = on(ids[::-1] if world.rank else [], ids[40:45])  # rank 0 owns nothing
    loaded = ph.load_checkpoint(path, rows, number)
    assert number.data.tolist() == [*number.mesh.owned, *ids[40:45]]
    assert (rows.data == (number.data % 97)[:, None, None] + np.arange(6).reshape(2, 3)).all()
    for found in loaded, ph.inspect_checkpoint(path)["values"]:
        assert found["probes"] == values["probes"] and found["none"].shape == (0, 3)
        np.testing.assert_array_equal(found["table"], values["table"], strict=True)

    for field, message in [
        (on(ids + 1 if world.rank else [], [])[0], "other ids than in"),
        (on(ids[1:] if world.rank else [], [])[0], "has ids 89, but 90"),
        (ph.Grid((90,)).field(dtype="i8", name="id"), "is of a Mesh"),
    ]:
        with pytest.raises(ph.Error, match=message):
            ph.load_checkpoint(path, field)
        assert not field.data.any()


def test_values_and_mesh_fields_come_back_as_they_were(tmp_path):
    on_ranks(2, keep_values_and_meshes, str(tmp_path / "state"))
