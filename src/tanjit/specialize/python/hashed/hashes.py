"""Python's hashes of numbers and tuples, computed at run time, and the test of whether two keys are equal.

The hash of a string differs from one process to the next. Unless the program can tell, such a constant gets a hash of
our own, so that its version can be kept on disk.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
import operator
import os
import sys
import zlib
from collections.abc import Callable
from typing import Any, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core import special
from tanjit.core.builder import Builder
from tanjit.core.nodes import FALSE, TRUE, ZERO, Op, Value, const
from tanjit.core.types import FLOAT, INT
from tanjit.errors import CompileError
from tanjit.lib.conversions import scalar
from tanjit.lib.python.collections import LongTuple, in_any_order
from tanjit.lib.python.hashed import primitives
from tanjit.lib.python.hashed.sets import FrozenSet
from tanjit.lib.values import Mixed, Num, Number, Throw, is_number, is_subclassed_number, number, type_name, type_of
from tanjit.specialize.fallback.dependences import refuse_hash_if_active
from tanjit.specialize.fallback.state import file_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.iterables import iteration
from tanjit.specialize.python import classes, prelude
from tanjit.specialize.python.hashed.digests import WORD, Bytes, digest, rotated
from tanjit.specialize.python.predicates import truth
from tanjit.specialize.python.provisional import Provisional
from tanjit.specialize.python.special_methods import defines
from tanjit.specialize.registry import handles
from tanjit.specialize.values.joins import by_tag
from tanjit.specialize.values.objects import DECLINED, KnownFunction, Obj, Term, Union, is_constant, leaves

_TABLES = os.path.dirname(primitives.__file__)
_BITS, _MODULUS = 61, sys.hash_info.modulus
_PRIMES = 11400714785074694791, 14029467366897019727, 2870177450012600261
"""Those of xxHash, by which a tuple's items are mixed."""
_NAN_KEY = "NaN as a key can't be compiled, since Python compares it by identity"


def _word(b: Builder, op: Op, *operands: Value | int) -> Value:
    return b.emit(op, *(const(x, WORD) if isinstance(x, int) else x for x in operands))


def _finished(b: Builder, word: Value, instead: int = -2) -> Value:
    code = b.cast(word, INT)
    return b.where(b.emit(ew.EQUAL, code, const(-1)), const(instead), code)


def _signed(b: Builder, magnitude: Value, is_negative: Value) -> Value:
    return _finished(b, b.where(is_negative, _word(b, ew.SUBTRACT, 0, magnitude), magnitude))


def _of_number(b: Builder, x: Value) -> Value:
    """The number modulo a prime, so that equal numbers of any two types agree."""
    word = functools.partial(_word, b)
    if x.dtype.kind == "c":
        real, imaginary = (b.cast(_of_number(b, b.emit(part, x)), WORD) for part in (ew.REAL_PART, ew.IMAG_PART))
        return _finished(b, word(ew.ADD, real, word(ew.MULTIPLY, imaginary, sys.hash_info.imag)))
    if x.dtype.kind != "f":
        is_negative, bits = b.emit(ew.LESS, x, const(0, x.dtype)) if x.dtype.kind == "i" else FALSE, b.cast(x, WORD)
        size = b.where(is_negative, word(ew.SUBTRACT, 0, bits), bits)
        folded = word(ew.ADD, word(ew.AND, size, _MODULUS), word(ew.RIGHT_SHIFT, size, _BITS))
        return _signed(b, word(ew.MINIMUM, folded, word(ew.SUBTRACT, folded, _MODULUS)), is_negative)
    x = b.emit(ew.DETACH, b.cast(x, FLOAT))
    b.check(b.emit(ew.EQUAL, x, x), CompileError, _NAN_KEY)
    bits = b.emit(special.TO_BITS, x)
    exponent = word(ew.AND, word(ew.RIGHT_SHIFT, bits, 52), 0x7FF)
    mantissa = word(ew.OR, word(ew.AND, bits, 2**52 - 1), word(ew.LEFT_SHIFT, word(ew.MINIMUM, exponent, 1), 52))
    turn = word(ew.REMAINDER, word(ew.ADD, word(ew.MAXIMUM, exponent, 1), -1075 % _BITS), _BITS)
    low = word(ew.AND, word(ew.LEFT_SHIFT, mantissa, turn), _MODULUS)
    turned = word(ew.OR, low, word(ew.RIGHT_SHIFT, mantissa, word(ew.SUBTRACT, _BITS, turn)))
    size = b.where(word(ew.EQUAL, exponent, 0x7FF), const(sys.hash_info.inf, WORD), turned)
    return _signed(b, size, b.emit(ew.LESS, x, const(0, FLOAT)))


