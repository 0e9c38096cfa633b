"""One voice for a command that runs on many ranks."""

from __future__ import annotations

import argparse
import contextlib
import io
import sys
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

from .abort import GRACE_SECONDS

if TYPE_CHECKING:
    from .mpi import MPI

PATIENCE_SECONDS = 5.0  # for the other ranks to meet the same error
POLL_SECONDS = 2e-3


class Console:
    """Prints the help and the errors of the command `name` once, however many ranks run it.

    Until `among` is called it speaks for this process alone, and needs no MPI.
    """

    def __init__(self, name: str) -> None:
        self._name = name
        self._comm: MPI.Comm | None = None

    def among(self, comm: MPI.Comm) -> None:
        """Name the ranks that are at work from now on, and so share an error. Collective."""
        if self._comm is not None:
            self._comm.Free()
        self._comm = comm.Dup()

    def parse(
        self, parser: argparse.ArgumentParser, argv: Sequence[str] | None = None
    ) -> argparse.Namespace:
        """`parser.parse_args(argv)` on every rank, with help and complaints from the first."""
        try:
            with contextlib.ExitStack() as muted:
                if self._comm is not None and self._comm.rank:
                    muted.enter_context(contextlib.redirect_stdout(io.StringIO()))
                    muted.enter_context(contextlib.redirect_stderr(io.StringIO()))
                return parser.parse_args(argv)
        except SystemExit:
            sys.stdout.flush()
            self._meet()  # the launcher may end the job as soon as one rank exits
            raise

    def fail(self, message: object, status: int = 1) -> int:
        """Print an error on stderr, and return `status` for the command to exit with.

        If the other ranks do not come here too within a few seconds, this one ends the whole job.
        """
        shared = self._meet()
        if self._comm is None or self._comm.rank == 0 or not shared:
            sys.stderr.write(f"{self._name}: {message}\n")
            sys.stderr.flush()
        if not shared:
            from .mpi import MPI

            time.sleep(GRACE_SECONDS)
            MPI.COMM_WORLD.Abort(status)
        self._meet()
        return status

    def _meet(self) -> bool:
        if self._comm is None:
            return True
        meeting, deadline = self._comm.Ibarrier(), time.monotonic() + PATIENCE_SECONDS
        while not (met := meeting.Test()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        return met
