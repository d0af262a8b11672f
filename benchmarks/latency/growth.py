"""Programs of any length. `K` and `N` stand for a float and an int that are different in each repeat."""

from __future__ import annotations

import runpy
import tempfile
import textwrap
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

_HEAD = """
import numpy as np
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


def program(name: str, times: int) -> tuple[Callable[..., Any], Callable[[], tuple[Any, ...]]]:
    """A function that is so many times the usual size, and the maker of its arguments."""
    repeats, shape, body = _BODIES[name]
    lines = [body.replace("K", f"{k + 2}.5").replace("N", str(k)) for k in range(repeats * times)]
    path = Path(_folder.name, f"{name}{times}.py")
    path.write_text(_HEAD + textwrap.indent("\n".join([*lines, "return np.sum(x * x)"]), "    "))
    return runpy.run_path(str(path))["f"], lambda: tuple(np.random.default_rng(0).random((2, *shape)))
