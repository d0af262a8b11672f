"""Native code for the host. The compiler is imported by the first call that the cache has no version for."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import llvmlite.binding as llvm

from tanjit import system
from tanjit.api.cache.versions import VersionCache
from tanjit.api.compiled import Call, deep_recursion, optimized, rare_collections
from tanjit.api.targets import Entry, Version
from tanjit.backends.cpu.engine import engine
from tanjit.backends.cpu.runtime import resources, thread_count
from tanjit.core.boundary import notices

if TYPE_CHECKING:
    from tanjit.analysis.alias import Aliases
    from tanjit.backends.cpu.entry.translation import Translation
    from tanjit.core.nodes import Statement, Value
    from tanjit.core.target import Target
    from tanjit.specialize.entry import Specialized


def target() -> Target:
    from tanjit.backends.cpu import processor
    from tanjit.core.target import Target

    return Target(
        passes=("fusion", "scheduling"),
        ordered_nests=True,
        cheap_doubles=True,
        zeroed_memory=True,
        checkpoints=True,
        calls_python=True,
        reruns=True,
        outlines=True,
        numpy_sorts=True,
        whole_lapack=True,
        cores=os.cpu_count() or 1,
        vector_bytes=processor.vector_bytes(),
        has_fma=processor.has_fma(),
        tape_ceiling=resources.tape_ceiling(),
    )


def translated(specialized: Specialized, *, labelled: bool = False) -> Translation:
    from tanjit.backends.cpu.entry.translation import translate

    program = optimized(specialized)
    with deep_recursion():
        return translate(program, specialized.interface, labelled=labelled)


def version(call: Call) -> Version:
    cache = VersionCache(call)
    if not call.function._has_missed and (found := cache.find()):
        return found
    with notices.recording() as issued, rare_collections():
        specialized = call.specialize()
        translation = translated(specialized)
    link = translation.load(cache=call.options.cache)
    cache.keep(specialized, translation.linkage, list(map(engine().key, translation.parts)), issued)
    return Version(specialized.interface, link)


def part(statements: list[Statement], inputs: list[Value], outputs: list[Value], aliases: Aliases) -> Entry:
    """Some fused statements of another back end's program, as a function from their inputs to a tuple."""
    from tanjit.backends.cpu.entry.translation import translate_part

    with deep_recursion():
        return translate_part(statements, inputs, outputs, aliases, target()).load()(_unfit)


def _unfit(*args: Any) -> Any:
    raise AssertionError("the inputs of a part do not have their types")


def artifacts(call: Call, passes: re.Pattern[str] | None) -> Iterator[tuple[str, str | bytes]]:
    from tanjit.backends.llvm.labels import Labels

    text = translated(call.specialize(), labelled=True).text
    yield "initial.ll", text
    labels = Labels(text)
    module = engine().optimized(labels.located)
    yield "final.ll", labels.in_module(str(module))
    yield "native.s", labels.in_assembly(engine().machine.emit_assembly(module))


def hardware() -> dict[str, Any]:
    sizes = {"vector_bytes": target().vector_bytes, "threads": thread_count.in_force(), "caches": system.caches()}
    return {"cpu": llvm.get_host_cpu_name(), **sizes}
