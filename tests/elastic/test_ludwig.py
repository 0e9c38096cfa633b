"""ludwig-lb through resizes and rebalances."""

import re
import shutil

import numpy as np
import pytest
from launch import mpirun
from ludwig import compare, reference
from ludwig.reference import OURS, TIERS, cases, check_cases, run_folders

import pgashalo as ph
from pgashalo.elastic.director import NEVER, Director

# Both parities of the in-place sweep, growing and shrinking, in runs as short as ten steps.
CHANGES = [f"--resize={size}" for size in ("0:2", "1:3", "4:1", "7:2", "33:3")] + ["--rebalance=3"]
BOUNDED = ("couette", "duct-slip", "open-duct", "restart", "wetting")
# A small case of Ludwig's for each kind of state that has to move.
KINDS = (
    *("dist-3du", "symm-pat", "spin-lb2", "fene-st1", "wall-st4", "chol-st2", "drop-lc4"),
    *("pola-r01", "le3d-st1", "spin-n01", "tern-st1", "elec-do1", "sgrd-st1"),
)


def run_unevenly(*arguments):
    """Give rank 1 a load that makes the job rebalance, whatever the machine is doing."""
    add_load = ph.Job.add_load
    ph.Job.add_load = lambda job, _: add_load(job, 1e3 + 2e3 * (job.comm.rank == 1))
    # Once the last resize has been evened out, a stop every third step only costs time.
    next_stop = Director.next_stop
    Director.next_stop = lambda self, step: next_stop(self, step) if step < 36 else NEVER
    run_folders(*arguments)


@pytest.mark.parametrize(
    "patterns",
    [
        ["A/own-porous-*"],
        pytest.param(["B/own-drop", "C/own-sediment"], marks=pytest.mark.thorough),
        pytest.param([f"*/own-{name}*" for name in BOUNDED], marks=pytest.mark.slow),
        pytest.param([f"*/serial-{name}" for name in KINDS], marks=pytest.mark.slow),
        pytest.param(["*/[is]*"], marks=pytest.mark.thorough),
    ],
    ids=["one", "longer", "ours", "each kind", "ludwigs"],
)
def test_cases_with_changes_in_mid_run(patterns, tmp_path, monkeypatch):
    monkeypatch.setattr(reference, "run_folders", run_unevenly)
    folders = [
        f for f in cases(*patterns) if f.parent.name in TIERS and f.name != "serial-ah01-125"
    ]
    check_cases(folders, tmp_path, 3, *CHANGES)
    logs = "".join(path.read_text() for path in tmp_path.glob("*/log"))
    assert re.search(r"(?m)^Resize at step 4: 3 -> 1 ranks in [\d.]+ s", logs)
    assert logs.count("Rebalance at step 3: 3 -> 3") > len(folders) / 2


@pytest.mark.slow
def test_spawned_ranks_write_the_files_of_an_unbroken_run(tmp_path):
    source, restarts = OURS / "C/own-sediment", []
    for name, options in [("plain", []), ("grown", ["--resize", "5:1", "--resize", "10:4"])]:
        folder = shutil.copytree(source, tmp_path / name)
        text = re.sub(r"(?m)^config_at_end.*", "", (folder / "input").read_text())
        (folder / "input").write_text(text + "\nconfig_at_end yes\n")
        result = mpirun(2, "ludwig-lb", "--match-ludwig", *options, cwd=folder)
        assert result.stdout.count("finished normally") == 1
        (folder / "log").write_text(result.stdout)
        assert compare.main([str(source / "expected.log"), str(folder / "log")]) == 0
        restarts.append(np.fromfile(next(folder.glob("dist-0*001"))))
    assert "1 -> 4 ranks" in result.stdout
    np.testing.assert_allclose(*restarts, rtol=0, atol=1e-14)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("force", "size", "words"),
    [("9.0_9.0_9.0", 2, "not finite"), ("0.0_0.0_0.0", 9999, "too many")],
)
def test_an_error_is_reported_once_while_ranks_sleep(force, size, words, tmp_path):
    keys = f"size 8_8_8\nN_cycles 900\nboundary_walls 1_0_0\nperiodicity 0_1_1\nforce {force}\n"
    (tmp_path / "input").write_text(keys)
    result = mpirun(3, "ludwig-lb", "--resize", f"1:{size}", cwd=tmp_path, check=False)
    assert result.returncode == 1
    assert result.stderr.count("error") == result.stderr.count(words) == 1
