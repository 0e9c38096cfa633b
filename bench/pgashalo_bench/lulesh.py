"""lulesh: strong and weak scaling, the cost of a resize, and the gain of rebalancing."""

from __future__ import annotations

import argparse
import itertools
import math
import os
import re
import subprocess
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING, Any

from lulesh.options import Options, add_region_arguments
from lulesh.problem import Problem, nearest_edge, reference_tiles
from lulesh.results import Results
from lulesh.run import open_job
from lulesh.run import run as run_lulesh

import pgashalo as ph

from .outside import others_asleep
from .report import Report, Row, add_output_arguments, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

HEAP_KEPT = {"MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_MMAP_MAX_": "0"}
"""Tells glibc never to return memory, which spares the reference its page faults."""

CYCLES_BEFORE_RESIZE = 5

Sample = dict[str, float]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    add = parser.add_argument
    study = parser.add_mutually_exclusive_group().add_argument
    study("--resize", action="store_true", help="time changes between the rank counts instead")
    study("--rebalance", type=positive, metavar="EVERY", help="time with and without it instead")
    add("--edge", type=positive, nargs="+", default=[30, 60], help="global edges (default: 30 60)")
    add("-s", dest="size", type=positive, default=30, help="edge per rank for weak scaling")
    add("--ranks", type=positive, nargs="+", help="rank counts (default: powers of 2, and all)")
    add("-i", dest="cycles", type=repetitions, help="cycles (default: 100 at edge 30, at least 20)")
    add_region_arguments(parser)
    add("--repeats", type=repetitions, default=3, help="runs of which to take the median")
    add("--transport", choices=["auto", "shm", "rma", "p2p"], help="how the halos move")
    add("--reference", type=Path, metavar="PATH", help="a serial LULESH 2.0, to time on 1 rank")
    add("--reference-openmp", type=Path, metavar="PATH", help="one with OpenMP, for the others")
    add_output_arguments(parser)


