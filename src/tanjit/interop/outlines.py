"""Find what a call would give and write to, without running it.

The call is specialised into a region that is then dropped. What remains is a program that returns constants, behind
the usual assumptions, so an answer is found again only when something that it rests on has changed.
"""

from __future__ import annotations

import functools
from typing import Any

from tanjit.core.nodes import Region, Value
from tanjit.errors import CompileError
from tanjit.interop import templates
from tanjit.lib import arrays
from tanjit.lib.values import Array, dtype_of, type_name
from tanjit.specialize.derivatives.requests import request
from tanjit.specialize.interpreter.constant_evaluation import Unknown
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import pytrees
from tanjit.specialize.values.objects import is_constant


def _settled(m: Machine, x: Any) -> Any:
    """The other library needs one dtype for each result, and has a leaf for each place of a list or a dict."""
    return pytrees.rebuilt(m, pytrees.unshared(m, x), functools.partial(pytrees.settled, m), {})


def _extent(m: Machine, n: Value) -> int:
    known = m.known.learn(n)
    if isinstance(known, Unknown):
        cause = "the shape of the result is known only at run time, and JAX must know it beforehand"
        raise CompileError(cause, "End with a `reshape` to sizes that follow from shapes and untraced Python ints.")
    return int(known)


def _described(m: Machine, out: Any, given: tuple[Array, ...], with_shapes: bool) -> Any:
    if m.mutated:
        cause = "a function inside JAX or PyTorch changes a list, a dict or an object that it captures"
        raise CompileError(cause, "Return the new values.")
    types: list[Any] = []

    def leaf(x: Any) -> Any:
        if pytrees.is_leaf(x):
            types.append((tuple(_extent(m, n) for n in arrays.shape_of(m.b, x) if with_shapes), dtype_of(x).char))
            return templates.hole(len(types) - 1)
        if not is_constant(x):
            raise CompileError(f"this `{type_name(x)}` can't be handed to JAX or PyTorch", "Return numbers and arrays.")
        return x

    template, aliases = pytrees.rebuilt(m, out, leaf, {}), m.known.aliases()
    return template, tuple(types), tuple(k for k, x in enumerate(given) if aliases[x.ref].written)


def _outline(m: Machine, run: Any, given: tuple[Array, ...], with_shapes: bool) -> Any:
    before = dict(m.store.contents)
    with m.b.inside(Region(m.b.region)):
        end = m.attempt(lambda: {0: _described(m, m.call(run), given, with_shapes)}, conditional=False)
    if end is None:  # it raises whatever its arrays hold, so let it
        m.store.contents = before
        return m.call(run)
    return end[0]


OUTLINE = request(_outline)
"""`(run, arrays, with_shapes)` gives a template of `run()`, a shape and a dtype for each hole, and the places of the
arrays that may be written."""
SETTLED = request(_settled, passive=True)
FILLED = request(lambda m, template, given: pytrees.rebuilt(m, template, lambda x: templates.filling(x, given), {}))