def _mixed_in(b: Builder, state: Value, code: Value) -> Value:
    word = functools.partial(_word, b)
    state = word(ew.ADD, state, word(ew.MULTIPLY, b.cast(code, WORD), _PRIMES[1]))
    return word(ew.MULTIPLY, rotated(b, state, 31), _PRIMES[0])


def _of_tuple(b: Builder, state: Value, length: Value) -> Value:
    salt = _word(b, ew.XOR, b.cast(length, WORD), _PRIMES[2] ^ 3527539)
    return _finished(b, _word(b, ew.ADD, state, salt), 1546275796)


def _folded(m: Machine, x: Term, first: int, combine: Callable[[Builder, Value, Value], Value]) -> tuple[Value, Value]:
    """`combine` the hashes of the items of a list, and give its length too."""
    items = iteration.as_items(m, iteration.consume(m, x))

    def step(i: Value, variables: dict[int, Any]) -> dict[int, Term]:
        return {0: Number(combine(m.b, scalar(m.b, variables[0]), code_of(m, items.get(i))), weak=False)}

    return scalar(m.b, m.loop(items.length, {0: np.uint64(first)}, [0], step)[0]), items.length


def _of_frozen_set(m: Machine, members: Term) -> Value:
    """The members' hashes are scattered, and then combined in a way that ignores their order."""
    word = functools.partial(_word, m.b)

    def combine(b: Builder, total: Value, code: Value) -> Value:
        code = b.cast(code, WORD)
        scattered = word(ew.XOR, word(ew.XOR, code, 89869747), word(ew.LEFT_SHIFT, code, 16))
        return word(ew.XOR, total, word(ew.MULTIPLY, scattered, 3644798167))

    total, size = _folded(m, members, 0, combine)
    total = word(ew.XOR, total, word(ew.MULTIPLY, word(ew.ADD, m.b.cast(size, WORD), 1), 1927868237))
    total = word(ew.XOR, total, word(ew.XOR, word(ew.RIGHT_SHIFT, total, 11), word(ew.RIGHT_SHIFT, total, 25)))
    return _finished(m.b, word(ew.ADD, word(ew.MULTIPLY, total, 69069), 907133923), 590923713)


def _of_constant(m: Machine, x: Any) -> int:
    if is_number(x) or is_subclassed_number(x):
        if x != x:
            raise CompileError(_NAN_KEY, "Test for it first.")
        return hash(x)
    if m.origins.shows_hashes:
        return int(m.inputs.ask(hash, x))
    m.origins.has_own_hashes = True
    name = x if isinstance(x, str | bytes) else x.name if isinstance(x, enum.Enum) else getattr(x, "__name__", "")
    return zlib.crc32(ascii(str.__str__(name) if isinstance(name, str) else name).encode())


def require_hashable(x: Term) -> None:
    for part in x if isinstance(x, tuple) else ():
        require_hashable(part)
    if isinstance(x, Provisional):
        x.refusal("looking up")
    kind = type_of(x)
    if kind not in (LongTuple, FrozenSet) and kind.__hash__ is None:
        raise Throw(TypeError(f"unhashable type: '{type_name(x)}'"))


def code_of(m: Machine, x: Term) -> Value:
    b = m.b
    if isinstance(x, Union) and all(isinstance(option, str) for option in x.options):
        return by_tag(b, x.tag, [_of_constant(m, option) for option in x.options])
    if m.varies(x):
        return scalar(b, cast(Num, m.split(x, lambda option: number(code_of(m, option), weak=True))))
    if isinstance(x, Number):
        return _of_number(b, x.value)
    if isinstance(x, Bytes):
        return _finished(b, digest(m, x))
    if isinstance(x, tuple) and not defines(x, "hash"):
        state: Value = const(_PRIMES[2], WORD)
        for item in x:
            state = _mixed_in(b, state, code_of(m, item))
        return _of_tuple(b, state, const(len(x)))
    require_hashable(x)
    kind = type_of(x)
    if kind is LongTuple:
        return _of_tuple(b, *_folded(m, m.call(getattr, x, "_items"), _PRIMES[2], _mixed_in))
    if kind in (FrozenSet, frozenset):
        return _of_frozen_set(m, m.call(list, m.call(in_any_order, x)))
    if is_constant(x) and not isinstance(x, tuple):
        return const(_of_constant(m, x))
    if dataclasses.is_dataclass(kind) and classes.is_generated(kind, "__hash__"):
        return code_of(m, tuple(m.call(getattr, x, name) for name in classes.hashed_fields(kind)))
    if defines(x, "hash"):
        code = m.call(m.call(getattr, x, "__hash__"))
        return _finished(b, scalar(b, cast(Num, m.split(code, functools.partial(_in_a_word, m)))))
    names = [x, *m.store.private.others_of(x)] if isinstance(x, Obj) else [x]
    if any(isinstance(y, KnownFunction | Obj) and y.source for y in names) and not m.origins.shows_hashes:
        m.origins.has_own_hashes = True
        return ZERO  # it goes by its identity, and the program knows of only so many
    raise CompileError(
        f"a `{type_name(x)}` as a key can't be compiled", "Use numbers, literal strings, or tuples of them."
    )


