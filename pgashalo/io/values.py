"""A checkpoint's values as JSON, in such a way that they come back as they were."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..errors import Error

PLAIN, TYPED = "values", "typed values"


def entries(values: Mapping[str, Any]) -> dict[str, Any]:
    """The index's entries: plain JSON, and beside it a typed form if that alone would lose some."""
    try:
        typed, plain = _typed(values), _plain(values)
        same = repr(_typed(plain)) == repr(typed)  # as text, since NaN is unequal to itself
        return {PLAIN: plain} | ({} if same else {TYPED: typed})
    except RecursionError:
        raise Error("a checkpoint's values are nested too deeply, or contain themselves") from None


def restored(index: Mapping[str, Any]) -> dict[str, Any]:
    """The values of an index."""
    return dict(_untyped(index[TYPED]) if TYPED in index else index[PLAIN])


def _is_simple(value: Any) -> bool:
    return value.dtype.kind in "biufU" and value.dtype.char != "g" and not np.ma.is_masked(value)


def _typed(value: Any) -> Any:
    """A number or text as it is, and a container as `[kind, content...]`."""
    if isinstance(value, np.generic) and _is_simple(value):
        return value.item()
    if isinstance(value, np.ndarray) and _is_simple(value):
        return ["array", value.dtype.str, value.shape, value.ravel().tolist()]
    if isinstance(value, Mapping):
        return ["dict", *([_typed(key), _typed(item)] for key, item in value.items())]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", *map(_typed, value)]
    if value is None or isinstance(value, int | float | str):
        return value
    raise Error(f"a checkpoint's values must be such as JSON holds, not {type(value).__name__}")


def _untyped(value: Any) -> Any:
    match value:
        case ["array", dtype, shape, items]:
            return np.array(items, dtype).reshape(shape)
        case ["dict", *pairs]:
            return {_untyped(key): _untyped(item) for key, item in pairs}
        case [kind, *items]:
            return (list if kind == "list" else tuple)(map(_untyped, items))
    return value


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, list | tuple) else value
