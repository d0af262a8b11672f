"""Our function as one `torch.autograd.Function`, whose derivatives and batch are that class for another function.

An array that the function may write to is copied, and its last contents come back as one more result. PyTorch itself
then stores those, and so knows what the tensor has come to depend on.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from tanjit.core.boundary import dlpack
from tanjit.core.types import DTYPES
from tanjit.interop import recipes, templates
from tanjit.interop.flat import Array, Flat, Stage, stand_in

_DTYPES = {getattr(torch, dtype.name): dtype for dtype in DTYPES}


def call(function: Stage, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    template, given = templates.split((args, keywords), lambda x: isinstance(x, torch.Tensor | np.ndarray))
    outline = function.outline(template, list(map(_stand_in, given)))
    for k in outline.written:
        if any(j != k and _overlap(x, given[k]) for j, x in enumerate(given)):
            raise ValueError("an argument that the function writes to overlaps another: pass a clone")
    tensors = [_tensor(x, k in outline.written) for k, x in enumerate(given)]
    results = _apply(function.flat(template, outline.written), tensors, is_users=True)
    for k, last in zip(outline.written, results[len(outline.types) :], strict=True):
        given[k][...] = last if isinstance(given[k], torch.Tensor) else _memory(last)
    return templates.filled(outline.template, results)


def _stand_in(x: Any) -> Array:
    """PyTorch lets nothing write to a leaf of its graph."""
    if isinstance(x, np.ndarray):
        return stand_in(x.shape, x.dtype, x.flags.writeable)
    if x.dtype not in _DTYPES:
        raise TypeError(f"compiled code can't take a tensor of {x.dtype}")
    return stand_in(x.shape, _DTYPES[x.dtype], not (x.requires_grad and x.is_leaf and torch.is_grad_enabled()))


def _overlap(*pair: Any) -> bool:
    plain = [x if isinstance(x, np.ndarray) else torch.func.debug_unwrap(x).detach() for x in pair]
    x, y = (_memory(z) if (seen := dlpack.outline(z)) is None else seen for z in plain)
    return dlpack.may_share_memory(x, y) if dlpack.behind(x) or dlpack.behind(y) else np.shares_memory(x, y)


def _memory(x: Any) -> Array:
    return x if isinstance(x, np.ndarray) else torch.func.debug_unwrap(x).numpy(force=True)


def _tensor(x: Any, is_written: bool) -> Any:
    """What `backward` will find as it is now. PyTorch watches a tensor for changes, but not an array."""
    if isinstance(x, np.ndarray):
        return torch.from_numpy(np.array(x, x.dtype.name, order="C"))
    return x.clone() if is_written else x


def _is_float(x: Any) -> bool:
    return x is not None and bool(x.is_floating_point() or x.is_complex())


def _spread(places: Sequence[int], values: Sequence[Any], count: int) -> tuple[Any, ...]:
    return tuple(map(dict(zip(places, values, strict=True)).get, range(count)))


def _apply(flat: Flat, tensors: Sequence[Any], is_users: bool = False) -> tuple[Any, ...]:
    results: tuple[Any, ...] = _Call.apply(flat, is_users, *tensors)
    return results


class _Call(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(flat: Flat, is_users: bool, *tensors: Any) -> tuple[Any, ...]:
        device = next((x.device for x in tensors if not x.is_cpu), "cpu")
        given = (
            x.detach().resolve_conj().resolve_neg() if flat.takes_on_device(x) else x.numpy(force=True) for x in tensors
        )
        return tuple(torch.from_numpy(y).to(device) if isinstance(y, np.ndarray) else y for y in flat(*given))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        ctx.flat, is_users, *tensors = inputs
        ctx.floats, ctx.count = [k for k, y in enumerate(output) if _is_float(y)], len(output)
        is_checked = is_users and any(ctx.needs_input_grad)
        ctx.save_for_backward(*tensors, *(output[k].detach().clone() for k in ctx.floats if is_checked))
        ctx.save_for_forward(*tensors)

    @staticmethod
    def backward(ctx: Any, *cotangents: Any) -> tuple[Any, ...]:
        needed, saved = ctx.needs_input_grad[2:], ctx.saved_tensors
        active = tuple(k for k, is_needed in enumerate(needed) if is_needed)
        flat = ctx.flat.then(recipes.repeated, len(needed)) if len(saved) > len(needed) else ctx.flat
        derivatives = _apply(
            flat.then(recipes.pulled, active, len(saved)), [*saved, *(cotangents[k] for k in ctx.floats)]
        )
        return None, None, *_spread(active, [t.to(saved[k].device) for k, t in zip(active, derivatives)], len(needed))

    @staticmethod
    def jvp(ctx: Any, flat: None, is_users: None, *tangents: Any) -> tuple[Any, ...]:
        active = tuple(k for k, t in enumerate(tangents) if _is_float(t))
        operands = [*ctx.saved_tensors, *(tangents[k] for k in active)]
        return _spread(ctx.floats, _apply(ctx.flat.then(recipes.pushed, active), operands), ctx.count)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], flat: Flat, is_users: bool, *tensors: Any) -> Any:
        results = _apply(flat.then(recipes.mapped, in_dims[2:]), tensors, is_users)
        return results, (0,) * len(results)
