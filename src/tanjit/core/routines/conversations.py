"""How a solver that Python runs calls functions of compiled code. To Core it is a loop with effects:

    %c = effect begin %x0
    loop:
      %k = effect wait %c                   which function the solver wants, or -1 once it has ended
      if %k == 0:
        %x = effect receive %c
        effect send %c, (f %x)
      again %k >= 0
    %result = effect end %c

So the functions are inlined like any others, and whatever else they do happens in its order. The CPU turns the loop
inside out: the solver calls its body, with no Python between. The routines here give the meaning without that.
"""

from __future__ import annotations

import copy
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from tanjit.core.routines import Python

WANTED, ARGUMENTS, ANSWER = range(3)
"""The items of a conversation. Each is a tuple."""
ENDED = np.int64(-1)
Ask = Callable[..., Any]
"""From the number of a function and its arguments to its result."""
_handles = itertools.count()


class Left(BaseException):
    """Unwinds a solver whose question will get no answer."""


class Conversation(list[Any]):
    open: ClassVar[dict[int, Conversation]] = {}
    """By handle."""
    solve: Callable[[Ask], Any]
    answers: list[Any]
    outcome: tuple[Any, Exception | None]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Exchange(Python):
    """One effect of a conversation. They all may be made again, if that is from the beginning."""

    item: int | None = None
    """Which one it takes or, for the answer, sets. Its first operand is then the handle."""
    is_auxiliary: bool = True

    def conformed(self, results: Sequence[Any], /, *operands: Any) -> tuple[Any, ...]:
        """A solver may hand on an int that it was given, where it otherwise has floats."""
        if self.item == ARGUMENTS:
            results = [np.asarray(x).astype(y.dtype, casting="safe") for x, y in zip(results, self.gives, strict=True)]
        return super().conformed(results, *operands)


def begin(solve: Callable[[Ask], Any]) -> tuple[np.int64]:
    conversation = Conversation.open[handle := next(_handles)] = Conversation((None, None, None))
    conversation.solve, conversation.answers = solve, []
    return (np.int64(handle),)


def host(handle: int, ask: Ask) -> None:
    """Run the solver to its end, and say so. That ends the loop, so this always raises `Left`."""
    conversation = Conversation.open[handle]
    try:
        conversation.outcome = conversation.solve(ask), None
    except Exception as error:
        conversation.outcome = None, error
    except BaseException:
        del Conversation.open[handle]
        raise
    ask(ENDED)


def wait(handle: int) -> tuple[Any, ...]:
    """A solver can't be suspended, so it starts again, and gets the answers so far."""
    conversation = Conversation.open[handle]
    earlier = iter(conversation.answers)

    def ask(wanted: np.int64, *arguments: Any) -> Any:
        if (answer := next(earlier, None)) is None:
            conversation[WANTED], conversation[ARGUMENTS] = (wanted,), copy.deepcopy(arguments)
            raise Left
        return answer[0].copy() if len(answer) == 1 else tuple(x.copy() for x in answer)

    try:
        host(handle, ask)
    except Left:
        Conversation.open[handle] = conversation
    return tuple(conversation[WANTED])


def receive(handle: int, *extents: int) -> tuple[Any, ...]:
    return tuple(Conversation.open[handle][ARGUMENTS])


def send(handle: int, *answer: Any) -> tuple[()]:
    Conversation.open[handle].answers.append(answer)
    return ()


def end(handle: int) -> tuple[Any, Exception | None]:
    """The solver's result, or else its exception."""
    return Conversation.open.pop(handle).outcome
