"""Find the derivative of a float that is put together from the bits of another.

    %a = bitcast_convert %x                  %a = bitcast_convert %x
    %b = xor %a, SIGN               =>       %b = xor %a, SIGN
    %y = bitcast_convert %b                  %y = tanjit.same_fraction %b, %x

Each integer is followed bit by bit. A float that is made of one has a derivative in two cases:

- It has the fraction of `x`, plus a constant, so it is `x` times a signed power of two: `abs`, `copysign`, `frexp`.
- It has nothing of any fraction, so it is a step function: a sign, or a power of two.

Anything else is left as it is, and a derivative that reaches it is refused (`transforms/autodiff/activity.py`).
"""

from __future__ import annotations

import functools
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tanjit.core.types import DType
from tanjit.interop.importer.module import Block, Op, Tensor

SAME_FRACTION, STEP = "tanjit.same_fraction", "tanjit.step"
_MOVES = ("broadcast", "broadcast_in_dim", "reshape", "reverse", "slice", "transpose")


@dataclass(frozen=True)
class _Bits:
    """What holds for every element of an integer tensor. Each mask has a bit for each of the integer's."""

    moving: int
    """Those that may come from a float's fraction. A carry out of them is a step, and does not count."""
    zeros: int = 0
    ones: int = 0
    fraction_of: Tensor | None = None
    """The float whose fraction it has, plus a constant."""


def _all(dtype: DType) -> int:
    return (1 << 8 * dtype.itemsize) - 1


def _float_like(dtype: DType) -> DType:
    return np.dtype(f"f{max(dtype.itemsize, 2)}")


def _fraction(dtype: DType) -> int:
    return (1 << int(np.finfo(_float_like(dtype)).nmant)) - 1


def with_derivatives(main: Block) -> Block:
    return _Pass().block(main) if any(op.name == "stablehlo.bitcast_convert" for op in main.walk()) else main


