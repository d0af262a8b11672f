"""A compiled function: its versions so far, chained so that a call falls through to the first that fits."""

from __future__ import annotations

import contextlib
import functools
import gc
import inspect
import itertools
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit import environment, hooks, progress
from tanjit.api.budget import LEAST_BUDGET, default_tape_budget
from tanjit.api.compiler_stack import with_large_stack
from tanjit.api.reruns import linked
from tanjit.api.targets import Entry, Version, backend
from tanjit.backends.cpu.engine import LOCK
from tanjit.core.boundary.interface import Argument, Input, Interface, Rerun, Source, changed_constants
from tanjit.errors import CompileError, reporting_faults
from tanjit.frontend import texts
from tanjit.naming import short_name
from tanjit.specialize.fallback.profile import Miss, Profile
from tanjit.specialize.pickling import reduced
from tanjit.specialize.staged import Staged

if TYPE_CHECKING:  # the compiler is imported when there is something to compile
    from tanjit.core.nodes import Program
    from tanjit.core.symbolic.affine import Affine, Atom
    from tanjit.specialize.entry import Specialized
    from tanjit.specialize.fallback.session import Session

_SPECULATIVE_VERSIONS = 4
"""After this many versions for one signature, the next assumes nothing about sizes and indices."""
WARN_AT = (16, 64, 256, 1024)
"""Numbers of compilations."""
_LONGEST_CHAIN = 32
"""Each link is one more call deep, and Python limits that depth. So older versions are tried in a loop."""
_MOST_RUNS = 200
ALWAYS_STRICT = False
"""The tests turn this on, so that a call into Python can never pass for compiled code."""
_NO_FIT = object()
_STACK_DEPTH = 20_000
_COLLECTIONS = (200_000, 10, 10**6)
"""The garbage collector's thresholds while compiling, when its usual ones would scan the program over and over."""


@dataclass(frozen=True)
class Options:
    """The disk cache has their `repr` in its key."""

    static_argnums: tuple[int, ...] = ()
    static_argnames: tuple[str, ...] = ()
    backend: str = "cpu"
    fastmath: bool = False
    debug_nans: bool = False
    cache: bool = True
    in_shardings: Any = None
    out_shardings: Any = None
    tape_budget: int | None = field(default_factory=default_tape_budget)
    strict: bool = False


@dataclass(frozen=True)
class Call:
    """A call that no version fits."""

    function: Compiled
    args: tuple[Any, ...]
    keywords: dict[str, Any]
    premises: list[Premises] = field(default_factory=list)
    """One for each time that it has been specialised or found in the cache."""
    session: Session | None = None
    """Without one, nothing may run."""

    @property
    def options(self) -> Options:
        return self.function._options

    def specialize(self) -> Specialized:
        specialized = self.function._specialize(self.args, self.keywords, self.session)
        self.premises.append(Premises.of(specialized))
        return specialized

    def dumping(self) -> contextlib.AbstractContextManager[None]:
        """Compile inside this, for `TANJIT_DUMP_TO`."""
        root = environment.path("TANJIT_DUMP_TO")
        return hooks.dumping(self, root) if root else contextlib.nullcontext()


@dataclass(frozen=True)
class Signature:
    """The types that one version was compiled for."""

    _inputs: tuple[Input, ...]

    def __repr__(self) -> str:
        def show(x: Input) -> str:
            shape = ", ".join("?" if n is None else str(n) for n in x.type.shape)
            return f"{x.type.dtype}[{shape}]" if issubclass(x.python_type, np.ndarray) else x.python_type.__name__

        return f"({', '.join(map(show, self._inputs))})"


def signature_of(interface: Interface) -> Signature:
    return Signature(tuple(x for x in interface.assumptions if isinstance(x, Input)))


