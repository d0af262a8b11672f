"""The check that `debug_nans` puts after each value and each derivative."""

from __future__ import annotations

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.faults import literal
from tanjit.core.nodes import Value


def forbid_nan(b: Builder, x: Value, what: str) -> None:
    """`x` is a scalar, a tensor or a ref."""
    if x.dtype.kind in "fc":
        x = b.read(x) if x.is_memory else x
        found = b.reduce(b.emit(ew.NOT_EQUAL, x, x), "maximum", range(x.rank))
        line = literal(f" at {b.position[-1].file}:{int(b.position[-1])}") if b.position else ""
        b.check(b.emit(ew.NOT, found), FloatingPointError, f"a NaN in a {what}{line}")
