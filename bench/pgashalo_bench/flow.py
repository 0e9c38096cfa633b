"""Dataflow graphs: the cost of a task, Poisson against a plain loop, and Cannon against BLAS."""

from __future__ import annotations

import argparse
import itertools
import math
import os
import subprocess
import sys
from collections.abc import Callable, Mapping, Sequence
from statistics import median
from time import perf_counter
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

import pgashalo as ph
from pgashalo import flow

from .report import Report, Row, add_output_arguments, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Array = NDArray[np.float64]

COLUMNS = {"case": "s", "flow_us": ".1f", "peer_us": ".1f", "speedup": ".3f", "what": "s"}
PARTS = ("overhead", "poisson", "cannon")
BLAS_THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
CALLS = 1024  # in each sample of the overhead
SWEEPS = 10  # in each sample of Poisson

# A process of its own, since BLAS fixes its threads and their cores when it is loaded.
ONE_PRODUCT = """
import os, sys, time
n, *cores = map(int, sys.argv[1:])
if hasattr(os, "sched_setaffinity"):
    os.sched_setaffinity(0, cores)
import numpy as np
a, b, c = np.random.default_rng(0).random((3, n, n))
np.matmul(a[:512], b, out=c[:512])
began = time.perf_counter()
np.matmul(a, b, out=c)
print(time.perf_counter() - began)
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    add = parser.add_argument
    add("--only", choices=PARTS, nargs="+", help="default: all; Cannon on a square of ranks only")
    add("--edge", type=positive, default=128, help="Poisson's cells along each axis")
    add("--blocks", type=positive, default=4, help="Poisson's slabs on each rank")
    add(
        "--workers", type=positive, default=0, help="Poisson's threads on each rank (default: none)"
    )
    add("-n", type=positive, default=4096, help="the rows and columns of Cannon's matrices")
    add("--repeats", type=repetitions, help="samples for each median (default: 21; Cannon 3)")
    add_output_arguments(parser)


def _seconds(work: Callable[[], object]) -> float:
    """The slowest rank's time."""
    comm = ph.world()
    comm.Barrier()
    began = perf_counter()
    work()
    return float(max(comm.allgather(perf_counter() - began)))


def _medians(cases: Mapping[str, Callable[[], object]], repeats: int) -> dict[str, float]:
    """Time the cases in turns, so that a change in the machine's speed hits them alike."""
    turns = [[_seconds(work) for work in cases.values()] for _ in range(repeats + 1)]
    return dict(zip(cases, map(median, zip(*turns[1:], strict=True)), strict=True))


def _row(case: str, what: str, ours: float, peer: float | None = None, **more: Any) -> Row:
    against = {"peer_us": 1e6 * peer, "speedup": peer / ours} if peer else {}
    return {"case": case, "what": what, "flow_us": 1e6 * ours, **against, **more}


def _overhead(blocks: int, ghosts: int, workers: int, repeats: int) -> Row:
    """The whole time of a graph of empty tasks on tiny blocks, for each call."""
    size, steps = ph.world().size, CALLS // (2 * blocks)
    with ph.Grid((2 * blocks * size, 2), True, procs=(size, 1), blocks=(blocks, 1)) as grid:
        u, v, graph = grid.field(halo=1), grid.field(halo=1), flow.Graph(workers=workers)
        graph.task(lambda u, v: None, flow.Read(u, ghosts=ghosts, old=True), v)
        graph.task(lambda v, u: None, flow.Read(v, ghosts=ghosts), u)
        seconds = _medians({"": lambda: graph.run(steps)}, repeats)[""]
    what = f"a task; blocks: {blocks}, exchanges: {'yes' if ghosts else 'no'}, workers: {workers}"
    return _row("overhead", what, seconds / (2 * blocks * steps))


def _jacobi(u: Array, f: Array, new: Array) -> None:
    """One sweep. `u` has a layer of ghosts, and `f` is h² times the source."""
    c = slice(1, -1)
    total = u[:-2, c, c] + u[2:, c, c]
    for term in (u[c, :-2, c], u[c, 2:, c], u[c, c, :-2], u[c, c, 2:], f):
        total += term
    np.multiply(total, 1 / 6, out=new)


