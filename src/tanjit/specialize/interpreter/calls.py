"""Decide what a call is: code to inline, a call to fold, a builtin's handler, or an emitter of the library."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import BuiltinMethodType, FunctionType
from typing import Any, cast

import numpy as np

from tanjit.core.boundary.classes import is_foreign_array
from tanjit.core.boundary.interface import Fixed, Item
from tanjit.core.builder import Builder
from tanjit.core.nodes import CoreError
from tanjit.errors import CompileError
from tanjit.frontend.lower import lower
from tanjit.ir import intrinsics
from tanjit.ir.dynamos import Dynamo
from tanjit.ir.function import Closure, IRFunction
from tanjit.ir.guards import Guarded
from tanjit.ir.nodes import Definition
from tanjit.ir.primitive import Primitive
from tanjit.lib import staging
from tanjit.lib.python.collections import ORIGINALS, transposed
from tanjit.lib.python.hashed.mappings import Dict
from tanjit.lib.registry import NO_RULE, Rule, rule_of
from tanjit.lib.releases import FLAT_IS_NEVER_COPIED, NO_VALUE
from tanjit.lib.values import Arg, Mixed, NeedsConstant, Throw, type_name, type_of
from tanjit.naming import in_library, module_name
from tanjit.specialize.arrays import forms
from tanjit.specialize.boundary.constexpr import call_constexpr, call_table
from tanjit.specialize.derivatives import special_cases
from tanjit.specialize.derivatives.grad import call_gradient
from tanjit.specialize.fallback import delegation, opaque, progress_bars
from tanjit.specialize.fallback.opaque import public_name
from tanjit.specialize.interpreter.folding import fold
from tanjit.specialize.interpreter.inlining import Code, binding_error, call_code
from tanjit.specialize.interpreter.library_source import call_source, first_of, source_behind_rule, source_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.numerical_folding import fold_numerical
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import comparisons, instances, special_methods
from tanjit.specialize.python.classes import owner_of
from tanjit.specialize.python.hashed import tables
from tanjit.specialize.python.object_model import conversions, overrides, subclasses
from tanjit.specialize.python.stdlib import memoisation, wrappers
from tanjit.specialize.registry import OVERLOADS, handles
from tanjit.specialize.staged import Constexpr
from tanjit.specialize.values import library_values, objects
from tanjit.specialize.values.held import Held, Method, refusal_of
from tanjit.specialize.values.library_values import HoldsUnion, for_library, from_library, union_in, with_option
from tanjit.specialize.values.mixed_sequences import with_settled_dtypes
from tanjit.specialize.values.objects import (
    DECLINED,
    Foreign,
    Func,
    Gradient,
    KnownFunction,
    Obj,
    Partial,
    Term,
    Union,
    is_constant,
)


def call(m: Machine, fn: Term, /, *args: Term, **keywords: Term) -> Term:
    if m.fallback.has_escapes and not isinstance(fn, KnownFunction | Func) and not opaque.only_moves(fn):
        if (result := opaque.on_each_path(m, fn, args, keywords)) is not DECLINED:
            return result
        fn, *given = (opaque.resolved(m, x) for x in (fn, *args))
        args, keywords = tuple(given), {name: opaque.resolved(m, x) for name, x in keywords.items()}
    return delegation.guarded(m, _compiled, fn, *args, **keywords)


def _compiled(m: Machine, fn: Term, /, *args: Term, **keywords: Term) -> Term:
    if OVERLOADS and (replacement := _overload_of(m, fn)):
        fn = replacement
    match fn:
        case KnownFunction() | type() if "tqdm" in sys.modules and progress_bars.is_bar(fn):
            return progress_bars.call(m, fn, args, keywords)
        case Union(options=(Obj(stands_for=kind), *others)) if _are_callable(kind, others):
            return call(m, call(m, getattr, fn, "__call__"), *args, **keywords)  # which is then compiled only once
        case Union():
            return m.split(fn, lambda option: call(m, option, *args, **keywords))
        case Partial():
            return call(m, fn.function, *fn.args, *args, **(fn.keywords.as_dict() | keywords))
        case Gradient():
            return call_gradient(m, fn, args, keywords)
        case KnownFunction() | Func() | Closure() | Definition() | IRFunction():
            return call_code(m, fn, args, keywords)
        case Constexpr():
            return call_constexpr(m, fn, args, keywords)
        case _ if type(fn) is memoisation.MEMOISED and not in_library(module_name(fn)):
            return memoisation.call_memoised(m, fn, args, keywords)
        case _ if wrappers.is_generic(fn):
            return wrappers.call_generic(m, fn, args, keywords)
        case Dynamo():
            return _call_dynamo(m, fn, *args, **keywords)
        case Guarded() if args and isinstance(args[0], Union):
            return m.split(args[0], lambda option: call(m, fn, option, *args[1:], **keywords))
        case Guarded():
            fn.check(*(m.inputs.example_of(x) for x in args))
            return call(m, fn.builtin, *args, **keywords)
        case Held() | Foreign():
            raise refusal_of(fn)
        case Method(_, name) if isinstance(args[0], Obj):  # where paths have met, either may come with the other's
            return call(m, call(m, getattr, args[0], name), *args[1:], **keywords)
        case Method(kind) if is_foreign_array(kind) and isinstance(args[0], Foreign):
            raise refusal_of(args[0])
        case Method():
            raise opaque.unknown(fn)
        case Obj() | tuple() if owner_of(type_of(fn), "__call__"):
            return call(m, call(m, getattr, fn, "__call__"), *args, **keywords)
        case BuiltinMethodType(__self__=np.ufunc() as ufunc):
            return call(m, getattr(np.ufunc, fn.__name__), ufunc, *args, **keywords)
    if not callable(fn) or not is_constant(fn):
        raise Throw(TypeError(f"'{type_name(fn)}' object is not callable"))
    if not isinstance(fn, Hashable):
        raise opaque.unknown(fn)
    if (result := tables.intercept(m, fn, args, keywords)) is not DECLINED:
        return result
    if subclasses.is_inherited(fn, args):
        return subclasses.call_inherited(m, fn, *args, **keywords)
    if (type(fn), module_name(fn), getattr(fn, "__name__", None)) == (type, "numba.misc.special", "prange"):
        return call(m, range, *args, **keywords)
    rule = rule_of(fn)
    if rule.emitter or rule.rewrite:  # NumPy's source hands on its marker for an argument that was not given
        keywords = {name: x for name, x in keywords.items() if x is not NO_VALUE}
    if m.derivatives:
        special_cases.watch(m, fn, args)
    if rule.rewrite and not rule.passive and (union := opaque.union_among((*args, *keywords.values()))):
        return m.split(union, functools.partial(_call_with_option, m, fn, args, keywords, union))
    if (result := opaque.intercept(m, fn, rule, args, keywords)) is not DECLINED:
        return result
    if (result := forms.intercept(m, fn, args, keywords)) is not DECLINED:
        return result
    if (result := overrides.intercept(m, fn, args, keywords)) is not DECLINED:
        return result
    if rule.at_compile_time:
        return call_table(m, fn, args, keywords)
    if (rule.rewrite or rule.emitter) and not rule.is_final and (function := source_behind_rule(fn)):
        # What a rule refuses, such as a rare option, the library's own source may do.
        from_source = functools.partial(call_source, m, function, public_name(fn), args, keywords)
        return first_of(m, functools.partial(_by_rule, m, fn, rule, args, keywords), from_source)
    return _by_rule(m, fn, rule, args, keywords)


def _are_callable(kind: type, others: Sequence[Term]) -> bool:
    return bool(owner_of(kind, "__call__")) and all(isinstance(x, Obj) and x.stands_for is kind for x in others)


def _by_rule(m: Machine, fn: Callable[..., Any], rule: Rule, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    if rule.rewrite and not (rule.folds and is_constant(args) and not keywords):
        return _call_rewritten(m, fn, rule.rewrite, args, keywords)
    is_class = rule is NO_RULE and isinstance(fn, type) and instances.can_make(fn)
    if is_class and sum(map(m.varies, (*args, *keywords.values()))) > 2:  # its code would be compiled many times over
        return _call_builtin(m, fn, rule, args, keywords)
    # Without an emitter, only the first operands are computed with. To split on the rest would take exponential time.
    computed = len(args) + len(keywords) if rule.emitter else 2 * bool(rule.handler)
    for k, x in enumerate(args[:1] if rule.passive else (*args, *keywords.values())):
        if (k < computed or not isinstance(x, Mixed)) and (union := _find_union(m, x, fn, rule)) is not None:
            return m.split(union, functools.partial(_call_with_option, m, fn, args, keywords, union))
    return _call_builtin(m, fn, rule, args, keywords)


def _call_rewritten(
    m: Machine, fn: Callable[..., Any], ours: Callable[..., Any], args: tuple[Term, ...], keywords: dict[str, Term]
) -> Term:
    """A rewrite may take fewer arguments than the original, and a TypeError for one of the rest would be untrue."""
    if (reason := binding_error(ours, args, keywords)) and not binding_error(fn, args, keywords):
        raise CompileError(f"this call of `{public_name(fn)}` can't be compiled: {reason}", "Leave that argument out.")
    return call_code(m, KnownFunction(cast(FunctionType, ours), Fixed(ours)), args, keywords)


def _overload_of(m: Machine, fn: Term) -> Term:
    """What the user has asked to be called in place of `fn`, unless that is what is calling it."""
    key = id(fn.function if isinstance(fn, KnownFunction) else fn)
    if key not in OVERLOADS:
        return None
    replacement = m.inputs.load(Item(Fixed(OVERLOADS[key]), 1), OVERLOADS[key][1])
    running = isinstance(replacement, KnownFunction) and any(
        a.definition is lower(replacement.function).definition for a in m.stack
    )
    return None if running else replacement


def _find_union(m: Machine, x: Term, fn: Callable[..., Any], rule: Rule) -> Term:
    """What the callee can't take without a split."""
    if not rule.passive and (varying := iteration.varying_source(m, x)) is not None:
        return varying
    is_receiver = hasattr(fn, "__objclass__")
    return x if m.varies(x) and (not rule.passive or is_receiver) else None


