"""How distance and shared links slow messages down."""

from __future__ import annotations

import argparse
import statistics
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

import pgashalo as ph
from pgashalo.placement import Graph, traffic

from .pairings import PATTERNS, Pairs
from .report import Report, Row, add_output_arguments, duration, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from mpi4py import MPI

WARM_UP = 3
COLUMNS = {
    "pattern": ">14",
    "case": ">12",
    "pairs": "d",
    "hops": ".2f",  # the mean over the pairs
    "sharing": ".2f",  # messages on one direction of the busiest link
    "bytes": "d",
    "time_us": ".2f",  # the slowest pair's, for one exchange both ways at once
    "MB_per_s": ".1f",  # that pair's
    "ratio": ".2f",  # of the time to that of the pattern's first case
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add this benchmark's options."""
    add = parser.add_argument
    add("--patterns", nargs="+", choices=PATTERNS, default=list(PATTERNS), help="default: all")
    add("--sizes", type=positive, nargs="+", default=[8, 8192, 2**20], metavar="BYTES")
    add("--machine", metavar="SPEC", help="the network, as for `pgashalo map` (default: a switch)")
    add("--hosts", metavar="LIST", help="the names of all the network's nodes, in C order")
    add("--nodes", metavar="LIST", help="the job's nodes, in the order of their first ranks")
    add("--cases", type=positive, default=64, help="the most cases of a pattern (default 64)")
    add("--repeats", type=repetitions, default=5, help="batches, of which the median counts")
    add("--seconds", type=duration, default=0.02, help="the length of a batch (default: 0.02)")
    add("--transport", choices=["auto", "shm", "rma", "p2p"])
    add("--seed", type=positive, default=1, help="for the random pairs")
    add_output_arguments(parser)


def _time(comm: MPI.Intracomm, pairs: Pairs, size: int, args: argparse.Namespace) -> float:
    """The median over the batches of the slowest pair's time for an exchange."""
    partners = [b if a == comm.rank else a for a, b in pairs if comm.rank in (a, b)]
    outgoing = np.full(size * len(partners), comm.rank % 255 + 1, np.uint8)
    incoming = np.zeros_like(outgoing)
    sends, receives = ([(rank, data) for rank in partners] for data in (outgoing, incoming))
    with ph.Plan(sends, receives, comm=comm, transport=args.transport) as plan:

        def batch(exchanges: int) -> float:
            comm.Barrier()
            # Idle ranks wait in `together`, which leaves their cores to the others.
            with ph.together(comm):
                plan.exchange()
                began = time.perf_counter()
                for _ in range(exchanges * len(partners)):
                    plan.exchange()
                elapsed = time.perf_counter() - began
                if any((incoming != rank % 255 + 1).any() for rank in partners):
                    raise ph.Error(f"the message from rank {partners[0]} arrived damaged")
            return float(comm.allreduce(elapsed, max)) / exchanges

        exchanges = max(WARM_UP, int(args.seconds / batch(WARM_UP)))
        return statistics.median(batch(exchanges) for _ in range(args.repeats))


def _draw(figure: Figure, rows: Sequence[Row]) -> None:
    patterns = list(dict.fromkeys(row["pattern"] for row in rows))
    panels = figure.subplots(1, len(patterns), squeeze=False, sharey=True)[0]
    for pattern, panel in zip(patterns, panels, strict=True):
        across = {"all-pairs": "case", "one-link": "pairs"}.get(pattern, "hops")
        for size in dict.fromkeys(row["bytes"] for row in rows):
            chosen = [row for row in rows if (row["pattern"], row["bytes"]) == (pattern, size)]
            points = ([row[key] for row in chosen] for key in (across, "time_us"))
            panel.plot(*points, "o-", label=f"{size} B")
        panel.set(title=pattern, xlabel=across, yscale="log")
    panels[0].set_ylabel("time for an exchange / µs")
    panels[0].legend()


def run(args: argparse.Namespace) -> int:
    """Measure each pattern at each size."""
    comm = ph.world()
    if comm.size < 2:
        raise ph.Error("contention needs at least 2 ranks: start it with mpiexec -n 2 or more")
    report = Report("contention", args, COLUMNS)
    ph.require_memory(comm, 6 * max(args.sizes), "the messages")
    machine = ph.detect_machine(comm, args.machine, hosts=args.hosts, nodes=args.nodes)
    nodes = len(machine.nodes)
    report.say(
        f"Ranks: {comm.size}, nodes: {nodes}. Times are measured; hops and sharing modelled."
    )
    for pattern in dict.fromkeys(args.patterns):
        first: dict[int, float] = {}
        for case, pairs in PATTERNS[pattern](machine, args.cases, args.seed):
            a, b = np.transpose(pairs)
            model = traffic(Graph(comm.size, np.r_[a, b], np.r_[b, a]), machine)
            facts = pattern, case, len(pairs), model.hops_per_byte, model.busiest_link_bytes
            for size in args.sizes:
                micros = 1e6 * _time(comm, pairs, size, args)
                figures = size, micros, 2 * size / micros, micros / first.setdefault(size, micros)
                report.add(dict(zip(COLUMNS, facts + figures, strict=True)))
    report.finish(_draw, nodes=nodes, machine=args.machine)
    return 0
