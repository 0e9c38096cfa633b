"""Every ghost cell against numpy.pad, on each transport and many rank counts."""

import itertools
import random
from unittest import mock

import numpy as np
import pytest
from launch import TRANSPORTS, on_ranks

RECORD = np.dtype([("id", "i4"), ("x", "f8", (3,)), ("flag", "?")])
PADDED_RECORD = np.dtype([("flag", "u1"), ("x", "f8")], align=True)
DTYPES = [
    "f8",
    "f8",
    "f4",
    "f2",
    "g",
    "c16",
    "c8",
    "?",
    "u1",
    "i2",
    "i4",
    "u8",
    RECORD,
    PADDED_RECORD,
]
D3Q19 = [c for c in itertools.product((-1, 0, 1), repeat=3) if sum(map(abs, c)) < 3]


def each_dimension(transports, dimensions):
    from oracle import check_halo

    import pgashalo as ph

    shapes = {1: (59,), 2: (13, 17), 3: (7, 10, 26), 4: (4, 5, 3, 7)}
    for ndim in dimensions:
        periodic = [True, True, True, False][-ndim:] if ndim != 3 else True
        with ph.Grid(shapes[ndim], periodic=True if ndim == 1 else periodic) as grid:
            u = grid.field(halo=1)
            v = grid.wrap(np.zeros([n + 4 for n in grid.local_shape], "i4"), halo=2)
            for transport in transports:
                paths = check_halo(u, v, transport=transport) - {"local"}
                allowed = {"shm": {"direct", "staged", "direct+staged"}}.get(transport, {transport})
                assert transport == "auto" or paths <= allowed, paths
                assert bool(paths) == (grid.comm.size > 1)
            whole = np.random.default_rng(1).random(grid.shape)
            u.scatter(whole if grid.comm.rank == 0 else None)
            assert np.array_equal(u.interior, whole[u.slices])
            gathered = u.gather()
            assert np.array_equal(gathered, whole) if grid.comm.rank == 0 else gathered is None


@pytest.mark.parametrize(
    "ranks",
    [1, 2, 3, pytest.param(4, marks=pytest.mark.slow), pytest.param(8, marks=pytest.mark.thorough)],
)
def test_one_to_four_dimensions(ranks):
    on_ranks(ranks, each_dimension, TRANSPORTS, [1, 2, 3, 4])


@pytest.mark.slow
def test_27_ranks():
    on_ranks(27, twenty_six_neighbours, timeout=300)


def twenty_six_neighbours():
    from oracle import check_halo

    import pgashalo as ph

    with ph.Grid((10, 11, 19), periodic=True, procs=(3, 3, 3)) as grid:
        u = grid.field(halo=1, components=2)
        assert len(ph.Halo(u).links) == 26
        for transport in TRANSPORTS:
            check_halo(u, transport=transport)
    each_dimension(TRANSPORTS, [1, 2, 4])


def mixed_links():
    from oracle import check_halo

    import pgashalo as ph

    each_dimension(["auto", "rma", "p2p"], [1, 3])
    u = ph.Grid((16, 12, 80), periodic=True, procs=(4, 1, 1)).field(halo=1)
    paths = check_halo(u)
    assert "direct" in paths and len(paths & {"rma", "p2p"}) == 1, paths
    assert len({frozenset(p) for p in u.grid.comm.allgather(paths)}) == 1
    with pytest.raises(ph.Error, match="cannot reach rank"):
        ph.Halo(u, transport="shm")
    with mock.patch("pgashalo.transport.choice._fastest", return_value="eager"):
        long = ph.Grid((8, 20_011), periodic=True, procs=(4, 1))
        check_halo(long.field(halo=((1, 2), 1)), long.field(halo=((0, 1), 0), dtype="u1"))
    random_cases(range(500, 506), ["auto", "rma"])


@pytest.mark.slow
def test_two_hosts():
    on_ranks(4, mixed_links, two_hosts=True)


