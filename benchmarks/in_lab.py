"""Running a benchmark's function in a JupyterLab kernel, with Chromium watching."""

import json
import math
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.lenet import save_images
from benchmarks.report import ratios

CELL = """
import sys
sys.path.insert(0, {root!r})
import benchmarks.{module}
benchmarks.{module}.{call}
"""


def run_in_lab(module: str, call: str, view: str) -> dict:
    """Return what the call gives to `write_result`. It finds `images.npz` in its folder."""
    from tools.jupyterlab import running_lab

    cell = CELL.format(root=str(Path(__file__).parents[1]), module=module, call=call)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_images(folder / "images.npz")
        with running_lab(folder) as lab, lab.notebook(cell) as notebook:
            notebook.run_all()
            notebook.output(0).locator(view).wait_for(timeout=300_000)
            while not (folder / "result.json").exists():  # Polling the page would load it.
                time.sleep(1)
        return json.loads((folder / "result.json").read_text())


def write_result(result: dict) -> None:
    Path("partial.json").write_text(json.dumps(result))
    Path("partial.json").rename("result.json")


def added_percent(result: dict) -> str:
    """Compare the spans that were on with those that were off, pair by pair."""
    added = [100 * (ratio - 1) for ratio in ratios(result["on"], result["off"])]
    # The order statistics that enclose the true median 95 times in 100.
    reach = 0.98 / math.sqrt(len(added))
    low, median, high = np.quantile(added, np.clip([0.5 - reach, 0.5, 0.5 + reach], 0, 1))
    return f"{median:.1f}% (95% interval {low:.1f} to {high:.1f})"
