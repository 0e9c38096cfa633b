"""Turns ordered tasks into engines, and into the nodes that a rank runs."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._native import lib
from ..arrays.field import Field
from ..arrays.halo import Halo
from ..datatypes import OPS
from ..plan.engine import Engine
from ..runtime.context import Context
from ..transport.link import Round
from .data import Buffers, Reduction, Ring, Tally
from .engines import Engines
from .nodes import Exchange, Hazards, Node, StepNodes
from .routes import Ghosts, Need, reduction_route, shift_routes
from .tasks import Datum, Declaration, Read

# Ghosts are exchanged after the task that writes the field, or at one of these two places.
EACH_STEP = -1  # when a step begins
EACH_RUN = -2  # when a run begins: later steps find the ghosts as the last one left them


class Halos(NamedTuple):
    """The ghosts that are exchanged at one place of the step, in one transfer for each rank."""

    ghosts: list[Ghosts]
    engine: Engine | None  # None if nothing crosses this rank's border
    copies: dict[tuple[Field, int], Engine]  # by field and block


class Transfers:
    """The engines of a graph, by what they serve. `connect` is collective."""

    def __init__(self, context: Context, engines: Engines) -> None:
        self._context, self._engines = context, engines
        self.halos: dict[int, Halos] = {}
        self.exchanges: dict[Declaration, Exchange] = {}
        self.shifts: dict[Ring, int] = defaultdict(int)  # in each step

    @property
    def neighbours(self) -> set[int]:
        """The other ranks that this one ever waits for. They also wait for it."""
        engines = [exchange.engine for exchange in self.exchanges.values()]
        engines += [halos.engine for halos in self.halos.values() if halos.engine]
        return {link.rank for engine in engines for link in engine.links} - {self._context.rank}

    def connect(self, order: Sequence[Declaration]) -> None:
        """Make the engines that the tasks need."""
        for place, needs in sorted(_needs(order).items()):
            self.halos[place] = self._halos(needs)
        for task in order:
            if task.plan:
                # A halo's own `start` may leave work for its `wait`, which a graph never calls.
                engine, halo = task.plan.inner.engine, isinstance(task.plan, Halo)
                start = partial(engine.start, engine.own) if halo else task.plan.start
                self.exchanges[task] = Exchange(engine, start)
            elif task.shifted:
                self.exchanges[task] = self._shift(task.shifted, *task.ends)
            elif task.reduction:
                self.exchanges[task] = self._reduce(task.reduction.inner, task.name)

    def _halos(self, needs: Sequence[Need]) -> Halos:
        copies = {}
        with self._context.together("Graph.build"):
            ghosts = [Ghosts(need, self._context.rank) for need in needs]
            for group in ghosts:
                for block, round_ in group.copies.items():
                    copies[group.field, block] = self._engines.local(round_)
        sends = [transfer for group in ghosts for transfer in group.sends]
        receives = [transfer for group in ghosts for transfer in group.receives]
        engine = self._engines.new([[Round(sends, receives)]])
        return Halos(ghosts, engine if engine.links else None, copies)

    def _shift(self, buffers: Buffers, to: int | None, source: int | None) -> Exchange:
        engine = self._engines.new(shift_routes(buffers, self._context.rank, to, source))
        ring = buffers.inner
        earlier = self.shifts[ring]
        self.shifts[ring] += 1
        return Exchange(engine, lambda: engine.start(engine.call(ring.index(earlier))))

    def _reduce(self, tally: Tally, name: str) -> Exchange:
        rank, size = self._context.rank, self._context.size
        total, echo = tally.total, np.empty_like(tally.total)
        route = reduction_route(total, echo, rank, size, f"its part of {name!r}")
        engine = self._engines.new([route or [Round((), ())]])
        is_guest = rank >= 1 << size.bit_length() - 1

        def start() -> None:
            tally.combine_blocks()
            engine.start(engine.call(0, lib.PH_REPLACE if is_guest else OPS[tally.op]))

        def end() -> None:
            if is_guest:
                total[...] = echo
            tally.publish()

        return Exchange(engine, start, end)


def _needs(order: Sequence[Declaration]) -> dict[int, list[Need]]:
    """The ghosts to exchange at each place. One exchange serves until the next write."""
    written_at: dict[Field, int] = {}
    reads: dict[tuple[int, Field], list[Read]] = defaultdict(list)
    for place, task in enumerate(order):
        for read in task.reads:
            if isinstance(read.data, Field) and read.ghosts:
                reads[written_at.get(read.data, EACH_STEP), read.data].append(read)
        written_at |= {field: place for field in task.writes if isinstance(field, Field)}
    needs = defaultdict(list)
    for (place, field), group in reads.items():
        last = reads.get((written_at.get(field, EACH_STEP), field))
        kept = place == EACH_STEP and last and Need.of(field, last) == Need.of(field, last + group)
        needs[EACH_RUN if kept else place].append(Need.of(field, group))
    return needs


class Wiring:
    """Lays a step's nodes out in the serial order, from which their dependences follow."""

    def __init__(self, order: Sequence[Declaration], transfers: Transfers, *, first: bool) -> None:
        self._transfers, self._hazards = transfers, Hazards()
        self._nodes: list[Node] = []
        self._of_task: dict[Declaration, list[Node]] = {}
        self._shifts: dict[Buffers, int] = defaultdict(int)  # so far in the step
        self._fills: dict[Hashable, list[Node]] = {}  # what brings a block's ghosts
        # These blocks go first, so that what the neighbours need from them can leave early.
        self._border = {
            (group.field.grid, block)
            for halos in transfers.halos.values()
            for group in halos.ghosts
            for block in group.sent_to
        }
        if first:
            self._add_halos(EACH_RUN)
        self._add_halos(EACH_STEP)
        for place, task in enumerate(order):
            if task.function:
                self._add_calls(task, place, task.function)
            else:
                self._add_transfer(task, place)
            self._obey_after(task)
            self._add_halos(place)
        self.step = StepNodes(self._nodes)

    def _add(self, name: str, priority: tuple[int, ...], **parts: Any) -> Node:
        self._nodes.append(Node(name, priority, **parts))
        return self._nodes[-1]

    def _add_halos(self, place: int) -> None:
        if place not in self._transfers.halos:
            return
        ghosts, engine, copies = self._transfers.halos[place]
        if engine:
            name = f"ghosts of {', '.join(group.field.name for group in ghosts)}"
            exchange = Exchange(engine, partial(engine.start, engine.own))
            start = self._add(name, (place,), exchange=exchange)
            start.arrivals = {link.rank: self._add(name, (place,)) for link in engine.links}
        # Filling a block's ghosts counts as reading it: it must lie between the same two writes,
        # and can go on beside tasks that read only the interior.
        for group in ghosts:
            field = group.field
            for block in (block.index for block in field.blocks):
                fills = self._fills[field, block] = []
                if ranks := group.sent_to.get(block, set()) | group.filled_by.get(block, set()):
                    self._hazards.read(start, (field, block), [start.arrivals[r] for r in ranks])
                    fills += [start.arrivals[rank] for rank in group.filled_by.get(block, ())]
                if copy := copies.get((field, block)):
                    call = partial(lib.ph_exchange, copy.own.c)
                    name = f"local ghosts of {field.name}"
                    fills.append(self._add(name, (), block=block, call=call, is_copy=True))
                    for source in {block, *group.sources[block]}:
                        self._hazards.read(fills[-1], (field, source))

    def _places(self, datum: Datum, block: int | None) -> Sequence[Hashable]:
        """The memory that a node on `block`, or on the whole rank, touches of `datum`."""
        if isinstance(datum, Field):
            blocks = [b.index for b in datum.blocks] if block is None else [block]
            return [(datum, index) for index in blocks]
        if isinstance(datum, Buffers):
            return [(datum, self._shifts[datum] % len(datum.inner.arrays))]
        return [id(datum)]

    def _access(self, node: Node, task: Declaration) -> None:
        for read in task.reads:
            for place in self._places(read.data, node.block):
                self._hazards.read(node, place)
                for fill in self._fills.get(place, ()) if read.ghosts else ():
                    node.before.add(fill)
                    # Copied just ahead of their first reader, ghosts are still in its cache.
                    fill.priority = min(fill.priority or node.priority, node.priority)
        for datum in task.writes:
            for place in self._places(datum, node.block):
                self._hazards.write(node, place)

    def _add_calls(self, task: Declaration, place: int, function: Callable[..., Any]) -> None:
        blocks = {d: d.blocks for d in task.data if isinstance(d, Field)}
        indices = [block.index for block in next(iter(blocks.values()))] if blocks else [None]
        nodes = self._of_task[task] = []
        for k, index in enumerate(indices):
            arguments = [blocks[d][k] if isinstance(d, Field) else d for d in task.data]
            call = self._bind(function, arguments)
            if task.reduction:
                call = partial(_contribute, task.reduction.inner, k, call)
            priority = (place, (task.grid, index) not in self._border, k)
            nodes.append(self._add(task.name, priority, block=index, call=call))
            self._access(nodes[-1], task)
        if not nodes:  # on a rank without cells, the task still links those before and after it
            nodes.append(self._add(task.name, (place,), call=lambda: None))
        if task.reduction:
            exchange = self._transfers.exchanges[task]
            total = self._add(f"reduction of {task.name}", (place,), exchange=exchange)
            total.before.update(nodes)
            self._hazards.write(total, id(task.reduction))

    def _bind(self, function: Callable[..., Any], arguments: list[Any]) -> Callable[[], Any]:
        """The call. Buffers and reductions are looked up each time, the rest once."""

        def getter(item: Any) -> Callable[[], Any]:
            if isinstance(item, Buffers):
                return partial(item.inner.after, self._shifts[item])
            return (lambda: item.value) if isinstance(item, Reduction) else (lambda: item)

        if not any(isinstance(item, Buffers | Reduction) for item in arguments):
            return partial(function, *arguments)
        getters = [getter(item) for item in arguments]
        return lambda: function(*[get() for get in getters])

    def _add_transfer(self, task: Declaration, place: int) -> None:
        node = self._add(task.name, (place,), exchange=self._transfers.exchanges[task])
        self._of_task[task] = [node]
        if buffers := task.shifted:
            self._hazards.read(node, self._places(buffers, None)[0])
            self._shifts[buffers] += 1
        else:
            self._hazards.write(node, task.plan)  # a plan has one exchange in flight at a time
        self._access(node, task)

    def _obey_after(self, task: Declaration) -> None:
        for other in task.after:
            # A shift leaves the old block where it is, so it need not wait for its readers.
            if any(read.data is task.shifted for read in other.reads):
                continue
            mine, theirs = self._of_task[task], self._of_task[other]
            by_block = task.grid is not None and task.grid is other.grid
            for k, node in enumerate(mine):
                node.before.update(theirs[k : k + 1] if by_block else theirs)


def _contribute(tally: Tally, block: int, call: Callable[[], Any]) -> None:
    tally.store(block, call())
