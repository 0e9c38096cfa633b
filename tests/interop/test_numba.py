"""A halo inside Numba's compiled functions."""

import gc
import sys
import threading
import weakref
from pathlib import Path

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks
from test_docs import run_examples_of

import pgashalo as ph

KERNELS = """
import numba
import numpy as np
import pgashalo.interop.numba

compiled = numba.njit(nogil=True, cache=True)

@compiled
def own(halo):
    halo.exchange()
    return halo

@compiled
def exchange(halo, a):
    halo.exchange(a)

@compiled
def overlapped(halo, a, op):
    halo.start(a)
    while not halo.test():
        pass
    halo.wait()
    halo.accumulate(op, a)

@compiled
def begin(halo, a):
    halo.start(a)

@compiled
def end(halo, seconds):
    halo.wait(seconds)
"""


def kernels():
    sys.path.insert(0, str(Path.cwd()))
    import kernels

    return kernels


def ghosts_and_sums(k, transports):
    grid = ph.Grid((8, 6), periodic=(True, False), procs=(2, 1))
    u, rank = grid.field(halo=1), grid.comm.rank
    whole = np.arange(48.0).reshape(grid.shape)
    expected = np.pad(np.pad(whole, [(1, 1), (0, 0)], "wrap"), [(0, 0), (1, 1)], "edge")
    expected = expected[4 * rank : 4 * rank + 6]
    for transport in transports:
        halo = ph.Halo(u, boundary="edge", transport=transport, timeout=60)
        u.data[...] = np.pad(whole[u.slices], 1)
        assert k.own(halo) is halo and np.array_equal(u.data, expected)
        # More strides than the driver remembers, and other ones on each rank.
        for step in [*range(2, 12), 2]:
            a = np.zeros((6, 8 * step))[:: 1 - 2 * rank, ::step]
            a[1:-1, 1:-1] = whole[u.slices]
            k.exchange(halo, a)
            assert np.array_equal(a, expected)
        a = np.pad(whole[u.slices], 1)
        k.overlapped(halo, a, "sum")
        assert np.array_equal(a[1:-1, 1:-1], whole[u.slices] * [[2], [1], [1], [2]])


def everything(transports):
    k = kernels()
    ghosts_and_sums(k, transports)
    run_examples_of("numba")
    grid = ph.Grid((8, 6), periodic=True, procs=(2, 1))
    u, comm = grid.field(halo=1, name="ρ"), grid.comm
    halo, a = ph.Halo(u, timeout=0.05), np.ones((6, 16))[:, ::2]
    with pytest.raises(ph.Error, match=r"shape \(5, 8\).*ρ.*shape \(6, 8\)"):
        k.exchange(halo, a[1:])
    with pytest.raises(ph.Error, match="no exchange in flight"):
        k.end(halo, 1.0)

    if comm.rank == 0:
        with pytest.raises(ph.Timeout, match=r"after 0\.05 s.*rank 1, which sends field 'ρ'"):
            k.exchange(halo, a)
        with pytest.raises(ph.Timeout, match=r"after 0\.01 s"):
            k.end(halo, 0.01)
        # Rank 1 starts only once this thread has run Python during the other's wait.
        waiting = threading.Thread(target=k.end, args=(halo, 60.0))
        waiting.start()
        waiting.join(0.05)
        comm.Barrier()
        waiting.join()
        assert halo.timings.exchanges == 1
    else:
        comm.Barrier()
        held = weakref.ref(a := np.ones((6, 8)))
        k.begin(halo, a)
        del a
        assert held() is not None  # its ghosts are still to come
        k.end(halo, 60.0)
        assert held() is None

    halo = ph.Halo(u)
    with pytest.raises(ph.Error, match="op must be"):
        k.overlapped(halo, u.data, "mean")
    halo.close()
    with pytest.raises(ph.Error, match="this Halo is closed"):
        k.own(halo)
    dropped = weakref.ref(k.own(ph.Halo(u)))
    gc.collect()
    assert dropped() is None


def from_the_cache_and_on_two_hosts():
    k = kernels()
    ghosts_and_sums(k, TRANSPORTS[1:])
    assert not any(f.stats.cache_misses for f in (k.own, k.exchange, k.overlapped))
    grid = ph.Grid((8, 6), periodic=True)
    halo = ph.Halo(grid.field(halo=1))
    if grid.comm.rank == 0:
        with pytest.raises(ph.RankLeft, match="rank 1 has left"):
            k.own(halo)


@pytest.mark.slow
def test_calls_failures_and_the_cache(tmp_path):
    (tmp_path / "kernels.py").write_text(KERNELS)
    on_ranks(2, everything, TRANSPORTS, cwd=tmp_path)
    on_ranks(2, from_the_cache_and_on_two_hosts, cwd=tmp_path, two_hosts=True)


def other_forms():
    import numba

    import pgashalo.interop.numba  # noqa: F401

    grid = ph.Grid((4,), periodic=True, blocks=2)
    u, v = grid.field(halo=1), grid.field(halo=1, dtype=np.int16)
    halo = ph.Halo(u, v)

    @numba.njit
    def by_closure(a, b):
        halo.exchange(a, b)
        halo.accumulate()
        halo.start_accumulate("max")
        halo.wait(timeout=60)
        try:
            halo.wait()
        except Exception:
            return True

    a = (np.array([0.0, 1, 2, 0]), np.array([0.0, 3, 4, 0]))
    b = tuple(block.astype(np.int16) for block in a)
    u.blocks[0].data[...] = u.blocks[1].data[...] = 1
    assert by_closure(a, b) and u.blocks[0].data.tolist() == [1, 2, 2, 1]
    assert np.array_equal([a, b], [[[4, 1, 2, 3], [2, 3, 4, 1]]] * 2)
    with pytest.raises(ph.Error, match=r"dtype float64.*dtype int16"):
        by_closure(a, a)
    a[0].flags.writeable = False
    with pytest.raises(numba.TypingError, match="writable arrays"):
        by_closure(a, b)


@pytest.mark.thorough
def test_blocks_several_fields_and_a_global_halo():
    on_ranks(1, other_forms)
