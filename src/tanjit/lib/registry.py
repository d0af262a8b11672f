"""How each callable compiles, keyed by the object itself. `specialize/interpreter/calls.py` follows the rules."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from tanjit.lib.values import Arg

Implementation = Callable[..., Any]
Emitter = Callable[..., "Arg"]
F = TypeVar("F", bound=Implementation)
E = TypeVar("E", bound=Emitter)
_SCIPY = "tanjit.lib.scipy"


@dataclass(frozen=True)
class Rule:
    """The ways to compile a call, in the order in which they are tried, and then what else is known of it."""

    at_compile_time: bool = False
    """It is pure, and Python runs it while its caller is compiled. Its arguments must be known then."""
    rewrite: Implementation | None = None
    """Python that is compiled in its place."""
    handler: Implementation | None = None
    """It takes the specialiser's machine and then the call's values, and may give `DECLINED`."""
    folds: bool = False
    """A call on constants is made at compile time."""
    emitter: Emitter | None = None
    """It takes a builder and then the call's values, and emits Core. Its derivative is that of the Core."""

    passive: bool = False
    """It only moves values about, and so takes a union as it is."""
    is_final: bool = False
    """Where it refuses, the library's source would do no better."""
    calls_python: bool = False
    """Python runs it, so a call takes the GIL."""
    converts: bool = False
    """It sees only `np.asarray` of its first argument, which may therefore be another library's array."""
    subscript: Emitter | None = None
    """For an object such as `np.r_`, the emitter of `it[key]`."""
    stand_in: Implementation | None = None
    """For a class whose instances never change: from one to an object of ours that is compiled for it, or to None."""


RULES: dict[Any, Rule] = {}
"""A method is there as, for example, `np.ndarray.sum`, and an attribute of arrays and numbers as ".shape"."""
NO_RULE = Rule()


def rule_of(target: object) -> Rule:
    try:
        if target not in RULES:
            load_imported()
    except TypeError:  # it can't be hashed
        return NO_RULE
    return RULES.get(target, NO_RULE)


def emitter_of(target: object) -> Emitter:
    found = RULES[target].emitter
    assert found
    return found


def is_registered(target: object) -> bool:
    rule = rule_of(target)
    return bool(rule.emitter or rule.rewrite)


def declare(*targets: object, **facts: Any) -> None:
    RULES.update({target: replace(RULES.get(target, NO_RULE), **facts) for target in targets})


def registering(way: str, *targets: object, **facts: Any) -> Callable[[F], F]:
    def register(function: F) -> F:
        declare(*targets, **{way: function}, **facts)
        return function

    return register


def emits(*targets: object) -> Callable[[E], E]:
    return registering("emitter", *targets)


def kernel(emitter: Emitter) -> Implementation:
    """Turn an emitter into a function that our compiled Python calls, with the arguments after the builder."""

    def compiled_only(*args: Any, **keywords: Any) -> Any:
        raise TypeError(f"`{emitter.__name__}` exists only in compiled code")

    declare(functools.update_wrapper(compiled_only, emitter, updated=()), emitter=emitter)
    del compiled_only.__wrapped__  # type: ignore[attr-defined]
    return compiled_only


def rewrites(*targets: object) -> Callable[[F], F]:
    return registering("rewrite", *targets)


def attribute(name: str) -> Callable[[E], E]:
    return emits(f".{name}")


def load(name: str) -> None:
    """Import one of our modules, or all those of a package, which registers what they have."""
    for found in pkgutil.iter_modules(getattr(importlib.import_module(name), "__path__", ())):
        load(f"{name}.{found.name}")


@functools.cache
def _waiting() -> list[str]:
    return [found.name for found in pkgutil.iter_modules(importlib.import_module(_SCIPY).__path__)]


def load_imported() -> None:
    """Register the functions of those modules of SciPy that the program has imported. It can't be calling others."""
    for name in [name for name in _waiting() if sys.modules.get(f"scipy.{name}")]:
        load(f"{_SCIPY}.{name}")
        _waiting().remove(name)


def load_required() -> None:
    for name in ("constant_functions", "staging", "python", "numpy"):
        load(f"tanjit.lib.{name}")


def load_installed() -> None:
    """Register every function, and so import the modules of SciPy if it is installed."""
    load_required()
    for name in list(_waiting()) if importlib.util.find_spec("scipy") else ():
        if importlib.util.find_spec(f"scipy.{name}"):
            importlib.import_module(f"scipy.{name}")
    load_imported()
