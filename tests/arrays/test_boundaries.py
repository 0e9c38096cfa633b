"""Boundary rules against the padded global array, and the adjoint against the dot-product test."""

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks


def random_grid(rng):
    import pgashalo as ph

    ndim, ranks = int(rng.integers(1, 4)), ph.world().size
    shape = rng.integers(1, 8, ndim).tolist()
    cuts = [sorted([0, n, *rng.integers(0, n + 1, rng.integers(0, 3))]) for n in shape]
    product = ph.Partition.from_cuts(cuts)
    boxes = [product.box(k) for k in range(len(product))]
    partition = ph.Partition(shape, boxes, rng.integers(0, ranks, len(boxes)))
    periodic = (rng.random(ndim) < 0.25).tolist()
    return ph.Grid(shape, periodic, partition=partition if rng.random() < 0.6 else None)


def random_rule(rng, face, linear):
    import pgashalo as ph

    kinds = [None, "given", "edge", "symmetric", "reflect", ph.Constant, ph.Dirichlet, ph.Neumann]
    kind = kinds[rng.integers(len(kinds))]
    if not callable(kind):
        return kind
    return kind(0 if linear else rng.integers(-9, 9, face) if rng.random() < 0.5 else 3)


def random_case(rng, linear=False):
    grid = random_grid(rng)
    ndim = len(grid.shape)
    u = grid.field(
        rng.integers(0, 4, (ndim, 2)) if rng.random() < 0.5 else int(rng.integers(1, 4)),
        dtype="f8" if linear else rng.choice(["f8", "f4", "i4", "c16", "f2"]),
        staggered=(rng.random(ndim) < 0.3).tolist(),
        components=2 if rng.random() < 0.3 else None,
        component_axis=int(rng.integers(0, ndim + 1)),
        order=rng.choice(["C", "F"]),
    )
    axes = [a for a in range(len(u.shape)) if a != u.component_axis]
    rules = [[random_rule(rng, np.delete(u.shape, a), linear) for _ in "lh"] for a in axes]
    for k, pair in enumerate(rules):
        if rng.random() < 0.3:
            pair[1] = pair[0]
        if {None, "given"} & {*pair} and u.halo[k][0] != u.halo[k][1] and u.shape[axes[k]] < 4:
            pair[:] = "given", None  # or an image could be a ghost that the field lacks
    planes = grid.procs is not None and rng.random() < 0.3
    options = {
        "stencil": rng.choice(["box", "box", "star"]),
        "schedule": "planes" if planes else "all",
        "transport": rng.choice(TRANSPORTS),
    }
    return u, rules, options


def rules_on_random_partitions(seeds):
    from padding import Padded

    import pgashalo as ph

    for seed in range(*seeds):
        rng = np.random.default_rng(seed)
        u, rules, options = random_case(rng)
        halo = ph.Halo(u, boundary=rules, **options)
        for width in (None, min(1, max(map(max, u.halo)))):
            widths = None if width is None else [(width, width)] * len(u.halo)
            truth = Padded(u, rules, seed, options["stencil"], widths)
            for block in u.blocks:
                block.data[...] = truth.block(block)[0]
            halo.exchange(width=width)
            for block in u.blocks:
                assert np.array_equal(block.data, truth.block(block)[1]), (seed, width, rules)
            for rule in {id(r): r for pair in rules for r in pair}.values():
                if getattr(getattr(rule, "value", 0), "ndim", 0):
                    rule.value[...] += 1  # it is read at each exchange
        u.grid.close()


def dot_product_test(halo, u, blocks, seed, **narrower):
    """<E x, y> = <x, Eᵀ y>, over all elements of all arrays."""
    import pgashalo as ph

    comm = ph.world()
    rng = np.random.default_rng([seed, comm.rank])
    x, y = ([rng.integers(-9, 9, data.shape) for data in blocks] for _ in "xy")
    products = []
    for apply, given, other in ((halo.exchange, x, y), (halo.adjoint, y, x)):
        for data, values in zip(blocks, given, strict=True):
            data[...] = values
        apply(**narrower)
        products.append(sum(comm.allgather(sum(map(np.vdot, blocks, other)))))
    assert products[0] == products[1], (seed, u)


