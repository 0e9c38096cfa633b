"""Many transfers in flight at once, as in the OSU benchmarks: bandwidth, message rate, overlap.

In a round, a sender posts a window of transfers, each with a notification or a tag of its own, and
the receiver answers once it has them all.
"""

from __future__ import annotations

import hashlib
import statistics
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from time import perf_counter

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import pgashalo as ph

BATCHES, WARMUP = 9, 3

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class End:
    """One rank's part in a stream."""

    comm: MPI.Intracomm
    other: int
    sends: bool
    receives: bool
    window: int
    nbytes: int


@dataclass(frozen=True)
class Stream:
    """A row of each box for each transfer, and the calls that begin and end a round."""

    outbox: Bytes
    inbox: Bytes
    start: Callable[[], object]
    finish: Callable[[], object]


def notified_writes(transport: str, end: End, cleanup: ExitStack) -> Stream:
    """GASPI's calls, from segment to segment."""
    other, window, size = end.other, end.window, 2 * end.window * end.nbytes
    segment = ph.Segment(size, comm=end.comm, slots=window + 1, transport=transport)
    inbox, outbox = cleanup.enter_context(segment).data.reshape(2, window, end.nbytes)
    writes = [(other, k * end.nbytes, row, k) for k, row in enumerate(outbox) if end.sends]

    def start() -> None:
        for write in writes:
            segment.write_notify(*write)

    def finish() -> None:
        if end.receives:
            for slot in range(window):
                segment.waitsome(slot)
                segment.reset(slot)
            segment.notify(other, window)
        if end.sends:
            segment.waitsome(window)
            segment.reset(window)
        segment.wait()

    return Stream(outbox, inbox, start, finish)


def messages(end: End, cleanup: ExitStack) -> Stream:
    """mpi4py's Isend and Irecv."""
    comm, other = end.comm, end.other
    inbox, outbox = np.zeros((2, end.window, end.nbytes), np.uint8)
    receive: Callable[..., MPI.Request] = comm.Irecv
    send: Callable[..., MPI.Request] = comm.Isend
    posts = [(receive, [row, MPI.BYTE], k) for k, row in enumerate(inbox) if end.receives]
    posts += [(send, [row, MPI.BYTE], k) for k, row in enumerate(outbox) if end.sends]
    requests: list[MPI.Request] = []
    answer = [None, MPI.BYTE], other if end.receives else MPI.PROC_NULL, end.window
    answered = [None, MPI.BYTE], other if end.sends else MPI.PROC_NULL, end.window

    def start() -> None:
        requests[:] = [post(message, other, tag) for post, message, tag in posts]

    def finish() -> None:
        MPI.Request.Waitall(requests)
        comm.Sendrecv(*answer, *answered)

    return Stream(outbox, inbox, start, finish)


STREAMS: dict[str, Callable[[End, ExitStack], Stream]] = {
    "shm": partial(notified_writes, "shm"),
    "rma": partial(notified_writes, "rma"),
    "mpi": messages,
}


def median_time(comm: MPI.Comm, seconds: float, *calls: Callable[[], object]) -> float:
    """The slowest rank's time for the `calls`, as the median of batches that fill `seconds`."""

    def batch(rounds: int) -> float:
        comm.Barrier()
        began = perf_counter()
        for call in calls * rounds:
            call()
        return float(comm.allreduce(perf_counter() - began, MPI.MAX)) / rounds

    rounds = max(1, int(seconds / BATCHES / min(batch(1) for _ in range(WARMUP))))
    return statistics.median(batch(rounds) for _ in range(BATCHES))


def delivers(end: End, stream: Stream, seed: int) -> bool:
    """Whether a round brings every rank the random bytes that its partner sent. Collective."""

    def bytes_of(rank: int) -> Bytes:
        return np.random.default_rng([seed, rank]).integers(0, 256, stream.outbox.shape, np.uint8)

    stream.outbox[...] = bytes_of(end.comm.rank)
    stream.start()
    stream.finish()
    right = not end.receives or np.array_equal(stream.inbox, bytes_of(end.other))
    return bool(end.comm.allreduce(right, MPI.LAND))


def overlap(comm: MPI.Comm, stream: Stream, alone: float, seconds: float) -> float:
    """The share of a round's time `alone` that is hidden by as much work between its two calls."""

    def work(amount: int) -> Callable[[], object]:
        # A fixed amount of arithmetic, that takes no memory, calls no MPI and frees the GIL.
        return partial(hashlib.pbkdf2_hmac, "sha256", b"", b"", amount)

    trial = 100
    amount = max(1, round(trial * alone / median_time(comm, seconds / BATCHES, work(trial))))
    working = median_time(comm, seconds, work(amount))
    both = median_time(comm, seconds, stream.start, work(amount), stream.finish)
    return min(1.0, max(0.0, 1 - (both - working) / alone))
