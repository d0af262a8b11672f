"""Find the user's Python functions that a call runs."""

from __future__ import annotations

import functools
import inspect
from types import FunctionType, MethodType
from typing import Any

from tanjit.api.compiled import Call, Compiled
from tanjit.backends.binding import Binder
from tanjit.core.boundary.interface import Attribute, Same
from tanjit.errors import PACKAGE
from tanjit.ir.function import IRFunction
from tanjit.naming import short_name
from tanjit.specialize.entry import Specialized
from tanjit.specialize.staged import Gradient

Function = FunctionType | IRFunction


def _is_ours(f: Any) -> bool:
    return isinstance(f, FunctionType) and f.__code__.co_filename.startswith(PACKAGE)


def subject(call: Call) -> Any:
    """What the user gave to the transforms. To `jvp` and `vjp` it is the first argument."""
    f = inspect.unwrap(call.function)
    return inspect.unwrap(call.args[0]) if _is_ours(f) and call.args and callable(call.args[0]) else f


def name_of(call: Call) -> str:
    return short_name(subject(call))


def title_of(call: Call) -> str:
    """`grad(misfit)`: the name inside the derivatives that are taken of it."""
    transforms: list[str] = []
    f: Any = call.function
    while True:
        if isinstance(f, Compiled):
            f = f._target
        elif isinstance(f, Gradient):
            transforms.append("value_and_grad" if f.with_value else "grad")
            f = f.function
        elif isinstance(f, functools.partial) and _is_ours(f.func):
            transforms.append(short_name(f.func))
            f = next(filter(callable, f.args), None)
        else:
            return "".join(f"{name}(" for name in transforms) + name_of(call) + ")" * len(transforms)


def functions_of(call: Call, specialized: Specialized | None) -> list[Function]:
    """The subject first. The others are those whose code the version assumes."""
    found = [subject(call)]
    binding = specialized and Binder(specialized.interface, specialized.program).bind(call.args, call.keywords)
    if binding:
        sources = [x.source for x in binding.interface.assumptions if isinstance(x, Same)]
        found += [binding.found[x.of] for x in sources if isinstance(x, Attribute) and x.name == "__code__"]
    plain = [f.__func__ if isinstance(f, MethodType) else f for f in found]
    unique = {id(getattr(f, "__code__", f)): f for f in plain if isinstance(f, Function) and not _is_ours(f)}
    return list(unique.values())
