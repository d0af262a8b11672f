"""Translate a block op by op, and update an array in place where nothing needs its old value.

    %b = dynamic_update_slice %a, %x, %i      =>      a[i : i + 1] = x

That holds if `%a` is dead afterwards and its memory was made inside the innermost loop, or is carried by it. Views of
it that are still needed are copied first, if they are smaller than it. Otherwise the array itself is copied.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from tanjit.interop.importer.code import Code, Operand, Operands
from tanjit.interop.importer.module import Block, Op, Tensor
from tanjit.ir import Var

Translate = TypeVar("Translate", bound=Callable[..., Operand])


@dataclass(frozen=True)
class Rule:
    translate: Callable[..., Operand]
    """From the scope, the op and its operands to its result, or to a list of them."""
    updates: bool = False
    """It may write to its first operands, one for each result."""
    elementwise: bool = False
    """It takes arrays as well where the op has scalars."""


RULES: dict[str, Rule] = {}


def rule(*names: str, updates: bool = False, elementwise: bool = False) -> Callable[[Translate], Translate]:
    """Register a translation. A name with no dialect is StableHLO's."""

    def register(translate: Translate) -> Translate:
        for name in names:
            RULES[name if "." in name or "@" in name else f"stablehlo.{name}"] = Rule(translate, updates, elementwise)
        return translate

    return register


class Scope:
    def __init__(self, code: Code, values: dict[Tensor, Operand], kept: frozenset[Var | None]) -> None:
        self.code, self.call = code, code.call
        self.values = values
        """Those that are live."""
        self.kept = kept
        """The memory that code outside this block still needs."""
        self.is_needed_later: Callable[[Tensor], bool] = lambda x: False

    def run(self, block: Block, arguments: Operands) -> list[Operand]:
        """Give the block's yields, as arrays that nothing else refers to."""
        self._ops(block, arguments)
        return self._owned(block.yields, ())

    def _ops(self, block: Block, arguments: Operands) -> None:
        last, line = block.last_uses, self.code.line
        self.values |= {x: given for x, given in zip(block.parameters, arguments, strict=True) if x in last}
        for k, op in enumerate(block.ops):
            self.code.line = op.line
            self.is_needed_later = lambda x, k=k: last.get(x, k) > k  # type: ignore[misc]
            self.values.update(zip(op.results, self._results(op), strict=True))
            for x in (*op.operands, *op.captures, *op.results):
                if not self.is_needed_later(x):
                    self.values.pop(x, None)
        self.code.line, self.is_needed_later = line, lambda x: False

    def _results(self, op: Op) -> Operands:
        if not any(x.size for x in op.results):
            return [self.code.full(x.shape, x.dtype.type(0)) for x in op.results]
        chosen = RULES[op.name]
        count = len(op.results) if chosen.updates else 0
        updated = self._owned(op.operands[:count], (*op.operands[count:], *op.captures))
        results = chosen.translate(self, op, *updated, *(self.values[x] for x in op.operands[count:]))
        return results if isinstance(results, list) else [results]

    def _owned(self, wanted: Sequence[Tensor], read: Sequence[Tensor]) -> list[Operand]:
        return [self._take(x, (*wanted[k + 1 :], *read)) for k, x in enumerate(wanted)]

    def _take(self, x: Tensor, read: Collection[Tensor]) -> Operand:
        """`x`, in memory that may be overwritten. The current op also needs those in `read`."""
        held = self.values[x]
        if not x.rank:
            return held
        owned = held if x not in read and self._release(x) else self.code.copy(held)
        if x not in read and not self.is_needed_later(x):
            del self.values[x]
        return owned

    def _release(self, x: Tensor, spared: Collection[Tensor] = ()) -> bool:
        """Try to make `x` the last user of its memory, apart from those `spared`."""
        held, base = self.values[x], self.code.base(self.values[x])
        if base is None or held != base or base in self.kept or self.is_needed_later(x):
            return False
        views = [y for y, other in self.values.items() if y is not x and y not in spared and self._in(base, y, other)]
        if sum(y.size for y in views) >= x.size:
            return False
        self.values.update({y: self.code.copy(self.values[y]) for y in views})
        return True

    def _in(self, base: Var, x: Tensor, held: Operand) -> bool:
        return bool(x.rank) and self.code.base(held) == base

    def _inner(self, block: Block, needed: Iterable[Tensor]) -> Scope:
        kept = self.kept | {self.code.base(self.values[x]) for x in needed if x.rank}
        return Scope(self.code, {x: self.values[x] for x in block.captures}, kept)

    def body(self, block: Block, *arguments: Operand) -> list[Operand]:
        """Run a region that may run again. It may overwrite its arguments, and nothing else from outside."""
        return self._inner(block, block.captures).run(block, arguments)

    def apply(self, block: Block, *arguments: Operand) -> list[Operand]:
        """Run a region that only reads its arguments, and gives scalars."""
        inner = self._inner(block, block.captures)
        inner.kept |= {self.code.base(x) for x in arguments}
        return inner.run(block, arguments)

    def branches(self, op: Op) -> list[Callable[[], list[Operand]]]:
        """For each region, a function that runs it. Only one of them runs, so each may overwrite what dies here."""
        dying = [x for x in dict.fromkeys(op.captures) if x.rank and not self.is_needed_later(x)]
        for x in dying:
            self._release(x, dying)
        needed = list(filter(self.is_needed_later, self.values))
        return [lambda block=block: self._inner(block, needed).run(block, ()) for block in op.regions]  # type: ignore[misc]


def is_elementwise(block: Block) -> bool:
    """Whether a region on scalars can be run on whole arrays."""
    return all(RULES[op.name].elementwise and not any(x.rank for x in (*op.operands, *op.results)) for op in block.ops)
