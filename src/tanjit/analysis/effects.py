"""What a statement may do besides giving its results: raise, read and write.

The answers cover all that is nested in it, and the functions that it calls. They follow from what each operation and
each routine declares. Running out of memory and being interrupted can happen anywhere, and do not count as raising.
"""

from __future__ import annotations

from tanjit.core import ops
from tanjit.core.nodes import Effect, Statement, Value, walk_with_callees
from tanjit.core.operands import Access

_PURE, _WRITE, _CONTROL = Effect.PURE, Effect.WRITE, Effect.CONTROL  # an enum's attributes are slow to get


def nested(statement: Statement) -> list[Statement]:
    """A statement with every other that may run as part of it."""
    regions = [statement["callee"].body] if statement.op is ops.CALL else list(statement.regions)
    return [statement, *walk_with_callees(regions)]


def may_raise(s: Statement) -> bool:
    return raises_itself(s) or any(raises_itself(inner) for region in s.regions for inner in region.walk())


def raises_itself(s: Statement) -> bool:
    """Whether it may raise, what is nested in it aside. A call is taken to."""
    return s.op.effect is Effect.RAISE or s.op is ops.CALL or (s.op is ops.EXTERN and s["routine"].may_raise)


def accesses(statement: Statement) -> list[Access]:
    effect = statement.op.effect
    if effect is not _CONTROL:
        return [] if effect is _PURE else _own_accesses(statement)
    return [access for s in nested(statement) if s.op.effect is not _PURE for access in _own_accesses(s)]


def reads(s: Statement) -> list[Value]:
    """The refs and lists that it may read without changing them: an `accumulate` or a `pop` only `writes`."""
    return [access.ref for access in accesses(s) if not access.writes]


def writes(s: Statement) -> list[Value]:
    """The refs and lists that it may change."""
    return [x.operands[0] for x in (nested(s) if s.op.effect is _CONTROL else (s,)) if x.op.effect is _WRITE]


def target_of(s: Statement) -> Value | None:
    """The ref or list that it changes itself, what is nested in it aside."""
    return s.operands[0] if s.op.effect is _WRITE else None


def is_fresh(s: Statement) -> bool:
    """Whether each ref or list that it gives is a new one."""
    return s.op.effect is Effect.FRESH or s.op in ops.EXTERNS


def _own_accesses(s: Statement) -> list[Access]:
    if s.op in (ops.READ, ops.WRITE, ops.ACCUMULATE):
        return [Access.of(s)]
    if s.op.effect in (Effect.READ, Effect.WRITE) or s.op in (ops.GRAD, ops.EFFECT, ops.CHECK):
        stored = s.op in (ops.PUSH, ops.SET)
        touched = s.operands[:1] if stored else [x for x in s.operands if x.is_memory]
        return [Access.whole(x, writes=k == 0 and s.op.effect is Effect.WRITE) for k, x in enumerate(touched)]
    return []
