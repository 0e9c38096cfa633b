"""Arrays that come with the call: to a halo, or straight to the grid."""

import gc
import itertools
import os
import signal
import time
import weakref

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks


def padded(grid, seed, width=1, mode="wrap"):
    """An array with zeros for ghosts, and what it should become."""
    whole = np.random.default_rng(seed).random(grid.shape)
    window = tuple(slice(s.start, s.stop + 2 * width) for s in grid.slices)
    return np.pad(whole[grid.slices], width), np.pad(whole, width, mode)[window]


def laid_out(values, how):
    if how == 0:
        return np.asfortranarray(values)
    array = np.zeros([2 * n for n in values.shape])[::-2, ::2] if how == 1 else values.copy()
    array[...] = values
    return array


def one_plan_for_many_arrays():
    from mpi4py import MPI

    import pgashalo as ph

    grid = ph.Grid((12, 80), periodic=True, procs=(0, 1))
    rank, states = grid.comm.rank, [grid.field(halo=1) for _ in range(3)]
    for transport in TRANSPORTS:
        halo = ph.Halo(states[0], transport=transport)
        states[0].data[...] = -1
        for step in range(12):
            start, expected = padded(grid, step)
            u = states[1 + step % 2]
            u.data[...] = start
            given = u if (step + rank) % 4 < 2 else laid_out(start, (step + rank) % 3)
            if step % 2:
                halo.exchange(given)
            else:
                halo.start(given)
                halo.wait()
            assert np.array_equal(u.data if given is u else given, expected), (transport, step)
        assert (states[0].data == -1).all()
        ones = np.ones_like(start)
        halo.accumulate("sum", ones)
        assert ones[1, 1] == 4 and ones[2, 2] == 1

    rows, columns = start.shape
    if rank == 0:  # on one rank alone, and it can be repeated
        closed, frozen = ph.Grid(3, comm=MPI.COMM_SELF).field(), start.copy()
        closed.close()
        frozen.flags.writeable = False
        for message, wrong in [
            (rf"shape \({rows}, 81\).*shape \({rows}, {columns}\)", [start[:, 1:]]),
            ("dtype float32.*dtype float64", [start.astype("f4")]),
            ("has 1 fields, but was given 2", [start, start]),
            ("read-only", [frozen]),
            ("is closed", [closed]),
            ("not NoneType", [None]),
        ]:
            with pytest.raises(ph.Error, match=message):
                halo.exchange(*wrong)
    halo.exchange(start)
    assert np.array_equal(start, expected)
    with pytest.raises(ph.Error, match="the halo widths"):
        halo.exchange(grid.field(halo=((2, 0), 1)))
    states[1].close()
    with pytest.raises(ph.Error, match="is closed"):
        halo.exchange(states[1])

    for exchange in (halo.exchange, grid.exchange):
        fresh = [start.copy(), grid.field(halo=1)]
        gone = [weakref.ref(fresh[0]), weakref.ref(fresh[1].data)]
        for _ in range(2):
            exchange(fresh[0]), exchange(fresh[1])
        del fresh
        assert [ref() for ref in gone] == [None, None]


def narrower_exchanges():
    import pgashalo as ph

    grid = ph.Grid((9, 7), periodic=True)
    halo = ph.Halo(u := grid.field(halo=2))
    start, whole = padded(grid, 0, 2)
    for options, window in [
        ({"width": 1}, np.s_[1:-1, 1:-1]),
        ({"axes": (0,)}, np.s_[:, 2:-2]),
        ({"width": 1, "axes": -1}, np.s_[2:-2, 1:-1]),
        ({"width": ((2, 0), 0)}, np.s_[:-2, 2:-2]),
    ]:
        expected, a = start.copy(), start.copy()
        expected[window], u.data[...] = whole[window], start
        halo.exchange(**options)
        halo.start(a, **options)
        with pytest.raises(ph.Error, match="in flight"):
            halo.exchange()
        halo.wait()
        assert np.array_equal(u.data, expected) and np.array_equal(a, expected)
    assert halo.timings.exchanges == 8
    for message, options in [("more than the halo", {"width": 3}), ("2 axes", {"axes": [2]})]:
        with pytest.raises(ph.Error, match=message):
            halo.exchange(**options)


