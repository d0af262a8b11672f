"""Of an installed package, only so much is compiled as its calls have needed."""

import functools
import runpy
from fractions import Fraction

import numpy as np
import pytest
from in_python import as_in_python, note, sourceless
from scipy import sparse

import tanjit as tj
from tanjit.api.targets import cpu
from tanjit.specialize import entry
from tanjit.specialize.fallback import installed, profile, rehearsal, state
from tanjit.specialize.fallback.site import CallSite

GUARDED = """
import contextlib

@contextlib.contextmanager
def counted(log):
    try:
        yield
    finally:
        log[0] += 1

def pick(x, i, log, note):
    note("before")
    x[0] += 1
    try:
        with counted(log):
            x[1] += 1
            return x[i] + [1.0][i // 100]
    except Exception:
        return -x[1]

def fail(x, log):
    try:
        with counted(log):
            x[0] += 1
            raise KeyError(x[0])
    except Exception as error:
        return error.args[0] + log[0]

def convert(parse, texts):
    total = 0.0
    for text in texts:
        try:
            total += parse(text)
        except Exception:
            total -= 1
    return total
"""

LONG = "def long(x):\n" + "    x = x * 0.5 + 1\n" * 200 + "    return x\ndef f(x):\n    return long(x) + 1\n"
REHEARSED = pytest.mark.parametrize("learning", ["rehearsed"], indirect=True)


@pytest.fixture
def versions(monkeypatch):
    made, translated = [], cpu.translated
    monkeypatch.setattr(cpu, "translated", lambda specialized: made.append(specialized) or translated(specialized))
    return made


@pytest.fixture
def install(tmp_path):
    def run(source):
        (file := tmp_path / "site-packages" / "package.py").parent.mkdir()
        file.write_text(source)
        return runpy.run_path(str(file))

    return run


def test_a_handler_runs_when_an_error_first_comes(install):
    pick = install(GUARDED)["pick"]
    as_in_python(lambda x, i, log: pick(x, i, log, note), *((np.ones(9), i, [0]) for i in (2, 20, 3)))
    as_in_python(pick, *((np.ones(200), i, [0], str) for i in (2, 150, 300)))


def test_an_error_that_is_certain_or_comes_from_python_is_caught(install):
    package = install(GUARDED)
    as_in_python(package["fail"], (np.ones(9), [0]))
    as_in_python(package["convert"], (sourceless(float), ("1", "2")), (sourceless(float), ("1", "two")))


def test_a_gradient_follows_the_handler(install):
    pick = install(GUARDED)["pick"]
    gradient = tj.grad(pick)
    assert [gradient(np.ones(5), i, [0], len).tolist() for i in (3, 7)] == [[0, 0, 0, 1, 0], [0, -1, 0, 0, 0]]


def test_what_was_too_large_is_compiled_once_python_has_spent_long_on_it(install, monkeypatch):
    monkeypatch.setattr(state, "_FIRST_WORK", 200)
    f = install(LONG)["f"]
    compiled = as_in_python(f, (3.0,))
    assert "`long` is too large" in str(tj.explain(compiled, 3.0)).replace("<run_path>.", "")
    monkeypatch.setattr(profile, "WORTH_COMPILING", 0)
    assert compiled(5.0) == f(5.0)
    assert "too large" not in str(tj.explain(compiled, 3.0))


def test_a_loop_over_an_opaque_iterator_ends_when_its_items_may_be_anything(install, monkeypatch):
    monkeypatch.setattr(state, "_FIRST_WORK", 0)
    f = install("def f(make, n):\n    return [2 * x for x in make(n)]")["f"]
    as_in_python(f, (sourceless(lambda n: iter(range(n))), 3))


def test_a_call_that_python_has_made_is_not_compiled_once_its_object_is_opaque(install, monkeypatch):
    monkeypatch.setattr(state, "_FIRST_WORK", 200)
    package = install(
        LONG + "class Box:\n    def grow(self):\n        self.x = long(self.x) + self.x\n        self.log.append(1)\n"
        "def f(box):\n    before = box.x\n    box.grow()\n    return box.x - before"
    )
    (box := package["Box"]()).x, box.log = 3.0, []
    as_in_python(package["f"], (box,))


@REHEARSED
def test_a_helper_goes_whole_once_earlier_attempts_have_used_up_the_work(install, monkeypatch):
    monkeypatch.setattr(state, "_FIRST_WORK", 300)
    source = "def check(make):\n    return [[2 * x, x, (x,), {1: x}, {x}, 'a'][k] for x in make() for k in make()]\n"
    f = install(
        LONG + source + "def g(x, k, make):\n    n, seen = len(make()), {}\n    y = long(x)\n    seen[k[0]] = y\n"
        "    return seen[k[0]] + n, check(make)"
    )["g"]
    as_in_python(f, (1.0, np.arange(2), sourceless(lambda: list(range(6)))))


def test_a_loop_is_not_unrolled_for_a_call_once_the_work_is_used_up(install, monkeypatch, versions):
    monkeypatch.setattr(state, "_FIRST_WORK", 0)
    total = install("def total(x, axis):\n    return x.sum(axis)")["total"]

    def f(x):
        return sum(total(x, k % 2) for k in range(40))

    as_in_python(f, (np.eye(3),))
    assert sum(isinstance(site, CallSite) for site in versions[-1].consulted) in range(1, 4)


