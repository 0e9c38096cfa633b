"""Python's part in the calls that generated code makes on a halo: see csrc/driver.c."""

from __future__ import annotations

import ast
import itertools
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.lib.format import descr_to_dtype, dtype_to_descr
from numpy.lib.stride_tricks import as_strided

from .._native import ffi, lib
from ..arrays.arguments import arrays_of
from ..arrays.ghost_plan import FORWARD
from ..arrays.halo import Halo
from ..datatypes import Array
from ..errors import Error
from ..plan.engine import Call

WORD = 8


def type_words(kinds: Sequence[tuple[np.dtype[Any], int]]) -> list[int]:
    """The first words of a request, from each array's dtype and number of axes.

    Each array's shape and then its strides follow. The words mean the same in any process.
    """
    text = repr([(dtype_to_descr(dtype), ndim) for dtype, ndim in kinds]).encode()
    words = np.frombuffer(text + b" " * (-len(text) % WORD), np.int64)
    return [len(words), *map(int, words)]


def _described(words: Sequence[int]) -> Iterator[Array]:
    """Arrays like those of a request. Their elements must never be touched."""
    rest = iter(words[1:])
    text = np.array(list(itertools.islice(rest, words[0])), np.int64).tobytes().decode()
    for descr, ndim in ast.literal_eval(text):
        shape, strides = (tuple(itertools.islice(rest, ndim)) for _ in range(2))
        yield as_strided(np.empty(1, descr_to_dtype(descr)), shape, strides)


class Driver:
    """A halo's `ph_driver`, at `address`. It does not keep the halo alive.

    `acquire` and `release` are the addresses of the C functions that count an array's owners.
    """

    def __init__(self, halo: Halo, acquire: int, release: int) -> None:
        self._halo, self._engine = weakref.ref(halo), halo.inner.engine
        self._known: deque[tuple[Call, Any]] = deque(maxlen=lib.PH_KNOWN_FORMS)
        self._text = None
        self._fields = {
            "run": ffi.addressof(lib, "ph_drive"),
            "handle": halo.handle,
            "learn": _learn,
            "complain": _complain,
            "self": ffi.new_handle(weakref.ref(self)),
            "acquire": ffi.cast("void (*)(void *)", acquire),
            "release": ffi.cast("void (*)(void *)", release),
            "held": ffi.new("void *[]", self._engine.c.arrays),
        }
        self._c = ffi.new("ph_driver *", self._fields)
        self.address = int(ffi.cast("uintptr_t", self._c))

    def learn(self, words: list[int]) -> None:
        """Check the arrays that `words` describe, and let C find their call from now on."""
        halo = self._halo()
        assert halo is not None  # the caller has it
        self._engine.replay.require_rest()  # or the call in flight might be forgotten
        slots, arrays = halo.inner.spec.slots, list(_described(words))
        if len(arrays) != self._engine.c.arrays:
            raise Error(f"this Halo needs {self._engine.c.arrays} arrays, not {len(arrays)}")
        rest = iter(arrays)
        arrays_of(slots, [[next(rest) for _ in slot.arrays] for slot in slots])
        call = self._engine.call(FORWARD, lib.PH_REPLACE, arrays, hold=False)
        call.handle()
        self._known.appendleft((call, ffi.new("int64_t[]", words)))
        self._c.known = [(call.handle(), len(form), form) for call, form in self._known]

    def say(self, message: str) -> None:
        """Set the text of the exception that the generated code is about to raise."""
        self._c.text = self._text = ffi.new("uint32_t[]", [*map(ord, message)])
        self._c.length = len(message)

    def __del__(
        self,
        close: Callable[[object], None] = lib.ph_close,
        let_go: Callable[[object], None] = lib.ph_let_go,
    ) -> None:
        if hasattr(self, "_c"):  # the halo is gone, but may have left an exchange in flight
            close(self._engine.c)
            let_go(self._c)


def _learn_or_say_why(handle: Any, request: Any) -> bool:
    driver = ffi.from_handle(handle)()
    try:
        driver.learn(ffi.unpack(request.word, request.words))
    except BaseException as error:  # nothing can be raised through C
        driver.say(str(error) if isinstance(error, Error) else repr(error))
        return False
    return True


def _say(handle: Any, message: Any) -> None:
    ffi.from_handle(handle)().say(ffi.string(message).decode(errors="replace"))


_learn = ffi.callback("bool (void *, const ph_request *)", _learn_or_say_why)
_complain = ffi.callback("void (void *, const char *)", _say)
