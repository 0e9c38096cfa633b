"""A field acts like an array, in any layout, and its sums count each point once."""

import array
import copy

import numpy as np
import pytest
from launch import on_ranks


def as_an_array():
    import pgashalo as ph

    grid = ph.Grid((6, 5))
    mesh = ph.Mesh(3 * np.arange(4) + ph.world().rank, [])
    for u in (grid.field(halo=1), mesh.field(components=2)):
        u.interior[...] = 2
        assert np.shares_memory(np.asarray(u), u.data) and np.shape(u) == u.interior.shape
        assert not np.shares_memory(np.array(u), u.data)
        v = twin = u.copy()
        v += 0.5 * u - 1 / u
        assert v is twin and (v.interior == 2.5).all() and (u.interior == 2).all()
        assert (np.where(np.sqrt(u) > 1, -u, u) == -2).all()
        assert (u == 2).all() and not (u != 2).any() and (u < v).all() and not (u >= 3).any()
        assert (u // 2 + 3 % u == +u).all() and u != v and {u: 1}[u] == 1
        for other in (copy.copy(u), copy.deepcopy({"u": u})["u"]):
            assert (other == 2).all() and not np.shares_memory(other.data, u.data)
        for reduction in (np.sum, np.nanmax, np.mean, np.linalg.norm, np.add.reduce, np.all):
            with pytest.raises(ph.Error, match=r"u\.interior.*u\.sum\(\)"):
                reduction(u)
        with pytest.raises(ph.Error, match="interior"):
            np.vdot(u.interior, u)


def sums():
    import pgashalo as ph

    ranks, random = ph.world().size, np.random.default_rng(1)
    divisions = [
        {},
        {"blocks": (2, 2)},
        {"partition": ph.Partition.single((8, 8))},
        {"partition": ph.Partition.replicated((8, 8), ranks)},
    ]
    for periodic, points in ((False, 81), (True, 64), ((True, False), 72)):
        for division in divisions:
            grid = ph.Grid((8, 8), periodic, **division)
            ones = grid.field(halo=1, staggered=True, dtype="i1")
            for block in ones.blocks:
                block.data[...] = 100
            assert ones.sum() == 100 * points and ones.dot(ones) == 10_000 * points
            assert ones.norm() == pytest.approx(100 * points**0.5)

    a, b = random.normal(size=(2, 2, 3, 7, 5)) + 1j * random.normal(size=(2, 2, 3, 7, 5))
    grid = ph.Grid((7, 5), blocks=(1, 2))
    u = grid.field(halo=2, dtype=complex, components=(2, 3))
    v = grid.field(dtype=complex, components=(2, 3), component_axis=(0, -1), order="F")
    real = grid.field(components=(2, 3))
    u.scatter(a), v.scatter(np.moveaxis(b, 1, -1)), real.scatter(a.real)
    found = [u.sum(), u.dot(v), v.norm(), real.min(), real.max()]
    assert found == pytest.approx(
        [a.sum(), np.vdot(a, b), np.linalg.norm(b), a.real.min(), a.real.max()], rel=1e-13
    )
    assert ph.world().allgather(found) == [found] * ranks
    a.real[1, 1, 6, 4] = np.nan
    real.scatter(a.real)
    assert np.isnan(real.min()) and np.isnan(real.max())
    with pytest.raises(ph.Error, match="differ in their components"):
        u.dot(grid.field())
    with pytest.raises(ph.Error, match="not fields of one grid"):
        u.dot(a)


def layouts():
    from mpi4py import MPI

    import pgashalo as ph

    whole = np.arange(2 * 3 * 7 * 5.0).reshape(2, 3, 7, 5)
    grid, other = ph.Grid((7, 5), True), ph.Grid((7, 5), True, procs=(1, 0))
    assert other.procs == (1, grid.comm.size)
    assert list(ph.Grid((4, 40), procs=(0, 0)).procs) == MPI.Compute_dims(grid.comm.size, 2)
    with pytest.raises(ph.Error, match="do not divide"):
        ph.Grid((7, 5), procs=(5, 0))
    source = other.field(components=(2, 3))
    source.scatter(whole)
    for axis, positions in ((0, (0, 1)), (-1, (2, 3)), (1, (1, 2)), ((0, 3), (0, 3))):
        for order in "CF":
            u = grid.field(1, components=(2, 3), component_axis=axis, order=order)
            assert u.data.flags[f"{order}_CONTIGUOUS"] and u.copy().data.strides == u.data.strides
            ph.Redistribution(source, u).exchange()
            wrapped = grid.wrap(u.data, 1, component_axis=axis)
            assert wrapped.components == (2, 3) and wrapped.shape == u.shape
            ph.Halo(wrapped).exchange()
            padded = np.pad(whole, [(0, 0), (0, 0), (1, 1), (1, 1)], "wrap")
            mine = padded[(..., *(slice(s.start, s.stop + 2) for s in grid.slices))]
            assert np.array_equal(np.moveaxis(u.data, positions, (0, 1)), mine)
    assert grid.field(1, order="F", align=64).interior.ctypes.data % 64 == 0
    for wrong in ((1, 0), (0,), (0, 4)):
        with pytest.raises(ph.Error, match="rising order"):
            grid.field(components=(2, 3), component_axis=wrong)


def foreign_arrays():
    import pgashalo as ph

    class Lender:
        def __init__(self, values):
            self.__dlpack__, self.__dlpack_device__ = values.__dlpack__, values.__dlpack_device__

    grid = ph.Grid(2 * ph.world().size, True)
    values, buffer = np.array([0.0, 1, 2, 0]), array.array("d", [0, 1, 2, 0])
    ph.Halo(grid.wrap(Lender(values), 1), grid.wrap(buffer, 1)).exchange()
    assert values.tolist() == buffer.tolist() == [2, 1, 2, 1]
    rank, copy = grid.comm.rank, np.zeros(4)
    ph.Plan([(rank, Lender(values))], [(rank, Lender(copy))]).exchange()
    segment = ph.Segment.bind(Lender(values))
    segment.write(rank, 0, Lender(copy[1:]))
    segment.wait()
    assert values.tolist() == [1, 2, 1, 1]


def coarser_grids():
    import pgashalo as ph

    for division in ({"procs": (0, 1)}, {"blocks": (2, 1)}):
        fine = ph.Grid((16, 12), (True, False), **division)
        for shape in ((8, 6), (4, 3), (2, 2), (1, 1), (1, 1)):
            coarse = fine.coarsen(2)
            assert (coarse.shape, coarse.periodic, coarse.comm) == (shape, fine.periodic, fine.comm)
            u = coarse.field(halo=1)
            for block in u.blocks:
                first = fine.partition.overlapping(([2 * a for a in block.box.lo], (99, 99)))[0]
                assert fine.partition.owner(first) == fine.comm.rank
                block.interior[...] = 1
            assert u.sum() == np.prod(shape)
            fine = coarse
    with pytest.raises(ph.Error, match="does not divide the 9 cells of periodic axis 0"):
        ph.Grid(9, True).coarsen(2)


def mesh_fields():
    import pgashalo as ph

    comm, random = ph.world(), np.random.default_rng(2)
    ids = random.choice(10**12, 40, replace=False)
    whole = np.stack([np.sort(ids), -np.sort(ids)], 1)
    old = ph.Mesh(ids[comm.rank :: comm.size], [])
    new = ph.Mesh(ids[::-1] if comm.rank == 0 else [], ids[:3] if comm.rank else [])
    u, v = (mesh.field(dtype="i8", components=2) for mesh in (old, new))
    u.scatter(whole if comm.rank == comm.size - 1 else None, root=comm.size - 1)
    assert np.array_equal(u.interior[:, 0], old.owned)
    ph.Redistribution(u, v, ghosts=True).exchange()
    assert np.array_equal(v.data[:, 1], -np.concatenate([new.owned, new.ghosts]))
    gathered = v.gather()
    assert gathered is None if comm.rank else np.array_equal(gathered, whole)
    assert (v.sum(), v.max(), v.min()) == (0, ids.max(), -ids.max())
    with pytest.raises(ph.Error, match=r"shape \(40, 2\), not shape \(39, 2\)"):
        u.scatter(whole[1:])
    with pytest.raises(ph.Error, match="which no rank owns"):
        ph.Redistribution(u, ph.Mesh([comm.rank], []).field(dtype="i8", components=2))
    with pytest.raises(ph.Error, match="dtype float64"):
        ph.Redistribution(u, new.field(components=2))


def everything():
    for check in (as_an_array, sums, layouts, foreign_arrays, coarser_grids, mesh_fields):
        check()


def test_fields():
    on_ranks(3, everything)
