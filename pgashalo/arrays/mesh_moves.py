"""The transfers that take fields from one mesh to another with the same ids."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from ..errors import Error
from ..runtime.context import Context
from ..transport.link import Round
from .directory import matched_rows
from .field_lists import check_fields
from .mesh import MeshField, row_transfers

WHAT = "Redistribution"


def _rows(fields: Sequence[Any]) -> list[str]:
    """What each field has for an id, if all are open fields of one mesh."""
    check_fields(fields, f"a {WHAT} between meshes", kind=MeshField)
    return [f"rows of shape {field.data.shape[1:]} and dtype {field.dtype}" for field in fields]


def mesh_round(
    context: Context, sources: Sequence[MeshField], targets: Sequence[MeshField], ghosts: bool
) -> Round:
    """Each target's row takes the source's row of the same id. Collective."""
    with context.together(WHAT):
        mine = {"sources": _rows(sources), "targets": _rows(targets)}
        for k, field in enumerate(targets):
            if field in sources or field in targets[:k]:
                raise Error(f"field {field.name!r} is a target, so it cannot be listed again")
    roots = context.maximum([context.rank if rows else -1 for rows in mine.values()], WHAT)
    if min(roots) < 0:
        raise Error("no rank has given both sides: comm must hold the ranks of both meshes")
    expected = context.comm.bcast(mine["sources"], roots[0])
    with context.together(WHAT):
        for what, rows in mine.items():
            if rows and rows != expected:
                raise Error(f"the {what} have {rows}, but rank {roots[0]}'s sources {expected}")
    held = wanted = np.empty(0, np.int64)
    if sources:
        held = sources[0].mesh.owned
    if targets:
        mesh = targets[0].mesh
        wanted = np.concatenate([mesh.owned, mesh.ghosts]) if ghosts else mesh.owned
    sides = zip(matched_rows(context, held, wanted, WHAT), (sources, targets), strict=True)
    sends, receives = (
        [t for field in fields for t in row_transfers(rows, field.data, field.inner.label)]
        for rows, fields in sides
    )
    return Round(sends, receives)
