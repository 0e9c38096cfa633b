"""Local arithmetic on boxes of a call's arrays, compiled to a step that C runs in the exchange."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .._native import ffi, lib
from ..datatypes import Array, type_code
from ..memory.shared import address_of
from ..transport.link import Step

SHORT_ROW = 8  # a loop below this length is not worth being the innermost
UNUSED_AXIS = 1  # of an array that has one
ZERO = ffi.new("long double[2]")  # in every type

Place = tuple[int, tuple[slice, ...]]  # which of the arrays, and an index into it


def _zero(code: int) -> Any:
    return ffi.new("ph_value *", {"address": ffi.cast("char *", ZERO), "type": code})


class Addend(NamedTuple):
    """`factor` times a `ph_value`, which is read along each array axis at the indices `at`."""

    value: Any
    factor: int
    at: Sequence[NDArray[np.int64]]

    def zeroed(self) -> Addend:
        """The same for a value of zero."""
        return self._replace(value=_zero(self.value.type))


class Edit(NamedTuple):
    """target = sign * source + addend."""

    target: Place
    source: Place
    sign: int
    addend: Addend | None = None


def steps(edits: Sequence[Edit], arrays: Sequence[Array]) -> list[Step]:
    """What does `edits` on arrays with these strides. Those of one target keep their order."""
    if not edits:
        return []
    kept: list[Any] = [edits]
    turns: Counter[tuple[int, int]] = Counter()
    alike: dict[tuple[int, Any], list[dict[str, Any]]] = defaultdict(list)
    for edit in edits:
        described, form = _described(edit, arrays, kept)
        turns[target := (described["dst_array"], described["dst"])] += 1
        alike[turns[target], form].append(described)
    listed = [
        described | {"like_next": described is not group[-1]}
        for _, group in sorted(alike.items(), key=lambda item: item[0][0])
        for described in group
    ]
    kept.append(table := ffi.new("ph_edit[]", listed))
    data = ffi.new("ph_edits *", [table, len(listed)])
    return [Step(ffi.addressof(lib, "ph_edit_all"), data, kept)]


def _described(edit: Edit, arrays: Sequence[Array], kept: list[Any]) -> tuple[dict[str, Any], Any]:
    """An edit as a `ph_edit`, and what another must have in common with it to share its loops."""
    (k, index), (j, source_index), sign, addend = edit
    target, source = arrays[k][index], arrays[j][source_index]
    code = type_code(target.dtype)
    value, factor, at = addend or Addend(
        _zero(code), 1, [np.zeros(n, np.int64) for n in target.shape]
    )
    axes = _loop_order(target)
    loops = [(target.shape[a], target.strides[a], source.strides[a]) for a in axes]
    dims = [
        (*loop, a, ffi.from_buffer("int64_t[]", at[a])) for loop, a in zip(loops, axes, strict=True)
    ]
    dims[:0] = [(1, 0, 0, UNUSED_AXIS, ffi.cast("int64_t *", ZERO))] * (2 - len(dims))
    kept += [value, at, table := ffi.new("ph_edit_dim[]", dims)]
    described = {
        "dst_array": k,
        "dst": address_of(target) - address_of(arrays[k]),
        "src_array": j,
        "src": address_of(source) - address_of(arrays[j]),
        "factor": factor,
        "value": value,
        "type": code,
        "size": target.itemsize,
        "sign": sign,
        "dims": len(dims),
        "dim": table,
    }
    return described, (code, sign, *loops)


def _loop_order(view: Array) -> list[int]:
    """The axes from the outermost loop to the innermost: as in memory, but short ones outside."""
    order = sorted(range(view.ndim), key=lambda a: (view.shape[a] > 1, -abs(view.strides[a])))
    inner = next((a for a in reversed(order) if view.shape[a] >= SHORT_ROW), order[-1])
    return [*(a for a in order if a != inner), inner]
