"""Walk one function's structured IR.

A jump does not leave at once: it puts its target in `GOTO`, and the construct that owns the target picks it up.
Where paths with different targets meet, `GOTO` becomes a run-time selector, so no code is compiled twice.
"""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

from tanjit.core import elementwise as ew
from tanjit.core.faults import Fault
from tanjit.core.nodes import ZERO, CoreError, Value, const
from tanjit.core.symbolic.affine import INT_MAX
from tanjit.errors import CompileError, Line, Position
from tanjit.frontend import structure as tree
from tanjit.ir import intrinsics
from tanjit.ir.nodes import Block, Branch, Definition, Global, Statement, Var
from tanjit.ir.verifier import fault
from tanjit.lib.conversions import scalar
from tanjit.lib.values import Opaque
from tanjit.specialize.arrays.reshaping import change_object
from tanjit.specialize.interpreter import nan_checks
from tanjit.specialize.interpreter.for_loops import Consumer, ForLoop
from tanjit.specialize.interpreter.forecast import forecast
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.selectors import (
    FRAME,
    GOTO,
    ITEM,
    RESULT,
    RETURN,
    SUSPENDED,
    YIELDED,
    Outer,
    Targets,
    Way,
    suspends,
)
from tanjit.specialize.iterables import finalizers, frames
from tanjit.specialize.iterables.cursors import open_cursor
from tanjit.specialize.iterables.frames import Frame, Site
from tanjit.specialize.iterables.iteration import LoopSource
from tanjit.specialize.python.predicates import truth
from tanjit.specialize.typed_ir.declared import require_type
from tanjit.specialize.values.joins import Mismatch
from tanjit.specialize.values.objects import Obj, Term, now
from tanjit.specialize.values.store import Slots

_MISUSE = (ArithmeticError, AssertionError, AttributeError, CoreError, LookupError, TypeError, ValueError)
"""What a handler raises for operands that lowered source would never give it."""


