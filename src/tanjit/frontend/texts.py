"""Where to look for a function's source, when its file may have been edited since, or was in another process.

Any of these texts may be stale or another file's. That is safe, because one is used only if it compiles to the
function's own bytecode.
"""

from __future__ import annotations

import contextlib
import inspect
import linecache
import re
import sys
from collections.abc import Iterable, Iterator
from types import FunctionType

_EARLIER: dict[str, list[str]] = {}
_RECEIVED: list[str] = []
"""These have no file name, since cloudpickle takes it off the code that it sends."""
_MOST_EARLIER, _MOST_RECEIVED = 8, 64
_STATEMENT = re.compile(r"(?m)^(?:@.*\n)*\S.*\n(?:[\s)\]}].*\n)*")
_DEFINITION = re.compile(r"(?m)^(?:@.*\n(?:[ )].*\n)*)*(?:def|class) .*\n(?:[^\w@\n].*\n|\n)*")
_IMPORT = re.compile(r"(?m)^(?:import .*|from (?!__future__)\S+ import (?:\([^)]*\)|.*))")
_LONG = 20_000


def remember(function: FunctionType) -> None:
    file = function.__code__.co_filename
    linecache.checkcache(file)
    _EARLIER[file] = list(dict.fromkeys([_cached(file, function), *_EARLIER.get(file, ())]))[:_MOST_EARLIER]


def receive(texts: Iterable[str]) -> None:
    _RECEIVED[:] = dict.fromkeys([*texts, *_RECEIVED[:_MOST_RECEIVED]])


def own_texts(function: FunctionType) -> Iterator[str]:
    """What its file has held, the likeliest first."""
    file = function.__code__.co_filename
    yield _cached(file, function)
    linecache.checkcache(file)
    yield _cached(file, function)
    yield from _EARLIER.get(file, ())
    if file.startswith("<"):  # from 3.13 on, Python keeps what was typed at its prompt apart from the files
        with contextlib.suppress(OSError):
            yield "".join(inspect.findsource(function)[0])


def excerpt(function: FunctionType) -> str:
    """The definition that it stands in, on its own lines, and the imports. A library's file takes long to compile."""
    text, line = _cached(function.__code__.co_filename, function), function.__code__.co_firstlineno
    start = len(text) - len(text.split("\n", line - 1)[-1])
    found = (x for x in _DEFINITION.finditer(text) if x.start() <= start < x.end())
    if len(text) < _LONG or not (definition := next(found, None)):
        return ""
    return "\n" * text.count("\n", 0, definition.start()) + "\n".join([definition[0], *_IMPORT.findall(text)])


def other_texts(function: FunctionType) -> Iterator[str]:
    if isinstance(file := function.__globals__.get("__file__"), str):
        yield _cached(file, function)
    yield from tuple(_RECEIVED)
    if function.__code__.co_filename.startswith("<timed "):
        yield from _timed_cells()
    if function.__code__.co_filename == "<stdin>":
        yield from _typed_statements()


def _typed_statements() -> list[str]:
    """Before 3.13, what was typed at Python's prompt is only in readline's history. The latest comes first."""
    if not (readline := sys.modules.get("readline")):
        return []
    lines = (readline.get_history_item(k + 1) for k in range(readline.get_current_history_length()))
    return _STATEMENT.findall("".join(f"{line}\n" for line in lines))[::-1]


def _timed_cells() -> Iterator[str]:
    """IPython's `%%time` and `%time` leave their text only in its history."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    for cell in reversed(shell.history_manager.input_hist_raw if shell else ()):
        for match in re.finditer(r"(?m)^%%time *\n((?s:.*))|%time +(.*)", cell):
            yield shell.transform_cell(match[1] or match[2] or "")  # type: ignore[union-attr]


def _cached(file: str, function: FunctionType) -> str:
    return "".join(linecache.getlines(file, function.__globals__))
