"""A healthy run has no finding, not even for a while."""

import pytest

from labkit.runs.events import Diagnosed
from labkit.runs.run import Run
from tests.diagnostics.corpus.healthy import HEALTHY
from tests.diagnostics.corpus.references import REFERENCES


@pytest.fixture
def ever_shown(monkeypatch):
    shown, apply = set(), Run.apply

    def noting(run, event):
        shown.update(map(str, event.findings) if isinstance(event, Diagnosed) else ())
        apply(run, event)

    monkeypatch.setattr(Run, "apply", noting)
    return shown


@pytest.mark.parametrize(
    "name", [*HEALTHY, *(pytest.param(each, marks=pytest.mark.slow) for each in REFERENCES)]
)
def test_no_false_alarm(name, ever_shown):
    verdict = (HEALTHY | REFERENCES)[name](0)
    assert (ever_shown, verdict.notes) == (set(), ())
    assert len(verdict.checked) >= 10
