"""Output folders, sets of files, and the parallel I/O that fills them."""

import itertools
import os
import sys
import threading
import time
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from launch import on_ranks

import pgashalo as ph


def move_random_boxes():
    world, folder = ph.world(), ph.io.OutputFolder("out: 1", "test")
    for seed in range(12):
        random = np.random.default_rng(seed)
        sys.modules["pgashalo.io.shared"].SLAB_BYTES = int(random.integers(1, 200))
        shape, record = tuple(random.integers(1, 8, 1 + seed % 3).tolist()), 1 + seed % 4
        whole = random.integers(1, 255, (*shape, record), np.uint8)
        cuts = [itertools.pairwise(sorted([0, n, *random.integers(0, n, 2)])) for n in shape]
        boxes = [ph.Box(*zip(*spans, strict=True)) for spans in itertools.product(*cuts)]
        owners = random.integers(0, world.size, len(boxes))
        mine = [box for box, owner in zip(boxes, owners, strict=True) if owner == world.rank]
        with folder.files() as files, files.shared("a", 3 + whole.size) as file:
            assert isinstance(files, ph.io.FileSet) and files.names == ["a"]
            file.write_bytes({0: b"abc"})
            file.write(3, shape, record, mine, lambda _, box, whole=whole: whole[box.slices])
        assert (folder.path / "a").read_bytes() == b"abc" + whole.tobytes()

        wanted, got = boxes[world.rank // 2 :: 2], np.zeros_like(whole)
        with ph.io.SharedFile(folder.path / "a") as file:
            file.read(
                3, shape, record, wanted, lambda _, b, d, got=got: np.copyto(got[b.slices], d)
            )
            assert all((got[box.slices] == whole[box.slices]).all() for box in wanted)
            with pytest.raises(ph.Error, match="a: cannot read it: it is cut short"):
                file.read(4, shape, record, boxes, lambda *_: None)

    with folder.files() as files:
        files.place("c").touch()
        files.abandon()

    def fail_on_one_rank(_, box):
        return np.zeros(box.shape, np.uint8) + 1 // (world.rank - 1) ** 2

    before = (folder.path / "a").read_bytes()
    with pytest.raises(ph.Error, match="on rank 1: ZeroDivision"), folder.files() as files:
        files.text("a", "new")
        with files.shared("b", 900) as file:
            column = ph.Box((0, world.rank), (300, world.rank + 1))
            file.write(0, (300, 3), 1, [column], fail_on_one_rank)
    if world.rank == 0:
        assert {path.name: path.read_bytes() for path in folder.path.iterdir()} == {"a": before}


def test_any_boxes_reach_their_places_and_a_failure_changes_nothing(tmp_path):
    on_ranks(3, move_random_boxes, cwd=tmp_path)


def recover_and_claim():
    folder, names = ph.io.OutputFolder(".", "ludwig-lb"), ["dist", "rho", "vel"]
    for renames in range(3):  # a job is killed after so many
        for name in names:
            Path(name).write_text("old")
            Path(f".ludwig-lb.{name}").write_text("new")
        Path(".ludwig-lb-journal").write_text("ludwig-lb journal 1\ndist\nrho\nvel")
        allowed = iter(range(renames))
        with pytest.MonkeyPatch.context() as patch, pytest.raises(LookupError):
            patch.setattr(
                Path, "replace", lambda a, b, left=allowed: os.replace(a, [b][next(left, 9) // 9])
            )
            folder.recover()
        assert not Path("dist").exists()
        folder.recover()
        assert {p.name: p.read_text() for p in Path().iterdir()} == dict.fromkeys(names, "new")

    with pytest.raises(ph.Error, match="No space for a giant: it takes"):
        folder.require_room(2 * folder.free_bytes(), "a giant")

    # Another host's job, whose lock does not reach this one: first alive, and then killed.
    sys.modules["pgashalo.io.folder"].PULSE_SECONDS = 0.1
    (claim := Path(".ludwig-lb-job")).write_text("process 7 on elsewhere\n")
    pulse = threading.Thread(target=lambda: [(claim.touch(), time.sleep(0.02)) for _ in range(20)])
    pulse.start()
    with (
        pytest.raises(ph.Error, match=r"job \(process 7 on elsewhere\) is writing"),
        folder.claim(),
    ):
        pass
    pulse.join()
    with folder.claim(), folder.claim(), folder.files() as files:
        vtk, one = ph.io.VtkWriter(files), [ph.Box((0,), (1,))]
        name = '<"a" & b>'
        centre = ph.io.VtkArray(
            "r", float, boxes=one, values=lambda _: np.ones((1, 3)), components=3
        )
        vtk.points("p.vtp", 1, centre, [ph.io.VtkArray(name, "i2", one, lambda _: [7])])
        vtk.collection("p.pvd", 0.5, name)
        with pytest.raises(ph.Error, match="VTK has no type"):
            vtk.image("i.vti", (1, 1, 1), [ph.io.VtkArray("c", complex, [], print)])
        with pytest.raises(ph.Error, match="plain, different names"):
            vtk.structured("../s.pvts", (1, 1, 1), centre)
    assert ElementTree.parse("p.pvd").find("Collection/DataSet").get("file") == name
    assert not list(Path().glob(".*"))


def test_a_killed_set_is_completed_and_a_live_job_keeps_its_folder(tmp_path):
    from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

    on_ranks(1, recover_and_claim, cwd=tmp_path)
    reader = vtkXMLPolyDataReader()
    reader.SetFileName(str(tmp_path / "p.vtp"))
    reader.Update()
    assert reader.GetOutput().GetPointData().GetArray('<"a" & b>').GetValue(0) == 7
