"""Run a function in Python while its caller is compiled, and make its result a constant.

The function sees only values that are the same in every run of the compiled version, and None for the rest.
Compiled code works on copies of the result, so no call can change what the next one gets.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import CellType, MethodType, SimpleNamespace, TracebackType
from typing import Any, cast

import numpy as np

from tanjit.core.boundary import notices
from tanjit.core.boundary.classes import attributes_of, blank, is_plain_class, store
from tanjit.core.boundary.interface import Fixed, Passes
from tanjit.core.boundary.results import instance, original
from tanjit.core.faults import Fault, literal
from tanjit.core.nodes import Value, const
from tanjit.core.types import DTYPES
from tanjit.errors import CompileError, UnknownValueWarning
from tanjit.ir import intrinsics
from tanjit.ir.function import Closure
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.python.hashed.tables import Table
from tanjit.lib.values import Array, Mixed, NeedsConstant, Number, type_name
from tanjit.specialize.interpreter.constant_evaluation import Unknown
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.staged import Constexpr
from tanjit.specialize.values import joins, objects
from tanjit.specialize.values.objects import Fields, Func, Listed, Obj, Partial, Raised, Range, Term, Text, Union


@dataclass(frozen=True)
class _Reraise(Fault):
    """The function's own exception. It is raised by the program, since the call may be on a path that is not taken."""

    error: BaseException = field(default_factory=Exception, compare=False)
    traceback: TracebackType | None = None

    def exception(self, details: Any) -> BaseException:
        return self.error.with_traceback(self.traceback)


