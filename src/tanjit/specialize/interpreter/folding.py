"""Call a pure function of compile-time values at compile time.

    re.split("[ ,]", "a,b".upper())    =>    ["A", "B"]

Such a value is a constant that never changes, a list or a dict of them, or an int that the version can be specialised
on. Each was guarded where it came in. A list, a dict or a set in the result is made anew, as each call would.
"""

from __future__ import annotations

import functools
from collections import namedtuple
from collections.abc import Callable, Iterator
from types import MappingProxyType
from typing import Any, cast

import numpy as np

from tanjit.core.boundary.classes import is_users
from tanjit.ir import intrinsics
from tanjit.lib.registry import rule_of
from tanjit.lib.values import Mixed, NeedsConstant, Number, Throw
from tanjit.naming import module_name
from tanjit.specialize.interpreter.constant_evaluation import Unknown
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.purity import is_immutable, is_pure
from tanjit.specialize.values.objects import DECLINED, Fields, Listed, Obj, Range, Term, Text, is_constant, leaves


class NotConstant(Exception):
    pass


def fold(m: Machine, fn: Callable[..., Any], args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """The result, or `DECLINED`."""
    if not is_pure(fn, args[0] if args else None):
        return DECLINED
    # What can be computed at run time is not worth a guard. An operator may change or share a container.
    reaches = not rule_of(fn).emitter and module_name(fn) != "_operator"
    read = functools.partial(constant_value, m, containers=reaches, ints=reaches and fn is not intrinsics.is_in)
    try:
        given, named = read(args), {name: read(x) for name, x in keywords.items()}
    except NotConstant:
        return DECLINED
    calls_back = module_name(getattr(fn, "__objclass__", fn)) in ("re", "textwrap")
    if any(callable(x) and not is_pure(x) for x in (*named.values(), *(given if calls_back else ()))):
        return DECLINED
    try:
        with np.errstate(all="ignore"):
            if any(map(is_users, (fn, *leaves(given)))) or fn is hash:
                return adopted(m, m.inputs.ask(functools.partial(fn, **named), *given))
            return adopted(m, _made_once(m, fn, given, named) if fn is namedtuple else fn(*given, **named))
    except NotConstant:
        return DECLINED
    except Exception as error:
        raise Throw(error) from None


def _made_once(m: Machine, fn: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """A class, which must be the same one when a loop's body is compiled again."""
    key = (fn, repr((args, keywords)), *m.place())
    return m.known.folded.setdefault(key, fn(*args, **keywords))


def constant_value(m: Machine, x: Term, *, containers: bool = True, ints: bool = False) -> Any:
    """The Python object that `x` is in every run. With `ints`, the version is specialised on those that it needs."""

    def read(part: Term) -> Any:
        return constant_value(m, part, containers=containers, ints=ints)

    if is_constant(x):
        if not is_immutable(x):
            raise NotConstant
        return x
    match x:
        case tuple():
            return tuple.__new__(type(x), map(read, x))
        case slice():
            return slice(read(x.start), read(x.stop), read(x.step))
        case Range() if containers:
            return range(read(x.start), read(x.stop), read(x.step))
        case Text(template, numbers):
            return template.format(*(constant_value(m, number, ints=True) for number in numbers))
        case Number(value, weak) if ints and value.dtype.kind in "biu" and not isinstance(x, Mixed):
            found = m.known.learn(value)
            if found is Unknown.LOOP and m.unrollable:
                raise NeedsConstant("an int that changes in a loop is needed at compile time", "Use a literal.")
            if not isinstance(found, Unknown):
                return found.item() if weak else found
        case Obj() if containers and x.stands_for in (list, dict):
            contents = m.store[x]
            if any(leaf is x for leaf in leaves(contents)):
                raise NotConstant
            if isinstance(contents, Listed):
                return list(map(read, contents.items))
            if isinstance(contents, Fields):
                return dict(zip(read(contents.keys), map(read, contents.values)))
    raise NotConstant


def adopted(m: Machine, x: Any, otherwise: Callable[[Any], Term] | None = None) -> Term:
    """A new result as compiled code holds it. `otherwise` brings in the mutable objects of other classes."""
    part = functools.partial(adopted, m, otherwise=otherwise)
    if isinstance(x, tuple) and (type(x) is tuple or hasattr(x, "_fields")):
        return cast(Term, tuple.__new__(type(x), map(part, x)))
    if type(x) is list:
        return m.store.new(list, Listed(tuple(map(part, x))))
    if type(x) in (dict, MappingProxyType):
        return m.store.new(dict, Fields.of({key: part(value) for key, value in x.items()}))
    if type(x) is set:
        return m.call(set, part(tuple(x)))
    if type(x) is range:
        return Range(x.start, x.stop, x.step)
    if isinstance(x, Iterator):
        return m.call(iter, part(tuple(x)))
    if is_immutable(x):
        return m.inputs.literal(x) if callable(x) else cast(Term, x)
    if otherwise is None:
        raise NotConstant
    return otherwise(x)
