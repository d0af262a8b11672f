"""Drop the test for overflow from an int that only ever moves by one, such as `hits += 1`.

It starts far from the ends of its range, and would need 2**62 steps to get there. With no test, it is a plain sum.
"""

from __future__ import annotations

from collections import defaultdict

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import FALSE, Program, Statement, Value
from tanjit.core.rewrite import Rewriter
from tanjit.core.symbolic.affine import Affine

_STEPS = {ew.ADD_OVERFLOWS: ew.ADD, ew.SUBTRACT_OVERFLOWS: ew.SUBTRACT}


def trust_counters(program: Program) -> Program:
    tests = [s for s in program.walk() if s.op in _STEPS and _is_within(s.operands[1].form, 1)]
    counters = _counters(program) if tests else set()
    needless = {s for s in tests if s.operands[0] in counters}
    return _Trust(program, needless).run() if needless else program


def _is_within(form: Affine, size: int) -> bool:
    return -size <= form.low and form.high <= size


def _counters(program: Program) -> set[Value]:
    """The ints that come only from modest ones, by steps of one."""
    sources: dict[Value, list[Value]] = {}
    for s in program.walk():
        if s.op is ops.IF:
            sources |= {x: [arm.yields[k] for arm in s.regions] for k, x in enumerate(s.results) if x.is_index}
        elif s.op is ops.LOOP:
            for first, x, following, last in list(
                zip(s.operands, s.regions[0].parameters, s.regions[0].yields, s.results)
            )[1:]:
                sources |= {x: [first, following], last: [x]} if x.is_index else {}
        elif s.op is ew.WHERE and s.result.is_index:
            sources[s.result] = list(s.operands[1:])
        elif s.op in _STEPS.values() and s.result.is_index and _is_within(s.operands[1].form, 1):
            sources[s.result] = [s.operands[0]]
    users: defaultdict[Value, list[Value]] = defaultdict(list)
    for x, found in sources.items():
        for source in found:
            users[source].append(x)
    counters, pending = set(sources), [x for x in users if x not in sources and not _is_within(x.form, 2**62)]
    while pending:
        lost = counters.intersection(users[pending.pop()])
        counters -= lost
        pending += lost
    return counters


class _Trust(Rewriter):
    def __init__(self, program: Program, needless: set[Statement]) -> None:
        super().__init__(program)
        self.needless = needless

    def statement(self, s: Statement) -> None:
        if s in self.needless:
            self.values[s.result] = FALSE
        else:
            self.copy(s)