def _call_with_option(
    m: Machine, fn: Callable[..., Any], args: tuple[Term, ...], keywords: dict[str, Term], union: Term, option: Term
) -> Term:
    chosen = functools.partial(with_option, union=union, option=option)
    return call(m, fn, *map(chosen, args), **{name: chosen(x) for name, x in keywords.items()})


def _call_builtin(
    m: Machine, fn: Callable[..., Any], rule: Rule, args: tuple[Term, ...], keywords: dict[str, Term]
) -> Term:
    if not keywords and (result := special_methods.dispatch(m, fn, args)) is not DECLINED:
        return result
    if rule.handler and (result := _invoke(rule.handler, m, fn, args, keywords)) is not DECLINED:
        return result
    if (folded := fold(m, fn, args, keywords)) is not DECLINED:
        return folded
    if module_name(fn) == "_operator" and (imitated := [x for x in args if type_of(x) in ORIGINALS]):
        cause = f"`{public_name(fn)}` of this `{type_name(imitated[0])}` can't be compiled"
        raise CompileError(cause, "Make a list, a dict or an array of it first.")
    if fn in (operator.eq, operator.ne) and (result := comparisons.unlike(m, fn, *args)) is not DECLINED:
        return result
    if fn in (np.array, np.copy) and args and type_of(args[0]) is np.flatiter and FLAT_IS_NEVER_COPIED:
        fn, args, keywords = np.array, args[: 2 if fn is np.array else 1], keywords | {"copy": None}
        rule = rule_of(fn)
    if emitter := rule.emitter:
        if (union := union_in(m, (*args, *keywords.values()))) is not None:
            return m.split(union, functools.partial(_call_with_option, m, fn, args, keywords, union))
        args = library_values.operands_for(fn, conversions.operands(m, fn, args, keywords))
        try:
            plain = [for_library(m, x) for x in args]
            named = {name: for_library(m, x) for name, x in keywords.items()}
        except HoldsUnion as held:
            return held.retry(m, lambda: call(m, fn, *args, **keywords))

        def emit(*given: Arg) -> Term:
            options = dict(zip(named, given[len(plain) :]))
            return from_library(m, _invoke(emitter, m.b, fn, given[: len(plain)], options))

        return with_settled_dtypes(m, (*plain, *named.values()), emit)
    if isinstance(fn, type) and instances.can_make(fn):
        return instances.instantiate(m, fn, *args, **keywords)
    if (table := fold_numerical(m, fn, args, keywords, learning=False)) is not DECLINED:
        return table
    if function := source_of(fn):
        return call_source(m, function, public_name(fn), args, keywords)
    raise opaque.unknown(fn)


