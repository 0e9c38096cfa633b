"""Ends the whole job when one rank dies of an exception.

Left alone, Python would go on to MPI_Finalize, and wait there for ranks that wait for it.
"""

from __future__ import annotations

import atexit
import contextlib
import importlib
import os
import signal
import sys
import time
from types import TracebackType

# Ranks that raise together get this long to print their messages, and mpiexec to pass them on.
GRACE_SECONDS = 0.3

# Python's -X option that marks a spawned process, until it has joined those that wait for it.
SPAWNED_OPTION = "pgashalo-spawned"
unattached = SPAWNED_OPTION in sys._xoptions and not os.environ.get("PGASHALO_SPAWNED")
first_folder = ""  # where a spawned process has to begin, for relative paths to mean the same
with contextlib.suppress(OSError):
    first_folder = os.getcwd()

_enabled = os.environ.get("PGASHALO_ABORT") != "0"
_previous_hook = sys.excepthook


def abort_on_exception(enabled: bool) -> None:
    """Choose whether an uncaught exception on this rank ends the whole job, as it does at first."""
    global _enabled
    _enabled = bool(enabled)


def _hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
    try:
        _previous_hook(kind, error, trace)
    finally:
        _decline()
        mpi = sys.modules.get("mpi4py.MPI")
        interactive = hasattr(sys, "ps1") or sys.flags.inspect
        running = mpi is not None and mpi.Is_initialized() and not mpi.Is_finalized()
        if mpi and running and _enabled and not interactive and _has_company(mpi):
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(Exception):
                    stream.flush()
            with contextlib.suppress(KeyboardInterrupt):
                time.sleep(GRACE_SECONDS)
            mpi.COMM_WORLD.Abort(128 + signal.SIGINT if kind is KeyboardInterrupt else 1)


def _decline() -> None:
    """End a spawned process that never came to its job, and let the job go on without it."""
    if unattached:
        importlib.import_module(f"{__package__}.elastic.spawning").attach(willing=False)


def _has_company(mpi: object) -> bool:
    """Whether other processes may wait for this one: its world's, or those joined by spawning."""
    contexts = getattr(sys.modules.get(f"{__package__}.context"), "live", ())
    alone = vars(mpi)["COMM_WORLD"].size == 1 and not vars(mpi)["Comm"].Get_parent()
    return not alone or any(context.size > 1 for context in contexts)


def install() -> None:
    """Put the hook in front of the one that prints tracebacks."""
    sys.excepthook = _hook
    if unattached:
        os.environ["PGASHALO_SPAWNED"] = "1"  # Python hands its options on to helper processes
        atexit.register(_decline)
