"""The `ludwig-lb` command."""

from __future__ import annotations

import signal
import sys
from collections.abc import Sequence

import pgashalo as ph

from .commands import permeability, plot, run

COMMANDS = {"permeability": permeability.main, "plot": plot.main}


def main(argv: Sequence[str] | None = None) -> int:
    """Run an input, or the subcommand that the first word names."""
    words = list(sys.argv[1:] if argv is None else argv)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    console = ph.Console("ludwig-lb")
    command = COMMANDS[words.pop(0)] if words and words[0] in COMMANDS else run.main
    return console.run(lambda: command(console, words), label="error: ")
