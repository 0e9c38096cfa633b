"""Bad arguments, ranks that disagree and misuse: a clear error on every rank, and no harm done."""

import gc
from functools import partial

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks


class DeviceArray:
    shape = (4, 4)

    @property
    def __cuda_array_interface__(self):
        return {}


def one_rank_differs():
    from oracle import check_halo

    import pgashalo as ph

    odd = ph.world().rank == 2
    grid = ph.Grid((9, 6), periodic=True)
    u, v = grid.field(halo=1), grid.field(halo=1)
    array = np.zeros_like(u.data)
    read_only = np.zeros_like(array)
    read_only.flags.writeable = False

    def pick(usual, unusual):
        return unusual if odd else usual

    cases = {
        r"disagree on shape.*\(9, 6\).*rank 2 has \(9, 7\)": lambda: ph.Grid((9, pick(6, 7))),
        "disagree on periodic": lambda: ph.Grid((9, 6), periodic=odd),
        "disagree on procs": lambda: ph.Grid((9, 6), procs=pick((3, 1), (1, 3))),
        "disagree on the partition": lambda: ph.Grid(
            9, partition=ph.Partition.from_cuts([[0, 3, pick(5, 6), 9]])
        ),
        "disagree on dtype.*float64.*int64": lambda: grid.field(dtype=pick("f8", "i8")),
        "disagree on dtype.*float32": lambda: grid.wrap(array.astype(pick("f8", "f4")), 1),
        "disagree on the halo widths": lambda: grid.field(halo=pick(1, 2)),
        "disagree on components": lambda: grid.field(components=pick(None, 1)),
        "disagree on transport": lambda: ph.Halo(u, transport=pick("shm", "p2p")),
        "disagree on stencil": lambda: ph.Halo(u, stencil=pick("box", "star")),
        "disagree on the fields": lambda: ph.Halo(pick(u, v)),
        "disagree on root": lambda: u.gather(int(odd)),
        "disagree on which call": lambda: pick(grid.field, u.gather)(),
        "disagree on which one to close": lambda: pick(u, v).close(),
        "rank 2: .*shape.*-1": lambda: ph.Grid((9, pick(6, -1))),
        "rank 2: periodic must": lambda: ph.Grid((9, 6), periodic=pick(True, "no")),
        "rank 2: .*halo.*1.5": lambda: grid.field(halo=pick(1, 1.5)),
        "rank 2: .*not a NumPy dtype": lambda: grid.field(dtype=pick("f8", "real")),
        "rank 2: .*object": lambda: grid.wrap(array.astype(pick(float, object)), 1),
        "rank 2: .*read-only": lambda: grid.wrap(pick(array, read_only), 1),
        "rank 2: .* not in host memory": lambda: grid.wrap(pick(array, DeviceArray()), 1),
        "rank 2: expected a NumPy array.*list": lambda: grid.wrap(pick(array, array.tolist()), 1),
        r"rank 2: the array has shape \(4, 8\)": lambda: grid.wrap(pick(array, array[1:]), 1),
        "rank 2: transport must": lambda: ph.Halo(u, transport=pick("shm", "udp")),
        "rank 2: timeout must": lambda: ph.Halo(u, timeout=pick(1, -1)),
        "rank 2: Halo takes fields": lambda: ph.Halo(pick(u, array)),
        "rank 2: ph.io.write takes": lambda: ph.io.write("never", pick(u, array)),
        "rank 2: save_checkpoint takes": lambda: ph.save_checkpoint("never", pick(u, array)),
        "rank 2: load_checkpoint needs": lambda: ph.load_checkpoint("never", *pick([u], [])),
        "rank 0: scatter needs an array of shape": lambda: u.scatter(array),
        "rank 0: scatter cannot turn": lambda: u.scatter(np.zeros((9, 6), complex)),
        "makes 4 ranks": lambda: ph.Grid((9, 6), procs=(2, 2)),
        "one entry for each": lambda: grid.field(halo=(1, 1, 1)),
        "object arrays": lambda: grid.field(dtype=[("a", "f8"), ("b", object)]),
        "align must": lambda: grid.field(align=24),
        "at least one field": lambda: ph.Halo(),
        "not of one grid": lambda: ph.Halo(u, ph.Grid((9, 6)).field()),
        "no component 3": lambda: ph.Halo(grid.field(1, components=3), components={(0, 1): [3]}),
        "beyond the halo": lambda: ph.Halo(grid.field(1, components=1), shifts=[(2, 0)]),
        "overlap": lambda: ph.Halo(
            ph.Grid(9, partition=ph.Partition([9], [[[0], [6]], [[3], [9]]], [0, 1])).field(1)
        ),
        r"needs 6\.94 EiB": lambda: ph.Grid((10**6,) * 3).field(),
        "the lattice needs 3.0 PiB": lambda: ph.require_memory(None, 2**50, "the lattice"),
    }
    for message, call in cases.items():
        with pytest.raises(ph.Error, match=message):
            call()
    with pytest.raises(ph.Error, match="rank 2: FileNotFoundError"), ph.together(grid.comm):
        if odd:
            open("/no/such/file").close()
    check_halo(u, v)


