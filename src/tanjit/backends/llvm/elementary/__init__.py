"""Elementary functions that run on all lanes at once, in float and double. Each is within 4 ULP.

A formula has no branch. It may name lanes that are too hard for it, such as huge angles, and those are done again out
of line, in the end by a library. A lane's result never depends on the other lanes, nor on their number.

The formulas count on a fused multiply-add. A processor without one, and an OpenCL device, use their library throughout.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tanjit.backends.llvm import host
from tanjit.backends.llvm.elementary import circular, complexes, exponentials, logarithms, powers, statistical
from tanjit.backends.llvm.elementary.notation import Formula, Partial, Traced
from tanjit.backends.llvm.text import V, Variable, Writer, float_of, suffix

FORMULAS: dict[str, Formula] = {
    "exp": exponentials.exp, "exp2": exponentials.exp2, "expm1": exponentials.expm1,
    "sinh": exponentials.sinh, "cosh": exponentials.cosh, "tanh": exponentials.tanh,
    "log": logarithms.log, "log2": logarithms.log2, "log10": logarithms.log10, "log1p": logarithms.log1p,
    "asinh": logarithms.arcsinh, "acosh": logarithms.arccosh, "atanh": logarithms.arctanh,
    "sin": circular.sin, "cos": circular.cos, "tan": circular.tan,
    "asin": circular.arcsin, "acos": circular.arccos, "atan": circular.arctan, "atan2": circular.arctan2,
    "pow": powers.power, "cbrt": powers.cbrt, "hypot": powers.hypot, "fmod": powers.fmod,
    "erf": statistical.erf, "erfc": statistical.erfc, "erfcx": statistical.erfcx, "log_ndtr": statistical.log_ndtr,
    "lgamma": statistical.log_gamma, "gammaln": statistical.log_gamma,
    "psi": statistical.digamma, "polygamma": statistical.polygamma,
    "cexp": complexes.exp, "clog": complexes.log, "csqrt": complexes.sqrt, "cpow": complexes.power,
}  # fmt: skip
"""By the names of the C library, or else of SciPy."""

_SLOWER_ON_ONE_LANE = frozenset({"exp", "exp2", "log", "log2", "pow", "erfcx", "log_ndtr", "lgamma", "gammaln", "psi"})
"""Outside a vector loop these are left to the library, whose tables and branches give an answer sooner."""
_MOST_PASTED = 24
"""A function's further uses of formulas are calls, which LLVM compiles far sooner."""
PURE = "memory(none) willreturn"


class Routine(NamedTuple):
    """A library's form of a function, on one lane of doubles."""

    name: str
    call: Callable[..., V]
    parts: int = 1
    """Of the result. With two, `call` gives a record."""


def from_c(name: str) -> Routine:
    return Routine(name, lambda w, *xs: w.call(name, "double", *xs, attributes=PURE))


def complex_from_c(name: str) -> Routine:
    """The C library takes and gives a double complex as two doubles, on x86-64 and on Arm."""
    return Routine(name, lambda w, *xs: w.call(name, "{double, double}", *xs, attributes=PURE), 2)


def emit(w: Writer, routine: Routine, xs: Sequence[V], *, in_nest: bool = False) -> list[V]:
    """The parts of the result, for floats or doubles. With `in_nest`, one lane gets the bits that a vector would."""
    name = routine.name
    formula = FORMULAS.get(name) if in_nest or xs[0].width > 1 or name not in _SLOWER_ON_ONE_LANE else None
    if name == "pow" and (exponent := float_of(xs[1])) is not None and (quicker := powers.constant_power(exponent)):
        name, formula = f"pow.{exponent}", quicker
    if formula is None or not w.module.vector_bytes or not host.has_fma():
        return _by_lane(w, routine, xs)
    w.pasted += 1
    return _call(w, name, formula, routine, xs, "alwaysinline" if w.pasted <= _MOST_PASTED else "noinline")


def _by_lane(w: Writer, routine: Routine, xs: Sequence[V]) -> list[V]:
    wide = [w.convert("fpext", x, "double") for x in xs]
    results = [routine.call(w, *(w.lane(x, k) for x in wide)) for k in range(xs[0].width)]
    parts = zip(*(_members(w, y, V("", "double"), routine.parts) for y in results))
    return [w.convert("fptrunc", w.from_lanes(part), xs[0].element) for part in parts]


def _members(w: Writer, y: V, like: V, count: int) -> list[V]:
    if count == 1:
        return [V(y.text, like.element, like.width)]
    return [w.let(f"extractvalue {y}, {k}", like.element, like.width) for k in range(count)]


def _call(w: Writer, name: str, formula: Formula | None, routine: Routine, xs: Sequence[V], how: str) -> list[V]:
    """Call a helper, defined once, that computes the formula, or with none asks the library."""
    like = xs[0]
    type = like.type if routine.parts == 1 else f"{{{like.type}, {like.type}}}"
    parameters = [V(f"%x{k}", like.element, like.width) for k in range(len(xs))]

    def build(f: Writer) -> None:
        parts = _evaluate(f, name, formula, routine, parameters) if formula else _by_lane(f, routine, parameters)
        record = V("poison", type)
        for k, part in enumerate(parts):
            record = part if routine.parts == 1 else f.let(f"insertvalue {record}, {part}, {k}", type)
        f.do(f"ret {record}")

    helper = w.module.helper(f"elementary.{name}.{suffix(like)}", type, parameters, build, PURE)
    return _members(w, w.let(f"call {type} @{helper}({', '.join(map(str, xs))}) {how}", type), like, routine.parts)


def _evaluate(w: Writer, name: str, formula: Formula, routine: Routine, xs: Sequence[V]) -> list[V]:
    result = formula(*(Traced(w, x) for x in xs))
    easy = result.easy if isinstance(result, Partial) else result
    parts = [part.value for part in (easy if isinstance(easy, tuple) else [easy])]
    if not isinstance(result, Partial):
        return parts
    variables, hard = [Variable(w, part) for part in parts], result.hard.value
    with w.when(w.any(hard), likely=False):
        again = _call(w, f"{name}.hard", result.otherwise, routine, xs, "noinline cold")
        for variable, new, old in zip(variables, again, parts):
            variable.set(w.select(hard, new, old))
    return [variable.get() for variable in variables]