class Walker:
    """Each method takes the variables on entry and gives them on exit, adding to `targets` where it may go."""

    def __init__(self, m: Machine, code: tree.Structured, visible: bool, consumer: Consumer | None = None) -> None:
        self.m, self.b, self.code = m, m.b, code
        self.caller: Position = m.b.position
        self.visible = visible
        self.edited = any(call.edited for call in m.stack)
        self.consumer = consumer
        """The loop whose body this generator runs at each `yield`."""
        self.places: dict[Var, LoopSource | None] = {}
        """How far each enclosing `for` has come, by its cursor."""
        self.line: int | None = None
        self.line_start = now()

    def run(self, args: Sequence[Term]) -> Term:
        def started(end: Slots, _: Targets) -> Slots:
            return {RESULT: self.m.split(end[FRAME], lambda frame: frames.start(self.m, cast(Frame, frame)))}

        try:
            first, found, whole = self.code.ir.block(1), Targets(), functools.partial(self.node, self.code.root)
            end = self._scope(whole, self._received(first, dict(zip(first.arguments, args))), found)
            return cast(Term, self.conclude(end, found, set(), lambda end, _: end, started)[RESULT])
        except Mismatch as mismatch:
            raise self._explained(mismatch) from None

    def _scope(self, way: Way, env: Slots, targets: Targets) -> Slots:
        since, end = now(), way(env, targets)
        finalizers.require_closed(self.m, end.values(), since, {})
        return end

    def for_frame(self, frame: Frame, consumer: Consumer) -> Walker:
        return Walker(self.m, frame.site.code, frame.site.visible, consumer)

    def proceed(self, frame: Frame, outer: Slots, targets: Targets) -> Slots:
        """Go on from where `frame` stopped: with the rest of each construct around that place, from the inside out."""
        route, env = self.code.routes[frame.site.node], frame.variables() | outer
        loops = [node for node in route if isinstance(node, tree.For)]
        temporaries = [finalizers.temporaries_in(self.m, env.get(loop.cursor)) for loop in loops]

        def run(code: tree.Node, env: Slots, targets: Targets) -> Slots:
            around = {x: exists for of_loop in reversed(temporaries) for x, exists in of_loop.items()}
            return finalizers.closing_on_error(self.m, around, functools.partial(self.node, code, env, targets))

        try:
            env = run(frame.site.node.onward, env, targets)
            for child, parent in itertools.pairwise(reversed(route)):
                if isinstance(parent, tree.For):
                    self.close_unless_suspended(temporaries.pop(), env, targets - {parent.header.id})
                for label, code in tree.following(parent, child):
                    env = self.pick_up(label, functools.partial(run, code), env, targets)
        except Mismatch as mismatch:
            if not isinstance(mismatch.variable, Outer):
                raise self._explained(mismatch) from None
            mismatch.variable = mismatch.variable.key
            raise
        return env

    def close_unless_suspended(self, temporaries: dict[Obj, Value], env: Slots, targets: Targets) -> None:
        """After a loop, whose temporaries end with it."""
        if exits := [self._goes_to(label, env) for label in targets if temporaries and not suspends(label)]:
            finalizers.close_if(self.m, temporaries, functools.reduce(functools.partial(self.b.emit, ew.OR), exits))

    def conclude(self, env: Slots, found: Targets, targets: Targets, returned: Way, suspended: Way) -> Slots:
        """Go on from the end of the code, which has gone to any of `found`."""
        if found == {RETURN} or RETURN not in found:
            return (returned if RETURN in found else suspended)(env, targets)
        return self.either(self._goes_to(RETURN, env), env, targets, returned, suspended)

    def _explained(self, mismatch: Mismatch) -> CompileError:
        """Name the lines that give the variable its values."""
        ir, lines = self.code.ir, []
        home = next((block for block in ir.blocks if mismatch.variable in block.arguments), None)
        for branch in (branch for block in ir.blocks for branch in block.branches):
            if branch.to == (home.id if home else RETURN) and (home or mismatch.variable == RESULT):
                given = branch.args[home.arguments.index(mismatch.variable) if home else 0]
                lines.append(next((s.line for v, s in ir if isinstance(given, Var) and v == given), branch.line))
        places = [line for line in dict.fromkeys(lines) if isinstance(line, Line)]
        return CompileError(
            mismatch.cause, mismatch.remedy, (*self.caller, *places[::-1]) if places else self.b.position
        )

    def at(self, line: int | None) -> None:
        if line != self.line:
            self.line, self.line_start = line, now()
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
                case tree.Code(block, exit, part):
                    self._statements(block, part, env)
                    node = exit
                case tree.Suspend():
                    return self._suspend(node, env, targets)
                case tree.Jump(branch, onward) if onward:
                    env |= self._passed(branch, env)
                    node = onward
                case tree.Jump(branch):
                    targets.add(branch.to)
                    return self.pruned(env | self._passed(branch, env) | {GOTO: branch.to}, {branch.to})
                case tree.If():
                    return self._if(node, env, targets)
                case tree.Sequence(first, joins):
                    inner: Targets = set()
                    env = self.node(first, env, inner)
                    for label, code in joins:
                        env = self.pick_up(label, functools.partial(self.node, code), env, inner)
                    targets |= inner
                    return env
                case tree.Loop():
                    return self._while(node, env, targets)
                case tree.For():
                    return ForLoop(self, node).run(env, targets)

    def _suspend(self, node: tree.Suspend, env: Slots, targets: Targets) -> Slots:
        self.at(node.statement.line)
        item = next((self.operand(x, env) for x in node.statement.expr.args), None)
        site = Site(self.m.stack[-1].definition, self.code, node, self.visible, self.m.stack[-1].edited)
        frame = Frame.of(site, env | {cursor: place for cursor, place in self.places.items() if place})
        finalizers.note_delegates(self.m, frame)
        if self.consumer:
            return self.consumer.take(self, frame, item, env, targets)
        targets.add(SUSPENDED)
        return {GOTO: SUSPENDED, FRAME: frame, YIELDED: item}

    def _statements(self, block: Block, part: Sequence[tuple[Var, Statement]], env: Slots) -> None:
        self.m.effort.statements = self.b.made
        self.m.effort.spend(len(part), len(self.m.stack) + self.b.region.depth, self.b.position)
        if self.m.effort.is_due_a_forecast():
            self.m.effort.foresee(forecast(self.m), self.b.position)
        for v, statement in part:
            self.at(statement.line)
            self.m.stack[-1].site = v
            expr = statement.expr
            if expr.fn is intrinsics.current and (ITEM, *expr.args) in env:
                env[v] = env[ITEM, *expr.args]
                continue
            if expr.fn is intrinsics.store_global:  # the namespace is not a dict to be read
                env[v] = self.m.call(expr.fn, Opaque(expr.args[0]), *(self.operand(x, env) for x in expr.args[1:]))
                continue
            fn, *args = (self.operand(x, env) for x in (expr.fn, *expr.args))
            keywords = {name: self.operand(x, env) for name, x in expr.keywords}
            if change_object(self.m, env, fn, args, keywords):
                env[v] = None
                continue
            is_cursor = v in self.code.stepped
            call = functools.partial(open_cursor, self.m) if is_cursor else functools.partial(self.m.call, fn)
            if self.visible and self.m.inputs.debug_nans:
                call = functools.partial(nan_checks.watched, self.m, call)
            try:
                env[v] = call(*args, **keywords)
            except _MISUSE as error:
                if not self.edited:
                    raise
                raise fault(f"this call is malformed: {error}", block, v) from None
            require_type(self.m, env[v], statement.type, block, v)
            if self.m.cleanups.bodies and self.visible:
                live = tree.live_after(block, v, self.code.live)
                roots = [x for key, x in env.items() if key in live or not isinstance(key, Var)]
                roots += filter(None, self.places.values())
                finalizers.close(self.m, finalizers.dropped(self.m, roots, self.line_start))

    def _passed(self, branch: Branch, env: Slots) -> Slots:
        self.at(branch.line)
        names = self.code.ir.block(branch.to).arguments if branch.to else [RESULT]
        passed = {name: self.operand(x, env) for name, x in zip(names, branch.args)}
        return self._received(self.code.ir.block(branch.to), passed) if branch.to else passed

    def _received(self, block: Block, passed: Slots) -> Slots:
        """Types are checked on each way in, so that a wrong one is an error before the program runs."""
        for v in block.arguments:
            require_type(self.m, passed[v], block.types.get(v), block, v)
        return passed

    def pruned(self, env: Slots, targets: Targets) -> Slots:
        live: set[Any] = {GOTO}
        for target in map(abs, targets):
            if target == RETURN or suspends(target):
                live.update([FRAME, YIELDED] if target else [RESULT])
            else:
                live.update([*self.code.live[target], *self.code.ir.block(target).arguments])
        kept = {key: x for key, x in env.items() if key in live or type(key) is Outer}
        return kept | {GOTO: min(targets)} if len(targets) == 1 else kept

    def _if(self, node: tree.If, env: Slots, targets: Targets) -> Slots:
        self.at(node.line)
        activation, ways = self.m.stack[-1], [node.then, node.otherwise]
        if isinstance(node.condition, Var):
            activation.site, activation.is_testing = node.condition, True
        try:
            condition = truth(self.m, self.operand(node.condition, env))
        finally:
            activation.is_testing = False
        if tree.only_raises(node.otherwise):
            condition, ways = self.b.emit(ew.NOT, condition), ways[::-1]
        return self.either(condition, env, targets, *(functools.partial(self.node, way) for way in ways))

    def either(self, condition: Value, env: Slots, targets: Targets, *ways: Way) -> Slots:
        def take(way: Way) -> Slots:
            found: Targets = set()
            end = self._scope(way, dict(env), found)
            targets.update(found)
            return end

        return self.m.branch(condition, lambda: take(ways[0]), lambda: take(ways[1]))

    def _goes_to(self, label: int, env: Slots) -> Value:
        return self.b.emit(ew.EQUAL, scalar(self.b, env[GOTO]), const(label))

    def pick_up(self, label: int, run: Way, env: Slots, targets: Targets) -> Slots:
        """Go on with `run` on the paths that jumped to `label`. `targets` holds all that are pending."""
        if label not in targets:
            return env
        others = targets - {label}
        targets.clear()
        if not others:
            return run(env, targets)

        def elsewhere(env: Slots, found: Targets) -> Slots:
            found |= others
            return self.pruned(env, others)

        return self.either(self._goes_to(label, env), env, targets, run, elsewhere)

    def repeat(
        self, header: Block, limit: Value, env: Slots, run: Callable[[Value, Slots, Targets], Slots]
    ) -> tuple[Slots, Targets]:
        found: Targets = set()

        def step(counter: Value, variables: Slots) -> Slots:
            found.clear()
            exits: Targets = set()
            generators = finalizers.carried(self.m, variables)
            end = run(counter, variables, exits)
            finalizers.require_closed(self.m, end.values(), self.m.loop_start, generators)
            found.update(exits)
            return end

        start = self.pruned(env, {header.id})
        if limit.form == INT_MAX:  # it runs at least once, so it only hands its selector on
            del start[GOTO]
        return self.m.loop(limit, start, self.varying(header), step, functools.partial(self._goes_to, header.id)), found

    def runs_once(self, header: Block) -> bool:
        """Whether the loop suspends before it can come to a second iteration."""
        return self.consumer is None and header.id in self.code.always_suspending

    def varying(self, header: Block) -> list[Hashable]:
        """The variables that the loop may be expected to change."""
        runs_body = self.consumer and header.id in self.code.suspending
        return [*header.arguments, *(self.consumer.varying if self.consumer and runs_body else ())]

    def _while(self, node: tree.Loop, env: Slots, targets: Targets) -> Slots:
        return self.endless(node.header, env, lambda _, *state: self.node(node.body, *state), targets)

    def endless(
        self, header: Block, env: Slots, run: Callable[[Value, Slots, Targets], Slots], targets: Targets
    ) -> Slots:
        if self.runs_once(header):
            return run(ZERO, env, targets)
        env, found = self.repeat(header, const(INT_MAX), env, run)
        found.discard(header.id)
        if not found:
            self.m.fail(Fault(RuntimeError, ("this loop never ends",)))
        targets |= found
        return self.pruned(env, found)
