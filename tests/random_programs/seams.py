"""Write a module whose formulas are smooth but are spelled with kinks, for calls that sit exactly on those.

Its arguments are zeros and a few other values, so that magnitudes vanish and operands tie. Finite differences don't
see how a function is spelled: so where they find it smooth, its derivatives must be theirs.
"""

from __future__ import annotations

from dataclasses import replace

from random_programs import checks
from random_programs.generator import _Generator
from random_programs.nests import _Nests

_HELPERS = """\
def half_square(d):
    return 0.5 * d * d
def softplus(z):
    return max(z, 0) + math.log1p(math.exp(-abs(z)))
def sigmoid(z):
    e = math.exp(-abs(z))
    return 1 / (1 + e) if z >= 0 else e / (1 + e)
def mean_square(z):
    sizes, total = np.abs(z).ravel(), 0.0
    for size in sizes:
        total += size**2
    return total / (1 + len(sizes))
"""
_OF_NUMBERS = (
    "(max({0}, {1}) + min({0}, {1}))",
    "(max(0, {0}) + min([9, 0.0, {0}]))",
    "(math.hypot({0}, {1}) ** 2)",
    "math.hypot({0}, {1}, 0.7)",
    "softplus({0} - {1})",
    "sigmoid({0})",
)
_OF_EITHER = (
    "half_square(np.abs({0} - {1}))",
    "((np.hypot({0}, {1}) / 1.3) ** 2)",
    "np.square(np.abs({0} + 1j * {1}))",
    "(np.sqrt({0} ** 2 + {1} ** 2) ** (2 * k))",
    "(np.maximum({0}, {1}) * np.minimum({0}, {1}))",
    "np.cos(np.abs({0} + {1}))",
    "(np.sign({0}) * np.tanh(np.abs({0})))",
    "np.logaddexp({0}, {1})",
)
_OF_A_WHOLE = ("(np.linalg.norm({0}) ** 2 / N)", "half_square(np.std({0}))", "mean_square({0})")


def generate(seed: int) -> str:
    """With `program` and `loss`, as `generator.generate` has them."""
    return (_NestSeams if seed % 4 == 3 else _Seams)(seed).module() + _HELPERS


def calls(seed: int) -> list[checks.Call]:
    first = checks.Call(seed, 5 + seed % 3, 3 + seed % 5, levels=(0.0, 0.0, 0.5, -0.5))
    return [first, replace(first, levels=(0.0,)), replace(first, seed=seed + 1, levels=(0.0, 0.25))]


class _Seams(_Generator):
    def pick(self, *options):
        """A true kink at zero would leave nothing to compare."""
        return super().pick(*(x for x in options if x not in ("abs", "max", "min")) if len(options) > 2 else options)

    def number(self, scope, depth):
        if not depth or self.chance(0.5):
            return super().number(scope, depth)
        if self.chance(0.3):
            return self.pick(*_OF_A_WHOLE).format(self.view((self.pick(*self.extents()),), scope))
        return self.pick(*_OF_NUMBERS, *_OF_EITHER).format(*(self.number(scope, depth - 1) for _ in range(2)))

    def array(self, shape, scope, depth):
        if not shape or not depth or self.chance(0.5):
            return super().array(shape, scope, depth)
        operands = [self.array(shape, scope, depth - 1) for _ in range(2)]
        stored = ("(np.abs({0})[::-1] ** 2)", "(np.linalg.norm(np.stack([{0}, {1}]), axis=0) ** 2)")
        return self.pick(*_OF_EITHER, *stored).format(*operands)


class _NestSeams(_Nests):
    def term(self, counters):
        if self.chance(0.4):
            return super().term(counters)
        return self.pick(*_OF_NUMBERS, *_OF_EITHER).format(self.element(counters), self.element(counters))
