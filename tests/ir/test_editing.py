import io
import os
import random
from dataclasses import replace

import numpy as np
import pytest

from tanjit.ir import (
    IR,
    ArrayType,
    Branch,
    IRError,
    ListType,
    Pipe,
    ScalarType,
    Statement,
    TupleType,
    definitions,
    dominators,
    evalir,
    func,
    graphviz,
    immediate_dominators,
    inline,
    liveness,
    loops,
    merge_returns,
    parse,
    predecessors,
    prune,
    renumber,
    show,
    substitute,
    successors,
    uses,
    var,
    verify,
    xcall,
)

POWER = """\
1: (%1, %2, %3)
  br 2 (%3, 1)
2: (%4, %5)
  %6 = %4 > 0
  br 4 unless %6
  br 3
3:
  %7 = %4 - 1
  %8 = %5 * %2
  br 2 (%7, %8)
4:
  return %5"""

FACTORIAL = """\
1: (%1, %2)
  %3 = %2 > 1
  return 1 unless %3
  br 2
2:
  %4 = %2 - 1
  %5 = @factorial(%4)
  %6 = %2 * %5
  return %6

def @factorial(n) = top"""


def test_statements_go_where_they_are_put_and_take_their_neighbours_line():
    ir = parse(POWER)
    before, after = ir.insert(var(8), xcall("-", var(2))), ir.insert_after(var(7), xcall(abs, var(2)))
    first, last = ir.block(3).push_first(xcall(abs, 1)), ir.block(3).push(xcall(abs, 2))
    assert [v for v, _ in ir.block(3)] == [first, var(7), after, before, var(8), last]
    ir[var(8)] = xcall("*", var(5), before)
    assert [ir[v].line for v in (after, before, var(8))] == [8, 9, 9]
    del ir[after]
    assert after not in ir and evalir(ir, None, 2, 3) == -8


def test_a_new_return_takes_the_place_of_the_old():
    ir = parse(POWER)
    ir.ret(ir.push(xcall("-", var(5))))
    assert evalir(ir, None, 2, 2) == -4


def test_deleting_an_argument_or_a_block_mends_the_branches():
    ir = parse("1:\n br 3 (1, 2)\n2:\n return 0\n3: (%1, %2)\n return %2")
    ir.block(3).delete_argument(var(1))
    ir.delete_block(2)
    assert str(ir) == "1:\n  br 2 (2)\n2: (%2)\n  return %2"
    with pytest.raises(IRError, match="block 1 still branches to block 2"):
        ir.delete_block(2)


@pytest.mark.parametrize(
    "edit",
    [lambda ir: ir[var(2)], lambda ir: ir[3], lambda ir: ir.block(0), lambda ir: ir.block(2)[var(7)],
     lambda ir: ir.push(5), lambda ir: ir.insert(var(99), xcall(abs, 1)), lambda ir: xcall("?", 1, 2),
     lambda ir: ir.delete_block(1), lambda ir: var(0), lambda ir: verify("1:")],
)  # fmt: skip
def test_an_edit_that_makes_no_sense_is_refused(edit):
    ir = parse(POWER)
    with pytest.raises(IRError):
        edit(ir)
    assert str(ir) == POWER


def test_copies_and_functions_do_not_see_later_edits():
    ir = parse(FACTORIAL)
    copy, function = ir.copy(), func(ir)
    ir[var(6)] = xcall("+", var(2), var(5))
    assert (evalir(ir, None, 4), evalir(copy, None, 4), function(None, 4)) == (10, 24, 24)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [("%4 > 0", "%7 > 0", "block 2.*%7 is defined in block 3"), ("%4 - 1", "%8 - 1", "%8 is used before"),
     ("%4 - 1", "%7 - 1", "%7 is used before"), ("return %5", "return %9", "block 4.*%9 is not defined"),
     ("(%7, %8)", "(%7)", "block 2 takes 2 arguments, and gets 1"), ("br 3", "br 9", "no block 9"),
     ("  br 3\n", "", "block 2: it must end"), ("br 3", "br 3\nbr 4", "follows a branch"),
     ("%7 =", "%6 =", "%6 is already defined"), ("%4 - 1", "1(%4)", "can't be called")],
)  # fmt: skip
def test_a_fault_names_its_place(old, new, message):
    with pytest.raises(IRError, match=message):
        verify(parse(POWER.replace(old, new)))


