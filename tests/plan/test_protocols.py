"""The protocols under the Spin model checker, and the counters under ThreadSanitizer."""

import re
import shutil

import pytest
from launch import ROOT, require, run

pytestmark = pytest.mark.slow

MODELS = ROOT / "tests" / "models"
FAULTS = [
    (path.name, fault)
    for path in sorted(MODELS.glob("*.pml"))
    for fault in [None, *sorted(set(re.findall(r"NO_[A-Z_]+", path.read_text())))]
]


@pytest.mark.parametrize(("model", "fault"), FAULTS)
def test_a_model_holds_unless_a_step_is_removed(model, fault, tmp_path):
    require(shutil.which("spin"), "spin is not installed")
    run("spin", *([f"-D{fault}"] if fault else []), "-a", MODELS / model, cwd=tmp_path)
    run("cc", "-w", "-DSAFETY", "-o", "pan", "pan.c", cwd=tmp_path)
    report = run("./pan", "-w18", cwd=tmp_path).stdout
    assert f"errors: {int(fault is not None)}" in report
    assert "too small" not in report and ("not completed" in report) == (fault is not None)


@pytest.mark.parametrize("relaxed", [False, True])
def test_counters_order_all_accesses_unless_they_are_relaxed(relaxed, tmp_path):
    names = ("copy.c", "notify.c", "reduce.c", "replay.c")
    sources = [ROOT / "tests/native/two_threads.c", *(ROOT / "csrc" / name for name in names)]
    fault = ["-w", "-U__ATOMIC_ACQUIRE", "-D__ATOMIC_ACQUIRE=__ATOMIC_RELAXED"] * relaxed
    program = tmp_path / "two_threads"
    flags = ["-std=c11", "-O1", "-g", "-Wall", "-Wextra", "-Werror", "-fsanitize=thread", *fault]
    built = run("cc", *flags, f"-I{ROOT}", *sources, "-o", program, "-lm", check=False)
    require(built.returncode == 0, f"cannot build with ThreadSanitizer: {built.stderr}")
    # Older sanitizer runtimes cannot cope with the address randomisation of newer kernels.
    result = run("setarch", "-R", program, env={"TSAN_OPTIONS": "halt_on_error=1"}, check=False)
    if relaxed:
        assert "data race" in result.stderr
    else:
        assert (result.returncode, result.stdout, result.stderr) == (0, "0 wrong\n", "")
