"""Exceptions and their messages. Run-time numbers in a message are formatted only if it is raised."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
import operator
import re
import string
from collections.abc import Callable
from typing import Any, NoReturn, cast

import numpy as np

from tanjit.core.boundary.interface import Fixed, sources_in
from tanjit.core.faults import Fault, Payload, literal
from tanjit.core.nodes import Value
from tanjit.errors import CompileError
from tanjit.ir import intrinsics
from tanjit.lib.conversions import value_of
from tanjit.lib.python.collections import ORIGINALS
from tanjit.lib.values import PYTHON_TYPES, Array, Data, Num, Number, Throw, has_dtypes, number, type_name, type_of
from tanjit.specialize.boundary.outputs import Outputs
from tanjit.specialize.interpreter.folding import NotConstant, constant_value
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.classes import owner_of
from tanjit.specialize.python.object_model import exceptions
from tanjit.specialize.python.object_model.descriptors import is_hooked, special
from tanjit.specialize.python.provisional import Address, origin_for
from tanjit.specialize.registry import handles
from tanjit.specialize.values import joins
from tanjit.specialize.values.held import is_opaque
from tanjit.specialize.values.objects import (
    DECLINED,
    Caught,
    KnownFunction,
    Obj,
    Raised,
    Range,
    Term,
    Text,
    Union,
    is_constant,
    is_dict,
    is_list,
    leaves,
)

_FIELD_STEP = re.compile(r"\.([^.[]+)|\[([^]]+)]")
_NAMED = re.compile(r"%%|%\((\w+)\)")
_PERCENT = re.compile(r"%(?P<spec>[-+ 0#]*\d*(?:\.\d+)?)(?P<kind>[difeEgGsr%])")

_MOST_STRINGS = 256


def _field(position: int, conversion: str | None, spec: str | None) -> str:
    return f"{{{position}{f'!{conversion}' if conversion else ''}:{spec}}}"


def _shifted(template: str, by: int) -> str:
    """The template with its fields renumbered."""
    shifted, automatic = "", itertools.count()
    for text, field, spec, conversion in string.Formatter().parse(template):
        shifted += literal(text)
        if field is not None:
            shifted += _field(int(field or next(automatic)) + by, conversion, spec)
    return shifted


def _for_each_option(m: Machine, parts: tuple[Term, ...], k: int, union: Union, use: Callable[..., Any]) -> Term:
    """`use(parts)`, in a branch for each thing that part `k` may be."""
    return m.split(union, lambda option: use((*parts[:k], option, *parts[k + 1 :])))


@handles(intrinsics.join_text)
def _join(m: Machine, *parts: Term) -> Term:
    if any(map(is_opaque, parts)):  # Python has formatted an item
        return m.call(intrinsics.join_text, *parts)
    if math.prod(len(part.options) for part in parts if isinstance(part, Union)) > _MOST_STRINGS:
        cause = f"this string can come out in more than {_MOST_STRINGS} ways, which can't be compiled"
        raise CompileError(cause, "Print its parts one by one.")
    template, numbers = "", tuple[Data, ...]()
    for k, part in enumerate(parts):
        if isinstance(part, Union):
            return _for_each_option(m, parts, k, part, lambda parts: _join(m, *parts))
        if isinstance(part, Address):
            return part if all(type_of(x) is str for x in parts) else part.refusal("joining")
        if not isinstance(part, str | Text):
            raise Throw(TypeError(f"expected a string, and got a {type_name(part)}"))
        template += _shifted(part.template, len(numbers)) if isinstance(part, Text) else literal(part)
        numbers += part.numbers if isinstance(part, Text) else ()
    return Text(template, numbers) if numbers else template.format()


@handles(intrinsics.formatted)
def _formatted(m: Machine, x: Term, conversion: str = "", spec: Term = "") -> Term:
    if is_constant(x) and is_constant(spec):
        return DECLINED
    if isinstance(x, Obj | tuple) and (text := _by_its_class(m, x, conversion, spec)) is not DECLINED:
        return text
    if isinstance(x, KnownFunction) and not spec:
        m.inputs.is_now(x.source, x.function)
        return str(m.inputs.ask(repr, x.function))
    if isinstance(x, Range | Text) or is_list(x) or is_dict(x):
        with contextlib.suppress(NotConstant):
            if not any(isinstance(leaf, Number | Array) for leaf in leaves(x)):
                return intrinsics.formatted(constant_value(m, x), conversion, constant_value(m, spec))
    if m.fallback.profile.has_print_options and (isinstance(x, Array) or type_of(x) in (list, tuple, dict)):
        raise CompileError("an array is formatted by the print options in force", "Format its numbers one by one.")
    if isinstance(x, Array) and not x.ref.rank and conversion not in ("r", "a"):
        x = Number(m.b.read(x.ref), weak=False)
    if isinstance(x, Raised | Caught) and not spec:
        return _of_exception(m, x, conversion)
    if isinstance(x, Array):
        x = m.call(np.copy, x)
    if isinstance(x, Number | Array) and isinstance(spec, str) and not set(spec) & set("{}"):
        return Text(_field(0, conversion, spec), (x,))
    if isinstance(x, Text) and not spec and conversion in ("", "s"):
        return x
    if is_dict(x) and not spec:
        pairs = [m.tuple_of(pair) for pair in m.tuple_of(m.call(dict.items, x))]
        items = [part for key, y in pairs for part in (", ", m.call(repr, key), ": ", m.call(repr, y))][1:]
        return _join(m, "{", *items, "}")
    if type_of(x) in (tuple, list) and not spec:
        items = [part for item in m.tuple_of(x) for part in (", ", m.call(intrinsics.formatted, item, "r", ""))][1:]
        return _join(m, "(", *items, ",)" if len(x) == 1 else ")") if type(x) is tuple else _join(m, "[", *items, "]")
    if isinstance(x, Obj) and not spec and _shows_address(type_of(x)) and (origin := origin_for(m, Address)):
        return Address(str, origin)
    raise CompileError(f"putting a `{type_name(x)}` into a string can't be compiled", "Put numbers from it there.")


def _of_exception(m: Machine, error: Raised | Caught, conversion: str) -> Term:
    x = exceptions.initialised(m, error.stands_for, arguments_of(m, error))
    if (text := _by_its_class(m, x, conversion or "s", "")) is not DECLINED:
        return text
    args = m.tuple_of(m.call(getattr, x, "args"))
    if conversion == "r":
        shown = [part for arg in args for part in (", ", m.call(repr, arg))][1:]
        return _join(m, f"{x.stands_for.__name__}(", *shown, ")")
    if issubclass(x.stands_for, KeyError) and len(args) == 1:
        return m.call(repr, args[0])
    return m.call(intrinsics.formatted, args[0] if len(args) == 1 else args or "", "", "")


def _shows_address(kind: type) -> bool:
    return all(owner_of(kind, f"__{name}__") is object for name in ("format", "repr", "str")) and kind not in ORIGINALS


def _by_its_class(m: Machine, x: Term, conversion: str, spec: Term) -> Term:
    """What an instance's own `__format__`, `__str__` or `__repr__` gives."""
    if not conversion and is_hooked(type_of(x), "__format__"):
        return m.call(special(m, x, "__format__"), spec)
    for name in ("__repr__",) if conversion == "r" else ("__str__", "__repr__"):
        if is_hooked(type_of(x), name) and conversion != "a" and (conversion or not spec):
            return m.call(intrinsics.formatted, m.call(special(m, x, name)), "", spec)
    return DECLINED


