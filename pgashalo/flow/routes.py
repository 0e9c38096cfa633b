"""A graph's transfers, as routes for the engine: ghosts, shifts and reductions."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from ..arrays.field import Field, transfers
from ..datatypes import Array
from ..geometry.box import Widths
from ..geometry.stencil import GhostStencil
from ..transport.link import Round, Route, Transfer
from .data import Buffers
from .tasks import Read


class Need(NamedTuple):
    """The ghosts of one field that some tasks read."""

    field: Field
    widths: Widths
    star: bool

    @classmethod
    def of(cls, field: Field, reads: Sequence[Read]) -> Need:
        """The least that serves all of `reads`."""
        axes = zip(*(read.ghosts for read in reads), strict=True)
        widths = tuple((max(p[0] for p in pairs), max(p[1] for p in pairs)) for pairs in axes)
        return cls(field, widths, all(read.stencil == "star" for read in reads))


class Ghosts:
    """The transfers that meet a need on this rank, and the blocks that each of them touches.

    Those within the rank are kept apart for each block, which can then be filled on its own.
    """

    def __init__(self, need: Need, rank: int) -> None:
        field, grid = need.field, need.field.grid
        self.field = field
        self.sends: list[Transfer] = []
        self.receives: list[Transfer] = []
        self.sent_to: dict[int, set[int]] = defaultdict(set)  # ranks, by block
        self.filled_by: dict[int, set[int]] = defaultdict(set)  # ranks, by block
        self.sources: dict[int, set[int]] = defaultdict(set)  # this rank's blocks, by block
        self.copies: dict[int, Round] = {}  # by block, for a communicator of this rank alone

        arrays, owner = {block.index: block.data for block in field.blocks}, grid.partition.owner

        def part(to: int, block: int, at: Sequence[slice], way: Sequence[int]) -> list[Transfer]:
            view = arrays[block][field.inner.layout.index(at)]
            return transfers(to, view, field.inner.label, tuple(way))

        stencil = GhostStencil(
            grid.partition, grid.periodic, need.widths, field.staggered, need.star
        )
        outgoing, incoming = stencil.patches(rank)
        for p in outgoing:
            if (other := owner(p.ghost_block)) != rank:
                self.sends += part(other, p.source_block, p.source, [-s for s in p.direction])
                self.sent_to[p.source_block].add(other)
        for p in incoming:
            if (other := owner(p.source_block)) != rank:
                self.receives += part(other, p.ghost_block, p.ghost, p.direction)
                self.filled_by[p.ghost_block].add(other)
                continue
            sends, receives, *_ = self.copies.get(p.ghost_block, ((), ()))
            self.copies[p.ghost_block] = Round(
                [*sends, *part(0, p.source_block, p.source, ())],
                [*receives, *part(0, p.ghost_block, p.ghost, ())],
            )
            self.sources[p.ghost_block].add(p.source_block)


def shift_routes(buffers: Buffers, rank: int, to: int | None, source: int | None) -> list[Route]:
    """Route k moves the block from array k into the next, on rank `to`."""
    arrays, label = buffers.inner.arrays, f"buffers {buffers.name!r}"
    # A rank that nobody sends to keeps its block.
    targets = [r for r in (to, rank if source is None else None) if r is not None]
    return [
        [
            Round(
                [t for target in targets for t in transfers(target, here, label)],
                transfers(rank if source is None else source, there, label),
            )
        ]
        for here, there in zip(arrays, arrays[1:] + arrays[:1], strict=True)
    ]


def reduction_route(total: Array, echo: Array, rank: int, size: int, label: str) -> Route:
    """Recursive doubling, which leaves the same bits in `total` on the first 2^k ranks.

    Each of the other ranks hands its part to one of those first, and gets the result at the end,
    combined into `echo`.
    """
    doublings = size.bit_length() - 1
    core = 1 << doublings

    def round_(to: int | None = None, source: int | None = None, into: Array = total) -> Round:
        sends = [] if to is None else transfers(to, total.reshape(-1), label)
        receives = [] if source is None else transfers(source, into.reshape(-1), label)
        # Ordered receives are applied last, once what is sent has left.
        return Round(sends, receives, reduces=True, ordered=True)

    if rank >= core:
        return [round_(to=rank - core), *[round_()] * doublings, round_(None, rank - core, echo)]
    swaps = [round_(rank ^ 1 << k, rank ^ 1 << k) for k in range(doublings)]
    guest = rank + core if rank + core < size else None
    return swaps if size == core else [round_(source=guest), *swaps, round_(to=guest)]
