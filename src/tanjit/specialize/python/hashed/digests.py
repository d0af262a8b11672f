"""`hash(a.tobytes())`, which is how an array is commonly made the key of a cache.

The bytes can only be hashed. For any other use, Python makes them.
"""

from __future__ import annotations

import ctypes
import operator
import sys
from dataclasses import dataclass
from typing import Any, cast

import numpy as np

from tanjit.core import elementwise as ew
from tanjit.core.boundary.interface import Computed, Fixed
from tanjit.core.builder import Builder
from tanjit.core.nodes import ZERO, Value, const
from tanjit.core.types import INT, real_dtype
from tanjit.lib.conversions import index, scalar
from tanjit.lib.signatures import NDArray
from tanjit.lib.values import Array, Num, Number, number
from tanjit.specialize.arrays.forms import Keywords, makes
from tanjit.specialize.interpreter.constant_evaluation import Unknown
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.python.provisional import Provisional, origin_for
from tanjit.specialize.values.objects import DECLINED, Term

COMPILED = True
WORD = np.dtype(np.uint64)
_IS_SIPHASH = (sys.hash_info.algorithm, sys.hash_info.cutoff, sys.byteorder) == ("siphash13", 0, "little")
_INITIAL = np.frombuffer(b"somepseudorandomlygeneratedbytes", ">u8").tolist()


@dataclass(frozen=True, eq=False)
class Bytes(Provisional):
    elements: Array
    description = "`ndarray.tobytes`"

    def answer(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
        return DECLINED if fn is hash else super().answer(m, fn, args, keywords)


@makes(np.ndarray.tobytes)
def _tobytes(m: Machine, fn: Term, args: tuple[Term, ...], keywords: Keywords) -> Term:
    """Not under a derivative, which a result from the cache would silently lack."""
    if len(args) != 1 or keywords or not isinstance(args[0], Array) or m.derivatives:
        return DECLINED
    if not _IS_SIPHASH or not (origin := origin_for(m, Bytes)):
        return DECLINED
    return Bytes(bytes, origin, cast(Array, m.call(np.ndarray.flatten, args[0])))


def _as_unsigned(m: Machine, x: Array) -> Term:
    part = real_dtype(dtype := x.ref.dtype)
    parts = m.call(np.ndarray.view, x, part) if dtype.kind == "c" else x
    return m.call(np.ndarray.astype if dtype.kind == "b" else np.ndarray.view, parts, np.dtype(f"u{part.itemsize}"))


def _as_words(bits: NDArray) -> tuple[int, NDArray]:
    """The number of bytes in unsigned ints, and those as SipHash takes them: with zeros, and that number's low byte."""
    size = bits.nbytes
    words = np.zeros(size // 8 + 1, np.uint64)
    for k in range(len(bits)):
        start = k * bits.itemsize
        words[start // 8] |= np.uint64(bits[k]) << np.uint64(start % 8 * 8)
    words[-1] |= np.uint64(size % 256) << np.uint64(56)
    return size, words


def _secret(half: int) -> np.uint64:
    return np.uint64((ctypes.c_uint64 * 2).in_dll(ctypes.pythonapi, "_Py_HashSecret")[half])


def rotated(b: Builder, x: Value, by: int) -> Value:
    high, low = b.emit(ew.LEFT_SHIFT, x, const(by, WORD)), b.emit(ew.RIGHT_SHIFT, x, const(64 - by, WORD))
    return b.emit(ew.OR, high, low)


def _round(b: Builder, state: list[Value]) -> list[Value]:
    p, q, r, s = state
    for first, second in ((13, 16), (17, 21)):
        p, r = b.emit(ew.ADD, p, q), b.emit(ew.ADD, r, s)
        q, s = b.emit(ew.XOR, rotated(b, q, first), p), b.emit(ew.XOR, rotated(b, s, second), r)
        p, r = r, rotated(b, p, 32)
    return [p, q, r, s]


def digest(m: Machine, x: Bytes) -> Value:
    """SipHash-1-3 with this process's key, before -1 is replaced."""
    if not isinstance(known := m.known.learn(x.elements.ref), Unknown):
        return const(m.inputs.ask(hash, known.tobytes()))
    b, (size, words) = m.b, m.tuple_of(m.call(_as_words, _as_unsigned(m, x.elements)))
    keys = [scalar(b, cast(Num, m.inputs.load(Computed(Fixed(half), _secret), _secret(half)))) for half in (0, 1)]

    def step(i: Value, variables: dict[int, Any]) -> dict[int, Term]:
        word = scalar(b, cast(Num, m.call(operator.getitem, words, number(i, weak=True))))
        p, q, r, s = (scalar(b, variables[k]) for k in range(4))
        p, q, r, s = _round(b, [p, q, r, b.emit(ew.XOR, s, word)])
        return {k: Number(y, weak=False) for k, y in enumerate((b.emit(ew.XOR, p, word), q, r, s))}

    start = {k: Number(b.emit(ew.XOR, keys[k % 2], const(y, WORD)), weak=False) for k, y in enumerate(_INITIAL)}
    end = m.loop(index(b, m.call(len, words)), start, range(4), step)
    p, q, r, s = (scalar(b, end[k]) for k in range(4))
    p, q, r, s = _round(b, _round(b, _round(b, [p, q, b.emit(ew.XOR, r, const(0xFF, WORD)), s])))
    code = b.cast(b.emit(ew.XOR, b.emit(ew.XOR, p, q), b.emit(ew.XOR, r, s)), INT)
    return b.where(b.emit(ew.EQUAL, index(b, size), ZERO), ZERO, code)
