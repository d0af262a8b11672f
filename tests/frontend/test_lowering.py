"""Lowered code is held against Python: as it is, and after a round trip through text."""

import copy
import math
import random
import runpy

import numpy as np
import pytest

from tanjit.errors import CompileError
from tanjit.frontend.lower import lower
from tanjit.ir import evalir, parse

PROGRAMS = []
SCALE = 3
LOG = []


def program(f):
    PROGRAMS.append(f)
    return f


def note(x):
    LOG.append(copy.copy(x))
    return x


def outcome(call):
    LOG.clear()
    try:
        result = repr(call())
    except Exception as error:
        result = NameError if isinstance(error, NameError) else type(error)
    return result, list(LOG)


def agrees_with_python(f, n):
    ir = lower(f).definition.ir
    parsed = parse(str(ir), f.__globals__)
    assert str(parsed) == str(ir)
    expected = outcome(lambda: f(n))
    assert outcome(lambda: evalir(ir, f, n)) == expected
    assert outcome(lambda: evalir(parsed, f, n)) == expected


@program
def loops_with_exits(n):
    total = 0
    for i in range(n):
        if i == 1:
            continue
        while i:
            i -= 1
            if i == 2:
                break
        else:
            total += 10
            continue
        if total > 20:
            return -total
    else:
        total += 1
    return total


@program
def swapped_in_a_loop(n):
    a, b = 0, 1
    while True:
        a, b = b, a + b
        if not (n := n - 1) > 0:
            return a, b


@program
def short_circuits(n):
    return note(n) and note(0) or note([]), note(0) < note(n) < note(3), note(1) if not note(n) else note(2)  # noqa: RUF021


@program
def order_of_evaluation(n):
    a = [0, 1, 2, 3, 4, 5]
    note(a)[note(0)] = note(9)
    note(a)[note(n)] += note(7)
    n, a[n] = 1, 8
    return {note("k"): note("v")}, max(note(1), *note([2]), key=note(abs)), a[note(1) : note(4) : note(2)]


@program
def unpacking(n):
    a, *b, (c, d) = [*range(n), "xy"]
    [e] = b
    return a, b, c, d, e


@program
def unbound_on_one_path(n):
    if n > 1:
        x = 1
    for y in range(n):
        pass
    return y, x


@program
def deleted(n):
    x = 1
    if n:
        del x
    return x


@program
def deleted_from_a_cell(n):
    x = 1
    read = lambda: x
    if n:
        del x
    return read()


@program
def closures_share_cells(n):
    count = 0

    def bump(by=1, /, *rest, definition=2, **named):
        nonlocal count
        count += by * definition + len(rest) + len(named)

    late, early = [lambda: i for i in range(n)], [lambda i=i: i for i in range(n)]
    bump()
    bump(2, 3, definition=4, self=5)
    return count, [f() for f in late + early]


@program
def nested_recursion_and_decorators(n):
    def doubled(f):
        return lambda k: 2 * f(k)

    @doubled
    def down(k):
        return down(k - 1) + 1 if k else 0

    return down(n)


@program
def wrong_arguments(n):
    return (lambda a, b=2: a + b)(*range(n))


@program
def comprehensions_have_their_own_scope(n):
    i = "outer"
    pairs = [(i, j) for i in range(n) if i != 1 for j in range(i)]
    return i, pairs, {k: (last := k * SCALE) for k in range(n)}, sum(i * i for i in range(n)), last


@program
def shadowed_and_missing_names(n):
    def inner():
        global SCALE
        return SCALE

    len, SCALE = abs, 5
    return len(-n), inner(), SCALE, nowhere if n == 2 else None  # noqa: F821


@program
def missing_name_alone(n):
    if n:
        nowhere  # noqa: B018, F821
    return n


@program
def raising(n):
    if n == 1:
        raise KeyError(n)
    if n == 2:
        raise ValueError from note(None)
    return 1 / n


@program
def text_and_constants(n):
    π = f"{n!r:>{n}} {math.pi:.2f} é"
    return π, -0.0, 1e999, -2j, b"\0", ..., (-2) ** n, n not in (1, 2), type(n).__name__


