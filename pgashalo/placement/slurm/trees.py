"""Switches and blocks, as a tree."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np

from pgashalo.errors import Error

from ..networks import MOST_NODES, Tree
from .description import Description, Part

Level = tuple[int, frozenset[int]]  # a switch's height and the nodes below it: twins are equal

DEFAULT_RUNS = (1, 2, 4, 8, 16)  # of blocks, that Slurm groups if it is given no sizes
DEEPEST = 64


def tree_of(description: Description, file: str) -> tuple[Tree, list[str]]:
    """The tree of a description's switches or blocks, and its nodes' names."""
    numbers: dict[str, int] = {}
    attached: dict[str, frozenset[int]] = {}
    # `scontrol` repeats the nodes at each higher level, but the leaves give their order.
    for part in sorted(description.parts, key=lambda part: bool(part.children)):
        attached[part.name] = frozenset(numbers.setdefault(n, len(numbers)) for n in part.nodes)
        if len(numbers) > MOST_NODES:
            raise Error(f"{file} has more than the {MOST_NODES} nodes that a model may have")
    if description.kind == "block":
        levels = _blocks([attached[part.name] for part in description.parts], description)
        known = (frozenset(numbers[n] for n in run if n in numbers) for run in description.runs)
        levels |= {(0, nodes) for nodes in known}
        switches = list(levels)
    else:
        switches = _switches(description.parts, attached)
    return _tree([s for s in switches if s[1]], list(numbers), file), list(numbers)


def _blocks(blocks: list[frozenset[int]], description: Description) -> set[Level]:
    """The base blocks, their runs, and the whole. An empty block keeps its place in a run."""
    sizes = description.block_sizes
    runs = [max(size // sizes[0], 1) for size in sizes] or DEFAULT_RUNS
    return {
        (0, frozenset().union(*blocks[first : first + run]))
        for run in {*runs, len(blocks)}
        for first in range(0, len(blocks), run)
    }


def _switches(parts: Sequence[Part], attached: dict[str, frozenset[int]]) -> list[Level]:
    named = {part.name: part for part in parts}
    levels: dict[str, Level] = {}

    def resolve(name: str, above: tuple[str, ...]) -> Level:
        if name not in named:
            raise Error(f"{named[above[-1]].where}: switch {name} is not defined")
        if name in above or len(above) > DEEPEST:
            raise Error(f"{named[name].where}: switches form a loop: {' > '.join([*above, name])}")
        if name not in levels:
            below = [resolve(child, (*above, name)) for child in named[name].children]
            height = max((height + 1 for height, nodes in below if nodes), default=0)
            levels[name] = height, attached[name].union(*(nodes for _, nodes in below))
        return levels[name]

    return [resolve(name, ()) for name in named]


def _tree(switches: list[Level], hosts: list[str], file: str) -> Tree:
    """Hang each vertex under the lowest switch that covers it. Twins become parallel links."""
    twins = Counter(switches)
    ordered = sorted(twins, key=lambda s: (len(s[1]), s[0], min(s[1])))
    vertices = [frozenset([node]) for node in range(len(hosts))] + [nodes for _, nodes in ordered]
    copies = [1] * len(hosts) + [twins[switch] for switch in ordered]
    covering: list[list[int]] = [[] for _ in hosts]
    for vertex in range(len(hosts), len(vertices)):
        for node in vertices[vertex]:
            covering[node].append(vertex)
    parent: dict[int, int] = {}
    for vertex, nodes in enumerate(vertices):
        for other in covering[min(nodes)]:
            if other > vertex and nodes <= vertices[other]:
                parent[vertex] = other
                break
    paths = []
    for node in range(len(hosts)):
        path = [node]
        while path[-1] in parent:
            path.append(parent[path[-1]])
        paths.append(path[::-1])
    if any(len(path) - 1 < len(above) for path, above in zip(paths, covering, strict=True)):
        warnings.warn(f"{file}: switches overlap, so hops count one route of several", stacklevel=5)
    # Separate fabrics hang under a root of their own; `Machine` refuses allocations that cross it.
    split = len({path[0] for path in paths}) > 1
    table = np.full((len(hosts), max(map(len, paths)) - (not split)), -1)
    for row, path in zip(table, paths, strict=True):
        row[: len(path) - (not split)] = path[not split :]
    widths = [copies[v] * copies[parent.get(v, v)] for v in range(len(vertices))]
    tree = Tree(table, np.array(widths, dtype=np.float64), f"slurm:{file}")
    tree.split = split
    return tree
