"""Recognising stencils, and mapping them and irregular graphs."""

import itertools
import runpy
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from launch import require

from pgashalo import Error
from pgashalo.placement import Graph, Machine, Stencil, place, recognise, traffic
from pgashalo.placement.arrangement import arrange

slow = pytest.mark.slow


@pytest.fixture(scope="module")
def meshes():
    return runpy.run_path(str(Path(__file__).with_name("meshes.py")))


def shuffled(graph):
    return graph.renumbered(np.random.default_rng(0).permutation(graph.tasks))


def spec(kind, dims):
    return f"{kind}:{'x'.join(map(str, dims))}"


def hops_per_byte(graph, kind, dims, slots=1, **options):
    """Map, and count the hops from the coordinates alone."""
    machine = Machine(spec(kind, dims), ranks_per_node=slots)
    result = place(graph, machine, **options)
    assert len(set(result.ranks)) == graph.tasks
    coords = np.transpose(np.unravel_index(result.ranks // slots, dims))
    apart = abs(coords[graph.sources] - coords[graph.targets])
    hops = (np.minimum(apart, dims - apart) if kind == "torus" else apart).sum(axis=1)
    assert result.after.hop_bytes == pytest.approx(hops @ graph.bytes)
    return hops @ graph.bytes / graph.bytes.sum()


def offsets_graph(shape, periodic, reach, order, weighted):
    """Tasks that talk to all within `reach` on each axis, along at most `order` axes at once."""
    coords, edges = np.indices(shape).reshape(len(shape), -1), []
    for offset in itertools.product(range(-reach, reach + 1), repeat=len(shape)):
        if 0 < np.count_nonzero(offset) <= order:
            there = coords.T + offset
            inside = np.flatnonzero((periodic | ((there >= 0) & (there < shape))).all(axis=1))
            size = 10.0 ** -np.abs(offset).sum() if weighted else 1
            targets = np.ravel_multi_index(there[inside].T, shape, mode="wrap")
            edges.append([inside, targets, np.full(len(inside), size)])
    return Graph(coords.shape[1], *map(np.concatenate, zip(*edges, strict=True)))


@pytest.mark.parametrize(
    ("shape", "periodic", "reach", "order", "weighted"),
    [
        ((9,), [True], 1, 1, False),
        ((5, 7), [False, False], 1, 1, False),
        ((4, 8), [True, True], 1, 1, False),
        ((4, 4, 4), [True] * 3, 1, 1, False),
        ((3, 5, 6), [True, False, True], 1, 1, False),
        ((2, 3, 5), [False] * 3, 1, 1, False),
        ((6, 5), [False, True], 1, 2, False),  # 9 points
        ((5, 6, 7), [True] * 3, 1, 2, False),  # 19 points
        ((5, 6, 7), [False] * 3, 1, 2, True),
        ((4, 5, 6), [False, True, False], 1, 3, False),  # 27 points
        ((3, 3, 2), [True, True, False], 1, 3, True),
        ((9, 10), [True, True], 2, 1, False),  # a wide star
    ],
)
def test_shuffled_stencils_are_recognised(shape, periodic, reach, order, weighted):
    found = recognise(shuffled(offsets_graph(shape, np.array(periodic), reach, order, weighted)))
    assert isinstance(found, Stencil)
    assert sorted(zip(found.shape, found.periodic, strict=True)) == sorted(
        zip(shape, periodic, strict=True)
    )
    faces = shuffled(Graph.stencil(shape, periodic))
    apart = abs(found.coords[faces.sources] - found.coords[faces.targets])
    assert (np.minimum(apart, found.shape - apart).sum(axis=1) == 1).all()


@pytest.mark.kernels
def test_light_messages_do_not_hide_a_stencil():
    grid, tasks = Graph.stencil((6, 7), bytes=(4000, 900)), np.arange(42)
    sizes = np.r_[grid.bytes * np.linspace(0.9, 1.1, len(grid.bytes)), np.full(42, 8)]
    graph = Graph(42, np.r_[grid.sources, tasks], np.r_[grid.targets, tasks * 0], sizes)
    assert sorted(recognise(shuffled(graph)).shape) == [6, 7]


def test_other_graphs_are_not_stencils(meshes):
    grid, task = Graph.stencil((6, 6), periodic=False), np.arange(36)
    twisted = Graph(36, np.r_[task, task], np.r_[(task + 1) % 36, (task + 6) % 36])
    torn = Graph(36, *(x[grid.sources + grid.targets != 29] for x in (grid.sources, grid.targets)))
    apart = Graph(
        72, np.r_[grid.sources, grid.sources + 36], np.r_[grid.targets, grid.targets + 36]
    )
    for graph in (twisted, torn, apart, meshes["mesh_graph"](60, 2), Graph(3, [], [])):
        assert recognise(graph) is None


@pytest.mark.parametrize(
    "shape", [(16, 8, 4), (4, 4, 4), (2, 3, 5), (2, 2, 4), (7, 12), (1, 6, 3), (2, 4, 3, 5)]
)
def test_one_hop_on_a_torus_of_any_axis_order(shape):
    graph = Graph.stencil(shape, bytes=np.arange(len(shape)) + 1)
    for dims in list(itertools.permutations(shape))[:6]:
        assert hops_per_byte(graph, "torus", dims) == 1
        assert hops_per_byte(shuffled(graph), "torus", dims) == 1


@pytest.mark.parametrize("shape", [(8, 8, 8), (5, 9), (3, 4, 7), (12,)])
def test_on_a_mesh_no_message_goes_over_two_hops(shape):
    graph, machine = shuffled(Graph.stencil(shape)), Machine(spec("mesh", shape))
    assert hops_per_byte(graph, "mesh", shape) < 2
    ranks = place(graph, machine, "stencil", effort=0).ranks
    assert machine.hops(ranks[graph.sources], ranks[graph.targets]).max() <= 2
    assert hops_per_byte(shuffled(Graph.stencil(shape, False)), "mesh", shape[::-1]) == 1


@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((64, 64), (16, 16, 16)),
        ((8, 8), (4, 4, 4)),
        ((32, 16), (8, 8, 8)),
        ((27, 27), (9, 9, 9)),
        ((12, 20), (6, 4, 10)),
        ((10, 21), (5, 6, 7)),
    ],
)
def test_a_plane_folds_onto_a_torus(shape, dims):
    assert hops_per_byte(shuffled(Graph.stencil(shape)), "torus", dims, effort=0) <= 1.25


