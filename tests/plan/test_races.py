"""No stale and no early ghost, however the ranks are delayed, and no deadlock."""

import itertools
import random
import threading
import time

import numpy as np
import pytest
from launch import TRANSPORTS, for_windows_between_hosts, mpirun, on_ranks

JITTER = {"PGASHALO_JITTER": "200e-6"}


class Stamped:
    """A field whose cells all hold the number of the step."""

    def __init__(self, grid, halo=1, wrapped=False):
        self.field = grid.field(halo, dtype="i8")
        if wrapped:
            self.field = grid.wrap(np.zeros_like(self.field.data), halo)
        self.ghost = np.ones(self.field.data.shape, bool)
        self.ghost[self.field.regions(0)[0]] = False
        self.step = 0

    def stamp(self):
        """Check that no ghost has changed since the last wait, and write the next step."""
        assert (self.field.data[self.ghost] == self.step).all(), "an early ghost"
        self.step += 1
        self.field.interior[...] = self.step

    def check(self):
        assert (self.field.data == self.step).all(), "a stale or an early ghost"
        self.field.interior[...] = -1  # allowed from now on, so no neighbour may still be reading


def ring():
    import pgashalo as ph

    size = ph.world().size
    return ph.Grid((4 * size, 5, 64), periodic=True, procs=(size, 1, 1))


def dawdle(draw):
    if draw.random() < 0.1:
        time.sleep(draw.random() * 2e-3)