def _invoke(
    implementation: Callable[..., Any],
    context: Machine | Builder,
    fn: Callable[..., Any],
    args: Sequence[object],
    keywords: Mapping[str, object],
) -> Any:
    try:
        return implementation(context, *args, **keywords)
    except CoreError as error:  # a type rule has no case for these dtypes
        if isinstance(fn, Primitive):
            raise  # the IR itself is at fault, and the walker knows where
        raise CompileError(
            f"this call of `{public_name(fn)}` can't be compiled: {error}", "Use another dtype."
        ) from None
    except TypeError as error:
        # Only the message tells a failure to bind, which may come through wrappers that pass their arguments on.
        if not any(phrase in str(error) for phrase in ("() got ", "() takes ", "() missing ")):
            raise
        reason = str(error).partition("() ")[2]
        raise CompileError(
            f"this call of `{public_name(fn)}` can't be compiled: it {reason}", "Leave that argument out."
        ) from None


@handles(staging.from_source, passive=True)
def _from_source(m: Machine, fn: Callable[..., Any], /, *args: Term, **keywords: Term) -> Term:
    if (function := source_of(fn)) is None:
        raise opaque.unknown(fn)
    return call_source(m, function, public_name(fn), args, keywords)


@handles(intrinsics.apply)
def _apply(m: Machine, fn: Term, args: Term, *mappings: Term) -> Term:
    keywords: dict[str, Any] = {}
    for k, mapping in enumerate(mappings):
        if type_of(mapping) is Dict:
            raise NeedsConstant("the keys of a dict after `**` must be known at compile time", "Use literal keys.")
        if type_of(mapping) is not dict and isinstance(mapping, Obj) and hasattr(type_of(mapping), "keys"):
            return call(m, intrinsics.apply, fn, args, *mappings[:k], call(m, dict, mapping), *mappings[k + 1 :])
        if not objects.is_dict(mapping):
            raise Throw(TypeError(f"argument after ** must be a mapping, not {type_name(mapping)}"))
        if twice := keywords.keys() & set(m.store[mapping].keys):
            raise Throw(TypeError(f"got multiple values for keyword argument '{twice.pop()}'"))
        keywords |= m.store[mapping].as_dict()
    try:
        positional = iteration.spelled(m, args)
    except NeedsConstant:
        if fn is not zip or keywords.keys() - {"strict"} or type_of(args) is not list:
            raise
        return call(m, transposed, args, **keywords)
    return call(m, fn, *positional, **keywords)


def _call_dynamo(m: Machine, dynamo: Dynamo, fn: Term, /, *args: Term, **keywords: Term) -> Term:
    if isinstance(fn, Partial):
        return _call_dynamo(m, dynamo, fn.function, *fn.args, *args, **(fn.keywords.as_dict() | keywords))
    if isinstance(fn, Obj) and "__call__" in dir(fn.stands_for):
        return _call_dynamo(m, dynamo, call(m, getattr, fn, "__call__"), *args, **keywords)
    if isinstance(fn, Code):
        return call_code(m, fn, args, keywords, dynamo.rewrite)
    if isinstance(fn, Union):
        return m.split(fn, lambda one: _call_dynamo(m, dynamo, one, *args, **keywords))
    return call(m, fn, *args, **keywords)
