"""Pure functions of compile-time values cost no call into Python, and follow their inputs."""

import collections
import collections.abc
import dataclasses
import datetime
import enum
import fractions
import functools
import importlib
import inspect
import logging
import numbers
import operator
import re
import runpy
import sys
import textwrap
import time
import typing

import numpy as np
import pytest
from oracle import agree, assert_same, source_of, uniform
from scipy import constants, signal, special

import tanjit as tj

WORD = re.compile(r"(?P<name>[a-z]+)(\d*)")
CLOCK = np.frompyfunc(lambda k: k * time.time(), 1, 1)
EPOCH = datetime.datetime(2000, 1, 1, 12)
Real = typing.Union[np.float32, np.float64]  # noqa: UP007


Seconds = typing.NewType("Seconds", float)


class Entry(typing.TypedDict):
    x: float


class Mode(enum.Enum):
    FAST = "fast"
    EXACT = "exact"


@typing.runtime_checkable
class Shaped(typing.Protocol):
    shape: tuple


@dataclasses.dataclass
class Spring:
    k: float
    rest: float = 1.0


def model(x, rate=2.0, *rest, scale=1, **options):
    return x * rate * scale


def bound(x, *args, **keywords):
    call = inspect.signature(model).bind(x, *args, **keywords)
    call.apply_defaults()
    call.arguments["rate"] += 1
    return model(*call.args, **call.kwargs), list(call.arguments)


@pytest.mark.parametrize(
    "f",
    [
        lambda a: ("A b".lower().split(), "a-b".partition("-"), b"ab".decode().title(), "ab".translate({97: "x"})),
        lambda a: (WORD.match("ab12")["name"], WORD.match("1") is None, re.sub("-|_", "", "a-b_c", flags=re.I)),
        lambda a: ([m.group(2) for m in WORD.finditer("a1 b2")], WORD.match("ab1").groupdict(), textwrap.dedent(" a")),
        lambda a: (typing.cast("np.ndarray", a), np.float64 in Real.__args__, typing.get_args(Real)),
        lambda a: (isinstance(a, list | tuple | np.ndarray), isinstance(a[0], Real), isinstance([a], typing.Sequence)),
        lambda a: (isinstance(a, Shaped), isinstance(1, Shaped), isinstance(a[0], (numbers.Real, int | None))),
        lambda a: (
            isinstance({}.keys(), collections.abc.KeysView),
            hasattr(range(len(a)), "shape"),
            hasattr(WORD, "x"),
        ),
        lambda a: (Mode("fast").name, Mode["EXACT"].value, list(Mode.__members__), np.finfo(a.dtype).eps),
        lambda a: (np.dtype("f4").newbyteorder().char, np.min_scalar_type(len(a)).name, a.dtype.kind in "fc"),
        lambda a: (sys.version_info >= (3, 8), sys.float_info.epsilon, np.lib.NumpyVersion(np.__version__) >= "2.0.0"),
        lambda a: (constants.value("Boltzmann constant in eV/K") * a, float(fractions.Fraction(1, 3) * 2)),
        lambda a: ([f"x{k}".upper() for k in range(len(a))], [chr(97 + k) for k in range(3)], np.mean.__name__),
        lambda a: ([(p.name, p.default) for p in inspect.signature(model).parameters.values()][1], bound(a, scale=a)),
        lambda a: (inspect.getfullargspec(model), "y" in inspect.signature(lambda x, y=1: a).parameters),
        lambda a: (list(inspect.signature(functools.partial(model, a)).parameters), inspect.isfunction(model)),
        lambda a: ([f.name for f in dataclasses.fields(Spring(a))], list(inspect.signature(Spring).parameters)),
        lambda a: tuple(collections.namedtuple("Pair", "x y")(a, 1)._replace(y=2)),
        lambda a: (operator.methodcaller("sum", axis=0)(a), operator.attrgetter("k.ndim", "rest")(Spring(a))),
        lambda a: ((EPOCH - datetime.datetime(1999, 1, 1)).days, EPOCH.timetuple().tm_yday, model.__code__.co_varnames),
        lambda a: (importlib.import_module("math").pi, sorted([1, 2], key=functools.cmp_to_key(lambda p, q: q - p))),
        lambda a: sorted({"b": a, "a": None, "c": a[0]}.items()),
        lambda a: (Entry(x=a), Seconds(a)),
        lambda a: (a is a + 1, a.copy() is not a, (lambda: 1) is model),
    ],
    ids=source_of,
)
def test_it_is_what_python_gives(f):
    assert_same(tj.jit(f, strict=True)(uniform(6)), f(uniform(6)))


