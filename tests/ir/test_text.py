import math
import operator
import os
import pickle
import random
import struct
from inspect import Parameter
from types import SimpleNamespace

import numpy as np
import pytest

from tanjit.ir import (
    IR,
    ArrayType,
    Definition,
    Global,
    IRError,
    ListType,
    ParseError,
    ScalarType,
    TupleType,
    evalir,
    intrinsics,
    namespace_of,
    parse,
    var,
    verify,
    xcall,
)
from tanjit.ir.operators import BINARY, UNARY
from tanjit.ir.primitive import PRIMITIVES, Primitive

FACTORIAL = """\
1: (%1, %2 :: int)
  %3 = %2 > 1 :: bool
  return 1 unless %3
  br 2 (%2)
2: (%4 :: int)
  %5 = %4 - 1
  %6 = @factorial(n=%5)
  %7 = py.make_list(%6, float32{0.5}, (1, 'a'), array{int[2], 1, 2})
  %8 = %7[0]
  %9 = %4 * %8
  return %9

def @factorial(n) = top"""

CONSTANTS = [
    0, -7, 2**64, -(10**5000), True, None, ..., intrinsics.UNDEFINED, 0.1, -0.0, 1e300, 5e-324, math.inf, -math.inf,
    math.nan, 2j, -2j, complex(math.nan, -0.0), complex(0, math.inf), "", "a'b\"c\\ # \n\r\t\0", "é\u2028\ud800😀",
    b"\xff\0'", (), (1,), ((1, -2.0), ("x", None)), slice(1, None, -1), range(3), np.float32(0.1), np.float64(-0.0),
    np.float32(7.038531e-26), np.float16(65504), np.uint64(2**64 - 1), np.int8(-128), np.True_, np.complex64(1 - 2j),
    np.dtype("float32"), np.dtype(bool), np.float32, np.int64, np.ndindex, np.abs, np.linalg.norm, np.fft, np, math,
    math.gamma, len, float, ValueError, np.linalg.LinAlgError, operator.add, intrinsics.unpack, ScalarType(np.uint8),
    ListType((ScalarType(float), ArrayType(complex, (None, 3)))), TupleType((ArrayType(int, ()), TupleType(()))),
    np.array([[1.5, -0.0], [np.nan, 2]]), np.zeros((0, 3), np.int32), np.array(1 + 2j), np.eye(2, dtype=bool),
]  # fmt: skip


def returning(constant):
    ir = IR()
    ir.ret(constant)
    return ir


def run(*lines, args=(), namespace=None):
    arguments = ", ".join(f"%{k + 1}" for k in range(len(args)))
    return evalir(parse("\n".join([f"1: ({arguments})", *lines, "return %9"]), namespace), *args)


@pytest.mark.parametrize("k", range(len(CONSTANTS)))
def test_a_constant_reads_back_as_itself(k):
    constant = CONSTANTS[k]
    text = str(returning(constant))
    back = evalir(parse(text))
    assert str(returning(back)) == text
    assert type(back) is type(constant)
    if isinstance(constant, np.ndarray):
        assert (back.dtype, back.shape, back.tobytes()) == (constant.dtype, constant.shape, constant.tobytes())
    else:
        assert back is constant or pickle.dumps(back) == pickle.dumps(constant)


def test_floats_keep_every_bit():
    rng = np.random.default_rng(0)
    for dtype in (np.float16, np.float32, np.float64):
        values = np.frombuffer(rng.bytes(2400), dtype)
        values = values[~np.isnan(values)]
        assert evalir(parse(str(returning(values)))).tobytes() == values.tobytes()
    assert struct.pack("d", evalir(parse(str(returning(-math.nan))))) == struct.pack("d", -math.nan)


def test_every_operator_reads_back_with_any_operands():
    ir = IR()
    x = ir.add_argument()
    operands = [x, -1, 2.5, -math.inf, "s", (1,), np.int8(-1), Global("W", {"W": 1})]
    for a in operands:
        for fn in UNARY.values():
            ir.push(xcall(fn, a))
        for b in operands:
            for fn in [*BINARY.values(), operator.getitem]:
                ir.push(xcall(fn, a, b))
            ir.push(xcall(operator.setitem, a, b, a))
    assert [s.expr for _, s in parse(str(ir), {"W": 1})] == [s.expr for _, s in ir]


