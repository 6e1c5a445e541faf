"""The tutorials' code runs to its end on the device, and so meets the bounds that it asserts."""

import os
from pathlib import Path

import pytest

nbformat, nbclient = map(pytest.importorskip, ("nbformat", "nbclient"))

TUTORIALS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))[1:]
ON_THE_DEVICE = "import labkit; assert labkit.Tensor(1).device != 'CPU'"


@pytest.mark.gpu
@pytest.mark.slow
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_runs(path, tmp_path):
    notebook = nbformat.read(path, 4)
    notebook.cells.insert(0, nbformat.v4.new_code_cell(ON_THE_DEVICE))
    client = nbclient.NotebookClient(notebook, resources={"metadata": {"path": path.parent}})
    client.execute(env=os.environ | {"LABKIT_RUNS": str(tmp_path / "runs")})
