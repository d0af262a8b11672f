"""Code from the disk is used when it is right, and never when it is not.

A later process is played by running a module's source again, which makes all of its objects anew.
"""

import dataclasses
import errno
import linecache
import math
import os
import stat
import subprocess
import sys
import textwrap
import types
import warnings

import numpy as np
import pytest
from oracle import assert_same

import tanjit as tj
from tanjit.api.cache.versions import VersionCache
from tanjit.api.compiled import Call, Compiled, Options
from tanjit.backends import disk
from tanjit.specialize import entry
from tanjit.specialize.fallback import ownership
from tanjit.specialize.registry import OVERLOADS

HEADER = """
import abc, collections, dataclasses, enum, functools, math, os, sys, types
import numpy as np
import tanjit as tj
"""
X = np.arange(1.0, 7.0)


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("TANJIT_CACHE_DIR", str(tmp_path / "cache"))
    overloads = dict(OVERLOADS)
    OVERLOADS.clear()
    yield tmp_path / "cache"
    OVERLOADS.clear()
    OVERLOADS.update(overloads)


@pytest.fixture
def compilations(monkeypatch):
    names, specialize = [], entry.specialize
    monkeypatch.setattr(
        entry, "specialize", lambda f, name, *a, **k: names.append(name) or specialize(f, name, *a, **k)
    )
    return names


@pytest.fixture
def start(tmp_path, monkeypatch):
    def run(source):
        (path := tmp_path / "model.py").write_text(HEADER + textwrap.dedent(source))
        linecache.cache.pop(str(path), None)
        OVERLOADS.clear()
        monkeypatch.setitem(sys.modules, "model", module := types.ModuleType("model"))
        exec(compile(path.read_text(), str(path), "exec"), vars(module))
        return module

    return run


def files(root):
    return sorted(path for path in root.rglob("*") if path.is_file())


# Each has one place, `@@`, where an edit changes the answer.
EDITS = {
    "body": "f = lambda x: x * @@",
    "helper of a helper": "def h(x): return x + @@\ndef g(x): return h(x) * 2\ndef f(x): return g(x)",
    "nested function": "def f(x):\n    def g(y): return y * @@\n    return g(x)",
    "global": "K = @@\nf = lambda x: x * K",
    "global array": "K = np.full(6, @@)\nf = lambda x: x * K",
    "global list": "K = [1, (0, @@)]\nf = lambda x: x * K[1][1]",
    "global dict": "K = {'a': @@}\nf = lambda x: x * K['a']",
    "global set": "K = frozenset({@@})\nf = lambda x: x * (2 in K)",
    "global that shadows a builtin": "if @@ == 3: abs = np.negative\nf = lambda x: abs(x)",
    "choice of function": "g = [np.sin, np.cos][@@ - 2]\nf = lambda x: g(x)",
    "choice of dtype": "T = np.dtype(['f4', 'f8'][@@ - 2])\nf = lambda x: x.astype(T)",
    "default": "def f(x, k=@@): return x * k",
    "keyword default": "def f(x, *, k=@@): return x * k",
    "closure": "f = (lambda k: lambda x: x * k)(@@)",
    "partial": "f = functools.partial(lambda x, k: x * k, k=@@)",
    "attribute of a function": "def g(): pass\ng.k = @@\nf = lambda x: x * g.k",
    "attribute of a module": "m = types.ModuleType('m')\nm.k = @@\nf = lambda x: x * m.k",
    "attribute of a class": "class A: k = @@\nclass B(A): pass\nf = lambda x: x * B().k",
    "base of a class": "class A: pass\nclass B([A, object][@@ - 2]): pass\nf = lambda x: x * isinstance(B(), A)",
    "static method": "class A:\n    @staticmethod\n    def g(x): return x * @@\nf = lambda x: A.g(x)",
    "property": "class A:\n    @property\n    def k(self): return @@\na = A()\nf = lambda x: x * a.k",
    "slot": "class A: __slots__ = ('k',)\na = A()\na.k = @@\nf = lambda x: x * a.k",
    "default of a dataclass": "@dataclasses.dataclass\nclass A: k: int = @@\nf = lambda x: x * A().k",
    "default of a named tuple": "A = collections.namedtuple('A', 'k', defaults=[@@])\nf = lambda x: x * A().k",
    "enum": "class E(enum.Enum): A = @@\nf = lambda x: x * E.A.value",
    "operator of an enum": "class E(enum.Enum): A = 1; __int__ = lambda _: @@\nf = lambda x: x * int(E.A)",
    "abstract class": "class A(abc.ABC): pass\nif @@ == 3: A.register(np.ndarray)\nf = lambda x: x * isinstance(x, A)",
    "compiled helper": "g = tj.jit(lambda x: x * @@)\nf = lambda x: g(x)",
    "argnums": "g = tj.grad(lambda a, b: a * b * b, @@ - 2)\nf = lambda x: g(x[1], x[2])",
    "rule": "g = tj.custom_jvp(lambda y: y)\ng.defjvp(lambda p, t: (p[0], @@ * t[0]))\nf = lambda x: tj.grad(g)(x[0])",
    "callback": "f = lambda x: tj.callback(g, 0.0, x)\ndef g(x): return float(x[@@])",
    "compile-time function": "@tj.constexpr\ndef k(n): return np.arange(n) * @@\nf = lambda x: x * k(len(x))",
}
# And these learn it from outside the program's text.
OUTSIDE = "def read(*_): return int(os.environ['FACTOR'])\n"
ANSWERS = {
    "compile-time function": "k = tj.constexpr(lambda: read())\nf = lambda x: x * k()",
    "compile-time array": "k = tj.constexpr(lambda: np.full(6, read()))\nf = lambda x: x * k()",
    "property of an enum": "class E(enum.Enum):\n    A = 1\n    k = property(read)\nf = lambda x: x * E.A.k",
    "__getattr__ of a module": "m = types.ModuleType('m')\nm.__getattr__ = read\nf = lambda x: x * m.k",
    "variable of a library": "abc.k = read()\nf = lambda x: x * getattr(abc, 'K'.lower())",
}


