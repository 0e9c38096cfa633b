"""What makes a field, of a grid or of a mesh, act like this rank's array of owned points."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from ..datatypes import Array
from ..errors import Error
from ..runtime.resource import Resource

# NumPy would give each rank another answer from these, which looks right on one rank.
REDUCTIONS = frozenset(
    """all amax amin any argmax argmin average bincount corrcoef count_nonzero cov cumprod cumsum
    cumulative_prod cumulative_sum dot einsum histogram histogram2d histogramdd inner matrix_norm
    max mean median min norm percentile prod ptp quantile std sum tensordot trace trapezoid trapz
    unique var vdot vecdot vector_norm""".split()  # noqa: SIM905
)


def _unwrapped(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unwrapped, value))
    return value.interior if isinstance(value, ActsAsArray) else value


def _refusal(name: str) -> Error:
    return Error(
        f"numpy.{name} would see only this rank's part of the field. Pass u.interior if that is "
        "meant; u.sum(), u.min(), u.max(), u.dot(v) and u.norm() cover all ranks"
    )


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """An operator's three methods: plain, reflected and in place."""
    return (
        lambda self, other: ufunc(self, other),
        lambda self, other: ufunc(other, self),
        lambda self, other: ufunc(self, other, out=(self,)),
    )


class ActsAsArray(Resource):
    """To NumPy, and in arithmetic, this is its `interior`. Comparing two is by identity."""

    @property
    @abstractmethod
    def interior(self) -> Array:
        """This rank's points, without the ghosts."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        view = self.interior
        if copy is False and dtype is not None and np.dtype(dtype) != view.dtype:
            raise ValueError(f"a field of {view.dtype} cannot become {dtype} without a copy")
        return np.array(view, dtype) if copy else np.asarray(view, dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method in ("reduce", "reduceat", "accumulate"):
            raise _refusal(f"{ufunc.__name__}.{method}")
        if ufunc.__name__ in REDUCTIONS:
            raise _refusal(ufunc.__name__)
        plain = {key: _unwrapped(value) for key, value in options.items()}
        result = getattr(ufunc, method)(*_unwrapped(inputs), **plain)
        return options["out"][0] if len(options.get("out", ())) == 1 else result

    def __array_function__(
        self, function: Callable[..., Any], types: Any, inputs: Any, options: dict[str, Any]
    ) -> Any:
        if function.__name__.removeprefix("nan") in REDUCTIONS:
            raise _refusal(function.__name__)
        return function(*_unwrapped(inputs), **{k: _unwrapped(v) for k, v in options.items()})

    __add__, __radd__, __iadd__ = _operators(np.add)
    __sub__, __rsub__, __isub__ = _operators(np.subtract)
    __mul__, __rmul__, __imul__ = _operators(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _operators(np.true_divide)
    __pow__, __rpow__, __ipow__ = _operators(np.power)

    def __neg__(self) -> Array:
        return -self.interior

    def __abs__(self) -> Array:
        return np.abs(self.interior)
