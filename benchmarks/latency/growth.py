"""Programs of any length. `K` and `N` stand for a float and an int that are different in each repeat."""

from __future__ import annotations

import functools
import runpy
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_HEAD = """
import numpy as np
ARRAYS = [np.ones(9) for _ in range(80)]
class Spring:
    def __init__(self, a, b, stiffness):
        self.a, self.b, self.stiffness = a, b, stiffness
def helper(x, p):
    a = np.outer(x, p) / 3
    return np.tanh((np.eye(3) + a + a @ a / 2) @ x)
def smooth(x, rate):
    y = x.copy()
    y[1:] += rate * (x[:-1] - x[1:])
    return y / np.sqrt(np.mean(y * y))
def f(x, p):
"""
# The repeats in a program of usual size, the shape of the arguments, and what is repeated.
_BODIES: dict[str, tuple[int, tuple[int, ...], str]] = {
    "scalars": (40, (), "x = np.sin(x) * p + x / K"),
    "branches": (20, (), "if x > p / K:\n    x = x * p\nelse:\n    x = x + np.cos(x)"),
    "arrays": (10, (50,), "x = np.tanh(x * p + 1 / K) - x.mean()"),
    "loops": (6, (50,), "for i in range(1, len(x)):\n    x[i] = x[i - 1] * p[i] + np.sin(x[i]) / K"),
    "stencils": (4, (20, 20), "x[1:-1, 1:-1] += p[1:-1, 1:-1] * (x[2:, 1:-1] - x[1:-1, 2:] * x[1:-1, :-2]) / K / 9"),
    "helpers": (3, (3,), "x = helper(x, p / K) + p"),
    "call sites": (20, (100,), "x = smooth(x, 1 / K)"),
    "reactions": (
        30,
        (50,),
        "r = p[N % 50] * np.exp(-x[N * 7 % 50] / K)\nx[N * 3 % 50] -= r * x[N * 11 % 50] / 9",
    ),
}
_folder = tempfile.TemporaryDirectory()
Written = tuple[str, tuple[int, ...]]
"""The body of `f`, and the shape of its arguments."""


def _layers(times: int) -> Written:
    layers = ", ".join(f"(p / {k + 2}.5, {k % 3}.5)" for k in range(3 * times))
    return f"for w, b in [{layers}]:\n    x = np.tanh(np.outer(w, p) @ x / 99 + b)", (100,)


def _objects(times: int) -> Written:
    springs = ", ".join(f"Spring({k % 50}, {7 * k % 50}, {k + 2}.5)" for k in range(20 * times))
    return f"for s in [{springs}]:\n    x[s.a] += np.sin(x[s.b] * p[s.a]) / s.stiffness", (50,)


def _literal(times: int) -> Written:
    rows = (", ".join(f"p[{j}] * x[{(i + j) % 100}]" if (7 * i + j) % 31 == 0 else "0" for j in range(100))
            for i in range(14 * times))  # fmt: skip
    return "x = np.array([" + ",\n".join(f"[{row}]" for row in rows) + "]) @ x", (100,)


def _written_arguments(times: int) -> Written:
    """Every array is an input of the program that it writes to."""
    return f"for w in ARRAYS[:{8 * times}]:\n    w[0] = 0.5\n    x = x + w[:3] * p", (3,)


def _nests(times: int) -> Written:
    depth = 3 * times // 2  # Python allows no more than 20
    opening = [f"{'    ' * d}s{d} = 0\n{'    ' * d}for i{d} in range(len(x) // 9):" for d in range(depth)]
    closing = [f"{'    ' * d}s{d - 1} += s{d}" for d in range(depth - 1, 0, -1)]
    return "\n".join([*opening, f"{'    ' * depth}s{depth - 1} += p[0] * x[1]", *closing, "x = x * s0"]), (9,)


def _popped_list(times: int) -> Written:
    """The program is the same, and its data grow."""
    lines = ["stack = [0]", "for i in range(1, len(x)):", "    while len(stack) > 1 and p[stack[-1]] < p[i]:",
             "        x[i] += x[stack.pop()] / 2", "    stack.append(i)"]  # fmt: skip
    return "\n".join(lines), (20 * times,)


def _repeated(name: str, times: int) -> Written:
    repeats, shape, body = _BODIES[name]
    return "\n".join(body.replace("K", f"{k + 2}.5").replace("N", str(k)) for k in range(repeats * times)), shape


_WRITERS: dict[str, Callable[[int], Written]] = {
    **{name: functools.partial(_repeated, name) for name in _BODIES},
    "layers": _layers,
    "objects": _objects,
    "literal": _literal,
    "written arguments": _written_arguments,
    "nests": _nests,
    "popped list": _popped_list,
}


def program(name: str, times: int) -> tuple[Callable[..., Any], Callable[[], tuple[Any, ...]]]:
    """A function that is so many times the usual size, and the maker of its arguments."""
    body, shape = _WRITERS[name](times)
    path = Path(_folder.name, f"{name}{times}.py")
    path.write_text(_HEAD + textwrap.indent(f"{body}\nreturn np.sum(x * x)", "    "))
    return runpy.run_path(str(path))["f"], lambda: tuple(np.random.default_rng(0).random((2, *shape)))
