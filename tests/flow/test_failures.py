"""Bad graphs, failing tasks and absent ranks: an error on every rank, and never a hang."""

import gc
import os
import signal
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks


def anything(*_):
    return 0


def refused_at_build():
    import pgashalo as ph
    from pgashalo import flow

    with ph.Grid(8) as grid:
        u, v, w = (grid.field(halo=1, name=name) for name in "uvw")
        array = np.zeros(4)
        cases = {
            "cycle: (?=.*'b' reads field 'v' from 'a')(?=.*'a' reads field 'u' from 'c')": [
                (u, v),
                (v, w),
                (w, u),
            ],
            "cycle.*'b' writes field 'u', whose old value is read by 'a'": [
                (flow.Read(u, old=True), v),
                (flow.Read(v, old=True), u),
            ],
            "'a' and 'c' both write field 'u', in no set order": [(v, u), (v, w), (u, u)],
            "'a' and 'b' both write an array": [((), array), ((), array)],
            "of 'b' and .* of 'a' share memory|of 'a' and .* of 'b' share memory": [
                ((), array),
                (array[1:], ()),
            ],
            "field 'u' of 'a'.* share memory": [((), u), (u.interior, ())],
            "of 'a' and .* of 'c' share memory": [
                (array[::-3], ()),
                ((), array[1:3]),
                ((), array[3:]),
            ],
        }
        for message, tasks in cases.items():
            with flow.Graph() as graph:
                for name, (reads, writes) in zip("abc", tasks, strict=False):
                    graph.task(anything, reads, writes, name=name)
                with pytest.raises(ph.Error, match=message):
                    graph.build()
        # Views may interleave, and those that are only read may overlap.
        with flow.Graph() as graph:
            graph.task(anything, [array[::2], array[:1]], array[1::2])
            graph.build()
        # Writers are in order if other data puts them so.
        with flow.Graph() as graph:
            graph.task(lambda v, u: u.data.fill(2), v, u)
            graph.task(lambda u, v: u.data.fill(1), writes=[u, v])
            graph.run()
            assert (u.data == 2).all()


def refused_when_declared(folder):
    import pgashalo as ph
    from pgashalo import flow

    comm = ph.world()
    odd = comm.rank == 1
    with ph.Grid(8) as grid, ph.Grid(8) as other, ph.Grid(8, comm=comm.Dup()) as apart:
        u, v, x, y = grid.field(1), grid.field(1), other.field(), apart.field()
        graph, second = flow.Graph(), flow.Graph()
        token, foreign = graph.buffers(3), second.buffers(3)
        uneven = graph.buffers((2, 3) if odd else (3, 2))
        total = graph.reduce(anything, u)
        cases = {
            "on rank 1: workers": lambda: flow.Graph(workers=-odd),
            "on rank 1: a task needs a function": lambda: graph.task(None if odd else anything),
            "disagree on reads": lambda: graph.task(anything, flow.Read(u, ghosts=int(odd))),
            "disagree on writes": lambda: graph.task(anything, writes=v if odd else u),
            "disagree on op": lambda: graph.reduce(anything, op="min" if odd else "max"),
            "generator": lambda: graph.task(lambda: (yield)),
            "given 2 arguments": lambda: graph.task(lambda u: None, u, v),
            "beyond the halo": lambda: graph.task(anything, flow.Read(u, ghosts=2)),
            "stencil must be": lambda: graph.task(anything, flow.Read(u, stencil="cross")),
            "only a grid's fields": lambda: graph.task(anything, flow.Read(token, ghosts=1)),
            "must be a list": lambda: graph.task(anything, {u: 1}),
            "not str": lambda: graph.task(anything, "u"),
            "twice": lambda: graph.task(anything, [u, u]),
            "not of one grid": lambda: graph.task(anything, u, x),
            "another communicator": lambda: graph.task(anything, y),
            "after takes": lambda: second.task(anything, after=total),
            "only be read": lambda: graph.task(anything, writes=total),
            "needs initial": lambda: graph.task(anything, flow.Read(total, old=True)),
            "no value yet": lambda: total.value,
            "not defined for dtype": lambda: graph.reduce(anything, op="max", dtype=complex),
            "count must be": lambda: graph.buffers(3, count=1),
            "memory": lambda: graph.buffers(10**14),
            "reduction 'anything 2' needs .* memory": lambda: graph.reduce(anything, shape=10**14),
            "too large for any": lambda: graph.buffers((0, 10**30)),
            "count must be at most": lambda: graph.buffers(0, count=10**9),
            "workers must be at most": lambda: flow.Graph(workers=10**7),
            "another graph": lambda: graph.shift(foreign, 0),
            "has 2 ranks": lambda: graph.shift(token, 2),
            "all shift to rank 0": lambda: graph.shift(token, 0),
            "into buffers of shape": lambda: graph.shift(uneven, 1 - comm.rank),
            "takes a Plan": lambda: graph.transfer(u, u, v),
            "cannot write .*t.json": lambda: graph.trace(f"{folder}/no/t.json").__enter__(),
            "has been built": lambda: graph.task(anything),
            "steps must be": lambda: graph.run(-1),
            "no run that timed out": graph.wait,
        }
        for message, call in cases.items():
            with pytest.raises(ph.Error, match=message):
                call()
        graph.run()
        assert total.value == 0
        second.task(second.run, reads=np.zeros(1))
        with pytest.raises(ph.Error, match="is running"):
            second.run()
        second.close()
    with pytest.raises(ph.Error, match="closed"):
        graph.run()


