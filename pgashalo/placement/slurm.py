"""Slurm's host lists and its `topology.conf`."""

from __future__ import annotations

import itertools
import math
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from pgashalo.errors import Error

from ._checks import read_text
from .networks import MOST_NODES, Tree

KEYS = {
    "switchname": {"nodes", "switches", "linkspeed"},
    "blockname": {"nodes"},
    "blocksizes": set(),
}


def _numbers(ranges: str, hosts: str) -> list[str]:
    numbers: list[str] = []
    for item in ranges.split(","):
        if not (match := re.fullmatch(r"\s*([0-9]{1,18})(?:-([0-9]{1,18}))?\s*", item)):
            raise Error(f"host list {hosts!r}: {item!r} is neither a number nor a range")
        first, last = int(match[1]), int(match[2] or match[1])
        if not 0 <= last - first < MOST_NODES - len(numbers):
            raise Error(f"host list {hosts!r}: the range {item} is reversed or too long")
        numbers += [f"{number:0{len(match[1])}}" for number in range(first, last + 1)]
    return numbers


def expand_hosts(hosts: str) -> list[str]:
    """The names in a host list such as `n[01-04,09],rack[1-2]gpu[0-3]`."""
    if re.search(r"[\[\]]", re.sub(r"\[[^\[\]]*\]", "", hosts)):
        raise Error(f"host list {hosts!r} has unbalanced brackets")
    names: list[str] = []
    for word in re.findall(r"(?:\[[^\]]*\]|[^,\s\[])+", hosts):
        pieces = re.split(r"\[([^\]]*)\]", word)
        choices = [_numbers(piece, hosts) if k % 2 else [piece] for k, piece in enumerate(pieces)]
        if len(names) + math.prod(map(len, choices)) > MOST_NODES:
            raise Error(f"host list {hosts!r} has more than {MOST_NODES} names")
        names += map("".join, itertools.product(*choices))
    return names


def _entries(path: Path, including: tuple[Path, ...] = ()) -> Iterator[tuple[str, dict[str, str]]]:
    """Where each entry stands, and its settings under lower-case keys."""
    if path.resolve() in including:
        raise Error(f"{path} includes itself")
    pending = ""
    for number, raw in enumerate([*read_text(path).splitlines(), ""], 1):
        line, pending = pending + raw.partition("#")[0].rstrip(), ""
        where = f"{path}, line {number}"
        if line.endswith("\\"):
            pending = line[:-1]
        elif match := re.fullmatch(r"\s*include\s+(.+)", line, re.IGNORECASE):
            yield from _entries(path.parent / match[1], (*including, path.resolve()))
        elif words := re.sub(r"\s*=\s*", "=", line).split():
            entry: dict[str, str] = {}
            for word in words:
                key, _, value = word.partition("=")
                if not value or key.lower() in entry:
                    raise Error(f"{where}: expected Key=value with each key once, found {word!r}")
                entry[key.lower()] = value.strip('"')
            kind = next(iter(entry))
            if kind not in KEYS:
                raise Error(f"{where}: expected SwitchName= or BlockName=, found {words[0]!r}")
            if unknown := set(entry) - KEYS[kind] - {kind}:
                raise Error(f"{where}: unknown key {min(unknown)!r}")
            yield where, entry


def _blocks(blocks: list[frozenset[int]], sizes: str, where: str) -> list[frozenset[int]]:
    """The base blocks, the runs of them that `BlockSizes` names, and the whole."""
    if not re.fullmatch("[1-9][0-9]*(,[1-9][0-9]*)*", sizes):
        raise Error(f"{where}: BlockSizes must list positive integers, not {sizes!r}")
    base, *larger = map(int, sizes.split(","))
    runs = sorted({1, len(blocks), *(max(size // base, 1) for size in larger)})
    return [
        frozenset().union(*blocks[first : first + run])
        for run in runs
        for first in range(0, len(blocks), run)
    ]


def read_topology(file: str) -> tuple[Tree, list[str]]:
    """The tree that a `topology.conf` describes, and its nodes' names."""
    hosts: dict[str, int] = {}
    attached: dict[str, frozenset[int]] = {}
    children: dict[str, list[str]] = {}
    lines: dict[str, str] = {}
    kinds, block_sizes = set(), ("1", file)
    for where, entry in _entries(Path(file)):
        kind, name = next(iter(entry.items()))
        if kind == "blocksizes":
            block_sizes = (name, where)
            continue
        kinds.add(kind)
        if name in lines:
            raise Error(f"{where}: {name} is already defined ({lines[name]})")
        if ("nodes" in entry) == ("switches" in entry):
            raise Error(f"{where}: {name} needs either Nodes= or Switches=")
        try:
            names = expand_hosts(entry.get("nodes", ""))
            children[name] = expand_hosts(entry.get("switches", ""))
        except Error as error:
            raise Error(f"{where}: {error}") from None
        if not names and not children[name]:
            raise Error(f"{where}: {name} lists nothing")
        attached[name] = frozenset(hosts.setdefault(host, len(hosts)) for host in names)
        lines[name] = where
    if not hosts:
        raise Error(f"{file} names no nodes")
    if len(kinds) > 1:
        raise Error(f"{file} mixes switches and blocks")

    # A switch is known by its height and the nodes below it, so that twins become one.
    switches: dict[str, tuple[int, frozenset[int]]] = {}

    def resolve(name: str, above: tuple[str, ...]) -> tuple[int, frozenset[int]]:
        if name not in lines:
            raise Error(f"{lines[above[-1]]}: switch {name} is not defined")
        if name in above or len(above) > 64:
            raise Error(f"{lines[name]}: switches form a loop: {' > '.join([*above, name])}")
        if name not in switches:
            below = [resolve(child, (*above, name)) for child in children[name]]
            height = max((height + 1 for height, _ in below), default=0)
            switches[name] = height, attached[name].union(*(nodes for _, nodes in below))
        return switches[name]

    found = [resolve(name, ()) for name in lines]
    if kinds == {"blockname"}:
        found = [(0, nodes) for nodes in set(_blocks(list(attached.values()), *block_sizes))]
    return _tree(found, list(hosts), file), list(hosts)


def _tree(switches: list[tuple[int, frozenset[int]]], hosts: list[str], file: str) -> Tree:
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
        warnings.warn(f"{file}: switches overlap, so hops count one route of several", stacklevel=2)
    # Separate fabrics hang under a root of their own; `Machine` refuses allocations that cross it.
    split = len({path[0] for path in paths}) > 1
    table = np.full((len(hosts), max(map(len, paths)) - (not split)), -1)
    for row, path in zip(table, paths, strict=True):
        row[: len(path) - (not split)] = path[not split :]
    widths = [copies[v] * copies[parent.get(v, v)] for v in range(len(vertices))]
    tree = Tree(table, np.array(widths, dtype=np.float64), f"slurm:{file}")
    tree.split = split
    return tree
