"""Call a function that has code: bind its arguments as Python does, and walk its IR in place of the call."""

from __future__ import annotations

import functools
import inspect
import weakref
from collections.abc import Callable, Mapping
from types import FunctionType
from typing import Any, cast

from tanjit.core.boundary.classes import is_ours
from tanjit.core.boundary.interface import Absent, Entry, Fixed
from tanjit.errors import PACKAGE, CompileError, in_callee
from tanjit.frontend.lower import lower
from tanjit.frontend.structure import Structured, structure
from tanjit.ir.evaluate import signature_of
from tanjit.ir.function import Closure, IRFunction
from tanjit.ir.nodes import Definition
from tanjit.ir.suspension import is_generator
from tanjit.ir.verifier import verify
from tanjit.lib.values import Opaque, Throw
from tanjit.naming import in_library
from tanjit.specialize.fallback import installed
from tanjit.specialize.fallback.state import file_of
from tanjit.specialize.functions import outlining, recursion
from tanjit.specialize.interpreter.machine import Activation, Machine
from tanjit.specialize.interpreter.walker import Walker
from tanjit.specialize.values.objects import Fields, Func, KnownFunction, Obj, Term

Code = KnownFunction | Func | Closure | Definition | IRFunction
_MAX_INLINED = 48
_structures: weakref.WeakKeyDictionary[Definition, Structured] = weakref.WeakKeyDictionary()


def _definition(m: Machine, fn: Code) -> Definition:
    if isinstance(fn, KnownFunction):
        lowered, namespace = lower(fn.function), fn.function.__globals__
        for name, value in () if in_library(namespace.get("__name__")) else lowered.assumed.items():
            place = Entry(Fixed(namespace), name)
            m.inputs.is_now(place, value) if name in namespace else m.inputs.assume(Absent(place))
        return lowered.definition
    definition: Definition = fn if isinstance(fn, Definition) else fn.definition
    if not isinstance(fn, Func) and definition not in _structures:
        verify(definition.ir)
    return definition


def defaults_of(fn: Code | FunctionType) -> Mapping[str, Any]:
    """By name. They are the code's own, whatever a `__signature__` claims."""
    if not isinstance(fn, FunctionType):
        return fn.defaults.as_dict() if isinstance(fn, Func) else getattr(fn, "defaults", {})
    positional = fn.__code__.co_varnames[: fn.__code__.co_argcount]
    return dict(zip(positional[::-1], (fn.__defaults__ or ())[::-1])) | (fn.__kwdefaults__ or {})


def _default(m: Machine, fn: Code, name: str) -> Term:
    if isinstance(fn, KnownFunction):
        f: FunctionType = fn.function
        if is_ours(f.__globals__.get("__name__")):
            return m.inputs.literal(defaults_of(f)[name])
        positional = f.__code__.co_varnames[: f.__code__.co_argcount]
        if name in positional:
            defaults = cast(tuple[Term, ...], m.inputs.attribute(fn.source, f, "__defaults__"))
            return defaults[positional.index(name) - len(positional)]
        return cast(Fields, m.store[cast(Obj, m.inputs.attribute(fn.source, f, "__kwdefaults__"))]).as_dict()[name]
    return fn.defaults.as_dict()[name] if isinstance(fn, Func) else m.inputs.literal(defaults_of(fn)[name])


def binding_error(fn: Callable[..., object], args: tuple[Term, ...], keywords: dict[str, Term]) -> str | None:
    """Why the signature of `fn` does not take these arguments."""
    try:
        inspect.signature(fn).bind(*args, **keywords)
    except TypeError as error:
        return str(error)
    except ValueError:  # it has no signature
        pass
    return None


def _bind(
    m: Machine, fn: Code, definition: Definition, args: tuple[Term, ...], keywords: dict[str, Term]
) -> list[Term]:
    """A value for each argument of the IR."""
    if isinstance(fn, IRFunction) or (isinstance(fn, Definition) and not keywords):
        values: list[Term] = list(args) if isinstance(fn, IRFunction) else [Opaque(fn), *args]
        if keywords or len(values) != len(definition.ir.block(1).arguments):
            raise Throw(
                TypeError(f"{definition.name}() takes {len(definition.ir.block(1).arguments)} arguments, %1 too")
            )
        return values
    signature = signature_of(definition, defaults_of(fn.function if isinstance(fn, KnownFunction) else fn))
    try:
        given = signature.bind(*args, **keywords).arguments
    except TypeError as error:
        raise Throw(TypeError(f"{definition.name}() {error}")) from None

    def value(parameter: inspect.Parameter) -> Term:
        if parameter.kind is parameter.VAR_KEYWORD:
            return m.store.new(dict, Fields.of(given.get(parameter.name, {})))
        if parameter.kind is parameter.VAR_POSITIONAL or parameter.name in given:
            return cast(Term, given.get(parameter.name, ()))
        return _default(m, fn, parameter.name)

    return [cast(Term, fn), *map(value, signature.parameters.values())]


def call_code(
    m: Machine,
    fn: Code,
    args: tuple[Term, ...],
    keywords: dict[str, Term],
    rewrite: Callable[[Definition], Definition] | None = None,
) -> Term:
    try:
        definition = _definition(m, fn)
    except CompileError as error:
        error.position = (*m.b.position, *error.position)
        raise
    values = _bind(m, fn, definition, args, keywords)
    definition = rewrite(definition) if rewrite else definition
    visible = not _is_ours(definition)
    is_strict = isinstance(fn, KnownFunction) and fn.function.__code__ in m.inputs.strict_code
    edited = bool(rewrite) or not isinstance(fn, KnownFunction | Func)
    run = functools.partial(_inline, m, definition, edited, is_strict)
    earlier = [activation for activation in m.stack if activation.definition is definition]
    if earlier and visible and not is_generator(definition.ir):  # a call of which runs none of its code
        # Data bounds a recursion over its own structure. A number does not, and a tree of calls grows exponentially.
        earlier[0].reentered += not any(isinstance(x, tuple | Obj) for x in values)
        spent = max(len(earlier), earlier[0].reentered) > _MAX_INLINED
        between = m.known.open_regions()[earlier[-1].region.depth + 1 :]  # the body of a `try` is always entered
        is_certain = not any(x.repeats or x.parameters or x in m.b.entrances for x in between)
        if not is_certain or spent or definition in m.recursions:
            return recursion.call(m, definition, values, run)
    if visible and isinstance(fn, KnownFunction) and m.stack and not (earlier or edited or is_generator(definition.ir)):
        return outlining.call(m, definition, values, run)
    return run(values)


def _is_ours(definition: Definition) -> bool:
    """Our own Python is left out of the chain of calls that an error shows, and never recurses without end."""
    return file_of(definition).startswith(PACKAGE)


def _inline(m: Machine, definition: Definition, edited: bool, is_strict: bool, values: list[Term]) -> Term:
    if definition not in _structures:
        _structures[definition] = structure(definition.ir)
    position = m.b.position
    activation = Activation(definition, m.b.region, edited, is_strict=is_strict, operations=m.effort.operations)
    m.stack.append(installed.classified(m, activation, values))
    visible = not _is_ours(definition)
    m.b.position = position if visible else in_callee(position)
    result = Walker(m, _structures[definition], visible).run(values)
    m.stack.pop()
    m.b.position = position
    return result