def delayed_ranks(transports, steps):
    import pgashalo as ph

    grid = ring()
    draw, paths = random.Random(grid.comm.rank), set()
    one_way = ((1, 0), (0, 0), (0, 0))
    for transport in transports:
        a, b, c = Stamped(grid), Stamped(grid, one_way), Stamped(grid, one_way, wrapped=True)
        d = Stamped(grid, 2, wrapped=True)
        # Alone, with data going one way, nothing but the protocol holds a fast rank back.
        for stamped in (b, c):
            with ph.Halo(stamped.field, transport=transport) as halo:
                paths |= {link.path for link in halo.links}
                for _ in range(steps):
                    stamped.stamp()
                    halo.exchange()
                    stamped.check()
                    dawdle(draw)
        # Several in flight, two of them on one field, waited for in each rank's own order.
        halos = [
            ph.Halo(a.field, transport=transport),
            ph.Halo(a.field, b.field, transport=transport, schedule="planes"),
            ph.Halo(c.field, d.field, transport=transport, schedule="planes"),
        ]
        for _ in range(steps):
            for stamped in (a, b, c, d):
                stamped.stamp()
            for halo in draw.sample(halos, 3):
                halo.start()
                dawdle(draw)
            draw.choice(halos).test()
            for halo in draw.sample(halos, 3):
                halo.wait()
            for stamped in (a, b, c, d):
                stamped.check()
            dawdle(draw)
        # Updates and sums in turn share no buffer.
        for step in range(steps // 2):
            a.field.interior[...] = step
            halos[0].exchange()
            halos[0].accumulate()
            assert a.field.interior[0, 0, 0] == 8 * step == 8 * a.field.interior[1, 1, 1]
    assert "auto" in transports or paths == {"direct", "staged", "rma", "p2p"}


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.cores
def test_delayed_ranks(ranks):
    on_ranks(ranks, delayed_ranks, TRANSPORTS, 40, env=JITTER)


@pytest.mark.slow
def test_delayed_ranks_on_two_hosts():
    on_ranks(4, delayed_ranks, ["auto", "rma"], 60, env=JITTER, two_hosts=True)


def collective_in_between(transports):
    import pgashalo as ph

    comm = ph.world()
    for transport, length, wrapped in itertools.product(transports, (8, 200_000), (False, True)):
        with ph.Grid((4, length), periodic=True, procs=(2, 1)) as grid:
            stamped = Stamped(grid, wrapped=wrapped)
            halo = ph.Halo(stamped.field, transport=transport, timeout=30)
            for step in range(4):
                stamped.stamp()
                halo.start()
                if comm.rank == step % 2:
                    comm.Barrier()
                    halo.wait()
                else:
                    halo.wait()
                    comm.Barrier()
                stamped.check()


def opposite_orders(transports):
    """The later rounds of a plan move only because the wait for another plan advances them."""
    import pgashalo as ph

    grid = ph.Grid((4, 6), periodic=True, procs=(1, 2))
    for transport in transports:
        fields = [Stamped(grid), Stamped(grid)]
        halos = [
            ph.Halo(s.field, transport=transport, schedule="planes", timeout=30) for s in fields
        ]
        for _ in range(20):
            for stamped, halo in zip(fields, halos, strict=True):
                stamped.stamp()
                halo.start()
            for halo in halos[:: 1 - 2 * grid.comm.rank]:
                halo.wait()
            for stamped in fields:
                stamped.check()


def no_deadlock(transports):
    collective_in_between(transports)
    opposite_orders(transports)


@pytest.mark.parametrize("two_hosts", [False, True])
def test_collectives_and_opposite_orders_do_not_deadlock(two_hosts):
    env = for_windows_between_hosts() if two_hosts else None
    on_ranks(2, no_deadlock, TRANSPORTS[two_hosts:], two_hosts=two_hosts, env=env)


def either_finishes_alone(folder):
    """After its start, one rank makes no call of any kind until the other has finished."""
    from pathlib import Path

    import pgashalo as ph

    grid = ring()
    for k, (wrapped, absent, reverse) in enumerate(itertools.product((0, 1), repeat=3)):
        stamped = Stamped(grid, wrapped=wrapped)
        halo, sign = ph.Halo(stamped.field, transport="shm", timeout=30), Path(folder, str(k))
        stamped.stamp()
        if grid.comm.rank != absent:
            grid.comm.Barrier()
        halo.start_accumulate("max") if reverse else halo.start()
        if grid.comm.rank == absent:
            grid.comm.Barrier()
            while not sign.exists():
                time.sleep(1e-3)
        halo.wait()
        sign.touch()
        assert (stamped.field.data[stamped.ghost] == 1 - reverse).all()


def test_either_rank_of_a_node_finishes_alone(tmp_path):
    on_ranks(2, either_finishes_alone, str(tmp_path))


def threads_with_a_plan_each():
    import pgashalo as ph

    grid, done = ring(), []

    def work(stamped, halo):
        for step in range(100):
            stamped.stamp()
            if step % 2:
                halo.exchange()
            else:
                halo.start()
                halo.wait()
            stamped.check()
        done.append(halo)

    fields = [Stamped(grid) for _ in range(4)]
    pairs = [
        (s, ph.Halo(s.field, transport=t, timeout=30))
        for s, t in zip(fields, ["shm", *TRANSPORTS], strict=True)
    ]
    threads = [threading.Thread(target=work, args=pair) for pair in pairs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert len(done) == 4


def test_threads_each_drive_their_own_plan():
    on_ranks(2, threads_with_a_plan_each)


def funneled():
    from concurrent.futures import ThreadPoolExecutor

    import pgashalo as ph

    stamped = Stamped(ring())
    with ThreadPoolExecutor(1) as pool:
        stamped.stamp()
        pool.submit(ph.Halo(stamped.field, transport="shm").exchange).result()
        stamped.check()
        with pytest.raises(ph.Error, match="main thread"):
            pool.submit(ph.Halo(stamped.field, transport="p2p").exchange).result()
        for call in (ph.Grid, (4, 4)), (ph.Halo, stamped.field), (stamped.field.gather,):
            with pytest.raises(ph.Error, match="main thread"):
                pool.submit(*call).result()
    stamped.field.gather()


def test_other_threads_make_no_mpi_call_that_the_thread_level_forbids():
    on_ranks(2, funneled, env={"MPI4PY_RC_THREAD_LEVEL": "funneled"})


@pytest.mark.parametrize(
    ("transport", "count"),
    [
        ("auto", 5_000),
        pytest.param("auto", 1_000_000, marks=pytest.mark.thorough),
        pytest.param("rma", 10_000, marks=pytest.mark.slow),
        pytest.param("p2p", 10_000, marks=pytest.mark.slow),
    ],
)
@pytest.mark.cores
def test_soak(transport, count):
    command = ("pgashalo", "check", "--soak", count, "--transport", transport)
    lines = mpirun(2, *command, timeout=400).stdout.splitlines()
    assert lines[-2].startswith(f"{count} exchanges") and lines[-1] == "ok"


def later_rounds(transports):
    """A plan of several rounds goes on while one rank sits in a collective."""
    import pgashalo as ph

    comm = ph.world()
    with ph.Grid((4, 6), periodic=True, procs=(1, 2)) as grid:
        rows, columns = (ph.Grid((1024, 600), procs=p).field() for p in ((2, 1), (1, 2)))
        for step, transport in enumerate(transports, 1):
            u = grid.field(halo=1)
            u.interior[...] = rows.interior[...] = step
            for plan, result in (
                (ph.Halo(u, schedule="planes", transport=transport, timeout=30), u.data),
                (ph.Redistribution(rows, columns, transport=transport, timeout=30), columns.data),
            ):
                time.sleep(0.02 * comm.rank)
                plan.start()
                for call in (comm.Barrier, plan.wait)[:: 1 - 2 * comm.rank]:
                    call()
                assert (result == step).all()


@pytest.mark.parametrize("level", ["multiple", pytest.param("single", marks=pytest.mark.slow)])
def test_later_rounds_go_on_during_a_collective(level):
    on_ranks(2, later_rounds, TRANSPORTS, env={"MPI4PY_RC_THREAD_LEVEL": level})