def random_partition(draw, shape, ranks):
    """Boxes from random bisections, dealt to random ranks."""
    import pgashalo as ph

    boxes = [((0,) * len(shape), shape)]
    for _ in range(draw.randrange(7)):
        lo, hi = boxes.pop(draw.randrange(len(boxes)))
        axis = draw.randrange(len(shape))
        cut = draw.randint(lo[axis], hi[axis])
        boxes.append((lo, (*hi[:axis], cut, *hi[axis + 1 :])))
        boxes.append(((*lo[:axis], cut, *lo[axis + 1 :]), hi))
    return ph.Partition(shape, boxes, [draw.randrange(ranks) for _ in boxes])


def awkward_array(kind, shape, dtype):
    """An array of `shape` whose strides are anything but C's."""
    if kind == "fortran":
        return np.zeros(shape, dtype, order="F")
    if kind == "member":
        return np.zeros((*shape, 3), dtype)[..., 1]
    if kind == "reversed":
        return np.zeros(shape, dtype)[::-1]
    if kind == "every other":
        return np.zeros((*shape[:-1], 2 * shape[-1]), dtype)[..., ::2]
    return np.zeros(shape, dtype)


def random_field(draw, grid, components, least_width):
    ndim = len(grid.shape)
    options = {
        "halo": [
            [max(least_width, draw.choice([0, 1, 1, 2, 5 - ndim])) for _ in "lh"]
            for _ in grid.shape
        ],
        "components": components or draw.choice([None, None, 1, 3]),
        "component_axis": draw.randint(-ndim - 1, ndim),
        "staggered": [not least_width and draw.random() < 0.25 for _ in grid.shape],
    }
    dtype = np.dtype(draw.choice(DTYPES))
    aligned = draw.random() < 0.2 and not dtype.names
    field = grid.field(dtype=dtype, align=64 if aligned else None, padding=int(aligned), **options)
    kind = draw.choice(["shared"] * 4 + ["c", "fortran", "member", "reversed", "every other"])
    if kind == "shared":
        return field
    shapes = [block.data.shape for block in field.blocks] or [field.data.shape]
    return grid.wrap([awkward_array(kind, shape, dtype) for shape in shapes], **options)


