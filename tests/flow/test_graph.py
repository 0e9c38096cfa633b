"""Graphs against the same tasks run one by one on global NumPy arrays."""

import itertools
import random
import time

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks

MODULUS = 1_000_003


def stencil_sum(padded, halo, widths, star):
    """Every cell within `widths`, each with a weight of its own."""
    shape = [n - sum(pair) for n, pair in zip(padded.shape, halo, strict=True)]
    offsets = itertools.product(*(range(-low, high + 1) for low, high in widths))
    total = np.zeros(shape, np.int64)
    for weight, offset in enumerate(offsets, 1):
        if not star or np.count_nonzero(offset) <= 1:
            starts = [low + d for (low, _), d in zip(halo, offset, strict=True)]
            index = tuple(slice(a, a + n) for a, n in zip(starts, shape, strict=True))
            total += weight * padded[index]
    return total


def padded(whole, halo, periodic):
    for axis, wraps in enumerate(periodic):
        widths = [pair if a == axis else (0, 0) for a, pair in enumerate(halo)]
        whole = np.pad(whole, widths, "wrap" if wraps else "constant")
    return whole


def random_grid(draw):
    import pgashalo as ph

    size, ndim = ph.world().size, draw.choice([1, 2, 2, 3])
    shape = [draw.randint(2, [40, 14, 6][ndim - 1]) for _ in range(ndim)]
    periodic = [draw.random() < 0.6 for _ in shape]
    if draw.random() < 0.5:
        return ph.Grid(shape, periodic, blocks=[draw.randint(1, 3) for _ in shape])
    regular = ph.Partition.regular(shape, draw.randint(1, 8))
    boxes = [regular.box(k) for k in range(len(regular))]
    owners = [draw.randrange(size) for _ in boxes]  # some ranks may get none
    return ph.Grid(shape, periodic, partition=ph.Partition(shape, boxes, owners))


def random_program(seed, transport):
    """Tasks that read, write and sum three fields, with no more `after=` than the data needs."""
    import pgashalo as ph
    from pgashalo import flow

    draw, pause = random.Random(seed), random.Random(seed + 977 * ph.world().rank)
    with random_grid(draw) as grid:
        halo = [(draw.randint(1, 2), draw.randint(0, 2)) for _ in grid.shape]
        fields = [grid.field(halo, dtype="i8") for _ in range(2)]
        arrays = [np.zeros(b.data.shape[::-1], "i8").T for b in fields[0]._all_blocks]
        fields.append(grid.wrap(arrays, halo))
        graph = flow.Graph(workers=draw.choice([0, 0, 1, 3]), transport=transport, timeout=60)
        program, users, writers, sums = [], {0: [], 1: [], 2: []}, {}, []

        for number in range(draw.randint(1, 7)):
            reads = {
                k: ([[draw.randint(0, w) for w in pair] for pair in halo], draw.random() < 0.5)
                for k in draw.sample(range(3), draw.randint(1, 2))
            }
            target = draw.choice([0, 1, 2, None])
            scalar = draw.choice([None, *range(len(sums))])
            order = [*reads, *({target} - {None, *reads})]

            def kernel(*args, reads=reads, target=target, scalar=scalar, order=order, add=number):
                if scalar is not None:
                    add, args = add + args[0], args[1:]
                blocks = dict(zip(order, args, strict=True))
                if pause.random() < 0.1:
                    time.sleep(pause.random() * 1e-3)
                new = add + sum(stencil_sum(blocks[k].data, halo, *reads[k]) for k in reads)
                if target is not None:
                    blocks[target].interior[...] = new % MODULUS
                return (new % MODULUS).sum()

            declared = [] if scalar is None else [sums[scalar]]
            for k, (widths, star) in reads.items():
                declared.append(flow.Read(fields[k], ghosts=widths, stencil=["box", "star"][star]))
            after = [writers[k] for k in reads if k in writers] + users.get(target, [])
            after += [] if scalar is None else [sums[scalar]]
            writes = [] if target is None else fields[target]
            summed = target is None or draw.random() < 0.2
            if summed:
                task = graph.reduce(kernel, declared, writes, dtype="i8", after=after)
                sums.append(task)
            else:
                task = graph.task(kernel, declared, writes, after=after)
            for k in order:
                users[k].append(task)
            writers[target] = task
            program.append((reads, target, scalar, summed))

        for run in range(2):  # between runs, the caller may change anything
            wholes = np.random.default_rng([seed, run]).integers(0, 99, (3, *grid.shape))
            for field, whole in zip(fields, wholes, strict=True):
                for block in field.blocks:
                    block.interior[...] = whole[block.slices]
            graph.run(steps := draw.randint(1, 3))
            for _ in range(steps):
                totals = []
                for number, (reads, target, scalar, summed) in enumerate(program):
                    new = number + (0 if scalar is None else totals[scalar])
                    for k, read in reads.items():
                        new = new + stencil_sum(padded(wholes[k], halo, grid.periodic), halo, *read)
                    if target is not None:
                        wholes[target] = new % MODULUS
                    totals += [(new % MODULUS).sum()] * summed
            assert [total.value for total in sums] == totals, seed
            for field, whole in zip(fields, wholes, strict=True):
                for block in field.blocks:
                    assert (block.interior == whole[block.slices]).all(), seed
    assert graph.closed


def random_programs(first, count, transports):
    for seed in range(first, first + count):
        random_program(seed, transports[seed % len(transports)])


