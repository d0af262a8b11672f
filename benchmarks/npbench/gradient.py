"""A kernel's gradient: that of a fixed random weighting of all it returns or writes, by its float arrays."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from benchmarks.harness.records import Status
from benchmarks.npbench.answers import Answer, answer, as_tuple
from benchmarks.npbench.checkout import Arguments, Function
from benchmarks.npbench.inputs import is_float_array, magnitude

# One for each argument and then each result: None for those that do not count.
Weights = tuple[Any, ...]

# No one step suits all: a long one crosses the jumps of hdiff's limiter, and a short one drowns in rounding.
STEPS = (1e-6, 1e-7, 1e-8, 1e-9, 1e-11, 1e-5, 1e-4, 1e-3)


def float_positions(arguments: Arguments) -> tuple[int, ...]:
    return tuple(position for position, value in enumerate(arguments) if is_float_array(value))


def random_weights(answers: Sequence[Answer]) -> Weights:
    """An argument counts if any of `answers` changed it, and a result unless it is such an argument again."""
    rng = np.random.default_rng(2)
    after, results = answers[0].after, answers[0].results
    written = set().union(*(each.written for each in answers))
    counts = [position in written for position in range(len(after))]
    counts += [all(result is not after[position] for position in written) for result in results]
    outputs = map(np.asarray, after + results)
    return tuple(_normal(rng, x) if counted and x.dtype.kind in "fc" else None for counted, x in zip(counts, outputs))


def weighted(kernel: Function, weights: Weights) -> Function:
    """The function to differentiate. Both Python and tanjit run it."""

    def loss(*args: Any) -> Any:
        results = as_tuple(kernel(*args))
        total = 0.0
        for weight, output in zip(weights, args + results):
            if weight is not None:
                total = total + np.sum(weight * output).real
        return total

    return loss


def verdict(kernel: Function, weights: Weights, expected: Answer, found: Answer) -> tuple[Status, str]:
    """Judge a call of `value_and_grad`: the gradient of each array along a random direction of its own."""
    value, gradients = found.results
    positions = float_positions(expected.before)
    single = any(np.finfo(expected.before[position].dtype).bits < 64 for position in positions)
    tolerance = 3e-3 if single else 1e-5
    if found.written:
        return Status.WRONG, f"it changed argument {min(found.written)}"
    total, size = _weigh(weights, expected.after + expected.results)
    if not abs(value - total) <= tolerance * size:
        return Status.WRONG, f"the value is {value} in place of {total}"

    rng = np.random.default_rng(3)
    point = tuple(x.astype(np.promote_types(x.dtype, np.float64)) if is_float_array(x) else x for x in expected.before)
    doubt = ""
    for position, gradient in zip(positions, gradients, strict=True):
        if np.shape(gradient) != point[position].shape:
            return Status.WRONG, f"the gradient of argument {position} has shape {np.shape(gradient)}"
        direction = magnitude(point[position]) * _normal(rng, point[position])
        derivative = float(np.vdot(gradient, direction).real)
        estimates = {}
        for step in STEPS:
            estimate, scale = estimates[step] = _central_difference(kernel, weights, point, position, direction, step)
            if abs(derivative - estimate) <= tolerance * scale:
                break
        else:
            # Differences prove it wrong only if they agree with each other, and by more than rounding could hide.
            hidden = np.finfo(np.float64).eps * size / max(STEPS)
            for (a, scale), (b, _) in pairwise(estimates[step] for step in sorted(STEPS)):
                if abs(a - b) <= tolerance * scale / 10 and not abs(derivative - a) <= hidden:
                    return Status.WRONG, f"the derivative along argument {position} is {derivative} in place of {a}"
            doubt = f"finite differences along argument {position} do not settle"
    return (Status.UNVERIFIED, doubt) if doubt else (Status.RIGHT, "")


def _normal(rng: np.random.Generator, like: Any) -> Any:
    draw = rng.standard_normal(like.shape)
    if like.dtype.kind == "c":
        draw = draw + 1j * rng.standard_normal(like.shape)
    return np.asarray(draw, like.dtype)[()]


def _weigh(weights: Weights, outputs: Sequence[Any]) -> tuple[float, float]:
    """The weighted sum, and the size that such a sum has when its random signs happen not to cancel."""
    terms = [np.real(weight * output) for weight, output in zip(weights, outputs) if weight is not None]
    return float(sum(map(np.sum, terms))), float(np.linalg.norm([np.linalg.norm(term) for term in terms]))


def _central_difference(
    kernel: Function, weights: Weights, point: Arguments, position: int, direction: Any, step: float
) -> tuple[float, float]:
    def outputs(distance: float) -> tuple[Any, ...]:
        moved = answer(kernel, (*point[:position], point[position] + distance * direction, *point[position + 1 :]))
        return moved.after + moved.results

    # Subtracting before summing keeps the rounding error of a long sum out of the difference.
    sides = zip(weights, outputs(step), outputs(-step))
    return _weigh(weights, [None if weight is None else (a - b) / (2 * step) for weight, a, b in sides])