def random_case(seed, transports):
    from oracle import check_halo, random_array

    import pgashalo as ph
    from pgashalo.transport import shm

    shm.DIRECT_RUN = (0, 40, 320)[seed % 3]  # these small arrays must take both paths
    draw, ranks = random.Random(seed), ph.world().size
    ndim = draw.choice([1, 2, 2, 3, 3, 4])
    shape = tuple(draw.choice([1, 2, 3, 4, 5, 7, 36 // ndim]) for _ in range(ndim))
    division = draw.choice(
        [
            {},
            {"procs": draw.sample([ranks] + [1] * (ndim - 1), ndim)},
            {"blocks": [draw.choice([1, 1, 2]) for _ in shape]},
            {"partition": random_partition(draw, shape, ranks)},
        ]
    )
    options = {"stencil": draw.choice(["box", "box", "star"]), "transport": draw.choice(transports)}
    variant = draw.choice(["all", "all", "planes", "components", "shifts"])
    if variant == "planes" and "partition" not in division:
        options["schedule"] = "planes"
    if variant == "components":
        directions = itertools.product((-1, 0, 1), repeat=ndim)
        options["components"] = {d: draw.sample(range(5), draw.randrange(6)) for d in directions}
    if variant == "shifts":
        options["shifts"] = [[draw.randint(-1, 1) for _ in shape] for _ in range(5)]
    components = 5 if variant in ("components", "shifts") else None

    with ph.Grid(shape, [draw.random() < 0.6 for _ in shape], **division) as grid:
        count = draw.choice([1, 1, 2, 3])
        fields = [
            random_field(draw, grid, components, int(variant == "shifts")) for _ in range(count)
        ]
        kinds = {field.dtype.kind for field in fields}
        ops = [] if "V" in kinds else ["sum"] if "c" in kinds else ["sum", "min", "max"]
        if any(field.dtype == "f2" for field in fields):
            ops = ops[1:]  # sums of many ghosts would be rounded
        check_halo(*fields, seed=seed, ops=ops + ["replace"] * (variant == "shifts"), **options)

        field, root = fields[0], draw.randrange(ranks)
        whole = random_array(np.random.default_rng(seed), field.shape, field.dtype)
        axes = [a for a in range(whole.ndim) if a != field.component_axis]
        for axis, staggered, periodic in zip(axes, field.staggered, grid.periodic, strict=True):
            if staggered and periodic:
                np.moveaxis(whole, axis, 0)[-1] = np.moveaxis(whole, axis, 0)[0]
        field.scatter(whole, root)
        assert all(np.array_equal(block.interior, whole[block.slices]) for block in field.blocks)
        gathered = field.gather(root)
        assert np.array_equal(gathered, whole) if grid.comm.rank == root else gathered is None


def random_cases(seeds, transports):
    for seed in seeds:
        try:
            random_case(seed, transports)
        except Exception as error:
            error.add_note(f"in random case {seed}")
            raise


@pytest.mark.parametrize(
    ("ranks", "cases"),
    [
        (1, 40),
        pytest.param(2, 25, marks=pytest.mark.kernels),
        (3, 8),
        pytest.param(2, 80, marks=pytest.mark.thorough),
        pytest.param(4, 25, marks=pytest.mark.slow),
        pytest.param(4, 150, marks=pytest.mark.thorough),
        pytest.param(6, 40, marks=pytest.mark.thorough),
    ],
)
def test_random_cases(ranks, cases):
    on_ranks(ranks, random_cases, range(1000 * ranks, 1000 * ranks + cases), ["shm", *TRANSPORTS])


def corner_cases():
    from oracle import check_halo

    import pgashalo as ph

    for transport in TRANSPORTS:
        # Blocks one cell thick, a rank with none, and a halo that goes twice round the axis.
        with ph.Grid((3, 5), periodic=(True, False), procs=(4, 1)) as grid:
            u = grid.field(halo=(7, 1))
            empty = grid.comm.rank == 3
            assert grid.local_shape == (0 if empty else 1, 5)
            assert u.data.shape == (grid.local_shape[0] + 14, 7) and len(u.blocks) == (not empty)
            check_halo(u, transport=transport)
            check_halo(u, transport=transport, schedule="planes")
        with ph.Grid((6, 8, 10), periodic=(True, False, True), procs=(2, 2, 1)) as grid:
            f = grid.field(halo=1, components=19, align=64)
            assert f.interior.ctypes.data % 64 == 0 and f.data.strides[-2] % 64 == 0
            check_halo(f, transport=transport, shifts=D3Q19, ops=["replace", "sum"])

    # Only the populations that cross travel: five a face, each over its part of the face.
    f = ph.Grid((8, 6, 6), periodic=(True, False, False), procs=(4, 1, 1)).field(1, components=19)
    assert {link.bytes_sent for link in ph.Halo(f, shifts=D3Q19).links} == {8 * (36 + 4 * 30)}

    # Plane by plane takes six transfers, and all at once one for each neighbour.
    grid = ph.Grid((8, 8, 8), periodic=True, procs=(4, 1, 1))
    halo = ph.Halo(grid.field(1), grid.field(2, dtype="u1"), grid.field(1, components=3))
    assert sorted(link.rank for link in halo.links) == sorted(
        (grid.comm.rank + d) % 4 for d in (-1, 0, 1)
    )

    # Records with gaps: what lies in the gaps belongs to someone else.
    table = np.zeros([n + 2 for n in grid.local_shape], [("a", "f4"), ("b", "i8"), ("c", "u1")])
    table["b"] = grid.comm.rank
    check_halo(grid.wrap(table[["a", "c"]], halo=1), ops=())
    assert (table["b"] == grid.comm.rank).all()


def test_corner_cases():
    on_ranks(4, corner_cases)


def repeatable_sums():
    import pgashalo as ph

    grid = ph.Grid((6, 6, 6), periodic=True)
    u = grid.field(halo=3)
    rng = np.random.default_rng(grid.comm.rank)
    noise = rng.standard_normal(u.data.shape) * 10.0 ** rng.integers(-8, 8, u.data.shape)
    results = set()
    for transport, schedule in itertools.product(TRANSPORTS, ["all", "planes"]):
        halo = ph.Halo(u, transport=transport, schedule=schedule)
        for _ in range(8):
            u.data[...] = noise
            halo.start_accumulate()
            halo.wait()
            results.add(u.data.tobytes())
    assert len(results) == 1 and noise.tobytes() not in results


def test_sums_repeat_bit_for_bit_whatever_arrives_first():
    on_ranks(4, repeatable_sums, env={"PGASHALO_JITTER": "500e-6"})


def adoption():
    from mpi4py import MPI
    from oracle import check_halo

    import pgashalo as ph

    cart = MPI.COMM_WORLD.Create_cart((2, 2), periods=(True, False), reorder=True)
    rows, columns = (3, 6)[cart.coords[0]], (5, 2)[cart.coords[1]]
    grid = ph.Grid.from_cart(cart, (rows, columns))
    assert (grid.shape, grid.periodic, grid.procs) == ((9, 7), (True, False), (2, 2))
    assert grid.local_shape == (rows, columns) and grid.coords == tuple(cart.coords)
    array = np.zeros((rows + 2, columns + 2, 4), order="F")
    u = grid.wrap(array, halo=1, component_axis=-1)
    assert np.shares_memory(u.data, array) and u.shape == (9, 7, 4)
    check_halo(u)
    with pytest.raises(ph.Error, match="same rows"):
        ph.Grid.from_cart(cart, (rows + (cart.rank == 3), columns))
    assert ph.Grid((8, 8), procs=(2, 2)).coords == tuple(MPI.COMM_WORLD.Create_cart((2, 2)).coords)
    assert ph.Grid((8, 8), comm=MPI.COMM_WORLD.Create_cart((1, 4))).procs == (1, 4)

    for depth in (None, 2, 9):
        inner, boundary = u.regions(depth)
        u.data[...] = 0
        for region in (inner, *boundary):
            u.data[region] += 1
        assert (u.interior == 1).all() and u.data.sum() == u.interior.size
    assert u.data[u.regions()[0]].shape == (rows - 2, columns - 2, 4)


def test_a_program_keeps_its_own_decomposition():
    on_ranks(4, adoption)


def long_face(transport):
    import pgashalo as ph

    length, rank = 2**31 + 4099, ph.world().rank
    grid = ph.Grid((2, length), procs=(2, 1))
    # Untouched pages of a wrapped array cost nothing, which keeps this within 24 GiB.
    u = grid.wrap(np.zeros((2, length), "u1"), halo=((1, 0), (0, 0)))
    marks = np.array([0, 1, 2**30, 2**31 - 1, 2**31, length - 1])
    halo = ph.Halo(u, transport=transport)
    for step in (1, 2):
        u.interior[0, marks] = step + np.arange(6) + 10 * rank
        halo.exchange()
        if rank == 1:
            assert list(u.data[0, marks]) == list(step + np.arange(6))
            assert np.count_nonzero(u.data[0]) == 6


@pytest.mark.slow
@pytest.mark.parametrize("transport", TRANSPORTS)
def test_a_face_of_more_than_2_gib(transport):
    with open("/proc/meminfo") as file:
        free = next(int(line.split()[1]) for line in file if line.startswith("MemAvailable"))
    if free < 10 << 20:
        pytest.skip("needs 10 GiB of memory")
    on_ranks(2, long_face, transport, timeout=300)
