"""One voice for a command that runs on many ranks."""

from __future__ import annotations

import argparse
import contextlib
import io
import os
import signal
import sys
import time
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from ..errors import Error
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
        self._alone = True
        self._endings: list[Callable[[], object]] = []

    def run(self, main: Callable[[], int | None], *, status: int = 1, label: str = "") -> int:
        """Call a command's `main`, and return the status to exit with.

        An `Error`, an `OSError` or a lack of memory is printed after `label` as `fail` does, and
        gives the error's own `status` if it has one. Ctrl-C and a closed pipe end the job quietly.
        """
        try:
            status = main() or 0
        except (KeyboardInterrupt, BrokenPipeError) as stop:
            status = 128 + (signal.SIGPIPE if isinstance(stop, OSError) else signal.SIGINT)
            if not self._alone:
                self._abort(status)
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # nothing left to flush
            return status
        except (Error, MemoryError, OSError) as error:
            # Rank 0 does much for all, so it is not worth naming.
            message = str(error).removeprefix("on rank 0: ") or "out of memory"
            status = self.fail(label + message, getattr(error, "status", status))
        while self._endings:
            self._endings.pop()()
        return status

    def at_end(self, action: Callable[[], object]) -> None:
        """Have `run` call `action` last, also after an error: `Job.close`, for ranks that sleep."""
        self._endings.append(action)

    def start(
        self, parser: argparse.ArgumentParser, argv: Sequence[str] | None = None
    ) -> argparse.Namespace:
        """Start MPI, speak for all its ranks, and `parse`. Help is given even without an MPI."""
        try:
            from .mpi import MPI, world

            self.among(world())
        except Error:
            parser.parse_args(argv)
            raise
        self._alone &= not MPI.Comm.Get_parent()
        return self.parse(parser, argv)

    @staticmethod
    def add_commands(parser: argparse.ArgumentParser, word: str, *modules: ModuleType) -> None:
        """Give `parser` a subcommand, called a `word`, for each module and under its name.

        A module has a docstring, `add_arguments(parser)`, and a `run` that becomes `args.run`.
        """
        commands = parser.add_subparsers(required=True, metavar=word)
        for module in modules:
            name, summary = module.__name__.split(".")[-1], (module.__doc__ or "").split("\n")[0]
            command = commands.add_parser(name, help=summary, description=summary)
            module.add_arguments(command)
            command.set_defaults(run=module.run)

    def among(self, comm: MPI.Comm) -> None:
        """Name the ranks that are at work from now on, and so share an error. Collective."""
        if self._comm is not None:
            self._comm.Free()
        self._comm = comm.Dup()
        self._alone &= comm.size == 1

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
            self._abort(status)
        self._meet()
        return status

    def _abort(self, status: int) -> None:
        from .mpi import MPI

        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(GRACE_SECONDS)
        MPI.COMM_WORLD.Abort(status)

    def _meet(self) -> bool:
        if self._comm is None:
            return True
        meeting, deadline = self._comm.Ibarrier(), time.monotonic() + PATIENCE_SECONDS
        while not (met := meeting.Test()) and time.monotonic() < deadline:
            time.sleep(POLL_SECONDS)
        return met