class _Pass:
    def __init__(self) -> None:
        self.found: dict[Tensor, _Bits] = {}
        self.ops: list[Op] = []

    def __getitem__(self, x: Tensor) -> _Bits:
        return _Bits(0, zeros=0xFE) if x.dtype.kind == "b" else self.found.get(x) or _Bits(_all(x.dtype))

    def block(self, block: Block) -> Block:
        outer, self.ops = self.ops, []
        for op in block.ops:
            op.regions = tuple(map(self.block, op.regions))
            if len(op.results) == 1 and op.result.dtype.kind in "iu" and not op.regions:
                self._integer(op)
            elif op.name == "stablehlo.bitcast_convert" and _is_plain(op) and op.operands[0].dtype.kind in "iu":
                self._float(op)
            self.ops.append(op)
        ops, self.ops = self.ops, outer
        return replace(block, ops=tuple(ops))

    def _emit(self, like: Op, dtype: DType, *operands: Tensor, name: str = "", **attributes: Any) -> Tensor:
        """An op whose result has the shape of `like`'s. By default it is the same op."""
        op = Op(name or like.name, operands, attributes or like.attributes, (), like.line)
        op.results = (Tensor(dtype, like.result.shape, op),)
        self.ops.append(op)
        return op.result

    def _float(self, op: Op) -> None:
        bits = self[op.operands[0]]
        if bits.fraction_of:
            op.name, op.operands = SAME_FRACTION, (*op.operands, bits.fraction_of)
        elif not bits.moving & _fraction(op.result.dtype):
            op.operands = (self._emit(op, op.operands[0].dtype, *op.operands, name=STEP),)

    def _integer(self, op: Op) -> None:
        bits, every = self._bits(op), _all(op.result.dtype)
        moving = bits.moving & every & ~bits.zeros & ~bits.ones
        self.found[op.result] = replace(bits, moving=moving, zeros=bits.zeros & every, ones=bits.ones & every)
        if not moving and any(self[x].moving for x in op.operands):  # an exponent, say, which may go anywhere
            op.operands, op.name = (self._emit(op, op.result.dtype, *op.operands),), STEP

    def _bits(self, op: Op) -> _Bits:
        name, dtype = op.name.removeprefix("stablehlo."), op.result.dtype
        xs, fraction = [self[x] for x in op.operands], _fraction(dtype)
        match name, xs:
            case "constant", _:
                value = op["value"].reshape(-1)
                return _Bits(0, ~int(np.bitwise_or.reduce(value)), int(np.bitwise_and.reduce(value)))
            case "bitcast_convert", [a] if _is_plain(op):
                return _Bits(fraction, fraction_of=op.operands[0]) if op.operands[0].dtype.kind == "f" else a
            case "convert", [a] if op.operands[0].dtype.kind in "biu":
                source = op.operands[0].dtype
                return a if source.itemsize == dtype.itemsize else _extended(a, source)
            case _, [a] if name in _MOVES:
                moved = a.fraction_of and self._emit(op, a.fraction_of.dtype, a.fraction_of)
                return replace(a, fraction_of=moved)
            case "not", [a]:
                return _Bits(a.moving, a.ones, a.zeros)
            case "and", [a, b]:
                kept = _kept(a, b, fraction & ~a.ones, fraction & ~b.ones)
                return _Bits(a.moving | b.moving, a.zeros | b.zeros, a.ones & b.ones, kept)
            case "or" | "xor", [a, b]:
                kept = _kept(a, b, fraction & ~a.zeros, fraction & ~b.zeros)
                return _Bits(a.moving | b.moving, a.zeros & b.zeros, a.ones | b.ones if name == "or" else 0, kept)
            case "add" | "subtract", [a, b]:
                kept = _kept(a, b, a.moving & fraction or name == "subtract", b.moving & fraction)
                return _Bits(a.moving | b.moving, fraction_of=kept)
            case "shift_left" | "shift_right_logical" | "shift_right_arithmetic", [a, b] if (
                b.zeros | b.ones == _all(dtype) and b.ones < 8 * dtype.itemsize
            ):
                if name == "shift_left":
                    return _Bits(a.moving << b.ones, ~(~a.zeros << b.ones), a.ones << b.ones)
                a = _extended(a, np.dtype(f"{'u' if name.endswith('logical') else 'i'}{dtype.itemsize}"))
                return _Bits(a.moving >> b.ones, a.zeros >> b.ones, a.ones >> b.ones)
            case "select", [_, a, b]:
                return _Bits(a.moving | b.moving, a.zeros & b.zeros, a.ones & b.ones, self._chosen(op, a, b))
        return _Bits(-1 if any(x.moving for x in xs) else 0)

    def _chosen(self, select: Op, *arms: _Bits) -> Tensor | None:
        """An arm that is a step function has the fraction of a constant."""
        dtype = _float_like(select.result.dtype)
        if not any(x.fraction_of for x in arms) or any(x.moving & _fraction(dtype) and not x.fraction_of for x in arms):
            return None
        constant = functools.partial(self._emit, select, dtype, name="stablehlo.constant", value=np.ones((), dtype))
        return self._emit(select, dtype, select.operands[0], *(x.fraction_of or constant() for x in arms))


def _is_plain(bitcast: Op) -> bool:
    source, target = bitcast.operands[0].dtype, bitcast.result.dtype
    return source.itemsize == target.itemsize and {source.kind, target.kind} <= set("iuf")


def _kept(a: _Bits, b: _Bits, spoilt_by_a: int, spoilt_by_b: int) -> Tensor | None:
    return (None if spoilt_by_b else a.fraction_of) or (None if spoilt_by_a else b.fraction_of)


def _extended(bits: _Bits, dtype: DType) -> _Bits:
    """To any width, with the sign or with zeros."""
    above, sign = ~_all(dtype), 1 << 8 * dtype.itemsize - 1
    if dtype.kind != "i":
        return _Bits(bits.moving, bits.zeros | above, bits.ones)
    moving, zeros, ones = (mask | above if mask & sign else mask for mask in (bits.moving, bits.zeros, bits.ones))
    return _Bits(moving, zeros, ones)
