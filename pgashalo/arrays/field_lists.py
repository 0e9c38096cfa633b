"""Checks the fields that a collective call is given, in such a way that all ranks raise."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ..errors import Error
from ..runtime import context as contexts
from .field import Field
from .mesh import MeshField

DOMAINS: dict[type | None, str] = {Field: "a Grid", MeshField: "a Mesh"}


def domain_of(field: Field | MeshField) -> Any:
    """A field's grid or mesh."""
    return field.grid if isinstance(field, Field) else field.mesh


def check_fields(
    fields: Sequence[Any], what: str, *, kind: type | None = None, one_domain: bool = True
) -> None:
    """Refuse anything but open fields, of one grid or mesh or else just of one communicator."""
    for field in fields:
        if not isinstance(field, kind or Field | MeshField):
            domains = DOMAINS.get(kind) or " or ".join(DOMAINS.values())
            raise Error(
                f"{what} takes fields from .field() or .wrap() of {domains}, "
                f"not {type(field).__name__}"
            )
    for field in fields:
        pair = f"fields {fields[0].name!r} and {field.name!r}"
        if field.closed:
            raise Error(f"field {field.name!r} is closed")
        if one_domain and domain_of(field) is not domain_of(fields[0]):
            raise Error(f"{pair} are not of one grid or mesh")
        if field.inner.context is not fields[0].inner.context:
            raise Error(f"{pair} are of different ranks")


def context_of(fields: Sequence[Any], what: str) -> contexts.Context:
    """The context in which all ranks are to call `check_fields`, for at least one field."""
    true = [field for field in fields if isinstance(field, Field | MeshField)]
    for field in true:
        if not domain_of(field).closed:
            return field.inner.context
    # With no field to go by, the others can only be found if there is one place to look.
    if true or len(contexts.live) != 1:
        check_some_fields(fields, what)
    return contexts.live[0]


def check_some_fields(fields: Sequence[Any], what: str, *, one_domain: bool = True) -> None:
    """`check_fields`, for a call that needs at least one."""
    if not fields:
        raise Error(f"{what} needs at least one field")
    check_fields(fields, what, one_domain=one_domain)
