"""The cost for each site of ludwig-lb's Poisson solver, as the box grows."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

import pgashalo as ph

from .report import Report, Row, add_output_arguments, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = {"edge": "d", "ms": ".3f", "ns_per_site": ".2f", "over_least": ".2f", "error": ".1e"}
ARRAYS = 5  # of a double for each site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    add = parser.add_argument
    add("--edges", type=positive, nargs="+", default=[32, 64, 128], help="of periodic cubes")
    add("--repeats", type=repetitions, default=21, help="solves, of which the median counts")
    add_output_arguments(parser)


def _measure(edge: int, repeats: int) -> tuple[float, float]:
    """The seconds of a solve, and its largest error, for a wave whose solution is known."""
    from ludwig_lb.models.electro.spectral import InverseLaplacian  # this imports SciPy

    comm = ph.world()
    ph.require_memory(comm, 8 * ARRAYS * edge**3 // comm.size, f"a lattice of {edge}³ sites")
    with ph.Grid((edge,) * 3, periodic=True) as grid:
        field = grid.field(1, components=1, component_axis=1, align=64)
        solver, values, k = InverseLaplacian(field), field.interior[:, 0], 2 * np.pi / edge
        wave = np.sin(k * sum(np.ogrid[grid.slices]))
        seconds = []
        for _ in range(repeats):
            np.multiply(wave, 6.0 * (np.cos(k) - 1.0), out=values)
            comm.Barrier()
            began = time.perf_counter()
            solver.solve()
            seconds.append(max(comm.allgather(time.perf_counter() - began)))
        error = max(comm.allgather(float(abs(values - wave).max(initial=0.0))))
        solver.close()
    return statistics.median(seconds), error


def _draw(figure: Figure, rows: Sequence[Row]) -> None:
    panel = figure.subplots()
    panel.plot([row["edge"] for row in rows], [row["ns_per_site"] for row in rows], "o-")
    panel.set(xlabel="sites along an edge", ylabel="time for a solve / ns a site", ylim=(0, None))


def run(args: argparse.Namespace) -> int:
    """Time the solver on each lattice."""
    report = Report("poisson", args, COLUMNS)
    results = [(edge, *_measure(edge, args.repeats)) for edge in args.edges]
    least = min(seconds / edge**3 for edge, seconds, _ in results)
    for edge, seconds, error in results:
        figures = edge, 1e3 * seconds, 1e9 * seconds / edge**3, seconds / edge**3 / least, error
        report.add(dict(zip(COLUMNS, figures, strict=True)))
    report.finish(_draw)
    return 0
