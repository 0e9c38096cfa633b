"""Links by two-sided messages. csrc/link_p2p.c drives them.

Over TCP, MPIs send a short message at once, but a long one only after a handshake. So `auto` may
have the data cut into `eager` parts.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._native import lib
from ..runtime.context import Context
from ..runtime.mpi import MPI
from .link import LARGEST_MESSAGE, Flow, Link

EAGER_BYTES = 60_000  # with its headers, below the usual limit of 64 KiB
MOST_PARTS = 256


def _part(flow: Flow, eager: bool) -> int:
    return EAGER_BYTES if eager and flow.nbytes <= MOST_PARTS * EAGER_BYTES else LARGEST_MESSAGE


def _sizes(nbytes: int, part: int) -> list[int]:
    """The length of each message. There is at least one."""
    return [min(part, nbytes - start) for start in range(0, max(nbytes, 1), part)]


class TwoSided:
    """The two-sided links of one plan. `keys` lists its rounds, alike on all ranks."""

    def __init__(
        self,
        context: Context,
        links: Sequence[Link],
        keys: Sequence[tuple[int, int]],
        *,
        eager: bool = False,
    ) -> None:
        self._context, self._links = context, links
        self._tags = {key: context.take_tag() for key in keys}
        for link in links:
            c, link.path = link.c, "p2p"
            c.path, c.comm, c.tag = lib.PH_P2P, context.comm.handle, self._tags[link.key]
            cut = eager and not link.round.sized
            c.send_part, c.receive_part = _part(link.send, cut), _part(link.receive, cut)
            parts = _sizes(c.send_bytes, c.send_part) + _sizes(c.receive_bytes, c.receive_part)
            c.request = link.new("ph_handle[]", len(parts))

    def _settle(self, link: Link, their_epoch: int) -> list[MPI.Request]:
        """Undo an exchange that only one end has begun, and return what remains to wait for."""
        c, comm = link.c, self._context.comm
        pending = {k: MPI.Request.fromhandle(c.request[k]) for k in range(c.completed, c.requests)}
        if their_epoch < c.epoch:
            for k in range(c.completed, c.receives):
                pending[k].Cancel()
        unwanted = _sizes(c.receive_bytes, c.receive_part) if their_epoch > c.epoch else []
        sinks = [comm.Irecv([np.empty(n, np.uint8), MPI.BYTE], link.rank, c.tag) for n in unwanted]
        return [*pending.values(), *sinks]

    def free(self) -> None:
        epochs: dict[int, dict[tuple[int, int], int]] = {}
        for link in self._links:
            epochs.setdefault(link.rank, {})[link.key] = link.c.epoch
        theirs = self._context.neighbour_exchange(epochs)
        MPI.Request.Waitall(
            [r for x in self._links for r in self._settle(x, theirs[x.rank][x.key])]
        )
        for tag in self._tags.values():
            self._context.return_tag(tag)
