"""Hold a program of `mixed` against Python, and its reverse derivative against its forward one."""

from __future__ import annotations

import itertools
import re
import traceback
import warnings
from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

import tanjit as tj
from random_programs.checks import Disagreement, load_text
from random_programs.mixed_inputs import PARAMETERS, MixedCall
from tanjit.api.compiled import Compiled
from tanjit.lib.python.operators import TOO_LARGE

_LOSS = f"""
def loss({PARAMETERS}):
    exact, rounded = program({PARAMETERS})
    total = 0.0
    for result in (*exact, *rounded, x, y, z, state.field, state.total, state.sum):
        wide = np.asarray(result) + np.zeros((), np.complex128 if np.iscomplexobj(result) else np.float64)
        total += np.sum(np.sin(np.where(np.isfinite(wide), wide.real + 0.3 * wide.imag, 0.0)))
    return total
"""


class _Unfixed(Exception):
    """Python's own result is not fixed, or is one that tanjit is documented not to give."""


def is_compiler_fault(error: Exception) -> bool:
    """Whether the compiler ran into it, as against refusing the program, or the program raising it."""
    if isinstance(error, tj.CompileError):
        return "fault of tanjit's" in error.remedy
    return any(frame.f_code is Compiled._add_version.__code__ for frame, _ in traceback.walk_tb(error.__traceback__))


