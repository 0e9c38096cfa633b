"""A segment as the C core holds it: its posts and waits, and the arrays that they still need."""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import ffi, lib
from ..errors import Error, Timeout
from ..memory.shared import Bytes, address_of
from ..notify import conclude, nanoseconds, text_from
from ..runtime.context import Context

SLOT, WORD = 4, 8  # the bytes of a slot, and of an atomic
FEWEST_HELD = 64  # before the first look for arrays that are no longer needed

# Contiguous bytes of this process, as a cffi buffer, and their offset in the other's segment.
Piece = tuple[int, Any]

TARGET = np.dtype([(name, np.int64) for name in ("size", "data", "table", "holder", "mail")])


class Access:
    """Copies and C11 atomics, which are all it takes if every rank's segment is mapped here.

    `mapped` holds the data and the table of slots of those that are, and `targets` each rank's
    `ph_target`. `c` is the `ph_segment`.
    """

    name = "shm"

    def __init__(
        self,
        context: Context,
        targets: NDArray[Any],
        mapped: Mapping[int, tuple[Bytes, Bytes]],
        slots: int,
        timeout: float | None,
    ) -> None:
        self._handle = 0
        self._context, self._targets, self._mapped = context, targets, mapped
        self._timeout = timeout
        for rank, (data, table) in mapped.items():
            targets["data"][rank], targets["table"][rank] = address_of(data), address_of(table)
        self.c = c = ffi.new("ph_segment *", {"slots": slots, "timeout_ns": nanoseconds(timeout)})
        c.operation.site = context.waiter.site
        c.target = ffi.cast("ph_target *", address_of(targets))
        self._held: deque[tuple[int, object]] = deque()  # each with its call's ticket, or a later
        self._most_held, self._sorting = FEWEST_HELD, threading.Lock()

    def handle(self) -> int:
        """The integer by which the functions of `pgashalo.h` find this segment."""
        self._handle = self._handle or int(lib.ph_segment_handle(self.c))
        if not self._handle:
            raise Error("no handle is to be had: memory has run out")
        return self._handle

    def refuse(self, status: int) -> Error:
        """The error for a call that C has turned down."""
        return Error(text_from(lib.ph_explain_wish, ffi.new("ph_wish *", [self.c]), status))

    def wait_for(self, kind: int, timeout: float | None, **fields: int) -> int:
        """Wait for a `ph_wish`, and return what it has found."""
        wish = ffi.new("ph_wish *", {"segment": self.c, "kind": kind, **fields})
        self._context.waiter.poll()
        lib.ph_begin_wait(
            self.c.operation.site, ffi.addressof(wish, "patience"), nanoseconds(timeout)
        )
        conclude(
            lib.PH_RUNNING,
            lambda: int(lib.ph_await(wish)),
            lambda status: text_from(lib.ph_explain_wish, wish, status),
        )
        return int(wish.found)

    def post(
        self, rank: int, pieces: Sequence[Piece], reading: bool, slot: int, value: int, queue: int
    ) -> None:
        """Begin to copy `pieces`. A slot is set afterwards unless `value` is zero."""
        compiled = ffi.new("ph_piece[]", [(at, local, len(local)) for at, local in pieces])
        arguments = (self.c, rank, compiled, len(pieces), reading, slot, value, queue)
        try:
            while (status := lib.ph_post(*arguments)) == lib.PH_FULL:
                self.wait_for(lib.PH_ROOM, self._timeout)
        except KeyboardInterrupt:
            self.hold(pieces)
            raise
        if status:
            self.follow_up(status, pieces)

    def follow_up(self, status: int, local: object) -> None:
        """Do what is left of a post that C could not complete. `local` holds its arrays."""
        if status not in (lib.PH_HELD, lib.PH_UNSENT):
            raise self.refuse(status)
        self.hold(local)
        if status == lib.PH_UNSENT:
            with contextlib.suppress(Timeout):  # it is posted all the same, and `wait` will tell
                self.wait_for(lib.PH_ALL_SENT, self._timeout)

    def hold(self, local: object) -> None:
        """Keep the arrays of the last post until MPI has done with them."""
        self._held.append((self.c.tickets, local))
        if len(self._held) > self._most_held:
            self.let_go()
            self._most_held = max(FEWEST_HELD, 2 * len(self._held))

    def let_go(self) -> None:
        """Drop the arrays that are no longer needed."""
        if self._held and self.c.lanes:
            with self._sorting:
                oldest = lib.ph_oldest_held(self.c)
                while self._held and self._held[0][0] < oldest:
                    self._held.popleft()

    def _word(self, rank: int, offset: int) -> int:
        return int(self._targets["data"][rank]) + offset

    def fetch_add(self, rank: int, offset: int, amount: int, timeout: float | None) -> int:
        return int(lib.ph_fetch_add(self._word(rank, offset), amount))

    def compare_swap(
        self, rank: int, offset: int, expected: int, value: int, timeout: float | None
    ) -> int:
        return int(lib.ph_compare_swap(self._word(rank, offset), expected, value))

    def free(self) -> None:
        """Refuse all calls from now on. The mappings go with their last views."""
        lib.ph_close_lanes(self.c)
        lib.ph_revoke(self._handle)
        self._mapped = {}
        self._held.clear()

    def __del__(self, revoke: Callable[[int], None] = lib.ph_revoke) -> None:
        revoke(self._handle)
