import doctest
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize(
    "page", ["README.md", "docs/guide.md", "docs/derivatives.md", "docs/interop.md", "docs/inspect.md", "docs/xla.md"]
)
def test_every_example_prints_what_it_shows(page):
    failed, attempted = doctest.testfile(str(ROOT / page), module_relative=False, encoding="utf-8")
    assert attempted and not failed
