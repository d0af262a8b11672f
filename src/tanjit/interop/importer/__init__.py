"""Turn a StableHLO module into untyped IR, which then compiles like any Python function.

    text or bytecode ─ reader ─▶ one block of `Op`s, calls inlined ─ a rule for each op ─▶ IR that calls NumPy

On the way, `expansions` and `bit_patterns` recover derivatives that the ops alone would lose.
Importing the package fills the table of rules.
"""

from __future__ import annotations

from tanjit.api.compiled import deep_recursion
from tanjit.interop.importer import control, elementwise, indexing, linalg, primitives, products, reductions, shapes
from tanjit.interop.importer.bit_patterns import with_derivatives
from tanjit.interop.importer.code import Code
from tanjit.interop.importer.expansions import with_special_functions
from tanjit.interop.importer.reader import read
from tanjit.interop.importer.scope import Scope
from tanjit.ir.function import Closure
from tanjit.ir.intrinsics import make_tuple

_REGISTERING = (control, elementwise, indexing, linalg, products, reductions, shapes)


def imported(source: str | bytes) -> Closure:
    with deep_recursion():
        module = read(source)
        main = with_derivatives(with_special_functions(module.main, module.is_exported))
        code = Code(main.line)
        given = [code.parameter() for _ in main.parameters]
        arguments = [
            code.call(primitives.argument, x, k, wanted.dtype.type, wanted.shape)
            for k, (x, wanted) in enumerate(zip(given, main.parameters))
        ]
        results = Scope(code, {}, frozenset(given)).run(main, arguments)
        result = results[0] if len(results) == 1 else code.call(make_tuple, *results) if results else None
        return Closure(code.finish(module.name, result), {}, {})
