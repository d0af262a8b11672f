"""Every registered function against NumPy and finite differences. `-k topic` runs one module of `cases/`."""

import pytest
from lib import harness

from tanjit.lib import catalogue

CASES = {
    f"{topic}-{k}-{case.name}": case for topic in harness.topics() for k, case in enumerate(harness.cases_of(topic))
}


@pytest.mark.parametrize("name", CASES)
def test_does_what_numpy_does(name):
    harness.check_values(CASES[name])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if harness.differentiated(case)])
def test_gradient_matches_finite_differences(name):
    harness.check_gradient(CASES[name])


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if harness.complex_arguments(case)])
def test_complex_gradient_matches_finite_differences(name):
    harness.check_gradient(CASES[name], harness.complex_arguments(CASES[name]))


def test_every_function_has_a_case():
    covered = {target for case in CASES.values() if not case.raises for target in case.covers}
    assert [entry.name for entry in catalogue.entries() if entry.target not in covered] == []
