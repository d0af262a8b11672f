"""Describe all that the compiler could see from a call, without running the compiler or any of the user's code.

Two calls with one description have the same code, classes and constants within reach, in the same arrangement. So an
object's place in one fingerprint stands for the object at that place in the other, in another process too.

What the entry point tests at every call is left out: the numbers in arguments, and the sizes and contents of arrays.
An object of a kind that is not known here is described by its class alone and gets no place, which keeps any version
that has looked at it out of the cache.
"""

from __future__ import annotations

import builtins
import dataclasses
import enum
import functools
import itertools
import opcode
import sys
from collections.abc import Collection, Iterable
from types import CellType, CodeType, FunctionType, MethodType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from tanjit.api.cache.names import home_of, name_of, release_of
from tanjit.backends.disk import key_of
from tanjit.core.boundary.classes import is_plain_class, namespace_of
from tanjit.core.types import DTYPES, STATIC_EXTENT
from tanjit.lazy_imports import peek
from tanjit.naming import in_library, module_name, short_name
from tanjit.specialize.staged import Constexpr, Gradient, Staged

_MOST_WORDS = 50_000
"""Past this, looking would cost a good part of what it could save."""
_LONG = 32
_NUMBERS = frozenset({bool, int, float, complex, *(np.dtype(code).type for code in "?bhilqBHILQefdFD")})
_ATOMS = _NUMBERS | {str, bytes, type(None), type(...), type(NotImplemented)}
_PARTS: dict[type, tuple[str, ...]] = {
    slice: ("start", "stop", "step"),
    range: ("start", "stop", "step"),
    MethodType: ("__func__", "__self__"),
    functools.partial: ("func", "args", "keywords"),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
    property: ("fget", "fset"),
    dataclasses.Field: ("name", "default", "default_factory", "init", "kw_only", "_field_type"),
    Gradient: tuple(field.name for field in dataclasses.fields(Gradient)),
    Constexpr: ("__name__", "_reuse_result", "_check"),  # its results are asked for again
    object: (),
}
_HANDLES = ("Generator", "RandomState", "Logger", "RootLogger")
"""Compiled code only hands these back to Python."""
_INCIDENTAL = frozenset({"__doc__", "__slotnames__", "__annotations__", "__annotations_cache__"})
"""Members of a class that differ from run to run. A version that reads one tests it."""
_LOADS_GLOBAL = opcode.opmap["LOAD_GLOBAL"]
_ABSENT = ("absent",)


class TooLarge(Exception):
    pass


