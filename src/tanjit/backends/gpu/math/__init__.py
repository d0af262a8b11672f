"""The C library and SciPy's commonest special functions, for kernels, which can call neither.

Each is the CPU's formula, and where that gives up, one of `limits` or `special`. A dialect may have its own for some.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from tanjit.backends.gpu.math import complexes, limits, special
from tanjit.backends.llvm import arithmetic
from tanjit.backends.llvm.elementary import FORMULAS, PURE
from tanjit.backends.llvm.elementary.notation import Formula, PartialResult, Traced
from tanjit.backends.llvm.special import Tracing, untraced
from tanjit.backends.llvm.text import V, Writer
from tanjit.core import elementwise as ew
from tanjit.core import special as sp
from tanjit.core.nodes import Op, Statement
from tanjit.core.routines.series import Real
from tanjit.core.types import COMPLEX

if TYPE_CHECKING:
    from tanjit.backends.gpu.writer import KernelWriter

Function = Callable[..., Real]
"""It takes a `Tracing` and doubles, and holds for all of them."""


def _completed(formula: Formula, hard: Function | None) -> Function:
    def function(m: Tracing, *xs: Traced) -> Real:
        result = formula(*xs)
        if not isinstance(result, PartialResult):
            return result
        otherwise = _completed(result.otherwise, hard) if result.otherwise else hard
        assert otherwise
        return m.branch(result.hard, lambda: otherwise(m, *xs), lambda: result.easy)

    return function


def _intrinsic(name: str) -> Function:
    return lambda m, *xs: Traced(m.w, m.w.intrinsic(name, *(x.value for x in xs)))


_OF_SCIPY = {name: _completed(FORMULAS[name], hard) for name, hard in special.HARD.items()} | special.WHOLE
_WITHOUT_LIMITS = ("exp", "exp2", "tanh", "log2", "log10", "asin", "acos", "atan", "cbrt", "erf", "erfc")
LIBRARY: dict[str, Function] = {
    **{name: _intrinsic(name) for name in ("fabs", "floor", "rint", "sqrt", "copysign")},
    **{name: _completed(FORMULAS[name], limits.HARD.get(name)) for name in (*_WITHOUT_LIMITS, *limits.HARD)},
    **limits.WHOLE,
    "tgamma": special.gamma,
    "lgamma": _OF_SCIPY["gammaln"],
    **{f"special.{name}": function for name, function in _OF_SCIPY.items()},
}
"""By the symbols that the scalar emitter calls."""


def lacks(op: Op) -> bool:
    """Whether an operation is machine code of SciPy's that has no counterpart here."""
    return op in sp.OTHER_LOOPS or (op in sp.FROM_SCIPY and sp.FROM_SCIPY[op] not in _OF_SCIPY)


def call(w: Writer, name: str, *args: V) -> V:
    """One of `LIBRARY`, which is defined once in a module."""
    args = args[:-1] if name.startswith("special.") else args  # Cython's flag
    parameters = [V(f"%x{k}", x.element) for k, x in enumerate(args)]

    def build(f: Writer) -> None:
        f.do(f"ret {untraced(LIBRARY[name](Tracing(f), *(Traced(f, x) for x in parameters)))}")

    return w.call(w.module.helper(f"math.{name}", "double", parameters, build, PURE), "double", *args)


def emit(w: KernelWriter, s: Statement, operands: Sequence[Any]) -> Any:
    """An elementwise statement, or None if a kernel does it as the CPU does."""
    dtype = s.result.dtype
    if s.op in complexes.FUNCTIONS and dtype.kind == "c":
        wide = [arithmetic.cast(w, z, dtype, COMPLEX) for z in operands]
        return arithmetic.cast(w, complexes.FUNCTIONS[s.op](w, *wide), COMPLEX, dtype)
    # The emitter would ask for these in float64, which a GPU has little of. C's `remainder` is not NumPy's.
    name = arithmetic.c_name(s.op)
    if name in w.built_in and s.op is not ew.REMAINDER and dtype.char == s.operands[0].dtype.char == "f":
        return w.call(name, "float", *operands)
    return None
