"""Elementary functions that run on all lanes at once, in float and double. Each is within 4 ULP.

A formula has no branch. It may name lanes that are too hard for it, such as huge angles, and those are done again out
of line, in the end by a library. A lane's result never depends on the other lanes, nor on their number.

The formulas count on a fused multiply-add. A processor without one, and an OpenCL device, use their library throughout.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tanjit.backends.llvm.effort import Effort
from tanjit.backends.llvm.elementary import circular, complexes, exponentials, logarithms, powers, statistical
from tanjit.backends.llvm.elementary.notation import Formula, PartialResult, Traced
from tanjit.backends.llvm.text import YES, V, Variable, Writer, bits, float_of, literal, suffix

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

_LIBRARY_ON_ONE_LANE = frozenset({"log", "pow", "erfcx", "log_ndtr", "lgamma", "gammaln", "psi"})
"""Outside a vector loop, the library's tables and branches answer these sooner. Its `log` also rounds as Python's does,
which `int(log(n) / log(2))` counts on."""
_MOST_INLINED = 24
"""A function's further uses of formulas are calls, which LLVM compiles far sooner."""
PURE = "memory(none) willreturn"


class Elementary(NamedTuple):
    """A library's form of a function, on one lane of doubles."""

    name: str
    call: Callable[..., V]
    parts: int = 1
    """Of the result. With two, `call` gives a record."""


def from_c(name: str) -> Elementary:
    return Elementary(name, lambda w, *xs: w.call(name, "double", *xs, attributes=PURE))


def complex_from_c(name: str) -> Elementary:
    """The C library takes and gives a double complex as two doubles. On Windows the runtime stands in for it."""
    return Elementary(name, lambda w, *xs: w.call(name, "{double, double}", *xs, attributes=PURE), 2)


def emit(w: Writer, routine: Elementary, xs: Sequence[V], wanted: V | None = None) -> list[V]:
    """The parts of the result, for floats or doubles.

    In a vector loop, `wanted` says which lanes count, and even one lane gets the bits that a vector would.
    """
    name, width = routine.name, xs[0].width
    formula = FORMULAS.get(name) if wanted or width > 1 or name not in _LIBRARY_ON_ONE_LANE else None
    exponent = float_of(xs[1]) if name == "pow" else None
    if exponent is not None and (quicker := powers.constant_power(exponent, Traced(w, xs[0]).format)):
        name, formula = f"pow.{exponent}", quicker
    if not w.module.target.has_fma:
        formula = None
    if width == 1 and not formula:
        return _ask(w, routine, xs)
    runs_once = w.module.is_large and w.effort is Effort.NONE
    how = "alwaysinline" if formula and len(w.inlined) < _MOST_INLINED and not runs_once else "noinline"
    if how == "alwaysinline":
        if xs[0] in w.inlined:  # as for a sine and a cosine
            w.deserves(Effort.FULL)
        w.inlined.append(xs[0])
    return _call(w, name, formula, routine, xs, w.splat(wanted if wanted and width > 1 else YES, width), how)


def _call(
    w: Writer, name: str, formula: Formula | None, routine: Elementary, xs: Sequence[V], wanted: V, how: str
) -> list[V]:
    """Call a helper, defined once, that computes the formula, or with none asks the library."""
    like = xs[0]
    type = like.type if routine.parts == 1 else f"{{{like.type}, {like.type}}}"
    *operands, mask = parameters = [V(f"%x{k}", x.element, x.width) for k, x in enumerate([*xs, wanted])]

    def build(f: Writer) -> None:
        if formula:
            parts = _evaluate(f, name, formula, routine, operands, mask)
        else:
            parts = _ask_each(f, routine, operands, mask)
        record = V("poison", type)
        for k, part in enumerate(parts):
            record = part if routine.parts == 1 else f.let(f"insertvalue {record}, {part}, {k}", type)
        f.do(f"ret {record}")

    helper = f"elementary.{name}.{suffix(like)}" if formula else f"library.{routine.name}.{suffix(like)}"
    w.module.helper(helper, type, parameters, build, PURE)
    result = w.let(f"call {type} @{helper}({', '.join(map(str, [*xs, wanted]))}) {how}", type)
    return _members(w, result, like, routine.parts)


def _members(w: Writer, y: V, like: V, count: int) -> list[V]:
    if count == 1:
        return [V(y.text, like.element, like.width)]
    return [w.let(f"extractvalue {y}, {k}", like.element, like.width) for k in range(count)]


def _evaluate(w: Writer, name: str, formula: Formula, routine: Elementary, xs: Sequence[V], wanted: V) -> list[V]:
    result = formula(*(Traced(w, x) for x in xs))
    easy = result.easy if isinstance(result, PartialResult) else result
    parts = [part.value for part in (easy if isinstance(easy, tuple) else [easy])]
    if not isinstance(result, PartialResult):
        return parts
    variables, hard = [Variable(w, part) for part in parts], w.both(result.hard.value, wanted)
    with w.when(w.any(hard), likely=False):
        again = _call(w, f"{name}.hard", result.otherwise, routine, xs, hard, "noinline cold")
        for variable, new, old in zip(variables, again, parts):
            variable.set(w.select(hard, new, old))
    return [variable.get() for variable in variables]


def _ask(w: Writer, routine: Elementary, xs: Sequence[V]) -> list[V]:
    wide = [w.convert("fpext", x, "double") for x in xs]
    return [w.convert("fptrunc", y, xs[0].element) for y in _members(w, routine.call(w, *wide), wide[0], routine.parts)]


def _ask_each(w: Writer, routine: Elementary, xs: Sequence[V], wanted: V) -> list[V]:
    if wanted.width == 1:
        return _ask(w, routine, xs)
    # In memory, since a call would spill the vectors each time.
    operands, results = [Variable(w, x) for x in xs], [Variable(w, xs[0]) for _ in range(routine.parts)]
    element, flags = xs[0].element, Variable(w, w.convert("zext", wanted, "i8"))
    with w.counting(literal(0), literal(wanted.width), is_hot=False) as k:
        at = w.mul(k, bits(element) // 8)
        with w.when(w.compare("ne", w.load(w.offset(flags.slot, k), "i8"), 0)):
            for result, y in zip(results, _ask(w, routine, [w.load(w.offset(x.slot, at), element) for x in operands])):
                w.store(w.offset(result.slot, at), y)
    return [result.get() for result in results]
