"""Finding MPI, and telling a foreign launcher from a serial run."""

import shutil
import sys
import sysconfig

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
    ("launcher", "env", "vendor"),
    [
        ("mpiexec.mpich", {}, "MPICH"),
        ("mpiexec.mpich", {"MPI4PY_LIBMPI": "libmpich.so.12"}, "MPICH"),
        ("mpiexec.openmpi", {}, "Open MPI"),
    ],
)
def test_debians_launchers_each_get_their_own_mpi(launcher, env, vendor, tmp_path):
    require(shutil.which(launcher), "Debian's mpich and openmpi-bin are not installed")
    # An environment with these packages, and without the MPI wheel in its lib/.
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path)
    packages = sysconfig.get_path("platlib")
    code = f"import site; site.addsitedir({packages!r}); from pgashalo.commands.cli import main; "
    code += "raise SystemExit(main(['info']) or main(['check', '--transport', 'p2p']))"
    text = run(launcher, "-n", 2, tmp_path / "bin/python", "-c", code, env=env).stdout
    assert f"MPI            {vendor}" in text and "ranks          2" in text
