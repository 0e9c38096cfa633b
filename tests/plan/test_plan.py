"""`Plan`: any transfers between arrays, on each transport."""

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks

OPS = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "replace": lambda old, new: new,
}


def values(rank, shape, step=0):
    return np.random.default_rng([rank, step]).random(shape)


def ring_shift(comm, transport):
    """Views of any strides and shapes, many times over, whole and split."""
    import pgashalo as ph

    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    a, b, ids, got = np.zeros((6, 8)), np.zeros((4, 6), order="F"), *np.zeros((2, 5), "i2")
    sends = [(right, a[::-1, ::2]), (right, ids[:2]), (right, ids[2:]), (right, a[:0])]
    with ph.Plan(sends, [(left, b), (left, got)], comm=comm, transport=transport) as plan:
        for step in range(4):
            a[:], ids[:] = values(comm.rank, a.shape, step), np.arange(5) + comm.rank + step
            if step % 2:
                plan.exchange()
            else:
                plan.start()
                plan.test()
                plan.wait()
            assert np.array_equal(b.ravel(), values(left, a.shape, step)[::-1, ::2].ravel())
            assert np.array_equal(got, np.arange(5) + left + step)
        assert sum(link.bytes_sent for link in plan.links) == 24 * 8 + 5 * 2
        assert plan.timings.exchanges == 4


def reductions(comm, transport):
    """All ranks' values meet on rank 0, in the order of its list, so bit for bit."""
    import pgashalo as ph

    order = list(reversed(range(comm.size)))
    for op, combine in OPS.items():
        total = np.full(9, 0.5)
        receives = [(rank, total) for rank in order] * (comm.rank == 0)
        sends = [(0, values(comm.rank, 9))]
        with ph.Plan(sends, receives, comm=comm, op=op, transport=transport) as plan:
            plan.exchange()
        expected = np.full(9, 0.5)
        for rank, _ in receives:
            expected = combine(expected, values(rank, 9))
        assert np.array_equal(total, expected), op


def ported_halo(comm, transport):
    """Subarray types and tags give what Isend and Irecv give, also where left is right."""
    from mpi4py import MPI

    import pgashalo as ph

    cart = comm.Create_cart([comm.size, 1], periods=[True, False])
    ours, theirs = values(comm.rank, (6, 7)), values(comm.rank, (6, 7))
    sends, receives = [], []
    for axis in (0, 1):
        n = ours.shape[axis]
        for side, (rank, inner, ghost) in enumerate(
            zip(cart.Shift(axis, 1), (1, n - 2), (0, n - 1), strict=True)
        ):
            for entries, at, tag in ((sends, inner, side), (receives, ghost, 1 - side)):
                sizes, starts = [4, 5], [1, 1]
                sizes[axis], starts[axis] = 1, at
                face = MPI.DOUBLE.Create_subarray(ours.shape, sizes, starts).Commit()
                entries.append((rank, face, tag))
    requests = [cart.Irecv([theirs, face], rank, tag) for rank, face, tag in receives]
    requests += [cart.Isend([theirs, face], rank, tag) for rank, face, tag in sends]
    MPI.Request.Waitall(requests)
    lists = [[(rank, [ours, face], tag) for rank, face, tag in x] for x in (sends, receives)]
    with ph.Plan(*lists, comm=cart, transport=transport) as plan:
        plan.exchange()
    assert np.array_equal(ours, theirs)
    assert not np.array_equal(ours, values(comm.rank, (6, 7)))


def every_use(transports):
    import pgashalo as ph

    for transport in transports:
        for check in (ring_shift, reductions, ported_halo):
            check(ph.world(), transport)


def in_fields():
    """Datatypes over a field's memory go from array to array, as its views do."""
    from mpi4py import MPI

    import pgashalo as ph

    with ph.Grid((8, 4094), procs=(2, 1)) as grid:
        u, other = grid.field(halo=1), 1 - grid.comm.rank
        u.interior[...] = grid.comm.rank + 1
        row = MPI.DOUBLE.Create_contiguous(4096)
        with ph.Plan([(other, [u.data, (1, 1), row])], [(other, u.data[0])]) as plan:
            plan.exchange()
            assert [link.path for link in plan.links] == ["direct"]
        assert (u.data[0, 1:-1] == other + 1).all()


def refusals():
    from mpi4py import MPI

    import pgashalo as ph

    me = ph.world().rank
    other, a, b = 1 - me, np.zeros((4, 4)), np.zeros(8)
    for sends, receives, message in [
        ([(other, a[0])], [(other, b[: 4 + me])], "rank 0 sends 4 × float64 .* expects 5 × float"),
        ([(other, a[0])], [(other, np.zeros(4, "i8"))], "expects 4 × int64"),
        ([(other, a[0])] * me, [], "rank 1 sends 4 × float64 to rank 0, which expects nothing"),
        ([], [(other, b)] * me, "rank 0 sends nothing to rank 1"),
        ([(other, a[0], 1)], [(other, b[:4], 2)], "with tag 1 to rank ., which expects nothing"),
        ([(2 * me, b)], [], r"on rank 1: sends\[0\] names rank 2"),
        ([], [(MPI.ANY_SOURCE, b)], "ANY_SOURCE"),
        ([], [(other, b, MPI.ANY_TAG)], "the tag of receives"),
        ([b], [], r"must be \(rank, buffer\)"),
        (None, [], "sends must be a list"),
        ([], [(other, bytes(8))], "read-only"),
        ([(other, np.array([None]))], [], "object arrays"),
        ([(other, a[1])], [(other, a[::-1, 2])], r"receives\[0\] overlaps sends\[0\]"),
        ([(other, a[:, 2])], [(other, a[1])], r"receives\[0\] overlaps sends\[0\]"),
        ([(other, b)], [(other, a[3]), (other, a[:, 0])], r"\[0\] overlaps receives\[1\]: give op"),
    ]:
        with pytest.raises(ph.Error, match=message):
            ph.Plan(sends, receives)
    for op, message in [("mean", "op must be one of"), (["sum", "max"][me], "disagree on op")]:
        with pytest.raises(ph.Error, match=message):
            ph.Plan([(other, a[0])], [(other, a[1])], op=op)
    with ph.Plan() as plan:
        plan.exchange()
    with pytest.raises(ph.Error, match="closed"):
        plan.exchange()


def two_ranks():
    every_use(TRANSPORTS)
    in_fields()
    refusals()


def test_two_ranks():
    on_ranks(2, two_ranks)


def test_three_ranks():
    on_ranks(3, every_use, TRANSPORTS)


@pytest.mark.slow
def test_between_hosts():
    on_ranks(2, every_use, ["auto", "rma"], two_hosts=True)
