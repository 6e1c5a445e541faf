"""A sweep of 24 MLP trials, beside Optuna with two threads over a torch loop.

Each contender is a fresh process. Its time begins once it has its imports and the data, so labkit's
includes starting the workers and sending them the data.
"""

import argparse
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
import optuna
import torch

from benchmarks.report import interleaved, print_table, ratios, spread
from benchmarks.training import tasks

TRIALS, EPOCHS, BATCH, TRAINING_ROWS = 24, 10, 64, 16_000
WIDTHS = [64, 128, 256]
CONTENDERS = {
    "labkit": "labkit",
    "plain": "Optuna, over a plain torch loop with a DataLoader",
    "tensors": "Optuna, with one thread a trial and resident tensors",
}


def pruner() -> optuna.pruners.BasePruner:
    return optuna.pruners.MedianPruner(n_warmup_steps=2)


def with_labkit(data, valid, seed):
    import labkit as lk
    from labkit import nn

    def build(rate, width, decay):
        hidden = nn.Dense(784, width, activation="relu"), nn.Dense(width, 128, activation="relu")
        net = nn.SequentialCell(*hidden, nn.Dense(128, 10))
        optimizer = nn.Adam(net.trainable_params(), rate, weight_decay=decay)
        return lk.Model(net, nn.CrossEntropyLoss(), optimizer)

    space = {"rate": (1e-4, 1e-1, "log"), "width": WIDTHS, "decay": (1e-6, 1e-2, "log")}
    lk.set_seed(seed)
    began = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        options = {"trials": TRIALS, "prune": pruner(), "batch_size": BATCH, "folder": folder}
        study = lk.sweep(build, space, EPOCHS, data, valid, **options).study
        return began, study.trials


def torch_objective(data, valid, kind):
    x, y, valid_x, valid_y = (torch.as_tensor(each) for each in (*data, *valid))
    y, valid_y = y.long(), valid_y.long()

    def batches(x, y, shuffle):
        if kind != "tensors":
            return torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, y), BATCH, shuffle)
        order = torch.randperm(len(x)) if shuffle else torch.arange(len(x))
        return ((x[rows], y[rows]) for rows in order.split(BATCH))

    def objective(trial):
        rate = trial.suggest_float("rate", 1e-4, 1e-1, log=True)
        sizes = 784, trial.suggest_categorical("width", WIDTHS), 128
        decay = trial.suggest_float("decay", 1e-6, 1e-2, log=True)
        hidden = ((torch.nn.Linear(*each), torch.nn.ReLU()) for each in itertools.pairwise(sizes))
        net = torch.nn.Sequential(*itertools.chain(*hidden), torch.nn.Linear(128, 10))
        optimizer = torch.optim.Adam(net.parameters(), rate, weight_decay=decay)
        for epoch in range(1, EPOCHS + 1):
            for inputs, labels in batches(x, y, True):
                optimizer.zero_grad()
                torch.nn.functional.cross_entropy(net(inputs), labels).backward()
                optimizer.step()
            with torch.no_grad():
                sums = (
                    torch.nn.functional.cross_entropy(net(inputs), labels, reduction="sum").item()
                    for inputs, labels in batches(valid_x, valid_y, False)
                )
                trial.report(loss := sum(sums) / len(valid_x), epoch)
            if epoch < EPOCHS and trial.should_prune():
                raise optuna.TrialPruned
        return loss

    return objective


def with_optuna(data, valid, seed, kind):
    objective = torch_objective(data, valid, kind)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    torch.manual_seed(seed)
    if kind != "plain":
        torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1)])  # The first one imports much.
    began = time.perf_counter()
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner())
    study.optimize(objective, TRIALS, n_jobs=2)
    return began, study.trials


def contend(name: str, seed: int, file: str) -> None:
    x, y = np.load(file).values()
    given = (x[:TRAINING_ROWS], y[:TRAINING_ROWS]), (x[TRAINING_ROWS:], y[TRAINING_ROWS:]), seed
    began, trials = with_labkit(*given) if name == "labkit" else with_optuna(*given, name)
    found = {"seconds": time.perf_counter() - began}
    best = min((each for each in trials if each.state.name == "COMPLETE"), key=lambda t: t.value)
    found |= {"best": best.value, "epochs": sum(len(each.intermediate_values) for each in trials)}
    # A best value is partly luck. Training its settings again, in one loop for all, tells how much.
    objective, again = torch_objective(*given[:2], "tensors"), []
    for fresh in range(3):
        torch.manual_seed(100 * (seed + 1) + fresh)
        again.append(objective(optuna.trial.FixedTrial(best.params)))
    print(json.dumps(found | {"again": statistics.mean(again)}))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--contend", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.contend:
        contend(options.contend[0], int(options.contend[1]), options.contend[2])
        return
    found = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory() as folder:
        tasks.save_data(tasks.TASKS["MLP"], file := Path(folder, "data.npz"))
        for name in interleaved(list(CONTENDERS), options.rounds):
            seed = len(found[name]["seconds"])
            command = sys.executable, "-m", "benchmarks.sweep", "--contend", name, str(seed), file
            for figure, value in json.loads(subprocess.check_output(command)).items():
                found[name][figure].append(value)
    rows = [
        [
            title,
            spread(found[name]["seconds"], 0),
            spread(ratios(found["labkit"]["seconds"], found[name]["seconds"])),
            f"{statistics.median(found[name]['epochs']):.0f}",
            spread(found[name]["best"], 3),
            spread(found[name]["again"], 3),
        ]
        for name, title in CONTENDERS.items()
    ]
    times = "Seconds", "labkit's time over it", "Epochs trained"
    print_table(["", *times, "Best val_loss", "Its settings, with 3 new seeds"], rows)


if __name__ == "__main__":
    main()
