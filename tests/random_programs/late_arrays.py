"""The general programs, with variables that become arrays only inside their loops: from a zero, or from None."""

from __future__ import annotations

from random_programs.generator import _Generator, _Scope

_FIRST, _SIZES = "    total, found = 0, None\n", "    M, N = A.shape\n"
_USE = "b = b + np.sum(np.sin(total)) + (0 if found is None else np.sum(np.sin(found)))"


def generate(seed: int) -> str:
    source = _LateArrays(seed).module().replace(_SIZES, _SIZES + _FIRST)
    return source.replace("\n    return (", f"\n    {_USE}\n    return (b, ")


class _LateArrays(_Generator):
    def __init__(self, seed: int) -> None:
        super().__init__(seed)
        self.features.add("for")
        self.late_shape = self.pick(("N",), ("N-1",), ("M", "N"))
        self.selection = self.pick("", "", "[picks > 0]") if self.late_shape == ("N",) else ""

    def statement(self, scope: _Scope) -> list[str]:
        if scope.depth < 2 and self.chance(0.4):
            return self.counted(scope) if self.chance(0.7) else self.repeated(scope)
        if not (scope.depth and scope.may_rebind and self.chance(0.6)):
            return super().statement(scope)
        term = f"np.sin({self.array(self.late_shape, scope, 1)}){self.selection}"
        return self.pick(
            [f"total += {term}"],
            [f"total += {term}"],
            [f"total = 0.5 * total - {term}"],
            ["if found is None:", f"    found = {term}", "else:", f"    found {self.pick('+=', '*=')} {term}"],
            [f"if {self.condition(scope)}:", f"    {_USE}", f"    {self.pick('total = 0', 'found = None')}"],
        )
