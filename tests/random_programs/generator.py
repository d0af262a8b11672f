"""Write a random Python module from a seed.

Every function of it has the same variables, so any statement may stand anywhere and a shrinker may delete any.
A shape is a tuple of symbols such as `N` or `N-1`, so a program is valid at every size from 3 up. Each program
uses only some of the features, which makes rare combinations of the rest more likely.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

from random_programs.drafting import Dice, indented

Shape = tuple[str, ...]

ARGUMENTS: dict[str, Shape] = {
    "x": ("N",),
    "y": ("N",),
    "p": ("M",),
    "A": ("M", "N"),
    "Q": ("N", "N"),
    "T": ("2", "M", "N"),
}
LOCALS: dict[str, Shape] = {"u": ("N",), "v": ("N",), "B": ("M", "N")}
PARAMETERS = ", ".join([*ARGUMENTS, "a", "k", "picks"])
"""Besides the arrays: a float, an int below 3, and `N` indices into a vector."""

_STATE = [*ARGUMENTS, *LOCALS, "a", "b", "k", "picks"]
_SLICES = {"": [":", ":", ":", "::-1"], "-1": ["1:", ":-1", ":0:-1", "-2::-1"], "-2": ["1:-1", "2:", ":-2"]}
_SLICES["/2"] = ["::2", "::-2"]
_FEATURES = (
    "for while if jump rebind list call recursion closure fault reduce product where fancy reshape small literal ragged"
).split()
_ROWS = ("rows[-1]", "rows[k % len(rows)]")


@dataclass(frozen=True)
class _Scope:
    result: str
    """What a `return` gives."""
    counters: tuple[tuple[str, str], ...] = ()
    """Each loop variable, with the extent that it stays below."""
    depth: int = 0
    in_loop: bool = False
    has_lists: bool = False
    may_rebind: bool = True
    callees: tuple[str, ...] = ()


def generate(seed: int) -> str:
    """The source of `program(PARAMETERS)`, and of `loss`, a number that depends on all it returns and writes."""
    return _Generator(seed).module()


class _Generator(Dice):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.features = {name for name in _FEATURES if self.chance(0.8 if name == "for" else 0.45)}
        optional = [name for name in (*ARGUMENTS, *LOCALS) if name not in ("x", "u")]
        names = ["x", "u", *self.random.sample(optional, self.random.randint(0, 5))]
        self.arrays = {name: (ARGUMENTS | LOCALS)[name] for name in names}
        self.names = 0

    def one_of(self, *options: tuple[float, Callable[[], object]]):
        return self.random.choices([make for _, make in options], [weight for weight, _ in options])[0]()

    def on(self, feature: str) -> bool:
        return feature in self.features

    def fresh(self, stem: str) -> str:
        self.names += 1
        return f"{stem}{self.names}"

    # Functions

    def module(self) -> str:
        lines, callees = ["import math", "import numpy as np"], ()
        if self.on("call"):
            lines += self.helper("helper", recursive=False)
            callees += ("helper",)
        if self.on("recursion"):
            lines += self.helper("descend", recursive=True)
            callees += ("descend",)

        returned = [*self.random.sample(["u", "v", "B", "a", "b"], self.random.randint(1, 4))]
        returned += ["sum(numbers)", "rows[-1]", "rows[0]"] if self.on("list") else []
        scope = _Scope(f"({', '.join(returned)},)", has_lists=self.on("list"), callees=callees)
        body = [
            "M, N = A.shape",
            "u = " + self.pick("x.copy()", "x * y", "np.zeros(N)", "np.sin(x)", "np.linspace(0.1, 1.3, N)"),
            "v = " + self.pick("y.copy()", "np.ones_like(y)", "u", "u[::-1]", "y + 0.5"),
            "B = " + self.pick("A.copy()", "np.zeros((M, N))", "A * x", "np.array(A, order='F')"),
            "b = " + self.pick("0.0", "0", "y[0]", "a * a"),
        ]
        if scope.has_lists:
            body += ["numbers = [a]", "rows = [u]"]
        if self.on("closure"):
            inner = _Scope("a * t", depth=1, may_rebind=False)
            body += ["def inner(t):", *indented(["nonlocal a, b, k", *self.block(inner, 2), "return b * 0.5 + t"])]
            scope = replace(scope, callees=(*callees, "inner"))
        body += [*self.block(scope, self.random.randint(2, 6)), f"return {scope.result}"]
        lines += [f"def program({PARAMETERS}):", *indented(body)]

        written = [name for name in ARGUMENTS if name in self.arrays and self.chance(0.7)]
        terms = [f"results[{k}]" for k in range(len(returned))] + written
        total = " + ".join(f"np.sum(np.sin({term} + 0.{k + 1}))" for k, term in enumerate(terms))
        lines += [f"def loss({PARAMETERS}):", f"    results = program({PARAMETERS})", f"    return {total}"]
        return "\n".join(lines) + "\n"

    def helper(self, name: str, recursive: bool) -> list[str]:
        scope = _Scope("np.sin(a) + b", depth=1)
        body = ["M, N = A.shape", *self.block(scope, self.random.randint(1, 2))]
        if recursive:
            body += ["if level > 0:", f"    b = np.sin(b) + {self.call(name, scope, 'level - 1')}"]
            body += self.block(scope, self.random.randint(0, 1))
        return [f"def {name}({', '.join(_STATE)}, level):", *indented([*body, f"return {scope.result}"])]

    def call(self, name: str, scope: _Scope, level: str = "") -> str:
        if name == "inner":
            return f"inner({self.number(scope, 0)})"
        args = [self.view(self.arrays[x], scope) or x if x in self.arrays and self.chance(0.3) else x for x in _STATE]
        return f"{name}({', '.join(args)}, {level or self.pick('2', 'k % 3')})"

    # Statements

    def block(self, scope: _Scope, count: int) -> list[str]:
        return [line for _ in range(count) for line in self.statement(scope)]

    def nested(self, scope: _Scope, **changes) -> list[str]:
        return indented(self.block(replace(scope, depth=scope.depth + 1, **changes), self.random.randint(1, 3)))

    def statement(self, scope: _Scope) -> list[str]:
        room = max(0, 3 - scope.depth)
        made = self.one_of(
            (4, lambda: self.write(scope)),
            (3, lambda: f"{self.view((), scope)} {self.pick('=', '+=', '-=')} {self.tame(self.number(scope, 2))}"),
            (2, lambda: f"{self.pick('a', 'b')} {self.pick('=', '+=', '*=')} {self.tame(self.number(scope, 2))}"),
            (0.6, lambda: f"k = ({self.integer(scope)} + 1) % 3"),
            (room * 1.5 * self.on("for"), lambda: self.counted(scope)),
            (room * 0.6 * self.on("while"), lambda: self.repeated(scope)),
            (room * self.on("if"), lambda: self.branch(scope)),
            (1.5 * self.on("jump"), lambda: self.jump(scope)),
            (3 * self.on("rebind") * scope.may_rebind, lambda: self.rebind(scope)),
            (3 * scope.has_lists, lambda: self.list_step(scope)),
            (2 * bool(scope.callees), lambda: f"b = {self.call(self.pick(*scope.callees), scope)}"),
            (1 * self.on("fancy"), lambda: self.scatter(scope)),
            (3 * self.on("ragged"), lambda: self.ragged(scope)),
        )
        return [made] if isinstance(made, str) else made

    def write(self, scope: _Scope) -> str:
        shape = self.shape(scope)
        target = self.view(shape, scope)
        target = target if target.endswith("]") and target not in _ROWS else f"{target}[...]"
        value = self.operand(shape, scope, 2)
        if self.chance(0.1):
            return f"np.{self.pick('add', 'multiply')}({self.tame(value)}, {self.view(shape, scope)}, out={target})"
        operator = self.pick("=", "=", "+=", "-=", "*=")
        return f"{target} {operator} {f'np.cos({value})' if operator == '*=' else self.tame(value)}"

    def scatter(self, scope: _Scope) -> str:
        vector, value = self.view(("N",), scope), self.tame(self.operand(("N",), scope, 1))
        return self.pick(
            f"{vector}[picks] = {value}",
            f"{vector}[picks] += {value}",
            f"{vector}[{self.array(('N',), scope, 1)} > 0.2713] {self.pick('=', '*=')} np.sin(a)",
        )

    def ragged(self, scope: _Scope) -> str | list[str]:
        """Bounds that may be negative, crossed or past the end, which is where proofs about integers go wrong."""
        low, high, i = self.formula(scope), self.formula(scope), self.fresh("i")
        step = self.pick("1", "1", "1", "-1", "2", "k + 1", "-2")
        target, source = (f"{self.view(('N',), scope)}[{low}:{high}:{step}]" for _ in range(2))
        vector = self.view(("N",), scope)
        return self.pick(
            f"{target} {self.pick('=', '+=')} np.sin({source} + a)",
            f"b = np.sin(b + np.sum({source} ** 2)) + 0.01 * len({target})",
            [f"if {self.pick('0', '-N')} <= {low} < N:", f"    {vector}[{low}] += np.sin(b + {vector}[0])"],
            [f"for {i} in range({low}, {high}, {step}):", f"    b = np.sin(b + {vector}[{i} % N])"],
            [f"for {i} in range(max({low}, 0), min({high}, N)):", f"    {vector}[{i}] *= np.cos({vector}[{i} - 1])"],
        )

    def formula(self, scope: _Scope) -> str:
        p, q = self.integer(scope), self.pick(self.integer(scope), "1", "2", "5", "M")
        sums = [p, q, f"({p} + {q})", f"({p} - {q})", f"({q} - {p})", f"-{p}"]
        return self.pick(*sums, f"({p} - {q}) // 2", f"({p} - {q}) % 3", f"abs({p} - {q})", f"min({p}, {q})")

    def counted(self, scope: _Scope) -> list[str]:
        i, n = self.fresh("i"), self.pick(*self.extents())
        if self.chance(0.15):
            item, body = self.fresh("item"), self.nested(scope, in_loop=True, counters=(*scope.counters, (i, n)))
            return [f"for {i}, {item} in enumerate({self.view((n,), scope)}):", *body, f"    b += 0.1 * np.sin({item})"]
        inner = [(f"range({j})", m) for j, m in scope.counters] + [
            (f"range({j} + 1, {m})", m) for j, m in scope.counters
        ]
        whole = [f"range({n})", f"range(1, {n})", f"range({n} - 1, -1, -1)", f"range(0, {n}, 2)"]
        short = ["range(k)", "range(2)", "range(3)", "(0, 2)"]
        items, n = self.pick(*inner, *((x, n) for x in (short if len(scope.counters) > 1 else whole + short)))
        lines = [f"for {i} in {items}:", *self.nested(scope, in_loop=True, counters=(*scope.counters, (i, n)))]
        return lines + (["else:", *self.nested(scope)] if self.on("jump") and self.chance(0.15) else [])

    def repeated(self, scope: _Scope) -> list[str]:
        i = self.fresh("i")
        test = f"{i} < 2" + self.pick("", f" and ({self.condition(scope)})")
        body = self.nested(scope, in_loop=True, counters=(*scope.counters, (i, "N")))
        return [f"{i} = -1", f"while {test}:", f"    {i} += 1", *body]

    def branch(self, scope: _Scope) -> list[str]:
        lines = [f"if {self.condition(scope)}:", *self.nested(scope)]
        return lines + (["else:", *self.nested(scope)] if self.chance(0.5) else [])

    def jump(self, scope: _Scope) -> list[str]:
        ways = [f"return {scope.result}", *(["break", "continue"] * 2 if scope.in_loop else [])]
        return [f"if {self.condition(scope)}:", f"    {self.pick(*ways)}"]

    def rebind(self, scope: _Scope) -> str:
        name = self.pick(*self.arrays)
        shape = self.arrays[name]
        other = self.pick(*(x for x, like in (ARGUMENTS | LOCALS).items() if like == shape))
        return self.pick(
            f"{name}, {other} = {other}, {name}",
            f"{name} = {self.view(shape, scope)}",
            f"{name} = np.tanh({self.array(shape, scope, 2)})",
            f"{name} = {self.view(shape, scope)}.copy()",
            f"{name} = {other} if {self.condition(scope)} else {self.view(shape, scope)}",
        )

    def list_step(self, scope: _Scope) -> str | list[str]:
        return self.pick(
            f"numbers.append({self.tame(self.number(scope, 1))})",
            f"rows.append({self.view(('N',), scope)})",
            f"rows.append(np.sin({self.array(('N',), scope, 1)}))",
            f"numbers[k % len(numbers)] = np.sin({self.number(scope, 1)})",
            ["if len(numbers) > 1:", "    b = np.sin(b) + numbers.pop()"],
            ["if len(rows) > 1:", "    u = rows.pop()"],
            ["for row in rows:", "    b = np.sin(b + row[1])"],
        )

    # Shapes and views

    def extents(self) -> list[str]:
        return sorted({n for shape in self.arrays.values() for n in shape} - {"2"})

    def shape(self, scope: _Scope) -> Shape:
        """One that some variable has a view of."""
        base = self.pick(*self.arrays.values())
        axes = self.random.sample(base, self.random.randint(1, len(base)))
        return tuple(n if n == "2" else self.part(n, scope) for n in axes)

    def part(self, n: str, scope: _Scope) -> str:
        before = [f"{n}:{i}" for i, m in scope.counters if m == n]
        return self.pick(n, n, n, f"{n}-1", f"{n}-2", f"{n}/2", *before, *([f"{n}:2"] * 2 if self.on("small") else []))

    def slice(self, part: str) -> str:
        if ":" in part:
            n, count = part.split(":")
            return self.pick(f":{count}", f":{count}", f"{n} - {count}:")
        return self.pick(*_SLICES[part[1:]])

    def index(self, n: str, scope: _Scope) -> str:
        if n == "2":
            return self.pick("0", "1", "k % 2")
        counters = [i for i, m in scope.counters if m == n]
        if self.on("fault") and self.chance(0.04):
            return self.pick("k + 3", "-2 - 2 * k", *(f"{i} + 1" for i in counters * 2))
        if counters and self.chance(0.75):
            i = self.pick(*counters)
            return self.pick(i, i, i, f"{i} - 1", f"{n} - 1 - {i}", f"-{i}", f"({i} + k) % {n}", f"{i} // 2")
        return self.pick("0", "1", "-1", "2", "k", f"{n} - 2", "picks[k]" if n == "N" else "-k")

    def view(self, shape: Shape, scope: _Scope) -> str | None:
        """Some variable's elements, in this shape."""
        bases = list(self.arrays.items())
        bases += [(self.pick(*_ROWS), ("N",))] if scope.has_lists else []
        bases += [("Q.reshape(-1)[N:2 * N]", ("N",))] if self.on("reshape") else []
        self.random.shuffle(bases)
        for name, base in bases:
            free, places = self.random.sample(range(len(base)), len(base)), []
            for part in shape:
                places += [axis for axis in free if base[axis] == part[0] and axis not in places][:1]
            if len(places) < len(shape):
                continue
            key = [
                self.slice(shape[places.index(axis)]) if axis in places else self.index(n, scope)
                for axis, n in enumerate(base)
            ]
            text = name if set(key) == {":"} else f"{name}[{', '.join(key)}]"
            order = tuple(sorted(places).index(axis) for axis in places)
            if order == tuple(sorted(order)):
                return text
            return f"{text}.T" if len(order) == 2 else f"{text}.transpose{order}"
        return None

    # Expressions

    def tame(self, text: str) -> str:
        """Keep values from growing without bound in loops."""
        return self.pick(f"np.sin({text})", f"np.tanh({text})", f"0.3 * {text}", text)

    def integer(self, scope: _Scope) -> str:
        return self.pick("k", "N", "2 * k", "int(picks[1])", *(i for i, _ in scope.counters * 2))

    def condition(self, scope: _Scope) -> str:
        # The odd constant keeps two ways of rounding one sum from deciding a branch.
        floats = f"{self.number(scope, 1)} {self.pick('<', '>')} {self.number(scope, 0)} + 0.1371"
        ints = f"{self.integer(scope)} {self.pick('<', '>', '==', '!=', '>=')} {self.pick('1', '2', 'k', 'N - 2')}"
        return self.pick(floats, floats, ints, ints, f"{ints} and {floats}", f"{floats} or not {ints}")

    def number(self, scope: _Scope, depth: int) -> str:
        if not depth:
            listed = ["numbers[-1]", "numbers[k % len(numbers)]"] if scope.has_lists else []
            return self.pick("a", "b", "0.7", *listed, *[self.view((), scope)] * 4)

        def inner() -> str:
            return self.number(scope, self.random.randrange(depth))

        return self.one_of(
            (2, inner),
            (4, lambda: self.binary(inner(), inner())),
            (1, lambda: f"{self.pick('math.sin', 'math.atan', 'abs', 'np.cos', 'float', '-')}({inner()})"),
            (0.5, lambda: f"{self.pick('max', 'min')}({inner()}, {inner()} + 0.0917)"),
            (0.5, lambda: f"({inner()} * {self.integer(scope)} / N)"),
            (1 * self.on("if"), lambda: f"({inner()} if {self.condition(scope)} else {inner()})"),
            (3 * self.on("reduce"), lambda: self.reduction((), scope, depth)),
            (2 * self.on("product"), lambda: self.product((), scope, depth)),
        )

    def binary(self, left: str, right: str) -> str:
        if self.chance(0.1):
            return f"({left} / (1.5 + np.sin({right})))"
        return f"({left} {self.pick('+', '-', '*', '*')} {right})"

    def operand(self, shape: Shape, scope: _Scope, depth: int) -> str:
        """Something that broadcasts to `shape`."""
        if self.chance(0.15):
            return self.number(scope, min(depth, 1))
        if len(shape) > 1 and self.chance(0.3):
            return self.pick(self.array(shape[1:], scope, depth), f"{self.array(shape[:-1], scope, depth)}[..., None]")
        return self.array(shape, scope, depth)

    def array(self, shape: Shape, scope: _Scope, depth: int) -> str:
        if not shape:
            return self.number(scope, depth)
        if not depth:
            if view := self.view(shape, scope):
                return view
            if len(shape) == 1:
                return (
                    f"{'T[:, 0, 0]' if shape[0] == '2' else 'p' if shape[0][0] == 'M' else 'x'}[{self.slice(*shape)}]"
                )
            return f"({self.array(shape[:-1], scope, 0)}[..., None] * {self.array(shape[-1:], scope, 0)})"

        def same() -> str:
            return self.array(shape, scope, self.random.randrange(depth))

        def other() -> str:
            return self.operand(shape, scope, depth - 1)

        pair = len(shape) == 1 and shape[0].endswith(":2")
        return self.one_of(
            (2, same),
            (5, lambda: self.binary(*self.random.sample([same(), other()], 2))),
            (1.5, lambda: f"np.{self.pick('sin', 'cos', 'tanh', 'abs', 'negative', 'arctan', 'copy')}({same()})"),
            (0.5, lambda: self.pick(f"np.exp(-{same()} ** 2)", f"np.sqrt(1.0 + {same()} ** 2)")),
            (1.5 * self.on("where"), lambda: f"np.where({same()} > 0.2713, {other()}, {other()})"),
            (1 * self.on("where"), lambda: f"np.{self.pick('maximum', 'minimum')}({same()}, {other()} + 0.0917)"),
            (2 * self.on("reduce") * (len(shape) < 3), lambda: self.reduction(shape, scope, depth)),
            (0.4 * self.on("reduce"), lambda: f"(np.cumsum({same()}, axis={self.random.randrange(len(shape))}) / N)"),
            (2 * self.on("product") * (len(shape) < 3), lambda: self.product(shape, scope, depth)),
            (2 * self.on("fancy") * (shape[-1] == "N"), lambda: f"{same()}[..., picks]"),
            (1 * (shape == ("N",)) * self.on("literal"), lambda: "(np.arange(N) / N)"),
            (6 * pair * self.on("literal"), lambda: f"np.array([{self.number(scope, 1)}, a])"),
            (1 * self.on("reshape"), lambda: f"{same()}.ravel()[::-1].reshape({same()}.shape)"),
        )

    def reduction(self, shape: Shape, scope: _Scope, depth: int) -> str:
        axis, part = self.random.randint(0, len(shape)), self.part(self.pick(*self.extents()), scope)
        name = "sum" if ":i" in part else self.pick("sum", "sum", "mean", "max", "min")
        if not shape and self.chance(0.3):
            return f"(np.sum({self.array(self.shape(scope), scope, depth - 1)}) / N)"
        operand = self.array((*shape[:axis], part, *shape[axis:]), scope, depth - 1)
        text = f"np.{name}({operand}, axis={self.pick(axis, axis - len(shape) - 1)})"
        return f"({text} / N)" if name == "sum" else text

    def product(self, shape: Shape, scope: _Scope, depth: int) -> str:
        part = self.part(self.pick(*self.extents()), scope)
        split = 1 if len(shape) == 2 else self.random.randint(0, len(shape))
        left, right = (self.array(x, scope, depth - 1) for x in ((*shape[:split], part), (part, *shape[split:])))
        return self.pick(f"({left} @ {right} / N)", f"(np.dot({left}, {right}) / N)")