def adjoints(seeds):
    import pgashalo as ph

    for seed in range(*seeds):
        u, rules, options = random_case(np.random.default_rng(seed), linear=True)
        halo = ph.Halo(u, boundary=rules, **options)
        narrower = {"axes": (0,)} if seed % 3 == 0 else {}
        dot_product_test(halo, u, [block.data for block in u.blocks], seed, **narrower)
        u.grid.close()
    u = ph.Grid((5, 4), (True, False)).field(1, components=2)
    for options in (
        {"shifts": [(1, 0), (-1, 1)]},
        {"components": {(1, 0): [0], (0, -1): [1]}, "boundary": ph.Dirichlet()},
    ):
        dot_product_test(ph.Halo(u, **options), u, [u.data], 0)
    comm = ph.world()
    ids = np.arange(6 * comm.size)
    rows = ph.Mesh(ids[comm.rank :: comm.size], [0, 5, 5, 2]).field(components=2)
    dot_product_test(ph.Halo(rows), rows, [rows.data], 0)


def the_two_traps():
    import pgashalo as ph

    whole = np.arange(35.0).reshape(7, 5)
    cuts = [[0, 1, 6, 7], [0, 5]]  # the middle block is at no wall, but has ghosts beyond both
    grid = ph.Grid((7, 5), partition=ph.Partition.from_cuts(cuts))
    a = np.pad(whole[grid.slices], 2)
    rows = slice(grid.slices[0].start, grid.slices[0].stop + 4)
    grid.exchange(a, boundary="symmetric")
    assert np.array_equal(a, np.pad(whole, 2, "symmetric")[rows])

    a = np.pad(whole[grid.slices], 2)
    a[2:-2, :2] = -whole[grid.slices][:, :2]  # as a code that sends whole rows leaves its walls
    grid.exchange(a, boundary=(None, ("given", None)))
    assert np.array_equal(a[:, :2], np.pad(-whole[:, :2], ((2, 2), (0, 0)))[rows])


def refusals():
    import pgashalo as ph

    grid = ph.Grid((6, 4))
    u, whole, flags = grid.field(1), grid.field(1, dtype="i4"), grid.field(1, dtype=bool)
    for message, field, boundary in [
        ("Periodic axes are set on the Grid", u, "wrap"),
        ("an entry for each of 2 axes", u, ("edge",) * 3),
        (r"global face has shape \(4,\)", u, ph.Dirichlet(np.zeros(6))),
        (r"cannot hold Neumann\(0.5\)", whole, ph.Neumann(0.5)),
        ("cannot hold Constant", u, ph.Constant(1j)),
        ("not defined for", flags, ph.Dirichlet(1)),
        ("disagree on boundary", u, "edge" if grid.comm.rank else "reflect"),
        ("not one of the halo's fields", u, {whole: "edge"}),
    ]:
        with pytest.raises(ph.Error, match=message):
            ph.Halo(field, boundary=boundary)
    with pytest.raises(ph.Error, match="a number or an array"):
        ph.Constant("1")

    ph.Halo(u, flags, boundary={u: ph.Constant(np.nan), flags: ph.Constant(True)}).exchange()
    assert np.array_equal(np.isnan(u.data), flags.data) and flags.data.any()
    u.data[...] = 1
    ph.Halo(u, boundary="edge").accumulate()  # which ignores the rule
    assert u.sum() == 24 + 2 * 4 * (grid.comm.size - 1)


def quick():
    rules_on_random_partitions((0, 25))
    adjoints((100, 112))
    the_two_traps()
    refusals()


def many():
    rules_on_random_partitions((1000, 1400))
    adjoints((2000, 2200))


@pytest.mark.kernels
def test_boundaries():
    on_ranks(3, quick)


@pytest.mark.thorough
@pytest.mark.parametrize("ranks", [1, 4])
def test_many_random_cases(ranks):
    on_ranks(ranks, many, timeout=500)
