"""`pgashalo`: one subcommand for each module in `commands/`."""

from __future__ import annotations

import argparse
import importlib
import sys
from collections.abc import Sequence

from .. import __version__
from ..errors import Error
from ..runtime.console import Console

# Each module has a one-line docstring, `add_arguments(parser)` and `run(args) -> int`.
# Importing one must not start MPI, since some commands work without it.
PARALLEL = ("info", "check")
COMMANDS = (*PARALLEL, "map", "resize")


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand that the command line names."""
    parser = argparse.ArgumentParser(prog="pgashalo", description="Tools for pgashalo's users.")
    parser.add_argument("--version", action="version", version=f"pgashalo {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name in COMMANDS:
        module = importlib.import_module(f"{__package__}.{name}")
        summary = (module.__doc__ or "").splitlines()[0]
        command = commands.add_parser(name, help=summary, description=summary)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    words, console = list(sys.argv[1:] if argv is None else argv), Console(parser.prog)
    try:
        if words and words[0] in PARALLEL:
            from ..runtime.mpi import world

            console.among(world())
        args = console.parse(parser, words or ["--help"])
        return int(args.run(args))
    except Error as error:
        return console.fail(error)