def test_a_fault_in_a_definition_names_the_definition():
    with pytest.raises(IRError, match=r"in `g`, block 1.*%3"):
        verify(parse("1:\n return @g\ndef @g()\n1:\n return %3"))


@pytest.mark.parametrize(
    "statement", [xcall(abs, xcall("-", var(2))), xcall(sum, (var(2), 1)), Statement(xcall(abs, 1), type=float)]
)
def test_nested_code_and_foreign_types_are_faults(statement):
    ir = parse(POWER)
    ir[var(8)] = statement
    with pytest.raises(IRError, match=r"block 3.*%8"):
        verify(ir)


def test_a_false_type_and_a_wrong_count_are_errors_when_run():
    with pytest.raises(IRError, match=r"block 3.*%8 is declared as int"):
        evalir(parse(POWER.replace("* %2", "* %2 :: int")), None, 0.5, 1)
    with pytest.raises(IRError, match="takes 3 arguments, and gets 2"):
        evalir(parse(POWER), 2, 3)


@pytest.mark.parametrize(
    ("declared", "admitted", "refused"),
    [(ScalarType(int), [1, np.int64(1)], [True, 1.0, np.int32(1), 2**63, np.array(1)]),
     (ScalarType(np.float32), [np.float32(1)], [1.0]),
     (ArrayType(float, (None, 2)), [np.ones((0, 2))], [np.ones(2), np.ones((2, 3)), np.ones((2, 2), int)]),
     (TupleType((ScalarType(bool),)), [(True,)], [[True], (), (1,)]),
     (ListType((ScalarType(float),)), [[], [1.0], [(1.0,)]], [(1.0,), [1]])],
)  # fmt: skip
def test_a_type_admits_just_its_values(declared, admitted, refused):
    assert all(map(declared.admits, admitted)) and not any(map(declared.admits, refused))


def test_analyses_of_a_loop():
    ir = parse(POWER)
    assert successors(ir) == {1: [2], 2: [4, 3], 3: [2], 4: []}
    assert predecessors(ir) == {1: [], 2: [1, 3], 3: [2], 4: [2]}
    assert immediate_dominators(ir) == {2: 1, 3: 2, 4: 2}
    assert loops(ir) == {2: {2, 3}}
    assert liveness(ir)[3] == {var(2), var(4), var(5)}
    assert definitions(ir)[var(7)] == 3
    assert uses(ir)[var(5)] == [(3, var(8)), (4, Branch(0, (var(5),)))]


def test_a_use_is_accepted_just_where_its_definition_dominates():
    rng = random.Random(0)
    for _ in range(300):
        ir = IR()
        blocks = [ir.block(1)] + [ir.add_block() for _ in range(6)]
        made = [block.push(xcall(abs, 1)) for block in blocks]
        for block in blocks:
            block.branch(rng.choice(blocks), unless=True)
            block.branch(rng.choice(blocks))
        above, home = dominators(ir), rng.randint(1, 7)
        user = rng.choice(list(above))
        ir.block(user).push(xcall(abs, made[home - 1]))
        if home in above[user]:
            verify(ir)
        else:
            with pytest.raises(IRError, match="not every path"):
                verify(ir)


def test_a_condition_that_becomes_none_is_still_a_condition():
    assert evalir(substitute(parse(POWER), {var(6): None}), None, 2, 3) == 1


def test_pruning_drops_what_is_unreachable_or_needless():
    text = "1: (%1)\nbr 3 (%1, 0)\n2:\nbr 3 (1, 1)\n3: (%5, %6)\n%7 = -%5\nreturn %7"
    assert str(renumber(prune(parse(text)))) == "1: (%1)\n  %2 = -%1\n  return %2"


def test_pruning_keeps_equal_constants_apart():
    ir = prune(parse("1: (%1)\nbr 2 (0.0) unless %1\nbr 2 (-0.0)\n2: (%2)\nreturn %2"))
    assert [str(evalir(ir, flag)) for flag in (False, True)] == ["0.0", "-0.0"]


def test_returns_merge_into_one():
    ir = merge_returns(parse(FACTORIAL))
    assert str(ir).count("return") == 1
    assert evalir(ir, None, 5) == 120 and str(merge_returns(ir)) == str(ir)


