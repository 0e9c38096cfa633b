"""Finding MPI, and telling a foreign launcher from a serial run."""

import shutil
import sys
import sysconfig
from pathlib import Path

import pytest
from launch import require, run

GRID = "import pgashalo as ph; ph.Halo(ph.Grid(8, periodic=True).field(halo=1)).exchange()"
STEP = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_TASK_PID": "1"}
SHELL = STEP | {"SLURM_PTY_PORT": "40000"}


def test_without_an_mpi_the_message_says_what_to_do():
    result = run("pgashalo", "info", env={"MPI4PY_LIBMPI": "/nowhere/libmpi.so"}, check=False)
    assert result.returncode == 1 and "pip install mpich" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_foreign_launcher_is_named():
    code = "import pgashalo as ph; ph.Grid(8)"
    result = run(sys.executable, "-c", code, env={"OMPI_COMM_WORLD_SIZE": "4"}, check=False)
    assert result.returncode == 1 and "belongs to another MPI" in result.stderr
    assert "Start the job with" in result.stderr or "Use the mpiexec" in result.stderr


def test_a_serial_run_in_the_shell_of_srun():
    assert run(sys.executable, "-c", GRID, env=SHELL).stderr == ""


@pytest.mark.parametrize(
    ("env", "prelude"),
    [
        (STEP, ""),  # started by a wrapper script
        (SHELL | {"SLURM_PROCID": "1"}, ""),  # the others: by a second srun, from that shell
        (SHELL, "import os; os.environ['SLURM_TASK_PID'] = str(os.getpid()); "),
    ],
)
def test_a_task_of_srun_that_finds_itself_alone_is_refused(env, prelude):
    result = run(sys.executable, "-c", prelude + GRID, env=env, check=False)
    assert result.returncode == 1 and "srun --mpi=list" in result.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("launcher", "env", "default", "vendor"),
    [
        ("mpiexec.mpich", {}, None, "MPICH"),
        ("mpiexec.mpich", {"MPI4PY_LIBMPI": "libmpich.so.12"}, None, "MPICH"),
        ("mpiexec.mpich", {}, "libmpi.so.40", "MPICH"),
        ("mpiexec.openmpi", {}, None, "Open MPI"),
        ("mpiexec.openmpi", {}, "libmpich.so.12", "Open MPI"),
        (None, {}, "libmpich.so.12", "MPICH"),
        (None, {}, "libmpi.so.40", "Open MPI"),
    ],
)
def test_debians_launchers_each_get_their_own_mpi(launcher, env, default, vendor, tmp_path):
    both = shutil.which("mpiexec.mpich") and shutil.which("mpiexec.openmpi")
    require(both, "Debian's mpich and openmpi-bin are not installed")
    if default:  # the link that an MPI's -dev package adds
        (tmp_path / "libmpi.so").symlink_to(next(Path("/usr/lib").glob(f"*/{default}")))
        env = env | {"LD_LIBRARY_PATH": str(tmp_path)}
    # An environment with these packages, and without the MPI wheel in its lib/.
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    packages = sysconfig.get_path("platlib")
    code = f"import site; site.addsitedir({packages!r}); from pgashalo.commands.cli import main; "
    code += "raise SystemExit(main(['info']) or main(['check', '--transport', 'p2p']))"
    words = [launcher, "-n", 2] if launcher else []
    text = run(*words, tmp_path / "bin/python", "-c", code, env=env).stdout
    assert f"MPI            {vendor}" in text and f"ranks          {1 + bool(launcher)}" in text
