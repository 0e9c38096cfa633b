"""Latency and bandwidth by message size: write-notify on each transport, beside Send and Recv.

The first rank and the last play ping-pong. Each sends back the very bytes that it has received,
so that they really cross between the two, and do not just sit in one core's cache.
"""

from __future__ import annotations

import argparse
import statistics
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import pgashalo as ph

from .report import Report, Row, add_output_arguments, positive

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIZES = [1 << k for k in range(3, 25)]
BATCHES, WARMUP = 9, 3


class Player(NamedTuple):
    """One rank's buffer, and the calls that send it and that wait for it to be filled."""

    buffer: NDArray[np.uint8]
    send: Callable[[], object]
    receive: Callable[[], object]


def write_notify(transport: str, pair: MPI.Intracomm, nbytes: int, cleanup: ExitStack) -> Player:
    """GASPI's calls, from segment to segment."""
    segment = cleanup.enter_context(ph.Segment(nbytes, comm=pair, slots=1, transport=transport))
    other, data = 1 - pair.rank, segment.data

    def send() -> None:
        segment.write_notify(other, 0, data, 0)
        segment.wait()

    def receive() -> None:
        segment.waitsome(0)
        segment.reset(0)

    return Player(data, send, receive)


def two_sided_plans(pair: MPI.Intracomm, nbytes: int, cleanup: ExitStack) -> Player:
    """Segments are one-sided, so on the transport p2p a plan for each direction stands in."""
    data = np.zeros(nbytes, np.uint8)
    mine = [(1 - pair.rank, data)]
    ends = [(mine, []), ([], mine)]
    order = -1 if pair.rank else 1
    plans = [ph.Plan(*lists, comm=pair, transport="p2p") for lists in ends[::order]]
    send, receive = [cleanup.enter_context(plan).exchange for plan in plans][::order]
    return Player(data, send, receive)


def send_recv(pair: MPI.Intracomm, nbytes: int, cleanup: ExitStack) -> Player:
    """mpi4py's blocking calls."""
    data = np.zeros(nbytes, np.uint8)
    arguments = ([data, MPI.BYTE], 1 - pair.rank)
    return Player(data, partial(pair.Send, *arguments), partial(pair.Recv, *arguments))


# name: (its description, its set-up)
VARIANTS: dict[str, tuple[str, Callable[[MPI.Intracomm, int, ExitStack], Player]]] = {
    "shm": ("write_notify in shared memory", partial(write_notify, "shm")),
    "rma": ("write_notify by MPI RMA", partial(write_notify, "rma")),
    "p2p": ("a two-sided Plan", two_sided_plans),
    "mpi": ("mpi4py's Send/Recv", send_recv),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--sizes", nargs="+", type=positive, default=SIZES, metavar="BYTES", help="8 to 16 MiB")
    add("--variants", nargs="+", choices=VARIANTS, help="default: all that reach the last rank")
    add("--seconds", type=float, default=0.05, help="the timed part of each case (default: 0.05)")
    add_output_arguments(parser)


def measure(pair: MPI.Intracomm, player: Player, seconds: float) -> tuple[float, bool]:
    """The median time of half a round trip, and whether the data was right before and after."""
    data, send, receive = player
    first, second = (receive, send) if pair.rank else (send, receive)

    def checked_trip(seed: int) -> bool:
        there, back = np.random.default_rng(seed).integers(0, 256, (2, len(data)), np.uint8)
        if pair.rank == 0:
            data[:] = there
            send()
        receive()
        right = np.array_equal(data, there if pair.rank else back)
        if pair.rank == 1:
            data[:] = back
            send()
        return right

    def batch(trips: int) -> float:
        pair.Barrier()
        began = perf_counter()
        for _ in range(trips):
            first()
            second()
        return float(pair.allreduce(perf_counter() - began, MPI.MAX)) / trips

    right = checked_trip(1)
    trips = max(1, int(seconds / BATCHES / min(batch(1) for _ in range(WARMUP))))
    median = statistics.median(batch(trips) for _ in range(BATCHES))
    return median / 2, pair.allreduce(checked_trip(2) and right, MPI.LAND)


def _row(pair: MPI.Intracomm, names: Sequence[str], nbytes: int, seconds: float) -> Row:
    row: dict[str, Any] = {"bytes": nbytes}
    for name in names:
        with ExitStack() as cleanup:
            time, right = measure(pair, VARIANTS[name][1](pair, nbytes, cleanup), seconds)
        if not right:
            raise ph.Error(f"wrong data from {VARIANTS[name][0]}, at {nbytes} bytes")
        row |= {f"{name}_us": 1e6 * time, f"{name}_GB/s": nbytes / time / 1e9}
    return row


def run(args: argparse.Namespace) -> int:
    world = ph.world()
    if world.size < 2:
        raise ph.Error("this benchmark needs two ranks: mpiexec -n 2 pgashalo-bench sizes")
    if not 0 <= args.seconds < float("inf"):
        raise ph.Error(f"--seconds must be a span of time, not {args.seconds}")
    playing = world.rank in (0, world.size - 1)
    ph.require_memory(world, 4 * max(args.sizes) * playing, "the largest size")
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    one_node = world.bcast(node.allreduce(int(playing)) == 2)
    node.Free()
    names = list(dict.fromkeys(args.variants or (n for n in VARIANTS if one_node or n != "shm")))

    columns = {"bytes": "d"} | {f"{name}_us": ".2f" for name in names}
    report = Report("sizes", args, columns | {f"{name}_GB/s": ".3f" for name in names})
    report.say(
        f"Latency (half a round trip) and bandwidth between ranks 0 and {world.size - 1}, "
        f"on {'one node' if one_node else 'two nodes'}.\n"
        + "; ".join(f"{name}: {VARIANTS[name][0]}" for name in names)
    )
    pair = MPI.Intracomm(world.Split(int(playing)))
    with ph.together():  # where the other ranks sleep
        for nbytes in args.sizes if playing else ():
            report.add(_row(pair, names, nbytes, args.seconds))
    pair.Free()
    report.finish(partial(_draw, names), nodes=1 if one_node else 2)
    return 0


def _draw(names: Sequence[str], figure: Figure, rows: Sequence[Row]) -> None:
    figure.set_size_inches(9, 3.8)
    panels = figure.subplots(1, 2)
    rows = sorted(rows, key=lambda row: row["bytes"])
    sizes = [row["bytes"] for row in rows]
    labels = {"us": "latency, µs", "GB/s": "bandwidth, GB/s"}
    for panel, (unit, label) in zip(panels, labels.items(), strict=True):
        for name in names:
            values = [row[f"{name}_{unit}"] for row in rows]
            style = "ks--" if name == "mpi" else "o-"
            panel.loglog(sizes, values, style, label=VARIANTS[name][0], markersize=3)
        panel.set(xlabel="bytes", ylabel=label)
        panel.grid(alpha=0.3)
    panels[0].legend()
