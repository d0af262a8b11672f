"""Core's operations as typed IR calls them: on any operands at all, so nothing here is trusted.

Typed IR has arrays where Core has tensors and refs. An operation that gives a tensor gives a new array, and one that
takes a tensor reads an array. `typecheck` and `agreeing` hold what both `evalir` and the compiler require.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import ops, special  # noqa: F401 - `special` adds rows to the table
from tanjit.core.faults import Fault
from tanjit.core.nodes import CoreError, Op, Value, need
from tanjit.core.routines import Routine
from tanjit.core.symbolic.affine import INT_MAX, INT_MIN, MAX_EXTENT, Affine
from tanjit.core.types import BOOL, COMPLEX, DTYPES, FLOAT, INT, Layout, List, Ref, Scalar, Tensor, Type
from tanjit.ir import types
from tanjit.ir.guards import follows_attributes
from tanjit.ir.nodes import IRError
from tanjit.ir.primitive import Primitive, register

T = TypeVar("T")
PYTHON = {BOOL: bool, INT: int, FLOAT: float, COMPLEX: complex}
ANY_LAYOUT = Layout(None, unit=False, dense=False)
MISFIT = "the arrays' shapes do not agree"
NOT_ASSUMED = "these arguments are not among those that this typed IR was made for"
_FEW = "the message does not fit the operands"
_MAX_RANK = 32

# One letter for each operand, and `*` for any number of the last: an `i`nt, a `b`ool, any `s`calar, an array that is
# a `r`ef, a scalar or an array that is `d`ata to read, a `l`ist, or `a`nything as it is.
_OPERANDS = {
    ops.IOTA: "i", ops.EXPAND: "di*", ops.SHIFT: "di*", ops.REDUCE: "d", ops.MATMUL: "dd", ops.DIM: "r",
    ops.ROTATE: "d", ops.VIEW: "ri*", ops.RESHAPE: "ri*", ops.PART: "r", ops.RESHAPABLE: "ri*",
    ops.CONTIGUOUS: "r", ops.OVERLAPS: "rr", ops.BLAS_READY: "r",
    ops.ALLOC: "i*", ops.NEW: "d", ops.PACK: "ss*", ops.UNDEFINED: "",
    ops.READ: "rd*", ops.READ_IF: "rbi*", ops.WRITE: "rdi*", ops.ACCUMULATE: "rdd*", ops.GEMM: "rdd",
    ops.LIST: "", ops.LENGTH: "l", ops.PUSH: "la*", ops.POP: "l", ops.GET: "li", ops.SET: "lia*", ops.CHECK: "ba*",
    ops.EXTERN: "a*", ops.EFFECT: "a*",
    **dict.fromkeys(ew.OVERFLOW_TESTS, "ii"),
}  # fmt: skip
_ROLES: dict[str, tuple[str, Callable[[Type], bool]]] = {
    "i": ("an int", lambda type: type == Scalar(INT)),
    "b": ("a bool", lambda type: type == Scalar(BOOL)),
    "s": ("a number", lambda type: isinstance(type, Scalar)),
    "r": ("an array", lambda type: isinstance(type, Ref)),
    "d": ("a number or an array of rank 1 or more", lambda x: isinstance(x, Scalar) or bool(getattr(x, "shape", ()))),
    "l": ("a list of `core.list`", lambda type: isinstance(type, List)),
    "a": ("anything", lambda type: True),
}


def _integers(x: Any, holes: bool = False) -> bool:
    return type(x) is tuple and all((holes and k is None) or (type(k) is int and k >= 0) for k in x)


_ATTRIBUTES: dict[str, Callable[[Any], bool]] = {
    "axes": functools.partial(_integers, holes=True),
    "order": _integers,
    "shape": _integers,
    "axis": lambda x: _integers((x,)),
    "places": lambda x: type(x) is int and abs(x) <= MAX_EXTENT,
    "by": lambda x: type(x) is str and x in ("add", "maximum", "minimum"),
    "dtype": lambda x: isinstance(x, np.dtype) and x in DTYPES,
    "type": lambda x: isinstance(x, Ref | List),
    "routine": lambda x: isinstance(x, Routine),
    "fault": lambda x: isinstance(x, Fault),
    **dict.fromkeys(("chained", "imaginary", "adjoint", "zeroed"), lambda x: type(x) is bool),
}


def public_type(type: Type) -> types.Type:
    if isinstance(type, List):
        return types.ListType(tuple(map(public_type, type.fields)))
    return types.ScalarType(type.dtype) if isinstance(type, Scalar) else types.ArrayType(type.dtype, type.shape)


def core_type(type: Any) -> Type:
    match type:
        case types.ListType(fields):
            return List(tuple(map(core_type, fields)))
        case types.ArrayType(dtype, shape) if dtype in DTYPES and _integers(shape, holes=True):
            need(all((n or 0) <= MAX_EXTENT for n in shape) and len(shape) <= _MAX_RANK, "the shape is too large")
            return Ref(dtype, shape, ANY_LAYOUT)
        case types.ScalarType(dtype) if dtype in DTYPES:
            return Scalar(dtype)
    raise CoreError(f"{type} is not a type of Core")


def attributes_of(keywords: dict[str, Any]) -> dict[str, Any]:
    attributes: dict[str, Any] = {name: core_type(x) if name == "type" else x for name, x in keywords.items()}
    if "error" in attributes:
        kind, args = attributes.pop("error"), attributes.pop("args", ())
        need(isinstance(kind, type) and issubclass(kind, BaseException), "`error` must be an exception class")
        need(type(args) is tuple, "`args` must be a tuple")
        attributes["fault"] = Fault(kind, args)
    for name, x in attributes.items():
        need(name in _ATTRIBUTES and _ATTRIBUTES[name](x), f"`{name}` can't be {x!r}")
    return attributes


def roles(op: Op, count: int) -> str:
    letters = _OPERANDS.get(op, "d*")
    if letters.endswith("*"):
        letters = letters[:-2] + letters[-2] * (count - len(letters) + 2)
    need(len(letters) == count, f"core.{op.name} can't take {count} operands")
    return letters


def typecheck(op: Op, given: tuple[Type, ...], attributes: dict[str, Any]) -> None:
    """Raise `CoreError` unless the types, the ranks and the attributes fit. Every array is given as a `Ref`."""
    if op is ops.CHECK and attributes.keys() == {"fault"}:
        _check_message(attributes["fault"], len(given) - 1)
        attributes = {"fault": None}
    _typecheck(op, given, tuple(attributes.items()))


def _check_message(fault: Fault, count: int) -> None:
    try:
        need(not any(isinstance(arg, str) and follows_attributes(arg) for arg in fault.args), "a message has a `.`")
        for arg in fault.args:
            need(not (type(arg) is tuple and len(arg) == 1 and type(arg[0]) is int) or 0 <= arg[0] < count, _FEW)
            if isinstance(arg, str):
                arg.format(*[0] * count)
    except (LookupError, TypeError, ValueError):
        raise CoreError(_FEW) from None


@functools.lru_cache(maxsize=4096)
def _typecheck(op: Op, given: tuple[Type, ...], named: tuple[tuple[str, Any], ...]) -> None:
    attributes, operands = dict(named), []
    for k, (role, type) in enumerate(zip(roles(op, len(given)), given)):
        need(_ROLES[role][1](type), f"operand {k + 1} of core.{op.name} must be {_ROLES[role][0]}")
        read = Tensor(type.dtype, type.shape) if role == "d" and isinstance(type, Ref) else type
        operands.append(Value(read, None, () if isinstance(type, List) else (Affine(1),) * len(type.shape)))
        operands[-1].form = Affine(1)
    need(len(given) <= 3 * _MAX_RANK or op in (ops.PACK, ops.PUSH, ops.SET, ops.CHECK), "there are too many axes")
    try:
        for rule in (op.infer, op.evaluate):
            if not isinstance(op, ew.Elementwise) or rule is op.infer:
                inspect.signature(rule).bind(*operands, **attributes)
    except TypeError as error:
        raise CoreError(f"core.{op.name} is called wrongly: {error}") from None
    need(_fits(op, operands, attributes), f"the operands and the attributes of core.{op.name} do not fit")
    if op not in (ops.PUSH, ops.SET):
        op.infer(*operands, **attributes)


def _fits(op: Op, operands: Sequence[Value], attributes: dict[str, Any]) -> bool:
    """What Core's own type rules take on trust."""
    if not operands:
        return op is not ops.LIST or isinstance(attributes["type"], List)
    first, rest = operands[0], operands[1:]
    axes = attributes.get("axes", ())
    kept = [axis for axis in axes if axis is not None]
    if attributes.get("by") and first.dtype.kind in ("b" if attributes["by"] == "add" else "c"):
        return False
    if op in (ops.MATMUL, ops.GEMM):
        return all(x.rank == 2 and x.dtype == first.dtype and x.dtype.char in "fdFD" for x in operands)
    if op in (ops.PUSH, ops.SET):
        record = rest[op is ops.SET :]
        return len(record) == len(first.fields) and all(map(_is_like, record, first.fields))
    match op:
        case ops.EXPAND:
            return len(set(kept)) == len(kept) and max(kept, default=-1) < len(rest) <= _MAX_RANK
        case ops.REDUCE:
            return list(axes) == sorted(set(kept)) and max(kept, default=-1) < first.rank
        case ops.VIEW:
            return max(kept, default=-1) < len(rest) - 2 * len(axes) <= _MAX_RANK
        case ops.RESHAPE | ops.RESHAPABLE | ops.ALLOC:
            return len(rest) < _MAX_RANK
        case ops.DIM:
            return bool(attributes["axis"] < first.rank)
        case ops.BLAS_READY:
            return first.rank == 2
        case ops.READ_IF:
            return len(rest) == first.rank + 1
        case ops.PACK:
            return sorted(attributes["order"]) == list(range(len(attributes["shape"])))
    return True


