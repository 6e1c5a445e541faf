"""Rewinding a LeNet run of 10,000 steps, as a share of the time that the run took."""

import tempfile
import time
from pathlib import Path

import numpy as np

import labkit as lk
from benchmarks.lenet import model_and_data, save_images
from benchmarks.report import print_table

EPOCHS, ROWS, TRIES = 20, 16_000, 60


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        save_images(Path(folder, "data.npz"))
        images, labels = np.load(Path(folder, "data.npz")).values()
    lk.set_seed(0)
    model, data = model_and_data(images[:ROWS], labels[:ROWS])
    began = time.perf_counter()
    model.train(EPOCHS, data, progress=False)
    whole, steps = time.perf_counter() - began, len(model.history)
    kept = np.array([each.step for each in model._course.timeline.legs[0].snapshots])
    widest = np.diff(kept).argmax()
    shares = []
    for step in (kept[widest + 1] - 1, *np.random.default_rng(0).integers(0, steps + 1, TRIES)):
        began = time.perf_counter()
        model.rewind(int(step))
        shares.append(100 * (time.perf_counter() - began) / whole)
    figures = np.median(shares[1:]), max(shares[1:]), shares[0]
    print_table(
        [
            "Steps",
            "Seconds",
            "Snapshots",
            f"Median of {TRIES} steps",
            "Slowest",
            "In the widest gap",
        ],
        [[f"{steps:,}", f"{whole:.0f}", str(len(kept)), *(f"{each:.1f}%" for each in figures)]],
    )


if __name__ == "__main__":
    main()
