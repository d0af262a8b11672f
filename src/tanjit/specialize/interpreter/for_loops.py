"""A `for` loop, in the form that its iterable allows.

What has a length is counted, or unrolled. A generator runs the loop's body in place of each `yield`, so that its own
loops are the only ones. Any other iterator is stepped by a `while`.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, cast

from tanjit.core import elementwise as ew
from tanjit.core.nodes import TRUE, ZERO, Value, const
from tanjit.core.symbolic.affine import INT_MAX
from tanjit.errors import CompileError
from tanjit.frontend import structure as tree
from tanjit.ir.suspension import NO_ANSWER
from tanjit.lib.conversions import index, known_int
from tanjit.lib.values import Items, NeedsConstant, number
from tanjit.specialize.interpreter.library_frames import is_over_axes
from tanjit.specialize.interpreter.machine import DeadEnd, Iteration, PrefersConstant
from tanjit.specialize.interpreter.selectors import (
    FRAME,
    GOTO,
    ITEM,
    RESULT,
    RETURN,
    SUSPENDED,
    Outer,
    Targets,
)
from tanjit.specialize.iterables import finalizers, frames, iteration, stepping
from tanjit.specialize.iterables.frames import Frame
from tanjit.specialize.iterables.iteration import LoopSource, Thunks
from tanjit.specialize.iterables.repetition import FirstIteration
from tanjit.specialize.limits import PastLimit
from tanjit.specialize.values import joins
from tanjit.specialize.values.objects import Obj, Term, Union
from tanjit.specialize.values.store import Slots

if TYPE_CHECKING:
    from tanjit.specialize.interpreter.walker import Walker

_MAX_UNROLLED = 256
Body = Callable[[Term, Slots, Targets], Slots]


class ForLoop:
    def __init__(self, walker: Walker, node: tree.For) -> None:
        self.w, self.m, self.b = walker, walker.m, walker.b
        self.node, self.header = node, node.header
        self.suspends, self.runs_once = node.header.id in walker.code.suspending, walker.runs_once(node.header)
        self.since = walker.line_start
        """When its line began. What was made since may be a temporary, which ends with the loop."""
        self.temporaries: dict[Obj, Value] = {}
        """Those of a loop that may suspend, which an earlier step of its generator may have made."""
        self.exits: Targets = set()
        """Where its body jumps to."""

    def run(self, env: Slots, targets: Targets) -> Slots:
        def start(cursor: Term) -> Slots:
            source, taken = cast(LoopSource, cursor).source, cast(LoopSource, cursor).taken
            self.at_header()

            def over(option: Term) -> Slots:
                chosen = {key: option if x is source else x for key, x in env.items()} if self.suspends else env
                return self._split(
                    stepping.opened(self.m, option), functools.partial(self._over, taken, chosen, targets)
                )

            return self._split(source, over)

        if self.suspends:
            finalizers.note_temporaries(self.m, env[self.node.cursor], self.since)
            self.temporaries = finalizers.temporaries_in(self.m, env[self.node.cursor])
        end = self.m.split_slots(env[self.node.cursor], start)
        self.w.close_unless_suspended(self.temporaries, end, self.exits - {self.header.id})
        finalizers.close(self.m, finalizers.dropped(self.m, end.values(), self.since))
        return end

    def _exhausted(self, source: Term, env: Slots, targets: Targets) -> Slots:
        finalizers.close_if(self.m, {x: exists for x, exists in self.temporaries.items() if x is not source})
        return self.w.node(self.node.exhausted, env, targets)

    def at_header(self) -> None:
        self.w.at(self.header.statements[self.node.test].line)
        self.m.stack[-1].site = self.node.test

    def _split(self, x: Term, use: Callable[[Term], Slots]) -> Slots:
        """A generator that may be in several states is stepped, so that the body is compiled once."""
        return use(x) if frames.is_generator(x) else self.m.split_slots(x, use)

    def _over(self, taken: Term, env: Slots, targets: Targets, source: Term) -> Slots:
        m, header, found = self.m, self.header.id, {self.header.id}
        if choice := iteration.as_choice(source):
            return m.split_slots(choice, functools.partial(self._over, taken, env, targets))
        if (varying := iteration.varying_source(m, source)) is not None:
            return m.split_slots(varying, lambda _: self._over(taken, env, targets, source))
        if not stepping.is_stepped(source):
            end = self._viewed(source, taken, dict(env), found)
        else:
            end = dict(env)
            if frames.is_generator(source) and isinstance(m.store[source], Frame) and not self.runs_once:
                found.clear()
                end = Consumer(self, source).run(end, found)
            end = self.w.pick_up(header, functools.partial(self._stepped, source), end, found)
            end = self.w.pick_up(-header, functools.partial(self._exhausted, source), end, found)
        targets |= found
        return end

    def body(self, item: Term, env: Slots, targets: Targets, place: LoopSource | None = None) -> Slots:
        """`place` is where the loop would go on from, if the body suspends."""
        w, node = self.w, self.node
        if item is iteration.SKIP:
            targets.add(self.header.id)
            return w.pruned(env, {self.header.id})
        if isinstance(item, iteration.Inner):
            targets.add(self.header.id)
            return self._counted(item.items, env, self.body, targets)
        if isinstance(item, Union) and any(option is iteration.SKIP for option in item.options):
            return self.m.split_slots(item, lambda option: self.body(option, dict(env), targets, place))
        w.places[node.cursor] = place
        try:
            named = (x for key, x in self.w.pruned(env, {self.header.id}).items() if key != node.cursor)
            run = functools.partial(w.node, node.body, env | {node.test: True, (ITEM, node.cursor): item}, targets)
            fresh = dict.fromkeys(finalizers.dropped(self.m, named, self.since), TRUE)
            end = finalizers.closing_on_error(self.m, self.temporaries | fresh, run)
            self.exits |= targets
            return end
        finally:
            del w.places[node.cursor]

    def _viewed(self, source: Term, taken: Term, env: Slots, targets: Targets) -> Slots:
        m, body, kept = self.m, cast(Body, self.body), iteration.view_in(self.m, source)
        with m.fallback.using(source):
            items, finish = iteration.begin(m, source, sparse=True)
        is_dense = not isinstance(items, iteration.Sparse)
        if self.suspends:
            items = iteration.numbered_from(m, items, index(self.b, taken))

            def body(pair: Term, env: Slots, targets: Targets, /) -> Slots:
                count, item = cast(tuple[Term, Term], pair)
                return self.body(item, env, targets, LoopSource(kept, count))

        elif isinstance(items, iteration.Iterated) and items.loops:
            items = items.loops()
        if not isinstance(items, Items):
            end = self._of_thunks(items, env, body, targets)
        elif self.runs_once and is_dense:
            end = self._first(items, env, body, targets)
        else:
            end = self._counted(items, env, body, targets)

        def exhausted(env: Slots, found: Targets) -> Slots:
            finish()
            return self._exhausted(source, env, found)

        return self.w.pick_up(self.header.id, exhausted, end, targets)

    def _stepped(self, iterator: Term, env: Slots, targets: Targets) -> Slots:
        place = LoopSource(stepping.reopened(iterator))

        def step(_: Value, env: Slots, found: Targets) -> Slots:
            self.at_header()
            more, item = stepping.pull(self.m, iterator)
            return self.w.either(more, env, found, functools.partial(self.body, item, place=place), self.stop)

        return self.w.endless(self.header, env, step, targets)

    def stop(self, env: Slots, targets: Targets) -> Slots:
        targets.add(-self.header.id)
        return self.w.pruned(env, {-self.header.id})

    def _first(self, items: Items, env: Slots, body: Body, targets: Targets) -> Slots:
        targets.clear()
        is_empty, skip = self.b.emit(ew.LESS_EQUAL, items.length, ZERO), functools.partial(self.body, iteration.SKIP)
        return self.w.either(is_empty, env, targets, skip, lambda *state: body(items.get(ZERO), *state))

    def _counted(self, items: Items, env: Slots, body: Body, targets: Targets) -> Slots:
        m, count, before = self.m, items.length.form, dict(self.m.store.contents)
        is_table = count.static in m.table_lengths
        unrollable = is_table or (count.example is not None and count.example <= _MAX_UNROLLED)
        short = count.static is not None and count.static <= iteration.SHORT_LOOP
        if short and is_over_axes(m.stack[-1].definition, count):
            return self._unrolled(iteration.first_thunks(items, count.constant), env, body, targets)
        m.unrollable, m.short = m.unrollable + unrollable, m.short + short
        try:
            end, found = self.w.repeat(self.header, items.length, env, lambda i, *state: body(items.get(i), *state))
            targets |= found
            return end
        except (CompileError, PrefersConstant) as need:
            helps = unrollable if isinstance(need, NeedsConstant) else is_table and not isinstance(need, PastLimit)
            if not (short if isinstance(need, PrefersConstant) else helps):
                raise
        finally:
            m.unrollable, m.short = m.unrollable - unrollable, m.short - short
        m.store.contents = before
        count_now = known_int(self.b, items.length, "a trip count")
        return self._unrolled(iteration.first_thunks(items, count_now), env, body, targets)

    def _of_thunks(self, items: Thunks, env: Slots, body: Body, targets: Targets) -> Slots:
        m, header = self.m, self.header.id
        if len(items) < self.b.target.thresholds.repeated_items or self.suspends or not self.b.target.outlines:
            return self._unrolled(items, env, body, targets)
        first = FirstIteration(m, self.w.pruned(env, {header}), len(items))
        env = self._unrolled(items[:1], env, body, targets)
        if targets == {header} and first.is_worth_repeating(env):
            rest, before, position = iteration.as_items(m, items[1:]), dict(m.store.contents), self.b.position

            def step(i: Value, env: Slots, found: Targets) -> Slots:
                return first.checked(lambda: body(rest.get(i), env, found))

            m.unrollable += 1
            try:
                with m.effort.within(first.budget), m.without_python():
                    end, found = self.w.repeat(self.header, rest.length, env, step)
                targets |= found
                return end
            except CompileError as error:
                if isinstance(error, PastLimit) and m.effort.is_spent:
                    raise
                m.store.contents, self.b.position = before, position
            finally:
                m.unrollable -= 1
        return self._unrolled(items[1:], env, body, targets, is_begun=True)

    def _unrolled(self, items: Thunks, env: Slots, body: Body, targets: Targets, is_begun: bool = False) -> Slots:
        header = self.header.id
        env = env if is_begun else self.w.pruned(env, {header})
        effort, position, least, outer = self.m.effort, self.b.position, INT_MAX, self.m.unrolled
        for k, item in enumerate(items):
            before = effort.operations
            self.m.unrolled = (*outer, Iteration(k + is_begun, len(items) + is_begun, before))
            try:
                env = self.w.pick_up(header, lambda *state, item=item: body(item(), *state), env, targets)
            finally:
                self.m.unrolled = outer
            least = min(least, effort.operations - before)
            if k and header in targets:
                effort.foresee(least * (len(items) - k - 1), position)
        return env


class Consumer:
    """A loop as its generator sees it. The generator suspends only if the body leaves the loop, or steps it itself."""

    def __init__(self, loop: ForLoop, generator: Obj) -> None:
        self.loop, self.m, self.generator = loop, loop.m, generator
        self.stack, self.on_check, self.position = list(loop.m.stack), loop.b.on_check, loop.b.position
        self.varying = [Outer(key) for key in loop.w.varying(loop.header)]

    def run(self, env: Slots, targets: Targets) -> Slots:
        m, loop, found = self.m, self.loop, Targets()

        def finished(end: Slots, exits: Targets) -> Slots:
            m.mutate(self.generator, frames.Finished(end[RESULT]))
            return loop.stop(_outer(end), exits)

        def left(end: Slots, exits: Targets) -> Slots:
            m.mutate(self.generator, end[FRAME])
            exits |= {target - SUSPENDED for target in found - {RETURN}}
            return loop.w.pruned(_outer(end) | {GOTO: self._moved(end[GOTO], -SUSPENDED)}, exits)

        with frames.running(m, self.generator) as frame:
            walker = loop.w.for_frame(frame, self)
            end = walker.proceed(frame, _inner(loop.w.pruned(env, {loop.header.id})), found)
        return walker.conclude(end, found, targets, finished, left)

    def take(self, walker: Walker, frame: Frame, item: Term, env: Slots, targets: Targets) -> Slots:
        """Run the body at a `yield` of the generator that `walker` is in, and go on from there if it may."""
        m, loop, node, found = self.m, self.loop, frame.site.node, Targets()
        m.mutate(self.generator, frame)
        end = self._body(item, _outer(env), found)
        state = m.store[self.generator]
        m.mutate(self.generator, frames.FINISHED)

        def onward(_: Slots, exits: Targets) -> Slots:
            own = {v: env[v] for v in node.live} | {node.at: NO_ANSWER}
            return walker.node(node.onward, own | _inner(loop.w.pruned(end, {loop.header.id})), exits)

        exits = {target + SUSPENDED for target in found}
        leaving = _inner(end) | {GOTO: self._moved(end[GOTO], SUSPENDED), FRAME: state}
        if joins.is_unchanged(m.b, state, frame):
            leaving = walker.pick_up(loop.header.id + SUSPENDED, onward, leaving, exits)
        targets |= exits
        return leaving

    def _body(self, item: Term, env: Slots, targets: Targets) -> Slots:
        m, b, place = self.m, self.m.b, LoopSource(self.generator)
        inside = m.stack, b.on_check
        m.stack, b.on_check, b.position = list(self.stack), self.on_check, self.position
        try:
            # What the body raises does not pass through the generator.
            end = m.attempt(lambda: self.loop.body(item, env, targets, place), conditional=False)
        except joins.Mismatch as mismatch:
            mismatch.variable = Outer(mismatch.variable)
            raise
        finally:
            m.stack[-1].site = self.loop.node.test
            m.stack, b.on_check = inside
        if end is None:
            raise DeadEnd
        return end

    def _moved(self, selector: Term, by: int) -> Term:
        return number(self.m.b.add(index(self.m.b, selector), const(by)), weak=True)


def _inner(env: Slots) -> Slots:
    return {Outer(key): x for key, x in env.items() if key != GOTO}


def _outer(env: Slots) -> Slots:
    return {key.key: x for key, x in env.items() if isinstance(key, Outer)}
