"""What makes a field, of a grid or of a mesh, act like this rank's array of owned points."""

from __future__ import annotations

import dataclasses
import functools
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from ..checks import whole_number
from ..datatypes import Array
from ..errors import Error
from ..geometry.layout import FieldLayout
from ..runtime.collectives import combined
from ..runtime.resource import Inner, Resource

# NumPy would give each rank another answer from these, which looks right on one rank.
REDUCTIONS = frozenset(
    """all amax amin any argmax argmin average bincount corrcoef count_nonzero cov cumprod cumsum
    cumulative_prod cumulative_sum dot einsum histogram histogram2d histogramdd inner matrix_norm
    max mean median min norm percentile prod ptp quantile std sum tensordot trace trapezoid trapz
    unique var vdot vecdot vector_norm""".split()  # noqa: SIM905
)
NUMBERS = (int, float, complex, np.generic)


def _unwrapped(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_unwrapped, value))
    return value.interior if isinstance(value, ActsAsArray) else value


def _refusal(name: str) -> Error:
    return Error(
        f"numpy.{name} would see only this rank's part of the field. Pass u.interior if that is "
        "meant; u.sum(), u.min(), u.max(), u.dot(v) and u.norm() cover all ranks"
    )


def _wide(*views: Array) -> np.dtype[Any]:
    """The type in which sums are formed: at least 64 bits, so that long ones keep their digits."""
    dtype = np.result_type(*views)
    return np.result_type(dtype, {"b": "i8", "i": "i8", "u": "u8"}.get(dtype.kind, "f8"))


def _dot(a: Array, b: Array, dtype: Any) -> Any:
    """`numpy.vdot`, without its copies of strided views."""
    axes = list(range(a.ndim))
    return np.einsum(a.conj() if a.dtype.kind == "c" else a, axes, b, axes, [], dtype=dtype)


def _operators(ufunc: np.ufunc) -> tuple[Callable[..., Any], ...]:
    """An operator's three methods: plain, reflected and in place."""
    return (
        lambda self, other: ufunc(self, other),
        lambda self, other: ufunc(other, self),
        lambda self, other: ufunc(self, other, out=(self,)),
    )


class Held(list[Array]):
    """A field's arrays. The list goes when the field does, and a weak reference can tell."""


@dataclasses.dataclass
class ArraysInner(Inner):
    """A field's name in messages, its array for each of this rank's blocks, and any layout."""

    label: str
    arrays: Held
    layout: FieldLayout | None
    key: object = dataclasses.field(default_factory=object, kw_only=True)  # for tables of fields


class ActsAsArray(Resource):
    """To NumPy, and in arithmetic, this is its `interior`. Two fields are equal by identity."""

    inner: ArraysInner

    @property
    @abstractmethod
    def dtype(self) -> np.dtype[Any]:
        """The type of the elements."""

    @property
    @abstractmethod
    def interior(self) -> Array:
        """This rank's points, without the ghosts."""

    @abstractmethod
    def copy(self, *, name: str | None = None) -> ActsAsArray:
        """A new field with the same values. Collective."""

    @abstractmethod
    def _owned_views(self, other: Any) -> list[Array]:
        """This rank's share of the points of `other`, if it is a field with the same points."""

    def _agree_on_root(self, facts: dict[str, Any], root: int) -> int:
        facts["the field"] = self.inner.number
        facts["root"] = root = whole_number(root, "root")
        if root >= self._context.size:
            raise Error(f"root is {root}, but the communicator has {self._context.size} ranks")
        return root

    def _reduce(self, what: str, part: Callable[..., Any], join: np.ufunc, *others: Any) -> Any:
        """`part` of each view, joined in an order that the partition fixes."""
        self._require_open()
        with self._context.together(f"{self.inner.kind}.{what}") as facts:
            views = [self._owned_views(field) for field in (self, *others)]
            facts["the fields"] = [field.inner.number for field in (self, *others)]
            if self.dtype.kind not in "biufc":
                raise Error(f"{what} is not defined for dtype {self.dtype}")
            mine = [part(*alike) for alike in zip(*views, strict=True) if alike[0].size]

        def joined(a: list[Any], b: list[Any]) -> list[Any]:
            return [functools.reduce(join, a + b)] if a or b else []

        if result := combined(self._context.comm, joined(mine, []), joined):
            return result[0]
        if join.identity is None:
            raise Error(f"a field without points has no {what}")
        return part(*(np.zeros(0, field.dtype) for field in (self, *others)))

    def sum(self) -> Any:
        """The sum over all ranks' owned points, each once, and all components. Collective.

        As with `min`, `max`, `dot` and `norm`, every rank gets the same bits.
        """
        return self._reduce("sum", lambda a: a.sum(dtype=_wide(a)), np.add)

    def min(self) -> Any:
        """The smallest owned value on any rank, or NaN if there is one. Collective."""
        return self._reduce("min", np.min, np.minimum)

    def max(self) -> Any:
        """The largest owned value on any rank, or NaN if there is one. Collective."""
        return self._reduce("max", np.max, np.maximum)

    def dot(self, other: Self) -> Any:
        """The sum of this field's conjugate times `other`, as in `numpy.vdot`. Collective."""
        return self._reduce("dot", lambda a, b: _dot(a, b, _wide(a, b)), np.add, other)

    def norm(self) -> Any:
        """The square root of the sum of the owned values' squared sizes. Collective."""
        wide = np.result_type(self.dtype, np.float64) if self.dtype.kind in "biufc" else None
        return np.sqrt(self._reduce("norm", lambda a: _dot(a, a, wide), np.add).real)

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
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators(np.floor_divide)
    __mod__, __rmod__, __imod__ = _operators(np.remainder)
    __lt__, __le__, __gt__, __ge__ = (
        _operators(ufunc)[0] for ufunc in (np.less, np.less_equal, np.greater, np.greater_equal)
    )
    __hash__ = Resource.__hash__

    def __eq__(self, other: object) -> Any:
        return np.equal(self, other) if isinstance(other, NUMBERS) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return np.not_equal(self, other) if isinstance(other, NUMBERS) else NotImplemented

    def __copy__(self) -> ActsAsArray:
        return self.copy()

    def __deepcopy__(self, memo: object) -> ActsAsArray:
        return self.copy()

    def __pos__(self) -> Array:
        return +self.interior

    def __neg__(self) -> Array:
        return -self.interior

    def __abs__(self) -> Array:
        return np.abs(self.interior)
