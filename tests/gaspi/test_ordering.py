"""Over MPI RMA, no notification and no end of a halo's wait comes before the data.

MPICH and Open MPI happen to deliver in order. Intel MPI does not, between hosts, so CI runs these
there too; and on any MPI, a window that holds its Puts back stands in for it.
"""

import numpy as np
import pytest
from launch import on_ranks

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
    on_ranks(2, two_nodes, two_hosts=True, timeout=60)
