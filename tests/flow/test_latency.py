"""The engine's simulated latency, on which the dataflow benchmark rests."""

import time

from launch import on_ranks


def late_but_right():
    import pgashalo as ph
    from pgashalo.plan.engine import simulated_latency

    comm = ph.world()
    with ph.Grid((8, 16), periodic=(True, False), procs=(2, 1)) as grid:
        u = grid.field(halo=1)
        with simulated_latency(0.03):
            slow = ph.Halo(u, transport="shm")
        assert ph.Halo(u).inner.engine.c.latency_ns == 0
        for step in range(3):
            u.interior[...] = 10 * step + comm.rank
            time.sleep(0.01 * (comm.rank == step))
            started = time.monotonic()
            slow.exchange()
            ended = time.monotonic()
            assert ended >= comm.allgather(started)[1 - comm.rank] + 0.03
            assert (u.data[[0, -1], 1:-1] == 10 * step + 1 - comm.rank).all()
        # The time passes while the rank does something else.
        slow.start()
        comm.Barrier()
        time.sleep(0.031)
        comm.Barrier()
        slow.test()
        comm.Barrier()
        assert slow.test()
        slow.wait()


def test_a_start_is_seen_only_after_the_latency():
    on_ranks(2, late_but_right)