def reductions(transport):
    import pgashalo as ph
    from pgashalo import flow

    comm = ph.world()
    values = np.random.default_rng(1).normal(size=(comm.size, 2, 3))
    mine = values[comm.rank]
    with flow.Graph(transport=transport) as graph:
        found = {
            op: graph.reduce(lambda x: x, mine, op=op, shape=(2, 3))
            for op in ("sum", "min", "max", "prod")
        }
        nan = graph.reduce(lambda: np.nan if comm.rank == comm.size - 1 else 1, op="max")
        every = graph.reduce(lambda: comm.rank > 0, op="min", dtype=bool)
        least = graph.reduce(lambda: comm.rank + 5, op="min", dtype="i4", initial=-1)
        seen = []
        graph.task(lambda *args: seen.append(args), [flow.Read(least, old=True), every])
        graph.run(2)
        for op, total in found.items():
            np.testing.assert_allclose(total.value, getattr(np, op)(values, 0), rtol=1e-13)
            assert len(set(comm.allgather(total.value.tobytes()))) == 1
        assert np.isnan(nan.value)
        assert seen == [(-1, False), (5, False)]


def ring(transport, workers, count):
    """Three shifts a step, with tasks that read and change the block between them."""
    import pgashalo as ph
    from pgashalo import flow

    rank, size = ph.world().rank, ph.world().size
    seen, addresses, last = {k: [] for k in range(3)}, set(), []
    with flow.Graph(workers=workers, transport=transport) as graph:
        token, line = graph.buffers((300, 7), "i8", count=count), graph.buffers(2)
        token.data[...], line.data[...] = rank, rank
        for k in range(3):

            def look(block, k=k):
                first = block[0, 0]
                time.sleep(2e-3 * (rank == k))
                assert (block == first).all()
                seen[k].append(first)
                addresses.add(block.ctypes.data)

            last = graph.shift(token, (rank + 1) % size, after=graph.task(look, token, after=last))
        graph.task(lambda block: np.add(block, 100, block), token, token, after=last)
        graph.shift(line, rank + 1 if rank + 1 < size else None)
        graph.run(2)
        graph.run()
        for k, values in seen.items():
            assert values == [(rank - 3 * step - k) % size + 100 * step for step in range(3)]
        assert len(addresses) == count
        assert (token.data == (rank - 9) % size + 300).all()
        assert (line.data == max(rank - 3, 0)).all()


def plans_as_tasks(transport):
    import pgashalo as ph
    from pgashalo import flow

    rank, size = ph.world().rank, ph.world().size
    out, back, total = np.zeros(6), np.zeros(3), np.zeros(3)
    ends = [((rank + 1) % size, out[::2])], [((rank - 1) % size, back)]
    with ph.Plan(*ends, transport=transport) as plan:
        graph = flow.Graph(workers=2)
        graph.task(lambda back, total: np.add(total, back, total), back, total)
        graph.transfer(plan, out, back)
        graph.task(lambda out: np.add(out, rank + 1, out), out, out)
        graph.run(3)
        assert (total == 6 * ((rank - 1) % size + 1)).all()
    assert graph.closed


def mesh_ghosts(transport):
    """Each step moves the values one id along a ring, three ids to a rank."""
    import pgashalo as ph

    count = 3 * ph.world().size
    owned = np.arange(3) + 3 * ph.world().rank
    with ph.Mesh(owned, [(owned[0] - 1) % count]) as mesh:
        u, graph = mesh.field(), ph.flow.Graph(workers=1)
        u.interior[...] = owned
        ghosts = graph.transfer(ph.Halo(u, transport=transport), u, u)
        graph.task(lambda u: np.copyto(u.interior, np.roll(u.data, 1)[:3]), u, u, after=ghosts)
        graph.run(4)
        assert (u.interior == (owned - 4) % count).all()


def staggered_components(transport):
    """The plane that two blocks share is the owner's, for a task that reads no ghosts too."""
    import pgashalo as ph

    with ph.Grid((12, 5), blocks=(2, 1)) as grid:
        u, seen = grid.field(1, components=2, component_axis=-1, staggered=(True, False)), {}
        graph = ph.flow.Graph(transport=transport)
        graph.task(lambda u: seen.update({u.index: u.interior.copy()}), u)
        graph.task(lambda u: u.interior.fill(u.index), writes=u)
        graph.run()
        whole = grid.comm.bcast(u.gather())
        assert all((seen[block.index] == whole[block.slices]).all() for block in u.blocks)


def on_halves():
    import pgashalo as ph

    half = ph.world().Split(ph.world().rank % 2)
    with ph.Grid(12, comm=half) as grid:
        graph = ph.flow.Graph(half)
        cells = graph.reduce(lambda u: u.interior.size, grid.field())
        graph.run()
        assert cells.value == 12


def everything(seed, programs, transports):
    random_programs(seed, programs, transports)
    for k, transport in enumerate(transports):
        reductions(transport)
        ring(transport, workers=2 * k % 3, count=2 + k)
        plans_as_tasks(transport)
        mesh_ghosts(transport)
        staggered_components(transport)
    on_halves()


@pytest.mark.parametrize(
    ("ranks", "programs"), [(1, 3), (3, 3), pytest.param(3, 9, marks=pytest.mark.thorough)]
)
def test_results_are_those_of_a_serial_run(ranks, programs):
    on_ranks(ranks, everything, 100 * ranks, programs, TRANSPORTS)


@pytest.mark.slow
def test_with_random_delays():
    on_ranks(2, everything, 200, 12, TRANSPORTS, env={"PGASHALO_JITTER": "2e-4"})


@pytest.mark.slow
def test_on_two_hosts():
    on_ranks(4, everything, 400, 3, ["auto"], two_hosts=True)
