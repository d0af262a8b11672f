"""The special functions as LLVM: SciPy's own machine code, called with no Python between, or a series of ours."""

from __future__ import annotations

import ctypes
import functools
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from tanjit import system
from tanjit.backends.llvm import elementary
from tanjit.backends.llvm.elementary import PURE, Elementary
from tanjit.backends.llvm.elementary.notation import Traced
from tanjit.backends.llvm.text import NULL, V, Variable, Writer, bits, literal
from tanjit.core import special as sp
from tanjit.core.nodes import Op
from tanjit.errors import CompileError

_PREFIX = "special."
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
_C_TYPES = {"l": "Py_ssize_t", "d": "double", "D": "__pyx_t_double_complex"}


@functools.cache
def address(symbol: str) -> int:
    """Of a function's variant on doubles, or on the types whose codes follow a dot.

    Cython numbers the variants, and names each capsule by its C signature.
    """
    name, _, codes = symbol.partition(".")
    types = [_C_TYPES[code] for code in codes or "d" * getattr(importlib.import_module("scipy.special"), name).nin]
    wanted = f"{types[-1]} ({', '.join(types)}, int __pyx_skip_dispatch{', struct ' if 'l' in codes else ')'}".encode()
    exported = importlib.import_module("scipy.special.cython_special").__pyx_capi__
    for spelling in (name, *(f"__pyx_fuse_{k}{name}" for k in range(4))):
        if spelling in exported and (signature := _capsule_name(exported[spelling])).startswith(wanted):
            return int(_capsule_pointer(exported[spelling], signature))
    raise CompileError(f"this version of SciPy has no `{name}` that native code can call", "Upgrade SciPy.")


def untraced(x: Any) -> V:
    return x.value if isinstance(x, Traced) else literal(x, "double")


class Tracing:
    """The arithmetic that writes a series as code."""

    def __init__(self, w: Writer) -> None:
        self.w = w

    def call(self, name: str, *xs: Any) -> Traced:
        return Traced(self.w, elementary.from_c(name).call(self.w, *map(untraced, xs)))

    def branch(self, condition: Traced, then: Callable[[], Any], otherwise: Callable[[], Any]) -> Traced:
        w = self.w
        result = Variable(w, literal(0, "double"))
        for taken, arm in ((condition.value, then), (w.invert(condition.value), otherwise)):
            with w.when(taken):
                result.set(untraced(arm()))
        return Traced(w, result.get())

    def iterate(self, going: Callable[..., Traced], step: Callable[..., Sequence[Any]], *state: Any) -> Sequence[Any]:
        w = self.w
        variables = [Variable(w, untraced(x)) for x in state]
        head, body, done = map(w.name, ("head", "body", "done"))
        w.jump(head)
        w.place(head)
        current = [Traced(w, variable.get()) for variable in variables]
        w.fork(going(*current).value, body, done)
        w.place(body)
        for variable, x in zip(variables, step(*current), strict=True):
            variable.set(untraced(x))
        w.jump(head)
        w.place(done)
        return current


def _from_scipy(name: str, w: Writer, *xs: V) -> V:
    return w.call(_PREFIX + name, "double", *xs, literal(0, "i32"), attributes=PURE)


def _from_loop(name: str, codes: str, w: Writer, *xs: V) -> V:
    """A complex number is two of `xs`. The functions with a whole order take a pointer to their options."""
    is_complex, options = codes[-1] == "D", [NULL] * ("l" in codes)
    orders, point = (xs[:-2:2], xs[-2:]) if is_complex else (xs[:-1], xs[-1:])
    orders = tuple(w.convert("fptosi", x, "i64") if code == "l" else x for x, code in zip(orders, codes))
    symbol, flags = f"{_PREFIX}{name}.{codes}", (literal(0, "i32"), *options)
    if is_complex and system.COMPLEX_BY_ADDRESS:
        result, given = w.alloca("[2 x double]"), w.spill("[2 x double]", point)
        w.call(symbol, "ptr", result, *orders, given, *flags, attributes="memory(argmem: readwrite) willreturn")
        return w.load(result, "{double, double}")
    return w.call(symbol, "{double, double}" if is_complex else "double", *orders, *point, *flags, attributes=PURE)


def _from_series(op: Op, w: Writer, *xs: V) -> V:
    parameters = [V(f"%x{k}", "double") for k in range(len(xs))]

    def build(f: Writer) -> None:
        f.do(f"ret {untraced(sp.FROM_SERIES[op](Tracing(f), *(Traced(f, x) for x in parameters)))}")

    return w.call(w.module.helper(f"series.{op.name}", "double", parameters, build, f"noinline {PURE}"), "double", *xs)


def _scale(w: Writer, x: V, n: V) -> V:
    bounded = w.intrinsic("minnum", w.intrinsic("maxnum", n, -sp.LARGEST_SCALE), sp.LARGEST_SCALE)
    return w.call("ldexp", "double", x, w.convert("fptosi", bounded, "i32"), attributes=PURE)


ON_DOUBLES: dict[Op, Elementary] = {
    **{op: Elementary(name, functools.partial(_from_scipy, name)) for op, name in sp.FROM_SCIPY.items()},
    **{
        op: Elementary(op.name, functools.partial(_from_loop, name, codes), 1 + (codes[-1] == "D"))
        for op, (name, codes) in sp.OTHER_LOOPS.items()
    },
    **{op: Elementary(op.name, functools.partial(_from_series, op)) for op in sp.FROM_SERIES},
    sp.LGAMMA: elementary.from_c("lgamma"),
    sp.NEAREST_REMAINDER: elementary.from_c("remainder"),
    sp.SCALE: Elementary("ldexp", _scale),
}


def next_after(w: Writer, x: V, toward: V) -> V:
    """Floats of one sign are in the order of their bits."""
    whole = w.convert("bitcast", x, f"i{bits(x.element)}")
    outward = w.compare("eq", w.compare("olt", x, toward), w.compare("ogt", x, 0))
    moved = w.select(w.compare("oeq", x, 0), 1, w.select(outward, w.add(whole, 1), w.sub(whole, 1)))
    y = w.intrinsic("copysign", w.convert("bitcast", moved, x.element), w.select(w.compare("oeq", x, 0), toward, x))
    return w.select(w.compare("one", x, toward), y, w.select(w.compare("uno", x, x), x, toward))


def magnitude(signed: bool, w: Writer, x: V) -> V:
    return w.select(w.compare("slt", x, 0), w.neg(x), x) if signed else x


def bit_count(signed: bool, w: Writer, x: V) -> V:
    return w.intrinsic("ctpop", magnitude(signed, w, x))


def gcd(signed: bool, w: Writer, x: V, y: V) -> V:
    parameters = [V("%x", x.element), V("%y", x.element)]

    def build(f: Writer) -> None:
        a, b = (Variable(f, first) for first in parameters)
        f.jump("test")
        f.place("test")
        dividend, divisor = a.get(), b.get()
        f.fork(f.compare("ne", divisor, 0), "more", "done")
        f.place("more")
        a.set(divisor)
        b.set(f.binary("urem", dividend, divisor))
        f.jump("test")
        f.place("done")
        f.do(f"ret {dividend}")

    helper = w.module.helper(f"gcd.{x.element}", x.element, parameters, build, "")
    x, y = (magnitude(signed, w, z) for z in (x, y))
    return w.from_lanes([w.call(helper, x.element, w.lane(x, k), w.lane(y, k)) for k in range(x.width)])