def call_constexpr(m: Machine, fn: Constexpr, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    reader = _Reader(m, fn.__name__)
    given, named = reader(args), {name: reader(x) for name, x in keywords.items()}
    if any(m.b.facts.prove([-fact - 1]) for fact in m.b.region.known):
        m.fail(Fault(RuntimeError, ("unreachable",)))  # what has just been assumed rules this path out
    # A loop's body is compiled several times, and is still one call site.
    site = (fn, *((call.definition, call.site) for call in m.stack))
    key = _key(_by_parameter(fn, given, named), {})
    if (site, key) not in m.known.folded:
        if reader.unknown and fn._check:
            _warn(m, fn)
        m.known.folded[site, key] = result = m.inputs.ask(_result, fn, given, named)
        # To ask again would be seen, or would be another question. No cache can find the reader, so none will try.
        if not fn._reuse_result or isinstance(result, _Reraise) or key != _key(_by_parameter(fn, given, named), {}):
            m.inputs.consulted.append(reader)
    result = m.known.folded[site, key]
    if isinstance(result, _Reraise):
        m.fail(result)
    return adopt(m, result, {})


def call_table(m: Machine, fn: Callable[..., Any], args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    """A library's function as a compile-time one. It would take None for a default, so all must be known."""
    reader = _Reader(m, fn.__name__)
    reader((args, tuple(keywords.values())))
    if reader.unknown:
        cause = f"`{fn.__name__}` runs at compile time, and is given a value that is known only at run time"
        raise CompileError(cause, "Give it constants or scalar arguments, or call it outside and pass its result in.")
    return call_constexpr(m, _as_constexpr(fn), args, keywords)


@functools.cache
def _as_constexpr(fn: Callable[..., Any]) -> Constexpr:
    return Constexpr(fn, name=None, reuse_result=True, check=True)


def _warn(m: Machine, fn: Constexpr) -> None:
    message = f"`{fn.__name__}` gets None for a value that is known only at run time. If that is meant, use check=False"
    notices.warn(message, UnknownValueWarning, m.b.position)


def _by_parameter(fn: Constexpr, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    """The same for each way to spell one call."""
    try:
        bound = inspect.signature(fn._fn, follow_wrapped=False).bind(*args, **keywords)
    except (TypeError, ValueError):
        return args, keywords
    return bound.args, bound.kwargs


def _result(fn: Constexpr, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    key = _key(_by_parameter(fn, args, keywords), {})
    if key in fn._results:
        return fn._results[key]
    before = _key((args, keywords), {}, inside_objects=False)
    try:
        result = _detached(fn._fn(*args, **keywords), {})
    except Exception as error:
        texts = tuple(literal(arg) if isinstance(arg, str) else arg for arg in error.args)
        return _Reraise(type(error), texts, error=error, traceback=error.__traceback__ and error.__traceback__.tb_next)
    if _key((args, keywords), {}, inside_objects=False) != before:
        cause = f"`{fn.__name__}` changes its argument, which the compiled code would not see"
        raise CompileError(cause, "Change a copy, and return it.")
    if fn._reuse_result:
        fn._results[key] = result
    return result


def _is_record(x: object) -> bool:
    return type(x) is SimpleNamespace or (not isinstance(x, type) and is_plain_class(type(x)))


def _is_tuple(x: object) -> bool:
    return type(x) is tuple or (isinstance(x, tuple) and hasattr(x, "_fields"))


def _key(x: Any, seen: dict[int, Any], inside_objects: bool = True) -> Any:
    """Equal for arguments that no function could tell apart by value: 1, 1.0 and True differ, as do 0.0 and -0.0."""
    kind = type(x)
    part = functools.partial(_key, seen=seen, inside_objects=inside_objects)
    if isinstance(x, np.ndarray) and x.dtype.hasobject:
        return kind, x.shape, tuple(map(part, x.flat))
    if isinstance(x, float | complex | np.generic | np.ndarray):
        array = np.asarray(x)
        return kind, array.dtype, array.shape, array.tobytes()
    if isinstance(x, tuple | slice):
        return kind, tuple(map(part, x if isinstance(x, tuple) else (x.start, x.stop, x.step)))
    if isinstance(x, set | frozenset):
        return kind, frozenset(map(part, x))
    if isinstance(x, MethodType | functools.partial):
        return kind, part((x.__func__, x.__self__) if isinstance(x, MethodType) else (x.func, x.args, x.keywords))
    if id(x) in seen:
        return "again", list(seen).index(id(x))
    if isinstance(x, list | dict | Closure | CellType) or (inside_objects and _is_record(x)):
        seen[id(x)] = x
        if isinstance(x, list | dict):
            return kind, tuple(map(part, x.items() if isinstance(x, dict) else x))
        if isinstance(x, Closure):
            return x.definition, part(dict(x.defaults)), part(dict(x.cells))
        if isinstance(x, CellType):
            return kind, part(x.cell_contents if x != CellType() else intrinsics.UNDEFINED)
        return kind, part(attributes_of(x)), _identity(x)
    try:
        hash(x)
    except TypeError:
        return Fixed(x)
    return Fixed(x) if _is_record(x) else (kind, x)


def _identity(x: object) -> Hashable:
    """An object with no attributes and no methods is a marker, and equals only itself."""
    methods = [member for base in type(x).__mro__[:-1] for member in vars(base).values() if callable(member)]
    return None if methods or attributes_of(x) else Fixed(x)


def _detached(x: Any, copies: dict[int, Any]) -> Any:
    """The result, with arrays and containers that are ours alone."""
    if id(x) in copies:
        return copies[id(x)]
    if _is_tuple(x):
        return tuple.__new__(type(x), [_detached(item, copies) for item in x])
    if type(x) is np.ndarray:
        copy = copies[id(x)] = np.array(x, order="K")
        copy.flags.writeable = x.flags.writeable
    elif type(x) is list:
        copies[id(x)] = []
        copies[id(x)] += [_detached(item, copies) for item in x]
    elif type(x) is dict:
        copies[id(x)] = {}
        copies[id(x)] |= {key: _detached(item, copies) for key, item in x.items()}
    return copies.get(id(x), x)


def adopt(m: Machine, x: Any, made: dict[int, Term]) -> Term:
    """The result as compiled code holds it. What can be changed is made anew, as a call in Python would."""
    if id(x) in made:
        return made[id(x)]
    if _is_tuple(x):
        return cast(Term, tuple.__new__(type(x), [adopt(m, item, made) for item in x]))
    if type(x) is np.ndarray and x.dtype in DTYPES:
        made[id(x)] = _constant_array(m, x)
    elif type(x) in (list, dict) or (_is_record(x) and attributes_of(x)):
        obj = made[id(x)] = m.store.new(type(x), None)
        if type(x) is list:
            m.store.contents[obj] = Listed(tuple(adopt(m, item, made) for item in x))
        else:
            entries = x if type(x) is dict else attributes_of(x)
            m.store.contents[obj] = Fields.of({key: adopt(m, item, made) for key, item in entries.items()})
    else:
        return m.inputs.literal(x)
    return made[id(x)]


def _constant_array(m: Machine, x: np.ndarray[Any, Any]) -> Array:
    if Fixed(x) not in m.known.folded:
        frozen = m.known.folded[Fixed(x)] = np.array(x, order="K")
        frozen.flags.writeable = False
        m.known.private[id(frozen)] = frozen
    array = cast(Array, m.inputs.literal(m.known.folded[Fixed(x)]))
    # The copy is optimised away unless the code writes to it or returns it.
    return Array(m.b.new(m.b.read(array.ref), array.ref.ref.order)) if x.flags.writeable else array


class _Reader:
    """Turn what compiled code holds into Python's objects."""

    def __init__(self, m: Machine, name: str) -> None:
        self.m, self.name = m, name
        self.made: dict[Obj, Any] = {}
        self.unknown = 0
        """How many values have become None."""

    def __call__(self, x: Term) -> Any:
        match x:
            case Mixed(options=options, flags=flags):
                reached = self._whole(lambda *flags: sum(flags), *(Number(flag, weak=True) for flag in flags))
                return None if reached is None else self(options[reached])
            case Number(value, weak):
                found = self._learn(value)
                return found.item() if weak and found is not None else found
            case Array(ref, writable):
                found = self._learn(ref)
                if found is not None:
                    found.flags.writeable = writable is not False
                return found
            case Union(tag, options):
                chosen = self._learn(tag)
                return None if chosen is None else self(options[chosen])
            case Obj():
                return self.made[x] if x in self.made else self._object(x)
            case objects.KnownFunction(itself, source) | objects.Foreign(itself, source):
                self.m.inputs.is_now(source, itself)
                return itself
            case tuple():
                return tuple.__new__(type(x), [self(item) for item in x])
            case slice():
                return slice(self(x.start), self(x.stop), self(x.step))
            case Range(start, stop, step):
                return self._whole(range, start, stop, step)
            case Text(template, numbers):
                return self._whole(template.format, *numbers)
            case Raised():
                return x.stands_for(*self(x.args))
            case Partial(kind, function, args, keywords):
                named = dict(zip(keywords.keys, self(keywords.values)))
                if kind is MethodType:
                    return MethodType(self(function), self(args[0]))
                return self._whole(lambda f, *first: functools.partial(f, *first, **named), function, *args)
            case Func(definition, defaults, cells):

                def closure(values: tuple[Any, ...], *held: CellType) -> Closure:
                    return Closure(definition, dict(zip(defaults.keys, values)), dict(zip(definition.captures, held)))

                return self._whole(closure, defaults.values, *cells)
            case set() | bytearray() | np.ndarray():
                key = _key(x, {})
                self.m.inputs.assume(Passes(Fixed(x), lambda now: _key(now, {}) == key))
        if not objects.is_constant(x):
            raise self._unfit(x)
        return x

    def _unfit(self, x: Term) -> CompileError:
        cause = f"this `{type_name(x)}` can't be passed to the compile-time function `{self.name}`"
        return CompileError(cause, "Pass numbers, arrays, functions, and tuples, lists or dicts of them.")

    def _whole(self, make: Callable[..., Any], *parts: Term) -> Any:
        """A value that makes no sense with None for a part."""
        before = self.unknown
        found = [self(part) for part in parts]
        return make(*found) if self.unknown == before else None

    def _learn(self, value: Value) -> Any:
        found = self.m.known.learn(value)
        if found is Unknown.DIFFERENTIATED:
            cause = f"the compile-time function `{self.name}` is given a number that is being differentiated"
            raise CompileError(cause, "Its derivative would be lost. Use an ordinary function for this number.")
        if found is Unknown.LOOP and self.m.unrollable:
            raise NeedsConstant(f"`{self.name}` is given a value that changes in a loop", "Call it before the loop.")
        if isinstance(found, Unknown):
            self.unknown += 1
            return None
        return found

    def _object(self, x: Obj) -> Any:
        contents, kind = self.m.store[x], x.stands_for
        if kind is CellType:
            self.made[x] = CellType()
            if contents is not intrinsics.UNDEFINED:
                self.made[x].cell_contents = self(contents)
        elif isinstance(contents, objects.Growing):
            rows = self._learn(contents.items)
            records = ((const(field, field.dtype) for field in row) for row in rows or ())
            self.made[x] = rows and [self(joins.rebuild(contents.element, record)) for record in records]
        elif isinstance(contents, Listed):
            self.made[x] = []
            self.made[x] += self(contents.items)
        elif isinstance(contents, objects.History):
            self.made[x] = contents.made()
        elif isinstance(contents, Fields) and hasattr(kind, "as_original"):
            if issubclass(kind, Table):
                raise self._unfit(x)
            self.made[x] = self._whole(lambda *parts: original(instance(kind, contents.keys, *parts)), *contents.values)
        elif not isinstance(contents, Fields) or (kind in ORIGINALS and (not x.source or x in self.m.mutated)):
            raise self._unfit(x)
        elif kind is dict:
            self.made[x] = {}
            self.m.store.require_constant_keys(x)
            self.made[x].update(zip(contents.keys, self(contents.values)))
        elif x.source and (kind in ORIGINALS or (not contents.keys and _identity(self.m.inputs.actual[x]))):
            self.made[x] = self.m.inputs.actual[x]
            self.m.inputs.is_now(x.source, self.made[x])
        else:
            self.made[x] = blank(kind)
            for name, value in zip(contents.keys, self(contents.values)):
                store(self.made[x], name, value)
        return self.made[x]
