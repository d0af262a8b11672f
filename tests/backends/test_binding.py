"""The entry point in Python takes and turns away the same calls as the native one."""

import numpy as np
import pytest

import tanjit as tj
from tanjit.api.compiled import optimized
from tanjit.api.targets.cpu import translated
from tanjit.backends.binding import Binder
from tanjit.core.interpret import interpret

SCALE = 2.0
X = np.arange(12.0)
FROZEN = X.copy()
FROZEN.flags.writeable = False


def fill(out, x, n, options):
    for i in range(n):
        out[i] = SCALE * x[i] + options["shift"]
    return {"last": out[n - 1], "count": n, "out": out}


def entries(*args):
    specialized = tj.jit(fill)._specialize(args, {})
    native = translated(specialized).load()(lambda *_, **__: None)
    specialized = tj.jit(fill)._specialize(args, {})
    program = optimized(specialized, "typed")
    link = Binder(specialized.interface, program).link(lambda call: call.result(interpret(program, call.inputs)))
    return native, link(lambda *_, **__: None)


def test_both_entry_points_fit_the_same_calls(monkeypatch):
    native, ours = entries(np.zeros(12), X, 6, {"shift": 1.0})
    shared = np.zeros(20)
    calls = [
        (True, np.zeros(30), X, 12, {"shift": -2.0}),
        (False, np.zeros(30), X, 13, {"shift": 1.0}),
        (False, np.zeros(3), X, 2, {"shift": 1.0}),
        (False, np.zeros(24)[::2], X, 6, {"shift": 1.0}),
        (False, np.zeros(12, np.float32), X, 6, {"shift": 1.0}),
        (False, np.zeros(12), X.astype(X.dtype.newbyteorder()), 6, {"shift": 1.0}),
        (False, np.zeros(12), FROZEN, 6, {"shift": 1.0}),
        (False, shared[:12], shared[8:], 6, {"shift": 1.0}),
        (False, np.zeros(12), X, 2**70, {"shift": 1.0}),
        (False, np.zeros(12), X, 6, {"shift": 1}),
        (False, np.zeros(12), X, 6, {"offset": 1.0}),
        (False, np.zeros(12), X, 6),
    ]
    for fits, *args in calls:
        assert (native(*args) is not None) == (ours(*args) is not None) == fits, args
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert ours(*calls[0][1:]) is None


def test_the_plan_makes_pythons_result():
    out = np.zeros(12)
    result = entries(out, X, 6, {"shift": 1.0})[1](out, X, 7, {"shift": 0.5})
    assert result["out"] is out and type(result["count"]) is int and result["last"] == 12.5


def test_a_fault_is_raised_at_the_users_line():
    def pick(x, where):
        return x[where[0]]

    args = X, np.array([12])
    specialized = tj.jit(pick)._specialize(args, {})
    program = optimized(specialized, "typed")
    (check,) = (s for s in program.walk() if s.op.name == "check")
    call = Binder(specialized.interface, program).bind(args, {})
    with pytest.raises(IndexError, match="index 12 is out of bounds") as caught:
        call.fail(check["fault"], check.position, [np.int64(12)] * (len(check.operands) - 1))
    assert caught.traceback[-1].name == "pick"