def _outcome(f: Callable[..., Any], args: list[Any]) -> tuple[Any, list[Any]]:
    """What is returned or raised, and what the arguments then hold."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            result = f(*args)
        except (ArithmeticError, LookupError, ValueError, AssertionError, TypeError, AttributeError) as error:
            if is_compiler_fault(error):
                raise
            result = error
    if any("in cast" in str(each.message) and "invalid" in str(each.message) for each in caught):
        raise _Unfixed  # C leaves a float that no int can hold to the processor
    return result, [*args[:3], *vars(args[-1]).values()]


def _leaves(x: Any) -> Iterator[Any]:
    if isinstance(x, tuple | list):
        yield len(x)
        for item in x:
            yield from _leaves(item)
    else:
        yield x


def _is_wide_int(x: Any) -> bool:
    return type(x) is int and not -(2**63) <= x < 2**63


def _require(where: str, found: Any, expected: Any, scale: float = 1.0, rounded: str = "") -> None:
    """Equal. The dtypes with the codes in `rounded` are so up to rounding, for operands of that `scale`."""
    for k, (x, y) in enumerate(zip(_leaves(found), _leaves(expected))):
        same = type(x) is type(y) and (np.shape(x), np.result_type(x)) == (np.shape(y), np.result_type(y))
        if same and np.result_type(y).char in rounded:
            tolerance = 16 * float(np.finfo(np.result_type(y)).eps)
            same = np.allclose(*(np.asarray(z, complex) for z in (x, y)), tolerance, tolerance * scale, equal_nan=True)
        elif same:
            same = np.array_equal(x, y, equal_nan=True)
        if not same:
            raise Disagreement(where, f"leaf {k} is\n{x!r}\nand should be\n{y!r}")


def _largest(*trees: Any) -> float:
    sizes = [np.abs(np.asarray(x, complex)) for x in _leaves(trees)]
    return max(float(np.max(x, initial=1, where=np.isfinite(x))) for x in sizes)


def _compare(way: str, found: tuple[Any, list[Any]], expected: tuple[Any, list[Any]], rounded: str = "") -> None:
    (ours, our_writes), (theirs, their_writes) = found, expected
    scale = _largest(() if isinstance(theirs, Exception) else theirs[0], their_writes)
    if isinstance(theirs, Exception) or isinstance(ours, Exception):
        public = next(kind for kind in type(theirs).__mro__ if "._" not in kind.__module__)
        if not isinstance(ours, public) or not isinstance(theirs, Exception):
            raise Disagreement(f"errors on {way}", f"got {ours!r}, expected {theirs!r}")
        if way != "native":  # a device may leave the arguments unwritten
            return
    else:
        _require(f"values on {way}", ours[0], theirs[0], scale, rounded)
        _require(f"rounded values on {way}", ours[1], theirs[1], scale, np.typecodes["AllFloat"])
        for x, y in zip(*([*itertools.combinations([*a[0], *b[:4]], 2)] for a, b in (found, expected))):
            if np.shares_memory(*x) != np.shares_memory(*y):
                raise Disagreement(f"aliasing on {way}", f"Python's results share memory: {np.shares_memory(*y)}")
    _require(f"writes on {way}", our_writes, their_writes, scale, rounded)


def _reorders_a_sum(compiled: Compiled, args: list[Any]) -> bool:
    """Whether a loop takes its terms in another order, which `docs/api.md` allows in double precision."""
    return bool(re.search(r"core\.schedule\(.*(sums=True|'add')", str(tj.code_optimized(compiled, *args))))


def _check_values(module: dict[str, Any], cases: list[MixedCall], way: str) -> int:
    compiled, count = tj.jit(module["program"], backend="cpu" if way == "native" else way), 0
    for call in cases:
        try:
            expected = _outcome(module["program"], call.arguments(module["State"]))
            found = _outcome(compiled, call.arguments(module["State"]))
            if call.extreme and isinstance(found[0], OverflowError) and str(found[0]) == TOO_LARGE:
                raise _Unfixed  # the end of an int64 became a Python int, which has 64 bits here
            if isinstance(found[0], OverflowError) and any(map(_is_wide_int, _leaves(expected))):
                raise _Unfixed
            try:
                _compare(way, found, expected)
            except Disagreement:
                if not _reorders_a_sum(compiled, call.arguments(module["State"])):
                    raise
                _compare(way, found, expected, rounded="dD")
            count += 1
        except _Unfixed:
            continue
        except tj.CompileError as error:
            if way == "native" or is_compiler_fault(error):
                raise
    return count


def _check_derivatives(module: dict[str, Any], cases: list[MixedCall], casts: list[str]) -> int:
    """Reverse mode rounds a derivative to the dtype of each of the `casts`, though no result may have that."""
    count = 0
    for call in (call for call in cases if not call.extreme):
        args = call.arguments(module["State"])
        argnums = tuple(k for k, x in enumerate(args[:5]) if np.result_type(x).kind in "fc")
        try:
            expected, _ = _outcome(module["loss"], call.arguments(module["State"]))
        except _Unfixed:
            continue
        if isinstance(expected, Exception) or not np.isfinite(expected):
            continue
        tangents = tuple(1.0 if k == 4 else np.full_like(args[k], 1)[()] for k in argnums)
        derivatives = tj.grad(module["loss"], argnums)(*args)
        _, forward = tj.jvp(module["loss"], tuple(args), tangents, argnums)
        _require("arguments after a derivative", args[:7], call.arguments(module["State"])[:7])
        terms = np.concatenate([np.ravel(np.real(x)).astype(float) for x in derivatives])
        narrow = [np.finfo(dtype).eps for dtype in (*casts, *(x.dtype for x in _floats(module, call)))]
        tolerance = 200 * float(max([1e-12, *narrow])) * (1 + np.sum(np.abs(terms)))
        if np.isfinite([forward, tolerance]).all() and not abs(np.sum(terms) - forward) <= tolerance:
            raise Disagreement("derivatives", f"reverse mode gives {np.sum(terms)}, and forward mode {forward}")
        count += 1
    return count


def _floats(module: dict[str, Any], call: MixedCall) -> list[Any]:
    result, writes = _outcome(module["program"], args := call.arguments(module["State"]))
    return [x for x in map(np.asarray, _leaves([result, writes, args[:5]])) if x.dtype.kind in "fc"]


def check(source: str, cases: list[MixedCall], order: int, ways: Collection[str] = ("native",)) -> int:
    """Check the values (order 0) or the derivatives. Give the number of calls that were compared."""
    module = load_text(source + _LOSS)
    if order:
        return _check_derivatives(module, cases, re.findall(r"astype\(np\.((?:float|complex)\d+)\)", source))
    return sum(_check_values(module, cases, way) for way in ways if way in ("native", "xla", "spirv", "cuda"))