@pytest.mark.parametrize("source", EDITS.values(), ids=EDITS)
def test_a_later_process_reuses_code_until_an_edit(source, start, compilations):
    results = []
    for k, compiles in (("2", True), ("2", False), ("3", None)):
        f = start(source.replace("@@", k)).f
        compilations.clear()
        results.append(tj.jit(f)(X))
        assert compiles is None or bool(compilations) == compiles
    assert_same(results[1], results[0])
    assert_same(results[2], f(X))
    assert repr(results[2]) != repr(results[0])


@pytest.mark.parametrize("source", ANSWERS.values(), ids=ANSWERS)
def test_code_is_reused_only_while_python_gives_the_same_answer(source, start, compilations, monkeypatch):
    monkeypatch.setattr("abc.k", 0, raising=False)
    for factor, compiles in ((2, True), (2, False), (3, True)):
        monkeypatch.setenv("FACTOR", str(factor))
        compilations.clear()
        assert_same(tj.jit(start(OUTSIDE + source).f)(X), X * factor)
        assert bool(compilations) == compiles


def test_a_compile_time_function_that_raised_is_asked_again(start, monkeypatch):
    source = OUTSIDE + ANSWERS["compile-time function"]
    with pytest.raises(KeyError):
        tj.jit(start(source).f)(X)
    monkeypatch.setenv("FACTOR", "2")
    assert_same(tj.jit(start(source).f)(X), X * 2)


def test_a_module_imported_inside_the_function_is_looked_at_again(start, monkeypatch):
    for k in (2, 3):
        monkeypatch.setitem(sys.modules, "settings", settings := types.ModuleType("settings"))
        settings.k = k
        assert_same(tj.jit(start("def f(x):\n    from settings import k\n    return x * k").f)(X), X * k)


