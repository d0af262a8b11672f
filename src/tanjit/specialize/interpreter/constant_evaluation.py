"""Work out now a value that the program would compute at run time, and specialise on just what it came from.

    %5 = multiply %n, %m
    %6 = read %x, 0          to know %7, run %5 and %7 on this call's n and m, and assume n and m.
    %7 = add %5, 1           %6 can't be known: it is in an array that is an argument.

Scalar inputs, extents and the contents of captured arrays may be assumed. A value that is given is the one that
every run of this version would have at this point.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from tanjit.analysis.alias import AliasClass, Aliases, root_of
from tanjit.analysis.effects import target_of, writes
from tanjit.analysis.flow import deciders
from tanjit.analysis.graphs import grouped
from tanjit.core import ops
from tanjit.core.boundary.devices import has_no_contents
from tanjit.core.boundary.interface import Argument, Contents, Equal, Fixed, Holds, Input, Passes, Source
from tanjit.core.interpret import step
from tanjit.core.nodes import Const, Effect, Function, Program, Region, Statement, Value, callees, const
from tanjit.core.symbolic.affine import Affine
from tanjit.core.types import List, Scalar
from tanjit.lib.values import NeedsConstant, Throw
from tanjit.specialize.boundary.inputs import Inputs

_MAX_STEPS = 1_000_000
_ON_STRIDES = (ops.RESHAPABLE, ops.CONTIGUOUS, ops.BLAS_READY)


class Unknown(enum.IntEnum):
    """Why a value is not known. Of several reasons, the greatest counts."""

    DIFFERENTIATED = 1
    LOOP = 2
    RUN_TIME = 3


class Knowledge:
    def __init__(self, inputs: Inputs) -> None:
        self.inputs, self.b = inputs, inputs.b
        self.differentiated: set[Value] = set()
        """The scalars that a derivative is taken with respect to."""
        self.private: dict[int, Any] = {}
        """By identity, arrays that nobody else can reach, so that their contents need no guard."""
        self.folded: dict[Any, Any] = {}
        """What the calls of compile-time functions gave in this compilation."""
        self.contents_used = 0
        """How often it has gone by the contents of an array that the program may yet change."""
        self._assumed: set[int] = set()
        self._unwritten: dict[Region, list[Value]] = {}

    def learn(self, value: Value, *, from_ints: bool = False) -> Any:
        """A NumPy scalar, a copy of an array, a list of records, or the `Unknown`.

        With `from_ints`, no float among the inputs and no captured array is assumed.
        """
        if isinstance(value, Const):
            return value.value
        if value.is_index and (pinned := self.b.facts.pin(value.form)) is not None:
            return np.int64(pinned)
        if self._reads_an_argument(value):
            return Unknown.RUN_TIME
        part = _Slice(self, value)
        if part.obstacle:
            return part.obstacle
        if from_ints and self._needs_data(part):
            return Unknown.RUN_TIME
        try:
            found = part.run(value)
        except _TooLong:
            return Unknown.RUN_TIME
        except (ArithmeticError, IndexError, MemoryError, TypeError, ValueError) as error:
            found = Throw(error)  # a check that is not in the slice stops the program before this point
        self._rely_on(part)
        if isinstance(found, Throw):
            raise found
        return found

    def _reads_an_argument(self, value: Value) -> bool:
        """By way of operands alone. It settles most questions with no look at the rest of the program."""
        sources, found, seen = dict(zip(self.b.root.parameters, self.inputs.sources)), [value], {value}
        for x in found:
            s = x.statement
            if (
                s
                and not s.regions
                and s.op not in (ops.CALL, ops.LENGTH)
                and not (x.is_index and x.form.example is not None)
            ):
                if s.op is ops.READ and (given := sources.get(root_of(s.operands[0]))) and not _is_captured(given):
                    return True
                found += [y for y in s.operands if y not in seen]
                seen.update(s.operands)
        return False

    def _needs_data(self, part: _Slice) -> bool:
        inputs = zip(self.b.root.parameters, self.inputs.examples)
        return any(
            x in part.captured and id(example) not in self.private
            if x.is_memory
            else x in part.values and x.dtype.kind in "fc"
            for x, example in inputs
        )

    def as_constant(self, value: Value) -> Const | None:
        found = self.learn(value)
        return None if isinstance(found, Unknown) else const(found, value.dtype)

    def _rely_on(self, part: _Slice) -> None:
        given = [x for x in self.inputs.assumptions if isinstance(x, Input)]
        for form in part.forms:
            self.b.facts.pin(form)
        for region, ref in part.unwritten:
            self._unwritten.setdefault(region, []).append(ref)
        for k, x in enumerate(self.b.root.parameters):
            example, source = self.inputs.examples[k], given[k].source
            self.contents_used += x in part.captured and id(example) not in self.private
            if k in self._assumed or x not in (part.captured if x.is_memory else part.values) or x.is_index:
                continue
            self._assumed.add(k)
            if not x.is_memory:
                self.inputs.assume(Equal(source, given[k].python_type(example)))
            elif id(example) not in self.private:
                copy = np.array(example, order="K")
                dense = x.ref.layout.dense
                self.inputs.assume(Holds(source, copy) if dense else Passes(source, functools.partial(_same, copy)))

    def is_changed_in(self, region: Region) -> bool:
        """Whether a region that runs many times writes to memory that was taken as known inside it."""
        refs = self._unwritten.get(region)
        return bool(refs) and _writes_to(region, refs or (), self.aliases())

    def confirm(self) -> None:
        """The last word on `is_changed_in`, for the finished program."""
        if self._unwritten:
            bodies = [function.body for function in callees(self.b.root)]
            inner = [region for body in (self.b.root, *bodies) for s in body.walk() for region in s.regions]
            if any(map(self.is_changed_in, (*bodies, *inner))):
                raise changed_later()

    def open_regions(self) -> list[Region]:
        regions = [self.b.region]
        while regions[-1].parent:
            regions.append(regions[-1].parent)
        return regions[::-1]

    def aliases(self) -> Aliases:
        so_far = Region(None)
        so_far.parameters = self.b.root.parameters
        so_far.statements = [s for region in self.open_regions() for s in region.statements]
        return Aliases(Program(Function("", so_far), overlapping=self.inputs.overlapping()))


def changed_later() -> NeedsConstant:
    return NeedsConstant(
        "an array or a list is needed at compile time in a loop or a recursion that goes on to change it",
        "Change a copy, or give the loop a trip count that is known.",
    )


def _same(copy: np.ndarray[Any, Any], array: np.ndarray[Any, Any]) -> bool:
    return array.shape == copy.shape and array.tobytes() == copy.tobytes()


def _is_captured(source: Source) -> bool:
    if has_no_contents(source):
        return False
    return isinstance(source, Fixed | Contents) or (not isinstance(source, Argument) and _is_captured(source.of))


def _writes_to(region: Region, refs: Sequence[Value], aliases: Aliases) -> bool:
    groups = {aliases[ref] for ref in refs}
    return any(aliases[x] in groups for s in region.statements for x in writes(s))


class _TooLong(Exception):
    pass


class _Slice:
    """The statements so far that a value depends on, through data, memory and control."""

    def __init__(self, knowledge: Knowledge, value: Value) -> None:
        self.knowledge, self.inputs, self.open = knowledge, knowledge.inputs, knowledge.open_regions()
        self.top = [(region, s) for region in self.open for s in region.statements]
        self.place: dict[Statement, tuple[int, Region]] = {}
        """For each statement, the number of the outermost finished one that it is part of, and its own region."""
        self.owners: dict[Region, list[Statement]] = {}
        for k, (region, s) in enumerate(self.top):
            self._index(k, region, s)
        self.obstacle: Unknown | None = None
        self.values: set[Value] = set()
        self.statements: set[Statement] = set()
        self.counted: set[Statement] = set()
        """Those of the `statements` that matter only for the length of a list, whatever they put in it."""
        self.forms: list[Affine] = []
        self.captured: set[Value] = set()
        self.unwritten: list[tuple[Region, Value]] = []
        self.horizons: dict[tuple[AliasClass, bool], int] = {}
        self.pending, self.steps = [value], 0
        if value.is_memory:
            self._contents(value, len(self.top), self.open[-1])
        while self.pending and self.obstacle is not Unknown.RUN_TIME:
            self._value(self.pending.pop())
        is_strided = any(x.is_memory and x in self.values and not x.ref.layout.dense for x in self.open[0].parameters)
        if is_strided and any(s.op in _ON_STRIDES for s in self.statements):
            self._stop(Unknown.RUN_TIME)

    @functools.cached_property
    def aliases(self) -> Aliases:
        return self.knowledge.aliases()

    @functools.cached_property
    def stores(self) -> dict[AliasClass, list[Statement]]:
        return grouped((self.aliases[target], s) for s in self.place if (target := target_of(s)))

    def _index(self, k: int, region: Region, s: Statement) -> None:
        self.place[s] = k, region
        for inner in (s["callee"].body,) if s.op is ops.CALL else s.regions:
            is_new = inner not in self.owners and inner not in self.open
            self.owners.setdefault(inner, []).append(s)
            for nested in inner.statements if is_new else ():
                self._index(k, inner, nested)

    def _stop(self, obstacle: Unknown) -> None:
        self.obstacle = max(self.obstacle or obstacle, obstacle)

    def _value(self, x: Value) -> None:
        if isinstance(x, Const) or x in self.values:
            return
        self.values.add(x)
        s = x.statement
        if x.is_index and x.form.example is not None:
            self.forms.append(x.form)
        elif s is None:
            self._parameter(x)
        elif s not in self.place:
            self._stop(Unknown.RUN_TIME)
        else:
            self._statement(s)
            k = s.results.index(x)
            if s.op is ops.IF:
                self.pending += [arm.yields[k] for arm in s.regions]
            elif s.op is ops.CALL and s["callee"].body not in self.open:
                self.pending.append(s["callee"].body.yields[k])
            elif s.op is ops.LOOP and k:
                self.pending.append(s.body.parameters[k])

    def _parameter(self, x: Value) -> None:
        region = x.region
        if region is self.open[0]:
            self.forms += x.extents
        elif x in self.knowledge.differentiated:
            self._stop(Unknown.DIFFERENTIATED)
        elif region is None or region in self.open or region not in self.owners:
            self._stop(Unknown.LOOP if region and region.repeats else Unknown.RUN_TIME)
        else:
            k = region.parameters.index(x)
            for owner in self.owners[region]:
                self._statement(owner)
                self.pending += [owner.operands[k], *([region.yields[k]] if owner.op is ops.LOOP else [])]

    def _statement(self, s: Statement, for_length: bool = False) -> None:
        if s in self.statements and (for_length or s not in self.counted):
            return
        self.statements.add(s)
        (self.counted.add if for_length else self.counted.discard)(s)
        k, region = self.place[s]
        for owner in () if region in self.open else self.owners[region]:
            self._statement(owner)
        if s.op in (ops.IF, ops.LOOP):
            self.pending += deciders(s)
        elif s.regions or s.op.effect is Effect.RAISE or (s.op is ops.CALL and s["callee"].body in self.open):
            self._stop(Unknown.RUN_TIME)
        elif for_length or s.op is ops.LENGTH:
            self.pending.append(s.operands[0])
            self._contents(s.operands[0], k, self.top[k][0], for_length=True)
        elif s.op is not ops.CALL:
            self.pending += s.operands
            for x in s.operands if s.op.effect in (Effect.READ, Effect.WRITE) else ():
                if x.is_memory:
                    self._contents(x, k, self.top[k][0])

    def _contents(self, ref: Value, horizon: int, region: Region, for_length: bool = False) -> None:
        """Need what `ref` holds in the top statement number `horizon`, which is in the open `region`."""
        group = self.aliases[ref]
        for around in self.open[1 : region.depth + 1]:
            # The rest of a loop or of a recursive function is not compiled yet, and may write to it.
            again = around.repeats or around.parameters
            if again and not all(around.encloses(root.region) for root in group.roots):
                self.unwritten.append((around, ref))
                if around.repeats and _writes_to(around, [ref], self.aliases):
                    self._stop(Unknown.RUN_TIME if group.given else Unknown.LOOP)
        parameters, root = self.open[0].parameters, root_of(ref)
        for x, source in zip(parameters, self.inputs.sources):
            if x is root or (root not in parameters and x in group.roots):
                self.captured.add(x)
                if not _is_captured(source):
                    self._stop(Unknown.RUN_TIME)
        if self.horizons.get((group, for_length), -1) >= horizon:
            return
        self.horizons[group, for_length] = horizon
        if isinstance(ref.type, List) and not for_length and any(not isinstance(field, Scalar) for field in ref.fields):
            self._stop(Unknown.RUN_TIME)
        for s in self.stores.get(group, ()):
            if self.place[s][0] <= horizon:
                if not (for_length and s.op is ops.SET):
                    self._statement(s, for_length)
                if group.given:
                    self._stop(Unknown.RUN_TIME)

    def run(self, value: Value) -> Any:
        held: dict[Value, Any] = dict(zip(self.open[0].parameters, self.inputs.examples))
        held |= {x: np.int64(x.form.example) for x in self.values if x.is_index and x.form.example is not None}
        with np.errstate(all="ignore"):
            self._run([s for _, s in self.top], held)
        return held[value].copy()

    def _run(self, statements: Sequence[Statement], held: dict[Value, Any]) -> None:
        for s in statements:
            if s not in self.statements:
                continue
            self.steps += 1
            run = functools.partial(self._region, held=dict(held) if s.op is ops.CALL else held)
            results = step(s, _get(s.operands, held), run)
            held.update((x, result) for x, result in zip(s.results, results) if result is not None)

    def _region(self, region: Region, given: Sequence[Any], held: dict[Value, Any]) -> list[Any]:
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise _TooLong
        held.update((x, value) for x, value in zip(region.parameters, given) if value is not None)
        self._run(region.statements, held)
        return _get(region.yields, held)


def _get(values: Sequence[Value], held: dict[Value, Any]) -> list[Any]:
    """None stands for a value that is not in the slice."""
    return [x.value if isinstance(x, Const) else held.get(x) for x in values]
