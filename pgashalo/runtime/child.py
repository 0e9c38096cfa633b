"""Ends a forked child of a rank without MPI_Finalize, which would speak for the rank itself.

mpi4py calls that as Python's last act, and cannot be told not to. So the child leaves just before,
with the status that Python was going to give. Only a trace of the outermost frame shows that.
"""

from __future__ import annotations

import ctypes
import dis
import sys
from types import FrameType
from typing import Any

from .._native import ffi, lib


def skip_finalize(frame: FrameType) -> None:
    """Call in the child, with the frame that forked."""
    if frame.f_globals.get("__name__", "").startswith(("multiprocessing.", "subprocess")):
        return  # their children never come to Python's end
    ctypes.pythonapi.Py_AtExit(
        ctypes.c_void_p(int(ffi.cast("uintptr_t", ffi.addressof(lib, "ph_exit_now"))))
    )
    while frame.f_back:
        frame = frame.f_back
    frame.f_trace, frame.f_trace_lines = _follow, False
    if sys.gettrace() is None:
        sys.settrace(lambda *_: None)


def _follow(frame: FrameType, event: str, detail: Any) -> Any:
    if event == "exception":
        code = detail[1].code if isinstance(detail[1], SystemExit) else 1
        lib.ph_set_exit_status(code & 0xFF if isinstance(code, int) else code is not None)
    elif event == "return" and "RETURN" in dis.opname[frame.f_code.co_code[frame.f_lasti]]:
        lib.ph_set_exit_status(0)  # any exception was caught
    return _follow
