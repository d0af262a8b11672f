"""A call that is being compiled, and that Python could make instead."""

from __future__ import annotations

import copy
import functools
from types import FunctionType

from tanjit.core.boundary.classes import is_ours
from tanjit.core.nodes import Region
from tanjit.errors import CompileError
from tanjit.ir import cfg
from tanjit.lib.values import Array, type_of
from tanjit.naming import in_library, module_name
from tanjit.specialize.fallback import opaque
from tanjit.specialize.fallback.emission import call_in_python
from tanjit.specialize.fallback.outcomes import Outcome
from tanjit.specialize.fallback.profile import Key, Place
from tanjit.specialize.fallback.state import LIBRARIES, file_of, package_of, package_of_class, place_of
from tanjit.specialize.interpreter.machine import Machine
from tanjit.specialize.values import objects
from tanjit.specialize.values.held import is_opaque, is_opaque_constant
from tanjit.specialize.values.objects import DECLINED, Func, Growing, KnownFunction, Term

_LARGE_STORE = 256


class Guard:
    """A call that is being compiled, with all that it takes to go back to its start."""

    def __init__(self, m: Machine, fn: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> None:
        self.m, self.fn, self.args, self.keywords = m, fn, args, keywords
        self.may_call = m.may_call_python()
        self.is_strict, self.stack = not self.may_call, m.stack
        region = self.region = m.b.region
        self.depth, self.position, self.operations = len(m.stack), m.b.position, m.effort.operations
        self.place = place_of(m.stack)
        self.sizes = len(region.statements), len(region.shared), len(m.inputs.originals), len(m.windows)
        self.known = region.known.by_newest.copy()
        may_fail = is_code(fn) or m.fallback.calls or any(map(is_opaque, args))
        self.contents = m.store.contents.copy() if may_fail or len(m.store.contents) < _LARGE_STORE else None

    @functools.cached_property
    def key(self) -> Key:
        return _key(self.place, self.fn, self.args, self.keywords)

    @property
    def is_installed(self) -> bool:
        """Whether the callee is of a package other than NumPy, SciPy and the standard library."""
        return package_of_callee(self.fn) not in ("", "tanjit", *LIBRARIES)

    @property
    def has_loops(self) -> bool:
        """Whether the callee's own code has one, or the code that is being compiled is in one that the call began."""
        opened = self.m.known.open_regions()
        if any(region.repeats for region in opened[opened.index(self.region) + 1 :]):
            return True
        return len(self.stack) > self.depth and bool(cfg.loops(self.stack[self.depth].definition.ir))

    def has_compiled_twin(self) -> bool:
        """Whether the code so far has this very call compiled, as in an earlier iteration of an unrolled loop.

        The next version would have Python make both, and the first would then get the result of the second.
        """
        opened = self.m.known.open_regions()

        def is_kept(region: Region) -> bool:
            if region in opened or region.parent is None:
                return True
            return any(region in s.regions for s in region.parent.statements) and is_kept(region.parent)

        earlier = self.m.fallback.compiled.get(self.place, ())
        return any(_key(self.place, *call[1:]) == self.key and is_kept(call[0]) for call in earlier)

    def settled(self) -> Guard:
        """For keeping, after the call."""
        self.stack, self.contents = [copy.copy(x) for x in self.stack[: self.depth]], None
        return self

    def roll_back(self) -> bool:
        """False if only a new start can undo what has been done."""
        m, region, (statements, shared, originals, windows) = self.m, self.region, self.sizes
        del m.stack[self.depth :], m.windows[windows:]
        m.b.position = self.position
        if self.contents is None or (m.b.on_effect and len(region.statements) > statements):
            return False
        if any(obj.box for obj in self.contents):
            return False
        dropped = set(region.statements[statements:])
        del region.statements[statements:]
        for helper in m.helpers.values() if dropped and region is m.b.root else ():  # they may use what is dropped
            helper.outlined.clear()
        while len(region.shared) > shared:
            region.shared.popitem()
        region.loaded.clear()
        region.known.by_newest, m.store.contents = self.known.copy(), self.contents.copy()
        loaded = (x for contents in list(m.inputs.originals.values())[originals:] for x in objects.leaves(contents))
        return not any(getattr(_value_in(x), "statement", None) in dropped for x in loaded)

    def delegate(self, reason: CompileError, expected: Outcome | None = None) -> Term:
        is_lookup = self.fn is getattr and len(self.args) == 2 and is_opaque_constant(self.args[0])
        if is_lookup and (method := opaque.bound_method(self.args[0], str(self.args[1]))) is not DECLINED:
            return method
        if (result := opaque.on_each_path(self.m, self.fn, self.args, self.keywords)) is not DECLINED:
            return result
        fn, args = opaque.as_python_has_it(self.m, self.fn, self.args)
        return call_in_python(self.m, self.key, reason, fn, args, self.keywords, expected)


def _value_in(leaf: Term) -> object:
    """The Core value that it stands on, if it has one."""
    if isinstance(leaf, Growing):
        return leaf.items
    return leaf.ref if isinstance(leaf, Array) else getattr(leaf, "value", getattr(leaf, "box", None))


def _key(place: Place, fn: Term, args: tuple[Term, ...], keywords: dict[str, Term]) -> Key:
    operands = (*map(_described, args), *(f"{name}={_described(x)}" for name, x in keywords.items()))
    return Key(place, opaque.name_of_call(fn, args), operands)


def _described(x: Term) -> str:
    if isinstance(x, Array):
        return f"{x.ref.dtype}[{x.ref.rank}]"
    return repr(x) if isinstance(x, str) else "opaque " * is_opaque(x) + type_of(x).__name__


def is_code(fn: Term) -> bool:
    return isinstance(fn, KnownFunction | Func) or (isinstance(fn, type) and not in_library(module_name(fn)))


def package_of_callee(fn: Term) -> str:
    if isinstance(fn, Func):
        return package_of(file_of(fn.definition))
    fn = fn.function if isinstance(fn, KnownFunction) else fn
    if isinstance(fn, FunctionType):
        return package_of(fn.__code__.co_filename)
    if is_ours(module_name(fn)):
        return "tanjit"
    return package_of_class(fn) if isinstance(fn, type) else ""
