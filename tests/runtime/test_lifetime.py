"""What is dropped is freed, whenever each rank drops it, and threads do not hinder each other."""

import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from launch import TRANSPORTS, on_ranks


def dropped_things_are_freed():
    import pgashalo as ph
    from pgashalo.runtime.context import handles_in_use

    comm = ph.world()
    grid, other = ph.Grid((8, 8), periodic=True), 1 - comm.rank

    def each_kind(transport):
        array = np.ones(grid.field(halo=1).data.shape)
        ph.Halo(grid.wrap(array, halo=1), transport=transport).exchange()
        ph.Plan([(other, np.ones(3))], [(other, np.ones(3))], transport=transport).exchange()
        ph.Mailbox([other], transport=transport).exchange({other: np.ones(500)})
        ph.Redistribution(grid.field(), grid.field(), transport=transport).exchange()
        ph.Segment(64, transport=transport.replace("p2p", "rma"))
        return array

    def settle():
        gc.collect()
        with ph.together():
            pass
        return handles_in_use(), len(grid.inner.context.ledger.dropped())

    for transport in TRANSPORTS:
        each_kind(transport)
    before = settle()
    for transport in TRANSPORTS:
        array = weakref.ref(each_kind(transport))
        assert settle() == before and array() is None, transport
    assert before[1] == 0


def garbage_on_one_rank():
    import pgashalo as ph

    own = ph.world().Dup()
    for transport in TRANSPORTS:
        with ph.Grid((8, 8), comm=own) as a, ph.Grid((8, 8), comm=own, procs=(1, 2)) as b:
            plan = ph.Redistribution(a.field(), b.field(), transport=transport)
            plan.exchange()
            if own.rank:
                del plan
            a.field().close()
        assert own.rank or plan.closed


def freed_communicators():
    import pgashalo as ph
    from pgashalo.runtime.context import live

    for _ in range(30):
        own = ph.world().Dup()
        ph.Halo(ph.Grid(8, periodic=True, comm=own).field(halo=1), transport="p2p").exchange()
        own.Free()
        gc.collect(0)
    assert len(live) < 6

    own = ph.world().Dup()
    other = 1 - own.rank
    mailbox, grid = ph.Mailbox([other], comm=own), ph.Grid(8, comm=own)
    own.Free()
    for length in (1, 100, 10_000, 5):  # its buffers grow on the way
        assert mailbox.exchange({other: np.ones(length)})[other].sum() == length
    ph.Redistribution(grid.field(), grid.coarsen(1).field()).exchange()
    assert grid.comm.allgather(1) == [1, 1]


def threads_in_opposite_orders():
    import pgashalo as ph

    world = ph.world()
    grids = [ph.Grid((8, 8), periodic=True, comm=world.Dup()) for _ in range(2)]

    def work(k):
        time.sleep(0.05 * (k == world.rank))
        u = grids[k].field(halo=1)
        u.interior[...] = k + 1
        halos = [ph.Halo(u, transport="p2p") for _ in range(10)]
        halos[-1].exchange()
        assert (u.data == k + 1).all()
        return halos

    with ThreadPoolExecutor(2) as pool:
        return list(pool.map(work, range(2)))


def everything():
    dropped_things_are_freed()
    garbage_on_one_rank()
    freed_communicators()
    globals()["left_open_at_exit"] = threads_in_opposite_orders()


def test_lifetimes():
    on_ranks(2, everything)
