"""Take one call through the compiler again, and keep every stage as text.

Compiling records nothing, so it pays nothing for this, and code from the cache can be looked into like any other.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import time
import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tanjit.api import pipeline
from tanjit.api.compiled import Call, deep_recursion, signature_of
from tanjit.api.targets import backend
from tanjit.backends.cpu.engine import LOCK
from tanjit.core.nodes import Program
from tanjit.core.rewrite import Rewriter
from tanjit.core.typed_ir.export import to_ir
from tanjit.errors import LABELLED_FILES, CompileError
from tanjit.frontend.lower import lower
from tanjit.inspect.checkpoints import TapedLoop, taped_loops
from tanjit.inspect.findings import Place
from tanjit.inspect.functions import Function, functions_of, subject, title_of
from tanjit.inspect.listing import Positions, listing
from tanjit.ir.function import IRFunction
from tanjit.specialize.entry import Specialized

_FORMER_NAMES = {
    "batch_loops": "batch_lanes",
    "forward_stores": "forward_reads",
    "merge_nests": "merge_rows",
    "loops_to_arrays": "raise_loops",
    "reverse_loops": "walk_upwards",
    "unroll_and_jam": "jam_rows",
}
"""The name that each renamed pass had, which still selects it."""


@dataclass(frozen=True)
class Stage:
    name: str
    """Its file's name. That of the code after one pass starts with `after-`."""
    contents: str | bytes
    seconds: float | None = None
    """The time that it took to make this stage from the one before."""

    @property
    def pass_name(self) -> str | None:
        return self.name.removeprefix("after-").rpartition(".")[0] if self.name.startswith("after-") else None

    @property
    def pass_names(self) -> list[str]:
        return [name for name in (self.pass_name, _FORMER_NAMES.get(self.pass_name or "")) if name]

    def is_called(self, wanted: str) -> bool:
        stem, _, suffix = self.name.rpartition(".")
        return any(wanted in (x, f"{x}.{suffix}") for x in (stem, *(f"after-{name}" for name in self.pass_names)))


@dataclass(frozen=True)
class Core:
    """The program at the points that `explain` looks at, without the bookkeeping of checkpoints."""

    specialized: Specialized
    unfused: Program
    final: Program
    with_lists: Program
    """The final program, had every tape stayed a list."""
    taped_loops: list[TapedLoop]


@dataclass
class Compilation:
    call: Call
    stages: list[Stage] = field(default_factory=list)
    positions: Positions = field(default_factory=dict)
    functions: list[Function] = field(default_factory=list)
    source: dict[Place, str] = field(default_factory=dict)
    """Their lines, as they were compiled."""
    files: dict[str, str] = field(default_factory=dict)
    """The name of each in labels."""
    core: Core | None = None
    failure: Exception | None = None
    """What stopped it. The stages are those that came before."""

    @property
    def title(self) -> str:
        return title_of(self.call) + (repr(signature_of(self.core.specialized.interface)) if self.core else "")

    def hardware(self) -> dict[str, Any]:
        name = self.call.options.backend
        return {"backend": name, **backend(name).hardware()}

    def text(self, name: str) -> str:
        """Of one stage. The back end runs for it, if it has not yet."""
        return str(next(x.contents for stages in (self.stages, self.back_end()) for x in stages if x.name == name))

    def back_end(self, passes: re.Pattern[str] | None = None) -> Iterator[Stage]:
        start = None  # the first stage is not timed, since it runs all of our passes again
        with self.quietly():
            for name, contents in backend(self.call.options.backend).artifacts(self.call, passes):
                stage = Stage(name, contents)
                if stage.pass_name:  # it is over before we see it, so its time goes to the next stage
                    yield stage
                else:
                    yield replace(stage, seconds=start and time.perf_counter() - start)
                    start = time.perf_counter()

    @contextlib.contextmanager
    def quietly(self) -> Iterator[None]:
        """Write its stages inside this. A warning belongs to the first compilation, and is not repeated."""
        with LOCK, warnings.catch_warnings(action="ignore"):
            before = LABELLED_FILES.get()
            LABELLED_FILES.set(self.files)
            try:
                yield
            finally:
                LABELLED_FILES.set(before)


def all_stages(call: Call, passes: re.Pattern[str] | None = None) -> Compilation:
    """Every stage, with all of our passes and those of the back end that match."""
    compilation = Compilation(call)
    try:
        through_core(compilation, every_pass=True)
        for stage in compilation.back_end(passes):
            compilation.stages.append(stage)
    except Exception as error:
        compilation.failure = error
    return compilation


def through_core(compilation: Compilation, *, every_pass: bool = False) -> Core:
    """Add the stages as far as `optimized.ir`."""
    call, specialized = compilation.call, None
    with compilation.quietly():
        start = time.perf_counter()
        try:
            specialized = call.specialize()
            seconds = time.perf_counter() - start
        finally:
            compilation.functions = functions_of(call, specialized)
            compilation.stages.append(Stage("lowered.ir", _lowered(compilation)))
        specialized.interface.apart = pipeline.must_stay_apart(specialized.program)

        def keep(name: str, program: Program, seconds: float | None = None) -> None:
            ir = to_ir(program, specialized.interface, not isinstance(subject(call), IRFunction))
            compilation.stages.append(Stage(name, listing(ir, compilation.positions), seconds))

        with deep_recursion():
            if every_pass:
                keep("after-specialize.ir", specialized.program, seconds)
            start, programs = time.perf_counter(), []
            for name, program in pipeline.stages(specialized.program):
                programs.append((name, program))
                if name == "typed":
                    taped, unchecked = taped_loops(program), Rewriter(replace(program, tape_budget=None)).run()
                    keep("typed.ir", program)
                elif every_pass:
                    keep(f"after-{name}.ir", program, time.perf_counter() - start)
                start = time.perf_counter()
            keep("optimized.ir", program)
            typed, indexed, checkpointed = map(dict(programs).get, ("typed", "index_short_tapes", "checkpoint_loops"))
            plain = programs if typed is checkpointed else list(pipeline.stages(unchecked))
            programs = programs if indexed is checkpointed else plain
    unfused = next(before for (_, before), (name, _) in itertools.pairwise(programs) if name == "fuse")
    compilation.core = Core(specialized, unfused, programs[-1][1], plain[-1][1], taped)
    return compilation.core


def _lowered(compilation: Compilation) -> str:
    definitions = []
    for f in compilation.functions:
        with contextlib.suppress(CompileError):  # one without source is an error only if it is called
            definitions.append(f.definition if isinstance(f, IRFunction) else lower(f).definition)
            if not isinstance(f, IRFunction):
                compilation.source |= {(f.__code__.co_filename, k): text for k, text in lower(f).lines.items()}
    if not definitions:
        return "# No Python source is compiled here.\n"
    return listing(definitions[0].ir, compilation.positions, definitions[1:])
