"""Starting MPI jobs from tests. The pytest process itself never initialises MPI."""

import functools
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parent.parent
SHARED = Path(os.environ.get("PGASHALO_SHARED", ROOT.parent / "shared")).resolve()
BIN = Path(sys.executable).parent
TWO_HOSTS = ROOT / "tests" / "two-hosts"
TRANSPORTS = ["shm", "rma", "p2p"]

NO_SHARED = f"the reference cases are absent from {SHARED} (PGASHALO_SHARED names their folder)"

# In CI these run in any case, and fail.
needs_shared = pytest.mark.skipif(not (SHARED.is_dir() or os.environ.get("CI")), reason=NO_SHARED)

OPEN_MPI = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "OMPI_MCA_hwloc_base_binding_policy": "none",  # it would ignore the cores that we give a job
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_osc": "^ucx",
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^uct,ofi,openib,usnic",  # looking for those takes a second in every job
    "OMPI_MCA_btl_tcp_if_include": "lo",
}


def environment(extra=None):
    """The environment of a job: this interpreter's commands first, and `tests/` importable."""
    return {
        **os.environ,
        **OPEN_MPI,
        "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}",
        "PYTHONPATH": os.pathsep.join(
            filter(None, [str(ROOT / "tests"), os.environ.get("PYTHONPATH")])
        ),
        "PYTHONSAFEPATH": "1",
        "PYTHONDONTWRITEBYTECODE": "",  # or every rank of every job would compile the package
        "OPENBLAS_NUM_THREADS": "1",
        **(extra or {}),
    }


def start(command, *, env=None, cwd=None):
    """Start `command` in a process group of its own; end it with `finish`."""
    return subprocess.Popen(
        [str(word) for word in command],
        env=environment(env),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    )


def finish(process, *, timeout=120, check=True):
    """Wait for a job. It fails the test by running too long or, with `check`, by its status."""
    try:
        out, err = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGTERM)
        try:
            out, err = process.communicate(timeout=5)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            out, err = process.communicate(timeout=10)
        pytest.fail(f"still running after {timeout} s: {process.args}\n{out}\n{err}")
    if check and process.returncode:
        pytest.fail(f"status {process.returncode}: {process.args}\n{out}\n{err}")
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def run(*command, env=None, cwd=None, timeout=120, check=True):
    """Run a command to its end, and return its status and output."""
    return finish(start(command, env=env, cwd=cwd), timeout=timeout, check=check)


@functools.cache
def two_hosts_problem():
    """Why this machine cannot simulate two hosts, or None."""
    probe = run(TWO_HOSTS, 1, "true", check=False)
    return probe.stderr.strip() or "two-hosts failed" if probe.returncode else None


@functools.cache
def for_windows_between_hosts():
    """The settings that a job needs for them: Open MPI 4 makes none under MPI_THREAD_MULTIPLE."""
    old = "OpenRTE" in run("mpiexec", "--version").stdout
    return {"MPI4PY_RC_THREAD_LEVEL": "serialized"} if old else {}


def mpirun(ranks, *command, two_hosts=False, **options):
    """Run `command` on `ranks` ranks; with `two_hosts`, half of them on each simulated host."""
    if not two_hosts:
        return run("mpiexec", "-n", ranks, *command, **options)
    assert ranks % 2 == 0
    require(not two_hosts_problem(), two_hosts_problem())
    return run(TWO_HOSTS, ranks // 2, *command, **options)


def on_ranks(ranks, function, *args, **options):
    """Call a test module's top-level `function(*args)` on every rank of a new job."""
    path = function.__code__.co_filename
    code = f"import rank; rank.call({path!r}, {function.__name__!r}, *{args!r})"
    return mpirun(ranks, sys.executable, "-c", code, **options)


def require(condition, reason):
    """Skip a test that this machine cannot run. CI must be able to run them all."""
    if not condition:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
