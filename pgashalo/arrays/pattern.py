"""What an exchange of ghosts moves, apart from any arrays, and the routes that move it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ..datatypes import Array, Strided, solid_views
from ..geometry.box import Index
from ..transport.link import Round, Route, Transfer
from .directory import Ids
from .edits import Addend, Edit, steps


class Portion(NamedTuple):
    """Elements of one of the arrays, and the rank at the other end of their way."""

    array: int
    where: tuple[slice, ...] | Ids  # a box, or a mesh's rows
    rank: int
    direction: Index = ()
    round: int = 0

    @property
    def place(self) -> tuple[int, tuple[slice, ...]]:
        """The box, for an edit."""
        assert isinstance(self.where, tuple)
        return self.array, self.where


class WallGhosts(NamedTuple):
    """Ghosts beyond a wall, `sign` times a source, plus addends. Another rank's end is None."""

    ghost: Portion | None
    source: Portion | None
    sign: int
    addends: Sequence[Addend]


@dataclass
class Pattern:
    """This rank's part in an exchange. Between two ranks, sends and receives pair up in order."""

    labels: list[str]  # for each array, its field's name in messages
    sends: list[Portion] = field(default_factory=list)
    receives: list[Portion] = field(default_factory=list)
    walls: list[WallGhosts] = field(default_factory=list)
    # The same exchange in rounds, where later ones pass on the ghosts that earlier ones filled.
    in_rounds: tuple[int, list[Portion], list[Portion]] | None = None
    passed_on: set[tuple[int, Index]] = field(default_factory=set)  # by round, their directions
    overlapping: bool = True  # several ghosts may mirror one cell
    blank: list[Portion] | None = None  # the same elements as `receives`, in boxes

    def sources(self, *, walls: bool = True) -> list[Portion]:
        """What an exchange reads."""
        return self.sends + [w.source for w in self.walls if walls and w.source]

    def ghosts(self, *, walls: bool = True) -> list[Portion]:
        """What an exchange writes."""
        return self.receives + [w.ghost for w in self.walls if walls and w.ghost]

    def linear(self) -> Pattern:
        """The same, with zero for the value of every wall."""
        walls = [w._replace(addends=[addend.zeroed() for addend in w.addends]) for w in self.walls]
        return replace(self, walls=walls)

    def routes(self, arrays: Sequence[Array]) -> list[Route]:
        """The exchange, and its reverse without the walls."""
        count, sends, receives = self.in_rounds or (1, self.sends, self.receives)
        sends, receives = list(sends), list(receives)
        before: list[Edit] = []
        after: list[Edit] = []
        for ghost, source, sign, addends in self.walls:
            if ghost and (not sign or (source and addends)):
                before += _edits(ghost, source or ghost, sign, addends)
                continue
            sends += [source] if source else []
            if ghost:
                receives.append(ghost)
                after += _edits(ghost, ghost, sign, addends)
        fills = self.passed_on | {
            (0, w.ghost.direction) for w in self.walls if w.ghost and w.addends
        }
        update = [
            Round(
                self._transfers((p for p in sends if p.round == k), arrays),
                self._transfers((p for p in receives if p.round == k), arrays),
                before=[] if k else steps(before, arrays),
                after=[] if k else steps(after, arrays),
                fills=[direction for round_, direction in sorted(fills) if round_ == k],
            )
            for k in range(count)
        ]
        reverse = Round(
            self._transfers(self.receives, arrays),
            self._transfers(self.sends, arrays),
            reduces=True,
            ordered=self.overlapping,
        )
        return [update, [reverse]]

    def adjoint_routes(self, arrays: Sequence[Array]) -> list[Route]:
        """The transpose: each ghost is added to its source, with its sign, and becomes zero."""
        sent = self.receives + [w.ghost for w in self.walls if w.ghost and w.sign]
        negated = [w.ghost.place for w in self.walls if w.ghost and w.sign < 0]
        boxes = self.ghosts() if self.blank is None else self.blank
        transpose = Round(
            self._transfers(sent, arrays),
            self._transfers(self.sources(), arrays),
            reduces=True,
            ordered=self.overlapping,
            before=steps([Edit(place, place, -1) for place in negated], arrays),
            after=steps([Edit(p.place, p.place, 0) for p in boxes], arrays),
        )
        return [[transpose]]

    def _transfers(self, portions: Iterable[Portion], arrays: Sequence[Array]) -> list[Transfer]:
        transfers = []
        for k, where, rank, direction, _ in portions:
            view, rows = (
                (arrays[k][where], None) if isinstance(where, tuple) else (arrays[k], where)
            )
            transfers += [
                Transfer(rank, Strided.of(part, rows), self.labels[k], direction, array=k)
                for part in (solid_views(view) if view.dtype.names else [view])
                if part.size
            ]
        return transfers


def _edits(ghost: Portion, source: Portion, sign: int, addends: Sequence[Addend]) -> Iterator[Edit]:
    for addend in addends:
        yield Edit(ghost.place, source.place, sign, addend)
        source, sign = ghost, 1
