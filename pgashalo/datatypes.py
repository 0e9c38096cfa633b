"""Which bytes: strided boxes and index lists, and their compilation into the C kernels' moves."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._native import ffi, lib
from .checks import one_of
from .errors import Error

Array = NDArray[Any]

OPS: dict[str, int] = {
    "replace": lib.PH_REPLACE,
    "sum": lib.PH_SUM,
    "min": lib.PH_MIN,
    "max": lib.PH_MAX,
    "prod": lib.PH_PROD,
}

_C_TYPES: dict[np.dtype[Any], int] = {
    np.dtype(np.longdouble): lib.PH_LONG_DOUBLE,
    np.dtype(np.clongdouble): lib.PH_COMPLEX_LONG_DOUBLE,
    np.dtype(np.bool_): lib.PH_BOOL,
    np.dtype(np.float16): lib.PH_HALF,
    np.dtype(np.float32): lib.PH_FLOAT,
    np.dtype(np.float64): lib.PH_DOUBLE,
    np.dtype(np.complex64): lib.PH_COMPLEX_FLOAT,
    np.dtype(np.complex128): lib.PH_COMPLEX_DOUBLE,
    **{
        np.dtype(f"{sign}int{bits}"): getattr(lib, f"PH_{sign.upper()}INT{bits}")
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
}

_DLPACK_HOST_DEVICES = (1, 3, 11)  # CPU, and memory pinned by CUDA or ROCm

_NO_ARRAYS = ffi.new("uintptr_t[1]")


def _show_objects_to_c() -> None:
    """Let C read arrays by their `id`, which is their address in CPython."""
    if sys.implementation.name == "cpython":
        sample = (np.zeros(1),)
        about = id(np.ndarray), sample[0].ctypes.data, id(sample[0].dtype)
        lib.ph_learn_objects(id(sample), *about, object.__basicsize__, tuple.__basicsize__)
        for dtype in _C_TYPES:
            lib.ph_learn_dtype(id(dtype), dtype.itemsize)


_show_objects_to_c()


class OutOfReach(Error):
    """An array's memory cannot be viewed from the host."""


def type_code(dtype: np.dtype[Any]) -> int:
    """The C code of a type. NumPy has no bfloat16, so that is known by its name."""
    bfloat = dtype.kind == "V" and dtype.name == "bfloat16"
    return int(lib.PH_BFLOAT if bfloat else _C_TYPES.get(dtype, lib.PH_OPAQUE))


def op_code(op: Any, dtypes: Iterable[np.dtype[Any]]) -> int:
    """The C code of reduction `op`, if the kernels can apply it to all of `dtypes`."""
    code = OPS[one_of(op, OPS, "op")]
    for dtype in dtypes if op != "replace" else ():
        if type_code(dtype) == lib.PH_OPAQUE or (dtype.kind == "c" and op in ("min", "max")):
            raise Error(f"op={op!r} is not defined for dtype {dtype}")
    return code


def plain_dtype(dtype: Any) -> np.dtype[Any]:
    """`dtype` as NumPy's, if its values are plain bytes that mean the same in another process."""
    try:
        result: np.dtype[Any] = np.dtype(dtype)
    except (TypeError, ValueError) as error:
        raise Error(f"dtype={dtype!r} is not a NumPy dtype: {error}") from None
    if result.hasobject:
        raise Error(f"object arrays (dtype {result}) hold pointers, which cannot be exchanged")
    if result.itemsize == 0 or result.subdtype:
        raise Error(f"dtype {result} does not describe one element of a fixed size")
    return result


def bfloat16_bits(array: Any) -> tuple[Any, np.dtype[Any]] | None:
    """For PyTorch's bfloat16, which DLPack cannot bring to NumPy: its bits' view, and a dtype."""
    torch = sys.modules.get("torch")
    if not (torch and isinstance(array, torch.Tensor) and array.dtype == torch.bfloat16):
        return None
    if array.requires_grad:  # the view would hide that
        raise Error("this tensor requires a gradient, so it cannot change in place: detach it")
    try:
        from ml_dtypes import bfloat16
    except ImportError:
        raise Error("bfloat16 needs ml_dtypes: install pgashalo with the extra [torch]") from None
    return array.view(torch.int16), np.dtype(bfloat16)


