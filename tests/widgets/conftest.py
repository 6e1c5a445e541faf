import pytest


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    from tools.jupyterlab import running_lab

    with running_lab(tmp_path_factory.mktemp("lab")) as running:
        yield running
