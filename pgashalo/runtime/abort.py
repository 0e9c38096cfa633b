"""Ends the whole job when one rank dies of an exception, but not when its forked child does.

Left alone, Python would go on to MPI_Finalize, and wait there for ranks that wait for it.
Importing this does not start MPI.
"""

from __future__ import annotations

import atexit
import contextlib
import os
import signal
import sys
import time
from types import ModuleType, TracebackType

from . import child, spawned

# Ranks that raise together get this long to print their messages, and mpiexec to pass them on.
GRACE_SECONDS = 0.3

forked = False  # this process is a copy of a rank, and no rank itself
has_company = False  # this process has shared a communicator, perhaps with some that it spawned

_enabled = os.environ.get("PGASHALO_ABORT") != "0"
_previous_hook = sys.excepthook


def abort_on_exception(enabled: bool) -> None:
    """Choose whether an uncaught exception on this rank ends the whole job, as it does at first."""
    global _enabled
    _enabled = bool(enabled)


def _running_mpi() -> ModuleType | None:
    mpi = sys.modules.get("mpi4py.MPI")
    return mpi if mpi and mpi.Is_initialized() and not mpi.Is_finalized() else None


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()


def _hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    try:
        _previous_hook(kind, error, trace)
    finally:
        status = 128 + signal.SIGINT if kind is KeyboardInterrupt else 1
        interactive = hasattr(sys, "ps1") or sys.flags.inspect
        _decline()
        mpi = _running_mpi()
        if mpi and _enabled and not (forked or interactive) and _others_may_wait(mpi):
            _flush()
            with contextlib.suppress(KeyboardInterrupt):
                time.sleep(GRACE_SECONDS)
            mpi.COMM_WORLD.Abort(status)


def _decline() -> None:
    """End a spawned process that never came to its job, and let the job go on without it."""
    if not forked:
        spawned.attach(willing=False)


def _others_may_wait(mpi: ModuleType) -> bool:
    return has_company or mpi.COMM_WORLD.size > 1 or bool(mpi.Comm.Get_parent())


def _after_fork() -> None:
    global forked
    forked = forked or _running_mpi() is not None
    if forked and (frame := sys._getframe().f_back):
        child.skip_finalize(frame)


def install() -> None:
    """Put the hook in front of the one that prints tracebacks."""
    sys.excepthook = _hook
    os.register_at_fork(after_in_child=_after_fork)
    if spawned.unattached:
        atexit.register(_decline)
