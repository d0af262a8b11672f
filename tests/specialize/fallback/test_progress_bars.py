"""A loop under `tqdm` stays native, and its bar shows what Python's would."""

import re

import numpy as np
import pytest
from tqdm import tqdm, trange

import tanjit as tj


def last_bar(capsys):
    return re.sub(r"\|.*\|| \[.*?/s", "", capsys.readouterr().err.strip().split("\r")[-1]).strip()


def counted(x):
    for _ in trange(300_000, desc="cooling"):
        x = 0.99999 * x
    return x


def enumerated(x):
    for k, weight in enumerate(tqdm(np.arange(40.0))):
        x = x + x * weight / (k + 50)
    return x


def stopped(x):
    with tqdm(range(100)) as bar:
        for k in bar:
            x = np.sin(x)
            bar.set_postfix(step=k, refresh=False)
            if k == 7:
                break
    return x


def by_hand(x):
    with tqdm(total=6) as bar:
        for _ in range(3):
            x = x * x
            bar.update(2)
    return x


@pytest.mark.parametrize("f", [counted, enumerated, stopped, by_hand])
def test_the_bar_ends_as_in_python_and_the_loop_has_its_derivative(f, capsys):
    value, derivative = tj.value_and_grad(f)(0.5)
    ours = last_bar(capsys)
    assert value == pytest.approx(f(0.5)) and ours == last_bar(capsys)
    assert derivative == pytest.approx((f(0.5 + 1e-6) - f(0.5 - 1e-6)) / 2e-6, rel=1e-5)


def test_strict_refuses_the_bar():
    with pytest.raises(tj.CompileError, match="trange"):
        tj.jit(counted, strict=True)(0.5)