def _is_like(x: Value, field: Type) -> bool:
    if isinstance(x.type, Ref) and isinstance(field, Ref):
        return x.dtype == field.dtype and x.rank == len(field.shape)
    return x.type == field


def agreeing(
    op: Op, operands: Sequence[T], shapes: Sequence[Sequence[T]], attributes: dict[str, Any], one: T
) -> list[tuple[T, T]]:
    """The pairs of extents that must be equal."""
    if op is ops.EXPAND:
        return [(n, one if axis is None else operands[1 + axis]) for n, axis in zip(shapes[0], attributes["axes"])]
    if op in (ops.MATMUL, ops.GEMM):
        (m, k), (j, n) = shapes[-2:]
        return [(k, j), *(zip(shapes[0], (m, n)) if op is ops.GEMM else ())]
    if op is ops.READ or (op in ops.STORES and len(operands) > 2):
        shapes = shapes[1:]
    elif not isinstance(op, ew.Elementwise) and op not in ops.STORES:
        return []
    full = [shape for shape in shapes if shape]
    return [pair for shape in full[1:] for pair in zip(full[0], shape)]


class Records(list[tuple[Any, ...]]):
    """What `core.list` makes. Only Core's operations look inside it."""

    def __init__(self, type: List) -> None:
        self.type = type

    def __bool__(self) -> bool:
        return True

    def __eq__(self, other: object) -> bool:
        return self is other

    def __ne__(self, other: object) -> bool:
        return self is not other


