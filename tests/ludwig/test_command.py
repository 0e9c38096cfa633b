"""The `ludwig-lb` command under mpirun."""

import os
import re
import signal
import time

import ludwig_lb as lb
import numpy as np
import pytest
from launch import ROOT, finish, mpirun, on_ranks, require, run, start
from ludwig.reference import run_command
from ludwig_lb import progress

SMALL = "size 8_6_4\nviscosity 0.1\ndistribution_initialisation 2d_shear_wave\n"
MIXTURE = (
    "free_energy symmetric\nA -0.0625\nB 0.0625\nK 0.04\nmobility 0.15\n"
    "fd_gradient_calculation 3d_27pt_fluid\n"
)


def command(folder, text, *options, ranks=2, check=True):
    (folder / "input").write_text(text)
    return mpirun(ranks, "ludwig-lb", *options, cwd=folder, check=check)


def test_a_run_reports_and_writes_on_schedule(tmp_path):
    text = SMALL + "N_cycles 12\nfreq_statistics 5\nfreq_config 8\nvel_io_freq 6\nviscosty 1\n"
    text += "lb_relaxation_scheme bgk\ngrid 4_1_1\n"
    job = command(tmp_path, text, "--paraview", "10", "--transport", "p2p")
    assert re.findall(r"Completed cycle (\d+)", job.stdout) == ["5", "10"]
    assert float(re.search(r"Performance: (\S+) MLUPS", job.stdout)[1]) > 0
    assert 0 < float(re.search(r"Halo exchange: (\S+)% of the time", job.stdout)[1]) <= 100
    unknown, grid, notice = job.stderr.splitlines()
    assert "input:8: viscosty: unknown key" in unknown
    assert "input:10: grid: does not fit 2 ranks" in grid
    assert "--match-ludwig" in notice
    written = {path.stem for path in tmp_path.glob("**/*-0000*")}
    expected = [("vel", 6), ("fluid", 0), ("fluid", 10)]
    expected += [(name, step) for name in ("dist", "rho", "vel") for step in (8, 12)]
    assert written == {f"{name}-{step:09d}" for name, step in expected}


SPHERES = "colloid_init input_two\ncolloid_one_a0 1\ncolloid_one_r 2_2_2\ncolloid_two_a0 1\n"
REFUSALS = {
    SMALL + "N_cycles 1\nforce 0,1_0_0": "input:5: force: ",
    "size 90000_90000_9000\nN_cycles 1": r"input:1: size: a lattice .*\d [TP]i?B",
    SMALL + "N_cycles 1\nN_start 7": "input:5: N_start: dist-000000007.001-001: cannot read",
    SMALL + "N_cycles 1\nporous_media_file yes": "input:5: porous_media_file: map-000000000",
    SMALL + "N_cycles 1\ncolloid_init from_file": "input:5: colloid_init: config.cds.init",
    SMALL + "colloid_two_r 3_2_2\nN_cycles 1\n" + SPHERES: "input:4: colloid_two_r: .*1 and 2",
    None: "input: cannot read",
}


def run_in_turn(folders, *options):
    statuses = [run_command(folder, *options) for folder in folders]
    print(*statuses, sep="", end=";")


def test_each_refusal_is_one_line_that_names_its_key(tmp_path):
    folders = [tmp_path / str(n) for n in range(len(REFUSALS))]
    for folder, text in zip(folders, REFUSALS, strict=True):
        folder.mkdir()
        if text:
            (folder / "input").write_text(text)
    job = on_ranks(2, run_in_turn, list(map(str, folders)))
    assert (job.stdout.count("1"), job.stderr) == (2 * len(folders), "")
    for folder, message in zip(folders, REFUSALS.values(), strict=True):
        assert re.fullmatch(f"ludwig-lb: error: {message}.*\n", (folder / "log").read_text())


def test_a_run_that_blows_up_stops_and_writes_nothing(tmp_path):
    text = SMALL + MIXTURE.replace("0.15", "50") + "N_cycles 100000000\nfreq_statistics 0\n"
    job = command(tmp_path, text + "freq_config 400\n", check=False)
    assert job.returncode == 1
    (step,) = re.findall(r"ludwig-lb: error: .*step (\d+)", job.stderr)
    assert 0 < int(step) <= 400
    assert "Traceback" not in job.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["input"]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["symmetric", "symmetric_lb"])
def test_phi_starts_from_a_file_beside_the_input(method, tmp_path):
    (tmp_path / "case").mkdir()
    np.linspace(0, 0.5, 8 * 6 * 4).tofile(tmp_path / "case/phi-000000000.001-001")
    text = SMALL + MIXTURE.replace("symmetric", method) + "phi_initialisation from_file\n"
    (tmp_path / "case/input").write_text(text + "N_cycles 3\nfreq_statistics 3\n")
    job = mpirun(2, "ludwig-lb", "case/input", cwd=tmp_path)
    assert re.findall(r"\[phi\] +(\S+)", job.stdout) == ["4.8000000e+01"] * 2


