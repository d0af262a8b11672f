"""Find the syntax tree of a function. Source that does not compile to the function's code is refused."""

from __future__ import annotations
import __future__

import ast
import dis
import functools
import inspect
import itertools
import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import CodeType, FunctionType
from typing import Any

from tanjit.errors import CompileError, Line
from tanjit.frontend.texts import excerpt, other_texts, own_texts

FunctionNode = ast.FunctionDef | ast.Lambda


@dataclass(frozen=True)
class Source:
    node: FunctionNode
    owner: str | None
    """The class that the function stands in, which private names are mangled with."""
    rebound: frozenset[str] = frozenset()
    """The names that any function of its file declares `global`."""
    lines: Sequence[str] = ()
    """Of the text that it was found in."""


def find_source(function: FunctionType) -> Source:
    code = function.__code__
    position = (Line(code.co_firstlineno, code.co_filename, code.co_name),)
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise CompileError("an `async` function can't be compiled", "Move its arithmetic to a plain one.", position)
    for text in itertools.chain([excerpt(function)], own_texts(function), other_texts(function)):
        if text and (source := _locate(text, code)):
            return replace(source, lines=_lines(text))
    if not any(own_texts(function)):
        remedy = "Define it in a file or a notebook cell."
        raise CompileError(f"the source of `{code.co_name}` can't be found", remedy, position)
    cause = f"the source of `{code.co_name}` has changed since it was imported"
    raise CompileError(cause, "Reload its module, or start Python again.", position)


def _locate(text: str, code: CodeType) -> Source | None:
    module = _parse(text)
    if module is None:
        return None
    flags = code.co_flags & __future__.annotations.compiler_flag
    for statement in module.body:
        if not _first_line(statement) <= code.co_firstlineno <= (statement.end_lineno or 0):
            continue
        candidates = [
            source for source in _functions(statement, None, code.co_firstlineno) if _could_be(source.node, code)
        ]
        # A notebook compiles each statement alone, which gives other bytecode than the whole file does.
        if candidates and any(_holds(_compile(unit, flags), code) for unit in (module, statement)):
            # Of nested lambdas that all cover the code, the innermost.
            return replace(candidates[-1], rebound=_declared_global(module) if "global" in text else frozenset())
    return None


@functools.lru_cache(maxsize=32)
def _lines(text: str) -> Sequence[str]:
    return re.split(r"\r\n?|\n", text)


@functools.lru_cache(maxsize=32)
def _declared_global(module: ast.Module) -> frozenset[str]:
    return frozenset(name for node in ast.walk(module) if isinstance(node, ast.Global) for name in node.names)


@functools.lru_cache(maxsize=32)
def _parse(text: str) -> ast.Module | None:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except SyntaxError:
        return None


@functools.lru_cache(maxsize=32)
def _compile(unit: ast.Module | ast.stmt, flags: int) -> CodeType:
    module = unit if isinstance(unit, ast.Module) else ast.Module([unit], [])
    with warnings.catch_warnings(action="ignore"):
        code: CodeType = compile(module, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)
    return code


def _first_line(node: ast.stmt | ast.expr) -> int:
    return min(part.lineno for part in [node, *getattr(node, "decorator_list", ())])


def _functions(node: ast.AST, owner: str | None, line: int) -> Iterator[Source]:
    """Those in the statements that have this line."""
    if isinstance(node, ast.stmt) and not _first_line(node) <= line <= (node.end_lineno or 0):
        return
    if isinstance(node, FunctionNode):
        yield Source(node, owner)
    for child in ast.iter_child_nodes(node):
        yield from _functions(child, node.name if isinstance(node, ast.ClassDef) else owner, line)


def _could_be(node: FunctionNode, code: CodeType) -> bool:
    if _first_line(node) != code.co_firstlineno or getattr(node, "name", "<lambda>") != code.co_name:
        return False
    if isinstance(node, ast.FunctionDef):
        return True
    body = node.body
    start, end = (body.lineno, body.col_offset), (body.end_lineno, body.end_col_offset)
    spans = [
        ((at.lineno, at.col_offset), (at.end_lineno, at.end_col_offset))
        for instruction in dis.get_instructions(code)
        if (at := instruction.positions) and at.end_col_offset and instruction.opname != "RETURN_VALUE"
    ]
    return bool(spans) and all(start <= first and last <= end for first, last in spans)


def _holds(unit: CodeType, code: CodeType) -> bool:
    if (unit.co_name, unit.co_firstlineno) == (code.co_name, code.co_firstlineno) and _same(unit, code):
        return True
    return any(_holds(inner, code) for inner in unit.co_consts if isinstance(inner, CodeType))


def _same(fresh: CodeType, loaded: CodeType) -> bool:
    if _rewritten_by_pytest(loaded):
        return set(fresh.co_varnames) <= set(loaded.co_varnames)
    return bool(_fingerprint(fresh) == _fingerprint(loaded))


def _rewritten_by_pytest(code: CodeType) -> bool:
    inner = (constant for constant in code.co_consts if isinstance(constant, CodeType))
    return "@pytest_ar" in code.co_names or any(map(_rewritten_by_pytest, inner))


def _fingerprint(value: Any) -> Any:
    if isinstance(value, CodeType):
        starred = value.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)
        parameters = value.co_argcount, value.co_posonlyargcount, value.co_kwonlyargcount, starred
        names = value.co_names, value.co_varnames, value.co_cellvars, value.co_freevars
        return value.co_code, value.co_exceptiontable, parameters, names, tuple(map(_fingerprint, value.co_consts))
    return value if isinstance(value, frozenset) else repr(value)
