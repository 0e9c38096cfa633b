"""Time a periodic 26-neighbour halo update by block size, beside other libraries."""

from __future__ import annotations

import argparse
import importlib.util
import itertools
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from mpi4py import MPI

import pgashalo as ph

from . import halo_in_c
from .halo_case import AXES, Block, Exchanger, measure
from .halo_peers import PEERS
from .report import Report, Row, add_output_arguments, duration, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def ours(
    block: Block, cleanup: ExitStack, *, wrapped: bool = False, transport: str | None = None
) -> Exchanger:
    """pgashalo, on a field of its own or on the caller's array."""
    grid = cleanup.enter_context(ph.Grid.from_cart(block.comm, (block.edge,) * 3))
    shape = (*(block.edge + 2,) * 3, block.components)
    if wrapped:
        u = grid.wrap(np.empty(shape), halo=1, component_axis=-1)
    else:
        u = grid.field(halo=1, components=block.components, component_axis=-1)
    return u.data.reshape(block.shape), ph.Halo(u, transport=transport).exchange


# name: (the package or table column that it counts towards, its set-up)
VARIANTS: dict[str, tuple[str, Callable[[Block, ExitStack], Exchanger]]] = {
    "pgashalo": ("pgashalo", ours),
    "wrapped": ("wrapped", partial(ours, wrapped=True)),
    "rma": ("rma", partial(ours, transport="rma")),
    "p2p": ("p2p", partial(ours, transport="p2p")),
    # The same cells, copied within each rank's own block: no exchange can do less.
    "floor": ("floor", partial(ours, transport="auto")),
    "c": ("C", halo_in_c.two_sided),
    **PEERS,
}
BURST = 200  # updates in a sample, with --back-to-back
PEER_PACKAGES = ("C", *(package for package, _ in PEERS.values()))
BESIDE_C = {"pgashalo": "over_C", "rma": "rma_over_C", "p2p": "p2p_over_C"}  # their ratios' names


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--edges", nargs="+", type=positive, default=[8, 16, 32, 64, 128])
    parser.add_argument("--components", nargs="+", type=positive, default=[1, 19])
    parser.add_argument("--split-axes", nargs="+", type=int, choices=AXES, default=[0, 2])
    parser.add_argument(
        "--variants",
        nargs="+",
        choices=VARIANTS,
        metavar="NAME",
        help=f"from {', '.join(VARIANTS)} (default: all that are installed, except rma and p2p)",
    )
    parser.add_argument("--seconds", type=duration, default=0.1, help="the timed part of each run")
    parser.add_argument(
        "--repeats",
        type=repetitions,
        default=1,
        help="runs of each variant, in turns: for noisy hosts",
    )
    parser.add_argument(
        "--back-to-back",
        action="store_true",
        help="time runs of updates with no barrier between: for more ranks than cores",
    )
    add_output_arguments(parser)


def _lacking(name: str) -> str | None:
    """What a variant needs that is not here. Collective."""
    if name == "c":
        return halo_in_c.lacking()
    if (
        name == "alltoallw-init"
        and MPI.Get_version() < (4, 0)
        and not _has_persistent_collectives()
    ):
        return "an MPI with persistent collectives"
    if name in PEERS and importlib.util.find_spec(PEERS[name][0]) is None:
        return f"the package {PEERS[name][0]}"
    return None


def _has_persistent_collectives() -> bool:
    vendor, version = MPI.get_vendor()
    return vendor == "Open MPI" and version >= (5,)  # which has them, but claims only MPI 3.1


def _time_case(
    block: Block, names: Sequence[str], args: argparse.Namespace
) -> dict[str, dict[str, Any]]:
    results, burst = {}, BURST if args.back_to_back else 1
    for name in names:
        with ExitStack() as cleanup:
            timed = block
            if name == "floor":
                alone = MPI.COMM_SELF.Create_cart([1] * 3, periods=[True] * 3)
                cleanup.callback(alone.Free)
                timed = Block(alone, block.edge, block.components)
            halo = VARIANTS[name][1](timed, cleanup)
            results[name] = measure(block.comm, timed, halo, args.seconds, burst)
    return results