def _as_operand(x: Any) -> tuple[Any, Type]:
    kind = type(x)
    if kind is int and not INT_MIN <= x <= INT_MAX:
        raise OverflowError("an int does not fit in 64 bits")
    if kind in (bool, int, float, complex):
        x = np.asarray(x)[()]
    if isinstance(x, Records):
        return x, x.type
    if isinstance(x, ops.Outside):
        raise IndexError(ops.OUTSIDE)
    need(
        (isinstance(x, np.generic) or kind in (np.ndarray, np.memmap)) and x.dtype in DTYPES,
        f"an operation of Core can't take a `{kind.__name__}`",
    )
    return x, Scalar(x.dtype) if isinstance(x, np.generic) else Ref(x.dtype, (None,) * x.ndim, ANY_LAYOUT)


def _evaluate(op: Op, /, *given: Any, **keywords: Any) -> Any:
    if given and isinstance(given[0], ops.Outside):
        if op in ops.VIEWS:
            return given[0]
        if op is ops.READ_IF and len(given) > 1 and not given[1]:
            return given[0].dtype.type(0)
    try:
        pairs, attributes = [_as_operand(x) for x in given], attributes_of(keywords)
        typecheck(op, tuple(type for _, type in pairs), attributes)
    except CoreError as error:
        raise IRError(str(error)) from None
    operands = [x for x, _ in pairs]
    if any(m != n for m, n in agreeing(op, operands, [getattr(x, "shape", ()) for x in operands], attributes, 1)):
        raise ValueError(MISFIT)
    with np.errstate(all="ignore"):
        result = _perform(op, operands, attributes)
    if isinstance(result, np.ndarray) and (isinstance(op, ew.Elementwise) or op in _GIVE_TENSORS):
        return np.array(result, order="C")[()]
    return result