def _cycles(args: argparse.Namespace, edge: int) -> int:
    return int(args.cycles or max(20, 100 * 30**3 // edge**3))


def _time_lulesh(
    args: argparse.Namespace, problem: Problem, ranks: int, cycles: int, **changes: Any
) -> Results | None:
    """A run on the first `ranks` ranks, with its results on rank 0. Collective."""
    world, results = ph.world(), None
    settings = {"iterations": cycles, "quiet": True, "transport": args.transport}
    options = Options(problem, ranks, schedule=ph.Schedule(**changes), **settings)
    team = world.Split(world.rank < ranks)
    with others_asleep():
        if world.rank < ranks:
            with closing(open_job(options, team)) as job:
                results = run_lulesh(options, job)
    team.Free()
    return results


def _time_reference(path: Path, ours: Results, cores: set[int], heap: dict[str, str]) -> float:
    """The reference's seconds for the same job, with a thread on each of `cores`."""
    flags = {"-s": ours.global_edge, "-i": ours.cycles}
    flags |= {"-r": ours.regions, "-b": ours.balance, "-c": ours.cost}
    command = [str(path.resolve()), *(str(word) for pair in flags.items() for word in pair)]
    threads = {"OMP_NUM_THREADS": str(ours.ranks), "OMP_PROC_BIND": "true"}
    own_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores)
    try:
        done = subprocess.run(
            command, env={**os.environ, **threads, **heap}, capture_output=True, text=True
        )
    finally:
        os.sched_setaffinity(0, own_cores)
    found = re.search(r"Origin Energy\s*=\s*(\S+).*\(\s*(\S+) overall\)", done.stdout, re.DOTALL)
    if done.returncode or not found:
        raise ph.Error(f"{path} gave no LULESH report (status {done.returncode}) {done.stderr}")
    if not math.isclose(float(found[1]), ours.origin_energy, rel_tol=1e-6):
        raise ph.Error(f"{path} found the origin energy {found[1]}, not {ours.origin_energy:e}")
    return float(found[2])


def _peer_cores(ranks: int) -> set[int]:
    """The cores of the first `ranks` ranks, or none if threads cannot reach them all."""
    places = ph.world().allgather((os.uname().nodename, os.sched_getaffinity(0)))[:ranks]
    if any(node != places[0][0] for node, _ in places):
        return set()
    return set().union(*(cores for _, cores in places))


def _problem(args: argparse.Namespace, edge: int, ranks: int) -> Problem:
    return Problem(edge, args.regions, args.balance, args.cost, reference_tiles(edge, ranks))


def _rate(results: Results) -> float:
    """Million zone updates per second, on the last partition."""
    phase = results.phases[-1]
    return phase.cycles * results.global_edge**3 / phase.elapsed / 1e6


def _medians(samples: Sequence[Sample]) -> Sample:
    return {key: median(sample[key] for sample in samples) for key in (samples or [{}])[0]}


def _scaling_point(args: argparse.Namespace, ranks: int, edge: int) -> Sample:
    """Time the first `ranks` ranks and the reference in turns. Only rank 0 gets the figures."""
    peer = args.reference if ranks == 1 else args.reference_openmp
    cores = _peer_cores(ranks) if peer else set()
    samples = []
    for _ in range(args.repeats):
        ours = _time_lulesh(args, _problem(args, edge, ranks), ranks, _cycles(args, edge))
        with others_asleep():
            if ours:
                updates, phase = ours.cycles * edge**3 / 1e6, ours.phases[0]
                sample = {"cycles": ours.cycles, "Mzones/s": updates / ours.elapsed}
                sample |= {"exchanges": phase.exchange_share, "reduction": phase.reduction_share}
                for name, heap in {"reference": {}, "heap kept": HEAP_KEPT}.items():
                    if cores:
                        sample[name] = updates / _time_reference(peer, ours, cores, heap)
                        sample[f"x {name}"] = sample["Mzones/s"] / sample[name]
                samples.append(sample)
    return _medians(samples)


def _scaling(args: argparse.Namespace, counts: Sequence[int]) -> None:
    columns = {"scaling": "", "ranks": "", "edge": "", "cycles": ".0f", "Mzones/s": ".2f"}
    columns |= {"efficiency": ".0%", "exchanges": ".1%", "reduction": ".1%"}
    if args.reference or args.reference_openmp:
        for name in "reference", "heap kept":
            columns |= {name: ".2f", f"x {name}": ".1f"}
    report = Report("lulesh", args, columns)
    series = [("strong", [edge] * len(counts)) for edge in args.edge]
    series.append(("weak", [nearest_edge(args.size, ranks) for ranks in counts]))
    measured: dict[tuple[int, int], Sample] = {}
    for scaling, edges in series:
        for ranks, edge in zip(counts, edges, strict=True):
            if (ranks, edge) not in measured:
                measured[ranks, edge] = _scaling_point(args, ranks, edge)
            if point := measured[ranks, edge]:
                ideal = measured[counts[0], edges[0]]["Mzones/s"] * ranks / counts[0]
                where = {"scaling": scaling, "ranks": ranks, "edge": edge}
                report.add({**where, **point, "efficiency": point["Mzones/s"] / ideal})

    def draw(figure: Figure, rows: Sequence[Row]) -> None:
        axes = figure.subplots()
        for number, (scaling, edges) in enumerate(series):
            rates = [row["Mzones/s"] for row in rows[number * len(counts) :][: len(counts)]]
            axes.plot(counts, rates, "o-", label=f"{scaling} scaling, from edge {edges[0]}")
        axes.set(xlabel="ranks", ylabel="million zone updates per second", xticks=counts, ylim=0)
        axes.legend()

    report.finish(draw)


def _bars(figure: Figure, heights: dict[str, float], label: str) -> None:
    axes = figure.subplots()
    axes.bar(list(heights), list(heights.values()))
    axes.set_ylabel(label)


def _resizing(args: argparse.Namespace, counts: Sequence[int]) -> None:
    """A change's cost is counted in cycles of the faster of its two sizes."""
    if len(counts) < 2:
        raise ph.Error("--resize needs at least two rank counts")
    columns = {"edge": "", "from": "", "to": "", "ms": ".1f", "in cycles": ".2f"}
    report = Report("lulesh-resize", args, columns | {"Mzones/s": ".2f", "of fresh": ".1%"})
    steps = list(itertools.pairwise(counts))
    for edge, (old, new) in itertools.product(args.edge, [step[::-1] for step in steps] + steps):
        problem, cycles, samples = _problem(args, edge, 1), _cycles(args, edge), []
        sizes = {0: old, CYCLES_BEFORE_RESIZE: new}
        for _ in range(args.repeats):
            fresh = _time_lulesh(args, problem, new, cycles)
            total = CYCLES_BEFORE_RESIZE + cycles
            changed = _time_lulesh(args, problem, max(old, new), total, resize=sizes)
            with ph.together():
                if fresh and changed:
                    if len(changed.phases) < 2:
                        raise ph.Error(f"the run at edge {edge} made no resize")
                    seconds, rate = changed.changes[-1]["seconds"], _rate(changed)
                    cycle = min(phase.elapsed / phase.cycles for phase in changed.phases)
                    cost = {"ms": 1e3 * seconds, "in cycles": seconds / cycle}
                    samples.append(cost | {"Mzones/s": rate, "of fresh": rate / _rate(fresh)})
        if samples:
            report.add({"edge": edge, "from": old, "to": new, **_medians(samples)})

    def draw(figure: Figure, rows: Sequence[Row]) -> None:
        costs = {"edge {edge}\n{from} to {to}".format_map(row): row["in cycles"] for row in rows}
        _bars(figure, costs, "cost of the resize, in cycles")

    report.finish(draw)


def _rebalancing(args: argparse.Namespace, counts: Sequence[int]) -> None:
    """The gain is that of the whole run, with its moves and the cycles before them."""
    if counts[-1] < 2:
        raise ph.Error("--rebalance needs at least two ranks")
    columns = {"edge": "", "ranks": "", "cycles": ".0f", "load before": ".2f", "load after": ".2f"}
    report = Report("lulesh-rebalance", args, columns | {"moves": ".0f", "speed-up": ".2f"})
    for edge, ranks in itertools.product(args.edge, [count for count in counts if count > 1]):
        job, samples = (args, _problem(args, edge, ranks), ranks, _cycles(args, edge)), []
        for _ in range(args.repeats):
            plain, even = _time_lulesh(*job), _time_lulesh(*job, rebalance=args.rebalance)
            if plain and even:
                sample = {"load before": plain.phases[0].imbalance, "cycles": even.cycles}
                sample |= {"load after": even.phases[-1].imbalance, "moves": len(even.changes)}
                samples.append(sample | {"speed-up": plain.elapsed / even.elapsed})
        if samples:
            report.add({"edge": edge, "ranks": ranks, **_medians(samples)})

    def draw(figure: Figure, rows: Sequence[Row]) -> None:
        gains = {"edge {edge}\n{ranks} ranks".format_map(row): row["speed-up"] for row in rows}
        _bars(figure, gains, "speed-up from rebalancing")

    report.finish(draw)


def run(args: argparse.Namespace) -> int:
    """Print the table of the study that the flags choose."""
    comm = ph.world()
    counts = sorted(set(args.ranks or [comm.size, *(2**n for n in range(comm.size.bit_length()))]))
    study = _resizing if args.resize else _rebalancing if args.rebalance else _scaling
    with ph.together(comm):
        if counts[-1] > comm.size:
            raise ph.Error(f"--ranks {counts[-1]} needs that many ranks; this job has {comm.size}")
        for path in filter(None, (args.reference, args.reference_openmp)):
            if study is not _scaling:
                raise ph.Error("the reference can neither resize nor rebalance")
            if comm.rank == 0 and not (path.is_file() and os.access(path, os.X_OK)):
                raise ph.Error(f"the reference {path} is not an executable file")
    largest = max(*args.edge, args.size if study is _scaling else 1)
    ph.require_memory(comm, 8 * largest**3 // comm.size, f"even one field at edge {largest}")
    study(args, counts)
    return 0
