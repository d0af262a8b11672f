"""Check one program's value against Python and its gradient against finite differences, and time them."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

import tanjit as tj
from benchmarks.corpus.cases import Settings, cases_in
from benchmarks.harness.contest import Admitted, Entry, Rejected, contest, peak_bytes, require_same, start_up
from benchmarks.harness.records import Outcome, Result
from benchmarks.harness.timing import calling, timed

STEPS = (1e-6, 1e-5, 1e-7, 1e-4)
TOLERANCE = 1e-4


def measure(name: str, settings: Settings, struck: Sequence[Outcome] = ()) -> Iterator[Result]:
    yield Result(name, [], "reading the corpus")
    case = cases_in(settings.file)[name]
    function, fresh = case["fn"], partial(copy.deepcopy, tuple(case["args"]()))
    entries = [
        Entry("numpy", lambda: Admitted(calling(function, fresh))),
        Entry("gradient", partial(_admit, function, fresh, tuple(case["wrt"]))),
    ]
    yield from contest(name, entries, settings.repeats, struck)


def _admit(function: Callable[..., Any], fresh: Callable[[], Any], positions: tuple[int, ...]) -> Admitted:
    start_up(tj.jit)
    compiled, arguments = tj.value_and_grad(function, positions), fresh()
    (value, gradients), seconds = timed(compiled, arguments)
    require_same(function(*fresh()), value, "the value")
    for position, gradient in zip(positions, gradients, strict=True):
        check_gradient(function, fresh, position, gradient)
    return Admitted(calling(compiled, lambda: arguments), seconds, peak_bytes(compiled, arguments))


def check_gradient(function: Callable[..., Any], fresh: Callable[[], Any], position: int, gradient: Any) -> None:
    """Along a random direction that has the size of the argument."""
    rng, point = np.random.default_rng(position), _floats(fresh()[position])
    direction = [(np.mean(np.abs(x)) or 1.0) * rng.standard_normal(np.shape(x)) for x in point]
    terms = np.concatenate([np.ravel(np.real(g) * v) for g, v in zip(_floats(gradient), direction, strict=True)])

    def at(distance: float) -> float:
        arguments, moves = list(fresh()), iter(direction)
        arguments[position] = _mapped(lambda x: x + distance * next(moves), arguments[position])
        return float(function(*arguments))

    for step in STEPS:
        ahead, behind = at(step), at(-step)
        estimate, rounding = (ahead - behind) / (2 * step), 2 * np.spacing(abs(ahead)) / step
        if abs(terms.sum() - estimate) <= TOLERANCE * np.linalg.norm(terms) + rounding < np.inf:
            return
    raise Rejected(f"the derivative along argument {position} is {terms.sum()} in place of {estimate}")


def _mapped(change: Callable[[Any], Any], x: Any) -> Any:
    """With `change` applied to each float and each array of floats."""
    if isinstance(x, dict):
        return {key: _mapped(change, part) for key, part in x.items()}
    if isinstance(x, tuple | list):
        return getattr(type(x), "_make", type(x))([_mapped(change, part) for part in x])
    if dataclasses.is_dataclass(x) and not isinstance(x, type):
        twin = copy.copy(x)
        for field in dataclasses.fields(x):
            object.__setattr__(twin, field.name, _mapped(change, getattr(x, field.name)))
        return twin
    return change(x) if isinstance(x, float | np.generic | np.ndarray) and np.result_type(x).kind in "fc" else x


def _floats(x: Any) -> list[Any]:
    found: list[Any] = []
    _mapped(found.append, x)
    return found
