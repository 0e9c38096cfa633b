"""The machine model: ranks on nodes, and nodes on a network."""

from __future__ import annotations

import copy
import functools
import re
from collections.abc import Hashable, Iterable, Sequence, Sized
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgashalo.errors import Error

from ._checks import MOST_AXES, Ints, count, indices, integers, ranks_within
from .networks import MOST_NODES, Lattice, Tree
from .slurm import read_topology
from .slurm.hostlist import expand_hosts

SPECS = "torus:8x8x8, mesh:16x16, fattree:4x16, flat:8 or slurm:PATH"


def slurm_file(spec: str) -> str | None:
    """The file of Slurm's that a spec stands for, if any."""
    kind, colon, rest = spec.strip().partition(":")
    if kind.strip().lower() == "slurm" and rest:
        return rest
    return spec if not colon and spec.endswith((".conf", ".yaml")) else None


def parse_network(spec: str, member: object) -> tuple[Lattice | Tree, list[str] | None]:
    """The network of a spec in which the node `member` lies, and its nodes' names if it has any."""
    if file := slurm_file(spec):
        return read_topology(file, member)
    kind, colon, rest = spec.strip().partition(":")
    kind = kind.strip().lower().replace("-", "")
    if not colon or kind not in ("torus", "mesh", "fattree", "tree", "flat"):
        raise Error(f"unknown machine {spec!r}: write one like {SPECS}")
    words = [word.strip() for word in re.split("[x×]", rest.lower())]
    pattern = "[0-9]{1,18}m?" if kind == "torus" else "[0-9]{1,18}"
    for word in words:
        if not re.fullmatch(pattern, word) or int(word.rstrip("m")) == 0:
            raise Error(f"machine {spec!r}: the extent {word!r} is not a positive integer")
    dims = [int(word.rstrip("m")) for word in words]
    if len(dims) > (most := 1 if kind == "flat" else MOST_AXES):
        raise Error(f"machine {spec!r} has {len(dims)} extents, but {kind} takes at most {most}")
    if kind in ("torus", "mesh"):
        return Lattice(dims, [kind == "torus" and "m" not in word for word in words]), None
    tree = Tree.fat(dims, f"{kind}:{'x'.join(words)}")
    if kind == "tree":
        tree.widths[:] = 1
    return tree, None


def _few(items: Iterable[Any], what: str) -> list[Any]:
    if isinstance(items, Sized) and len(items) > MOST_NODES:
        raise Error(f"{len(items)} {what} are more than the {MOST_NODES} that a model may have")
    return list(items)


def _listed(nodes: str | Iterable[int | str | Sequence[int]]) -> list[Any]:
    """The entries of an allocation."""
    if isinstance(nodes, str):
        nodes = expand_hosts(f"[{nodes}]" if re.fullmatch("[-0-9, ]+", nodes) else nodes)
    if not isinstance(nodes, Iterable):
        raise Error(f"nodes must list the allocation's nodes, not be {nodes!r}")
    if not (listed := _few(nodes, "nodes")):
        raise Error("the allocation has no nodes")
    return listed


