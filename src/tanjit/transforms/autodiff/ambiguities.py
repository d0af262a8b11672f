"""Find out whether a derivative depends on a choice that a routine made at will, such as a basis at equal eigenvalues.

    grad:                            grad:
      %w, %v = extern %a       =>      %w, %v = extern %a;  accumulate %arose, <two of %w are equal>
      ...                              ...
                                     if %arose:
                                       grad:                      its result is dropped
                                         %w, %v = <another choice, with a pullback that audits its cotangents>
                                         ...

Only cotangents show how a result is used, so the probe is in reverse mode whichever mode was asked for. Its choice is a
generic one, since the first may hide a dependence: the vectors of a diagonal matrix are mostly zeros.
A function that can't run twice is audited in place in reverse mode, and warns at once in forward mode.
"""

from __future__ import annotations

import dataclasses
import functools
import math

from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import nested, writes
from tanjit.analysis.memory import captured_memory
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import Caution, Fault
from tanjit.core.nodes import ZERO, Program, Rarity, Statement, Value, const
from tanjit.core.rewrite import Rewriter
from tanjit.core.routines import Ambiguity, Identity, Pullback, Reversal, Routine
from tanjit.core.types import FLOAT, INT, is_inexact
from tanjit.errors import CompileError, Rare
from tanjit.transforms.autodiff.activity import Activity

_FRAGILE = Fault(
    CompileError,
    (
        "a matrix has equal eigenvalues or singular values, and this line fails once they move by rounding error",
        "It has no derivative there. Give the function a rule with `tanjit.custom_vjp`, or move off the tie.",
    ),
)


def has_ambiguities(program: Program) -> bool:
    return any(map(_is_ambiguous, program.walk()))


def probe_ambiguities(program: Program) -> Program:
    """For each innermost `grad`. They must be expanded next, or they would be probed again."""
    return _Watch(program).run()


def _is_ambiguous(s: Statement) -> bool:
    return s.op is ops.EXTERN and s["routine"].ambiguity is not None


def _is_innermost(s: Statement) -> bool:
    return s.op is ops.GRAD and not any(inner.op is ops.GRAD for inner in nested(s)[1:])


class _Watch(Rewriter):
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        aliases = Aliases(program)
        self.probed: dict[Statement, set[Statement]] = {}
        """For each `grad`, the routines that its probe is for."""
        self.audited: set[Statement] = set()
        self.doubted: set[Statement] = set()
        self.counts: dict[Statement, Value] = {}
        """For each routine that has a probe, where it counts the times that its ambiguity arose."""
        for grad in filter(_is_innermost, program.walk()):
            activity, is_forward = Activity.of(grad, aliases), grad["pushed"] is not None
            sites = {s for s in nested(grad) if _is_ambiguous(s) and any(map(activity.is_needed, s.results))}
            reachable = sites & set(grad.body.walk()) if sites and _can_run_twice(grad, aliases) else set()
            self.probed[grad] = {s for s in reachable if is_forward or s["routine"].ambiguity.vary}
            (self.doubted if is_forward else self.audited).update(sites - self.probed[grad])

    def statement(self, s: Statement) -> None:
        b = self.b
        if sites := self.probed.get(s):
            count = b.new(ZERO)
            self.counts.update(dict.fromkeys(sites, count))
            self.copy(s)
            with b.rarely():
                arose = b.emit(ew.LESS, ZERO, b.read(count))
                if trap := self.program.put_off.get(Rarity.AMBIGUITY_PROBES):
                    b.perform(ops.CHECK, b.emit(ew.NOT, arose), fault=trap)
                else:
                    b.when(arose, lambda: _Probe(self, sites).emit(s))
            return
        if s in self.audited:
            self.bind(s.results, b.perform(s.op, *self.all(s.operands), routine=_auditing(s["routine"])))
        else:
            self.copy(s)
        if s in self.counts or s in self.doubted:
            ambiguity = s["routine"].ambiguity
            arises = ambiguity.arises(b, self.all(s.operands))
            if s in self.counts:
                b.accumulate(self.counts[s], b.cast(arises, INT))
            else:
                b.perform(ops.CHECK, b.emit(ew.NOT, arises), fault=Caution(RuntimeWarning, (ambiguity.message,)))


