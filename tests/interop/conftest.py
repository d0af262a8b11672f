import pytest


@pytest.fixture
def doubles():
    import jax

    with jax.enable_x64(True):
        yield
