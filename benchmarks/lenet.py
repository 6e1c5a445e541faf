"""Time the second epoch of LeNet-5 on 19,200 Fashion-MNIST images, and take peak memory.

Each contender is a fresh process on the CPU. They take turns of a few dozen steps, so that a slow
spell of the machine hits them all alike; an epoch's time is the sum of its turns.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.report import interleaved, megabytes, print_table, ratios, spread

IMAGES = 19_200
STEPS = IMAGES // 32
STEPS_IN_A_TURN = 50
BASELINE = "hand-tuned torch"
CONTENDERS = {
    BASELINE: ("benchmarks.lenet_torch", "train_tuned"),
    "labkit": ("benchmarks.lenet_labkit", "train"),
    "hand-tuned torch, freed memory kept": ("benchmarks.lenet_torch", "train_tuned_retaining"),
    "torch with a DataLoader": ("benchmarks.lenet_torch", "train_plain"),
}


def save_images(path: Path) -> None:
    from labkit.dataset import fashion_mnist

    rows = fashion_mnist("train", full=True, shuffle=False).batch(IMAGES)
    images, labels = next(rows.create_tuple_iterator(output_numpy=True))
    np.savez(path, images=images, labels=labels)


def contend(name: str, data: str) -> None:
    """Train for two epochs, waiting for a line on stdin before each turn of the second."""
    losses, turns, began = [], [], 0.0

    def after_step(loss) -> None:
        nonlocal began
        losses.append(loss)
        if len(losses) >= STEPS and len(losses) % STEPS_IN_A_TURN == 0:
            turns.append(time.perf_counter() - began)
            print(flush=True)
            input()
            began = time.perf_counter()

    module, function = CONTENDERS[name]
    train = getattr(importlib.import_module(module), function)
    train(**np.load(data), epochs=2, after_step=after_step)
    # VmHWM, because ru_maxrss starts from the parent's.
    peak = megabytes("VmHWM")
    loss = sum(map(float, losses[STEPS:])) / STEPS
    print(json.dumps({"seconds": sum(turns[1:]), "memory": peak, "loss": loss}))


def run_round(data: Path) -> dict[str, dict[str, float]]:
    with ExitStack() as stack:
        processes = {}
        for name in CONTENDERS:
            process = subprocess.Popen(
                [sys.executable, "-m", "benchmarks.lenet", "--contend", name, str(data)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                env=os.environ | {"LABKIT_DEVICE": "cpu"},
            )
            processes[name] = stack.enter_context(process)
            process.stdout.readline()  # Its first epoch is over.
        for name in interleaved(list(CONTENDERS), STEPS // STEPS_IN_A_TURN):
            time.sleep(0.03)  # The last contender's threads spin for a moment.
            processes[name].stdin.write(b"\n")
            processes[name].stdout.readline()
        return {name: json.loads(each.communicate(b"\n")[0]) for name, each in processes.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=11)
    parser.add_argument("--contend", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.contend:
        contend(*arguments.contend)
        return
    results: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        data = Path(folder, "images.npz")
        save_images(data)
        for _ in range(arguments.rounds):
            for name, figures in run_round(data).items():
                for figure, value in figures.items():
                    results[name][figure].append(value)

    def ratio(name: str, figure: str) -> str:
        return spread(ratios(results[name][figure], results[BASELINE][figure]))

    print_table(
        ["", "Seconds", "Ratio", "Peak MiB", "Ratio", "Mean loss"],
        [
            [
                name,
                spread(figures["seconds"]),
                ratio(name, "seconds"),
                spread(figures["memory"], 0),
                ratio(name, "memory"),
                spread(figures["loss"]),
            ]
            for name, figures in results.items()
        ],
    )


if __name__ == "__main__":
    main()
