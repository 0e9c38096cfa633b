"""Links within a node: counters and buffers in a shared window, replayed wholly in C."""

from __future__ import annotations

from collections.abc import Sequence

from ..context import Context
from ..segments.shared import SharedWindow, address_of, round_up
from .link import LINE, Arena, Buffer, Flow, Link

# Data goes straight into the neighbour's array if its runs average this many bytes. Shorter runs
# share their cache lines with cells that the neighbour is using, so they are packed instead.
DIRECT_RUN = 40

# Buffers above this size, for routes that a program may never use, get their memory on first use.
LAZY_BYTES = 64 << 20


def _direct_pieces(flow: Flow, link: Link) -> frozenset[int]:
    """The pieces to copy in one step. Both ends work it out, and come to the same answer."""
    if link.round.ordered or not flow.paired:
        return frozenset()
    moves = {k: flow.move(k, theirs) for k, theirs in enumerate(flow.theirs) if theirs.address}
    nbytes = sum(flow.mine[k].nbytes for k in moves)
    long_runs = nbytes >= DIRECT_RUN * sum(move.runs for move in moves.values())
    return frozenset(moves) if long_runs else frozenset()


def connect(context: Context, links: Sequence[Link], what: str) -> SharedWindow | None:
    """Set `links` up, and return their window, or None on all ranks if a node has no room.

    Collective. This rank's part of the window begins with its bell. Each link adds this rank's
    two counters, and the double buffer into which the neighbour packs.
    """
    arena, regions, lazy = Arena(LINE), {}, []
    for link in links:
        for flow in (link.send, link.receive):
            flow.direct = _direct_pieces(flow, link)
        regions[link.rank, link.key] = [arena.take(LINE), arena.take(LINE)]
        if _is_lazy(link, link.receive):
            lazy.append(link)
        else:
            regions[link.rank, link.key].append(arena.take(2 * _half(link.receive), link.slot))
    needed = arena.size
    for link in lazy:
        regions[link.rank, link.key].append(arena.take(2 * _half(link.receive)))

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
        for flow, address in ((link.receive, inbox), (link.send, outbox)):
            flow.buffer = Buffer(address, _half(flow), window)
            if _is_lazy(link, flow):
                link.uncommitted.append((address, 2 * _half(flow)))
        direct = link.send.direct or link.receive.direct
        staged = link.send.staged_bytes or link.receive.staged_bytes
        link.path = "direct+staged" if direct and staged else "direct" if direct else "staged"
    return window


def _half(flow: Flow) -> int:
    return round_up(flow.room, LINE)


def _is_lazy(link: Link, flow: Flow) -> bool:
    return link.key[0] > 0 and flow.staged_bytes > LAZY_BYTES
