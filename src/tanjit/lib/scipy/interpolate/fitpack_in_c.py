"""From SciPy 1.18 on, FITPACK is in C. Its routines have other names, and some take or give things in another order."""

from __future__ import annotations

from typing import Any

from tanjit.lib.internals import replacement_named, replaces
from tanjit.lib.scipy.interpolate import fitpack
from tanjit.lib.signatures import NDArray

COMPILED = True

for _name in ("splev", "spalde", "fpchec", "bispev", "bispeu", "parder", "pardeu", "pardtc", "dblint"):
    if _ours := replacement_named("scipy", f"function {_name}"):
        replaces("scipy", f"_fitpack.{_name}")(_ours)
replaces("scipy", "_fitpack.parcur")(fitpack.parametric_curve)


@replaces("scipy", "_fitpack.splder")
def _derivative(t: Any, c: Any, k: int, nu: int, x: NDArray, outside: int) -> Any:
    return fitpack.derivative(t, c, k, x, nu, outside)


@replaces("scipy", "_fitpack.splint")
def _integral(t: Any, c: Any, k: int, a: float, b: float) -> float:
    return fitpack.integral(t, c, k, a, b)[0]


@replaces("scipy", "_fitpack.curfit")
def _curve(task: int, x: Any, y: Any, w: Any, low: Any, high: Any, k: int, s: float, t: NDArray, *work: Any) -> Any:
    n, *rest = fitpack.curve(task, x, y, w, t, None, None, low, high, k, s)
    return n, t, *rest


@replaces("scipy", "_fitpack.percur")
def _periodic_curve(task: int, x: Any, y: Any, w: Any, k: int, s: float, t: NDArray, *work: Any) -> Any:
    n, *rest = fitpack.periodic_curve(task, x, y, w, t, None, None, k, s)
    return n, t, *rest


@replaces("scipy", "_fitpack.regrid")
def _on_grid(task: int, *arguments: Any) -> Any:
    return fitpack.on_grid(*arguments)
