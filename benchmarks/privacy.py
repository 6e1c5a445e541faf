"""What the privacy audit finds, and what it costs beside the training of its target.

python -m benchmarks.privacy [--tasks mlp convolutional letters dna] [--seeds 0 1 2]
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd

import labkit as lk
from benchmarks.privacy_tasks import ROWS, TASKS, Task, fashion
from benchmarks.report import print_table, spread
from labkit.analysis import ExampleRecorder
from labkit.dataset import NumpySlicesDataset
from labkit.privacy import MembershipInference, audit
from labkit.privacy.scoring.roc import Roc

FIGURES = ["auc", "tpr_at_1pct", "tpr_at_0_1pct"]


def halves(rows, seed: int):
    parts = np.array_split(np.random.default_rng(seed).permutation(len(rows[0])), 2)
    return [tuple(column[part] for column in rows) for part in parts]


def timed_audit(task: Task, model, members, others, seed: int):
    """Return the report, and the audit's time over that of as many trainings of the target.

    The trainings are timed before and after it, and it all runs in this process.
    """

    def training() -> float:
        began = time.perf_counter()
        task.trained(members)
        return time.perf_counter() - began

    before, began = training(), time.perf_counter()
    report = audit(model, members, others, seed=seed, workers=0, progress=False)
    seconds = time.perf_counter() - began
    return report, seconds / (len(report.references) * (before + training()) / 2)


def shares_exposed(report, recorded: pd.DataFrame) -> list[float]:
    """Return the share of exposed rows among the top 1% by `risk`, and by the final loss."""
    members, count = report.records[report.records.member], len(recorded) // 100
    tops = recorded.nlargest(count, "risk").index, members.nlargest(count, "loss").row
    return [np.isin(top, report.exposed().row).mean() for top in tops]


def mindarmour_figures(model, members, others, seed: int) -> list[float]:
    """Fit MindArmour's logistic regression on half of each set, and rank the other halves by it."""
    sets = [[NumpySlicesDataset(h).batch(128) for h in halves(s, seed)] for s in (members, others)]
    fitted, held_out = zip(*sets, strict=True)
    attack = MembershipInference(model, 1)
    with warnings.catch_warnings(action="ignore"):  # On some tasks it stops short of converging.
        attack.train(*fitted, [{"method": "lr", "params": {"C": [0.01, 1]}}])
    pool, features = attack._features(*held_out)
    regression = attack._attackers[0].best_estimator_.fitted_
    roc = Roc(regression.decision_function(features), pool.is_member)
    return [roc.auc().value, roc.tpr(0.01).value, roc.tpr(0.001).value]


def measure(name: str, task: Task, seeds: list[int]) -> None:
    rows, summaries, strangers, costs, accuracies, risks = task.data(), [], [], [], [], []
    for seed in seeds:
        members, others = halves(rows, seed)
        lk.set_seed(seed)
        model = task.trained(members, recorder := ExampleRecorder())
        report, cost = timed_audit(task, model, members, others, seed)
        if name == "mlp":
            stranger = task.trained(halves(fashion(ROWS), seed)[0])
            with warnings.catch_warnings(action="ignore"):  # That the references fit rows better.
                null = audit(stranger, members, others, references=report.references)
            strangers.append(null.summary)
        summaries.append(report.summary[FIGURES])
        summaries[-1].loc["MindArmour's lr"] = mindarmour_figures(model, members, others, seed)
        fewer = audit(model, members, others, references=4, seed=seed, progress=False)
        summaries[-1].loc["combined, 4 references"] = fewer.summary.loc["combined", FIGURES]
        risks.append(shares_exposed(report, recorder.frame))
        costs.append(cost)
        accuracies.append(report.accuracy.loc["target"])
    means = pd.concat(summaries).groupby(level=0, sort=False).mean()
    own, new = np.mean(accuracies, axis=0)
    print(f"\n{name}: accuracy {own:.3f} on members and {new:.3f} on others; seeds {seeds}")
    print_table(
        ["Score", "AUC", "% at 1%", "% at 0.1%"],
        [[s, f"{a:.3f}", f"{100 * b:.1f}", f"{100 * c:.1f}"] for s, a, b, c in means.itertuples()],
    )
    print(f"The audit's time over 8 trainings of the target: {spread(costs)}")
    by_risk, by_loss = np.mean(risks, axis=0)
    print(f"Exposed among the top 1% by risk: {by_risk:.0%}; by the final loss: {by_loss:.0%}")
    if strangers:
        aucs = pd.concat(strangers)["auc"]
        print(f"AUC of a model that saw none of the rows, all scores: {spread(list(aucs), 3)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=["mlp"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    arguments = parser.parse_args()
    for name in arguments.tasks:
        measure(name, TASKS[name], arguments.seeds)


if __name__ == "__main__":
    main()
