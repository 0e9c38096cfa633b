"""Strong scaling of ludwig-lb with three ways to exchange, or its speed beside Ludwig and lbmpy."""

from __future__ import annotations

import argparse
import itertools
import math
import re
import shlex
import tempfile
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

import ludwig_lb as lb
import numpy as np

import pgashalo as ph

from .lb_cases import CASES, SITE_BYTES, Case
from .lb_exchanges import PlaneExchange, by_datatypes, by_segments
from .outside import others_asleep, output_of, resident_bytes, run_ludwig
from .report import Report, Row, add_output_arguments, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from mpi4py import MPI

EXCHANGES = {"datatypes": by_datatypes, "segments": by_segments, "windows": None}
UPDATES = 5e6  # site updates in a timing, for each rank
PERIODIC = CASES["periodic"]
MEGABYTE = 1e6


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    add = parser.add_argument
    add("--edges", type=positive, nargs="+", help="default: 192 64 32 16; with --cases, 128 64")
    add("--ranks", type=positive, nargs="+", help="to scale over (default: powers of 2, and all)")
    add("--steps", type=repetitions, help="in each timing (default: by the size)")
    add("--repeats", type=repetitions, default=9, help="timings of which to take the median")
    add(
        "--cases",
        nargs="*",
        choices=CASES,
        metavar="CASE",
        help=f"in place of scaling, time some or all of: {', '.join(CASES)}",
    )
    add(
        "--ludwig",
        action="append",
        metavar="COMMAND",
        help="starts Ludwig on as many ranks: 'mpirun -n 2 /L.exe'; of several, the fastest counts",
    )
    add("--lbmpy", metavar="PYTHON", help="an interpreter that has lbmpy")
    add("--peer-runs", type=repetitions, default=2, help="Ludwig's, of which the best counts")
    add_output_arguments(parser)


def timed(simulation: lb.Simulation, steps: int | None) -> tuple[float, float]:
    """MLUPS, and the seconds that they were measured in. The slowest rank sets both."""
    comm, sites = simulation.grid.comm, math.prod(simulation.config.size)
    steps = steps or 2 * max(2, int(UPDATES * comm.size / sites / 2))
    comm.Barrier()
    began = time.perf_counter()
    simulation.step(steps)
    seconds = max(comm.allgather(time.perf_counter() - began))
    return steps * sites / seconds / 1e6, seconds


def exchanges_of(simulation: lb.Simulation, cleanup: ExitStack) -> dict[str, Any]:
    f = simulation.system.fluid.f
    return {
        name: PlaneExchange(f, method, cleanup) if method else f.halo
        for name, method in EXCHANGES.items()
    }


def check_exchanges(comm: MPI.Intracomm, edge: int) -> None:
    """Raise unless all the exchanges lead to the same populations."""
    with PERIODIC.simulation(edge, comm) as simulation, ExitStack() as cleanup:
        start, results = simulation.local("dist"), []
        for exchange in exchanges_of(simulation, cleanup).values():
            simulation.system.fluid.f.halo = exchange
            simulation.load("dist", start)
            simulation.step(4)
            results.append(simulation.local("dist"))
    if comm.allreduce(any(not np.array_equal(results[0], result) for result in results)):
        raise ph.Error(f"the exchanges disagree on {comm.size} ranks")


def scaling_rows(comm: MPI.Intracomm, edge: int, args: argparse.Namespace) -> list[Row]:
    """Time the exchanges in turns, on one lattice."""
    samples: dict[str, list[tuple[float, float]]] = {name: [] for name in EXCHANGES}
    with PERIODIC.simulation(edge, comm) as simulation, ExitStack() as cleanup:
        exchanges = exchanges_of(simulation, cleanup)
        for _ in range(args.repeats):
            for name, exchange in exchanges.items():
                simulation.system.fluid.f.halo = exchange
                simulation.step(2)
                before = simulation.halo_seconds + getattr(exchange, "seconds", 0.0)
                mlups, seconds = timed(simulation, args.steps)
                spent = simulation.halo_seconds + getattr(exchange, "seconds", 0.0) - before
                samples[name].append((mlups, comm.allreduce(spent) / comm.size / seconds))
    medians = {name: [*map(median, zip(*runs, strict=True))] for name, runs in samples.items()}
    where = {"edge": edge, "ranks": comm.size}
    return [
        where
        | {"exchange": name, "mlups": mlups, "halo_share": share}
        | {"speedup": mlups / medians["datatypes"][0]}
        for name, (mlups, share) in medians.items()
    ]


def scaling(args: argparse.Namespace) -> None:
    world, edges = ph.world(), args.edges or [192, 64, 32, 16]
    counts = sorted({*(args.ranks or [world.size, *2 ** np.arange(world.size.bit_length())])})
    if counts[-1] > world.size:
        raise ph.Error(f"--ranks {counts[-1]} needs that many ranks; this job has {world.size}")
    columns = {"edge": "d", "ranks": "d", "exchange": ">9", "mlups": ".1f", "halo_share": ".1%"}
    report = Report("lb", args, columns | {"speedup": ".2f"})
    report.say(
        "The same step with MPI derived datatypes, packed RMA segments and shared windows. "
        "The speedup is over datatypes."
    )
    for edge in edges:
        for ranks in map(int, counts):
            if max(ph.Partition.regular((edge,) * 3, ranks).procs or ()) > edge:
                report.say(f"{edge}³ sites cannot be shared among {ranks} ranks.")
                continue
            team, rows = world.Split(world.rank < ranks), []
            with others_asleep():
                if world.rank < ranks:
                    check_exchanges(team, min(edge, max(16, ranks)))  # type: ignore[arg-type]
                    rows = scaling_rows(team, edge, args)  # type: ignore[arg-type]
            team.Free()
            for row in rows:
                report.add(row)
    report.finish(draw_scaling)


