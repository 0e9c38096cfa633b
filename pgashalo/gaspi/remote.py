"""A segment over MPI RMA: one window for the data, and one for the slots.

MPI orders a Put before a notification only if a Flush lies between them, and a Flush blocks
until its target calls MPI. So do Open MPI's accumulates. A post therefore only starts its Puts,
and the rest follows later, for all that has been posted to one rank:

1. a probe, a Get of one byte, whose answer shows that the target is in MPI;
2. the Flush, and an Accumulate for each notification.

The target may just have left MPI, so step 2 can still block. A wait without a time-out does it
itself, and anything else leaves it to the courier's thread. Where MPI allows no such thread, a post
stays until its notification has left, since the program may go on to wait for its target.

Slots and atomics are changed by MPI's atomics alone, which do not mix with the CPU's. Slots are
watched by plain loads for anything but zero, which MPI allows.
"""

from __future__ import annotations

import contextlib
import threading
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._native import ffi, lib
from ..errors import Error, Timeout
from ..memory.shared import Bytes, address_of
from ..memory.window import RmaWindow, chunks
from ..notify import in_flight
from ..runtime import shutdown
from ..runtime.context import Context, may_call_mpi
from ..runtime.mpi import MPI
from .courier import Courier
from .direct import BELL, SLOT, Piece

# MPI has only so many requests. With this many pieces under way, a post waits for room.
DEPTH = 4096

# Up to this many ranks, all are connected beforehand. Beyond, that would cost too much.
FEW_RANKS = 256


@dataclass(eq=False, slots=True)
class Post:
    """One call's transfers, and the notification that follows them if `value` is not zero."""

    rank: int
    queue: int
    requests: list[MPI.Request]
    pieces: int
    puts: Sequence[Bytes]  # their sources, which must live until the Flush
    notified: int  # a rank
    slot: int
    value: int


class Lane:
    """What is under way to one rank, in the order of its stages."""

    def __init__(self) -> None:
        self.posted: deque[Post] = deque()
        self.moving: list[Post] = []
        self.requests: list[MPI.Request] = []  # of the moving posts, and their probe
        self.notifying: deque[Post] = deque()

    def __bool__(self) -> bool:
        return bool(self.posted or self.moving or self.notifying)


