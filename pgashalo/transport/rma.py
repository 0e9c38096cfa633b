"""Links by MPI RMA, in a region of a shared window. csrc/link_rma.c drives them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._native import ffi, lib
from ..errors import Error
from ..memory.regions import Region
from ..memory.shared import address_of, round_up
from ..runtime.context import Context
from .link import LARGEST_MESSAGE, LINE, Arena, Buffer, Flow, Link, worth_a_part

# Data up to this size always travels in a frame, in one trip. A frame costs two more passes over
# the data than a Get does, so longer ones pay only where trips are slow.

SHORT_FRAME = 4 << 10
LONG_FRAME = 1 << 20


class RmaPlace(NamedTuple):
    """The offsets in one rank's window of a link's inbox, and of the double buffer it offers."""

    inbox: int
    buffer: int


def _is_framed(link: Link, flow: Flow, longest: int) -> bool:
    """Frames have rings of their own, which would defeat the recycling of buffers."""
    return link.round.sized or flow.room <= (SHORT_FRAME if link.round.recycles else longest)


def _ring_blocks(flow: Flow, framed: bool) -> int:
    """Room for two frames, and for the receipts of two Gets."""
    return 2 * max(1, -(-flow.nbytes * framed // int(lib.PH_BLOCK_DATA))) + 2


def _half(flow: Flow) -> int:
    return round_up(flow.room, LINE)


class OneSided:
    """The RMA links of one plan. With `long_frames`, more of them take one trip."""

    def __init__(self, context: Context, links: Sequence[Link], *, long_frames: bool) -> None:
        self._links = links
        longest = LONG_FRAME if long_frames else SHORT_FRAME
        arena, inboxes = Arena(), {}
        for link in links:
            c = link.c.rma = link.new("ph_rma *", None)
            c.offers, c.fetches = (
                not _is_framed(link, f, longest) for f in (link.send, link.receive)
            )
            c.channel.out_blocks = _ring_blocks(link.send, not c.offers)
            c.channel.in_blocks = _ring_blocks(link.receive, not c.fetches)
            inboxes[link] = arena.take(c.channel.in_blocks * lib.PH_BLOCK)
        rings = arena.size
        buffers = {x: arena.take(2 * _half(x.send) * x.c.rma.offers, x.slot) for x in links}

        self._region = region = Region(context, arena.size)
        self.window = region.window
        region.memory[:rings] = 0
        offers: dict[int, dict[tuple[int, int], RmaPlace]] = {link.rank: {} for link in links}
        for link in links:
            place = RmaPlace(region.offset + inboxes[link], region.offset + buffers[link])
            offers[link.rank][link.key] = place
        answers = context.neighbour_exchange(offers)
        try:
            self.window.connect(offers)
        except Error:
            region.free()
            raise
        self._outboxes = [
            self._wire(
                x, offers[x.rank][x.key], answers[x.rank][x.key], x.rank in context.node_ranks
            )
            for x in links
        ]

    def _wire(self, link: Link, here: RmaPlace, there: RmaPlace, near: bool) -> object:
        c, window, link.path, link.c.path = link.c.rma, self.window, "rma", lib.PH_RMA
        outbox = np.empty(c.channel.out_blocks * lib.PH_BLOCK + LINE, np.uint8)
        c.channel.window, c.channel.rank, c.channel.there = window.c, link.rank, there.inbox
        c.channel.inbox = ffi.cast("char *", window.address + here.inbox)
        c.channel.outbox = ffi.cast("char *", round_up(address_of(outbox), LINE))
        c.their_buffer, c.their_half, c.near = there.buffer, _half(link.receive), near
        if c.fetches:
            link.receive.cut(LARGEST_MESSAGE, worth_a_part(near))
        link.c.request = link.new("ph_handle[]", len(link.receive.cuts))
        if c.offers:
            link.send.buffer = Buffer(window.address + here.buffer, _half(link.send))
        return outbox

    def free(self) -> None:
        if not self.window.failed:
            for link in self._links:
                lib.ph_close_rma(link.c)
        self._region.free()
