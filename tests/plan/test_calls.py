"""Arrays that come with the call, directions as they arrive, and the calls from compiled code."""

import ctypes
import itertools
import time
from pathlib import Path

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks

JITTER = {"PGASHALO_JITTER": "50e-6"}


def padded(grid, u, salt):
    """What `u.data` must hold after an exchange, if the global array counts on from `salt`."""
    whole = np.arange(np.prod(grid.shape), dtype=float).reshape(grid.shape) + salt
    return np.pad(whole, 1, "wrap")[tuple(slice(s.start, s.stop + 2) for s in u.slices)]


def check(grid, u, array, salt, exchange):
    expected, inside = padded(grid, u, salt), (slice(1, -1),) * array.ndim
    array[...] = -1
    array[inside] = expected[inside]
    exchange()
    np.testing.assert_array_equal(array, expected)


def any_arrays():
    from pgashalo._native import lib

    import pgashalo as ph

    grid = ph.Grid((6, 64), periodic=True, procs=(2, 1))
    u, v, rank = grid.field(halo=1), grid.field(halo=1), grid.comm.rank
    # The other rank cannot see this one: it has dropped its own part.
    unseen = grid.field(halo=1).data if rank == 0 else grid.field(halo=1).data.copy()
    shape = u.data.shape
    kinds = [u.data, v.data, unseen, np.zeros(shape), np.zeros(shape, order="F")]
    kinds.append(np.zeros((shape[0], 2 * shape[1]))[::-1, ::2])
    for transport, schedule in itertools.product(TRANSPORTS, ("all", "planes")):
        halo = ph.Halo(u, transport=transport, schedule=schedule, timeout=30)
        assert transport != "shm" or any("direct" in link.path for link in halo.links)
        engine = halo.inner.engine
        for salt, pair in enumerate(itertools.product(kinds, repeat=2)):
            array = pair[rank]
            call = engine.call(arrays=[array])
            check(grid, u, array, salt, lambda: engine.exchange(call))  # noqa: B023
            array[...] = 1
            engine.exchange(engine.call(1, lib.PH_SUM, [array]))
            assert (array[1, 1], array[1, 2], array[2, 1], array[2, 2]) == (4, 2, 2, 1)

        call = engine.call(arrays=[kinds[3]], hold=False)
        frozen = np.zeros(shape)
        frozen.flags.writeable = False
        for unfit in [kinds[4]], [frozen], [np.zeros(shape, "i8")], [u], [], [u.data, u.data]:
            arrays = tuple(unfit)
            assert lib.ph_exchange_objects(call.c, id(arrays)) == lib.PH_UNFIT
        arrays = (np.zeros(shape),)

        def by_objects(engine=engine, call=call, arrays=arrays):
            engine.resume(lib.ph_exchange_objects(call.c, id(arrays)), call, arrays)

        check(grid, u, arrays[0], 7, by_objects)


def test_each_rank_may_bring_any_arrays():
    on_ranks(2, any_arrays, env=JITTER)


def await_file(path):
    deadline = time.monotonic() + 30
    while not path.exists():
        assert time.monotonic() < deadline, "the other rank is stuck"
        time.sleep(1e-3)


def finishing_alone(folder):
    """After its start, one rank makes no call until the other has finished, whatever the arrays."""
    import pgashalo as ph

    grid = ph.Grid((6, 64), periodic=True, procs=(2, 1))
    u, v, comm = grid.field(halo=1), grid.field(halo=1), grid.comm
    engine = ph.Halo(u, timeout=30).inner.engine
    for k, pair in enumerate(itertools.product([u.data, v.data, v.data.copy()], repeat=2)):

        def exchange(array=pair[comm.rank], sign=Path(folder, str(k))):
            if comm.rank == 0:
                comm.Barrier()
            engine.start(engine.call(arrays=[array]))
            if comm.rank == 1:
                comm.Barrier()
                await_file(sign)
            engine.wait()
            sign.touch()

        check(grid, u, pair[comm.rank], k, exchange)


def test_either_rank_finishes_alone_on_any_arrays(tmp_path):
    on_ranks(2, finishing_alone, str(tmp_path))


