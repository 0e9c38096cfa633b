"""Turns each rank's own lists of transfers into links that both ends see alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..datatypes import Strided
from ..errors import Error
from ..memory.shared import Bytes, address_of, array_windows, window_name
from ..runtime.context import Context
from .link import Flow, Link, Route, recycle

Key = tuple[int, int]  # route and round
Lists = tuple[list[Strided], list[Strided]]  # sends and receives

# Stands for the index list of a piece at the other end, which is not needed here.
ELSEWHERE = np.empty(0, np.int64)


class Outline(NamedTuple):
    """A piece, as another rank can know it."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    indexed: bool
    window: str | None
    offset: int

    @classmethod
    def of(cls, piece: Strided, windows: dict[str, Bytes]) -> Outline:
        indexed = piece.offsets is not None
        name = None if indexed else window_name(piece.base)
        offset = piece.address - address_of(windows[name]) if name else 0
        return cls(piece.shape, piece.strides, piece.dtype, indexed, name, offset)

    def piece(self, window: Bytes | None) -> Strided:
        """The piece within `window`, or without an address."""
        address = 0 if window is None else address_of(window) + self.offset
        offsets = ELSEWHERE if self.indexed else None
        return Strided(address, self.shape, self.strides, self.dtype, offsets, base=window)


def pair_up(context: Context, routes: Sequence[Route], what: str) -> list[Link]:
    """The links of `routes`, those to this rank itself included. Collective; raises on all."""
    mine: dict[int, dict[Key, Lists]] = defaultdict(lambda: defaultdict(lambda: ([], [])))
    for r, route in enumerate(routes):
        for k, round_ in enumerate(route):
            for side, transfers in enumerate((round_.sends, round_.receives)):
                for transfer in transfers:
                    mine[transfer.rank][r, k][side].append(transfer.piece)

    windows = dict(array_windows.items())  # by keys, a window could be collected midway
    outlines = {
        rank: {
            key: tuple([Outline.of(piece, windows) for piece in pieces] for pieces in lists)
            for key, lists in rounds.items()
        }
        for rank, rounds in mine.items()
        if rank != context.rank
    }
    # A rank of the same node is told which windows this one can see.
    answers = context.sparse_exchange(
        {r: (o, set(windows if r in context.node_ranks else ())) for r, o in outlines.items()}, what
    )

    def far_end(rank: int, key: Key, side: int) -> list[Strided]:
        """The pieces of `rank` that meet `side` of this one's. Direct copies need both in view."""
        if rank == context.rank:
            return mine[rank][key][1 - side]
        rounds, visible = answers.get(rank, ({}, ()))
        theirs = rounds.get(key, ([], []))[1 - side]
        ours = outlines.get(rank, {}).get(key, ([], []))[side]
        seen = [k < len(ours) and ours[k].window in visible for k in range(len(theirs))]
        return [
            o.piece(windows.get(o.window) if s else None) for o, s in zip(theirs, seen, strict=True)
        ]

    links = []
    with context.together(what):
        for rank in sorted(mine.keys() | answers.keys()):
            for key in sorted({*mine[rank], *answers.get(rank, ({},))[0]}):
                send, receive = (
                    Flow(mine[rank][key][side], far_end(rank, key, side), incoming=bool(side))
                    for side in (0, 1)
                )
                _check(receive, rank, context.rank)
                links.append(Link(rank, key, routes[key[0]][key[1]], send, receive))
    recycle(links)
    return links


def _check(flow: Flow, source: int, target: int) -> None:
    """Refuse a flow whose two ends do not hold the same amounts of the same types."""

    def signature(pieces: list[Strided]) -> list[tuple[int, np.dtype[Any]]]:
        runs: list[tuple[int, np.dtype[Any]]] = []
        for piece in pieces:
            count = piece.nbytes // piece.dtype.itemsize
            if runs and runs[-1][1] == piece.dtype:
                count += runs.pop()[0]
            runs.append((count, piece.dtype))
        return runs

    def text(pieces: list[Strided]) -> str:
        runs = [f"{count} × {dtype}" for count, dtype in signature(pieces)]
        return ", ".join(runs[:4]) + ", ..." * (len(runs) > 4) or "nothing"

    if signature(flow.theirs) != signature(flow.mine):
        raise Error(
            f"rank {source} sends {text(flow.theirs)} to rank {target}, "
            f"which expects {text(flow.mine)}"
        )
