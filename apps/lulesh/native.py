"""The C kernels, and how NumPy arrays are described to them."""

from __future__ import annotations

from typing import Any

from numpy.typing import NDArray

import pgashalo as ph

from ._native import ffi, lib

__all__ = ["available_kernels", "choose_kernels", "describe", "ffi", "lib"]


def available_kernels() -> dict[str, int]:
    """The levels of the kernels that this processor can run, by name, fastest first."""
    names: list[str] = []
    while name := lib.simd_name(len(names)):
        names.append(ffi.string(name).decode())
    return {name: names.index(name) for name in reversed(names)}


def choose_kernels(name: str | None) -> int:
    """The level called `name`, or the fastest one."""
    builds = available_kernels()
    if name is not None and name not in builds:
        raise ph.Error(f"this processor has no {name!r} kernels, only {', '.join(builds)}")
    return builds[name or next(iter(builds))]


def describe(array: NDArray[Any]) -> dict[str, Any]:
    """The `lulesh_array` of a view with the axes (z, y, x) or (z, y, component, x)."""
    strides = [stride // array.itemsize for stride in array.strides]
    return {
        "first": ffi.cast("void *", array.ctypes.data),
        "plane": strides[0],
        "row": strides[1],
        "component": strides[2],
    }
