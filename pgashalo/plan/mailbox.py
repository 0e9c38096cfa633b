"""Exchanges whose lengths change from one to the next, as those of particles do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..checks import whole_number
from ..datatypes import Strided
from ..errors import Error
from ..memory.shared import Bytes
from ..runtime.context import borrowed
from ..runtime.mpi import MPI
from ..runtime.resource import Resource
from ..transport.choice import transport_name
from ..transport.link import Round, Transfer
from ..transport.p2p import EAGER_BYTES
from .engine import Engine
from .plan import Timings, timings_of

HEADER = 16  # two int64: the bytes of this part with its header, and those of the whole message
PART = EAGER_BYTES - HEADER
NOTHING = np.empty(0, np.uint8)


class _Pipe:
    """The buffers to and from one neighbour."""

    def __init__(self) -> None:
        self.outbox, self.inbox = np.zeros((2, HEADER + PART), np.uint8)
        self._out, self._in = (box[:HEADER].data.cast("q") for box in (self.outbox, self.inbox))

    def load(self, message: Bytes, start: int) -> None:
        part = message[start : start + PART]
        self._out[0], self._out[1] = HEADER + len(part), len(message)
        self.outbox[HEADER : HEADER + len(part)] = part

    def rest(self) -> None:
        """Sit the next exchanges out."""
        self._out[0] = 0

    @property
    def length(self) -> int:
        """That of the whole message that is coming in."""
        return self._in[1]

    @property
    def part(self) -> Bytes:
        return self.inbox[HEADER : self._in[0]]


class Mailbox(Resource):
    """Swaps arrays of any length with a fixed set of neighbours. Collective.

    Each rank lists its `neighbours`, which must list it too; it may be one of its own. The
    elements have one `dtype`, which may be a record.

    An exchange involves only the neighbours, and moves only the bytes that are sent. Messages of
    up to about 60 kB take one trip, and longer ones follow in parts, through the same buffers.
    """

    def __init__(
        self,
        neighbours: Iterable[int],
        dtype: DTypeLike = np.float64,
        *,
        comm: MPI.Comm | None = None,
        transport: str | None = None,
    ) -> None:
        with borrowed(comm) as context:
            with context.together("Mailbox") as facts:
                facts["dtype"] = self.dtype = np.dtype(dtype)
                if self.dtype.hasobject or self.dtype.shape or not self.dtype.itemsize:
                    raise Error(f"dtype must be a number or a record of them, not {self.dtype}")
                self.neighbours = sorted({whole_number(n, "a neighbour") for n in neighbours})
                if self.neighbours and self.neighbours[-1] >= context.size:
                    raise Error(
                        f"neighbours names rank {self.neighbours[-1]}, "
                        f"but the communicator has {context.size} ranks"
                    )
                facts["transport"] = transport = transport_name(transport)
            self._pipes = {rank: _Pipe() for rank in self.neighbours if rank != context.rank}
            listing = context.sparse_exchange(dict.fromkeys(self._pipes), "Mailbox")
            with context.together("Mailbox"):
                for rank in sorted(listing.keys() - self._pipes.keys()):
                    raise Error(
                        f"rank {rank} has rank {context.rank} among its neighbours, "
                        "which does not list it in turn"
                    )
            pipes = self._pipes.items()
            round_ = Round(
                [Transfer(rank, Strided.of(pipe.outbox), "a message") for rank, pipe in pipes],
                [Transfer(rank, Strided.of(pipe.inbox), "a message") for rank, pipe in pipes],
                sized=True,
            )
            self._engine = Engine(context, [[round_]], transport, "Mailbox")
            super().__init__(context)
        self._engine.end_with(self._lifetime)

    def exchange(self, messages: Mapping[int, Any]) -> dict[int, NDArray[Any]]:
        """Send a one-dimensional array to any of the neighbours, and return a new one from each.

        Every rank of the communicator calls it, with or without messages or neighbours. The result
        is ordered by rank, and has an empty array from a neighbour that sent nothing.
        """
        self._require_open()
        outgoing = dict.fromkeys(self.neighbours, NOTHING)
        outgoing.update((rank, self._bytes(rank, message)) for rank, message in messages.items())
        engine, busy, start = self._engine, self._pipes, 0
        engine.replay.require_rest()
        incoming = {rank: data.copy() for rank, data in outgoing.items() if rank not in busy}
        while True:
            for rank, pipe in busy.items():
                pipe.load(outgoing[rank], start)
            engine.exchange(engine.own)
            for rank, pipe in busy.items():
                if not start:
                    incoming[rank] = np.empty(pipe.length, np.uint8)
                incoming[rank][start : start + PART] = pipe.part
                pipe.rest()
            # Both ends know both lengths by now, so they agree on whether to go on.
            start += PART
            busy = {r: p for r, p in busy.items() if start < max(len(outgoing[r]), p.length)}
            if not busy:
                return {rank: incoming[rank].view(self.dtype) for rank in self.neighbours}
            engine.c.finished -= 1  # all ranks count the same: whole exchanges, not their parts

    def _bytes(self, rank: int, message: Any) -> NDArray[np.uint8]:
        if rank not in self._pipes and rank not in self.neighbours:
            raise Error(f"rank {rank} is not among this Mailbox's neighbours, {self.neighbours}")
        array = np.asarray(message)
        if array.ndim != 1 or (array.dtype != self.dtype and array.size):
            raise Error(
                f"the message for rank {rank} must be a one-dimensional array of {self.dtype}, "
                f"not one of {array.dtype} with the shape {array.shape}"
            )
        return np.ascontiguousarray(array).view(np.uint8)

    @property
    def timings(self) -> Timings:
        """The time that its exchanges have spent copying and waiting."""
        return timings_of(self._engine)

    def _free(self) -> None:
        self._pipes = {}