class Remote:
    """Made and freed collectively.

    `data` and `table` are this rank's, and `near` holds the parts that plain copies reach.
    `holders` names, for each rank, the one whose windows hold its segment.
    """

    name = "rma"

    def __init__(
        self,
        context: Context,
        data: Bytes,
        near: dict[int, Bytes],
        table: Bytes,
        holders: NDArray[np.int64],
        timeout: float | None,
    ) -> None:
        self._context, self._holders, self._timeout = context, holders, timeout
        self._near = {rank: (address_of(part), part) for rank, part in near.items()}
        self._home, self._table = int(holders[context.rank]), table
        self.slots = address_of(table) + BELL
        holds = self._home == context.rank
        self._data = RmaWindow(context, 0, data if holds else data[:0])
        try:
            self._slots = RmaWindow(context, 0, table if holds else table[:0])
        except Error:
            self._data.free()
            raise
        self._connect(len(data) if holds else 0)
        self._lanes: dict[int, Lane] = defaultdict(Lane)
        self._active: dict[int, Lane] = {}
        self._queues: dict[int, dict[Post, None]] = defaultdict(dict)
        self._pieces = 0
        self._posting, self._advancing = threading.Lock(), threading.Lock()
        self._courier = Courier(self._round)
        # A rank that holds the segment for others must answer them while it computes.
        self._serves = holds and int(np.count_nonzero(holders == context.rank)) > 1
        if self._serves:
            self._courier.engage()
        shutdown.undelivered[self] = self._drain

    def _connect(self, nbytes: int) -> None:
        context = self._context
        if context.size > FEW_RANKS:
            self._data.connect(())
            self._slots.connect(())
            return
        sizes = context.comm.allgather(nbytes)
        self._data.connect(rank for rank, size in enumerate(sizes) if size)
        self._slots.connect(np.unique(self._holders).tolist())
        context.departures.neighbours.update(range(context.size))

    def _admit(self) -> None:
        """Raise unless this thread may go on to call MPI."""
        if not may_call_mpi():
            raise Error("this Segment calls MPI, which was initialised for the main thread only")
        if self._courier.failure:
            raise Error(f"an earlier transfer of this Segment failed: {self._courier.failure}")

    def _make_room(self, rank: int) -> None:
        self._admit()
        self._context.departures.neighbours.add(rank)
        if self._pieces < DEPTH:
            return

        def ready() -> bool:
            self.poll(patient=self._timeout is None)
            return self._pieces < DEPTH

        def explain() -> str:
            return (
                f"rank {self._context.rank} cannot post to a Segment, since {self._pieces} "
                f"transfers wait for rank {', '.join(map(str, tuple(self._active)))} to call MPI"
            )

        self._context.waiter.until(ready, explain, timeout=self._timeout)

    def write(self, rank: int, pieces: Sequence[Piece], slot: int, value: int, queue: int) -> None:
        """Begin to copy `pieces` to `rank`. Its `slot` is set afterwards unless `value` is zero."""
        self._make_room(rank)
        holder, puts = int(self._holders[rank]), []
        for offset, source in pieces:
            if rank in self._near:
                lib.ph_deliver(self._near[rank][0] + offset, source, len(source), 0, 0, 0)
            elif len(source):
                lib.ph_jitter()
                for start, part in chunks(np.frombuffer(ffi.buffer(source), np.uint8)):
                    self._data.win.Put(part, holder, offset + start)
                    puts.append(part)
        if rank in self._near:
            self._data.win.Sync()
        self._post(Post(holder, queue, [], len(pieces), puts, holder, slot, value))

    def read(self, rank: int, pieces: Sequence[Piece], slot: int, value: int, queue: int) -> None:
        """Begin to fill `pieces` from `rank`. Then our `slot` is set, unless `value` is zero."""
        self._make_room(rank)
        holder, requests = int(self._holders[rank]), []
        self._data.tidy()
        for offset, target in pieces:
            if rank in self._near:
                lib.ph_collect(target, self._near[rank][0] + offset, len(target))
            elif len(target):
                requests += [
                    self._data.win.Rget(part, holder, offset + start)
                    for start, part in chunks(np.frombuffer(ffi.buffer(target), np.uint8))
                ]
        self._post(Post(holder, queue, requests, len(pieces), (), self._home, slot, value))

    def _post(self, post: Post) -> None:
        if not (post.requests or post.puts or post.value):
            return
        with self._posting:
            self._pieces += post.pieces or 1
            self._queues[post.queue][post] = None
            lane = self._active[post.rank] = self._lanes[post.rank]
            lane.posted.append(post)
            in_flight[self] = None
        if post.value:
            self._data.win.Sync()  # publishes our own stores, which the target may now read
            self._advance(may_block=False)
        self._courier.engage()
        if post.value and not self._courier.available:
            self._see_off(post)

    def _see_off(self, post: Post) -> None:
        def ready() -> bool:
            self.poll(patient=True)
            return post not in self._queues.get(post.queue, ())

        def explain() -> str:
            return f"rank {self._context.rank} waits for rank {post.rank} to call MPI, to notify it"

        with contextlib.suppress(Timeout):  # it is posted all the same, and `wait` will tell
            self._context.waiter.until(ready, explain, timeout=self._timeout)

    def _probe(self, rank: int) -> MPI.Request:
        self._slots.tidy()
        return self._slots.win.Rget(np.empty(1, np.uint8), rank, 0)

    def _advance(self, *, may_block: bool) -> bool:
        """Take each lane as far as it goes, and say whether a step that may block was left."""
        if not self._advancing.acquire(False):
            return True
        try:
            return sum(self._step(*item, may_block) for item in tuple(self._active.items())) > 0
        finally:
            self._advancing.release()

    def _step(self, rank: int, lane: Lane, may_block: bool) -> bool:
        if not lane.moving and lane.posted:
            lane.moving = [lane.posted.popleft() for _ in range(len(lane.posted))]
            lane.requests = [request for post in lane.moving for request in post.requests]
            if not all(post.requests for post in lane.moving):  # a read is its own probe
                lane.requests.append(self._probe(rank))
        if lane.moving and MPI.Request.Testall(lane.requests):
            if not may_block and any(post.puts or post.value for post in lane.moving):
                return True
            self._land(rank, lane.moving)
            lane.notifying += lane.moving
            lane.moving, lane.requests = [], []
        while lane.notifying and MPI.Request.Testall(lane.notifying[0].requests):
            self._retire(lane)
        return False

    def _land(self, rank: int, posts: list[Post]) -> None:
        """Complete the data of `posts` at its target, and only then send their notifications."""
        if any(post.puts for post in posts):
            self._data.win.Flush(rank)
        for post in posts:
            post.requests = []
            if post.value:
                lib.ph_jitter()
                value, place = np.array([post.value], np.uint32), BELL + SLOT * post.slot
                request = self._slots.win.Raccumulate(value, post.notified, place, MPI.REPLACE)
                post.requests.append(request)

    def _retire(self, lane: Lane) -> None:
        with self._posting:
            post = lane.notifying.popleft()
            self._pieces -= post.pieces or 1
            del self._queues[post.queue][post]
            if not self._queues[post.queue]:
                del self._queues[post.queue]
            if not lane:
                del self._active[post.rank]
            if not self._active:
                in_flight.pop(self, None)

    def _round(self) -> bool:
        """The courier's work."""
        if self._serves:
            self._context.side.Iprobe()
        if self._active:
            self._advance(may_block=True)
        return self._serves or bool(self._active)

    def advance(self, *, patient: bool = False) -> bool:
        """Push the posts along, and say whether none is left. Only the `patient` may block."""
        if self._active and may_call_mpi():
            may_block = patient or not self._courier.available
            if self._advance(may_block=may_block):
                self._courier.hurry()
        return not self._active

    def poll(self, *, patient: bool) -> None:
        """Advance, let MPI serve the other ranks, and make what they wrote visible."""
        self._admit()
        self.advance(patient=patient)
        self._context.side.Iprobe()
        self._slots.win.Sync()

    def see(self) -> None:
        """Make visible the data that a notification vouches for."""
        self._data.win.Sync()

    def pending(self, queue: int) -> list[int]:
        """The target of each post in `queue` that is not complete."""
        return [post.rank for post in tuple(self._queues.get(queue, ()))]

    def nap(self, first: int, end: int, nanoseconds: int) -> None:
        lib.ph_nap(ffi.NULL, nanoseconds)

    def reset(self, slot: int) -> int:
        self._admit()
        zero, previous = np.zeros((2, 1), np.uint32)
        place = BELL + SLOT * slot
        self._slots.tidy()
        self._slots.win.Rget_accumulate(zero, previous, self._home, place, MPI.REPLACE).Wait()
        self.see()
        return int(previous[0])

    def _reach(self, rank: int, timeout: float | None) -> int:
        """Wait until the holder of `rank`'s segment answers. An atomic cannot be withdrawn."""
        self._admit()
        holder, me = int(self._holders[rank]), self._context.rank
        self._data.win.Sync()
        if holder == me:
            self.poll(patient=False)  # a rank that spins on its own word must let others at it
            return holder
        probe = self._probe(holder)
        try:
            self._context.waiter.until(
                probe.Test,
                lambda: f"rank {me} waits for rank {holder} to call MPI, for a Segment's atomic",
                timeout=timeout,
            )
        except BaseException:
            self._post(Post(holder, -1, [probe], 0, (), holder, 0, 0))
            raise
        return holder

    def fetch_add(self, rank: int, offset: int, amount: int, timeout: float | None) -> int:
        holder = self._reach(rank, timeout)
        operand, previous = np.array([[amount], [0]], np.uint64)
        self._data.win.Fetch_and_op(operand, previous, holder, offset, MPI.SUM)
        self._data.win.Flush(holder)
        self.see()
        return int(previous[0])

    def compare_swap(
        self, rank: int, offset: int, expected: int, value: int, timeout: float | None
    ) -> int:
        holder = self._reach(rank, timeout)
        new, old, previous = np.array([[value], [expected], [0]], np.uint64)
        self._data.win.Compare_and_swap(new, old, previous, holder, offset)
        self._data.win.Flush(holder)
        self.see()
        return int(previous[0])

    def _drain(self) -> None:
        """Complete every post at its target."""
        self._courier.dismiss()
        self._context.waiter.until(self.advance)
        self._slots.win.Flush_all()

    def free(self) -> None:
        del shutdown.undelivered[self]
        self._drain()
        self._slots.free()
        self._data.free()
