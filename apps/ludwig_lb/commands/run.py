"""`ludwig-lb INPUT`: a run."""

from __future__ import annotations

import argparse
import math
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pgashalo as ph

from .. import reading, stopping
from ..config import Config
from ..departures import departures
from ..driver import Loop, Policy
from ..errors import Refusal
from ..inputs.checks import check_precision
from ..inputs.syntax import Input
from ..starting import Start
from ..steady import check_can_settle
from .check import needs
from .options import add_precision, add_transport, count, fraction, positive

if TYPE_CHECKING:
    from mpi4py import MPI

    from ..simulation import Simulation

_launched: float | None = time.monotonic() - time.process_time()  # about when the process began


def arguments() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="ludwig-lb",
        description="Run a D3Q19 lattice Boltzmann simulation from a Ludwig input file. "
        "Start it with mpirun -n N. Files are written to the current folder.",
        epilog="SIGUSR1 writes a restart set; SIGTERM writes one and stops. An unfinished run "
        "exits with 75. `ludwig-lb plot FILE` draws a slice of a file, and `ludwig-lb "
        "permeability IMAGE` measures a porous sample.",
    )
    add = parser.add_argument
    add("input", nargs="?", default="input", type=Path, help="default: ./input")
    add_transport(parser)
    add_precision(parser)
    add("--match-ludwig", action="store_true", help="repeat Ludwig's faults, to get its numbers")
    add(
        "--paraview",
        type=count,
        metavar="EVERY",
        help="add a frame to paraview/fluid.pvd every so many steps",
    )
    add(
        "--resume",
        action="store_true",
        help="go on from the newest whole restart set here, if there is one, to the input's end",
    )
    add(
        "--time-limit",
        type=positive,
        metavar="SECONDS",
        help="write a restart set and stop within this time (default: Slurm's limit; inf for none)",
    )
    add("--keep", type=count, metavar="N", help="keep only the run's newest N restart sets")
    add(
        "--until-steady",
        type=fraction,
        metavar="TOLERANCE",
        help="stop once the fields have less than this relative change still to come",
    )
    add(
        "--check",
        action="store_true",
        help="read the input and its files, print the memory and disk that it needs, and stop",
    )
    ph.Schedule.add_arguments(parser)
    add("--version", action="version", version=f"%(prog)s {ph.__version__}")
    return parser


def complain(kind: str, message: object) -> None:
    sys.stderr.write(f"ludwig-lb: {kind}: {message}\n")
    sys.stderr.flush()


def main(console: ph.Console, words: Sequence[str]) -> int:
    global _launched
    began, _launched = _launched or time.monotonic(), None
    stopping.listen()
    options = console.start(arguments(), words)
    schedule = ph.Schedule.from_arguments(options)
    if options.check:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)  # there is nothing to save
        return check(options)
    job = ph.Job(schedule, transport=options.transport, relay=stopping.SIGNALS)
    console.at_end(job.close)
    speaks = ph.world().rank == 0 and not job.spawned
    deadline = _deadline(options, began) if speaks else None
    if not job.spawned:
        job.publish("start", read(options))
    text, start = job.lookup("start")
    loop = Loop(start.config, Path(), start.step, job, _policy(options, deadline))
    with loop.held:
        if not job.spawned:
            loop.claim(ph.world())
        simulate(job, loop, text, start, options, console)
    if speaks:
        print(closing(loop), flush=True)
    return stopping.UNFINISHED if loop.stopped else 0


def _deadline(options: argparse.Namespace, began: float) -> stopping.Deadline | None:
    if options.time_limit is None:
        left = stopping.slurm_seconds_left()
        return None if left is None else stopping.Deadline(left)
    limit = options.time_limit
    return stopping.Deadline(limit, time.monotonic() - began) if limit < math.inf else None


def _policy(options: argparse.Namespace, deadline: stopping.Deadline | None = None) -> Policy:
    resumable = options.resume or (options.time_limit or math.inf) < math.inf
    return Policy(resumable, options.keep, options.until_steady, deadline)


@contextmanager
def placing(text: Input) -> Iterator[None]:
    """Give a refusal the line of its key."""
    try:
        yield
    except Refusal as error:
        known = error.key and not error.place and not error.key.startswith("--")
        raise (text.error(error.key, error.reason) if known else error) from None


