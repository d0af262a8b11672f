"""`tqdm` around an iterable of compiled code's. The loop stays native, and tells the bar now and then how far it is."""

from __future__ import annotations

import functools
import time
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from tanjit.errors import CompileError
from tanjit.lib.registry import declare
from tanjit.lib.values import type_of
from tanjit.naming import module_name
from tanjit.specialize.fallback import opaque
from tanjit.specialize.fallback.guards import Guard
from tanjit.specialize.fallback.outcomes import NOTHING, NUMBERS, Outcome
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values.held import is_iterated_by_python
from tanjit.specialize.values.objects import KnownFunction, Term

COMPILED = True
_INTERVAL = 0.01
"""Seconds between two updates."""
_REASON = "a progress bar is Python's to draw"


class Progress:
    """What compiled code has for the bar and its iterable."""

    def __init__(self, bar: Any, iterable: Any) -> None:
        object.__setattr__(self, "_bar", bar)
        object.__setattr__(self, "_iterable", iterable)

    def __iter__(self) -> Iterator[Any]:
        bar, done, told, due = self._bar, 0, 0, 0
        try:
            for item in self._iterable:
                yield item
                done += 1
                if done >= due:
                    due, told = done + update(bar, done - told), done
        finally:
            close(bar, done - told)

    def __len__(self) -> int:
        return len(self._iterable)

    def __enter__(self) -> Progress:
        return self

    def __exit__(self, *error: object) -> None:
        close(self._bar, 0)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._bar, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._bar, name, value)


def update(bar: Any, count: int) -> int:
    """How many iterations may pass until the next update."""
    bar.update(count)
    if bar.disable:
        return 2**40
    return max(1, min(2 * count, int(bar.n * _INTERVAL / max(time.time() - bar.start_t, _INTERVAL))))


def close(bar: Any, count: int) -> None:
    bar.update(count)
    bar.close()


def _in_python(fn: Term, outcome: Outcome, m: Machine, /, *args: Term, **keywords: Term) -> Term:
    return Guard(m, fn, args, keywords).delegate(CompileError(_REASON), outcome)


declare(update, handler=functools.partial(_in_python, update, NUMBERS[int]), passive=True)
declare(close, handler=functools.partial(_in_python, close, NOTHING), passive=True)


def is_bar(fn: Term) -> bool:
    if isinstance(fn, KnownFunction):
        return fn.function.__name__ == "trange" and module_name(fn.function).startswith("tqdm.")
    return isinstance(fn, type) and any(module_name(base) == "tqdm.std" for base in fn.__mro__)


def call(m: Machine, fn: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> Term:
    guard = m.fallback.guards[-1] if m.fallback.guards else None
    if guard is None or guard.fn is not fn or not guard.may_call:
        raise opaque.unknown(fn.function if isinstance(fn, KnownFunction) else fn)
    kind: Any = fn
    if isinstance(fn, KnownFunction):
        function: FunctionType = fn.function
        kind, args = function.__globals__["tqdm"], (m.call(range, *args),)
    options = dict(zip(("iterable", "desc", "total"), args)) | keywords
    iterable = options.pop("iterable", None)
    if iterable is None or is_iterated_by_python(iterable) or len(args) > 3:
        raise CompileError(_REASON)
    if options.get("total") is None and hasattr(type_of(iterable), "__len__"):
        options["total"] = m.call(len, iterable)
    return m.call(Progress, _in_python(kind, Outcome("opaque", kind), m, **options), iterable)
