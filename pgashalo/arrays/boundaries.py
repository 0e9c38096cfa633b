"""Boundary rules as users give them, and their values as C reads them."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._native import ffi, lib
from ..datatypes import Array, type_code
from ..errors import Error
from ..geometry.box import Index
from ..geometry.layout import FieldLayout
from ..geometry.walls import Kinds
from .arraylike import NUMBERS

NAMED = ("edge", "symmetric", "reflect", "given")


class Rule:
    """A rule with a value: a number, or an array over the wall's face and the components.

    The array has the field's global shape without the wall's axis, or broadcasts to that. It is
    read at each exchange, so it may be changed in place between them.
    """

    def __init__(self, value: Any = 0) -> None:
        try:
            array = np.asarray(value)
        except (ValueError, TypeError, RuntimeError) as error:  # as from one with a gradient
            raise Error(f"{type(self).__name__} takes a number or an array: {error}") from None
        if array.dtype.kind not in "biufc" or not array.dtype.isnative:
            raise Error(f"{type(self).__name__} takes a number or an array of them, not {value!r}")
        # Equal rules let a call be recognised. An array may change, so it counts by identity.
        is_number = isinstance(value, NUMBERS)
        self.value: Any = value if is_number else array
        self._key = (type(self), (type(value), value) if is_number else id(array))

    def __repr__(self) -> str:
        value = f"<array {self.value.shape}>" if np.ndim(self.value) else self.value
        return f"{type(self).__name__}({value})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Rule) and self._key == other._key

    def __hash__(self) -> int:
        return hash(self._key)


class Constant(Rule):
    """The boundary rule that sets the ghosts beyond a wall to `value`."""


class Dirichlet(Rule):
    """The boundary rule for `value` on the wall: a ghost is twice that, minus its mirror image."""


class Neumann(Rule):
    """The boundary rule for the outward slope `value`, by cell.

    A ghost is its mirror image, plus `value` times the cells between the two.
    """


class Boundary(NamedTuple):
    """The rules of all walls. Ranks must agree on the `kinds`; `rules` has those with values."""

    kinds: Kinds
    rules: dict[tuple[int, int], Rule]  # by axis and side

    @classmethod
    def parse(cls, boundary: Any, periodic: tuple[bool, ...]) -> Boundary:
        """From a rule, one for each axis, or `(low, high)` pairs."""
        ndim = len(periodic)
        if not isinstance(boundary, tuple | list) or (ndim == 1 and len(boundary) == 2):
            boundary = [boundary] * ndim
        if len(boundary) != ndim:
            raise Error(f"boundary must have an entry for each of {ndim} axes, not {boundary!r}")
        kinds = []
        rules: dict[tuple[int, int], Rule] = {}
        for axis, entry in enumerate(boundary):
            pair = entry if isinstance(entry, tuple | list) else (entry, entry)
            if len(pair) != 2:
                raise Error(f"an entry of boundary is a rule or a (low, high) pair, not {entry!r}")
            low, high = map(_kind_of, pair)
            kinds.append((None, None) if periodic[axis] else (low, high))
            if not periodic[axis]:
                rules |= {(axis, side): r for side, r in enumerate(pair) if isinstance(r, Rule)}
        return cls(tuple(kinds), rules)


def _kind_of(rule: Any) -> str | None:
    if isinstance(rule, Rule):
        return next(
            c for c in (Constant, Dirichlet, Neumann) if isinstance(rule, c)
        ).__name__.lower()
    if rule is None or (isinstance(rule, str) and rule in NAMED):
        return rule
    raise Error(
        f"a boundary rule is None, {', '.join(map(repr, NAMED))}, or a Constant, Dirichlet or "
        f"Neumann, not {rule!r}. Periodic axes are set on the Grid"
    )


class WallValues:
    """Where C finds the values of one field's walls. They can be replaced without a new plan."""

    def __init__(self, layout: FieldLayout, cells: Index, boundary: Boundary, label: str) -> None:
        self._layout, self._label = layout, label
        self._shape = layout.array_shape(cells, ghosts=False)
        self.c = {wall: ffi.new("ph_value *") for wall in boundary.rules}
        self._held: list[Array] = []
        self.bind(boundary)

    def bind(self, boundary: Boundary) -> None:
        """Read from now on the values of `boundary`, which has the same kinds."""
        faces = {wall: self._face(wall[0], rule) for wall, rule in boundary.rules.items()}
        self._held = list(faces.values())
        for wall, face in faces.items():
            value = self.c[wall]
            value.address = ffi.cast("char *", face.ctypes.data)
            value.type = type_code(face.dtype)
            value.stride = face.strides if face.ndim else [0] * len(self._shape)

    def _face(self, axis: int, rule: Rule) -> Array:
        """The rule's value, as one number or with the axes of the field's arrays."""
        dtype, value = self._layout.dtype, np.asarray(rule.value)
        if type_code(dtype) == lib.PH_OPAQUE or (dtype.kind == "b" and type(rule) is not Constant):
            raise Error(f"{rule} is not defined for {self._label}, of dtype {self._layout.dtype}")
        if not _fits(value, dtype):
            raise Error(f"{self._label}, of dtype {self._layout.dtype}, cannot hold {rule}")
        if not value.ndim:
            return value if value is rule.value else value.astype(dtype)
        position = self._layout.grid_axes[axis]
        shape = self._shape[:position] + self._shape[position + 1 :]
        if value.ndim == len(self._shape) and value.shape[position] == 1:
            value = value.squeeze(position)
        try:
            face = np.broadcast_to(value, shape)
        except ValueError:
            raise Error(
                f"the value of {rule} does not fit the wall across axis {axis} of {self._label}, "
                f"whose global face has shape {shape}"
            ) from None
        return np.broadcast_to(np.expand_dims(face, position), self._shape)


def _fits(value: Array, dtype: np.dtype[Any]) -> bool:
    """Whether `value` becomes `dtype` by mere rounding. For whole numbers, without even that."""
    if dtype.kind not in "biu":
        return dtype.kind == "c" or value.dtype.kind != "c"
    with np.errstate(invalid="ignore"):
        return value.dtype.kind != "c" and bool((value.astype(dtype) == value).all())
