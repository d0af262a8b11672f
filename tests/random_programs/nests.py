"""Write a module of loop nests and sweeps from a seed: what the passes on loops look for, and what is nearly that."""

from __future__ import annotations

from random_programs.drafting import Dice, indented
from random_programs.generator import PARAMETERS

_ARRAYS = {"x": "N", "y": "N", "u": "N", "v": "N", "p": "M", "A": "MN", "B": "MN", "C": "MN", "Q": "NN"}
_WRITTEN = "uvpBBCCAQ"
_SHIFTS = ("1:-1", "1:-1", "2:", ":-2")


def generate(seed: int) -> str:
    """With `program` and `loss`, as `generator.generate` has them."""
    return _Nests(seed).module()


class _Nests(Dice):
    def module(self) -> str:
        body = ["M, N = A.shape", "u, v, B, C = np.sin(x), np.zeros(N), A * y, np.zeros((M, N))", "b, count = a, 0"]
        body += ["w = np.array([0.5, -0.2, 0.3])", "F = A[:, :, None] * w"]
        for _ in range(self.random.randint(1, 3)):
            part = [line for _ in range(self.random.randint(1, 3)) for line in self.pick(self.nest, self.sweep)()]
            if self.chance(0.4):
                turn = self.pick("B, C = C, B", "u, v = v, u", "u = np.tanh(u + v)", "u, v = np.sin(v), u", "pass")
                part = [f"for t in range({self.pick('k + 1', '5')}):", *indented([*part, turn])]
            body += part
        body += ["return u, v, B, C, b, count"]
        total = " + ".join(f"np.mean(np.sin({term} + 0.3))" for term in ("u", "v", "B", "C", "b", "p", "Q"))
        loss = [f"u, v, B, C, b, _ = program({PARAMETERS})", f"return {total}"]
        lines = ["import math", "import numpy as np", f"def program({PARAMETERS}):", *indented(body)]
        return "\n".join([*lines, f"def loss({PARAMETERS}):", *indented(loss), ""])

    # Loops over elements

    def nest(self, counters: tuple[tuple[str, str], ...] = ()) -> list[str]:
        name, n = "ijl"[len(counters)], self.pick("M", "N", "N")
        earlier = [f"range({i} + 1, {n} - 1)" for i, m in counters if m == n]
        head = self.pick(*[f"range(1, {n} - 1)"] * 5, f"range({n} - 2, 0, -1)", f"range(1, {n} - 1, 2)", *earlier)
        inner = (*counters, (name, n))
        goes_on = self.chance((0.8, 0.25, 0)[len(counters)])
        body = self.nest(inner) if goes_on else [x for _ in range(self.random.randint(1, 2)) for x in self.step(inner)]
        if goes_on and self.chance(0.3):
            total = [f"for m in range(1, {self.pick('M', 'N')} - 1):"]
            term = self.term((*inner, ("m", total[0][-7])))
            body = ["s = 0.0", *total, f"    s += {term}", f"{self.element(inner, _WRITTEN)} = np.sin(s)"]
        return [f"for {name} in {head}:", *indented(body)]

    def element(self, counters, names: str = "".join(_ARRAYS)) -> str:
        name, free = self.pick(*names), self.random.sample(counters, len(counters))
        places = []
        for n in _ARRAYS[name]:
            counter = next((pair for pair in free if pair[1] == n), None)
            free = [pair for pair in free if pair != counter]
            shifted = (f"{counter[0]}{shift}" for shift in ("", "", "", "", " - 1", " + 1")) if counter else ()
            places.append(self.pick(*[*shifted] * 3, self.pick("0", "k", "-1")))
        return f"{name}[{', '.join(places)}]"

    def term(self, counters) -> str:
        x, y, z = (self.element(counters) for _ in range(3))
        return self.pick(f"{x} * {y}", f"{x} * {y}", f"np.sin({x} - {y}) * a", f"({x} + {y} - {z})", f"math.cos({x})")

    def step(self, counters) -> list[str]:
        target, term = self.element(counters, _WRITTEN), self.term(counters)
        test = f"{self.element(counters)} > 0.1371"
        return self.pick(
            [f"{target} = np.tanh({term})"],
            [f"{target} += 0.01 * {term}"],
            [f"{target} += 0.01 * {term}"],
            [f"b += 0.01 * {term}"],
            [f"if {test}:", f"    b -= 0.01 * {term}", "    count += 1"],
            [f"s = {term}", f"{target} = np.sin(s if s > 0.2713 else s * a)"],
            [f"s = {term}", "for _ in range(k + 2):", f"    s = np.sin(s * a + {target})", "b += 0.01 * s"],
            ["for _ in range(k + 2):", f"    if {test}:", f"        {target} = np.sin({target} * {term})"],
            [f"s = {term}", "while abs(s) > 0.2713:", "    s = 0.5 * np.sin(s)", f"{target} -= 0.01 * s"],
        )

    # Statements on arrays

    def stencils(self) -> list[str]:
        """Several in a row, with temporaries between them."""

        def window(names: str) -> str:
            return f"{self.pick(*names)}[{self.pick(*_SHIFTS)}, {self.pick(*_SHIFTS)}]"

        lines = [f"T = np.sin({self.pick(*'BCA')} * {self.pick(*'BC')})"]
        for _ in range(self.random.randint(1, 3)):
            update = (
                f"{window('BC')} {self.pick('=', '+=')} 0.4 * ({window('TTB')} - {window('TCA')} * {window('TBC')})"
            )
            border = f"{self.pick(*'BC')}[:, 0] = {self.pick(*'BCT')}[:, 1]"
            lines += self.pick([update], [update], [update, border], [update, f"b += 0.01 * np.sum({window('TBC')})"])
        return lines

    def rolled(self, x: str) -> str:
        return f"np.roll({x}, {self.pick('1, 0', '-1, 0', '1, 1', '-2, 1', '(1, -1), (0, 1)')})"

    def planes(self) -> list[str]:
        grid = self.pick(*"BC")
        return self.pick(
            [f"F += 0.2 * np.sin({grid}[:, :, None] * w - F)", f"{grid} += 0.1 * np.sum(F * w, axis=2)"],
            [f"F = np.tanh(F + {grid}[:, :, None])", f"{grid}[1:] = F[:-1, :, k % 3]"],
            ["for q in range(3):", "    F[:, :, q] = np.roll(F[:, :, q], q, axis=0)", f"{grid} -= 0.1 * F.max(2)"],
        )

    def elimination(self) -> list[str]:
        """Rank-one updates, whose pivot's row may or may not be written again."""
        rows, columns = self.pick("i + 1, N", "i + 1, N", "i, N", "i", "N"), self.pick(":", "i:", "j:", ":i", "i + 1 :")
        update = f"Q[j, {columns}] -= 0.1 * np.sin(Q[{self.pick('i, j', 'j, i')}]) * Q[i, {columns}]"
        return ["for i in range(N):", f"    for j in range({rows}):", f"        {update}"]

    def sweep(self) -> list[str]:
        grid, other, line = self.pick(*"BCA"), self.pick(*"BCA"), self.pick(*"uv")
        first, second = (f"{self.pick(grid, other)}[{self.pick(*_SHIFTS)}, {self.pick(*_SHIFTS)}]" for _ in range(2))
        return self.pick(
            [f"{grid}[1:-1, 1:-1] {self.pick('=', '+=')} 0.5 * np.sin({first} * {second} + {other}[2:, 1:-1])"],
            [f"{grid}[1:-1, 1:-1] = 0.3 * ({first} + {second})"],
            [f"{line}[{self.pick(*_SHIFTS)}] += 0.3 * np.sin({line}[{self.pick(*_SHIFTS)}] * x[2:])"],
            [f"{grid}[{self.pick('0', ':, -1', '1:-1, 1:-1', '...')}] = {self.pick('0.0', '0.5')}"],
            [f"{line}[:] = np.sin(({grid} @ x) @ {other})"],
            [f"p += 0.1 * ({grid} @ {line}) / N", f"{line} -= 0.1 * (np.cos(p) @ {grid}) / M"],
            [f"E = np.exp({grid} - {grid}.max(1, keepdims=True))", f"{other}[...] = E / E.sum(1, keepdims=True)"],
            [f"Q[:] = np.sin({grid}.T @ {other})"],
            self.elimination(),
            self.stencils(),
            self.stencils(),
            self.planes(),
            [
                f"T = np.full((M, N), {self.pick('0.0', '0.5')})",
                f"T[{self.pick(*_SHIFTS)}, 1:-1] = {first}",
                f"{grid} += T",
            ],
            [f"{grid} {self.pick('=', '+=')} 0.4 * np.sin({self.rolled(other)} * {self.rolled(self.rolled(grid))})"],
            [f"{line}[1:] -= 0.3 * (np.roll({line} * x, {self.pick('1', '-2')}) * {line})[:-1]"],
            ["Q[:] = np.minimum(Q, Q[:, k, None] + Q[k] + 0.0917)"],
        )
