"""The checks of arguments that several rooms share."""

from __future__ import annotations

import operator
from collections.abc import Iterable
from typing import Any

import numpy as np

from .errors import Error


def whole_number(value: Any, what: str, least: int | None = 0) -> int:
    """`value` as an int, if it is an integer no smaller than `least`."""
    try:
        number = None if isinstance(value, bool) else operator.index(value)
    except TypeError:
        number = None
    if number is None or (least is not None and number < least):
        bound = "" if least is None else f" of at least {least}"
        raise Error(f"{what} must be an integer{bound}, not {value!r}")
    return number


def is_sequence(value: Any) -> bool:
    """Whether `value` holds several values, as a tuple, list, range or array does."""
    return isinstance(value, tuple | list | range) or np.ndim(value) > 0


def per_axis(value: Any, ndim: int, what: str) -> tuple[Any, ...]:
    """One value for each axis, from as many or from one for all."""
    if not is_sequence(value):
        return (value,) * ndim
    if len(value) != ndim:
        raise Error(f"{what} must have one entry for each of the {ndim} axes, not {value!r}")
    return tuple(value)


def flags_per_axis(value: Any, ndim: int, what: str) -> tuple[bool, ...]:
    """One truth value for each axis. Strings and the like are refused, since "no" is true."""
    flags = per_axis(value, ndim, what)
    if not all(isinstance(f, int | np.bool_ | np.integer) and f in (0, 1) for f in flags):
        raise Error(f"{what} must be True or False, or one of them for each axis, not {value!r}")
    return tuple(bool(flag) for flag in flags)


def one_of(value: Any, choices: Iterable[str], what: str) -> str:
    """`value`, if it is among `choices`."""
    if not isinstance(value, str) or value not in choices:
        raise Error(f"{what} must be one of {', '.join(map(repr, choices))}, not {value!r}")
    return value


def seconds(value: Any, what: str = "timeout") -> float | None:
    """A span of time, or None for no limit."""
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, int | float | np.number) or not value >= 0:
        raise Error(f"{what} must be None or a number of seconds, not {value!r}")
    return float(value)
