"""Halo exchanges: the plan that fills some fields' ghosts, and its reverse."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..checks import is_sequence, one_of, seconds, whole_number
from ..datatypes import Array, op_code
from ..errors import Error
from ..geometry.box import Index
from ..geometry.stencil import GhostStencil, Patch
from ..plan.engine import Call
from ..plan.plan import Replayable
from ..runtime import context as contexts
from ..transport.choice import may_use_rounds, transport_name
from ..transport.link import Arrays, Round, Route, Transfer
from .field import Field, transfers
from .mesh import MeshField

REVERSE = 1


class Halo(Replayable):
    """The exchange of the ghosts of some fields of one grid or mesh. Collective.

    All the fields share one transfer for each neighbour. `transport` is "auto", "shm", "rma" or
    "p2p", and `timeout` the seconds after which a wait raises `Timeout`. On a grid:

    - `stencil="star"` fills the faces only, and leaves the edges and corners alone.
    - `schedule="planes"` goes axis by axis, with two neighbours in each round.
    - `components` maps the direction of some ghosts, such as `(1, 0, 0)`, to the components to
      fill there. Other directions are left alone.
    - `shifts` gives each component an offset. Its ghosts are just the cells that the block covers
      when moved by that offset, which is what streaming on a lattice reads or writes.
    """

    def __init__(
        self,
        *fields: Field | MeshField,
        stencil: str = "box",
        transport: str | None = None,
        timeout: float | None = None,
        schedule: str = "all",
        components: Mapping[Any, Sequence[int]] | None = None,
        shifts: Sequence[Sequence[int]] | None = None,
    ) -> None:
        context = _context_of(fields)
        with context.together("Halo") as facts:
            _check_fields(fields)
            self.fields = tuple(dict.fromkeys(fields))
            facts["the fields"] = [field.inner.number for field in self.fields]
            facts["transport"] = transport = transport_name(transport)
            facts["stencil"] = one_of(stencil, ("box", "star"), "stencil")
            facts["schedule"] = one_of(schedule, ("all", "planes"), "schedule")
            timeout = seconds(timeout)
            on_grid = [field for field in self.fields if isinstance(field, Field)]
            on_mesh = [field for field in self.fields if isinstance(field, MeshField)]
            if on_grid:
                stencils = [_stencil(f, stencil, schedule, components, shifts) for f in on_grid]
                facts["components"], facts["shifts"] = stencils[0].components, stencils[0].shifts
                if not may_use_rounds(context, transport):
                    stencils = [dataclasses.replace(each, planes=False) for each in stencils]
                own = [block.data for field in on_grid for block in field.blocks]
                arrays = Arrays(own, partial(_grid_routes, on_grid, stencils))
            elif (
                (stencil, schedule) != ("box", "all")
                or components is not None
                or shifts is not None
            ):
                raise Error("stencil, schedule, components and shifts apply to grids, not meshes")
            else:
                arrays = Arrays([field.data for field in on_mesh], partial(_mesh_routes, on_mesh))
            routes = arrays.routes_on(arrays.own)
        parents = (_domain(self.fields[0]), *self.fields)
        super().__init__(
            context, routes, *parents, transport=transport, timeout=timeout, arrays=arrays
        )
        self._op_codes: dict[str, int] = {}

    def accumulate(self, op: str = "sum") -> None:
        """The reverse exchange: combine each ghost into the cell that it mirrors.

        `op` is "sum", "min", "max", "prod" or "replace". Ghosts are left unchanged. The order is
        fixed by the partition, so results repeat bit for bit, on any transport.
        """
        self._engine.exchange(self._reverse(op))

    def start_accumulate(self, op: str = "sum") -> None:
        """Begin `accumulate`; `wait` ends it. Until then, leave boundary and ghosts alone."""
        self._engine.start(self._reverse(op))

    def _reverse(self, op: str) -> Call:
        if not isinstance(op, str) or op not in self._op_codes:
            self._op_codes[op] = op_code(op, {field.dtype for field in self.fields})
        return self._engine.call(REVERSE, self._op_codes[op])


def _domain(field: Field | MeshField) -> Any:
    return field.grid if isinstance(field, Field) else field.mesh


def _context_of(fields: Sequence[Any]) -> contexts.Context:
    """The context in which to set up a halo, or to tell the other ranks why not."""
    for field in fields:
        if isinstance(field, Field | MeshField) and not _domain(field).closed:
            return field.inner.context
    # With no field to go by, the others can only be found if there is one place to look.
    if len(contexts.live) != 1 or any(isinstance(field, Field | MeshField) for field in fields):
        _check_fields(fields)
    return contexts.live[0]


def _check_fields(fields: Sequence[Any]) -> None:
    if not fields:
        raise Error("Halo needs at least one field")
    for field in fields:
        if not isinstance(field, Field | MeshField):
            kind = type(field).__name__
            raise Error(f"Halo takes fields from .field() or .wrap() of a grid or mesh, not {kind}")
        if field.closed:
            raise Error(f"field {field.name!r} is closed")
        if _domain(field) is not _domain(fields[0]):
            raise Error(f"fields {fields[0].name!r} and {field.name!r} are not of one grid or mesh")


def _offset(value: Any, ndim: int, what: str) -> Index:
    entries = value if is_sequence(value) else (value,)
    if len(entries) != ndim:
        raise Error(f"{what} must have {ndim} entries, not {value!r}")
    return tuple(whole_number(entry, f"each entry of {what}", None) for entry in entries)


def _subsets(field: Field, components: Any) -> dict[Index, list[int]]:
    if not isinstance(components, Mapping):
        raise Error("components must map directions, such as (1, 0, 0), to lists of components")
    subsets = {}
    for key, chosen in components.items():
        direction = _offset(key, len(field.halo), "a direction in components")
        indices = sorted({whole_number(k, "each component") for k in chosen})
        if max(map(abs, direction)) > 1:
            raise Error(f"a direction in components is made of -1, 0 and 1, not {key!r}")
        if indices and not (isinstance(field.components, int) and indices[-1] < field.components):
            raise Error(f"field {field.name!r} has no component {indices[-1]}")
        subsets[direction] = indices
    return dict(sorted(subsets.items()))


def _shifts(field: Field, shifts: Any) -> list[Index]:
    offsets = [_offset(shift, len(field.halo), "each shift") for shift in shifts]
    if len(offsets) != field.components:
        raise Error(
            f"there are {len(offsets)} shifts, but field {field.name!r} has "
            f"{field.components or 'no'} components"
        )
    if any(field.staggered):
        raise Error(f"shifts do not apply to the staggered field {field.name!r}")
    for offset in offsets:
        if any(not -low <= c <= high for c, (low, high) in zip(offset, field.halo, strict=True)):
            raise Error(
                f"shift {offset} reaches beyond the halo {field.halo} of field {field.name!r}"
            )
    return offsets


def _stencil(
    field: Field, stencil: str, schedule: str, components: Any, shifts: Any
) -> GhostStencil:
    grid, planes = field.grid, schedule == "planes"
    if (components is not None) + (shifts is not None) + planes > 1:
        raise Error("components, shifts and schedule='planes' exclude each other")
    if planes and grid.procs is None:
        raise Error("schedule='planes' needs a Cartesian partition")
    return GhostStencil(
        grid.partition,
        grid.periodic,
        field.halo,
        field.staggered,
        star=stencil == "star",
        planes=planes,
        components=None if components is None else _subsets(field, components),
        shifts=None if shifts is None else _shifts(field, shifts),
    )


def _mesh_routes(fields: Sequence[MeshField], arrays: Sequence[Array]) -> list[Route]:
    update = fields[0].mesh.inner.update([f"field {field.name!r}" for field in fields], arrays)
    return [[update], [_reverse(update, overlapping=True)]]


def _grid_routes(
    fields: Sequence[Field], stencils: Sequence[GhostStencil], arrays: Sequence[Array]
) -> list[Route]:
    update = _rounds(fields, stencils, arrays)
    # Sent back plane by plane, sums would pass through the ghosts, which must stay unchanged.
    (at_once,) = (
        _rounds(
            fields, [dataclasses.replace(stencil, planes=False) for stencil in stencils], arrays
        )
        if stencils[0].planes
        else update
    )
    # Shifted blocks tile the grid as the blocks do, so no two of their ghosts mirror one cell.
    return [update, [_reverse(at_once, overlapping=stencils[0].shifts is None)]]


def _reverse(update: Round, *, overlapping: bool) -> Round:
    return Round(update.receives, update.sends, reduces=True, ordered=overlapping)


def _rounds(
    fields: Sequence[Field], stencils: Sequence[GhostStencil], arrays: Sequence[Array]
) -> list[Round]:
    grid = fields[0].grid
    count = len(grid.shape) if stencils[0].planes else 1
    sends: list[list[Transfer]] = [[] for _ in range(count)]
    receives: list[list[Transfer]] = [[] for _ in range(count)]
    owner, numbers = grid.partition.owner, itertools.count()
    known: dict[Any, tuple[list[Patch], list[Patch]]] = {}
    for field, stencil in zip(fields, stencils, strict=True):
        key = (field.halo, field.staggered)
        outgoing, incoming = known[key] = known.get(key) or stencil.patches(grid.inner.context.rank)
        number = {block.index: next(numbers) for block in field.blocks}
        index, label = field.inner.layout.index, field.inner.label
        for p in outgoing:
            k, towards = number[p.source_block], tuple(-side for side in p.direction)
            view = arrays[k][index(p.source, p.components)]
            sends[p.round] += transfers(owner(p.ghost_block), view, label, towards, k)
        for p in incoming:
            k = number[p.ghost_block]
            view = arrays[k][index(p.ghost, p.components)]
            receives[p.round] += transfers(owner(p.source_block), view, label, p.direction, k)
    return [Round(*lists) for lists in zip(sends, receives, strict=True)]
