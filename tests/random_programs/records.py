"""Random programs on lists, dicts and objects, and calls of them that differ in what shares with what.

One compiled function takes all the calls, so a version that serves a call which it does not fit gives a wrong answer.
The calls also differ in the slots that are set, and in the types of keys that are equal.
"""

from __future__ import annotations

import copy
import random
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

import tanjit as tj
from random_programs.checks import Disagreement, load_text
from random_programs.drafting import Dice, indented

_PRELUDE = """\
import copy
import numpy as np
class Slots:
    __slots__ = ("x", "y", "extra")
    def __init__(self, x, y):
        self.x, self.y = x, y
class Plain:
    def __init__(self, x, y):
        self.x, self.y = x, y
def record(x, y):
    return {make}
"""
_STYLES = {
    "Slots(x, y)": (".x", ".y"),
    "Plain(x, y)": (".x", ".y"),
    "[x, y]": ("[0]", "[1]"),
    "{'x': x, 'y': y}": ("['x']", "['y']"),
}
_KEYS = [2, 2.0, np.int8(2), np.float32(2), 1, True, 1.0]
_STEP = 1e-6


def generate(seed: int) -> str:
    """The source of `program(pair, third, s, powers)`: a list of two records, a record, a float and a dict."""
    return _Generator(seed).module()


class _Generator(Dice):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.make = self.pick(*_STYLES)
        self.records = ["pair[0]", "pair[1]", "third"]

    def field(self) -> str:
        return self.pick(*self.records) + self.pick(*_STYLES[self.make])

    def expression(self) -> str:
        optional = f"getattr({self.pick(*self.records)}, 'extra', 0.25)"
        first, second = self.field(), self.pick(self.field(), self.field(), "s", optional)
        return self.pick(f"np.sin({first}) * {second}", f"{first} - 0.5 * {second}", f"np.tanh({first} * {second})")

    def statement(self) -> list[str]:
        store = f"{self.field()} = {self.expression()}"
        match self.pick("store", "store", "loop", "branch", "new", "copy"):
            case "loop":
                return ["for _ in range(40):", f"    {self.field()} += 0.01 * np.sin({self.expression()})"]
            case "branch":
                return [f"if {self.pick(*self.records)} is {self.pick(*self.records)} or s > 0:", f"    {store}"]
            case "new":
                line = f"new{len(self.records)} = record({self.expression()}, {self.expression()})"
                self.records.append(line.partition(" ")[0])
                return [line]
            case "copy":
                name = f"copy{len(self.records)}"
                self.records += [f"{name}[0]", f"{name}[1]"]
                return [f"{name} = copy.deepcopy([pair[1], third])"]
        return [store]

    def module(self) -> str:
        body = [line for _ in range(self.pick(0, 1, 2, 4)) for line in self.statement()]
        body += [f"made = record({self.expression()}, {self.expression()})"]
        results = [self.pick("made", "made", self.expression()) for _ in range(3)]
        body += [f"return {', '.join(results)}, sum([c * s**k for k, c in powers.items()]), list(powers)"]
        return "\n".join([_PRELUDE.format(make=self.make), "def program(pair, third, s, powers):", *indented(body), ""])


@dataclass(frozen=True)
class RecordCall:
    seed: int
    sharing: tuple[int, int, int]
    """Which of three records stands in each place."""

    def arguments(self, module: dict[str, Any]) -> list[Any]:
        dice = random.Random(self.seed)
        pool = [module["record"](dice.uniform(-1, 1), dice.uniform(-1, 1)) for _ in range(3)]
        for record in pool:
            if isinstance(record, module["Slots"]) and dice.random() < 0.4:
                record.extra = dice.uniform(-1, 1)
        first, second, third = (pool[k] for k in self.sharing)
        return [[first, second], third, dice.uniform(-1, 1), {dice.choice(_KEYS): 0.5}]


