"""Pickle what the decorators make: by name where another process can import it, and else as what it was made of.

Machine code stays behind. The pickler then treats the user's function in its own way: `pickle` names it, while
cloudpickle, under joblib and Dask, sends the bytecode of whatever is local or in `__main__`. So its source goes too.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from tanjit.frontend import texts
from tanjit.naming import module_name, qualified_name

_NAMES = ("__name__", "__qualname__", "__module__", "__doc__")
_WRAPPED = ".__wrapped__"
_DEEPEST = 32


def reduced(wrapper: Any, arguments: tuple[Any, ...], **state: Any) -> str | tuple[Any, ...]:
    """What `__reduce__` gives for `type(wrapper)(*arguments)`, with the attributes `state`."""
    name = _name_of(wrapper)
    if module_name(wrapper) != "__main__" and _owner_of_name(wrapper) is wrapper:
        return name
    state |= {key: x for key, x in vars(wrapper).items() if key in _NAMES or not key.startswith("_")}
    function = _layers(wrapper)[-1]
    if isinstance(function, FunctionType):
        _uncover(function)
    sources = vars(wrapper).get("_sources") or _sources(function)  # a scheduler only passes them on
    return _restored, (type(wrapper), arguments, sources), state | {"_sources": sources}


def _restored(kind: type, arguments: tuple[Any, ...], sources: list[str]) -> Any:
    texts.receive(sources)
    return kind(*arguments)


def _name_of(x: Any) -> str:
    return qualified_name(x, "").partition(_WRAPPED)[0]


def _owner_of_name(x: Any) -> Any:
    module = sys.modules.get(module_name(x))
    return functools.reduce(lambda found, name: getattr(found, name, None), _name_of(x).split("."), module)


def _layers(x: Any) -> list[Any]:
    """It, and what it wraps, down to a plain function or another object that is not a decorator's."""
    layers = [x]
    while len(layers) < _DEEPEST and module_name(type(layers[-1])).startswith("tanjit."):
        if "__wrapped__" not in getattr(layers[-1], "__dict__", ()):
            break
        layers.append(layers[-1].__wrapped__)
    return layers


def _uncover(function: FunctionType) -> None:
    """If a decorator's result has taken the function's name, give it the name by which `pickle` can still find it."""
    layers = _layers(_owner_of_name(function))
    if layers[-1] is function:
        function.__qualname__ = _name_of(function) + _WRAPPED * (len(layers) - 1)


def _sources(function: Any) -> list[str]:
    """The files and cells that the receiver may lack: those of a local function, and of all that `__main__` defines."""
    module = module_name(function)
    is_local = isinstance(function, FunctionType) and "<" in function.__qualname__
    if module != "__main__" and not is_local:
        return []
    namespace = getattr(function, "__globals__", vars(sys.modules["__main__"]))
    functions = [*([function] if isinstance(function, FunctionType) else ()), *_defined_in_main(namespace)]
    files = {f.__code__.co_filename: f for f in functions}
    return list(dict.fromkeys(text for f in files.values() for text in texts.own_texts(f) if text))


def _defined_in_main(namespace: Any, within_class: bool = False) -> Iterator[FunctionType]:
    for x in list(namespace.values()):
        x = x.fget if type(x) is property else x.__func__ if type(x) in (staticmethod, classmethod) else _layers(x)[-1]
        if type(x) is FunctionType and module_name(x) == "__main__":
            yield x
        elif issubclass(type(x), type) and module_name(x) == "__main__" and not within_class:
            yield from _defined_in_main(vars(x), within_class=True)
