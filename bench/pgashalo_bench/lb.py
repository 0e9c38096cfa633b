"""Strong scaling of ludwig-lb with three ways to exchange, or its speed beside Ludwig and lbmpy."""

from __future__ import annotations

import argparse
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
from ludwig_lb.inputs.syntax import Input
from ludwig_lb.reading import configure

import pgashalo as ph

from .lb_exchanges import PlaneExchange, by_datatypes, by_segments
from .outside import ludwig_seconds, others_asleep, output_of
from .report import Report, Row, add_output_arguments, positive

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from mpi4py import MPI

EXCHANGES = {"datatypes": by_datatypes, "segments": by_segments, "windows": None}
UPDATES = 5e6  # site updates in a timing, for each rank
LUDWIG_UPDATES = 5e6

FLUID = {
    "free_energy": "none",
    "viscosity": "0.1",
    "distribution_initialisation": "1d_poiseuille",
    "distribution_poiseuille_umax": "0.002_0.003_0.004",
    "lb_halo_scheme": "lb_halo_reduced",
    "freq_statistics": "1000000",
    "config_at_end": "no",
}
WALLS = {"boundary_walls": "0_0_1", "periodicity": "1_1_0"}
CASES: dict[str, dict[str, str]] = {
    "periodic": {},
    "trt": {"lb_relaxation_scheme": "trt"},
    "walls": WALLS,
    "box": {"boundary_walls": "1_1_1", "periodicity": "0_0_0"},
    "moving": WALLS | {"boundary_speed_top": "0.01"},
    "slip": WALLS | {"boundary_walls_slip_fraction_top": "0.0_0.0_0.5"},
    "spheres": {"porous_media_init": "simple_cubic", "porous_media_acell": "16"},  # 51% solid
    "random": {"porous_media_file": "yes"},  # each site is solid with the chance 1/2
    "binary": {
        "free_energy": "symmetric",
        "symmetric_a": "-0.0625",
        "symmetric_b": "0.0625",
        "symmetric_kappa": "0.04",
        "mobility": "0.15",
        "phi_initialisation": "spinodal",
        "fd_gradient_calculation": "3d_27pt_fluid",
        "fd_advection_scheme_order": "2",
    },
}
BESIDE_LUDWIG = ("periodic", "binary")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    add = parser.add_argument
    add("--edges", type=positive, nargs="+", help="default: 192 64 32 16; with --cases, 128 64")
    add("--ranks", type=positive, nargs="+", help="to scale over (default: powers of 2, and all)")
    add("--steps", type=positive, help="in each timing (default: by the size)")
    add("--repeats", type=positive, default=9, help="timings of which to take the median")
    add(
        "--cases",
        nargs="*",
        choices=CASES,
        metavar="CASE",
        help=f"in place of scaling, time some or all of: {', '.join(CASES)}",
    )
    add("--ludwig", metavar="COMMAND", help="starts Ludwig on as many ranks: 'mpirun -n 2 /L.exe'")
    add("--lbmpy", metavar="PYTHON", help="an interpreter that has lbmpy")
    add_output_arguments(parser)


def input_text(case: str, edge: int) -> str:
    steps = max(3, int(LUDWIG_UPDATES / edge**3))
    keys = {"size": f"{edge}_{edge}_{edge}", "N_cycles": steps} | FLUID | CASES[case]
    return "".join(f"{key} {value}\n" for key, value in keys.items())


def simulation_of(case: str, edge: int, comm: MPI.Intracomm) -> lb.Simulation:
    def coin_tosses(grid: ph.Grid) -> Any:
        random = np.random.default_rng(comm.rank)
        return random.integers(0, 2, grid.local_shape, np.uint8), None, None

    config = configure(Input(input_text(case, edge), f"the case {case}"))
    return lb.Simulation(config, comm, "auto", porous=coin_tosses)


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
    with simulation_of("periodic", edge, comm) as simulation, ExitStack() as cleanup:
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
    with simulation_of("periodic", edge, comm) as simulation, ExitStack() as cleanup:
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


def peers(case: str, edge: int, args: argparse.Namespace) -> dict[str, float]:
    """On rank 0, the MLUPS of the peers that were asked for."""
    world, found = ph.world(), {}
    with others_asleep() as cores:
        if world.rank == 0 and args.ludwig and case in BESIDE_LUDWIG:
            with tempfile.TemporaryDirectory(dir=".") as folder:
                Path(folder, "input").write_text(input_text(case, edge))
                seconds = [ludwig_seconds(args.ludwig, Path(folder), cores) for _ in range(2)]
            found["ludwig"] = edge**3 / min(seconds) / 1e6
        if world.rank == 0 and args.lbmpy and case == "periodic":
            script = Path(__file__).with_name("lbmpy_kernel.py")
            command = shlex.join([args.lbmpy, "-P", str(script), str(edge)])
            text = output_of("--lbmpy", command, Path(), cores, threads=world.size)
            if not (rates := re.findall(r"(\S+) MLUPS", text)):
                raise ph.Error(f"--lbmpy: {command} printed no speed")
            found["lbmpy"] = max(map(float, rates))
    return found


def case_row(case: str, periodic: lb.Simulation, args: argparse.Namespace) -> Row:
    """Time a case in turns with the periodic fluid, and then the peers."""
    edge, pairs = periodic.config.size[0], []
    with ExitStack() as cleanup:
        simulation = periodic
        if CASES[case]:
            simulation = cleanup.enter_context(simulation_of(case, edge, ph.world()))
        simulation.step(2)
        for _ in range(args.repeats):
            mlups = timed(simulation, args.steps)[0]
            pairs.append((mlups, mlups / timed(periodic, args.steps)[0] if CASES[case] else 1.0))
    mlups, share = map(median, zip(*pairs, strict=True))
    row = {"case": case, "edge": edge, "mlups": mlups, "of_periodic": share}
    for peer, theirs in peers(case, edge, args).items():
        row |= {peer: theirs, f"over_{peer}": mlups / theirs}
    return row


def cases(args: argparse.Namespace) -> None:
    columns = {"case": "", "edge": "d", "mlups": ".1f", "of_periodic": ".0%"}
    for peer in filter(vars(args).get, ("ludwig", "lbmpy")):
        columns |= {peer: ".1f", f"over_{peer}": ".2f"}
    report = Report("lb", args, columns)
    for edge in args.edges or [128, 64]:
        with simulation_of("periodic", edge, ph.world()) as periodic:
            for case in args.cases or CASES:
                report.add(case_row(case, periodic, args))
    report.finish(draw_cases)


def draw_cases(figure: Figure, rows: Sequence[Row]) -> None:
    panel = figure.add_subplot()
    panel.barh([f"{row['case']}, {row['edge']}³" for row in rows], [row["mlups"] for row in rows])
    panel.invert_yaxis()
    panel.set_xlabel("MLUPS")


def run(args: argparse.Namespace) -> int:
    """Print the table of scaling, or that of the cases."""
    if args.edges and min(args.edges) < 2:
        raise ph.Error("--edges start at 2")
    if args.cases is None and (args.ludwig or args.lbmpy):
        args.cases = BESIDE_LUDWIG
    if args.cases is not None and args.ranks:
        raise ph.Error("--ranks is for scaling; the cases and the peers run on the whole job")
    (scaling if args.cases is None else cases)(args)
    return 0
