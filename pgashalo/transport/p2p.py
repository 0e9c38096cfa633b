"""Links by persistent two-sided messages: one each way, of the packed data.

A link that has data for one direction only sends an empty message in the other, which keeps a
rank from running ahead and piling up messages at its neighbour.

Over TCP, MPIs send a short message at once, but a long one only after a handshake. So `auto` may
have the data cut into `eager` parts.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..memory.shared import Bytes
from ..memory.window import chunks
from ..runtime.context import Context
from ..runtime.mpi import MPI
from .link import Link

EAGER_BYTES = 60_000  # with its headers, below the usual limit of 64 KiB
MOST_PARTS = 256


def _parts(data: Bytes, eager: bool) -> list[Bytes]:
    cut = eager and len(data) <= MOST_PARTS * EAGER_BYTES
    return [part for _, part in (chunks(data, EAGER_BYTES) if cut else chunks(data))]


class Messages:
    """The requests of one link."""

    def __init__(self, comm: MPI.Intracomm, link: Link, tag: int, eager: bool) -> None:
        inbox = _parts(link.receive.private_buffer(in_place=not link.round.reduces), eager)
        outbox = _parts(link.send.private_buffer(in_place=True), eager)
        self._comm, self._tag, self.link = comm, tag, link
        self._sizes = [len(part) for part in inbox]
        self._receives = [comm.Recv_init(part, link.rank, tag) for part in inbox]
        sends = [comm.Send_init(part, link.rank, tag) for part in outbox]
        self._requests = self._receives + sends
        self.epoch = 0

    def poll(self, epoch: int) -> bool:
        if self.epoch == epoch:
            return MPI.Request.Testall(self._requests)
        self.epoch = epoch
        for request in self._requests:  # parts match in order, and Startall promises none
            request.Start()
        return False

    def settle(self, their_epoch: int) -> list[MPI.Request]:
        """Undo an exchange that only one end has begun, and return what remains to wait for."""
        if their_epoch < self.epoch:
            for request in self._receives:
                request.Cancel()
        unwanted = self._sizes if their_epoch > self.epoch else []
        sinks = [
            self._comm.Irecv(np.empty(n, np.uint8), self.link.rank, self._tag) for n in unwanted
        ]
        return [*self._requests, *sinks]

    def free(self) -> None:
        for request in self._requests:
            request.Free()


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
        self._context = context
        self._tags = {key: context.take_tag() for key in keys}
        self._channels = [Messages(context.comm, x, self._tags[x.key], eager) for x in links]
        for channel in self._channels:
            channel.link.channel, channel.link.path = channel, "p2p"

    def free(self) -> None:
        epochs: dict[int, dict[tuple[int, int], int]] = {}
        for channel in self._channels:
            epochs.setdefault(channel.link.rank, {})[channel.link.key] = channel.epoch
        theirs = self._context.neighbour_exchange(epochs)
        MPI.Request.Waitall(
            [r for c in self._channels for r in c.settle(theirs[c.link.rank][c.link.key])]
        )
        for channel in self._channels:
            channel.free()
            channel.link.channel = None
        for tag in self._tags.values():
            self._context.return_tag(tag)
