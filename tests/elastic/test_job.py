"""A time loop through resizes and rebalances, against the same loop on one array."""

import gc
import os
import re
import signal
import sys
import threading
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from launch import ROOT, mpirun, on_ranks, run

import pgashalo as ph

SHAPE, WALL = (24, 18), 2.0
HEAT = ROOT / "examples/malleable_heat.py"


def initial():
    return np.random.default_rng(0).random(SHAPE)


def relaxed(a):
    return (a[:-2, 1:-1] + a[2:, 1:-1] + a[1:-1, :-2] + a[1:-1, 2:]) / 4


def serial(steps):
    a = initial()
    for _ in range(steps):
        wrapped = np.pad(a, ((1, 1), (0, 0)), "wrap")
        a = relaxed(np.pad(wrapped, ((0, 0), (1, 1)), constant_values=WALL))
    return a


def solve(job, last, each_step=lambda step, u: None, grid=None, **options):
    """Run the loop and check its result. Returns the steps that this process has taken."""

    def start(comm):
        u = ph.Grid(SHAPE, (True, False), comm=comm, **grid or {}).field(halo=1, name="u")
        for block in u.blocks:
            block.data[...] = WALL  # set once: the ghosts beyond the walls have to move too
            block.interior[...] = initial()[block.slices]
        job.publish("count", 0)
        return u

    taken = []
    with job:
        for u in job.phases(start, **options):
            halo, count = ph.Halo(u), job.lookup("count")
            assert (count, u.name) == (job.step, "u")
            for step in job.steps(last):
                halo.exchange()
                for block in u.blocks:
                    block.interior[...] = relaxed(block.data)
                taken.append(step)
                count += 1
                each_step(step, u)
            if job.comm.rank == 0:
                job.publish("count", count)
        whole = u.gather() if job.comm else None
    assert whole is None or (whole == serial(last)).all()
    return taken


def sizes(job):
    return [(change.step, change.old_ranks, change.new_ranks) for change in job.changes]


def on_schedule():
    from pgashalo.runtime import context

    rank, lines = ph.world().rank, []
    handles = set()
    for transport in ("auto", "rma", "p2p"):
        schedule = ph.Schedule({0: 3, 2: 1, 3: 4, 5: 4, 7: 2, 10: 3})
        job = ph.Job(schedule, transport=transport, report=lines.append)
        taken = solve(job, 10, grid={"blocks": (1, 2)})
        assert taken == [s for s, n in enumerate([3, 3, 1, 4, 4, 4, 4, 2, 2, 2]) if rank < n]
        assert sizes(job) == ([] if rank else [(0, 4, 3), (2, 3, 1), (3, 1, 4), (7, 4, 2)])
        handles.add(context.handles_in_use())
    assert len(handles) == 1
    if rank == 0:
        assert isinstance(job.changes[1], ph.Change)
        assert re.fullmatch(r"Resize at step 2: 3 -> 1 ranks in [\d.]+ s, .*B moved", lines[1])
        assert job.changes[1].bytes_moved >= 8 * 16 * 18


def by_the_program():
    job = ph.Job(report=None)
    job.describe(ph.Scaling(most=2))

    def each_step(step, u):
        if step == 1:
            with pytest.raises(ph.Error, match="runs on 1 to 2 ranks"):
                job.resize(3)
            job.resize(1)
        if step in (3, 5):
            job.describe(ph.Scaling(change_cost=99 if step == 3 else 1))

    solve(job, 9, each_step)
    assert ph.world().rank or sizes(job) == [(0, 4, 2), (2, 2, 1), (6, 1, 4)]


def failures_are_undone():
    def divide(comm):
        if comm.size == 4:
            ph.require_memory(comm, 10**15, "the new grid")
        return ph.Grid(SHAPE, (True, False), comm=comm)

    def move(old, change):
        assert isinstance(change, ph.Move)
        with ph.together(change.comm):
            new = change.grid and change.grid.field(halo=1, name="u")
            if change.grid and change.grid.comm.size == 1:
                raise ph.Error("one is too few")
        change.copy(old, new)
        return new

    job = ph.Job(ph.Schedule({0: 2, 2: 4, 4: 1, 6: 3}), report=None)
    solve(job, 8, divide=divide, move=move)
    assert ph.world().rank or sizes(job) == [(0, 4, 2), (6, 2, 3)]


