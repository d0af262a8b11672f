"""Compile on a large stack. Neither LLVM nor, before 3.14, Python notices that a thread's stack has run out."""

from __future__ import annotations

import contextvars
import functools
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import ParamSpec, TypeVar

from tanjit import system
from tanjit.backends.cpu.engine import LOCK

P = ParamSpec("P")
T = TypeVar("T")

_ENOUGH = min(4 * 2**20, system.USUAL_STACK)
"""Code that is nested as deeply as `specialize/limits.py` allows takes about 600 KB, and 1.1 MB on Windows."""
_LARGE = 16 * 2**20
_this_thread = threading.local()


def with_large_stack(function: Callable[P, T]) -> Callable[P, T]:
    """On a thread whose stack is small, the function runs on another while that one waits."""

    @functools.wraps(function)
    def run(*args: P.args, **keywords: P.kwargs) -> T:
        if _has_large_stack() or LOCK._is_owned():  # type: ignore[attr-defined]
            return _in_one_chunk(function, *args, **keywords)
        outcome: Future[T] = Future()

        def work() -> None:
            try:
                outcome.set_result(_in_one_chunk(function, *args, **keywords))
            except BaseException as error:
                outcome.set_exception(error)

        thread = threading.Thread(target=contextvars.copy_context().run, args=(work,), daemon=True)
        with LOCK:  # the size is the whole process's
            before = threading.stack_size(_LARGE)
            try:
                thread.start()
            finally:
                threading.stack_size(before)
        return outcome.result()

    return run


def _in_one_chunk(function: Callable[P, T], /, *args: P.args, **keywords: P.kwargs) -> T:
    """CPython keeps frames in chunks of 16 KB, and maps and unmaps one whenever a call crosses the end of the last.

    The compiler does so all the time, which can double its time. A frame that claims just over half a power of two
    gets a chunk of that power, and its callees the other half. Pages that no frame touches cost nothing.
    """
    return function(*args, **keywords)


_in_one_chunk.__code__ = _in_one_chunk.__code__.replace(co_stacksize=2**17)


def _has_large_stack() -> bool:
    if not hasattr(_this_thread, "size"):
        _this_thread.size = system.stack_size()
    return _this_thread.size is None or bool(_this_thread.size >= _ENOUGH)
