"""What a call into Python gives is learnt, guarded, and right whatever it turns out to be."""

import collections
import contextlib
import datetime
import fractions
import io
import json
import pathlib
import re
import sys
import warnings
import zlib

import mpmath
import numpy as np
import pandas as pd
import pytest
from in_python import LOG, as_in_python, note, sourceless

import tanjit as tj

Point = collections.namedtuple("Point", "x y")
VALUES = [1, 2.5, None, "a", "b", np.float32(2), np.ones(2), (1, 2.0), Point(1, "c"), [1], 2**70, b"x", np.ones((1, 2))]
value_at = sourceless(VALUES.__getitem__)


def test_a_result_may_be_of_a_new_type_in_each_iteration():
    def f(x):
        for k in range(len(VALUES)):
            x += 1.0
            note(k, x, value_at(k))
        return x.sum()

    as_in_python(f, (np.zeros(3),))


def test_a_version_that_has_learnt_more_takes_the_place_of_the_old():
    compiled = as_in_python(lambda k: np.ones(2) * value_at(k), (0,), (1,), (6,), (5,))
    assert len(compiled.signatures) == 1


def test_the_loop_around_a_call_stays_native():
    def f(x):
        total = 0.0
        for k in range(len(x)):
            total += x[k] * (zlib.crc32(x[k:].tobytes()) % 7)
        return total

    called = re.findall(r"into Python for `(.*?)`", tj.explain(as_in_python(f, (np.arange(9.0),)), np.arange(9.0)))
    assert sorted(called) == ["ndarray.tobytes", "zlib.crc32"]


def test_an_opaque_object_is_held_stored_compared_and_returned():
    def f(n):
        parts = []
        for k in range(n):
            parts.append(fractions.Fraction(1, k + 1))
        best = parts[0] if n > 3 else None
        return parts, sum(parts), best is None, isinstance(parts[-1], fractions.Fraction), float(max(parts))

    as_in_python(f, (5,), (2,))


def test_attributes_items_operators_and_iteration_of_opaque_objects():
    def f(text, days):
        settings = json.loads(io.StringIO(text).read())
        total = 0.0
        for name, value in settings.items():
            if name.startswith("w") and value:
                total += value
        first, *rest = settings
        later = datetime.date(2020, 1, 1) + datetime.timedelta(days=days)
        return total, first, rest, later.month, f"{first}: {total:.1f}", "wa" in settings, len(settings)

    as_in_python(f, ('{"wa": 1.5, "b": 2, "wc": 3}', 40), ('{"wa": 0}', 4))


def test_pandas_and_masked_arrays_keep_their_own_rules():
    def f(column, masked):
        return (column * 2 + column.shift(1)).to_numpy(), masked.mean(), np.sum(masked), np.sqrt(masked).filled(-1.0)

    args = pd.Series([1.0, 2.0, 4.0]), np.ma.array([1.0, 4.0, 9.0], mask=[0, 1, 0])
    for ours, theirs in zip(tj.jit(f)(*args), f(*args)):
        np.testing.assert_array_equal(ours, theirs)


def test_new_paths_and_strings_stop_making_versions(tmp_path):
    def f(x, path, text):
        pathlib.Path.write_text(path, text)
        return x + path.stat().st_size

    compiled = tj.jit(f)
    assert [compiled(0.5, tmp_path / f"{k}", "x" * k) for k in range(12)] == [k + 0.5 for k in range(12)]
    assert len(compiled.signatures) <= 5


def test_exceptions_leave_or_are_caught_as_in_python():
    invert = sourceless(lambda k: 1 / k if k >= 0 else {}[k])

    def f(x, history, first):
        for k in range(first, -2, -1):
            x[0] += 1
            history.append(k)
            try:
                x[1] += invert(k)
            except ZeroDivisionError as error:
                note(str(error), error.args)
            finally:
                note(k)

    as_in_python(f, (np.zeros(2), [], 2), (np.zeros(2), [7], -1))


