"""The pairs of ranks that the contention benchmark sets talking at once."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from pgashalo.placement import Machine

Pairs = list[tuple[int, int]]
Cases = Iterator[tuple[str, Pairs]]
Ranks = NDArray[np.int64]


def _spread(items: Ranks, most: int) -> list[int]:
    """At most `most` of the items, evenly from the first to the last."""
    picks = np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int)
    return [int(item) for item in items[picks]]


def _matched(machine: Machine, choose: Callable[[Ranks], int | None]) -> Pairs:
    """Pair each rank in turn with the free rank that `choose` picks by their distances."""
    free, pairs = np.arange(machine.ranks), []
    while len(free) > 1:
        rank, free = int(free[0]), free[1:]
        if (k := choose(machine.hops(rank, free))) is not None:
            pairs.append((rank, int(free[k])))
            free = np.delete(free, k)
    return pairs


def one_to_each(machine: Machine, most: int, seed: int) -> Cases:
    """Rank 0 with each other in turn, on an idle network."""
    others = np.arange(1, machine.ranks)
    for rank in _spread(others[np.argsort(machine.hops(0, others), kind="stable")], most):
        yield f"0 with {rank}", [(0, rank)]


def all_pairs(machine: Machine, most: int, seed: int) -> Cases:
    """Every rank at once: with the nearest free rank, then with a random one."""
    yield "near", _matched(machine, lambda hops: int(hops.argmin()))
    order = np.random.default_rng(seed).permutation(machine.ranks).tolist()
    yield "random", list(zip(order[::2], order[1::2], strict=False))


def equal_distance(machine: Machine, most: int, seed: int) -> Cases:
    """As many pairs at once as possible, all the same number of hops apart."""
    ranks = np.arange(machine.ranks)
    origins = _spread(ranks, 8)
    distances = np.unique([machine.hops(origin, ranks[ranks != origin]) for origin in origins])
    for distance in _spread(distances, most):

        def first_at(hops: Ranks, distance: int = distance) -> int | None:
            return int((hops == distance).argmax()) if distance in hops else None

        yield f"{distance} hops", _matched(machine, first_at)


def _crossings(machine: Machine) -> Iterator[Pairs]:
    """For some links, the pairs that cross each, the closest first."""
    coords = machine.coords(np.arange(machine.ranks))
    if machine.kind == "tree":  # the link between the first branch that forks off and the rest
        for level in coords.T:
            near, far = np.flatnonzero(level == level[0]), np.flatnonzero(level != level[0])
            if len(far):
                yield list(zip(near.tolist(), far.tolist(), strict=False))
                return
    for axis, x in enumerate(coords.T):  # the middle link of the fullest line along each axis
        line = np.unique(np.delete(coords, axis, axis=1), axis=0, return_inverse=True)[1].ravel()
        ranks = np.flatnonzero(line == np.bincount(line).argmax())
        ranks = ranks[np.argsort(x[ranks], kind="stable")]
        if len(steps := 1 + np.flatnonzero(np.diff(x[ranks]))):
            middle = steps[abs(2 * steps - len(ranks)).argmin()]
            nested = zip(ranks[:middle][::-1].tolist(), ranks[middle:].tolist(), strict=False)
            # On a ring, ranks that are too far apart would go round the other way.
            yield [(a, b) for a, b in nested if machine.hops(a, b) == x[b] - x[a]]


def one_link(machine: Machine, most: int, seed: int) -> Cases:
    """More and more pairs whose routes share one link; without a link, the farthest pairs."""
    pairs = max(_crossings(machine), key=len, default=[])
    if not pairs:
        pairs = _matched(machine, lambda hops: int(hops.argmax()))
    for count in _spread(np.arange(1, len(pairs) + 1), most):
        yield f"{count} across", pairs[:count]


PATTERNS = {
    "one-to-each": one_to_each,
    "all-pairs": all_pairs,
    "equal-distance": equal_distance,
    "one-link": one_link,
}
