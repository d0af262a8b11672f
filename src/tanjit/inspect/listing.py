"""IR as text that says where each statement comes from, in a comment that `parse` skips.

%7 = %5 * %6 :: float  # fit.py:31 > model.py:14 (reverse)
"""

from __future__ import annotations

from collections.abc import Sequence

from tanjit.errors import Innermost, Line, Position, label
from tanjit.ir.nodes import IR, Block, Definition
from tanjit.ir.text.printer import Printer

Positions = dict[str, Position]
"""By label."""


def listing(ir: IR, positions: Positions, others: Sequence[Definition] = ()) -> str:
    """The text of `ir` and then of `others`. Each label in it is added to `positions`."""
    printer = _Labelling(positions)
    for definition in others:
        printer.operand(definition)
    return printer.module(ir) + "\n"


class _Labelling(Printer):
    def __init__(self, positions: Positions) -> None:
        super().__init__()
        self.positions = positions

    def block(self, block: Block) -> str:
        head, *body = super().block(block).split("\n")
        lines = [*(statement.line for _, statement in block), *(branch.line for branch in block.branches)]
        return "\n".join([head, *(text + self._comment(line) for text, line in zip(body, lines, strict=True))])

    def _comment(self, line: int | None) -> str:
        if not isinstance(line, Line):
            return ""
        position = line.position if isinstance(line, Innermost) else (line,)
        name = label(position)
        self.positions.setdefault(name, position)
        return f"  # {name}"
