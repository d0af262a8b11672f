"""Find the tests in a library's source that keep a value right and may spoil its derivative.

    if c[-1] == 0:                      while abs(step) > tolerance:
        c = c[:-1]                          ...

A user can see such lines in code of their own. On the left the derivative by `c[-1]` is lost, so an exact comparison
warns if the numbers turn out equal. On the right the value has converged, which says nothing of the derivative, so that
is refused. Neither counts unless the numbers are being differentiated.
"""

from __future__ import annotations

import itertools
import math
import operator

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.faults import IfActive, literal
from tanjit.core.nodes import Region, const
from tanjit.errors import CompileError
from tanjit.lib import arrays
from tanjit.lib.values import Array, Mixed, Number, dtype_of, is_data, promote
from tanjit.specialize.arrays.forms import makes
from tanjit.specialize.interpreter.library_frames import is_from_library
from tanjit.specialize.interpreter.library_source import is_inside
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.instances import instantiate
from tanjit.specialize.values.objects import DECLINED, Term

_EXACT = (operator.eq, operator.ne, np.equal, np.not_equal)
_AGAINST_ZERO = (np.nonzero, np.ndarray.nonzero, np.flatnonzero, np.argwhere, np.trim_zeros)
_TOLERANT = (operator.lt, operator.le, operator.gt, operator.ge, math.isclose, np.isclose, np.allclose)
_ITERATES = IfActive(
    CompileError,
    (
        "it iterates until its value has converged, and the derivative of those steps may be far from the result's",
        "Wrap it in `tj.implicit`, or give it a rule with `tj.custom_vjp`.",
    ),
)


def _in_library_loop(m: Machine) -> bool:
    *_, first = itertools.takewhile(lambda call: is_from_library(call.definition), reversed(m.stack))
    region: Region | None = m.b.region
    while region and region.depth > first.region.depth and not region.repeats:
        region = region.parent
    return region is not None and region.depth > first.region.depth


def watch(m: Machine, fn: object, args: tuple[Term, ...]) -> None:
    """For each call under a derivative."""
    if not m.stack or not is_from_library(m.stack[-1].definition):
        return
    iterates = fn in _TOLERANT and _in_library_loop(m)
    pair = args[:2] if iterates or fn in _EXACT else (*args[:1], 0) if fn in _AGAINST_ZERO else ()
    sides = [x for x in pair if is_data(x) and not isinstance(x, Mixed)]
    if len(sides) != 2 or sides[0] is sides[1]:  # `x != x` asks for NaN
        return
    if not any(isinstance(x, Array | Number) and dtype_of(x).kind in "fc" for x in sides):
        return
    b, dtype, line = m.b, promote(*sides), m.b.position[-1]
    extents = arrays.broadcast_shape(b, [arrays.shape_of(b, x) for x in sides])
    gap = b.subtract(*(arrays.tensor(b, x, dtype, extents) for x in sides))  # infinities give NaN, and do not count
    apart = b.reduce(b.emit(ew.NOT_EQUAL, gap, const(0, dtype)), "minimum", range(gap.rank))
    message = (
        f"`{line.function}` finds two numbers exactly equal at `{line.text}`, and may treat that as a special case, "
        "whose derivative is not that of the function. Move the argument slightly, or check with `tj.check_grads`."
    )
    fault = _ITERATES if iterates else IfActive(RuntimeWarning, (literal(message),))
    Builder.perform(b, ops.CHECK, apart, b.reduce(gap, "add", range(gap.rank)), fault=fault)  # no `try` takes it over


@makes(np.poly1d)
def _poly1d(m: Machine, fn: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """NumPy's drops leading zeros, and their derivatives with them. Under a derivative ours is made, if it will do."""
    if m.derivatives and len(args) == 1 and not keywords and not is_inside(m):
        return DECLINED
    return instantiate(m, np.poly1d, *args, **keywords)
