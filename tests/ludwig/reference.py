"""Running inputs for which Ludwig's own log is known, many to an MPI job.

A case is a folder with `input`, `expected.log`, the files that it starts from and, if a first run
must write those, `input.pre`. Ours are in `cases/`; Ludwig's regression tests are in ../shared.
"""

import contextlib
import shutil
from pathlib import Path

from launch import NO_SHARED, ROOT, SHARED, on_ranks, require
from ludwig import compare

OURS = ROOT / "tests/ludwig/cases"
THEIRS = SHARED / "ludwig/cases"
COUNTS = (1, 2, 3, 8)

# The folders of cases that must agree.
TIERS = [
    "A",  # simple fluids
    "B",  # binary fluids
    "C",  # colloids
    "D",  # liquid crystals and polar fluids
    "E",  # noise, shear and more mixtures
    "F",  # ions, dipoles and subgrid particles
]
# The cases whose logs contain a fault of Ludwig's. Only these run with --match-ludwig.
NEED_MATCH = {
    *("own-bgk-poiseuille", "own-porous-bcc", "own-trt-shear-layer"),  # A
    "own-squirmers",  # C
    *("own-hybrid-cell", "own-sphere-at-wall"),  # D
    *(f"serial-chol-{name}" for name in ("n01", "n02", "st1", "st2")),
    *("own-noise-binary", "own-open-binary", "own-surfactant", "serial-le2d-fd2"),  # E
    *("own-flat-shear", "own-noise-periodic", "own-sheared-field", "own-ternary-pores"),
    *("serial-elec-do1", "serial-elec-do2", "serial-elec-dr1", "own-solvation-walls"),  # F
    "serial-poly-st1",  # F, with the noise of a fluid whose density is not 1
}


def cases(*patterns):
    """The folders that match patterns such as `A/serial-*`."""
    found = []
    for pattern in patterns:
        root = OURS if "/own-" in pattern else THEIRS
        require(root.is_dir(), NO_SHARED)
        matches = sorted(root.glob(pattern))
        assert matches, pattern
        found += matches
    return found


def in_rotation(folders, ranks, request, counts=COUNTS):
    """The cases whose turn it is on `ranks`, one of `counts`. With `--all-ranks`, all of them."""
    if request.config.getoption("--all-ranks"):
        return folders
    return folders[counts.index(ranks) :: len(counts)]


def run_command(folder, *words):
    """Collective: the `ludwig-lb` command, within this process. It prints to the file `log`."""
    from ludwig_lb import cli

    import pgashalo as ph

    with contextlib.ExitStack() as stack:
        stack.enter_context(contextlib.chdir(folder))
        if ph.world().rank == 0:
            log = stack.enter_context(open("log", "w", encoding="utf-8"))
            stack.enter_context(contextlib.redirect_stdout(log))
            stack.enter_context(contextlib.redirect_stderr(log))
        return cli.main(words)


def run_folders(folders, options):
    for folder in folders:
        for name in ("input.pre", "input"):
            if Path(folder, name).exists():
                flags = ["--match-ludwig"] * (Path(folder).name in NEED_MATCH)
                run_command(folder, name, *flags, *options)


def check_cases(folders, scratch, ranks, *options, **launch):
    """Run the cases in one job, and fail with the differences of each whose log disagrees."""
    if not folders:
        return
    copies = [scratch / folder.name for folder in folders]
    for folder, copy in zip(folders, copies, strict=True):
        copy.mkdir()
        for path in folder.iterdir():
            shutil.copyfile(path, copy / path.name)
    on_ranks(ranks, run_folders, list(map(str, copies)), options, **{"timeout": 550, **launch})
    failures = []
    for copy in copies:
        logs = [compare.statistics(copy / name) for name in ("expected.log", "log")]
        problems = compare.differences(*logs)
        ending = (copy / "log").read_text(encoding="utf-8").splitlines()[-1]
        if problems or ending != "ludwig-lb finished normally.":
            failures.append("\n".join([f"{copy.name}: {ending}", *problems[:3]]))
        else:
            for restart in copy.glob("dist-0*"):
                restart.unlink()
    assert not failures, "\n\n".join(failures)
