"""What a statement may raise, read and write, and which values pass through control flow."""

import numpy as np
import pytest

import tanjit as tj
from tanjit.analysis.effects import may_raise, reads, writes
from tanjit.analysis.flow import deciders, flows
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, TRUE, ZERO, Function, Program
from tanjit.core.operands import Access, Loop
from tanjit.core.routines import Gives, Python
from tanjit.core.symbolic.facts import Facts
from tanjit.core.types import INT, Scalar
from tanjit.opt.scalar.dead_code import remove_dead_code


def start():
    b = Builder(Facts())
    return b, b.parameter(b.root, Scalar(INT))


def test_a_loop_has_the_effects_of_its_body():
    b, n = start()
    source, target = b.alloc([n], INT), b.alloc([n], INT)
    b.repeat(n, lambda i: b.write(target, b.read(source, i), i))
    copying = b.root.statements[-1]
    b.repeat(n, lambda i: b.check(b.emit(ew.LESS, ZERO, b.read(source, i)), ValueError, "not positive"))
    checking = b.root.statements[-1]
    assert (reads(copying), writes(copying), may_raise(copying)) == ([source], [target], False)
    assert (reads(checking), writes(checking), may_raise(checking)) == ([source], [], True)
    load, store = map(Access.of, copying.body.statements)
    assert store.value is load.value and store.indices == load.indices == (Loop.of(copying).counter,)


@pytest.mark.parametrize("raising", [True, False])
def test_an_unused_routine_is_dropped_only_if_it_cannot_raise(raising):
    b, n = start()
    routine = Python(name="f", gives=(Gives(INT),), function=lambda k: (k,), may_raise=raising)
    call = b.emit(ops.EXTERN, n, routine=routine).statement
    assert may_raise(call) is raising
    assert (call in remove_dead_code(Program(Function("main", b.root))).walk()) is raising


def test_a_carried_value_comes_from_before_the_loop_or_from_the_last_iteration():
    b, n = start()
    (total,) = b.repeat(n, lambda i, so_far: [b.add(so_far, i)], ONE)
    (x,) = Loop.of(total.statement).carried
    assert (x.first, x.result) == (ONE, total) and x.next.made_by(ew.ADD)
    assert set(flows(total.statement)) == {(ONE, x.parameter), (x.next, x.parameter), (x.parameter, total)}
    assert deciders(total.statement) == (n, TRUE)


def halved(x, depth):
    return x if depth == 0 else 0.5 * halved(x, depth - 1.0)


def add_halves(out, depths):
    for depth in depths:
        term = halved(8.0, depth)
        out[0] += term


def test_a_sum_into_an_argument_is_seen_after_a_recursion_error():
    out = np.zeros(1)
    with pytest.raises(RecursionError):
        tj.jit(add_halves)(out, np.array([0.0, 1.0, 2.0, 3.0, 3.0, 0.5, 1.0]))
    assert out[0] == 16.0
