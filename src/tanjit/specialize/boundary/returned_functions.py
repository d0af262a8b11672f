"""Plans for the functions and bound methods that compiled code returns, and for objects that refer to themselves.

A closure comes back as the one that Python would have made: its own bytecode, with cells of the values that it saw.
"""

from __future__ import annotations
import __future__

import ast
import functools
from collections.abc import Iterator
from types import CellType, CodeType, FunctionType, MethodDescriptorType, MethodType
from typing import TYPE_CHECKING, Any

from tanjit.core.boundary import classes, results
from tanjit.core.boundary.interface import Built, Fixed, Plan
from tanjit.errors import CompileError, Line
from tanjit.frontend.source import find_source
from tanjit.ir.nodes import Definition
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.values import type_name
from tanjit.naming import module_name
from tanjit.specialize.values.held import Method
from tanjit.specialize.values.objects import Fields, Func, KnownFunction, Obj, Partial, Term, is_constant

if TYPE_CHECKING:
    from tanjit.specialize.boundary.outputs import Outputs


def refusal(x: Term) -> CompileError:
    cause = f"returning this `{type_name(x)}` can't be compiled"
    return CompileError(cause, "Return numbers, arrays and containers of them.")


def plan_callable(outputs: Outputs, x: Func | Partial) -> Plan:
    if isinstance(x, Partial):
        if x.stands_for is functools.partial:
            return Built(tuple(map(outputs.plan, (x.keywords.keys, x.keywords.values, x.function, *x.args))), _partial)
        if x.stands_for is MethodType and (isinstance(x.function, KnownFunction | Func) or _binds(x.function)):
            return Built(tuple(map(outputs.plan, (x.function, *x.args))), _bound)
        if isinstance(x.function, Method | MethodDescriptorType) and len(x.args) == 1:
            name = x.function.name if isinstance(x.function, Method) else x.function.__name__
            return Built((outputs.plan(x.args[0]), Fixed(name)), _method)
        raise refusal(x)
    found = {code: f.__globals__ for f in outputs.m.inputs.consulted for code in _candidates(f, x.definition)}
    if len(found) != 1 or type(x) is not Func:
        raise refusal(x)
    ((code, namespace),) = found.items()
    if (annotations := _annotations(code, namespace)) is None:
        raise refusal(x)
    cells = dict(zip(x.definition.captures, x.cells))
    given = (x.defaults.keys, x.defaults.values, tuple(cells[name] for name in code.co_freevars))
    return Built((Fixed(code), Fixed(namespace), Fixed(annotations), *map(outputs.plan, given)), _function)


def _binds(function: Term) -> bool:
    """Whether it is a constant that Python binds as it does a function, as Cython's are."""
    return is_constant(function) and hasattr(function, "__code__")


def _method(receiver: object, name: str) -> Any:
    return getattr(receiver, name, None)  # on a path that is not taken, the receiver is a stand-in


def _bound(function: Any, receiver: object) -> Any:
    return None if function is None or receiver is None else MethodType(function, receiver)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            yield inner
            yield from _nested(inner)


def _candidates(outer: object, definition: Definition) -> Iterator[CodeType]:
    """The code inside a function that the definition may have been lowered from."""
    line = definition.ir.block(1).branches[-1].line
    if not isinstance(outer, FunctionType) or not isinstance(line, Line) or classes.is_ours(module_name(outer)):
        return
    names = {parameter.name for parameter in definition.parameters}
    for code in _nested(outer.__code__) if outer.__code__.co_filename == line.file else ():
        last = max(at or 0 for *_, at in code.co_lines())
        is_alike = set(code.co_varnames[: len(names)]) == names and set(code.co_freevars) == set(definition.captures)
        if is_alike and code.co_name == definition.name and code.co_firstlineno <= line <= last:
            yield code


def _annotations(code: CodeType, namespace: dict[str, Any]) -> tuple[tuple[str, str], ...] | None:
    """None if Python would have evaluated some."""
    node = find_source(FunctionType(code, namespace, closure=tuple(CellType() for _ in code.co_freevars))).node
    found = [(x.arg, x.annotation) for x in ast.walk(node.args) if isinstance(x, ast.arg) and x.annotation]
    found += [("return", node.returns)] if isinstance(node, ast.FunctionDef) and node.returns else []
    if found and not code.co_flags & __future__.annotations.compiler_flag:
        return None
    return tuple((name, ast.unparse(annotation)) for name, annotation in found)


def _function(code: CodeType, namespace: Any, annotations: Any, names: Any, values: Any, cells: Any) -> Any:
    if any(cell is None for cell in cells):  # on a path that is not taken, a box is a stand-in
        return None
    defaults = dict(zip(names, values))
    positional = tuple(defaults.pop(name) for name in code.co_varnames[: code.co_argcount] if name in defaults)
    function = FunctionType(code, namespace, None, positional or None, cells or None)
    function.__kwdefaults__, function.__annotations__ = defaults or None, dict(annotations)
    return function


def _partial(names: tuple[str, ...], values: tuple[Any, ...], function: Any, /, *args: Any) -> Any:
    return None if function is None else functools.partial(function, *args, **dict(zip(names, values)))


def plan_object(outputs: Outputs, x: Obj) -> Plan:
    """One that is reached from its own contents is made empty first, and filled once those have been made."""
    plans, kind, contents = outputs.plans, x.stands_for, outputs.m.store[x]
    if x in plans:
        is_fillable = kind in (list, dict, CellType) or (isinstance(contents, Fields) and kind not in ORIGINALS)
        if not plans[x] and not is_fillable:
            raise refusal(x)
        plan = plans[x] = plans[x] or (
            Built((), CellType) if kind is CellType else Built((Fixed(kind),), classes.blank)
        )
        return plan
    plans[x] = None
    plan = outputs.contents(kind, contents)
    if empty := plans[x]:
        update = (
            outputs.plan(contents) if kind is CellType else outputs.contents(list if kind is list else dict, contents)
        )
        plan = Built((Fixed(0), empty, Built((empty, update), results.hand_back)), results.choose)
    plans[x] = plan
    return plan
