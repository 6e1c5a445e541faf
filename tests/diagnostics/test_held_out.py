"""Runs that were written without a look at the rules. `benchmarks.diagnoses` counts more seeds."""

import pytest

from tests.diagnostics.corpus.held_out import FAULTS, HEALTHY

pytestmark = pytest.mark.slow


def test_nine_bugs_in_ten_are_named_by_their_cause_first():
    missed = [each.name for each in FAULTS if each.run(0).kinds[:1] != [each.kind]]
    assert len(missed) <= 0.1 * len(FAULTS), missed


@pytest.mark.parametrize("name", HEALTHY)
def test_no_false_alarm(name):
    assert HEALTHY[name](0).findings == ()
