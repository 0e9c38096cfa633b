"""`pgashalo-bench`: one subcommand for each benchmark module."""

from __future__ import annotations

import argparse
import importlib
import os
import sys
from collections.abc import Sequence

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the ranks fill the cores, so BLAS should not

import pgashalo as ph

# Each module has a one-line docstring, `add_arguments(parser)` and `run(args) -> int`.
BENCHMARKS: dict[str, str] = {
    "colloids": "colloids",
    "contention": "contention",
    "flow": "flow",
    "halo": "halo",
    "lb": "lb",
    "lulesh": "lulesh",
    "sizes": "sizes",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the benchmark that the command line names."""
    parser = argparse.ArgumentParser(prog="pgashalo-bench", description="Benchmark this machine.")
    commands = parser.add_subparsers(required=True, metavar="BENCHMARK")
    console = ph.Console(parser.prog)
    try:
        console.among(ph.world())
        for name, module_name in BENCHMARKS.items():
            module = importlib.import_module(f"{__package__}.{module_name}")
            summary = (module.__doc__ or "").splitlines()[0]
            command = commands.add_parser(name, help=summary, description=summary)
            module.add_arguments(command)
            command.set_defaults(run=module.run)
        args = console.parse(parser, (sys.argv[1:] if argv is None else argv) or ["--help"])
        return int(args.run(args))
    except ph.Error as error:
        return console.fail(error)