def straight_on_the_grid():
    import pgashalo as ph
    from pgashalo.arrays import exchanges

    grid, rank = ph.Grid((8, 6), periodic=True), ph.world().rank
    for step in range(6):
        (a, a_whole), (b, b_whole) = padded(grid, step), padded(grid, 9, 1 + step % 2)
        a, batch = laid_out(a, (rank + step) % 3), np.stack([[b, -b]] * 3).astype("f4")
        grid.exchange(a, batch)
        assert np.array_equal(a, a_whole) and np.array_equal(batch[2, 1], -b_whole.astype("f4"))
    with pytest.raises(ph.Error, match="pass each array once"):
        grid.exchange(a, a[...])
    with pytest.raises(ph.Error, match="cannot change"):
        grid.exchange(grid.field(halo=2), halo=1)
    with pytest.raises(ph.Error, match=r"too wide for a grid of \(2, 2\)"):
        tiny = ph.Grid((2, 2), periodic=True)
        tiny.exchange(np.pad(np.zeros(tiny.local_shape), 600))
    last = np.stack([a, a], -1)
    last[0] = 0
    grid.exchange(last, component_axis=-1)
    assert np.array_equal(last[..., 1], a_whole)
    upwind = padded(grid, 5)[0][:-1]
    with pytest.raises(ph.Error, match="give halo=, staggered="):
        grid.exchange(upwind)
    grid.exchange(upwind, halo=[[1, 0], 1])
    assert np.array_equal(upwind, a_whole[:-1])

    walled, plans = ph.Grid((8, 6)), grid.inner.context.plans
    a, mirrored = padded(walled, 0, mode="symmetric")
    before = len(plans)
    for value in (1.0, 2.0, 1.0, np.full(8, 5.0)):
        walled.exchange(a, boundary=("symmetric", ph.Dirichlet(value)))
        assert np.array_equal(a[:, 0], 2 * np.max(value) - mirrored[:, 0])
    assert len(plans) == before + 1

    exchanges.KEPT_PLANS = 3
    gc.collect()
    other = ph.Grid(grid.shape, periodic=True)  # collective, so it frees what has been dropped
    before = len(plans)
    for width in (1, 2, 3, 1, 4, 5, 1, 2):
        a, expected = padded(other, width, width)
        other.exchange(a)
        assert np.array_equal(a, expected)
    gc.collect()
    assert len(plans) == before + 3


def ranks_that_disagree():
    import pgashalo as ph

    grid, last = ph.Grid((12, 6), periodic=True), ph.world().rank == ph.world().size - 1
    for known in ([], [1], [1, 2]):
        for odd in (padded(grid, 0, 2)[0], padded(grid, 0)[0][1:], padded(grid, 0)[0].astype("f4")):
            for width in known:
                a, expected = padded(grid, 0, width)
                grid.exchange(a)
                assert np.array_equal(a, expected)
            began = time.monotonic()
            with pytest.raises(ph.Error, match=r"ranks disagree|the array has shape"):
                grid.exchange(odd if last else padded(grid, 0)[0])
            assert time.monotonic() - began < 10


def a_mistake_that_needs_no_neighbour():
    """One rank leaves out its ghosts, as an earlier call did on all."""
    import pgashalo as ph

    grid, last = ph.Grid((12, 6), periodic=True), ph.world().rank == ph.world().size - 1
    bare, a = np.zeros(grid.local_shape), padded(grid, 0)[0]
    for known in (bare, a, bare, bare, a):
        grid.exchange(known)
    with pytest.raises(ph.Error, match="ranks disagree"):
        grid.exchange(bare if last else a)


