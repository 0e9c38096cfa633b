"""A run in a batch queue: resuming, limits of time and disk, signals, and steady states."""

import os
import re
import resource
import signal
import time
from pathlib import Path

import ludwig_lb as lb
import numpy as np
import pytest
from launch import finish, mpirun, on_ranks, require, run, start
from ludwig.reference import OURS, run_command
from ludwig_lb import steady, stopping

import pgashalo as ph

FLOW = "size 8_6_4; viscosity 0.1; force 1e-5_0_0; distribution_initialisation 2d_shear_wave"
SPHERE = """size 12_12_12; colloid_init input_one; colloid_one_a0 2.3; colloid_one_ah 2.3;
    colloid_one_r 6.4_6_6; colloid_one_rng 17; colloid_gravity 2_0_0; colloid_rebuild_freq 3"""
MIXTURE = """free_energy symmetric; A -0.0625; B 0.0625; K 0.04; mobility 0.15;
    fd_gradient_calculation 3d_27pt_solid"""
NEMATIC = """size 8_8_8; free_energy lc_blue_phase; lc_a0 0.01; lc_gamma 3; lc_q0 0.39;
    lc_Gamma 0.5;
    lc_kappa0 0.001; lc_kappa1 0.001; lc_xi 0.7; lc_q_initialisation o8m; lc_q_init_amplitude -0.2;
    lc_redshift_update 1; fd_gradient_calculation 3d_7pt_fluid"""
PULSE = "fpulse_amplitude 0_1e-5_0; fpulse_frequency 0.1"
RUNS = {
    "pores": FLOW.replace("8_6_4", "20_10_10")
    + "; porous_media_init body_centred_cubic; porous_media_acell 10",
    "walls": f"{FLOW}; boundary_walls 0_1_0; periodicity 1_0_1; default_io_grid 2_1_1",
    "text": f"{FLOW}; default_output_io_format ascii; {PULSE}",
    "sphere": SPHERE,
    "wetted": f"{SPHERE}; {MIXTURE}; colloid_one_h 0.001",
    "two sets": f"{FLOW}; {MIXTURE.replace('symmetric', 'symmetric_lb')}",
    "redshift": NEMATIC,
    "emulsion": NEMATIC.replace("lc_blue_phase", "lc_droplet; A -0.06; B 0.06; K 0.04")
    + "; mobility 0.1; lc_droplet_gamma 2.6; lc_droplet_delta 0.25; lc_droplet_W -0.01",
}
HEAT = "lb_fluctuations yes; temperature 1e-5; noise_seed 5"
PLANES = "N_LE_plane 2; LE_plane_vel 0.07"
# Further models, on top of small cases.
VARIED = {
    "D/own-polar-cube": "",
    "D/own-sphere-at-wall": f"{HEAT}; lc_noise 1",
    "E/own-surfactant": "",
    "F/own-dipoles": "",
    "F/own-solvation-walls": "",
    "F/own-subgrid-and-sphere": HEAT,
}
RUNS |= {
    "noise": f"{FLOW}; {MIXTURE.replace('symmetric', 'symmetric_noise')}; {HEAT}; {PLANES}",
    "swaying": f"{NEMATIC}; {PLANES}; LE_oscillation_period 9",
    "smectic": f"""{FLOW}; free_energy brazovskii; A -0.005; B 0.005; K -0.006; C 0.0076;
        mobility 0.25; fd_gradient_calculation 3d_27pt_fluid; cahn_hilliard_options_conserve 2""",
    "ternary": f"""{FLOW}; free_energy ternary; ternary_kappa1 0.01; ternary_kappa2 0.02;
        ternary_kappa3 0.05; ternary_alpha 1; ternary_mobility_phi 0.15; ternary_mobility_psi 0.1;
        ternary_initialisation 2d_tee; fd_gradient_calculation 3d_ternary_solid""",
}
for case, more in VARIED.items():
    text = (OURS / case / "input").read_text()
    RUNS[case[6:]] = re.sub(r"(?m)^(#|N_cycles|freq_statistics|config_at_end).*", "", text) + more


def submit(folder, lines, *flags):
    """Collective: run an input whose lines end in semicolons; return the status and the log."""
    comm = ph.world()
    comm.Barrier()
    if comm.rank == 0:
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "input").write_text(lines.replace(";", "\n"))
    comm.Barrier()
    status = run_command(folder, *flags)
    comm.Barrier()
    return status, Path(folder, "log").read_text()


def steps_of(folder, stem="dist"):
    return sorted({int(path.stem[-9:]) for path in Path(folder).glob(f"{stem}-0*")})


def last_report(log):
    return log[log.rindex("Scalars") : log.rindex("Completed cycle")]


