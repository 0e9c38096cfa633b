"""The communication graph: which task sends how many bytes to which."""

from __future__ import annotations

import math
import weakref
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgashalo.checks import flags_per_axis, per_axis
from pgashalo.errors import Error
from pgashalo.geometry.box_arrays import ghost_cells

from ._checks import BoxLike, Floats, Ints, amounts, corners, count, extents, indices

MOST_TASKS = 2**24


class Adjacency(NamedTuple):
    """Compressed rows of a graph without directions: a weight is the bytes sent both ways."""

    start: Ints
    neighbour: Ints
    weight: Floats


def _task_count(tasks: int) -> int:
    if count(tasks, "the number of tasks") > MOST_TASKS:
        raise Error(f"{tasks} tasks are more than the {MOST_TASKS} that a graph may have")
    return int(tasks)


class Graph:
    """Messages among `tasks` tasks: `sources[k]` sends `bytes[k]` to `targets[k]` in each step.

    Repeated pairs are summed. Messages that are empty or go to their own sender are dropped.
    """

    def __init__(
        self, tasks: int, sources: ArrayLike, targets: ArrayLike, bytes: ArrayLike = 1.0
    ) -> None:
        self.tasks = _task_count(tasks)
        sources = indices(sources, tasks, "the sending tasks")
        targets = indices(targets, tasks, "the receiving tasks")
        if sources.ndim != 1 or sources.shape != targets.shape:
            raise Error("sources and targets must be lists of the same length")
        sizes = amounts(bytes, "message sizes", len(sources))
        if sizes.max(initial=0) > 1e100:
            raise Error(f"a message of {sizes.max():g} bytes is too large")
        real = (sources != targets) & (sizes > 0)
        pairs, which = np.unique(sources[real] * tasks + targets[real], return_inverse=True)
        self.sources: Ints = pairs // tasks
        self.targets: Ints = pairs % tasks
        self.bytes: Floats = np.bincount(which, sizes[real], len(pairs)).astype(np.float64)

    def __repr__(self) -> str:
        return f"<Graph of {self.tasks} tasks and {len(self.bytes)} messages>"

    @classmethod
    def stencil(
        cls, shape: Sequence[int], periodic: bool | Sequence[bool] = True, bytes: ArrayLike = 1.0
    ) -> Graph:
        """Tasks in C order that send `bytes` (one figure, or one an axis) across each face."""
        shape = extents(shape, "a stencil")
        tasks = np.arange(_task_count(math.prod(shape))).reshape(shape)
        sizes = amounts(bytes, "message sizes", len(shape))
        low, high, weights = [], [], []
        for axis, wraps in enumerate(flags_per_axis(periodic, len(shape), "periodic")):
            planes = np.arange(shape[axis] - (not wraps))
            low.append(tasks.take(planes, axis).ravel())
            high.append(tasks.take(planes + 1, axis, mode="wrap").ravel())
            weights.append(np.full(len(low[-1]), sizes[axis]))
        return cls(
            tasks.size,
            np.concatenate(low + high),
            np.concatenate(high + low),
            np.concatenate(weights * 2),
        )

    @classmethod
    def from_boxes(
        cls,
        shape: Sequence[int],
        boxes: Iterable[BoxLike],
        *,
        periodic: bool | Sequence[bool] = False,
        halo: int | Sequence[int] = 1,
        cell_bytes: float = 8,
    ) -> Graph:
        """The ghost cells, corners included, that (lo, hi) boxes of a grid send each other."""
        shape = extents(shape, "the grid's shape")
        lo, hi = corners(boxes, shape)
        width = indices(per_axis(halo, len(shape), "halo"), 2**31, "halo widths")
        wraps = flags_per_axis(periodic, len(shape), "periodic")
        receivers, senders, cells = ghost_cells(lo, hi, width, shape, wraps)
        return cls(len(lo), senders, receivers, cells * cell_bytes)

    def renumbered(self, numbers: ArrayLike) -> Graph:
        """The graph in which task `t` is called `numbers[t]`; tasks of one number merge."""
        numbers = indices(numbers, MOST_TASKS, "task numbers")
        if numbers.shape != (self.tasks,):
            raise Error(f"{numbers.size} numbers were given for {self.tasks} tasks")
        tasks = int(numbers.max()) + 1
        return Graph(tasks, numbers[self.sources], numbers[self.targets], self.bytes)


_adjacencies: weakref.WeakKeyDictionary[Graph, Adjacency] = weakref.WeakKeyDictionary()


def adjacency(graph: Graph) -> Adjacency:
    """Each task's neighbours. They are worked out once, and kept as long as the graph."""
    if graph not in _adjacencies:
        both = Graph(
            graph.tasks,
            np.concatenate([graph.sources, graph.targets]),
            np.concatenate([graph.targets, graph.sources]),
            np.tile(graph.bytes, 2),
        )
        start = np.searchsorted(both.sources, np.arange(graph.tasks + 1))
        _adjacencies[graph] = Adjacency(start, both.targets, both.bytes)
    return _adjacencies[graph]
