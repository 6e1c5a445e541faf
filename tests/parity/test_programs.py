"""Whole programs, served by labkit, against what they gave on real MindSpore."""

import numpy as np
import pytest

from labkit import compat
from tests.parity.whole_programs import PROGRAMS, recording_of, run_program


@pytest.fixture
def served():
    compat.install("current")
    yield
    compat.uninstall()


@pytest.mark.parametrize("program", PROGRAMS)
def test_a_program_ends_as_on_mindspore(program, served, tmp_path):
    found, expected = run_program(program, tmp_path), np.load(recording_of(program))
    assert list(found) == list(expected)
    for name, wanted in expected.items():
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(found[name], wanted, 1e-4, 1e-5, err_msg=name, strict=True)
        else:
            np.testing.assert_array_equal(found[name], wanted, err_msg=name, strict=True)
