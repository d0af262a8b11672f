"""Hold what a call returned and wrote against what NumPy did."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from benchmarks.harness.comparing import difference
from benchmarks.npbench.checkout import Arguments, Function
from benchmarks.npbench.inputs import copied


@dataclass(frozen=True)
class Answer:
    """A call: its arguments before and after, and its results."""

    before: Arguments
    after: Arguments
    results: tuple[Any, ...]

    @functools.cached_property
    def written(self) -> set[int]:
        pairs = enumerate(zip(self.before, self.after))
        return {k for k, (old, new) in pairs if isinstance(old, np.ndarray) and not _unchanged(old, new)}


def _unchanged(old: Any, new: Any) -> bool:
    return old is new or np.array_equal(old, new) or old.tobytes() == new.tobytes()


def as_tuple(result: Any) -> tuple[Any, ...]:
    if result is None:
        return ()
    if isinstance(result, (tuple, list)):
        return tuple(result)
    return (result,)


def answer(function: Function, arguments: Arguments) -> Answer:
    after = copied(arguments)
    found = Answer(arguments, after, as_tuple(function(*after)))
    # Inputs can take gigabytes, so those that stayed as they were are kept once.
    return Answer(
        arguments, tuple(after[k] if k in found.written else x for k, x in enumerate(arguments)), found.results
    )


def mismatch(expected: Answer, found: Answer, slack: float, *, same_dtypes: bool) -> str:
    """The first result or array argument that is not as NumPy left it, or ""."""
    if not (same_dtypes or found.results) and all(any(y is x for x in expected.after) for y in expected.results):
        expected = Answer(expected.before, expected.after, ())  # a port need not hand back what it wrote in place
    if len(found.results) != len(expected.results):
        return f"{len(found.results)} results in place of {len(expected.results)}"
    for role, wanted, given in (("result", expected.results, found.results), ("argument", expected.after, found.after)):
        for position, (a, b) in enumerate(zip(map(np.asarray, wanted), map(np.asarray, given))):
            if same_dtypes and a.dtype != b.dtype:
                return f"{role} {position} has dtype {b.dtype} in place of {a.dtype}"
            if how := difference(a, b, slack):
                return f"{role} {position} {how}"
    return ""


def functional_mismatch(expected: Answer, results: tuple[Any, ...], slack: float) -> str:
    """As `mismatch`, for a port that can't write, and returns its own choice of arrays in its own order."""

    def among(value: Any) -> bool:
        return any(not difference(value, result, slack) for result in results)

    for position, value in enumerate(expected.results):
        if not among(value):
            return f"nothing returned equals result {position}"
    for position, result in enumerate(results):
        if all(difference(value, result, slack) for value in expected.results + expected.after):
            return f"result {position} equals nothing that NumPy returns or leaves in an argument"
    if not expected.results and expected.written and not any(among(expected.after[k]) for k in expected.written):
        return "nothing returned equals a written argument"
    return ""