def _through_dlpack(array: Any, kind: str) -> Array:
    if not hasattr(array, "__dlpack__"):
        raise Error(f"expected a NumPy array, a buffer or an array with DLPack, not {kind}")
    if getattr(array, "is_neg", bool)():  # DLPack would lose PyTorch's pending sign
        raise Error(f"this {kind} is a negated view: call resolve_neg() first")
    if bits := bfloat16_bits(array):
        return _through_dlpack(bits[0], kind).view(bits[1])
    try:
        view = np.from_dlpack(array)
    except (BufferError, RuntimeError, TypeError) as error:
        raise OutOfReach(f"this {kind} does not lend its memory: {error}") from None
    if not view.flags.writeable and hasattr(array, "__array__"):
        # DLPack before 1.0 cannot say that memory may be written, but NumPy's own protocol can.
        same = np.asarray(array)
        return same if same.ctypes.data == view.ctypes.data else view
    return view


def host_array(array: Any, *, writable: bool) -> Array:
    """A NumPy view of the caller's memory. What cannot be exchanged in place is refused."""
    if not isinstance(array, np.ndarray):
        kind = f"{type(array).__module__}.{type(array).__qualname__}".removeprefix("builtins.")
        device = getattr(array, "__dlpack_device__", lambda: _DLPACK_HOST_DEVICES)()[0]
        if hasattr(array, "__cuda_array_interface__") or device not in _DLPACK_HOST_DEVICES:
            raise OutOfReach(
                f"this {kind} is not in host memory: GPU arrays can only be passed to a halo's "
                "calls and to Grid.exchange"
            )
        try:
            array = np.asarray(memoryview(array))
        except TypeError:
            array = _through_dlpack(array, kind)
    view: Array = np.asarray(array)
    plain_dtype(view.dtype)
    if writable and view.size:
        if not view.flags.writeable:
            raise Error("the array is read-only, so nothing can be received into it")
        if any(n > 1 and step == 0 for n, step in zip(view.shape, view.strides, strict=True)):
            raise Error("the array is a broadcast view, whose elements share memory")
    return view


def contiguous_bytes(array: Any, *, writable: bool, orders: str = "CF") -> NDArray[np.uint8]:
    """The bytes of the caller's array, which must be contiguous in one of `orders`."""
    view = host_array(array, writable=writable)
    if "F" in orders and view.flags.f_contiguous:
        view = view.T
    if not view.flags.c_contiguous:
        raise Error(
            f"the array must be contiguous in {' or '.join(orders)} order, "
            f"but has shape {view.shape} and strides {view.strides}"
        )
    return view.reshape(-1).view(np.uint8)


class Strided(NamedTuple):
    """Elements in memory, taken in C order: a strided box, or an index list of such boxes."""

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    offsets: NDArray[np.int64] | None = None  # in bytes; they replace the stride of axis 0
    flip: int = 0  # in a double buffer, odd exchanges use address + flip
    base: object = None  # keeps the memory alive
    slot: int = 0  # k + 1 if `address` counts from the start of array k of the call

    @classmethod
    def of(cls, view: Array, rows: NDArray[np.integer[Any]] | None = None) -> Strided:
        """The elements of `view`, or of `view[rows]`."""
        address = view.__array_interface__["data"][0]
        if rows is None:
            return cls(address, view.shape, view.strides, view.dtype, base=view)
        offsets = np.ascontiguousarray(rows, np.int64) * view.strides[0]
        shape = (len(rows), *view.shape[1:])
        return cls(address, shape, view.strides, view.dtype, offsets, base=view)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def place(self) -> tuple[int, int, int]:
        """Where the first element lies, as a `ph_place`."""
        return self.slot, self.address, self.flip

    def packed(self, address: int, flip: int = 0, order: Sequence[int] | None = None) -> Strided:
        """The same elements side by side at `address`, with the axes in `order`, slowest first."""
        strides, step = [0] * len(self.shape), self.dtype.itemsize
        for axis in reversed(range(len(self.shape)) if order is None else order):
            strides[axis] = step
            step *= self.shape[axis]
        return Strided(address, self.shape, tuple(strides), self.dtype, flip=flip)

    def memory_order(self) -> list[int]:
        """The axes from the slowest in memory to the fastest."""
        axes = sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))
        return axes if self.offsets is None else [0, *(axis for axis in axes if axis)]


