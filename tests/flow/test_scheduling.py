"""What runs when. Each check would hang or fail if a task waited for more than its own data."""

import itertools
import json
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from launch import on_ranks


def each_block_waits_for_its_own_neighbour(transport, workers):
    """Rank 0 starts once the middle block of rank 1 has run, and rank 2 after its first."""
    import pgashalo as ph
    from pgashalo import flow

    comm, ran = ph.world(), []
    with ph.Grid(18, blocks=(3,)) as grid:
        u, v = grid.field(halo=1), grid.field()
        first, middle, last = (block.index for block in u.blocks)

        def work(u, v):
            ran.append(u.index)
            if comm.rank == 1 and u.index != last:
                comm.send("go", 0 if u.index == middle else 2)

        graph = flow.Graph(workers=workers, transport=transport, timeout=30)
        graph.task(work, flow.Read(u, ghosts=1), v)
        graph.build()
        if comm.rank != 1:
            comm.recv(source=1)
        graph.run()
        assert comm.rank != 1 or ran == [middle, first, last]


def workers_run_at_once():
    from pgashalo import flow

    meeting, threads = threading.Barrier(3, timeout=30), set()
    with flow.Graph(workers=3) as graph:
        for _ in range(3):
            graph.task(lambda: (meeting.wait(), threads.add(threading.current_thread())))
        graph.run(2)
    assert len(threads) == 3
    assert threading.main_thread() not in threads
    for thread in threads:
        thread.join(30)
        assert not thread.is_alive()


def no_worker_is_woken_for_a_chain():
    from pgashalo import flow

    threads = []
    with flow.Graph(workers=2) as graph:
        last = []
        for _ in range(3):
            last = graph.task(lambda: threads.append(threading.current_thread()), after=last)
        graph.run()
    assert threads == [threading.main_thread()] * 3


def shifts_run_ahead_as_far_as_there_are_buffers(transport):
    """While a task reads the first of three arrays, two shifts end, and the third does not."""
    import pgashalo as ph
    from pgashalo import flow

    comm, arrived = ph.world(), [threading.Event() for _ in range(3)]
    with flow.Graph(workers=2, transport=transport) as graph:
        token = graph.buffers(100_000, count=3)
        token.data[...] = comm.rank

        def linger(block):
            assert arrived[1].wait(30)
            assert not arrived[2].wait(0.03)
            assert (block == comm.rank).all()

        last = graph.task(linger, token)
        for event in arrived:
            shift = graph.shift(token, (comm.rank + 1) % comm.size, after=last)
            last = graph.task(lambda _, event=event: event.set(), token, after=shift)
        graph.run()
        assert arrived[2].is_set()


def after_orders_tasks_that_share_nothing():
    import pgashalo as ph

    log = []
    with ph.Grid(2) as grid:  # one rank has no cells
        graph = ph.flow.Graph(workers=3)
        first = graph.task(lambda: (time.sleep(0.02), log.append("first")))
        between = graph.task(lambda u: None, grid.field(), after=first)
        graph.task(lambda: log.append("last"), after=between)
        graph.run()
    assert log == ["first", "last"]


def traced(path):
    import pgashalo as ph
    from pgashalo import flow

    with ph.Grid(24, periodic=True, blocks=(2,)) as grid:
        u, v, k = (grid.field(halo=1, name=name) for name in "uvk")
        graph = flow.Graph(workers=2)
        graph.task(lambda *_: None, flow.Read(u, ghosts=1, old=True), v, name="there")
        graph.task(lambda *_: None, [flow.Read(x, ghosts=1) for x in (v, k)], u, name="back")
        graph.reduce(lambda _: 0, u, name="norm")
        graph.run()
        with graph.trace(path):
            graph.run(4)
        graph.run()


def everything(path):
    for transport, workers in [("shm", 0), ("shm", 1), ("p2p", 0), ("rma", 1)]:
        each_block_waits_for_its_own_neighbour(transport, workers)
    for transport in ("shm", "p2p"):
        shifts_run_ahead_as_far_as_there_are_buffers(transport)
    workers_run_at_once()
    no_worker_is_woken_for_a_chain()
    after_orders_tasks_that_share_nothing()
    traced(path)


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    path = tmp_path_factory.mktemp("flow") / "trace.json"
    on_ranks(3, everything, str(path))
    return json.loads(path.read_text())


def test_trace_has_every_call_and_only_the_needed_exchanges(job):
    spans = [event for event in job["traceEvents"] if event["ph"] == "X"]
    for name in ("there", "back", "norm"):
        blocks = [event["args"]["block"] for event in spans if event["name"] == name]
        assert np.bincount(blocks).tolist() == [4] * 6
    names = [event["name"] for event in spans if event["pid"] == 1]
    assert names.count("reduction of norm") == 4
    assert [names.count(f"ghosts of {field}, rank 1") for field in "uvk"] == [4, 4, 1]


def test_trace_has_named_tracks_whose_spans_do_not_overlap(job):
    events = job["traceEvents"]
    assert [e["args"]["name"] for e in events if e["name"] == "process_name"] == [
        f"rank {rank}" for rank in range(3)
    ]
    tracks = {(e["pid"], e["tid"]): [] for e in events if e["name"] == "thread_name"}
    for event in events:
        if event["ph"] == "X":
            assert min(event["ts"], event["dur"]) >= 0
            tracks[event["pid"], event["tid"]].append((event["ts"], event["ts"] + event["dur"]))
    for spans in tracks.values():
        assert all(a[1] <= b[0] + 1e-6 for a, b in itertools.pairwise(sorted(spans)))


def test_trace_keeps_the_form_of_the_stored_sample(job):
    """Perfetto 52 reads the sample without an error."""

    def forms(trace):
        return {
            (e["ph"], e.get("cat"), *e["args"], *sorted((k, type(v)) for k, v in e.items()))
            for e in trace["traceEvents"]
        }

    sample = json.loads(Path(__file__).with_name("trace-v1.json").read_text())
    assert job["otherData"] == sample["otherData"] == {"pgashalo": 1}
    assert forms(job) <= forms(sample)
