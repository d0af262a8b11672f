"""The verifier rejects each way in which a pass can go wrong."""

import pytest

from tanjit.core import ops
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, CoreError, Function, Program, Region
from tanjit.core.symbolic.facts import Facts
from tanjit.core.types import BOOL, FLOAT, INT, Layout, Ref, Scalar
from tanjit.core.verify import verify


def well_formed():
    """A program that sums `x`, adds the square of the total in a loop, and stores that if it is not zero."""
    b = Builder(Facts())
    x, n = b.parameter(b.root, Ref(FLOAT, (None,), Layout.packed((0,)))), b.parameter(b.root, Scalar(INT))
    total = b.reduce(b.read(x), "add", [0])
    (total,) = b.repeat(n, lambda i, t: [b.add(t, b.multiply(t, t))], total)
    b.branch(b.cast(total, BOOL), lambda: b.write(x, total) or ())
    b.root.yields = (total,)
    return Program(Function("main", b.root))


def spoils(message):
    return lambda spoil: pytest.param(spoil, message, id=spoil.__name__)


@spoils("not defined")
def use_before_definition(body, at):
    body.statements.reverse()


@spoils("not defined")
def a_value_escapes_its_loop(body, at):
    body.yields = at[ops.LOOP].regions[0].yields[1:]


@spoils("outside its region")
def a_tensor_enters_a_branch(body, at):
    at[ops.WRITE].operands = (body.parameters[0], at[ops.READ].result)


@spoils("crosses the edge")
def a_tensor_is_yielded(body, at):
    body.yields = at[ops.READ].results


@spoils("must fit")
def an_int_is_stored_among_floats(body, at):
    at[ops.WRITE].operands = (body.parameters[0], ONE)


@spoils("the rule gives")
def a_result_has_the_wrong_type(body, at):
    at[ops.REDUCE].result.type = Scalar(INT)


@spoils("the condition")
def a_condition_is_not_a_bool(body, at):
    at[ops.IF].operands = (ONE,)


@spoils("the next values")
def a_loop_drops_what_it_carries(body, at):
    at[ops.LOOP].regions[0].yields = at[ops.LOOP].regions[0].yields[:1]


@spoils("wrong parent")
def a_region_is_moved(body, at):
    at[ops.LOOP].regions[0].parent = Region(None)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        use_before_definition,
        a_value_escapes_its_loop,
        a_tensor_enters_a_branch,
        a_tensor_is_yielded,
        an_int_is_stored_among_floats,
        a_result_has_the_wrong_type,
        a_condition_is_not_a_bool,
        a_loop_drops_what_it_carries,
        a_region_is_moved,
    ],
)
def test_malformed_core_is_rejected(spoil, message):
    program = well_formed()
    verify(program)
    spoil(program.main.body, {s.op: s for s in program.walk()})
    with pytest.raises(CoreError, match=message):
        verify(program)
