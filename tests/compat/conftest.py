import pytest

from labkit import compat


@pytest.fixture
def served():
    compat.install("classic")
    yield
    compat.uninstall()
