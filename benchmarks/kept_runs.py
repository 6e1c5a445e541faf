"""What keeping a run and taking snapshots add to training, and how fast many runs are listed."""

import argparse
import json
import os
import secrets
import statistics
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy import stats

import labkit as lk
from benchmarks.report import interleaved, print_table, ratios, spread
from benchmarks.training import tasks, with_cells
from labkit import nn

EPOCHS = {"MLP": 4, "LeNet-5": 1}  # About two seconds a run.


def added_time(name: str, rounds: int, folder: Path) -> list[str]:
    tasks.save_data(tasks.TASKS[name], folder / "data.npz")
    arrays = dict(np.load(folder / "data.npz"))
    contexts = {
        "neither": {"runs": False, "rewind_memory": 0},
        "kept": {"runs": folder / "runs", "rewind_memory": 0},
        "snapshots": {"runs": False, "rewind_memory": "512MB"},
    }
    seconds = defaultdict(list)
    for contender in interleaved(list(contexts), rounds + 1):
        lk.set_seed(0)
        lk.set_context(**contexts[contender])
        model, data = with_cells.model_and_data(tasks.TASKS[name], **arrays)
        began = time.perf_counter()
        model.train(EPOCHS[name], data, progress=False)
        seconds[contender].append(time.perf_counter() - began)
    cells = [name, f"{statistics.median(seconds['neither']):.1f}"]
    for contender in ("kept", "snapshots"):
        added = 100 * (np.array(ratios(seconds[contender], seconds["neither"])[1:]) - 1)
        low, high = stats.quantile_test(added).confidence_interval()
        cells.append(f"{np.median(added):.1f}% ({low:.1f} to {high:.1f})")
    return cells


def fill(folder: Path, template: Path, count: int) -> None:
    """Copies of one real run. They share the files of its steps, to spare the disk."""
    summary = json.loads((template / "run.json").read_text())
    for number in range(count):
        (copy := folder / secrets.token_hex(6)).mkdir(parents=True)
        own = {"id": copy.name, "name": f"run {number}", "started": summary["started"] + number}
        (copy / "run.json").write_text(json.dumps(summary | own))
        for name in ("steps.csv", "figures.jsonl", "writer.lock"):
            os.link(template / name, copy / name)


def listing(folder: Path) -> list[list[str]]:
    lk.set_context(runs=folder / "template")
    net, rows = nn.Dense(1, 1), (np.ones((1000, 1)), np.ones((1000, 1)))
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()), ["mae"])
    model.fit(10, rows, rows, batch_size=1, progress=False)
    seconds = defaultdict(list)
    for count in (1000, 10_000):
        fill(folder / str(count), folder / "template" / model.run.id, count)
    for count in interleaved(["1000", "10000"], 9):
        began = time.perf_counter()
        assert lk.Runs(folder / count).table.steps.eq(10_000).sum() == int(count)
        seconds[count].append((read := time.perf_counter()) - began)
        [json.loads(path.read_bytes()) for path in (folder / count).glob("*/run.json")]
        seconds[f"json {count}"].append(time.perf_counter() - read)
    return [
        [f"{int(count):,}", spread(seconds[count])]
        + [spread(ratios(seconds[count], seconds[peer]), 1) for peer in ("1000", f"json {count}")]
        for count in ("1000", "10000")
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=41)
    rounds = parser.parse_args().rounds
    with tempfile.TemporaryDirectory() as folder:
        rows = [added_time(name, rounds, Path(folder)) for name in EPOCHS]
        print_table(["", "Seconds a run", "Keeping (95% interval)", "Snapshots"], rows)
        headings = ["Runs", "Seconds", "Over 1,000 runs", "Over only parsing the summaries"]
        print_table(headings, listing(Path(folder)))


if __name__ == "__main__":
    main()
