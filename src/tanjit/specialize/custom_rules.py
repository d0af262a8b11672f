"""`stop_gradient` and `custom_vjp`, inside compiled code.

Under a derivative, `forward` runs on arguments that are held fixed, and its results pass through an `Identity` that
also takes the true arguments. That routine's pullback replays the Core of `backward`, which is compiled here.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

from tanjit.analysis.alias import root_of
from tanjit.analysis.memory import accesses
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Function, Program, Region, Value, callees, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Identity, Reversal
from tanjit.core.types import Layout, List, Ref, c_order
from tanjit.errors import CompileError
from tanjit.lib.values import Array, Number, Throw, is_weak, scalar
from tanjit.specialize.machine import DeadEnd, Machine
from tanjit.specialize.trees import is_float, matched, rebuilt, replaced, selected


def _value(b: Builder, x: Any) -> Value:
    return x.ref if isinstance(x, Array) else scalar(b, x)


def _like(x: Any, value: Value) -> Any:
    return Array(value) if isinstance(x, Array) else Number(value, is_weak(x))


def _held(b: Builder, x: Any) -> Any:
    if not is_float(x):
        return x
    value = b.emit(ew.DETACH, b.read(x.ref) if isinstance(x, Array) else scalar(b, x))
    return Array(b.new(value, x.ref.ref.order), writable=False) if isinstance(x, Array) else _like(x, value)


def stop_gradient(m: Machine, x: Any) -> Any:
    return rebuilt(m, x, functools.partial(_held, m.b), {})


def call_with_rule(m: Machine, function: Any, rules: Any, /, *args: Any, key: Any = None) -> Any:
    """`key` tells this function from others with rules, where `rules` itself is made anew for each call."""
    given, key = m.call(tuple, rules), key or rules
    if not m.derivatives or not given or key in m.ruled:  # a rule may call the function that it is for
        return m.call(function, *args)
    m.ruled.add(key)
    try:
        return _attach(m, function, given[0], given[1], args)
    finally:
        m.ruled.remove(key)


def _attach(m: Machine, function: Any, forward: Any, backward: Any, args: tuple[Any, ...]) -> Any:
    b = m.b
    name, fixed = m.call(getattr, function, "__name__", "function"), stop_gradient(m, args)
    outcome = m.call(forward, *fixed)
    if not isinstance(outcome, tuple) or len(outcome) != 2:
        raise Throw(TypeError(f"the forward rule of `{name}` must return a pair: the result, and the residuals"))
    xs, ys = [_value(b, x) for x in selected(m, args)], selected(m, outcome[0])
    body = Region(b.region)
    results, cotangents = ([_like(y, _parameter(b, body, _value(b, y))) for y in ys] for _ in range(2))

    def residual(x: Any) -> Any:
        """A second derivative goes through the residuals, and only arguments and results have a known one."""
        for original, copy in (*zip(selected(m, args), selected(m, fixed)), *zip(results, ys)):
            if copy is x:
                return original
        unknown = Identity(name=f"a residual of {name}", gives=(), count=1)
        return _like(x, b.emit(ops.EXTERN, _value(b, x), *xs, routine=unknown)) if is_float(x) else x

    residuals = rebuilt(m, outcome[1], residual, {})
    _compile_backward(m, body, name, args, lambda: m.call(backward, residuals, replaced(m, outcome[0], cotangents)))
    free = body.free_values()
    pullback = functools.partial(_replay, body, free)
    varying = tuple(range(len(ys) + len(xs)))
    routine = Identity(name=name, gives=(), count=len(ys), pullback=pullback, varies_with=varying)
    attached = b.perform(ops.EXTERN, *(_value(b, y) for y in ys), *xs, *free, routine=routine)
    return replaced(m, outcome[0], list(map(_like, ys, attached)))


def _parameter(b: Builder, body: Region, like: Value) -> Value:
    packed = Ref(like.dtype, like.ref.shape, Layout.packed(c_order(like.rank))) if like.is_memory else like.type
    return b.parameter(body, packed, like.extents)


def _compile_backward(m: Machine, body: Region, name: str, args: tuple[Any, ...], run: Any) -> None:
    """Fill `body` so that it yields the cotangent of each float in `args`."""
    b, before, position, depth = m.b, dict(m.store.contents), m.b.position, len(m.stack)
    intercept, b.on_check = b.on_check, None
    try:
        with b.inside(body):
            try:
                slopes = run()
            except DeadEnd:  # the rule always raises, and the failing check stays in it
                slopes, m.store.contents = None, dict(before)
                del m.stack[depth:]
            what = f"what the backward rule of `{name}` gives"
            body.yields = tuple(_value(b, x) for x in matched(m, what, slopes, args))
    finally:
        b.on_check, b.position = intercept, position
    outside = [root_of(a.ref) for s in body.statements for a in accesses(s) if a.writes]
    changed = m.store.differs({obj: x for obj, x in m.store.contents.items() if obj in before or obj.source}, before, b)
    if changed or not all(body.encloses(x.region) for x in outside):
        raise CompileError(f"the backward rule of `{name}` changes what it was given or captures", "Change a copy.")
    if callees(body) or any(isinstance(x.type, List) for x in body.free_values()):
        raise CompileError(f"the backward rule of `{name}` recurses, or reads a list of run-time length", "Use arrays.")
    m.store.contents = before


def _replay(body: Region, free: Sequence[Value], r: Reversal) -> dict[int, Value]:
    b = r.b
    rewriter = Rewriter(Program(Function("backward", body), b.facts))
    rewriter.b = b
    cotangents = [b.spread(x or const(0, y.dtype), y) for x, y in zip(r.cotangents, r.results)]
    inputs = [*(b.read(y) if y.is_memory else y for y in r.results), *cotangents]
    inputs += [b.read(x) if x.is_memory else x for x in r.operands[len(r.operands) - len(free) :]]
    olds = [*body.parameters, *free]
    rewriter.bind(olds, [b.new(x, old.ref.order) if old.is_memory else x for x, old in zip(inputs, olds)])
    slopes = [b.read(x) if x.is_memory else x for x in rewriter.block(body)]
    # The results' own cotangents go on as well, to whatever the function captures.
    return dict(enumerate([*cotangents, *slopes]))
