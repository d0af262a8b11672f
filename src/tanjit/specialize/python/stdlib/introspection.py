"""`inspect`. Python is asked at compile time, about an object with the same parameters as the compiled value."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from types import BuiltinMethodType, FunctionType, MethodType
from typing import Any, cast

from tanjit.core.boundary.classes import has_dict, is_users
from tanjit.core.boundary.interface import Attribute, Entry, Fixed, Keyed, Same
from tanjit.errors import CompileError
from tanjit.ir.evaluate import signature_of
from tanjit.lib import solvers
from tanjit.lib.registry import declare
from tanjit.lib.values import Throw, type_name
from tanjit.specialize.interpreter.folding import NotConstant, adopted, constant_value
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.attributes import as_name
from tanjit.specialize.python.classes import owner_of
from tanjit.specialize.python.closures import Attributed
from tanjit.specialize.python.object_model import storage
from tanjit.specialize.python.object_model.descriptors import loaded, special
from tanjit.specialize.python.object_model.storage import MISSING
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import Fields, Func, KnownFunction, Obj, Partial, Term, is_constant


def _specimen(m: Machine, x: Term) -> Any:
    match x:
        case KnownFunction(function, source):
            m.inputs.is_now(source, function)
            return _guarded(m, function)
        case Attributed() if (wrapped := storage.read(m, x.attributes, "__wrapped__")) is not MISSING:
            return functools.update_wrapper(_made(m, x), _specimen(m, wrapped))
        case Func():
            return _made(m, x)
        case Partial(kind, function, args) if kind in (MethodType, BuiltinMethodType) and len(args) == 1:
            return MethodType(_specimen(m, function), object())
        case Partial(functools.partial, function, args, keywords):
            return functools.partial(_specimen(m, function), *args, **_constants(m, keywords))
        case Obj() if m.call(callable, x) and not {"__wrapped__", "__signature__"} & storage.fields_of(m, x).keys():
            return _specimen(m, special(m, x, "__call__"))
        case type() if is_users(x):
            for name in ("__init__", "__new__"):
                member = m.inputs.member(x, name)
                _guarded(m, getattr(member, "__func__", member))
    if not is_constant(x):
        if not m.call(callable, x):
            raise Throw(TypeError(f"a '{type_name(x)}' is not a callable object"))
        raise CompileError(f"the signature of this `{type_name(x)}` can't be compiled", "Get it before the call.")
    return x


def _made(m: Machine, x: Func) -> Any:
    def function() -> None:
        """Only its signature is looked at."""

    vars(function)["__signature__"] = signature_of(x.definition, _constants(m, x.defaults))
    return function


def _constants(m: Machine, given: Fields) -> dict[str, Any]:
    try:
        return dict(zip(given.keys, constant_value(m, given.values, containers=False)))
    except NotConstant:
        cause = "the signature of a function whose defaults are known only at run time can't be compiled"
        raise CompileError(cause, "Get it before the call.") from None


def _guarded(m: Machine, f: object) -> Any:
    """Assume that nothing which its signature follows from is replaced."""
    if not isinstance(f, FunctionType):
        return f
    for name in ("__code__", "__defaults__", "__kwdefaults__", "__dict__"):
        place, value = Attribute(Fixed(f), name), getattr(f, name)
        m.inputs.assume(Same(place, Fixed(value)))
        if isinstance(value, dict):
            m.inputs.assume(Keyed(place, tuple(value)))
            for key in (key for key in value if name != "__dict__" or key.startswith("__")):
                m.inputs.assume(Same(Entry(place, key), Fixed(value[key])))
    m.inputs.consulted.append(f)
    _guarded(m, vars(f).get("__wrapped__"))
    return f


def _ask(fn: Callable[..., Any], m: Machine, x: Term, /, **options: Term) -> Any:
    specimen = _specimen(m, x)
    try:
        return fn(specimen, **_constants(m, Fields.of(options)))
    except (TypeError, ValueError) as error:
        raise Throw(error) from None


declare(inspect.signature, handler=functools.partial(_ask, inspect.signature))


@handles(solvers.parameter_names)
def _parameter_names(m: Machine, f: Term) -> tuple[str, ...]:
    try:
        signature = signature_of(f.definition, {}) if type(f) is Func else inspect.signature(_specimen(m, f))
    except (CompileError, Throw, TypeError, ValueError):
        return ()
    return tuple(x.name for x in signature.parameters.values() if x.kind <= x.POSITIONAL_OR_KEYWORD)


@handles(inspect.getfullargspec)
def _getfullargspec(m: Machine, func: Term) -> Term:
    spec = _ask(inspect.getfullargspec, m, func)
    entries = (spec.kwonlydefaults, spec.annotations)
    kept = [x and m.store.new(dict, Fields.of({k: m.inputs.literal(y) for k, y in x.items()})) for x in entries]
    names = (adopted(m, part) for part in (spec.args, spec.varargs, spec.varkw))
    parts = (*names, m.inputs.literal(spec.defaults), adopted(m, spec.kwonlyargs), kept[0], kept[1] or m.call(dict))
    return cast(Term, tuple.__new__(inspect.FullArgSpec, parts))


@handles(inspect.getattr_static)
def _getattr_static(m: Machine, obj: Term, attr: Term, default: Term = MISSING) -> Term:
    name, kinds = as_name(m, attr), (obj, type(obj)) if isinstance(obj, type) else (cast(type, m.call(type, obj)),)
    if has_dict(kinds[0]) and not isinstance(obj, type) and not storage.is_instance(obj, m):
        if inspect.getattr_static(m.inputs.example_of(obj), name, MISSING) is not MISSING or isinstance(obj, Func):
            raise CompileError(f"`getattr_static` of a `{type_name(obj)}` can't be compiled", "Use `getattr`.")
        m.call(hasattr, obj, name)  # which guards against its being set
    owner = next(filter(None, (owner_of(kind, name) for kind in kinds)), None)
    own = MISSING if owner and inspect.isdatadescriptor(vars(owner)[name]) else storage.read(m, obj, name)
    found = loaded(m, owner, name) if own is MISSING and owner else default if own is MISSING else own
    if found is MISSING:
        raise Throw(AttributeError(name))
    return found


def _bind(method: Callable[..., Any], m: Machine, signature: Any, /, *args: Term, **keywords: Term) -> Obj:
    """Binding does not look at the values. The methods of its result are compiled from their source."""
    try:
        given = method(signature, *args, **keywords).arguments
    except TypeError as error:
        raise Throw(error) from None
    arguments = {name: m.store.new(dict, Fields.of(x)) if type(x) is dict else x for name, x in given.items()}
    fields = {"arguments": m.store.new(dict, Fields.of(arguments)), "_signature": signature}
    return m.store.new(inspect.BoundArguments, Fields.of(fields))


for _method in (inspect.Signature.bind, inspect.Signature.bind_partial):
    declare(_method, handler=functools.partial(_bind, _method), passive=True)
