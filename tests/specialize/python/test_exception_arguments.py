"""What an exception is made with reaches its handler, in Python or in compiled code, as it is."""

import dataclasses

import numpy as np
import pytest
from oracle import agree, assert_same, source_of

import tanjit as tj
from tanjit import ir


@dataclasses.dataclass
class Report:
    step: int
    state: np.ndarray


PAYLOADS = [
    lambda x, k: 2 * x,
    lambda x, k: k + 1,
    lambda x, k: x[0],
    lambda x, k: np.float32(x[0]),
    lambda x, k: max(0, x[0]),
    lambda x, k: (k, x[::-1], "{text}"),
    lambda x, k: (0,),
    lambda x, k: [x[0], [k]],
    lambda x, k: {"state": x + 1, "step": k},
    lambda x, k: x if x[0] > 0 else None,
]
CALLS = [(np.array([1.0, 2.0]), 3), (np.array([-1.0, 2.0]), 3)]


@pytest.mark.parametrize("payload", [*PAYLOADS, lambda x, k: [y for y in x if y > 0]], ids=source_of)
def test_the_caller_gets_the_value(payload):
    def f(x, k):
        raise ValueError(f"at {k}", payload(x, k), k)

    compiled = tj.jit(f)
    for x, k in CALLS:
        with pytest.raises(ValueError) as caught:
            compiled(x, k)
        assert_same(caught.value.args, ("at 3", payload(x, k), 3))


@pytest.mark.parametrize("payload", PAYLOADS, ids=source_of)
def test_a_compiled_handler_gets_the_value(payload):
    def f(x, k):
        try:
            raise ValueError("stop", payload(x, k))
        except ValueError as error:
            return error.args

    agree(f, *CALLS)


def test_an_exception_of_the_users_keeps_an_object_and_the_writes_so_far():
    class Diverged(Exception):
        def __init__(self, report):
            super().__init__(report)
            self.report = report

    def f(x, log):
        for step in range(100):
            x *= 2
            log["steps"] = step
            if x[0] > 10:
                raise Diverged(Report(step, x + 1))

    log = {"steps": 0}
    with pytest.raises(Diverged) as caught:
        tj.jit(f)(np.ones(6), log)
    assert_same([vars(caught.value.report), log], [{"step": 3, "state": np.full(6, 17.0)}, {"steps": 3}])


def fails(x):
    if x[0] > 0:
        raise ValueError(2 * x, (x[0], 1))
    return x[1]


def test_typed_ir_raises_the_same():
    with pytest.raises(ValueError) as caught:
        ir.evalir(tj.code_typed(fails, np.ones(2)), None, np.ones(2))
    assert_same(caught.value.args, (np.full(2, 2.0), (np.float64(1), 1)))


def test_a_device_says_that_it_cannot_bring_an_array_back():
    f = tj.jit(fails, backend="xla")
    assert f(np.zeros(2)) == 0
    with pytest.raises(tj.CompileError, match="`ValueError` is raised with an array"):
        f(np.ones(2))
