"""Exchanges whose lengths change from one to the next, as those of particles do."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from ..checks import whole_number
from ..errors import Error
from ..runtime.context import Context, borrowed
from ..runtime.mpi import MPI
from ..runtime.resource import Resource
from .plan import Plan, Timings

HEADER = 64  # bytes before each message; the first 8 hold its length
HEADROOM = 1.25
REVIEW_INTERVAL = 64


class Mailbox(Resource):
    """Swaps arrays of any length with a fixed set of neighbours. Collective.

    Each rank lists its `neighbours`, which must list it too; it may be one of its own. The
    elements have one `dtype`, which may be a record.

    Messages travel by a `Plan`, in buffers that follow the longest ones so far, so most exchanges
    involve only the neighbours. What does not fit follows as a two-sided message. The buffers
    grow in exchanges 1, 2, 4 and so on, then in every 64th, and those wait for all ranks.
    """

    def __init__(
        self,
        neighbours: Iterable[int],
        dtype: DTypeLike = np.float64,
        *,
        comm: MPI.Comm | None = None,
        transport: str | None = None,
    ) -> None:
        self._transport = transport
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
            others = [rank for rank in self.neighbours if rank != context.rank]
            # The bytes that I have had to send to each neighbour, and to receive from it.
            self._longest = {rank: [0, 0] for rank in others}
            self._connect(context)  # refuses a neighbour that does not list this rank
            super().__init__(context)
        self._plan.inner.lifetime.end_with(self._lifetime)
        self._tag = context.take_tag()
        self._lifetime.at_end(partial(context.return_tag, self._tag), holds_mpi=False)
        self._exchanges = 0
        self._earlier = Timings(0, 0.0, 0.0)

    def _connect(self, context: Context) -> None:
        def buffer(length: int) -> NDArray[np.uint8]:
            return np.zeros(HEADER + HEADER * -(-int(HEADROOM * length) // HEADER), np.uint8)

        self._out = {rank: buffer(sent) for rank, (sent, _) in self._longest.items()}
        self._in = {rank: buffer(received) for rank, (_, received) in self._longest.items()}
        self._plan = Plan(
            self._out.items(), self._in.items(), comm=context.comm, transport=self._transport
        )
        self._overflowed = False

    def exchange(self, messages: Mapping[int, Any]) -> dict[int, NDArray[Any]]:
        """Send a one-dimensional array to any of the neighbours, and return a new one from each.

        Every rank of the communicator calls it, with or without messages or neighbours. The result
        is ordered by rank, and has an empty array from a neighbour that sent nothing.
        """
        self._require_open()
        outgoing = {rank: self._bytes(rank, message) for rank, message in messages.items()}
        nothing = np.empty(0, np.uint8)
        requests = []
        for rank, buffer in self._out.items():
            data = outgoing.get(rank, nothing)
            room = min(len(data), len(buffer) - HEADER)
            buffer[:8].view(np.int64)[0] = len(data)
            buffer[HEADER : HEADER + room] = data[:room]
            if room < len(data):
                self._longest[rank][0] = max(self._longest[rank][0], len(data))
                requests.append(self._context.comm.Isend(data[room:], rank, self._tag))
        self._plan.exchange()
        incoming = {}
        for rank in self.neighbours:
            if rank == self._context.rank:
                incoming[rank] = outgoing.get(rank, nothing).copy().view(self.dtype)
                continue
            buffer = self._in[rank]
            data = np.empty(buffer[:8].view(np.int64)[0], np.uint8)
            room = min(len(data), len(buffer) - HEADER)
            data[:room] = buffer[HEADER : HEADER + room]
            if room < len(data):
                self._longest[rank][1] = max(self._longest[rank][1], len(data))
                requests.append(self._context.comm.Irecv(data[room:], rank, self._tag))
            incoming[rank] = data.view(self.dtype)
        if requests:
            self._overflowed = True
            self._context.waiter.until(
                lambda: MPI.Request.Testall(requests),
                lambda: f"rank {self._context.rank} waits for the rest of a Mailbox's messages",
            )
        self._review()
        return incoming

    def _bytes(self, rank: int, message: Any) -> NDArray[np.uint8]:
        if rank not in self._longest and rank not in self.neighbours:
            raise Error(f"rank {rank} is not among this Mailbox's neighbours, {self.neighbours}")
        array = np.asarray(message)
        if array.ndim != 1 or (array.dtype != self.dtype and array.size):
            raise Error(
                f"the message for rank {rank} must be a one-dimensional array of {self.dtype}, "
                f"not one of {array.dtype} with the shape {array.shape}"
            )
        return np.ascontiguousarray(array).view(np.uint8)

    def _review(self) -> None:
        """Now and then, agree on whether any buffer has been too small, and make new ones."""
        self._exchanges = count = self._exchanges + 1
        if count % REVIEW_INTERVAL and count & (count - 1):
            return
        if self._context.maximum([self._overflowed], "Mailbox.exchange")[0]:
            self._earlier = self.timings
            self._plan.close()
            self._connect(self._context)
            self._plan.inner.lifetime.end_with(self._lifetime)

    @property
    def timings(self) -> Timings:
        """The time that its plans have spent copying and waiting."""
        now, before = self._plan.timings, self._earlier
        return Timings(self._exchanges, before.copying + now.copying, before.waiting + now.waiting)
