"""The protocols under the Spin model checker, and the C core under ThreadSanitizer."""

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


def build_core(folder, *flags):
    """All the core's C, with threads for ranks and an MPI that is as unkind as it may be."""
    sources = [*(ROOT / "tests/native").glob("*.c"), *(ROOT / "csrc").glob("*.c")]
    flags = ["-std=gnu11", "-w", "-g1", "-fsanitize=thread", "-rdynamic", f"-I{ROOT}", *flags]
    built = run("cc", *flags, *sources, "-o", folder / "two_ranks", "-lm", "-ldl", check=False)
    require("tsan" not in built.stderr, f"cannot build with ThreadSanitizer: {built.stderr}")
    assert built.returncode == 0, built.stderr

    def play(mode):
        # Older sanitizer runtimes cannot cope with the address randomisation of newer kernels.
        options = {"TSAN_OPTIONS": "halt_on_error=1"}
        return run("setarch", "-R", folder / "two_ranks", mode, env=options, check=False)

    return play


def test_the_core_has_no_data_race_and_needs_no_more_than_mpi_promises(tmp_path):
    play = build_core(tmp_path)
    for result in map(play, ("prompt", "lazy")):
        assert (result.returncode, result.stdout, result.stderr) == (0, "0 wrong\n", "")
    result = play("unflushed")
    assert result.returncode == 1 and int(result.stdout.split()[0]) > 0


def test_the_sanitizer_sees_a_race_once_the_atomics_are_relaxed(tmp_path):
    play = build_core(tmp_path, "-U__ATOMIC_ACQUIRE", "-D__ATOMIC_ACQUIRE=__ATOMIC_RELAXED")
    assert "data race" in play("prompt").stderr
