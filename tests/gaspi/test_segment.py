"""GASPI's calls and ordering rules, on every way that a segment can be reached."""

import os
import time

import numpy as np
import pytest
from launch import on_ranks

ONE_NODE, TWO_NODES = ["shm", "rma"], ["auto"]


def pattern(rank, count, salt=0):
    return np.arange(count) + 1000.0 * rank + salt


def ring(comm):
    return comm.rank, (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size


def transfers(segment, comm):
    """Each form of write and read, around the ring. The segment holds at least 64 doubles."""
    me, left, right = ring(comm)
    mine = segment.data.view(float)
    segment.write(right, 0, pattern(me, 4), queue=3)
    segment.write_list(right, [(32, pattern(me, 2, 0.5)), (56, np.empty(0))], queue=3)
    segment.notify(right, 7, 2**32 - 1, queue=3)
    assert segment.waitsome(0, 100, source=left) == segment.waitsome(7) == 7
    assert list(mine[:7]) == [*pattern(left, 4), *pattern(left, 2, 0.5), 0]
    assert (segment.reset(7), segment.reset(7)) == (2**32 - 1, 0)

    segment.write_notify(right, 64, pattern(me, 6).reshape(2, 3), 65535, np.int64(me + 1))
    segment.write_list_notify(right, [(128, b"abc"), (np.int32(131), bytearray(b"de"))], 200)
    segment.write_notify(right, segment.size(right), np.empty(0), 201)
    assert segment.reset(segment.waitsome(65535)) == left + 1
    assert list(mine[8:14]) == list(pattern(left, 6))
    assert segment.reset(segment.waitsome(200)) == segment.reset(segment.waitsome(201)) == 1
    assert bytes(segment.data[128:134]) == b"abcde\0"
    segment.wait()
    segment.wait(3)
    assert segment.queue_size() == segment.queue_size(3) == 0
    comm.Barrier()

    got = np.zeros((5, 2))
    segment.read(right, 0, got[0], queue=1)
    segment.read_list(right, [(16, got[1])], queue=1)
    segment.wait(1)
    assert list(got[:2].ravel()) == list(pattern(me, 4))
    segment.read_notify(right, 64, got[2], 10)
    segment.read_list_notify(right, [(80, got[3]), (96, got[4])], 11)
    assert [segment.reset(segment.waitsome(slot)) for slot in (10, 11)] == [1, 1]
    assert list(got[2:].ravel()) == list(pattern(me, 6))
    segment.wait()
    comm.Barrier()


def slots(segment, comm):
    import pgashalo as ph

    me, _, right = ring(comm)
    assert segment.waitsome(5, 0) is None
    with pytest.raises(ph.Timeout, match=f"rank {me} waits .* one of slots 0 to 65535"):
        segment.waitsome(0, 65536, timeout=0)
    comm.Barrier()
    for slot, value in [(1, 5), (1, 6), (2, 1), (3, 1)]:
        segment.notify(right, slot, value)
    segment.waitsome(3)
    segment.waitsome(2)
    segment.waitsome(1)
    segment.wait()
    comm.Barrier()
    assert segment.reset(1) == 6  # overwritten, not counted
    order = []
    for _ in range(3):  # a slot that is set again at once does not starve the others
        segment.notify(me, 1)
        segment.waitsome(1)
        order.append(segment.waitsome(1, 3))
        segment.reset(order[-1])
    assert order == [2, 3, 1]
    segment.wait()


def atomics(segment, comm, rounds=15):
    ticket, lock, guarded, own = 256, 264, 272, 280
    tickets = [segment.fetch_add(0, ticket) for _ in range(rounds)]
    assert sorted(sum(comm.allgather(tickets), [])) == list(range(rounds * comm.size))  # noqa: RUF017
    count = np.zeros(1, np.int64)
    for _ in range(3):
        while segment.compare_swap(0, lock, 0, comm.rank + 1):
            time.sleep(1e-4)
        segment.read(0, guarded, count)
        segment.wait()
        segment.write(0, guarded, count + 1)
        segment.wait()
        assert segment.compare_swap(0, lock, comm.rank + 1, 0) == comm.rank + 1
    comm.Barrier()
    assert segment.fetch_add(0, guarded, 0) == 3 * comm.size
    right = ring(comm)[2]
    assert segment.fetch_add(right, own, -1) == 0
    assert segment.compare_swap(right, own, 5, 6) == segment.fetch_add(right, own, 3) == 2**64 - 1
    assert segment.fetch_add(right, own, 0) == 2
    comm.Barrier()


def long_and_overlapping():
    """Within a node, a write to the range that it reads from works like memmove."""
    import pgashalo as ph

    count, me = 700_001, ph.world().rank
    values = np.random.default_rng(0).integers(0, 256, count, np.uint8)
    with ph.Segment(count + 5, transport="shm") as segment:
        segment.write(me, 0, values)
        for source, target in ((0, 5), (5, 2)):
            segment.write(me, target, segment.data[source : source + count])
            assert np.array_equal(segment.data[target : target + count], values)


def every_call(transports, one_node):
    import pgashalo as ph

    world = ph.world()
    comm = world.Split(0, -world.rank)  # ranks are those of the segment's communicator
    for transport in transports:
        with ph.Segment(512 + 8 * comm.rank, comm=comm, transport=transport) as segment:
            assert segment.transport == (transport if one_node else "rma")
            assert [segment.size(r) for r in (0, comm.size - 1)] == [512, 504 + 8 * comm.size]
            assert not segment.data.any()
            comm.Barrier()
            for check in (transfers, slots, atomics):
                check(segment, comm)
            kept = segment.data
        assert bytes(kept[128:131]) == b"abc"
        kept[:] = 1

    if one_node:
        long_and_overlapping()
    array = np.zeros((8, 8), order="F")
    with ph.Segment.bind(array, comm=comm, timeout=60) as segment:
        assert segment.transport == ("rma" if comm.size > 1 else "shm")
        transfers(segment, comm)
        atomics(segment, comm)
    assert list(array[:4, 0]) == list(pattern(ring(comm)[1], 4))
    with ph.Grid(64 * comm.size, comm=comm) as grid:
        u = grid.field(halo=1)
        with ph.Segment.bind(u.interior, comm=comm) as segment:
            assert segment.transport == ("shm" if one_node else "rma")
            transfers(segment, comm)
        assert list(u.data[:3]) == [0, *pattern(ring(comm)[1], 2)]

    for transport in transports:
        shared_by_node(comm, transport)
        with ph.Segment(8 * (comm.rank == 0), comm=comm, slots=1, transport=transport) as segment:
            assert sorted(comm.allgather(segment.fetch_add(0, 0))) == list(range(comm.size))


def shared_by_node(comm, transport):
    import pgashalo as ph
    from pgashalo.runtime.mpi import MPI

    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    with ph.Segment(64, comm=comm, per_node=True, transport=transport) as segment:
        if comm.rank == 0:
            segment.write_notify(comm.size - 1, 8, np.array([3.5]), 4, 9)
            segment.wait()
        hit = node.allreduce(comm.rank == comm.size - 1, MPI.LOR)
        if hit:  # one write and one notification serve the whole node
            assert segment.waitsome(4) == 4
            assert segment.data.view(float)[1] == 3.5
            node.Barrier()
            assert sorted(node.allgather(segment.reset(4)))[::-1] == [9] + [0] * (node.size - 1)
        comm.Barrier()
        assert hit or (segment.reset(4) == 0 and not segment.data[8:].any())
        assert sorted(node.allgather(segment.fetch_add(comm.rank, 0))) == list(range(node.size))


@pytest.mark.parametrize("ranks", [pytest.param(1, marks=pytest.mark.kernels), 3])
def test_every_call(ranks):
    on_ranks(ranks, every_call, ONE_NODE, True)


@pytest.mark.slow
def test_every_call_between_hosts():
    on_ranks(4, every_call, TWO_NODES, False, two_hosts=True)


def await_file(path):
    """Stay out of MPI, as a rank that computes does, until the other rank says so."""
    deadline = time.monotonic() + 30
    while not os.path.exists(path):
        assert time.monotonic() < deadline, "the other rank is stuck"
        time.sleep(0.002)


def busy_ranks(folder):
    import pgashalo as ph
    from pgashalo.runtime.mpi import MPI

    comm = ph.world()
    away, posted, seen = (f"{folder}/{name}" for name in ("away", "posted", "seen"))
    payload = np.arange(1 << 15)
    with ph.Segment(payload.nbytes + 8, transport="rma") as segment:
        # The target computes: posts return, and time-outs hold.
        if comm.rank == 1:
            open(away, "w").close()
            await_file(posted)
            assert segment.waitsome(1) == 1
            assert np.array_equal(segment.data[8:].view(np.int64), payload)
            open(seen, "w").close()
        else:
            await_file(away)
            segment.write_notify(1, 8, payload, 1, queue=2)
            segment.notify(1, 2, queue=2)
            assert segment.queue_size(2) == 2
            segment.wait(0, timeout=0)
            vendor, version = MPI.get_vendor()
            if vendor != "Open MPI" or version >= (5,):  # within a node, 4 needs no target
                with pytest.raises(ph.Timeout, match=r"waits for rank 1 .* queue 2"):
                    segment.wait(2, timeout=0.05)
                with pytest.raises(ph.Timeout, match=r"waits for rank 1 .* atomic"):
                    segment.fetch_add(1, 0, timeout=0.02)
            open(posted, "w").close()
            await_file(seen)  # now the origin computes, and the notification still arrives
            segment.wait(2, timeout=30)
            assert segment.fetch_add(1, 0) == 0
        comm.Barrier()

        # A collective between a post and its wait is no deadlock.
        if comm.rank == 0:
            segment.write_notify(1, 8, -payload, 3)
        else:
            segment.waitsome(3)
        comm.Barrier()

        # Far more posts than MPI has room for, and a close that has to complete them.
        if comm.rank == 0:
            for k in range(5000):
                segment.write(1, 8 + 8 * k, np.array([k + 7]))
        kept = segment.data
    assert comm.rank == 0 or np.array_equal(kept[8:].view(np.int64)[:5000], np.arange(5000) + 7)


def test_ranks_that_compute(tmp_path):
    on_ranks(2, busy_ranks, str(tmp_path))


@pytest.mark.slow
def test_ranks_that_compute_between_hosts(tmp_path):
    on_ranks(2, busy_ranks, str(tmp_path), two_hosts=True)


def single_threaded():
    import pgashalo as ph

    every_call(["rma"], one_node=True)
    with ph.Segment(8, transport="rma") as segment:
        if ph.world().rank == 0:
            segment.write_notify(1, 0, np.ones(1), 0)
        else:
            segment.waitsome(0, timeout=30)
        ph.world().Barrier()  # no thread would send the notification from here


@pytest.mark.slow
def test_without_a_helper_thread():
    on_ranks(2, single_threaded, env={"MPI4PY_RC_THREAD_LEVEL": "funneled"})


def beyond_2_gib(transport):
    import pgashalo as ph

    comm, nbytes = ph.world(), (2 << 30) + 16
    with ph.Segment((nbytes + 8) * comm.rank, transport=transport) as segment:
        if comm.rank == 0:
            source = np.zeros(nbytes, np.uint8)
            source[:: 1 << 28], source[-1] = np.arange(1, 10), 77
            segment.write_notify(1, 0, source, 0)
            segment.wait()
            assert segment.fetch_add(1, nbytes - 8, 0) == 77 << 56
        else:
            segment.waitsome(0)
            assert list(segment.data[:: 1 << 28]) == list(range(1, 10))


@pytest.mark.huge
@pytest.mark.parametrize("transport", ONE_NODE)
def test_a_write_of_more_than_2_gib(transport):
    on_ranks(2, beyond_2_gib, transport)


def late_and_large():
    import pgashalo as ph

    with ph.Segment(64 << 20, transport="rma", timeout=12) as segment:
        if ph.world().rank == 0:
            time.sleep(0.3)
            segment.write_notify(1, 0, np.ones(64 << 20, np.uint8), 0)
            segment.wait()
        else:
            segment.waitsome(0)
            assert segment.data.all()


@pytest.mark.slow
def test_a_target_that_has_dozed_off_wakes_up_for_a_large_write():
    """MPICH moves 8 KiB a poll, so a poll after each nap would take 40 s."""
    on_ranks(2, late_and_large)