class Fingerprint:
    def __init__(self, within: Fingerprint | None = None) -> None:
        self.within = within
        """Makes this a fingerprint of values, down to the contents of arrays, that may be objects of another."""
        self.objects: list[Any] = []
        self.places: dict[int, int] = {}
        self.unknown: list[Any] = []
        self._words: list[Any] = []
        self._described: set[tuple[int, bool]] = set()
        self._modules: dict[ModuleType, set[str]] = {}
        self._names: set[str] = set()
        """All that any code so far may ask of a module."""

    def key(self) -> str:
        while pending := [(module, names) for module, done in self._modules.items() if (names := self._names - done)]:
            for module, names in pending:
                self._modules[module] |= names
                self._members(module, sorted(names & vars(module).keys()))
        return key_of(*self._words)

    def add(self, x: Any, exact: bool = True) -> None:
        """Unless `exact`, it is an argument, and a number counts only by its type."""
        kind = type(x)
        if len(self._words) > _MOST_WORDS:
            raise TooLarge
        if kind in _NUMBERS:
            self._say(kind.__name__, (hex(x) if kind is int else np.asarray(x).tobytes()) if exact else None)
        elif kind in _ATOMS:
            self._say(x)
        elif issubclass(kind, tuple) and not kind.__dictoffset__:
            self.add(kind)
            self._items(tuple(tuple.__iter__(x)), exact)
        elif (id(x), exact) in self._described:
            self._say("again", self.places[id(x)])
        elif not self._container(x, exact) and not self._library(x) and not self._made_by_user(x, exact):
            self._say("unknown", module_name(kind), kind.__qualname__)
            self.unknown.append(x)

    def mention(self, x: Any) -> None:
        """Give it a place, and leave its contents to be described in some other way."""
        self._place(x, None)

    def _say(self, *words: Any) -> None:
        self._words.append(words)

    def _place(self, x: Any, exact: bool | None) -> None:
        if self.places.setdefault(id(x), len(self.objects)) == len(self.objects):
            self.objects.append(x)
        if exact is not None:
            self._described.add((id(x), exact))
        self._say(type(x).__name__, self.places[id(x)], self.within and self.within.places.get(id(x)))

    def _each(self, parts: Iterable[Any], exact: bool = True) -> None:
        for part in parts:
            self.add(part, exact)
        self._say()

    def _items(self, items: Collection[Any], exact: bool) -> None:
        if not exact and len(items) > _LONG:  # such a list may come in as arrays, whatever its length
            kinds = set(map(type, items))
            rows = len(kinds) == 1 and isinstance(next(iter(items)), tuple)
            if (set(map(type, itertools.chain.from_iterable(items))) if rows else kinds) <= _NUMBERS:
                items = ["many", next(iter(items))]
        self._each(items, exact)

    def _container(self, x: Any, exact: bool) -> bool:
        kind = type(x)
        if kind in (np.ndarray, np.memmap) and x.dtype in DTYPES:
            self._place(x, exact)
            extents = tuple(min(n, STATIC_EXTENT + 1) for n in x.shape)
            self._say(x.dtype.str, extents, x.flags.c_contiguous, x.flags.f_contiguous, x.flags.writeable)
            self._say(self.within and (x.shape, x.strides, x.tobytes()))
        elif kind in (list, set, frozenset):
            self._place(x, exact)
            self._items(x, exact or kind is not list)
        elif kind is dict:
            self._place(x, exact)
            self._each(x)
            self._each(x.values(), exact)
        elif kind is CellType:
            self._place(x, exact)
            self.add(_held(x), exact)
        elif kind in _PARTS:
            self._place(x, exact)
            self._each((getattr(x, name) for name in _PARTS[kind]), exact)
        elif issubclass(kind, Staged):
            self._place(x, exact)
            self._say(repr(getattr(x, "_options", None)))
            self.add(x._target)
        elif issubclass(kind, np.dtype) and not x.hasobject:
            self._place(x, exact)
            self._say(repr(x), x.char)
        elif kind.__name__ in _HANDLES and in_library(module_name(kind)):
            self._place(x, exact)
        elif kind.__name__ == "_DataclassParams":
            self._say(repr(x))
        else:
            return False
        return True

    def _library(self, x: Any) -> bool:
        # Cells are there to be subclassed and changed, and are compiled as users' classes are.
        name = None if issubclass(type(x), type) and module_name(x) == "tanjit.nn" else name_of(x)
        if name:
            self._say(name, release_of(name[0]))
            if type(x) is ModuleType:
                self._modules.setdefault(x, set())
        return name is not None

    def _made_by_user(self, x: Any, exact: bool) -> bool:
        kind = type(x)
        if kind is FunctionType and not in_library(home_of(x)):
            self._function(x, exact)
        elif kind is ModuleType:
            self._place(x, exact)
            self.mention(vars(x))
            self._say(module_name(x), *sorted(name for name in vars(x) if name != "__warningregistry__"))
            self._modules.setdefault(x, set())
        elif issubclass(kind, type):
            self._place(x, exact)
            self.mention(namespace_of(x))
            members = {name: member for name, member in vars(x).items() if name not in _INCIDENTAL}
            self._each((kind, x.__name__, x.__qualname__, x.__mro__[1:], *members, *members.values()))
        elif module_name(kind).startswith("numba.") and hasattr(dispatcher := getattr(x, "_dispatcher", x), "py_func"):
            self._place(x, exact)
            self.add(dispatcher.py_func)
        elif kind is SimpleNamespace or issubclass(kind, enum.Enum | tuple) or is_plain_class(kind):
            self._instance(x, exact or issubclass(kind, enum.Enum))
        else:
            return False
        return True

    def _instance(self, x: Any, exact: bool) -> None:
        kind = type(x)
        self._place(x, exact)
        self.add(kind)
        self._each(tuple.__iter__(x) if issubclass(kind, tuple) else (), exact)
        if kind.__dictoffset__:
            self.add(object.__getattribute__(x, "__dict__"), exact)
        for base in kind.__mro__[:-1] if kind is not SimpleNamespace else ():
            self._each((_slot(x, slot) for slot in vars(base).values() if type(slot) is type(slice.start)), exact)

    def _function(self, f: FunctionType, exact: bool) -> None:
        self._place(f, exact)
        self.mention(f.__code__)
        self.mention(f.__globals__)
        if exact and f.__defaults__:
            self.mention(f.__defaults__)
        description, names, loaded = _read(f.__code__)
        self._say(description, f.__code__.co_filename)
        self._names |= names
        self._each((f.__name__, home_of(f), f.__defaults__, f.__kwdefaults__, f.__closure__, vars(f)), exact)
        self._each(peek(f.__globals__, name, vars(builtins).get(name, _ABSENT)) for name in loaded)

    def _members(self, module: ModuleType, names: Iterable[str]) -> None:
        """A library gains submodules and functions as they are first used, so only what may be a patch is described."""
        for name in names:
            x = peek(vars(module), name, _ABSENT)
            if in_library(module_name(module)) and in_library(home_of(x)):
                if type(x) is ModuleType and x is sys.modules.get(f"{module_name(module)}.{name}"):
                    self._modules.setdefault(x, set())
                    continue
                is_own = home_of(x).partition(".")[0] == module_name(module).partition(".")[0]
                if is_own and callable(x) and short_name(x, "") == name:
                    continue
            self._say(module_name(module), name)
            self.add(x)


def _held(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return _ABSENT


def _slot(x: Any, slot: Any) -> Any:
    try:
        return slot.__get__(x)
    except (AttributeError, TypeError):
        return _ABSENT


def _read(code: CodeType) -> tuple[Any, set[str], list[str]]:
    """A description of the code and of all that is nested in it, the names that it has, and those of its globals."""
    names, loaded, high = set(code.co_names), set(), 0
    for op, low in zip(code.co_code[::2], code.co_code[1::2]):
        if op == _LOADS_GLOBAL:
            loaded.add(code.co_names[(high | low) >> 1])
        high = (high | low) << 8 if op == opcode.EXTENDED_ARG else 0

    def constant(x: Any) -> Any:
        if type(x) is CodeType:
            description, inner_names, inner_loaded = _read(x)
            names.update(inner_names)
            loaded.update(inner_loaded)
            return description
        if type(x) is frozenset:
            return "set", sorted(map(ascii, map(constant, x)))
        return tuple(map(constant, x)) if type(x) is tuple else [hex(x)] if type(x) is int else x

    constants = constant(code.co_consts)
    variables = code.co_names, code.co_varnames, code.co_cellvars, code.co_freevars
    parameters = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags
    lines = code.co_qualname, code.co_firstlineno, code.co_linetable
    return (code.co_code, code.co_exceptiontable, constants, variables, parameters, lines), names, sorted(loaded)
