"""Write a short random program over every dtype, with objects, lists, errors and early exits.

Python runs each expression as it is drafted, so the generator needs no typing rules of its own: it keeps what NumPy
accepts. Variables hold only what IEEE arithmetic fixes to the bit, so no comparison depends on rounding. What may round
otherwise is returned and never used.
"""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np

from random_programs.drafting import Dice, indented
from random_programs.mixed_inputs import DTYPES, PARAMETERS, PRELUDE, MixedCall

_OPERATORS = "+ + - - * * / // % & | ^ << >> < <= == != >".split()
_IN_PLACE = "= = = += += -= *= /= //= %= &= |= ^=".split()
_UNARY = [
    *("-{}", "~{}", "abs({})", "+{}", "{} ** 2", "(not {})", "float({})", "int({})", "bool({})", "round({})"),
    *(f"np.{name}({{}})" for name in "sign floor ceil rint trunc sqrt square isnan isinf isfinite logical_not".split()),
    *(f"np.{name}({{}})" for name in "conj real imag copy nan_to_num zeros_like ones_like asarray atleast_1d".split()),
    *(f"np.{name}({{}})" for name in "any all argmax argmin count_nonzero ravel flip diff transpose tril size".split()),
    *("{}.T", "{}.item()", "len({})", "{}[None]", "{}[..., None]", "np.roll({}, k)", "np.repeat({}, 2)"),
    *("np.any({}, axis=0)", "np.argmax({}, axis=-1)", "np.argsort({}, kind='stable')", "np.flatnonzero({})"),
    # Which zero wins a tie is not fixed, and adding one makes both positive.
    *(f"(np.{name} + False)" for name in ("max({})", "min({})", "max({}, axis=0)", "min({}, axis=-1)", "sort({})")),
]
_BINARY = [
    *(f"(np.{name}({{}}, {{}}) + False)" for name in "maximum minimum fmax fmin".split()),
    *(f"np.{name}({{}}, {{}})" for name in "logical_and logical_xor fmod add subtract full_like append outer".split()),
    *("np.concatenate(({}, {}))", "np.stack(({}, {}))", "np.array([{}, {}])", "divmod({}, {})[1]"),
    *("(np.clip({}, {}, 2) + False)", "np.array_equal({}, {})", "np.where({} > 0, {}, 1)"),
]
_TOTALS = [
    *(f"np.{name}({{}})" for name in "sum cumsum mean nansum trace".split()),
    *("np.sum({}, axis=0)", "np.sum({}, axis=-1, keepdims=True)", "np.mean({}, axis=0)", "np.cumsum({}, axis=0)"),
    # No `np.dot`: by a scalar zero, it lets BLAS drop a NaN.
    *("np.vdot({}, {})", "({} @ {})", "np.prod({}[..., :2], axis=-1)"),
]
_ELEMENTARY = [
    *(f"np.{name}({{}})" for name in "exp sin cos tanh log log1p arctan expm1 cbrt".split()),
    *("np.hypot({}, {})", "np.arctan2({}, {})", "np.power({}, 3)", "np.logaddexp({}, {})"),
]
_COMPLEX = ["abs({})", "({} * {})", "({} + {})"]
_KEYS = "0 -1 k 1: :-1 ::-1 ::2 :k k: :0 ... ...,0 ...,k :,1: :,:1 0,0 -1,k picks ...,picks".split()
_REAL_LITERALS = "0 1 2 3 -1 200 0.5 -1.5 0.1 0.0 True np.inf np.nan".split()
_LITERALS = [*_REAL_LITERALS, "1j"]
_HANDLED = ["IndexError", "ValueError", "(ZeroDivisionError, OverflowError)", "Trouble", "LookupError", "Exception"]


def generate(seed: int) -> str:
    """The source of `program(PARAMETERS)`, which returns a tuple of exact results and one of rounded results."""
    with warnings.catch_warnings(action="ignore"):
        return _Generator(seed).module()


def _kind(x: Any) -> tuple[Any, ...]:
    return type(x), np.result_type(x), np.ndim(x)


