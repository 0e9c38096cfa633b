"""The speed of ludwig-lb with a suspension of spheres, beside the plain fluid and Ludwig."""

from __future__ import annotations

import argparse
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

import ludwig_lb as lb
import numpy as np

import pgashalo as ph

from .lb_cases import SITE_BYTES
from .outside import others_asleep, run_ludwig
from .report import Report, Row, add_output_arguments, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

RADIUS, SPACING = 2.3, 8  # a sphere to each 8³ sites fills 10%
WARM_UP = 70  # steps, after which the particles' buffers have stopped growing
INPUT = """size {edge}_{edge}_{edge}
N_cycles {steps}
free_energy none
viscosity 0.1
distribution_initialisation 3d_uniform_u
distribution_uniform_u 0.01_0.005_0.002
colloid_init from_file
colloid_gravity 0.0_0.0_-0.001
soft_sphere_on 1
soft_sphere_epsilon 0.0004
soft_sphere_sigma 0.1
soft_sphere_nu 1
soft_sphere_cutoff 0.25
freq_statistics 1000000
config_at_end no
"""
COLUMNS = {
    "edge": "d",
    "spheres": "d",
    "ms_a_step": ".2f",
    "mlups": ".1f",
    "fluid_mlups": ".1f",
    "ludwig_mlups": ".2f",
    "ratio": ".1f",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    add = parser.add_argument
    add("--edge", type=positive, nargs="+", default=[64, 136], help="of the cubic lattices")
    add("--steps", type=repetitions, default=40, help="in each timing")
    add("--repeats", type=repetitions, default=3, help="timings of which to take the median")
    add("--transport", choices=["auto", "shm", "rma", "p2p"])
    add(
        "--ludwig",
        metavar="COMMAND",
        help="starts Ludwig on as many ranks, to time the first lattice: 'mpirun -n 2 /Ludwig.exe'",
    )
    add_output_arguments(parser)


def scattered(edge: int) -> tuple[lb.Sphere, ...]:
    """Spheres at random places, each within its own cell of a cubic lattice."""
    cells = edge // SPACING
    corners = np.indices((cells,) * 3).reshape(3, -1).T
    play = 0.5 * SPACING - RADIUS - 0.1
    jitter = np.random.default_rng(1).uniform(-play, play, corners.shape)
    centres = 0.5 + (corners + 0.5) * edge / max(1, cells) + jitter
    return tuple(lb.Sphere(a0=RADIUS, r=(x, y, z)) for x, y, z in centres.tolist())


def step_seconds(config: lb.Config, args: argparse.Namespace) -> float:
    with lb.Simulation(config, transport=args.transport) as simulation:
        simulation.step(WARM_UP)
        times = []
        for _ in range(args.repeats):
            began = time.perf_counter()
            simulation.step(args.steps)
            times.append((time.perf_counter() - began) / args.steps)
    return float(median(times))


def measure(args: argparse.Namespace, edge: int, folder: Path, with_ludwig: bool) -> Row:
    comm, sites = ph.world(), edge**3
    with ph.together():
        if comm.rank == 0:
            (folder / "input").write_text(INPUT.format(edge=edge, steps=args.steps))
    config = comm.bcast(lb.read_input(folder / "input") if comm.rank == 0 else None)
    spheres = scattered(edge)
    config = replace(config, colloids=replace(config.colloids, spheres=spheres))
    seconds = step_seconds(config, args)
    row = {"edge": edge, "spheres": len(spheres), "ms_a_step": 1e3 * seconds}
    row["mlups"] = sites / seconds / 1e6
    row["fluid_mlups"] = sites / step_seconds(replace(config, colloids=None), args) / 1e6
    with others_asleep() as cores:
        if with_ludwig and comm.rank == 0:
            lb.write_spheres(spheres, folder=folder)
            theirs = [run_ludwig(args.ludwig, folder, cores)[0] for _ in range(args.repeats)]
            row["ludwig_mlups"] = sites / median(theirs) / 1e6
            row["ratio"] = median(theirs) / seconds
    return row


def draw(figure: Figure, rows: Sequence[Row]) -> None:
    panel = figure.add_subplot()
    panel.loglog([row["spheres"] for row in rows], [row["ms_a_step"] for row in rows], "o-")
    panel.set(xlabel="spheres, at 10% of the volume", ylabel="ms a step")


def run(args: argparse.Namespace) -> int:
    """Print a row for each lattice."""
    report, comm = Report("colloids", args, COLUMNS), ph.world()
    ph.require_memory(comm, SITE_BYTES * max(args.edge) ** 3 // comm.size, "the largest lattice")
    with tempfile.TemporaryDirectory(dir="." if args.ludwig else None) as scratch:
        folder = Path(comm.bcast(scratch))
        for edge in args.edge:
            report.add(measure(args, edge, folder, bool(args.ludwig) and not report.rows))
    report.finish(draw)
    return 0
