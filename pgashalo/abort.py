"""Ends the whole job when one rank dies of an exception.

Left alone, Python would go on to MPI_Finalize, and wait there for ranks that wait for it.
"""

from __future__ import annotations

import contextlib
import os
import signal
import sys
import time
from types import TracebackType

# Ranks that raise together get this long to print their messages, and mpiexec to pass them on.
GRACE_SECONDS = 0.3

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


def _has_company(mpi: object) -> bool:
    """Whether other processes may wait for this one: its world's, or those joined by spawning."""
    contexts = getattr(sys.modules.get(f"{__package__}.context"), "live", ())
    return vars(mpi)["COMM_WORLD"].size > 1 or any(context.size > 1 for context in contexts)


def install() -> None:
    """Put the hook in front of the one that prints tracebacks."""
    sys.excepthook = _hook
