"""Random programs with generators, `with`, `match`, `try`, globals and containers, and with calls into Python.

Each effect is folded into a number in a way that depends on its place in the order. The "calls" family also has
objects and functions that only Python can work with, which keep count, write to arrays and raise.
"""

from __future__ import annotations

import io
import itertools
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
from oracle import finite_gradient

import tanjit as tj
from random_programs.checks import Disagreement, load_text
from random_programs.drafting import Dice, indented

_PRELUDE = """\
import contextlib, heapq, io, itertools, zlib
import numpy as np
CODE = 0.0
class Log:
    def __init__(self, stream=None, ticks=None):
        self.code, self.stream, self.ticks = 0.0, stream, ticks
    def note(self, k):
        global CODE
        self.code = 0.75 * self.code + k
        if self.stream is not None:
            CODE = 0.5 * CODE + k
class Guard:
    def __init__(self, log, suppresses):
        self.log, self.suppresses = log, suppresses
    def __enter__(self):
        self.log.note(0.1)
        return 0.5
    def __exit__(self, kind, error, traceback):
        self.log.note(0.2 if kind is None else 0.3)
        return self.suppresses
@contextlib.contextmanager
def guarded(log):
    log.note(0.4)
    try:
        yield 0.25
    finally:
        log.note(0.6)
def loss(x, s):
    return program(x.copy(), s, Log())
"""
_IN_PYTHON = (
    "log.stream.write('w')",
    "log.stream.write(str(int(4 * {e})))",
    "log.note(next(log.ticks))",
    "total += log.stream.tell()",
    "log.note(zlib.crc32((x > {e}).tobytes()) % 7)",
    "io.BytesIO(np.float64(log.stream.tell() / 16).tobytes()).readinto(x[1:2])",
    "zlib.decompress(b'bad' if {e} > 0.5 else zlib.compress(b'good'))",
)


def generate(seed: int, *, calls_python: bool = False) -> str:
    """The source of `program(x, s, log)`."""
    return _Generator(seed, calls_python).module()


@dataclass(frozen=True)
class _Scope:
    names: tuple[str, ...]
    depth: int = 0
    in_loop: bool = False
    yields: bool = False

    def inner(self, *names: str, in_loop: bool = False) -> _Scope:
        return _Scope(self.names + names, self.depth + 1, self.in_loop or in_loop, self.yields)


