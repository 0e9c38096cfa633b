"""What a run prints. The labels are the reference's, for the scripts that parse them."""

from __future__ import annotations

import sys
from time import monotonic

import pgashalo as ph

from .clock import Clock
from .options import Options
from .problem import END_TIME
from .results import Results

HINTS = """\
Mesh: -s or --edge. Cycles: -i. Regions: -r how many, -b how unequal, -c how costly.
Output: -p each cycle, -v a plot for ParaView, --json the figures. -h explains every flag.
"""

PROGRESS_SECONDS = 5.0


def _is_cubic(size: int | None, edge: int, ranks: int) -> bool:
    return size is not None and size**3 * ranks == edge**3


def header(options: Options) -> str:
    """The lines before the first cycle."""
    size, edge, ranks = options.size, options.problem.edge, options.ranks
    cubic = _is_cubic(size, edge, ranks)
    mesh = f"{size}^3 per domain" if cubic else f"{edge}^3 in all"
    lines = [
        f"Running problem size {mesh} until completion",
        f"Num processors: {ranks}",
        *([f"Num threads: {threads}"] if (threads := ph.kernel_threads()) > 1 else []),
        f"Total number of elements: {edge**3} ",
    ]
    if size and not cubic:
        lines.append(
            f"{ranks} ranks form no cube: global edge {edge} is the nearest to {size}^3 zones "
            "per rank. Choose another with --edge."
        )
    return "\n".join([*lines, "", HINTS])


def cycle_line(clock: Clock) -> str:
    """The line that `-p` prints after each cycle."""
    return f"cycle = {clock.cycle}, time = {clock.time:e}, dt={clock.dt:e}"


def summary(results: Results) -> str:
    """The lines after the last cycle."""
    r = results
    updates = r.cycles * r.global_edge**3
    grind = 1e6 * r.elapsed * r.ranks / updates if updates else 0.0
    merit = updates / (1000 * r.elapsed) if r.elapsed else 0.0  # thousands, despite the label
    return f"""\
Run completed:
   Problem size        =  {r.s if _is_cubic(r.s, r.global_edge, r.ranks) else r.global_edge}
   MPI tasks           =  {r.ranks}
   Iteration count     =  {r.cycles}
   Final Origin Energy =  {r.origin_energy:e}
   Testing Plane 0 of Energy Array on rank 0:
        MaxAbsDiff   = {r.max_abs_diff:e}
        TotalAbsDiff = {r.total_abs_diff:e}
        MaxRelDiff   = {r.max_rel_diff:e}

Elapsed time         = {r.elapsed:10.2g} (s)
Grind time (us/z/c)  = {grind:10.8g} (per dom)  ({r.elapsed:10.8g} overall)
FOM                  = {merit:10.8g} (z/s)
"""


class Progress:
    """Tells a waiting user how far the run is. It writes to stderr, apart from the report."""

    def __init__(self, options: Options) -> None:
        self._options = options
        self._began = monotonic()
        self._due = self._began + PROGRESS_SECONDS

    def update(self, clock: Clock) -> None:
        """Call after every cycle."""
        if self._options.show_cycles:
            print(cycle_line(clock), flush=True)
        elif not self._options.quiet and (now := monotonic()) >= self._due:
            elapsed = now - self._began
            self._due = now + max(PROGRESS_SECONDS, elapsed / 20)  # keeps a long job's log short
            done = max(clock.time / END_TIME, clock.cycle / self._options.last_cycle)
            line = f"lulesh: cycle {clock.cycle}, time {clock.time:.3e}, {done:.1%} done"
            print(f"{line} after {elapsed:.0f} s", file=sys.stderr, flush=True)
