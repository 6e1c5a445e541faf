"""The audit of regressions and of a language model, beside the plain loss attack.

python -m benchmarks.privacy_other_models [regression] [language] [--seeds 0 1 2]
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from sklearn.datasets import make_friedman1

import labkit as lk
from benchmarks import language_models
from benchmarks.privacy_tasks import Task, fashion, perceptron
from benchmarks.report import print_table
from labkit import nn
from labkit.privacy import audit

TEXTS, TEXT_EPOCHS = 600, 2


def friedman():
    x, y = make_friedman1(9000, 20, noise=1.0, random_state=0)
    return (x - 0.5).astype(np.float32), ((y - y.mean()) / y.std()).astype(np.float32)


def lower_halves():
    """From the upper half of a picture, predict the mean brightness of the lower."""
    images = fashion()[0][:9000]
    return images[:, :392], 5 * images[:, 392:].mean(axis=1)


REGRESSIONS = {
    "Friedman 1": Task(friedman, lambda: perceptron(20, 128, 128, 1), 3e-3, loss=nn.MSELoss),
    "Fashion halves": Task(lower_halves, lambda: perceptron(392, 256, 1), loss=nn.MSELoss),
}


def regression(seeds: list[int]) -> None:
    for name, task in REGRESSIONS.items():
        columns, results = task.data(), []
        for seed in seeds:
            parts = np.split(np.random.default_rng(seed).permutation(len(columns[0])), 3)
            members, others, third = (tuple(each[part] for each in columns) for part in parts)
            lk.set_seed(seed)
            report = audit(task.trained(members), members, others, seed=seed, progress=False)
            with warnings.catch_warnings(action="ignore"):  # That the references fit rows better.
                null = audit(task.trained(third), members, others, references=report.references)
            results.append((report, null))
        show(name, results)


def language(seeds: list[int]) -> None:
    results = []
    for seed in seeds:
        network, tokenizer = language_models.pretrained()
        members, *others = np.split(language_models.passages(tokenizer, 3 * TEXTS, seed), 3)
        lk.set_seed(seed)
        model = language_models.fine_tuned(network, members, TEXT_EPOCHS)
        options = {"tokenizer": tokenizer, "progress": False}
        results.append([audit(model, *sets, **options) for sets in ((members, others[0]), others)])
    show("distilgpt2", results)


def show(name: str, results) -> None:
    """Each result is the report on a model's members, and one on rows that a model never saw."""
    means = pd.concat([report.summary for report, _ in results]).groupby(level=0, sort=False).mean()
    print(f"\n{name}")
    rows = [
        [row.Index, f"{row.auc:.3f}", f"{100 * row.tpr_at_1pct:.1f}"] for row in means.itertuples()
    ]
    print_table(["Score", "AUC", "% at 1%"], rows)
    for _, null in results:
        row = null.summary.loc[null.headline]
        print(f"AUC on unseen rows: {row.auc:.3f} ({row.auc_low:.3f} to {row.auc_high:.3f})")


def main() -> None:
    parts = {each.__name__: each for each in (regression, language)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["regression"], help=", ".join(parts))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options.seeds)


if __name__ == "__main__":
    main()
