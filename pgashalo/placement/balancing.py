"""Reassigning blocks to ranks, weighing load, communication and migration."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from pgashalo.errors import Error
from pgashalo.geometry.partition import rank_total

from ._bins import NOWHERE, Bins
from ._checks import Floats, Ints, amounts, indices, integers
from ._diffusion import diffuse
from ._kernels import Allocation
from .cuts import match
from .graph import Graph
from .machine import Machine


def imbalance(loads: ArrayLike) -> float:
    """The largest load over the mean load; 1 if there is none."""
    loads = amounts(loads, "loads")
    return float(loads.max() / loads.mean()) if loads.any() else 1.0


@dataclass(frozen=True, eq=False)
class Assignment:
    """Each block's rank, and what the model expects of that."""

    owners: Ints
    loads: Floats  #: each rank's compute time in a step
    imbalance: float  #: max-to-mean load
    step_time: float  #: the slowest rank's compute and communication time
    move_time: float  #: the time to get here from the present owners
    moved_bytes: float
    cut_bytes: float  #: bytes between ranks in a step
    hop_bytes: float  #: those bytes times the links that they cross; 0 without a machine


class Balancer:
    """The blocks of a job on `ranks` ranks: their costs, their owners and better owners.

    `loads` are the blocks' seconds of computing in a step, and `sizes` their bytes of state. An
    owner outside `range(ranks)` is leaving. `graph` gives the bytes between blocks in a step.
    A byte between ranks takes `byte_time` seconds, and as long again for each hop on `machine`.
    A migration has to pay for itself within `horizon` steps.
    """

    def __init__(
        self,
        loads: ArrayLike,
        owners: ArrayLike,
        ranks: int,
        *,
        sizes: ArrayLike = 0,
        graph: Graph | None = None,
        machine: Machine | None = None,
        byte_time: float = 2e-10,
        horizon: float = 100,
    ) -> None:
        self._ranks = rank_total(ranks, "the number of ranks")
        owners = integers(owners, "owners")
        if owners.ndim != 1 or not len(owners):
            raise Error("owners must list a rank for each of one or more blocks")
        self._home = np.where((owners >= 0) & (owners < ranks), owners, NOWHERE)
        self._loads = amounts(loads, "loads", len(owners))
        self._sizes = amounts(sizes, "sizes", len(owners))
        self._graph = graph or Graph(len(owners), [], [])
        if self._graph.tasks != len(owners):
            raise Error(f"the graph has {self._graph.tasks} tasks for {len(owners)} blocks")
        if machine and machine.ranks < ranks:
            raise Error(f"the machine has {machine.ranks} ranks, fewer than {ranks}")
        self._machine = machine or Machine("flat:1", ranks_per_node=ranks)
        self._byte_time = float(amounts(byte_time, "byte_time"))
        if not horizon > 0:
            raise Error(f"the horizon must be a positive number of steps, not {horizon}")
        self._horizon = horizon

    def assess(self, owners: ArrayLike) -> Assignment:
        """What the model expects if the blocks go to `owners`."""
        owners = indices(owners, self._ranks, "owners")
        if owners.shape != self._home.shape:
            raise Error(f"{owners.size} owners were given for {len(self._home)} blocks")
        loads = np.bincount(owners, self._loads, self._ranks).astype(np.float64)
        a, b, sizes = owners[self._graph.sources], owners[self._graph.targets], self._graph.bytes
        moved = self._sizes * (owners != self._home)
        leaving = self._home == NOWHERE
        migration = self._times(np.where(leaving, owners, self._home), owners, moved)
        migration += self._byte_time * np.bincount(owners, moved * leaving, self._ranks)
        return Assignment(
            owners=owners,
            loads=loads,
            imbalance=imbalance(loads),
            step_time=float((loads + self._times(a, b, sizes)).max()),
            move_time=float(migration.max()),
            moved_bytes=float(moved.sum()),
            cut_bytes=float(sizes[a != b].sum()),
            hop_bytes=float(sizes @ self._machine.hops(a, b)),
        )

    def balance(self, strategy: str = "central", *, tolerance: float = 0.03) -> Assignment:
        """New owners, with loads at most `tolerance` above the mean if the blocks allow that.

        `"central"` moves any block anywhere. `"diffusion"` passes blocks between neighbouring
        ranks. `"hierarchical"` balances the machine's nodes, then the ranks of each. The present
        owners are kept if the model expects no gain within the horizon.
        """
        strategies = {
            "central": self._central,
            "diffusion": self._diffusion,
            "hierarchical": self._hierarchical,
        }
        if strategy not in strategies:
            raise Error(f"unknown strategy {strategy!r}: choose from {', '.join(strategies)}")
        tolerance = float(amounts(tolerance, "tolerance"))
        options = [] if (self._home == NOWHERE).any() else [self.assess(self._home)]
        if options and options[0].imbalance <= 1 + tolerance and not len(self._graph.bytes):
            return options[0]
        options += [self.assess(bins.owner) for bins in strategies[strategy](tolerance)]
        # Among options that are as fast but for rounding, the earliest disturbs least.
        times = [option.step_time + option.move_time / self._horizon for option in options]
        return options[int(np.argmax(np.array(times) <= min(times) * (1 + 1e-9)))]

    def _times(self, a: Ints, b: Ints, sizes: Floats) -> Floats:
        """Each rank's time for messages from `a` to `b`: the longer of sending and receiving."""
        times = self._byte_time * sizes * ((a != b) + self._machine.hops(a, b))
        sent, received = (np.bincount(end, times, self._ranks) for end in (a, b))
        return np.maximum(sent, received).astype(np.float64)

    def _limit(self, tolerance: float) -> float:
        return float(self._loads.sum()) / self._ranks * (1 + tolerance)

    def _bins(self, bin_of_rank: Ints) -> Bins:
        """The present owners, with ranks grouped into bins."""
        _, first, shares = np.unique(bin_of_rank, return_index=True, return_counts=True)

        @functools.lru_cache(maxsize=1024)
        def row(a: int) -> list[int]:
            return list((1 + self._machine.hops(first[a], first)).tolist())

        def near(a: int, b: int) -> float:
            return a != b

        def far(a: int, b: int) -> float:
            return row(b)[a] if a != b else 0

        distance: Callable[[int, int], float] = far if len(self._machine.nodes) > 1 else near
        home = np.where(self._home == NOWHERE, NOWHERE, bin_of_rank[self._home])
        rent = self._sizes / self._horizon
        return Bins(self._loads, home, shares.tolist(), self._graph, rent, distance)

    def _starts(self, bins: Bins) -> Iterator[Bins]:
        """The present owners, then fresh starts for when they are too far from good ones."""
        yield bins
        if len(self._graph.bytes) and (n := len(bins.share)) > 1:
            flat = Machine(f"flat:{n}", ranks_per_node=bins.share)
            parts = Allocation(flat).share(self._graph, self._loads)
            if len(set(bins.share)) == 1:  # equal bins may take whichever part they hold most of
                parts = match(parts, np.array(bins.home), self._sizes + 1, n, n)[parts]
            yield bins.restarted(parts.tolist())
        yield bins.restarted([NOWHERE] * len(self._loads))

    def _central(self, tolerance: float) -> Iterator[Bins]:
        for bins in self._starts(self._bins(np.arange(self._ranks))):
            _even_out(bins, _homeless(bins), range(self._ranks), self._limit(tolerance))
            yield bins

    def _diffusion(self, tolerance: float) -> Iterator[Bins]:
        bins, ranks = self._bins(np.arange(self._ranks)), range(self._ranks)
        limit = max(self._limit(tolerance), float(self._loads.max()))
        bins.settle(_homeless(bins), ranks, limit)
        diffuse(bins, limit)
        bins.smooth(ranks, limit)
        yield bins

    def _hierarchical(self, tolerance: float) -> Iterator[Bins]:
        node_of = np.unique(self._machine.node_of[: self._ranks], return_inverse=True)[1]
        if not node_of.any():
            yield from self._central(tolerance)
            return
        ranks = self._bins(np.arange(self._ranks))
        for nodes in self._starts(self._bins(node_of)):
            _even_out(nodes, _homeless(nodes), range(len(nodes.share)), self._limit(tolerance / 2))
            stays = np.equal(nodes.owner, nodes.home)
            bins = ranks.restarted(np.where(stays, self._home, NOWHERE).tolist())
            for node, blocks in enumerate(nodes.members):
                limit = max(self._limit(tolerance), nodes.level(node) * (1 + tolerance / 2))
                arrivals = [block for block in sorted(blocks) if not stays[block]]
                _even_out(bins, arrivals, np.flatnonzero(node_of == node).tolist(), limit)
            # A node may have its share of the load in blocks too coarse to divide among its ranks.
            limit = max(self._limit(tolerance), float(self._loads.max()))
            if bins.load.max() > limit:
                yield bins.restarted(bins.owner)
                _even_out(bins, [], range(self._ranks), limit)
            yield bins


def _homeless(bins: Bins) -> list[int]:
    return [block for block, owner in enumerate(bins.owner) if owner == NOWHERE]


def _even_out(bins: Bins, homeless: list[int], group: Sequence[int], limit: float) -> None:
    bins.settle(homeless, group, limit)
    heaviest = max((bins.weight[block] for bin in group for block in bins.members[bin]), default=0)
    limit = max(limit, heaviest / max(bins.share))
    bins.shed(group, limit)
    bins.smooth(group, limit)
