"""JAX's arrays, as the specialiser sees them: NumPy arrays that can't be written to."""

from __future__ import annotations

import contextlib
import contextvars
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from tanjit.core.interface import Computed, Source, is_argument

_ADMITTED = contextvars.ContextVar("admitted", default=False)


@contextlib.contextmanager
def admitted() -> Iterator[None]:
    """While a call is specialised for a back end that can take such arrays from their devices."""
    token = _ADMITTED.set(True)
    try:
        yield
    finally:
        _ADMITTED.reset(token)


def is_resident(x: Any) -> bool:
    jax = sys.modules.get("jax") if _ADMITTED.get() else None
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
