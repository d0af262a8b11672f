"""Sparse programs against SciPy, in the interpreter of Core, which spares LLVM's time."""

import copy
import warnings

import numpy as np
import pytest
from lib.harness import assert_same, floats

import tanjit as tj
from tanjit.api.targets import cpu
from tanjit.core.boundary.interface import look_up, sources_in
from tanjit.core.boundary.results import assemble
from tanjit.core.interpret import interpret
from tanjit.specialize.entry import specialize
from tanjit.transforms.autodiff.cautions import defer_cautions


def check_as_scipy(function, *args):
    with warnings.catch_warnings(action="ignore"):
        expected = function(*copy.deepcopy(args))
    specialized = specialize(function, "f", args, {}, target=cpu.target())
    result, outputs = specialized.interface.result, interpret(defer_cautions(specialized.program), specialized.examples)

    def find(source):
        return look_up(source, args, find)

    assert_same(assemble(result, outputs, {x: find(x) for x in sources_in(result)}), expected, rtol=1e-9)


def quotient(function, x, direction, step=1e-6):
    return (function(x + step * direction) - function(x - step * direction)) / (2 * step)


def check_gradient(function, x, run=tj.jit):
    direction, (value, gradient) = floats(*x.shape, seed=7), run(tj.value_and_grad(function))(x)
    assert value == pytest.approx(function(x), rel=1e-8)
    assert np.sum(gradient * direction) == pytest.approx(quotient(function, x, direction), rel=1e-5)
