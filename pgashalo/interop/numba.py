"""Importing this lets Numba's compiled functions take a `Halo`, and call it without Python.

The generated code holds no address and needs no symbol, so it can be cached: it finds all that it
calls through the halo's driver.
"""

from __future__ import annotations

import weakref
from collections.abc import Iterator
from typing import Any

from .._native import ffi, lib
from ..arrays.halo import Halo
from ..errors import Error, RankLeft, Timeout
from . import needing
from .driver import WORD, Driver, type_words

with needing("Numba", "numba"):
    from numba import extending, types
    from numba.core import cgutils, errors, imputils
    from numba.core.runtime._nrt_python import c_helpers
    from numba.np.numpy_support import as_dtype

__all__: list[str] = []

TIMED_OUT, RANK_LEFT = 1, 2  # as in pgashalo.h
NOT_YET = lib.PH_NOT_YET
EXCHANGE, START, TEST, WAIT = lib.PH_EXCHANGE, lib.PH_START, lib.PH_TEST, lib.PH_WAIT
ACCUMULATE, START_ACCUMULATE = lib.PH_ACCUMULATE, lib.PH_START_ACCUMULATE
ACQUIRE, RELEASE = 3, 4  # in the table of functions that Numba's nrt_external.h declares
CODE_POINT_BYTES = 4

_drivers: weakref.WeakKeyDictionary[Halo, Driver] = weakref.WeakKeyDictionary()
_frozen: list[Halo] = []  # those that compiled functions know as globals


class HaloType(types.Type):
    """Numba's type for every `Halo`."""

    def __init__(self) -> None:
        super().__init__("pgashalo.Halo")


HALO = HaloType()
# The dispatcher reads this attribute itself, and would go through Python for a `typeof_impl`.
setattr(Halo, "_numba_type_", HALO)  # noqa: B010


@extending.register_model(HaloType)
class HaloModel(extending.models.StructModel):
    """`meminfo` keeps the Python object alive, wherever compiled code stores this."""

    def __init__(self, manager: Any, kind: HaloType) -> None:
        members = {
            "meminfo": types.MemInfoPointer(types.voidptr),
            "parent": types.pyobject,
            "driver": types.voidptr,
        }
        super().__init__(manager, kind, list(members.items()))


def _driver_of(halo: Halo) -> int:
    if halo not in _drivers:
        runtime = ffi.cast("uintptr_t *(*)(void)", c_helpers["get_api"])()
        _drivers[halo] = Driver(halo, runtime[ACQUIRE], runtime[RELEASE])
    return _drivers[halo].address


@extending.unbox(HaloType)
def _unbox(kind: HaloType, halo: Any, c: Any) -> Any:
    api, value = c.pyapi, cgutils.create_struct_proxy(kind)(c.context, c.builder)
    function = api.unserialize(api.serialize_object(_driver_of))
    address = api.call_function_objargs(function, [halo])
    api.decref(function)
    failed = cgutils.is_null(c.builder, address)
    with c.builder.if_then(c.builder.not_(failed)):
        value.driver, value.parent = api.long_as_voidptr(address), halo
        api.decref(address)
        owner = api.nrt_meminfo_new_from_pyobject(value.driver, halo)
        value.meminfo = c.builder.bitcast(owner, value.meminfo.type)
    return extending.NativeValue(_whole(value), is_error=failed)


@extending.box(HaloType)
def _box(kind: HaloType, value: Any, c: Any) -> Any:
    halo = cgutils.create_struct_proxy(kind)(c.context, c.builder, value=value).parent
    c.pyapi.incref(halo)
    c.context.nrt.decref(c.builder, kind, value)
    return halo


@imputils.lower_constant(HaloType)
def _constant(context: Any, builder: Any, kind: HaloType, halo: Halo) -> Any:
    _frozen.append(halo)
    value = cgutils.create_struct_proxy(kind)(context, builder)
    value.parent = context.add_dynamic_addr(builder, id(halo), info="Halo")
    value.driver = context.add_dynamic_addr(builder, _driver_of(halo), info="Halo")
    return _whole(value)


def _whole(struct: Any) -> Any:
    return struct._getvalue()  # noqa: SLF001 - Numba's documented way


def _member(context: Any, builder: Any, halo: Any, name: str, kind: Any) -> Any:
    """A member of the halo's `ph_driver`, of an LLVM type."""
    driver = cgutils.create_struct_proxy(HALO)(context, builder, value=halo).driver
    offset = ffi.offsetof("ph_driver", name)
    return builder.load(cgutils.pointer_add(builder, driver, offset, kind.as_pointer()))


