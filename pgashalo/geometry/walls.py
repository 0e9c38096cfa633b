"""What the ghosts beyond a wall are made of. Pure geometry: nothing here needs MPI.

Under every rule such a ghost is plus or minus one point of the field, or none, and some multiples
of the walls' values. The rules are followed from the last axis back to the first, which is what
padding axis by axis comes to. So a ghost never waits for another, wherever the blocks are cut.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..errors import Error
from .box import Box, Index, Widths
from .holdings import Holdings, grown

Kinds = tuple[tuple[str | None, str | None], ...]  # each axis's rules, below and above


class Run(NamedTuple):
    """Ghosts along one axis, from `start` to `stop`, and the points that they take after."""

    start: int
    stop: int
    source: int  # of the first of them
    step: int = 1  # -1 in a mirror

    def reading(self, low: int, high: int) -> Run:
        """The part whose sources lie from `low` up to `high`."""
        skipped = low - self.source if self.step > 0 else self.source - (high - 1)
        start = self.start + skipped
        return Run(start, start + high - low, self.source + self.step * skipped, self.step)

    @property
    def sources(self) -> tuple[int, int]:
        """The lowest source, and the end of them."""
        last = self.source + self.step * (self.stop - self.start - 1)
        return min(self.source, last), max(self.source, last) + 1


class Term(NamedTuple):
    """A multiple of the value of one wall."""

    axis: int
    side: int
    factor: int


class Recipe(NamedTuple):
    """Ghosts as `sign` times their sources, plus `terms` in that order. With sign 0 there are none.

    A term's value is read at the ghost's own place along earlier axes, and at its source's along
    later ones.
    """

    direction: Index
    runs: tuple[Run, ...]
    sign: int
    terms: tuple[Term, ...]


class _Layers(NamedTuple):
    """A recipe along one axis. What is `final` leaves the walls of earlier axes no say."""

    side: int
    run: Run
    sign: int = 1
    terms: tuple[Term, ...] = ()
    beyond: bool = False
    final: bool = False


@dataclass(frozen=True)
class Walls:
    """The recipes for the ghosts of `widths`, of a field whose `holdings` reach past the walls."""

    holdings: Holdings
    kinds: Kinds
    widths: Widths
    star: bool

    def recipes(self, rank: int) -> Iterator[tuple[int, int | None, Recipe]]:
        """The ghosts' block, the sources' block and the recipe, wherever `rank` has either.

        All ranks list them in one order. Sources are in the coordinates of their block.
        """
        partition, holdings = self.holdings.partition, self.holdings
        reach = [max(pair) + s for pair, s in zip(self.widths, holdings.staggered, strict=True)]
        mine = {block for block in partition.blocks_of(rank) if partition.box(block).size}
        near = {
            other
            for block in mine
            for other in partition.overlapping(partition.box(block).grown(reach), holdings.periodic)
        }
        for block in sorted(near):
            for recipe in self._of_block(partition.box(block)):
                if not recipe.sign:
                    yield from [(block, None, recipe)] * (block in mine)
                    continue
                for source, part in self._by_source(recipe):
                    unmoved = all(run.start == run.source for run in part.runs)
                    if (block in mine or source in mine) and not (unmoved and source == block):
                        yield block, source, part

    def _by_source(self, recipe: Recipe) -> Iterator[tuple[int, Recipe]]:
        wanted = Box(*zip(*(run.sources for run in recipe.runs), strict=True))
        for block, points, at in self.holdings.patches(wanted, None):
            runs = []
            for run, low, length, start in zip(
                recipe.runs, at, points.shape, points.lo, strict=True
            ):
                part = run.reading(low, low + length)
                runs.append(part._replace(source=part.source + start - low))
            yield block, recipe._replace(runs=tuple(runs))

    def _of_block(self, box: Box) -> Iterator[Recipe]:
        whole = grown(box, self.holdings.staggered, self.widths)
        along = [list(self._layers(axis, box, whole)) for axis in range(len(box.lo))]
        if not any(layers.beyond for axis in along for layers in axis):
            return
        for chosen in itertools.product(*along):
            direction = tuple(layers.side for layers in chosen)
            if not any(layers.beyond for layers in chosen) or (
                self.star and sum(map(abs, direction)) > 1
            ):
                continue
            runs: list[Run] = []
            terms: list[Term] = []
            sign, settled = 1, False
            for layers in reversed(chosen):
                runs.append(Run(*layers.run[:2], layers.run.start) if settled else layers.run)
                if not settled:
                    terms += [term._replace(factor=sign * term.factor) for term in layers.terms]
                    sign, settled = sign * layers.sign, layers.final
            yield Recipe(direction, tuple(reversed(runs)), sign, tuple(reversed(terms)))

    def _layers(self, axis: int, box: Box, whole: Box) -> Iterator[_Layers]:
        """A block's array along `axis`, in stretches, but for those beyond a wall with no rule."""
        extra = self.holdings.staggered[axis]
        end = self.holdings.partition.shape[axis] + extra
        edges = (whole.lo[axis], box.lo[axis], box.hi[axis] + extra, whole.hi[axis])
        for side, (start, stop) in enumerate(itertools.pairwise(edges), -1):
            walled = not self.holdings.periodic[axis]
            a, b = (max(start, 0), min(stop, end)) if walled else (start, stop)
            if a < b:
                yield _Layers(side, Run(a, b, a))
            if side and walled and self.kinds[axis][side > 0]:
                beyond = range(start, min(stop, 0)) if side < 0 else range(max(start, end), stop)
                yield from _merged([self._follow(axis, side, at, end) for at in beyond])

    def _follow(self, axis: int, side: int, ghost: int, end: int) -> _Layers:
        """One layer beyond a wall, followed from image to image."""
        at, sign, terms, final = ghost, 1, [], False
        while not (final or 0 <= at < end):
            high = at >= end
            kind, last = self.kinds[axis][high], end - 1 if high else 0
            on_wall = kind == "reflect" or (kind != "symmetric" and self.holdings.staggered[axis])
            image = 2 * last - at + (0 if on_wall else 1 if high else -1)
            if kind in (None, "given"):
                final = True
                if abs(at - last) > self.holdings.beyond[axis][high]:
                    raise Error(
                        f"ghost {ghost} of axis {axis} mirrors ghost {at}, which the field lacks"
                    )
            elif kind == "constant":
                terms.append(Term(axis, high, sign))
                sign, final = 0, True
            elif kind == "edge" or (on_wall and end == 1):
                at = last
            else:
                if kind in ("dirichlet", "neumann"):
                    factor = 2 if kind == "dirichlet" else abs(image - at)
                    terms.append(Term(axis, high, sign * factor))
                at, sign = image, -sign if kind == "dirichlet" else sign
        run = Run(ghost, ghost + 1, at if sign else ghost)
        return _Layers(side, run, sign, tuple(terms), beyond=True, final=final)


def _merged(layers: list[_Layers]) -> list[_Layers]:
    """Single layers, joined where they are made alike from sources that follow on."""
    joined = layers[:1]
    for layer in layers[1:]:
        last = joined[-1]
        start, stop, source, step = last.run
        step = layer.run.source - source if stop - start == 1 else step
        follows = abs(step) == 1 and layer.run.source == source + step * (stop - start)
        if follows and layer._replace(run=last.run) == last:
            joined[-1] = last._replace(run=Run(start, stop + 1, source, step))
        else:
            joined.append(layer)
    return joined
