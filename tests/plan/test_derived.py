"""MPI's derived datatypes, compiled and exchanged, against MPI_Pack and MPI_Unpack."""

import random

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks

# No complex type: Open MPI 5 packs those wrongly at a stride that is no multiple of their size.
BASICS = ["DOUBLE", "DOUBLE", "INT", "BYTE", "SHORT", "FLOAT", "DOUBLE_INT", "CHAR"]
COMBINERS = [
    *["dup", "resized", "contiguous", "vector", "hvector", "indexed", "hindexed"],
    *["indexed_block", "hindexed_block", "subarray", "darray", "struct", "struct"],
]


def random_type(rng, depth, combiner=None):
    """A nested datatype, with gaps, reversals and empty blocks, whose elements never overlap."""
    from mpi4py import MPI

    if not depth:
        return getattr(MPI, rng.choice(BASICS))
    old = random_type(rng, depth - 1)
    combiner = combiner or rng.choice(COMBINERS)
    count, length = rng.randint(1, 4), rng.randint(1, 3)
    lengths = [length] * count if "block" in combiner else [rng.randint(0, 3) for _ in range(count)]
    lengths[0] = lengths[0] or 1
    places = [4 * k for k in rng.sample(range(-2, 5), count)]
    extent = old.extent
    stride = rng.choice([1, -1]) * (length + rng.randint(0, 2))
    stride -= stride == -1 and extent == 1  # Open MPI takes a stride of -1 bytes for the extent
    sizes = [rng.randint(1, 7) for _ in range(rng.randint(1, 3 if depth == 1 else 2))]
    order = rng.choice([MPI.ORDER_C, MPI.ORDER_F])
    match combiner:
        case "dup":
            return old.Dup()
        case "resized":
            return old.Create_resized(old.lb - rng.randint(0, 2), extent + rng.randint(2, 9))
        case "contiguous":
            return old.Create_contiguous(count)
        case "vector":
            return old.Create_vector(count, length, stride)
        case "hvector":
            return old.Create_hvector(count, length, stride * (extent + rng.randint(0, 3)))
        case "indexed":
            return old.Create_indexed(lengths, places)
        case "hindexed":
            return old.Create_hindexed(lengths, [p * (extent + 1) for p in places])
        case "indexed_block":
            return old.Create_indexed_block(length, places)
        case "hindexed_block":
            return old.Create_hindexed_block(length, [p * (extent + 1) for p in places])
        case "subarray":
            starts = [rng.randrange(n) for n in sizes]
            subsizes = [rng.randint(1, n - s) for n, s in zip(sizes, starts, strict=True)]
            return spanning(old).Create_subarray(sizes, subsizes, starts, order)
        case "darray":
            kinds = [MPI.DISTRIBUTE_NONE, MPI.DISTRIBUTE_BLOCK, MPI.DISTRIBUTE_CYCLIC]
            kinds = [rng.choice(kinds) for _ in sizes]
            procs = [1 if kind == MPI.DISTRIBUTE_NONE else rng.randint(1, 3) for kind in kinds]
            default = MPI.DISTRIBUTE_DFLT_DARG
            blocks = [
                rng.choice([default, 2 if kind == MPI.DISTRIBUTE_CYCLIC else -(-n // p) + 1])
                if kind != MPI.DISTRIBUTE_NONE
                else default
                for kind, n, p in zip(kinds, sizes, procs, strict=True)
            ]
            ranks = int(np.prod(procs))
            darray = spanning(old).Create_darray
            new = darray(ranks, rng.randrange(ranks), sizes, kinds, blocks, procs, order)
            return new if new.size else darray(ranks, 0, sizes, kinds, blocks, procs, order)
    members = [old, *(random_type(rng, rng.randrange(depth)) for _ in range(count - 1))]
    room = 3 * max(m.extent for m in members) + rng.randint(0, 5)
    places = [k * room - members[i].lb for i, k in enumerate(rng.sample(range(count), count))]
    struct = MPI.Datatype.Create_struct(lengths, places, members)
    return struct.Create_resized(0, count * room)


def spanning(datatype):
    """The same elements with a lower bound of zero, which the MPIs' array types assume."""
    shifted = datatype.Create_hindexed([1], [-datatype.lb])
    return shifted.Create_resized(0, datatype.extent) if datatype.lb else datatype


def buffer_for(datatype, count, seed):
    """Random bytes around `count` items, and the displacement at which the items begin."""
    displacement = max(0, -(datatype.true_lb // datatype.extent))
    nbytes = (displacement + count - 1) * datatype.extent + datatype.true_ub
    nbytes = max(nbytes, displacement * datatype.extent + 1)
    return np.random.default_rng(seed).integers(0, 256, nbytes, np.uint8), displacement


def repacked(source, target):
    """What MPI makes of `target`. Each is (bytes, count, displacement, datatype)."""
    from mpi4py import MPI

    def exactly(memory, count, displacement, datatype):
        """One datatype for all the items, since Pack takes its count from the buffer."""
        whole = datatype.Create_contiguous(count).Create_resized(0, 1).Commit()
        return whole, memory[displacement * datatype.extent :][:1]

    result = target[0].copy()
    whole, start = exactly(*source)
    packed = bytearray(whole.Pack_size(1, MPI.COMM_SELF))
    whole.Pack(start, packed, 0, MPI.COMM_SELF)
    whole, start = exactly(result, *target[1:])
    whole.Unpack(packed, 0, start, MPI.COMM_SELF)
    return result


def flattened(datatype):
    """The basic types of a datatype, in order."""
    if datatype.is_predefined:
        return [datatype]
    old, combiner, given = datatype.decode()
    if combiner != "STRUCT":
        return flattened(old) * (datatype.size // old.size)
    members = zip(given["datatypes"], given["blocklengths"], strict=True)
    return [basic for member, n in members for basic in flattened(member) * n]


def same_signature(datatype):
    """A datatype of another shape altogether: a flat struct, from the last byte backwards."""
    from mpi4py import MPI

    basics = flattened(datatype)
    places = [17 * k for k in reversed(range(len(basics)))]
    struct = MPI.Datatype.Create_struct([1] * len(basics), places, basics)
    return struct.Create_resized(0, 17 * len(basics))


def random_types(transports, seeds):
    import pgashalo as ph

    comm = ph.world()
    left, right = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    for transport in transports:
        sends, receives, checks = [], [], []
        for seed in range(*seeds):
            rng = random.Random(f"{seed} {transport}")
            ours = random_type(rng, 1 + seed % 3, COMBINERS[seed % len(COMBINERS)])
            other = same_signature(ours) if ours.size < 400 else ours
            sent, received = rng.choice([(ours, ours), (ours, other), (other, ours)])
            count = rng.choice([1, 1, 2, 5])
            source, at = buffer_for(sent, count, [seed, comm.rank])
            theirs, _ = buffer_for(sent, count, [seed, left])
            target, to = buffer_for(received, count, [seed, 99])
            expected = repacked((theirs, count, at, sent), (target, count, to, received))
            sends.append((right, [source, (count, at), sent], seed))
            receives.insert(0, (left, [target, count, to, received], seed))
            checks.append((seed, target, expected))
        with ph.Plan(sends, receives, transport=transport) as plan:
            plan.exchange()
        wrong = [seed for seed, target, expected in checks if not np.array_equal(target, expected)]
        assert not wrong, f"seeds {wrong} on {transport}"


def test_random_nested_types():
    on_ranks(2, random_types, TRANSPORTS, (0, 78))


@pytest.mark.slow
def test_more_random_nested_types():
    on_ranks(1, random_types, ["auto"], (100, 700))


def compactness():
    from mpi4py import MPI

    from pgashalo.plan.derived import layout_of

    def shapes(datatype):
        nests = [nest for nests in layout_of(datatype).nests.values() for nest in nests]
        return [(0 if n.table is None else len(n.table), *(c for c, _ in n.loops)) for n in nests]

    n = 1000
    face = MPI.DOUBLE.Create_subarray([n, n, n], [n - 2, n - 2, 1], [1, 1, 1])
    assert shapes(face) == [(0, n - 2, n - 2)]
    assert shapes(MPI.DOUBLE.Create_vector(n, 3, 3).Create_contiguous(n)) == [(0, 3 * n * n)]
    particle = MPI.Datatype.Create_struct([3, 1], [0, 24], [MPI.DOUBLE, MPI.INT])
    assert shapes(particle.Create_contiguous(n * n)) == [(0, n * n, 3), (0, n * n)]
    chosen = np.random.default_rng(0).permutation(10 * n)[:n].tolist()
    assert shapes(particle.Create_indexed_block(1, chosen)) == [(n, 3), (n,)]
    # A list that is really a box becomes one, and long blocks are not spelt out.
    cells = np.arange(n).reshape(10, 10, 10)[1:9, 2:7, 3].ravel().tolist()
    assert shapes(MPI.FLOAT.Create_indexed([1] * 40, cells)) == [(0, 8, 5)]
    assert shapes(MPI.FLOAT.Create_indexed([n * n, 7], [9, 0])) == [(0, n * n), (0, 7)]


def special_types():
    from mpi4py import MPI

    import pgashalo as ph

    deep = MPI.SHORT
    for _ in range(11):  # more loops than the kernels have
        deep = deep.Create_vector(2, 1, 2).Create_resized(0, 3 * deep.extent + 2)
    ragged = MPI.INT.Create_indexed([3001, 5000, 2], [6000, 0, 5500])
    empty = MPI.Datatype.Create_struct([0, 2], [0, 8], [MPI.INT, MPI.DOUBLE.Create_contiguous(0)])
    cases = [deep, ragged, ragged.Create_vector(3, 1, 2), MPI.SHORT_INT, MPI.TWOINT, MPI.WCHAR]
    cases += [MPI.C_DOUBLE_COMPLEX.Create_vector(3, 2, 4), MPI.C_FLOAT_COMPLEX]
    cases += [MPI.C_BOOL, MPI.AINT, MPI.PACKED, MPI.INTEGER, MPI.DOUBLE_PRECISION]
    cases += [MPI.Datatype.Create_struct([1, 1], [0, 0], [empty, MPI.INT]).Create_resized(0, 4)]
    for datatype in cases:
        if datatype == MPI.DATATYPE_NULL or not datatype.size:  # an MPI without Fortran
            continue
        (source, _), (target, _) = buffer_for(datatype, 2, 1), buffer_for(datatype, 2, 2)
        expected = repacked((source, 2, 0, datatype), (target, 2, 0, datatype))
        with ph.Plan([(0, [source, 2, datatype])], [(0, [target, 2, datatype])]) as plan:
            plan.exchange()
        assert np.array_equal(target, expected), datatype.decode()[1:]

    # A resized column transposes a matrix, and the plan outlives the datatype.
    a, b = np.arange(12.0).reshape(3, 4), np.ones((4, 3))
    column = MPI.DOUBLE.Create_vector(3, 1, 4).Create_resized(0, 8)
    with ph.Plan([(0, [a, 4, column])], [(0, b)], op="sum") as plan:
        column.Free()
        plan.exchange()
    assert np.array_equal(b, a.T + 1)


def specifications():
    """Each form means what it means to Sendrecv."""
    from mpi4py import MPI

    import pgashalo as ph

    a = np.asfortranarray(np.arange(12.0).reshape(3, 4))
    pair = MPI.DOUBLE.Create_vector(2, 1, 2).Commit()
    for terms in [
        *([MPI.DOUBLE], ["d"], [5], [5, "d"], [(5, 2)], [(None, 2), MPI.DOUBLE], [None, None]),
        *([pair], [2, pair], [(2, 1), pair], [2, 1, pair], [0, pair], [MPI.BYTE]),
    ]:
        got, expected = np.zeros((2, 12))
        MPI.COMM_SELF.Sendrecv([a, *terms], 0, recvbuf=[expected, *terms], source=0)
        with ph.Plan([(0, (a, *terms))], [(0, [got, *terms])]) as plan:
            plan.exchange()
        assert np.array_equal(got, expected), terms

    mixed = MPI.Datatype.Create_struct([1, 1], [0, 8], [MPI.DOUBLE, MPI.INT])
    swapped = MPI.Datatype.Create_struct([1, 1], [0, 8], [MPI.INT, MPI.DOUBLE])
    b = np.zeros(12)
    for receive, message in [
        ([b, 5, pair], "5 items of extent 24, but its buffer has 96 bytes"),
        ([b, 10**15, mixed], "items of extent"),
        ([b, (4, 1), pair], r"receives\[0\] reaches from byte 24 to byte 120, but .* 96 bytes"),
        ([b, 1, MPI.DOUBLE.Create_vector(2, 1, -1)], "from byte -8"),
        ([b[:11], pair], "needs a count"),
        ([b, -1, pair], "count of receives"),
        ([b, (1, -1), pair], "displacement of receives"),
        ([b[::2], 1, pair], "contiguous"),
        ([bytes(96), 1, pair], "read-only"),
        ([b, 1, MPI.DATATYPE_NULL], "freed"),
        ([b, 1, float], "must be an MPI.Datatype"),
        ([b, 1, "no"], "needs an MPI datatype"),
        ([MPI.BOTTOM, 1, pair], "MPI.BOTTOM"),
        ([b], "array, count, datatype"),
        ([b, 1, MPI.DOUBLE.Create_vector(2, 2, 1)], "overlaps itself"),
        ([b, 1, pair], "sends 1 × float64, 1 × int32 to rank 0, which expects 2 × float64"),
        ([b, 1, swapped], "in another order"),
    ]:
        with pytest.raises(ph.Error, match=message):
            ph.Plan([(0, [a, 1, mixed])], [(0, receive)])


def one_rank():
    compactness()
    special_types()
    specifications()


@pytest.mark.kernels
def test_layouts_special_types_and_buffer_specifications():
    on_ranks(1, one_rank)