class _Generator(Dice):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.values: dict[str, Any] = {}
        exec(PRELUDE, self.values)
        self.values |= zip(PARAMETERS.split(", "), MixedCall(seed, seed, 3, 4).arguments(self.values["State"]))
        self.names = ["x", "x", "y", "y", "z", "s", "a", "k", "state.field", "state.total"]
        self.locals: list[str] = []
        self.counters: list[str] = []

    def value(self, text: str) -> Any:
        """None if Python raises."""
        try:
            return eval(text, self.values)
        except Exception:
            return None

    def draft(self, make, wanted=lambda x: True, otherwise: str = "a") -> str:
        for _ in range(30):
            if (x := self.value(text := make())) is not None and np.size(x) < 200 and wanted(x):
                return text
        return otherwise

    # Expressions

    def leaf(self) -> str:
        name = self.pick(*self.names, *self.locals, *self.locals, *self.counters)
        if self.chance(0.3):
            keys = [*_KEYS, *self.counters * 6, *(f"{key}{i}" for i in self.counters for key in (":", "...,") * 2)]
            return self.draft(lambda: f"{name}[{self.pick(*keys)}]", otherwise=name)
        return name

    def filled(self, pattern: str, depth: int) -> str:
        operands = [self.expression(depth - 1) for _ in range(pattern.count("{}"))]
        if len(operands) == 2 and self.chance(0.25):
            operands[self.random.randrange(2)] = self.pick(*_LITERALS)
        if any(np.iscomplexobj(self.value(x)) for x in operands) and not self.takes_complex(pattern):
            return "None"
        return pattern.format(*(f"({x})" for x in operands))

    def takes_complex(self, pattern: str) -> bool:
        """Complex numbers have no order to rely on, and only their sums are exact."""
        harmless = "+ {}", "- {}", "==", "!=", "conj", "real", "imag", "copy", "flip", "ravel", "stack", ".T", "isnan"
        return pattern in _COMPLEX[1:] or any(word in pattern for word in harmless)

    def expression(self, depth: int) -> str:
        if depth <= 0 or self.chance(0.2):
            return self.leaf()

        def make() -> str:
            operator, cast = f"({{}} {self.pick(*_OPERATORS)} {{}})", f"{{}}.astype(np.{self.pick(*DTYPES)})"
            if self.chance(0.1):
                return self.joined()
            if self.chance(0.06):
                chosen = self.expression(depth - 1)
                return self.pick(f"{chosen}[{chosen} > 0]", f"np.where({self.leaf()} > 0, {chosen}, {self.leaf()})")
            pattern = self.pick(operator, operator, operator, cast, *self.random.sample(_UNARY, 2), self.pick(*_BINARY))
            return self.filled(pattern, depth)

        return self.draft(make, otherwise=self.leaf())

    def number(self) -> str:
        return self.draft(lambda: self.expression(1), lambda x: np.ndim(x) == 0 and not np.iscomplexobj(x))

    def scalar(self) -> str:
        return self.draft(self.number, np.isscalar)

    def joined(self) -> str:
        """One of two numbers, most often of two types."""
        first, second = (self.draft(self.leaf, lambda x: np.isscalar(x) and np.isrealobj(x)) for _ in range(2))
        second = self.pick(second, self.pick(*_REAL_LITERALS))
        return self.pick(f"min({first}, {second})", f"max({second}, {first})", f"({first} if k else {second})")

    def condition(self) -> str:
        simple = f"{self.number()} {self.pick('<', '>', '==', '>=')} {self.pick('0', '1', self.number())}"
        return self.pick(simple, simple, f"np.any({self.leaf()} == 1)", f"{simple} and k", f"k > 1 or not {simple}")

    def like(self, name: str) -> str:
        """A real number of any type for a real number, and otherwise an expression of the variable's own kind."""
        kind = _kind(old := self.value(name))
        if np.isscalar(old) and not np.iscomplexobj(old) and self.chance(0.7):
            text = self.pick(self.scalar(), self.scalar(), self.pick(*_REAL_LITERALS))
            return f"({text}) % 5" if type(self.value(text)) is int else text
        text = self.draft(lambda: self.expression(self.pick(1, 2)), lambda x: _kind(x) == kind, otherwise=name)
        return f"({text}) % 5" if kind[0] is int else text

    # Statements

    def runs(self, line: str) -> bool:
        try:
            exec(line, self.values)
        except Exception:
            return False
        return True

    def write(self) -> list[str]:
        for _ in range(30):
            target, operator = self.leaf(), self.pick(*_IN_PLACE)
            if not isinstance(self.value(target.partition("[")[0]), np.ndarray):
                continue
            target += "" if target.endswith("]") else self.pick("[...]", "[...]", f"[{target} > 0]")
            value = self.pick(self.expression(2), self.expression(1), self.pick(*_LITERALS))
            if np.iscomplexobj(self.value(value)) and not np.iscomplexobj(self.value(target)):
                continue
            exact = operator in ("=", "+=", "-=") or not np.iscomplexobj(self.value(target))
            if exact and self.runs(line := f"{target} {operator} {value}"):
                return [line]
        return ["pass"]

    def block(self, depth: int) -> list[str]:
        return indented([line for _ in range(self.pick(1, 1, 2)) for line in self.statement(depth + 1)])

    def loop(self, depth: int) -> list[str]:
        i = f"i{len(self.counters)}"
        count = self.draft(lambda: self.pick(f"len({self.leaf()})", "len(picks)", "k"), otherwise="k")
        self.values[i] = 1
        self.counters.append(i)
        body = self.block(depth)
        self.counters.pop()
        if self.chance(0.2):
            return [f"{i} = -1", f"while {i} + 1 < min({count}, 5):", f"    {i} += 1", *body]
        return [f"for {i} in range({count}):", *body]

    def statement(self, depth: int) -> list[str]:
        ways = ["write"] * 4 + ["assign", "assign", "note", "leave"] + ["loop", "loop", "if", "try"] * (depth < 2)
        match self.pick(*ways):
            case "write":
                return self.write()
            case "assign":
                name = self.pick(*self.locals, "state.total", "state.field")
                return [f"{name} = {self.like(name)}"]
            case "note":
                number = self.pick(f"float({self.number()})", self.scalar())
                return [self.pick(f"state.log.append({number})", f"state.add({number})", f"table['a'] = {number}")]
            case "leave":
                ways = ["raise Trouble(k)", "assert k, 'none'", "return {results}", *["break", "continue"] * 2]
                return [f"if {self.condition()}:", f"    {self.pick(*ways[: None if self.counters else 3])}"]
            case "loop":
                return self.loop(depth)
            case "if":
                lines = [f"if {self.condition()}:", *self.block(depth)]
                return lines + (["else:", *self.block(depth)] if self.chance(0.4) else [])
        lines = ["try:", *self.block(depth), f"except {self.pick(*_HANDLED)}:", "    state.add(1.0)"]
        return lines + ([f"{self.pick('else', 'finally')}:", *indented(self.write())] if self.chance(0.3) else [])

    def rounded(self) -> str:
        def make() -> str:
            if self.chance(0.5):
                return self.filled(self.pick(*_ELEMENTARY), 1)
            pattern = self.pick(*_TOTALS, *_COMPLEX)
            return pattern.format(*(f"({self.leaf()})" for _ in range(pattern.count("{}"))))

        return self.draft(make)

    def module(self) -> str:
        body = ["table = {'a': a, 'k': k}"]
        for name in "uvw"[: self.pick(1, 2, 3)]:
            body.append(f"{name} = {self.expression(self.pick(1, 2, 2, 3))}")
            self.runs(body[-1])
            self.locals.append(name)
        body += [line for _ in range(self.pick(0, 1, 2, 3)) for line in self.statement(0)]
        rounded = "".join(f"{self.rounded()}, " for _ in range(self.pick(0, 1, 2)))
        results = f"({', '.join(self.locals)}, table['a']), ({rounded})"
        body = [line.replace("{results}", results) for line in [*body, "return {results}"]]
        return "\n".join([PRELUDE, f"def program({PARAMETERS}):", *indented(body)]) + "\n"
