"""Other libraries' arrays on devices, as the specialiser sees them: NumPy arrays, each made anew at every call."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tanjit.core.boundary import dlpack
from tanjit.core.boundary.interface import Computed, Source, is_argument
from tanjit.core.target import Target
from tanjit.core.types import DTYPES


def is_jax_array(x: Any) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer)


def _outline(x: Any) -> Any:
    """It has the shape and the dtype. The contents of an argument are never looked at, so they stay where they are."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def _contents(x: Any) -> Any:
    return np.asarray(x)


def _outline_in_c_order(x: Any) -> Any:
    """XLA takes a copy of one in any other order, and so only reads it."""
    found = dlpack.outline(x)
    return found if found is None or found.flags.c_contiguous else _outline(found)


def on_host(source: Source, x: Any, target: Target) -> Computed | None:
    """The way to what the specialiser sees of `x`, if that is an array on one of the target's devices."""
    if target.device_arrays and is_jax_array(x):
        return Computed(source, _outline if is_argument(source) else _contents) if x.dtype in DTYPES else None
    function = dlpack.outline if target.gpu_arrays else _outline_in_c_order
    return Computed(source, function) if (target.gpu_arrays or target.device_arrays) and dlpack.described(x) else None


def on_device(source: Source) -> Source | None:
    """The opposite of `on_host`."""
    is_outline = has_no_contents(source) or (isinstance(source, Computed) and source.function is _contents)
    return source.of if is_outline and isinstance(source, Computed) else None


def has_no_contents(source: Source) -> bool:
    return isinstance(source, Computed) and source.function in (_outline, _outline_in_c_order, dlpack.outline)


def is_borrowed(source: Source) -> bool:
    """Whether it leads to another library's array, for XLA."""
    return isinstance(source, Computed) and source.function is _outline_in_c_order
