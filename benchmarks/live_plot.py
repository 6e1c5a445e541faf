"""Measure what the live plot adds to LeNet's steps, in a real JupyterLab with Chromium watching.

One long run switches the plot's updates on and off in alternate spans of steps, so that a slow
spell of the machine hits both alike. The server and the browser share the cores with training.
"""

import argparse
import json
import math
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.lenet import save_images
from benchmarks.lenet_labkit import model_and_data
from benchmarks.report import print_table, ratios
from labkit.widgets import LivePlot

STEPS_IN_A_SPAN = 600
CELL = """
import sys
sys.path.insert(0, {root!r})
from benchmarks.live_plot import train_in_spans
train_in_spans({pairs})
"""


class SwitchedPlot(LivePlot):
    """Updates in every other span, and times itself."""

    def __init__(self) -> None:
        super().__init__()
        self.steps = 0
        self.span_ends: list[float] = []
        self.busy_seconds = 0.0

    def on_train_step_end(self, run_context) -> None:
        began = time.perf_counter()
        if len(self.span_ends) % 2:
            super().on_train_step_end(run_context)
            self.busy_seconds += time.perf_counter() - began
        self.steps += 1
        if self.steps % STEPS_IN_A_SPAN == 0:
            self.span_ends.append(time.perf_counter())


def train_in_spans(pairs: int) -> None:
    """Run in the kernel. The first span warms up; pairs of (on, off) follow."""
    model, data = model_and_data(**np.load("images.npz"))
    plot = SwitchedPlot()
    model.train((2 * pairs + 1) * STEPS_IN_A_SPAN // len(data), data, callbacks=[plot])
    picture = time.perf_counter() - plot.span_ends[-1]
    spans = np.diff(plot.span_ends).tolist()
    result = {"on": spans[::2], "off": spans[1::2], "busy": plot.busy_seconds, "picture": picture}
    Path("partial.json").write_text(json.dumps(result))
    Path("partial.json").rename("result.json")


def main() -> None:
    from tools.jupyterlab import running_lab

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=150)
    cell = CELL.format(root=str(Path(__file__).parents[1]), pairs=parser.parse_args().pairs)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        save_images(folder / "images.npz")
        with running_lab(folder) as lab, lab.notebook(cell) as notebook:
            notebook.run_all()
            notebook.output(0).locator(".lk-live-plot[data-controls=ready]").wait_for()
            while not (folder / "result.json").exists():  # Polling the page would load it.
                time.sleep(1)
        result = json.loads((folder / "result.json").read_text())
    added = [100 * (ratio - 1) for ratio in ratios(result["on"], result["off"])]
    # The order statistics that enclose the true median 95 times in 100.
    reach = 0.98 / math.sqrt(len(added))
    low, median, high = np.quantile(added, np.clip([0.5 - reach, 0.5, 0.5 + reach], 0, 1))
    print_table(
        ["Cost of the live plot", "Measured"],
        [
            ["In the kernel", f"{100 * result['busy'] / sum(result['off']):.1f}%"],
            ["With server and browser", f"{median:.1f}% (95% interval {low:.1f} to {high:.1f})"],
            ["The final picture, once a run", f"{result['picture']:.2f} s"],
        ],
    )


if __name__ == "__main__":
    main()
