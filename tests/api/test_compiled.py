"""What a call of a compiled function assumes, checks and gives back."""

import functools
import inspect
import sys
import time
import types

import numpy as np
import pytest
from oracle import agree, assert_same, source_of, uniform

import tanjit as tj
from tanjit import progress

SCALE = 2.0
TABLE = np.arange(6.0)


def helper(x):
    return x + 1


def test_a_new_size_needs_no_new_version_and_a_new_dtype_does():
    compiled = agree(lambda x: x[1:] + x[:-1], *((uniform(n),) for n in (9, 5, 1000)))
    assert len(compiled.signatures) == 1
    compiled(np.arange(9))
    assert len(compiled.signatures) == 2


def test_ever_new_index_patterns_stop_making_versions():
    compiled = agree(
        lambda x, i, j: x[i:j].sum(), *((uniform(9), i, j) for i in range(-11, 12) for j in range(-11, 12))
    )
    assert len(compiled.signatures) < 10


def test_a_changed_global_takes_effect(monkeypatch):
    compiled = tj.jit(lambda x: helper(x) * SCALE + TABLE[1])
    assert compiled(1.0) == 5
    changes = [("SCALE", 3.0, 7), ("SCALE", 4.0, 9), ("SCALE", 5, 11), ("TABLE", np.ones(9) * 2, 12)]
    for name, value, expected in [*changes, ("helper", lambda x: -x, -3)]:
        monkeypatch.setitem(globals(), name, value)
        assert compiled(1.0) == expected
    TABLE[1] = 0
    assert compiled(1.0) == -5
    monkeypatch.delitem(globals(), "SCALE")
    with pytest.raises(NameError):
        compiled(1.0)


def test_a_global_that_comes_to_shadow_a_builtin_takes_effect(monkeypatch):
    compiled = tj.jit(lambda x: abs(x))
    assert compiled(-1) == 1
    monkeypatch.setitem(globals(), "abs", helper)
    assert compiled(-1) == 0


def test_a_closure_variable_that_keeps_changing_stops_making_versions():
    rate = 0.0
    compiled = tj.jit(lambda x: x * rate)
    for rate in np.arange(20.0).tolist():
        assert compiled(2.0) == 2 * rate
    assert len(compiled.signatures) == 2


def test_changes_inside_captured_containers_take_effect():
    options, items, space = {"gain": 1.0}, [1.0], types.SimpleNamespace(offset=0.0)

    def f(x):
        return x * options["gain"] + sum(items) + space.offset

    compiled = tj.jit(f)
    for change in (lambda: options.update(gain=2.0), lambda: items.append(5), lambda: setattr(space, "offset", 9.0)):
        assert compiled(1.0) == f(1.0)
        change()
        assert compiled(1.0) == f(1.0)


def test_changed_defaults_take_effect():
    def f(x, y=1.0, *, z=10.0):
        return x + y + z

    compiled = tj.jit(f)
    assert compiled(0.0) == 11
    f.__defaults__ = (2.0,)
    assert compiled(0.0) == 12
    f.__kwdefaults__["z"] = 20.0
    assert compiled(0.0) == 22


def test_keywords_bind_as_in_python():
    def f(a, b=2, /, c=3, *rest, d=4, **more):
        return a, b, c, rest, d, more

    compiled = tj.jit(f)
    for args, keywords in [((1,), {}), ((1,), {"c": 5}), ((1,), {"d": 5}), ((1, 2, 3, 4), {"e": 1.5, "d": 0})] * 2:
        assert_same(compiled(*args, **keywords), f(*args, **keywords))
    for args, keywords in [((), {}), ((1, 2, 3), {"c": 1})]:
        with pytest.raises(TypeError):
            compiled(*args, **keywords)


@pytest.mark.parametrize("options", [{"static_argnums": 1}, {"static_argnames": "k"}])
def test_a_static_argument_makes_a_version_for_each_value(options):
    compiled = tj.jit(lambda x, k: x * k, **options)
    assert [compiled(2.0, k) for k in (1.5, 2.5, 1.5)] == [3, 5, 3]
    assert len(compiled.signatures) == 2
    assert [compiled(2.0, k=k) for k in (1.5, 2.5)] == [3, 5]
    assert len(compiled.signatures) == 4


def test_static_argnums_counts_keyword_only_parameters():
    compiled = tj.jit(lambda x, *, k: x * k, static_argnums=1)
    assert [compiled(2.0, k=k) for k in (1.5, 2.5, 3.5)] == [3, 5, 7]
    assert len(compiled.signatures) == 3


def test_a_static_keyword_does_not_make_a_positional_argument_static():
    compiled = tj.jit(lambda *xs, k: xs[0] * k + xs[1], static_argnames="k")
    assert [compiled(1.0, y, k=2) for y in (1.0, 2.0, 3.0)] == [3, 4, 5]
    assert len(compiled.signatures) == 1


def test_strings_functions_and_none_are_arguments():
    def f(x, mode, g):
        return x if g is None else g(x) if mode == "once" else g(g(x))

    functions = [helper, np.sin, None, functools.partial(np.add, 2), tj.jit(helper)]
    compiled = tj.jit(f)
    for g in functions:
        for mode in ("once", "twice"):
            assert compiled(1.0, mode, g) == pytest.approx(f(1.0, mode, g))


def test_a_method_is_compiled_and_sees_its_object_change():
    class Spring:
        stiffness = 2.0

        @tj.jit
        def force(self, x):
            """Hooke's law."""
            return -self.stiffness * x

    spring = Spring()
    assert spring.force(1.0) == -2
    Spring.stiffness = 3.0
    assert spring.force(1.0) == -3
    spring.stiffness = 4.0
    assert spring.force(1.0) == -4
    assert (spring.force.__doc__, str(inspect.signature(spring.force))) == ("Hooke's law.", "(x)")


