"""What one specialisation keeps track of for its calls into Python."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tanjit.core.boundary.interface import Source
from tanjit.core.faults import Fault, literal
from tanjit.core.nodes import Region, Value
from tanjit.errors import PACKAGE, CompileError, Line
from tanjit.ir.nodes import Definition
from tanjit.naming import module_name
from tanjit.specialize.fallback.profile import Behaviour, Key, Place, Profile, StrictError, Untaken
from tanjit.specialize.fallback.session import Session, held_object
from tanjit.specialize.values.objects import Obj, Term

if TYPE_CHECKING:
    from tanjit.specialize.fallback.guards import Guard
    from tanjit.specialize.fallback.rehearsal import Rehearsal
    from tanjit.specialize.interpreter.machine import Activation
    from tanjit.specialize.limits import Effort

STANDARD = "python"
LIBRARIES = ("numpy", "scipy", STANDARD)
_FIRST_WORK, MOST_WORK = 14_000, 140_000
_INSTALLED = re.compile(r".*[\\/](?:site|dist)-packages[\\/]([^\\/]+)")


class Learnt(Exception):
    """The profile has learnt something that the code so far does not allow for."""


@dataclass(frozen=True)
class Trap(Fault):
    """In place of a call that no run has come to."""

    key: Key = Key((), "", ())  # noqa: RUF009
    delegates: bool = False

    @staticmethod
    def of(key: Key, reason: CompileError, *, delegates: bool) -> Trap:
        return Trap(CompileError, (literal(reason.cause), literal(reason.remedy)), key=key, delegates=delegates)

    def exception(self, details: Sequence[Any]) -> Untaken:
        return Untaken(self.key, self.delegates, *(text.format() for text in self.args))


@dataclass(frozen=True)
class FromPython(Fault):
    """An exception that Python has made. The check's first operand is its handle."""

    def exception(self, details: Sequence[Any]) -> BaseException:
        error: BaseException = held_object(details[0])
        return error


@dataclass
class Fallback:
    profile: Profile = field(default_factory=Profile)
    session: Session | None = None
    """Without one, nothing may run, and the result of a call that is not in the profile is unknown."""
    can_rerun: bool = False
    is_strict: bool = True
    guards: list[Guard] = field(default_factory=list)
    """The calls that are being compiled, and that Python could make instead."""
    compiled: dict[Place, list[tuple[Region, Term, tuple[Term, ...], dict[str, Term]]]] = field(default_factory=dict)
    """Those that have been, each with its function and operands."""
    refusals: list[CompileError] = field(default_factory=list)
    search_ends: float = float("inf")
    """The work at which the search for more of them is given up."""
    installed_since: int | None = None
    """The work that had been done when the outermost open call of installed code began."""
    home: set[str] = field(default_factory=set)
    """The packages of the function that was given to `jit`, and of its wrappers."""
    handed: dict[Source, int] = field(default_factory=dict)
    """The objects from outside that calls are given, numbered."""
    constants: dict[int, Any] = field(default_factory=dict)
    """The opaque constants that they are given, by identity."""
    lent_cells: dict[Obj, tuple[Behaviour, int]] = field(default_factory=dict)
    """Cells of which Python keeps a copy, which is right while they don't change."""
    world: Obj | None = None
    """Inside a derivative, a cell with a float that stands for all that Python remembers."""
    differentiated: dict[int, list[Value]] = field(default_factory=dict)
    """For each opaque object in a differentiated argument, an operand that makes a result depend on the arguments."""
    outside_journal: int = 0
    """How many steps of a place lead to the function whose effects are being recorded or replayed."""
    probed: set[Behaviour] = field(default_factory=set)
    """Those of the calls that are emitted only to be learnt from."""
    misses_in_rules: bool = False
    lenders: dict[Value, Term] = field(default_factory=dict)
    """For each copy of an array that Python still has, that array."""
    givers: dict[Value, Behaviour] = field(default_factory=dict)
    """For each array that a call gives, that call's."""
    makers: dict[int, tuple[Term, Guard]] = field(default_factory=dict)
    """By identity, stand-ins for a library's objects and installed code's arrays, each with the call that gave it."""
    calls: int = 0
    """How many have been emitted."""
    before_call: Callable[[], object] = tuple
    """It may raise, where no call is to be made."""
    has_packages: bool = False
    """It has compiled an installed package's code, other than NumPy's and SciPy's, that Python can't take over."""
    has_traps: bool = False
    """Some path can't be compiled, and Python would take over the call that it is in."""
    has_open_calls: bool = False
    has_escapes: bool = False
    rehearsal: Rehearsal | None = None

    def patience(self, effort: Effort) -> int:
        """How much more work installed code may take in this call of the function, before Python is to run it."""
        spent = self.session.installed_work if self.session else 0
        spent += 0 if self.installed_since is None else effort.work - self.installed_since
        return (MOST_WORK if self.profile.is_worth_more else _FIRST_WORK) - spent

    @contextlib.contextmanager
    def in_installed_code(self, effort: Effort, budget: int) -> Iterator[None]:
        outer = self.installed_since
        self.installed_since = effort.work if outer is None else outer
        try:
            with effort.within(budget):
                yield
        finally:
            if outer is None and self.session:
                self.session.installed_work += effort.work - self.installed_since
            self.installed_since = outer

    def before_change(self, obj: Obj) -> None:
        """If Python keeps a copy of an object that compiled code changes, that copy has to be the object."""
        if obj in self.lent_cells:
            behaviour, k = self.lent_cells[obj]
            behaviour.changed.add(k)
            raise Learnt

    @contextlib.contextmanager
    def using(self, x: Term) -> Iterator[None]:
        """If our stand-in for an object can't be used so, start again and have Python make the real one."""
        try:
            yield
        except CompileError as error:
            self.remake(x, error)
            raise

    def remake(self, x: Term, reason: CompileError) -> None:
        guard = self.makers[id(x)][1] if id(x) in self.makers and not isinstance(reason, StrictError) else None
        if guard is None or guard.key in self.profile.undelegable or guard.key in self.profile.delegated:
            return
        if self.session is None or self.session.forget_inside(guard.key, in_place=False):
            self.profile.delegated[guard.key] = reason
            raise Learnt

    def deferred(self, error: CompileError) -> Fault:
        """What a path that can't be compiled raises if it is taken."""
        guard = next((guard for guard in reversed(self.guards) if guard.may_call), None)
        if guard is None or isinstance(error, StrictError):
            return Fault(CompileError, (literal(error.cause), literal(error.remedy)))
        self.has_traps = True
        return Trap.of(guard.key, error, delegates=True)


def place_of(stack: Sequence[Activation]) -> Place:
    return tuple((x.definition.name, _step_of(x)) for x in stack if x.package != "tanjit")


def _step_of(activation: Activation) -> int:
    """The test of a value has a place of its own, or what the call that gave it has done would count as inside it."""
    statement = activation.site.id if activation.site else 0
    return -statement if activation.is_testing else statement


def file_of(definition: Definition) -> str:
    line = definition.ir.block(1).branches[-1].line
    return line.file if isinstance(line, Line) else ""


@functools.cache
def package_of(file: str) -> str:
    """That of an installed file, or nothing for the user's own."""
    if file.startswith(PACKAGE):
        return "tanjit"
    if installed := _INSTALLED.match(file):
        return installed[1]
    return STANDARD if file.startswith((os.path.dirname(os.__file__) + os.sep, "<frozen ")) else ""


def package_of_class(kind: type) -> str:
    return package_of(getattr(sys.modules.get(module_name(kind)), "__file__", None) or "")
