"""Finds transfers that race: bytes that are received into twice, or received into and sent."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from ..datatypes import Strided
from ..errors import Error
from ..transport.link import Transfer
from .typemap import Nest

# The check sorts every contiguous run, so it is left out where that would take seconds.
MOST_RUNS = 1 << 21


def _runs(piece: Strided) -> tuple[Nest, int]:
    """Where the contiguous runs of `piece` begin, in any order, and their length."""
    loops = list(zip(piece.shape, piece.strides, strict=True))[piece.offsets is not None :]
    start = piece.address + sum(min(0, (count - 1) * stride) for count, stride in loops)
    ascending = sorted(((n, abs(stride)) for n, stride in loops), key=lambda loop: -loop[1])
    nest, run = Nest.of(start, ascending, piece.offsets), piece.dtype.itemsize
    if nest.loops and nest.loops[-1][1] == run:
        return nest._replace(loops=nest.loops[:-1]), run * nest.loops[-1][0]
    return nest, run


def refuse_races(sends: Sequence[Transfer], receives: Sequence[Transfer], reduces: bool) -> None:
    """Raise if a receive overlaps a send or, unless the plan `reduces`, another receive."""
    transfers = [*receives, *sends]
    runs = [_runs(transfer.piece) for transfer in transfers]
    counts = [nest.row_count() for nest, _ in runs]
    if not receives or sum(counts) > MOST_RUNS:
        return
    starts = np.concatenate([nest.rows() for nest, _ in runs])
    order = np.argsort(starts, kind="stable")
    owners = np.repeat(np.arange(len(runs)), counts)[order]
    starts = starts[order]
    ends = starts + np.array([run for _, run in runs])[owners]
    written = owners < len(receives)
    # A run overlaps an earlier one if it begins before the furthest end so far.
    for earlier, later in ((~written, written), (written, ~written | (not reduces))):
        reach = np.maximum.accumulate(np.where(earlier, ends, 0))
        clashes = np.flatnonzero(later[1:] & (starts[1:] < reach[:-1]))
        if len(clashes):
            pair = sorted(owners[[np.searchsorted(reach, reach[clashes[0]]), clashes[0] + 1]])
            first, second = (transfers[k].label for k in pair)
            cure = (
                "give op= to combine them in order"
                if pair[1] < len(receives)
                else "use a plan for each step, or separate buffers"
            )
            raise Error(f"{first} overlaps {'itself' if first == second else second}: {cure}")
