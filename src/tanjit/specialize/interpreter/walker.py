"""Walk one function's structured IR.

A jump does not leave at once: it puts its target in `_GOTO`, and the construct that owns the target picks it up.
Where paths with different targets meet, `_GOTO` becomes a run-time selector, so no code is compiled twice.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from tanjit.core import elementwise as ew
from tanjit.core.faults import Fault
from tanjit.core.nodes import CoreError, Value, const
from tanjit.core.symbolic.affine import INT_MAX
from tanjit.errors import CompileError, Line, Position
from tanjit.frontend import structure as tree
from tanjit.ir import intrinsics
from tanjit.ir.nodes import Block, Branch, Definition, Global, Var
from tanjit.ir.verifier import fault
from tanjit.lib.conversions import known_int, scalar
from tanjit.lib.values import Items, NeedsConstant, Opaque
from tanjit.specialize.arrays.reshaping import change_object
from tanjit.specialize.interpreter import nan_checks
from tanjit.specialize.interpreter.machine import Machine, PrefersConstant
from tanjit.specialize.iterables import iteration, stepping
from tanjit.specialize.iterables.cursors import open_cursor
from tanjit.specialize.python.predicates import truth
from tanjit.specialize.typed_ir.declared import require_type
from tanjit.specialize.values.joins import Mismatch
from tanjit.specialize.values.objects import Term, Union
from tanjit.specialize.values.store import Slots

_GOTO, _RESULT, _ITEM = "goto", "result", "item"
_RETURN = 0
_MAX_UNROLLED = 256
Targets = set[int]
"""Blocks by number. The negative of a loop's header is the way out of it when its iterator has no more items."""
_MISUSE = (ArithmeticError, AssertionError, AttributeError, CoreError, LookupError, TypeError, ValueError)
"""What a handler raises for operands that lowered source would never give it."""


