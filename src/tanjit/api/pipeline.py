"""The order of the passes."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator

from tanjit import progress
from tanjit.analysis.alias import Aliases
from tanjit.analysis.graphs import grouped, reachable
from tanjit.core.boundary.interface import Apart
from tanjit.core.nodes import Program
from tanjit.core.types import Ref
from tanjit.opt.arrays.bufferize import bufferize
from tanjit.opt.arrays.fills import merge_fills
from tanjit.opt.arrays.fuse import fuse
from tanjit.opt.arrays.loops_to_arrays import loops_to_arrays
from tanjit.opt.arrays.planes import split_into_planes
from tanjit.opt.arrays.products import hoist_products
from tanjit.opt.arrays.row_sums import collect_row_sums
from tanjit.opt.arrays.rows_to_arrays import rows_to_arrays
from tanjit.opt.arrays.stencil import gather_stencils
from tanjit.opt.arrays.swaps import swap_buffers
from tanjit.opt.arrays.zeros import allocate_zeros
from tanjit.opt.loops.extremes import reorder_extremes
from tanjit.opt.loops.independence import mark_independent
from tanjit.opt.loops.loop_fusion import merge_nests
from tanjit.opt.loops.loop_reversal import reverse_loops
from tanjit.opt.loops.loop_skewing import skew_nests
from tanjit.opt.loops.packing import pack_points
from tanjit.opt.loops.promote import promote_totals
from tanjit.opt.loops.unroll_and_jam import unroll_and_jam
from tanjit.opt.scalar.bounds import hoist_bounds
from tanjit.opt.scalar.counters import trust_counters
from tanjit.opt.scalar.dead_code import remove_dead_code
from tanjit.opt.scalar.dead_stores import remove_dead_stores
from tanjit.opt.scalar.flags import count_flags
from tanjit.opt.scalar.scalarize import scalarize
from tanjit.opt.scalar.store_forwarding import forward_stores
from tanjit.opt.scalar.unroll import unroll_short_loops
from tanjit.transforms.autodiff.ambiguities import has_ambiguities, probe_ambiguities
from tanjit.transforms.autodiff.cautions import defer_cautions, has_cautions
from tanjit.transforms.autodiff.clamps import drop_clamps
from tanjit.transforms.autodiff.gradient import expand_gradients, expand_outer_gradients, has_gradients
from tanjit.transforms.autodiff.identities import drop_identities, has_identities
from tanjit.transforms.autodiff.probes import answer_probes, has_probes
from tanjit.transforms.autodiff.seams import smooth_seams
from tanjit.transforms.batching import batch_loops, has_batches
from tanjit.transforms.checkpoints import checkpoint_loops, index_short_tapes
from tanjit.transforms.checkpoints.private_tapes import privatize_tapes
from tanjit.transforms.squares import smooth_squares

Pass = Callable[[Program], Program]

_SIMPLIFY: tuple[Pass, ...] = (remove_dead_code, forward_stores, scalarize, forward_stores, remove_dead_code)
_PREPARE: tuple[Pass, ...] = (
    remove_dead_code,
    count_flags,
    trust_counters,
    unroll_short_loops,
    *_SIMPLIFY[1:],
    loops_to_arrays,
    hoist_products,
    rows_to_arrays,
    remove_dead_code,
)
_SMOOTH: tuple[Pass, ...] = (drop_clamps, smooth_squares, smooth_seams)
_FUSION: tuple[Pass, ...] = (
    split_into_planes,
    privatize_tapes,
    index_short_tapes,
    checkpoint_loops,
    remove_dead_stores,
    collect_row_sums,
    gather_stencils,
    remove_dead_code,
    merge_fills,
    swap_buffers,
    allocate_zeros,
    bufferize,
    fuse,
    promote_totals,
    hoist_bounds,
    reorder_extremes,
    remove_dead_code,
)
_SCHEDULING: tuple[Pass, ...] = (
    pack_points,
    reverse_loops,
    merge_nests,
    skew_nests,
    remove_dead_code,
    mark_independent,
    unroll_and_jam,
    remove_dead_code,
)
_PHASES = {"fusion": _FUSION, "scheduling": _SCHEDULING}


def _run(program: Program, passes: tuple[Pass, ...]) -> Generator[tuple[str, Program], None, Program]:
    """A pass that changes any statement gives another `Program`. So no clean-up need see the same one twice."""
    cleaned: dict[Pass, Program] = {}
    for step in passes:
        progress.now(f"in the pass `{step.__name__}`")
        if cleaned.get(step) is not program:
            program = step(program)
        if step in (forward_stores, remove_dead_code):
            cleaned[step] = program
        yield step.__name__, program
    return program


def stages(program: Program) -> Iterator[tuple[str, Program]]:
    """The program after each pass, by the pass's name. It is `typed` once its derivatives are expanded.

    A pass may edit the program that it is given, so look at each before asking for the next.
    """
    passes, expand = _PREPARE + _SMOOTH * has_gradients(program), expand_gradients
    while True:  # from the inside out, so that a derivative sees batched code, and a batch sees derivatives
        program = yield from _run(program, passes)
        if has_batches(program):
            passes = (batch_loops, *_SIMPLIFY)
        elif has_gradients(program):
            probe: tuple[Pass, ...] = (probe_ambiguities,) * has_ambiguities(program)
            probe += (answer_probes, remove_dead_code) * has_probes(program)
            passes, expand = (*probe, expand, *_SIMPLIFY), expand_outer_gradients
        else:
            break
    passes = (drop_identities,) * has_identities(program) + (defer_cautions,) * has_cautions(program)
    program = yield from _run(program, (*passes, *_SIMPLIFY) if passes else ())
    yield "typed", program
    yield from _run(program, tuple(step for phase in program.target.passes for step in _PHASES[phase]))
    progress.now("generating code")


def must_stay_apart(program: Program) -> Apart:
    """The array parameters that the passes will take to be distinct, where that matters."""
    parameters, aliases = program.main.body.parameters, Aliases(program)
    groups = {k: k for k, x in enumerate(parameters) if isinstance(x.type, Ref)}
    neighbours = grouped(pair for i, j in program.overlapping for pair in ((i, j), (j, i)))
    for k in neighbours:
        if groups[k] == k:
            groups |= dict.fromkeys(reachable([k], neighbours), k)
    return Apart(groups, {k for k in groups if aliases[parameters[k]].written})
