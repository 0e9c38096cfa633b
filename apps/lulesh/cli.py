"""The `lulesh` command."""

from __future__ import annotations

from collections.abc import Sequence

import pgashalo as ph

from .options import build_parser, options_of
from .run import open_job, run

ERROR_STATUS = 255


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on all ranks, and return the exit status."""
    console = ph.Console("lulesh")

    def solve() -> None:
        parser = build_parser()
        args, comm = console.start(parser, argv), ph.world()
        if not args.help:
            options = options_of(args, comm.size)
            job = open_job(options, comm)
            console.at_end(job.close)
            run(options, job, console)
        elif comm.rank == 0:
            parser.print_help()

    return console.run(solve, status=ERROR_STATUS)
