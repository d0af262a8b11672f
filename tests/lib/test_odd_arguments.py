"""Arguments of an unusual type give what Python gives, or a refusal, and never a fault of the compiler."""

import logging

import numpy as np
import pytest
from oracle import agree, uniform

import tanjit as tj

TAKEN = {
    "sum": lambda x: np.sum(x, initial=np.array(2.0)),
    "prod": lambda x: np.prod(x, initial=np.array(2.0)),
    "max": lambda x: np.max(x, initial=np.array(2.0)),
    "reduce": lambda x: np.multiply.reduce(x, initial=np.array(2.0)),
    "var": lambda x: np.var(x, ddof=np.array(1)),
}
REJECTED = {
    "initial": (TypeError, lambda x: np.sum(x, initial=len)),
    "ddof": (TypeError, lambda x: np.var(x, ddof=None)),
    "ndmin": (TypeError, lambda x: np.array(x, ndmin=2.5)),
    "rot90": (TypeError, lambda x: np.rot90(x, None)),
    "rollaxis": (TypeError, lambda x: np.rollaxis(x, 0, None)),
    "split": (TypeError, lambda x: np.split(x, 3, axis=None)),
    "tensordot": (TypeError, lambda x: np.tensordot(x, x, 1.5)),
    "fftn": (TypeError, lambda x: np.fft.fftn(x, axes=0)),
    "fill_diagonal": (AttributeError, lambda x: np.fill_diagonal([[1.0, 2.0], [3.0, 4.0]], x[0, 0])),
    "getattr": (TypeError, lambda x: getattr(x, 1)),
    "hasattr": (TypeError, lambda x: hasattr(x, None)),
    "dict": (ValueError, lambda x: dict([(1, x, x)])),
    "pop": (TypeError, lambda x: [x, x].pop("a")),
    "slice": (TypeError, lambda x: (x, x)[slice(0.5, None)]),
    "step": (ValueError, lambda x: (x, x)[::0]),
}
REFUSED = {
    "format": ("`format` on a string", lambda x: f"{x[0, 0]} {{}}".format(1)),
    "logger": ("name of a logger", lambda x: logging.getLogger(f"{x[0, 0]}")),
}


@pytest.mark.parametrize("name", TAKEN)
def test_an_array_with_no_axes_counts_as_a_number(name):
    agree(TAKEN[name], (uniform(3, 3),))


@pytest.mark.parametrize("name", REJECTED)
def test_a_wrong_type_raises_what_python_does_and_can_be_caught(name):
    error, f = REJECTED[name]

    def caught(x):
        try:
            f(x)
        except error:
            return True
        return False

    assert agree(caught, (uniform(3, 3),))(uniform(3, 3))


@pytest.mark.parametrize("name", REFUSED)
def test_a_string_of_run_time_numbers_is_refused_where_a_constant_is_needed(name):
    cause, f = REFUSED[name]
    with pytest.raises(tj.CompileError, match=cause):
        tj.jit(f)(uniform(3, 3))