@pytest.mark.slow
def test_sigusr1_writes_a_restart_set_and_progress_shows_under_mpirun(tmp_path):
    (tmp_path / "input").write_text(SMALL + "N_cycles 2000000000\nfreq_statistics 0\n")
    job = start(["mpiexec", "-n", 2, "ludwig-lb"], cwd=tmp_path)
    try:
        line = job.stderr.readline()
        job.send_signal(signal.SIGUSR1)
        deadline = time.monotonic() + 60
        while not list(tmp_path.glob("dist-0*")) and time.monotonic() < deadline:
            time.sleep(0.05)
        assert job.poll() is None
    finally:
        job.terminate()
        finish(job, check=False)
    assert re.fullmatch(r"step \d+ of 2000000000 \(0%\), \S+ MLUPS, [\d:]+ left\n", line)
    assert len(whole_sets(tmp_path, 8 * 6 * 4)) in (1, 2)  # SIGTERM adds one, if it is given time


@pytest.mark.slow
def test_a_restart_here_finds_its_map_beside_the_input(tmp_path):
    (tmp_path / "case").mkdir()
    lb.write_map(np.arange(8 * 6 * 4).reshape(8, 6, 4) < 30, folder=tmp_path / "case")
    for steps in ("N_cycles 0", "N_cycles 2", "N_start 2\nN_cycles 2"):
        (tmp_path / "case/input").write_text(SMALL + f"porous_media_file yes\n{steps}")
        assert " 162.00 " in run("ludwig-lb", "case/input", cwd=tmp_path).stdout
    assert sorted(path.stem[-1] for path in tmp_path.glob("dist-0*")) == ["0", "2", "4"]


def whole_sets(folder, sites):
    """The steps that have a `dist` file, each checked for being a complete set."""
    steps = sorted(int(path.stem[5:]) for path in folder.glob("dist-0*"))
    for step in steps:
        for name, count in (("dist", 19), ("rho", 1), ("vel", 3)):
            values = np.fromfile(folder / f"{name}-{step:09d}.001-001")
            assert values.size == count * sites
            assert name == "vel" or values.min() > 0
    return steps


@pytest.mark.slow
def test_a_kill_in_mid_write_leaves_only_whole_sets(tmp_path):
    text = "size 32_32_32\nfreq_config 1\n"
    (tmp_path / "input").write_text(text + "N_cycles 100")
    job = start(["ludwig-lb"], cwd=tmp_path)
    try:
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:  # stop it, and see whether it is at work on a file
            job.send_signal(signal.SIGSTOP)
            os.waitpid(job.pid, os.WUNTRACED)
            if len(list(tmp_path.glob("dist-0*"))) > 1 and list(tmp_path.glob(".*.dist-0*")):
                break
            job.send_signal(signal.SIGCONT)
            time.sleep(0.003)
    finally:
        job.kill()
        finish(job, check=False)
    assert list(tmp_path.glob(".*.dist-0*"))
    last = whole_sets(tmp_path, 32**3)[-1]
    command(tmp_path, text + f"N_start {last}\nN_cycles 1")
    assert whole_sets(tmp_path, 32**3) == list(range(1, last + 2))
    assert not list(tmp_path.glob(".*"))


@pytest.mark.slow
def test_a_full_disk_stops_the_run_and_leaves_whole_sets(tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    require(not run(*private, "true", check=False).returncode, "no private mounts")
    (tmp_path / "input").write_text("size 16_16_16\nN_cycles 9\nfreq_config 1\n")
    script = (
        "mkdir disk && mount -t tmpfs -o size=2200k tmpfs disk && cd disk && "
        "mpiexec -n 2 ludwig-lb ../input; status=$?; cp -r . ../copy; exit $status"
    )
    job = run(*private, "sh", "-c", script, cwd=tmp_path, check=False)
    assert job.returncode == 1
    assert re.search(r"error: \w+-000000003.001-001: cannot write it: No space left", job.stderr)
    assert whole_sets(tmp_path / "copy", 16**3) == [1, 2]
    assert not [*tmp_path.glob("copy/.*"), *tmp_path.glob("copy/*3.001-001")]


@pytest.mark.slow
def test_the_examples_run(tmp_path):
    folders = []
    for path in sorted(ROOT.glob("examples/*/input")):
        folders.append(tmp_path / path.parent.name)
        folders[-1].mkdir()
        short = re.sub(r"(?m)^(N_cycles|freq_statistics) .*", r"\1 10", path.read_text())
        (folders[-1] / "input").write_text(short)
    on_ranks(2, run_in_turn, list(map(str, folders)))
    for folder in folders:
        assert "Completed cycle 10\n" in (folder / "log").read_text(), folder.name


def test_progress_gives_speed_and_time_left(monkeypatch, capsys):
    clock = iter([0.0, 1.0, 4.0, 5.0])
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock, 5.0))
    meter = progress.Progress(100, 100_100, sites=10**6)
    for step in (110, 140, 150):
        meter.update(step)
    assert capsys.readouterr().err == "step 140 of 100100 (0%), 10.0 MLUPS, 2:46:36 left\n"
