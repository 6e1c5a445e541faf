import importlib

import pytest

from labkit import compat


@pytest.fixture
def served():
    compat.install("classic")
    yield
    compat.uninstall()


@pytest.fixture
def ms():
    compat.install("current")
    yield importlib.import_module("mindspore")
    compat.uninstall()
