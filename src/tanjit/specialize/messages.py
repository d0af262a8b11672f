"""Exceptions and their messages. Run-time numbers in a message are formatted only if it is raised."""

from __future__ import annotations

import dataclasses
import operator
import re
import string
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from tanjit.core.faults import Fault, literal
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.lib.values import Array, Number, Throw, type_name, type_of, value_of
from tanjit.specialize.classes import require_inherited
from tanjit.specialize.machine import Machine
from tanjit.specialize.objects import Caught, Raised, Text, Union, is_constant
from tanjit.specialize.registry import handles

_PERCENT = re.compile(r"%(?P<spec>[-+ 0#]*\d*(?:\.\d+)?)(?P<kind>[difeEgGsr%])")


def _shifted(template: str, by: int) -> str:
    """The template with its fields renumbered."""
    return "".join(
        literal(text)
        + ("" if field is None else f"{{{int(field) + by}{f'!{conversion}' if conversion else ''}:{spec}}}")
        for text, field, spec, conversion in string.Formatter().parse(template)
    )


def _for_each_option(m: Machine, parts: tuple[Any, ...], k: int, union: Union, use: Callable[..., Any]) -> Any:
    """`use(parts)`, in a branch for each thing that part `k` may be."""
    return m.split(union, lambda option: use((*parts[:k], option, *parts[k + 1 :])))


@handles(intrinsics.join_text)
def _join(m: Machine, *parts: Any) -> Any:
    template, numbers = "", ()
    for k, part in enumerate(parts):
        if isinstance(part, Union):
            return _for_each_option(m, parts, k, part, lambda parts: _join(m, *parts))
        if not isinstance(part, str | Text):
            raise Throw(TypeError(f"expected a string, and got a {type_name(part)}"))
        template += _shifted(part.template, len(numbers)) if isinstance(part, Text) else literal(part)
        numbers += part.numbers if isinstance(part, Text) else ()
    return Text(template, numbers) if numbers else template.format()


@handles(intrinsics.formatted)
def _formatted(m: Machine, x: Any, conversion: str = "", spec: Any = "") -> Any:
    if is_constant(x) and is_constant(spec):
        return NotImplemented
    if isinstance(x, Array) and not x.ref.rank:
        x = Number(m.b.read(x.ref), weak=False)
    if isinstance(x, Raised | Caught) and not spec and conversion != "r":
        args = arguments_of(x)
        return m.call(intrinsics.formatted, args[0] if len(args) == 1 else args or "", "", "")
    if isinstance(x, Array):
        x = m.call(np.copy, x)
    if isinstance(x, Number | Array) and isinstance(spec, str) and not set(spec) & set("{}"):
        return Text(f"{{0{f'!{conversion}' if conversion else ''}:{spec}}}", (x,))
    if isinstance(x, Text) and not spec and conversion in ("", "s"):
        return x
    if type_of(x) in (tuple, list) and not spec:
        items = [part for item in m.call(tuple, x) for part in (", ", m.call(intrinsics.formatted, item, "r", ""))][1:]
        return _join(m, "(", *items, ",)" if len(x) == 1 else ")") if type(x) is tuple else _join(m, "[", *items, "]")
    raise CompileError(f"putting a `{type_name(x)}` into a string can't be compiled", "Put numbers from it there.")


def arguments_of(error: Raised | Caught) -> tuple[Any, ...]:
    require_inherited(error.stands_for, "__init__", "__str__")
    if isinstance(error, Raised):
        return error.args
    return tuple(
        (Text(arg, error.details) if error.details else arg.format())
        if isinstance(arg, str)
        else error.details[arg[0]]
        if isinstance(arg, tuple)
        else arg
        for arg in error.fault.args
    )


@handles(repr)
def _repr(m: Machine, x: Any, /) -> Any:
    return _formatted(m, x, "r")


@handles(str.join)
def _join_with(m: Machine, separator: Any, parts: Any, /) -> Any:
    return _join(m, *[piece for part in m.call(tuple, parts) for piece in (separator, part)][1:])


