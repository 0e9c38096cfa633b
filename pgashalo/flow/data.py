"""The data that a graph owns: buffers that pass between ranks, and the results of reductions."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..datatypes import Array
from ..errors import Error

UFUNCS: dict[str, np.ufunc] = {
    "sum": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "prod": np.multiply,
}


class Ring:
    """The arrays of some `Buffers`, and which of them holds the block when a step begins."""

    def __init__(self, owner: object, arrays: list[Array]) -> None:
        self.owner, self.arrays, self._turn = owner, arrays, 0

    def index(self, shifts: int) -> int:
        """Where the block lies after so many shifts of this step."""
        return (self._turn + shifts) % len(self.arrays)

    def after(self, shifts: int) -> Array:
        """The array there."""
        return self.arrays[self.index(shifts)]

    def end_step(self, shifts: int) -> None:
        """Note that a step with so many shifts is over."""
        self._turn = self.index(shifts)


class Buffers:
    """A block that moves between ranks, in a fixed set of arrays. `Graph.buffers` makes one.

    Each shift receives into the next array, so tasks can go on reading the last.
    """

    def __init__(self, ring: Ring, name: str) -> None:
        self.name, self.inner = name, ring

    def __repr__(self) -> str:
        return f"<Buffers {self.name!r}: {len(self.inner.arrays)} of shape {self.data.shape}>"

    @property
    def data(self) -> Array:
        """The array that holds this rank's block between runs. A run may move it to another."""
        return self.inner.after(0)


class Tally:
    """The parts of a `Reduction`, and their total: this rank's at first, then everybody's."""

    def __init__(
        self, op: str, shape: tuple[int, ...], dtype: np.dtype[Any], blocks: int, initial: Any
    ) -> None:
        self.op = op
        self._identity = _identity(op, dtype)
        self._parts = np.full((blocks, *shape), self._identity, dtype)
        self.total = np.empty(shape, dtype)
        self.value: Any = None
        if initial is not None:
            np.copyto(self.total, initial)
            self.publish()

    def store(self, block: int, part: Any) -> None:
        """Keep what the call on a block has returned."""
        if part is None or np.shape(part) != self.total.shape:
            given = "None" if part is None else f"shape {np.shape(part)}"
            raise Error(f"a reduction of shape {self.total.shape} cannot take {given}")
        np.copyto(self._parts[block, ...], part)

    def combine_blocks(self) -> None:
        """The order is the blocks', whichever finished first, so that sums repeat bit for bit."""
        UFUNCS[self.op].reduce(self._parts, 0, out=self.total, initial=self._identity)

    def publish(self) -> None:
        """Make the total the value."""
        total = self.total.copy()
        total.flags.writeable = False
        self.value = total[()]


class Reduction:
    """What a task returns, combined over all blocks and ranks. `Graph.reduce` makes one."""

    def __init__(self, tally: Tally) -> None:
        self.inner = tally

    @property
    def value(self) -> Any:
        """The result of the last step, the same on every rank: a NumPy scalar or array."""
        if self.inner.value is None:
            raise Error("this reduction has no value yet: run the graph, or give it initial=")
        return self.inner.value


def _identity(op: str, dtype: np.dtype[Any]) -> Any:
    if op in ("sum", "prod"):
        return dtype.type(op == "prod")
    if dtype.kind == "b":
        return op == "min"
    if dtype.kind == "f":
        return np.inf if op == "min" else -np.inf
    return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