def sweeps(grid, kernel, **options):
    from pgashalo import flow

    u, graph = grid.field(halo=1, name="u"), flow.Graph(**options)
    graph.task(kernel, flow.Read(u, ghosts=1), u, name="sweep")
    graph.build()
    return graph, u


def divide_by_zero_in_block_3(u):
    return 1 / (u.index - 3)


def caught_exception_fails_all(transport, workers):
    import pgashalo as ph

    with ph.Grid(12, blocks=(2,)) as grid:
        graph, _ = sweeps(grid, divide_by_zero_in_block_3, transport=transport, workers=workers)
        kind = ZeroDivisionError if grid.comm.rank == 1 else ph.Error
        with pytest.raises(kind, match="in task 'sweep', block 3, on rank 1"):
            graph.run(10)
        with pytest.raises(ph.Error, match="can only be closed"):
            graph.run()


def bad_parts():
    import pgashalo as ph

    for part, kind in [(None, ph.Error), ([1, 2], ph.Error), (0.5, TypeError)]:
        with ph.flow.Graph(ph.world().Split(ph.world().rank)) as graph:
            graph.reduce(lambda part=part: part, dtype=int, name="count")
            with pytest.raises(kind, match="in task 'count'"):
                graph.run()


def time_out_and_carry_on(transport, workers):
    import pgashalo as ph

    comm = ph.world()
    with ph.Grid(4, periodic=True) as grid:

        def move_right(u):
            u.interior[...] = u.data[:-2].copy()

        limit = None if comm.rank else 0.02
        graph, u = sweeps(grid, move_right, transport=transport, workers=workers, timeout=limit)
        u.interior[...] = np.arange(4)[u.slices]
        if comm.rank:
            comm.recv(source=0)
            graph.run(3)
        else:
            with pytest.raises(ph.Timeout, match=r"rank 1, which sends field 'u' in direction"):
                graph.run(3)
            with pytest.raises(ph.Error, match="call wait"):
                graph.run()
            comm.send("go", 1)
            while True:
                try:
                    graph.wait()
                    break
                except ph.Timeout:
                    pass
        assert (u.interior == np.roll(np.arange(4), 3)[u.slices]).all()


def slow_tasks_do_not_time_out():
    import pgashalo as ph

    with ph.flow.Graph(workers=1, timeout=0) as graph:
        for _ in range(2):
            graph.task(lambda: time.sleep(0.01))
        graph.run()


