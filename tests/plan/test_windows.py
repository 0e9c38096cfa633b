"""Plans and segments on an MPI whose windows are missing, dead, or hold their Puts back."""

import ctypes
import os
import sys
import time

import numpy as np
import pytest
from launch import ROOT, on_ranks, run


@pytest.fixture(scope="module")
def faulty_mpi(tmp_path_factory):
    """The environment that puts faulty_windows.c between a job and its MPI."""
    library = tmp_path_factory.mktemp("faulty") / "faulty_windows.so"
    run("cc", "-shared", "-fPIC", ROOT / "tests/plan/faulty_windows.c", "-o", library, "-ldl")
    return {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {library}".strip()}


def swap(comm, transport, length=40):
    """The paths of a halo on a new communicator, after some exchanges that must be right."""
    import pgashalo as ph

    with ph.Grid((4, length), periodic=(True, False), procs=(2, 1), comm=comm) as grid:
        u = grid.field(halo=(1, 0))
        halo = ph.Halo(u, transport=transport, timeout=30)
        for step in range(6):
            u.interior[...] = step
            halo.start()
            while step % 2 and not halo.test():
                os.sched_yield()
            halo.wait()
            assert (u.data == step).all()
        return {link.path for link in halo.links}


def with_faults():
    import pgashalo as ph
    from pgashalo.memory import window
    from pgashalo.runtime.mpi import MPI
    from pgashalo.transport import choice

    faults = ctypes.CDLL(None)
    faults.attach_to(os.fsencode(MPI.__file__))
    window.ANSWER_SECONDS = choice.ANSWER_SECONDS = 0.3
    world = ph.world()

    for fault in (b"a get", b"a flush"):  # what a Put needs before it leaves
        faults.set_fault(fault)
        comm = world.Dup()
        assert swap(comm, "auto") == {"p2p"}
        assert swap(comm, "rma") == swap(comm, "rma", 3000) == {"rma"}
        with ph.Segment(8, comm=comm, timeout=30) as segment:
            segment.write_notify(1 - comm.rank, 0, np.array([2.5]), 0)
            assert segment.waitsome(0) == 0 and segment.data.view(float)[0] == 2.5
        assert faults.puts_held() > 0

    for fault, message in (b"no window", "cannot make"), (b"no answer", "gets no answer"):
        faults.set_fault(fault)
        comm = world.Dup()
        assert swap(comm, "auto") == {"p2p"}
        with pytest.raises(ph.Error, match=f"{message}.*'p2p'"):
            swap(comm, "rma")
        with pytest.raises(ph.Error, match=message):
            ph.Segment(8, comm=comm)
    world.Barrier()
    print("survived", flush=True)
    time.sleep(0.3)
    os._exit(0)  # not every MPI can end with a window open


@pytest.mark.slow
def test_a_default_halo_survives_faulty_windows(faulty_mpi):
    job = on_ranks(2, with_faults, env=faulty_mpi, two_hosts=True, check=False)
    assert "survived" in job.stdout, job


def without_windows(two_hosts):
    import pgashalo as ph
    from pgashalo.memory.window import RmaWindow

    RmaWindow._make = lambda *_: sys.exit("a window was made")
    assert swap(ph.world(), "auto") == {"p2p" if two_hosts else "direct"}
    with pytest.raises(ph.Error, match="PGASHALO_RMA=0"):
        swap(ph.world(), "rma")


@pytest.mark.parametrize("two_hosts", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_setting_forbids_windows(two_hosts):
    on_ranks(2, without_windows, two_hosts, env={"PGASHALO_RMA": "0"}, two_hosts=two_hosts)
