"""Finding the stencil in a communication graph, however its tasks are numbered."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ._checks import MOST_AXES, Ints
from ._kernels import diagonals
from .graph import Graph, adjacency

MOST_NEIGHBOURS = 130  # a box stencil two tasks wide has 124
THRESHOLDS = 3


@dataclass(frozen=True, eq=False)
class Stencil:
    """Tasks on a grid: `coords[task]`, and the mean `bytes` across a face on each axis."""

    shape: tuple[int, ...]
    periodic: tuple[bool, ...]
    coords: Ints
    bytes: tuple[float, ...]

    def __str__(self) -> str:
        wrapped = [str(axis) for axis, wraps in enumerate(self.periodic) if wraps]
        kind = "periodic" if all(self.periodic) else f"periodic on axes {', '.join(wrapped)}"
        return f"stencil of {'x'.join(map(str, self.shape))}, {kind if wrapped else 'not periodic'}"


def stencil_on(graph: Graph, shape: tuple[int, ...], coords: Ints | None = None) -> Stencil:
    """The stencil that a graph makes of a grid on which its tasks lie, by default in C order."""
    if coords is None:
        coords = np.indices(shape).reshape(len(shape), -1).T
    periodic, sizes = [], []
    for axis, n in enumerate(shape):
        apart = abs(coords[graph.sources, axis] - coords[graph.targets, axis])
        periodic.append(n > 2 and bool((apart == n - 1).any()))
        faces = graph.tasks // n * (n - 1 + periodic[-1])
        sizes.append(float(graph.bytes[apart > 0].sum()) / max(2 * faces, 1))
    return Stencil(shape, tuple(periodic), coords, tuple(sizes))


def recognise(graph: Graph) -> Stencil | None:
    """The star or box stencil that a graph is, or that its heavier messages form; else None.

    A ring of 4 is the same graph as a 2×2 square, and may be reported as either.
    """
    for skeleton in _skeletons(graph):
        if found := _factors(skeleton):
            return _with_rings(graph, stencil_on(graph, *found))
    return None


def _skeletons(graph: Graph) -> Iterator[Graph]:
    """Subgraphs that might be star stencils: without light messages, or without diagonals."""
    start, neighbour, weight = adjacency(graph)
    task = np.repeat(np.arange(graph.tasks), np.diff(start))
    sizes = np.unique(weight)
    steps = np.diff(np.log(sizes))
    floors = [sizes[k] for k in np.argsort(-steps)[:THRESHOLDS] if steps[k] > math.log(1.5)]
    for floor in [0, *sorted(floors)]:
        once = (task < neighbour) & (weight > floor)
        heavy = Graph(graph.tasks, task[once], neighbour[once], weight[once]) if floor else graph
        yield heavy
        rows = adjacency(heavy)
        if np.diff(rows.start).max() <= MOST_NEIGHBOURS and (marks := diagonals(heavy)).any():
            ends = np.repeat(np.arange(graph.tasks), np.diff(rows.start))
            yield Graph(graph.tasks, ends[~marks], rows.neighbour[~marks])


def _factors(graph: Graph) -> tuple[tuple[int, ...], Ints] | None:
    """The shape and the coordinates of a graph that is a product of paths and rings."""
    start, neighbour, _ = adjacency(graph)
    degree = np.diff(start)
    if not 0 < degree.min() <= degree.max() <= min(2 * degree.min(), 2 * MOST_AXES):
        return None
    flat = neighbour.tolist()
    rows = [flat[a:b] for a, b in itertools.pairwise(start.tolist())]

    # From a corner, walk straight on: a step that turns closes a square with the last one.
    corner, lines = int(degree.argmin()), []
    unused = rows[corner][::-1]
    while unused:
        line = [corner, unused.pop(0)]
        while len(line) <= graph.tasks:
            last = set(rows[line[-2]])
            ahead = [v for v in rows[line[-1]] if v != line[-2] and len(last & set(rows[v])) == 1]
            if len(ahead) > 1:
                return None
            if not ahead or ahead[0] == corner:
                break
            line.append(ahead[0])
        if line[-1] in unused:
            unused.remove(line[-1])
            line[1:] = line[:0:-1]
        lines.append(line)
    shape = tuple(map(len, lines))
    if math.prod(shape) != graph.tasks:
        return None

    coords = np.stack([_nearest(rows, line) for line in lines], axis=1)
    if coords.min() < 0:
        return None
    number = np.ravel_multi_index(tuple(coords.T), shape)
    rings = [len(line) > 2 and line[-1] in rows[corner] for line in lines]
    ideal, actual = adjacency(Graph.stencil(shape, rings)), adjacency(graph.renumbered(number))
    return (shape, coords) if all(map(np.array_equal, ideal[:2], actual[:2])) else None


def _nearest(rows: list[list[int]], line: list[int]) -> list[int]:
    """For each task, the position on `line` that is fewest steps away: its coordinate."""
    position, queue = [-1] * len(rows), list(line)
    for k, task in enumerate(line):
        position[task] = k
    for task in queue:
        for other in rows[task]:
            if position[other] < 0:
                position[other] = position[task]
                queue.append(other)
    return position


def _with_rings(graph: Graph, stencil: Stencil) -> Stencil:
    """Join squares into rings of 4, where that is the likelier reading."""
    shape, sizes = stencil.shape, stencil.bytes
    long = [axis for axis, n in enumerate(shape) if n > 2]
    if len(shape) <= 3 and not (long and all(stencil.periodic[axis] for axis in long)):
        return stencil
    for a, b in itertools.combinations(range(len(shape)), 2):
        doubled = long and math.isclose(sizes[a], 2 * sizes[long[0]])
        if shape[a] == shape[b] == 2 and math.isclose(sizes[a], sizes[b]):
            if doubled and len(shape) <= 3:
                continue
            coords = stencil.coords.copy()
            coords[:, a] = 2 * coords[:, a] + (coords[:, a] ^ coords[:, b])
            joined = (*shape[:a], 4, *shape[a + 1 : b], *shape[b + 1 :])
            return _with_rings(graph, stencil_on(graph, joined, np.delete(coords, b, axis=1)))
    return stencil
