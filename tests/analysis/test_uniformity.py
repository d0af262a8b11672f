"""Which values differ between the iterations of a loop that run side by side."""

from tanjit.analysis.uniformity import diverges, increments_of, varying
from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.nodes import ONE, ZERO, const
from tanjit.core.symbolic.facts import Facts
from tanjit.core.types import INT, Scalar


def loop_body():
    b = Builder(Facts())
    n = b.parameter(b.root, Scalar(INT))
    b.region = b.loop_body(n)
    return b, n, b.region.parameters[0]


def test_an_affine_index_has_a_constant_increment():
    b, n, i = loop_body()
    down, square, fixed = b.subtract(n, b.multiply(const(3), i)), b.multiply(i, i), b.add(n, n)
    increments = increments_of(b.region)
    assert (increments[down], increments[square]) == (-3, None)
    assert fixed not in increments


def test_what_an_inner_loop_carries_may_differ_only_from_its_second_iteration():
    b, n, i = loop_body()
    late, early, steady = b.repeat(n, lambda j, p, q, r: [q, i, b.add(r, j)], ZERO, ZERO, ZERO)
    found = varying(b.region, [i])
    assert {late, early} <= found and steady not in found
    assert not diverges(late.statement, increments_of(b.region))


def test_a_uniform_count_differs_after_a_loop_whose_limit_does():
    b, _, i = loop_body()
    (count,) = b.repeat(i, lambda _, k: [b.add(k, ONE)], ZERO)
    assert count in varying(b.region, [i])
    assert diverges(count.statement, increments_of(b.region))


def test_a_branch_between_uniform_values_differs_if_its_condition_does():
    b, n, i = loop_body()
    chosen = [b.branch(b.emit(ew.LESS, x, const(5)), lambda: [b.read(b.new(n))], lambda: [ZERO])[0] for x in (i, n)]
    assert [x in varying(b.region, [i]) for x in chosen] == [True, False]