def test_a_result_follows_its_inputs_and_is_new_each_time():
    settings = {"names": ["a", "b"]}

    def f(text):
        words = text.split()
        words.append(re.escape("|".join(settings["names"])))
        return words

    compiled = tj.jit(f, strict=True)
    for text in ("p q", "p q", "r"):
        assert compiled(text) == f(text)
        settings["names"][0] += "."


def test_a_signature_follows_its_function():
    def g(x, k=2):
        return x

    compiled = tj.jit(lambda: inspect.signature(g).parameters["k"].default, strict=True)
    assert compiled() == 2
    g.__defaults__ = (3,)
    assert compiled() == 3


def test_a_loggers_level_is_read_at_each_call():
    logger = logging.getLogger("folding")
    compiled = tj.jit(lambda: logger.isEnabledFor(logging.INFO), strict=True)
    for level, expected in ((logging.DEBUG, True), (logging.ERROR, False), (logging.INFO, True)):
        logger.setLevel(level)
        assert compiled() is expected


def test_the_length_of_a_list_is_known_without_its_items():
    def f(a, n):
        rows = []
        for k in range(n):
            rows.append(a * k)
            if k % 3 == 2:
                rows.pop()
        return tuple(rows)

    agree(f, (uniform(6), 20), (uniform(6), 4), (uniform(6), 0))


def test_scipy_makes_a_table_of_settings_at_compile_time():
    def f(a):
        sections = signal.iirdesign(0.2, 0.3, 1, 40, output="sos")
        sections[0] += a[0]
        return sections, special.jn_zeros(0, len(a)) * a, special.ellipkm1(np.linspace(0.1, 0.5, len(a)))

    compiled = tj.jit(f, strict=True)
    for a in (uniform(6), uniform(6, seed=1), uniform(7)):
        assert_same(compiled(a), f(a))
    assert len(compiled.signatures) == 2
    with pytest.raises(tj.CompileError, match="jn_zeros"):
        tj.jit(lambda t: special.jn_zeros(0, int(t)), strict=True)(2.5)


def test_dates_that_are_arguments_share_a_version(python_calls):
    compiled = tj.jit(lambda day: day.year + day.month / 16)
    assert [compiled(datetime.date(2000 + k, k, 1)) for k in (1, 2, 4, 8)] == [2001.0625, 2002.125, 2004.25, 2008.5]
    assert len(compiled.signatures) == 2


def test_an_installed_packages_tests_of_sizes_are_guarded(tmp_path):
    (tmp_path / "site-packages").mkdir()
    (file := tmp_path / "site-packages" / "checks.py").write_text("def f(a):\n    return a if len(a) > 8 else 'short'")
    compiled = tj.jit(runpy.run_path(str(file))["f"])
    assert [len(compiled(np.ones(n))) for n in (6, 7, 9, 10)] == [5, 5, 9, 10]
    assert len(compiled.signatures) == 2


def test_whether_two_arguments_are_one_array_is_guarded():
    compiled, a = tj.jit(lambda x, y: x is y), uniform(6)
    assert [compiled(a, a), compiled(a, a[:]), compiled(a, a.copy()), compiled(a, a)] == [True, False, False, True]


@pytest.mark.parametrize(
    "f",
    [
        lambda: time.time(),
        lambda: CLOCK(1),
        lambda: datetime.datetime.now().second,
        lambda: EPOCH.today().second,
        lambda: operator.call(time.time),
        lambda: np.datetime64("now").item().second,
        lambda: re.sub("a", time.strftime, "a"),
    ],
    ids=source_of,
)
def test_a_clock_is_not_folded(f):
    with pytest.raises(tj.CompileError):
        tj.jit(f, strict=True)()