def test_an_untaken_branch_calls_nothing_until_it_is_taken():
    def f(x, limit):
        print_count = 0
        for k in range(4):
            x[k] += k
            if x[k] > limit:
                note("over", k)
                print_count += 1
        return print_count

    as_in_python(f, (np.zeros(4), 9.0), (np.zeros(4), 1.5))


def test_prints_and_draws_happen_once_when_a_call_is_run_again(capsys):
    def f(rng):
        total = 0.0
        for k in range(3):
            print(k)
            total += rng.normal() + shuffled(rng) + len(str(value_at(k)))
        return total, rng.random()

    shuffled = sourceless(lambda rng: rng.permutation(5)[0])
    assert tj.jit(f)(np.random.default_rng(1)) == pytest.approx(f(np.random.default_rng(1)))
    assert capsys.readouterr().out == "0\n1\n2\n" * 2


def test_calls_after_a_long_loop_happen_once():
    def f(x):
        for _ in range(200_000):
            x[0] = 0.5 * x[0] + 1.0
        note(x)
        return value_at(int(x[0]) - 1) * x

    as_in_python(f, (np.zeros(2),))


def test_a_function_with_a_statement_that_cannot_be_compiled_goes_whole():
    def label(x):
        found = x if x > 0 else "none"
        return found

    as_in_python(lambda x: (label(x), x + 1), (1.0,), (-1.0,))
    with pytest.raises(tj.CompileError, match="on one path"):
        tj.jit(label)(1.0)


