"""Run one pass on a small program. The Core before and after it must read as expected, verify, and compute the same."""

import itertools
import re
import textwrap
from collections import Counter
from dataclasses import fields

import numpy as np
from oracle import assert_same

import tanjit as tj
from tanjit.api import pipeline
from tanjit.core import ops
from tanjit.core.faults import Caution
from tanjit.core.interpret import interpret
from tanjit.core.nodes import Const, Effect, uses
from tanjit.core.rewrite import Rewriter
from tanjit.core.verify import verify
from tanjit.transforms.autodiff.gradient import expand_outer_gradients, has_gradients

_INFIX = {"add": "+", "subtract": "-", "multiply": "*"}
_LONGEST = 48


class _Listing:
    """A short value with one use is written where it is used, if no effect lies between. Unused ones are left out."""

    def __init__(self, program):
        body = program.main.body
        self.users = Counter([*body.yields, *(x for s in body.walk() for x in uses(s))])
        self.names = dict(zip(body.parameters, ("%x", "%y")))
        self.numbers, self.counters = itertools.count(1), itertools.cycle("ijklmn")
        self.lines = list(self.region(body))

    def show(self, values):
        return ", ".join(_bare(self.operand(x)) for x in values)

    def operand(self, x):
        return str(x.value) if isinstance(x, Const) else self.names[x]

    def define(self, values, pattern):
        self.names |= {x: f"%{next(self.numbers)}" for x in values if x not in self.names}
        return pattern.format(self.show(values)) if values else ""

    def expression(self, s):
        if s.op is ops.DIM:
            return f"{self.show(s.operands)}.shape[{s['axis']}]"
        if s.op.name in _INFIX:
            return "({1} {0} {2})".format(_INFIX[s.op.name], *map(self.operand, s.operands))
        notes = [field.name for field in fields(s.marks) if getattr(s.marks, field.name) is True]
        notes += ["zeroed"] * ("zeroed" in s.attributes) + ["caution"] * isinstance(s.attributes.get("fault"), Caution)
        notes += ["planes"] * (s.op is ops.NEW and s["order"][:1] > (0,))
        axes = f", axes={list(s['axes'])}" if "axes" in s.attributes else ""
        return f"{'.'.join([s.op.name, *notes])}({self.show(s.operands[: 1 if s.op is ops.CHECK else None])}{axes})"

    def region(self, region):
        for k, s in enumerate(region.statements):
            text = self.expression(s)
            if s.op.effect in (Effect.PURE, Effect.READ) and len(s.results) == 1:
                is_near = s.result in _next_uses(region, k) and self.users[s.result] == 1
                is_index = s.op.effect is Effect.PURE and s.result.is_index
                if not self.users[s.result] or len(text) <= max(_LONGEST * is_near, _LONGEST // 2 * is_index):
                    self.names[s.result] = text
                    continue
            results = s.results[s.op is ops.LOOP and not self.users[s.results[0]] :]
            line = self.define(results, "{} = ") + _bare(text)
            for inner, head in zip(s.regions, (line, "else")):
                self.names |= {inner.parameters[0]: next(self.counters)} if inner.repeats else {}
                head += self.define(inner.parameters, " as {}") + ":"
                yield from [head, *(f"  {x}" for x in lines)] if (lines := list(self.region(inner))) else ()
            yield from () if s.regions else [line]
        if yields := region.yields[region.repeats and isinstance(region.yields[0], Const) :]:
            yield f"yield {self.show(yields)}"


def _bare(text):
    return text[1:-1] if text.startswith("(") else text


def _next_uses(region, k):
    """What is used after statement k, up to the next effect."""
    for s in region.statements[k + 1 :]:
        yield from s.operands
        if s.op.effect in (Effect.WRITE, Effect.CONTROL):
            return
    yield from region.yields


def _listing(program, only):
    """With `only`, it is an outline that has just the names of those statements, indented."""
    lines = _Listing(program).lines
    heads = ("".join(re.match(r"( *)(?:%.*? = )?([\w.%(-]\w*(?:\.\w+)*)", line).groups()) for line in lines)
    return "\n".join([head for head in heads if head.strip() in only] if only else lines)


def _outcome(program, inputs):
    """The results and the arguments afterwards. The interpreter needs derivatives expanded, which a copy can have."""
    verify(program)
    program, inputs = Rewriter(program).run(), [x.copy() for x in inputs]
    while has_gradients(program):
        program = expand_outer_gradients(program)
    return [*interpret(program, inputs), *inputs]


def _specialized(f, args):
    return (f if hasattr(f, "signatures") else tj.jit(f))._specialize(args, {})


def _run(step, f, args, start, small, only):
    """The pass gets what it first gets in the pipeline, or what the stage `start` leaves."""
    names = ["specialized", *(name for name, _ in pipeline.stages(_specialized(f, args).program))]
    place = names.index(start) if start else names.index(step.__name__) - 1
    program, inputs = _specialized(f, args).program, _specialized(f, small or args).examples
    *_, program = program, *(stage for _, stage in itertools.islice(pipeline.stages(program), place))
    before, expected = _listing(program, only), _outcome(program, inputs)
    program = step(program)
    found = _outcome(program, inputs)
    assert_same(found, expected)
    return before, _listing(program, only), found


def rewrites(step, f, *args, before, after, start=None, small=None, only=(), gives=None):
    """A pass that waits for large sizes gets those in `args`, and its code is then run on the `small` arguments."""
    old, new, found = _run(step, f, args, start, small, only)
    assert old == textwrap.dedent(before).strip(), f"before, it is\n{old}"
    assert new == textwrap.dedent(after).strip(), f"after, it is\n{new}"
    assert old != new
    if gives is not None:
        np.testing.assert_allclose(found[0], gives, 1e-12)


def leaves(step, f, *args, start=None, small=None):
    old, new, _ = _run(step, f, args, start, small, ())
    assert new == old, f"{old}\nbecomes\n{new}"
