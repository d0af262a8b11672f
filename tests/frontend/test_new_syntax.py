"""Syntax of the newest Pythons. An older one is handed the trees that they would parse."""

import ast
import importlib
import os
import runpy
import subprocess
import sys
import textwrap

import numpy as np
import pytest

import tanjit as tj
from tanjit import lazy_imports
from tanjit.frontend.source import Source, find_source

since_3_12 = pytest.mark.skipif(sys.version_info < (3, 12), reason="the syntax is Python 3.12's")
since_3_15 = pytest.mark.skipif(sys.version_info < (3, 15), reason="the syntax is Python 3.15's")


def defined(folder, text):
    (folder / "program.py").write_text(textwrap.dedent(text))
    return runpy.run_path(str(folder / "program.py"))["f"]


def parsed_as(monkeypatch, f, edit):
    tree = ast.parse(ast.unparse(find_source(f).node)).body[0]
    for node in ast.walk(tree):
        edit(node)
    monkeypatch.setattr(
        importlib.import_module("tanjit.frontend.lower"),
        "find_source",
        lambda g: Source(ast.fix_missing_locations(tree), None) if g is f else find_source(g),
    )


UNPACKING = {
    "[*row for row in ([x, 2 * x], (), (3.0,)) if len(row) != 1]": [1.5, 3.0],
    "[*[x * j for j in range(i)] for i in range(n)]": [0.0, 0.0, 1.5],
    "[*(x * i, i) for k in (1, 2) for i in range(k)]": [0.0, 0, 0.0, 0, 1.5, 1],
    "sum(*np.full(i, x) for i in range(n))": 4.5,
    "max(*(x, 2 * x) for _ in range(n))": 3.0,
    "any(*(x > i, False) for i in range(1, n))": True,
    "sorted({*pair for pair in ((2, 1), (1, 3))})": [1, 2, 3],
    "{**part for part in ({'a': x, 'b': 1.0}, {}, {'a': 2 * x})}": {"a": 3.0, "b": 1.0},
}


@pytest.mark.parametrize("text", UNPACKING)
def test_a_comprehension_unpacks(tmp_path, monkeypatch, text):
    def mark(node):
        if isinstance(node, ast.DictComp):
            node.key, node.value = node.value, None
        elif isinstance(getattr(node, "elt", None), ast.UnaryOp):
            node.elt = ast.Starred(node.elt.operand, ast.Load())

    is_old = sys.version_info < (3, 15)
    spelt = text.replace("{**", "{0: ").replace("[*", "[~").replace("(*", "(~").replace("{*", "{~") if is_old else text
    f = defined(tmp_path, f"import numpy as np\ndef f(x, n): return {spelt}")
    if is_old:
        parsed_as(monkeypatch, f, mark)
    else:
        assert f(1.5, 3) == UNPACKING[text]
    assert tj.jit(f)(1.5, 3) == UNPACKING[text]


def test_a_field_that_a_later_python_adds_is_refused(monkeypatch):
    def f(x):
        return x.real

    monkeypatch.setattr(ast.Attribute, "_fields", (*ast.Attribute._fields, "is_optional"))
    monkeypatch.setattr(ast.Attribute, "__init__", lambda self, *args, **keywords: None)
    parsed_as(monkeypatch, f, lambda node: setattr(node, "is_optional", 1))
    with pytest.raises(tj.CompileError, match=r"`x\.real`, whose syntax is newer"):
        tj.jit(f)(1.0)


def test_async_for_is_not_taken_for_a_plain_one():
    def f(x):
        return sum(y async for y in (x, x))

    with pytest.raises(tj.CompileError, match="`async for`"):
        tj.jit(f)(1.0)


@since_3_12
def test_a_type_parameter_is_not_taken_for_a_global(tmp_path):
    text = """
        T = 2.0
        def f(x):
            def same[T](y: T) -> T:
                return {}
            return same(x)
    """
    assert tj.jit(defined(tmp_path, text.format("y")))(1.0) == 1.0
    with pytest.raises(tj.CompileError, match="type parameter `T`"):
        tj.jit(defined(tmp_path, text.format("T")))(1.0)


class Proxy:
    """What `lazy import` leaves among the globals."""

    def __init__(self, module, member=None):
        self.module, self.member, self.runs = module, member, 0

    def __repr__(self):
        return f"<lazy_import '{'.'.join(filter(None, [self.module, self.member]))}'>"

    def resolve(self):
        self.runs += 1
        module = importlib.import_module(self.module)
        return getattr(module, self.member) if self.member else module


def test_a_lazy_global_is_imported_where_it_is_reached(tmp_path, monkeypatch):
    monkeypatch.setattr(lazy_imports, "_PROXY", Proxy)
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "lazily_squaring.py").write_text("def square(x): return x * x")
    f = defined(
        tmp_path,
        """
        def f(x, plot=None):
            if plot is not None:
                absent.show(x)
            with np.errstate(all="ignore"):
                return square(np.sin(x))
        """,
    )
    absent = Proxy("no_such_module")
    f.__globals__.update(np=Proxy("numpy"), square=Proxy("lazily_squaring", "square"), absent=absent)
    compiled = tj.jit(tj.grad(f))
    assert compiled(0.5) == compiled(0.5) == pytest.approx(np.sin(1.0))
    assert len(compiled.signatures) == 1 and absent.runs == 0
    with pytest.raises(ModuleNotFoundError):
        compiled(0.5, 1)


SCRIPT = """
import sys
import tanjit as tj
{lazy} import numpy as np
{lazy} import scipy.special
{lazy} import no_such_module
{lazy} import parts
{lazy} from math import cos
{lazy} from parts import square

@tj.jit
def library(x):
    with np.errstate(all="ignore"):
        return np.sum(np.sin(x * np.ones(3))) + cos(x)

def own(x, plot=None):
    if plot is not None:
        no_such_module.show(x)
    return square(x) + parts.erf(x) + scipy.special.gammaln(x)

sys.set_lazy_imports_filter(lambda *_: True)
assert abs(library(0.5) - 2.3158591777) < 1e-9
print("compiled" if "tanjit.specialize.entry" in sys.modules else "cached")
derivative = tj.jit(tj.grad(own))
assert abs(derivative(0.7) - 0.8712513067) < 1e-6, derivative(0.7)
assert derivative(0.8) and len(derivative.signatures) == len(library.signatures) == 1
assert "np.sin" in str(tj.code_ir(library))
"""


@since_3_15
@pytest.mark.parametrize(("lazy", "flags"), [("lazy", []), ("", ["-X", "lazy_imports=all"])], ids=["keyword", "all"])
def test_lazy_imports_compile_and_are_cached(tmp_path, lazy, flags):
    (tmp_path / "parts.py").write_text(f"{lazy} from math import erf\ndef square(x): return x * x".lstrip())
    (tmp_path / "script.py").write_text(SCRIPT.format(lazy=lazy).replace("\n i", "\ni").replace("\n f", "\nf"))
    environment = os.environ | {"TANJIT_CACHE_DIR": str(tmp_path / "cache")}
    for expected in ("compiled", "cached"):
        command = [sys.executable, *flags, tmp_path / "script.py"]
        assert subprocess.check_output(command, env=environment, text=True, timeout=200).strip() == expected
