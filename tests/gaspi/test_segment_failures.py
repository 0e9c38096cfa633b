"""Segments under bad arguments, scarce resources and threads, and at the program's end."""

import os
import threading
import time

import numpy as np
import pytest
from gaspi.test_segment import ONE_NODE, TWO_NODES, transfers
from launch import on_ranks


def refusals():
    import pgashalo as ph

    comm = ph.world()
    odd, x = comm.rank == 1, np.ones(2)
    frozen = np.ones(2)
    frozen.flags.writeable = False
    for make, message in [
        (lambda: ph.Segment(-1 if odd else 8), "on rank 1: nbytes must be"),
        (lambda: ph.Segment(1 << 55), "needs .* of memory"),
        (lambda: ph.Segment(8, slots=1 + odd), "disagree on slots"),
        (lambda: ph.Segment(8, transport="rma" if odd else "shm"), "disagree on transport"),
        (lambda: ph.Segment(8 + odd, per_node=True), "disagree on nbytes"),
        (lambda: ph.Segment(8, transport="p2p"), "one of 'auto', 'shm', 'rma'"),
        (lambda: ph.Segment.bind(x) if odd else ph.Segment(8), "which call comes next"),
        (lambda: ph.Segment.bind(np.ones(8)[::2]), "contiguous"),
        (lambda: ph.Segment.bind(frozen), "read-only"),
        (lambda: ph.Segment.bind(x, transport="shm"), "private to a rank"),
    ]:
        with pytest.raises(ph.Error, match=message):
            make()
    for transport in ONE_NODE:
        s = ph.Segment(64 - 32 * comm.rank, slots=4, transport=transport)
        for call, arguments, message in [
            (s.write, (2, 0, x), "rank must be from 0 to 1, not 2"),
            (s.write, (-1, 0, x), "rank must be"),
            (s.write, (1, 17, x), "16 bytes at offset 17 do not fit in rank 1's segment of 32"),
            (s.write, (1, -8, x), "offset must be"),
            (s.write, (1, 8.0, x), "offset must be an integer"),
            (s.write, (1, 0, np.ones(4)[::2]), "contiguous"),
            (s.write, (1, 0, np.ones((2, 2), order="F")), "contiguous in C order"),
            (s.write, (1, 0, np.array([None])), "object arrays"),
            (s.write, (1, 0, [1.0]), "NumPy array"),
            (s.write_list, (1, [(0, x), (32, x)]), "do not fit"),
            (s.write_list, (1, x), "pairs"),
            (s.write_list, (1, [(0, x)] * 5000), "at most"),
            (s.read, (0, 0, frozen), "read-only"),
            (s.read, (0, 0, b"abc"), "read-only"),
            (s.write_notify, (1, 0, x, 4), "slot must be from 0 to 3"),
            (s.write_notify, (1, 0, x, -1), "slot must be"),
            (s.write_notify, (1, 0, x, 0, 0), "value must be"),
            (s.write_notify, (1, 0, x, 0, 2**32), "value must be"),
            (s.write_notify, (1, 17, x, 0), "do not fit"),
            (s.write_notify, (1, -1, x, 0), "offset must be"),
            (s.write_notify, (1, np.float32(8.5), x, 0), "offset must be an integer"),
            (s.write_notify, (-1, 0, x, 0), "rank must be"),
            (s.write_notify, (2, 0, x, 0), "rank must be"),
            (s.write_notify, (1, 0, x[::-1], 0), "contiguous"),
            (s.write_notify, (1, 0, np.array([None]), 0), "object arrays"),
            (s.write_list_notify, (1, [(0, x)], 0, 0), "value must be from 1"),
            (s.notify, (1, 0, 2**32), "value must be from 1"),
            (s.waitsome, (2, 3), "slots 2 to 4"),
            (s.reset, (-1,), "slot must be"),
            (s.wait, (-1,), "queue must be"),
            (s.fetch_add, (1, 4), "multiple of 8"),
            (s.fetch_add, (1, 32), "do not fit"),
            (s.compare_swap, (1, 0, -1, 0), "expected must be"),
        ]:
            with pytest.raises(ph.Error, match=message):
                call(*arguments)
        s.wait()
        comm.Barrier()
        assert not s.data.any()  # a refused call has done nothing
        s.close()
        s.close()
        for call in (lambda s: s.data, lambda s: s.notify(0, 0), lambda s: s.waitsome(0)):
            with pytest.raises(ph.Error, match="closed"):
                call(s)
    with ph.Segment.bind(np.zeros(17, np.uint8)[1:]) as s, pytest.raises(ph.Error, match="aligned"):
        s.fetch_add(0, 0)