def terminate_after(step):
    """Have the last rank get SIGTERM as it finishes a step."""
    original = lb.Simulation.step

    def stepping(self, n):
        original(self, n)
        if self.time == step:
            lb.Simulation.step = original
            if ph.world().rank == ph.world().size - 1:
                signal.raise_signal(signal.SIGTERM)

    lb.Simulation.step = stepping


def break_and_resume(names, *flags):
    for name in names:
        lines = f"{RUNS[name]}; N_cycles 14; freq_statistics 7; freq_config 5"
        status, unbroken = submit(f"{name} whole", lines, *flags)
        assert status == 0, unbroken
        for step in 1, 7, 10:
            terminate_after(step)
            status, log = submit(name, lines, "--resume", "--keep", "2", *flags)
            assert status == 75 and f"stopped for SIGTERM at step {step} of 14" in log, log
            assert "finished normally" not in log
        if ph.world().rank == 0:  # so the set of step 7 is the newest whole one
            os.truncate(next(Path(name).glob("vel-*10.001-*")), 8)
        status, log = submit(name, lines, "--resume", "--keep", "2", *flags)
        assert status == 0 and "step 10 is not whole" in log and "7 to 14, resumed" in log, log
        assert last_report(log) == last_report(unbroken), name
        assert steps_of(name) == steps_of(name, "rho") == steps_of(name, "resume") == [10, 14]
        for path in Path(f"{name} whole").glob("*00014.*"):
            assert path.read_bytes() == Path(name, path.name).read_bytes(), path
        assert not list(Path(name).glob(".*"))
    status, log = submit(name, lines, "--resume", *flags)
    assert status == 0 and "ended at step 14" in log and "Wrote" not in log


def test_a_resumed_run_ends_with_the_bits_of_an_unbroken_one(tmp_path):
    on_ranks(2, break_and_resume, list(RUNS)[:4], cwd=tmp_path)
    words = (tmp_path / "sphere/config.cds00000014.001-001").read_text().split()
    assert words[12] == "17"  # its rng


@pytest.mark.slow
def test_so_does_one_in_single_precision(tmp_path):
    on_ranks(2, break_and_resume, ["walls", "pores"], "--precision", "single", cwd=tmp_path)


@pytest.mark.slow
def test_so_does_one_with_models(tmp_path):
    on_ranks(2, break_and_resume, list(RUNS)[4:9], cwd=tmp_path)


@pytest.mark.thorough
def test_and_one_with_any_other_model(tmp_path):
    on_ranks(2, break_and_resume, list(RUNS)[9:], cwd=tmp_path)


def use_the_options():
    # --keep spares the set that the input starts from, and output that was asked for.
    assert submit("a", f"{FLOW}; N_cycles 2")[0] == 0
    lines = f"{FLOW}; N_start 2; N_cycles 6; freq_config 1; vel_io_freq 3"
    assert submit("a", lines, "--keep", "1")[0] == 0
    assert (steps_of("a"), steps_of("a", "vel")) == ([2, 8], [2, 3, 6, 8])
    assert "8 to 10, resumed" in submit("a", f"{FLOW}; N_cycles 10", "--resume")[1]
    for size in "4_6_8", "9_9_9":
        status, log = submit("a", f"size {size}; N_cycles 12", "--resume")
        assert status == 1 and f"have the size 8_6_4, not {size}" in log

    # N_start alone keeps the particles.
    submit("b", f"{SPHERE}; N_cycles 8; freq_config 4")
    unbroken = Path("b/config.cds00000008.001-001").read_text()
    assert submit("b", f"{SPHERE}; N_start 4; N_cycles 4")[0] == 0
    assert Path("b/config.cds00000008.001-001").read_text() == unbroken
    status, log = submit("b", "size 12_12_12; N_start 4; N_cycles 4")
    assert status == 1 and "colloid_init" in log

    status, log = submit("c", "size 1024_1024_2048; N_cycles 30; freq_config 8", "--check")
    assert status == 0 and "4 restart sets of 368.0 GiB" in log
    assert 304 < float(re.search(r"Memory: +(\S+) GiB", log)[1]) < 320
    assert sorted(os.listdir("c")) == ["input", "log"]
    lines = f"{FLOW}; N_cycles 4; freq_config 2; rho_io_freq 3"
    told = re.search(r"Disk: +(.*) in all", submit("d", lines, "--check")[1])[1]
    submit("d", lines)
    assert told == ph.io.size_text(sum(path.stat().st_size for path in Path("d").glob("*-0000*")))
    status, log = submit("d", f"{lines}; porous_media_file yes", "--check")
    assert status == 1 and "porous_media_file: map-000000000.001-001: cannot read" in log

    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    status, log = submit("e", f"{FLOW}; N_cycles 4")
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert status == 1 and "ulimit -f" in log and "Starting time" not in log

    slit = """size 2_12_2; boundary_walls 0_1_0; periodicity 1_0_1; force 1e-6_0_0; viscosity 0.05;
        freq_statistics 0; N_cycles 1000000"""
    status, log = submit("f", slit, "--until-steady", "1e-5")
    (step,) = steps_of("f")
    assert status == 0 and f"steady at step {step}" in log
    decay = np.exp(-0.05 * (np.pi / 12) ** 2 * step)  # of the slowest mode
    assert 1e-6 < decay < 1e-5
    terminate_after(step - 100)
    assert [submit("g", slit, "--until-steady", "1e-5", "--resume")[0] for _ in "123"] == [75, 0, 0]
    assert steps_of("g") == [step - 100, step]
    status, log = submit("h", "size 2_2_2; force 1e-9_0_0; N_cycles 3000", "--until-steady", "0.1")
    assert status == 0 and "Not converged at step 3000" in log
    status, log = submit("h", f"{RUNS['text']}; N_cycles 1", "--until-steady", "0.1")
    assert status == 1 and "fpulse_amplitude" in log


