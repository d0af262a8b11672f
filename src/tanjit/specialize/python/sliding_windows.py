"""`sliding_window_view` is compiled as a copy. This refuses each program that could tell the copy from a view.

w = sliding_window_view(x, 3)          w = sliding_window_view(x, 3)
x[1:-1] = w.mean(1)      # fine        x[0] = 0.0
                                       w.sum()                  # refused
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tanjit.analysis.alias import Aliases, root_of
from tanjit.analysis.effects import nested, target_of
from tanjit.core.nodes import Program, Statement, Value, uses
from tanjit.errors import CompileError
from tanjit.lib.registry import emitter_of
from tanjit.lib.values import Array
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.registry import handles
from tanjit.specialize.values.library_values import for_library
from tanjit.specialize.values.objects import Term


@handles(sliding_window_view)
def _windows(m: Machine, x: Term, *args: Term, **keywords: Term) -> Term:
    def of(option: Term) -> Array:
        base, given = cast(Array, option), [for_library(m, arg) for arg in args]
        named = {name: for_library(m, arg) for name, arg in keywords.items()}
        copy = cast(Array, emitter_of(sliding_window_view)(m.b, base, *given, **named))
        m.windows.append((base.ref, copy.ref))
        return copy

    return m.split(m.call(np.asarray, x), of)


def confirm(program: Program, windows: Sequence[tuple[Value, Value]]) -> None:
    """For the finished program. Windows that are not in it were made in a try that was given up."""
    if not windows:
        return
    aliases, statements = Aliases(program), set(program.walk())
    for base, copy in windows:
        if (made := copy.statement) is None or made not in statements:
            continue
        if aliases[copy].returned:
            raise CompileError("returning sliding windows can't be compiled", "Return a copy of them.", made.position)
        meanwhile = _while_in_use(copy) if aliases[copy].is_local else _from_then_on(program, copy)
        if any(x and aliases[x] is aliases[base] for x in map(target_of, meanwhile)):
            cause = "writing to an array while its sliding windows are in use can't be compiled"
            raise CompileError(cause, "Take the windows again after the write, or take them of a copy.", made.position)


def _while_in_use(copy: Value) -> Iterable[Statement]:
    assert copy.region and copy.statement
    later = [nested(s) for s in copy.region.statements[copy.region.statements.index(copy.statement) :]]
    users = (k for k, part in enumerate(later) for s in part for x in uses(s) if x.is_memory and root_of(x) is copy)
    last = len(later) if any(x.is_memory and root_of(x) is copy for x in copy.region.yields) else max(users, default=0)
    return [s for part in later[: last + 1] for s in part]


def _from_then_on(program: Program, copy: Value) -> Iterable[Statement]:
    """All that may run after it is made."""
    statements = list(program.main.body.walk()) if len(program.functions()) == 1 else []
    for k, s in enumerate(statements):
        if s is copy.statement or any(region.repeats and region.encloses(copy.region) for region in s.regions):
            return statements[k:]
    return program.walk()
