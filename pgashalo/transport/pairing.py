"""Turns each rank's own lists of transfers into links that both ends see alike."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..datatypes import Array, Strided
from ..errors import Error
from ..memory.shared import Bytes, address_of, array_windows, window_name
from ..runtime.context import Context
from .link import Flow, Link, Route, recycle

Key = tuple[int, int]  # route and round
Lists = tuple[list[Strided], list[Strided]]  # sends and receives
Spot = tuple[str | None, int]  # a shared window, and an offset in it

# Stands for the index list of a piece at the other end, which is not needed here.
ELSEWHERE = np.empty(0, np.int64)


def pieces_by_link(routes: Sequence[Route], arrays: Sequence[Array]) -> dict[int, dict[Key, Lists]]:
    """The pieces of `routes`, by rank and round. Those of `arrays` count from their starts."""
    origins = [address_of(array) for array in arrays]
    pieces: dict[int, dict[Key, Lists]] = defaultdict(lambda: defaultdict(lambda: ([], [])))
    for r, route in enumerate(routes):
        for k, round_ in enumerate(route):
            for side, transfers in enumerate((round_.sends, round_.receives)):
                for rank, piece, _, _, array in transfers:
                    if array is not None:
                        offset = piece.address - origins[array]
                        piece = Strided(offset, *piece[1:5], slot=array + 1)
                    pieces[rank][r, k][side].append(piece)
    return pieces


def _spot(view: object, address: int, windows: dict[str, Bytes]) -> Spot:
    name = window_name(view)
    return name, address - address_of(windows[name]) if name else 0


class Outline(NamedTuple):
    """A piece, as another rank can know it. `offset` is in its array, or else in its window."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    indexed: bool
    slot: int
    window: str | None
    offset: int

    @classmethod
    def of(cls, piece: Strided, windows: dict[str, Bytes], spots: Sequence[Spot]) -> Outline:
        indexed = piece.offsets is not None
        if indexed:
            name, offset = None, 0
        elif piece.slot:
            name, offset = spots[piece.slot - 1][0], piece.address
        else:
            name, offset = _spot(piece.base, piece.address, windows)
        return cls(piece.shape, piece.strides, piece.dtype, indexed, piece.slot, name, offset)

    def piece(self, window: Bytes | None) -> Strided:
        """The piece within `window`, or out of reach."""
        address = self.offset + (0 if self.slot or window is None else address_of(window))
        offsets = ELSEWHERE if self.indexed else None
        return Strided(address, self.shape, self.strides, self.dtype, offsets, 0, window, self.slot)


class Offer(NamedTuple):
    """What a rank tells a neighbour."""

    rounds: dict[Key, Any]
    visible: set[str]  # the windows that it can see, if they share a node
    spots: Sequence[Spot]  # of its arrays


def pair_up(
    context: Context, routes: Sequence[Route], arrays: Sequence[Array], what: str
) -> list[Link]:
    """The links of `routes`, those to this rank itself included. Collective; raises on all."""
    mine = pieces_by_link(routes, arrays)
    windows = dict(array_windows.items())  # by keys, a window could be collected midway
    spots = [_spot(array, address_of(array), windows) for array in arrays]
    offers = {
        rank: Offer(
            {
                key: [[Outline.of(piece, windows, spots) for piece in pieces] for pieces in lists]
                for key, lists in rounds.items()
            },
            set(windows if rank in context.node_ranks else ()),
            spots,
        )
        for rank, rounds in mine.items()
        if rank != context.rank
    }
    answers: dict[int, Offer] = context.sparse_exchange(offers, what)
    nothing = Offer({}, set(), ())

    def far_end(rank: int, key: Key, side: int) -> list[Strided]:
        """The pieces of `rank` that meet `side` of this one's. Direct copies need both in view."""
        if rank == context.rank:
            return mine[rank][key][1 - side]
        answer = answers.get(rank, nothing)
        theirs = answer.rounds.get(key, ([], []))[1 - side]
        ours = offers.get(rank, nothing).rounds.get(key, ([], []))[side]
        seen = [k < len(ours) and ours[k].window in answer.visible for k in range(len(theirs))]
        return [
            o.piece(windows.get(o.window) if s else None) for o, s in zip(theirs, seen, strict=True)
        ]

    links = []
    with context.together(what):
        for rank in sorted(mine.keys() | answers.keys()):
            answer = answers.get(rank, nothing)
            origins = [
                address_of(windows[name]) + at if name in windows else 0
                for name, at in answer.spots
            ]
            for key in sorted({*mine[rank], *answer.rounds}):
                round_ = routes[key[0]][key[1]]
                send, receive = (
                    Flow(
                        mine[rank][key][side],
                        far_end(rank, key, side),
                        bool(side),
                        joins=not round_.reduces,
                    )
                    for side in (0, 1)
                )
                _check(receive, rank, context.rank)
                links.append(Link(rank, key, round_, send, receive, origins))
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
