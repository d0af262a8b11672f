"""Let equal arguments of Python's `max` and `min` share the derivative, while the value stays the one Python picks."""

from __future__ import annotations

from typing import Any

from tanjit.core import elementwise as ew
from tanjit.core.builder import Builder
from tanjit.core.types import FLOAT
from tanjit.lib.conversions import scalar
from tanjit.lib.formulas import Expression, apply, where
from tanjit.lib.registry import emits
from tanjit.lib.values import Num, dtype_of, is_weak, number


def share(largest: bool, best: Any, item: Any, is_tie: Any, tied: float) -> tuple[Any, float]:
    """`best` as a float, and how many equal items it stands for. At a tie, `item` joins the `tied` so far."""
    return best * 1.0, tied + is_tie


@emits(share)
def _share(b: Builder, largest: bool, best: Num, item: Num, is_tie: Num, tied: Num) -> tuple[Num, Num]:
    dtype = dtype_of(best) if dtype_of(best).kind == "f" else FLOAT
    kept, other = (Expression(b, scalar(b, x, dtype)) for x in (best, item))
    tie, before = Expression(b, scalar(b, is_tie)), Expression(b, scalar(b, tied))
    if tied == 1:  # as NumPy's function, whose kink the passes on seams know
        mean = apply(ew.MAXIMUM if largest else ew.MINIMUM, kept, other)
    else:
        mean = kept * (before / (before + 1)).astype(dtype) + other * (1 / (before + 1)).astype(dtype)
    shared = apply(ew.SURROGATE, kept, where(tie, mean, kept))
    return number(shared.value, is_weak(best)), number((before + tie.astype(FLOAT)).value, weak=True)
