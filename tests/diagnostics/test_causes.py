"""Each planted bug is named by its cause alone, and its remedy makes the run recover."""

import re

import pytest

from labkit.diagnostics.rules import BUILT_IN
from tests.diagnostics.corpus.faults import FAULTS


@pytest.mark.parametrize("fault", FAULTS, ids=lambda each: f"{each.kind}, {each.name}")
def test_the_cause_is_named_and_its_remedy_works(fault):
    broken = fault.run(0)
    assert broken.kinds == [fault.kind]
    (finding,) = broken.verdict.findings
    assert re.search(fault.says, finding.message)
    cured = fault.remedy(finding).run(0)
    assert cured.kinds == []
    assert cured.score - broken.score >= (fault.gain or -0.03)


def test_every_kind_has_planted_bugs():
    of_the_layers = {"exploding", "non_finite", "no_gradient"}  # In test_findings.
    assert {each.name for each in BUILT_IN} - {each.kind for each in FAULTS} == of_the_layers
