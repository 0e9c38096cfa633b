"""Ask a running job for a new number of ranks."""

from __future__ import annotations

import argparse
from contextlib import closing
from pathlib import Path

from ..checks import seconds, whole_number
from ..elastic.control import Folder, ask, status_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("directory", type=Path, help="the job's control directory (its --control)")
    parser.add_argument(
        "ranks", type=int, nargs="?", help="the new size; if none, show the present"
    )
    parser.add_argument(
        "--timeout",
        type=float,
        default=300,
        metavar="SECONDS",
        help="withdraw the request if the job has not taken it by then (default: %(default)s)",
    )


def run(args: argparse.Namespace) -> int:
    """Send the request, and print the job's answer."""
    if args.ranks is not None:
        whole_number(args.ranks, "the number of ranks", 1)
    seconds(args.timeout, "--timeout")
    with closing(Folder(args.directory)) as folder:
        if args.ranks is None:
            job = status_of(folder).get
            print(
                f"Ranks: {job('ranks')} since step {job('step')}, at most {job('most')}. "
                f"Rank 0 is process {job('pid')} on {job('host')}."
            )
        else:
            print(ask(folder, args.ranks, args.timeout))
    return 0
