"""Arrays that are not plain ones: NumPy's subclasses, pandas' columns, and other libraries' tensors.

Their arithmetic and indexing are their own, with masks, labels or units, so to treat one as an array would give wrong
answers. Compiled code can hand one on and ask its class, and it can convert one as Python does, at each call.
"""

from __future__ import annotations

import operator
from types import MethodType
from typing import Any, cast

import numpy as np

from tanjit.core.boundary.classes import is_ours
from tanjit.core.boundary.interface import Computed
from tanjit.core.types import DTYPES
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.ir.primitive import Primitive
from tanjit.lib.registry import Rule, declare, rule_of
from tanjit.lib.values import Array, Throw
from tanjit.naming import module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.objects import DECLINED, Foreign, Partial, Term

declare(np.asarray, np.array, np.ascontiguousarray, np.asfortranarray, converts=True)
_HARMLESS = (isinstance, type, operator.is_, operator.is_not, intrinsics.bound)


def _as_array(x: Any) -> Any:
    return np.asarray(x)


def _converted(m: Machine, x: Foreign) -> Array:
    try:
        example = _as_array(x.example)
    except Exception as error:
        raise Throw(error) from None
    if example.dtype.newbyteorder("=") not in DTYPES:
        cause = f"this `{x.stands_for.__name__}` holds {example.dtype}, which can't be compiled"
        raise CompileError(cause, "Convert it to numbers before the call.")
    return cast(Array, m.inputs.load(Computed(x.source, _as_array), example))


def _hands_on(fn: Term) -> bool:
    """Whether it is a transform or Python of ours, which only hands its arguments on to other calls."""
    is_operation = rule_of(fn).emitter or isinstance(fn, Primitive) or module_name(fn) == intrinsics.__name__
    return is_ours(module_name(fn)) and not is_operation


def intercept(m: Machine, fn: Term, rule: Rule, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """For a call that is not of the user's code: its result, or `DECLINED` if it can go on as usual."""
    x = next((x for x in (*args, *keywords.values()) if isinstance(x, Foreign)), None)
    if x is None or fn in _HARMLESS or _hands_on(fn):
        return DECLINED
    if rule.passive and fn not in (intrinsics.iterate, print):
        return DECLINED
    if args and args[0] is x and rule.converts:
        return m.call(fn, _converted(m, x), *args[1:], **keywords)
    if fn is getattr and args[1:] == ("to_numpy",) and module_name(x.stands_for).startswith("pandas"):
        return Partial(MethodType, np.asarray, (x,))
    raise x.refusal()
