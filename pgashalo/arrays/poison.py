"""Catches a program's races with its own exchanges, under PGASHALO_POISON=1.

The exchange runs on copies of the arrays. So the ghosts stay poisoned until they are waited for,
even those whose data is at hand, and the copies show what the sent cells held at the start.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..datatypes import Array
from ..errors import Error
from ..geometry.box import Index
from .arguments import Slot
from .pattern import Pattern, Portion


class Poison:
    """One exchange under watch. The engine is to be given `arrays`."""

    def __init__(
        self, pattern: Pattern, slots: Sequence[Slot], arrays: Sequence[Array], *, backwards: bool
    ) -> None:
        self._live, self._copies = arrays, [array.copy(order="K") for array in arrays]
        self._blocks = [(slot, k) for slot in slots for k in range(len(slot.arrays))]
        self._sent = pattern.ghosts(walls=False) if backwards else pattern.sources()
        self._fetched = [] if backwards else pattern.ghosts()
        self.arrays = list(arrays) if backwards else self._copies
        for k, where, *_ in self._fetched:
            if (poison := _poison(arrays[k].dtype)) is not None:
                arrays[k][where] = poison

    def deliver(self, direction: Index | int | None) -> None:
        """Hand over the ghosts of a direction or rank; for None the rest, and check the sent."""
        waiting = []
        for portion in self._fetched:
            if direction is None or direction == (portion.direction or portion.rank):
                k, where, *_ = portion
                self._live[k][where] = self._copies[k][where]
            else:
                waiting.append(portion)
        self._fetched = waiting
        for portion in self._sent if direction is None else ():
            self._check(portion)

    def _check(self, portion: Portion) -> None:
        k, where, rank, *_ = portion
        now, before = self._live[k][where], self._copies[k][where]
        if now.tobytes() == before.tobytes():
            return
        raw = f"V{now.itemsize}"  # so that NaN equals itself
        first = np.argwhere(now.view(raw) != before.view(raw))[0].tolist()
        axes: Any = where if isinstance(where, tuple) else (where, *[slice(None)] * (now.ndim - 1))
        lengths = zip(self._live[k].shape, axes, first, strict=True)
        index = tuple(int(np.arange(n)[along][i]) for n, along, i in lengths)
        slot, block = self._blocks[k]
        cell = ""
        if layout := slot.layout:
            places = zip(layout.grid_axes, slot.corners[block], layout.halo, strict=True)
            cell = f", which is cell {tuple(index[a] + lo - w[0] for a, lo, w in places)},"
        raise Error(
            f"element {index} of {slot.label}{cell} changed from {before[tuple(first)]} to "
            f"{now[tuple(first)]} between start and wait, while it was being sent to rank {rank}"
        )


def _poison(dtype: np.dtype[Any]) -> Any:
    """NaN, or for integers the largest. Other types have no value that looks wrong."""
    return np.nan if dtype.kind in "fc" else np.iinfo(dtype).max if dtype.kind in "iu" else None