def arguments_of(m: Machine, error: Raised | Caught) -> tuple[Term, ...]:
    """Those that it was made with."""
    if isinstance(error, Raised):
        return error.args
    operands = [value_of(m.b, x) for x in error.details]
    details = tuple(Array(x) if x.is_memory else number(x, weak=x.dtype in PYTHON_TYPES) for x in operands)

    def argument(arg: Any) -> Term:
        if isinstance(arg, Payload):
            return m.store.attach(arg.revive(operands))
        if isinstance(arg, str):
            has_fields = any(field is not None for _, field, _, _ in string.Formatter().parse(arg))
            return Text(arg, details) if has_fields else arg.format()
        return cast(Term, details[arg[0]] if isinstance(arg, tuple) else arg)

    return tuple(map(argument, error.fault.args))


@handles(repr)
def _repr(m: Machine, x: Term, /) -> Term:
    return _formatted(m, x, "r")


@handles(str.join)
def _join_with(m: Machine, separator: Term, parts: Term, /) -> Term:
    return _join(m, *[piece for part in m.tuple_of(parts) for piece in (separator, part)][1:])


@handles(str)
def _str(m: Machine, x: Term = "", /, *args: Term, **keywords: Term) -> Term:
    if is_constant(x) or args or keywords:
        return DECLINED
    return _formatted(m, x, "s" if isinstance(x, Obj | tuple) else "")


@handles(format)
def _format_one(m: Machine, x: Term, spec: Term = "", /) -> Term:
    return _formatted(m, x, "", spec)


