"""What the first release wrote opens, and gives what it would if it were made now."""

import pickle

import pytest
from oracle import assert_same
from stored.programs import FOLDER, MADE, X, cubes, public_names

import tanjit as tj
from tanjit import ir

_ARGUMENTS = {"hvp": (X, X), "edited": (None, X)}


@pytest.mark.parametrize("name", MADE)
def test_a_pickled_function_or_cell_runs(name):
    stored, args = pickle.loads((FOLDER / f"{name}.pickle").read_bytes()), _ARGUMENTS.get(name, (X,))
    assert_same(stored(*args), MADE[name]()(*args))


def test_each_public_name_is_found_under_its_old_module():
    stored = pickle.loads((FOLDER / "names.pickle").read_bytes())
    assert len(stored) > 70 and set(stored) <= set(public_names())


def test_ir_text_parses_and_compiles():
    assert_same(tj.jit(ir.func(ir.parse((FOLDER / "cubes.ir").read_text())))(None, X), cubes(X))
