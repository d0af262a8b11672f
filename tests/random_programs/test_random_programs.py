"""A seeded sample of random programs. TANJIT_RANDOM_PROGRAMS sets how many."""

import os

import pytest

from random_programs import checks, language, late_arrays, mixed, mixed_checks, mixed_inputs, nests, records, seams
from random_programs.eager import lower_thresholds
from random_programs.generator import PARAMETERS, generate
from random_programs.shrinker import shrink
from tanjit import errors
from tanjit.analysis.effects import reads
from tanjit.api import pipeline
from tanjit.core import ops
from tanjit.lib.python import ties
from tanjit.opt.arrays import fills, schedule
from tanjit.opt.scalar import dead_stores, store_forwarding
from tanjit.transforms import batching, squares
from tanjit.transforms.autodiff.undo import Writes

COUNT = int(os.environ.get("TANJIT_RANDOM_PROGRAMS", "8"))


@pytest.mark.parametrize("order", [0, 1], ids=["values", "gradient"])
@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_program_does_what_python_does(seed, order):
    if not checks.check(generate(seed), checks.calls(seed), order):
        pytest.skip("in Python itself it raises, or is too sensitive to rounding to compare")


@pytest.mark.parametrize("seed", range(3, 3 + COUNT // 4))
def test_a_random_program_runs_in_batches(seed, monkeypatch):
    monkeypatch.setattr(batching, "_chunk_width", lambda *_: 3)  # also where it would not pay
    assert checks.check(generate(seed), checks.calls(seed), checks.BATCHED)


@pytest.mark.filterwarnings("ignore:this loop keeps its whole tape")
@pytest.mark.parametrize("seed", range(3, 3 + COUNT // 2))
def test_a_random_program_keeps_its_gradient_with_no_room_for_a_tape(seed, monkeypatch):
    monkeypatch.setenv("TANJIT_TAPE_BUDGET", "1")
    assert checks.check(generate(seed), checks.calls(seed)[:1], 1, ["native"])


@pytest.mark.parametrize("seed", range(COUNT))
def test_a_random_nest_does_what_python_does(seed, monkeypatch):
    lower_thresholds(monkeypatch.setattr)
    for order in (0, 1):
        assert checks.check(nests.generate(seed), checks.nest_calls(seed), order, ["native"])


@pytest.mark.parametrize("seed", range(COUNT // 2))
def test_a_random_program_makes_its_arrays_late(seed):
    assert checks.check(late_arrays.generate(seed), checks.calls(seed)[:1], 0, ["native"])


@pytest.mark.parametrize("seed", range(3, 3 + COUNT // 4))
def test_a_smooth_program_has_its_derivatives_at_exact_zeros_and_ties(seed):
    for order in (1, 2):
        assert checks.check(seams.generate(seed), seams.calls(seed)[:1], order, ["native"])


def test_an_argument_that_a_recursive_function_only_measures_does_not_overlap_its_copy():
    assert checks.check(seams.generate(400892), seams.calls(400892)[:1], 1, ["native"])


@pytest.mark.parametrize(
    ("formula", "order", "fault"),
    [
        ("softplus(x[0] - y[0])", 1, (ties, "where", lambda _, mean, kept: kept)),
        ("np.linalg.norm(x) ** 2", 2, (squares, "is_magnitude", lambda _: False)),
    ],
    ids=["the first of a tie takes all", "squares keep their roots"],
)
def test_a_fault_that_shows_only_at_zeros_and_ties_is_caught(formula, order, fault, monkeypatch):
    monkeypatch.setattr(*fault)
    source = f"{seams.generate(0)}def loss({PARAMETERS}):\n    return {formula}\n"
    assert checks.check(source, checks.calls(0)[:1], order, ["native"])
    with pytest.raises(checks.Disagreement):
        checks.check(source, seams.calls(0), order, ["native"])


@pytest.mark.parametrize("first", range(0, 30 * COUNT, 20))
def test_twenty_programs_over_every_dtype_do_what_python_does(first):
    compared = [
        mixed_checks.check(mixed.generate(seed), [mixed_inputs.calls(seed)[seed % 3]], 0)
        for seed in range(first, first + 20)
    ]
    assert sum(compared) >= 15  # in the rest, Python casts a NaN to an int


def test_a_derivative_has_the_precision_of_a_cast_that_no_result_shows():
    assert mixed_checks.check(mixed.generate(502070), mixed_inputs.calls(502070)[:1], 1) == 1


def test_a_sum_that_a_loop_reorders_is_compared_up_to_rounding():
    assert mixed_checks.check(mixed.generate(100702), mixed_inputs.calls(100702)[:1], 0) == 1


@pytest.mark.parametrize("way", ["derivatives", "xla"])
def test_programs_over_every_dtype_agree_in_both_modes_and_on_xla(way):
    compared = [
        mixed_checks.check(mixed.generate(seed), mixed_inputs.calls(seed)[:1], way == "derivatives", [way])
        for seed in range(COUNT)
    ]
    assert sum(compared) >= COUNT // 2


@pytest.mark.parametrize("seed", range(2 * COUNT))
def test_one_compiled_function_takes_records_that_share_in_any_way(seed):
    assert records.check(records.generate(seed), records.calls(seed), 0)


@pytest.mark.parametrize("seed", range(COUNT // 2))
def test_transforms_take_records_that_share_in_any_way(seed):
    assert records.check(records.generate(seed), records.calls(seed)[:2], 1)


@pytest.mark.parametrize("seed", range(1, 1 + COUNT // 2))
def test_generators_contexts_and_patterns_have_pythons_effects_and_derivatives(seed):
    assert language.check(language.generate(seed), language.calls(seed), 0)
    assert language.check(language.generate(seed), language.calls(seed), 1)


@pytest.mark.parametrize("seed", range(102, 102 + COUNT // 2))
def test_calls_into_python_keep_their_place_among_the_effects(seed, python_calls):
    assert language.check(language.generate(seed, calls_python=True), language.calls(seed), 0)


@pytest.mark.parametrize("reported", [True, False])
@pytest.mark.parametrize("way", ["native", "xla"])
def test_a_fault_of_the_compilers_is_not_taken_for_a_refusal_or_for_the_programs_error(way, reported, monkeypatch):
    monkeypatch.setattr(errors, "REPORT_FAULTS", reported)
    monkeypatch.setattr(pipeline, "_PREPARE", None)
    source = f"{mixed_inputs.PRELUDE}def program({mixed_inputs.PARAMETERS}):\n    raise TypeError\n"
    with pytest.raises((TypeError, errors.CompileError)):
        mixed_checks.check(source, mixed_inputs.calls(0)[:1], 0, [way])


PLANTED = {
    "values after fuse": (schedule._Planner, "endangered", lambda *_: set()),
    "values after forward_stores": (store_forwarding._Forward, "_needless_copy", lambda _, s: _source_of_copy(s)),
    "values after remove_dead_stores": (dead_stores, "reads", lambda s: reads(s) if s.regions else []),
    "values after merge_fills": (fills._Merge, "_meets", lambda *_: False),
    "gradient after expand_gradients": (Writes, "_after", lambda *_: []),
}
"""Where each fault should show, and what to replace to plant it."""


def _source_of_copy(s):
    read = s.operands[0].made_by(ops.READ)
    return read.operands[0] if read and len(read.operands) == 1 and read.operands[0].type == s.result.type else None


@pytest.mark.parametrize("where", PLANTED)
def test_a_planted_fault_is_caught_and_traced_to_its_pass(where, monkeypatch):
    monkeypatch.setattr(*PLANTED[where])
    with pytest.raises(checks.Disagreement) as caught:
        for seed in range(60):
            checks.check(generate(seed), checks.calls(seed)[:1], where.startswith("gradient"), ["stages"])
    assert caught.value.where == where


def test_the_shrinker_keeps_only_what_matters():
    source = f"def f({PARAMETERS}):\n    a = 1\n    for i in x:\n        if k:\n            b = np.sin(a + x[i]) * 2\n"
    assert shrink(source, lambda text: "x[i]" in text) == f"def f({PARAMETERS}):\n    b = x[i]\n"