@handles(str.format)
def _format(m: Machine, template: Term, /, *args: Term, **keywords: Term) -> Term:
    if is_constant((template, args, tuple(keywords.values()))):
        return DECLINED
    if not isinstance(template, str):
        raise CompileError("`format` on a string that holds run-time numbers can't be compiled", "Use an f-string.")
    parts: list[Term] = []
    named, automatic = keywords | {str(k): x for k, x in enumerate(args)}, iter(range(len(template)))
    for text, field, spec, conversion in string.Formatter().parse(template):
        parts.append(text)
        if field is not None:
            first, *steps = _FIELD_STEP.split(field)
            if (name := first or str(next(automatic))) not in named:
                raise Throw(IndexError("Replacement index out of range") if name.isdigit() else KeyError(name))
            x = named[name]
            for attribute, key in zip(steps[::3], steps[1::3]):
                index = int(key) if key and key.isdigit() else key
                x = m.call(getattr, x, attribute) if attribute else m.call(operator.getitem, x, index)
            if "{}" in (spec or ""):
                raise CompileError(f"the format `{spec}` can't be compiled", "Use an f-string.")
            filled = m.call(str.format, spec, *args, **keywords) if "{" in (spec or "") else spec
            parts.append(m.call(intrinsics.formatted, x, conversion or "", filled))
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
def _percent(m: Machine, template: Term, values: Term, /) -> Term:
    if not isinstance(template, str) or is_constant(values):
        return DECLINED
    args = list(values) if isinstance(values, tuple) else [values]
    if is_dict(values) and (names := [name for name in _NAMED.findall(template) if name]):
        args = [m.call(operator.getitem, values, name) for name in names]
        template = _NAMED.sub(lambda found: "%" if found[1] else "%%", template)
    pieces = _PERCENT.split(template)
    # `format` has no precision for an int.
    is_unknown = any("%" in text for text in pieces[::3]) or any(
        kind in "di" and "." in spec for spec, kind in zip(pieces[1::3], pieces[2::3])
    )
    if is_unknown or len(args) != sum(kind != "%" for kind in pieces[2::3]):
        raise CompileError("this use of `%` on a string can't be compiled", "Use an f-string.")
    parts: list[Term] = [pieces[0]]
    for spec, kind, text in zip(pieces[1::3], pieces[2::3], pieces[3::3]):
        if kind != "%":
            x = m.call(int, args.pop(0)) if kind in "di" else args.pop(0)
            parts.append(m.call(intrinsics.formatted, x, kind if kind in "sr" else "", _as_format(spec, kind)))
        parts.append("%" + text if kind == "%" else text)
    return _join(m, *parts)


@handles(intrinsics.throw)
def _throw(m: Machine, error: Term) -> Term:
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
    operands: list[Value] = []
    for k, arg in enumerate(error.args):
        if isinstance(arg, Union):
            return _for_each_option(m, error.args, k, arg, lambda args: _throw(m, Raised(error.stands_for, args)))
        if isinstance(arg, Text):
            args.append(_shifted(arg.template, len(operands)))
            for j, x in enumerate(arg.numbers):
                if has_dtypes(x) or isinstance(x, Union):
                    return m.split(x, functools.partial(_throw_with_number, m, error, k, j))
            operands += [value_of(m.b, x) for x in arg.numbers]
        elif isinstance(arg, Array) or (type(arg) is Number and arg.weak):
            args.append((len(operands),))
            operands.append(value_of(m.b, arg))
        elif is_constant(arg) and not isinstance(arg, tuple):
            args.append(literal(arg) if isinstance(arg, str) else arg)
        else:
            args.append(_payload(m, arg, operands))
    m.fail(Fault(error.stands_for, tuple(args)), *operands)


def _throw_with_number(m: Machine, error: Raised, k: int, j: int, option: Term) -> Term:
    text = cast(Text, error.args[k])
    text = Text(text.template, (*text.numbers[:j], cast(Num, option), *text.numbers[j + 1 :]))
    return _throw(m, Raised(error.stands_for, (*error.args[:k], text, *error.args[k + 1 :])))


def _payload(m: Machine, x: Term, operands: list[Value]) -> Payload:
    """Any value, as a copy. What carries it is added to `operands`."""
    b, start, x = m.b, len(operands), m.store.by_value(x)
    kind = joins.kind_of(x, b, None)
    operands += joins.flatten(b, kind, x)
    stand_ins = [b.value(b.root, value.type) for value in operands]
    plan = Outputs(m, stand_ins).plan(joins.rebuild(kind, iter(stand_ins[start:])))
    if not all(isinstance(source, Fixed) for source in sources_in(plan)):
        raise CompileError(f"an exception with this `{type_name(x)}` in it can't be compiled", "Put numbers in it.")
    return Payload(plan, lambda values: joins.rebuild(kind, iter(values[start:])))


@handles(intrinsics.unsupported)
def _unsupported(m: Machine, cause: str, remedy: str) -> NoReturn:
    raise CompileError(cause, remedy)
