import pytest


@pytest.fixture(scope="session")
def lab(tmp_path_factory, pytestconfig):
    from tools.jupyterlab import running_lab

    with running_lab(tmp_path_factory.mktemp("lab"), pytestconfig.option.front_end) as running:
        yield running
