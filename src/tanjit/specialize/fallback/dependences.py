"""Let a derivative see what depends on its arguments by way of Python, so that none is lost without a word."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator, Sequence
from types import CellType

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import IfActive
from tanjit.core.nodes import Value, const
from tanjit.core.types import FLOAT, Scalar, is_inexact
from tanjit.errors import CompileError
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import Foreign, Term

_MOST_VISITED = 10_000
_KEY_OF_A_CACHE = IfActive(
    CompileError,
    (
        "numbers that are being differentiated are hashed, and what a cache gives for that key has no derivative",
        "Turn the cache off, or hash `tanjit.stop_gradient` of them if it is no cache.",
    ),
)


@contextlib.contextmanager
def tracked(m: Machine, opaque: Sequence[Term], variables: Sequence[Value]) -> Iterator[None]:
    """Inside a `grad` region. `opaque` are the parts of its differentiated arguments that it can't look into."""
    state = m.fallback
    outer = state.world, state.differentiated
    if not state.is_strict:
        state.world = m.store.new(CellType, m.store[state.world] if state.world else 0.0)
        active = sorted((x for x in variables if is_inexact(x.type)), key=lambda x: x.rank)[:1]
        examples = (x.example if isinstance(x, Foreign) else x for x in opaque)
        state.differentiated = state.differentiated | {id(x): active for x in examples if _has_floats(x)}
    try:
        yield
    finally:
        state.world, state.differentiated = outer


def refuse_hash_if_active(m: Machine, hashed: Sequence[Value]) -> None:
    for x in hashed if m.derivatives else ():
        if x.type == Scalar(FLOAT):
            never = m.b.emit(ew.LESS, x, const(-np.inf, FLOAT))
            Builder.perform(m.b, ops.CHECK, never, x, fault=_KEY_OF_A_CACHE)


def _has_floats(whole: object) -> bool:
    found, seen = [whole], {id(whole)}
    for x in found:
        if isinstance(x, float | complex | np.inexact) or (isinstance(x, np.ndarray) and x.dtype.kind in "fcOV"):
            return True
        if len(found) > _MOST_VISITED:
            return True
        inner = [y for y in gc.get_referents(x) if id(y) not in seen and not callable(y)]
        seen.update(map(id, inner))
        found += inner
    return False