def test_an_overload_and_a_patched_library_are_seen(start, monkeypatch):
    source = "f = lambda x: np.sin(x)\n"
    assert_same(tj.jit(start(source).f)(X), np.sin(X))
    assert_same(tj.jit(start(source + "tj.overload(np.sin)(lambda x: x + 1)").f)(X), X + 1)
    monkeypatch.setattr(np, "sin", np.cos)
    assert_same(tj.jit(start(source).f)(X), np.cos(X))
    assert type(tj.jit(start("f = lambda x: np.floor(x)").f)(1.5)) is np.float64
    monkeypatch.setattr(np, "floor", math.floor)
    assert type(tj.jit(start("f = lambda x: np.floor(x)").f)(1.5)) is int


def test_a_version_from_the_disk_tests_its_assumptions(start, compilations):
    source = "K = 2\ndef f(x, y, n):\n    for i in range(n):\n        x[i] = K * y[len(y) - 1 - i]"
    tj.jit(start(source).f)(X.copy(), X, 3)
    model = start(source)
    compiled = tj.jit(model.f)
    compiled(x := np.zeros(9), np.arange(9.0), 2)
    assert list(x[:3]) == [16, 14, 0] and len(compilations) == 1
    model.K = 5
    compiled(x, np.arange(9.0), 2)
    assert list(x[:3]) == [40, 35, 0]
    tj.jit(start(source).f)(x := X.copy(), x, 6)
    assert list(x) == [12, 10, 8, 16, 20, 24]
    with pytest.raises(IndexError) as raised:
        tj.jit(start(source).f)(X.copy(), X, 7)
    assert raised.traceback[-1].lineno + 1 == HEADER.count("\n") + 4


def test_results_are_made_of_this_processs_classes(start, compilations):
    source = """
        class Odd(Exception): pass
        @dataclasses.dataclass
        class State: x: float
        def f(s):
            s.x += 1
            if s.x > 5: raise Odd(s.x)
            return State(2 * s.x)
    """
    for _ in range(2):
        model = start(source)
        compiled, state = tj.jit(model.f), model.State(4.0)
        assert compiled(state) == model.State(10.0)
        with pytest.raises(model.Odd):
            compiled(state)
        assert state.x == 6.0
    assert len(compilations) == 1


def test_a_static_argument_is_part_of_the_key(start):
    for k in (2, 2.0, 3):
        assert_same(tj.jit(start("f = lambda x, k: x * k").f, static_argnums=1)(np.arange(6), k), np.arange(6) * k)


def test_every_option_and_variable_is_part_of_the_key(monkeypatch):
    def key(**changes):
        return VersionCache(Call(Compiled(np.sin, np.sin, Options(**changes)), (X,), {})).key

    changed = [field.name for field in dataclasses.fields(Options) if field.name != "cache"]
    keys = [key(), *(key(**{name: (7,)}) for name in changed)]
    monkeypatch.setenv("TANJIT_NUM_THREADS", "3")
    monkeypatch.setenv("TANJIT_YET_TO_BE_INVENTED", "")
    assert key() == keys[0]
    monkeypatch.setenv("TANJIT_YET_TO_BE_INVENTED", "1")
    assert len({*keys, key()} - {None}) == len(keys) + 1


def test_settings_that_steer_the_text_of_a_constant_are_part_of_the_key(start):
    source, limit = "f = lambda: repr(np.float64(0.5))\ng = lambda: len(str(10**700))", sys.get_int_max_str_digits()
    assert (tj.jit(start(source).f)(), tj.jit(start(source).g)()) == ("np.float64(0.5)", 701)
    with np.printoptions(legacy="1.25"):
        assert tj.jit(start(source).f)() == "0.5"
    sys.set_int_max_str_digits(640)
    try:
        with pytest.raises(ValueError, match="640 digits"):
            tj.jit(start(source).g)()
    finally:
        sys.set_int_max_str_digits(limit)