@program
def arrays_are_updated_in_place(n):
    a = np.arange(6, dtype=np.float32).reshape(2, 3)
    b = a
    b *= n
    a[..., 1:] += np.linalg.norm(a[0, None])
    return a, np.add.reduce(b, axis=0), np.r_[1, n], isinstance(a, (list, np.ndarray))


def rebind():
    global SCALE
    SCALE += 1
    return 0


@pytest.mark.parametrize("f", PROGRAMS)
@pytest.mark.parametrize("n", [0, 1, 2, 5])
def test_lowered_code_does_what_python_does(f, n):
    agrees_with_python(f, n)


def test_private_names_are_mangled():
    class Box:
        __size = 4

        def size(self):
            return self.__size

    assert evalir(lower(Box.size).definition.ir, Box.size, Box()) == 4


def test_a_private_global_is_mangled(monkeypatch):
    class Box:
        def size(self):
            return __size  # noqa: F821

    monkeypatch.setitem(globals(), "_Box__size", 4)
    assert evalir(lower(Box.size).definition.ir, Box.size, Box()) == Box().size()


def test_super_finds_its_class_and_object():
    class Stack(list):
        def count(self, x):
            return super().count(x) + 10

    assert evalir(lower(Stack.count).definition.ir, Stack.count, Stack([1, 1]), 1) == 12


@pytest.mark.parametrize("f", [lambda x: locals(), lambda x: vars(), lambda x: eval("x")])
def test_looking_at_the_frame_is_refused(f):
    with pytest.raises(CompileError, match="caller's variables"):
        evalir(lower(f).definition.ir, f, 1)


def test_an_async_function_is_refused():
    async def f():
        return 1

    with pytest.raises(CompileError, match="async"):
        lower(f)


def test_unsupported_syntax_is_an_error_only_where_it_is_reached():
    def f(n):
        return eval("n") if n else 0

    ir = lower(f).definition.ir
    assert evalir(ir, f, 0) == 0
    with pytest.raises(CompileError, match="`eval`"):
        evalir(ir, f, 1)


def test_a_global_is_read_and_assigned_in_pythons_order(monkeypatch):
    def f():
        return SCALE + rebind() + SCALE

    monkeypatch.setitem(globals(), "SCALE", 10)
    assert evalir(lower(rebind).definition.ir, rebind) == 0
    assert evalir(lower(f).definition.ir, f) == 11 + 12


def test_rebinding_a_library_name_lowers_the_function_again(monkeypatch):
    def f(x):
        return math.sqrt(x)

    assert lower(f) is lower(f)
    monkeypatch.setitem(globals(), "math", np)
    assert "np.sqrt" in str(lower(f).definition.ir)


def random_block(rng, depth, in_loop):
    def value():
        a, b = rng.choice("abcn12"), rng.choice("abn12")
        forms = [a, f"{a} + {b}", f"{a} < {b}", f"({a} and {b})", f"note({a}) % 2", f"not {a}", f"(lambda: {a})()"]
        return rng.choices(forms, [4, 4, 4, 4, 4, 4, 1])[0]

    lines = []
    for _ in range(rng.randint(1, 3)):
        kind = rng.randrange(8 if depth else 5)
        if kind < 4:
            lines.append(f"{rng.choice('abc')} {rng.choice(['=', '=', '+='])} {value()}")
        elif kind == 4:
            lines.append(rng.choice([f"return {value()}", "del c", *(["break", "continue"] * 2 * in_loop)]))
        else:
            header = [f"if {value()}:", f"for {rng.choice('abc')} in range(n):", "while (fuel := fuel - 1) > 0:"]
            lines += [header[kind - 5], *random_block(rng, depth - 1, in_loop or kind > 5)]
            if rng.random() < 0.4:
                lines += ["else:", *random_block(rng, depth - 1, in_loop)]
    return [f"    {line}" for line in lines]


def test_random_control_flow_does_what_python_does(tmp_path):
    rng = random.Random(0)
    for k in range(120):
        body = "\n".join(random_block(rng, 3, False))
        path = tmp_path / f"random_{k}.py"
        path.write_text(f"def f(n):\n    a, b, fuel = 0, 1, 4\n    if n: c = 2\n{body}\n    return a, b\n")
        f = runpy.run_path(str(path), {"note": note})["f"]
        for n in (0, 1, 3):
            agrees_with_python(f, n)
