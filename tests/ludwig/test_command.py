"""The `ludwig-lb` command under mpirun."""

import re
import signal
import time

import numpy as np
import pytest
from launch import finish, mpirun, start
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


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (SMALL + "N_cycles 1\nforce 0,1_0_0", [], "input:5: force: "),
        ("size 90000_90000_9000\nN_cycles 1", [], r"input:1: size: .*\d [TP]i?B"),
        pytest.param(SMALL + "N_cycles 1\nN_start 7", [], "dist-000000007", marks=pytest.mark.slow),
        pytest.param("", ["absent"], "absent: cannot read", marks=pytest.mark.slow),
    ],
)
def test_a_refusal_is_one_line(text, options, message, tmp_path):
    job = command(tmp_path, text, *options, check=False)
    assert job.returncode == 1
    (line,) = [line for line in job.stderr.splitlines() if "ludwig-lb" in line]
    assert re.search(message, line)
    assert "Traceback" not in job.stderr
    assert "[rho]" not in job.stdout


def test_a_run_that_blows_up_stops_and_writes_nothing(tmp_path):
    text = SMALL + MIXTURE.replace("0.15", "50") + "N_cycles 100000000\nfreq_statistics 0\n"
    job = command(tmp_path, text + "freq_config 400\n", check=False)
    assert job.returncode == 1
    (step,) = re.findall(r"ludwig-lb: error: .*step (\d+)", job.stderr)
    assert 0 < int(step) <= 400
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
    assert sorted(path.name.split("-")[0] for path in tmp_path.glob("*-0*")) == [
        "dist",
        "rho",
        "vel",
    ]


def test_progress_gives_speed_and_time_left(monkeypatch, capsys):
    clock = iter([0.0, 1.0, 4.0, 5.0])
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock, 5.0))
    meter = progress.Progress(100, 100_100, sites=10**6)
    for step in (110, 140, 150):
        meter.update(step)
    assert capsys.readouterr().err == "step 140 of 100100 (0%), 10.0 MLUPS, 2:46:36 left\n"
