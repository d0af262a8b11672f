"""Every row of the table of partials, against finite differences of its operation."""

import math

import numpy as np
import pytest
from oracle import check_gradient, uniform
from scipy import special

import tanjit as tj
from tanjit.core import elementwise as ew
from tanjit.lib.numpy.math.ufuncs import KERNELS
from tanjit.lib.registry import load_installed
from tanjit.transforms.autodiff import partials
from tanjit.transforms.autodiff.partials import PARTIALS

load_installed()

SPELLINGS = {
    ew.CHAIN: (2, lambda a, b: tj.grad(lambda t: np.sum(np.real(t * a * b)))(a)),
    ew.ERF: (1, lambda x: math.erf(x[0]) * x),
    ew.ERFC: (1, lambda x: math.erfc(x[0]) * x),
    ew.TABLE["complex_erf"]: (1, special.erf),
    ew.TABLE["complex_erfc"]: (1, special.erfc),
    ew.SURROGATE: (2, lambda a, b: max(a[0].real, b[0].real) * a),
    ew.CAST: (1, lambda x: x.astype(complex) * (1 + 2j)),
    ew.REAL_PART: (1, lambda z: z[0].real * z),
    ew.IMAG_PART: (1, lambda z: z[0].imag * z),
    ew.MAKE_COMPLEX: (2, lambda a, b: complex(a[0], b[1]) * a),
}
"""For the operations that are not ufuncs: the number of operands, and some code that uses the operation."""
OF_POSITIVES = [getattr(special, name) for name in "logit xlogy entr rel_entr kl_div boxcox huber".split()]


def check(arity, f, kind, order):
    def objective(*xs):
        y = f(*xs)
        return np.sum(np.arange(1, 6) * y.real + 0.7 * y.imag)

    xs = [uniform(5, seed=k) * 0.8 + (0.6j * uniform(5, seed=k + 2) if kind == "c" else 0) for k in range(arity)]
    if f in (np.log, np.log2, np.log10, np.sqrt, np.power, np.float_power, np.arccosh):
        xs[0] += 2
    if f in (np.divide, np.reciprocal, np.remainder, np.fmod, np.cbrt):
        xs[-1] += 0.3 * np.sign(xs[-1].real)
    if f in OF_POSITIVES:
        xs = [0.5 + x / 2 for x in xs]
    check_gradient(objective, *xs, order=order)


# The rows for special functions are in a table of their own, and are tested with those functions.
OWN = [op for op, row in PARTIALS.items() if row.__module__ == partials.__name__]
ROWS = [(op, kind) for op in OWN for kind in "fc" if kind in op.kinds]


@pytest.mark.parametrize(("op", "kind"), ROWS, ids=str)
def test_a_row_gives_first_and_second_derivatives(op, kind):
    arity, f = SPELLINGS.get(op) or (getattr(np, op.name).nin, getattr(np, op.name))
    check(arity, f, kind, order=1 if op is ew.CHAIN else 2)


COMPOSED = [
    ufunc for ufunc in KERNELS if ew.TABLE.get(ufunc.__name__) not in PARTIALS and {"d->d", "dd->d"} & set(ufunc.types)
]


@pytest.mark.parametrize("ufunc", COMPOSED, ids=lambda ufunc: ufunc.__name__)
def test_a_ufunc_without_a_row_has_the_derivative_of_its_parts(ufunc):
    check(ufunc.nin, ufunc, "f", order=1)


@pytest.mark.parametrize("ufunc", [np.conjugate, np.sign, np.square, np.reciprocal], ids=lambda ufunc: ufunc.__name__)
def test_a_complex_ufunc_without_a_row_has_two_derivatives(ufunc):
    check(1, ufunc, "c", order=2)


@pytest.mark.parametrize("x", [1e-200, 1e200])
def test_a_partial_survives_where_the_square_of_its_operand_does_not(x):
    np.testing.assert_allclose(tj.grad(lambda a, b: np.arctan2(a, b), (0, 1))(x, x), (0.5 / x, -0.5 / x), rtol=1e-12)
    np.testing.assert_allclose(tj.grad(lambda a: np.arcsinh(a))(x), 1 / math.hypot(1, x), rtol=1e-12)
