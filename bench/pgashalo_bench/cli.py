"""`pgashalo-bench`: one subcommand for each benchmark module."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Sequence

os.environ.setdefault("OMP_NUM_THREADS", "1")  # the ranks fill the cores, so BLAS should not

import pgashalo as ph


def main(argv: Sequence[str] | None = None) -> int:
    """Run the benchmark that the command line names."""
    parser = argparse.ArgumentParser(prog="pgashalo-bench", description="Benchmark this machine.")
    console = ph.Console(parser.prog)

    def benchmark() -> int:
        ph.world()  # explains a missing MPI, which the benchmarks import
        from . import (
            calls,
            colloids,
            contention,
            flow,
            halo,
            interop,
            late,
            lb,
            lulesh,
            poisson,
            sizes,
        )

        modules = calls, colloids, contention, flow, halo, interop, late, lb, lulesh, poisson, sizes
        console.add_commands(parser, "BENCHMARK", *modules)
        args = console.start(parser, (sys.argv[1:] if argv is None else argv) or ["--help"])
        return int(args.run(args))

    return console.run(benchmark)
