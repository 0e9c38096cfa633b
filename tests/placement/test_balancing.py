"""The balancers, on simulated ranks."""

import itertools

import numpy as np
import pytest

from pgashalo import Error
from pgashalo.placement import Balancer, Graph, Machine, imbalance

STRATEGIES = ["central", "diffusion", "hierarchical"]
each_strategy = pytest.mark.parametrize("strategy", STRATEGIES)


def hot_spot(side=32, tile=4):
    """Blocks in a square, `tile`² to a rank, with a costly patch off the centre."""
    x, y = np.indices((side, side)).reshape(2, -1)
    loads = 1e-3 * (1 + 6 * np.exp(-((x - side / 4) ** 2 + (y - side / 3) ** 2) / side))
    return loads, x // tile * (side // tile) + y // tile, Graph.stencil((side, side), False, 1e4)


def max_to_mean(loads, owners, ranks):
    totals = [loads[owners == rank].sum() for rank in range(ranks)]
    return max(totals) * ranks / loads.sum()


@each_strategy
@pytest.mark.kernels
def test_64_ranks_come_under_1_1(strategy):
    loads, owners, graph = hot_spot()
    machine = Machine("torus:4x2", ranks_per_node=8)
    balancer = Balancer(loads, owners, 64, graph=graph, sizes=1e5, machine=machine)
    before, after = balancer.assess(owners), balancer.balance(strategy)
    assert before.imbalance > 3
    assert after.imbalance == pytest.approx(max_to_mean(loads, after.owners, 64))
    assert after.imbalance < 1.1
    assert after.moved_bytes == 1e5 * (after.owners != owners).sum()
    scattered = balancer.assess(np.random.default_rng(0).permutation(after.owners))
    assert after.cut_bytes < 0.55 * scattered.cut_bytes
    assert after.hop_bytes < 0.5 * scattered.hop_bytes


@each_strategy
@pytest.mark.parametrize("case", ["heavy tail", "one rank", "shrink", "grow", "chain", "few"])
@pytest.mark.parametrize("seed", [0, pytest.param(1, marks=pytest.mark.thorough)])
def test_awkward_loads(strategy, case, seed):
    rng = np.random.default_rng(seed)
    blocks = 256 if case == "few" else 512
    loads, owners, graph = rng.uniform(1, 3, blocks), np.arange(blocks) * 64 // blocks, None
    if case == "heavy tail":
        loads = rng.lognormal(0, 1, blocks).clip(max=10)
    elif case == "one rank":
        owners[:] = 5
    elif case in ("shrink", "grow"):
        owners = np.arange(blocks) * (100 if case == "shrink" else 20) // blocks
        graph = Graph.stencil((8, 8, 8))
    else:
        loads *= np.linspace(1, 3, blocks)
        graph = Graph.stencil((blocks,), periodic=False)
    machine = Machine("flat:5", ranks_per_node=[16, 16, 16, 12, 4])
    result = Balancer(loads, owners, 64, graph=graph, machine=machine).balance(strategy)
    assert max_to_mean(loads, result.owners, 64) < 1.1