def rebalancing():
    """The loads are given, not timed, so the outcome is the same on any machine."""
    cost = np.ones(SHAPE)
    cost[:8] = 6
    for strategy in ("bisection", "cuts", "central", "diffusion", "hierarchical"):
        job = ph.Job(ph.Schedule(rebalance=2, strategy=strategy), min_width=2, report=None)
        final = []

        def each_step(step, u, job=job, final=final):
            final[:] = [cost[block.slices].sum() for block in u.blocks]
            for block, load in zip(u.blocks, final, strict=False):
                job.add_load(load, block.index)

        blocks = None if strategy in ("bisection", "cuts") else (3, 6)
        solve(job, 16, each_step, grid={"procs": (2, 2), "blocks": blocks})
        loads = ph.world().allgather(sum(final))
        assert max(loads) < 1.1 * np.mean(loads), (strategy, loads)
        if ph.world().rank == 0:
            assert job.imbalance == pytest.approx(max(loads) / np.mean(loads))
            assert job.changes[0].imbalance[0] > 1.5
            assert job.changes[-1].step < 14, job.changes


def waiting_is_no_load():
    for timed in (False, True):
        job = ph.Job(ph.Schedule({0: 2}, rebalance=3), report=None)

        def each_step(step, u, job=job, timed=timed):
            for _ in job.timed(u.blocks) if timed else u.blocks:
                time.sleep(0.03 * job.comm.rank)
            if timed:
                job.comm.Barrier()

        solve(job, 4, each_step)
        assert ph.world().rank or job.imbalance > 1.3


def blocks_keep_their_gaps():
    boxes = [((0,), (4,)), ((6,), (10,)), ((10,), (14,))]

    def start(comm):
        grid = ph.Grid(14, comm=comm, partition=ph.Partition((14,), boxes, [0, 0, 0]))
        fields = [grid.wrap([np.full(4, float(k + n)) for k in range(3)]) for n in (0, 5)]
        return fields

    with ph.Job(ph.Schedule({0: 1, 1: 3}), report=None) as job:
        for u, v in job.phases(start):
            assert list(job.steps(2)) == [job.step - 1]
            for block, other in zip(u.blocks, v.blocks, strict=False):
                assert block.box == boxes[block.index]
                assert (block.data == block.index).all() and (other.data == block.index + 5).all()
        assert not job.comm or len(u.blocks) == 1


def everything():
    on_schedule()
    by_the_program()
    failures_are_undone()
    rebalancing()
    waiting_is_no_load()
    blocks_keep_their_gaps()


@pytest.mark.slow
def test_a_job_on_four_ranks():
    errors = on_ranks(4, everything).stderr
    assert errors.count("it made no resize 10:3") == 3
    assert errors.count("cannot resize from 2 to 4 ranks at step 2") == 1
    assert errors.count("one is too few") == 1


def mapped_bytes():
    rows = (line.split() for line in Path("/proc/self/maps").read_text().splitlines())
    spans = [
        row[0].split("-") for row in rows if row[5:] and row[5].startswith("/dev/shm/pgashalo-")
    ]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def leaver_rests():
    job = ph.Job(ph.Schedule({1: 1, 2: 2}), report=None)
    pool_sleep, seen, rested = ph.Pool.sleep, [], Path("rested")

    def watched(pool):
        seen.append(mapped_bytes())
        threading.Thread(target=clocks).start()
        return pool_sleep(pool)

    def clocks():
        for _ in range(2):
            time.sleep(0.6)
            seen.append(np.array([time.process_time(), time.perf_counter()]))
        rested.touch()

    with job, mock.patch.object(ph.Pool, "sleep", watched):
        for _ in job.phases(lambda comm: ph.Grid(1 << 20, comm=comm).field()):
            for step in job.steps(3):
                assert step == 1 or mapped_bytes() >= 8 << 20
                while step == 1 and not rested.exists():
                    time.sleep(0.02)
    if ph.world().rank:
        busy, elapsed = seen[2] - seen[1]
        assert seen[0] < 1 << 20 and busy < 0.02 * elapsed, seen


def a_sleepers_signals_reach_rank_0():
    caught, heard, pool_sleep = [], set(), ph.Pool.sleep
    signal.signal(signal.SIGUSR1, lambda *_: caught.append(1))
    job = ph.Job(ph.Schedule({1: 1, 2: 2}), report=None, relay=[signal.SIGUSR1, signal.SIGTERM])

    def signalled(pool):
        signal.raise_signal(signal.SIGUSR1)
        signal.raise_signal(signal.SIGTERM)
        return pool_sleep(pool)

    def each_step(step, u):
        while step == 1 and len(heard) < 2:
            heard.update(job.relayed())
        assert not job.relayed()
        if step == 2:
            assert not caught
            signal.raise_signal(signal.SIGUSR1)

    with mock.patch.object(ph.Pool, "sleep", signalled):
        solve(job, 3, each_step)
    assert caught == [1]
    assert ph.world().rank or heard == {signal.SIGUSR1, signal.SIGTERM}
    with pytest.raises(ph.Error, match="can be caught"):
        ph.Job(relay=[signal.SIGKILL])


