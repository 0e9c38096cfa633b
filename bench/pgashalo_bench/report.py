"""What every benchmark shares: a printed table, `--json` and `--plot`."""

from __future__ import annotations

import argparse
import importlib.util
import json
import platform
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mpi4py import MPI

import pgashalo as ph

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1  # keys may be added, but those that were written once keep their meaning
LARGEST_SIZE, LARGEST_COUNT, LONGEST_SECONDS = 10**12, 10**6, 3600

Row = Mapping[str, Any]


def _up_to(most: int, text: str) -> int:
    if not text.isdecimal() or len(text) > len(str(most)) or not 1 <= int(text) <= most:
        raise argparse.ArgumentTypeError(f"must be a positive integer up to {most:,}, not {text!r}")
    return int(text)


def positive(text: str) -> int:
    """An argparse type for sizes."""
    return _up_to(LARGEST_SIZE, text)


def repetitions(text: str) -> int:
    """An argparse type for numbers of steps and repeats."""
    return _up_to(LARGEST_COUNT, text)


def duration(text: str) -> float:
    """An argparse type for the length of a timing."""
    if not 0 <= float(text) <= LONGEST_SECONDS:
        raise argparse.ArgumentTypeError(f"must be 0 to {LONGEST_SECONDS} seconds, not {text!r}")
    return float(text)


def _about() -> dict[str, Any]:
    """What the figures were measured on."""
    vendor, version = MPI.get_vendor()
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return {
        "mpi": f"{vendor} {'.'.join(map(str, version))}",
        "ranks": ph.world().size,
        "processor": model[1] if model else platform.machine(),
    }


def add_output_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--json` and `--plot`."""
    parser.add_argument(
        "--json",
        nargs="?",
        const="-",
        metavar="FILE",
        help="write the results as JSON; without FILE, print them in place of the table",
    )
    parser.add_argument("--plot", metavar="FILE", help="draw the results, for example as a PNG")


class Report:
    """One benchmark's results. Every rank makes the same calls, and rank 0 does the output.

    `columns` maps the keys of a row to their format specifications, in the table's order.
    Whatever would keep the results from being saved is refused here, before they are measured.
    """

    def __init__(self, name: str, args: argparse.Namespace, columns: Mapping[str, str]) -> None:
        self._name, self._json, self._plot, self._columns = name, args.json, args.plot, columns
        self._root = ph.world().rank == 0
        self.rows: list[Row] = []
        with ph.together():
            if self._root:
                self._check_outputs()

    def _check_outputs(self) -> None:
        if self._plot and not importlib.util.find_spec("matplotlib"):
            raise ph.Error("--plot needs matplotlib: install pgashalo with the extra [plot]")
        for path in {self._json, self._plot} - {None, "-"}:
            ph.io.check_writable(path)

    def say(self, text: str) -> None:
        """Print a line, on stderr if JSON has taken stdout."""
        if self._root:
            print(text, file=sys.stderr if self._json == "-" else sys.stdout, flush=True)

    def add(self, row: Row) -> None:
        """Record a row, and print it. Keys that are no column go to the JSON alone."""
        cells = {
            key: "-" if row.get(key) is None else format(row[key], spec)
            for key, spec in self._columns.items()
        }
        if not self.rows:
            self._widths = {key: max(len(key), len(cell), 8) for key, cell in cells.items()}
            self.say("  ".join(key.rjust(width) for key, width in self._widths.items()))
        self.rows.append(row)
        self.say("  ".join(cells[key].rjust(width) for key, width in self._widths.items()))

    def finish(self, draw: Callable[[Figure, Sequence[Row]], None], **summary: Any) -> None:
        """Write the JSON, with `summary` beside the rows, and let `draw` fill the plot."""
        with ph.together():
            if self._root and self._json:
                about = {"benchmark": self._name, **_about()}
                result = {"version": FORMAT_VERSION, **about, **summary, "rows": self.rows}
                text = json.dumps(result, indent=1) + "\n"
                if self._json == "-":
                    sys.stdout.write(text)
                else:
                    ph.io.write_text(self._json, text)
            if self._root and self._plot:
                from matplotlib.figure import Figure

                figure = Figure(figsize=(9, 5), dpi=100, layout="constrained")
                draw(figure, self.rows)
                with ph.io.writing(self._plot) as file:
                    figure.savefig(file, format=Path(self._plot).suffix[1:] or "png")
