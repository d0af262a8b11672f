"""How many threads compiled code may use."""

from __future__ import annotations

import operator

from tanjit.backends.llvm.engine import engine


def get_num_threads() -> int:
    """The most threads that a compiled loop uses."""
    return engine().threads.value


def set_num_threads(n: int) -> None:
    """Use up to `n` threads for large array statements. BLAS has a setting of its own."""
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, and is {n}")
    engine().threads.value = n
