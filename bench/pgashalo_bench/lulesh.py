"""Strong and weak scaling of lulesh, with the share of time in exchanges."""

from __future__ import annotations

import argparse
import json
import math
import os
import re
import subprocess
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from statistics import median
from typing import TYPE_CHECKING

from lulesh.cli import run_cycles
from lulesh.files import check_writable, writing
from lulesh.options import Options, add_region_arguments, whole_number
from lulesh.problem import Problem, nearest_edge, reference_tiles
from lulesh.results import Results, collect_results
from lulesh.simulation import Simulation
from lulesh.state import State, mesh_grid

import pgashalo as ph

if TYPE_CHECKING:
    from mpi4py import MPI

JSON_VERSION = 1

HEAP_KEPT = {"MALLOC_TRIM_THRESHOLD_": str(2**40), "MALLOC_MMAP_MAX_": "0"}
"""Tells glibc never to return memory, which spares the reference its page faults."""


@dataclass
class Row:
    """Medians for one mesh on one number of ranks. Rates are zone updates per second."""

    ranks: int
    edge: int
    cycles: int
    rate: float
    exchange_share: float
    reduction_share: float
    peers: dict[str, float] = field(default_factory=dict)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    count = whole_number("the value", 1)
    add = parser.add_argument
    add("--edge", type=count, nargs="+", default=[30, 60], help="global edges for strong scaling")
    add("-s", dest="size", type=count, default=30, help="edge per rank for weak scaling")
    add("--ranks", type=count, nargs="+", help="rank counts (default: powers of 2, and all)")
    add("-i", dest="cycles", type=count, help="cycles (default: 100 at edge 30, at least 20)")
    add_region_arguments(parser)
    add("--repeats", type=count, default=3, help="runs of which to take the median")
    add("--transport", choices=["auto", "shm", "rma", "p2p"])
    add("--reference", type=Path, metavar="PATH", help="a serial LULESH 2.0, to time on 1 rank")
    add("--reference-openmp", type=Path, metavar="PATH", help="one with OpenMP, for the others")
    add("--json", type=Path, metavar="FILE", help="also write the figures to this file")


def _sleep_until_all_arrive(comm: MPI.Comm) -> None:
    """A barrier that leaves the cores to whoever is being timed."""
    request = comm.Ibarrier()
    while not request.Test():
        time.sleep(0.01)


def _time_lulesh(options: Options, comm: MPI.Comm) -> tuple[Results | None, float, float]:
    """The results on rank 0, and the shares of all ranks' time in exchanges and reductions."""
    with mesh_grid(options.problem, comm) as grid:
        state = State.initial(options.problem, grid)
        simulation = Simulation(options.problem, state, transport=options.transport)
        seconds = run_cycles(options, simulation)
        spent, total = simulation.timings, comm.allreduce(seconds)
        shares = comm.allreduce(spent.exchanging) / total, comm.allreduce(spent.reducing) / total
        return collect_results(options, state, seconds), *shares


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


def _peer_cores(comm: MPI.Comm, ranks: int) -> set[int]:
    """The cores of the first `ranks` ranks, or none if threads cannot reach them all."""
    places = comm.allgather((os.uname().nodename, os.sched_getaffinity(0)))[:ranks]
    if any(node != places[0][0] for node, _ in places):
        return set()
    return set().union(*(cores for _, cores in places))


def _measure(args: argparse.Namespace, comm: MPI.Comm, ranks: int, edge: int) -> Row | None:
    """Time the first `ranks` ranks and the reference in turns. The row is on rank 0."""
    problem = Problem(edge, args.regions, args.balance, args.cost, reference_tiles(edge, ranks))
    cycles = args.cycles or max(20, 100 * 30**3 // edge**3)
    options = Options(problem, iterations=cycles, quiet=True, transport=args.transport)
    peer = args.reference if ranks == 1 else args.reference_openmp
    cores = _peer_cores(comm, ranks) if peer else set()
    team = comm.Split(comm.rank < ranks)
    samples: list[tuple[float, float, float]] = []
    peer_seconds: dict[str, list[float]] = {}
    for _ in range(args.repeats):
        with ph.together(comm):
            try:
                results, *shares = _time_lulesh(options, team) if comm.rank < ranks else (None,)
            finally:
                _sleep_until_all_arrive(comm)
        with ph.together(comm):
            try:
                if results:
                    cycles = results.cycles
                    samples.append((results.elapsed, shares[0], shares[1]))
                    for name, heap in {"reference": {}, "heap kept": HEAP_KEPT}.items():
                        if cores:
                            seconds = _time_reference(peer, results, cores, heap)
                            peer_seconds.setdefault(name, []).append(seconds)
            finally:
                _sleep_until_all_arrive(comm)
    team.Free()
    if comm.rank:
        return None
    seconds, exchanging, reducing = map(median, zip(*samples, strict=True))
    updates = cycles * edge**3
    peers = {name: updates / median(times) for name, times in peer_seconds.items()}
    return Row(ranks, edge, cycles, updates / seconds, exchanging, reducing, peers)


def _line(row: Row, first: Row) -> str:
    efficiency = (row.rate / row.ranks) / (first.rate / first.ranks)
    peers = "".join(
        f"  {row.rate / rate:.1f}x {name} ({rate / 1e6:.2f})" for name, rate in row.peers.items()
    )
    return (
        f"{row.ranks:6} {row.edge:5} {row.cycles:7} {row.rate / 1e6:9.2f} {efficiency:11.0%}"
        f" {row.exchange_share:10.1%} {row.reduction_share:10.1%}{peers}"
    )


def run(args: argparse.Namespace) -> int:
    """Print a table for each strong-scaling mesh and one for weak scaling."""
    comm = ph.world()
    counts = sorted(set(args.ranks or [comm.size, *(2**n for n in range(comm.size.bit_length()))]))
    with ph.together(comm):
        if counts[-1] > comm.size:
            raise ph.Error(f"--ranks {counts[-1]} needs that many ranks; this job has {comm.size}")
        for path in filter(None, (args.reference, args.reference_openmp)):
            if comm.rank == 0 and not (path.is_file() and os.access(path, os.X_OK)):
                raise ph.Error(f"the reference {path} is not an executable file")
        if comm.rank == 0 and args.json:
            check_writable(args.json)

    series = {f"strong scaling, edge {edge}": [edge] * len(counts) for edge in args.edge}
    weak = [nearest_edge(args.size, ranks) for ranks in counts]
    series[f"weak scaling, {args.size}^3 zones per rank"] = weak
    measured: dict[tuple[int, int], Row | None] = {}
    tables: dict[str, list[Row]] = {}
    for title, edges in series.items():
        rows = tables[title] = []
        if comm.rank == 0:
            print(f"\n{title}\n ranks  edge  cycles  Mzones/s  efficiency  exchanges  reduction")
        for case in zip(counts, edges, strict=True):
            if case not in measured:
                measured[case] = _measure(args, comm, *case)
            if row := measured[case]:
                rows.append(row)
                print(_line(row, rows[0]), flush=True)
    with ph.together(comm):
        if comm.rank == 0 and args.json:
            figures = {title: [asdict(row) for row in rows] for title, rows in tables.items()}
            with writing(args.json) as file:
                file.write(json.dumps({"version": JSON_VERSION, **figures}, indent=1).encode())
    return 0