@dataclass(frozen=True)
class Premises:
    """All that a version holds under, kept so that `explain` can say why another was needed."""

    interface: Interface
    guards: Sequence[Affine]
    atoms: Sequence[Atom]
    """The sizes and int arguments, each with its range and its value in the call that was compiled."""
    overlapping: Sequence[tuple[int, int]]

    @staticmethod
    def of(specialized: Specialized) -> Premises:
        program = specialized.program
        return Premises(specialized.interface, program.facts.guards, program.given_atoms(), program.overlapping)


class Compiled(Staged):
    """What `jit` and `grad` give."""

    # A slot named `__call__` makes calling the object call whatever the slot holds, with no Python frame between.
    __slots__ = ("__call__",)
    __call__: Callable[..., Any]
    __name__: str

    def __init__(self, target: Any, wrapped: Any, options: Options) -> None:
        functools.update_wrapper(self, wrapped, updated=())
        self.__name__ = short_name(wrapped)
        self._target, self._options, self._debugs_nans = target, options, options.debug_nans
        self._is_strict, self._profile = options.strict, Profile()
        self._has_missed = False
        """The disk cache may have the very version that did."""
        self._versions: list[Version] = []
        self._premises: list[Premises] = []
        self._entries: list[Entry] = []
        """Of each version alone."""
        self._unchained: list[Entry] = []
        self._constants: dict[Source, Any] = {}
        self._volatile: set[Source] = set()
        self.__call__ = self._missed
        if isinstance(wrapped, FunctionType):
            texts.remember(wrapped)  # the first call may come after its file has been edited

    @property
    def signatures(self) -> list[Signature]:
        """One entry for each version compiled so far."""
        return [signature_of(version.interface) for version in self._versions]

    def __repr__(self) -> str:
        return f"<compiled function {self.__name__}>"

    def __reduce__(self) -> str | tuple[Any, ...]:
        return reduced(self, (self._target, vars(self)["__wrapped__"], self._options))

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def _missed(self, /, *args: Any, **keywords: Any) -> Any:
        from tanjit.specialize.fallback.session import Session

        tried = self.__call__
        for entry in self._unchained:
            if (result := entry(*args, **keywords)) is not _NO_FIT:
                return result
        return self._run(Session(self._profile, args, keywords), tried)

    def _resume(self, session: Session, stale: Version, miss: Miss) -> Any:
        self._recover(session, stale, miss)
        return self._run(session, None)

    def _recover(self, session: Session, stale: Version, miss: Miss) -> None:
        with LOCK:
            kept = [pair for pair in zip(self._versions, self._premises) if pair[0] is not stale]
            self._versions, self._premises, self._entries, self._unchained = [], [], [], []
            self.__call__, self._has_missed = self._missed, True
            for pair in kept:
                self._chain(*pair)
        session.recover(miss)

    def _run(self, session: Session, tried: Entry | None) -> Any:
        """Compile for the call and run it, as often as it takes."""
        args, keywords = session.args, session.keywords
        for _ in range(_MOST_RUNS):
            try:
                version = self._version_for(Call(self, args, keywords, [], session), tried)
            except CompileError as error:
                raise error.with_traceback(None) from None  # the compiler's own frames say nothing to the user
            if version is None:
                return self(*args, **keywords)
            if not version.interface.rerun and not session.journal:
                return version.link(_unfit)(*args, **keywords)
            try:
                return session.run(
                    version.link(_outdated if session.journal else _unfit), version.interface.rerun or Rerun()
                )
            except Miss as miss:
                self._recover(session, version, miss)
            tried = None
        raise CompileError("this function's calls into Python keep behaving differently", "Call them outside it.")

    @with_large_stack
    def _version_for(self, call: Call, tried: Entry | None) -> Version | None:
        with LOCK:  # another thread may have compiled what this call needs while it waited here
            return self._add_version(call) if tried is None or self.__call__ is tried else None

    def _add_version(self, call: Call) -> Version:
        with call.dumping(), progress.reported(self.__name__):
            version = backend(self._options.backend).version(call)
        self._chain(version, call.premises[-1])
        if len(self._versions) in WARN_AT:
            hooks.warn_of_versions(call)
        return version

    def _chain(self, version: Version, premises: Premises) -> None:
        self._versions.append(version)
        self._premises.append(premises)
        is_full = len(self._entries) - len(self._unchained) == _LONGEST_CHAIN
        if is_full:
            self._unchained = self._entries[::-1]
        self._entries.append(linked(version, _no_fit, self._profile, self._resume))
        self.__call__ = linked(version, self._missed if is_full else self.__call__, self._profile, self._resume)

    def _static(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> set[Source]:
        numbers, names = self._options.static_argnums, self._options.static_argnames
        if not numbers and not names:
            return set()
        try:
            parameters = list(inspect.signature(self).parameters.values())
        except ValueError:
            parameters = []
        declared = [x.name for x in itertools.takewhile(lambda x: x.kind is not x.VAR_POSITIONAL, parameters)]
        places = {k % max(len(args), 1) if k < 0 else k for k in numbers}
        places |= {k for k, name in enumerate(declared) if name in names}
        named = {*names, *(declared[k] for k in places if k < len(declared))}
        given = [k in places for k in range(len(args))] + [name in named for name in keywords]
        return {Argument(k) for k, static in enumerate(given) if static}

    def _specialize(
        self, args: tuple[Any, ...], keywords: dict[str, Any], session: Session | None = None
    ) -> Specialized:
        from tanjit.specialize.entry import specialize

        speculate = max(Counter(self.signatures).values(), default=0) < _SPECULATIVE_VERSIONS
        static, target = self._static(args, keywords), backend(self._options.backend).target()
        while True:
            with deep_recursion():
                result = specialize(
                    self,
                    self.__name__,
                    args,
                    keywords,
                    static=static,
                    volatile=self._volatile,
                    speculate=speculate,
                    target=target,
                    strict=self._options.strict or ALWAYS_STRICT,
                    profile=self._profile,
                    session=session,
                )
            changed = changed_constants(result.interface, self._constants)
            if changed <= self._volatile:
                result.program.tape_budget = (self._options.tape_budget or LEAST_BUDGET) if target.checkpoints else None
                result.program.budget_follows_state = self._options.tape_budget is None
                result.program.fastmath = self._options.fastmath
                return result
            self._volatile |= changed  # a captured number that has changed once is likely to change again


def _no_fit(*args: Any, **keywords: Any) -> Any:
    return _NO_FIT


def _outdated(*args: Any, **keywords: Any) -> Any:
    raise Miss("a call into Python has changed something that the function reads")


def _unfit(*args: Any, **keywords: Any) -> Any:
    raise CompileError("something that the function reads changed while it was being compiled", "Call it again.")


@contextlib.contextmanager
def deep_recursion() -> Iterator[None]:
    """Nested code makes the compiler recurse far deeper than the code itself would."""
    with LOCK:
        limit = sys.getrecursionlimit()
        try:
            sys.setrecursionlimit(max(limit, _STACK_DEPTH))
            with rare_collections(), reporting_faults():
                yield
        finally:
            sys.setrecursionlimit(limit)


@contextlib.contextmanager
def rare_collections() -> Iterator[None]:
    """A collection follows at its end, so one of these should be around all the stages."""
    thresholds = gc.get_threshold()
    try:
        gc.set_threshold(*_COLLECTIONS if thresholds[0] else thresholds)
        yield
    finally:
        gc.set_threshold(*thresholds)


def optimized(specialized: Specialized, until: str | None = None) -> Program:
    from tanjit.api import pipeline

    program = specialized.program
    with deep_recursion():
        specialized.interface.apart = pipeline.must_stay_apart(program)
        for name, program in pipeline.stages(specialized.program):  # noqa: B007
            if name == until:
                break
    return program
