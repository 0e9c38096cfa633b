"""A grid field as files hold it: each point once, in C order, with the components last."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from ..arrays.field import Block, Field
from ..arrays.mesh import MeshField
from ..datatypes import Array
from ..errors import Error
from ..geometry.box import Box, Widths
from ..geometry.holdings import Holdings


def check_names(fields: Sequence[Field | MeshField], what: str) -> list[str]:
    """The fields' names, if they differ."""
    names = [field.name for field in fields]
    if len(set(names)) < len(names):
        raise Error(f"the fields of {what} need different names, not {names}")
    return names


def component_shape(field: Field) -> tuple[int, ...]:
    """The lengths of the component axes."""
    return field.inner.layout.component_shape


def points(field: Field, block: Block, box: Box) -> Array:
    """A view of some of a block's points, with any components last."""
    view = block.data[field.inner.layout.index(box.within(block.box.lo))]
    return field.inner.layout.components_last(view)


def holdings_of(field: Field, beyond: Widths) -> Holdings:
    """Which block answers for each point, those `beyond` the walls included."""
    return Holdings(field.grid.partition, field.grid.periodic, field.staggered, beyond)


def owned(field: Field, beyond: Widths) -> Iterator[tuple[Block, Box]]:
    """This rank's points. Where blocks overlap the last one counts, as in `gather`."""
    holdings = holdings_of(field, beyond)
    for block in field.blocks:
        for box in holdings.unique(block.index, holdings.held(block.index), lambda k: -k):
            yield block, box
