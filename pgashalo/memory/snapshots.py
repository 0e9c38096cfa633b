"""Gives a forked child a copy of the shared arrays, as it would have of NumPy's.

The kernel shares a window with the child, and even a private mapping of it would show what the
parent writes later. So the parent copies its own parts just before the fork, and the child puts
the copies in the windows' place. The other ranks' parts, and the counters, become zeros there.
"""

from __future__ import annotations

import os
import sys
import threading
import weakref
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .._native import ffi, lib
from ..errors import size_text
from . import capacity

# A pool forks its workers in quick succession. They share one copy, brought up to date for each.
KEPT_SECONDS = 1.0


@dataclass
class Mapped:
    """A window's addresses, and those of the arrays that this rank has in it."""

    address: int
    nbytes: int
    own_address: int = 0
    own_nbytes: int = 0
    copy: int = 0

    def forget_copy(self) -> None:
        """Give the copy's memory back."""
        if self.copy:
            lib.ph_unmap(ffi.cast("void *", self.copy), self.own_nbytes)
        self.copy = 0


_windows: dict[int, tuple[weakref.ref[NDArray[np.uint8]], Mapped]] = {}
_forking: list[tuple[NDArray[np.uint8], Mapped]] = []  # held from before a fork until after it
_copied: list[Mapped] = []
_lock = threading.RLock()
_timer: threading.Timer | None = None


def track(memory: NDArray[np.uint8]) -> Mapped:
    """Keep a forked child out of the shared `memory`, for as long as that lives."""
    mapped, key = Mapped(memory.ctypes.data, memory.nbytes), id(memory)
    _windows[key] = weakref.ref(memory, lambda _: _windows.pop(key, None)), mapped
    return mapped


def _before() -> None:
    _lock.acquire()
    caller = sys._getframe().f_back
    if caller and caller.f_globals.get("__name__") == "subprocess":  # it runs another program
        return
    alive = ((memory(), mapped) for memory, mapped in list(_windows.values()))
    _forking[:] = [(memory, mapped) for memory, mapped in alive if memory is not None]
    owned = [mapped for _, mapped in _forking if mapped.own_nbytes]
    needed = sum(mapped.own_nbytes for mapped in owned if not mapped.copy)
    if needed > capacity.TRIFLE and needed > capacity.available_memory():
        _forget_copies()
        return
    for mapped in owned:
        if not mapped.copy:
            mapped.copy = int(ffi.cast("uintptr_t", lib.ph_map(-1, mapped.own_nbytes)))
            _copied.append(mapped)
        if mapped.copy:
            lib.ph_mirror(mapped.copy, mapped.own_address, mapped.own_nbytes)


def _forget_copies() -> None:
    with _lock:
        while _copied:
            _copied.pop().forget_copy()


def _in_parent() -> None:
    global _timer
    try:
        _forking.clear()
        if _timer:
            _timer.cancel()
        if _copied:
            _timer = threading.Timer(KEPT_SECONDS, _forget_copies)
            _timer.daemon = True
            _timer.start()
    finally:
        _lock.release()


def _in_child() -> None:
    global _lock, _timer
    _lock, _timer, lost = threading.RLock(), None, 0
    for _, m in _forking:
        if not lib.ph_detach(m.address, m.nbytes, m.own_address, m.own_nbytes, m.copy):
            lost += m.own_nbytes
        m.copy = 0
    if _forking:
        _windows.clear()
        _forking.clear()
        _forget_copies()
    if lost:
        sys.stderr.write(
            f"pgashalo: there is no room for a forked child's copy of {size_text(lost)} of fields, "
            "so it will crash if it touches them\n"
        )


os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
