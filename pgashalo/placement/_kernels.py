"""The C mappers, and an allocation in the form that they take."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._checks import Floats, Ints, ranks_within
from ._native import ffi, lib
from .graph import Graph, adjacency
from .machine import Machine
from .networks import Lattice

NEVER_WRAPS = 2**29
TOTAL_MASS = 2**28


def _int32(values: Any) -> Any:
    return ffi.from_buffer("int32_t[]", np.ascontiguousarray(values, np.int32))


def _call(function: Any, graph: Graph, *arguments: Any) -> None:
    start, neighbour, weight = adjacency(graph)
    rows = [ffi.from_buffer("int64_t[]", start), _int32(neighbour)]
    rows.append(ffi.from_buffer("double[]", weight))
    if function(ffi.new("graph_t *", [graph.tasks, *rows]), *arguments):
        raise MemoryError(f"not enough memory to map {graph}")


def diagonals(graph: Graph) -> NDArray[np.bool_]:
    """Which entries of a graph's adjacency are a box stencil's edges and corners."""
    marks = np.zeros(len(adjacency(graph).neighbour), np.bool_)
    _call(lib.mark_diagonals, graph, ffi.from_buffer("bool[]", marks))
    return marks


class Allocation:
    """A machine's nodes, numbered from 0. The mappers return such a number for each task.

    On a torus, each axis of `place` is turned so that the allocation's widest gap is at its end.
    """

    def __init__(self, machine: Machine) -> None:
        self.network = network = machine.network
        self.nodes, self.node_of, self.slots = np.unique(
            machine.node_of, return_inverse=True, return_counts=True
        )
        self._rank_in = np.argsort(self.node_of, kind="stable")
        self._period = None
        if isinstance(network, Lattice):
            self.place = network.coords[self.nodes]
            self._period = np.where(network.wraps, network.dims, NEVER_WRAPS)
            for axis in np.flatnonzero(network.wraps):
                n, used = network.dims[axis], np.unique(self.place[:, axis])
                first = used[np.diff(used, prepend=used[-1] - n).argmax()]
                self.place[:, axis] = (self.place[:, axis] - first) % n
        else:
            self.place = network.paths[self.nodes]

    @property
    def _first_slot(self) -> Ints:
        return np.concatenate([[0], self.slots.cumsum()])

    def single(self) -> Allocation:
        """The same nodes with one slot each."""
        other = copy.copy(self)
        other.slots = np.ones_like(self.slots)
        return other

    def ranks(self, nodes: Ints) -> Ints:
        """A rank on each task's node."""
        return self._rank_in.take(self._slots_for(nodes))

    def _slots_for(self, nodes: Ints) -> Ints:
        return np.asarray(self._first_slot[nodes] + ranks_within(nodes))

    def hop_bytes(self, graph: Graph, nodes: Ints) -> float:
        """The cost of a mapping."""
        nodes = self.nodes[nodes]
        hops = self.network.hops(nodes[graph.sources], nodes[graph.targets])
        return float((graph.bytes * hops).sum())

    def bisect(
        self, graph: Graph, seed: int, coords: Ints | None = None, wrap: bool = True
    ) -> Ints:
        """Halve tasks and nodes together. Without `wrap`, a torus counts as a mesh."""
        geometry = (0, ffi.NULL) if coords is None else (coords.shape[1], _int32(coords))
        nodes = np.zeros(graph.tasks, np.int32)
        return self._map(lib.map_by_bisection, graph, nodes, *geometry, ffi.NULL, seed, wrap=wrap)

    def share(self, graph: Graph, loads: Floats) -> Ints:
        """Compact parts of a graph, with loads roughly in proportion to the nodes' slots."""
        mass = _int32(1 + loads * (TOTAL_MASS / (loads.sum() or 1)))
        nodes = np.zeros(graph.tasks, np.int32)
        return self._map(lib.map_by_bisection, graph, nodes, 0, ffi.NULL, mass, 0, wrap=False)

    def greedy(self, graph: Graph) -> Ints:
        """Place task after task beside its placed neighbours, from the middle outwards."""
        centre = abs(self.place - self.place.mean(axis=0)).sum(axis=1).argmin()
        return self._map(lib.map_greedily, graph, np.zeros(graph.tasks, np.int32), int(centre))

    def exchange(self, graph: Graph, nodes: Ints, trials: int, hot: float, seed: int) -> Ints:
        """Improve a mapping by exchanges, cooling from a temperature of `hot` hop-bytes to 0."""
        near = self._near()
        slots = self._slots_for(nodes).astype(np.int32)
        arguments = near.shape[1], _int32(near), trials, hot, 0.0, seed
        better = self._map(lib.exchange_pairs, graph, slots, *arguments)
        return np.searchsorted(self._first_slot, better, side="right") - 1

    def _near(self) -> Ints:
        """For each node, itself and the next allocated node in each direction."""
        node = np.arange(len(self.nodes))
        orders = [np.lexsort(self.place.T[::-1])]
        if self._period is not None:
            axes = np.flatnonzero(np.ptp(self.place, axis=0))
            orders = [np.lexsort(np.roll(self.place.T, -axis, 0)) for axis in axes]
        columns = [node] * (1 if self.slots.max() == 1 else 6 * len(orders) or 1)
        for order in orders:
            position = np.argsort(order)
            columns += [order[(position + step) % len(node)] for step in (-1, 1)]
        return np.stack(columns, axis=1)

    def _map(
        self, function: Any, graph: Graph, result: Any, *arguments: Any, wrap: bool = True
    ) -> Ints:
        period = ffi.NULL
        if self._period is not None:
            period = _int32(np.maximum(self._period, 0 if wrap else NEVER_WRAPS))
        arrays = [_int32(self.place), period, _int32(self._first_slot)]
        network = ffi.new("network_t *", [*self.place.shape, *arrays])
        _call(function, graph, network, *arguments, ffi.from_buffer("int32_t[]", result))
        return np.asarray(result, np.int64)
