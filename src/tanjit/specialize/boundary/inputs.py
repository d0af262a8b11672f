"""Bring Python's objects in: arguments, globals and closure cells. Whatever is relied on becomes an assumption."""

from __future__ import annotations

import functools
from collections.abc import Callable, Collection
from types import BuiltinMethodType, CellType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from tanjit.core.boundary import devices, interface
from tanjit.core.boundary.classes import is_foreign_array, is_ours, is_plain_class, namespace_of
from tanjit.core.boundary.interface import (
    Argument,
    Assumption,
    Attribute,
    Entry,
    Fixed,
    Keyed,
    Source,
    Typed,
    is_argument,
)
from tanjit.core.boundary.variables import Variable, is_variable
from tanjit.core.builder import Builder
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN
from tanjit.core.types import DTYPES
from tanjit.errors import CompileError
from tanjit.frontend.imports import Imported
from tanjit.ir.intrinsics import UNDEFINED
from tanjit.ir.nodes import Global
from tanjit.lib import registry
from tanjit.lib.python.collections import ADOPTED, adopter_of
from tanjit.lib.values import Array, Number, Throw, is_number
from tanjit.naming import in_library, module_name
from tanjit.specialize.arrays import forms
from tanjit.specialize.boundary.parameters import Parameters
from tanjit.specialize.boundary.stored_attributes import load_attributes
from tanjit.specialize.fallback.profile import Profile
from tanjit.specialize.python import prelude
from tanjit.specialize.python.classes import owner_of, require_plain_tuple
from tanjit.specialize.values import objects
from tanjit.specialize.values.columns import Columns, as_list
from tanjit.specialize.values.held import is_opaque_constant, refusal_of
from tanjit.specialize.values.joins import kind_of
from tanjit.specialize.values.objects import Fields, Foreign, Gradient, KnownFunction, Obj, Partial, Term, is_constant

if TYPE_CHECKING:
    from tanjit.specialize.boundary.containers.outside import OutsideContainers

_IMMUTABLE = frozenset({bool, int, float, complex, str, type(None), type(len), type, np.ufunc})


def _is_immutable(x: object) -> bool:
    return type(x) in _IMMUTABLE or (type(x) is tuple and all(map(_is_immutable, x)))


def _has_equals(x: object) -> bool:
    """Whether it is, or holds, an instance that another may stand for as a key."""
    return any(map(_has_equals, x)) if isinstance(x, tuple) else type(x).__eq__ is not object.__eq__ and _is_plain(x)


class OnDevice(Exception):
    """An array's contents are not on the host. So no call into Python can be rehearsed, and the program is strict."""