def test_results_alias_what_they_alias_in_python():
    def f(x):
        y = x + 1
        return x, x[1:], y, y, y[::2], x + 1, x.copy()

    for x in (uniform(3), uniform(9)):
        ours, theirs = tj.jit(f)(x), f(x)
        assert ours[0] is x and ours[2] is ours[3]
        assert [np.shares_memory(a, b) for a in ours for b in ours] == [
            np.shares_memory(a, b) for a in theirs for b in theirs
        ]


def test_each_call_gives_a_new_array():
    compiled = tj.jit(lambda: np.array([1.0, 2.0]))
    compiled()[0] = 9
    assert compiled()[0] == 1


def test_a_view_keeps_its_base_alive():
    view = tj.jit(lambda x: x[2:])(np.arange(1000.0))
    made = tj.jit(lambda n: np.arange(n)[2:])(1000)
    tj.jit(lambda n: np.ones(n))(1000), np.ones(1000)
    assert view[0] == made[0] == 2


@pytest.mark.parametrize("n", [4, 40])
def test_arguments_that_overlap_only_in_a_later_call(n):
    def smear(x, y):
        x += y
        for i in range(1, len(x)):
            x[i] = y[i - 1] * 0.5
        return x + y

    a = uniform(2 * n)
    pairs = [(a[:n], a[n:]), (a[:n], a[:n]), (a[1 : n + 1], a[:n]), (a[:n], a[1 : n + 1]), (a[::2], a[1::2])]
    agree(smear, *pairs, (a[:n], a[n - 1 :: -1]), (a[:n], a[n - 1 : -1]))


def test_an_argument_that_overlaps_a_captured_array():
    shared = np.zeros(9)

    def f(x):
        x[1:] += shared[:-1] + 1
        return shared.sum()

    compiled = tj.jit(f)
    assert [compiled(np.zeros(9)), compiled(shared), compiled(shared)] == [0, 8, 23]


def test_a_read_only_array_may_be_read_and_not_written():
    def f(x, write):
        if write:
            x[1:][0] = 1.0
        return x[1:]

    frozen = uniform(6)
    frozen.flags.writeable = False
    compiled = agree(f, (uniform(6), True), (frozen, False), (frozen, True), raises=True)
    assert not compiled(frozen, False).flags.writeable


def test_unaligned_and_broadcast_arguments():
    packed = np.zeros(21, [("flag", "u1"), ("x", "f8")])
    packed["x"] = uniform(21)
    shifted = np.zeros(8 * 21 + 1, np.uint8)[1:].view(float)
    shifted[:] = uniform(21)
    compiled = tj.jit(lambda x: (np.exp(x).sum(), x * 2))
    for x in (uniform(21), packed["x"], shifted, np.broadcast_to(1.5, (21,))):
        assert_same(compiled(x), compiled.__wrapped__(x))


@pytest.mark.parametrize(
    "make",
    [
        lambda: np.ones(6, np.longdouble),
        lambda: np.ones(600, object),
        lambda: np.ma.masked_array(np.ones(6)),
        lambda: np.array(["a"] * 6),
    ],
    ids=source_of,
)
def test_an_operand_that_has_no_native_form_is_refused(make):
    compiled = agree(lambda x: x + x, (np.ones(6),))
    with pytest.raises(tj.CompileError):
        compiled(make())


def test_the_debugging_switch_gives_the_plain_function(monkeypatch):
    monkeypatch.setenv("TANJIT_DISABLE_JIT", "1")
    assert tj.jit(helper) is helper


def test_a_view_of_either_argument_is_as_writable_as_the_one_it_is_of():
    frozen = np.ones(9)
    frozen.flags.writeable = False
    tail = tj.jit(lambda a, b, first: (a if first else b)[1:])
    assert [tail(frozen, np.ones(9), first).flags.writeable for first in (True, False)] == [False, True]


def test_any_number_of_versions_are_tried_at_one_depth(monkeypatch):
    """Each would otherwise count against Python's limit on recursion."""
    monkeypatch.setattr("tanjit.api.compiled._LONGEST_CHAIN", 2)
    compiled = tj.jit(lambda k: 2 * k, static_argnums=np.int64(0))

    def levels_left(depth=0):
        try:
            assert compiled(0) == 0
            return levels_left(depth + 1)
        except RecursionError:
            return depth

    found = []
    for count in (3, 15):
        assert [compiled(k) for k in range(count)] == list(range(0, 2 * count, 2))
        assert len(compiled.signatures) == count
        found.append(levels_left())
    assert found[0] == found[1]


def test_every_public_name_is_listed():
    assert {*tj._ON_FIRST_USE} <= {*tj.__all__} and all(hasattr(tj, name) for name in tj.__all__)


@pytest.mark.parametrize("is_terminal", [True, False])
def test_a_long_compilation_says_on_a_terminal_where_it_is(is_terminal, monkeypatch):
    said = []
    stream = types.SimpleNamespace(isatty=lambda: is_terminal, write=said.append)
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "INTERVAL", 0.01)

    @tj.constexpr
    def slow():
        for _ in range(500 if is_terminal else 5):
            time.sleep(0.02 * (not any("test_compiled.py:" in text for text in said)))
        return 2

    assert tj.jit(lambda x: x * slow())(3) == 6
    assert any("compiled `<lambda>`" in text and "is reading test_compiled.py:" in text for text in said) == is_terminal
