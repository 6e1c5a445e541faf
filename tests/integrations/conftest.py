from tests.analysis.conftest import no_hook_is_left  # noqa: F401
