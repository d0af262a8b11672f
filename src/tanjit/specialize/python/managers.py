"""The context managers of `contextlib`, as they are compiled. Its own tell exceptions apart by identity."""

from __future__ import annotations

from collections.abc import Callable, Generator
from typing import Any

import numpy as np

from tanjit.ir import suspension
from tanjit.lib.internals import replaces

COMPILED = True


class nullcontext:
    def __init__(self, enter_result: Any = None) -> None:
        self.enter_result = enter_result

    def __enter__(self) -> Any:
        return self.enter_result

    def __exit__(self, *error: Any) -> None:
        pass


class errstate(nullcontext):
    """Floating-point warnings are never issued, so it has nothing to set."""

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        return function


def settings_of(state: Any) -> tuple[Any, ...]:
    return tuple(getattr(state, f"_{name}") for name in ("all", "divide", "over", "under", "invalid"))


@replaces("numpy", "errstate.__call__.<locals>.inner", captured="func self")
def _under_errstate(captured: dict[str, Any], /, *args: Any, **keywords: Any) -> Any:
    for setting in settings_of(captured["self"]):
        np.errstate(all=setting)
    return captured["func"](*args, **keywords)


class suppress:
    def __init__(self, *exceptions: type[BaseException]) -> None:
        self.exceptions = exceptions

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        return error is not None and isinstance(error, self.exceptions)


class closing:
    def __init__(self, thing: Any) -> None:
        self.thing = thing

    def __enter__(self) -> Any:
        return self.thing

    def __exit__(self, *error: Any) -> None:
        self.thing.close()


class contextmanager:
    def __init__(self, function: Callable[..., Generator[Any, Any, Any]], args: Any, keywords: Any) -> None:
        self.generator = function(*args, **keywords)

    def __enter__(self) -> Any:
        try:
            return next(self.generator)
        except StopIteration:
            raise RuntimeError("generator didn't yield") from None

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        """What the generator lets through is raised from here."""
        try:
            next(self.generator) if error is None else self.generator.throw(error)
        except StopIteration:
            return error is not None
        except RuntimeError as raised:
            if isinstance(error, StopIteration) and raised.args == ("generator raised StopIteration",):
                return False
            raise
        raise RuntimeError("generator didn't stop")


class ExitStack:
    def __init__(self) -> None:
        self.exits: tuple[Callable[..., Any], ...] = ()

    def __enter__(self) -> ExitStack:
        return self

    def __exit__(self, kind: Any, error: Any, traceback: Any) -> bool:
        exits, self.exits = self.exits, ()
        for exit in exits[::-1]:
            try:
                suspension.leave(exit, error)
                error = None
            except BaseException as raised:
                error = raised
        if error is not None:
            raise error
        return kind is not None

    def push(self, exit: Any) -> Any:
        self.exits = (*self.exits, exit.__exit__ if hasattr(exit, "__exit__") else exit)
        return exit

    def enter_context(self, manager: Any) -> Any:
        enter, exit, _ = suspension.context(manager)
        entered = enter()
        self.exits = (*self.exits, exit)
        return entered

    def callback(self, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
        def exit(*error: Any) -> None:
            function(*args, **keywords)

        self.exits = (*self.exits, exit)
        return function

    def pop_all(self) -> ExitStack:
        taken = ExitStack()
        taken.exits, self.exits = self.exits, ()
        return taken

    def close(self) -> None:
        self.__exit__(None, None, None)
