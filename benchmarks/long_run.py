"""Measure the history's memory, and the kernel's time for a refresh, at a million steps."""

import io
import time
import tracemalloc
from collections import defaultdict

import numpy as np
from matplotlib.figure import Figure

import labkit as lk
from benchmarks.inspector import resnet8
from benchmarks.report import interleaved, print_table, ratios, spread
from labkit.analysis import GradientRecorder
from labkit.runs import Run
from labkit.runs.writer import RunWriter
from labkit.widgets.chart import Chart, Requests
from labkit.widgets.inspector_view import InspectorView

STEPS = 1_000_000
ROUNDS = 21
PEER = "The same losses as a matplotlib picture"


def long_run(metrics: int) -> tuple[RunWriter, float]:
    """Write a run with so many metrics at every step. Also return its peak size for a step."""
    losses, writer, worst = np.random.default_rng(0).random(STEPS), RunWriter(Run()), 0.0
    tracemalloc.start()
    for step, loss in enumerate(losses, 1):
        writer.add_step(1, float(loss), 0.1)
        writer.add_figures({f"metric {number}": 0.5 for number in range(metrics)})
        if step >= 10_000 and step % 1000 == 0:
            worst = max(worst, tracemalloc.get_traced_memory()[0] / step)
    tracemalloc.stop()
    return writer, worst


def full_recorder() -> GradientRecorder:
    """Its store is as full as it ever gets, which is all that a refresh depends on."""
    batch = lk.Tensor(np.random.rand(4, 1, 8, 8), lk.float32), lk.Tensor([0, 1, 2, 3])
    resnet8().train(500, [batch], recorder := GradientRecorder(every=1), progress=False)
    return recorder


def picture(writer: RunWriter) -> None:
    figure = Figure()
    figure.add_subplot().plot(writer.run.table.column("loss"))
    figure.savefig(io.BytesIO(), format="png")


def main() -> None:
    (plain, plain_bytes), (with_metric, metric_bytes) = long_run(0), long_run(1)
    recorder, chart = full_recorder(), Chart(print)
    view = InspectorView(recorder._store)

    def refresh(writer: RunWriter) -> None:
        writer.add_step(1, 0.5, 0.1)
        chart.show(writer.run.table, {}, Requests(writer.controls))

    refreshes = {
        "The live plot": lambda: refresh(plain),
        "The live plot, with a metric at every step": lambda: refresh(with_metric),
        "The inspector of ResNet-8": lambda: view.show(
            recorder.verdict, np.random.randint(9), True
        ),
        PEER: lambda: picture(plain),
    }
    times = defaultdict(list)
    for name in interleaved(list(refreshes), ROUNDS):
        began = time.perf_counter()
        refreshes[name]()
        times[name].append(1000 * (time.perf_counter() - began))
    rows = [[name, spread(ms, 1), spread(ratios(ms, times[PEER]), 4)] for name, ms in times.items()]
    print_table(["One refresh", "ms", "Ratio"], rows)
    print(f"History: {plain_bytes:.0f} bytes a step at most; with the metric, {metric_bytes:.0f}.")


if __name__ == "__main__":
    main()