def calls(seed: int) -> list[RecordCall]:
    ways = [(0, 0, 0), (0, 0, 1), (0, 1, 0), (0, 1, 1), (0, 1, 2)]
    chosen = [(0, 1, 2), *random.Random(seed).sample(ways, 3)]
    return [RecordCall(seed + k // 2, sharing) for k, sharing in enumerate(chosen)]


def _mapped(change, x: Any, made: dict[int, Any] | None = None) -> Any:
    """With `change` applied to each float. With `made`, what `x` shares is still shared."""
    if isinstance(x, float | np.ndarray):
        return change(x)
    if isinstance(x, tuple) or not (isinstance(x, list | dict) or hasattr(x, "x")):
        return tuple(_mapped(change, part, made) for part in x) if isinstance(x, tuple) else x
    if made is not None and id(x) in made:
        return made[id(x)]
    twin = copy.copy(x)
    ({} if made is None else made)[id(x)] = twin
    for key in range(len(x)) if isinstance(x, list) else x if isinstance(x, dict) else ():
        twin[key] = _mapped(change, x[key], made)
    for name in (name for name in ("x", "y", "extra") if hasattr(x, name)):
        setattr(twin, name, _mapped(change, getattr(x, name), made))
    return twin


def _floats(x: Any) -> np.ndarray:
    """Those of each place."""
    found: list[Any] = []
    _mapped(found.append, x)
    return np.array(found)


def _require(where: str, found: Any, expected: Any, tolerance: float = 1e-12) -> None:
    if np.shape(found) != np.shape(expected) or not np.allclose(found, expected, tolerance, tolerance):
        raise Disagreement(where, f"got\n{found}\nexpected\n{expected}")


def _check_values(module: dict[str, Any], cases: list[RecordCall]) -> None:
    compiled = tj.jit(module["program"])
    for call in cases:
        ours, theirs = call.arguments(module), call.arguments(module)
        found, expected = compiled(*ours), module["program"](*theirs)
        if (type(found[3]), repr(found[4])) != (type(expected[3]), repr(expected[4])):
            raise Disagreement("keys", f"got {found[3:]}, expected {expected[3:]}")
        _require("values and writes", _floats((found[:3], ours)), _floats((expected[:3], theirs)))


def _check_transforms(module: dict[str, Any], cases: list[RecordCall]) -> None:
    """Along a direction that moves each object alike in all its places, every transform must see what Python does."""
    f, dice = lambda pair, third, s: module["program"](pair, third, s, {})[:3], np.random.default_rng(0)
    jacobians = [transform(f, (0, 1, 2)) for transform in (tj.jacfwd, tj.jacrev)]
    members = tj.vmap(f, in_axes=(None, None, 0))
    for call in cases:
        args = tuple(call.arguments(module)[:3])
        direction = _mapped(lambda _: float(dice.normal()), args, {})
        steps = list(dict.fromkeys(_floats(direction)))

        def along(h: float) -> np.ndarray:
            rest = iter(steps)
            return _floats(f(*_mapped(lambda x: x + h * float(next(rest)), args, {})))

        expected = (along(_STEP) - along(-_STEP)) / (2 * _STEP)
        out, tangent = tj.jvp(f, args, direction)
        _require("jvp's value", _floats(out), along(0.0))
        _require("jvp", _floats(tangent), expected, 1e-6)
        weights = _mapped(lambda _: float(dice.normal()), out)
        pulled = tj.vjp(f, *args)[1](weights)
        once = [[_once(x) for x in tree] for tree in (pulled, direction)]
        _require("vjp", sum(map(np.dot, *once)), _floats(weights) @ expected, 1e-6)
        forward, reverse = (_floats(jacobian(*args)) for jacobian in jacobians)
        _require("jacfwd against jacrev", forward, reverse, 1e-10)
        ours, theirs, s = call.arguments(module)[:2], call.arguments(module)[:2], np.array([0.3, -0.2, 0.6])
        _require("vmap", _floats(members(*ours, s)).T, [_floats(f(*theirs, x)) for x in s])
        _require("vmap's writes", _floats(ours), _floats(theirs))


def _once(x: Any) -> list[float]:
    """The floats of each object."""
    found: list[Any] = []
    _mapped(found.append, x, {})
    return found


def check(source: str, cases: list[RecordCall], order: int, ways: Collection[str] = ()) -> int:
    """Check the values (order 0) or the transforms. Give the number of calls that were compared."""
    (_check_transforms if order else _check_values)(load_text(source), cases)
    return len(cases)
