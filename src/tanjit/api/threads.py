"""How many threads compiled code may use, as set here or through threadpoolctl."""

from __future__ import annotations

import importlib.util
import operator
import sys

from tanjit import environment, system
from tanjit.backends.cpu.runtime import resources, thread_count
from tanjit.core import blas_symbols

_OF_BLAS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS", "MKL_NUM_THREADS")


def get_num_threads() -> int:
    """The most threads that a compiled loop uses."""
    return thread_count.in_force()


def set_num_threads(n: int) -> None:
    """Use up to `n` threads for large array statements. BLAS has a setting of its own."""
    if operator.index(n) < 1:
        raise ValueError(f"the number of threads must be at least 1, and is {n}")
    thread_count.change(operator.index(n))
    thread_count.ceiling.value = None


def _obeys_limits() -> bool:
    return environment.text("TANJIT_NUM_THREADS") is None


def _follow_earlier_limit() -> None:
    """A limit that was set before we were imported does not know of us, and won't say when it ends. BLAS shows both."""
    import threadpoolctl

    unlimited = min([system.allowed_cores(), *resources.asked_for(*_OF_BLAS)])
    for blas in threadpoolctl.ThreadpoolController().select(user_api="blas").info():
        if blas["num_threads"] < unlimited and blas.get("threading_layer") not in ("disabled", "sequential"):
            thread_count.ceiling.value = blas_symbols.thread_counter()


def _register() -> None:
    import threadpoolctl

    class Controller(threadpoolctl.LibController):  # type: ignore[misc]
        user_api = internal_api = "tanjit"
        # threadpoolctl finds a pool by the shared library that has it. Ours is made at run time, by this one.
        filename_prefixes = ("libllvmlite", "llvmlite")

        def get_num_threads(self) -> int:
            return thread_count.setting()

        def set_num_threads(self, num_threads: int) -> None:
            if _obeys_limits():
                thread_count.change(operator.index(num_threads) if num_threads > 0 else resources.cores())

        def get_version(self) -> str:
            return str(sys.modules["tanjit"].__version__)

    threadpoolctl.register(Controller)


def _join_threadpoolctl() -> None:
    came_first = "threadpoolctl" in sys.modules
    # It has taken other libraries' pools since 3.2.
    if importlib.util.find_spec("threadpoolctl") and hasattr(importlib.import_module("threadpoolctl"), "register"):
        if came_first and _obeys_limits():
            _follow_earlier_limit()
        _register()


_join_threadpoolctl()
