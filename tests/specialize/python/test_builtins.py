"""Builtins give Python's answer for the rarer kinds of value too."""

import fractions

import numpy as np
import pytest

import tanjit as tj

HALF = fractions.Fraction(1, 2)


def test_a_zero_dimensional_array_has_the_repr_of_an_array():
    def f(x):
        return f"{np.array(x)!r} {np.array(x)} {np.array(x):.2f}"

    assert tj.jit(f)(5.0) == f(5.0) == "array(5.) 5.0 5.00"


def test_percent_pads_an_int_to_its_precision(python_calls):
    def f(n):
        return "%.3d" % n  # noqa: UP031

    assert tj.jit(f)(5) == "005"


def test_a_fraction_and_a_record_are_scalars():
    def f(records):
        return np.isscalar(HALF), np.isscalar(records[0]), np.isscalar(records)

    records = np.zeros(3, [("x", float)])
    assert tj.jit(f)(records) == f(records) == (True, True, False)


@pytest.mark.parametrize("f", [lambda x: max([None], default=x), lambda x: min([None, x, x])])
def test_an_extreme_does_not_pass_over_a_none(f):
    with pytest.raises(tj.CompileError, match="of a None"):
        tj.jit(f, strict=True)(1.0)
