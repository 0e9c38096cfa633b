"""What `wait_any` gains when one neighbour is late.

Rank 0 works for a fixed time on each of its six faces, as soon as it may. The last rank starts its
exchange late. After `wait` all the work follows that; with `wait_any`, only the work on the faces
that the late rank fills. The work and the delay are simulated, by spinning.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING

import numpy as np

import pgashalo as ph

from .report import Report, Row, add_output_arguments, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FACES = 6
DELAYS = (0, 1, 2, 4, 8)  # in units of one face's work
COLUMNS = {"delay_us": "d", "wait_us": ".0f", "wait_any_us": ".0f", "gain": ".2f"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    add = parser.add_argument
    add("--edge", type=positive, default=32, help="cells along a rank's block (default 32)")
    add("--work", type=repetitions, default=100, help="microseconds on each face (default 100)")
    add("--repeats", type=repetitions, default=51, help="steps of each kind (default 51)")
    add_output_arguments(parser)


def _spin(microseconds: float) -> None:
    end = perf_counter() + microseconds / 1e6
    while perf_counter() < end:
        pass


def _step(halo: ph.Halo, delay: int, work: int, *, by_direction: bool) -> float:
    """The microseconds of one step on this rank."""
    comm = ph.world()
    comm.Barrier()
    began = perf_counter()
    _spin(delay * (comm.rank == comm.size - 1))
    halo.start()
    if by_direction:
        while halo.wait_any():
            _spin(work)
    else:
        halo.wait()
        _spin(FACES * work)
    return 1e6 * (perf_counter() - began)


def _draw(figure: Figure, rows: Sequence[Row]) -> None:
    axes = figure.subplots()
    for name in ("wait", "wait_any"):
        times = [row[f"{name}_us"] for row in rows]
        axes.plot([row["delay_us"] for row in rows], times, "o-", label=name)
    axes.set(xlabel="the neighbour's delay, µs", ylabel="rank 0's step, µs")
    axes.legend()


def run(args: argparse.Namespace) -> int:
    """Time both ways at each delay, in turns."""
    comm = ph.world()
    if comm.size < 2:
        raise ph.Error("late needs at least 2 ranks: start it with mpiexec -n 2 or more")
    report, edge = Report("late", args, COLUMNS), args.edge
    with ph.Grid((comm.size * edge, edge, edge), periodic=True, procs=(comm.size, 1, 1)) as grid:
        halo = ph.Halo(grid.field(halo=1), stencil="star")
        for delay in np.multiply(DELAYS, args.work).tolist():
            pairs = [
                [_step(halo, delay, args.work, by_direction=way) for way in (False, True)]
                for _ in range(args.repeats)
            ]
            whole, singly = map(statistics.median, zip(*pairs, strict=True))
            report.add(dict(zip(COLUMNS, (delay, whole, singly, whole / singly), strict=True)))
    report.finish(_draw)
    return 0