def test_nodes_get_bricks():
    graph = shuffled(Graph.stencil((8, 8, 8)))
    assert hops_per_byte(graph, "torus", (4, 4, 4), slots=8) == 0.5
    # Half the faces of a 2³ brick are outside it, and a quarter of those of a switch's 4³.
    for cyclic in (False, True):
        after = place(graph, Machine("fattree:8x8", ranks_per_node=8, cyclic=cyclic)).after
        assert (after.off_node_bytes / after.bytes, after.hops_per_byte) == (0.5, 1.5)


def test_an_allocation_may_straddle_the_end_of_a_torus():
    nodes = list(itertools.product([6, 7, 0, 1], range(8), [7, 0]))
    graph = shuffled(Graph.stencil((2, 4, 8), (False, False, True)))
    assert place(graph, Machine("torus:8x8x8", nodes=nodes)).after.hops_per_byte == 1


@pytest.mark.kernels
def test_never_worse_than_the_launch_order():
    rng = np.random.default_rng(1)
    for _ in range(24):
        network = rng.choice(["torus:4x3x2", "mesh:6x4", "fattree:2x3x4", "torus:8x3m", "flat:24"])
        nodes = rng.permutation(24)[: rng.integers(1, 25)]
        slots, cyclic = rng.integers(1, 4, len(nodes)), rng.random() < 0.5
        machine = Machine(str(network), nodes=nodes, ranks_per_node=slots, cyclic=cyclic)
        tasks = int(rng.integers(1, machine.ranks + 1))
        edges = rng.integers(0, 3 * tasks)
        graph = Graph(tasks, *rng.integers(0, tasks, (2, edges)), rng.lognormal(0, 2, edges))
        if rng.random() < 0.4:
            graph = Graph.stencil((max(tasks // 3, 1), min(tasks, 3)), bool(tasks % 2))
        for method in ("greedy", "bisection", "exchange", "auto"):
            result = place(graph, machine, method, effort=0.03)
            assert len(set(result.ranks)) == graph.tasks
            assert result.after == traffic(graph, machine, result.ranks)
            assert method in ("greedy", "bisection") or (
                result.after.hop_bytes <= result.before.hop_bytes
            )
        assert (place(graph, machine, effort=0.03).ranks == result.ranks).all()


def test_small_graphs_reach_the_optimum():
    rng = np.random.default_rng(2)
    orders = np.array(list(itertools.permutations(range(7))))
    for network in ("mesh:7", "torus:7"):
        graph, machine = Graph(7, *rng.integers(0, 7, (2, 14)), rng.random(14)), Machine(network)
        costs = machine.hops(orders[:, graph.sources], orders[:, graph.targets]) @ graph.bytes
        assert place(graph, machine).after.hop_bytes == pytest.approx(costs.min())


@pytest.mark.parametrize("method", ["greedy", "bisection"])
@pytest.mark.kernels
def test_each_method_and_the_exchanges_after_it_help(meshes, method):
    graph = meshes["mesh_graph"](512, 2)
    random = traffic(graph, Machine("torus:8x8x8")).hops_per_byte
    alone = hops_per_byte(graph, "torus", (8, 8, 8), method=method, effort=0)
    assert alone < random / 2
    assert hops_per_byte(graph, "torus", (8, 8, 8), method=method) < 0.95 * alone


@pytest.mark.parametrize("ndim", [2, pytest.param(3, marks=slow)])
def test_irregular_meshes_need_a_third_of_random(meshes, ndim):
    graph = meshes["mesh_graph"](4096, ndim)
    random = traffic(graph, Machine("torus:16x16x16"), np.random.default_rng(0).permutation(4096))
    assert hops_per_byte(graph, "torus", (16, 16, 16), effort=0.1) <= random.hops_per_byte / 3


@slow
def test_no_worse_than_scotch(meshes):
    require(meshes["SCOTCH"], "Scotch's gmap is not installed")
    graph = meshes["mesh_graph"](4096, 2, seed=1)
    for network, slots, target in meshes["MACHINES"][2:3]:
        machine = Machine(network, ranks_per_node=slots)
        theirs = meshes["scotch_traffic"](graph, machine, target)
        assert theirs.hop_bytes < traffic(graph, machine).hop_bytes / 3
        assert place(graph, machine).after.hop_bytes <= theirs.hop_bytes


@slow
def test_32768_tasks_in_linear_memory():
    peaks = []
    for n in (16, 32):
        graph = shuffled(Graph.stencil((n, n, n)))
        tracemalloc.start()
        assert hops_per_byte(graph, "torus", (n, n, n)) == 1
        peaks.append(tracemalloc.get_traced_memory()[1] / n**3)
        tracemalloc.stop()
    assert peaks[1] < min(1.2 * peaks[0], 4000)


@pytest.mark.parametrize("cyclic", [False, True])
def test_a_grid_gives_each_node_a_brick(cyclic):
    machine = Machine("flat:8", ranks_per_node=8, cyclic=cyclic)
    ranks = arrange((64, 64, 64), (4, 4, 4), [False] * 3, machine)
    assert sorted(ranks) == list(range(64))
    assert (machine.node_of[ranks].reshape((2,) * 6).std(axis=(1, 3, 5)) == 0).all()


def test_a_grid_keeps_a_good_order_and_copes_with_uneven_nodes():
    assert arrange((8, 8), (2, 2), [True] * 2, Machine("flat:2", ranks_per_node=2)) is None
    machine = Machine("flat:3", ranks_per_node=[8, 4, 4], cyclic=True)
    ranks = arrange((8, 8), (4, 4), [False] * 2, machine)
    assert traffic(Graph.stencil((4, 4), False), machine, ranks).off_node_bytes == 2 * 6


def test_impossible_requests_are_refused():
    graph = Graph(5, [0, 0, 0], [1, 2, 3])
    with pytest.raises(Error, match=r"5 tasks do not fit .* 2 ranks per node"):
        place(graph, Machine("torus:2x2"))
    with pytest.raises(Error, match="not a stencil"):
        place(graph, Machine("torus:5"), "stencil")
    with pytest.raises(Error, match="unknown method"):
        place(graph, Machine("torus:5"), "magic")