def test_each_iteration_of_an_unrolled_loop_gets_its_own_result(install, monkeypatch):
    monkeypatch.setattr(state, "_FIRST_WORK", 1200)
    f = install(LONG + "def g(x, other):\n    return [long(x + len(k)) * len(k) for k in ('a', 'bb', 'ccc')], other(x)")
    as_in_python(f["g"], (1e200, sourceless(abs)))


@pytest.mark.parametrize("transform", [tj.jit, tj.grad])
@REHEARSED
def test_no_native_code_is_made_that_would_come_to_a_refusal(install, monkeypatch, versions, transform):
    monkeypatch.setattr(rehearsal, "_LARGE", 0)
    f = install(
        "def scale(x):\n    if x > 0:\n        text = 'a' if x > 1 else 2\n        return len(str(text))\n"
        "    return 5\ndef f(x):\n    return x * scale(x)"
    )["f"]
    assert transform(f)(1.0) == 1.0
    assert len(versions) == 1


@REHEARSED
def test_a_call_goes_whole_if_a_librarys_loop_in_it_is_too_long_to_rehearse(install, monkeypatch, versions):
    monkeypatch.setattr(rehearsal, "_STEPS", 100)
    f = install(
        "from scipy import ndimage\n"
        "def areas(image):\n    labels = ndimage.label(image)[0]\n"
        "    return sum(labels[box].size for box in ndimage.find_objects(labels))\n"
        "def f(image):\n    return 2 * areas(image > 0)"
    )["f"]
    as_in_python(f, (np.eye(12),))
    assert len(versions) == 1


def test_an_assignment_that_python_makes_is_expected_to_write(versions):
    def f(n, third):
        out = np.zeros(4)
        for k in range(n):
            out[k] = third
        return out

    as_in_python(f, (3, Fraction(1, 3)))
    sites = [site for x in versions for site in x.consulted if isinstance(site, CallSite) and site.options]
    assert sites and all(site.written for site in sites)


@REHEARSED
def test_a_derivative_gives_up_on_a_package_that_keeps_starting_again(install, monkeypatch):
    f = install(LONG + "def g(x, k):\n    seen = {}\n    y = long(x)\n    seen[k[0]] = y\n    return f(f(seen[k[0]]))")
    monkeypatch.setattr(entry, "_MOST_WASTE", 300)
    with pytest.raises(tj.CompileError, match="installed code that this calls is too large"):
        tj.grad(f["g"])(1.0, np.arange(2))


@REHEARSED
def test_strict_code_gives_up_on_a_call_of_another_package(install, monkeypatch):
    monkeypatch.setattr(installed, "MOST_WORK", 200)
    f = install(LONG)["f"]
    with pytest.raises(tj.CompileError, match=r"f` is too large to compile"):
        tj.jit(lambda x: f(x), strict=True)(3.0)


def test_a_hash_of_what_is_differentiated_is_refused():
    cache = {hash((2.0, 3)): 8.0}

    def cube(x):
        return cache[key] if (key := hash((x, 3))) in cache else x**3

    with pytest.raises(tj.CompileError, match="are hashed"):
        tj.grad(cube)(2.0)


CACHED = """
class Mesh:
    def __init__(self, digest):
        self.digest, self.cache, self.stamp = digest, {}, None
    def verify(self):
        stamp = self.digest(self)
        if stamp != self.stamp:
            self.cache, self.stamp = {}, stamp
    def area(self, x):
        self.verify()
        return self.cache.setdefault("area", x.sum())
def f(x, digest):
    mesh, total = Mesh(digest), 0.0
    for k in range(len(x)):
        total += x[k]
    return mesh.area(x) + total
"""


def test_a_call_without_loops_goes_whole_before_python_runs_the_packages_objects(install):
    f = install(CACHED)["f"]
    digest = sourceless(lambda mesh: note(len(mesh.cache)) or 2**70)
    report = str(tj.explain(as_in_python(f, (np.arange(4.0), digest)), np.arange(4.0), digest))
    assert "Mesh.area" in report


def test_python_takes_over_where_a_package_passes_a_limit_of_compiled_code(install):
    package = install("def fold(x, n):\n    return x.reshape(n[0], n[1])\ndef f(x, n):\n    return fold(x, n)")
    as_in_python(package["f"], (np.arange(6.0), np.array([2, 3])), (np.arange(6.0), np.array([-1, 2])))


def test_an_installed_function_gets_scipys_own_sparse_matrices(install):
    source = "from scipy.sparse import *\ndef f(x, k, A):\n    return coo_matrix((x, (k, k))).tocsr(), kron(A, A)"
    f, args = install(source)["f"], (np.ones(3), np.arange(3), sparse.csr_matrix(np.ones((2, 2))))
    as_in_python(f, args)
    assert tj.grad(lambda x: f(x, *args[1:])[0].sum())(args[0]).tolist() == [1, 1, 1]


def test_python_writes_through_a_view_of_its_own_array(install):
    f = install("def f(make, fill):\n    box = make()\n    fill(box['a'].ravel())\n    return box['a'].sum(), box")["f"]
    as_in_python(f, (sourceless(lambda: {"a": np.zeros((2, 2))}), sourceless(lambda x: note(x.fill(3)))))


def test_a_partial_takes_the_name_of_what_it_wraps():
    def named(x):
        made = functools.partial(np.add, x)
        functools.update_wrapper(made, np.mean)
        return made

    made = tj.jit(named)(2.0)
    assert (made.__name__, made(1.0)) == ("mean", 3.0)
