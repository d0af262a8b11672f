"""`a.flags` and `a.strides`."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from typing import cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.boundary.interface import Computed, Lookup
from tanjit.core.nodes import ZERO, Value, const
from tanjit.core.ops import Window
from tanjit.errors import CompileError
from tanjit.lib.conversions import index
from tanjit.lib.values import Array, Throw, number
from tanjit.specialize.arrays.forms import Form, Keywords, makes
from tanjit.specialize.fallback.delegation import require_original
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import DECLINED, Term

_SHORT = {"c": "c_contiguous", "contiguous": "c_contiguous", "f": "f_contiguous", "fortran": "f_contiguous"}


@dataclass(frozen=True, eq=False)
class Flags(Form):
    array: Array

    def attribute(self, m: Machine, name: str) -> Term:
        name = _SHORT.get(name, name)
        if name == "writeable" and self.array.writable is not None:
            return self.array.writable
        if name in ("fnc", "forc"):
            c, f = (self.attribute(m, order) for order in "cf")
            return m.call(operator.or_, c, f) if name == "forc" else m.call(operator.gt, f, c)
        if name not in _SHORT.values():
            if hasattr(self.stands_for, name):
                require_original(m, self.array, CompileError(f"the flag `{name}` of this array can't be compiled"))
            return DECLINED
        turned = self.array if name == "c_contiguous" else cast(Array, m.call(np.transpose, self.array))
        return number(m.b.emit(ops.CONTIGUOUS, turned.ref), weak=True)

    def answer(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        if fn is not operator.getitem or not isinstance(args[1], str):
            return DECLINED
        name = {"W": "writeable", **{short.upper(): name for short, name in _SHORT.items()}}.get(
            args[1], args[1].lower()
        )
        if not args[1].isupper() or not hasattr(self.stands_for, name):
            raise Throw(KeyError("Unknown flag"))
        return m.call(getattr, self, name)

    @property
    def description(self) -> str:
        return "an array's flags"


def strides_of(m: Machine, ref: Value) -> list[Value]:
    """In bytes. Along an axis of extent 1, those of a new array are the ones that it would have with more."""
    b, parameters = m.b, m.b.root.parameters
    if view := ref.made_by(ops.VIEW):
        window, moved = Window.of(view), [ZERO] * ref.rank
        for axis, step, stride in zip(window.axes, window.steps, strides_of(m, window.base)):
            if axis is not None:
                moved[axis] = b.add(moved[axis], b.multiply(step, stride))
        return moved
    if part := ref.made_by(ops.PART):
        return strides_of(m, part.operands[0])
    if ref in parameters and not (ref.ref.layout.dense and all(n is None or n > 1 for n in ref.ref.shape)):
        k = parameters.index(ref)
        given = m.inputs.load(Computed(m.inputs.sources[k], Lookup(getattr, "strides")), m.inputs.examples[k].strides)
        return [index(b, stride) for stride in cast(tuple[Term, ...], given)]
    if not ref.ref.layout.dense:
        raise CompileError("the strides of this array are not known here", "Take them of a contiguous copy.")
    strides, stride = [ZERO] * ref.rank, cast(Value, const(ref.dtype.itemsize))
    for axis in reversed(ref.ref.order):
        strides[axis], stride = stride, b.multiply(stride, b.shape(ref)[axis])
    if b.proves(*(n - 1 for n in ref.extents), speculate=True):
        return strides
    return [b.where(b.emit(ew.EQUAL, stride, ZERO), ZERO, x) for x in strides]


@makes(getattr)
def _of_array(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    x, name = (*args, None, None)[:2]
    if not isinstance(x, Array) or not isinstance(name, str) or name not in ("flags", "strides"):
        return DECLINED
    if name == "flags":
        return Flags(type(np.empty(0).flags), x)
    return tuple(number(stride, weak=True) for stride in strides_of(m, x.ref))
