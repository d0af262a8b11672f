"""What the Python of `derived.py` can ask of the specialiser."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tanjit.analysis.memory import nested
from tanjit.core import ops
from tanjit.errors import CompileError
from tanjit.lib.values import constant
from tanjit.specialize import custom_rules, derivative, trees
from tanjit.specialize.machine import Machine
from tanjit.specialize.objects import Gradient
from tanjit.specialize.registry import HANDLERS, PASSIVE


@dataclass(frozen=True, eq=False)
class _Request:
    """A function that exists only inside compiled code."""

    name: str

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.name} can only be compiled")


def _request(handler: Callable[..., Any], passive: bool = False) -> _Request:
    request = _Request(handler.__name__)
    HANDLERS[request] = handler
    PASSIVE.update([request] if passive else [])
    return request


def _repeatably(m: Machine, what: str, f: Any, /, *args: Any, **keywords: Any) -> Any:
    region, start = m.b.region, len(m.b.region.statements)
    result = m.call(f, *args, **keywords)
    for effect in (inner for s in region.statements[start:] for inner in nested(s) if inner.op is ops.EFFECT):
        cause = f"{what} runs its function more than once, and so would repeat `{effect['routine'].name}`"
        raise CompileError(cause, "Do that outside the function, and pass its result in.", effect.position)
    return result


def _with(wanted: Callable[[Any], bool], keep: bool) -> Callable[..., Any]:
    return lambda m, x, leaves: trees.replaced(m, x, m.call(tuple, leaves), wanted, keep=keep)


PUSH_FORWARD = _request(derivative.push_forward)
"""`(f, args, tangents, argnums, keywords)` gives the result and its tangent."""
GRADIENT = _request(lambda m, f, argnums: Gradient(constant(m.b, argnums, "`argnums`"), False, False, f))
WITH_RULE = _request(custom_rules.call_with_rule, passive=True)
REPEATABLY = _request(_repeatably, passive=True)
FLOATS = _request(lambda m, x: tuple(trees.selected(m, x)))
LEAVES = _request(lambda m, x: tuple(trees.selected(m, x, trees.is_data)))
WITH_FLOATS = _request(_with(trees.is_float, keep=False))
WITH_LEAVES = _request(_with(trees.is_data, keep=True))
CONFORMING = _request(lambda m, what, given, like: tuple(trees.matched(m, what, given, like)))
