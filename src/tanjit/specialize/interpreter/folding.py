"""Call a pure function of constants at compile time."""

from __future__ import annotations

import enum
import functools
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from tanjit.core.boundary.classes import is_users
from tanjit.ir import intrinsics
from tanjit.lib.registry import declare, rule_of
from tanjit.lib.values import Throw, is_number
from tanjit.naming import module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import objects
from tanjit.specialize.values.library_values import from_library
from tanjit.specialize.values.objects import DECLINED, Term, is_constant

declare(
    abs, all, any, ascii, bin, bool, chr, complex, divmod, float, format, hex, int, len, max, min, oct, ord,
    pow, repr, round, str, sum, intrinsics.formatted, intrinsics.is_in, np.dtype, np.finfo, np.iinfo, np.result_type,
    np.issubdtype, np.promote_types, np.can_cast, folds=True,
)  # fmt: skip


def is_pure(fn: object) -> bool:
    """Whether, given only numbers, arrays and strings, it has no effect beyond them and always gives the same."""
    pure = rule_of(fn).folds or module_name(fn) in ("_operator", "math", "cmath") or isinstance(fn, np.ufunc)
    pure = pure or getattr(fn, "__objclass__", None) in (str, int, float, complex, np.dtype)
    return pure or (isinstance(fn, type) and issubclass(fn, np.generic | enum.Enum))


def fold(m: Machine, fn: Callable[..., Any], args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """The result, or `DECLINED`."""
    if not is_constant((args, tuple(keywords.values()))) or not is_pure(fn) or not all(map(_is_immutable, args)):
        return DECLINED
    try:
        with np.errstate(all="ignore"):
            asks = any(map(is_users, (fn, *objects.leaves(args))))
            result = m.inputs.ask(functools.partial(fn, **keywords), *args) if asks else fn(*args, **keywords)
    except Exception as error:
        raise Throw(error) from None
    return DECLINED if isinstance(result, np.ndarray) else from_library(m, result)


def _is_immutable(x: Term) -> bool:
    if isinstance(x, tuple):
        return all(map(_is_immutable, x))
    plain = str | bytes | slice | type | enum.Enum | np.dtype | np.ufunc | None
    return is_number(x) or isinstance(x, (plain, frozenset)) or x is ... or inspect.isroutine(x)
