"""The audit and private training check each other."""

import numpy as np
import pytest

from benchmarks.canaries import EPSILON, FAULTS, audited
from labkit import nn


@pytest.mark.parametrize("fault", FAULTS)
def test_the_audits_bound_exceeds_the_claim_only_if_training_is_broken(fault):
    no_rows = np.empty((0, 784), np.float32), np.empty(0, int)
    report = audited(fault, 0, no_rows, lambda: nn.Dense(784, 10), epochs=25)
    assert (report.epsilon.value > EPSILON) == (fault != "none")
    assert ("the audit shows that ε is at least" in report.verdict) == (fault != "none")
