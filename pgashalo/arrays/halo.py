"""Halo exchanges: the plan that fills some fields' ghosts."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ..checks import seconds
from ..errors import Error
from ..geometry.box import Widths
from ..transport.choice import may_use_rounds, transport_name
from .arguments import Slot
from .field import Field
from .field_lists import check_some_fields, context_of, domain_of
from .ghost_plan import GhostPlan, HaloSpec
from .grid_pattern import GridGhosts, HaloOptions, Member
from .mesh import MeshField, MeshInner
from .pattern import Pattern, Portion


class Halo(GhostPlan):
    """The exchange of the ghosts of some fields of one grid or mesh. Collective.

    All the fields share one transfer for each neighbour. `transport` is "auto", "shm", "rma" or
    "p2p", and `timeout` the seconds after which a wait raises `Timeout`. On a grid:

    - `boundary` fills the ghosts beyond the walls. It is a rule, one for each axis, or
      `(low, high)` pairs; or a dict of those by field. A rule is None, "edge", "symmetric",
      "reflect", "given", or a `Constant`, `Dirichlet` or `Neumann`.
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
        boundary: Any = None,
        stencil: str = "box",
        transport: str | None = None,
        timeout: float | None = None,
        schedule: str = "all",
        components: Mapping[Any, Sequence[int]] | None = None,
        shifts: Sequence[Sequence[int]] | None = None,
    ) -> None:
        context = context_of(fields, "Halo")
        with context.together("Halo") as facts:
            check_some_fields(fields, "Halo")
            self.fields = tuple(dict.fromkeys(fields))
            facts["the fields"] = [field.inner.number for field in self.fields]
            facts["transport"] = transport = transport_name(transport)
            slots = [_slot(field) for field in self.fields]
            first = self.fields[0]
            options = HaloOptions(
                stencil, schedule, components, shifts, may_use_rounds(context, transport)
            )
            if isinstance(first, Field):
                division, rules = first.grid.inner.division, _by_field(boundary, self.fields)
                members = [
                    Member(division, field.inner.layout, field.inner.label, rules.get(field))
                    for field in self.fields
                    if isinstance(field, Field)
                ]
                on_grid = GridGhosts(division, members, options)
                facts.update(on_grid.facts())
                ghosts = HaloSpec(
                    slots, on_grid.widest, on_grid.pattern, transport, seconds(timeout)
                )
            elif (stencil, schedule) != ("box", "all") or any(
                option is not None for option in (boundary, components, shifts)
            ):
                raise Error(
                    "boundary, stencil, schedule, components and shifts apply to grids, not meshes"
                )
            else:
                on_mesh = partial(
                    _mesh_pattern,
                    first.mesh.inner,
                    len(first.interior),
                    [slot.label for slot in slots],
                )
                ghosts = HaloSpec(slots, (), on_mesh, transport, seconds(timeout))
            pattern = ghosts.pattern(ghosts.widest)
        super().__init__(context, ghosts, pattern, domain_of(first), *self.fields)


def _slot(field: Field | MeshField) -> Slot:
    boxes = field.grid.inner.division.boxes.values() if isinstance(field, Field) else ()
    inner = field.inner
    return Slot(inner.label, list(inner.arrays), inner.layout, [box.lo for box in boxes])


def _by_field(boundary: Any, fields: Sequence[Any]) -> Mapping[Any, Any]:
    if not isinstance(boundary, Mapping):
        return dict.fromkeys(fields, boundary)
    for key in boundary.keys() - fields:
        raise Error(f"boundary names {key!r}, which is not one of the halo's fields")
    return boundary


def _mesh_pattern(mesh: MeshInner, owned: int, labels: list[str], _: Widths) -> Pattern:
    """The rows of each neighbour, by rising rank."""
    sends, receives = (
        [Portion(k, rows, rank) for rank, rows in side.items() for k in range(len(labels))]
        for side in (mesh.owned_rows, mesh.ghost_rows)
    )
    blank = [Portion(k, (slice(owned, None),), 0) for k in range(len(labels)) if receives]
    return Pattern(labels, sends, receives, blank=blank)
