"""`pgashalo`: one subcommand for each module in `commands/`."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Sequence

from .. import __version__
from ..runtime.console import Console
from . import check, info, map, resize

PARALLEL = ("info", "check")  # the others work without MPI, so importing none may start it


def main(argv: Sequence[str] | None = None) -> int:
    """Run the subcommand that the command line names."""
    parser = argparse.ArgumentParser(prog="pgashalo", description="Tools for pgashalo's users.")
    parser.add_argument("--version", action="version", version=f"pgashalo {__version__}")
    console, words = Console(parser.prog), (sys.argv[1:] if argv is None else argv) or ["--help"]
    console.add_commands(parser, "COMMAND", info, check, map, resize)

    def command() -> int:
        args = (console.start if words[0] in PARALLEL else console.parse)(parser, words)
        return int(args.run(args))

    return console.run(command)
