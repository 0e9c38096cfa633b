"""Links within a node: counters and buffers in a shared window, replayed wholly in C."""

from __future__ import annotations

from collections.abc import Sequence

from ..memory.shared import SharedWindow, address_of, round_up
from ..runtime.context import Context
from .link import LINE, Arena, Buffer, Flow, Link

# Data goes straight into the neighbour's array if its average byte lies in a run of this many.
# Shorter runs share cache lines with cells that the neighbour is using, so they are packed instead.
DIRECT_RUN = 320
# Packed data of this size no longer stays in the cache, and then runs of one line are enough.
CACHED_BYTES, UNCACHED_DIRECT_RUN = 2 << 20, 64

# Buffers above this size, for routes that a program may never use, get their memory on first use.
LAZY_BYTES = 64 << 20


def _direct_pieces(flow: Flow, link: Link) -> frozenset[int]:
    """The pieces to copy in one step. Both ends work it out, and come to the same answer."""
    if link.round.ordered or not flow.paired:
        return frozenset()
    moves = {k: flow.move(k, theirs) for k, theirs in enumerate(flow.theirs) if theirs.address}
    nbytes = sum(flow.mine[k].nbytes for k in moves)
    least = DIRECT_RUN if nbytes < CACHED_BYTES else UNCACHED_DIRECT_RUN
    long_runs = sum(flow.mine[k].nbytes * move.run for k, move in moves.items()) >= least * nbytes
    return frozenset(moves) if long_runs else frozenset()


def connect(context: Context, links: Sequence[Link], what: str) -> SharedWindow | None:
    """Set `links` up, and return their window, or None on all ranks if a node has no room.

    Collective. This rank's part of the window begins with its bell. Each link adds this rank's
    two counters, and its half of the link's double buffer.
    """
    arena, regions, lazy = Arena(LINE), {}, []
    for link in links:
        for flow in (link.send, link.receive):
            flow.direct = _direct_pieces(flow, link)
        regions[link.rank, link.key] = [arena.take(LINE), arena.take(LINE)]
        if _is_lazy(link):
            lazy.append(link)
        else:
            regions[link.rank, link.key].append(arena.take(_half(link), link.slot))
    needed = arena.size
    for link in lazy:
        regions[link.rank, link.key].append(arena.take(_half(link)))

    window = SharedWindow.allocate(context, needed, arena.size - needed)
    if context.maximum([window is None], what)[0] or window is None:
        for link in links:
            link.send.direct = link.receive.direct = frozenset()
        return None

    offers: dict[int, dict[tuple[int, int], list[int]]] = {link.rank: {} for link in links}
    for (rank, key), offsets in regions.items():
        offers[rank][key] = offsets
    answers = context.neighbour_exchange(offers)
    here = address_of(window.part(context.rank))
    for link in links:
        there = address_of(window.part(link.rank))
        started, link.send.turn, inbox = (here + at for at in regions[link.rank, link.key])
        theirs, link.receive.turn, outbox = (there + at for at in answers[link.rank][link.key])
        link.counters = (started, theirs, there)
        # The halves swap roles after each exchange: csrc/replay.c says why.
        link.receive.buffer = Buffer(inbox, outbox - inbox, window)
        link.send.buffer = Buffer(outbox, inbox - outbox, window)
        if _is_lazy(link):
            link.uncommitted += [(inbox, _half(link)), (outbox, _half(link))]
        direct = link.send.direct or link.receive.direct
        staged = link.send.staged_bytes or link.receive.staged_bytes
        link.path = "direct+staged" if direct and staged else "direct" if direct else "staged"
    return window


def _half(link: Link) -> int:
    """The size of either half, which serves both directions, and every round of its slot."""
    flows = (link.send, link.receive)
    if not any(flow.staged_bytes for flow in flows):
        return 0
    return round_up(max(f.recycled.nbytes if f.recycled else f.staged_bytes for f in flows), LINE)


def _is_lazy(link: Link) -> bool:
    return link.key[0] > 0 and _half(link) > LAZY_BYTES