def scarcity():
    """Too little shared memory, and too many windows."""
    import pgashalo as ph
    from pgashalo.memory import capacity
    from pgashalo.runtime import context

    comm = ph.world()
    before, descriptors = context.handles_in_use(), len(os.listdir("/proc/self/fd"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(capacity, "shared_room", lambda ranks: 1 << 12)
        for options in ({"transport": "shm"}, {"per_node": True}):
            with pytest.raises(ph.Error, match=r"no room .*--shm-size"):
                ph.Segment(1 << 20, **options)
        with (
            pytest.warns(RuntimeWarning, match="--shm-size") if comm.rank == 0 else patch.context()
        ):
            segment = ph.Segment(1 << 20)
        with segment:
            assert segment.transport == "rma"
            transfers(segment, comm)
        patch.setattr(context, "HANDLE_LIMIT", before + 1)
        patch.setattr("pgashalo.memory.window.HANDLE_LIMIT", before + 1)
        with pytest.raises(ph.Error, match="close the"):
            ph.Segment(8, transport="rma")
    assert context.handles_in_use() == before
    assert len(os.listdir("/proc/self/fd")) == descriptors


def threads():
    """Of several threads that wake on one slot, one owns the event."""
    import pgashalo as ph

    comm = ph.world()
    for transport in ONE_NODE:
        with ph.Segment(8, transport=transport) as segment:
            values, awake = [], threading.Barrier(3)

            def work(segment=segment, values=values, awake=awake):
                slot = segment.waitsome(0, 4)
                awake.wait()
                values.append(segment.reset(slot))

            pool = [threading.Thread(target=work) for _ in range(3)]
            for thread in pool:
                thread.start()
            segment.notify(1 - comm.rank, 2, 8)
            for thread in pool:
                thread.join()
            assert sorted(values) == [0, 0, 8]
    assert threading.active_count() == 1


def hard_times():
    refusals()
    scarcity()
    threads()


def test_bad_arguments_scarcity_and_threads():
    on_ranks(2, hard_times)


def leaving(transports, finalize):
    import pgashalo as ph
    from pgashalo.runtime.mpi import MPI

    comm = ph.world()
    segments = [ph.Segment(1 << 18, transport=transport) for transport in transports]
    if comm.rank == 1:
        for segment in segments:
            segment.write_notify(0, 0, np.full(1 << 18, 7, np.uint8), 0)
    else:
        time.sleep(0.05)
        for segment in segments:  # what was posted before leaving arrives, and then no more
            assert segment.waitsome(0, source=1) == 0
            assert (segment.data == 7).all()
            with pytest.raises(ph.RankLeft, match="rank 1 has left"):
                segment.waitsome(1, source=1)
            with pytest.raises(ph.RankLeft, match="every other rank has left"):
                segment.waitsome(1, timeout=0)
            assert segment.fetch_add(1, 0) == 0
    if finalize:
        MPI.Finalize()


@pytest.mark.parametrize(
    ("two_hosts", "finalize"),
    [
        (False, False),
        pytest.param(False, True, marks=pytest.mark.slow),
        pytest.param(True, False, marks=pytest.mark.slow),
    ],
)
def test_leaving_without_close(two_hosts, finalize):
    job = on_ranks(2, leaving, TWO_NODES if two_hosts else ONE_NODE, finalize, two_hosts=two_hosts)
    assert two_hosts or job.stdout + job.stderr == ""
