"""GASPI's segments: memory that other ranks write and read, with notifications and atomics."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from ._native import ffi, lib
from .checks import flags_per_axis, one_of, seconds, whole_number
from .datatypes import contiguous_bytes
from .errors import Error
from .gaspi import reach
from .gaspi.access import WORD, Access, Piece
from .gaspi.remote import Remote
from .memory.shared import Bytes
from .runtime.context import borrowed
from .runtime.mpi import MPI
from .runtime.resource import Resource

TRANSPORTS = ("auto", "shm", "rma")
SLOTS = 1 << 16
VALUES = 1 << 32
WORDS = 1 << 64
QUEUES = 1 << 63

Pieces = Iterable[tuple[int, Any]]

_buffer, _UNFIT = ffi.from_buffer, lib.PH_UNFIT
_write_notify, _waitsome, _reset = lib.ph_write_notify, lib.ph_waitsome, lib.ph_reset


def _within(value: Any, low: int, end: int, what: str) -> int:
    number = whole_number(value, what, None)
    if not low <= number < end:
        raise Error(f"{what} must be from {low} to {end - 1}, not {number}")
    return number


def _queue(queue: Any) -> int:
    """A queue's number in C. Two that are 2⁶³ apart merely wait for each other."""
    return (queue if type(queue) is int and queue >= 0 else whole_number(queue, "queue")) % QUEUES


def _transport(transport: Any) -> str:
    if transport is not None:
        return one_of(transport, TRANSPORTS, "a Segment's transport")
    default = os.environ.get("PGASHALO_TRANSPORT") or "auto"
    # A job that sets "p2p" for its halos must still be able to make segments.
    return one_of(default, (*TRANSPORTS, "p2p"), "PGASHALO_TRANSPORT").replace("p2p", "auto")


