"""Links by two-sided messages. csrc/link_p2p.c drives them.

MPIs send a short message at once, but a long one only after a handshake. So data may be cut into
`eager` parts: between nodes if `auto` finds that faster, and within one if two are enough.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from .._native import lib
from ..runtime.context import Context
from ..runtime.mpi import MPI
from .link import LARGEST_MESSAGE, Flow, Link, worth_a_part

EAGER_BYTES = 60_000  # with its headers, below the usual limit of 64 KiB
MOST_PARTS = 256
NODE_EAGER_BYTES = 4000  # Open MPI's limit is 4 KiB, and MPICH's twice that


def _longest_part(flow: Flow, near: bool, eager: bool) -> int:
    if near:
        limit = NODE_EAGER_BYTES * (1 if MPI.get_vendor()[0] == "Open MPI" else 2)
        return limit if flow.nbytes <= 2 * limit else LARGEST_MESSAGE
    return EAGER_BYTES if eager and flow.nbytes <= MOST_PARTS * EAGER_BYTES else LARGEST_MESSAGE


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
            near = link.rank in context.node_ranks
            for flow in () if link.round.sized else (link.send, link.receive):
                flow.cut(_longest_part(flow, near, eager), worth_a_part(near))
            c.request = link.new("ph_handle[]", 2 + len(link.send.cuts) + len(link.receive.cuts))

    def _settle(self, link: Link, their_epoch: int) -> list[MPI.Request]:
        """Undo an exchange that only one end has begun, and return what remains to wait for."""
        c, comm = link.c, self._context.comm
        pending = {k: MPI.Request.fromhandle(c.request[k]) for k in range(c.completed, c.requests)}
        if their_epoch < c.epoch:
            for k in range(c.completed, c.receives):
                pending[k].Cancel()
        cuts = link.receive.cuts or [0, link.receive.nbytes]
        unwanted: list[int] = np.diff(cuts).tolist() if their_epoch > c.epoch else []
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
