"""A compiled function: its versions so far, chained so that a call falls through to the first that fits."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from types import MethodType
from typing import Any

import numpy as np

from tanjit.api import pipeline
from tanjit.api.targets import target
from tanjit.backends.llvm.engine import LOCK
from tanjit.core.interface import Argument, Equal, Input, Source
from tanjit.core.nodes import Program
from tanjit.errors import CompileError, reporting_faults
from tanjit.specialize.entry import Specialized, specialize
from tanjit.specialize.inputs import is_argument
from tanjit.specialize.objects import Staged

_SPECULATIVE_VERSIONS = 4
"""After this many versions for one signature, the next assumes nothing about sizes and indices."""
_STACK_DEPTH = 20_000


@dataclass(frozen=True)
class Options:
    static_argnums: tuple[int, ...] = ()
    static_argnames: tuple[str, ...] = ()
    backend: str = "cpu"
    fastmath: bool = False
    debug_nans: bool = False
    cache: bool = True
    in_shardings: Any = None
    out_shardings: Any = None


@dataclass(frozen=True)
class Call:
    """A call that no version fits."""

    function: Compiled
    args: tuple[Any, ...]
    keywords: dict[str, Any]

    @property
    def options(self) -> Options:
        return self.function._options

    def specialize(self) -> Specialized:
        return self.function._specialize(self.args, self.keywords)


@dataclass(frozen=True)
class Signature:
    """The types that one version was compiled for."""

    inputs: tuple[Input, ...]

    def __repr__(self) -> str:
        def show(x: Input) -> str:
            shape = ", ".join("?" if n is None else str(n) for n in x.type.shape)
            return f"{x.type.dtype}[{shape}]" if issubclass(x.python_type, np.ndarray) else x.python_type.__name__

        return f"({', '.join(map(show, self.inputs))})"


class Compiled(Staged):
    """What `jit` and `grad` give."""

    # A slot named `__call__` makes calling the object call whatever the slot holds, with no Python frame between.
    __slots__ = ("__call__",)
    __call__: Callable[..., Any]
    __name__: str

    def __init__(self, target: Any, wrapped: Any, options: Options) -> None:
        functools.update_wrapper(self, wrapped, updated=())
        self.__name__ = getattr(wrapped, "__name__", type(wrapped).__name__)
        self._target, self._options = target, options
        self._versions: list[Signature] = []
        self._constants: dict[Source, Any] = {}
        self._volatile: set[Source] = set()
        self.__call__ = self._missed

    @property
    def signatures(self) -> list[Signature]:
        """One entry for each version compiled so far."""
        return list(self._versions)

    def __repr__(self) -> str:
        return f"<compiled function {self.__name__}>"

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _missed(self, /, *args: Any, **keywords: Any) -> Any:
        with LOCK:
            version = target(self._options.backend).version(Call(self, args, keywords))
            self._versions.append(Signature(tuple(x for x in version.interface.assumptions if isinstance(x, Input))))
            self.__call__ = version.link(self.__call__)
        return version.link(_unfit)(*args, **keywords)

    def _static(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> set[Source]:
        numbers, names = self._options.static_argnums, self._options.static_argnames
        if not numbers and not names:
            return set()
        try:
            declared = list(inspect.signature(self).parameters)
        except ValueError:
            declared = []
        places = {k % max(len(args), 1) if k < 0 else k for k in numbers} | {
            k for k, name in enumerate(declared) if name in names
        }
        named = {*names, *(declared[k] for k in places if k < len(declared))}
        given = [k in places for k in range(len(args))] + [name in named for name in keywords]
        return {Argument(k) for k, static in enumerate(given) if static}

    def _specialize(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Specialized:
        speculate = max(Counter(self._versions).values(), default=0) < _SPECULATIVE_VERSIONS
        static = self._static(args, keywords)
        while True:
            with deep_recursion():
                result = specialize(
                    self, self.__name__, args, keywords, static=static, volatile=self._volatile, speculate=speculate
                )
            baked = {
                x.source: x.value
                for x in result.interface.assumptions
                if isinstance(x, Equal) and not is_argument(x.source)
            }
            changed = {
                source
                for source, value in baked.items()
                if repr(self._constants.setdefault(source, value)) != repr(value)
            }
            if changed <= self._volatile:
                return result
            self._volatile |= changed  # a captured number that has changed once is likely to change again


def _unfit(*args: Any, **keywords: Any) -> Any:
    raise CompileError("something that the function reads changed while it was being compiled", "Call it again.")


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """Nested code makes the compiler recurse far deeper than the code itself would."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(max(limit, _STACK_DEPTH))
    try:
        with reporting_faults():
            yield
    except CompileError as error:
        raise error.with_traceback(None) from None
    finally:
        sys.setrecursionlimit(limit)


def optimized(specialized: Specialized, until: str | None = None) -> Program:
    program = specialized.program
    specialized.interface.apart = pipeline.must_stay_apart(program)
    with deep_recursion():
        for name, program in pipeline.stages(specialized.program):  # noqa: B007
            if name == until:
                break
    return program
