"""The check that `debug_nans` puts after each value and each derivative."""

from __future__ import annotations

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.faults import literal
from tanjit.core.nodes import Value


def forbid_nan(b: Builder, x: Value, what: str, beside: Value | None = None) -> None:
    """`x` is a scalar, a tensor or a ref. Where `beside` is a NaN too, that one's own check speaks for both."""
    if x.dtype.kind in "fc":
        is_nan = _is_nan(b, x)
        is_nan = b.emit(ew.AND, is_nan, b.emit(ew.NOT, _is_nan(b, beside))) if beside else is_nan
        found = b.reduce(is_nan, "maximum", range(is_nan.rank))
        line = literal(f" at {b.position[-1].file}:{int(b.position[-1])}") if b.position else ""
        b.check(b.emit(ew.NOT, found), FloatingPointError, f"a NaN in a {what}{line}")


def _is_nan(b: Builder, x: Value) -> Value:
    x = b.contents(x)
    return b.emit(ew.NOT_EQUAL, x, x)
