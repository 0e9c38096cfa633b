"""The command line: LULESH 2.0's flags, and a few more."""

from __future__ import annotations

import argparse
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NoReturn

import pgashalo as ph

from .problem import Problem, cube_side, nearest_edge, reference_tiles

DEFAULT_SIZE = 30
DEFAULT_CYCLES = 9999999
MOST_REGIONS = 2**31 - 1
MOST_COUNT = 2**63 - 1
MOST_COST = MOST_COUNT // 10 - 1
MOST_COST_TO_RUN = 10**6  # one cycle of the default mesh then takes minutes


@dataclass(frozen=True)
class Options:
    """A job, as its command line and its number of ranks define it."""

    problem: Problem
    ranks: int = 1
    """The ranks that were launched. They define the mesh and its regions, whatever the schedule."""
    size: int | None = None
    """The `-s` that the edge follows from, or None if `--edge` gave it."""
    iterations: int | None = None
    show_cycles: bool = False
    quiet: bool = False
    plot_files: int = 0
    """How many files hold the plot; 0 for no plot."""
    json: Path | None = None
    transport: str | None = None
    kernels: str | None = None
    schedule: ph.Schedule = field(default_factory=ph.Schedule)

    @property
    def last_cycle(self) -> int:
        """The cycle after which the run stops, should the end time not come first."""
        return DEFAULT_CYCLES if self.iterations is None else self.iterations


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ph.Error(f"{message} (-h lists the options)")


def whole_number(what: str, least: int, most: int = MOST_COUNT) -> Callable[[str], int]:
    """An argparse type for a bounded integer, whose errors say what the number is."""

    def parse(text: str) -> int:
        try:
            value = int(text)
        except ValueError:
            raise argparse.ArgumentTypeError(f"{what} must be an integer, not {text!r}") from None
        if not least <= value <= most:
            bound = f"at least {least}" if value < least else f"at most {most}"
            raise argparse.ArgumentTypeError(f"{what} must be {bound}, not {value}")
        return value

    return parse


def _limit(text: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not value > 0:
        raise argparse.ArgumentTypeError(f"the limit must be a positive number, not {text!r}")
    return value


def add_region_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `-r`, `-b` and `-c`."""
    parser.add_argument(
        "-r",
        dest="regions",
        type=whole_number("the number of regions", 1, MOST_REGIONS),
        default=Problem.regions,
        help="number of regions (default: %(default)s)",
    )
    parser.add_argument(
        "-b",
        dest="balance",
        type=whole_number("the regions' imbalance", 0),
        default=Problem.balance,
        help="how unequal the regions' sizes are (default: %(default)s)",
    )
    parser.add_argument(
        "-c",
        dest="cost",
        type=whole_number("the regions' extra cost", 0, MOST_COST),
        default=Problem.cost,
        help="extra cost of the costly regions (default: %(default)s)",
    )


def build_parser() -> argparse.ArgumentParser:
    """The parser. It raises `ph.Error`, and leaves `-h` to the caller, as only one rank prints."""
    parser = _Parser(
        prog="lulesh",
        description="Solve LULESH 2.0's Sedov blast on any number of MPI ranks.",
        add_help=False,
        allow_abbrev=False,
    )
    mesh = parser.add_mutually_exclusive_group()
    mesh.add_argument(
        "-s",
        dest="size",
        type=whole_number("the number of zones along a rank's edge", 1),
        help=f"zones along the edge of each rank's cube (default: {DEFAULT_SIZE}); "
        "if the ranks form no cube, the nearest mesh with that work per rank",
    )
    mesh.add_argument(
        "--edge",
        type=whole_number("the number of zones along the edge", 1),
        help="zones along the edge of the whole mesh, on any number of ranks",
    )
    add = parser.add_argument
    add(
        "-i",
        dest="iterations",
        type=whole_number("the number of cycles", 0),
        help="stop after so many cycles (default: run to t = 0.01)",
    )
    add_region_arguments(parser)
    add("-p", dest="show_cycles", action="store_true", help="print a line for every cycle")
    add("-q", dest="quiet", action="store_true", help="print nothing but errors")
    add("-v", dest="plot", action="store_true", help="write the final state for ParaView")
    add(
        "-f",
        dest="files",
        type=whole_number("the number of plot files", 1),
        help="number of files that -v splits the mesh into (default: (ranks + 10) / 9)",
    )
    add("--json", type=Path, metavar="FILE", help="write the results at full precision")
    add(
        "--q-limit",
        type=_limit,
        default=Problem.q_limit,
        metavar="Q",
        help="stop if the artificial viscosity exceeds this (default: %(default)g)",
    )
    add("--transport", choices=["auto", "shm", "rma", "p2p"], help="how pgashalo moves the halos")
    add("--kernels", metavar="NAME", help="avx512, avx2 or portable (default: the fastest)")
    add("-h", "--help", action="store_true", help="show this help")
    ph.Schedule.add_arguments(parser)
    return parser


def options_of(args: argparse.Namespace, ranks: int) -> Options:
    """The job that a parsed command line asks for on `ranks` ranks."""
    if args.cost > MOST_COST_TO_RUN and args.iterations != 0:
        raise ph.Error(f"-c must be at most {MOST_COST_TO_RUN} for a cycle to end, not {args.cost}")
    size = None if args.edge else args.size or DEFAULT_SIZE
    edge = nearest_edge(size, ranks) if size else args.edge
    tiles = reference_tiles(edge, ranks)
    return Options(
        Problem(edge, args.regions, args.balance, args.cost, tiles, args.q_limit),
        ranks=ranks,
        size=edge // tiles if tiles == cube_side(ranks) else size,
        iterations=args.iterations,
        show_cycles=args.show_cycles and not args.quiet,
        quiet=args.quiet,
        plot_files=(args.files or (ranks + 10) // 9) if args.plot else 0,
        json=args.json,
        transport=args.transport,
        kernels=args.kernels,
        schedule=ph.Schedule.from_arguments(args),
    )
