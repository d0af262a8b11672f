"""Native code for the host."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm

from tanjit.api.compiled import Call, deep_recursion, optimized
from tanjit.api.targets import Version
from tanjit.backends.llvm.engine import engine
from tanjit.backends.llvm.entry import Translation, translate
from tanjit.specialize.entry import Specialized


def translated(specialized: Specialized) -> Translation:
    program = optimized(specialized)
    with deep_recursion():
        return translate(program, specialized.interface)


def version(call: Call) -> Version:
    specialized = call.specialize()
    return Version(specialized.interface, translated(specialized).load())


def artifacts(call: Call, passes: re.Pattern[str] | None) -> Iterator[tuple[str, str | bytes]]:
    text = translated(call.specialize()).text
    yield "initial.ll", text
    module = engine().optimized(text)
    yield "final.ll", str(module)
    yield "native.s", str(engine().machine.emit_assembly(module))


def hardware() -> dict[str, Any]:
    return {"cpu": llvm.get_host_cpu_name(), "vector_bytes": engine().vector_bytes, "threads": engine().threads.value}
