"""Latency, bandwidth, message rate and overlap by size: write-notify beside MPI's messages.

For latency the first rank and the last play ping-pong. Each sends back the very bytes that it has
received, so that they really cross between the two, and do not just sit in one core's cache.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

import pgashalo as ph

from . import streams
from .report import Report, Row, add_output_arguments, duration, positive, repetitions

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SIZES = [1 << k for k in range(3, 25)]
WINDOW_BYTES = 64 << 20  # a window of large transfers is cut to this

# name: (what is measured, the figures of the table with their formats and their axes' labels)
TIME, BANDWIDTH = ("us", ".2f", "latency, µs"), ("GB/s", ".3f", "bandwidth, GB/s")
RATE = ("M/s", ".3f", "million messages a second")
ROUND, HIDDEN = ("us", ".2f", "a transfer and its answer, µs"), ("overlap", ".0%", "share hidden")
PATTERNS = {
    "latency": ("Latency (half a round trip) and bandwidth", [TIME, BANDWIDTH]),
    "bandwidth": ("Bandwidth with a window of transfers in flight", [BANDWIDTH]),
    "bidirectional": ("The sum of both directions' bandwidth, with windows", [BANDWIDTH]),
    "rate": ("The sum of the pairs' message rates, with windows", [RATE, BANDWIDTH]),
    "overlap": ("A transfer each way, and the share of it that work hides", [ROUND, HIDDEN]),
}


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
    "mpi": ("mpi4py's messages", send_recv),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--pattern", choices=PATTERNS, default="latency", help="as in the OSU benchmarks")
    add("--window", type=repetitions, default=64, help="transfers in flight (default: 64)")
    add("--sizes", nargs="+", type=positive, default=SIZES, metavar="BYTES", help="8 to 16 MiB")
    add("--variants", nargs="+", choices=VARIANTS, help="default: all that reach the last rank")
    add("--seconds", type=duration, default=0.05, help="for each case (default: 0.05)")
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

    right = checked_trip(1)
    median = streams.median_time(pair, seconds, first, second)
    return median / 2, pair.allreduce(checked_trip(2) and right, MPI.LAND)


def _figures(
    team: MPI.Intracomm, name: str, nbytes: int, args: argparse.Namespace, cleanup: ExitStack
) -> tuple[dict[str, float], bool]:
    """One variant's figures at one size, and whether its data was right."""
    if args.pattern == "latency":
        time, right = measure(team, VARIANTS[name][1](team, nbytes, cleanup), args.seconds)
        return {"us": 1e6 * time, "GB/s": nbytes / time / 1e9}, right
    pairs, both_ways = team.size // 2, args.pattern in ("bidirectional", "overlap")
    window = 1 if args.pattern == "overlap" else max(1, min(args.window, WINDOW_BYTES // nbytes))
    roles = both_ways or team.rank < pairs, both_ways or team.rank >= pairs
    end = streams.End(team, (team.rank + pairs) % team.size, *roles, window, nbytes)
    stream = streams.STREAMS[name](end, cleanup)
    right = streams.delivers(end, stream, 1)
    time = streams.median_time(team, args.seconds, stream.start, stream.finish)
    rate = pairs * window * (1 + both_ways) / time
    figures = {"us": 1e6 * time, "GB/s": rate * nbytes / 1e9, "M/s": rate / 1e6}
    if args.pattern == "overlap":
        figures["overlap"] = streams.overlap(team, stream, time, args.seconds)
    return figures, streams.delivers(end, stream, 2) and right


def _row(team: MPI.Intracomm, names: Sequence[str], nbytes: int, args: argparse.Namespace) -> Row:
    row: dict[str, Any] = {"bytes": nbytes}
    for name in names:
        with ExitStack() as cleanup:
            figures, right = _figures(team, name, nbytes, args, cleanup)
        if not right:
            raise ph.Error(f"wrong data from {VARIANTS[name][0]}, at {nbytes} bytes")
        row |= {f"{name}_{unit}": figure for unit, figure in figures.items()}
    return row


def run(args: argparse.Namespace) -> int:
    world = ph.world()
    if world.size < 2:
        raise ph.Error("this benchmark needs two ranks: mpiexec -n 2 pgashalo-bench sizes")
    pairs = world.size // 2 if args.pattern == "rate" else 1
    playing = world.rank < pairs or world.rank >= world.size - pairs
    ph.require_memory(world, 4 * max(args.sizes) * playing, "the largest size")
    node = world.Split_type(MPI.COMM_TYPE_SHARED)
    one_node = world.bcast(node.allreduce(int(playing)) == 2 * pairs)
    node.Free()
    offered = [name for name in VARIANTS if args.pattern == "latency" or name in streams.STREAMS]
    names = list(dict.fromkeys(args.variants or (n for n in offered if one_node or n != "shm")))
    if unfit := set(names) - set(offered):
        raise ph.Error(f"variant {unfit.pop()} has only --pattern latency")

    title, figures = PATTERNS[args.pattern]
    columns = {f"{name}_{unit}": spec for unit, spec, _ in figures for name in names}
    report = Report("sizes", args, {"bytes": "d"} | columns)
    who = f"in {pairs} pairs" if pairs > 1 else f"between ranks 0 and {world.size - 1}"
    report.say(
        f"{title}, {who}, {'on one node' if one_node else 'across nodes'}.\n"
        + "; ".join(f"{name}: {VARIANTS[name][0]}" for name in names)
    )
    team = MPI.Intracomm(world.Split(int(playing)))
    with ph.together():  # where the other ranks sleep
        for nbytes in args.sizes if playing else ():
            report.add(_row(team, names, nbytes, args))
    team.Free()
    about = {"nodes": 1 if one_node else 2, "pattern": args.pattern, "pairs": pairs}
    report.finish(partial(_draw, names, figures), **about)
    return 0


def _draw(
    names: Sequence[str], figures: Sequence[tuple[str, ...]], figure: Figure, rows: Sequence[Row]
) -> None:
    figure.set_size_inches(9, 3.8)
    panels = figure.subplots(1, len(figures), squeeze=False)[0]
    rows = sorted(rows, key=lambda row: row["bytes"])
    sizes = [row["bytes"] for row in rows]
    for panel, (unit, _, label) in zip(panels, figures, strict=True):
        for name in names:
            values = [row[f"{name}_{unit}"] for row in rows]
            style = "ks--" if name == "mpi" else "o-"
            panel.semilogx(sizes, values, style, label=VARIANTS[name][0], markersize=3)
        panel.set(xlabel="bytes", ylabel=label, yscale="linear" if unit == "overlap" else "log")
        panel.grid(alpha=0.3)
    panels[0].legend()