def test_a_recursive_function_inlines_into_itself():
    ir = parse(FACTORIAL)
    inlined = inline(ir, var(5), ir[var(5)].expr.fn)
    assert len(inlined.blocks) == 5 and str(ir) == FACTORIAL
    assert [evalir(inlined, None, n) for n in range(1, 6)] == [1, 2, 6, 24, 120]
    with pytest.raises(IRError, match="takes 2 arguments"):
        inline(ir, var(5), parse(POWER))


def test_a_pipe_redirects_later_uses_whatever_the_order_of_blocks():
    ir = parse("1: (%1)\nbr 3\n2:\n%2 = %3 + 1\nreturn %2\n3:\n%3 = %1 * 2\nbr 2")
    pipe, seen = Pipe(ir), []
    for v, _ in pipe:
        seen.append(v)
        pipe.substitute(v, pipe.push(xcall("-", v)))
    assert seen == [var(3), var(2)]
    assert (evalir(pipe.finish(), 5), evalir(ir, 5)) == (9, 11)


def test_a_pipe_that_is_left_early_copies_the_rest():
    pipe = Pipe(parse(POWER))
    next(iter(pipe))
    assert str(pipe.finish()) == POWER


def test_a_pipe_refuses_to_finish_with_a_deleted_variable_in_use():
    pipe = Pipe(parse(POWER))
    del pipe[next(iter(pipe))[0]]
    with pytest.raises(IRError, match="%6"):
        pipe.finish()


def test_strings_stay_text_in_a_page_and_in_a_graph():
    ir = parse("""1: (%1)\n %2 = len('<b>"];\\\\') :: int\n br 1 (%2) unless %1\n return %2""")
    assert "<b>" not in ir._repr_html_() and "&lt;b&gt;" in ir._repr_html_()
    assert """len('<b>\\"];\\\\\\\\')""" in graphviz(ir)
    assert "1 -> 1 [style=dashed];" in graphviz(ir)


def test_colour_goes_only_where_it_is_wanted():
    plain, coloured = io.StringIO(), io.StringIO()
    show(parse(POWER), plain)
    show(parse(POWER), coloured, color=True)
    assert plain.getvalue() == POWER + "\n"
    assert "\x1b[36m%4\x1b[0m" in coloured.getvalue()


class OutOfFuel(Exception):
    pass


def outcome(ir):
    """What a call ends in. Each block burns fuel, since an edit can make a loop endless."""
    fuel, ir = iter(range(300)), ir.copy()

    def burn():
        if next(fuel, None) is None:
            raise OutOfFuel

    for block in ir.blocks:
        block.push_first(xcall(burn))
    try:
        return repr(evalir(ir, 0.5, 1.5, 3.0))
    except (OutOfFuel, ArithmeticError, TypeError) as error:
        return type(error)


def edit_at_random(ir, rng):
    def operand():
        return rng.choice([var(rng.randint(1, 9)), var(rng.randint(1, 5)), 2.0, None])

    block, v = rng.choice(ir.blocks), var(rng.randint(5, 9))
    expr = xcall(rng.choice("+-*/<"), operand(), operand())
    match rng.randrange(8):
        case 0:
            ir[v] = expr
        case 1:
            del ir[v]
        case 2:
            ir.insert(v, expr)
        case 3:
            block.ret(operand())
        case 4:
            block.branches.insert(0, Branch(rng.randint(0, 5), (operand(),) * rng.randrange(3), var(rng.randint(1, 6))))
        case 5:
            block.branches = [replace(b, args=tuple(operand() for _ in b.args)) for b in block.branches]
        case 6:
            ir.add_block().ret(operand())
        case 7:
            block.delete_argument(v)


def test_random_edits_are_errors_or_keep_their_meaning_through_text_and_passes():
    rng, sound = random.Random(0), 0
    for _ in range(int(os.environ.get("TANJIT_FUZZ", 500))):
        ir = parse(POWER)
        try:
            for _ in range(rng.randint(1, 3)):
                edit_at_random(ir, rng)
            verify(ir)
        except IRError:
            assert str(parse(str(ir))) == str(ir)
            continue
        sound += 1
        caller = parse("1: (%1, %2, %3)\n %4 = %1(%2, %3)\n return %4")
        results = [parse(str(ir)), prune(ir), merge_returns(ir), Pipe(ir).finish(), prune(inline(caller, var(4), ir))]
        assert set(map(outcome, results)) == {outcome(ir)}, ir
    assert sound > 50
