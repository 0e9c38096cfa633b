"""A halo's exchange as a PyTorch operator, for autograd and `torch.compile`.

As with JAX, each exchange gives out a ticket, which its derivatives take.
"""

from __future__ import annotations

import itertools
import math
import weakref
from collections.abc import Sequence
from typing import Any

from .._native import ffi, lib
from ..arrays.halo import Halo
from ..datatypes import op_code
from ..errors import Error
from . import needing
from .stamped import ADJOINT, FORWARD, LINEAR, Form, Library, checked, flattened, regrouped

with needing("PyTorch", "torch"):
    import torch
    from torch import Tensor
    from torch._library.effects import EffectType  # it has no public name

__all__ = ["exchange"]

_library = Library("torch")
_numbers: weakref.WeakKeyDictionary[Halo, int] = weakref.WeakKeyDictionary()
_halos: weakref.WeakValueDictionary[int, Halo] = weakref.WeakValueDictionary()
_unused = itertools.count()


def _number_of(halo: Halo) -> int:
    """What stands for a halo in an operator's arguments."""
    if checked(halo) not in _numbers:
        _halos[number := next(_unused)] = halo
        _numbers[halo] = number
    return _numbers[halo]


_number_of = torch.compiler.assume_constant_result(_number_of)


def exchange(halo: Halo, *arrays: Any) -> Any:
    """New tensors like `arrays`, with their ghosts filled as by `halo.exchange`. Collective.

    It takes a tensor for each of the halo's fields, or a list of them on a rank with several
    blocks, and gives back the same, in a tuple if there are several. All ranks must make and
    differentiate the same exchanges in the same order.
    """
    flat = [x for given in arrays for x in (given if isinstance(given, list | tuple) else [given])]
    for array in flat:
        if not isinstance(array, Tensor):
            raise Error(f"exchange takes tensors with their ghosts, not {type(array).__name__}")
    origin = torch.zeros((), dtype=torch.int32, device="cpu")
    return regrouped(arrays, _apply(_number_of(halo), FORWARD, 0, origin, flat)[1:])


def _apply(halo: int, kind: int, batch_axes: int, ticket: Tensor, arrays: Sequence[Tensor]) -> Any:
    """An operator has no forward derivative, and the compiler takes no function that has one."""
    if torch.compiler.is_compiling():
        return _operator(halo, kind, batch_axes, [ticket, *arrays])
    return Differentiable.apply(halo, kind, batch_axes, ticket, *arrays)


def _run(halo: int, kind: int, batch_axes: int, tensors: list[Tensor]) -> list[Tensor]:
    """`tensors` and the results are the ticket, and then the arrays."""

    def form(array: Tensor) -> Form:
        return tuple(array.shape[batch_axes:]), str(array.dtype).removeprefix("torch.")

    if (owner := _halos.get(halo)) is None:
        raise Error("this exchange's Halo has been dropped: keep it until the gradient is known")
    slots, rest = owner.inner.spec.slots, iter(tensors[1:])
    counted = len(tensors) - 1 == sum(len(slot.arrays) for slot in slots)
    given = [[next(rest) for _ in slot.arrays] for slot in slots] if counted else tensors[1:]
    flattened(owner, given, form)
    plan = _library.plan(owner)
    if kind == ADJOINT:
        op_code("sum", plan.dtypes)
    copies = [torch.empty(x.shape, dtype=x.dtype, device="cpu").copy_(x) for x in tensors]
    ticket, *data = (ffi.cast("void *", x.data_ptr()) for x in copies)
    batch, sizes = math.prod(copies[1].shape[:batch_axes]), [x.nbytes for x in copies[1:]]
    plan.failure = None
    if message := lib.ph_exchange_stamped(plan.key, kind, batch, ticket, len(data), data, sizes):
        raise plan.failure or Error(ffi.string(message).decode(errors="replace"))
    return [copy.to(x.device) for copy, x in zip(copies, tensors, strict=True)]


def _shapes(halo: int, kind: int, batch_axes: int, tensors: list[Tensor]) -> list[Tensor]:
    return [x.new_empty(x.shape) for x in tensors]


def _remember(ctx: Any, inputs: Any, output: Any) -> None:
    ctx.number, ctx.kind, ctx.batch_axes = inputs[:3]
    ctx.halo = _halos.get(ctx.number)  # which must last until the gradient is known
    ctx.forms = [(x.shape, x.dtype, x.device) for x in output[1:]]
    ctx.save_for_backward(output[0])


def _derived(ctx: Any, kind: int, arrays: Sequence[Tensor | None]) -> list[Tensor | None]:
    """An exchange of tangents or gradients. Zeros take part too: a neighbour's need not be zero."""
    dense = [
        torch.zeros(shape, dtype=dtype, device=device) if x is None else x.to(dtype)
        for x, (shape, dtype, device) in zip(arrays, ctx.forms, strict=True)
    ]
    _, *results = _apply(ctx.number, kind, ctx.batch_axes, ctx.saved_tensors[0], dense)
    return [None, *(x if x.is_floating_point() or x.is_complex() else None for x in results)]


def _gradients(ctx: Any, gradients: Sequence[Tensor | None]) -> list[Tensor | None]:
    return _derived(ctx, LINEAR if ctx.kind == ADJOINT else ADJOINT, gradients[1:])


_operator = torch.library.custom_op("pgashalo::exchange", _run, mutates_args=())
_operator.register_fake(_shapes)
_operator.register_effect(EffectType.ORDERED)
_operator.register_autograd(
    lambda ctx, gradients: (None, None, None, _gradients(ctx, gradients)), setup_context=_remember
)


class Differentiable(torch.autograd.Function):
    """The operator, with all that `torch.func` needs."""

    @staticmethod
    def forward(halo: int, kind: int, batch_axes: int, *tensors: Tensor) -> Any:
        return tuple(_operator(halo, kind, batch_axes, list(tensors)))

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        _remember(ctx, inputs, output)
        ctx.save_for_forward(output[0])

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        return None, None, None, *_gradients(ctx, gradients)

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        return tuple(_derived(ctx, ADJOINT if ctx.kind == ADJOINT else LINEAR, tangents[4:]))

    @staticmethod
    def vmap(info: Any, axes: Any, halo: int, kind: int, batch_axes: int, *tensors: Tensor) -> Any:
        arrays = [
            x.expand(info.batch_size, *x.shape) if axis is None else x.movedim(axis, 0)
            for x, axis in zip(tensors[1:], axes[4:], strict=True)
        ]
        results = _apply(halo, kind, batch_axes + 1, tensors[0], arrays)
        return results, (None, *[0] * len(arrays))
