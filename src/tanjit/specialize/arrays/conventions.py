"""The ways of NumPy and SciPy that their source relies on, beyond the functions that have rules."""

from __future__ import annotations

import operator
import sys
from types import MethodType

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.nodes import ONE
from tanjit.lib.internals import replacement_named
from tanjit.lib.registry import is_registered
from tanjit.lib.values import Array, type_of
from tanjit.naming import module_name, short_name
from tanjit.specialize.arrays.forms import Form, Keywords, makes
from tanjit.specialize.arrays.subclasses import INHERITED, Subclassed
from tanjit.specialize.interpreter.library_frames import settled
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.joins import ArrayKind
from tanjit.specialize.values.number_kinds import NumberKind
from tanjit.specialize.values.objects import DECLINED, Growing, Partial, Term, is_constant, is_list


@handles(np.iterable)
def _iterable(m: Machine, y: Term) -> bool:
    if isinstance(y, Array | Form) and issubclass(type_of(y), np.ndarray):
        return bool(m.call(np.ndim, y))
    kind = type_of(y)
    return not issubclass(kind, np.number | np.bool_) and (hasattr(kind, "__iter__") or hasattr(kind, "__getitem__"))


_OPERATORS = (
    "add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor", "neg", "getitem", "setitem",
)  # fmt: skip


@makes(*(getattr(np.ndarray, f"__{name}__") for name in _OPERATORS))
def _as_operator(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    if fn in INHERITED and args and isinstance(args[0], Subclassed):  # the operator would ask the subclass
        return DECLINED
    return m.call(getattr(operator, short_name(fn)), *args)


@makes(np.hstack)
def _stacked_with_numbers(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    """A run-time list of numbers and arrays, as a list of arrays alone."""
    contents = m.store[args[0]] if args and is_list(args[0]) and not m.store.has_escaped(args[0]) else None
    options = getattr(contents.element, "options", ()) if isinstance(contents, Growing) else ()
    if not {NumberKind, ArrayKind} <= set(map(type, options)):
        return DECLINED
    return m.call(fn, m.call(list, m.call(map, np.atleast_1d, args[0])), *args[1:], **keywords)


@makes(np.ndarray.__array__)
def _as_array(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    return m.call(np.asarray, *args, **keywords)


@makes(getattr)
def _of_distribution(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    """One that `scipy.stats` exports, such as `t`, is as fixed as a function."""
    x, name = (*args, None, None)[:2]
    if not is_constant(x) or not module_name(type(x)).startswith("scipy.stats._") or not isinstance(name, str):
        return DECLINED
    exported = getattr(x, "name", type(x).__name__.removesuffix("_gen"))
    if getattr(sys.modules["scipy.stats"], exported, None) is not x or not hasattr(x, name):
        return DECLINED
    value = getattr(x, name)
    if not isinstance(value, MethodType) or value.__self__ is not x:
        return DECLINED if name in ("random_state", "_random_state") else m.inputs.literal(value)
    ours = replacement_named("scipy", name) if name in vars(x) else None
    return value if is_registered(value) else Partial(MethodType, ours or value.__func__, args[:1])


@makes(np.squeeze, np.ndarray.squeeze)
def _squeeze(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    """Where data decide whether an extent is 1, the result has one of two ranks."""
    x = args[0] if len(args) == 1 and not keywords else None
    if not isinstance(x, Array):
        return DECLINED
    b, shape = m.b, m.b.shape(x.ref)

    def without(ones: tuple[int, ...], k: int) -> Term:
        if k == len(shape):
            return m.call(fn, x, ones)
        is_one = settled(b, b.emit(ew.EQUAL, shape[k], ONE))
        return m.choose(is_one, lambda: without((*ones, k), k + 1), lambda: without(ones, k + 1))

    is_open = [n.form.example is None and not b.proves(n.form - 2) and b.as_constant(n) is None for n in shape]
    return without((), 0) if any(is_open) else DECLINED
