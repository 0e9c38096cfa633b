"""Over MPI RMA, no notification and no end of a halo's wait comes before the data.

MPICH and Open MPI happen to deliver in order. Intel MPI does not, between hosts, so CI runs these
there too. tests/native/ has an MPI that reorders and holds back all that it may.
"""

import numpy as np
import pytest
from launch import for_windows_between_hosts, on_ranks

pytestmark = pytest.mark.ordering

WORDS = 1 << 16  # 512 KiB, which takes another way through the network than a notification does


def stale_notifications(transport, rounds):
    """How many notifications come before their data, on all ranks, in each form of write."""
    import pgashalo as ph

    comm = ph.world()
    other, stale = 1 - comm.rank, 0
    with ph.Segment(2 * 8 * WORDS, transport=transport, timeout=30) as segment:
        halves = segment.data.view(np.int64).reshape(2, WORDS)
        data = np.empty(WORDS, np.int64)
        for n in range(1, rounds + 1):
            data[:], half = n, n % 2
            offset, middle = half * 8 * WORDS, WORDS // 2
            if n % 3 == 0:
                segment.write_notify(other, offset, data, half, n)
            elif n % 3 == 1:
                segment.write(other, offset, data)
                segment.notify(other, half, n)
            else:
                pieces = [(offset, data[:middle]), (offset + 8 * middle, data[middle:])]
                segment.write_list_notify(other, pieces, half, n)
            segment.waitsome(half)
            stale += bool(halves[half, -1] != n or (halves[half] != n).any())
            assert segment.reset(half) == n
            segment.wait()
            data[:] = -1  # the source is ours again
    return comm.allreduce(stale)


def stale_halos(rounds):
    """How many exchanges leave an old ghost, on all ranks."""
    import pgashalo as ph

    stale = 0
    with ph.Grid((4, WORDS), periodic=(True, False), procs=(2, 1)) as grid:
        u = grid.field(halo=(1, 0), dtype=np.int64)
        halo = ph.Halo(u, transport="rma")
        assert {link.path for link in halo.links} == {"rma"}
        for n in range(1, rounds + 1):
            u.interior[...] = n
            halo.exchange()
            stale += bool((u.data != n).any())
        return grid.comm.allreduce(stale)


def one_node():
    assert stale_notifications("shm", 60) == 0
    assert stale_notifications("rma", 30) == 0
    assert stale_halos(30) == 0


def test_on_one_node():
    on_ranks(2, one_node, env={"PGASHALO_JITTER": "0.0002"})


def two_nodes():
    stale = {"notifications": stale_notifications("rma", 60), "halos": stale_halos(60)}
    assert not any(stale.values()), f"of 120, so many came before their data: {stale}"


def test_between_hosts():
    on_ranks(2, two_nodes, two_hosts=True, timeout=60, env=for_windows_between_hosts())


def target_in_mpi_alone():
    """`wait` means that the bytes are in place, though their target never calls pgashalo."""
    import pgashalo as ph

    comm, word = ph.world(), np.zeros(1, np.int64)
    with ph.Segment(8 * 400, transport="rma", timeout=30) as segment:
        inbox = segment.data.view(np.int64)
        for n, count in enumerate([1, 1, 400, 3], 1):  # 400 are more than may be under way
            if comm.rank == 0:
                for k in range(count):
                    word[0] = n
                    segment.write_notify(1, 8 * k, word, k)
                segment.wait()
            comm.Barrier()
            assert comm.rank == 0 or (inbox[:count] == n).all()
            comm.Barrier()


def sender_holds_the_gil(folder):
    """The Puts of a long write are flushed and notified without the sender's interpreter."""
    import ctypes
    import os

    import pgashalo as ph

    comm, sign = ph.world(), f"{folder}/seen"
    with ph.Segment(8 * WORDS, transport="rma", timeout=30) as segment:
        if comm.rank == 0:
            os.mkfifo(sign)
        comm.Barrier()
        if comm.rank == 0:
            segment.write_notify(1, 0, np.ones(WORDS), 0)
            os.close(ctypes.PyDLL(None).open(sign.encode(), os.O_RDONLY))  # it keeps the GIL
        else:
            segment.waitsome(0)
            assert (segment.data.view(float) == 1).all()
            open(sign, "w").close()


def unattended(folder):
    from pgashalo.runtime.mpi import MPI

    target_in_mpi_alone()
    if MPI.Query_thread() == MPI.THREAD_MULTIPLE:
        sender_holds_the_gil(folder)


@pytest.mark.parametrize("two_hosts", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_writes_arrive_unattended(two_hosts, tmp_path):
    level = {"MPI4PY_RC_THREAD_LEVEL": "single"} if two_hosts else {}
    on_ranks(2, unattended, str(tmp_path), two_hosts=two_hosts, env=level)