def test_every_rank_raises_and_names_the_cause():
    on_ranks(3, one_rank_differs)


def misuse():
    import pgashalo as ph

    for transport in TRANSPORTS:
        grid = ph.Grid((8, 3000), periodic=True, procs=(2, 1))
        u, z = grid.field(halo=1), grid.field(halo=1, dtype=complex)
        halo, other = ph.Halo(u, transport=transport), ph.Halo(z, transport=transport)
        for call in (halo.wait, halo.test):
            with pytest.raises(ph.Error, match="no exchange in flight"):
                call()
        u.interior += 7
        halo.start()
        while not halo.test():
            pass
        for call in (halo.start, halo.exchange, halo.accumulate):
            with pytest.raises(ph.Error, match="already has an exchange"):
                call()
        halo.wait()
        with pytest.raises(ph.Error, match="no exchange in flight"):
            halo.wait()
        with pytest.raises(ph.Error, match="op must be"):
            halo.accumulate("mean")
        with pytest.raises(ph.Error, match="not defined for dtype complex128"):
            other.accumulate("max")
        with pytest.raises(ph.Error, match="cannot be replaced"):
            u.data = u.data + 1

        if grid.comm.rank == 0:
            other.start()  # closing drops an exchange that the neighbour never joined
        z.close()
        assert other.closed and not halo.closed
        halo.exchange()

        view = u.data[1:]
        with pytest.raises(KeyError), grid:
            raise KeyError
        assert not grid.closed
        grid.close()
        for thing in (grid, u, halo)[grid.comm.rank :]:
            thing.close()
        calls = [halo.exchange, halo.start, halo.wait, halo.test, halo.accumulate, u.gather]
        uses = [partial(getattr, u, "data"), partial(getattr, u, "blocks"), partial(ph.Halo, u)]
        for call in [*calls, grid.field, *uses]:
            with pytest.raises(ph.Error, match="closed"):
                call()
        grid = u = halo = calls = call = thing = None
        gc.collect()
        view += 1
        assert (view == 8).all()


def unusual_but_right():
    import pgashalo as ph

    me = ph.world().rank
    with ph.Grid(200) as grid:
        u = grid.field(dtype="u1", name=f"flags of rank {me}")
        u.scatter(np.arange(200))
        assert u.gather(root=1) is None or np.array_equal(u.interior, np.arange(100, 200))
        for outside in (np.arange(200) - 1, np.arange(200) + 57):
            with pytest.raises(ph.Error, match="cannot turn these int64 values into uint8"):
                u.scatter(outside)
    with ph.Mesh([me], [1 - me]) as mesh:
        v = mesh.field()
        v.data += 1
        v.interior *= 3
        v.ghosts -= 2
        assert list(v.data) == [3, -1]
        with pytest.raises(ph.Error, match="cannot be replaced"):
            v.ghosts = np.zeros(1)


def uses_and_misuses():
    unusual_but_right()
    misuse()


def test_misuse_raises_and_views_outlive_close():
    on_ranks(2, uses_and_misuses)
