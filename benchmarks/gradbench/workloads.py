"""Seeded inputs for each problem, at GradBench's sizes, and the translation to and from its tools' JSON."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

PRESETS = ("smallest", "middle", "largest")
"""Of the sizes that GradBench runs by default."""
TEXT = "A gradient costs a few times its function, however many inputs that has. "


def _as_is(result: Any) -> Any:
    return result


@dataclass(frozen=True)
class Workload:
    """Our arguments and a tool's input, which say the same. The functions put our results as a tool gives its own."""

    arguments: tuple[Any, ...]
    message: Mapping[str, Any]
    value_output: Callable[[Any], Any] = _as_is
    derivative_output: Callable[[Any], Any] = _as_is


def _gmm(rng: Generator, d: int, k: int, n: int = 1000) -> Workload:
    shapes = {"alpha": k, "q": (k, d), "l": (k, d * (d - 1) // 2), "x": (n, d)}
    drawn = {name: rng.normal(size=shape) for name, shape in shapes.items()} | {"mu": rng.random((k, d))}
    message = drawn | {"d": d, "k": k, "n": n, "m": 0, "gamma": 1.0}
    names = ("alpha", "mu", "q", "l", "x", "m", "gamma")
    return Workload(tuple(map(message.get, names)), message, derivative_output=lambda parts: dict(zip(names, parts)))


def _ba(rng: Generator, n: int, m: int, p: int) -> Workload:
    """A tool is sent one camera, point and observation to repeat, and answers with the ends of what it computed."""
    camera = rng.normal(size=11) * [1, 1, 1, 40, 40, 40, 400, 10, 10, 0.1, 0.01]
    point, weight, feature = rng.normal(size=3), rng.random(), 500 * rng.random(2)
    pairs = np.column_stack([np.arange(p) % n, np.arange(p) % m]).astype(np.int32)

    def errors(result: Any) -> Any:
        reprojection, weights = result
        return {
            "reproj_error": {"elements": reprojection[0], "repeated": len(reprojection)},
            "w_err": {"element": weights[0], "repeated": len(weights)},
        }

    def ends(matrix: Any) -> Any:
        return {name: np.append(part[:30], part[-1]) for name, part in zip(("vals", "cols", "rows"), matrix)}

    return Workload(
        (np.tile(camera, (n, 1)), np.tile(point, (m, 1)), np.full(p, weight), np.tile(feature, (p, 1)), pairs),
        {"n": n, "m": m, "p": p, "cam": camera, "x": point, "w": weight, "feat": feature},
        errors,
        ends,
    )


def _lstm(rng: Generator, layers: int, characters: int) -> Workload:
    codes = np.resize(np.frombuffer(TEXT.encode("ascii"), np.uint8), (characters, 1))
    message = {
        "main_params": rng.random((2 * layers, 4 * 7)),
        "extra_params": rng.random((3, 7)),
        "state": rng.random((2 * layers, 7)),
        "sequence": np.unpackbits(codes, axis=1)[:, 1:].astype(float),
    }
    return Workload(tuple(message.values()), message, derivative_output=lambda parts: np.concatenate(parts, None))


def _ode(rng: Generator, n: int, s: int) -> Workload:
    x = rng.random(n)
    return Workload((x, s), {"x": x, "s": s})


def _llsq(rng: Generator, n: int, m: int = 128) -> Workload:
    x = rng.random(m)
    return Workload((x, n), {"x": x, "n": n})


def _lse(rng: Generator, n: int) -> Workload:
    x = rng.random(n)
    return Workload((x,), {"x": x})


def _det(rng: Generator, ell: int) -> Workload:
    a = rng.random((ell, ell))
    return Workload((a,), {"A": a.ravel(), "ell": ell}, derivative_output=np.ravel)


def _kmeans(rng: Generator, k: int, n: int, d: int) -> Workload:
    points = rng.random((n, d))
    # Centroids that are points leave no cluster empty.
    centroids = points[-k:].copy()
    return Workload((centroids, points), {"points": points, "centroids": centroids})


@dataclass(frozen=True)
class Problem:
    """`functions` are GradBench's names for the value and the derivative. `sizes` has a row for each of `PRESETS`."""

    functions: tuple[str, str]
    draw: Callable[..., Workload]
    sizes: tuple[tuple[int, ...], ...]

    def workload(self, preset: str) -> Workload:
        return self.draw(np.random.default_rng(0), *self.sizes[PRESETS.index(preset)])


_JACOBIAN, _GRADIENT = ("objective", "jacobian"), ("primal", "gradient")
PROBLEMS = {
    "gmm": Problem(_JACOBIAN, _gmm, ((2, 5), (20, 25), (64, 100))),
    "ba": Problem(_JACOBIAN, _ba, ((49, 7776, 31843), (93, 61203, 287451), (356, 226730, 1255268))),
    "lstm": Problem(_JACOBIAN, _lstm, ((2, 1024), (4, 4096), (6, 8192))),
    "ode": Problem(_GRADIENT, _ode, ((1000, 1), (10000, 10), (100000, 100))),
    "llsq": Problem(_GRADIENT, _llsq, ((16,), (512,), (16392,))),
    "lse": Problem(_GRADIENT, _lse, ((2500,), (80000,), (1280000,))),
    "det": Problem(_GRADIENT, _det, ((5,), (8,), (11,))),
    "kmeans": Problem(("cost", "dir"), _kmeans, ((10, 1000, 8), (100, 10000, 8), (1000, 10000, 16))),
}
