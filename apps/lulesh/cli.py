"""The `lulesh` command."""

from __future__ import annotations

import json
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import asdict
from time import perf_counter
from typing import TYPE_CHECKING

import pgashalo as ph

from . import report
from .files import check_writable, writing
from .options import Options, build_parser, parse
from .plot import plot_path, write_plot
from .results import Results, collect_results
from .simulation import Breakdown, Simulation
from .state import State, mesh_grid

if TYPE_CHECKING:
    from mpi4py import MPI

ERROR_STATUS = 255


def run_cycles(options: Options, simulation: Simulation) -> float:
    """Run to the last cycle or the end time, and return this rank's seconds. Collective."""
    clock, comm = simulation.state.clock, simulation.state.grid.comm
    comm.allreduce(0)  # so that nobody's time includes another's set-up
    progress = report.Progress(options) if comm.rank == 0 else None
    began = perf_counter()
    while not clock.expired and clock.cycle < options.last_cycle:
        simulation.step()
        if progress:
            progress.update(clock)
    simulation.settle()
    return perf_counter() - began


def _publish(options: Options, results: Results) -> None:
    if not options.quiet:
        print(report.summary(results), flush=True)
    if options.json:
        with writing(options.json) as file:
            file.write(json.dumps(asdict(results), indent=1).encode() + b"\n")


def run(options: Options, comm: MPI.Comm) -> Results | None:
    """Do the whole job on `comm`, and return its results on rank 0. Collective."""
    with ph.together(comm):
        if comm.rank == 0 and options.json:
            check_writable(options.json)
        if comm.rank == 0 and options.plot_files:
            check_writable(plot_path(options.last_cycle))
    with mesh_grid(options.problem, comm) as grid:
        state = State.initial(options.problem, grid)
        simulation = Simulation(
            options.problem, state, kernels=options.kernels, transport=options.transport
        )
        if comm.rank == 0 and not options.quiet:
            print(report.header(options, comm.size), flush=True)
        results = collect_results(options, state, run_cycles(options, simulation))
        with ph.together(comm):
            if results:
                _publish(options, results)
        if options.plot_files:
            write_plot(state, options.plot_files)
    return results


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line on all ranks, and return the exit status."""
    speaks = True
    try:
        comm = ph.world()
        speaks = comm.rank == 0
        options = parse(argv, comm.size)
        if options:
            run(options, comm)
        elif speaks:
            build_parser().print_help()
    except ph.Error as error:
        if speaks:
            print(f"lulesh: {error}", file=sys.stderr, flush=True)
        return error.status if isinstance(error, Breakdown) else ERROR_STATUS
    except (KeyboardInterrupt, BrokenPipeError) as stop:
        if ph.world().size > 1:
            raise  # which aborts the ranks that are waiting for this one
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # nothing left to flush
        return 128 + (signal.SIGINT if isinstance(stop, KeyboardInterrupt) else signal.SIGPIPE)
    return 0
