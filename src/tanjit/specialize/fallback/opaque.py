"""Objects that compiled code holds and can't look into. It knows their class, and the rest is for Python to do."""

from __future__ import annotations

import dis
import functools
import inspect
import operator
import re
import sys
from collections.abc import Sequence
from types import FunctionType, MethodDescriptorType, MethodType
from typing import Any, cast

import numpy as np

from tanjit.core.boundary.classes import is_foreign_array, is_ours, is_plain_class, is_value_class
from tanjit.core.boundary.interface import Computed, Lookup
from tanjit.core.types import DTYPES
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.ir.function import closure
from tanjit.ir.primitive import Primitive
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.registry import NO_RULE, Rule, declare, rule_of
from tanjit.lib.values import Array, Throw, is_number, type_of
from tanjit.naming import module_name, qualified_name
from tanjit.specialize.fallback.outcomes import Unknown
from tanjit.specialize.fallback.state import FromPython, package_of_class, place_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python import special_methods
from tanjit.specialize.python.classes import owner_of
from tanjit.specialize.values import objects
from tanjit.specialize.values.held import (
    Escaped,
    Held,
    Method,
    is_among,
    is_iterated_by_python,
    is_opaque,
    is_opaque_constant,
    refusal_of,
)
from tanjit.specialize.values.objects import DECLINED, Foreign, Func, Obj, Partial, Term, Union

declare(np.asarray, np.array, np.ascontiguousarray, np.asfortranarray, converts=True)


def public_name(fn: object) -> str:
    if isinstance(fn, Primitive):
        return repr(fn)
    if isinstance(fn, Method):
        return f"{fn.kind.__name__}.{fn.name}"
    module, name = module_name(fn), qualified_name(fn)
    if module.startswith(("scipy.", "numpy.")):
        module = module.partition("._")[0]  # the public one
    elif isinstance(fn, np.ufunc) and getattr(sys.modules.get("scipy.special"), name, None) is fn:
        module = "scipy.special"  # its ufuncs name no module
    if module in ("", "builtins") or is_ours(module):
        return name
    module = module.removeprefix("_") if module[1:] in sys.stdlib_module_names else module
    return f"{re.sub('^numpy', 'np', module)}.{name}"


def name_of_call(fn: Term, args: Sequence[Term]) -> str:
    if isinstance(fn, Func):
        return fn.definition.name
    if fn is getattr and len(args) > 1 and isinstance(args[1], str):
        return f"{type_of(args[0]).__name__}.{args[1]}"
    if fn is intrinsics.apply and args:
        return name_of_call(args[0].function if isinstance(args[0], Partial) else args[0], ())
    if isinstance(fn, Held | Foreign):
        return f"{fn.stands_for.__name__}.__call__"
    return public_name(fn.function if isinstance(fn, objects.KnownFunction) else fn)


def unknown(fn: object) -> CompileError:
    remedy = (
        "Python can make the call without `strict`, except on XLA or with arrays on a GPU."
        " `tj.overload` gives it a compiled form."
    )
    return CompileError(f"`{public_name(fn)}` can't be compiled", remedy)


def as_python_has_it(m: Machine, fn: Term, args: tuple[Term, ...]) -> tuple[Term, tuple[Term, ...]]:
    """Compiled code takes a number's methods from `ndarray`."""
    if isinstance(fn, MethodDescriptorType) and args and is_number(args[0]):
        return Method(type_of(args[0]), fn.__name__), args
    if fn is getattr and args and type_of(args[0]) in ORIGINALS:
        return getattr(type_of(args[0]), "lent", fn), args
    return fn, args


def resolved(m: Machine, x: Term) -> Term:
    """The opaque object that one of compiled code's own has become."""
    contents = m.store.contents.get(x) if isinstance(x, Obj) else None
    return contents.held if isinstance(contents, Escaped) else x


