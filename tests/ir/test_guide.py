import math
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def example(name, run_name=None):
    return runpy.run_path(str(ROOT / "examples" / f"ir_{name}.py"), run_name=run_name)


def test_the_forward_example_differentiates_branches():
    def damped(x):
        return math.sin(x) / math.exp(x) if x > 0 else -x

    derivative = example("forward")["forward"](damped)
    assert derivative(None, 0.5, None, 1.0)[1] == pytest.approx((math.cos(0.5) - math.sin(0.5)) / math.exp(0.5))
    assert derivative(None, -2.0, None, 1.0) == (2.0, -1.0)


def test_the_forward_example_compiles(capsys):
    example("forward", "__main__")
    assert capsys.readouterr().out.count("5120.0") == 2


def test_the_counter_sees_through_calls(capsys):
    example("count", "__main__")
    assert capsys.readouterr().out == "4.5 {'*': 5, '+': 5, '/': 1}\n"


def test_the_log1p_example_keeps_small_values(capsys):
    example("log1p", "__main__")
    written, *rewritten = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert written == 0.0
    assert rewritten == pytest.approx([2 * math.exp(-40)] * 3, rel=1e-12, abs=0)
