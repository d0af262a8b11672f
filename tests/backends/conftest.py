import pytest

import tanjit as tj
from tanjit.backends.cpu import outlining


@pytest.fixture
def four_threads():
    before = tj.get_num_threads()
    tj.set_num_threads(4)
    yield
    tj.set_num_threads(before)


@pytest.fixture
def short_pieces(monkeypatch):
    monkeypatch.setattr(outlining, "LONGEST_WHOLE", 24)
    monkeypatch.setattr(outlining, "LONGEST_PIECE", 20)
