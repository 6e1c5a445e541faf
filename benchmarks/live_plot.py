"""Measure what the live plot adds to LeNet's steps, in a real JupyterLab with Chromium watching.

One long run switches the plot's updates on and off in alternate spans of steps, so that a slow
spell of the machine hits both alike. The server and the browser share the cores with training.
"""

import argparse
import time

import numpy as np

from benchmarks.in_lab import added_percent, run_in_lab, write_result
from benchmarks.lenet import model_and_data
from benchmarks.report import print_table
from labkit import Callback
from labkit.widgets import LivePlot

STEPS_IN_A_SPAN = 600


class SwitchedPlot(LivePlot, Callback):
    """Updates in every other span, and times itself."""

    def __init__(self) -> None:
        super().__init__()
        self.steps = 0
        self.span_ends: list[float] = []
        self.busy_seconds = 0.0

    def update(self, run, events) -> None:
        began = time.perf_counter()
        if len(self.span_ends) % 2:
            super().update(run, events)
            self.busy_seconds += time.perf_counter() - began

    def on_train_step_end(self, run_context) -> None:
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
    write_result(result)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=150)
    call = f"train_in_spans({parser.parse_args().pairs})"
    result = run_in_lab("live_plot", call, ".lk-live-plot:not([data-unheard])")
    print_table(
        ["Cost of the live plot", "Measured"],
        [
            ["In the kernel", f"{100 * result['busy'] / sum(result['off']):.1f}%"],
            ["With server and browser", added_percent(result)],
            ["The final picture, once a run", f"{result['picture']:.2f} s"],
        ],
    )


if __name__ == "__main__":
    main()