@each_strategy
@pytest.mark.parametrize(
    "case", [pytest.param("half solid", marks=pytest.mark.thorough), "costly corner"]
)
def test_few_blocks_of_two_weights(strategy, case):
    # Evening these out takes trades of one heavy block for several light ones, also between nodes.
    x, y = np.indices((16, 16)).reshape(2, -1)
    loads = np.where(x < 8, 1, 0.1) if case == "half solid" else np.where(np.hypot(x, y) < 8, 4, 1)
    model = {
        "graph": Graph.stencil((16, 16), False),
        "machine": Machine("flat:8", ranks_per_node=8),
    }
    result = Balancer(loads, x // 2 * 8 + y // 2, 64, **model).balance(strategy)
    assert max_to_mean(loads, result.owners, 64) < 1.1


@each_strategy
def test_a_balanced_job_and_a_dear_move_are_left_alone(strategy):
    loads, owners, graph = hot_spot(8, 2)
    machine = Machine("flat:4", ranks_per_node=4)
    for options in ({"loads": 1.0, "sizes": 1e6}, {"loads": loads, "sizes": 1e12}):
        balancer = Balancer(owners=owners, ranks=16, graph=graph, machine=machine, **options)
        assert balancer.balance(strategy).moved_bytes == 0


@each_strategy
def test_the_block_that_moves_is_the_cheap_one(strategy):
    owners = [0, 0, 0, 1]
    small = Balancer(1.0, owners, 2, sizes=[9e3, 1e3, 9e3, 9e3]).balance(strategy)
    assert small.owners.tolist() == [0, 1, 0, 1]
    talkative = Balancer(1.0, owners, 2, graph=Graph(4, [0, 1], [3, 2], 1e3)).balance(strategy)
    assert talkative.owners[0] == talkative.owners[3] != talkative.owners[1] == talkative.owners[2]


def test_hop_bytes_decide_between_equal_ranks():
    # Block 1 must leave rank 0 but talks to block 0 there; rank 3 is next door on the ring.
    machine = Machine("torus:8").with_ranks([0, 4, 3, 7])
    graph = Graph(2, [0], [1], 1e3)
    result = Balancer(1.0, [0, 0], 4, graph=graph, sizes=1, machine=machine).balance()
    assert sorted(result.owners) == [0, 3]
    assert result.hop_bytes == 1e3


def test_hierarchical_keeps_blocks_on_balanced_nodes():
    owners = np.repeat([0, 4], 16)
    machine = Machine("flat:2", ranks_per_node=4)
    result = Balancer(1.0, owners, 8, sizes=1, machine=machine).balance("hierarchical")
    assert result.imbalance == 1
    assert (result.owners // 4 == owners // 4).all()


def test_diffusion_hands_blocks_along_a_chain():
    owners = np.repeat(range(4), [14, 10, 10, 6])
    graph = Graph.stencil((40,), periodic=False)
    result = Balancer(1.0, owners, 4, graph=graph).balance("diffusion")
    assert result.owners.tolist() == np.repeat(range(4), 10).tolist()


def test_degenerate_jobs():
    for strategy, loads in itertools.product(STRATEGIES, ([0, 0, 0], [9, 1, 1], [1, 1, 1])):
        assert Balancer(loads, [0, 1, 2], 1).balance(strategy).owners.tolist() == [0, 0, 0]
        assert Balancer(loads, [0, 0, 0], 7).balance(strategy).loads.max() == max(loads)
    assert imbalance([0, 0]) == 1
    assert imbalance([3, 1]) == 1.5


def test_the_graph_of_boxes_counts_ghost_cells():
    boxes = [((0, 0), (2, 5)), ((2, 0), (7, 1)), ((2, 1), (7, 5)), ((3, 3), (3, 3))]
    owner = np.empty((7, 5), int)
    for k, (lo, hi) in enumerate(boxes):
        owner[lo[0] : hi[0], lo[1] : hi[1]] = k
    padded = np.pad(np.pad(owner, [(2, 2), (0, 0)], "wrap"), [(0, 0), (1, 1)], constant_values=-1)
    expected = {
        (j, k): 8 * cells
        for k, (lo, hi) in enumerate(boxes[:3])
        for j in range(3)
        if j != k and (cells := (padded[lo[0] : hi[0] + 4, lo[1] : hi[1] + 2] == j).sum())
    }
    graph = Graph.from_boxes((7, 5), boxes, periodic=(True, False), halo=(2, 1))
    pairs = zip(graph.sources, graph.targets, strict=True)
    assert dict(zip(pairs, graph.bytes, strict=True)) == expected


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Balancer([1, np.nan], [0, 0], 2), "finite"),
        (lambda: Balancer([1, 2, 3], [0, 0], 2), "2 entries"),
        (lambda: Balancer(1, [0.5], 2), "integers"),
        (lambda: Balancer(1, [0], 0), "at least 1"),
        (lambda: Balancer(1, [0], 2, graph=Graph.stencil((3,))), "3 tasks for 1 blocks"),
        (lambda: Balancer(1, [0], 9, machine=Machine("flat:2")), "fewer than 9"),
        (lambda: Balancer(1, [0], 2).balance("best"), "central, diffusion, hierarchical"),
    ],
)
def test_bad_input_is_refused(call, cause):
    with pytest.raises(Error, match=cause):
        call()
