import pytest

import tanjit as tj


@pytest.fixture
def four_threads():
    before = tj.get_num_threads()
    tj.set_num_threads(4)
    yield
    tj.set_num_threads(before)
