"""What the recogniser makes of the value that a loop carries."""

import numpy as np
import pytest
from oracle import uniform

import tanjit as tj
from tanjit.analysis.dependence import Dependences
from tanjit.analysis.reductions import Reduction
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.operands import Loop
from tanjit.opt.scalar.dead_code import remove_dead_code


def kind_of(step):
    def fold(x):
        total = x[0]
        for i in range(len(x)):
            total = step(total, x, i)
        return total

    program = remove_dead_code(tj.jit(fold)._specialize((uniform(9),), {}).program)
    (carried,) = Loop.of(next(s for s in program.walk() if s.op is ops.LOOP)).carried
    for op in (ew.ADD, ew.MULTIPLY, ew.MAXIMUM, ew.MINIMUM):
        if (found := Reduction(carried, op)).totals:
            return op.name if found.is_unobserved(Dependences(program).use_counts) else f"observed {op.name}"
    return None


def inner_loop(total, x, i):
    for j in range(i):
        total += x[j]
    return total


def scan(total, x, i):
    x[i] = total = total + x[i]
    return total


def overwrites_its_term(best, x, i):
    seen = x[i]
    x[i // 2] = 0.0
    return x[i] if seen > best else best


def records(best, x, i):
    v = x[i]
    if v > best:
        best, x[0] = v, i
    return best


@pytest.mark.parametrize(
    ("step", "kind"),
    [
        (lambda t, x, i: x[i] + t - 1, "add"),
        (lambda t, x, i: t + np.exp(x[i]) if x[i] > 0 else t, "add"),
        (inner_loop, "add"),
        (lambda t, x, i: t * x[i], "multiply"),
        (lambda t, x, i: np.minimum(x[i], t), "minimum"),
        (lambda t, x, i: max(t, x[i]), "maximum"),
        (lambda t, x, i: max(x[i], t), "maximum"),
        (lambda t, x, i: abs(x[i]) if abs(x[i]) <= t else t, "minimum"),
        (lambda t, x, i: x[i] if x[i - 1] > t else t, None),
        (overwrites_its_term, None),
        (records, "observed maximum"),
        (scan, "observed add"),
        (lambda t, x, i: t + t * x[i], "observed add"),
        (lambda t, x, i: t + x[i] if t < 1 else t, "observed add"),
        (lambda t, x, i: x[i] - t, None),
        (lambda t, x, i: 0.5 * t + x[i], None),
        (lambda t, x, i: t + x[i] if x[i] > 0 else x[0], None),
    ],
)
def test_a_reduction_is_told_from_a_scan_and_a_recurrence(step, kind):
    assert kind_of(step) == kind


def test_a_comparison_of_bools_is_no_maximum():
    def is_in_an_odd_run(flags):
        odd = np.False_
        for i in range(len(flags)):
            odd = odd < flags[i]
        return odd

    compiled, flags = tj.jit(is_in_an_odd_run), uniform(110) > -0.5
    assert [compiled(flags[:n]) for n in range(100, 110)] == [is_in_an_odd_run(flags[:n]) for n in range(100, 110)]