@pytest.mark.parametrize(
    "source", ["g = tj.constexpr(lambda x: 1)\nf = tj.jit(lambda x: g(x))", "f = tj.grad(lambda x: 1.0 * (x[0] < 2))"]
)
def test_the_compilers_warnings_are_issued_again(source, start, compilations):
    seen = []
    for _ in range(2):
        with warnings.catch_warnings(record=True, action="always") as caught:
            start(source).f(X)
        seen.append([(str(w.message), w.category, w.filename, w.lineno) for w in caught])
    assert seen[0] and seen[0] == seen[1] and len(compilations) == 1


def test_cache_false_keeps_nothing_of_a_function_or_its_derivatives(start, root):
    f = tj.jit(start("f = lambda x: x * x").f, cache=False)
    assert (f(3.0), tj.grad(f)(3.0)) == (9.0, 6.0)
    assert not root.exists()


@pytest.mark.parametrize(
    "damage",
    [lambda data, _: b"", lambda data, _: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:], lambda _, other: other],
)
def test_a_damaged_entry_costs_one_compile(damage, start, root, compilations):
    tj.jit(start("f = lambda x: x + 1").f)(X)
    contents = [path.read_bytes() for path in files(root)]
    for path, data, other in zip(files(root), contents, contents[1:] + contents):
        path.write_bytes(damage(data, other))
    for _ in range(2):
        assert_same(tj.jit(start("f = lambda x: x + 1").f)(X), X + 1)
    assert len(compilations) == 2


def test_a_full_disk_costs_nothing_and_leaves_no_scraps(start, root, monkeypatch):
    def full(file, mode):
        os.close(file)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(disk, "open", full, raising=False)
    assert_same(tj.jit(start("f = lambda x: x + 1").f)(X), X + 1)
    assert root.exists() and not files(root)


def test_a_cache_that_is_a_file_is_left_alone(start, root):
    root.write_text("mine")
    assert_same(tj.jit(start("f = lambda x: x + 1").f)(X), X + 1)
    assert root.read_text() == "mine"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such modes")
def test_the_folder_is_private_and_an_entry_that_others_could_change_is_not_read(root):
    disk.write(key := disk.key_of("a"), b"code")
    assert disk.read(key) == b"code"
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in root.rglob("*"))
    files(root)[0].chmod(0o666)
    assert disk.read(key) is None


def test_the_size_is_capped_and_what_is_used_stays(root, monkeypatch):
    monkeypatch.setenv("TANJIT_CACHE_MEGABYTES", "1")
    disk.write(used := disk.key_of("used"), b"code")
    for k in range(200):
        for path in files(root):
            os.utime(path, (path.stat().st_mtime - 1,) * 2)
        assert disk.read(used) == b"code"
        disk.write(disk.key_of(k), bytes(20_000))
    assert 2**19 < disk.size()[1] <= 2**20
    disk.clear()
    assert not files(root)


def test_processes_share_a_cache_and_the_next_imports_no_compiler(tmp_path):
    (script := tmp_path / "fit.py").write_text(
        HEADER
        + "def loss(x, a): return np.sum(np.linalg.solve(a, np.sin(x)) ** 2)\n"
        + "print(tj.grad(loss)(np.zeros(6) + np.pi / 4, np.eye(6)).round(9), 'tanjit.lib.arrays' in sys.modules)"
    )

    def launch():
        return subprocess.Popen([sys.executable, str(script)], stdout=subprocess.PIPE, text=True)

    for process in (launch(), launch()):
        assert process.communicate(timeout=120)[0].startswith("[1. 1. 1. 1. 1. 1.]")
    assert launch().communicate(timeout=120)[0] == "[1. 1. 1. 1. 1. 1.] False\n"


def test_a_version_that_puts_off_rare_code_is_kept_and_still_compiles_that(start, compilations, monkeypatch):
    monkeypatch.setattr(ownership, "LARGE_DERIVATIVE", 0)
    source, a = "f = tj.grad(lambda a: np.linalg.eigh(a)[1][0, 0] ** 2)", np.diag([1.0, 2.0, 3.0]) + 0.1
    expected, later = start(source).f(a), start(source).f
    assert_same(later(a), expected)
    assert len(compilations) == 1
    with pytest.warns(RuntimeWarning):
        later(np.diag([1.0, 1.0, 2.0]))
