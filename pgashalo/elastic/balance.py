"""From measured loads to a better partition, if moving to it pays. Nothing here needs MPI."""

from __future__ import annotations

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import Error
from ..geometry.box import Box
from ..geometry.holdings import is_tiling
from ..geometry.partition import Partition
from ..placement import (
    Balancer,
    Density,
    Governor,
    Graph,
    Machine,
    bisect,
    cartesian_cuts,
    imbalance,
    inherit,
)

if TYPE_CHECKING:
    from ..arrays.field import Field

# Until a change has been timed: allocating and filling new fields, and setting plans up again.
SECONDS_PER_BYTE, SECONDS_PER_CHANGE = 1e-9, 5e-3
SECONDS_PER_CELL = 1e-7  # where nothing has been measured
MEMORY_SECONDS = 1.0  # shorter intervals are averaged, so that a moment's noise moves nothing

Load = Mapping[int | None, float]  # a rank's seconds in an interval, by block; None for no block


class Interval(NamedTuple):
    """Each rank's load over so many steps."""

    loads: list[Load]
    steps: int

    @classmethod
    def of(cls, readings: Sequence[tuple[Load, float, Hashable]], steps: int) -> Interval:
        """From what the program counted or, if no rank did, from the clock."""
        counted = any(given for given, _, _ in readings)
        return cls([given if counted else {None: elapsed} for given, elapsed, _ in readings], steps)


class Traits(NamedTuple):
    """What the cost of a partition depends on, besides the loads."""

    periodic: tuple[bool, ...]
    cell_bytes: float  # in all the fields
    ghost_bytes: float  # in those that have ghosts
    halo: int
    nodes: Sequence[Hashable]  # a label for each rank's node


class Proposal(NamedTuple):
    """A partition, and its expected max-to-mean load."""

    partition: Partition
    imbalance: float


