"""Drop the test for overflow from an int that only ever moves by one, such as `hits += 1`.

    loop i < %n, %hits = 0:                          loop i < %n, %hits = 0:
      check (not add_overflows %hits, 1)      =>       yield %hits + 1
      yield %hits + 1

It starts far from the ends of its range, and would need 2**62 steps to get there. With no test, it is a plain sum.
"""

from __future__ import annotations

from tanjit.analysis.flow import flows
from tanjit.analysis.graphs import grouped, reachable
from tanjit.core import elementwise as ew
from tanjit.core.nodes import FALSE, Program, Value
from tanjit.core.rewrite import rewrite
from tanjit.core.symbolic.affine import Affine

_STEPS = {ew.ADD_OVERFLOWS: ew.ADD, ew.SUBTRACT_OVERFLOWS: ew.SUBTRACT}


def trust_counters(program: Program) -> Program:
    tests = [s for s in program.walk() if s.op in _STEPS and _is_within(s.operands[1].form, 1)]
    counters = _counters(program) if tests else set()
    return rewrite(program, {s for s in tests if s.operands[0] in counters}, lambda *_: [FALSE])


def _is_within(form: Affine, size: int) -> bool:
    return -size <= form.low and form.high <= size


def _counters(program: Program) -> set[Value]:
    """The ints that come only from modest ones, by steps of one."""
    edges: list[tuple[Value, Value]] = []
    for s in program.walk():
        if s.regions:
            edges += [edge for edge in flows(s) if edge[0].is_index]
        elif s.op is ew.WHERE and s.result.is_index:
            edges += [(x, s.result) for x in s.operands[1:]]
        elif s.op in _STEPS.values() and s.result.is_index and _is_within(s.operands[1].form, 1):
            edges.append((s.operands[0], s.result))
    onward, derived = grouped(edges), {target for _, target in edges}
    return derived - reachable((x for x in onward if x not in derived and not _is_within(x.form, 2**62)), onward)
