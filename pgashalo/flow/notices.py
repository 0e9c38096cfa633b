"""Tells the neighbours that a run has failed, so that none waits for it, even if it is caught."""

from __future__ import annotations

from ..errors import Error
from ..runtime.context import Context
from ..runtime.mpi import MPI

LONGEST_TEXT = 500  # short enough for any MPI to send it without waiting for the receiver


class Notices:
    """One graph's notices. A rank that gets one fails too, and passes it on."""

    def __init__(self, context: Context, neighbours: set[int]) -> None:
        self._context, self._neighbours = context, neighbours
        self._tag = context.take_tag()
        self._sends: list[MPI.Request] = []
        self._heard: dict[int, str] = {}

    def sound(self, text: str) -> None:
        """Send `text`, or else the notice that made this rank fail."""
        text = next(iter(self._heard.values()), text)[:LONGEST_TEXT]
        self._sends = [self._context.comm.isend(text, r, self._tag) for r in self._neighbours]

    def check(self) -> None:
        """Raise if a neighbour has failed."""
        status = MPI.Status()
        if message := self._context.comm.improbe(MPI.ANY_SOURCE, self._tag, status):
            text = self._heard[status.source] = message.recv()
            raise Error(text)

    def free(self) -> None:
        """Receive the notices that nobody looked for. All ranks must be here."""
        sounded = dict.fromkeys(self._neighbours, bool(self._sends))
        for rank, has_sent in self._context.neighbour_exchange(sounded).items():
            if has_sent and rank not in self._heard:
                self._context.comm.recv(None, rank, self._tag)
        MPI.Request.Waitall(self._sends)
        self._context.return_tag(self._tag)
