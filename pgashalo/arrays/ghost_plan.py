"""The calls of a halo: on its own fields or on others, whole or narrower, forwards or back."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from numpy import ndarray

from .._native import lib
from ..checks import is_sequence, whole_number
from ..datatypes import Array, op_code
from ..errors import Error
from ..geometry.box import Index, Widths, ghost_widths
from ..plan.engine import REVERSE, Call
from ..plan.plan import PlanInner, Replayable, Timings
from ..runtime.context import Context
from ..runtime.resource import Resource
from ..transport.link import Arrays
from .arguments import Slot, arrays_of, refuse_repeats
from .arraylike import ActsAsArray
from .devices import DeviceArray, Ferry
from .pattern import Pattern
from .poison import Poison

FORWARD, UNFIT = 0, lib.PH_UNFIT
OWN = object()  # in the place of arrays, the halo's own fields

_exchange, _exchange_objects = lib.ph_exchange, lib.ph_exchange_objects


class HaloSpec(NamedTuple):
    """All that it takes to plan the exchange of some fields, or a narrower one."""

    slots: Sequence[Slot]
    widest: Widths  # of any field; none on a mesh
    pattern: Callable[[Widths], Pattern]
    transport: str
    timeout: float | None


@dataclass
class HaloInner(PlanInner):
    """What a halo was planned from, for those that make plans of their own beside it."""

    spec: HaloSpec


class GhostPlan(Replayable):
    """The plan for the ghosts within `widths`, or its transpose. Collective."""

    inner: HaloInner

    def __init__(
        self,
        context: Context,
        ghosts: HaloSpec,
        pattern: Pattern,
        *parents: Resource,
        what: str = "Halo",
        transposed: bool = False,
    ) -> None:
        self._ghosts, self._pattern, self._transposed = ghosts, pattern, transposed
        own = [array for slot in ghosts.slots for array in slot.arrays]
        routes_on = pattern.adjoint_routes if transposed else pattern.routes
        self._code = lib.PH_SUM if transposed else lib.PH_REPLACE
        super().__init__(
            context,
            routes_on(own),
            *parents,
            transport=ghosts.transport,
            timeout=ghosts.timeout,
            op=self._code,
            arrays=Arrays(own, routes_on),
            what=what,
        )
        self.inner = HaloInner(**vars(self.inner), spec=ghosts)
        self._like = self._engine.call(FORWARD, self._code, own, hold=False)  # the last strides
        # Calls by their fields, each until one of those is closed or dropped.
        self._calls: dict[Any, tuple[Any, Call, list[Any]]] = {}
        self._variants: dict[Any, GhostPlan] = {}
        self._spellings: dict[str, GhostPlan] = {}  # the same, by the arguments as they were given
        self._busy: GhostPlan | None = None  # the variant whose exchange is in flight
        self._stand_in: Ferry | Poison | None = None
        self._ferry = Ferry(pattern)
        self._poisons = os.environ.get("PGASHALO_POISON", "0") not in ("", "0")
        self._op_codes: dict[str, int] = {}

    def exchange(self, first: Any = OWN, *others: Any, width: Any = None, axes: Any = None) -> None:
        """Do one whole exchange, as `start` and `wait` would, with the same arguments."""
        # This is the product's hot path, where even a tuple of the arguments shows in the time.
        if width is not None or axes is not None or self._busy:
            arrays = () if first is OWN else (first, *others)
            return self._whole(self._variant(arrays, width, axes), arrays)
        try:
            if first is OWN:
                if status := _exchange(self._own):
                    self._engine.resume(status, self._engine.own)
                return
            if type(first) is ndarray:
                arrays = (first, *others)
                if (status := _exchange_objects(self._like.c, id(arrays))) != UNFIT:
                    return self._engine.resume(status, self._like, arrays) if status else None
            else:
                try:
                    known = self._calls[_keys((first, *others)) if others else first.inner.key]
                except (KeyError, AttributeError):
                    pass
                else:
                    if status := _exchange(known[0]):
                        self._engine.resume(status, known[1])
                    return
            self._begin(FORWARD, self._code, (first, *others), watched=False)
            self.wait()
        except KeyboardInterrupt:
            self._engine.interrupted(first, others, self._like, *self._calls.values())
            raise

    def start(self, *arrays: Any, width: Any = None, axes: Any = None) -> None:
        """Begin an exchange, without waiting for any other rank.

        `arrays` take the place of the halo's fields: a field or an array for each, of its shape
        and dtype and with any strides, or a list of arrays on a rank with several blocks.

        `width`, given like `halo=`, fills only the nearest layers, and `axes` only those along
        some axes. The first use of each such choice makes a plan, and so is collective.
        """
        if width is None and axes is None and not (self._busy or self._poisons):
            if not arrays:
                return self._engine.start(self._engine.own)
            if known := self._calls.get(_keys(arrays)):
                return self._engine.start(known[1])
        if (plan := self._variant(arrays, width, axes)) is self:
            self._begin(FORWARD, self._code, arrays, watched=self._poisons)
        else:
            plan.start(*arrays)
            self._busy = plan

    def accumulate(
        self, op: str = "sum", *arrays: Any, width: Any = None, axes: Any = None
    ) -> None:
        """The reverse exchange: combine each ghost into the cell that it mirrors.

        `op` is "sum", "min", "max", "prod" or "replace". Ghosts are left unchanged, and those
        beyond a wall are not used. The order is fixed by the partition, so results repeat bit for
        bit, on any transport.
        """
        if width is None and axes is None and not (arrays or self._busy):
            return self._engine.exchange(self._engine.call(REVERSE, self._op_code(op)))
        self.start_accumulate(op, *arrays, width=width, axes=axes)
        self.wait()

    def start_accumulate(
        self, op: str = "sum", *arrays: Any, width: Any = None, axes: Any = None
    ) -> None:
        """Begin `accumulate`; `wait` ends it. Until then, leave boundary and ghosts alone."""
        code = self._op_code(op)
        if (plan := self._variant(arrays, width, axes)) is self:
            self._begin(REVERSE, code, arrays, watched=self._poisons)
        else:
            plan.start_accumulate(op, *arrays)
            self._busy = plan

    def adjoint(self, *arrays: Any, width: Any = None, axes: Any = None) -> None:
        """Apply in place the transpose of `exchange`, or of its linear part.

        Each ghost that an exchange fills is added to the cell that it comes from, by the boundary
        rules too, and becomes zero. The first use makes a plan, and so is collective.
        """
        self._op_code("sum")
        self._whole(self._variant(arrays, width, axes, transposed=True), arrays)

    def test(self) -> bool:
        """Whether `wait` would return at once. It never blocks; `wait` must still be called."""
        return self._busy.test() if self._busy else self._engine.test()

    def wait(self, timeout: float | None = None) -> None:
        """End the exchange in flight. `timeout` replaces the plan's own, for this call.

        After `Timeout` the exchange is still in flight, and `wait` can be called again.
        """
        if self._busy:
            try:
                self._busy.wait(timeout)
            finally:
                self._busy = self._busy if self._busy.inner.engine.in_flight else None
            return
        self._engine.wait(timeout)
        if self._stand_in:
            self._deliver(None)

    def wait_any(self, timeout: float | None = None) -> Index | int | None:
        """Wait for the next direction whose ghosts are complete, such as `(1, 0, 0)`.

        On a mesh it gives the rank that has sent them. After the last comes None, which ends the
        exchange as `wait` does; a `wait` may follow all the same.
        """
        if self._busy:
            return self._busy.wait_any(timeout)
        self._deliver(direction := super().wait_any(timeout))
        return direction

    @property
    def timings(self) -> Timings:
        """The time spent copying and waiting so far. Time in MPI counts as waiting."""
        parts = [super().timings, *(plan.timings for plan in self._variants.values())]
        return Timings(*map(sum, zip(*parts, strict=True)))

    def _op_code(self, op: str) -> int:
        if not isinstance(op, str) or op not in self._op_codes:
            self._op_codes[op] = op_code(op, {slot.dtype for slot in self._ghosts.slots})
        return self._op_codes[op]

    def _whole(self, plan: GhostPlan, arrays: Sequence[Any]) -> None:
        try:
            plan.exchange(*arrays)
        finally:  # after a time-out, `wait` must find it
            if plan is not self and plan.inner.engine.in_flight:
                self._busy = plan

    def _begin(self, route: int, op: int, given: Sequence[Any], *, watched: bool) -> None:
        self._require_open()
        self._engine.replay.require_rest()
        arrays = arrays_of(self._ghosts.slots, given)
        if len(given) > 1:
            refuse_repeats(arrays)
        backwards = self._transposed or route == REVERSE
        stand_in: Ferry | Poison | None = None
        if any(isinstance(array, DeviceArray) for array in arrays):
            stand_in = self._ferry
            arrays = self._ferry.fetch(arrays, backwards=backwards, walls=not route)
        elif watched:
            stand_in = Poison(self._pattern, self._ghosts.slots, arrays, backwards=backwards)
            arrays = stand_in.arrays
        call = self._engine.call(route, op, arrays if given or stand_in else None)
        if given and not (route or stand_in):
            self._remember(given, arrays, call)
        self._engine.start(call)
        self._stand_in = stand_in

    def _remember(self, given: Sequence[Any], arrays: list[Array], call: Call) -> None:
        """Let the next exchange of these fields, or of arrays like these, go straight to C."""
        if not all(isinstance(field, ActsAsArray) for field in given):
            self._like = self._engine.call(FORWARD, self._code, arrays, hold=False)
            return
        key, plan = _keys(given), weakref.ref(self)

        def forget(_: object) -> None:
            if self := plan():
                self._calls.pop(key, None)

        self._calls[key] = call.c, call, [weakref.ref(u.inner.arrays, forget) for u in given]

    def _deliver(self, direction: Index | int | None) -> None:
        if stand_in := self._stand_in:
            self._stand_in = None if direction is None else stand_in
            stand_in.deliver(direction)

    def _variant(
        self, arrays: Sequence[Any], width: Any, axes: Any, *, transposed: bool = False
    ) -> GhostPlan:
        """The plan for these choices, if an exchange can begin."""
        if self._busy:
            self._busy.inner.engine.replay.require_rest()
            self._busy = None
        if width is None and axes is None and not transposed:
            return self
        self._require_open()
        self._engine.replay.require_rest()
        spelling = repr((width, axes, transposed))
        if spelling not in self._spellings:
            widths = _narrower(self._ghosts.widest, width, axes)
            if widths == self._ghosts.widest and not transposed:
                return self
            if (widths, transposed) not in self._variants:
                arrays_of(self._ghosts.slots, arrays)  # a mistake concerns this rank alone
                self._variants[widths, transposed] = self._new_variant(widths, transposed)
            self._spellings[spelling] = self._variants[widths, transposed]
        return self._spellings[spelling]

    def _new_variant(self, widths: Widths, transposed: bool) -> GhostPlan:
        with self._context.together("Halo.adjoint" if transposed else "Halo.exchange") as facts:
            facts["the halo"], facts["width and axes"] = self.inner.number, widths
            pattern = self._ghosts.pattern(widths)
        plan = GhostPlan(self._context, self._ghosts, pattern, transposed=transposed)
        plan.inner.lifetime.end_with(self._lifetime)
        return plan

    def _free(self) -> None:
        self._ghosts = self.inner.spec = self._ghosts._replace(slots=[])
        self._calls.clear()
        self._busy = self._stand_in = None
        self._ferry = Ferry(self._pattern)


def _keys(fields: Sequence[Any]) -> object:
    """What stands for some fields in a table, without keeping them alive."""
    keys = tuple(field.inner.key if isinstance(field, ActsAsArray) else None for field in fields)
    return keys[0] if len(keys) == 1 else keys


def _narrower(widest: Widths, width: Any, axes: Any) -> Widths:
    """The widths that `width` and `axes` leave."""
    if not widest and (width is not None or axes is not None):
        raise Error("width and axes apply to grids, not meshes")
    ndim = len(widest)
    listed = range(ndim) if axes is None else axes if is_sequence(axes) else [axes]
    chosen = [whole_number(axis, "each entry of axes", None) for axis in listed]
    if any(not -ndim <= axis < ndim for axis in chosen):
        raise Error(f"axes must be among the grid's {ndim} axes, not {axes!r}")
    wanted = widest if width is None else ghost_widths(width, ndim, "width")
    kept = [wanted[a] if a in chosen or a - ndim in chosen else (0, 0) for a in range(ndim)]
    if max(map(max, kept), default=0) > max(map(max, widest), default=0):
        raise Error(f"width {width!r} is more than the halo, which is {widest}")
    return tuple((min(a[0], b[0]), min(a[1], b[1])) for a, b in zip(kept, widest, strict=True))
