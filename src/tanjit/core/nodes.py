"""Core as data: SSA values, statements, and regions nested inside statements."""

from __future__ import annotations

import enum
import itertools
import math
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tanjit.core.marks import UNMARKED, Marks
from tanjit.core.symbolic.affine import Affine, Atom
from tanjit.core.symbolic.facts import Facts, Inequalities
from tanjit.core.target import PORTABLE, Target
from tanjit.core.types import INT, DType, List, Ref, Scalar, Tensor, Type
from tanjit.errors import Position

if TYPE_CHECKING:
    from tanjit.core.faults import Fault

next_id = itertools.count().__next__


class Value:
    __slots__ = ("__weakref__", "dtype", "extents", "form", "id", "is_index", "is_memory", "is_settled", "is_tensor",
                 "region", "statement", "type")  # fmt: skip
    dtype: DType
    """Not set for a list."""
    form: Affine
    """Its symbolic value; set for int64 scalars only."""

    def __init__(self, type: Type, region: Region | None, extents: tuple[Affine, ...] = ()) -> None:
        self.type, self.region, self.extents = type, region, extents
        self.statement: Statement | None = None
        self.id, self.is_settled = next_id(), False  # ids go up in the order of definition
        # Every pass asks these of every value. Only a list's type is ever changed, and to another list's.
        kind = type.__class__
        self.is_tensor, self.is_memory = kind is Tensor, kind is Ref or kind is List
        if not isinstance(type, List):
            self.dtype = type.dtype
        self.is_index = kind is Scalar and self.dtype == INT

    def __repr__(self) -> str:
        return f"%{self.id}"

    @property
    def rank(self) -> int:
        return len(self.extents)

    @property
    def ref(self) -> Ref:
        assert isinstance(self.type, Ref)
        return self.type

    @property
    def fields(self) -> tuple[Type, ...]:
        assert isinstance(self.type, List)
        return self.type.fields

    def made_by(self, *ops: Op) -> Statement | None:
        return self.statement if self.statement and self.statement.op in ops else None


class Const(Value):
    """A scalar constant. Equal constants are one object."""

    __slots__ = ("value",)
    value: Any

    def __repr__(self) -> str:
        return str(self.value)


_constants: weakref.WeakValueDictionary[tuple[DType, bytes], Const] = weakref.WeakValueDictionary()


_small_ints: list[Const] = []


def const(value: Any, dtype: DType = INT) -> Const:
    if dtype is INT and type(value) is int and 0 <= value < len(_small_ints):
        return _small_ints[value]
    scalar = dtype.type(value)
    key = dtype, scalar.tobytes()
    found = _constants.get(key)
    if found is None:
        found = _constants[key] = Const(Scalar(dtype), None)
        found.value = scalar
        if dtype == INT:
            found.form = Affine(int(scalar))
    return found


def is_const(value: Value, number: Any) -> bool:
    return type(value) is Const and bool(value.value == number)


_small_ints += [const(k) for k in range(256)]
ZERO: Value = const(0)
ONE: Value = const(1)
TRUE: Value = const(True, np.dtype(bool))
FALSE: Value = const(False, np.dtype(bool))


class Effect(enum.Enum):
    PURE = enum.auto()
    FRESH = enum.auto()  # makes a new buffer or list
    READ = enum.auto()  # of its operands' memory
    WRITE = enum.auto()  # to its first operand; it may read all of them
    RAISE = enum.auto()
    CONTROL = enum.auto()  # whatever its regions or its callee do


_CONTROL = Effect.CONTROL  # an enum's attributes are slow to get
Result = tuple[Type, tuple[Affine | None, ...]]
"""A type, with the symbolic extents that are known."""


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    effect: Effect
    infer: Callable[..., Sequence[Result]]
    """The type rule: from the operands and attributes to the results. It raises `CoreError` on a misfit."""
    evaluate: Callable[..., Any]
    """The meaning, in NumPy: from the operands' values and the attributes to the result, or a tuple of several."""

    def __repr__(self) -> str:
        return self.name


class CoreError(RuntimeError):
    """Malformed Core."""


def need(condition: object, message: str) -> None:
    if not condition:
        raise CoreError(message)


@dataclass(eq=False, slots=True)
class Statement:
    op: Op
    operands: tuple[Value, ...]
    attributes: dict[str, Any]
    results: tuple[Value, ...]
    position: Position
    regions: tuple[Region, ...] = ()
    marks: Marks = UNMARKED

    def __getitem__(self, attribute: str) -> Any:
        return self.attributes[attribute]

    @property
    def result(self) -> Value:
        (result,) = self.results
        return result

    @property
    def body(self) -> Region:
        """Of a loop or a `grad`."""
        (body,) = self.regions
        return body


Path = tuple[Statement, ...]
"""A statement, after those that it is nested in."""


