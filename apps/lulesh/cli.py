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
    speaks, options = True, None
    try:
        comm = ph.world()
        speaks = comm.rank == 0
        options = parse(argv, comm.size)
        if options:
            job = open_job(options, comm)
            speaks = speaks and not job.spawned
            run(options, job)
        elif speaks:
            build_parser().print_help()
    except ph.Error as error:
        if speaks:
            print(f"lulesh: {error}", file=sys.stderr, flush=True)
        return error.status if isinstance(error, Breakdown) else ERROR_STATUS
    except (KeyboardInterrupt, BrokenPipeError) as stop:
        if ph.world().size > 1 or (options and options.schedule != ph.Schedule()):
            raise  # which aborts the ranks that wait for this one, spawned ones included
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # nothing left to flush
        return 128 + (signal.SIGINT if isinstance(stop, KeyboardInterrupt) else signal.SIGPIPE)
    return 0