def one_late_neighbour(folder):
    """Rank 2 starts only once rank 1 has seen every direction that does not depend on it."""
    import pgashalo as ph

    grid = ph.Grid((9, 8), periodic=True, procs=(3, 1))
    u, rank = grid.field(halo=1), grid.comm.rank
    ghosts = {-1: slice(0, 1), 0: slice(1, -1), 1: slice(-1, None)}
    everything = set(itertools.product((-1, 0, 1), repeat=2)) - {(0, 0)}
    for salt, transport in enumerate(TRANSPORTS):
        halo, sign = ph.Halo(u, transport=transport, timeout=30), Path(folder, transport)

        def exchange(halo=halo, sign=sign, expected=padded(grid, u, salt)):  # noqa: B008
            if rank == 2:
                await_file(sign)
            halo.start()
            seen = []
            while (direction := halo.wait_any()) is not None:
                region = tuple(ghosts[side] for side in direction)
                np.testing.assert_array_equal(u.data[region], expected[region])
                seen.append(direction)
                if rank == 1 and len(seen) == 5 and not sign.exists():
                    assert set(seen) == {d for d in everything if d[0] < 1}
                    with pytest.raises(ph.Timeout, match="waits for rank 2"):
                        halo.wait_any(timeout=0.01)
                    sign.touch()
            assert len(seen) == 8 and set(seen) == everything

        check(grid, u, u.data, salt, exchange)
        check(grid, u, u.data, salt, exchange)  # None has ended the exchange
        halo.wait()
        with pytest.raises(ph.Error, match="no exchange in flight"):
            halo.wait()

    others = sorted({0, 1, 2} - {rank})
    plan = ph.Plan([(r, np.ones(1)) for r in others], [(r, np.zeros(1)) for r in others])
    plan.start()
    assert sorted(iter(plan.wait_any, None)) == others


def test_directions_are_reported_as_they_arrive(tmp_path):
    on_ranks(3, one_late_neighbour, str(tmp_path))


def from_compiled_code():
    import pgashalo as ph
    from pgashalo import _native

    c, big = ctypes.CDLL(_native.__file__), ctypes.c_int64
    c.pgashalo_error.restype = ctypes.c_char_p
    timeout, bad_handle, bad_call, add = 1, 3, 4, 1
    grid = ph.Grid((6, 64), periodic=True, procs=(2, 1))
    u, comm = grid.field(halo=1), grid.comm
    array = np.zeros(u.data.shape)
    pointers = (ctypes.c_void_p * 1)(array.ctypes.data)
    with ph.Halo(u, u.copy()) as pair:
        twice = (ctypes.c_void_p * 2)(*[array.ctypes.data] * 2)
        assert c.pgashalo_accumulate(big(pair.handle), add, twice) == bad_call
        assert b"pass each array once" in c.pgashalo_error()
    for transport in TRANSPORTS:
        with ph.Halo(u, transport=transport, timeout=0.02) as halo:
            handle = big(halo.handle)

            def finish(status, handle=handle):
                while status == timeout:
                    status = c.pgashalo_wait(handle)
                assert status == 0, c.pgashalo_error()

            check(grid, u, u.data, 1, lambda h=handle: finish(c.pgashalo_exchange(h, None)))
            check(grid, u, array, 2, lambda h=handle: finish(c.pgashalo_exchange(h, pointers)))
            array[...] = 1
            finish(c.pgashalo_accumulate(handle, add, pointers))
            assert array[1, 1] == 4
            assert c.pgashalo_wait(handle) == c.pgashalo_accumulate(handle, 9, None) == bad_call
            if comm.rank == 0:
                assert c.pgashalo_exchange(handle, None) == timeout
                assert b"waits for rank 1, which sends field" in c.pgashalo_error()
            comm.Barrier()
            assert c.pgashalo_start(handle, None) == (0 if comm.rank else bad_call)
            finish(timeout)
        for false in (handle, big(0), big(-5), big(1 << 60), big(handle.value + 1000)):
            assert c.pgashalo_exchange(false, None) == bad_handle

    for transport in ("shm", "rma"):
        with ph.Segment(16, transport=transport, timeout=30) as segment:
            handle, other = big(segment.handle), 1 - comm.rank
            source, slot, value = ctypes.c_double(comm.rank + 0.5), big(), ctypes.c_uint32()
            write = c.pgashalo_write_notify
            assert (
                write(handle, other, big(9), ctypes.byref(source), big(8), big(3), 7, 0) == bad_call
            )
            assert write(handle, other, big(8), ctypes.byref(source), big(8), big(3), 7, 0) == 0
            assert c.pgashalo_waitsome(handle, big(0), big(10), ctypes.byref(slot)) == 0
            assert c.pgashalo_reset(handle, slot, ctypes.byref(value)) == 0
            assert (slot.value, value.value, segment.data.view(float)[1]) == (3, 7, other + 0.5)
            assert c.pgashalo_wait_queue(handle, 0) == 0
            assert c.pgashalo_wait(handle) == bad_handle
        assert c.pgashalo_wait_queue(handle, 0) == bad_handle


@pytest.mark.kernels
def test_calls_by_handle():
    on_ranks(2, from_compiled_code)
