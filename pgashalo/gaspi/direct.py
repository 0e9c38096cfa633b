"""A segment whose ranks all share a node: copies and C11 atomics, complete when they return."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from .._native import lib
from ..memory.shared import Bytes, address_of

SLOT = 4  # bytes
BELL = 128  # a table of slots begins with its bell, on cache lines of its own

# Contiguous bytes of this process, as a cffi buffer, and their offset in the other's segment.
Piece = tuple[int, Any]


class Direct:
    """`parts` and `tables` hold each rank's data and slots, mapped into this process."""

    name = "shm"

    def __init__(self, rank: int, parts: dict[int, Bytes], tables: dict[int, Bytes]) -> None:
        self._mappings = (parts, tables)
        self._rank = rank
        self._data = [address_of(parts[r]) for r in range(len(parts))]
        self._bells = [address_of(tables[r]) for r in range(len(tables))]
        self.slots = self._bells[rank] + BELL

    def deliver(self, rank: int, offset: int, source: Any, slot: int, value: int) -> None:
        """Copy the buffer `source` to `rank`, then set its `slot` unless `value` is zero."""
        bell = self._bells[rank]
        address = bell + BELL + SLOT * slot if value else 0
        lib.ph_deliver(self._data[rank] + offset, source, len(source), address, value, bell)

    def write(self, rank: int, pieces: Sequence[Piece], slot: int, value: int, queue: int) -> None:
        """Copy `pieces` to `rank`, then set its `slot` unless `value` is zero."""
        for offset, source in pieces:
            self.deliver(rank, offset, source, 0, 0)
        if value:
            self.deliver(rank, 0, b"", slot, value)

    def read(self, rank: int, pieces: Sequence[Piece], slot: int, value: int, queue: int) -> None:
        """Fill `pieces` from `rank`, then set this rank's `slot` unless `value` is zero."""
        for offset, target in pieces:
            lib.ph_collect(target, self._data[rank] + offset, len(target))
        if value:
            self.deliver(self._rank, 0, b"", slot, value)

    def pending(self, queue: int) -> list[int]:
        return []

    def poll(self, *, patient: bool) -> None:
        pass

    def see(self) -> None:
        pass

    def nap(self, first: int, end: int, nanoseconds: int) -> None:
        lib.ph_slots_nap(self.slots, first, end, self.slots - BELL, nanoseconds)

    def reset(self, slot: int) -> int:
        previous: int = lib.ph_slot_reset(self.slots + SLOT * slot)
        return previous

    def fetch_add(self, rank: int, offset: int, amount: int, timeout: float | None) -> int:
        return int(lib.ph_fetch_add(self._data[rank] + offset, amount))

    def compare_swap(
        self, rank: int, offset: int, expected: int, value: int, timeout: float | None
    ) -> int:
        return int(lib.ph_compare_swap(self._data[rank] + offset, expected, value))

    def free(self) -> None:
        """Nothing to do: the mappings go with their last views."""
