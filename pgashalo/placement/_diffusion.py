"""Balancing by neighbours: load flows only between ranks whose blocks touch."""

from __future__ import annotations

import itertools

import numpy as np

from ._bins import Bins, Relocations
from ._checks import Floats

ROUNDS = 6
PATHS_TRIED = 4
TRADES = 16  # for each rank


def diffuse(bins: Bins, limit: float) -> None:
    """Even out the load until no rank is above `limit`, or no chain of neighbours helps."""
    best = (bins.load.max(), list(bins.owner))
    for _ in range(ROUNDS):
        if best[0] <= limit:
            break
        _flow(bins, _neighbours(bins))
        if bins.load.max() >= best[0]:
            bins.reset(best[1])
            break
        best = (bins.load.max(), list(bins.owner))
    # Flows leave each rank off by part of a block. Trades along short paths even that out.
    # Where the blocks on the way are too coarse for that, the ends of a path trade directly.
    neighbours = _neighbours(bins)
    for _ in range(TRADES * len(neighbours)):
        peak = bins.load[source := int(bins.load.argmax())]
        if peak <= limit:
            break
        before, mean = _routes(neighbours, source), bins.load.mean()
        ends = [rank for rank in before if bins.load[rank] < mean]
        paths = [_path(before, end) for end in ends[:PATHS_TRIED]]
        pushed = any(_push(bins, path, (peak + limit) / 2) for path in paths)
        others = [rank for rank in before if bins.load[rank] >= mean]
        if not (pushed or bins.relieve(source, ends, limit) or bins.relieve(source, others, limit)):
            break


def _neighbours(bins: Bins) -> list[list[int]]:
    """Each rank's neighbours. Groups that touch no other are joined as in a hypercube."""
    ranks = len(bins.share)
    near: list[set[int]] = [set() for _ in range(ranks)]
    for block, rank in enumerate(bins.owner):
        near[rank].update(bins.contacts(block))
    if len(_routes(near, 0)) < ranks:
        for rank, bit in itertools.product(range(ranks), range(ranks.bit_length())):
            if (other := rank ^ (1 << bit)) < ranks:
                near[rank].add(other)
    return [sorted(others - {rank}) for rank, others in enumerate(near)]


def _routes(neighbours: list[set[int]] | list[list[int]], source: int) -> dict[int, int]:
    """The rank before each on a shortest way from `source`, the nearest first."""
    before, queue = {source: source}, [source]
    for rank in queue:
        for other in neighbours[rank]:
            if other not in before:
                before[other] = rank
                queue.append(other)
    return before


def _potential(neighbours: list[list[int]], excess: Floats) -> Floats:
    """The x whose differences are the flows that diffusion converges to: Laplacian(x) = excess.

    Conjugate gradients reach it in far fewer exchanges between neighbours than diffusion itself.
    """
    degree = np.array([len(others) for others in neighbours])
    rank = np.repeat(np.arange(len(degree)), degree)
    other = np.fromiter(itertools.chain(*neighbours), np.int64)
    x, residual, direction = np.zeros(len(excess)), excess.copy(), excess.copy()
    error = first = residual @ residual
    for _ in range(2 * len(excess)):
        if error <= 1e-10 * first:
            break
        image = degree * direction - np.bincount(rank, direction[other], len(excess))
        step = error / (direction @ image)
        x += step * direction
        residual -= step * image
        error, previous = residual @ residual, error
        direction = residual + error / previous * direction
    return x


def _flow(bins: Bins, neighbours: list[list[int]]) -> None:
    """From the highest potential down, each rank hands its excess on, shared out by the flows."""
    mean = float(bins.load.mean())
    potential = _potential(neighbours, bins.load - mean)
    for source in np.argsort(-potential, kind="stable").tolist():
        drops = sorted((potential[source] - potential[to], to) for to in neighbours[source])
        drops = [(drop, to) for drop, to in drops if drop > 0]
        for k, (drop, target) in enumerate(drops):
            part = drop / sum(later for later, _ in drops[k:])
            _send(bins, source, target, bins.level(source) - part * (bins.level(source) - mean))


def _send(bins: Bins, source: int, target: int, goal: float) -> None:
    """Hand over the cheapest blocks for as long as that brings `source` nearer to `goal`."""

    def offer(block: int) -> tuple[float, float, int, int] | None:
        if not 0 < (weight := bins.weight[block]) < 2 * (bins.level(source) - goal):
            return None
        return bins.surcharge(block, target) / weight, -weight, block, target

    bins.drain(source, offer, lambda: bins.level(source) > goal)


def _path(before: dict[int, int], end: int) -> list[int]:
    path = [end]
    while before[path[-1]] != path[-1]:
        path.append(before[path[-1]])
    return path[::-1]


def _push(bins: Bins, path: list[int], ceiling: float) -> bool:
    """Get the ranks of a path under `ceiling` by a trade on each link, or change nothing."""
    undo: Relocations = []
    for giver, taker in itertools.pairwise(path):
        shifted, moves = bins.trades(giver, taker)
        enough = np.flatnonzero(bins.load[giver] - shifted < ceiling)
        if not len(enough):
            break
        least = enough[shifted[enough] == shifted[enough].min()]
        for block, to in bins.cheapest(map(moves, least[:16])):
            undo.append((block, bins.owner[block]))
            bins.move(block, to)
        if bins.load[taker] < ceiling:
            return True
    for move in reversed(undo):
        bins.move(*move)
    return False
