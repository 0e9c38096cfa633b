"""A neighbour that never comes, a rank that dies, and a program that just ends."""

import os
import signal
import sys
import time
from pathlib import Path

import pytest
from launch import TRANSPORTS, finish, mpirun, on_ranks, start

SET_UP = """
import sys, time
import pgashalo as ph
grid = ph.Grid((12, 40_000), periodic=True, procs=(ph.world().size, 1))
rank = grid.comm.rank
u = grid.field(halo=1, name="density")
halos = {t: ph.Halo(u, transport=t) for t in ("auto", "rma", "p2p")}
for halo in halos.values():
    halo.exchange()
"""


def program(ranks, text, *python_options, **options):
    options = {"timeout": 60, "check": False} | options
    return mpirun(ranks, sys.executable, *python_options, "-c", SET_UP + text, **options)


def stay_away(sign):
    """Make no MPI call until the other rank gives a sign."""
    while not sign.exists():
        time.sleep(0.005)


def late_neighbour(transports, folder):
    import pgashalo as ph

    grid = ph.Grid((8, 50_000), procs=(2, 1))
    u, rank = grid.field(halo=1, name="density"), grid.comm.rank
    for k, transport in enumerate(transports):
        halo, sign = ph.Halo(u, transport=transport, timeout=0.1), Path(folder, transport)
        u.interior[...] = 10 * k + rank
        if rank == 1:
            stay_away(sign)
            halo.start()
        else:
            for call in (halo.exchange, halo.wait):
                began = time.monotonic()
                with pytest.raises(
                    ph.Timeout, match=r"rank 1, .*'density' in direction \(\+1, 0\)"
                ):
                    call()
                assert 0.1 <= time.monotonic() - began < 5
            assert not halo.test()

            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.05)
            with pytest.raises(KeyboardInterrupt):
                halo.wait(timeout=60)

            cpu = time.process_time()
            with pytest.raises(TimeoutError):
                halo.wait(timeout=0.6)
            assert time.process_time() - cpu < 0.2, "a long wait should sleep"
            assert halo.timings.waiting > 0.8
            sign.touch()
        halo.wait(timeout=60)
        assert (u.data[rank - 1, 1:-1] == 10 * k + 1 - rank).all()


@pytest.mark.parametrize("two_hosts", [False, True])
def test_a_wait_times_out_can_be_interrupted_sleeps_and_resumes(two_hosts, tmp_path):
    on_ranks(2, late_neighbour, TRANSPORTS[two_hosts:], str(tmp_path), two_hosts=two_hosts)


def test_a_long_stall_is_explained_once():
    text = "time.sleep(2.5 * rank); halos['auto'].exchange()"
    result = program(2, text, env={"PGASHALO_STALL": "1"}, check=True)
    (line,) = (line for line in result.stderr.splitlines() if "density" in line)
    assert "still waiting" in line and "rank 0 waits for rank 1" in line and "direction" in line


def test_ctrl_c_ends_a_waiting_job(tmp_path):
    text = f"open({str(tmp_path)!r} + f'/{{rank}}', 'w'); time.sleep(600 * rank); halo.exchange()"
    job = start(["mpiexec", "-n", 2, sys.executable, "-c", SET_UP + text])
    deadline = time.monotonic() + 60
    while len(os.listdir(tmp_path)) < 2 and time.monotonic() < deadline:
        time.sleep(0.05)
    job.send_signal(signal.SIGINT)
    assert finish(job, timeout=20, check=False).returncode != 0


@pytest.mark.parametrize("others", ["halos['auto'].exchange()", "grid.comm.Barrier()"])
def test_an_exception_on_one_rank_ends_the_job(others):
    result = program(2, f"with grid:\n    1 / (1 - rank)\n    {others}\n    time.sleep(600)")
    assert result.returncode != 0
    assert "Traceback" in result.stderr and "ZeroDivisionError" in result.stderr


def test_a_program_can_opt_out_of_the_abort():
    text = """
ph.abort_on_exception(False)
1 / (1 - rank)
time.sleep(1)
try:
    halo.exchange()
except ph.RankLeft:
    print("rank 0 carried on", flush=True)
"""
    result = program(2, text)
    assert result.returncode != 0 and "rank 0 carried on" in result.stdout


@pytest.mark.parametrize(("ranks", "two_hosts"), [(3, False), (2, True)])
def test_ranks_that_wait_for_one_that_has_exited_raise(ranks, two_hosts):
    text = """
grid.exchange(u)
segment = ph.Segment(8, transport="rma")  # both of these are freed at exit, by all ranks
if rank == 1:
    sys.exit(1)
for call in [*(halo.exchange for halo in halos.values()), u.gather, grid.close]:
    try:
        call()
    except ph.RankLeft as error:
        assert "rank 1 has left" in str(error)
        sys.stdout.write("noticed\\n")
        sys.stdout.flush()
"""
    result = program(ranks, text, two_hosts=two_hosts)
    assert result.returncode != 0 and result.stdout.count("noticed") == 5 * (ranks - 1), result


def test_a_rank_that_polls_with_a_zero_time_out_notices_too():
    text = """
rank and sys.exit()
halo.start()
while True:
    try:
        halo.wait(timeout=0)
    except ph.Timeout:
        time.sleep(0.001)
"""
    assert "RankLeft: rank 1 has left" in program(2, text).stderr


def test_exit_under_the_mpi4py_runner_still_aborts_at_once():
    text = "sys.exit(3) if rank else grid.comm.Barrier()"
    assert program(2, text, "-m", "mpi4py").returncode != 0


@pytest.mark.parametrize(
    "ending",
    [
        "kept = u.data",
        "from mpi4py import MPI; MPI.Finalize(); assert u.data.sum() == 0",
        "for halo in halos.values(): rank and halo.start()",
        "from mpi4py import MPI; import pytest\nwith grid: MPI.Finalize()\n"
        "with pytest.raises(ph.Error, match='too late'): u.gather()",
        "class Owner:\n  def __del__(self, g=grid, f=time.sleep, r=rank): f(r / 20); g.close()\n"
        "owner = Owner()",
    ],
)
def test_leaving_without_close_is_silent(ending):
    result = program(2, ending, "-W", "error")
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")


def test_an_early_finisher_does_not_alarm_its_neighbours():
    text = """
for halo in halos.values():
    halo.start()
time.sleep(0.3 * rank)
for halo in halos.values():
    halo.wait()
"""
    result = program(3, text)
    assert (result.returncode, result.stderr) == (0, "")
