"""Whole programs, written with no thought of the compiler, give Python's value and its finite differences."""

import numpy as np
import pytest

import tanjit as tj

pytest.importorskip("scipy")

from programs import fields


def leaves(x):
    if isinstance(x, dict | list):
        return [leaf for part in (x.values() if isinstance(x, dict) else x) for leaf in leaves(part)]
    return [x]


def moved(x, steps):
    """`x`, with the next of `steps` added to each leaf."""
    if isinstance(x, dict):
        return {key: moved(part, steps) for key, part in x.items()}
    return [moved(part, steps) for part in x] if isinstance(x, list) else x + next(steps)


@pytest.mark.parametrize("case", fields.CASES, ids=lambda case: case["name"])
def test_the_value_is_pythons(case):
    np.testing.assert_allclose(tj.jit(case["fn"])(*case["args"]()), case["fn"](*case["args"]()), rtol=1e-11)


@pytest.mark.parametrize("case", fields.CASES, ids=lambda case: case["name"])
def test_the_gradient_matches_finite_differences(case):
    f, args, rng = case["fn"], case["args"], np.random.default_rng(0)
    for k, gradient in zip(case["wrt"], tj.grad(f, tuple(case["wrt"]))(*args()), strict=True):
        for _ in range(3):
            steps = [1e-6 * x * rng.normal(size=np.shape(x)) for x in leaves(args()[k])]
            up, down = (f(*args()[:k], moved(args()[k], (s * h for h in steps)), *args()[k + 1 :]) for s in (1, -1))
            derivative = sum(np.sum(g * h) for g, h in zip(leaves(gradient), steps, strict=True))
            np.testing.assert_allclose(derivative, (up - down) / 2, rtol=1e-5)
