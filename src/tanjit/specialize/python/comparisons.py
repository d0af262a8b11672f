"""Compare containers, and values of unlike types. Numbers and arrays are left to the library."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tanjit.core.nodes import FALSE, TRUE
from tanjit.errors import CompileError
from tanjit.lib.python.hashed import mappings
from tanjit.lib.registry import declare
from tanjit.lib.values import Throw, dtype_of, is_number, is_subclassed_number, number, type_name, type_of
from tanjit.naming import in_library, module_name
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables.iteration import Lazy, spelled
from tanjit.specialize.python import containers, prelude
from tanjit.specialize.python.predicates import truth
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Listed, Obj, Term, is_constant, is_dict, is_list, is_set

_ORDERS = (operator.lt, operator.le, operator.gt, operator.ge)
_CLOSED = (str, tuple, list, dict, range, set)
"""Classes whose instances equal only their own kind."""


def _compare(unequal: bool, m: Machine, x: Term, y: Term, /) -> Term:
    if is_list(x) and is_list(y) and not all(isinstance(m.store[z], Listed) for z in (x, y)):
        equal = m.call(prelude.same_items, x, y)
    elif (isinstance(x, tuple) and isinstance(y, tuple)) or (is_list(x) and is_list(y)):
        equal = _same_items(m, spelled(m, x), spelled(m, y))
    elif is_dict(x) and is_dict(y):
        equal = m.call(mappings.same_entries, x, y)
    else:
        return _of_sets(m, operator.ne if unequal else operator.eq, x, y)
    return m.call(operator.not_, equal) if unequal else equal


def _of_sets(m: Machine, fn: Callable[..., Any], x: Term, y: Term) -> Term:
    return containers.dispatch(fn, m, x, y) if is_set(x) or is_set(y) or Lazy in (type(x), type(y)) else DECLINED


def _same_items(m: Machine, left: tuple[Term, ...], right: tuple[Term, ...]) -> Term:
    if len(left) != len(right):
        return False
    if not all(map(is_number, (*left, *right))):  # a later pair may raise, so it waits for the earlier ones
        return m.call(prelude.same_items, left, right)
    tests = (_matches(m, p, q) for p, q in zip(left, right))
    return functools.reduce(functools.partial(m.call, operator.and_), tests, cast(Term, True))


@handles(prelude.matches)
def _matches(m: Machine, x: Term, y: Term) -> Term:
    return x is y or m.call(bool, m.call(operator.eq, x, y))


def unlike(m: Machine, fn: Callable[..., Term], x: Term, y: Term) -> Term:
    """`==` or `!=` once no method, container or constant has answered. `DECLINED` leaves it to the library."""
    numeric = [is_number(z) or is_subclassed_number(z) for z in (x, y)]
    if all(numeric):
        return DECLINED
    for own, other in ((x, y), (y, x)):
        if issubclass(type_of(own), np.ndarray | np.generic | np.flatiter):
            return _against_nothing(m, fn, own, other) if other is None or type(other) is str else DECLINED
    families = [float if is_numeric else _family(z) for z, is_numeric in zip((x, y), numeric)]
    if None not in families and (families[0] is not families[1] or families[0] is object):
        return m.call(operator.is_ if fn is operator.eq else operator.is_not, x, y)
    if x is None or y is None:
        return fn is operator.ne
    cause = f"comparing this `{type_name(x)}` with a `{type_name(y)}` can't be compiled"
    raise CompileError(cause, "Compare the numbers that they hold.")


def _family(x: Term) -> type | None:
    """The class whose `==` it falls back on, if we know what that does."""
    inherited = (base for base in type_of(x).__mro__ if "__eq__" in vars(base) and in_library(module_name(base)))
    base = next(inherited)
    return base if base in (*_CLOSED, object) else None


def _against_nothing(m: Machine, fn: Callable[..., Term], a: Term, other: str | None) -> Term:
    """No element equals None or a string."""
    if is_number(a):
        return fn(dtype_of(a).type(), other)
    return m.call(operator.getitem, m.call(np.full, m.call(np.shape, a), fn is operator.ne), ())


def _order(swapped: bool, or_equal: bool, m: Machine, x: Term, y: Term, /) -> Term:
    if not (isinstance(x, tuple) and isinstance(y, tuple)) and not (is_list(x) and is_list(y)):
        return _of_sets(m, _ORDERS[2 * swapped + or_equal], x, y)
    x, y = (y, x) if swapped else (x, y)
    if isinstance(x, tuple) and isinstance(y, tuple):
        return _tuples_in_order(m, x, y, or_equal)
    return m.call(prelude.precedes, x, y, or_equal)


def _tuples_in_order(m: Machine, x: tuple[Term, ...], y: tuple[Term, ...], or_equal: bool) -> Term:
    if not x or not y:
        return len(x) <= len(y) if or_equal else len(x) < len(y)
    if len(x) != len(y) or not all(map(_is_real, (*x, *y))):
        return m.choose(
            truth(m, m.call(prelude.matches, x[0], y[0])),
            lambda: _tuples_in_order(m, x[1:], y[1:], or_equal),
            lambda: m.call(operator.le if or_equal else operator.lt, x[0], y[0]),
        )
    b, answer, by_numpy = m.b, TRUE if or_equal else FALSE, FALSE
    for p, q in zip(x[::-1], y[::-1]):  # with no branch, since a heap or a sort could not foresee which way it goes
        equal, less = _matches(m, p, q), m.call(operator.lt, p, q)
        tie, is_numpys = truth(m, equal), truth(m, m.call(isinstance, less, np.bool))
        answer, by_numpy = b.where(tie, answer, truth(m, less)), b.where(tie, by_numpy, is_numpys)
    return m.choose(by_numpy, lambda: number(answer), lambda: number(answer, weak=True))


def _is_real(x: Term) -> bool:
    return is_number(x) and dtype_of(x).kind != "c"


declare(operator.eq, handler=functools.partial(_compare, False))
declare(operator.ne, handler=functools.partial(_compare, True))
for _k, _comparison in enumerate(_ORDERS):
    declare(_comparison, handler=functools.partial(_order, _k > 1, _k % 2 == 1))


@handles(prelude.sorting_order)
def _sorting_order(m: Machine, keys: Obj, reverse: Term) -> Term:
    known = m.store[keys]
    if not isinstance(known, Listed):
        return DECLINED
    items: tuple[Any, ...] = known.items
    firsts = tuple(x[0] if type(x) is tuple and x else None for x in items)
    if all((isinstance(x, str) or is_number(x)) and is_constant(x) for x in firsts) and len({*firsts}) == len(items):
        items = firsts  # as in `sorted(entries.items())`, where the rest is never compared
    if not is_constant((items, reverse)):
        return DECLINED
    try:
        return tuple(sorted(range(len(items)), key=items.__getitem__, reverse=bool(reverse)))
    except TypeError as error:
        raise Throw(error) from None
