"""A change between two calls, to anything that a version has looked at, takes effect."""

import sys
import types

import numpy as np
import pytest
from oracle import assert_same

import tanjit as tj
from tanjit.specialize.registry import OVERLOADS

HEADER = "import collections, dataclasses, enum, sys, types\n"
BASES = "class A:\n    k = 2\n    def g(self): return 2\nclass B(A): pass\nb = B()\n"
MODULE = "m = sys.modules['wave'] = types.ModuleType('wave')\nm.__file__ = '/home/wave.py'\n"

# What is defined, what `f()` returns, and a change that turns that from 2 into 3.
CHANGES = {
    "static method": ("class A: g = staticmethod(lambda: 2)", "A.g()", "A.g = staticmethod(lambda: 3)"),
    "class method": ("class A: g = classmethod(lambda _: 2)", "A.g()", "A.g = classmethod(lambda _: 3)"),
    "property": ("class A: k = property(lambda _: 2)", "A().k", "A.k = 3"),
    "setter": (
        "class A: k = property(None, lambda s, k: setattr(s, 'v', k))",
        "setattr(a := A(), 'k', 2) or a.v",
        "A.k = A.k.setter(lambda s, k: setattr(s, 'v', 3))",
    ),
    "attribute that hides a base's": (BASES, "B.k", "B.k = 3"),
    "method that overrides": (BASES, "b.g()", "B.g = lambda _: 3"),
    "new attribute of a class": (BASES, "getattr(b, 'j', 2)", "A.j = 3"),
    "deleted attribute of a class": (BASES, "3 - hasattr(b, 'k')", "del A.k"),
    "new special method": (BASES, "2 if b else 3", "A.__bool__ = lambda _: False"),
    "attribute of a metaclass": ("class M(type): k = 2\nclass A(metaclass=M): pass", "A.k", "M.k = 3"),
    "constructor": (
        "@dataclasses.dataclass\nclass A: k: int = 2",
        "A().k",
        "A.__init__ = lambda s: setattr(s, 'k', 3)",
    ),
    "default of a field": (
        "A = collections.namedtuple('A', 'k', defaults=[2])",
        "A().k",
        "A.__new__.__defaults__ = 3,",
    ),
    "new attribute of a function": ("def g(): pass", "getattr(g, 'k', 2)", "g.k = 3"),
    "new attribute of a module": ("m = types.ModuleType('m')", "getattr(m, 'k', 2)", "m.k = 3"),
    "what an enum's property reads": ("K = 2\nclass E(enum.Enum): A = 1; k = property(lambda _: K)", "E.A.k", "K = 3"),
    "an enum's operator": ("K = 2\nclass E(enum.Enum): A = 1; __int__ = lambda _: K", "int(E.A)", "K = 3"),
    "attribute of a number": ("class N(float): pass\nn = N()\nn.k = 2", "n.k", "n.k = 3"),
    "truth of a set": ("s = set()", "3 if s else 2", "s.add(1)"),
    "truth of a deque": ("s = collections.deque([1])", "2 + (not s)", "s.pop()"),
    "module with a standard one's name": (MODULE + "m.k = 2", "m.k", "m.k = 3"),
    "name imported inside": (MODULE + "m.k = 2\ndef g():\n    from wave import k\n    return k", "g()", "m.k = 3"),
}


@pytest.fixture
def define(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "model", module := types.ModuleType("model"))
    monkeypatch.setitem(sys.modules, "wave", None)

    def run(source):
        (path := tmp_path / f"{len(source)}.py").write_text(HEADER + source)
        exec(compile(path.read_text(), str(path), "exec"), vars(module))
        return module

    return run


@pytest.mark.parametrize(("source", "result", "change"), CHANGES.values(), ids=CHANGES)
def test_a_change_takes_effect(source, result, change, define):
    compiled = tj.jit(define(f"{source}\ndef f(): return {result}").f)
    assert (compiled(), compiled(), len(compiled.signatures)) == (2, 2, 1)
    define(change)
    assert compiled() == 3


def test_explain_names_the_class_that_changed(define):
    compiled = tj.jit(define(BASES + "def f(): return b.g()").f)
    compiled()
    define("B.g = lambda _: 3")
    assert "`B` has gained or lost `g`" in tj.explain(compiled)


def test_an_overload_reaches_what_is_compiled_already():
    def helper(x):
        return 2 * x

    compiled = tj.jit(lambda x: helper(x))
    assert compiled(1) == 2
    tj.overload(helper)(lambda x: 3 * x)
    try:
        assert compiled(1) == 3
    finally:
        del OVERLOADS[id(helper)]


def test_what_would_go_unwatched_is_refused(define):
    model = define("class L(list): pass\nclass T(collections.namedtuple('T', 'a')): k = 1\nt = T(2)")
    assert tj.jit(lambda items: np.sum(items))(model.L([1, 2])) == 3
    compiled = tj.jit(lambda t: (t.a, t.k))
    assert_same(compiled(model.t), (2, 1))
    model.t.k = 5
    with pytest.raises(tj.CompileError, match="`k` is not a field"):
        compiled(model.t)
    compiled.k = 2
    with pytest.raises(tj.CompileError, match="`k` of a compiled function"):
        tj.jit(lambda: getattr(compiled, "k", 1))()