@handles(str, format)
def _str(m: Machine, x: Any = "", spec: Any = "", /) -> Any:
    return NotImplemented if is_constant(x) else _formatted(m, x, "", spec)


@handles(str.format)
def _format(m: Machine, template: Any, /, *args: Any, **keywords: Any) -> Any:
    if is_constant((template, args, tuple(keywords.values()))):
        return NotImplemented
    parts, named, automatic = [], keywords | {str(k): x for k, x in enumerate(args)}, iter(range(len(template)))
    for text, field, spec, conversion in string.Formatter().parse(template):
        parts.append(text)
        if field is not None:
            if (name := field or str(next(automatic))) not in named:
                raise CompileError(f"the field `{{{field}}}` can't be compiled", "Use an f-string.")
            parts.append(m.call(intrinsics.formatted, named[name], conversion or "", spec))
    return _join(m, *parts)


def _as_format(spec: str, kind: str) -> str:
    """What `format` takes for one field of a `%` template."""
    size = spec.lstrip("-+ 0#")
    flags = spec[: len(spec) - len(size)]
    if kind in "sr":
        return size and ("<" if "-" in flags else ">") + size
    sign = "+" if "+" in flags else " " * (" " in flags)
    padding = "0" * ("0" in flags and "-" not in flags)
    return "<" * ("-" in flags) + sign + "#" * ("#" in flags) + padding + size + kind.replace("i", "d")


@handles(operator.mod)
def _percent(m: Machine, template: Any, values: Any, /) -> Any:
    if not isinstance(template, str) or is_constant(values):
        return NotImplemented
    args = list(values) if isinstance(values, tuple) else [values]
    pieces = _PERCENT.split(template)
    if any("%" in text for text in pieces[::3]) or len(args) != sum(kind != "%" for kind in pieces[2::3]):
        raise CompileError("this use of `%` on a string can't be compiled", "Use an f-string.")
    parts = [pieces[0]]
    for spec, kind, text in zip(pieces[1::3], pieces[2::3], pieces[3::3]):
        if kind != "%":
            x = m.call(int, args.pop(0)) if kind in "di" else args.pop(0)
            parts.append(m.call(intrinsics.formatted, x, kind if kind in "sr" else "", _as_format(spec, kind)))
        parts.append("%" + text if kind == "%" else text)
    return _join(m, *parts)


@handles(intrinsics.throw)
def _throw(m: Machine, error: Any) -> Any:
    if isinstance(error, type) and issubclass(error, BaseException):
        error = Raised(error, ())
    if isinstance(error, Caught):
        m.b.position = error.position
        m.fail(dataclasses.replace(error.fault, recover=None), *(value_of(m.b, x) for x in error.details))
    if not isinstance(error, Raised):
        raise Throw(
            error if isinstance(error, BaseException) else TypeError("exceptions must derive from BaseException")
        )
    args: list[Any] = []
    numbers: list[Any] = []
    for k, arg in enumerate(error.args):
        if isinstance(arg, Number):
            args.append((len(numbers),))
            numbers.append(arg)
        elif is_constant(arg) and not isinstance(arg, tuple):
            args.append(literal(arg) if isinstance(arg, str) else arg)
        else:
            text = arg if isinstance(arg, Union) else m.call(str, arg)
            if isinstance(text, Union):
                return _for_each_option(m, error.args, k, text, lambda args: _throw(m, Raised(error.stands_for, args)))
            args.append(_shifted(text.template, len(numbers)) if isinstance(text, Text) else literal(text))
            numbers += text.numbers if isinstance(text, Text) else ()
    m.fail(Fault(error.stands_for, tuple(args)), *(value_of(m.b, x) for x in numbers))


@handles(intrinsics.unsupported)
def _unsupported(m: Machine, cause: str, remedy: str) -> NoReturn:
    raise CompileError(cause, remedy)
