"""What generators and `with` do by syntax alone. Like the other intrinsics, their names are part of the text format.

    yield x        =>      %3 = py.suspend(%2)
                           %4 = py.received(%3)

A call ends at its first `generator` with a generator that runs the rest. If it reaches a `suspend` first, as the body
of a `try` with a `yield` in it does, it ends with its frame, which `resume` runs on.
"""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable
from typing import Any, NoReturn, Protocol

from tanjit.ir.intrinsics import attempt
from tanjit.ir.nodes import IR, IRError, Statement

Answer = tuple[Any, Any]
"""What a suspended frame is sent, and what is thrown into it. One of them at least is None."""
NO_ANSWER = (None, None)
YIELDED = -1
"""How the body of a `try` has ended, if only for now."""


class Frame(Protocol):
    item: Any

    @property
    def is_suspended(self) -> bool: ...

    def proceed(self, answer: Answer) -> Any: ...


def generator() -> NoReturn:
    raise IRError("`py.generator` can only be called by a statement that names it")


def suspend(item: Any) -> NoReturn:
    raise IRError("`py.suspend` can only be called by a statement that names it")


def suspends(statement: Statement) -> bool:
    return statement.expr.fn is suspend or statement.expr.fn is generator


def is_generator(ir: IR) -> bool:
    return any(map(suspends, ir.block(1).statements.values()))


def generated(frame: Frame) -> Generator[Any, Any, Any]:
    answer: Answer = NO_ANSWER
    while True:
        result = frame.proceed(answer)
        if not frame.is_suspended:
            return result
        try:
            answer = (yield frame.item), None
        except BaseException as error:
            answer = None, error


def received(answer: Answer) -> Any:
    sent, thrown = answer
    if thrown is not None:
        raise thrown
    return sent


def resume(frame: Frame, answer: Answer, classes: Any) -> tuple[BaseException | None, int, Any]:
    """`attempt`, for as far as the next `suspend`."""

    def step() -> tuple[int, Any]:
        outcome: tuple[int, Any] = frame.proceed(answer)
        return (YIELDED, None) if frame.is_suspended else outcome

    return attempt(step, classes)


def yielded(frame: Frame) -> Any:
    return frame.item


class Delegate:
    """The iterator of a `yield from`, which is stepped with the answer to its last item."""

    def __init__(self, values: Iterable[Any]) -> None:
        self.iterator: Any = iter(values)
        self.answer: Answer = NO_ANSWER
        self.result: Any = None

    def __iter__(self) -> Delegate:
        return self

    def __next__(self) -> Any:
        (sent, thrown), self.answer = self.answer, NO_ANSWER
        try:
            if thrown is not None:
                return self.iterator.throw(thrown)
            return next(self.iterator) if sent is None else self.iterator.send(sent)
        except StopIteration as stop:
            self.result = stop.value
            raise


def delegate(values: Iterable[Any]) -> Delegate:
    return Delegate(values)


def forward(to: Delegate, answer: Answer) -> None:
    thrown = answer[1]
    if isinstance(thrown, GeneratorExit) and hasattr(to.iterator, "close"):
        to.iterator.close()
    if isinstance(thrown, GeneratorExit) or not hasattr(to.iterator, "throw"):
        received(answer)
    to.answer = answer


def returned(by: Delegate) -> Any:
    return by.result


def context(manager: Any) -> tuple[Callable[[], Any], Callable[..., Any], Any]:
    """Its `__enter__`, its `__exit__`, and the classes of the exceptions that the latter must be shown."""
    if not (hasattr(type(manager), "__enter__") and hasattr(type(manager), "__exit__")):
        raise TypeError(f"'{type(manager).__name__}' object does not support the context manager protocol")
    return manager.__enter__, manager.__exit__, BaseException


def leave(exit: Callable[..., Any], error: BaseException | None) -> None:
    """End a `with`, and raise `error` again unless it is suppressed."""
    if error is None:
        exit(None, None, None)
    elif not exit(type(error), error, error.__traceback__):
        raise error
