"""Hold compiled functions against Python itself, and gradients against finite differences."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

import tanjit as tj


def uniform(*shape: int, seed: int = 0) -> np.ndarray:
    return np.random.default_rng([seed, *shape]).uniform(-1, 1, shape)


def source_of(x: Any) -> str | None:
    """A test's id for a lambda: its own text."""
    if getattr(x, "__name__", "") != "<lambda>":
        return None
    spans = [span for span in x.__code__.co_positions() if span[3] and span[0] == span[1]]
    line = max(spans, key=lambda span: span[3] - span[2])[0]
    columns = [span[2:] for span in spans if span[0] == line]
    return inspect.findsource(x)[0][line - 1][min(a for a, _ in columns) : max(b for _, b in columns)]


def twin(x: Any) -> Any:
    """A deep copy in which arrays keep their strides, their flags and the memory that they share."""
    owners: dict[int, np.ndarray] = {}

    def visit(x: Any) -> Any:
        if type(x) in (tuple, list):
            return type(x)(map(visit, x))
        if not isinstance(x, np.ndarray):
            return copy.deepcopy(x)
        base = x.base if isinstance(x.base, np.ndarray) else x
        if id(base) not in owners:
            owners[id(base)] = base.copy(order="K")
        owner = owners[id(base)]
        offset = x.ctypes.data - base.ctypes.data if x.size else 0
        y = owner if x is base else np.ndarray(x.shape, x.dtype, owner.ravel("K"), offset, x.strides)
        y.flags.writeable = x.flags.writeable
        return y

    return visit(x)


def assert_same(found: Any, expected: Any, ulps: float = 64) -> None:
    """The same types, dtypes, shapes and values, where floats may differ by rounding."""
    assert type(found) is type(expected), f"{found!r} should be {expected!r}"
    if isinstance(expected, dict):
        assert_same(list(found.items()), list(expected.items()), ulps)
    elif isinstance(expected, tuple | list):
        assert len(found) == len(expected)
        for x, y in zip(found, expected):
            assert_same(x, y, ulps)
    elif isinstance(expected, np.ndarray | np.number | float | complex):
        x, y = np.asarray(found), np.asarray(expected)
        assert (x.dtype, x.shape) == (y.dtype, y.shape)
        if y.dtype.kind in "fc":
            tolerance = ulps * float(np.finfo(y.dtype).eps)
            scale = float(np.max(np.abs(y), initial=0, where=np.isfinite(y)))  # a sum errs by its terms' size
            np.testing.assert_allclose(x, y, tolerance, tolerance * min(scale, 1))
        else:
            np.testing.assert_array_equal(x, y)
    else:
        assert found == expected


def _outcome(f: Callable[..., Any], args: tuple[Any, ...]) -> Any:
    try:
        with np.errstate(all="ignore"):
            return f(*args)
    except Exception as error:
        return error


def agree(f: Callable[..., Any], *calls: tuple[Any, ...], raises: type[Exception] | bool = False) -> Any:
    """Make each call of one compiled `f`, and of Python's. Their results or errors, and their writes, must match.

    Python must raise `raises` if that is a class, and may raise if it is True. So a slip in a test can't pass as
    an agreement.
    """
    compiled = tj.jit(f)
    for args in calls or [()]:
        ours, theirs = twin(args), twin(args)
        expected, found = _outcome(f, theirs), _outcome(compiled, ours)
        if isinstance(raises, type):
            assert isinstance(expected, raises), f"Python gives {expected!r}"
        if isinstance(expected, Exception):
            assert raises, f"Python raises {expected!r}"
            public = next(kind for kind in type(expected).__mro__ if "._" not in kind.__module__)
            assert isinstance(found, public), f"{found!r} should be {expected!r}, for {args}"
        elif isinstance(found, Exception):
            raise found
        else:
            assert_same(found, expected)
        arrays = [k for k, x in enumerate(args) if isinstance(x, np.ndarray)]
        assert_same([ours[k] for k in arrays], [theirs[k] for k in arrays])
    return compiled


def finite_gradient(f: Callable[..., Any], args: tuple[Any, ...], argnum: int = 0, step: float = 1e-5) -> Any:
    """By central differences of fourth order. For a complex argument it is the direction of steepest ascent."""
    x = np.array(args[argnum])
    gradient = np.zeros_like(x)

    def at(index: tuple[int, ...], change: complex) -> float:
        moved = x.copy()
        moved[index] += change
        return f(*twin(args[:argnum]), moved if x.ndim else moved[()], *twin(args[argnum + 1 :]))

    for index in np.ndindex(x.shape):
        for unit in (1, 1j) if x.dtype.kind == "c" else (1,):
            near, far = (at(index, h * unit) - at(index, -h * unit) for h in (step, 2 * step))
            gradient[index] += unit * (8 * near - far) / (12 * step)
    return gradient


def check_gradient(f: Callable[..., Any], *args: Any, order: int = 1) -> None:
    """For every floating-point argument. At order 2, also the gradient of a function of the first one's gradient."""
    argnums = tuple(k for k, x in enumerate(args) if np.asarray(x).dtype.kind in "fc")
    before = twin(args)
    value, gradients = tj.value_and_grad(f, argnums)(*args)
    assert_same(args, before, ulps=0)
    np.testing.assert_allclose(value, f(*twin(args)), 1e-12, 1e-12)
    for k, gradient in zip(argnums, gradients, strict=True):
        assert np.shape(gradient) == np.shape(args[k])
        np.testing.assert_allclose(gradient, finite_gradient(f, args, k), 1e-6, 1e-7)
    if order > 1:
        first = tj.grad(f, argnums[0])

        def derivative(*xs: Any) -> Any:
            gradient = first(*xs)
            return np.sum(np.sin(gradient.real + 0.3 * gradient.imag))

        check_gradient(derivative, *args, order=order - 1)