class _Generator(Dice):
    def __init__(self, seed: int, calls_python: bool) -> None:
        super().__init__(seed)
        self.calls_python, self.generators = calls_python, list[str]()
        self.fresh = (f"v{k}" for k in itertools.count())

    def expression(self, scope: _Scope) -> str:
        a, b = self.pick(*scope.names[-2:]), self.pick(*scope.names, "x[0]")
        return self.pick(a, f"np.sin({a} + {b})", f"np.tanh({a} * {b})", f"({a} - 0.5 * {b})")

    def condition(self, scope: _Scope) -> str:
        return f"{self.expression(scope)} > {self.pick(-0.31, 0.01, 0.43)}"

    def generator(self, scope: _Scope) -> str:
        return f"{self.pick(*self.generators)}(x, {self.expression(scope)}, log)" if self.generators else "x"

    def source(self, scope: _Scope) -> str:
        items = self.pick(self.generator(scope), self.generator(scope), "x", "x[::2]", "(s, np.cos(s))")
        plain = (items,) * 5
        in_python = ("(k / 8 for k in itertools.islice(log.ticks, 2))",) * self.calls_python
        return self.pick(
            *plain,
            *in_python,
            f"itertools.islice({items}, 3)",
            f"(a * b for a, b in zip(x, {items}))",
            f"(a for a in {items} if a > 0)",
            f"itertools.accumulate({items})",
        )

    def block(self, scope: _Scope, most: int = 2) -> list[str]:
        return indented([line for _ in range(self.random.randint(1, most)) for line in self.statement(scope)])

    def simple(self, scope: _Scope) -> str:
        e, test = self.expression(scope), self.condition(scope)
        options = [f"total = 0.5 * total + {e}"] * 2 + [f"log.note({self.random.randint(1, 9)})"] * 2
        options += [f"x[{self.pick(0, -1)}] = {e}", f"if {test}: raise ValueError", f"if {test}: return total"]
        options += [f"if {test}: {self.pick('break', 'continue')}"] * 2 * scope.in_loop
        options += [f"yield {e}"] * 6 * scope.yields + [f"yield from {self.source(scope)}"] * scope.yields
        options += [self.pick(*_IN_PYTHON).format(e=e) for _ in range(6 * self.calls_python)]
        return self.pick(*options, f"total += {self.pick('sum', 'len')}(list({self.source(scope)}))")

    def statement(self, scope: _Scope) -> list[str]:
        if scope.depth >= 2 or self.chance(0.25 + 0.25 * scope.depth):
            return [self.simple(scope)]
        v, w, e = next(self.fresh), next(self.fresh), self.expression(scope)
        match self.pick("for", "for", "for", "if", "try", "with", "match", "step", "table"):
            case "for":
                otherwise = ["else:", *self.block(scope.inner(), 1)] if self.chance(0.2) else []
                return [f"for {v} in {self.source(scope)}:", *self.block(scope.inner(v, in_loop=True)), *otherwise]
            case "if":
                return [f"if {self.condition(scope)}:", *self.block(scope.inner())]
            case "try":
                ending = self.pick("except ValueError:", "except Exception:", "finally:")
                return ["try:", *self.block(scope.inner()), ending, f"    log.note({self.random.randint(1, 9)})"]
            case "with":
                managers = ["Guard(log, False)", "guarded(log)", *["Guard(log, True)"] * (not scope.yields)]
                return [f"with {self.pick(*managers)} as {v}:", *self.block(scope.inner(v))]
            case "match":
                cases = [f"case (0 | -1, {v}) if {v} > -0.21:", *self.block(scope.inner(v), 1)]
                cases += [f"case [int(), *{w}]:", f"    total += {w}[0]"]
                return [f"match int(3 * {e}), {self.expression(scope)}:", *indented(cases)]
            case "step" if self.generators:
                steps = [
                    f"{v} = next({w}, s)",
                    f"for {w}_ in {w}:",
                    f"    if {w}_ > {v}: break",
                    f"{v} += next({w}, s)",
                ]
                head = f"with contextlib.closing({self.generator(scope)}) as {w}:"
                return [head, *indented(steps[: self.pick(1, 3, 4)]), *self.block(scope.inner(v), 1)]
        key = f"int(3 * {v})"
        start, add, result = self.pick(
            ("{}", f"{w}[{key}] = {w}.get({key}, 0.0) + {v}", f"sum(k * y for k, y in {w}.items())"),
            ("set()", f"{w}.add({key})", f"len({w}) * s"),
            ("[]", f"heapq.heappush({w}, {v})", f"(heapq.heappop({w}) if {w} else 0.0)"),
        )
        return [f"{w} = {start}", f"for {v} in {self.source(scope)}:", f"    {add}", f"total += {result}"]

    def function(self, name: str, *, yields: bool) -> list[str]:
        scope = _Scope(("total", "s"), yields=yields)
        body = self.block(scope, 2 if yields else 3)
        last = ["    yield total"] if yields and not any("yield" in line for line in body) else []
        return [f"def {name}(x, s, log):", "    total = 0.5 * s", *body, *last, "    return total"]

    def module(self) -> str:
        lines = [_PRELUDE]
        for name in ("first", "second")[: self.pick(1, 1, 2)]:
            lines += self.function(name, yields=True)
            self.generators.append(name)
        return "\n".join([*lines, *self.function("program", yields=False), ""])


def calls(seed: int) -> list[tuple[np.ndarray, np.float64]]:
    dice = np.random.default_rng(seed)
    return [(dice.uniform(-1, 1, n), np.float64(dice.uniform(-1, 1))) for n in (6, 7, 6, 9)]


def _observed(module: dict[str, Any], program: Any, x: np.ndarray, s: np.float64) -> tuple[Any, np.ndarray]:
    """What is exact about a call, and its numbers."""
    x, log, module["CODE"] = x.copy(), module["Log"](io.StringIO(), itertools.count()), 0.0
    try:
        raised, result = None, program(x, s, log)
    except tj.CompileError:
        raise
    except Exception as error:
        raised, result = type(error), 0.0
    return (raised, log.stream.getvalue(), next(log.ticks)), np.array([result, log.code, module["CODE"], *x])


def check(source: str, cases: list[Any], order: int, ways: Collection[str] = ()) -> int:
    """Check the values and the effects (order 0) or the gradient. Give the number of calls that were compared."""
    module, compared = load_text(source), 0
    calls_python = "log.stream." in source or "log.ticks" in source or "zlib." in source
    compiled, gradient = tj.jit(module["program"], strict=not calls_python), tj.grad(module["loss"], (0, 1))
    for x, s in cases:
        exact, numbers = _observed(module, module["program"], x, s)
        if not order:
            found = _observed(module, compiled, x, s)
            if found[0] != exact or not np.allclose(found[1], numbers, 1e-10, 1e-12):
                raise Disagreement("values and effects", f"got\n{found}\nexpected\n{exact, numbers}")
        elif exact[0] or calls_python:
            continue
        else:
            found, expected = np.append(*gradient(x, s)), [finite_gradient(module["loss"], (x, s), k) for k in (0, 1)]
            if not np.allclose(found, np.append(*expected), 1e-6, 1e-7):
                raise Disagreement("gradient", f"got\n{found}\nexpected\n{expected}")
        compared += 1
    return compared