class Inputs(Parameters):
    def __init__(
        self,
        b: Builder,
        assumptions: list[Assumption],
        volatile: Collection[Source],
        static: Collection[Source],
        profile: Profile,
    ) -> None:
        super().__init__(b, assumptions)
        self.profile = profile
        self.volatile, self.static = volatile, static
        """Captured numbers that have been seen to change, and arguments that are to be constants."""
        self.assumed: dict[Source, list[Assumption]] = {}
        self.loaded: dict[Source, Term] = {}
        self.objects: dict[int, Obj] = {}
        self.actual: dict[Obj, Any] = {}
        self.originals: dict[Obj, Any] = {}
        self.left_out: set[tuple[object, str]] = set()
        """Attributes that are lost on the way in: a named tuple's, by its class, and a wrapper's, by its function."""
        self.may_rehearse = False
        self.debug_nans = False
        """Some function that has been reached asks for it."""
        self.consulted: list[Any] = []
        """Every object of Python's that has been looked at, whether or not an assumption speaks of it."""
        self.questions: list[interface.Question] = []
        self.variables: dict[Source, Any] = {}
        """The globals and attributes of classes that have been read, with their values."""
        self.assigned: dict[Source, Obj] = {}
        """The cell that stands for each global that compiled code assigns."""
        self.containers: OutsideContainers
        self.before_reading: Callable[[Obj], None] = lambda obj: None
        self.read_variable: Callable[[Source], Term]
        """For one that changes during the call."""
        self.compiled: dict[int, tuple[Term, objects.Staged]] = {}
        """By its identity, the term for each compiled function, with that function."""
        self.strict_code: set[object] = set()
        self._key_sources: dict[int, list[Source]] = {}
        """By its identity, the places of each key that may be an equal object in the next call."""

    def assume(self, assumption: Assumption) -> None:
        alike = self.assumed.setdefault(assumption.source, [])
        if assumption not in alike:
            alike.append(assumption)
            self.assumptions.append(assumption)

    def is_now(self, source: Source, x: object) -> Source:
        """Assume that the source keeps giving `x`, and give the short way to it."""
        if not isinstance(source, Fixed):
            self.assume(interface.Same(source, Fixed(x)))
        return Fixed(x)

    def ask(self, function: Callable[..., Any], *args: Any) -> Any:
        """An answer that is taken to hold for the rest of this process, though another process may get another."""
        try:
            answer = function(*args)
        except Exception as error:
            self.consulted.append(error)  # which no other process has, so the version is not kept
            raise
        self.questions.append(interface.Question(function, args, answer))
        return answer

    def global_(self, name: Global) -> Term:
        place = Entry(Fixed(name.namespace), name.name)
        if self._changes(place):
            return self.read_variable(place)
        try:
            x = name.resolve()
        except NameError as error:
            self.assume(interface.Absent(place))
            raise Throw(error) from None
        except ImportError as error:
            raise Throw(error) from None
        if type(name.namespace) is not dict:
            self.consulted.append(name.namespace)
            origin = name.namespace.origin() if isinstance(name.namespace, Imported) else None
            if origin and not in_library(origin.get("__name__")):
                return self.load(Entry(Fixed(origin), cast(Imported, name.namespace).member), x)
            return self.load(Fixed(x), x)
        if str(name.namespace.get("__name__")).partition(".")[0] in ("numpy", "scipy", "tanjit"):  # these never change
            loaded = self.of_library(x)
            if type(x) is np.ndarray and is_ours(name.namespace["__name__"]):  # another process has the same table
                self.consulted[:] = [y for y in self.consulted if y is not x]
            return loaded
        if name.name not in name.namespace:
            self.assume(interface.Absent(place))
        return self.load(place if name.name in name.namespace else Fixed(x), x)

    def member(self, kind: type, name: str) -> Any:
        """What the class or a base has under this name, before any binding, or None."""
        owner = owner_of(kind, name)
        if owner and not in_library(module_name(owner)):
            self.is_now(Entry(interface.Members(namespace_of(owner), owner), name), vars(owner)[name])
        return owner and vars(owner)[name]

    def watch_classes(self) -> None:
        """Assume that no class that was looked at gains or loses a member, which could change any lookup."""
        kinds = {id(kind): kind for x in self.consulted for kind in (type(x), x) if isinstance(kind, type)}
        for kind in kinds.values():
            for base in kind.__mro__ if is_plain_class(kind) or issubclass(kind, tuple | type) else ():
                if not in_library(module_name(base)):
                    self.assume(Keyed(interface.Members(namespace_of(base), base), tuple(vars(base))))

    def literal(self, x: object) -> Term:
        """A constant operand of the IR."""
        return cast(Term, x) if _is_immutable(x) else self.load(Fixed(x), x)

    def key(self, x: Any) -> Term:
        """A key of a dict, as the program sees it. The store has the very object that a dict from outside has."""
        if loaded := [self.load(source, x) for source in self._key_sources.get(id(x), ())]:
            return loaded[0]
        return self.literal(x) if objects.is_constant(x) else cast(Term, x)

    def of_library(self, x: object) -> Term:
        """What a library's code refers to. A function of a library follows from its release, and needs no guard."""
        return x if type(x) is FunctionType and in_library(x.__globals__.get("__name__")) else self.literal(x)

    def example_of(self, x: Term) -> object:
        """A Python object that is like `x`, for questions about its class."""
        if isinstance(x, Obj) and x in self.actual:
            return self.actual[x]
        if isinstance(x, KnownFunction | Foreign):
            return x.function if isinstance(x, KnownFunction) else x.example
        return x if is_constant(x) else np.empty(0) if isinstance(x, Array) else 0.0 if isinstance(x, Number) else ()

    def _changes(self, source: Source) -> bool:
        return bool(self.assigned or self.profile.rebound) and (
            source in self.assigned or source in self.profile.rebound
        )

    def load(self, source: Source, x: object) -> Term:
        return self.read_variable(source) if self._changes(source) else self._at_entry(source, x)

    def _at_entry(self, source: Source, x: object) -> Term:
        if isinstance(source, interface.Computed) and isinstance(source.of, Fixed) and source.of in self.profile.shared:
            raise refusal_of(source.of.value)
        if source not in self.loaded:
            self.consulted.append(x)
            if is_variable(source):
                self.variables[source] = x
            self.loaded[source] = self._load(source, x)
        return self.loaded[source]

    def _load(self, source: Source, x: Any) -> Term:
        kind = type(x)
        if not is_number(x) and self._is_left_to_python(source, x):
            self.assume(Typed(source, kind))
            return Foreign(x, source)
        if is_number(x) or kind in (str, bytes):
            varies = source in self.volatile or source in self.assigned
            varies = varies or (is_argument(source) and not self.is_static(source))
            if varies and is_number(x) and not (type(x) is int and not INT_MIN <= x <= INT_MAX):
                return self._number(source, x)
            if not isinstance(source, Fixed):
                self.assume(interface.Equal(source, x))
            return cast(Term, x)
        if kind in (np.ndarray, np.memmap) and x.dtype in DTYPES:
            return self._array(source, x)
        if isinstance(x, np.dtype) and x in DTYPES and not x.metadata and not isinstance(source, Fixed):
            self.assume(interface.Equal(source, x))  # one that has been pickled is not NumPy's own object
            return np.dtype(x.type)
        if seen := devices.on_host(source, x, self.b.target):
            if self.may_rehearse:
                raise OnDevice
            self.assume(Typed(source, kind))
            return self._array(seen, seen.function(x))
        if kind in (np.ndarray, np.memmap) and x.dtype.newbyteorder() in DTYPES:
            self.assume(Typed(source, kind))
            return self._array(interface.Computed(source, _swapped), _swapped(x))
        if isinstance(x, np.ndarray | np.void) and (form := forms.load(self, source, x)) is not None:
            return form
        if is_foreign_array(kind):
            self.assume(Typed(source, kind))
            return Foreign(x, source)
        if kind in (np.random.Generator, np.random.RandomState):
            return objects.RandomStream(kind, self.address(source, x))
        if isinstance(x, objects.Staged):
            return self._compiled_function(source, x)
        if module_name(kind).startswith("numba.") and (source_function := _under_numba(x)):
            self.is_now(source, x)
            function = self.literal(source_function)
            return function if hasattr(x, "py_func") else Partial(kind, prelude.elementwise, (function,))
        if kind is FunctionType and not in_library(x.__globals__.get("__name__")):
            return self._function(source, x)
        if kind is tuple or (isinstance(x, tuple) and hasattr(x, "_fields")):
            self.assume(Typed(source, kind))
            require_plain_tuple(kind)
            if kind.__dictoffset__:
                self.assume(Keyed(Attribute(source, "__dict__"), tuple(vars(x))))
                self.left_out.update((kind, name) for name in vars(x))
            return cast(Term, tuple.__new__(kind, self._items(source, x)))
        if kind in (slice, range, functools.partial) or (kind is MethodType and not registry.is_registered(x)):
            self.assume(Typed(source, kind))
            return self._record(source, x)
        if ours := self.containers.class_of(source, x):
            return self._object(source, x, ours)
        ours = stand_in(x) if (stand_in := registry.rule_of(kind).stand_in) else None
        if ours is None and (kind in (list, dict, CellType, SimpleNamespace) or _is_plain(x) or adopter_of(x)):
            return self._object(source, x)
        if kind is BuiltinMethodType and (method := _imitated_method(x)):
            self.assume(Typed(source, kind))
            self.attribute(source, x, "__name__")
            return Partial(kind, method, (self.attribute(source, x, "__self__"),))
        self.is_now(source, x)
        return x if ours is None else self.literal(ours)

    def _is_left_to_python(self, source: Source, x: object) -> bool:
        profile = self.profile
        if profile.shared and source in profile.shared:
            return not isinstance(x, str | bytes | tuple | None)
        is_fixed = bool(profile.constants) and (type(x) in (str, bytes) or _stays_constant(x))
        return is_fixed and not self.is_static(source) and profile.keeps_changing(source, x)

    def is_static(self, source: Source) -> bool:
        return source in self.static or (not isinstance(source, Argument | Fixed) and self.is_static(source.of))

    def _compiled_function(self, source: Source, x: objects.Staged) -> Term:
        """It comes in as the function that it wraps, and its options are noted."""
        self.is_now(source, x)
        self.debug_nans |= x._debugs_nans
        inner = self._staged(x._target)
        self.compiled[id(inner)] = inner, x
        if x._is_strict:
            self.strict_code.add(_innermost(inner))
        if isinstance(inner, KnownFunction):
            self.left_out.update((inner.function, name) for name in vars(x) if not name.startswith("_"))
        return inner

    def _staged(self, target: Any) -> Term:
        if isinstance(target, Gradient):
            return Gradient(target.argnums, target.has_aux, target.with_value, self._staged(target.function))
        return self.load(Fixed(target), target)

    def _items(self, source: Source, x: Any) -> tuple[Term, ...]:
        self.assume(interface.Sized(source, len(x)))
        return tuple(self.load(interface.Item(source, k), item) for k, item in enumerate(x))

    def _entries(self, source: Source, x: dict[Any, Any]) -> Fields:
        self.assume(Keyed(source, tuple(x)))
        for k, key in enumerate(x):
            if _has_equals(key):
                self._key_sources.setdefault(id(key), []).append(interface.Item(interface.Computed(source, tuple), k))
        return Fields.of({key: self.load(Entry(source, key), value) for key, value in x.items()})

    def attribute(self, source: Source, x: object, name: str) -> Term:
        return self.load(Attribute(source, name), getattr(x, name))

    def _record(self, source: Source, x: Any) -> Term:
        part = functools.partial(self.attribute, source, x)
        if isinstance(x, slice | range):
            bounds: list[Any] = [part("start"), part("stop"), part("step")]  # mypy would try each triple of kinds
            return slice(*bounds) if isinstance(x, slice) else objects.Range(*bounds)
        if isinstance(x, MethodType):
            return Partial(MethodType, part("__func__"), (part("__self__"),))
        function, args = part("func"), cast(tuple[Term, ...], part("args"))
        return Partial(functools.partial, function, args, self._entries(Attribute(source, "keywords"), x.keywords))

    def _function(self, source: Source, x: FunctionType) -> KnownFunction:
        # A closure is known by its code, so that a new one of the same `def` needs no compiling.
        if isinstance(source, Fixed) or not (x.__closure__ or is_argument(source)):
            self.is_now(Attribute(source := self.is_now(source, x), "__code__"), x.__code__)
            return KnownFunction(x, source)

        @functools.cache
        def rely() -> None:
            self.is_now(Attribute(source, "__globals__"), x.__globals__)
            self.is_now(Attribute(source, "__code__"), x.__code__)

        self.assume(Typed(source, FunctionType))
        return KnownFunction(x, source, rely)

    def _object(self, source: Source, x: object, ours: type | None = None) -> Obj:
        if known := self.objects.get(id(x)):
            assert known.source
            self.assume(interface.Same(source, known.source))
            return known
        if not isinstance(source, Fixed):
            self.assume(Typed(source, type(x)))
        obj = self.objects[id(x)] = Obj(ours or adopter_of(x) or type(x), source)
        self.actual[obj] = x
        return obj

    def original(self, obj: Obj) -> Any:
        """What an object held when the call began. It is read, and guarded, only if it is looked into."""
        if obj not in self.originals:
            assert obj.source
            self.before_reading(obj)
            self.originals[obj] = self._contents(obj, obj.source, self.actual[obj])
        return self.originals[obj]

    def _contents(self, obj: Obj, source: Source, x: Any) -> Any:
        if type(x) is list and is_argument(source) and not self.is_static(source) and (split := Columns.like(x)):
            made = interface.Computed(source, split)
            self.assume(Typed(made, tuple))
            arrays = [self._array(interface.Item(made, k), column).ref for k, column in enumerate(split(x) or ())]
            with self.b.inside(self.b.root):
                return as_list(self.b, arrays, kind_of(x[0], self.b, None))
        if (contents := self.containers.contents(obj, x)) is not None:
            return contents
        if type(x) is list:
            return objects.Listed(self._items(source, x))
        if type(x) is dict:
            return self._entries(source, x)
        if type(x) is Variable:
            place = Entry(Fixed(x.owner), x.name)
            if x.value is UNDEFINED:
                self.assume(interface.Absent(place))
            return UNDEFINED if x.value is UNDEFINED else self._at_entry(place, x.value)
        if type(x) is CellType:
            try:
                return self.load(interface.Contents(source), x.cell_contents)
            except ValueError:
                self.assume(interface.Absent(interface.Contents(source)))
                return UNDEFINED
        if type(x) in ADOPTED:
            return Fields.of({ours: self._part(source, x, theirs) for ours, theirs in ADOPTED[type(x)][1].items()})
        return load_attributes(self, source, x)

    def _part(self, source: Source, x: object, way: Any) -> Term:
        if isinstance(way, str):
            return self.attribute(source, x, way)
        return self.load(interface.Computed(source, way), way(x)) if callable(way) else cast(Term, way)