class Planner:
    """Follows one job's loads from interval to interval."""

    def __init__(self, strategy: str = "auto", min_width: int | Sequence[int] = 1) -> None:
        self._strategy, self._min_width = strategy, min_width
        self._density: Density | None = None
        self.imbalance: float | None = None  # as last measured
        self.change_seconds: float | None = None
        self.start_afresh()

    def start_afresh(self) -> None:
        """Forget which moves have paid, as after a resize."""
        self._governor = Governor(horizon=math.inf)
        self._partition: Partition | None = None

    def _averaged(self, partition: Partition, times: np.ndarray, seconds: float) -> np.ndarray:
        """The blocks' recent `times` for a step, given one more interval of so many `seconds`."""
        if partition is not self._partition:
            self._partition, self._intervals, self._times = partition, 0, times
        self._intervals += 1
        weight = min(1.0, max(1 / self._intervals, seconds / MEMORY_SECONDS))
        self._times = weight * times + (1 - weight) * self._times
        return np.asarray(self._times)

    def consider(
        self, partition: Partition, interval: Interval, traits: Traits, steps: float
    ) -> Proposal | None:
        """A partition that gains more in so many `steps` than it costs, if one is found."""
        loads = interval.loads
        blocks = [k for k in range(len(partition)) if partition.box(k).size]
        boxes, owners = [partition.box(k) for k in blocks], [partition.owner(k) for k in blocks]
        spent = _block_times(blocks, boxes, owners, loads)
        times = self._averaged(partition, spent / interval.steps, np.bincount(owners, spent).max())
        ranks, machine = len(loads), Machine.from_nodes(traits.nodes)
        self.imbalance = imbalance(np.bincount(owners, times, ranks))

        def model(boxes: Sequence[Box], times: np.ndarray, owners: Sequence[int]) -> Balancer:
            ghosts: dict[str, Any] = {"halo": traits.halo, "cell_bytes": traits.ghost_bytes}
            graph = Graph.from_boxes(partition.shape, boxes, periodic=traits.periodic, **ghosts)
            sizes = [box.size * traits.cell_bytes for box in boxes]
            return Balancer(
                times,
                owners,
                ranks,
                sizes=sizes,
                graph=graph,
                machine=machine,
                horizon=max(steps, 1),
            )

        present, strategy = model(boxes, times, owners), self._chosen(partition, owners)
        if strategy in ("bisection", "cuts"):
            self._density = Density.measured(partition.shape, boxes, times, earlier=self._density)
            new = self._recut(strategy, self._density, partition, boxes, owners, ranks)
            new_boxes = [new.box(k) for k in range(len(new))]
            new_owners = [new.owner(k) for k in range(len(new))]
            after = model(new_boxes, self._density.costs(new_boxes), new_owners).assess(new_owners)
        else:
            after = present.balance(strategy)
            new_boxes, new = boxes, Partition(partition.shape, boxes, after.owners.tolist())
        # Every rank copies all that it keeps as well, into new fields.
        most = np.bincount(after.owners, [box.size for box in new_boxes]).max() * traits.cell_bytes
        cost = self.change_seconds or SECONDS_PER_CHANGE + most * SECONDS_PER_BYTE
        before = present.assess(owners).step_time
        if self._governor.decide(before, after.step_time, cost + after.move_time, steps):
            return Proposal(new, after.imbalance)
        return None

    def _chosen(self, partition: Partition, owners: Sequence[int]) -> str:
        several = len(set(owners)) < len(owners)
        if self._strategy == "auto":
            return "central" if several or not is_tiling(partition) else "bisection"
        if self._strategy in ("bisection", "cuts") and not is_tiling(partition):
            raise Error(f"strategy {self._strategy!r} needs blocks without gaps or overlaps")
        if self._strategy == "cuts" and partition.procs is None:
            raise Error("strategy 'cuts' needs a Cartesian partition")
        if self._strategy not in ("bisection", "cuts") and not several:
            raise Error(
                f"strategy {self._strategy!r} moves whole blocks, so ranks need several: "
                "give the Grid blocks="
            )
        return self._strategy

    def _recut(
        self,
        strategy: str,
        density: Density,
        partition: Partition,
        boxes: Sequence[Box],
        owners: Sequence[int],
        ranks: int,
    ) -> Partition:
        if strategy == "cuts" and (procs := partition.procs):
            cuts = cartesian_cuts(density, procs, min_width=self._min_width)
            at = {place: k for k in range(ranks) if (place := partition.coords(k)) is not None}
            return Partition.from_cuts(cuts, ranks=[at[place] for place in sorted(at)])
        cut = bisect(density, ranks, min_width=self._min_width, like=boxes)
        return Partition(partition.shape, cut, inherit(cut, boxes, owners, ranks)[0].tolist())


def _block_times(
    blocks: Sequence[int], boxes: Sequence[Box], owners: Sequence[int], loads: Sequence[Load]
) -> np.ndarray:
    """Each block's seconds. What a rank has not put down to a block is spread over its cells."""
    cells = np.array([box.size for box in boxes], np.float64)
    loose = np.array([load.get(None, 0.0) for load in loads])[owners]
    own = [loads[rank].get(block, 0.0) for block, rank in zip(blocks, owners, strict=True)]
    return np.asarray(own + loose * cells / np.bincount(owners, cells)[owners])


def traits_of(
    periodic: tuple[bool, ...], fields: Sequence[Field], nodes: Sequence[Hashable]
) -> Traits:
    """The traits of a grid with these fields, and with ranks on these nodes."""
    sizes = [
        (
            field.dtype.itemsize * math.prod(field.inner.layout.component_shape),
            max(map(max, field.halo)),
        )
        for field in fields
        if not field.closed
    ]
    halo = max((width for _, width in sizes), default=0)
    ghost_bytes = sum(size for size, width in sizes if width)
    return Traits(periodic, sum(size for size, _ in sizes), ghost_bytes, max(halo, 1), nodes)


def dealt_out(partition: Partition, periodic: Sequence[bool], ranks: int) -> Partition:
    """The same blocks on another number of ranks, each of which gets about as many cells."""
    boxes = [partition.box(k) for k in range(len(partition))]
    owners = [partition.owner(k) for k in range(len(partition))]
    loads = [box.size * SECONDS_PER_CELL for box in boxes]
    graph = Graph.from_boxes(partition.shape, boxes, periodic=periodic)
    dealt = Balancer(loads, owners, ranks, graph=graph).balance().owners
    return Partition(partition.shape, boxes, dealt.tolist())
