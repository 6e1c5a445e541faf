"""With an inspector on each of their runs, the tutorials show only the faults that they plant."""

import os
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

TUTORIALS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.ipynb"))[1:]
PLANTED = {
    "02": {"output_mismatch", "unshuffled", "rate_too_high", "vanishing"},
}
BEFORE = """
import labkit.analysis, labkit.train.loop as _loop
from labkit.runs.writer import RunWriter as _Writer

class _Inspecting(type):
    def __instancecheck__(cls, given):
        return isinstance(given, labkit.analysis.GradientRecorder)
    def __call__(cls):
        return labkit.analysis.GradientRecorder()

_loop.Checks, _close, _found = _Inspecting("Checks", (), {}), _Writer.close, {}

def _noting(writer, *given):
    _found.update({each.kind: str(each) for each in writer.run.findings})
    _close(writer, *given)

_Writer.close = _noting
"""


@pytest.mark.slow
@pytest.mark.parametrize("path", TUTORIALS, ids=lambda path: path.stem)
def test_a_tutorial_raises_no_false_alarm(path, tmp_path):
    notebook, code = nbformat.read(path, 4), nbformat.v4.new_code_cell
    notebook.cells = [code(BEFORE), *notebook.cells, code("print(*_found.values(), sep='\\n')")]
    client = NotebookClient(notebook, resources={"metadata": {"path": path.parent}})
    client.execute(env=os.environ | {"LABKIT_RUNS": str(tmp_path)})
    found = notebook.cells[-1].outputs[0].text.strip().splitlines()
    planted = PLANTED.get(path.stem[:2], ())
    assert [each for each in found if each.partition(",")[0] not in planted] == []
