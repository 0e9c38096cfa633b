"""Leaving the program without leaving others to wait.

A rank that ends delivers what it owes and says that it is leaving. It then waits for the others,
as MPI_Finalize would, and all free what was left open together.
"""

from __future__ import annotations

import atexit
import sys
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from ..notify import Waiter
from . import abort
from .departures import Departures
from .lifetime import Ledger
from .mpi import MPI

# What delivers the data that a rank still owes to others. Its note must not overtake that.
undelivered: dict[object, Callable[[], None]] = {}


class Membership(Protocol):
    """This rank's part in one communicator."""

    identity: int
    departures: Departures
    ledger: Ledger
    waiter: Waiter

    def leave(self) -> None:
        """Tell the neighbours that this rank is leaving."""


def install(live: Sequence[Membership]) -> None:
    """Arrange to leave all that is in `live`, at exit or in MPI_Finalize, whichever is first."""
    aborting = left = False

    def leave(*_: object) -> None:
        nonlocal left
        if live and not (left or abort.forked or aborting or MPI.Is_finalized()):
            left = True
            _leave(list(live))

    # `python -m mpi4py` aborts the job after a failure, but only once the exit handlers are done.
    runner: Any = sys.modules.get("mpi4py.run")
    if runner:
        set_abort_status = runner.set_abort_status

        def note_failure(status: Any) -> None:
            nonlocal aborting
            aborting = bool(status.code if isinstance(status, SystemExit) else status)
            if not abort.forked:
                set_abort_status(status)

        runner.set_abort_status = note_failure

    atexit.register(leave)
    # MPI_Finalize deletes the attributes of COMM_SELF before anything else.
    MPI.COMM_SELF.Set_attr(MPI.Comm.Create_keyval(delete_fn=leave), None)


def _leave(contexts: Sequence[Membership]) -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream and not stream.closed:
            stream.flush()
    for deliver in list(undelivered.values()):
        deliver()
    for context in contexts:
        context.leave()
    contexts[0].waiter.until(lambda: min([c.departures.all_have_left() for c in contexts]))
    # Threads make contexts in any order, but their identities sort alike on every rank.
    for context in sorted(contexts, key=lambda context: context.identity):
        context.ledger.end_those_that_hold_mpi()
