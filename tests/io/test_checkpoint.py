"""Checkpoints: other rank counts, failures while writing, damage, and the stored sample."""

import os
import resource
import signal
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
