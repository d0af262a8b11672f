"""The arithmetic that `fastmath` may round in another way: that on which no comparison and no integer depends.

Fusion and derivatives compute some values twice, and check an index only the first time. LLVM might contract one copy
and not the other, so whatever decides something keeps its bits, and a gradient follows the path that the value took.
"""

from __future__ import annotations

from tanjit.analysis.alias import Aliases
from tanjit.analysis.effects import target_of
from tanjit.analysis.graphs import grouped, reachable
from tanjit.analysis.uniformity import influences
from tanjit.core import elementwise as ew
from tanjit.core import ops
from tanjit.core.nodes import Program, Statement

_ARITHMETIC = (ew.ADD, ew.SUBTRACT, ew.MULTIPLY, ew.DIVIDE)
_JUMPS = (ew.FLOOR, ew.CEIL, ew.TRUNC, ew.RINT, ew.SIGN, ew.COPYSIGN, ew.FLOOR_DIVIDE, ew.REMAINDER, ew.FMOD)


def relaxed_arithmetic(program: Program, aliases: Aliases) -> set[Statement]:
    statements, node = list(program.walk()), aliases.node
    pairs = [pair for s in statements for pair in influences(s)]
    pairs += [(x, target) for s in statements if (target := target_of(s)) for x in s.operands]
    numbers = [(s, x) for s in statements for x in s.results if not x.is_memory]
    decisive = [x for s, x in numbers if x.dtype.kind not in "fc" or s.op in _JUMPS]
    decisive += [x for s in statements if s.op in ops.EXTERNS for x in s.operands]
    exact = reachable(map(node, decisive), grouped((node(user), node(source)) for source, user in pairs))
    return {s for s, x in numbers if s.op in _ARITHMETIC and x.dtype.char in "fd" and x not in exact}
