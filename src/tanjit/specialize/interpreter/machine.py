"""The state of one specialisation, and run-time control flow over it: branches and loops that join the store.

A path that can't go on, because it raises or can't be compiled, emits a failing `check` and ends in `DeadEnd`.
"""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from types import CellType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, cast

from tanjit.analysis.reductions import earlier_total
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.faults import Fault, literal
from tanjit.core.marks import UNMARKED, Marks
from tanjit.core.nodes import FALSE, TRUE, Const, Region, Value, const, next_id
from tanjit.core.symbolic import ranges
from tanjit.errors import CompileError
from tanjit.ir.intrinsics import UNDEFINED
from tanjit.ir.nodes import Definition, Var
from tanjit.lib.conversions import unchecked
from tanjit.lib.values import Mixed, NeedsConstant, Number, Throw, plain
from tanjit.specialize.boundary.inputs import Inputs
from tanjit.specialize.fallback.state import Fallback
from tanjit.specialize.interpreter.constant_evaluation import Knowledge, changed_later
from tanjit.specialize.interpreter.interception import InterceptingBuilder, OnCheck
from tanjit.specialize.interpreter.library_frames import settled
from tanjit.specialize.interpreter.tail_merging import merge_arms, substituted
from tanjit.specialize.limits import Effort, PastLimit
from tanjit.specialize.values import joins, number_kinds
from tanjit.specialize.values.boxes import Boxes
from tanjit.specialize.values.joins import ABSENT, Kind, Mismatch
from tanjit.specialize.values.number_kinds import MixedKind, NumberKind, Widenings
from tanjit.specialize.values.objects import Obj, Term, Union, is_constant, is_dict, is_set, now
from tanjit.specialize.values.origins import Origin, Origins
from tanjit.specialize.values.stand_ins import StandIns, carried_twice
from tanjit.specialize.values.store import Slots, Store

if TYPE_CHECKING:
    from tanjit.specialize.functions.outlining import Helper
    from tanjit.specialize.functions.recursion import Signature

Kinds = dict[Hashable, Kind]
"""By variable or by object, as `Slots` are."""


class DeadEnd(Exception):
    """The path being compiled never gets past this point."""


class PrefersConstant(Exception):
    """A short loop should be unrolled, so that an index into a list or a tuple is constant."""


class ChangedInList(Exception):
    """An object of the class `args[0]` changes, but a list holds it by value. Specialisation starts again."""


@dataclass
class Activation:
    """A call that is being inlined."""

    definition: Definition
    region: Region
    edited: bool = False
    """Its IR may not be what the front end made."""
    reentered: int = 0
    """How often it has called itself, at any depth."""
    site: Var | None = None
    """The statement that it has reached."""
    is_testing: bool = False
    """It is asking whether the value of that statement is true."""
    first_value: int = field(default_factory=next_id)
    """No Core value that it makes has a lesser id."""
    package: str = ""
    """The one that its code is installed with, if any."""
    is_wrapper: bool = False
    is_whole: bool = False
    """If anything in it can't be compiled, Python makes the whole call."""
    is_strict: bool = False
    operations: int = 0
    """Of `Effort`, when it began."""


class Iteration(NamedTuple):
    """Of a loop that is being unrolled."""

    number: int
    total: int
    operations: int
    """Of `Effort`, when it began."""


@dataclass
class Cleanups:
    """What it takes to tell which generators have something to do when they are dropped."""

    bodies: set[Definition] = field(default_factory=set)
    """Those of a `try` or a `with` that yield, and that would see their generator being closed."""
    originals: set[Obj] = field(default_factory=set)
    """The generators that have not been through a join. Any other may stand for nothing on some paths."""
    delegates: set[Origin | None] = field(default_factory=set)
    """The origins of those that another generator holds."""
    temporaries: set[Origin] = field(default_factory=set)
    """The origins of those that the header of a loop makes, where that loop may suspend."""


