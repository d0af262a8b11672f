"""What the Python of `vjp.py`, `jacobians.py`, `vmap.py` and `implicit.py` can ask of the specialiser."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tanjit.specialize.derivatives import custom_rules, first_run, grad, journal, marked_loops, overlaps
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins, pytrees
from tanjit.specialize.values.objects import Foreign, Gradient, Term


@dataclass(frozen=True, eq=False)
class _Request:
    """A function that exists only inside compiled code."""

    name: str

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        raise TypeError(f"{self.name} can only be compiled")


def request(handler: Callable[..., Any], passive: bool = False) -> _Request:
    target = _Request(handler.__name__)
    handles(target, passive=passive)(handler)
    return target


def _is_leaf(x: Term) -> bool:
    """Another library's array is one too, so that to map over it is refused and not passed over."""
    return isinstance(x, Foreign) or pytrees.is_leaf(x)


def _on_tree(handler: Callable[..., Any]) -> _Request:
    """A request about a nest, its first argument. A leaf whose dtype varies takes no split."""

    def on_tree(m: Machine, x: Term, *rest: Term) -> Term:
        return handler(m, x, *rest) if pytrees.varies_in_dtype(x) else m.split(x, lambda y: handler(m, y, *rest))

    return request(on_tree, passive=True)


def _selecting(wanted: Callable[[Term], bool]) -> _Request:
    return _on_tree(lambda m, x: tuple(pytrees.settled(m, leaf) for leaf in pytrees.selected(m, x, wanted)))


def _with(wanted: Callable[[Term], bool], keep: bool) -> _Request:
    return _on_tree(lambda m, x, leaves: pytrees.replaced(m, x, m.tuple_of(leaves), wanted, keep=keep))


def _conforming(m: Machine, like: Term, what: str, given: Term) -> Term:
    return m.split(given, lambda option: tuple(pytrees.matched(m, what, option, like)))


PUSH_FORWARD = request(grad.push_forward)
"""`(f, args, tangents, argnums, keywords)` gives the result and its tangent."""
GRADIENT = request(lambda m, f, argnums: Gradient(grad.known_argnums(m, argnums), False, False, f))
ARGUMENT_AT = request(lambda m, args, k: grad.argument_at(args, k), passive=True)
WITH_RULE = request(custom_rules.call_with_rule, passive=True)
RECORDED = request(journal.record, passive=True)
ON_COPIES = request(overlaps.call_on_copies, passive=True)
REPLAYED = request(journal.replay, passive=True)
REPEATABLY = request(journal.without_effects, passive=True)
CHECKPOINTED = request(marked_loops.checkpointed, passive=True)
REMEMBERED = request(marked_loops.remembered, passive=True)
STACKED = request(marked_loops.stacked)
STACKED_AT_ONCE = request(first_run.stacked_at_once)
FLOATS = _selecting(pytrees.is_float)
LEAVES = _selecting(_is_leaf)
WITH_FLOATS = _with(pytrees.is_float, keep=False)
WITH_LEAVES = _with(_is_leaf, keep=True)
CONFORMING = _on_tree(_conforming)
"""`(like, what, given)` gives the counterpart in `given` of each float in `like`."""
KEPT_REAL = request(pytrees.kept_real, passive=True)
UNSHARED = request(pytrees.unshared, passive=True)
IS_UNCHANGED = request(lambda m, x, old: joins.is_unchanged(m.b, x, old), passive=True)