def interrupt(workers):
    import pgashalo as ph

    signal.signal(signal.SIGINT, signal.default_int_handler)
    with ph.Grid(4) as grid:
        graph, _ = sweeps(grid, anything, workers=workers)
        if grid.comm.rank == 0:
            with pytest.raises(KeyboardInterrupt):
                threading.Timer(0.03, os.kill, (os.getpid(), signal.SIGINT)).start()
                graph.run()


def leave_early():
    """Rank 1 ends its program, with the graph open, while rank 0 has steps to go."""
    import pgashalo as ph

    graph, _ = sweeps(ph.Grid(4), anything, workers=1)
    graph.run()
    if ph.world().rank == 0:
        with pytest.raises(ph.RankLeft, match="rank 1"):
            graph.run()


class Solver:
    """Its graph's task is its own method, so the tasks refer back to the graph."""

    def __init__(self, comm=None, **options):
        import pgashalo as ph

        grid = ph.Grid(8, periodic=True, blocks=(2,), comm=comm)
        self.u, self.v, self.graph = grid.field(1), grid.field(), ph.flow.Graph(comm, **options)
        for block in self.u.blocks:
            block.interior[...] = np.arange(8)[block.slices]
        self.graph.task(self.from_the_left, ph.flow.Read(self.u, ghosts=1), self.v)
        self.graph.run()
        for block in self.v.blocks:
            assert (block.interior == np.roll(np.arange(8), 1)[block.slices]).all()

    def from_the_left(self, u, v):
        v.interior[...] = u.data[:-2]


def dropped_graphs_are_freed():
    import pgashalo as ph
    from pgashalo.runtime.context import handles_in_use

    def settled():
        for _ in range(2):  # the graph, and then the fields that its engines held
            gc.collect()
            with ph.together():
                pass
        return handles_in_use()

    before = settled()
    for workers, transport in enumerate(TRANSPORTS):
        threads = set(threading.enumerate())
        graph = weakref.ref(Solver(workers=workers, transport=transport).graph)
        crew = [t for t in set(threading.enumerate()) - threads if t.name.startswith("worker")]
        time.sleep(0.02 * bool(workers))  # until they are idle
        assert (settled(), graph(), len(crew)) == (before, None, workers)
        for thread in crew:
            thread.join(30)
            assert not thread.is_alive()


def threads_build_graphs_at_once():
    import pgashalo as ph

    def build(comm):
        for _ in range(3):
            Solver(comm).u.grid.close()

    with ThreadPoolExecutor(3) as threads:
        list(threads.map(build, [ph.world().Dup() for _ in range(3)]))


def everything(folder):
    dropped_graphs_are_freed()
    threads_build_graphs_at_once()
    refused_at_build()
    refused_when_declared(folder)
    bad_parts()
    slow_tasks_do_not_time_out()
    for workers in (0, 2):
        interrupt(workers)
        for transport in TRANSPORTS:
            caught_exception_fails_all(transport, workers)
            time_out_and_carry_on(transport, workers)
    leave_early()


def test_errors_name_their_cause_and_leave_nobody_waiting(tmp_path):
    assert on_ranks(2, everything, str(tmp_path)).stderr == ""


@pytest.mark.slow
def test_a_caught_exception_reaches_ranks_that_are_no_neighbours():
    on_ranks(4, caught_exception_fails_all, "p2p", 1)


def uncaught():
    import pgashalo as ph

    with ph.Grid(12, blocks=(2,)) as grid:
        sweeps(grid, divide_by_zero_in_block_3, workers=2)[0].run(10)


def test_an_uncaught_exception_ends_the_job():
    job = on_ranks(2, uncaught, check=False, timeout=60)
    assert job.returncode
    assert "return 1 / (u.index - 3)" in job.stderr
    assert "raised in task 'sweep', block 3, on rank 1" in job.stderr
