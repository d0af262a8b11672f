"""Look at a function on its way through the compiler."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any

from tanjit.api.compiled import Call, Compiled, optimized
from tanjit.api.compiler_stack import with_large_stack
from tanjit.api.targets.cpu import translated
from tanjit.api.transforms import options_of
from tanjit.backends.cpu.engine import LOCK, engine
from tanjit.core.typed_ir.export import to_ir
from tanjit.errors import CompileError, Line
from tanjit.frontend.lower import lower
from tanjit.ir import IR, intrinsics
from tanjit.ir.function import Closure, IRFunction
from tanjit.specialize.staged import Gradient


def _innermost(f: Any) -> Any:
    while isinstance(f, Compiled | Gradient):
        f = f._target if isinstance(f, Compiled) else f.function
    return f


def code_ir(f: Callable[..., Any]) -> IR:
    """The untyped IR of `f`, as a copy that is yours to edit. %1 is the function itself."""
    match f:
        case Compiled() if not isinstance(f._target, Gradient):
            return code_ir(f._target)
        case MethodType():
            return code_ir(f.__func__)
        case IRFunction() | Closure():
            return f.definition.ir.copy()
        case FunctionType():
            ir = lower(f).definition.ir.copy()
        case Compiled():
            raise TypeError("a derivative has no untyped IR, since it is made after types are known: use code_typed")
        case _:
            raise TypeError(f"a {type(f).__name__} has no IR: pass a Python function")
    for _, statement in ir:
        if statement.expr.fn is intrinsics.unsupported:
            cause, remedy = statement.expr.args
            raise CompileError(cause, remedy, (statement.line,) if isinstance(statement.line, Line) else ())
    return ir


def call_of(f: Callable[..., Any], args: tuple[Any, ...], keywords: dict[str, Any]) -> Call:
    """The call that would compile `f`, which need not be under `jit`."""
    if isinstance(f, MethodType) and isinstance(f.__func__, Compiled):
        return Call(f.__func__, (f.__self__, *args), keywords)
    return Call(f if isinstance(f, Compiled) else Compiled(f, f, options_of(f)), args, keywords)


def call_on(backend: str, f: Callable[..., Any], args: tuple[Any, ...]) -> Call:
    """The call that would compile `f` for a back end, which need not be its own."""
    call = call_of(f, args, {})
    if call.options.backend == backend:
        return call
    return Call(Compiled(call.function, call.function, replace(call.options, backend=backend)), call.args, {})


@with_large_stack
def _typed_ir(f: Callable[..., Any], args: tuple[Any, ...], until: str | None) -> IR:
    with LOCK:
        specialized = call_of(f, args, {}).specialize()
        return to_ir(optimized(specialized, until), specialized.interface, not isinstance(_innermost(f), IRFunction))


def code_typed(f: Callable[..., Any], /, *args: Any) -> IR:
    """The IR of `f` for these arguments' types, with calls inlined and derivatives expanded."""
    return _typed_ir(f, args, "typed")


def code_optimized(f: Callable[..., Any], /, *args: Any) -> IR:
    """The typed IR after fusion: loop nests of scalar code, with their schedules."""
    return _typed_ir(f, args, None)


@with_large_stack
def code_llvm(f: Callable[..., Any], /, *args: Any, optimized: bool = True) -> str:
    """The LLVM module, after LLVM's own passes or before them."""
    with LOCK:
        text = translated(call_on("cpu", f, args).specialize()).text
        return str(engine().optimized(text)) if optimized else text


@with_large_stack
def code_native(f: Callable[..., Any], /, *args: Any) -> str:
    """The assembly for this machine."""
    with LOCK:
        text = translated(call_on("cpu", f, args).specialize()).text
        return str(engine().machine.emit_assembly(engine().optimized(text)))