def read(options: argparse.Namespace) -> tuple[Input, Start]:
    """Collective over the world: the input, and where its run begins."""
    comm, loaded = ph.world(), None
    with ph.together(comm):
        if comm.rank == 0:
            loaded = reading.load(options.input)
    text: Input = comm.bcast(loaded)
    config = reading.configure(text, options.match_ludwig)
    if options.paraview:
        config = replace(config, output=replace(config.output, paraview_every=options.paraview))
    folders = [Path(), options.input.parent]  # Ludwig looks only in the first
    config = replace(config, precision=options.precision)
    check_precision(config, "--precision")
    with placing(text):
        if options.until_steady:
            check_can_settle(config)
        if options.resume:
            return text, Start.resuming(comm, config, folders)
    return text, Start(config, folders, config.start)


def check(options: argparse.Namespace) -> int:
    from ..fluid.division import lattice_grid  # this starts MPI

    text, start = read(options)
    with placing(text), lattice_grid(start.config, ph.world()) as grid:
        rows, warnings = needs(start, grid, _policy(options))
        start.warnings += warnings
        announce(text, start, grid, options.input, rows)
    if ph.world().rank == 0:
        print("The input and its files are in order.", flush=True)
    return 0


def simulate(
    job: ph.Job,
    loop: Loop,
    text: Input,
    start: Start,
    options: argparse.Namespace,
    console: ph.Console,
) -> None:
    from ..fluid.division import lattice_grid
    from ..migration import Migration  # these start MPI

    def begin(comm: MPI.Intracomm) -> Simulation:
        console.among(comm)
        with placing(text):
            simulation = start.simulation(comm, options.transport)
        if start.resumed:
            loop.resume(start.notes)
        announce(text, start, simulation.grid, options.input, {})
        return simulation

    migration = Migration(start.config, options.transport)
    divide = partial(lattice_grid, start.config)
    for simulation in job.phases(begin, step=start.step, divide=divide, move=migration):
        console.among(simulation.grid.comm)
        loop.run(simulation)
        if loop.over:
            simulation.close()
        del simulation


def announce(text: Input, start: Start, grid: ph.Grid, path: Path, more: dict[str, str]) -> None:
    """Print the warnings and the banner, on rank 0."""
    config: Config = start.config
    if grid.comm.rank:
        return
    if config.grid and tuple(config.grid) != grid.procs:
        ranks = f"{grid.comm.size} rank{'s' * (grid.comm.size > 1)}"
        text.warn("grid", f"does not fit {ranks}, and is replaced as in Ludwig")
    for warning in (*text.warnings, *start.warnings):
        complain("warning", warning)
    for fault in departures(config):
        complain("note", f"{fault}. This run corrects that; --match-ludwig gives Ludwig's numbers")
    resumed = f", resumed from the restart set of step {start.step}" * start.resumed
    rows = {
        "Input": path,
        "System size": " ".join(map(str, config.size)),
        "Ranks": grid.comm.size,
        **({"Threads": f"{n} a rank"} if (n := ph.kernel_threads()) > 1 else {}),
        "Decomposition": " ".join(map(str, grid.procs or ["irregular"])),
        "Periodic": " ".join(map(str, config.periodic)),
        "Free energy": config.free_energy,
        "Collision": f"{config.relaxation}, viscosity {config.viscosity:g}"
        + ", single precision" * (config.precision == "single"),
        "Steps": f"{start.step} to {config.start + config.steps}{resumed}",
        **more,
    }
    table = "".join(f"{name + ':':<16}{value}\n" for name, value in rows.items())
    print(f"ludwig-lb {ph.__version__}\n\n{table}", flush=True)


def closing(loop: Loop) -> str:
    performance, step, lines = loop.performance, loop.first + loop.steps, [""]
    if steadiness := loop.steadiness:
        known = steadiness.residual < math.inf
        change = f"{steadiness.residual:.1e}" if known else "not yet known"
        state = "Converged: the run is steady" if loop.steady else "Not converged"
        lines += [f"{state} at step {step}; the relative change to come is {change}.", ""]
    if performance.steps:
        digits = max(1, 2 - math.floor(math.log10(performance.mlups)))
        lines += [
            f"Performance: {performance.mlups:.{digits}f} MLUPS "
            f"({performance.steps} steps in {performance.seconds:.3f} s)",
            f"Halo exchange: {performance.halo_share:.1%} of the time",
        ]
    unfinished = f"stopped for {loop.stopped} at step {step} of {loop.last}: --resume continues."
    return "\n".join([*lines, f"ludwig-lb {unfinished if loop.stopped else 'finished normally.'}"])
