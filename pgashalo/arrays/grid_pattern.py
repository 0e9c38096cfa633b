"""Works out which elements an exchange of ghosts moves on a grid, from the options of a `Halo`."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..checks import is_sequence, one_of, whole_number
from ..errors import Error
from ..geometry.box import Box, Index, Widths
from ..geometry.holdings import Holdings
from ..geometry.layout import FieldLayout
from ..geometry.partition import Partition
from ..geometry.stencil import GhostStencil, Patch, progressions
from ..geometry.walls import Recipe, Run, Term, Walls
from .boundaries import Boundary, WallValues
from .edits import Addend
from .pattern import Pattern, Portion, WallGhosts

MOST_PIECES = 250_000


class Division(NamedTuple):
    """A grid as one rank sees it. A field has an array for each of the `boxes`, by block."""

    partition: Partition
    periodic: tuple[bool, ...]
    rank: int
    boxes: dict[int, Box]


class HaloOptions(NamedTuple):
    """Which ghosts to fill, and in what order: the arguments of `Halo` with these names."""

    stencil: str = "box"
    schedule: str = "all"
    components: Any = None
    shifts: Any = None
    in_rounds: bool = True  # False where MPI could not carry "planes" on by itself


class Member:
    """One field of an exchange: its layout, and the rules and values of its walls."""

    def __init__(self, division: Division, layout: FieldLayout, label: str, boundary: Any) -> None:
        self.layout, self.label = layout, label
        rules = Boundary.parse(boundary, division.periodic)
        self.kinds = rules.kinds
        self.values = WallValues(layout, division.partition.shape, rules, label)


def _stencil(division: Division, member: Member, options: HaloOptions) -> GhostStencil:
    """The ghosts that `options` ask for, if they suit the field."""
    star = one_of(options.stencil, ("box", "star"), "stencil") == "star"
    planes = one_of(options.schedule, ("all", "planes"), "schedule") == "planes"
    components, shifts = options.components, options.shifts
    if (components is not None) + (shifts is not None) + planes > 1:
        raise Error("components, shifts and schedule='planes' exclude each other")
    if planes and division.partition.procs is None:
        raise Error("schedule='planes' needs a Cartesian partition")
    if shifts is not None and any(map(any, member.kinds)):
        raise Error("boundary does not apply to a Halo with shifts")
    _refuse_countless_pieces(division, member, star)
    return GhostStencil(
        division.partition,
        division.periodic,
        member.layout.halo,
        member.layout.staggered,
        star=star,
        planes=planes and options.in_rounds,
        components=None if components is None else _subsets(member, components),
        shifts=None if shifts is None else _shifts(member, shifts),
    )


def _refuse_countless_pieces(division: Division, member: Member, star: bool) -> None:
    """Set-up lists each image of the grid in a halo, and each layer that is made its own way."""

    def pieces(width: int, cells: int, periodic: bool, kind: str | None) -> int:
        images = -(-width // cells)
        if periodic or kind in (None, "constant", "given"):
            return images if periodic else min(1, width)
        return {"edge": width, "neumann": images * width}.get(kind or "", images**2)

    shape, halo = division.partition.shape, member.layout.halo
    axes = zip(halo, shape, division.periodic, member.kinds, strict=True)
    along = [
        1 + sum(pieces(widths[side], cells, periodic, kinds[side]) for side in (0, 1))
        for widths, cells, periodic, kinds in axes
    ]
    if (count := sum(along) if star else math.prod(along)) > MOST_PIECES:
        raise Error(
            f"the halo {halo} of {member.label} is too wide for a grid of {shape}: its ghosts "
            f"would come in {count:,} pieces, and the limit is {MOST_PIECES:,}"
        )


def _offset(value: Any, ndim: int, what: str) -> Index:
    entries = value if is_sequence(value) else (value,)
    if len(entries) != ndim:
        raise Error(f"{what} must have {ndim} entries, not {value!r}")
    return tuple(whole_number(entry, f"each entry of {what}", None) for entry in entries)


def _subsets(member: Member, components: Any) -> dict[Index, list[int]]:
    if not isinstance(components, Mapping):
        raise Error("components must map directions, such as (1, 0, 0), to lists of components")
    subsets, shape = {}, member.layout.component_shape
    if len(shape) > 1:
        raise Error(f"components needs one component axis, but {member.label} has {len(shape)}")
    for key, chosen in components.items():
        direction = _offset(key, len(member.layout.halo), "a direction in components")
        indices = sorted({whole_number(k, "each component") for k in chosen})
        if max(map(abs, direction)) > 1:
            raise Error(f"a direction in components is made of -1, 0 and 1, not {key!r}")
        if indices and indices[-1] >= sum(shape):
            raise Error(f"{member.label} has no component {indices[-1]}")
        subsets[direction] = indices
    return dict(sorted(subsets.items()))


def _shifts(member: Member, shifts: Any) -> list[Index]:
    layout, label = member.layout, member.label
    offsets = [_offset(shift, len(layout.halo), "each shift") for shift in shifts]
    if len(offsets) != layout.components:
        raise Error(
            f"there are {len(offsets)} shifts, but {label} has "
            f"{layout.components or 'no'} components"
        )
    if any(layout.staggered):
        raise Error(f"shifts do not apply to the staggered {label}")
    for offset in offsets:
        if any(not -low <= c <= high for c, (low, high) in zip(offset, layout.halo, strict=True)):
            raise Error(f"shift {offset} reaches beyond the halo {layout.halo} of {label}")
    return offsets


class GridGhosts:
    """The ghosts of some members, which `pattern` lists for any widths up to the `widest`."""

    def __init__(self, division: Division, members: Sequence[Member], options: HaloOptions) -> None:
        self._division, self._members, self._options = division, members, options
        self._stencils = [_stencil(division, member, options) for member in members]
        axes = zip(*(member.layout.halo for member in members), strict=True)
        self.widest: Widths = tuple((max(w[0] for w in a), max(w[1] for w in a)) for a in axes)

    def facts(self) -> dict[str, Any]:
        """What the ranks must agree on, under the names that messages use."""
        first = self._stencils[0]
        return self._options._asdict() | {
            "components": first.components,
            "shifts": first.shifts,
            "boundary": [member.kinds for member in self._members],
        }

    def pattern(self, widths: Widths) -> Pattern:
        """The exchange of the ghosts within `widths`."""
        division, first = self._division, self._stencils[0]
        labels = [member.label for member in self._members for _ in division.boxes]
        # Shifted blocks tile the grid as the blocks do, so no two of their ghosts mirror one cell.
        pattern = Pattern(labels, overlapping=first.shifts is None)
        if first.planes:
            pattern.in_rounds = (len(division.periodic), [], [])
        known: dict[Any, tuple[list[Patch], list[Patch]]] = {}
        for number, (member, whole) in enumerate(zip(self._members, self._stencils, strict=True)):
            pairs = zip(whole.widths, widths, strict=True)
            within = tuple((min(a[0], b[0]), min(a[1], b[1])) for a, b in pairs)
            stencil, placer = replace(whole, widths=within), _Placer(division, member, number)
            # Sent back plane by plane, sums would pass through the ghosts, which must not change.
            wanted = [(replace(stencil, planes=False), pattern.sends, pattern.receives)]
            wanted += [(stencil, *pattern.in_rounds[1:])] if pattern.in_rounds else []
            for variant, sends, receives in wanted:
                key = (within, variant.staggered, variant.planes)
                outgoing, incoming = known[key] = known.get(key) or variant.patches(division.rank)
                sends += map(placer.sent, outgoing)
                receives += map(placer.received, incoming)
                if stencil.planes and not stencil.star:
                    pattern.passed_on.update(_passed_on(incoming))
            if any(map(any, member.kinds)):
                pattern.walls += placer.walls(stencil)
        return pattern


def _passed_on(patches: Sequence[Patch]) -> Iterator[tuple[int, Index]]:
    """The round and the direction of the ghosts that come within the planes of a later axis."""
    for patch in patches:
        if len(axes := np.flatnonzero(patch.foreign)) > 1:
            yield int(axes[-1]), patch.direction


class _Placer:
    """Turns geometry into portions of one member's arrays."""

    def __init__(self, division: Division, member: Member, number: int) -> None:
        self._division, self._member, self._layout = division, member, member.layout
        self._owner = division.partition.owner
        self._arrays = {b: k for k, b in enumerate(division.boxes, number * len(division.boxes))}

    def sent(self, p: Patch) -> Portion:
        towards, where = (
            tuple(-side for side in p.direction),
            self._layout.index(p.source, p.components),
        )
        return Portion(
            self._arrays[p.source_block], where, self._owner(p.ghost_block), towards, p.round
        )

    def received(self, p: Patch) -> Portion:
        where, owner = self._layout.index(p.ghost, p.components), self._owner(p.source_block)
        return Portion(self._arrays[p.ghost_block], where, owner, p.direction, p.round)

    def walls(self, stencil: GhostStencil) -> list[WallGhosts]:
        division, layout, found = self._division, self._layout, []
        holdings = Holdings(division.partition, division.periodic, layout.staggered, layout.halo)
        walls = Walls(holdings, self._member.kinds, stencil.widths, stencil.star)
        for block, origin, recipe in walls.recipes(division.rank):
            chosen = (
                [slice(None)]
                if stencil.components is None
                else progressions(stencil.components.get(recipe.direction, ()))
            )
            for components in chosen:
                ghost = source = None
                addends = []
                if block in self._arrays:
                    runs = [Run(run.start, run.stop, run.start) for run in recipe.runs]
                    owner = division.rank if origin is None else self._owner(origin)
                    where = self._index(block, runs, components)
                    ghost = Portion(self._arrays[block], where, owner, recipe.direction)
                    addends = [self._addend(recipe, term, components) for term in recipe.terms]
                if origin is not None and origin in self._arrays:
                    where = self._index(origin, recipe.runs, components)
                    source = Portion(self._arrays[origin], where, self._owner(block))
                found.append(WallGhosts(ghost, source, recipe.sign, addends))
        return found

    def _index(self, block: int, runs: Sequence[Run], components: slice) -> tuple[slice, ...]:
        """The sources of `runs`, in their order, as an index into a block's array."""
        spans = []
        axes = zip(runs, self._division.boxes[block].lo, self._layout.halo, strict=True)
        for (start, stop, source, step), lo, (width, _) in axes:
            first = source - lo + width
            end = first + step * (stop - start)
            spans.append(slice(first, end if end >= 0 else None, step))
        return self._layout.with_component(spans, components)

    def _addend(self, recipe: Recipe, term: Term, components: slice) -> Addend:
        division, layout, at = self._division, self._layout, []
        for axis, (start, stop, source, step) in enumerate(recipe.runs):
            places = np.arange(start, stop, dtype=np.int64)
            if axis > term.axis:
                places = source + step * (places - start)
            length = division.partition.shape[axis]
            last = length - 1 + layout.staggered[axis]
            at.append(places % length if division.periodic[axis] else places.clip(0, last))
        rest = [np.arange(n, dtype=np.int64)[components].copy() for n in layout.component_shape]
        value = self._member.values.c[term.axis, term.side]
        return Addend(value, term.factor, layout.interleaved(at, rest))
