"""The library has no store. This is what it is given for the specialiser's values, and what becomes of its results."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tanjit.errors import CompileError
from tanjit.lib.numpy import taking
from tanjit.lib.python.collections import ORIGINALS, Deque, LongTuple
from tanjit.lib.values import Arg, Items, Mixed, Throw, is_data, is_subclassed_number, type_name, type_of
from tanjit.naming import module_name
from tanjit.specialize.arrays.forms import Form
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import array_iterators, iteration
from tanjit.specialize.python import lists
from tanjit.specialize.values import objects
from tanjit.specialize.values.held import is_opaque
from tanjit.specialize.values.mixed_sequences import nested
from tanjit.specialize.values.objects import Growing, Listed, Obj, Range, Term, Text, decompose, is_list

_CONVERSIONS = ("__array__", "__float__", "__index__", "__complex__")
_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)


def operands_for(fn: Callable[..., Any], args: tuple[Term, ...]) -> tuple[Term, ...]:
    """Where only Python's own operators and functions are at work, NumPy's ways of converting do not apply."""
    by_python = module_name(fn) in ("_operator", "builtins", "math", "cmath")
    if not by_python or fn is operator.getitem or any(issubclass(type_of(x), np.ndarray | np.generic) for x in args):
        return args
    flat = any(type_of(x) is np.flatiter for x in args)
    if fn in (operator.matmul, operator.imatmul) or (flat and fn not in _COMPARISONS):
        names = " and ".join(repr(type_name(x)) for x in args)
        raise Throw(TypeError(f"unsupported operand type(s) for {fn.__name__}: {names}"))
    return args if flat else tuple(x.real if is_subclassed_number(x) else x for x in args)


def union_in(m: Machine, x: Term) -> Term:
    """What takes a split in a nest of tuples and slices. `with_settled_dtypes` sees to the rest: to mixed numbers,
    and to arrays of varying dtype where they are so many that to split on each would take exponential time."""
    if isinstance(x, tuple | slice):
        parts = objects.parts_of(x)
        others = [part for part in parts if not objects.is_array_choice(part)]
        found = (union_in(m, part) for part in (others if len(parts) - len(others) > 2 else parts))
        return next((union for union in found if union is not None), None)
    return x if m.varies(x) and not isinstance(x, Mixed) else iteration.varying_source(m, x)


def with_option(x: Term, union: Term, option: Term) -> Term:
    if x is not union and isinstance(x, tuple | slice) and (split := decompose(x)):
        parts = tuple(with_option(part, union, option) for part in split[1])
        return x if all(map(operator.is_, parts, split[1])) else objects.compose(split[0], parts)
    return option if x is union else x


class HoldsUnion(Exception):
    def __init__(self, owner: Obj, union: Term) -> None:
        self.owner, self.union = owner, union

    def retry(self, m: Machine, again: Callable[[], Term]) -> Term:
        before: Listed = m.store[self.owner]

        def holding(option: Term) -> Term:
            m.store.contents[self.owner] = Listed(tuple(with_option(x, self.union, option) for x in before.items))
            result = again()
            m.store.contents[self.owner] = before
            return result

        return m.split(self.union, holding)


def for_library(m: Machine, x: Term) -> Arg:
    """A list goes as a list of values, or as `Items`."""
    if isinstance(x, tuple):
        return tuple(for_library(m, item) for item in x)
    if isinstance(x, Form):
        return x.plain(m)
    if is_opaque(x):
        raise x.refusal()
    if type_of(x) is np.flatiter:
        return taking.flat_as_array(m.b, array_iterators.base_of(m, cast(Obj, x)))
    if type_of(x) in (Deque, LongTuple):
        return for_library(m, m.call(list, x))
    if type_of(x) in ORIGINALS or (isinstance(x, list) and type(x) is not list):
        raise CompileError(f"computing with a `{type_name(x)}` can't be compiled", "Use an array.")
    if is_subclassed_number(x):
        return cast(np.generic, np.asarray(x)[()])
    if isinstance(x, Text):
        raise CompileError("computing with a string that holds run-time numbers can't be compiled", "Use the numbers.")
    if _is_convertible(x):
        # NumPy would take it, so the library's TypeError for what it does not know would be untrue.
        what = f"an array of {x.dtype}" if isinstance(x, np.ndarray) else f"a `{type_name(x)}`"
        raise CompileError(f"computing with {what} can't be compiled", "Convert it to a plain number or array first.")
    contents = m.store[x] if is_list(x) else None
    if isinstance(contents, Listed):
        if (union := union_in(m, contents.items)) is not None:
            raise HoldsUnion(cast(Obj, x), union)
        return [for_library(m, item) for item in contents.items]
    if not isinstance(x, Range) and not isinstance(contents, Growing):
        return cast(Arg, x)  # what is still the specialiser's own is `Opaque` there
    items = iteration.as_items(m, iteration.consume(m, x))
    return nested(m, items, contents.element, lambda item: for_library(m, item)) if contents else items


def _is_convertible(x: Term) -> bool:
    kind = type_of(x)
    if isinstance(x, Obj) and kind not in (list, dict) and hasattr(kind, "__getitem__"):
        return True
    return not is_data(x) and any(hasattr(kind, name) for name in _CONVERSIONS)


def from_library(m: Machine, x: Arg) -> Term:
    if isinstance(x, Items):
        lists.append_all(m, made := lists.new_list(m), x)
        return made
    if isinstance(x, list):
        return m.store.new(list, Listed(tuple(from_library(m, item) for item in x)))
    return tuple(from_library(m, item) for item in x) if type(x) is tuple else cast(Term, x)
