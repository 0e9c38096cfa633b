"""The `lulesh` command."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence

import pgashalo as ph

from .options import build_parser, parse
from .run import open_job, run
from .simulation import Breakdown

ERROR_STATUS = 255


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on all ranks, and return the exit status."""
    console, job = ph.Console("lulesh"), None
    try:
        comm = ph.world()
        console.among(comm)
        if options := parse(argv, comm.size):
            job = open_job(options, comm)
            run(options, job, console)
        elif comm.rank == 0:
            build_parser().print_help()
        status = 0
    except ph.Error as error:
        status = console.fail(error, error.status if isinstance(error, Breakdown) else ERROR_STATUS)
    except (KeyboardInterrupt, BrokenPipeError) as stop:
        if ph.world().size > 1 or (job and (job.spawned or job.changes)):
            raise  # which aborts the ranks that wait for this one, spawned ones included
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # nothing left to flush
        return 128 + (signal.SIGINT if isinstance(stop, KeyboardInterrupt) else signal.SIGPIPE)
    if job:
        job.close()  # after an error too, for the ranks that sleep
    return status
