"""Choosing a rank of the machine for each task, and what that does to the traffic."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pgashalo.errors import Error

from ._checks import Ints, amounts, indices
from ._kernels import Allocation
from .folding import fold, node_bricks
from .graph import Graph, adjacency
from .machine import Machine
from .networks import Lattice
from .recognition import Stencil, recognise

METHODS = ("auto", "stencil", "bisection", "greedy", "exchange")
GREEDY_LIMIT = 2**27  # edges times nodes, beyond which "auto" leaves the greedy method out
STENCIL_LIMIT = 2**16  # messages, beyond which it maps a stencil by its geometry alone
SWEEPS = 1500  # exchanges tried for each task
MOST_EFFORT = 10**4
SMALL = 512  # tasks
MOST_VISITS = 10**8  # edges that those exchanges may look at
WARMTH = 1.0  # the first temperature, in units of the typical change that an exchange makes


@dataclass(frozen=True)
class Traffic:
    """A step's modelled bytes: in all, times their hops, between nodes and on the busiest link."""

    bytes: float
    hop_bytes: float
    off_node_bytes: float
    busiest_link_bytes: float

    @property
    def hops_per_byte(self) -> float:
        """The mean number of links that a byte crosses."""
        return self.hop_bytes / self.bytes if self.bytes else 0.0


@dataclass(frozen=True, eq=False)
class Placement:
    """`ranks[task]` is the machine's rank for each task; `before` is for the launch order."""

    ranks: Ints
    method: str
    stencil: Stencil | None
    before: Traffic
    after: Traffic


def check_room(tasks: int, machine: Machine) -> None:
    """Refuse more tasks than the machine has ranks."""
    if tasks > machine.ranks:
        nodes = len(machine.nodes)
        raise Error(
            f"{tasks} tasks do not fit the machine's {machine.ranks} ranks; "
            f"its {nodes} nodes would need {-(-tasks // nodes)} ranks per node"
        )


def traffic(graph: Graph, machine: Machine, ranks: ArrayLike | None = None) -> Traffic:
    """The traffic if task t runs as rank `ranks[t]`; by default in the launch order, as rank t."""
    if ranks is None:
        check_room(graph.tasks, machine)
        ranks = np.arange(graph.tasks)
    nodes = machine.node_of[indices(ranks, machine.ranks, "ranks")]
    if nodes.shape != (graph.tasks,):
        raise Error(f"{nodes.size} ranks were given for {graph.tasks} tasks")
    a, b, network = nodes[graph.sources], nodes[graph.targets], machine.network
    return Traffic(
        bytes=float(graph.bytes.sum()),
        hop_bytes=float((graph.bytes * network.hops(a, b)).sum()),
        off_node_bytes=float(graph.bytes[a != b].sum()),
        busiest_link_bytes=network.busiest_link(a, b, graph.bytes),
    )


def place(
    graph: Graph,
    machine: Machine,
    method: str = "auto",
    *,
    stencil: Stencil | None = None,
    effort: float = 1.0,
    seed: int = 0,
) -> Placement:
    """Give each task a rank of its own, for few hop-bytes. The same arguments give the same result.

    `"stencil"` blocks and folds; `"bisection"` and `"greedy"` suit any graph; `"exchange"` starts
    from the launch order. Pairwise exchanges then improve the result, for a time in proportion to
    `effort`. `"auto"` takes the best of all, so it is never worse than the launch order.
    A `stencil` that is given need not be recognised.
    """
    if method not in METHODS:
        raise Error(f"unknown method {method!r}: choose from {', '.join(METHODS)}")
    effort, seed = float(amounts(effort, "effort")), seed % 2**63
    if effort > MOST_EFFORT:
        raise Error(f"effort must be at most {MOST_EFFORT}, not {effort:g}")
    check_room(graph.tasks, machine)
    if stencil and len(stencil.coords) != graph.tasks:
        raise Error(f"a {stencil} does not have the graph's {graph.tasks} tasks")
    if method in ("auto", "stencil"):
        stencil = stencil or recognise(graph)
    if method == "stencil" and not stencil:
        raise Error("the graph is not a stencil; choose another method")

    allocation = Allocation(machine)
    floor = _floor(graph, allocation) * (1 + 1e-12)
    cost, name, nodes = np.inf, "", allocation.node_of[:0]
    for label, option in _starts(graph, allocation, method, stencil, effort, seed):
        if (trial := allocation.hop_bytes(graph, option)) < cost * (1 - 1e-12):
            cost, name, nodes = trial, label, option
        if cost <= floor:
            break
    if stencil and name != "bisection":  # exchanges mend ragged edges, and seldom improve a fold
        effort *= 0.05 if name == "folding" else 0.25
    if cost > floor and effort:
        for option in _exchanged(graph, allocation, nodes, effort, seed):
            if (trial := allocation.hop_bytes(graph, option)) < cost * (1 - 1e-12):
                cost, name, nodes = trial, name.removesuffix(" + exchange") + " + exchange", option
    ranks = allocation.ranks(nodes)
    return Placement(ranks, name, stencil, traffic(graph, machine), traffic(graph, machine, ranks))


