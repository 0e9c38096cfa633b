"""The order of a step's tasks, from what they declare. It is the same on every rank."""

from __future__ import annotations

import heapq
import itertools
from collections import defaultdict
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

from ..errors import Error
from .tasks import Datum, Declaration, describe

# For each task's number: those that must run before it, each with the reason.
Edges = list[dict[int, str]]


def serial_order(tasks: Sequence[Declaration]) -> list[Declaration]:
    """An order in which to run `tasks` one by one. Any other that is allowed gives the same."""
    data: dict[int, Datum] = {}
    writers: dict[int, list[int]] = defaultdict(list)
    for k, task in enumerate(tasks):
        for datum in [*task.writes, *filter(None, [task.reduction])]:
            data[id(datum)] = datum
            writers[id(datum)].append(k)
    names = {key: describe(datum, tasks) for key, datum in data.items()}
    reads = [(k, read, id(read.data)) for k, task in enumerate(tasks) for read in task.reads]
    number = {task: k for k, task in enumerate(tasks)}

    edges: Edges = [{number[other]: "is declared after" for other in t.after} for t in tasks]
    for k, read, key in reads:
        for writer in writers.get(key, ()):
            if read.old and writer != k:
                edges[writer][k] = f"writes {names[key]}, whose old value is read by"
    # A reader follows every writer, but for those that have been put after it explicitly.
    explicit = _ancestors(edges, _sorted(edges, tasks))
    for k, read, key in reads:
        if not read.old and k not in writers.get(key, [k]):
            for writer in writers[key]:
                if not explicit[writer] >> k & 1:
                    edges[k].setdefault(writer, f"reads {names[key]} from")

    order = _sorted(edges, tasks)
    ancestors, place = _ancestors(edges, order), {k: at for at, k in enumerate(order)}
    for key, group in writers.items():
        for first, second in itertools.pairwise(sorted(group, key=place.__getitem__)):
            if not ancestors[second] >> first & 1:
                raise Error(
                    f"tasks {tasks[first].name!r} and {tasks[second].name!r} both write "
                    f"{names[key]}, in no set order: give one of them after="
                )
    return [tasks[k] for k in order]


def _sorted(edges: Edges, tasks: Sequence[Declaration]) -> list[int]:
    """The numbers in an order that obeys `edges`, and otherwise that of the declarations."""
    sorter = TopologicalSorter(dict(enumerate(edges)))
    try:
        sorter.prepare()
    except CycleError as error:
        links = [
            f"{tasks[later].name!r} {edges[later][earlier]} {tasks[earlier].name!r}"
            for earlier, later in itertools.pairwise(error.args[1])
        ]
        raise Error(
            f"the tasks form a cycle: {'; '.join(links)}. A task reads what the last step left "
            "with Read(..., old=True), or by being named in the writer's after="
        ) from None
    order: list[int] = []
    ready: list[int] = []
    while sorter.is_active():
        for k in sorter.get_ready():
            heapq.heappush(ready, k)
        order.append(heapq.heappop(ready))
        sorter.done(order[-1])
    return order


def _ancestors(edges: Edges, order: Sequence[int]) -> list[int]:
    """For each task, a bit for every task that precedes it, directly or not."""
    masks = [0] * len(edges)
    for k in order:
        for earlier in edges[k]:
            masks[k] |= masks[earlier] | 1 << earlier
    return masks
