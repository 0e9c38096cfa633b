"""Which owned cells fill which ghost cells. Pure geometry: nothing here needs MPI.

Both ends of a link call the same function on the same pair of blocks, so they agree without a
message, and the work depends on the number of neighbours alone.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import Error
from .box import Box, Index
from .partition import Partition


class Span(NamedTuple):
    """A stretch of one axis, counted from each block's first owned cell."""

    side: int  # -1 and +1 for the ghosts below and above; 0 for the interior
    foreign: bool  # the block holds a copy of it: ghosts, or a staggered field's shared plane
    ghost: slice
    source: slice


class Patch(NamedTuple):
    """A box of one block's ghosts, and the owned cells of another block that it mirrors."""

    round: int
    direction: Index
    ghost_block: int
    ghost: tuple[slice, ...]
    source_block: int
    source: tuple[slice, ...]
    components: slice | None
    foreign: tuple[bool, ...]  # along which axes it lies outside the block's owned points


@dataclass(frozen=True)
class GhostStencil:
    """The ghosts that one field wants filled."""

    partition: Partition
    periodic: tuple[bool, ...]
    widths: tuple[tuple[int, int], ...]
    staggered: tuple[bool, ...]
    star: bool = False
    planes: bool = False
    components: Mapping[Index, Sequence[int]] | None = None
    shifts: Sequence[Index] | None = None

    def patches(self, rank: int) -> tuple[list[Patch], list[Patch]]:
        """The patches whose source `rank` owns, and those whose ghosts it holds.

        Both are in an order that all ranks share, with faces before edges and corners.
        """
        boxes: dict[int, Box] = {}
        outgoing, incoming = set(), set()
        reach = [max(pair) + extra for pair, extra in zip(self.widths, self.staggered, strict=True)]
        for block in self.partition.blocks_of(rank):
            box = self.partition.box(block)
            if not box.size:
                continue
            if len(twins := self.partition.overlapping(box)) > 1:
                raise Error(
                    f"blocks {twins[0]} and {twins[1]} overlap, so ghosts have no one owner"
                )
            for other in self.partition.overlapping(box.grown(reach), self.periodic):
                boxes[other] = boxes.get(other) or self.partition.box(other)
                outgoing.add((other, block))
                incoming.add((block, other))
        found = {pair: list(self._between(pair, boxes)) for pair in outgoing | incoming}

        def in_order(pairs: set[tuple[int, int]]) -> list[Patch]:
            patches = (patch for pair in sorted(pairs) for patch in found[pair])
            return sorted(patches, key=lambda patch: sum(map(abs, patch.direction)))

        return in_order(outgoing), in_order(incoming)

    def _between(self, pair: tuple[int, int], boxes: dict[int, Box]) -> Iterator[Patch]:
        ghost, source = boxes[pair[0]], boxes[pair[1]]
        axes = range(len(self.widths))

        def patch(round_: int, spans: Sequence[Span], components: slice | None) -> Patch:
            sides, foreign, ghosts, sources = zip(*spans, strict=True)
            return Patch(round_, sides, pair[0], ghosts, pair[1], sources, components, foreign)

        if self.shifts is not None:
            known = {
                (a, c): self._spans(a, ghost, source, c)
                for a in axes
                for c in {s[a] for s in self.shifts}
            }
            for k, shift in enumerate(self.shifts):
                for spans in self._boxes([known[axis] for axis in enumerate(shift)]):
                    yield patch(0, spans, slice(k, k + 1))
            return
        along = [self._spans(axis, ghost, source) for axis in axes]
        if self.planes and not self.star:
            for axis in axes:
                yield from (patch(axis, s, None) for s in self._planes(axis, ghost, source, along))
            return
        for spans in self._boxes(along):
            direction = tuple(span.side for span in spans)
            round_ = next((a for a in axes if direction[a]), 0) if self.planes else 0
            if self.components is None:
                yield patch(round_, spans, None)
            else:
                for run in progressions(self.components.get(direction, ())):
                    yield patch(round_, spans, run)

    def _boxes(self, along: Sequence[Sequence[Span]]) -> Iterator[tuple[Span, ...]]:
        for spans in itertools.product(*along):
            if any(span.foreign for span in spans) and not (
                self.star and sum(span.side != 0 for span in spans) > 1
            ):
                yield spans

    def _planes(
        self, axis: int, ghost: Box, source: Box, along: Sequence[Sequence[Span]]
    ) -> Iterator[list[Span]]:
        """The planes across `axis`. They take along the ghosts that earlier rounds have filled."""
        if any(ghost.lo[a] != source.lo[a] for a in range(len(along)) if a != axis):
            return
        across = []
        for a, (low, high) in enumerate(self.widths):
            start, stop = ghost.lo[a], self._owned_stop(a, ghost)
            if a < axis:
                start, stop = start - low, ghost.hi[a] + self.staggered[a] + high
                if not self.periodic[a]:
                    start, stop = (
                        max(start, 0),
                        min(stop, self.partition.shape[a] + self.staggered[a]),
                    )
            whole = slice(start - ghost.lo[a], stop - ghost.lo[a])
            across.append(Span(0, False, whole, whole))
        for span in along[axis]:
            if span.foreign:
                yield [*across[:axis], span, *across[axis + 1 :]]

    def _owned_stop(self, axis: int, box: Box) -> int:
        """A block owns a staggered field's last plane only where no other block follows."""
        at_wall = not self.periodic[axis] and box.hi[axis] == self.partition.shape[axis]
        return box.hi[axis] + (self.staggered[axis] and at_wall)

    def _spans(self, axis: int, ghost: Box, source: Box, shift: int | None = None) -> list[Span]:
        """Where the stretches of `ghost` along `axis` meet `source` or its periodic images."""
        lo, hi, length = ghost.lo[axis], ghost.hi[axis], self.partition.shape[axis]
        (low, high), owned, top = (
            self.widths[axis],
            self._owned_stop(axis, ghost),
            hi + self.staggered[axis],
        )
        first, last = source.lo[axis], self._owned_stop(axis, source)
        stretches = [
            (-1, True, lo - low, lo),
            (0, False, lo, owned),
            (0, True, owned, top),
            (1, True, top, top + high),
        ]
        spans = []
        for side, foreign, start, stop in stretches:
            if shift is not None:
                start, stop = max(start, lo + shift), min(stop, hi + shift)
            images = (
                range(start // length, (stop - 1) // length + 1) if self.periodic[axis] else [0]
            )
            for image in images:
                origin = first + image * length
                a, b = max(start, origin), min(stop, last + image * length)
                if a < b:
                    spans.append(
                        Span(side, foreign, slice(a - lo, b - lo), slice(a - origin, b - origin))
                    )
        return spans


def progressions(indices: Sequence[int]) -> Iterator[slice]:
    """Rising `indices` as a few slices."""
    k = 0
    while k < len(indices):
        end = k + 1
        step = indices[end] - indices[k] if end < len(indices) else 1
        while end < len(indices) and indices[end] - indices[end - 1] == step:
            end += 1
        yield slice(indices[k], indices[end - 1] + 1, step)
        k = end