def _floor(graph: Graph, allocation: Allocation) -> float:
    """Hop-bytes that no mapping can go below."""
    if allocation.slots.max() > 1 or len(allocation.nodes) == 1:
        return 0.0
    return float(graph.bytes.sum()) * (1 if isinstance(allocation.network, Lattice) else 2)


def _starts(
    graph: Graph,
    allocation: Allocation,
    method: str,
    stencil: Stencil | None,
    effort: float,
    seed: int,
) -> Iterator[tuple[str, Ints]]:
    """Named mappings, the quickest to make first."""
    auto, network = method == "auto", allocation.network
    wraps = (True, False) if isinstance(network, Lattice) and any(network.wraps) else (True,)
    if auto or method == "exchange":
        yield "launch order", allocation.node_of[: graph.tasks]
    if stencil and (auto or method == "stencil"):
        for nodes in fold(stencil, allocation):
            yield "folding", nodes
        for wrap in wraps:
            for brick in node_bricks(stencil, allocation)[:2]:
                if max(brick) > 1:
                    yield "blocking", _blocked(graph, stencil, allocation, brick, wrap)
            yield "blocking", allocation.bisect(graph, seed, stencil.coords, wrap)
    if method == "bisection" or (
        auto and (not stencil or len(graph.bytes) <= STENCIL_LIMIT * effort)
    ):
        for attempt, wrap in enumerate(wraps):
            yield "bisection", allocation.bisect(graph, seed + attempt, wrap=wrap)
    quick = len(graph.bytes) * len(allocation.nodes) <= GREEDY_LIMIT
    if method == "greedy" or (auto and quick and not stencil):
        yield "greedy", allocation.greedy(graph)


def _blocked(
    graph: Graph, stencil: Stencil, allocation: Allocation, brick: tuple[int, ...], wrap: bool
) -> Ints:
    """Whole bricks, one to a node."""
    where, brick_of = np.unique(stencil.coords // brick, axis=0, return_inverse=True)
    brick_of = brick_of.ravel()
    return allocation.single().bisect(graph.renumbered(brick_of), 0, where, wrap)[brick_of]


def _exchanged(
    graph: Graph, allocation: Allocation, nodes: Ints, effort: float, seed: int
) -> Iterator[Ints]:
    degree = np.diff(adjacency(graph).start)
    trials = effort * min(SWEEPS * graph.tasks, MOST_VISITS / (2 * degree.mean()))
    hot = WARMTH * float(adjacency(graph).weight.mean()) * degree.mean() ** 0.5
    yield allocation.exchange(graph, nodes, int(trials / 20), 0.0, seed)
    # A small graph can afford more attempts, and some of them hotter.
    for attempt in range(min(max(SMALL // graph.tasks, 1), 12)):
        yield allocation.exchange(
            graph, nodes, int(trials), hot * (1 + attempt % 4), seed + attempt
        )