class Walker:
    """Each method takes the variables on entry and gives them on exit, adding to `targets` where it may go."""

    def __init__(self, m: Machine, code: tree.Structured, visible: bool) -> None:
        self.m, self.b, self.code = m, m.b, code
        self.caller: Position = m.b.position
        self.visible = visible
        self.edited = any(call.edited for call in m.stack)

    def run(self, args: Sequence[Term]) -> Term:
        try:
            first = self.code.ir.block(1)
            end = self.node(self.code.root, self._received(first, dict(zip(first.arguments, args))), set())
            return cast(Term, end[_RESULT])
        except Mismatch as mismatch:
            raise self._explained(mismatch) from None

    def _explained(self, mismatch: Mismatch) -> CompileError:
        """Name the lines that give the variable its values."""
        ir, lines = self.code.ir, []
        home = next((block for block in ir.blocks if mismatch.variable in block.arguments), None)
        for branch in (branch for block in ir.blocks for branch in block.branches):
            if branch.to == (home.id if home else _RETURN) and (home or mismatch.variable == _RESULT):
                given = branch.args[home.arguments.index(mismatch.variable) if home else 0]
                lines.append(next((s.line for v, s in ir if isinstance(given, Var) and v == given), branch.line))
        places = [line for line in dict.fromkeys(lines) if isinstance(line, Line)]
        return CompileError(
            mismatch.cause, mismatch.remedy, (*self.caller, *places[::-1]) if places else self.b.position
        )

    def _at(self, line: int | None) -> None:
        if self.visible and line is not None:
            self.b.position = (*self.caller, line if isinstance(line, Line) else Line(line))

    def operand(self, x: object, env: Slots) -> Term:
        if isinstance(x, Var):
            return cast(Term, env[x])
        if isinstance(x, Definition):  # part of this code, and no object from outside
            return Opaque(x)
        return self.m.inputs.global_(x) if isinstance(x, Global) else self.m.inputs.literal(x)

    def node(self, node: tree.Node, env: Slots, targets: Targets) -> Slots:
        while True:
            match node:
                case tree.Code(block, exit):
                    self._statements(block, env)
                    node = exit
                case tree.Jump(branch, onward) if onward:
                    env |= self._passed(branch, env)
                    node = onward
                case tree.Jump(branch):
                    targets.add(branch.to)
                    return self._pruned(env | self._passed(branch, env) | {_GOTO: branch.to}, {branch.to})
                case tree.If():
                    return self._if(node, env, targets)
                case tree.Sequence(first, joins):
                    inner: Targets = set()
                    env = self.node(first, env, inner)
                    for label, code in joins:
                        env = self._resume(label, functools.partial(self.node, code), env, inner)
                    targets |= inner
                    return env
                case tree.Loop():
                    return self._while(node, env, targets)
                case tree.For():
                    return self._for(node, env, targets)

    def _statements(self, block: Block, env: Slots) -> None:
        self.m.effort.spend(len(block.statements), len(self.m.stack) + self.b.region.depth, self.b.position)
        for v, statement in block.statements.items():
            self._at(statement.line)
            self.m.stack[-1].site = v
            expr = statement.expr
            if expr.fn is intrinsics.current and (_ITEM, *expr.args) in env:
                env[v] = env[_ITEM, *expr.args]
                continue
            if expr.fn is intrinsics.store_global:  # the namespace is not a dict to be read
                env[v] = self.m.call(expr.fn, Opaque(expr.args[0]), *(self.operand(x, env) for x in expr.args[1:]))
                continue
            fn, *args = (self.operand(x, env) for x in (expr.fn, *expr.args))
            keywords = {name: self.operand(x, env) for name, x in expr.keywords}
            if change_object(self.m, env, fn, args, keywords):
                env[v] = None
                continue
            call = (
                functools.partial(open_cursor, self.m) if v in self.code.stepped else functools.partial(self.m.call, fn)
            )
            if self.visible and self.m.inputs.debug_nans:
                call = functools.partial(nan_checks.watched, self.m, call)
            try:
                env[v] = call(*args, **keywords)
            except _MISUSE as error:
                if not self.edited:
                    raise
                raise fault(f"this call is malformed: {error}", block, v) from None
            require_type(self.m, env[v], statement.type, block, v)

    def _passed(self, branch: Branch, env: Slots) -> Slots:
        self._at(branch.line)
        names = self.code.ir.block(branch.to).arguments if branch.to else [_RESULT]
        passed = {name: self.operand(x, env) for name, x in zip(names, branch.args)}
        return self._received(self.code.ir.block(branch.to), passed) if branch.to else passed

    def _received(self, block: Block, passed: Slots) -> Slots:
        """Types are checked on each way in, so that a wrong one is an error before the program runs."""
        for v in block.arguments:
            require_type(self.m, passed[v], block.types.get(v), block, v)
        return passed

    def _pruned(self, env: Slots, targets: Targets) -> Slots:
        live: set[Any] = {_GOTO}
        for target in map(abs, targets):
            live.update([*self.code.live[target], *self.code.ir.block(target).arguments] if target else [_RESULT])
        kept = {key: x for key, x in env.items() if key in live}
        return kept | {_GOTO: min(targets)} if len(targets) == 1 else kept

    def _if(self, node: tree.If, env: Slots, targets: Targets) -> Slots:
        self._at(node.line)
        condition, ways = truth(self.m, self.operand(node.condition, env)), [node.then, node.otherwise]
        if tree.only_raises(node.otherwise):
            condition, ways = self.b.emit(ew.NOT, condition), ways[::-1]
        return self._either(condition, env, targets, *(functools.partial(self.node, way) for way in ways))

    def _either(
        self, condition: Value, env: Slots, targets: Targets, *ways: Callable[[Slots, Targets], Slots]
    ) -> Slots:
        def take(way: Callable[[Slots, Targets], Slots]) -> Slots:
            found: Targets = set()
            end = way(dict(env), found)
            targets.update(found)
            return end

        return self.m.branch(condition, lambda: take(ways[0]), lambda: take(ways[1]))

    def _goes_to(self, label: int, env: Slots) -> Value:
        return self.b.emit(ew.EQUAL, scalar(self.b, env[_GOTO]), const(label))

    def _resume(self, label: int, run: Callable[[Slots, Targets], Slots], env: Slots, targets: Targets) -> Slots:
        """Go on with `run` on the paths that jumped to `label`. `targets` holds all that are pending."""
        if label not in targets:
            return env
        others = targets - {label}
        targets.clear()
        if not others:
            return run(env, targets)

        def elsewhere(env: Slots, found: Targets) -> Slots:
            found |= others
            return self._pruned(env, others)

        return self._either(self._goes_to(label, env), env, targets, run, elsewhere)

    def _repeat(
        self, header: Block, limit: Value, env: Slots, run: Callable[[Value, Slots, Targets], Slots]
    ) -> tuple[Slots, Targets]:
        found: Targets = set()

        def step(counter: Value, variables: Slots) -> Slots:
            found.clear()
            exits: Targets = set()
            end = run(counter, variables, exits)
            found.update(exits)
            return end

        start = self._pruned(env, {header.id})
        if limit.form == INT_MAX:  # it runs at least once, so it only hands its selector on
            del start[_GOTO]
        return self.m.loop(limit, start, header.arguments, step, functools.partial(self._goes_to, header.id)), found

    def _while(self, node: tree.Loop, env: Slots, targets: Targets) -> Slots:
        return self._endless(node.header, env, lambda _, *state: self.node(node.body, *state), targets)

    def _endless(
        self, header: Block, env: Slots, run: Callable[[Value, Slots, Targets], Slots], targets: Targets
    ) -> Slots:
        env, found = self._repeat(header, const(INT_MAX), env, run)
        found.discard(header.id)
        if not found:
            self.m.fail(Fault(RuntimeError, ("this loop never ends",)))
        targets |= found
        return self._pruned(env, found)

    def _for(self, node: tree.For, env: Slots, targets: Targets) -> Slots:
        m, header = self.m, node.header

        def run_body(item: Term, env: Slots, found: Targets) -> Slots:
            if item is iteration.SKIP:
                found.add(header.id)
                return self._pruned(env, {header.id})
            if isinstance(item, iteration.Inner):
                found.add(header.id)
                return self._counted(header, item.items, env, run_body, found)
            if isinstance(item, Union) and any(option is iteration.SKIP for option in item.options):
                return m.split_slots(item, lambda option: run_body(option, dict(env), found))
            return self.node(node.body, env | {node.test: True, (_ITEM, node.cursor): item}, found)

        def over(source: Term) -> Slots:
            if (varying := iteration.varying_source(m, source)) is not None:
                return m.split_slots(varying, lambda _: over(source))
            if stepping.is_stepped(source):
                return self._stepped(node, source, env, run_body, targets)
            (items, finish), found = iteration.begin(m, source, sparse=True), {header.id}
            items = items.loops() if isinstance(items, iteration.Iterated) and items.loops else items
            end = (
                self._counted(header, items, dict(env), run_body, found)
                if isinstance(items, Items)
                else self._unrolled(header, items, dict(env), run_body, found)
            )

            def exhausted(env: Slots, found: Targets) -> Slots:
                finish()
                return self.node(node.exhausted, env | {node.test: False}, found)

            end = self._resume(header.id, exhausted, end, found)
            targets.update(found)
            return end

        def start(source: Term) -> Slots:
            self._at(header.statements[node.test].line)
            return m.split_slots(stepping.opened(m, source), over)

        return m.split_slots(
            env[node.cursor], lambda cursor: m.split_slots(cast(iteration.LoopSource, cursor).source, start)
        )

    def _stepped(
        self, node: tree.For, iterator: Term, env: Slots, run_body: Callable[..., Slots], targets: Targets
    ) -> Slots:
        header = node.header

        def stop(env: Slots, found: Targets) -> Slots:
            found.add(-header.id)
            return self._pruned(env, {-header.id})

        def step(_: Value, env: Slots, found: Targets) -> Slots:
            self._at(header.statements[node.test].line)
            more, item = stepping.pull(self.m, iterator)
            return self._either(more, env, found, functools.partial(run_body, item), stop)

        found: Targets = set()
        end = self._endless(header, env, step, found)
        end = self._resume(-header.id, lambda env, found: self.node(node.exhausted, env, found), end, found)
        targets |= found
        return end

    def _counted(
        self, header: Block, items: Items, env: Slots, run_body: Callable[..., Slots], targets: Targets
    ) -> Slots:
        m, count, before = self.m, items.length.form, dict(self.m.store.contents)
        unrollable = count.example is not None and count.example <= _MAX_UNROLLED
        short = count.static is not None and count.static <= iteration.SHORT_LOOP
        m.unrollable, m.short = m.unrollable + unrollable, m.short + short
        try:
            end, found = self._repeat(header, items.length, env, lambda i, *state: run_body(items.get(i), *state))
            targets |= found
            return end
        except (NeedsConstant, PrefersConstant) as need:
            if not (short if isinstance(need, PrefersConstant) else unrollable):
                raise
        finally:
            m.unrollable, m.short = m.unrollable - unrollable, m.short - short
        m.store.contents = before
        count_now = known_int(self.b, items.length, "a trip count")
        return self._unrolled(
            header, [functools.partial(items.get, const(k)) for k in range(count_now)], env, run_body, targets
        )

    def _unrolled(
        self,
        header: Block,
        items: Sequence[Callable[[], Term]],
        env: Slots,
        run_body: Callable[..., Slots],
        targets: Targets,
    ) -> Slots:
        env = self._pruned(env, {header.id})
        effort, position, least = self.m.effort, self.b.position, INT_MAX
        for k, item in enumerate(items):
            before = effort.operations
            env = self._resume(header.id, lambda *state, item=item: run_body(item(), *state), env, targets)
            least = min(least, effort.operations - before)
            if k and header.id in targets:
                effort.foresee(least * len(items), position)
        return env