class Machine:
    """Ranks on the nodes of a network.

    `spec` is `torus:8x8x8`, `mesh:16x16`, `fattree:4x16` (4 switches of 16 nodes), `flat:8` or
    `slurm:PATH` (a `topology.conf`, a `topology.yaml`, or what `scontrol show topology` prints).
    `hosts` names all the network's nodes, in order. `nodes` is the allocation, by default every
    node: numbers, coordinates or names, or a list such as `"0-3,8"` or `"n[01-04]"`. Ranks fill
    it in blocks of `ranks_per_node`, or `cyclic`ally.

    `node_of[rank]` is a rank's node, as its number in the whole `network`, which prints as a spec.
    """

    def __init__(
        self,
        spec: str,
        *,
        ranks_per_node: int | Sequence[int] = 1,
        nodes: str | Iterable[int | str | Sequence[int]] | None = None,
        hosts: str | Iterable[str] | None = None,
        cyclic: bool = False,
    ) -> None:
        if not isinstance(spec, str):
            raise Error(f"a machine is described by text such as {SPECS}, not by {spec!r}")
        listed = None if nodes is None else _listed(nodes)
        network, self.hosts = parse_network(spec, listed[0] if listed else None)
        self.network = network
        size = len(self.network.coords)
        if hosts is not None:
            self.hosts = expand_hosts(hosts) if isinstance(hosts, str) else _few(hosts, "hosts")
            if len(self.hosts) != size or len(set(self.hosts)) != size:
                distinct = len(set(self.hosts))
                raise Error(f"{self.network} needs {size} different host names, not {distinct}")
        if listed is not None:
            chosen = self._allocation(listed)
        elif self.hosts and hosts is None:
            chosen = np.flatnonzero([bool(host) for host in self.hosts])  # a torus may have holes
        else:
            chosen = np.arange(size)
        if isinstance(ranks_per_node, Iterable):
            counts = [count(ranks, "ranks per node") for ranks in _few(ranks_per_node, "counts")]
            if len(counts) != len(chosen):
                raise Error(f"ranks per node has {len(counts)} entries for {len(chosen)} nodes")
        else:
            counts = [count(ranks_per_node, "ranks per node")] * len(chosen)
        if sum(counts) > MOST_NODES:
            raise Error(f"{sum(counts)} ranks are more than the {MOST_NODES} that a model may have")
        self.node_of: Ints = np.repeat(chosen, counts)
        if cyclic:
            self.node_of = self.node_of[np.argsort(ranks_within(self.node_of), kind="stable")]
        self._check_connected(self.node_of)

    @classmethod
    def from_nodes(cls, labels: Iterable[Hashable]) -> Machine:
        """Nodes on one switch, from a label for each rank's node, such as its host name."""
        numbers: dict[Hashable, int] = {}
        node_of = [numbers.setdefault(label, len(numbers)) for label in labels]
        machine = cls(f"flat:{count(len(numbers), 'the number of nodes')}")
        if all(isinstance(label, str) for label in numbers):
            machine.hosts = list(map(str, numbers))
        return machine.with_ranks(np.array(node_of))

    def with_ranks(self, nodes: Iterable[int | str | Sequence[int]]) -> Machine:
        """The same network, with rank r on `nodes[r]`: a number, coordinates or a name."""
        if not (isinstance(nodes, np.ndarray) and nodes.ndim == 1 and nodes.dtype.kind in "iu"):
            nodes = self._numbers(nodes)
        other = copy.copy(self)
        other.node_of = indices(nodes, len(self.network.coords), "nodes")
        for cached in ("nodes", "_named"):
            vars(other).pop(cached, None)
        count(other.ranks, "the number of ranks")
        self._check_connected(other.node_of)
        return other

    def __repr__(self) -> str:
        return f"<Machine {self.network} with {self.ranks} ranks on {len(self.nodes)} nodes>"

    @property
    def kind(self) -> str:
        """The network's kind: "mesh", "torus" (if any axis wraps) or "tree"."""
        if isinstance(self.network, Tree):
            return "tree"
        return "torus" if any(self.network.wraps) else "mesh"

    @property
    def dims(self) -> tuple[int, ...]:
        """The extents of a mesh or torus; for a tree, the most children at each depth."""
        return self.network.dims

    @property
    def ranks(self) -> int:
        """The number of ranks."""
        return len(self.node_of)

    @functools.cached_property
    def nodes(self) -> Ints:
        """The nodes that have ranks, in the order of their first ranks."""
        return self.node_of[np.sort(np.unique(self.node_of, return_index=True)[1])]

    def coords(self, rank: ArrayLike) -> Ints:
        """The coordinates of a rank's node; for an array of ranks, a row for each."""
        return np.array(self.network.coords[self._nodes_of(rank)])

    def rank(self, coords: Sequence[int], slot: int = 0) -> int:
        """The `slot`-th rank of the node at `coords`."""
        ranks = np.flatnonzero(self.node_of == self._node(coords))
        if not 0 <= slot < len(ranks):
            raise Error(f"the node at {tuple(coords)} has {len(ranks)} ranks, so no slot {slot}")
        return int(ranks[slot])

    def hops(self, a: ArrayLike, b: ArrayLike) -> Ints:
        """The links between two ranks, or between arrays of them; 0 within a node."""
        return self.network.hops(self._nodes_of(a), self._nodes_of(b))[()]

    def _check_connected(self, node_of: Ints) -> None:
        if isinstance(self.network, Tree) and self.network.split and self.hosts:
            fabric = self.network.paths[node_of, 0]
            if (apart := fabric != fabric[0]).any():
                a, b = (self.hosts[node] for node in node_of[[0, apart.argmax()]])
                raise Error(f"{self.network}: no switch joins {a} and {b}; allocate one fabric")

    def _nodes_of(self, ranks: ArrayLike) -> Ints:
        return self.node_of[indices(ranks, self.ranks, "ranks")]

    @functools.cached_property
    def _named(self) -> dict[str, int]:
        return {name: node for node, name in enumerate(self.hosts or ()) if name}

    def _node(self, node: int | str | Sequence[int]) -> int:
        network = self.network
        if isinstance(node, str):
            for name in (node, node.partition(".")[0]):
                if name in self._named:
                    return self._named[name]
            if not re.fullmatch("[0-9]{1,18}", node):
                hint = "" if self.hosts else "; its nodes have only numbers, unless hosts are given"
                raise Error(f"{network} has no node named {node!r}{hint}")
            node = int(node)
        if isinstance(node, int | np.integer):
            if not 0 <= node < len(network.coords):
                raise Error(f"{network} has nodes 0 to {len(network.coords) - 1}, not {node}")
            return int(node)
        place = integers(node, "a node's coordinates")
        if place.shape == (len(self.dims),) and ((place >= 0) & (place < self.dims)).all():
            if isinstance(network, Lattice):
                return int(np.ravel_multi_index(tuple(place), self.dims))
            if (found := (network.coords == place).all(axis=1)).any():
                return int(found.argmax())
        raise Error(f"{network} has no node at {place.tolist()}")

    def _numbers(self, nodes: Iterable[int | str | Sequence[int]]) -> Ints:
        return np.array([self._node(node) for node in _few(nodes, "nodes")], dtype=np.int64)

    def _allocation(self, nodes: list[Any]) -> Ints:
        chosen = self._numbers(nodes)
        if (repeats := ranks_within(chosen)).any():
            node = int(chosen[repeats.argmax()])
            raise Error(
                f"the allocation lists node {self.hosts[node] if self.hosts else node} twice"
            )
        return chosen
