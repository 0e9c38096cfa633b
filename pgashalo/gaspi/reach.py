"""Finds a segment its memory, and decides how the ranks reach one another's."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from .._native import lib
from ..errors import Error, size_text
from ..memory import capacity
from ..memory.shared import (
    CURE,
    Bytes,
    SharedWindow,
    address_of,
    array_windows,
    private_bytes,
    warn_no_room,
    window_name,
)
from ..runtime.context import Context
from .access import SLOT, TARGET, WORD, Access
from .remote import Remote


class Options(NamedTuple):
    """The checked arguments of a segment."""

    slots: int
    per_node: bool
    transport: str
    timeout: float | None


class Reach(NamedTuple):
    """This rank's bytes, the way to the others', and what the checks of offsets need to know."""

    data: Bytes
    access: Access
    sizes: list[int]
    misaligned: frozenset[int]  # ranks whose memory does not begin on a word


def _private(context: Context, nbytes: int) -> dict[int, Bytes]:
    with context.together("Segment"):
        memory = private_bytes(nbytes)
    return {context.rank: memory}


def _shared(context: Context, nbytes: int, options: Options) -> dict[int, Bytes]:
    """The parts of this node's ranks; on every node just one's own, if any lacks the room."""
    first = min(context.node_ranks)
    window = None
    if context.node.size > 1:
        holds = not options.per_node or context.rank == first
        window = SharedWindow.allocate(context, nbytes if holds else 0)
    (cramped,) = context.maximum([window is None and context.node.size > 1], "Segment")
    if cramped and (options.per_node or options.transport == "shm"):
        needy = "per_node=True" if options.per_node else "transport 'shm'"
        raise Error(f"a Segment with {needy} has no room in {capacity.SHARED_FOLDER}. {CURE}")
    if cramped:
        warn_no_room(context, "a Segment")
    parts = _private(context, nbytes if window is None or cramped else 0)
    if window is None or cramped:
        return parts
    window.keep_at_fork(first if options.per_node else context.rank)
    return {r: window.part(first if options.per_node else r) for r in context.node_ranks}


def allocate(context: Context, nbytes: int, options: Options) -> Reach:
    """A segment of zeros. Collective."""
    counted = nbytes if not options.per_node or context.node.rank == 0 else 0
    capacity.require(context, counted, f"a Segment of {size_text(nbytes)}")
    if options.transport == "rma" and not options.per_node:
        return _connect(context, _private(context, nbytes), options)
    return _connect(context, _shared(context, nbytes, options), options)


def bind(context: Context, data: Bytes, options: Options) -> Reach:
    """A segment on the caller's bytes, which the node can reach if they lie in a field."""
    windows = dict(array_windows.items())  # by keys, a window could be collected midway
    name = window_name(data)
    start = address_of(data) - address_of(windows[name]) if name else 0
    places = context.node.allgather((name, start, len(data)))
    parts = {
        rank: windows[name][start : start + size] if size else data[:0]
        for rank, (name, start, size) in zip(context.node_ranks, places, strict=True)
        if name in windows or not size
    }
    return _connect(context, parts | {context.rank: data}, options)


def _connect(context: Context, parts: dict[int, Bytes], options: Options) -> Reach:
    """`parts` holds the memory that is mapped into this process, by rank."""
    rank, data = context.rank, parts[context.rank]
    (apart,) = context.maximum([len(parts) < context.size], "Segment")
    if apart and options.transport == "shm":
        raise Error(
            "transport 'shm' cannot reach memory that is private to a rank: bind a field's data, "
            "or use 'auto' or 'rma'"
        )
    table_bytes = lib.PH_BELL_BYTES + SLOT * options.slots
    capacity.require(context, table_bytes, f"a Segment's {options.slots} slots")
    if options.transport != "rma" or options.per_node:
        tables = _shared(context, table_bytes, options)
    else:
        tables = _private(context, table_bytes)
    mapped = {r: (parts[r], tables[r]) for r in parts.keys() & tables.keys()}

    holder = min(context.node_ranks) if options.per_node else rank
    facts = np.empty((context.size, 3), np.int64)
    context.comm.Allgather(np.array([len(data), address_of(data) % WORD, holder], np.int64), facts)
    context.departures.neighbours.update(context.node_ranks)
    targets = np.zeros(context.size, TARGET)
    targets["size"], targets["holder"] = facts[:, 0], facts[:, 2]
    direct = not apart and options.transport != "rma" and len(tables) == context.size
    direct |= context.size == 1  # not every MPI can make a window for one rank
    access = (Access if direct else Remote)(
        context, targets, mapped, options.slots, options.timeout
    )
    access.name = "rma" if options.transport == "rma" else access.name
    misaligned = frozenset(np.flatnonzero(facts[:, 1]).tolist())
    return Reach(data, access, facts[:, 0].tolist(), misaligned)
