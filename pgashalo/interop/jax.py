"""A halo's exchange as a JAX primitive, which XLA runs in place and without Python.

Each exchange gives out a ticket, its number at run time. Its tangent, its gradient and its
repetition under `checkpoint` take that ticket, so the ranks can tell which exchange they derive
from, however often each has traced the program.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..arrays.halo import Halo
from ..datatypes import op_code
from ..errors import Error
from ..runtime.mpi import MPI
from . import needing
from .stamped import ADJOINT, FORWARD, LINEAR, Form, Library, checked, flattened, regrouped
from .xla_handler import handler

with needing("JAX", "jax"):
    import jax
    import jax.numpy as jnp
    from jax._src import dispatch, effects  # JAX has no public way to declare an ordered effect
    from jax._src.core import abstract_token
    from jax.ad_checkpoint import Saveable
    from jax.extend import core
    from jax.interpreters import ad, batching, mlir
    from jax.interpreters import partial_eval as pe

__all__ = ["exchange"]

TARGET = "pgashalo_exchange"
KEPT_PROGRAMS = 256
NO_ORIGIN = np.int32(0)
TICKET = jax.core.ShapedArray((), np.int32)


class PlanKey(NamedTuple):
    """What a traced program knows of its plan."""

    key: int
    dtypes: tuple[np.dtype[Any], ...]


class HaloEffect(core.Effect):
    """Keeps all exchanges, of every halo, in the order of the program."""

    def __str__(self) -> str:
        return "pgashalo"


EFFECT = HaloEffect()
for allowed in (
    effects.ordered_effects,
    effects.lowerable_effects,
    effects.control_flow_allowed_effects,
    effects.custom_derivatives_allowed_effects,
    effects.remat_allowed_effects,
    effects.partial_eval_kept_effects,
):
    allowed.add_type(HaloEffect)


def _settle() -> None:
    """Wait for this thread's exchanges. A failed one's token would fail all that come later."""
    try:
        jax.effects_barrier()
    except jax.errors.JaxRuntimeError:  # its results carry the error
        dispatch.runtime_tokens.clear()


_library = Library("jax", _settle)

primitive = core.Primitive(TARGET)
primitive.multiple_results = True


@functools.cache
def _register_handler() -> None:
    capsule = jax.ffi.pycapsule(handler(jax.ffi.include_dir()))
    jax.ffi.register_ffi_target(TARGET, capsule, platform="cpu")


def _prepare(halo: Halo) -> None:
    if halo.inner.context.size > 1 and MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise Error(
            "JAX exchanges in threads of its own, so MPI must be initialised with THREAD_MULTIPLE, "
            "as mpi4py does unless it is told otherwise"
        )
    _register_handler()


def _form(array: Any) -> Form:
    if not isinstance(array, jax.Array | np.ndarray | jax.core.Tracer):
        raise Error(f"exchange takes arrays with their ghosts, not {type(array).__name__}")
    kind = jax.typeof(array)
    return kind.shape, kind.dtype.name


def exchange(halo: Halo, *arrays: Any) -> Any:
    """New arrays like `arrays`, with their ghosts filled as by `halo.exchange`. Collective.

    It takes an array for each of the halo's fields, or a list of them on a rank with several
    blocks, and gives back the same, in a tuple if there are several. It works under `jit`, `scan`,
    `vmap`, `grad`, `jvp` and `checkpoint`. All ranks must make and differentiate the same
    exchanges in the same order. Tracing a halo's first exchange is collective too.
    """
    for slot in checked(halo).inner.spec.slots:
        if jax.dtypes.canonicalize_dtype(slot.dtype) != slot.dtype:
            raise Error(
                f"{slot.label} has dtype {slot.dtype}, which JAX has only with jax_enable_x64"
            )
    flat = flattened(halo, arrays, _form)
    plan = _library.plan(halo, functools.partial(_prepare, halo))
    target = PlanKey(plan.key, plan.dtypes)
    _, *results = primitive.bind(NO_ORIGIN, *flat, halo=halo, plan=target, kind=FORWARD, batch=())
    return regrouped(arrays, results)


@functools.lru_cache(maxsize=KEPT_PROGRAMS)
def _alone(**params: Any) -> Any:
    """One exchange as a program. It is kept without its halo, which can then be dropped."""
    return jax.jit(functools.partial(primitive.bind, halo=None, **params))


@primitive.def_impl
def _run_now(*operands: Any, halo: Halo | None, **params: Any) -> Any:
    with jax.disable_jit(False):
        return _alone(**params)(*operands)


@primitive.def_effectful_abstract_eval
def _shapes(ticket: Any, *arrays: Any, **_: Any) -> Any:
    return (TICKET, *(array.update(weak_type=False) for array in arrays)), {EFFECT}


def _lower(
    context: Any, *operands: Any, halo: Halo, plan: PlanKey, kind: int, batch: tuple[int, ...]
) -> Any:
    context.module_context.add_keepalive(halo)
    with_token = context.replace(
        avals_in=(abstract_token, *context.avals_in), avals_out=(abstract_token, *context.avals_out)
    )
    in_place = {k: k for k in range(2, 1 + len(operands))}
    rule = jax.ffi.ffi_lowering(TARGET, has_side_effect=True, operand_output_aliases=in_place)
    token_out, *results = rule(
        with_token,
        context.tokens_in.get(EFFECT),
        *operands,
        batch=np.int64(math.prod(batch)),
        item_bytes=np.array([dtype.itemsize for dtype in plan.dtypes], np.int64),
        key=np.int64(plan.key),
        kind=np.int64(kind),
    )
    context.set_tokens_out(context.tokens_in.update_tokens(mlir.TokenSet({EFFECT: token_out})))
    return results


def _bind_linear(ticket: Any, arrays: Sequence[Any], **params: Any) -> list[Any]:
    """Bind on tangents or cotangents. Zeros are exchanged too: a neighbour's need not be zero."""
    dtypes = params["plan"].dtypes
    dense = [
        jnp.zeros(a.aval.shape, dtype) if type(a) is ad.Zero else a
        for a, dtype in zip(arrays, dtypes, strict=True)
    ]
    _, *results = primitive.bind(ticket, *dense, **params)
    return [
        result if jnp.issubdtype(dtype, jnp.inexact) else _no_tangent(result)
        for result, dtype in zip(results, dtypes, strict=True)
    ]


