import functools
import importlib.util
import operator
import sys

import numpy as np
import pytest

import tanjit.frontend  # noqa: F401
from tanjit.ir import IR, IRError, dynamo, evalir, func, parse, recurse, xcall


def add_for_multiply(ir):
    for v, statement in ir:
        if statement.expr.fn is operator.mul:
            ir[v] = xcall("+", *statement.expr.args)
    return ir


shallow, deep = dynamo(add_for_multiply), dynamo(lambda ir: recurse(add_for_multiply(ir)))


def scale(x, by=10, *, fn=1):
    return x * by * fn


def factorial(n):
    return n * factorial(n - 1) if n else 1


class Scaler:
    def __call__(self, x):
        return x * 10

    def twice(self, x):
        return self(x) * 2


def test_calls_are_followed_only_on_request():
    def outer(x):
        return scale(x) * 2

    assert (outer(3), shallow(outer, 3), deep(outer, 3)) == (60, 32, 16)


@pytest.mark.parametrize(
    ("f", "expected"),
    [
        (lambda: scale(3, fn=2), 15),
        (lambda: scale(*[3], **{"by": 4}), 8),
        (lambda: Scaler().twice(3), 15),
        (lambda: functools.partial(scale, by=5)(3), 9),
        (lambda: (lambda x, k=4: x * k)(3), 7),
        (lambda: factorial(4), 11),
        (lambda: np.prod([3, 4]) + np.isscalar(1), 13),
    ],
)
def test_every_kind_of_call_is_followed_except_into_libraries(f, expected):
    assert deep(f) == expected


def test_a_users_module_with_a_standard_name_is_followed(tmp_path, monkeypatch):
    (tmp_path / "wave.py").write_text("def speed(x):\n    return x * 10\n")
    spec = importlib.util.spec_from_file_location("wave", tmp_path / "wave.py")
    monkeypatch.setitem(sys.modules, "wave", wave := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(wave)
    assert deep(lambda: wave.speed(3)) == 13


def test_a_closure_keeps_its_cells():
    total = 2

    def grow(k):
        nonlocal total
        total = total * k

    deep(grow, 5)
    assert total == 7


def test_a_function_is_transformed_once_and_none_leaves_it_alone():
    seen = []
    watching = dynamo(seen.append)
    assert [watching(scale, 2), watching(scale, 3), watching(len, "ab")] == [20, 30, 2]
    assert len(seen) == 1


def test_ir_that_calls_itself_is_transformed_once_at_each_depth():
    def add_one(ir):
        ir.ret(ir.push(xcall("+", ir.blocks[-1].branches[-1].args[0], 1)))
        return ir

    ir = parse("1: (%1, %2)\nreturn 0 unless %2\nbr 2\n2:\n%3 = %2 - 1\n%4 = @f(%3)\nreturn %4\ndef @f(n) = top")
    assert dynamo(add_one)(func(ir), None, 3) == 1
    assert dynamo(lambda ir: recurse(add_one(ir)))(func(ir), None, 3) == 3


@pytest.mark.parametrize("result", [IR(), parse("1:\n return 1"), 5])
def test_a_malformed_result_names_the_function(result):
    with pytest.raises(IRError, match="made of `scale`"):
        dynamo(lambda ir: result)(scale, 1)


def test_recursion_needs_a_dynamo():
    with pytest.raises(IRError, match="dynamo"):
        evalir(recurse(parse("1: (%1)\n %2 = %1()\n return %2")), list)