def a_mistake_spares_earlier_calls():
    """Rank 0 makes it while rank 1 still waits for rank 2 in the call before."""
    import pgashalo as ph

    grid = ph.Grid((12, 6), procs=(0, 1))
    grid.exchange(padded(grid, 0)[0], boundary="edge")
    a, expected = padded(grid, 1, mode="edge")
    time.sleep(0.2 * (grid.comm.rank == 2))
    grid.exchange(a, boundary="edge")
    assert np.array_equal(a, expected)
    with pytest.raises(ph.Error, match="the array has shape"):
        grid.exchange(a[1:])


def cut_short():
    import pgashalo as ph

    grid = ph.Grid((12, 6), periodic=True)
    grid.exchange(a := padded(grid, 0)[0])
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    if grid.comm.rank == 0:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            grid.exchange(a)
    grid.comm.Barrier()
    with pytest.raises(ph.Error, match="cut short"):
        for _ in range(3):
            grid.exchange(padded(grid, 1)[0])
    a, expected = padded(grid, 2)
    grid.exchange(a)
    assert np.array_equal(a, expected)


def test_after_ctrl_c_all_ranks_raise_once_and_begin_afresh():
    on_ranks(2, cut_short)


def directions_of_planes():
    """Edges, corners and shared planes come within the planes of later axes."""
    import pgashalo as ph

    grid = ph.Grid((6, 6), periodic=True, procs=(1, 0))
    u = grid.field(halo=1, staggered=(False, True))
    halo, sides = ph.Halo(u, schedule="planes"), {-1: np.s_[:1], 0: np.s_[1:-1], 1: np.s_[-1:]}
    u.data[...], u.interior[:, :-1], seen = 0, 1, []
    time.sleep(0.05 * grid.comm.rank)
    halo.start()
    for direction in iter(halo.wait_any, None):
        assert u.data[tuple(sides[side] for side in direction)].all(), direction
        seen.append(direction)
    assert sorted(seen) == list(itertools.product(sides, repeat=2))


def poisoned():
    import pgashalo as ph

    grid = ph.Grid((8, 6), periodic=True)
    u = grid.field(halo=1, name="u")
    os.environ["PGASHALO_POISON"] = "1"
    halo = ph.Halo(u)
    del os.environ["PGASHALO_POISON"]
    u.data[...], expected = padded(grid, 0)
    halo.start()
    while not halo.test():
        pass
    assert np.isnan(u.data).sum() == u.data.size - u.interior.size
    sides = {-1: slice(0, 1), 0: slice(1, -1), 1: slice(-1, None)}
    while direction := halo.wait_any():
        face = tuple(sides[side] for side in direction)
        assert np.array_equal(u.data[face], expected[face])
    assert np.array_equal(u.data, expected)

    halo.start()
    u.interior[0, 2] = 7
    cell = rf"\({grid.slices[0].start}, {grid.slices[1].start + 2}\)"
    with pytest.raises(ph.Error, match=rf"\(1, 3\) of field 'u', which is cell {cell}.* to 7"):
        halo.wait()
    halo.start_accumulate()
    u.data[0, 1] = 7
    with pytest.raises(ph.Error, match=r"element \(0, 1\)"):
        halo.wait()
    u.interior[...] = np.nan
    halo.start()
    halo.wait()


def everything():
    one_plan_for_many_arrays()
    narrower_exchanges()
    straight_on_the_grid()
    ranks_that_disagree()
    a_mistake_that_needs_no_neighbour()
    a_mistake_spares_earlier_calls()
    directions_of_planes()
    poisoned()


def test_calls():
    on_ranks(3, everything)


@pytest.mark.slow
def test_calls_between_hosts():
    on_ranks(2, straight_on_the_grid, two_hosts=True)
    on_ranks(2, ranks_that_disagree, two_hosts=True)