def test_a_function_that_calls_itself_prints_parses_copies_and_runs():
    ir = parse(FACTORIAL).copy()
    assert str(ir) == FACTORIAL
    assert ir[var(6)].expr.fn.ir is ir
    assert evalir(ir, None, 5) == 120


def test_definitions_keep_their_names_parameters_and_captures():
    kinds = [Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD, Parameter.VAR_POSITIONAL,
             Parameter.KEYWORD_ONLY, Parameter.VAR_KEYWORD]  # fmt: skip
    ir = IR()
    for mask in range(32):
        parameters = tuple(Parameter(f"π{k}", kind) for k, kind in enumerate(kinds) if mask >> k & 1)
        ir.push(xcall(Definition(["f", "<a.b>", "नमस्ते"][mask % 3], returning(mask), parameters, ("λ",) * (mask % 2))))
    back = parse(str(ir))
    assert str(back) == str(ir)
    for (_, a), (_, b) in zip(ir, back):
        a, b = a.expr.fn, b.expr.fn
        assert (a.name, a.parameters, a.captures, evalir(a.ir)) == (b.name, b.parameters, b.captures, evalir(b.ir))


def test_globals_stay_apart_from_builtins_and_from_each_other():
    first, second = {"len": 1, "np": 2, "k": 3}, {"k": 4}
    ir = IR()
    operands = [Global("len", first), len, Global("np", first), Global("k", first), Global("k", second), [5], [6]]
    ir.ret(ir.push(xcall(intrinsics.make_tuple, *operands)))
    assert "(global.len, len, global.np, k, $k, $list, $list.2)" in str(ir)
    back = parse(str(ir), namespace_of(ir))
    assert str(back) == str(ir)
    assert evalir(back) == (1, len, 2, 3, 4, [5], [6])


def test_a_parsed_global_is_read_at_each_call_and_never_from_builtins():
    namespace = {"eval": 1}
    ir = parse("1:\n return eval", namespace)
    namespace["eval"] = 2
    assert evalir(ir) == 2
    del namespace["eval"]
    with pytest.raises(NameError):
        evalir(ir)


def test_a_primitive_is_found_in_the_registry(monkeypatch):
    monkeypatch.setitem(PRIMITIVES, "test_cast", Primitive("test_cast", lambda x, to: to.type(x)))
    text = "1: (%1)\n  %2 = core.test_cast(%1, to=dtype{float32}) :: float32\n  return %2"
    assert str(parse(text)) == text
    assert evalir(parse(text), 2) == np.float32(2)


def test_layout_is_free():
    text = "\ufeff# a note\r\n\r\n1:\t( %1 , )  # entry\r\n\t%2=%1*-2\r\treturn %2\n\n"
    assert str(parse(text)) == "1: (%1)\n  %2 = %1 * -2\n  return %2"


def test_new_variables_avoid_those_of_the_text():
    assert parse("1: (%4)\n return %9").add_argument() == var(10)


@pytest.mark.parametrize(
    ("text", "line", "column"),
    [("", 1, 1), ("return 1", 1, 1), ("1:\n3:", 2, 1), ("1:\n  %2 = 1 +", 2, 11), ("1:\n  return 'a", 2, 10),
     ("1:\n return '\\q'", 2, 9), ("1:\n return @f", 2, 9), ("1: (%1 :: real)", 1, 11), ("1:\n return 1 2", 2, 11),
     ("1:\n return 1\n %2 = -%1", 3, 2), ("1:\n return (%1, 2)", 2, 10), ("1:\n return int8{300}", 2, 9),
     ("1:\n return float32{1e99}", 2, 9), ("1:\n %1 = len(a=1, a=2)", 2, 16), ("1:\ndef @f(a, a)\n1:", 2, 7),
     ("1:\ndef @f()", 2, 1), ("1:\n return " + "(" * 10**5, 2, 41), ("1:\n return " + "9" * 10**5, 2, 9),
     ("1:\n return array{float[99999999999, 99999999999]}", 2, 9)],
    ids=lambda x: repr(x)[:30],
)  # fmt: skip
def test_an_error_has_its_line_and_column(text, line, column):
    with pytest.raises(ParseError, match=f"^line {line}, column {column}: "):
        parse(text)


