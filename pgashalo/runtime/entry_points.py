"""Shows the C core the MPI that mpi4py has loaded. csrc/mpi_calls.c says what it needs to know."""

from __future__ import annotations

import ctypes
import functools
import os

from .. import _native
from .._native import ffi, lib
from ..errors import Error
from .mpi import MPI, library_name

KINDS_OF_HANDLE = (MPI.Comm, MPI.Datatype, MPI.Message, MPI.Request, MPI.Win)


@functools.cache
def load_into_core() -> None:
    """Let the core call MPI, which must be running, and let compiled kernels call the core."""
    ctypes.CDLL(_native.__file__, os.RTLD_GLOBAL)
    widths = {MPI._sizeof(kind) for kind in KINDS_OF_HANDLE}  # noqa: SLF001 - documented
    facts = {
        "handle_bytes": widths.pop() if len(widths) == 1 else 0,
        "any_source": MPI.ANY_SOURCE,
        "any_tag": MPI.ANY_TAG,
        "serialized": MPI.Query_thread() >= MPI.THREAD_SERIALIZED,
        "multiple": MPI.Query_thread() >= MPI.THREAD_MULTIPLE,
        "byte": MPI.BYTE.handle,
    }
    if missing := lib.ph_load_mpi(os.fsencode(MPI.__file__), ffi.new("ph_mpi_facts *", facts)):
        raise Error(
            f"pgashalo cannot drive {library_name()}, which lacks {ffi.string(missing).decode()}: "
            "use an MPI of version 3 or later, such as MPICH, Intel MPI or Open MPI"
        )
