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


class Buffers:
    """A block that moves between ranks, in a fixed set of arrays. `Graph.buffers` makes one.

    Each shift receives into the next array, so tasks can go on reading the last.
    """

    def __init__(self, owner: object, arrays: list[Array], name: str) -> None:
        self.name = name
        self._owner, self._arrays = owner, arrays
        self._turn = 0  # the array that holds the block when a step begins

    def __repr__(self) -> str:
        return f"<Buffers {self.name!r}: {len(self._arrays)} of shape {self.data.shape}>"

    @property
    def data(self) -> Array:
        """The array that holds this rank's block between runs. A run may move it to another."""
        return self._arrays[self._turn]

    def _index(self, shifts: int) -> int:
        """Where the block lies after so many shifts of this step."""
        return (self._turn + shifts) % len(self._arrays)


class Reduction:
    """What a task returns, combined over all blocks and ranks. `Graph.reduce` makes one."""

    def __init__(
        self, op: str, shape: tuple[int, ...], dtype: np.dtype[Any], blocks: int, initial: Any
    ) -> None:
        self._op = op
        self._identity = _identity(op, dtype)
        self._parts = np.full((blocks, *shape), self._identity, dtype)
        self._total = np.empty(shape, dtype)  # this rank's, then everybody's
        self._value: Any = None
        if initial is not None:
            np.copyto(self._total, initial)
            self._publish()

    @property
    def value(self) -> Any:
        """The result of the last step, the same on every rank: a NumPy scalar or array."""
        if self._value is None:
            raise Error("this reduction has no value yet: run the graph, or give it initial=")
        return self._value

    def _store(self, block: int, part: Any) -> None:
        if part is None or np.shape(part) != self._total.shape:
            given = "None" if part is None else f"shape {np.shape(part)}"
            raise Error(f"a reduction of shape {self._total.shape} cannot take {given}")
        np.copyto(self._parts[block, ...], part)

    def _combine_blocks(self) -> None:
        """The order is the blocks', whichever finished first, so that sums repeat bit for bit."""
        UFUNCS[self._op].reduce(self._parts, 0, out=self._total, initial=self._identity)

    def _publish(self) -> None:
        total = self._total.copy()
        total.flags.writeable = False
        self._value = total[()]


def _identity(op: str, dtype: np.dtype[Any]) -> Any:
    if op in ("sum", "prod"):
        return dtype.type(op == "prod")
    if dtype.kind == "b":
        return op == "min"
    if dtype.kind == "f":
        return np.inf if op == "min" else -np.inf
    return np.iinfo(dtype).max if op == "min" else np.iinfo(dtype).min
