"""JAX's arrays, as the specialiser sees them: NumPy arrays that can't be written to."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from tanjit.core.boundary.interface import Computed, Source, is_argument


def is_resident(x: Any) -> bool:
    jax = sys.modules.get("jax")
    return jax is not None and isinstance(x, jax.Array) and not isinstance(x, jax.core.Tracer)


def _outline(x: Any) -> Any:
    """It has the shape and the dtype. The contents of an argument are never looked at, so they stay where they are."""
    return np.broadcast_to(np.zeros((), x.dtype), x.shape)


def _contents(x: Any) -> Any:
    return np.asarray(x)


def on_host(source: Source) -> Computed:
    return Computed(source, _outline if is_argument(source) else _contents)


def on_device(source: Source) -> Source | None:
    """The opposite of `on_host`."""
    return source.of if isinstance(source, Computed) and source.function in (_outline, _contents) else None