def on_each_path(m: Machine, fn: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """The call, with a branch for an operand that Python has taken over on some paths only. Or else `DECLINED`."""

    def using(k: int, option: Term) -> Term:
        if isinstance(x := args[k], Obj):
            m.store.contents[x] = option
        return m.call(fn, *args[:k], x if isinstance(x, Obj) else option, *args[k + 1 :], **keywords)

    for k, x in enumerate(args):
        varying = m.store.contents.get(x) if isinstance(x, Obj) else x
        is_mixed = isinstance(varying, Union) and any(isinstance(y, Escaped | Held) for y in varying.options)
        if is_mixed and any(isinstance(y, Escaped | Obj) for y in cast(Union, varying).options):
            return m.split(varying, functools.partial(using, k))
    return DECLINED


def union_among(operands: Sequence[Term]) -> Union | None:
    """One that is opaque on some paths."""
    return next((x for x in operands if isinstance(x, Union) and any(map(is_opaque, x.options))), None)


def first_within(m: Machine, x: Term, depth: int = 3) -> Term:
    """An opaque object or constant in a nest of tuples, lists and dicts, or None."""
    x = resolved(m, x)
    if is_opaque(x) or is_opaque_constant(x):
        return x
    is_container = isinstance(x, Obj) and x.stands_for in (list, dict)
    inner = m.store.contents.get(x, m.inputs.originals.get(x)) if isinstance(x, Obj) and is_container else x
    parts = inner.options if isinstance(inner, Union) else objects.parts_of(inner)
    found = (first_within(m, part, depth - is_container) for part in parts if depth)
    return next((y for y in found if y is not None), None)


def intercept(m: Machine, fn: Term, rule: Rule, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """For a call that is not of the user's code: its result, or `DECLINED` if it can go on as usual."""
    if (fn is iter or fn is next) and args and is_iterated_by_python(args[0]):
        raise refusal_of(args[0])
    x = next((x for x in (*args, *keywords.values()) if isinstance(x, Held | Foreign)), None)
    if x is None or _hands_on(fn) or (rule.passive and not (bool(args) and x is args[0] and _has_receiver(fn))):
        return DECLINED
    if any(isinstance(y, Union) for y in args) and (fn is operator.is_ or fn is operator.is_not):
        return DECLINED  # it comes here again for each option
    is_first, kind = bool(args) and args[0] is x, x.stands_for
    if fn is getattr and is_first and isinstance(x, Foreign) and is_value_class(kind) and isinstance(args[1], str):
        part = getattr(x.example, args[1], NotImplemented)
        if isinstance(part, int | float | None):  # as a date's year
            return m.inputs.load(Computed(x.source, Lookup(getattr, args[1])), part)
    if isinstance(x, Foreign) and is_foreign_array(kind) and x.source not in m.fallback.profile.shared and is_first:
        if rule.converts:
            return m.call(fn, _converted(m, x), *args[1:], **keywords)
        if fn is getattr and args[1:] == ("to_numpy",) and module_name(kind).startswith("pandas"):
            return Partial(MethodType, np.asarray, (x,))
    if kind is not Unknown and (result := _by_class(m, fn, x, args, keywords)) is not DECLINED:
        return result
    asks_class = kind is not Unknown and is_first and fn in (isinstance, type, callable)
    if asks_class or fn is intrinsics.bound or fn is super:
        return DECLINED
    is_operation = rule is not NO_RULE or module_name(fn) in ("_operator", "builtins") or isinstance(fn, Method)
    raise refusal_of(x) if is_operation else unknown(fn)


def only_moves(fn: Term) -> bool:
    return is_among(fn, (intrinsics.make_tuple, intrinsics.make_list, intrinsics.bound, closure))


def _has_receiver(fn: Term) -> bool:
    return hasattr(fn, "__objclass__") or is_among(fn, (intrinsics.load, intrinsics.store, setattr, operator.setitem))


def _by_class(m: Machine, fn: Term, x: Held | Foreign, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """What follows from the class alone. The methods of the user's own class are still compiled."""
    kind = x.stands_for
    is_compiled = is_plain_class(kind) and package_of_class(kind) in ("", *m.fallback.home)
    if fn in (operator.is_, operator.is_not) and len(args) == 2 and Unknown not in map(type_of, args):
        if args[0] is args[1] or m.call(type, args[0]) is not m.call(type, args[1]):
            return (args[0] is args[1]) == (fn is operator.is_)
    elif fn is intrinsics.throw and isinstance(x, Held) and issubclass(kind, BaseException):
        m.fail(FromPython(kind), x.handle.value)
    elif fn is getattr and len(args) == 2 and args[0] is x and isinstance(name := args[1], str):
        member = inspect.getattr_static(kind, name, None)
        function = member.fget if type(member) is property else member
        if is_compiled and type(member) is staticmethod and isinstance(x, Foreign):
            return m.inputs.literal(m.inputs.member(kind, name).__func__)
        if not (is_compiled and isinstance(function, FunctionType) and _is_worth_compiling(m, x, function)):
            return bound_method(x, name)
        if function is not member and owner_of(kind, "__getattribute__") is object:
            return m.call(m.inputs.literal(m.inputs.member(kind, name).fget), x)
    elif fn is setattr and is_compiled and isinstance(x, Foreign) and args[0] is x and isinstance(args[1], str):
        member, hook = (inspect.getattr_static(kind, name, None) for name in (args[1], "__setattr__"))
        if isinstance(hook, FunctionType):
            return m.call(m.inputs.literal(m.inputs.member(kind, "__setattr__")), *args)
        if type(member) is property and member.fset:
            return m.call(m.inputs.literal(m.inputs.member(kind, args[1]).fset), x, args[2])
    elif is_compiled and not keywords and (isinstance(x, Foreign) or m.derivatives) and all(map(_is_plain, args)):
        return special_methods.dispatch(m, fn, args)
    return DECLINED


def bound_method(x: Term, name: str) -> Term:
    """`DECLINED` unless the class has a method of this name."""
    owner = owner_of(type_of(x), name)
    is_method = owner and inspect.isroutine(member := vars(owner)[name]) and callable(member)
    return Partial(MethodType, Method(type_of(x), name), (x,)) if is_method else DECLINED


def _is_worth_compiling(m: Machine, x: Term, method: FunctionType) -> bool:
    """Each use of `self` will be a call into Python. An earlier run may have compiled it, if `self` is from outside."""
    if isinstance(x, Foreign) or m.derivatives:
        return True
    session, place = m.fallback.session, place_of(m.stack)
    made = (record.origin.place for record in session.journal) if session else ()
    has_run_inside = any(other[: len(place)] == place != other for other in made)
    return has_run_inside or any("BACKWARD" in y.opname for y in dis.get_instructions(method))  # it has a loop


def _is_plain(x: Term) -> bool:
    return not isinstance(x, Array) and (not is_opaque(x) or is_plain_class(type_of(x)))


def _hands_on(fn: Term) -> bool:
    """Whether it is a class, a transform or Python of ours that only hands its arguments on to other calls."""
    if isinstance(fn, type) and (is_plain_class(fn) or hasattr(fn, "_fields")):
        return True
    is_operation = rule_of(fn).emitter or isinstance(fn, Primitive | Method) or module_name(fn) == intrinsics.__name__
    return is_ours(module_name(fn)) and not is_operation


def _as_array(x: Any) -> Any:
    return np.asarray(x)


def _converted(m: Machine, x: Foreign) -> Array:
    """Another library's array is converted as the call begins, which takes no call into Python."""
    try:
        example = _as_array(x.example)
    except Exception as error:
        raise Throw(error) from None
    if example.dtype.newbyteorder("=") not in DTYPES:
        cause = f"this `{x.stands_for.__name__}` holds {example.dtype}, which can't be compiled"
        raise CompileError(cause, "Convert it to numbers before the call.")
    return cast(Array, m.inputs.load(Computed(x.source, _as_array), example))
