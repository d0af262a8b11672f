"""Test many ranges of memory for an overlap, by sorting them. A test of each pair would be too much code."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from tanjit.backends.llvm.text import V, Variable, Writer, literal

_START, _END, _GROUP, _WRITTEN, _SIZE = 0, 8, 16, 24, 32


class Range(NamedTuple):
    start: V
    end: V
    group: int
    """Those of one group may overlap."""
    is_written: bool
    """So may two that are only read."""


def are_apart(w: Writer, ranges: Sequence[Range]) -> V:
    words = [x for start, end, group, written in ranges for x in (start, end, literal(group), literal(written))]
    table, count = V("%table", "ptr"), V("%count", "i64")
    name = w.module.helper("are_apart", "i1", [table, count], lambda w: _sweep(w, table, count), "noinline")
    return w.call(name, "i1", w.spill(f"[{len(words)} x i64]", words), literal(len(ranges)))


def _sweep(w: Writer, table: V, count: V) -> None:
    def field(k: V, at: int) -> V:
        return w.load(w.offset(table, w.mul(k, _SIZE)), "i64", at)

    pair = V("%a", "ptr"), V("%b", "ptr")
    by_start = w.module.helper("by_start", "i32", pair, lambda w: _compare(w, *pair), "noinline")
    w.call("qsort", "void", table, count, literal(_SIZE), V(f"@{by_start}", "ptr"))
    with w.counting(literal(0), count, is_hot=False) as i:
        later, test, look, done = Variable(w, i), w.name("test"), w.name("look"), w.name("done")
        w.jump(test)
        w.place(test)
        later.set(j := w.add(later.get(), 1))
        w.fork(w.compare("slt", j, count), look, done)
        w.place(look)
        w.require(w.compare("ult", field(j, _START), field(i, _END)), done)
        matters = w.compare("ne", w.either(field(i, _WRITTEN), field(j, _WRITTEN)), 0)
        matters = w.both(matters, w.compare("ne", field(i, _GROUP), field(j, _GROUP)))
        with w.when(w.both(matters, w.compare("ult", field(j, _START), field(j, _END)))):
            w.leave("ret i1 false")
        w.jump(test)
        w.place(done)
    w.do("ret i1 true")


def _compare(w: Writer, a: V, b: V) -> None:
    x, y = w.load(a, "i64", _START), w.load(b, "i64", _START)
    w.do(f"ret {w.sub(*(w.convert('zext', w.compare(test, x, y), 'i32') for test in ('ugt', 'ult')))}")