def _sweep(u: ph.Block, f: ph.Block, new: ph.Block) -> None:
    _jacobi(u.data, f.data, new.interior)


class Poisson:
    """Jacobi's iteration on `blocks` slabs a rank, by a graph or by a plain loop."""

    def __init__(self, edge: int, blocks: int) -> None:
        self.grid = ph.Grid((edge,) * 3, procs=(ph.world().size, 1, 1), blocks=(blocks, 1, 1))
        self.u, self.v, self.f = self.grid.field(1), self.grid.field(1), self.grid.field()
        for block in self.f.blocks:
            i, j, k = np.ogrid[block.slices]
            block.data[...] = (i + 2 * j + 3 * k) % 7 / edge**2

    def graph(self, workers: int) -> Callable[[], None]:
        graph, u, v = flow.Graph(workers=workers), self.u, self.v
        graph.task(_sweep, [flow.Read(u, ghosts=1, stencil="star", old=True), self.f], v)
        graph.task(_sweep, [flow.Read(v, ghosts=1, stencil="star"), self.f], u)
        graph.build()
        return lambda: graph.run(SWEEPS // 2)

    def loop(self, slabs: int) -> Callable[[], None]:
        """Exchange, then compute each block in so many slabs."""
        halves = []
        for old, new in ((self.u, self.v), (self.v, self.u)):
            parts = []
            for u, f, v in zip(old.blocks, self.f.blocks, new.blocks, strict=True):
                cuts = [len(f.data) * k // slabs for k in range(slabs + 1)]
                parts += [
                    (u.data[a : b + 2], f.data[a:b], v.interior[a:b])
                    for a, b in itertools.pairwise(cuts)
                ]
            halves.append((ph.Halo(old, stencil="star"), parts))

        def run() -> None:
            for halo, parts in halves * (SWEEPS // 2):
                halo.exchange()
                for part in parts:
                    _jacobi(*part)

        return run


def _poisson(args: argparse.Namespace, repeats: int) -> Row:
    """The graph against the fastest of three plain loops, which must all give the same bits."""
    edge, blocks = args.edge, args.blocks
    problems = [Poisson(edge, count) for count in (blocks, blocks, 1, 1)]
    cases = {
        "graph": problems[0].graph(args.workers),
        "the same blocks": problems[1].loop(1),
        "one block": problems[2].loop(1),
        "one block in slabs": problems[3].loop(blocks),
    }
    times = {name: time / SWEEPS for name, time in _medians(cases, repeats).items()}
    results = [problem.u.gather() for problem in problems]
    for problem in problems:
        problem.grid.close()
    with ph.together():
        if len({result.tobytes() for result in results if result is not None}) > 1:
            raise ph.Error("the graph and the plain loops gave different results")
    ours, best = times.pop("graph"), min(times, key=times.__getitem__)
    what = f"a sweep of {edge}^3; peer: a loop on {best}"
    loops = {name: 1e6 * time for name, time in times.items()}
    return _row("poisson", what, ours, times[best], loops_us=loops)


def _one_product(n: int, cores: set[int]) -> float:
    """The seconds of one NumPy product on `cores`. The ranks sleep meanwhile."""
    seconds = None
    with ph.together():
        if ph.world().rank == 0:
            command = [sys.executable, "-c", ONE_PRODUCT, *map(str, [n, *cores])]
            threads = dict.fromkeys(BLAS_THREADS, str(len(cores)))
            done = subprocess.run(command, env=os.environ | threads, capture_output=True, text=True)
            if done.returncode:
                raise ph.Error(f"NumPy's product failed: {done.stderr}")
            seconds = float(done.stdout)
    return float(ph.world().bcast(seconds))


def _cannon(n: int, repeats: int, cores: set[int] | None) -> Row:
    """Cannon's product from blocks that are already skewed, and one NumPy product on `cores`."""
    side = math.isqrt(ph.world().size)
    (i, j), m = divmod(ph.world().rank, side), math.ceil(n / side)

    def block(matrix: int, row: int, column: int) -> Array:
        return np.random.default_rng([matrix, row, column]).random((m, m))

    with flow.Graph(workers=1) as graph:
        a, b = graph.buffers((m, m), name="a"), graph.buffers((m, m), name="b")
        a.data[...], b.data[...] = block(0, i, (i + j) % side), block(1, (i + j) % side, j)
        c, term = np.zeros((m, m)), np.ones((m, m))

        def multiply(a: Array, b: Array, c: Array) -> None:
            c += np.matmul(a, b, out=term)

        def product() -> None:
            c.fill(0)
            graph.run(side)

        graph.task(multiply, [flow.Read(a, old=True), flow.Read(b, old=True)], c)
        graph.shift(a, i * side + (j - 1) % side)
        graph.shift(b, (i - 1) % side * side + j)
        product()
        samples = [(_seconds(product), cores and _one_product(n, cores)) for _ in range(repeats)]
    with ph.together():
        x = np.random.default_rng(0).random(m)
        if not np.allclose(c @ x, sum(block(0, i, k) @ (block(1, k, j) @ x) for k in range(side))):
            raise ph.Error("Cannon's product is wrong")
    ours = median(sample[0] for sample in samples)
    peer = median(sample[1] or 0 for sample in samples)
    rate = 2e-9 * n**3 / ours
    against = f"; peer: NumPy on {len(cores)} cores" if cores else ""
    return _row("cannon", f"n = {n}, {rate:.1f} Gflop/s{against}", ours, peer, gflops=rate)


def _cores_of_one_node() -> set[int] | None:
    """The cores that the ranks may use, or None if they are on several nodes."""
    affinity = getattr(os, "sched_getaffinity", lambda _: range(os.cpu_count() or 1))
    nodes, masks = zip(*ph.world().allgather((os.uname().nodename, affinity(0))), strict=True)
    return set(sorted(set().union(*masks))[: len(masks)]) if len(set(nodes)) == 1 else None


def _draw(figure: Figure, rows: Sequence[Row]) -> None:
    axes = figure.subplots()
    labels = [f"{row['case']}: {row['what']}".replace("; ", "\n") for row in rows]
    for key, name, offset in (("flow_us", "graph", -0.2), ("peer_us", "peer", 0.2)):
        times = [row.get(key, 0) for row in rows]
        axes.barh(np.arange(len(rows)) + offset, times, 0.4, label=name, log=True)
    axes.set_yticks(range(len(rows)), labels, fontsize="x-small")
    axes.set_xlabel("time (µs)")
    axes.invert_yaxis()
    axes.legend()


def run(args: argparse.Namespace) -> int:
    """Print a row for each measurement."""
    size, cores = ph.world().size, _cores_of_one_node()
    square = math.isqrt(size) ** 2 == size
    if "cannon" in (args.only or ()) and not square:
        raise ph.Error(f"Cannon's product needs a square number of ranks, such as 4, not {size}")
    report, parts, repeats = Report("flow", args, COLUMNS), args.only or PARTS, args.repeats or 21
    if "poisson" in parts:
        ph.require_memory(None, 3 * 8 * args.edge**3 // size, "Poisson's fields")
    if "cannon" in parts and square:
        ph.require_memory(None, 5 * 8 * args.n**2 // size, "Cannon's matrices")
    if "overhead" in parts:
        for workers, blocks, ghosts in itertools.product((0, 2), (1, 4, 64), (0, 1)):
            report.add(_overhead(blocks, ghosts, workers, repeats))
    if "poisson" in parts:
        report.add(_poisson(args, repeats))
    if "cannon" in parts and square:
        report.add(_cannon(args.n, args.repeats or 3, cores))
    elif "cannon" in parts:
        report.say("Cannon's product needs a square number of ranks.")
    report.finish(_draw)
    return 0