def test_a_change_of_type_past_the_journal_is_an_error_once(monkeypatch):
    def f(n):
        total = 0.0
        for k in range(n):
            total += value_at(k // 99)
        return total

    monkeypatch.setattr("tanjit.specialize.fallback.session.JOURNAL_BYTES", 2000)
    compiled = tj.jit(f)
    with pytest.raises(tj.CompileError, match=r"(?s)a new type, `float`.*Call the function again"):
        compiled(100)
    assert compiled(100) == f(100)


def test_explain_runs_nothing():
    def f(x):
        note(x)
        return zlib.crc32(x.tobytes()) * x

    LOG.taken()
    report = tj.explain(f, np.ones(2))
    assert "zlib.crc32" in report and "mul" not in report and not LOG.taken()


def test_a_long_call_that_is_mostly_python_warns_once(monkeypatch):
    monkeypatch.setattr("tanjit.specialize.fallback.session.LONG_CALL", 0.0)
    slow = sourceless(lambda n: sum(range(n)))
    compiled = tj.jit(lambda n: slow(n) + 1)
    with pytest.warns(tj.PythonCallWarning) as caught:
        for _ in range(4):
            compiled(2_000_000)
    assert [x.filename for x in caught] == [__file__]


def test_strict_holds_for_a_function_inside_one_that_is_not():
    inner = tj.jit(lambda x: zlib.crc32(x.tobytes()), strict=True)
    with pytest.raises(tj.CompileError, match="tobytes"):
        tj.jit(lambda x: inner(x) + value_at(0))(np.ones(2))


def test_strict_lists_each_refusal_and_not_what_follows_from_one():
    def f(x):
        return np.sum(x * zlib.adler32(b"a")) + value_at(0).real

    with pytest.raises(tj.CompileError) as caught:
        tj.jit(f, strict=True)(np.ones(2))
    assert str(caught.value).count("test_results.py") == 2 and "adler32" in caught.value.cause


def test_identity_is_asked_of_each_type_that_a_call_gives():
    def f(masked):
        return [masked[k] is np.ma.masked for k in range(3)]

    masked = np.ma.array([1.0, 2.0, 3.0], mask=[0, 1, 0])
    assert tj.jit(f)(masked) == [False, True, False]


def test_an_exit_runs_what_is_waiting_for_it():
    def f(x):
        try:
            x[0] = 1.0
            sys.exit(3)
        finally:
            note("finally")

    LOG.taken()
    with pytest.raises(SystemExit):
        tj.jit(f)(x := np.zeros(1))
    assert x[0] == 1.0 and len(LOG.taken()) == 1


def test_output_goes_to_the_stream_of_the_moment_in_its_print_options():
    def f(x):
        with np.printoptions(precision=2):
            text = f"{x}"
        sys.stdout.write(text)

    compiled = tj.jit(f)
    for _ in range(2):
        with contextlib.redirect_stdout(io.StringIO()) as stream:
            compiled(np.array([1 / 3]))
        assert stream.getvalue() == "[0.33]"


def test_a_file_that_is_dropped_has_been_written(tmp_path):
    def f(n, path):
        json.dump({"n": n}, open(path, "w"))
        return json.loads(path.read_text())["n"]

    with warnings.catch_warnings(action="ignore", category=ResourceWarning):
        assert tj.jit(f)(4, tmp_path / "settings") == 4


def test_a_package_that_needs_long_ints_or_is_not_reached_is_left_to_python():
    def f(x, exactly):
        return float(mpmath.zeta(mpmath.mpf(x))) if exactly else x

    compiled = tj.jit(f)
    assert [compiled(2.0, False), compiled(2.0, True)] == [2.0, f(2.0, True)]


def test_error_settings_are_read_and_changed_beside_calls_into_python():
    def f(k):
        before = np.seterr(under="warn", over="ignore")
        return before["under"], before["divide"], np.geterr()["over"], str(value_at(k))

    compiled = tj.jit(f)
    for k in (0, 1, 1, 3):
        with np.errstate(all="warn", under="ignore"):
            assert compiled(k) == ("ignore", "warn", "ignore", str(VALUES[k]))
            assert np.geterr() == {"divide": "warn", "over": "ignore", "under": "warn", "invalid": "warn"}


class Wide:
    def __init__(self, code):
        self.code = code

    def __hash__(self):
        return int(self.code, 16) if isinstance(self.code, str) else self.code


def test_a_bound_method_of_a_generator_is_returned_as_itself():
    draw = np.random.RandomState(0).randn
    assert tj.jit(lambda x, draw=draw: (draw, x + 1))(1.0) == (draw, 2.0)


def test_a_hash_is_reduced_as_python_reduces_it():
    as_in_python(lambda x: hash(x), (Wide("f" * 30),), (Wide(-1),), (Wide(2**62),))
    as_in_python(lambda make: hash(Wide(make())), (sourceless(lambda: 2**70),), (sourceless(lambda: 2**62),))


def test_a_rule_leaves_an_array_that_is_opaque_on_one_path_to_numpy():
    def distinct(x, is_packed):
        keys = x[:, 0] if is_packed.any() else np.ascontiguousarray(x).view(np.dtype((np.void, 16))).reshape(-1)
        return np.unique(keys, return_index=True)[1]

    x = np.array([[1, 2], [1, 3], [1, 2]])
    as_in_python(distinct, (x, np.array([False])), (x, np.array([True])))


def test_an_array_whose_flags_are_set_is_pythons_own():
    def locked(x, make):
        y = make(x)
        both = [y, y[1:]]
        y.flags["WRITEABLE"] = x.flags.writeable = False
        return y.flags.writeable, both[0].flags.writeable, both[1].flags.writeable, x.sum() + y.sum()

    compiled, x = as_in_python(locked, (np.arange(3.0), sourceless(np.copy))), np.ones(3)
    compiled(x, sourceless(np.copy))
    assert not x.flags.writeable


def test_a_test_of_a_result_is_no_part_of_the_call_that_gave_it():
    def filled(k):
        note(k)
        return sourceless(io.StringIO)("a" * k).readlines

    def lines(k):
        return sourceless(collections.UserList)(filled(k)())

    def f(k):
        found = lines(k)
        return 1 if found else 2

    as_in_python(f, (3,), (0,))
