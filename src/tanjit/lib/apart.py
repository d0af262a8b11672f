"""Compile a part of a rewrite once for all programs, when a run first comes to it.

It suits bookkeeping that has many statements and no derivative, and calls nothing of the user's. A call costs about a
microsecond and a copy of its state. On a back end that can't call Python, it is inlined like any other.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tanjit import hooks
from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import const
from tanjit.core.routines import Gives, Python
from tanjit.core.types import FLOAT, Layout, List, Ref
from tanjit.lib.conversions import index
from tanjit.lib.registry import kernel
from tanjit.lib.signatures import NDArray
from tanjit.lib.staging import can_call_python, run_time_list
from tanjit.lib.values import Array, Num

COMPILED = True
Step = Callable[[NDArray], tuple[NDArray]]
"""From a vector of floats to the next. More than four of them, or each length would be compiled for."""


def compiled_apart(step: Step) -> Step:
    vars(step)["compiled"] = compiled = hooks.jit(step)
    compiled.__qualname__ += ".compiled"  # by which the disk cache finds it
    return step


def first_state(size: int) -> list[NDArray]:
    """Zeros, in a list. A loop that kept it in a variable would be compiled again when its length changed."""
    return run_time_list(blank(size))


@kernel
def blank(b: Builder, size: Num) -> Array:
    """Zeros, of a length that the compiler does not know, and so makes no version for."""
    zeros = b.alloc([index(b, size)], FLOAT)
    b.write(zeros, const(0, FLOAT))
    items = b.emit(ops.LIST, type=List((Ref(FLOAT, (None,), Layout.packed((0,))),)))
    b.perform(ops.PUSH, items, zeros)
    return Array(b.emit(ops.POP, items))


def advanced(step: Step, state: NDArray) -> Any:
    return _call(step, state) if can_call_python() else step(state)[0]


@kernel
def _call(b: Builder, step: Any, state: Array) -> Array:
    gives = (Gives(FLOAT, (None,)),)
    routine = Python(name=step.__name__, gives=gives, function=step.compiled, varies_with=(), is_auxiliary=True)
    return Array(b.emit(ops.EXTERN, state.ref, routine=routine))
