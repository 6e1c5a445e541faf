"""Saving and loading 1 GB against torch, in time and in memory beyond the tensors. Linux only."""

import os
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import torch

import labkit as lk
from benchmarks.report import interleaved, megabytes, print_table, ratios, reset_peak, spread

ROUNDS = 15
SIZES = [160_000_000, *[1_000_000] * 90]  # The first is large enough to be sliced.


def torch_save(tensors, path: Path) -> None:
    with path.open("wb") as file:
        torch.save(tensors, file)
        file.flush()
        os.fsync(file.fileno())


CONTENDERS = {
    "torch.pt": (torch_save, torch.load),
    "labkit.ckpt": (lk.save_checkpoint, lk.load_checkpoint),
    "labkit.safetensors": (lk.save_checkpoint, lk.load_checkpoint),
}


def measured(function, *arguments) -> tuple[float, float]:
    """Return the seconds, and the rise of the peak in megabytes."""
    before, began = reset_peak(), time.perf_counter()
    result = function(*arguments)
    figures = time.perf_counter() - began, megabytes("VmHWM") - before
    del result
    return figures


def main() -> None:
    tensors = {f"layer{index}.weight": torch.randn(size) for index, size in enumerate(SIZES)}
    own = {"save": 0, "load": 4 * sum(SIZES) / 2**20}
    results = defaultdict(list)
    with tempfile.TemporaryDirectory() as folder:
        for name in interleaved(list(CONTENDERS), ROUNDS):
            (save, load), path = CONTENDERS[name], Path(folder, name)
            results["save", name].append(measured(save, tensors, path))
            results["load", name].append(measured(load, path))
            path.unlink()
    rows = []
    for (action, name), figures in sorted(results.items(), reverse=True):
        seconds, peaks = zip(*figures, strict=True)
        baseline = [each for each, _ in results[action, "torch.pt"]]
        extra = f"{max(peaks) - own[action]:.0f}"
        rows.append([action, name, spread(seconds), spread(ratios(seconds, baseline)), extra])
    print_table(["", "File", "Seconds", "Ratio to torch", "Extra MB"], rows)


if __name__ == "__main__":
    main()
