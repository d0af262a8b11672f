"""`stop_gradient` and `custom_vjp`, inside compiled code.

Under a derivative, `forward` runs on arguments that are held fixed, and its results pass through an `Identity` that
also takes the true arguments. That routine's pullback replays the Core of `backward`, which is compiled here.
For `custom_jvp` the rule itself is compiled too, and forward mode replays that.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import cast

from tanjit.analysis.alias import root_of
from tanjit.analysis.effects import accesses
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import Function, Program, Region, Value, callees, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Identity, Reversal, Routine
from tanjit.core.types import Layout, List, Ref, c_order
from tanjit.errors import CompileError
from tanjit.lib.conversions import scalar, value_of
from tanjit.lib.values import Array, Data, Number, Throw, is_weak
from tanjit.specialize.fallback import ownership
from tanjit.specialize.interpreter.machine import DeadEnd, Machine
from tanjit.specialize.values.objects import Term
from tanjit.specialize.values.pytrees import is_float, matched, rebuilt, replaced, selected, unshared


def _like(x: Data, value: Value) -> Data:
    return Array(value) if isinstance(x, Array) else Number(value, is_weak(x))


def _held(b: Builder, x: Term) -> Term:
    if not is_float(x):
        return x
    value = b.emit(ew.DETACH, b.read(x.ref) if isinstance(x, Array) else scalar(b, x))
    return Array(b.new(value, x.ref.ref.order), writable=False) if isinstance(x, Array) else _like(x, value)


def stop_gradient(m: Machine, x: Term) -> Term:
    return rebuilt(m, x, lambda leaf: m.split(leaf, functools.partial(_held, m.b)), {})


def call_with_rule(m: Machine, function: Term, rules: Term, /, *args: Term, key: Term = None) -> Term:
    """`rules` are `forward`, `backward` and perhaps `push(args, tangents, result)`, which gives the result's tangent.

    `key` tells this function from others with rules, where `rules` itself is made anew for each call.
    """
    given, key = m.tuple_of(rules), key or rules
    outer, stack, orders = m.ruled, m.stack, m.ruled.get(key, m.derivatives)
    if not orders or not given:
        return m.call(function, *args)
    try:
        m.ruled = outer | {key: 0}  # a rule may call the function that it is for
        args = cast(tuple[Term, ...], unshared(m, args))  # a rule speaks of each place
        fixed = cast(tuple[Term, ...], stop_gradient(m, args))
        outcome = m.call(given[0], *fixed)
        m.ruled = outer | {key: orders - 1}
        m.stack = [] if key in outer else stack  # a rule that is reached from itself is no recursion
        name = str(m.call(getattr, function, "__name__", "function"))
        return _attach(m, name, given[1:], args, fixed, outcome)
    finally:
        m.ruled, m.stack = outer, stack


def _attach(m: Machine, name: str, rules: Sequence[Term], args: tuple[Term, ...], fixed: Term, outcome: Term) -> Term:
    b = m.b
    if not isinstance(outcome, tuple) or len(outcome) != 2:
        raise Throw(TypeError(f"the forward rule of `{name}` must return a pair: the result, and the residuals"))
    outcome = unshared(m, outcome[0]), outcome[1]
    xs, ys = [value_of(b, x) for x in selected(m, args)], selected(m, outcome[0])
    body = Region(b.region)
    results, cotangents = ([_like(y, packed_parameter(b, body, value_of(b, y))) for y in ys] for _ in range(2))

    def residual(x: Term) -> Term:
        """A second derivative goes through the residuals, and only arguments and results have a known one."""
        for original, copy in (*zip(selected(m, args), selected(m, fixed)), *zip(results, ys)):
            if copy is x:
                return original
        unknown = Identity(name=f"a residual of {name}", gives=(), count=1)
        return _like(x, b.emit(ops.EXTERN, value_of(b, x), *xs, routine=unknown)) if is_float(x) else x

    residuals = rebuilt(m, outcome[1], residual, {})
    what = f"the backward rule of `{name}`"
    compile_rule(m, body, what, args, lambda: m.call(rules[0], residuals, replaced(m, outcome[0], cotangents)))
    bodies = [body, *(_compile_push(m, push, name, args, outcome[0]) for push in rules[1:])]
    free = list(dict.fromkeys(x for region in bodies for x in region.free_values()))
    routine = Identity(
        name=name,
        gives=(),
        count=len(ys),
        pullback=functools.partial(_pull, body, free),
        pushforward=functools.partial(_push, bodies[1], free) if len(bodies) > 1 else None,
        varies_with=tuple(range(len(ys) + len(xs))),
    )
    attached = b.perform(ops.EXTERN, *(value_of(b, y) for y in ys), *xs, *free, routine=routine)
    return replaced(m, outcome[0], list(map(_like, ys, attached)))


def is_users(routine: Routine) -> bool:
    """Whether it stands for a rule from `custom_jvp` or `custom_vjp`."""
    return isinstance(routine.pullback, functools.partial) and routine.pullback.func is _pull


def packed_parameter(b: Builder, body: Region, like: Value) -> Value:
    packed = Ref(like.dtype, like.ref.shape, Layout.packed(c_order(like.rank))) if like.is_memory else like.type
    return b.parameter(body, packed, like.extents)


def _compile_push(m: Machine, push: Term, name: str, args: tuple[Term, ...], out: Term) -> Region:
    b, body = m.b, Region(m.b.region)
    tangents = [_like(x, packed_parameter(b, body, value_of(b, x))) for x in selected(m, args)]
    compile_rule(
        m, body, f"the rule of `{name}`", out, lambda: m.call(push, args, replaced(m, args, tangents, keep=False), out)
    )
    return body


def compile_rule(m: Machine, body: Region, what: str, like: Term, run: Callable[[], Term]) -> None:
    """Fill `body` so that it yields what `run` gives for each float in `like`."""
    b, before, position, depth = m.b, dict(m.store.contents), m.b.position, len(m.stack)
    intercepts, windows = (b.on_check, b.on_effect, b.on_operation, b.replaying), len(m.windows)
    b.on_check, b.on_effect, b.on_operation, b.replaying = None, None, None, False
    try:
        with b.inside(body), ownership.custom_rule(m, body):
            try:
                derivatives = run()
            except DeadEnd:  # the rule always raises, and the failing check stays in it
                derivatives, m.store.contents = None, dict(before)
                del m.stack[depth:]
            body.yields = tuple(value_of(b, x) for x in matched(m, f"what {what} gives", derivatives, like))
    finally:
        (b.on_check, b.on_effect, b.on_operation, b.replaying), b.position = intercepts, position
    outside = [root_of(a.ref) for s in body.statements for a in accesses(s) if a.writes]
    changed = m.store.differs({obj: x for obj, x in m.store.contents.items() if obj in before or obj.source}, before, b)
    if changed or not all(body.encloses(x.region) for x in outside):
        raise CompileError(f"{what} changes what it was given or captures", "Change a copy.")
    if callees(body) or any(isinstance(x.type, List) for x in body.free_values()):
        raise CompileError(f"{what} recurses, or reads a list of run-time length", "Use arrays.")
    if len(m.windows) > windows:
        raise CompileError(f"{what} takes sliding windows", "Use slices of the array.")
    m.store.contents = before


def _replay(
    b: Builder, body: Region, given: Sequence[Value], free: Sequence[Value], operands: Sequence[Value]
) -> list[Value]:
    """Emit a rule again. The last `operands` stand for the values that it takes from around it."""
    rewriter = Rewriter(Program(Function("rule", body), b.facts))
    rewriter.b = b
    inputs = [b.read(x) if x.is_memory else x for x in (*given, *operands[len(operands) - len(free) :])]
    olds = [*body.parameters, *free]
    rewriter.bind(olds, [b.new(x, old.ref.order) if old.is_memory else x for x, old in zip(inputs, olds)])
    return [b.read(x) if x.is_memory else x for x in rewriter.block(body)]


def _pull(body: Region, free: Sequence[Value], r: Reversal) -> dict[int, Value]:
    cotangents = [r.b.spread(x or const(0, y.dtype), y) for x, y in zip(r.cotangents, r.results)]
    derivatives = _replay(r.b, body, [*r.results, *cotangents], free, r.operands)
    # The results' own cotangents go on as well, to whatever the function captures.
    return dict(enumerate([*cotangents, *derivatives]))


def _push(
    body: Region, free: Sequence[Value], b: Builder, operands: Sequence[Value], tangents: Sequence[Value]
) -> list[Value]:
    count = len(body.yields)
    return list(map(b.add, tangents[:count], _replay(b, body, tangents[count:], free, operands)))
