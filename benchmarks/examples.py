"""What `ExampleRecorder` adds to a step, and the memory that it and `Model.predict` take.

One run switches the recorder on and off in alternate spans of steps, so that a slow spell of the
machine hits both alike. Each figure for memory comes from a process of its own, on Linux.
"""

import argparse
import multiprocessing
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np

import labkit as lk
from benchmarks.in_lab import added_percent
from benchmarks.lenet import model_and_data, save_images
from benchmarks.report import megabytes, print_table, reset_peak
from benchmarks.training.with_cells import LeNet5
from labkit import nn
from labkit.analysis import ExampleRecorder
from labkit.widgets import ExampleBrowser

STEPS_IN_A_SPAN = 128  # The recorder reads so many batches at once.
IMAGES = 15_400  # 63 MB, as float32 of 32 by 32.


class SwitchedRecorder(ExampleRecorder):
    def __init__(self) -> None:
        super().__init__()
        self.steps, self.span_ends = 0, []

    @property
    def is_on(self) -> bool:
        return self.steps // STEPS_IN_A_SPAN % 2 == 0

    def on_train_step_begin(self, run_context) -> None:
        if self.is_on:
            super().on_train_step_begin(run_context)

    def on_train_step_end(self, run_context) -> None:
        if self.is_on:
            super().on_train_step_end(run_context)
        self.steps += 1
        if self.steps % STEPS_IN_A_SPAN == 0:
            self._training.read()  # A span pays for all of its own batches.
            self.span_ends.append(time.perf_counter())


def added_time(pairs: int) -> list[str]:
    with tempfile.TemporaryDirectory() as folder:
        save_images(path := Path(folder) / "images.npz")
        model, data = model_and_data(**np.load(path))
    epochs = -(-(2 * pairs + 2) * STEPS_IN_A_SPAN // len(data))
    model.train(epochs, data, recorder := SwitchedRecorder(), progress=False)
    assert len(recorder.frame)
    spans = np.diff(recorder.span_ends)[1 : 1 + 2 * pairs].tolist()  # Without the first pair.
    result = {"on": spans[::2], "off": spans[1::2]}
    step = 1000 * np.median(result["off"]) / STEPS_IN_A_SPAN
    return ["LeNet-5", f"{step:.2f}", added_percent(result)]


def million_rows() -> list[list[str]]:
    """Python's and NumPy's allocations, without the data."""
    x = np.random.default_rng(0).random((10**6, 2), np.float32)
    y, net = (x[:, 0] * 10).astype(np.int32), nn.Dense(2, 10)
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()))
    model.train(1, (x[:64], y[:64]), warm := ExampleRecorder(), progress=False)
    ExampleBrowser(warm)  # Imports are not counted.
    recorder, rows = ExampleRecorder(), []

    def note(name: str) -> None:
        rows.append([name, *(f"{each / 1e6:.0f}" for each in tracemalloc.get_traced_memory())])
        tracemalloc.reset_peak()

    tracemalloc.start()
    model.train(1, (x, y), recorder, batch_size=1024, progress=False)
    note("Training with the recorder")
    browser = ExampleBrowser(recorder)
    browser._receive({"tab": "grid", "split": "training", "cell": [0, 1], "page": 0})
    note("With a browser too, at its confusion matrix")
    return rows


def predicting(batch_size: int | None) -> str:
    images = np.random.default_rng(0).standard_normal((IMAGES, 1, 32, 32), np.float32)
    model = lk.Model(LeNet5())
    model.predict(images[:2])
    before = reset_peak()
    assert model.predict(images, batch_size=batch_size).shape == (IMAGES, 10)
    return f"{megabytes('VmHWM') - before:.0f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=200)
    row = added_time(parser.parse_args().pairs)
    print_table(["", "ms for a step", "Added by the recorder"], [row])
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        print_table(["A million rows", "MB held", "MB at the peak"], pool.apply(million_rows))
        sizes = {"By default": None, "As one batch": IMAGES}
        rows = [[name, pool.apply(predicting, [size])] for name, size in sizes.items()]
        print_table(["Predicting 63 MB of images", "MB added at the peak"], rows)


if __name__ == "__main__":
    main()
