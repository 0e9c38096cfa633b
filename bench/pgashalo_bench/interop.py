"""What an exchange costs from C, Numba, JAX and PyTorch, beside numba-mpi and mpi4jax."""

from __future__ import annotations

import argparse
import time
from collections.abc import Sequence
from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

import pgashalo as ph

from .interop_loops import BARE, Loop, from_c, from_jax, from_numba, from_torch
from .report import Report, Row, add_output_arguments, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

WAYS = {"c": from_c, "numba": from_numba, "jax": from_jax, "torch": from_torch}
PEERS = {"numba": "numba_mpi", "jax": "mpi4jax"}
NO_PEER: Sequence[tuple[str | None, float | None]] = [(None, None)]
COLUMNS = {"from": ">8", "edge": "d", "time_us": ".2f", "beside": ">10", "its_us": ".2f"}
COLUMNS |= {"speed_up": ".2f", "step_us": ".2f"}
CELLS_A_BATCH, CALLS = 1 << 23, (20, 1000)  # the calls of a batch lie between these


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    add = parser.add_argument
    add("--ways", nargs="+", choices=WAYS, default=list(WAYS), help="where the call is made")
    add("--edges", nargs="+", type=positive, default=[64, 512], help="of a rank's square")
    add("--repeats", type=repetitions, default=31, help="batches; the median counts")
    add_output_arguments(parser)


def _times(loops: dict[str, Loop], shape: tuple[int, ...], repeats: int) -> dict[str, float]:
    """Microseconds for a call of each, timed in turn, less the `BARE` loop's of the same turn."""
    world = ph.world()
    start = np.random.default_rng(world.rank).random(shape)
    calls = int(np.clip(CELLS_A_BATCH // start.size, *CALLS))
    results = {name: loop(start.copy(), calls) for name, loop in loops.items()}
    ours, *others = (name for name in loops if name != BARE)
    with ph.together():
        for other in others:
            if not np.allclose(results[ours], results[other], rtol=1e-12, atol=0):
                raise ph.Error(f"the results of {ours} and {other} differ")
    seconds = np.zeros((len(loops), repeats))
    for turn in range(repeats):
        for k, loop in enumerate(loops.values()):
            world.Barrier()
            began = time.perf_counter()
            loop(start, calls)
            seconds[k, turn] = time.perf_counter() - began
    slowest = dict(zip(loops, 1e6 / calls * np.max(world.allgather(seconds), axis=0), strict=True))
    return {
        name: float(np.median(times - (slowest.get(BARE, 0) if name != BARE else 0)))
        for name, times in slowest.items()
    }


def _draw(figure: Figure, rows: Sequence[Row]) -> None:
    panel = figure.subplots()
    labels = [f"{row['from']} at {row['edge']}², beside {row['beside']}" for row in rows]
    panel.barh(labels, [row["speed_up"] or 0 for row in rows])
    panel.set_xlabel("times as fast as the other way")


def run(args: argparse.Namespace) -> int:
    """Time each way that is installed. `step_us` is the stencil's own time, which is left out."""
    report = Report("interop", args, COLUMNS)
    for way in args.ways:
        if way != "c" and not find_spec(way):
            report.say(f"{way} is not installed, and is left out.")
            continue
        if way in PEERS and not find_spec(PEERS[way]):
            report.say(f"The peer {PEERS[way]} is not installed, and is left out.")
        for edge in args.edges:
            with ph.Grid((edge * ph.world().size, edge), periodic=True, procs=(0, 1)) as grid:
                field = grid.field(halo=1)
                times = _times(WAYS[way](ph.Halo(field)), field.data.shape, args.repeats)
            step = times.pop(BARE, None)
            (name, ours), *others = times.items()
            for beside, theirs in others or NO_PEER:
                ratio = theirs / ours if theirs and ours > 0 else None
                cells = name, edge, ours, beside, theirs, ratio, step
                report.add(dict(zip(COLUMNS, cells, strict=True)))
    report.finish(_draw)
    return 0
