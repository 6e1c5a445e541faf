"""Time epochs of several models in labkit and in other frameworks, and take peak memory.

Each contender is a process. After a first epoch they take short turns, while the others are
suspended, so that a slow spell of the machine hits them all alike. Lightning and Keras run under
the interpreter LABKIT_PEERS_PYTHON, and MindSpore under LABKIT_MINDSPORE_PYTHON, if those are set.
"""

import argparse
import importlib
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.report import interleaved, megabytes, print_table, ratios, spread
from benchmarks.training.tasks import TASKS, save_data, task_on

BASELINE, COMPILED = "Hand-tuned torch", "Compiled torch"
# The module and function, and the variable that names the interpreter.
CONTENDERS = {
    BASELINE: ("with_torch", "train_tuned", None),
    "labkit": ("with_cells", "train", None),
    "Hand-tuned torch, freed memory kept": ("with_torch", "train_tuned_retaining", None),
    "Plain torch": ("with_torch", "train_plain", None),
    COMPILED: ("with_torch", "train_compiled", None),
    "Lightning": ("with_lightning", "train", "LABKIT_PEERS_PYTHON"),
    "Keras": ("with_keras", "train", "LABKIT_PEERS_PYTHON"),
    "MindSpore": ("with_cells", "train", "LABKIT_MINDSPORE_PYTHON"),
}


def contend(name: str, task_name: str, epochs: str) -> None:
    """Report each turn after the first epoch, and wait for a line before the next."""
    task, steps, began = task_on(os.environ["LABKIT_DEVICE"], task_name), 0, 0.0
    reports = os.fdopen(os.dup(1), "w", buffering=1)
    os.dup2(2, 1)  # What a framework prints goes to the log.

    # What a framework does every few seconds must not fall due while the others take their turns.
    clock, suspended = time.perf_counter, 0.0
    time.perf_counter = lambda: clock() - suspended

    def after_step(loss) -> None:
        nonlocal steps, began, suspended
        steps += 1
        if steps >= task.steps and steps % task.turn == 0:
            loss = float(loss)  # Waits for a GPU.
            # VmHWM, because ru_maxrss starts from the parent's.
            ended = time.perf_counter()
            peak = megabytes("VmHWM") if sys.platform == "linux" else float("nan")
            print(json.dumps([ended - began, peak, loss]), file=reports)
            input()
            suspended = clock() - ended
            began = time.perf_counter()

    module, function, _ = CONTENDERS[name]
    train = getattr(importlib.import_module(f"benchmarks.training.{module}"), function)
    train(task, **np.load("data.npz"), epochs=int(epochs), after_step=after_step)


class Contender:
    def __init__(self, name: str, task_name: str, options, folder: str, stack: ExitStack) -> None:
        self.seconds: list[float] = []
        self._log = Path(folder, f"{name}.log")
        environment = os.environ | {
            "LABKIT_DEVICE": options.device,
            "KERAS_BACKEND": "torch",
            "BENCHMARK_PACKAGE": "mindspore" if name == "MindSpore" else "labkit",
            "PYTHONPATH": str(Path(__file__).parents[2]),
        }
        python = os.environ[variable] if (variable := CONTENDERS[name][2]) else sys.executable
        epochs = str(options.rounds + 1)
        self._process = subprocess.Popen(
            [python, "-m", "benchmarks.training", "--contend", name, task_name, epochs],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stack.enter_context(self._log.open("w")),
            bufsize=0,
            cwd=folder,
            env=environment,
        )
        stack.enter_context(self._process)
        stack.callback(self._process.kill)

    def warm_up(self, deadline: float) -> None:
        if not select.select([self._process.stdout], [], [], max(deadline - time.time(), 0))[0]:
            self._process.kill()
            raise RuntimeError(f"{self._log.stem} has not ended its first epoch in time.")
        self._await_report()

    def take_turn(self) -> None:
        self._process.send_signal(signal.SIGCONT)
        self._process.stdin.write(b"\n")
        self.seconds.append(self._await_report())

    def _await_report(self) -> float:
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"{self._log.stem} has failed:\n{self._log.read_text()[-3000:]}")
        self._process.send_signal(signal.SIGSTOP)
        seconds, self.memory, self.loss = json.loads(line)
        return seconds


def measure(task_name: str, options) -> list[list[str]]:
    task, is_on_cpu = task_on(options.device, task_name), options.device == "cpu"
    wanted = options.only or [name for name in CONTENDERS if name != COMPILED or not is_on_cpu]
    names = [
        name
        for name, (_, _, variable) in CONTENDERS.items()
        if (name == BASELINE or name in wanted)
        and (variable is None or (variable in os.environ and not task.is_mixed))
    ]
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        save_data(task, Path(folder, "data.npz"), is_made_up=not is_on_cpu)
        contenders, deadline = {}, time.time() + options.patience
        for name in names:
            contenders[name] = Contender(name, task_name, options, folder, stack)
            if is_on_cpu:  # Threads that compete for few cores would take far longer.
                _warm_up(contenders, name, deadline)
        for name in () if is_on_cpu else names:
            _warm_up(contenders, name, deadline)
        for name in interleaved(list(contenders), options.rounds * task.steps // task.turn):
            contenders[name].take_turn()
    step_times = {
        name: np.reshape(each.seconds, (options.rounds, -1)).sum(1) * 1000 / task.steps
        for name, each in contenders.items()
    }
    return [
        [
            task_name,
            name,
            spread(step_times[name], 2 if is_on_cpu else 3),
            spread(ratios(step_times[name], step_times[BASELINE])),
            f"{each.memory:.0f}",
            f"{each.loss:.2f}",
        ]
        for name, each in contenders.items()
    ]


def _warm_up(contenders: dict[str, Contender], name: str, deadline: float) -> None:
    """The others go on without one that fails."""
    try:
        contenders[name].warm_up(deadline)
    except RuntimeError as error:
        if name == BASELINE:
            raise
        print(error, file=sys.stderr)
        del contenders[name]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu", help="cuda adds the mixed-precision models")
    parser.add_argument("--models", nargs="+", choices=TASKS)
    parser.add_argument("--only", nargs="+", choices=CONTENDERS, help="beside the baseline")
    parser.add_argument("--rounds", type=int, default=7, help="timed epochs")
    parser.add_argument("--patience", type=float, default=900, help="seconds for first epochs")
    parser.add_argument("--contend", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contend:
        contend(*options.contend)
        return
    usual = [name for name, task in TASKS.items() if options.device != "cpu" or not task.is_mixed]
    rows = [row for name in options.models or usual for row in measure(name, options)]
    print_table(["Model", "", "ms a step", "Ratio", "Peak MiB", "Last loss"], rows)


if __name__ == "__main__":
    main()