def draw_scaling(figure: Figure, rows: Sequence[Row]) -> None:
    edges = list(dict.fromkeys(row["edge"] for row in rows))
    panels = figure.subplots(2, max(1, len(edges)), sharey="row", squeeze=False)
    for edge, (speed, share) in zip(edges, panels.T, strict=False):
        for name in EXCHANGES:
            line = [row for row in rows if (row["edge"], row["exchange"]) == (edge, name)]
            ranks = [str(row["ranks"]) for row in line]
            speed.plot(ranks, [row["mlups"] for row in line], "o-", label=name)
            share.plot(ranks, [100 * row["halo_share"] for row in line], "o-")
        speed.set_title(f"{edge}³")
        share.set_xlabel("ranks")
    panels[0, 0].set(ylabel="MLUPS", ylim=(0, None))
    panels[1, 0].set(ylabel="% of the time in the halo", ylim=(0, None))
    panels[0, 0].legend()


def peers(case: Case, edge: int, args: argparse.Namespace) -> dict[str, float]:
    """On rank 0, the MLUPS of the peers that were asked for, and Ludwig's memory."""
    world, found = ph.world(), dict[str, float]()
    with others_asleep() as cores:
        if world.rank == 0 and args.ludwig and case.ludwig:
            with tempfile.TemporaryDirectory(dir=".") as folder:
                Path(folder, "input").write_text(case.text(edge))
                commands = args.ludwig * args.peer_runs
                runs = [run_ludwig(command, Path(folder), cores) for command in commands]
            seconds, memory = min(runs)
            found |= {"ludwig": edge**3 / seconds / 1e6, "ludwig_MB": memory / MEGABYTE}
        if world.rank == 0 and args.lbmpy and case is PERIODIC:
            script = Path(__file__).with_name("lbmpy_kernel.py")
            command = shlex.join([args.lbmpy, "-P", str(script), str(edge)])
            text, _ = output_of("--lbmpy", command, Path(), cores, world.size * ph.kernel_threads())
            if not (rates := re.findall(r"(\S+) MLUPS", text)):
                raise ph.Error(f"--lbmpy: {command} printed no speed")
            found["lbmpy"] = max(map(float, rates))
    return found


def case_figures(case: Case, edge: int, args: argparse.Namespace) -> dict[str, float]:
    """A case's memory, and its speed in turns with the periodic fluid."""
    world, pairs = ph.world(), []
    with ExitStack() as cleanup:
        periodic = simulation = cleanup.enter_context(case.simulation(edge, world))
        simulation.step(2)
        memory = world.allreduce(resident_bytes())
        if case is not PERIODIC:
            periodic = cleanup.enter_context(PERIODIC.simulation(edge, world))
            periodic.step(2)
        for _ in range(args.repeats):
            if case.afresh:
                with case.simulation(edge, world) as fresh:
                    mlups = timed(fresh, args.steps or fresh.config.steps)[0]
            else:
                mlups = timed(simulation, args.steps)[0]
            plain = mlups if case is PERIODIC else timed(periodic, args.steps)[0]
            pairs.append((mlups, mlups / plain))
    mlups, share = map(median, zip(*pairs, strict=True))
    return {"mlups": mlups, "of_periodic": share, "MB": memory / MEGABYTE}


def cases(args: argparse.Namespace) -> None:
    columns = {"case": "", "edge": "d", "mlups": ".1f", "of_periodic": ".0%", "MB": ".0f"}
    asked = [peer for peer in ("ludwig", "lbmpy") if vars(args)[peer]]
    for peer in asked:
        columns |= {peer: ".2f", f"over_{peer}": ".2f"}
    report = Report("lb", args, columns | ({"ludwig_MB": ".0f"} if args.ludwig else {}))
    for edge, name in itertools.product(args.edges or [128, 64], args.cases or CASES):
        row = case_figures(CASES[name], edge, args) | peers(CASES[name], edge, args)
        row |= {f"over_{peer}": row["mlups"] / row[peer] for peer in asked if peer in row}
        report.add({"case": name, "edge": edge, **row})
    report.finish(draw_cases, threads=ph.kernel_threads())


def draw_cases(figure: Figure, rows: Sequence[Row]) -> None:
    panel = figure.add_subplot()
    panel.barh([f"{row['case']}, {row['edge']}³" for row in rows], [row["mlups"] for row in rows])
    panel.invert_yaxis()
    panel.set_xlabel("MLUPS")


def run(args: argparse.Namespace) -> int:
    """Print the table of scaling, or that of the cases."""
    if args.edges and min(args.edges) < 2:
        raise ph.Error("--edges start at 2")
    if args.edges:
        ph.require_memory(None, SITE_BYTES * max(args.edges) ** 3 // ph.world().size, "--edges")
    if args.cases is None and (args.ludwig or args.lbmpy):
        args.cases = [name for name, case in CASES.items() if case.ludwig]
    if args.cases is not None and args.ranks:
        raise ph.Error("--ranks is for scaling; the cases and the peers run on the whole job")
    (scaling if args.cases is None else cases)(args)
    return 0