@dataclass
class Machine:
    b: InterceptingBuilder
    inputs: Inputs
    store: Store
    call: Callable[..., Term] = field(init=False)
    """`call(function, *args, **keywords)`, for any callable value."""
    stack: list[Activation] = field(default_factory=list)
    recursions: dict[Definition, Signature] = field(default_factory=dict)
    helpers: dict[Definition, Helper] = field(default_factory=dict)
    plain_check: OnCheck | None = None
    """The builder's `on_check` outside any `try`."""
    unrollable: int = 0
    """How many of the enclosing loops could be unrolled, and how many of those are short."""
    short: int = 0
    table_lengths: set[int] = field(default_factory=set)
    """Of the sequences of tuples that were made arrays. A loop as long is unrolled if it can't be compiled as one."""
    effort: Effort = field(default_factory=Effort)
    mutated: set[Obj] = field(default_factory=set)
    """The objects from outside that are changed anywhere."""
    derivatives: int = 0
    """How many derivatives are being taken of the code at this point."""
    taped: Region | None = None
    """The body of the outermost of those that are in reverse mode, unless there are none at all."""
    unrolled: tuple[Iteration, ...] = ()
    """The iteration that each of the enclosing unrolled loops has reached."""
    repeats: int = 0
    """It grows with each function that is compiled for a transform which runs it more than once."""
    unseen: int = 0
    """How many of the enclosing calls are ones that Python would not have made."""
    ruled: dict[Any, int] = field(default_factory=dict)
    """For each custom rule that is being compiled, how many derivatives may still be taken of a call inside it."""
    loop_start: int = -1
    """The age at which the innermost loop began."""
    widenings: Widenings = field(default_factory=Widenings)

    kept_apart: set[type] = field(default_factory=set)
    """The classes of objects that were seen to change after going into a list. A loop that lists one is unrolled."""
    cleanups: Cleanups = field(default_factory=Cleanups)
    origins: Origins = field(default_factory=Origins)
    windows: list[tuple[Value, Value]] = field(default_factory=list)
    """Each array that `sliding_window_view` was given, with the copy that stands for its windows."""

    fallback: Fallback = field(default_factory=Fallback)
    deferring: int = 0
    """How many of the enclosing paths are conditional."""

    def __post_init__(self) -> None:
        self.known = Knowledge(self.inputs)
        self.b.as_constant = self.known.as_constant
        loaded, load = self.inputs.loaded.get, self.inputs.load
        self.store.boxes = Boxes(self.b, self.origins, self.place, self.store, self._scope, loaded, load)

    def _scope(self) -> Region:
        functions = [signature.function.body for signature in self.recursions.values()]
        inner = (x for x in self.known.open_regions()[:0:-1] if x.parameters and not x.repeats and x not in functions)
        return next(inner, self.b.root)

    def place(self) -> tuple[Hashable, ...]:
        return tuple((call.definition, call.site) for call in self.stack)

    def may_call_python(self) -> bool:
        return not self.fallback.is_strict and not (self.stack and self.stack[-1].is_strict)

    @contextlib.contextmanager
    def without_python(self) -> Iterator[None]:
        """For code that is compiled only to be looked at."""
        state = self.fallback
        outer = state.is_strict, state.session, state.guards, self.deferring
        state.is_strict, state.session, state.guards, self.deferring = True, None, [], self.deferring + 1
        try:
            yield
        finally:
            state.is_strict, state.session, state.guards, self.deferring = outer

    def is_conditional(self, outer: Region | None = None) -> bool:
        """Whether there is a branch between that region and here."""
        regions = self.known.open_regions()[outer.depth + 1 if outer else 0 :]
        return any(not x.repeats and self.b.entrances.get(x, (None,))[0] for x in regions)

    def mutate(self, obj: Obj, contents: Term) -> None:
        self.fallback.before_change(obj)
        if obj in self.store.frozen:
            self.store.boxes.require(obj, contents)
            if obj.stands_for not in self.kept_apart:
                raise ChangedInList(obj.stands_for)
            cause = f"changing a `{obj.stands_for.__name__}` that is in a list of run-time length can't be compiled"
            raise NeedsConstant(cause, "Use an array, or finish the item before it goes into the list.")
        self.mutated.update([obj] if obj.source else [])
        self.store.change(obj, contents)

    def fail(self, fault: Fault, *details: Value) -> NoReturn:
        self.b.perform(ops.CHECK, FALSE, *details, fault=fault)
        raise DeadEnd

    def attempt(self, run: Callable[[], Slots], *, conditional: bool = True) -> Slots | None:
        """What `run` gives, or None if the path ends. On a conditional path, a `CompileError` waits for run time."""
        depth = len(self.stack)
        self.deferring += conditional
        try:
            return run()
        except DeadEnd:
            pass
        except Throw as thrown:
            args = tuple(
                literal(arg) if isinstance(arg, str) else arg for arg in thrown.error.args or [str(thrown.error)]
            )
            self.b.perform(ops.CHECK, FALSE, fault=Fault(type(thrown.error), args))
        except CompileError as error:
            error.position = error.position or self.b.position
            may_unroll = isinstance(error, NeedsConstant) and self.unrollable
            if not conditional or may_unroll or isinstance(error, Mismatch | PastLimit):
                raise
            guard = self.fallback.guards[-1] if self.fallback.guards else None
            if guard and guard.may_call and self.may_call_python() and not self.is_conditional(guard.region):
                raise  # Python takes over now
            self.b.position = error.position
            self.b.perform(ops.CHECK, FALSE, fault=self.fallback.deferred(error))
        finally:
            self.deferring -= conditional
            del self.stack[depth:]
        return None

    def _path(self, region: Region, start: Slots, run: Callable[[Slots], Slots]) -> Slots | None:
        since, position = now(), self.b.position
        with self.b.inside(region):
            variables = self.store.enter(start)
            end = self.attempt(lambda: run(variables))
        self.b.position = position
        return None if end is None else self.store.leaving(end, since)

    def branch(
        self,
        condition: Value,
        then: Callable[[], Slots],
        otherwise: Callable[[], Slots],
        merge: Callable[[Value, Region, Region], Sequence[Value]] | None = None,
    ) -> Slots:
        """Run both ways, and join their variables and their stores. `merge` may emit the two as one."""
        if self.stack and self.stack[-1].package not in ("", "tanjit"):
            condition = settled(self.b, condition)
        if isinstance(condition, Const):
            return then() if condition.value else otherwise()
        b, start, windows = self.b, dict(self.store.contents), len(self.windows)
        self.effort.branch(b.region.depth, b.position)
        arms = b.arm(condition, True), b.arm(condition, False)
        first = self._path(arms[0], start, lambda _: then())
        if first is None:
            self._guard(condition, *arms)
            self.store.contents = start
            return otherwise()
        second = self._path(arms[1], start, lambda _: otherwise())
        ends = [first, dict.fromkeys(first, ABSENT) if second is None else second]
        joined: Slots = {}
        carried: Kinds = {}
        for key in first | ends[1]:
            values = [first.get(key, ABSENT)] if second is None else [self.store.lookup(end, key) for end in ends]
            if values[0] is values[-1] is start.get(key):
                joined[key] = values[0]
            else:
                carried[key] = self._unify(key, [joins.kind_of(x, b, b.region) for x in values if x is not ABSENT])
        for arm, end in zip(arms, ends):
            with b.inside(arm):
                arm.yields = self._flatten(carried, end)
        if second is not None:
            self._keep_sums(carried, arms, ends)
        results = iter((merge if merge and len(self.windows) == windows else b.choose)(condition, *arms))
        return self.store.enter(joined | {key: joins.rebuild(kind, results) for key, kind in carried.items()})

    def _keep_sums(self, carried: Kinds, arms: tuple[Region, Region], ends: list[Slots]) -> None:
        """An arm that lacks a total, as after `continue`, gives the total so far. Any other stand-in hides the sum."""
        keys = [key for key, kind in carried.items() for _ in joins.slots(kind)]
        for arm, other, end in zip(arms, arms[::-1], ends):
            arm.yields = tuple(
                (self.store.lookup(end, key) is ABSENT and earlier_total(x, self.b.region)) or own
                for key, own, x in zip(keys, arm.yields, other.yields, strict=True)
            )

    def _guard(self, condition: Value, failing: Region, passing: Region) -> None:
        """Leave the path that raises on its own, so that what follows is not nested in a branch."""
        b = self.b
        if [s.op for s in failing.statements] == [ops.CHECK]:
            check, position = failing.statements[0], b.position
            b.position = check.position
            b.perform(ops.CHECK, b.emit(ew.NOT, condition), *check.operands[1:], **check.attributes)
            b.position = position
        else:
            b.close_if(condition, failing, passing)
            b.region.known += ranges.implied(condition, False)

    def _unify(self, key: Hashable, options: Sequence[Kind]) -> Kind:
        try:
            return joins.unify_all(self.b, options)
        except Mismatch as mismatch:
            if is_dict(key) or is_set(key):  # it has too many choices of keys
                self.origins.require_table(self.store.boxes.origin_of(key))
            mismatch.variable = key
            raise

    def _flatten(self, carried: Kinds, slots: Slots) -> tuple[Value, ...]:
        return tuple(
            v for key, kind in carried.items() for v in joins.flatten(self.b, kind, self.store.lookup(slots, key))
        )

    def choose(self, condition: Value, then: Callable[[], Term], otherwise: Callable[[], Term]) -> Term:
        return cast(Term, self.branch(condition, lambda: {0: then()}, lambda: {0: otherwise()})[0])

    def tuple_of(self, x: Term) -> tuple[Term, ...]:
        if not isinstance(items := self.call(tuple, x), tuple):
            raise CompileError("the length of this sequence depends on the path taken", "Give it one length.")
        return items

    def varies(self, x: Term) -> bool:
        """Whether using `x` takes a `split`."""
        contents = self.store.contents.get(x) if isinstance(x, Obj) and x.stands_for is not CellType else x
        return isinstance(contents, Union | Mixed)

    @contextlib.contextmanager
    def outside_derivatives(self) -> Iterator[None]:
        """Compile inside this what no derivative will look into."""
        outer, self.derivatives, self.ruled = (self.derivatives, self.ruled), 0, {}
        try:
            yield
        finally:
            self.derivatives, self.ruled = outer

    def split(self, x: Term, use: Callable[[Term], Term]) -> Term:
        """`use(x)`, with a branch for each option if it is a union."""
        return cast(Term, self.split_slots(x, lambda option: {0: use(option)})[0])

    def split_slots(self, x: Term, use: Callable[[Term], Slots]) -> Slots:
        if isinstance(x, Obj) and self.varies(x):  # an object whose keys or attributes depend on the path

            def holding(contents: Term) -> Slots:
                self.store.contents[x] = contents
                return use(x)

            return self.split_slots(self.store.at(x), holding)
        if isinstance(x, Mixed):
            return self._split_number(x, use)
        if not isinstance(x, Union):
            return use(x)
        # `None` and the like go first: they tend to raise, which leaves the rest outside any branch.
        order = sorted(range(len(x.options)), key=lambda k: x.options[k] is not None and x.options[k] is not UNDEFINED)

        def cases(k: int, *rest: int) -> Slots:
            if not rest:
                return self.split_slots(x.options[k], use)
            return self.branch(self.b.emit(ew.EQUAL, x.tag, const(k)), lambda: cases(k), lambda: cases(*rest))

        return cases(*order)

    def _split_number(self, x: Mixed, use: Callable[[Term], Slots], first: int = 0) -> Slots:
        b, option, dtype = self.b, x.options[first], x.value.dtype
        known = {x.value: unchecked(b, plain(option), dtype)} if is_constant(plain(option)) else {}

        def folded(y: Term) -> Term:
            """What follows from a constant is one too. So `1 / max(x, 0.1) ** 2` needs no test for a zero."""
            if type(y) is not Number or not known:
                return y
            value = substituted(b, y.value, known)
            return Number(value, y.weak, promoted=y.value) if isinstance(value, Const) else y

        def own() -> Slots:
            return {key: folded(y) for key, y in use(option).items()}

        if first == len(x.flags):
            return use(option)
        merge = functools.partial(merge_arms, b, later=x.flags[first + 1 :], known=known)
        later, start = functools.partial(self._split_number, x, use, first + 1), dict(self.store.contents)
        try:
            return self.branch(x.flags[first], later, own, merge)
        except Mismatch:  # as a dict's key it may pick a string or a number, so the version is for one option
            if (flag := b.as_constant(x.flags[first])) is None:
                raise
            self.store.contents = start
            return self.branch(flag, later, own)

    def loop(
        self,
        limit: Value,
        variables: Slots,
        varying: Iterable[Hashable],
        step: Callable[[Value, Slots], Slots],
        again: Callable[[Slots], Value] = lambda _: TRUE,
        marks: Marks = UNMARKED,
    ) -> Slots:
        """Run `step(counter, variables)` up to `limit` times, while `again`. It is compiled until the kinds of all
        that it changes stop widening. `varying` is a first guess at the variables among those."""
        b, outer, since = self.b, self.b.region, now()
        start, stand_ins = variables | self.store.contents, StandIns(b)
        carried = {key: joins.opened(joins.kind_of(variables[key], b, outer)) for key in varying}
        around, own = self.widenings, self.widenings.inner(self.place())
        for key, kind in own.numbers.items():
            if isinstance(first := carried.get(key), NumberKind | MixedKind):
                carried[key] = number_kinds.join(first, kind)
        for attempt in range(joins.MOST_ROUNDS):
            self.store.boxes.require_finite(carried.values() if attempt > 2 else ())
            body, changes = b.loop_body(limit), self._changes()
            entry = start | self._parameters(body, carried)
            b.starts_with(body, functools.partial(self._flatten, carried, start))
            enclosing, self.loop_start, self.widenings = self.loop_start, since, own.begun()
            try:
                end = self._path(body, entry, functools.partial(step, body.counter))
            finally:
                self.loop_start, self.widenings = enclosing, around
            with b.inside(body):
                end = end and self._unshared(end, stand_ins)
                widened, outputs = self._widen(carried, start, end or {}, outer, stand_ins)
            if widened == carried and self._changes() == changes:
                break
            carried = widened
        else:
            raise CompileError("a variable's type keeps changing in this loop", "Give it one type before the loop.")
        own.numbers = {key: kind for key, kind in carried.items() if isinstance(kind, NumberKind | MixedKind)}
        self._parameters(body, outputs)
        with b.inside(body):
            go = FALSE if end is None else again(end)
            body.yields = (go, *self._flatten(carried | outputs, entry | (end or {})))
        carried |= outputs
        results = iter(b.close_loop(limit, self._flatten(carried, start), body, marks)[1:])
        if self.known.is_changed_in(body):
            outer.statements.pop()  # the loop may yet be unrolled in its place
            raise changed_later()
        last = {key: joins.rebuild(kind, results) for key, kind in carried.items()}
        narrow = {key: joins.narrowed(x, (end or {}).get(key)) for key, x in last.items()}
        if any(narrow[key] is not x for key, x in last.items()) and b.proves(limit.form - 1, speculate=True):
            last = narrow  # it runs at least once, so `total = 0` has become what the body makes of it
        return self.store.enter(start | last)

    def _changes(self) -> tuple[int, int]:
        """A loop's body is compiled again if it adds to what its checks hand back, or to what it must not read."""
        return len(self.mutated), self.store.private.staleness

    def _parameters(self, body: Region, carried: Kinds) -> Slots:
        return {
            key: joins.rebuild(kind, iter([self.b.parameter(body, *slot) for slot in joins.slots(kind)]))
            for key, kind in carried.items()
        }

    def _unshared(self, end: Slots, stand_ins: StandIns) -> Slots:
        """The end of an iteration, without new objects that have several names."""
        if not (shared := [key for key in end if isinstance(key, Obj) and key.age > stand_ins.age and not key.source]):
            return end
        self.store.boxes.require(shared[0])
        end, fails = stand_ins.replace(end, shared)
        if fails is TRUE or not self.store.frozen.isdisjoint(shared):
            raise carried_twice(shared[0], self.b.position)
        if fails is not FALSE:
            fault = self.fallback.deferred(carried_twice(shared[0], self.b.position))
            self.b.perform(ops.CHECK, self.b.emit(ew.NOT, fails), fault=fault)
        return end

    def _widen(
        self, carried: Kinds, start: Slots, end: Slots, outer: Region, stand_ins: StandIns
    ) -> tuple[Kinds, Kinds]:
        """The kinds of what the loop reads and changes, and of what it only hands to the code after it."""
        b, widened, outputs = self.b, dict(carried), {}
        for key, x in end.items():
            before = self.store.lookup(start, key)
            if x is before and key not in carried:
                continue
            kind = joins.kind_of(x, b, outer)
            if key in stand_ins.objects:
                widened[key] = self._unify(key, [carried.get(key, kind), kind])
                continue
            if before is ABSENT:
                outputs[key] = kind
                continue
            old = carried.get(key) or joins.kind_of(before, b, outer)
            if (new := self._unify(key, [old, kind])) != old or joins.tags(x) != joins.tags(before):
                # A cell is a variable, and its first value is no more special than that of any other.
                is_variable = key not in carried and isinstance(key, Obj) and key.stands_for is CellType
                widened[key] = self._unify(key, [joins.opened(old), kind]) if is_variable else new
        return widened, outputs
