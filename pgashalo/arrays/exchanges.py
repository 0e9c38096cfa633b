"""The plans behind `Grid.exchange`: found from the arrays' shapes, kept, and evicted in step."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

import numpy as np

from .._native import lib
from ..checks import flags_per_axis
from ..errors import Error, RankLeft
from ..geometry.box import ghost_widths
from ..geometry.layout import FieldLayout
from ..memory.shared import private_bytes
from ..plan.engine import Call
from ..runtime.context import Context
from ..runtime.resource import Resource
from ..transport.choice import transport_name
from .agreement import Agreement
from .arguments import Slot, anywhere, blocks_of
from .arraylike import ActsAsArray
from .boundaries import Boundary
from .ghost_plan import GhostPlan, HaloSpec
from .grid_pattern import Division, GridGhosts, HaloOptions, Member

WHAT = "Grid.exchange"
HINT = "A wrong shape looks like another width"
CUT_SHORT = f"an earlier {WHAT} was cut short, as by Ctrl-C; the next call begins afresh"
KEPT_PLANS = 32
KEPT_CALLS = 128

_exchange_objects, UNFIT = lib.ph_exchange_objects, lib.PH_UNFIT


@dataclasses.dataclass
class Kept:
    """A plan, what describes it on every rank, and the boundary whose values it reads."""

    plan: GhostPlan
    text: str
    members: Sequence[Member]
    boundary: Boundary
    solitary: bool  # no rank of several waits for another, so only notes can show a mistake
    last_call: int = 0


Shortcut = tuple[Kept, Boundary, Any, Call]  # the third is the call as C takes it


class Exchanges(Resource):
    """One grid's plans. Collective. It holds neither the grid nor any array of the program's."""

    def __init__(self, context: Context, division: Division) -> None:
        super().__init__(context)
        self._division, self._agreement = division, Agreement(context, WHAT, "the arrays", HINT)
        self._lifetime.at_end(self._agreement.free)
        self._plans: dict[Any, Kept] = {}
        self._shortcuts: dict[Any, Shortcut] = {}  # by shape and options
        self._layouts: dict[Any, tuple[FieldLayout, ...]] = {}

    def exchange(self, arrays: tuple[Any, ...], options: tuple[Any, ...]) -> None:
        """`options` are `halo`, `staggered`, `component_axis`, `stencil` and `boundary`."""
        shortcut: Shortcut | None
        try:
            shortcut = self._shortcuts[arrays[0].shape, options]
        except (LookupError, AttributeError):
            shortcut = None
        except TypeError:  # an option is a list
            shortcut = self._shortcut(arrays, options)
        if shortcut is None:
            return self._the_long_way(arrays, options)
        kept, boundary, c, call = shortcut
        # C compares all else about the arrays with those that the call was made for.
        if kept.boundary is not boundary or (status := _exchange_objects(c, id(arrays))) == UNFIT:
            return self._the_long_way(arrays, options)
        agreement = self._agreement
        kept.last_call = agreement.calls = agreement.calls + 1
        agreement.plans.append(kept.text)
        if status:
            with self._failing_together():
                if status == lib.PH_IN_FLIGHT:
                    self._refuse_after_interruption()
                kept.plan.inner.engine.resume(status, call, arrays)

    def _shortcut(self, arrays: tuple[Any, ...], options: tuple[Any, ...]) -> Shortcut | None:
        with suppress(Error, TypeError):
            return self._shortcuts.get((arrays[0].shape, _hashable(options)))
        return None

    @contextmanager
    def _failing_together(self) -> Iterator[None]:
        try:
            yield
        except RankLeft:
            raise
        except Error as error:
            self._shortcuts.clear()
            self._fail(error, self._agreement.calls)

    def _refuse_after_interruption(self) -> NoReturn:
        """The neighbours may still wait in the call that was interrupted."""
        self._fail(Error(CUT_SHORT), 0)

    def _fail(self, error: Error, from_call: int) -> NoReturn:
        self._agreement.fail(error, f"on rank {self._context.rank}: {error}", from_call)

    def _the_long_way(self, arrays: tuple[Any, ...], options: tuple[Any, ...]) -> None:
        agreement = self._agreement
        if agreement.failed:
            self._restart()
        agreement.calls += 1
        with self._failing_together():
            kept, boundary = self._find(arrays, options := _hashable(options))
            kept.last_call = agreement.calls
            if kept.plan.inner.engine.in_flight:
                self._refuse_after_interruption()
            if kept.boundary is not boundary:
                for member in kept.members:
                    member.values.bind(boundary)
                kept.boundary = boundary
            kept.plan.exchange(*arrays)
        plain = len(self._division.boxes) == 1 and all(type(a) is np.ndarray for a in arrays)
        if plain and not kept.solitary:
            call = kept.plan.inner.engine.call(arrays=arrays, hold=False)
            self._shortcuts[arrays[0].shape, options] = kept, boundary, call.c, call

    def _form(self, argument: Any) -> Any:
        """All about an argument that decides the plan."""
        if isinstance(argument, ActsAsArray):
            return argument.inner.layout
        first = blocks_of(argument, len(self._division.boxes))[0]
        first = first if type(first) is np.ndarray else anywhere(first)
        return first.shape, first.dtype

    def _layout(self, argument: Any, halo: Any, staggered: Any, axis: Any) -> FieldLayout:
        if isinstance(argument, ActsAsArray):
            if argument.inner.layout is None:
                raise Error(f"{WHAT} takes arrays and fields of the grid, not {argument!r}")
            return argument.inner.layout
        array: Any = anywhere(blocks_of(argument, len(self._division.boxes))[0])
        cells = next(iter(self._division.boxes.values())).shape
        if array.ndim < len(cells):
            raise Error(
                f"an array of shape {array.shape} lacks some of the grid's {len(cells)} axes"
            )
        layout = FieldLayout.of(array, len(cells), 0 if halo is None else halo, staggered, axis)
        if halo is None:
            points = zip(layout.grid_axes, layout.points(cells), strict=True)
            excess = [array.shape[position] - n for position, n in points]
            if any(more < 0 or more % 2 for more in excess):
                raise Error(
                    f"the array has shape {array.shape}, which is not this rank's {cells} cells "
                    "with as many ghosts below as above: if that is meant, give halo=, staggered= "
                    "or component_axis="
                )
            layout = dataclasses.replace(layout, halo=tuple((more // 2,) * 2 for more in excess))
        if array.shape != (shape := layout.array_shape(cells)):
            raise Error(
                f"the array has shape {array.shape}, but {cells} owned cells with halo "
                f"{layout.halo} need shape {shape}"
            )
        return layout

    def _find(self, arrays: Sequence[Any], options: tuple[Any, ...]) -> tuple[Kept, Boundary]:
        *shaping, stencil, rules = options
        forms = tuple(map(self._form, arrays))
        if not arrays:
            raise Error(f"{WHAT} needs at least one array")
        if len(self._shortcuts) + len(self._layouts) >= KEPT_CALLS:
            self._shortcuts.clear()
            self._layouts.clear()
        if not (layouts := self._layouts.get((forms, *shaping))):
            layouts = tuple(self._layout(array, *shaping) for array in arrays)
            if all(isinstance(array, ActsAsArray) for array in arrays):
                _refuse_other_shapes(layouts, *shaping[:2])
            self._layouts[forms, *shaping] = layouts
        boundary = Boundary.parse(rules, self._division.periodic)
        if kept := self._plans.get(key := (layouts, stencil, boundary.kinds)):
            self._agreement.plans.append(kept.text)
            if kept.solitary:
                self._agreement.confirm()
        else:
            kept = self._plans[key] = self._new_plan(layouts, stencil, rules, boundary)
        return kept, kept.boundary if kept.boundary == boundary else boundary

    def _new_plan(
        self, layouts: Sequence[FieldLayout], stencil: str, rules: Any, boundary: Boundary
    ) -> Kept:
        division, context = self._division, self._context
        labels = [f"array {k}" for k in range(len(layouts))]
        members = [Member(division, *named, rules) for named in zip(layouts, labels, strict=True)]
        on_grid = GridGhosts(division, members, HaloOptions(stencil))
        described = [", ".join(f"{k} {v}" for k, v in x.facts().items()) for x in layouts]
        text = f"{' and '.join(described)}, stencil {stencil}, boundary {boundary.kinds}"
        self._agreement.plans.append(text)
        self._agreement.confirm()
        with context.together(WHAT) as facts:
            facts["the grid"], facts["transport"] = self.inner.number, transport_name(None)
            pattern = on_grid.pattern(on_grid.widest)
            slots = [self._slot(member) for member in members]
        if len(self._plans) >= KEPT_PLANS:
            self._evict([min(self._plans, key=lambda key: self._plans[key].last_call)])
        ghosts = HaloSpec(slots, on_grid.widest, on_grid.pattern, facts["transport"], None)
        plan = GhostPlan(context, ghosts, pattern, what=WHAT)
        plan.inner.lifetime.end_with(self._lifetime)
        plan.inner.engine.while_waiting = self._agreement.while_waiting
        self._agreement.neighbours.update(link.rank for link in plan.links)
        (linked,) = context.maximum([any(x.rank != context.rank for x in plan.links)], WHAT)
        return Kept(plan, text, members, boundary, solitary=context.size > 1 and not linked)

    def _slot(self, member: Member) -> Slot:
        """Arrays for the plan to be made on. They are never touched, and so take no memory."""
        layout, boxes = member.layout, self._division.boxes.values()
        arrays = [
            private_bytes(math.prod(shape) * layout.dtype.itemsize)
            .view(layout.dtype)
            .reshape(shape)
            for shape in (layout.array_shape(box.shape) for box in boxes)
        ]
        return Slot(member.label, arrays, layout, [box.lo for box in boxes])

    def _evict(self, keys: Sequence[Any]) -> None:
        self._shortcuts.clear()
        for key in keys:
            self._plans.pop(key).plan.inner.lifetime.end()

    def _restart(self) -> None:
        """Begin afresh after a failure, which has left some ranks' exchanges in flight."""
        with self._context.together(f"the first {WHAT} after an error") as facts:
            facts["the grid"] = self.inner.number
        self._evict(list(self._plans))
        self._agreement.restart()

    def _free(self) -> None:
        self._shortcuts.clear()
        self._plans.clear()


def _refuse_other_shapes(layouts: Sequence[FieldLayout], halo: Any, staggered: Any) -> None:
    """Fields know their own shape, so options that say otherwise would be ignored."""
    for layout in layouts:
        flags = flags_per_axis(staggered, ndim := len(layout.halo), "staggered")
        other_halo = halo is not None and ghost_widths(halo, ndim) != layout.halo
        if other_halo or (any(flags) and flags != layout.staggered):
            raise Error(
                f"the field has halo {layout.halo} and staggered {layout.staggered}, which "
                f"{WHAT} cannot change: a Halo's exchange takes width= for fewer layers"
            )


def _hashable(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return tuple(map(_hashable, value))
    try:
        hash(value)
    except TypeError:
        raise Error(f"{value!r} is no value for an option of {WHAT}") from None
    return value
