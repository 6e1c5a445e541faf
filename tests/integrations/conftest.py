import pytest

from tests.analysis.conftest import no_hook_is_left  # noqa: F401


@pytest.fixture
def views_see_each_step(monkeypatch):
    monkeypatch.setattr("labkit.runs.writer._REFRESH_SECONDS", 0)
