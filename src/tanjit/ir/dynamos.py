"""Apply a user's IR-to-IR function to whatever function is called through it.

    %4 = helper(%2)      recurse      %4 = $dynamo(helper, %2)
    %5 = np.sin(%4)        =>         %5 = np.sin(%4)

A function is transformed once, at its first call. Its new code still gets the original function as %1.
"""

from __future__ import annotations

import functools
import operator
import weakref
from collections.abc import Callable
from dataclasses import replace
from types import FunctionType, MethodType
from typing import Any, NoReturn

from tanjit import hooks
from tanjit.ir import intrinsics
from tanjit.ir.evaluate import bind, call, run, signature_of
from tanjit.ir.function import Closure, IRFunction
from tanjit.ir.nodes import IR, Definition, Expr, Global, IRError, Var
from tanjit.ir.verifier import verify
from tanjit.ir.walks import body_of, rewrite_operands
from tanjit.naming import in_library, short_name


def this_dynamo(*args: Any, **keywords: Any) -> NoReturn:
    """Stands, in what a transform returns, for the dynamo that applies the transform."""
    raise IRError("what `recurse` gives can run only as the result of a dynamo's transform")


def is_transformable(fn: Any) -> bool:
    """Whether a dynamo would reach code by calling `fn`. Classes and the functions of libraries have none."""
    if isinstance(fn, Closure | IRFunction | Definition):
        return True
    if isinstance(fn, MethodType | functools.partial):
        return is_transformable(fn.__func__ if isinstance(fn, MethodType) else fn.func)
    code = fn if isinstance(fn, FunctionType) else type(fn).__call__
    return isinstance(code, FunctionType) and not in_library(code.__globals__.get("__name__"))


def recurse(ir: IR) -> IR:
    """A copy in which each call that may reach code goes through the dynamo whose transform returns it."""
    ir = ir.copy()
    for block in ir.blocks:
        for v, statement in block:
            expr = statement.expr
            if expr.fn is intrinsics.apply and len(expr.args) > 1 and _may_have_code(expr.args[0]):
                callee = block.insert(v, Expr(intrinsics.make_tuple, expr.args[:1]))
                args = block.insert(v, Expr(operator.add, (callee, block.insert(v, Expr(tuple, expr.args[1:2])))))
                block[v] = replace(statement, expr=replace(expr, args=(this_dynamo, args, *expr.args[2:])))
            elif _may_have_code(expr.fn):
                block[v] = replace(statement, expr=Expr(this_dynamo, (expr.fn, *expr.args), expr.keywords))
    return ir


def _may_have_code(operand: Any) -> bool:
    return isinstance(operand, Var | Global) or is_transformable(operand)


class Dynamo:
    """`d(f, *args, **keywords)` calls `f` with its IR transformed."""

    def __init__(self, transform: Callable[[IR], IR | None]) -> None:
        self.transform = transform
        self.__name__, self.__doc__ = short_name(transform, "dynamo"), transform.__doc__
        self._rewritten: weakref.WeakKeyDictionary[Definition, Definition | None] = weakref.WeakKeyDictionary()

    def __repr__(self) -> str:
        return f"<dynamo {self.__name__}>"

    def rewrite(self, definition: Definition) -> Definition:
        """The transformed code, or `definition` itself if the transform leaves it alone."""
        if definition not in self._rewritten:
            ir = self.transform(body_of(definition.ir))
            self._rewritten[definition] = None if ir is None else replace(definition, ir=self._adopt(ir, definition))
        return self._rewritten[definition] or definition

    def _adopt(self, ir: IR, original: Definition) -> IR:
        try:
            verify(ir)
            if len(ir.arguments) != len(original.ir.arguments):
                raise IRError(f"it takes {len(ir.arguments)} arguments, and must take {len(original.ir.arguments)}")
        except IRError as error:
            raise IRError(f"what `{self.__name__}` made of `{original.name}` is malformed: {error}") from None
        return rewrite_operands(ir, lambda x: self if x is this_dynamo else x)

    def __call__(self, fn: Any, /, *args: Any, **keywords: Any) -> Any:
        if not is_transformable(fn):
            return fn(*args, **keywords)
        match fn:
            case MethodType():
                return self(fn.__func__, fn.__self__, *args, **keywords)
            case functools.partial():
                return self(fn.func, *fn.args, *args, **(fn.keywords | keywords))
            case IRFunction():
                verify(fn.ir)
                return run(self.rewrite(fn.definition).ir, bind(fn.__signature__, args, keywords))
            case Definition():
                definition, signature = fn, signature_of(fn, {})
            case Closure():
                definition, signature = fn.definition, fn.__signature__
            case FunctionType():
                definition = hooks.lower(fn).definition
                positional = fn.__code__.co_varnames[: fn.__code__.co_argcount]
                defaults = dict(zip(positional[::-1], (fn.__defaults__ or ())[::-1])) | (fn.__kwdefaults__ or {})
                signature = signature_of(definition, defaults)
            case _:
                return self(type(fn).__call__, fn, *args, **keywords)
        rewritten = self.rewrite(definition)
        if rewritten is definition:
            return call(fn, args, keywords)
        as_given = isinstance(fn, Definition) and not keywords
        return run(rewritten.ir, [fn, *(args if as_given else bind(signature, args, keywords))])


def dynamo(transform: Callable[[IR], IR | None]) -> Dynamo:
    """`transform` gets a copy of a function's IR, and returns the IR to run, or `None` to leave it as it is."""
    return Dynamo(transform)