def _can_run_twice(grad: Statement, aliases: Aliases) -> bool:
    """A user's rule is not seen until it is expanded. It may have effects, or suit one mode alone."""
    outside = {aliases[x] for x in captured_memory(grad.body)}
    if any(aliases[x] in outside for x in writes(grad)):
        return False
    own = set(grad.body.walk())
    for s in nested(grad):
        if s.op is ops.EFFECT and (s.results or s not in own):
            return False
        if s.op is ops.EXTERN and isinstance(s["routine"], Identity):
            return False
    return True


class _Probe(Rewriter):
    def __init__(self, outer: Rewriter, sites: set[Statement]) -> None:
        super().__init__(outer.program, outer)
        self.sites = sites

    def emit(self, grad: Statement) -> None:
        b, operands = self.b, [_detached(self.b, x) for x in self.all(grad.operands)]
        with b.inside(self.open_grad(grad, operands)) as body:
            outputs = self.block(grad.body)[: grad["pushed"] or 1]
            terms = (_weighted_sum(b, b.contents(y), k) for k, y in enumerate(outputs))
            body.yields = (functools.reduce(b.add, terms),)
        b.close_grad(operands, body, grad["count"])

    def statement(self, s: Statement) -> None:
        with self.b.rarely():
            if s in self.sites:
                routine, operands = s["routine"], self.all(s.operands)
                varied = routine.ambiguity.vary(self.b, operands) if routine.ambiguity.vary else operands
                settled = dataclasses.replace(_auditing(routine), ambiguity=None)
                self.bind(s.results, self.b.perform(s.op, *varied, routine=settled))
            elif s.op is ops.CHECK and not _is_for_an_audit(s):  # it has passed with the first choice
                self.b.perform(ops.CHECK, self(s.operands[0]), fault=_FRAGILE)
            elif s.op is not ops.EFFECT and not _is_for_an_audit(s):
                self.copy(s)


def _is_for_an_audit(s: Statement) -> bool:
    """That of an inner derivative, which has run already."""
    is_guard = s.op is ops.IF and not s.results and isinstance(s.position, Rare)
    return is_guard or isinstance(s.attributes.get("fault"), Caution)


def _detached(b: Builder, x: Value) -> Value:
    """An outer derivative has no need to go through the probe."""
    if not is_inexact(x.type):
        return x
    return b.new(b.emit(ew.DETACH, b.read(x)), x.ref.order) if x.is_memory else b.emit(ew.DETACH, x)


def _weighted_sum(b: Builder, y: Value, seed: int) -> Value:
    """With weights that have no pattern in common with a program."""
    phase: Value = const(seed + 1, FLOAT)
    for axis, n in enumerate(b.shape(y)):
        along = b.multiply(b.cast(b.emit(ops.IOTA, n), FLOAT), const(math.log(axis + 2), FLOAT))
        phase = b.add(phase, b.emit(ops.EXPAND, along, *b.shape(y), axes=(axis,)))
    if y.dtype.kind == "c":
        y = b.multiply(y, const(0.6 + 0.8j, y.dtype))
    terms = b.multiply(b.cast(y, FLOAT), b.emit(ew.SIN, b.multiply(phase, phase)))
    return b.reduce(terms, "add", range(y.rank))


def _auditing(routine: Routine) -> Routine:
    assert routine.ambiguity and routine.pullback
    return dataclasses.replace(routine, pullback=functools.partial(_audited, routine.ambiguity, routine.pullback))


def _audited(ambiguity: Ambiguity, pullback: Pullback, r: Reversal) -> dict[int, Value]:
    b = r.b
    stored = [b.new(x) if x and x.is_tensor else x for x in r.cotangents]

    def audit() -> None:
        ambiguity.audit(dataclasses.replace(r, cotangents=[b.read(x) if x and x.is_memory else x for x in stored]))

    with b.rarely():
        b.when(ambiguity.arises(b, r.operands), audit)
    return pullback(r)