def _middle(runs: Sequence[dict[str, Any]]) -> dict[str, Any]:
    """The median of one variant's runs. It is right only if all of them were."""
    middle = sorted(runs, key=lambda run: run["median_us"])[(len(runs) - 1) // 2]
    return middle | {"ok": all(run["ok"] for run in runs)}


def run(args: argparse.Namespace) -> int:
    world = ph.world()
    names = args.variants or [n for n in VARIANTS if n not in ("rma", "p2p") and not _lacking(n)]
    for name in filter(_lacking, names):
        raise ph.Error(f"variant {name} needs {_lacking(name)}")
    if min(args.edges) < 2:
        raise ph.Error("--edges start at 2")
    largest = 8 * (max(args.edges) + 2) ** 3 * max(args.components)
    ph.require_memory(world, largest, "the largest case")

    groups = list(dict.fromkeys(VARIANTS[name][0] for name in names))
    ratios = {"speedup": ("mpi4py", "pgashalo")} | {n: ("C", g) for g, n in BESIDE_C.items()}
    ratios = {name: pair for name, pair in ratios.items() if {*pair} <= {*groups}}
    columns = {"split": "d", "comps": "d", "edge": "d"} | dict.fromkeys([*groups, *ratios], ".2f")
    report = Report("halo", args, columns)
    report.say(
        f"Microseconds for one update on {world.size} ranks, each library at its best. "
        "The speedup is mpi4py's time over pgashalo's, and over_C that of two-sided MPI in C."
    )
    if not args.variants and "c" not in names:
        report.say(f"The peer in C needs {_lacking('c')}.")
    for axis in args.split_axes:
        comm = world.Create_cart([world.size if a == axis else 1 for a in AXES], [True] * 3)
        for components, edge in itertools.product(args.components, args.edges):
            block = Block(comm, edge, components)
            turns = [_time_case(block, names, args) for _ in range(args.repeats)]
            results = {name: _middle([turn[name] for turn in turns]) for name in names}
            row: dict[str, Any] = {"split": axis, "comps": components, "edge": edge}
            for group in groups:
                row[group] = min(
                    r["median_us"] for n, r in results.items() if VARIANTS[n][0] == group
                )
            row |= {name: row[theirs] / row[our] for name, (theirs, our) in ratios.items()}
            report.add(row | {"variants": results})
        comm.Free()

    summary: dict[str, Any] = {}
    for name in ratios:
        values = [row[name] for row in report.rows]
        mean, least, most = statistics.geometric_mean(values), min(values), max(values)
        report.say(f"{name}: geometric mean {mean:.2f}, from {least:.2f} to {most:.2f}")
        figures = {"geometric_mean": mean, "least": least, "most": most}
        summary |= figures if name == "speedup" else {name: figures}
    report.finish(partial(_draw, groups), **summary)
    wrong = {name for row in report.rows for name, r in row["variants"].items() if not r["ok"]}
    if wrong:
        raise ph.Error(f"wrong ghost cells from {', '.join(sorted(wrong))}")
    return 0


def _draw(groups: Sequence[str], figure: Figure, rows: Sequence[Row]) -> None:
    splits, counts = (sorted({row[key] for row in rows}) for key in ("split", "comps"))
    figure.set_size_inches(4.5 * len(splits), 3.2 * len(counts))
    panels = figure.subplots(len(counts), len(splits), squeeze=False, sharey="row")
    for panel, (count, split) in zip(panels.flat, itertools.product(counts, splits), strict=True):
        chosen = [row for row in rows if (row["comps"], row["split"]) == (count, split)]
        edges = [row["edge"] for row in chosen]
        for group in groups:
            style = "k:" if group == "floor" else "s--" if group in PEER_PACKAGES else "o-"
            panel.loglog(edges, [row[group] for row in chosen], style, label=group, markersize=4)
        panel.set_xticks(edges, [str(edge) for edge in edges])
        panel.minorticks_off()
        panel.set(title=f"{count} × float64 a cell, axis {split} split")
        panel.set(xlabel="block edge", ylabel="µs an update")
    panels[0, 0].legend(loc="lower right", ncols=2)
