"""The networks that join nodes: their distances, routes and halves."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from pgashalo.errors import Error

from ._checks import Floats, Ints, ranks_within

MOST_NODES = 2**24


def _grid_of(dims: Sequence[int]) -> Ints:
    if math.prod(dims) > MOST_NODES:
        raise Error(f"{math.prod(dims)} nodes are more than the {MOST_NODES} that a model may have")
    return np.ascontiguousarray(np.indices(dims).reshape(len(dims), -1).T)


class Lattice:
    """A mesh or a torus; each axis wraps or not. Nodes are numbered in C order."""

    def __init__(self, dims: Sequence[int], wraps: Sequence[bool]) -> None:
        self.dims = tuple(dims)
        self.wraps = tuple(wraps)
        self.coords = _grid_of(dims)

    def __str__(self) -> str:
        if len(set(self.wraps)) == 1:
            return f"{'torus' if self.wraps[0] else 'mesh'}:{'x'.join(map(str, self.dims))}"
        axes = (
            f"{n}{'' if wraps else 'm'}" for n, wraps in zip(self.dims, self.wraps, strict=True)
        )
        return f"torus:{'x'.join(axes)}"

    def hops(self, a: Ints, b: Ints) -> Ints:
        """The links on a shortest route between nodes."""
        total = np.zeros(np.broadcast(a, b).shape, np.int64)
        for axis, n in enumerate(self.dims):
            apart = abs(self.coords[a, axis] - self.coords[b, axis])
            total += np.minimum(apart, n - apart) if self.wraps[axis] else apart
        return total

    def busiest_link(self, a: Ints, b: Ints, sizes: Floats) -> float:
        """The most bytes on one direction of a link, routing along one axis after another.

        A message to the far side of a ring goes half each way.
        """
        here, goal, busiest = self.coords[a], self.coords[b], 0.0
        for axis, n in enumerate(self.dims):
            x, y = here[:, axis].copy(), goal[:, axis]
            here[:, axis] = 0
            line = np.unique(np.ravel_multi_index(tuple(here.T), self.dims), return_inverse=True)[1]
            if self.wraps[axis] and n > 2:
                upwards = 0.5 + 0.5 * np.sign(n - 2 * ((y - x) % n))
            else:
                upwards = (y > x).astype(np.float64)
            for first, length, share in ((x, (y - x) % n, upwards), (y, (x - y) % n, 1 - upwards)):
                # Differences along each line, unrolled to twice its length so that no route wraps.
                start, size = line * 2 * n + first, (line.max(initial=0) + 1) * 2 * n
                steps = np.bincount(start, sizes * share, size)
                steps -= np.bincount(start + length, sizes * share, size)
                links = steps.reshape(-1, 2 * n).cumsum(axis=1)
                busiest = max(busiest, float((links[:, :n] + links[:, n:]).max()))
            here[:, axis] = y
        return busiest


class Tree:
    """A tree of switches. `paths[node]` lists the vertices below the root down to the node.

    Short paths are padded with -1. `widths[v]` counts the parallel links above vertex `v`.
    """

    def __init__(self, paths: Ints, widths: Floats, name: str) -> None:
        self.paths, self.widths, self.name = paths, widths, name
        self.split = False  # whether the root only stands in for a link between separate fabrics
        # A node's coordinates say which child to take at each switch, from the root down.
        self.coords = np.zeros_like(paths)
        for level in range(paths.shape[1]):
            present = paths[:, level] >= 0
            _, first, which = np.unique(paths[present, level], True, True)
            above = paths[present, level - 1][first] if level else np.zeros_like(first)
            self.coords[present, level] = ranks_within(above)[which]
        self.dims = tuple(int(n) + 1 for n in self.coords.max(axis=0))

    def __str__(self) -> str:
        return self.name

    @classmethod
    def fat(cls, dims: Sequence[int], name: str) -> Tree:
        """A full tree with `dims[k]` children at depth k, and one link up for each node below."""
        node = np.arange(len(_grid_of(dims)))
        paths, widths, vertices = [], [], 0
        for level in range(len(dims)):
            below = math.prod(dims[level + 1 :])
            paths.append(vertices + node // below)
            widths.append(np.full(len(node) // below, float(below)))
            vertices += len(node) // below
        return cls(np.stack(paths, axis=1), np.concatenate(widths), name)

    def hops(self, a: Ints, b: Ints) -> Ints:
        """The links up to the lowest common switch and down again."""
        total = np.zeros(np.broadcast(a, b).shape, np.int64)
        for level in self.paths.T:
            up, down = level[a], level[b]
            total += (up != down) * ((up >= 0).astype(np.int64) + (down >= 0))
        return total

    def busiest_link(self, a: Ints, b: Ints, sizes: Floats) -> float:
        """The most bytes on one direction of a link; parallel links share their traffic evenly."""
        busiest = 0.0
        for level in self.paths.T:
            up, down = level[a], level[b]
            for vertex in (up, down):
                crosses = (up != down) & (vertex >= 0)
                carried = np.bincount(vertex[crosses], sizes[crosses], len(self.widths))
                busiest = max(busiest, float((carried / self.widths).max()))
        return busiest