class Segment(Resource):
    """`nbytes` of zeros on each rank, which any rank of `comm` can write and read. Collective.

    Sizes may differ between ranks. Each rank also has `slots` notification slots, zero at first.
    With `per_node`, a node's ranks share one segment and its slots, and any of their ranks names
    it. `transport` is "auto", "shm" or "rma". `timeout` is the default of the calls that wait.

    Offsets are in bytes. The local side of a transfer is any contiguous array, which is off
    limits until `wait` on the transfer's queue has returned. A queue is any integer from 0 up.
    """

    def __init__(
        self,
        nbytes: int,
        *,
        comm: MPI.Comm | None = None,
        slots: int = SLOTS,
        per_node: bool = False,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> None:
        self._open(nbytes, False, comm, slots, per_node, transport, timeout)

    @classmethod
    def bind(
        cls,
        array: Any,
        *,
        comm: MPI.Comm | None = None,
        slots: int = SLOTS,
        transport: str | None = None,
        timeout: float | None = None,
    ) -> Self:
        """A segment on the caller's contiguous array, which is never copied. Collective."""
        segment = cls.__new__(cls)
        cls._open(segment, array, True, comm, slots, False, transport, timeout)
        return segment

    def _open(
        self,
        memory: Any,
        bound: bool,
        comm: MPI.Comm | None,
        slots: int,
        per_node: bool,
        transport: str | None,
        timeout: float | None,
    ) -> None:
        with borrowed(comm) as context:
            with context.together("Segment.bind" if bound else "Segment") as facts:
                if bound:
                    memory = contiguous_bytes(memory, writable=True)
                else:
                    memory = _within(memory, 0, WORDS // 4, "nbytes")
                options = reach.Options(
                    _within(slots, 1, VALUES, "slots"),
                    flags_per_axis(per_node, 1, "per_node")[0],
                    _transport(transport),
                    seconds(timeout),
                )
                facts.update(options._asdict(), timeout=None, nbytes=options.per_node and memory)
                if options.transport == "shm" and context.node.size < context.size:
                    raise Error("transport 'shm' cannot reach other nodes: use 'auto' or 'rma'")
            found = (reach.bind if bound else reach.allocate)(context, memory, options)
            super().__init__(context)
        self._data, access, self._sizes, self._misaligned = found
        self._access: Access | None = access
        self._c, self._slots, self._timeout = access.c, options.slots, options.timeout
        if isinstance(access, Remote):
            self._lifetime.at_end(access.free)
        else:
            self._lifetime.at_end_if_alive(access.free)

    def _free(self) -> None:
        self._access, self._data = None, np.empty(0, np.uint8)

    def _reach(self) -> Access:
        if self._access is None:
            raise Error("this Segment is closed")
        return self._access

    @property
    def handle(self) -> int:
        """The integer by which compiled code drives this, through `pgashalo.h`."""
        return self._reach().handle()

    @property
    def data(self) -> Bytes:
        """This rank's bytes. `data.view(float)` gives them a type."""
        self._require_open()
        return self._data

    @property
    def transport(self) -> str:
        """What carries the notifications and atomics: "shm" or "rma"."""
        return self._reach().name

    def size(self, rank: int) -> int:
        """The number of bytes that `rank` has."""
        return self._sizes[self._rank(rank)]

    # The checks try the usual case first, since a whole call takes about a microsecond.

    def _rank(self, rank: Any) -> int:
        if type(rank) is int and 0 <= rank < len(self._sizes):
            return rank
        return _within(rank, 0, len(self._sizes), "rank")

    def _slot(self, slot: Any) -> int:
        if type(slot) is int and 0 <= slot < self._slots:
            return slot
        return _within(slot, 0, self._slots, "slot")

    def _range(self, rank: int, offset: Any, nbytes: int) -> int:
        start = offset if type(offset) is int and offset >= 0 else whole_number(offset, "offset")
        if start + nbytes > self._sizes[rank]:
            raise Error(
                f"{nbytes} bytes at offset {start} do not fit in rank {rank}'s segment "
                f"of {self._sizes[rank]} bytes"
            )
        return start

    def _piece(self, rank: int, offset: Any, array: Any, reading: bool) -> Piece:
        try:
            buffer = None if array.dtype.hasobject else _buffer("char[]", array, reading)
        except (AttributeError, TypeError, ValueError, BufferError):
            buffer = None
        if buffer is None:
            buffer = _buffer(contiguous_bytes(array, writable=reading, orders="C"))
        return self._range(rank, offset, len(buffer)), buffer

    def _post(
        self, rank: int, pieces: Any, reading: bool, queue: int, note: tuple[int, int] | None
    ) -> None:
        """Check everything, and only then begin. `note` is a slot and its value."""
        access = self._access or self._reach()
        rank = self._rank(rank)
        queue = _queue(queue)
        slot = value = 0
        if note:
            slot, value = self._slot(note[0]), note[1]
            if type(value) is not int or not 0 < value < VALUES:
                value = _within(value, 1, VALUES, "a notification's value")
        checked = []
        for offset, array in pieces:
            checked.append(self._piece(rank, offset, array, reading))
        access.post(rank, checked, reading, slot, value, queue)

    @staticmethod
    def _listed(pieces: Any) -> list[Any]:
        items = list(pieces) if isinstance(pieces, Iterable) else [None]
        if not all(isinstance(item, tuple | list) and len(item) == 2 for item in items):
            raise Error("a list of transfers must hold (offset, array) pairs")
        if len(items) > lib.PH_DEPTH:
            raise Error(f"a list holds at most {lib.PH_DEPTH} transfers, not {len(items)}")
        return items

    def write(self, rank: int, offset: int, source: Any, *, queue: int = 0) -> None:
        """Post a copy of the array `source` to `offset` in `rank`'s segment."""
        self._post(rank, ((offset, source),), False, queue, None)

    def write_notify(
        self, rank: int, offset: int, source: Any, slot: int, value: int = 1, *, queue: int = 0
    ) -> None:
        """`write`, then `notify`."""
        # The usual call is checked by C alone. Whatever that turns down is looked at below.
        try:
            status = _UNFIT
            if type(offset) is int:  # cffi would truncate NumPy's shorter floats
                status = _write_notify(self._c, rank, offset, id(source), slot, value, queue)
                if not status:
                    return
        except (TypeError, OverflowError):
            status = _UNFIT
        except KeyboardInterrupt:
            self._reach().hold(source)
            raise
        if status in (_UNFIT, lib.PH_FULL):
            self._post(rank, ((offset, source),), False, queue, (slot, value))
        else:
            self._reach().follow_up(status, source)

    def write_list(self, rank: int, pieces: Pieces, *, queue: int = 0) -> None:
        """`write` each `(offset, source)` of `pieces`."""
        self._post(rank, self._listed(pieces), False, queue, None)

    def write_list_notify(
        self, rank: int, pieces: Pieces, slot: int, value: int = 1, *, queue: int = 0
    ) -> None:
        """`write_list`, then `notify`."""
        self._post(rank, self._listed(pieces), False, queue, (slot, value))

    def read(self, rank: int, offset: int, target: Any, *, queue: int = 0) -> None:
        """Post a copy from `offset` in `rank`'s segment that fills the array `target`."""
        self._post(rank, ((offset, target),), True, queue, None)

    def read_notify(
        self, rank: int, offset: int, target: Any, slot: int, *, queue: int = 0
    ) -> None:
        """`read`, and set this rank's own `slot` to 1 once the data is here."""
        self._post(rank, ((offset, target),), True, queue, (slot, 1))

    def read_list(self, rank: int, pieces: Pieces, *, queue: int = 0) -> None:
        """`read` each `(offset, target)` of `pieces`."""
        self._post(rank, self._listed(pieces), True, queue, None)

    def read_list_notify(self, rank: int, pieces: Pieces, slot: int, *, queue: int = 0) -> None:
        """`read_list`, and set this rank's own `slot` to 1 once all the data is here."""
        self._post(rank, self._listed(pieces), True, queue, (slot, 1))

    def notify(self, rank: int, slot: int, value: int = 1, *, queue: int = 0) -> None:
        """Set `rank`'s `slot` to `value`, after the earlier writes to it have arrived.

        `value` is from 1 to 2³² - 1, and replaces what is there.
        """
        self._post(rank, (), False, queue, (slot, value))

    def waitsome(
        self, first: int, count: int = 1, *, source: int | None = None, timeout: float | None = None
    ) -> int | None:
        """Wait until one of `count` slots from `first` on is set, and return which. It stays set.

        The search begins after the slot last reset, so that none is starved. No slots give None.
        `RankLeft` is raised if the rank `source` has left the program or, without it, all others.
        """
        if timeout is None and (source is None or self._rank(source) >= 0):
            try:
                found: int = _waitsome(self._c, first, count)
                if found >= 0:
                    return found
            except (TypeError, OverflowError):
                pass
        access = self._reach()
        first, count = whole_number(first, "first"), whole_number(count, "count")
        if (end := first + count) > self._slots:
            raise Error(f"slots {first} to {end - 1} are not among the segment's {self._slots}")
        source = -1 if source is None else self._rank(source)
        limit = self._limit(timeout)
        if not count:
            return None
        return access.wait_for(lib.PH_A_SLOT, limit, first=first, count=count, source=source)

    def _limit(self, timeout: float | None) -> float | None:
        return self._timeout if timeout is None else seconds(timeout)

    def reset(self, slot: int) -> int:
        """Take the value of this rank's `slot`, and leave zero, in one atomic step."""
        try:
            value: int = _reset(self._c, slot)
            if value >= 0:
                return value
        except (TypeError, OverflowError):
            pass
        self._slot(slot)
        raise self._reach().refuse(lib.PH_FORBIDDEN)

    def wait(self, queue: int = 0, *, timeout: float | None = None) -> None:
        """Wait until the data of all that was posted to `queue` has arrived, here or there."""
        access, queue = self._reach(), _queue(queue)
        limit = self._limit(timeout)
        if not lib.ph_wait_queue(self._c, queue, timeout is None):
            access.wait_for(lib.PH_AN_EMPTY_QUEUE, limit, queue=queue)
        access.let_go()

    def queue_size(self, queue: int = 0) -> int:
        """How many of the calls posted to `queue` are not yet complete."""
        access, size = self._reach(), int(lib.ph_queue_size(self._c, _queue(queue)))
        if size < 0:
            raise access.refuse(lib.PH_FORBIDDEN)
        return size

    def _word(self, rank: Any, offset: Any) -> tuple[int, int]:
        rank = self._rank(rank)
        offset = self._range(rank, offset, WORD)
        if rank in self._misaligned:
            raise Error(f"atomics need aligned memory, but rank {rank} has bound an odd address")
        if offset % WORD:
            raise Error(f"an atomic's offset must be a multiple of {WORD}, not {offset}")
        return rank, offset

    def fetch_add(
        self, rank: int, offset: int, amount: int = 1, *, timeout: float | None = None
    ) -> int:
        """Add to the uint64 at `offset` on `rank`, atomically, and return what it held before.

        `amount` may be negative, and the sum wraps around. After `Timeout`, nothing was added.
        """
        amount = _within(amount, -WORDS // 2, WORDS, "amount") % WORDS
        limit = self._limit(timeout)
        return self._reach().fetch_add(*self._word(rank, offset), amount, limit)

    def compare_swap(
        self, rank: int, offset: int, expected: int, value: int, *, timeout: float | None = None
    ) -> int:
        """Store `value` in the uint64 at `offset` on `rank` if it holds `expected`, atomically.

        Returns what it held before, either way. After `Timeout`, nothing was stored.
        """
        words = _within(expected, 0, WORDS, "expected"), _within(value, 0, WORDS, "value")
        limit = self._limit(timeout)
        return self._reach().compare_swap(*self._word(rank, offset), *words, limit)
