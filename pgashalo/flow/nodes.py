"""One rank's part of a step: calls and transfers, and which of them waits for which."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from ..plan.engine import Engine


@dataclass
class Exchange:
    """An engine as a node runs it. `end` is called once it has finished."""

    engine: Engine
    start: Callable[[], object]
    end: Callable[[], object] | None = None


@dataclass(eq=False, slots=True)
class Node:
    """A call on one block, an exchange, or else the notification of one link of an exchange."""

    name: str
    priority: tuple[int, ...] = ()  # of the calls that are ready, the lowest runs first
    block: int | None = None
    call: Callable[[], object] | None = None
    is_copy: bool = False  # the call is our own, and fills ghosts from blocks of this rank
    exchange: Exchange | None = None
    arrivals: dict[int, Node] = field(default_factory=dict)  # an exchange's links, by rank
    before: set[Node] = field(default_factory=set)
    successors: list[Node] = field(default_factory=list)
    number: int = 0


class Hazards:
    """Makes nodes wait as they must to give the result of running them in the order of arrival."""

    def __init__(self) -> None:
        self._writer: dict[Hashable, Node] = {}
        self._readers: dict[Hashable, list[Node]] = defaultdict(list)

    def read(self, node: Node, place: Hashable, until: Iterable[Node] | None = None) -> None:
        """`node` reads `place`, up to its own end or to that of all the nodes `until`."""
        if self._writer.get(place, node) is not node:
            node.before.add(self._writer[place])
        self._readers[place] += [node] if until is None else until

    def write(self, node: Node, place: Hashable) -> None:
        """`node` writes `place`."""
        self.read(node, place)
        node.before.update(other for other in self._readers.pop(place) if other is not node)
        self._writer[place] = node


class StepNodes:
    """Nodes numbered by priority, and the state in which each replay of them begins."""

    def __init__(self, nodes: Iterable[Node]) -> None:
        self.nodes = sorted(nodes, key=lambda node: node.priority)
        for number, node in enumerate(self.nodes):
            node.number = number
            for earlier in node.before:
                earlier.successors.append(node)
        self.missing = [len(node.before) for node in self.nodes]
        free = [node for node in self.nodes if not node.before]
        self.calls = [node.number for node in free if node.call]
        self.exchanges = [node for node in free if node.exchange]