def test_text_past_the_size_limit_is_refused():
    with pytest.raises(ParseError, match="longer than"):
        parse("1:\n" + " " * 10**7)


def test_a_long_chain_of_blocks_is_verified_and_run():
    text = "1: (%1)\n" + "".join(f"br {k}\n{k}:\n" for k in range(2, 5000)) + "return %1"
    assert evalir(parse(text), 7) == 7


@pytest.mark.parametrize(
    "name",
    ["eval", "open", "__import__", "global.eval", "global.__builtins__", "$__builtins__", "np.load", "np.save", "vars",
     "np.fromfile", "os.getcwd", "np.sin.__call__", "operator.attrgetter", "py.builtins", "np.ndarray", "type",
     "(np.ndarray,)", "np.lib.stride_tricks.as_strided"],
)  # fmt: skip
def test_names_outside_the_list_are_refused(name):
    with pytest.raises(ParseError):
        parse(f"1:\n return {name}", globals())


def test_ndarray_can_be_tested_for_but_not_taken():
    classes = "%2 = py.make_tuple(list, np.ndarray)"
    assert run(classes, "%9 = isinstance(%1, %2)", args=[np.ones(1)])
    with pytest.raises(ParseError, match="line 3"):
        run(classes, "%9 = %2[1]")


@pytest.mark.parametrize(
    "lines",
    [["%9 = getattr(np, 'load')"], ["%9 = getattr(os, 'getcwd')"], ["%9 = getattr(%1, '__class__')"],
     ["%9 = getattr(%1, 'tofile')"], ["%9 = getattr(%1, 'ctypes')"], ["%9 = getattr(%2, 'gi_frame')"],
     ["%9 = getattr(@f, 'ir')"], ["%9 = getattr('{0.real}', 'format')"], ["%9 = setattr(math, 'pi', 3)"],
     ["%9 = setattr(%1, 'strides', (0,))"], ["%9 = type(%1)"], ["%9 = type(int)"], ["%9 = type('C', (), 1)"],
     ["%3 = map(getattr, (np,), ('load',))", "%9 = list(%3)"]],
)  # fmt: skip
def test_attributes_do_not_lead_out_of_the_list(lines):
    text = "\n".join(["1: (%1, %2)", *lines, "return %9", "def @f() = top"])
    with pytest.raises(IRError, match="parsed IR may not"):
        evalir(parse(text, {"os": os}), np.ones(1), (x for x in ()))


def test_attributes_of_data_and_of_the_users_objects_are_open():
    class Body:
        _mass = 2

    assert run("%9 = getattr(%1, 'shape')", args=[np.ones(3)]) == (3,)
    assert run("%9 = getattr(np, 'sin')") is np.sin
    assert run("%9 = type(%1)", args=[Body()]) is Body
    assert run("%9 = getattr(%1, '_mass')", args=[Body()]) == 2
    for owner in (Body(), SimpleNamespace()):
        assert run("%2 = setattr(%1, 'x', 4)", "%9 = getattr(%1, 'x')", args=[owner]) == 4


def test_damaged_text_is_an_error_or_reads_back():
    rng, outcomes = random.Random(0), set()
    pieces = [*"%@$(){}[],.:='\"\\#-*/?\n 019jeé\0", "def ", "br ", " unless ", "::", "None", "np.", "type{", "nan"]
    for _ in range(int(os.environ.get("TANJIT_FUZZ", 1500))):
        text = FACTORIAL
        for _ in range(rng.randint(1, 3)):
            k = rng.randrange(len(text))
            text = text[:k] + rng.choice(["", rng.choice(pieces)]) + text[k + rng.choice([0, 1, 1, 4]) :]
        try:
            ir = parse(text)
        except ParseError:
            outcomes.add("refused")
            continue
        assert str(parse(str(ir))) == str(ir), text
        try:
            verify(ir)
            outcomes.add("sound")
        except IRError:
            outcomes.add("malformed")
    assert outcomes == {"refused", "sound", "malformed"}