def _imitated_method(x: Any) -> Term:
    """For a bound method that is written in C, the imitation's own."""
    registry.rule_of(type(x.__self__))
    return getattr(imitation, x.__name__, None) if (imitation := adopter_of(x.__self__)) else None


def _innermost(x: Term) -> object:
    while isinstance(x, Gradient | Partial):
        x = x.function
    return x.function.__code__ if isinstance(x, KnownFunction) else None


def _swapped(x: np.ndarray[Any, Any]) -> Any:
    """A copy in this machine's byte order, read-only since a write would be lost. None if it has that order already."""
    if x.dtype.isnative:
        return None
    copy = np.array(x, x.dtype.newbyteorder())
    copy.flags.writeable = False
    return copy


def _under_numba(x: object) -> FunctionType | None:
    """The Python function under `@njit` or `@vectorize`. Numba's other code does not mean what its source says."""
    if module_name(type(x)).startswith("numba.typed."):
        raise CompileError(f"Numba's typed `{type(x).__name__}` can't be compiled", "Use a list, a dict or an array.")
    if type(x).__name__ == "GUFunc":
        raise CompileError("a function under `guvectorize` can't be compiled", "Return the result, and use `tj.vmap`.")
    function = getattr(getattr(x, "_dispatcher", x), "py_func", None)
    return function if isinstance(function, FunctionType) else None


def _stays_constant(x: object) -> bool:
    is_native = type(x) in (list, dict) or adopter_of(x) or (type(x) is np.ndarray and x.dtype in DTYPES)
    return is_opaque_constant(x) and not (is_native or callable(x) or _is_plain(x))


def _is_plain(x: object) -> bool:
    return not isinstance(x, type | ModuleType) and is_plain_class(type(x))
