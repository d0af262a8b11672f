"""Untyped IR that no Python source would give still compiles, or is refused in its own terms."""

import functools
import operator
import re

import numpy as np
import pytest

import tanjit as tj
from tanjit.ir import IRError, dynamo, func, parse, recurse, xcall

X = np.arange(1.0, 7.0)


def squares(x):
    total = 0.0
    for item in x:
        total += item * item
    return total


def test_a_loop_with_more_in_its_header_compiles_and_differentiates():
    ir = tj.code_ir(squares)
    for block in ir.blocks:
        block.push_first(xcall(operator.neg, 1))
    assert tj.jit(func(ir))(None, X) == 91
    np.testing.assert_array_equal(tj.grad(func(ir), argnums=1)(None, X), 2 * X)


def test_a_loop_that_advances_twice_takes_every_other_item():
    text = """1: (%1)
      %2 = py.iterate(%1)
      br 2 (0.0)
    2: (%3)
      %4 = py.advance(%2)
      br 4 unless %4
      br 3
    3:
      %5 = py.advance(%2)
      %6 = py.current(%2)
      %7 = %3 + %6
      br 2 (%7)
    4:
      return %3"""
    f = tj.jit(func(parse(text)))
    assert f(X) == 12
    with pytest.raises(TypeError):
        f(X[:5])


def test_a_cursor_made_outside_two_loops_is_used_up_once():
    text = """1: (%1)
      %2 = py.iterate(%1)
      br 2 (0.0, 3)
    2: (%3, %4)
      br 6 unless %4
      br 3 (%3)
    3: (%5)
      %6 = py.advance(%2)
      br 5 unless %6
      br 4
    4:
      %7 = py.current(%2)
      %8 = %5 + %7
      br 3 (%8)
    5:
      %9 = %4 - 1
      br 2 (%5, %9)
    6:
      return %3"""
    assert tj.jit(func(parse(text)))(X) == func(parse(text))(X) == 21


def test_a_wrong_call_of_current_is_not_taken_for_the_loops_item():
    ir = parse(re.sub(r"(py.current\(%\d+)", r"\1, axis=1", str(tj.code_ir(squares))))
    with pytest.raises(tj.CompileError, match="axis"):
        tj.jit(func(ir))(None, X)


def test_a_for_that_never_repeats_compiles():
    def first(x):
        for item in x:
            return item
        return -1.0

    assert [tj.jit(first)(X), tj.jit(first)(X[:0])] == [1, -1]


def test_an_irreducible_graph_evaluates_and_is_refused_by_the_compiler():
    text = """1: (%1)
      br 2 (%1) unless %1
      br 3 (%1)
    2: (%2)
      %3 = %2 + 1
      br 3 (%3)
    3: (%4)
      %5 = %4 > 3
      br 2 (%4) unless %5
      return %4"""
    assert func(parse(text))(0) == 4
    with pytest.raises(tj.CompileError, match="two ways in"):
        tj.jit(func(parse(text)))(0)


def test_parsed_getattr_is_guarded_in_compiled_code_too():
    def attribute(owner, name):
        return tj.jit(func(parse(f"1: (%1)\n %2 = getattr({owner}, {name!r})\n return %2")))

    assert attribute("%1", "shape")(X) == (6,)
    for owner, name in [("%1", "__class__"), ("%1", "ctypes"), ("np", "load")]:
        with pytest.raises(IRError, match=name):
            attribute(owner, name)(X)


@pytest.mark.parametrize("call", ["py.unpack((1, 2), 'two')", "py.closure(%1)", "py.apply(len, (1,), %1)", "py.load()"])
def test_a_misused_intrinsic_gives_no_traceback_of_the_compiler(call):
    f = tj.jit(func(parse(f"1: (%1)\n %2 = {call}\n %3 = %2(1)\n return %3")))
    with pytest.raises((IRError, tj.CompileError, TypeError)) as caught:
        f(1.0)
    assert caught.type is not TypeError or f.signatures


def test_a_tree_of_calls_on_a_constant_is_not_inlined_whole():
    def halves(x, n):
        return x if n < 2 else halves(x * 0.5, n - 1) + halves(x, n - 2)

    def f(x):
        return halves(x, 24)

    assert len(list(tj.code_typed(f, 1.0))) < 1000
    assert tj.jit(f)(1.0) == pytest.approx(f(1.0))


def test_a_dynamo_compiles_through_loops_closures_and_recursion():
    @dynamo
    def cosines(ir):
        for v, statement in ir:
            if statement.expr.fn is np.sin:
                ir[v] = xcall(np.cos, *statement.expr.args)
        return recurse(ir)

    def nested(x, n):
        return x if n == 0 else np.sin(nested(x, n - 1))

    def f(x, n):
        return sum([(lambda item: nested(item, n))(item) for item in x])

    g = functools.partial(cosines, f)
    assert tj.jit(g)(X, 2) == pytest.approx(np.cos(np.cos(X)).sum())
    np.testing.assert_allclose(tj.grad(g)(X, 2), np.sin(np.cos(X)) * np.sin(X))