def _on_stack(builder: Any, words: list[Any]) -> Any:
    """The address of some numbers and pointers, each stored as a word."""
    memory = cgutils.alloca_once(builder, cgutils.intp_t, size=max(1, len(words)))
    for k, word in enumerate(words):
        word = cgutils.intp_t(word) if isinstance(word, int) else word
        place = cgutils.pointer_add(builder, memory, k * WORD, word.type.as_pointer())
        builder.store(word, place)
    return builder.bitcast(memory, cgutils.voidptr_t)


def _array_types(kind: Any) -> list[Any]:
    """The arrays in an argument. A rank with several blocks passes a tuple for each field."""
    if isinstance(kind, types.BaseTuple):
        return [array for item in kind for array in _array_types(item)]
    if not isinstance(kind, types.Array) or not kind.mutable:
        raise errors.TypingError(f"a Halo takes writable arrays, or tuples of them, not {kind}")
    return [kind]


def _array_values(context: Any, builder: Any, kind: Any, value: Any) -> Iterator[Any]:
    if isinstance(kind, types.BaseTuple):
        for item, part in zip(kind, cgutils.unpack_tuple(builder, value, len(kind)), strict=True):
            yield from _array_values(context, builder, item, part)
    else:
        yield context.make_array(kind)(context, builder, value)


@extending.intrinsic
def _drive(_: Any, halo: Any, verb: Any, op: Any, timeout: Any, arrays: Any) -> Any:
    """Fill in a `ph_request`, and run it. `op` and `timeout` may be None."""
    from llvmlite import ir

    first_words = type_words([(as_dtype(a.dtype), a.ndim) for a in _array_types(arrays)])
    op = op if op == types.none else types.unicode_type
    timeout = timeout if timeout == types.none else types.float64

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        found, words = list(_array_values(context, builder, arrays, values[4])), list(first_words)
        for array in found:
            words += cgutils.unpack_tuple(builder, array.shape)
            words += cgutils.unpack_tuple(builder, array.strides)
        members = {
            "verb": values[1],
            "arrays": len(found),
            "data": _on_stack(builder, [array.data for array in found]),
            "owner": _on_stack(builder, [array.meminfo for array in found]),
            "words": len(words),
            "word": _on_stack(builder, words),
        }
        if op != types.none:
            text = cgutils.create_struct_proxy(op)(context, builder, value=values[2])
            members |= {"op": text.data, "op_bytes": text.length}
        if timeout != types.none:
            members["timeout"] = _on_stack(builder, [values[3]])
        in_order = [members.get(name, 0) for name, _ in ffi.typeof("ph_request").fields]
        driver = cgutils.create_struct_proxy(HALO)(context, builder, value=values[0]).driver
        run = ir.FunctionType(cgutils.int32_t, [cgutils.voidptr_t] * 2).as_pointer()
        function = _member(context, builder, values[0], "run", run)
        return builder.call(function, [driver, _on_stack(builder, in_order)])

    return types.int32(halo, types.int64, op, timeout, arrays), generate


@extending.intrinsic
def _message(_: Any, halo: Any) -> Any:
    """The driver's text, as a string that borrows its memory."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        text = cgutils.create_struct_proxy(types.unicode_type)(context, builder)
        text.data = _member(context, builder, values[0], "text", cgutils.voidptr_t)
        text.length = _member(context, builder, values[0], "length", cgutils.intp_t)
        text.kind, text.hash = text.kind.type(CODE_POINT_BYTES), text.hash.type(-1)
        return _whole(text)

    return types.unicode_type(halo), generate


@extending.register_jitable
def _checked(halo: Any, code: int) -> int:
    if code == TIMED_OUT:
        raise Timeout(_message(halo))
    if code == RANK_LEFT:
        raise RankLeft(_message(halo))
    if code > 0:
        raise Error(_message(halo))
    return code


def _add_forward(name: str, verb: int) -> None:
    def compiled(halo, *arrays):  # type: ignore[no-untyped-def]
        _checked(halo, _drive(halo, verb, None, None, arrays))

    extending.overload_method(HaloType, name)(lambda halo, *arrays: compiled)


def _add_reverse(name: str, verb: int) -> None:
    def compiled(halo, op="sum", *arrays):  # type: ignore[no-untyped-def]
        _checked(halo, _drive(halo, verb, op, None, arrays))

    extending.overload_method(HaloType, name)(lambda halo, op="sum", *arrays: compiled)


_add_forward("exchange", EXCHANGE)
_add_forward("start", START)
_add_reverse("accumulate", ACCUMULATE)
_add_reverse("start_accumulate", START_ACCUMULATE)


def _test(halo):  # type: ignore[no-untyped-def]
    return _checked(halo, _drive(halo, TEST, None, None, ())) != NOT_YET


def _wait(halo, timeout=None):  # type: ignore[no-untyped-def]
    _checked(halo, _drive(halo, WAIT, None, timeout, ()))


extending.overload_method(HaloType, "test")(lambda halo: _test)
extending.overload_method(HaloType, "wait")(lambda halo, timeout=None: _wait)