def solid_views(view: Array) -> Iterator[Array]:
    """`view`, split into its members if its records have gaps, where other data may lie."""
    members = [view[name] for name in view.dtype.names or ()]
    parts = [part for member in members for part in solid_views(member)]
    if not members or sum(part.nbytes for part in parts) == view.nbytes:
        yield view
    else:
        yield from parts


class CompiledMove(NamedTuple):
    """A copy or reduction as a nest of loops around a contiguous run."""

    dst: Strided
    src: Strided
    run: int
    loops: tuple[tuple[int, int, int], ...]  # (count, dst stride, src stride), outermost first

    @classmethod
    def between(cls, dst: Strided, src: Strided) -> CompiledMove:
        """The fewest loops that take each element of `src` to its place in `dst`, of one shape."""
        loops = list(zip(dst.shape, dst.strides, src.strides, strict=True))
        indexed = [] if dst.offsets is None and src.offsets is None else [loops.pop(0)]
        run = dst.dtype.itemsize
        merged: list[tuple[int, int, int]] = []
        for count, to, source in sorted(loops, key=lambda loop: (abs(loop[1]), abs(loop[2]))):
            if count == 1:
                continue
            if not merged and to == source == run:
                run *= count
            elif merged and (to, source) == tuple(merged[-1][0] * s for s in merged[-1][1:]):
                merged[-1] = (merged[-1][0] * count, *merged[-1][1:])
            else:
                merged.append((count, to, source))
        padding = [(1, 0, 0)] * (2 - len(indexed) - len(merged))
        nest = (*indexed, *padding, *reversed(merged))
        if len(nest) > lib.PH_MAX_DIMS:
            raise Error(f"a view with more than {lib.PH_MAX_DIMS} strided axes is not supported")
        return cls(dst, src, run, nest)

    @property
    def runs(self) -> int:
        return math.prod(count for count, _, _ in self.loops)


class Moves:
    """A list of moves in the form that the C kernels read, `ph_moves`."""

    # Runs from this length on gain nothing by sharing a pass.
    LONG_RUN = 512

    def __init__(self, moves: Iterable[CompiledMove], *, ordered: bool = False) -> None:
        self._groups = [[move] for move in moves] if ordered else self._paired(moves)
        self._array = ffi.new("ph_move[]", [self._describe(group) for group in self._groups])
        self.c = ffi.new("ph_moves *", [self._array, len(self._groups)])

    def run(self, op: str = "replace") -> None:
        """Do the moves now. They must all lie in fixed memory."""
        lib.ph_run(self.c, OPS[op], False, _NO_ARRAYS, _NO_ARRAYS)

    @classmethod
    def _paired(cls, moves: Iterable[CompiledMove]) -> list[list[CompiledMove]]:
        """Moves of one shape in twos. Neighbours in the list are opposite faces, most often."""
        groups: list[list[CompiledMove]] = []
        single: dict[object, list[CompiledMove]] = {}
        for move in moves:
            plain = move.dst.offsets is None and move.src.offsets is None
            key = (move.run, move.loops, move.dst.dtype)
            if plain and key in single:
                single.pop(key).append(move)
                continue
            groups.append([move])
            if plain and move.run < cls.LONG_RUN:
                single[key] = groups[-1]
        return groups

    @staticmethod
    def _describe(group: list[CompiledMove]) -> dict[str, Any]:
        def index(side: Strided) -> Any:
            if side.offsets is None:
                return ffi.NULL
            return ffi.cast("int64_t *", side.offsets.ctypes.data)

        first = group[0]
        return {
            "run": first.run,
            "dims": len(first.loops),
            "ways": len(group),
            "type": type_code(first.dst.dtype),
            "dst_index": index(first.dst),
            "src_index": index(first.src),
            "dst": [move.dst.place for move in group],
            "src": [move.src.place for move in group],
            "dim": first.loops,
        }
