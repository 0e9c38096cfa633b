"""The `ludwig-lb` command."""

from __future__ import annotations

import argparse
import contextlib
import math
import signal
import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pgashalo as ph

from . import reading
from .config import Config
from .departures import departures
from .driver import Loop, Performance, RestartRequest, prepare
from .errors import Refusal, without_rank_0
from .files import plot
from .inputs.syntax import Input

if TYPE_CHECKING:
    from mpi4py import MPI

    from .simulation import Simulation


def interval(word: str) -> int:
    if int(word) < 1:
        raise ValueError(word)
    return int(word)


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ludwig-lb",
        description="Run a D3Q19 lattice Boltzmann simulation from a Ludwig input file. "
        "Start it with mpirun -n N. Files are written to the current folder.",
        epilog="SIGUSR1 writes a restart set. `ludwig-lb plot FILE` draws a slice of a file.",
    )
    parser.add_argument("input", nargs="?", default="input", type=Path, help="default: ./input")
    parser.add_argument(
        "--transport",
        choices=["auto", "shm", "rma", "p2p"],
        help="how halos travel (default: $PGASHALO_TRANSPORT, or auto)",
    )
    parser.add_argument(
        "--match-ludwig",
        action="store_true",
        help="repeat Ludwig's faults, to get its numbers",
    )
    parser.add_argument(
        "--paraview",
        type=interval,
        metavar="EVERY",
        help="add a frame to paraview/fluid.pvd every so many steps",
    )
    ph.Schedule.add_arguments(parser)
    parser.add_argument("--version", action="version", version=f"%(prog)s {ph.__version__}")
    return parser


def complain(kind: str, message: object) -> None:
    sys.stderr.write(f"ludwig-lb: {kind}: {message}\n")
    sys.stderr.flush()


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    signal.signal(signal.SIGUSR1, RestartRequest.note)
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    console = ph.Console("ludwig-lb")
    try:
        if words[:1] == ["plot"]:
            plot.main(words[1:])
            return 0
        comm = ph.world()
    except ph.Error as error:
        if words[:1] != ["plot"]:
            arguments().parse_args(words)  # --help works without MPI
        return console.fail(f"error: {error}")
    console.among(comm)
    options = console.parse(arguments(), words)
    with contextlib.ExitStack() as stack:
        try:
            schedule = ph.Schedule.from_arguments(options)
            job = stack.enter_context(
                ph.Job(schedule, comm=comm, transport=options.transport, relay=[signal.SIGUSR1])
            )
            simulate(job, options, console)
        except (ph.Error, MemoryError, OSError) as error:
            return console.fail(f"error: {without_rank_0(error) or 'out of memory'}")
    return 0


def simulate(job: ph.Job, options: argparse.Namespace, console: ph.Console) -> None:
    from .migration import Migration  # these start MPI
    from .simulation import lattice_grid

    if not job.spawned:
        comm, text = ph.world(), None
        with ph.together(comm):
            if comm.rank == 0:
                text = reading.load(options.input)
        job.publish("input", comm.bcast(text))
    text = job.lookup("input")
    config = reading.configure(text, options.match_ludwig)
    if options.paraview:
        config = replace(config, output=replace(config.output, paraview_every=options.paraview))

    def start(comm: MPI.Intracomm) -> Simulation:
        console.among(comm)
        return begin(comm, text, config, options)

    loop = Loop(config, Path(), config.start, job)
    migration = Migration(config, options.transport)
    divide = partial(lattice_grid, config)
    for simulation in job.phases(start, step=config.start, divide=divide, move=migration):
        console.among(simulation.grid.comm)
        if simulation.time > config.start + loop.steps:
            RestartRequest.take()  # the others served it while this rank slept
        loop.run(simulation)
        if simulation.time >= loop.last:
            simulation.close()
        del simulation
    if ph.world().rank == 0 and not job.spawned:
        print(closing(loop.performance), flush=True)


def begin(
    comm: MPI.Intracomm, text: Input, config: Config, options: argparse.Namespace
) -> Simulation:
    try:
        simulation = prepare(
            config,
            [Path(), options.input.parent],  # Ludwig looks only in the first
            comm=comm,
            transport=options.transport,
        )
    except Refusal as error:
        raise (
            error if error.place or not error.key else text.error(error.key, error.reason)
        ) from None
    if comm.rank == 0:
        warn(text, simulation)
        print(banner(simulation, options.input), flush=True)
    return simulation


def warn(text: Input, simulation: Simulation) -> None:
    config, grid = simulation.config, simulation.grid
    if config.grid and tuple(config.grid) != grid.procs:
        ranks = f"{grid.comm.size} rank{'s' * (grid.comm.size > 1)}"
        text.warn("grid", f"does not fit {ranks}, and is replaced as in Ludwig")
    for warning in text.warnings:
        complain("warning", warning)
    for fault in departures(config):
        complain("note", f"{fault}. This run corrects that; --match-ludwig gives Ludwig's numbers")


def banner(simulation: Simulation, path: Path) -> str:
    config, grid = simulation.config, simulation.grid
    rows = {
        "Input": path,
        "System size": " ".join(map(str, config.size)),
        "Ranks": grid.comm.size,
        "Decomposition": " ".join(map(str, grid.procs or ["irregular"])),
        "Periodic": " ".join(map(str, config.periodic)),
        "Free energy": config.free_energy,
        "Collision": f"{config.relaxation}, viscosity {config.viscosity:g}",
        "Steps": f"{config.start} to {config.start + config.steps}",
    }
    table = "".join(f"{name + ':':<16}{value}\n" for name, value in rows.items())
    return f"ludwig-lb {ph.__version__}\n\n{table}"


def closing(performance: Performance) -> str:
    if not performance.steps:
        return "\nludwig-lb finished normally."
    digits = max(1, 2 - math.floor(math.log10(performance.mlups)))
    return (
        f"\nPerformance: {performance.mlups:.{digits}f} MLUPS "
        f"({performance.steps} steps in {performance.seconds:.3f} s)\n"
        f"Halo exchange: {performance.halo_share:.1%} of the time\n"
        "ludwig-lb finished normally."
    )
