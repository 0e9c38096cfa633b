"""Blocks in bins (ranks or nodes), and the local moves that every balancer is made of."""

from __future__ import annotations

import copy
import heapq
import itertools
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from ._checks import Floats, Ints
from .graph import Graph, adjacency

NOWHERE = -1
LIGHTEST = 4  # how many of the emptiest bins are offered a block that no neighbour has room for
SWAP_PARTNERS = 32
SMOOTHING_PASSES = 8

Relocations = list[tuple[int, int]]


class Bins:
    """An assignment being improved. Prices count bytes a step, each times its distance.

    A bin's level is its load over its `share`. A block pays `rent` while away from `home`.
    """

    def __init__(
        self,
        loads: Floats,
        home: Ints,
        shares: Sequence[int],
        graph: Graph,
        rent: Floats,
        distance: Callable[[int, int], float],
    ) -> None:
        self.weight: list[float] = loads.tolist()
        self.home: list[int] = home.tolist()
        self.rent: list[float] = rent.tolist()
        self.share, self.distance = shares, distance
        start, neighbour, weight = adjacency(graph)
        links = list(zip(neighbour.tolist(), weight.tolist(), strict=True))
        self.links = [links[a:b] for a, b in itertools.pairwise(start.tolist())]
        self.reset(self.home)

    def reset(self, owners: Iterable[int]) -> None:
        """Start again from `owners`."""
        self.owner = [NOWHERE] * len(self.weight)
        self.load = np.zeros(len(self.share))
        self.members: list[set[int]] = [set() for _ in self.share]
        for block, target in enumerate(owners):
            if target != NOWHERE:
                self.move(block, target)

    def restarted(self, owners: Iterable[int]) -> Bins:
        """The same problem, from other owners."""
        other = copy.copy(self)
        other.reset(owners)
        return other

    def move(self, block: int, target: int) -> None:
        """Give a block to another bin."""
        if (source := self.owner[block]) != NOWHERE:
            self.members[source].remove(block)
            self.load[source] -= self.weight[block]
        self.owner[block] = target
        self.members[target].add(block)
        self.load[target] += self.weight[block]

    def level(self, bin: int, extra: float = 0.0) -> float:
        """A bin's load for each share, were `extra` added."""
        return (self.load.item(bin) + extra) / self.share[bin]

    def contacts(self, block: int) -> dict[int, float]:
        """The bytes that a block exchanges with each bin."""
        found: dict[int, float] = {}
        for other, size in self.links[block]:
            bin = self.owner[other]
            found[bin] = found.get(bin, 0.0) + size
        found.pop(NOWHERE, None)
        return found

    def price(self, block: int, bin: int, contacts: dict[int, float] | None = None) -> float:
        """What a block's messages and its migration would cost in `bin`."""
        total, home = 0.0, self.home[block]
        for other, size in (self.contacts(block) if contacts is None else contacts).items():
            total += size * self.distance(bin, other)
        return total if home == NOWHERE else total + self.rent[block] * self.distance(bin, home)

    def surcharge(self, block: int, target: int) -> float:
        """How much a move would raise the price."""
        contacts = self.contacts(block)
        return self.price(block, target, contacts) - self.price(block, self.owner[block], contacts)

    def by_level(self, group: Sequence[int]) -> list[int]:
        """The bins of a group, the emptiest first."""
        levels = self.load[group] / np.take(self.share, group)
        return list(np.take(group, np.argsort(levels, kind="stable")).tolist())

    def settle(self, blocks: Iterable[int], group: Sequence[int], limit: float) -> None:
        """Place homeless blocks, the heaviest first, each in the cheapest bin that has room."""
        allowed = set(group)
        emptiest = [(self.level(bin), bin) for bin in group]
        heapq.heapify(emptiest)
        for block in sorted(blocks, key=lambda block: -self.weight[block]):
            while emptiest[0][0] != self.level(bin := emptiest[0][1]):
                heapq.heapreplace(emptiest, (self.level(bin), bin))
            contacts = self.contacts(block)
            near = allowed.intersection([*contacts, self.home[block]])
            roomy = [other for other in near if self.level(other, self.weight[block]) <= limit]
            self.move(block, min([bin, *roomy], key=lambda to: self.price(block, to, contacts)))

    def shed(self, group: Sequence[int], limit: float) -> None:
        """Bring a group's bins down to `limit`, by the moves that cost least for their load."""
        allowed = set(group)
        for source in reversed(self.by_level(group)):
            while self.level(source) > limit:
                before = len(self.members[source])
                self._shed(source, allowed, self.by_level(group)[:LIGHTEST], limit)
                if len(self.members[source]) == before:
                    break
        while self.level(source := (order := self.by_level(group))[-1]) > limit:
            if not self.relieve(source, order, limit):
                break

    def _shed(self, source: int, allowed: set[int], spare: list[int], limit: float) -> None:
        def offer(block: int) -> tuple[float, float, int, int] | None:
            weight, contacts = self.weight[block], self.contacts(block)
            targets = allowed.intersection([*contacts, *spare, self.home[block]])
            roomy = [bin for bin in targets if self.level(bin, weight) <= limit]
            if not roomy or not weight:
                return None
            price, _, bin = min((self.price(block, b, contacts), self.level(b), b) for b in roomy)
            useful = min(weight, self.load.item(source) - limit * self.share[source])
            return (price - self.price(block, source, contacts)) / useful, -weight, block, bin

        self.drain(source, offer, lambda: self.level(source) > limit)

    def drain(
        self,
        source: int,
        offer: Callable[[int], tuple[float, float, int, int] | None],
        more: Callable[[], bool],
    ) -> None:
        """While `more()`, take the least offer (cost, tie-break, block, target) from a bin."""
        queue = [found for block in self.members[source] if more() and (found := offer(block))]
        heapq.heapify(queue)
        while queue and more():
            block = heapq.heappop(queue)[2]
            if self.owner[block] != source or not (found := offer(block)):
                continue
            if queue and found > queue[0]:
                heapq.heappush(queue, found)
                continue
            self.move(block, found[3])
            for other, _ in self.links[block]:
                if self.owner[other] == source and more() and (found := offer(other)):
                    heapq.heappush(queue, found)

    def trades(self, source: int, target: int) -> tuple[Floats, Callable[[int], Relocations]]:
        """The load that each trade would shift to `target`, and a way to list a trade's moves.

        A block goes for nothing, for one block, or for several of the lightest.
        """
        mine, theirs = (self._sample(bin) for bin in (source, target))
        out, single = (np.array([self.weight[k] for k in blocks]) for blocks in (mine, theirs))
        several = single.cumsum()[1:]
        back = np.concatenate([[0.0], single, several[several < out.max(initial=0)]])

        def moves(index: int) -> Relocations:
            row, column = divmod(int(index), len(back))
            bundle = column - len(theirs)
            returned = theirs[: bundle + 1] if bundle > 0 else theirs[:column][-1:]
            return [(mine[row], target), *((block, source) for block in returned)]

        return np.subtract.outer(out, back).ravel(), moves

    def _sample(self, bin: int) -> list[int]:
        """Some of a bin's blocks that have a load, the lightest first."""
        weight = self.weight.__getitem__
        blocks = sorted(filter(weight, self.members[bin]), key=weight)
        return blocks[:: len(blocks) // 256 + 1]

    def cheapest(self, options: Iterable[Relocations]) -> Relocations:
        """The option that raises the price least."""
        return min(options, key=lambda moves: sum(self.surcharge(*move) for move in moves))

    def relieve(self, source: int, partners: Sequence[int], limit: float) -> bool:
        """Lower a bin by one trade that leaves its partner lower than it was itself.

        Later partners are asked only if the earlier ones cannot help.
        """
        batches = (partners[k : k + SWAP_PARTNERS] for k in range(0, len(partners), SWAP_PARTNERS))
        return any(self._relieve(source, batch, limit) for batch in batches)

    def _relieve(self, source: int, partners: Iterable[int], limit: float) -> bool:
        options: list[tuple[float, Relocations]] = []
        for target in partners:
            if target == source:
                continue
            shifted, moves = self.trades(source, target)
            peak = np.maximum(
                (self.load[source] - shifted) / self.share[source],
                (self.load[target] + shifted) / self.share[target],
            ).clip(min=limit)
            if (lowest := float(peak.min(initial=np.inf))) < self.level(source) * (1 - 1e-9):
                options += [(lowest, moves(k)) for k in np.flatnonzero(peak == lowest)[:16]]
        if not options:
            return False
        lowest = min(peak for peak, _ in options)
        for move in self.cheapest(moves for peak, moves in options if peak == lowest):
            self.move(*move)
        return True

    def smooth(self, group: Sequence[int], limit: float) -> None:
        """Lower the price by moves and swaps that raise no bin above `limit`."""
        allowed = set(group)
        waiting = {block for bin in group for block in self.members[bin]}
        for _ in range(SMOOTHING_PASSES):
            wishes: dict[tuple[int, int], list[int]] = {}
            moved: list[int] = []
            for block in sorted(waiting):
                moved += self._improve(block, allowed, limit, wishes)
            if not moved:
                break
            bins = {self.owner[other] for block in moved for other, _ in self.links[block]}
            waiting = {block for bin in bins & allowed for block in self.members[bin]}

    def _improve(
        self, block: int, allowed: set[int], limit: float, wishes: dict[tuple[int, int], list[int]]
    ) -> list[int]:
        """Move a block, or swap it with one that wished for the opposite move; say which moved."""
        source, weight, contacts = self.owner[block], self.weight[block], self.contacts(block)
        here = self.price(block, source, contacts)
        targets = allowed.intersection([*contacts, self.home[block]]) - {source}
        for price, target in sorted((self.price(block, bin, contacts), bin) for bin in targets):
            saving = here * (1 - 1e-9) - price
            if saving > 0 and self.level(target, weight) <= limit:
                self.move(block, target)
                return [block]
            if price > 1.25 * here:
                break
            for other in wishes.get((target, source), [])[-8:]:
                shift = weight - self.weight[other]
                gainer = target if shift > 0 else source
                if self.owner[other] == target and self.level(gainer, abs(shift)) <= limit:
                    self.move(block, target)
                    if self.surcharge(other, source) < saving:
                        self.move(other, source)
                        return [block, other]
                    self.move(block, source)
            wishes.setdefault((source, target), []).append(block)
        return []
