"""Shares the cores among pytest's workers (`-n auto`), and adds the option `--all-ranks`."""

import os
import sys

import pytest

CORES = sorted(os.sched_getaffinity(0))
MOST_WORKERS = 8


def pytest_addoption(parser):
    parser.addoption("--all-ranks", action="store_true", help="each reference case on each count")


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    return min(len(CORES), max(2, len(CORES) // 2), MOST_WORKERS)


@pytest.fixture(autouse=True, scope="session")
def cores_of_this_worker(request):
    """Keep each worker's jobs to its own cores. Ranks that see that they share one take turns,
    where they would spin while their partner waits behind another job."""
    worker = getattr(request.config, "workerinput", {"workerid": "gw0", "workercount": 1})
    index, count = int(worker["workerid"].removeprefix("gw")), worker["workercount"]
    cores = CORES[index % count :: count] or CORES
    os.sched_setaffinity(0, cores)
    return cores


@pytest.fixture(autouse=True)
def all_cores_where_marked(request, cores_of_this_worker):
    if any(map(request.node.get_closest_marker, ("cores", "ordering"))):
        os.sched_setaffinity(0, CORES)
    yield
    os.sched_setaffinity(0, cores_of_this_worker)


def pytest_collection_finish():
    if "mpi4py.MPI" in sys.modules:
        raise pytest.UsageError("a test module starts MPI: import that within the job's function")


@pytest.fixture(autouse=True)
def mpi_is_left_to_the_jobs():
    """A process that has started MPI hands its settings down to the jobs of later tests."""
    started = "mpi4py.MPI" in sys.modules
    yield
    assert started or "mpi4py.MPI" not in sys.modules, "start MPI only in a job of its own"
