"""Step a generator: run its frame as far as the next `yield`, and keep what is left of it in the store."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import GeneratorType
from typing import Any, TypeVar, cast

from tanjit.core.faults import Fault
from tanjit.errors import CompileError
from tanjit.ir import intrinsics, suspension
from tanjit.ir.suspension import NO_ANSWER
from tanjit.lib.values import Throw, type_name, type_of
from tanjit.specialize.interpreter.catching import attempted
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.interpreter.selectors import FRAME, RESULT, YIELDED, Targets
from tanjit.specialize.interpreter.walker import Walker
from tanjit.specialize.iterables import frames, stepwise
from tanjit.specialize.iterables.frames import FINISHED, Finished, Frame
from tanjit.specialize.registry import handles
from tanjit.specialize.values.objects import DECLINED, Caught, Composite, Obj, Raised, Term
from tanjit.specialize.values.store import Slots

T = TypeVar("T")
Ending = Callable[[Term], Term]
_MALFORMED = Fault(CompileError, ("a generator's IR is malformed", "Leave its `py.suspend` as it was lowered."))


@dataclass(frozen=True, eq=False)
class _Yielding(Composite):
    """The body of a `try`, from when it suspends until its item is handed on."""

    frame: Term
    item: Term
    is_state = True


def _step(m: Machine, owner: Obj, yielded: Ending, returned: Ending) -> Term:
    found = Targets()

    def suspended(end: Slots, _: Targets) -> Slots:
        m.mutate(owner, end[FRAME])
        return {RESULT: yielded(end[YIELDED])}

    with frames.running(m, owner) as frame:
        walker = Walker(m, frame.site.code, frame.site.visible)
        end = walker.proceed(frame, {}, found)
    return cast(
        Term, walker.conclude(end, found, set(), lambda end, _: {RESULT: returned(end[RESULT])}, suspended)[RESULT]
    )


def _stop(m: Machine, result: Term) -> Term:
    return m.split(result, lambda x: m.call(intrinsics.throw, Raised(StopIteration, () if x is None else (x,))))


def _advance(m: Machine, generator: Obj, returned: Ending) -> Term:
    if isinstance(m.store[generator], Frame):
        return _step(m, generator, lambda item: item, returned)
    frames.require_idle(m, generator)
    return returned(None)


@handles(GeneratorType.__next__)
def _next(m: Machine, generator: Obj, /) -> Term:
    return _advance(m, generator, functools.partial(_stop, m))


@handles(stepwise.next_or)
def _next_or(m: Machine, generator: Obj, default: Term, /) -> Term:
    def returned(result: Term) -> Term:
        m.mutate(generator, Finished(result))
        return default

    return _advance(m, generator, returned) if frames.is_generator(generator) else DECLINED


@handles(GeneratorType.__iter__)
def _iter(m: Machine, generator: Obj, /) -> Term:
    return generator


@handles(GeneratorType.send, passive=True)
def _send(m: Machine, generator: Obj, value: Term, /) -> Term:
    frame = m.store[generator]
    if isinstance(frame, Frame) and frame.site.is_start:
        m.split(value, _require_none)
    elif isinstance(frame, Frame):
        m.mutate(generator, frames.answered(frame, (value, None)))
    return _next(m, generator)


def _require_none(value: Term) -> None:
    if value is not None:
        raise Throw(TypeError("can't send non-None value to a just-started generator"))


@handles(GeneratorType.throw, passive=True)
def _throw(m: Machine, generator: Obj, given: Term, /) -> Term:
    def checked(x: Term) -> Term:
        if not issubclass(x if isinstance(x, type) else type_of(x), BaseException):
            raise Throw(TypeError("exceptions must be classes or instances deriving from BaseException"))
        return m.call(x) if isinstance(x, type) else x

    error, frame = m.split(given, checked), m.store[generator]
    frames.require_idle(m, generator)
    if not isinstance(frame, Frame) or frame.site.is_start:
        m.mutate(generator, FINISHED)
        return m.call(intrinsics.throw, error)
    m.mutate(generator, frames.answered(frame, (None, error)))
    return _next(m, generator)


@handles(GeneratorType.close)
def _close(m: Machine, generator: Obj, /) -> None:
    m.call(stepwise.close, generator)
    m.mutate(generator, FINISHED)  # as it is on every path that gets here, though its type does not say so


@handles(suspension.received)
def _received(m: Machine, answer: tuple[Term, Term], /) -> Term:
    sent, thrown = answer
    m.split(thrown, lambda error: None if error is None else m.call(intrinsics.throw, error))
    return sent


@handles(suspension.resume, passive=True)
def _resume(m: Machine, body: Obj, answer: Term, classes: Any, /) -> Term:
    def step(owner: Any) -> Term:
        def yielded(item: Term) -> Term:
            m.mutate(owner, _Yielding(m.store[owner], item))
            return suspension.YIELDED, None

        frame = _state(m, owner, Frame)
        if frame.site.is_first and isinstance(answer, tuple) and isinstance(answer[1], Raised | Caught):
            m.fail(_MALFORMED)  # to go on would compile the rest of the generator at each place that closes it
        m.cleanups.bodies.update([frame.site.definition] if issubclass(GeneratorExit, classes) else [])
        m.mutate(owner, frames.answered(frame, answer))
        return _step(m, owner, yielded, lambda outcome: outcome)

    return attempted(m, lambda: m.split(body, step), classes)


def _state(m: Machine, owner: Obj, kind: type[T]) -> T:
    """The state of `owner`, which is of this `kind` on any path that runs. Others are compiled too."""
    if not isinstance(state := m.store[owner], kind):
        m.fail(_MALFORMED)
    return state


@handles(suspension.yielded)
def _yielded(m: Machine, body: Obj, /) -> Term:
    state = _state(m, body, _Yielding)
    m.mutate(body, state.frame)
    return state.item


@handles(suspension.delegate, passive=True)
def _delegate(m: Machine, values: Term, /) -> Term:
    return values if frames.is_generator(values) else m.call(iter, values)


@handles(suspension.forward, passive=True)
def _forward(m: Machine, to: Term, answer: Term, /) -> None:
    def pass_on(iterator: Term, sent: Term, thrown: Term) -> None:
        if sent is None and thrown is None:
            return
        if issubclass(type_of(thrown), GeneratorExit) and hasattr(type_of(iterator), "close"):
            m.call(m.call(getattr, iterator, "close"))
        elif frames.is_generator(iterator) and isinstance(frame := m.store[iterator], Frame):
            return m.mutate(iterator, frames.answered(frame, (sent, thrown)))
        elif not frames.is_generator(iterator):
            _require_lacking(iterator, "send" if thrown is None else "throw")
        _received(m, (sent, thrown))

    if answer is not NO_ANSWER and answer != NO_ANSWER:
        sent, thrown = cast(tuple[Term, Term], answer)
        m.split(to, lambda x: m.split(thrown, lambda error: m.split(sent, lambda y: pass_on(x, y, error))))


def _require_lacking(iterator: Term, method: str) -> None:
    if hasattr(type_of(iterator), method):
        cause = f"`{method}` through `yield from` to a `{type_name(iterator)}` can't be compiled"
        raise CompileError(cause, "Make it a generator.")
    if method == "send":
        raise Throw(AttributeError(f"'{type_name(iterator)}' object has no attribute 'send'"))


@handles(suspension.returned)
def _returned(m: Machine, by: Term, /) -> Term:
    if not frames.is_generator(by):
        return None
    result = _state(m, by, Finished).result
    m.mutate(by, FINISHED)
    return result