_GIVE_TENSORS = (ops.EXPAND, ops.ROTATE, ops.REDUCE, ops.MATMUL, ops.READ)


def _perform(op: Op, operands: list[Any], attributes: dict[str, Any]) -> Any:
    first = operands[0] if operands else None
    if op in (ops.LIST, ops.UNDEFINED) and isinstance(attributes["type"], List):
        return Records(attributes["type"])
    if op in (ops.GET, ops.SET) and not 0 <= operands[1] < len(operands[0]):
        raise IndexError("list index out of range")
    if op in (ops.PUSH, ops.SET):
        start = 1 + (op is ops.SET)
        for k, field in enumerate(operands[0].type.fields, start):
            if isinstance(field, Ref):
                if not public_type(field).admits(operands[k]):
                    raise ValueError(MISFIT)
                # What comes out of a list may be written to.
                operands[k] = operands[k] if operands[k].flags.writeable else operands[k].copy()
    if op in (ops.RESHAPE, ops.RESHAPABLE) and min(operands[1:], default=0) < 0:
        return ops.Outside(operands[0].dtype) if op is ops.RESHAPE else np.False_
    if op is ops.SHIFT and first is not None:
        room = zip(operands[1:], first.shape, operands[1 + first.ndim :])
        if not all(0 <= offset <= int(extent) - n for offset, n, extent in room):
            raise IndexError(ops.OUTSIDE)
    if op in ops.STORES and first is not None:
        if not first.flags.writeable:
            raise ValueError("assignment destination is read-only")
        operands[1:] = [x.copy() for x in operands[1:]]
        if op is ops.WRITE and len(operands) == 2 and 0 in first.strides:
            operands += list(np.indices(first.shape))  # where elements repeat, the last one wins
    return op.evaluate(*operands, **attributes)


def _assume(condition: Any, /) -> None:
    if not condition:
        raise IRError(NOT_ASSUMED)


PRIMITIVES = {
    op: register(Primitive(op.name, functools.partial(_evaluate, op)))
    for op in (*ew.TABLE.values(), *ops.TABLE.values())
    if isinstance(op, ew.Elementwise) or op in _OPERANDS
}
ASSUME = register(Primitive("assume", _assume))
SCHEDULE = register(Primitive("schedule", lambda **marks: None))
"""A note on the loop that it stands in. Compiling the IR again drops it, and works the schedule out anew."""