def communicators_are_freed():
    """The program frees its own at once. A pool that is dropped gives back all that it made."""
    from pgashalo.runtime.context import handles_in_use

    handles = set()
    for _ in range(3):
        comm = ph.world().Dup()
        job, pool = ph.Job(ph.Schedule({1: 1, 2: 2}), comm=comm, report=None), ph.Pool(comm)
        comm.Free()
        solve(job, 3)
        assert pool.create("both").comm.allgather(pool.rank) == [0, 1]
        pool.create("backwards", [1, 0])
        del job, pool
        gc.collect()
        ph.Pool().close()
        handles.add(handles_in_use())
    assert len(handles) == 1


def on_two():
    leaver_rests()
    a_sleepers_signals_reach_rank_0()
    communicators_are_freed()


def test_sleepers_signals_and_freed_communicators(tmp_path):
    assert on_ranks(2, on_two, cwd=tmp_path).stderr == ""


WORDS = ["two\nlines", "$HOME `x` \\0101 'é\" *", "x" * 14_000]
GROWING = """
import os, signal, sys
if "pgashalo-spawned" in sys._xoptions:  # as if the launcher had passed them on just now
    os.kill(os.getpid(), signal.SIGUSR1)
    os.kill(os.getpid(), signal.SIGTERM)
for number in (signal.SIGUSR1, signal.SIGTERM):
    signal.signal(number, lambda *_: None)
os.environ.pop("HYDI_CONTROL_FD", None)  # as on any host but mpiexec's
import pgashalo as ph
with ph.Pool(ph.world().Dup()) as pool:
    team = pool["team"] if pool.spawned else pool.create("team", 2)
    assert team.comm.allgather(pool.spawned) == [False, True]
    try:
        team.grow(999)
    except ph.Error as error:
        print(error)
"""


def test_growing_survives_signals_and_odd_words_and_counts_only_the_usable_cores():
    core = min(os.sched_getaffinity(0))
    program = f"{GROWING}assert sys.argv[1:] == {WORDS!r}"
    command = ["mpiexec", "-n", 1, sys.executable, "-c", program, *WORDS]
    output = run("taskset", "-c", core, *command, timeout=40).stdout
    assert output.count("on its 1 cores") == 2


def heat_error(output):
    return float(re.search(r"largest error is (\S+)", output)[1])


def test_the_example_spawns_from_two_to_four_ranks():
    resizes = ["--resize", "100:4", "--resize", "150:1", "--resize", "200:3"]
    output = mpirun(2, sys.executable, HEAT, *resizes).stdout
    assert re.findall(r"(\d) -> (\d) ranks", output) == [("2", "4"), ("4", "1"), ("1", "3")]
    assert heat_error(output) < 1e-14


def refused_sizes():
    from pgashalo.elastic import spawning

    os.environ["PGASHALO_SPAWN"] = "0"
    with pytest.raises(ph.Error, match=r"step 5: 3 ranks are too many.*cannot spawn"):
        solve(ph.Job(ph.Schedule({5: 3})), 9)
    del os.environ["PGASHALO_SPAWN"]
    for btl, refused in [("self,sm", True), ("^tcp", True), ("^uct", False), ("self,tcp", False)]:
        with mock.patch.dict(os.environ, OMPI_MCA_btl=btl):
            assert bool(spawning._open_mpi_obstacle()) == refused
    with pytest.raises(ph.Error, match="ranks disagree on the schedule"):
        ph.Job(ph.Schedule(rebalance=1 + ph.world().rank))
    with pytest.raises(ph.Error, match="moves whole blocks"):
        solve(ph.Job(ph.Schedule(rebalance=1, strategy="central")), 9)


def spawned_process_fails():
    if "pgashalo-spawned" in sys._xoptions:
        raise OSError("the input is gone")
    refused_sizes()
    job = ph.Job(ph.Schedule({2: 3, 4: 1}), report=None)
    solve(job, 6)
    assert ph.world().rank or sizes(job) == [(4, 2, 1)]


@pytest.mark.slow
def test_a_spawn_that_cannot_work_leaves_the_job_unharmed():
    errors = on_ranks(2, spawned_process_fails).stderr
    assert "the input is gone" in errors
    assert "cannot resize from 2 to 3 ranks at step 2" in errors


def one_fails(how):
    def each_step(step, u):
        if step == 3 and ph.world().rank == 1:
            sys.exit(3) if how == "exit" else 1 / 0

    solve(ph.Job(ph.Schedule({1: 2})), 9, each_step)


@pytest.mark.slow
@pytest.mark.parametrize(("how", "words"), [("exit", "has left"), ("raise", "ZeroDivisionError")])
def test_a_failure_ends_the_sleepers_too(how, words):
    result = on_ranks(3, one_fails, how, check=False)
    assert result.returncode and words in result.stderr
