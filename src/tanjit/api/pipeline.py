"""The order of the passes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from tanjit.analysis.alias import Aliases
from tanjit.core.nodes import Program
from tanjit.core.types import Ref
from tanjit.opt.bounds import hoist_bounds
from tanjit.opt.bufferize import bufferize
from tanjit.opt.counters import trust_counters
from tanjit.opt.dead_code import remove_dead_code
from tanjit.opt.dead_stores import remove_dead_stores
from tanjit.opt.direction import walk_upwards
from tanjit.opt.fills import merge_fills
from tanjit.opt.flags import count_flags
from tanjit.opt.forward import forward_reads
from tanjit.opt.fuse import fuse
from tanjit.opt.independence import mark_independent
from tanjit.opt.jam import jam_rows
from tanjit.opt.promote import promote_totals
from tanjit.opt.raising import raise_loops
from tanjit.opt.rows import merge_rows
from tanjit.opt.scalarize import scalarize
from tanjit.opt.stencil import gather_stencils
from tanjit.opt.unroll import unroll_short_loops
from tanjit.opt.zeros import allocate_zeros
from tanjit.transforms.ambiguities import has_ambiguities, probe_ambiguities
from tanjit.transforms.batching import batch_lanes, has_lanes
from tanjit.transforms.cautions import defer_cautions, has_cautions
from tanjit.transforms.checkpoints import checkpoint_loops, index_short_tapes
from tanjit.transforms.clamps import drop_clamps
from tanjit.transforms.gradient import expand_gradients, expand_outer_gradients, has_gradients
from tanjit.transforms.identities import drop_identities, has_identities
from tanjit.transforms.seams import smooth_seams
from tanjit.transforms.squares import smooth_squares

Pass = Callable[[Program], Program]

_SIMPLIFY: tuple[Pass, ...] = (remove_dead_code, forward_reads, scalarize, forward_reads, remove_dead_code)
_PREPARE: tuple[Pass, ...] = (
    remove_dead_code,
    count_flags,
    trust_counters,
    unroll_short_loops,
    *_SIMPLIFY[1:],
    raise_loops,
    remove_dead_code,
)
_SMOOTH: tuple[Pass, ...] = (drop_clamps, smooth_squares, smooth_seams)
_LOWER: tuple[Pass, ...] = (
    index_short_tapes,
    checkpoint_loops,
    remove_dead_stores,
    gather_stencils,
    remove_dead_code,
    merge_fills,
    allocate_zeros,
    bufferize,
    fuse,
    promote_totals,
    hoist_bounds,
    remove_dead_code,
)
_FOR_CPU: tuple[Pass, ...] = (walk_upwards, merge_rows, remove_dead_code, mark_independent, jam_rows, remove_dead_code)


def _run(program: Program, passes: tuple[Pass, ...]) -> Iterator[tuple[str, Program]]:
    for step in passes:
        program = step(program)
        yield step.__name__, program


def stages(program: Program) -> Iterator[tuple[str, Program]]:
    """The program after each pass, by the pass's name. It is `typed` once its derivatives are expanded.

    A pass may edit the program that it is given, so look at each before asking for the next.
    """
    passes, expand = _PREPARE + _SMOOTH * has_gradients(program), expand_gradients
    while True:  # from the inside out, so that a derivative sees batched code, and a batch sees derivatives
        for name, program in _run(program, passes):  # noqa: B020
            yield name, program
        if has_lanes(program):
            passes = (batch_lanes, *_SIMPLIFY)
        elif has_gradients(program):
            probe = (probe_ambiguities,) if has_ambiguities(program) else ()
            passes, expand = (*probe, expand, *_SIMPLIFY), expand_outer_gradients
        else:
            break
    passes = (drop_identities,) * has_identities(program) + (defer_cautions,) * has_cautions(program)
    for name, program in _run(program, (*passes, *_SIMPLIFY) if passes else ()):  # noqa: B020
        yield name, program
    yield "typed", program
    yield from _run(program, _LOWER + _FOR_CPU * (program.backend == "cpu"))


def must_stay_apart(program: Program) -> list[tuple[int, int]]:
    """The pairs of array parameters that the passes will take to be distinct, where that matters."""
    aliases = Aliases(program)
    arrays = [(k, aliases[x]) for k, x in enumerate(program.main.body.parameters) if isinstance(x.type, Ref)]
    return [
        (i, j)
        for (i, a), (j, b) in itertools.combinations(arrays, 2)
        if (a.written or b.written) and (i, j) not in program.overlapping
    ]
