"""What the short forms cost: arrays at the call, and boundary rules beside NumPy's slices."""

from __future__ import annotations

import argparse
import statistics
import timeit
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

import pgashalo as ph

from .report import Report, Row, add_output_arguments, positive

if TYPE_CHECKING:
    from matplotlib.figure import Figure

COLUMNS = {"case": ">18", "edge": "d", "time_us": ".2f", "beside": ">16", "its_us": ".2f"}
COLUMNS |= {"speed_up": ".2f"}
CALLS = 300  # in a batch

# How NumPy fills a layer of ghosts from the layer inside it.
BY_SLICES: dict[str, tuple[Any, str]] = {
    "edge": ("edge", "a[{ghost}] = a[{inner}]"),
    "constant": (ph.Constant(1.5), "a[{ghost}] = 1.5"),
    "dirichlet": (ph.Dirichlet(1.5), "a[{ghost}] = 3.0 - a[{inner}]"),
    "neumann": (ph.Neumann(1.5), "a[{ghost}] = a[{inner}] + 1.5"),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    parser.add_argument("--repeats", type=positive, default=31, help="batches; the median counts")
    add_output_arguments(parser)


def _compare(statements: Sequence[str], names: dict[str, Any], repeats: int) -> list[float]:
    """Microseconds for each statement, timed in turn, on the slowest rank."""
    timers = [timeit.Timer(statement, globals=names) for statement in statements]
    batches = [[timer.timeit(CALLS) for timer in timers] for _ in range(repeats + 1)][1:]
    mine = [1e6 * statistics.median(times) / CALLS for times in zip(*batches, strict=True)]
    return [max(times) for times in zip(*ph.world().allgather(mine), strict=True)]


def _calls(add: Callable[..., None], repeats: int) -> None:
    grid = ph.Grid((8 * ph.world().size, 8, 8), periodic=True, procs=(0, 1, 1))
    u, v = grid.field(halo=1), grid.field(halo=1)
    a = np.zeros_like(u.data)
    names = {"grid": grid, "v": v, "a": a, "halo": ph.Halo(u), "wrapped": ph.Halo(grid.wrap(a, 1))}
    for ours, bound in [
        ("halo.exchange(v)", "halo.exchange()"),
        ("halo.exchange(a)", "wrapped.exchange()"),
        ("grid.exchange(a)", "wrapped.exchange()"),
    ]:
        add(ours, 8, bound, *_compare([ours, bound], names, repeats))


def _boundaries(add: Callable[..., None], repeats: int) -> None:
    from mpi4py import MPI

    u = ph.Grid((32, 32, 32), comm=MPI.COMM_SELF).field(halo=1)
    for name, (rule, line) in BY_SLICES.items():
        u.data[...] = np.random.default_rng(0).random(u.data.shape)
        names: dict[str, Any] = {"a": u.data.copy(), "halo": ph.Halo(u, boundary=rule)}
        slices = "; ".join(
            line.format(ghost=":," * axis + ghost, inner=":," * axis + inner)
            for axis in range(3)
            for ghost, inner in (("0", "1"), ("-1", "-2"))
        )
        times = _compare(["halo.exchange()", slices], names, repeats)
        with ph.together():
            if not np.array_equal(u.data, names["a"]):
                raise ph.Error(f"the rule {name} and NumPy's slices disagree")
        add(name, 32, "NumPy's slices", *times)


def _draw(figure: Figure, rows: Sequence[Row]) -> None:
    panel = figure.subplots()
    panel.barh([row["case"] for row in rows], [row["speed_up"] for row in rows])
    panel.set_xlabel("times as fast as the other way")


def run(args: argparse.Namespace) -> int:
    """Time each form beside the one that it replaces."""
    report = Report("calls", args, COLUMNS)

    def add(case: str, edge: int, beside: str, ours: float, theirs: float) -> None:
        report.add(
            dict(zip(COLUMNS, (case, edge, ours, beside, theirs, theirs / ours), strict=True))
        )

    _calls(add, args.repeats)
    _boundaries(add, args.repeats)
    report.finish(_draw)
    return 0
