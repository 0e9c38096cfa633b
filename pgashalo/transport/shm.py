"""Links within a node: counters and buffers in a shared window. csrc/link_shm.c drives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from .._native import ffi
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
    pairs = enumerate(zip(flow.mine, flow.theirs, strict=True))
    moves = {k: flow.move(mine, theirs) for k, (mine, theirs) in pairs if theirs.base is not None}
    nbytes = sum(flow.mine[k].nbytes for k in moves)
    least = DIRECT_RUN if nbytes < CACHED_BYTES else UNCACHED_DIRECT_RUN
    long_runs = sum(flow.mine[k].nbytes * move.run for k, move in moves.items()) >= least * nbytes
    return frozenset(moves) if long_runs else frozenset()


class Quarters(NamedTuple):
    """The offsets of what one end of a link keeps in its part of the window."""

    sign: int
    turn: int
    spots: int
    half: int = 0
    spare: int = 0


def connect(
    context: Context, links: Sequence[Link], arrays: int | None, what: str
) -> SharedWindow | None:
    """Set `links` up, and return their window, or None on all ranks if a node has no room.

    Collective. This rank's part of the window begins with its bell. Each link adds this rank's
    counters, and its half of the link's double buffer. If a call may bring its own `arrays`,
    direct copies also get a spare double buffer, which has no memory until one does.
    """
    arena, places = Arena(LINE), {}
    for link in links:
        for flow in (link.send, link.receive):
            flow.direct = _direct_pieces(flow, link)
        spots = 2 * (arrays or 0) * ffi.sizeof("ph_spot") * _is_direct(link)
        counters = arena.take(LINE), arena.take(LINE), arena.take(spots)
        places[link] = Quarters(
            *counters, 0 if _is_lazy(link) else arena.take(_half(link), link.slot)
        )
    needed = arena.size
    for link in links:
        half = arena.take(_half(link)) if _is_lazy(link) else places[link].half
        spare = arena.take(2 * _spare_half(link.send, arrays))
        places[link] = places[link]._replace(half=half, spare=spare)

    window = SharedWindow.allocate(context, needed, arena.size - needed)
    if context.maximum([window is None], what)[0] or window is None:
        for link in links:
            link.send.direct = link.receive.direct = frozenset()
        return None

    offers: dict[int, dict[tuple[int, int], Quarters]] = {link.rank: {} for link in links}
    for link, place in places.items():
        offers[link.rank][link.key] = place
    answers = context.neighbour_exchange(offers)
    for link in links:
        mine, theirs = (address_of(window.part(rank)) for rank in (context.rank, link.rank))
        here = Quarters(*(mine + at for at in places[link]))
        there = Quarters(*(theirs + at for at in answers[link.rank][link.key]))
        _wire(link, here, there, window)
        link.c.shm.bell = ffi.cast("uint32_t *", theirs)
        for flow, sender, copy in (
            (link.send, here, link.c.shm.send),
            (link.receive, there, link.c.shm.receive),
        ):
            flow.spare = Buffer(sender.spare, _spare_half(flow, arrays), window)
            copy.turn = ffi.cast("uint64_t *", sender.turn if flow.direct else 0)
            copy.spots = ffi.cast("ph_spot *", sender.spots)
            copy.spare, copy.spare_bytes = sender.spare, 2 * flow.spare.flip
    return window


def _wire(link: Link, here: Quarters, there: Quarters, window: SharedWindow) -> None:
    c = link.c.shm
    c.mine, c.theirs = ffi.cast("ph_sign *", here.sign), ffi.cast("ph_sign *", there.sign)
    # The halves swap roles after each exchange: csrc/link_shm.c says why.
    link.receive.buffer = Buffer(here.half, there.half - here.half, window)
    link.send.buffer = Buffer(there.half, here.half - there.half, window)
    c.inbox, c.outbox = link.receive.buffer.place, link.send.buffer.place
    if _is_lazy(link):
        link.uncommitted += [(here.half, _half(link)), (there.half, _half(link))]
    if direct := _is_direct(link):
        c.their_arrays = len(link.their_arrays)
        c.their_own = link.new("uintptr_t[]", [0, *link.their_arrays])
        c.their_given = link.new("uintptr_t[]", 1 + len(link.their_arrays))
    staged = link.send.staged_bytes or link.receive.staged_bytes
    link.path = "direct+staged" if direct and staged else "direct" if direct else "staged"


def _is_direct(link: Link) -> bool:
    return bool(link.send.direct or link.receive.direct)


def _spare_half(flow: Flow, arrays: int | None) -> int:
    return 0 if arrays is None else round_up(flow.nbytes - flow.staged_bytes, LINE)


def _half(link: Link) -> int:
    """The size of either half, which serves both directions, and every round of its slot."""
    flows = (link.send, link.receive)
    if not any(flow.staged_bytes for flow in flows):
        return 0
    return round_up(max(f.recycled.nbytes if f.recycled else f.staged_bytes for f in flows), LINE)


def _is_lazy(link: Link) -> bool:
    return link.key[0] > 0 and _half(link) > LAZY_BYTES