class Region:
    def __init__(self, parent: Region | None, *, repeats: bool = False) -> None:
        self.parent, self.repeats = parent, repeats
        self.depth: int = parent.depth + 1 if parent else 0
        self.parameters: list[Value] = []
        self.statements: list[Statement] = []
        self.yields: tuple[Value, ...] = ()
        self.earlier: list[Statement] | None = None
        """While a pass builds it again in place, the statements that it had."""
        # What a builder knows at the end of the region.
        self.shared: dict[Any, Value] = {}
        self.loaded: dict[tuple[Op, tuple[Value, ...]], tuple[Value, ...]] = {}
        self.known: Inequalities = Inequalities(parent.known if parent else None)

    @property
    def counter(self) -> Value:
        """Of a loop's body."""
        return self.parameters[0]

    @property
    def outermost(self) -> Region:
        """The body of its function."""
        return self.parent.outermost if self.parent else self

    @property
    def given(self) -> list[Statement]:
        """Its statements as the running pass found them."""
        return self.statements if self.earlier is None else self.earlier

    def walk(self) -> Iterator[Statement]:
        """Every statement, each before those nested in it."""
        pending = [iter(self.statements)]  # nested generators would pass each statement up through every level
        while pending:
            for statement in pending[-1]:
                yield statement
                if statement.regions:
                    pending += [iter(region.statements) for region in reversed(statement.regions)]
                    break
            else:
                pending.pop()

    def flattened(self) -> list[Statement]:
        """What `walk` gives, at once."""
        _gather(self, found := list[Statement](), [])
        return found

    def paths(self, outer: Path = ()) -> Iterator[Path]:
        """As `walk`, with what each is nested in."""
        for statement in self.statements:
            yield (*outer, statement)
            for inner in statement.regions:
                yield from inner.paths((*outer, statement))

    def varies(self, form: Affine) -> bool:
        """Whether the form depends on a value that is defined inside it."""
        return any(self.encloses(atom.region) for atom in form.terms)

    def encloses(self, inner: Region | None) -> bool:
        while inner is not None and inner.depth > self.depth:
            inner = inner.parent
        return inner is self

    def sees(self, value: Value) -> bool:
        return value.region is None or value.region.encloses(self)

    def free_values(self) -> list[Value]:
        """What it uses and does not define, constants aside."""
        used = [x for statement in self.walk() for x in uses(statement)] + list(self.yields)
        return [x for x in dict.fromkeys(used) if x.region is not None and not self.encloses(x.region)]


def uses(statement: Statement) -> tuple[Value, ...]:
    """Its operands, and what its own regions yield."""
    if not statement.regions:
        return statement.operands
    return (*statement.operands, *(x for region in statement.regions for x in region.yields))


@dataclass(eq=False)
class Function:
    name: str
    body: Region
    result_types: tuple[Type, ...] = ()


class Rarity(enum.Enum):
    """Code that few calls need, and that can double the size of a derivative."""

    CHECKPOINTS = enum.auto()
    AMBIGUITY_PROBES = enum.auto()


@dataclass(eq=False)
class Program:
    main: Function
    facts: Facts = field(default_factory=Facts)
    overlapping: tuple[tuple[int, int], ...] = ()
    """Pairs of parameters that may share memory. The entry point guards that no other pair does, if one is written."""
    target: Target = PORTABLE
    tape_budget: int | None = None
    """The bytes of tape past which a loop keeps snapshots instead."""
    budget_follows_state: bool = False
    """A loop whose state is large may take more."""
    debug_nans: bool = False
    """Derivatives are to be tested for NaN, as its values already are."""
    fastmath: bool = False
    """Reductions may be reordered, and arithmetic that decides nothing may be rounded in another way."""
    put_off: Mapping[Rarity, Fault] = field(default_factory=dict)
    """The code that a pass may leave out. In its place goes a check, whose fault has the program compiled again."""
    most_spelled: float = math.inf
    """The size of the largest array that may yet be made scalars. One that was too many for a pass stays so."""
    is_settled: bool = False
    """It has been through a pass that `edits`, so the next may build it again in place."""

    def functions(self) -> list[Function]:
        return [self.main, *callees(self.main.body)]

    def returned(self) -> set[Value]:
        """What any of its functions gives."""
        return {x for function in self.functions() for x in function.body.yields}

    def given_atoms(self) -> list[Atom]:
        """The sizes and ints that a call gives, each of which an entry point must find within its range."""
        forms = [form for x in self.main.body.parameters for form in ([x.form] if x.is_index else x.extents)]
        return [atom for form in forms for atom in form.terms]

    def walk(self) -> Iterator[Statement]:
        return iter(walk_with_callees([self.main.body]))


def walk_with_callees(regions: Sequence[Region]) -> list[Statement]:
    """The statements of some regions, and then of each function that they call, directly or not."""
    bodies, found, called = list(regions), list[Statement](), list[Function]()
    for body in bodies:
        count = len(called)
        _gather(body, found, called)
        bodies += [x.body for x in called[count:] if x.body not in regions]
    return found


def _gather(region: Region, found: list[Statement], called: list[Function]) -> None:
    """Every pass walks the program several times, so this looks at each statement once."""
    start, statements = 0, region.statements
    for k in [k for k, s in enumerate(statements) if s.op.effect is _CONTROL]:
        found += statements[start : k + 1]
        start, s = k + 1, statements[k]
        for inner in s.regions:
            _gather(inner, found, called)
        if not s.regions and s["callee"] not in called:
            called.append(s["callee"])
    found += statements[start:]


def callees(region: Region) -> list[Function]:
    """The functions that a region calls, directly or not."""
    found: list[Function] = []
    _gather(region, [], found)
    for callee in found:
        _gather(callee.body, [], found)
    return found


def recursive_functions(program: Program) -> set[Function]:
    return {function for function in callees(program.main.body) if function in callees(function.body)}