def _in_a_word(m: Machine, code: Term) -> Term:
    return m.call(operator.index if isinstance(code, Number) else prelude.reduced_hash, code)


@handles(primitives.hash_of, passive=True)
def _hash_of(m: Machine, key: Term) -> Term:
    return number(code_of(m, key), weak=True)


@handles(hash, passive=True)
def _hash(m: Machine, x: Term, /) -> Term:
    if is_constant(x):
        return DECLINED
    _uses_pythons_hashes(m)
    if not any(file_of(call.definition).startswith(_TABLES) for call in m.stack):
        refuse_hash_if_active(m, [y.value for y in leaves(x) if isinstance(y, Number)])
    return _hash_of(m, x)


@handles(primitives.uses_pythons_hashes)
def _uses_pythons_hashes(m: Machine) -> None:
    m.origins.show_hashes()


def _options(x: Term) -> tuple[Term, ...]:
    return x.options if isinstance(x, Union) else (x,)


def are_equal(m: Machine, x: Term, y: Term) -> Value:
    b = m.b
    if all(is_constant(option) for z in (x, y) for option in _options(z)) and Union in (type(x), type(y)):
        places: dict[Any, int] = {}
        numbers = [[places.setdefault(option, len(places)) for option in _options(z)] for z in (x, y)]
        return b.emit(
            ew.EQUAL, *(by_tag(b, z.tag if isinstance(z, Union) else ZERO, n) for z, n in zip((x, y), numbers))
        )
    if m.varies(x) and not isinstance(x, Mixed):
        return truth(m, m.split(x, lambda option: number(are_equal(m, option, y), weak=True)))
    if m.varies(y) and not isinstance(y, Mixed):
        return are_equal(m, y, x)
    if type(x) is tuple and type(y) is tuple:
        tests = [are_equal(m, p, q) for p, q in zip(x, y)] if len(x) == len(y) else [FALSE]
        return functools.reduce(functools.partial(b.emit, ew.AND), tests, TRUE)
    if any(is_number(p) and isinstance(q, tuple | str | None) for p, q in ((x, y), (y, x))):
        return FALSE
    return truth(m, m.call(prelude.matches, x, y))


@handles(primitives.same_key, passive=True)
def _same_key(m: Machine, x: Term, y: Term) -> Term:
    return number(are_equal(m, x, y), weak=True)


@handles(primitives.first_probe)
def _first_probe(m: Machine, code: Num, mask: Num) -> Term:
    b = m.b
    slot = number(b.emit(ew.AND, scalar(b, code), scalar(b, mask)), weak=True)
    return slot, slot, number(b.cast(scalar(b, code), WORD))


@handles(primitives.next_probe)
def _next_probe(m: Machine, *state: Num) -> Term:
    b = m.b
    slot, start, bits, mask = (scalar(b, x) for x in state)
    end, fewer = b.add(start, const(primitives.RUN)), _word(b, ew.RIGHT_SHIFT, bits, 5)
    in_run = b.emit(ew.AND, b.emit(ew.LESS, slot, end), b.emit(ew.LESS_EQUAL, end, mask))
    jump = b.emit(ew.AND, b.add(b.add(b.multiply(start, const(5)), const(1)), b.cast(fewer, INT)), mask)
    slot, start = b.where(in_run, b.add(slot, const(1)), jump), b.where(in_run, start, jump)
    return number(slot, weak=True), number(start, weak=True), number(b.where(in_run, bits, fewer))
