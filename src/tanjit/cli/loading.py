"""Turn words of the command line into functions and values. No word is evaluated as code."""

from __future__ import annotations

import ast
import importlib
import importlib.util
import operator
import os
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from tanjit import ir
from tanjit.cli.options import UsageError
from tanjit.interop import from_stablehlo

_ONES = re.compile(r"(\w+)\[((?:\s*\d+\s*,)*\s*\d*\s*)\]")
_KEYWORD = re.compile(r"([^\W\d]\w*)=(.*)", re.DOTALL)
_MLIR_BYTECODE = b"ML\xefR"
_MLIR_TEXT = re.compile(rb'^\s*(module\b|func\.func\b|"builtin\.module")', re.MULTILINE)


def function(given: str) -> Callable[..., Any]:
    place, _, name = given.rpartition(":")
    if not place or not name:
        raise UsageError(f"expected FILE.py:FUNCTION, and got {given!r}")
    found = module(place)
    try:
        f: Callable[..., Any] = operator.attrgetter(name)(found)
    except AttributeError:
        raise UsageError(f"{place} has no `{name}`") from None
    if not callable(f):
        raise UsageError(f"`{name}` in {place} is not a function: its type is {type(f).__name__}")
    return f


def module(place: str) -> ModuleType:
    """Import a file as a module that is not `__main__`, with its folder on the path; or a module by its name."""
    if not place.endswith(".py") and os.sep not in place:
        sys.path.append(os.getcwd())
        return importlib.import_module(place)
    path = Path(place).absolute()
    name = path.stem
    while name in sys.modules or name == "__main__":
        name += "_"
    loader = SourceFileLoader(name, str(path))
    spec = importlib.util.spec_from_loader(name, loader)
    assert spec
    made = sys.modules[name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))
    ours, sys.argv = sys.argv, [place]
    try:
        loader.exec_module(made)
    except SystemExit:
        raise ImportError(
            f'{place} exits when it is imported: put its work under `if __name__ == "__main__"`'
        ) from None
    finally:
        sys.argv = ours
    return made


def program(path: str, namespace: Mapping[str, Any]) -> Callable[..., Any]:
    """The function in a file of IR or of StableHLO."""
    contents = Path(path).read_bytes()
    if contents.startswith(_MLIR_BYTECODE):
        return from_stablehlo(contents)
    try:
        text = contents.decode()
        if _MLIR_TEXT.search(contents):
            return from_stablehlo(text)
        parsed = ir.parse(text, namespace)
        ir.verify(parsed)
    except (UnicodeDecodeError, ir.IRError) as error:
        hint = ". Name the file that defines it with --globals" * ("not in the namespace" in str(error))
        raise ValueError(f"{path} can't be read as IR: {error}{hint}") from None
    return ir.func(parsed, Path(path).stem)


def takes_itself(f: Callable[..., Any], count: int) -> bool:
    """Whether this is the IR of a Python function, whose %1 is no argument of the user's."""
    if not isinstance(f, ir.function.IRFunction) or len(f.ir.arguments) == count:
        return False
    itself = len(f.ir.arguments) > 0 and not ir.uses(f.ir).get(f.ir.arguments[0])
    if itself and len(f.ir.arguments) == count + 1:
        return True
    raise UsageError(f"the IR takes {len(f.ir.arguments) - itself} argument(s), and was given {count}")


def arguments(words: Sequence[str]) -> tuple[tuple[Any, ...], dict[str, Any]]:
    found = [(word, None if os.path.isfile(word) else _KEYWORD.fullmatch(word)) for word in words]
    return tuple(_value(word) for word, named in found if not named), {x[1]: _value(x[2]) for _, x in found if x}


def _value(word: str) -> Any:
    if word.endswith(".npy"):
        with open(word, "rb") as file:
            try:
                return np.lib.format.read_array(file, allow_pickle=False)
            except (ValueError, EOFError) as error:
                raise ValueError(f"{word} can't be read as an array: {error}") from None
    word = word.strip()
    try:
        if ones := _ONES.fullmatch(word):
            return np.ones([int(n) for n in re.findall(r"\d+", ones[2])], ones[1])
        value = float(word) if word.lstrip("-") in ("inf", "nan") else ast.literal_eval(word)
        return np.array(value) if isinstance(value, list) else value
    except (SyntaxError, TypeError, ValueError, RecursionError):
        forms = "a Python literal, an array such as [1, 2] or float64[100], or a .npy file"
        raise UsageError(f"the argument {word!r} is not {forms}") from None
