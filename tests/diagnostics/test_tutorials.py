"""With an inspector on each of their runs, the tutorials show only the faults that they plant."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

TUTORIALS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))[1:]
PLANTED = {
    "01": {"overfitting"},
    "02": {"output_mismatch", "unshuffled", "rate_too_high", "vanishing"},
    "03": {"rate_collapsed"},
    "05": {"overfitting"},
    "06": {"no_gradient"},
    "07": {"vanishing"},
    "09": {"rate_too_high"},
    "13": {"rate_too_high"},
}
BEFORE = """
def inspect_every_run(path):
    from labkit import analysis
    from labkit.runs.writer import RunWriter
    from labkit.train import loop

    class Inspecting(type):
        def __instancecheck__(cls, given):
            return isinstance(given, analysis.GradientRecorder)

        def __call__(cls):
            return analysis.GradientRecorder()

    def noting(writer, error=None, close=RunWriter.close):
        with open(path, "a") as file:
            print(*writer.run.findings, sep="\\n", file=file)
        close(writer, error)

    loop.Checks, RunWriter.close = Inspecting("Checks", (), {}), noting
"""


@pytest.mark.slow
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_raises_no_false_alarm(path, tmp_path):
    notebook, found = nbformat.read(path, 4), tmp_path / "findings"
    notebook.cells.insert(
        0, nbformat.v4.new_code_cell(f"{BEFORE}inspect_every_run({str(found)!r})")
    )
    found.touch()
    client = NotebookClient(notebook, resources={"metadata": {"path": path.parent}})
    client.execute(env=os.environ | {"LABKIT_RUNS": str(tmp_path / "runs")})
    expected = "", *PLANTED.get(path.stem[:2], ())
    lines = found.read_text().splitlines()
    assert not (others := [e for e in lines if e.partition(",")[0] not in expected]), "\n".join(
        others
    )