def test_keeping_checking_and_converging(tmp_path):
    on_ranks(1, use_the_options, cwd=tmp_path)


def test_a_slow_approach_is_not_taken_for_a_steady_state():
    judge = steady.Steadiness(1e-3)
    while not judge.steady:
        left = np.exp(-judge.checks / 300)
        judge.add({"u": np.array([1 - left])})
    assert 0.9e-3 < left < 1e-3


def test_the_margin_follows_the_measured_step_and_write(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(stopping.time, "monotonic", lambda: now[0])
    deadline = stopping.Deadline(10_000, spent=100)
    assert not deadline.wants_trial(10**9)
    now[0] = 9_500
    assert deadline.wants_trial(10**9) and not deadline.near
    deadline.note_write(100)
    assert not deadline.wants_trial(10**9) and not deadline.near
    deadline.note_round(90)
    assert deadline.near


def test_slurm_gives_the_default_limit(monkeypatch, tmp_path):
    (squeue := tmp_path / "squeue").write_text('#!/bin/sh\necho "$LEFT"\n')
    squeue.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("SLURM_JOB_ID", "12")
    monkeypatch.delenv("SLURM_JOB_END_TIME", raising=False)
    for left, seconds in (
        ("1-02:03:04", 93784),
        ("2:03:04", 7384),
        ("3:04", 184),
        ("UNLIMITED", None),
    ):
        monkeypatch.setenv("LEFT", left)
        assert stopping.slurm_seconds_left() == seconds
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(int(time.time()) + 1000))
    assert 900 < stopping.slurm_seconds_left() <= 1000


ENDLESS = f"{FLOW}; N_cycles 2000000000; freq_statistics 0".replace(";", "\n")


@pytest.mark.slow
def test_a_time_limit_ends_the_job_with_one_set(tmp_path):
    (tmp_path / "input").write_text(ENDLESS)
    job = mpirun(2, "ludwig-lb", "--time-limit", 4, "--resize", "1:1", cwd=tmp_path, check=False)
    (step,) = steps_of(tmp_path)
    assert job.returncode == 75 and f"stopped for the time limit at step {step} " in job.stdout


@pytest.mark.slow
def test_a_second_job_is_refused_and_sigterm_saves_the_first(tmp_path):
    (tmp_path / "input").write_text(ENDLESS)
    first = start(["ludwig-lb"], cwd=tmp_path)
    try:
        assert any("Starting time" in line for line in first.stdout)
        first.send_signal(signal.SIGSTOP)
        second = run("ludwig-lb", cwd=tmp_path, check=False)
    finally:
        first.terminate()
        first.send_signal(signal.SIGCONT)
        status = finish(first, check=False).returncode
    assert second.returncode == 1 and f"job (process {first.pid} on" in second.stderr
    assert status == 75 and len(steps_of(tmp_path)) == 1 and not list(tmp_path.glob(".*"))


def fill_the_disk():
    status, log = submit(".", "size 32_32_32; N_cycles 9")
    assert status == 1 and "No space for the restart set" in log and "Starting time" not in log
    status, log = submit(".", "size 16_16_16; N_cycles 90; vel_io_freq 1")
    assert status == 1 and log.index("will stop early") < log.index("Starting time")
    assert f"from the restart set of step {steps_of('.')[0]} with --resume" in log


@pytest.mark.slow
def test_a_small_disk_never_loses_the_run(tmp_path):
    private = ["unshare", "--map-root-user", "--mount"]
    require(not run(*private, "true", check=False).returncode, "no private mounts")
    code = f"import runpy; runpy.run_path({__file__!r})['fill_the_disk']()"
    script = 'mkdir disk && mount -t tmpfs -o size=2m tmpfs disk && cd disk && python -c "$0"'
    run(*private, "sh", "-c", script, code, cwd=tmp_path)