def _no_tangent(value: Any) -> Any:
    return ad.Zero(jax.typeof(value).to_tangent_aval())


def _jvp(primals: Any, tangents: Any, *, kind: int, **params: Any) -> Any:
    results = primitive.bind(*primals, kind=kind, **params)
    linear = ADJOINT if kind == ADJOINT else LINEAR
    derived = _bind_linear(results[0], tangents[1:], kind=linear, **params)
    return results, [_no_tangent(results[0]), *derived]


def _transpose(cotangents: Any, ticket: Any, *arrays: Any, kind: int, **params: Any) -> Any:
    op_code("sum", params["plan"].dtypes)
    origin = NO_ORIGIN if ad.is_undefined_primal(ticket) else ticket
    opposite = LINEAR if kind == ADJOINT else ADJOINT
    results = _bind_linear(origin, cotangents[1:], kind=opposite, **params)
    pairs = zip(arrays, results, strict=True)
    return [None, *(result if ad.is_undefined_primal(array) else None for array, result in pairs)]


def _batched(operands: Any, axes: Any, *, batch: tuple[int, ...], **params: Any) -> Any:
    """The batch goes first, and its members are exchanged one after another."""
    size = next(x.shape[axis] for x, axis in zip(operands, axes, strict=True) if axis is not None)
    ticket = operands[0] if axes[0] is None else jnp.max(operands[0], initial=0)
    arrays = map(batching.bdim_at_front, operands[1:], axes[1:], [size] * len(axes))
    results = primitive.bind(ticket, *arrays, batch=(size, *batch), **params)
    return results, [None, *[0] * (len(axes) - 1)]


def _under_checkpoint(saveable: Any, unknown: Any, staged: Any, equation: Any) -> Any:
    """Repeat an exchange in the backward pass. JAX would save the results of every effect."""
    count, operands = len(equation.outvars), equation.invars
    needed = [v for v, has in zip(operands, staged, strict=True) if type(v) is core.Var and not has]
    if any(unknown):
        return None, equation, [True] * count, [True] * count, needed
    policy = saveable(primitive, *(v.aval for v in operands), **equation.params)
    if policy is True or policy is Saveable:
        return equation, None, [False] * count, [False] * count, []
    ticket, *results = equation.outvars
    ticket = core.Var(TICKET) if isinstance(ticket, core.DropVar) else ticket
    first = equation.replace(outvars=[ticket, *results])
    again = equation.replace(
        invars=[ticket, *operands[1:]], outvars=[core.DropVar(TICKET), *results]
    )
    residuals = [ticket, *(v for v in needed if v is not operands[0])]
    return first, again, [False] * count, [False, *[True] * len(results)], residuals


mlir.register_lowering(primitive, _lower, platform="cpu")
ad.primitive_jvps[primitive] = _jvp
ad.primitive_transposes[primitive] = _transpose
batching.primitive_batchers[primitive] = _batched
pe.partial_eval_jaxpr_custom_rules[primitive] = _under_checkpoint
