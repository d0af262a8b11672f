"""Our function as one JAX primitive, whose derivative, transpose and batch are that primitive for another function."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.buffer_callback import buffer_callback
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from tanjit.api.targets import cuda
from tanjit.interop import recipes, templates
from tanjit.interop.flat import Array, ArrayType, Flat, Stage, stand_in

Types = tuple[ArrayType, ...]


class Linear(NamedTuple):
    """A function is linear in all but its first `count_fixed` operands."""

    count_fixed: int
    adjoint: Flat
    """From the same first operands and a cotangent for each result, to one for each of the other operands."""


_CALL = Primitive("tanjit")
_CALL.multiple_results = True


def call(function: Stage, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    template, given = templates.split((args, keywords), lambda x: isinstance(x, jax.Array | np.ndarray))
    operands = [jnp.asarray(x) for x in given]
    if any(jax.typeof(x).manual_axis_type.varying for x in operands):
        raise TypeError("inside `jax.shard_map`, a function from `to_jax` needs check_vma=False")
    is_traced = any(isinstance(x, jax.core.Tracer) for x in operands)
    outline = function.outline(template, [stand_in(x.shape, x.dtype) for x in operands], with_shapes=is_traced)
    flat = function.flat(template)
    types = tuple((shape, jax.dtypes.canonicalize_dtype(dtype)) for shape, dtype in outline.types)
    if is_traced:
        return templates.filled(outline.template, _bind(flat, operands, types))
    results = zip(flat(*_given(flat, operands)), types, strict=True)
    return templates.filled(outline.template, [jax.device_put(_narrowed(y, dtype)) for y, (_, dtype) in results])


def _bind(flat: Flat, operands: Sequence[Any], types: Types, linear: Linear | None = None) -> list[Any]:
    return list(_CALL.bind(*operands, flat=flat, types=types, linear=linear)) if types else []


def _types_of(avals: Sequence[Any]) -> Types:
    return tuple((tuple(x.shape), x.dtype) for x in avals)


def _given(flat: Flat, operands: Sequence[Any]) -> list[Any]:
    return [x if flat.is_cuda and flat.takes_on_device(x) else np.asarray(x) for x in operands]


def _narrowed(y: Any, dtype: Any) -> Any:
    if y.dtype == dtype:
        return y
    with jax.enable_x64(True):
        narrow = y.astype(dtype)
        if y.dtype.kind in "iu" and (narrow != y).any():
            raise OverflowError(f"a result does not fit in {dtype}: turn on jax_enable_x64")
    return narrow


def _run(flat: Flat, types: Types, operands: Sequence[Any]) -> list[Array]:
    results = flat(*_given(flat, operands))
    if [y.shape for y in results] != [shape for shape, _ in types]:
        raise RuntimeError(recipes.RESHAPED)
    return [_narrowed(y, dtype) for y, (_, dtype) in zip(results, types)]


def _eagerly(*operands: Any, flat: Flat, types: Types, linear: Linear | None) -> list[Any]:
    return [jax.device_put(y) for y in _run(flat, types, operands)]


def _in_place(flat: Flat, types: Types, *operands: Any) -> Any:
    def fill(context: Any, targets: Sequence[Any], *buffers: Any) -> None:
        if flat.is_cuda and flat.takes_on_device(targets[0]):
            cuda.wait_for(targets[0].__dlpack_device__()[1], context.stream)  # these buffers order nothing
            return flat.fill(targets, buffers)
        for target, y in zip(targets, _run(flat, types, buffers)):
            np.asarray(target)[...] = y

    return buffer_callback(fill, [jax.ShapeDtypeStruct(*x) for x in types])(*operands)


def _through_the_host(flat: Flat, types: Types, *operands: Any) -> Any:
    return jax.pure_callback(lambda *xs: _run(flat, types, xs), [jax.ShapeDtypeStruct(*x) for x in types], *operands)


def _on_cuda(flat: Flat, types: Types, *operands: Any) -> Any:
    return (_in_place if flat.is_cuda else _through_the_host)(flat, types, *operands)


def _lowering(route: Callable[..., Any]) -> Any:
    def lowered(*operands: Any, flat: Flat, types: Types, linear: Linear | None) -> Any:
        flat.compile(_types_of(operands))  # here, and not on XLA's thread, where a refusal would lose its class
        return route(flat, types, *operands)

    return mlir.lower_fun(lowered)


def _jvp(primals: Any, tangents: Any, *, flat: Flat, types: Types, linear: Linear | None) -> Any:
    results = _bind(flat, primals, types, linear)
    active = tuple(k for k, t in enumerate(tangents) if not isinstance(t, ad.Zero) and t.dtype != jax.dtypes.float0)
    floats = [k for k, (_, dtype) in enumerate(types) if dtype.kind in "fc" and active]
    derivatives = _bind(
        flat.then(recipes.pushed, active),
        [*primals, *(tangents[k] for k in active)],
        tuple(types[k] for k in floats),
        Linear(len(primals), flat.then(recipes.pulled, active, len(primals))),
    )
    found = dict(zip(floats, derivatives))
    return results, [found.get(k, ad.Zero(jax.typeof(y).to_tangent_aval())) for k, y in enumerate(results)]


def _transpose(cotangents: Any, *operands: Any, flat: Flat, types: Types, linear: Linear | None) -> list[Any]:
    """JAX's cotangents are the conjugates of ours."""
    if linear is None or any(map(ad.is_undefined_primal, operands[: linear.count_fixed])):
        raise TypeError(f"`{flat}` is not known to be linear: use jax.vjp")
    fixed, varying = operands[: linear.count_fixed], operands[linear.count_fixed :]
    derivatives = _bind(
        linear.adjoint,
        [*fixed, *(jnp.conj(ad.instantiate_zeros(x)) for x in cotangents)],
        _types_of([x.aval if ad.is_undefined_primal(x) else x for x in varying]),
        Linear(len(fixed), flat),
    )
    wanted = [jnp.conj(t) if ad.is_undefined_primal(x) else None for x, t in zip(varying, derivatives)]
    return [*[None] * len(fixed), *wanted]


def _batch(operands: Any, axes: Any, *, flat: Flat, types: Types, linear: Linear | None) -> Any:
    size = next(x.shape[axis] for x, axis in zip(operands, axes) if axis is not None)
    types = tuple(((size, *shape), dtype) for shape, dtype in types)
    if not size:
        return [jnp.zeros(*x) for x in types], [0] * len(types)
    if linear:  # with a member for every tangent, the adjoint of the batch is the batch of the adjoint
        count = linear.count_fixed
        varying = [
            jnp.broadcast_to(x, (size, *x.shape)) if axis is None else jnp.moveaxis(x, axis, 0)
            for x, axis in zip(operands[count:], axes[count:])
        ]
        linear = Linear(count, linear.adjoint.then(recipes.mapped, (*axes[:count], *[0] * len(types))))
        operands, axes = [*operands[:count], *varying], (*axes[:count], *[0] * len(varying))
    return _bind(flat.then(recipes.mapped, tuple(axes)), operands, types, linear), [0] * len(types)


_CALL.def_impl(_eagerly)
_CALL.def_abstract_eval(lambda *_, types, **__: [jax.core.ShapedArray(*x) for x in types])
mlir.register_lowering(_CALL, _lowering(_through_the_host))
mlir.register_lowering(_CALL, _lowering(_in_place), platform="cpu")
mlir.register_lowering(_CALL, _lowering(_on_cuda), platform="cuda")
ad.primitive_jvps[_CALL] = _jvp
ad.primitive_transposes[_CALL] = _transpose
batching.primitive_batchers[_CALL] = _batch
