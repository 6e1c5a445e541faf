"""How well `ExampleRecorder` finds changed labels in one run, beside cleanlab with five folds.

Both train the same LeNet-5 by the same recipe on 10,000 Fashion-MNIST images, 5% of whose labels
are changed. cleanlab is given the best of its scores in each trial. It needs the extra `peers`.
"""

import argparse
import time
from collections import defaultdict

import numpy as np
from cleanlab.rank import get_label_quality_scores
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold

import labkit as lk
from benchmarks.report import print_table, spread
from benchmarks.training.tasks import MEAN, STD
from benchmarks.training.with_cells import LeNet5
from labkit import nn
from labkit.analysis import ExampleRecorder
from labkit.dataset import fashion_mnist

ROWS, CHANGED_SHARE, FOLDS = 10_000, 0.05, 5
# T-shirt to shirt, trouser to dress, pullover to coat, dress to T-shirt, coat to pullover, sandal
# to sneaker, shirt to T-shirt, sneaker to ankle boot, bag to shirt, ankle boot to sneaker.
SIMILAR = np.array([6, 3, 4, 0, 2, 7, 0, 9, 6, 7])
METHODS = "self_confidence", "normalized_margin", "confidence_weighted_entropy"


def images_and_labels() -> tuple[np.ndarray, np.ndarray]:
    rows = fashion_mnist("train", full=True, shuffle=False).batch(ROWS)
    images, labels = next(rows.create_tuple_iterator(output_numpy=True))
    padded = np.pad(images[:, None, ..., 0], [(0, 0), (0, 0), (2, 2), (2, 2)])
    return ((padded / 255 - MEAN) / STD).astype(np.float32), labels


def changed(labels: np.ndarray, how: str, seed: int) -> np.ndarray:
    random, given = np.random.default_rng(seed), labels.copy()
    rows = random.choice(ROWS, round(CHANGED_SHARE * ROWS), replace=False)
    at_random = (labels[rows] + random.integers(1, 10, len(rows))) % 10
    given[rows] = at_random if how == "At random" else SIMILAR[labels[rows]]
    return given


def trained(x: np.ndarray, y: np.ndarray, epochs: int, callbacks=None) -> lk.Model:
    net = LeNet5()
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.Momentum(net.trainable_params(), 0.01, 0.9))
    model.train(epochs, (x, y), callbacks, batch_size=32, progress=False)
    return model


def by_recorder(x: np.ndarray, y: np.ndarray, epochs: int) -> dict[str, np.ndarray]:
    trained(x, y, epochs, recorder := ExampleRecorder())
    return {"suspicion": recorder.frame.suspicion.to_numpy()}


def by_cleanlab(x: np.ndarray, y: np.ndarray, epochs: int) -> dict[str, np.ndarray]:
    probabilities = np.empty((ROWS, 10))
    for fitted, held_out in StratifiedKFold(FOLDS, shuffle=True, random_state=0).split(x, y):
        logits = trained(x[fitted], y[fitted], epochs).predict(x[held_out])
        probabilities[held_out] = lk.ops.softmax(logits, axis=1).asnumpy()
    return {each: -get_label_quality_scores(y, probabilities, method=each) for each in METHODS}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--epochs", type=int, default=10)
    options, (x, labels), rows = parser.parse_args(), images_and_labels(), []
    for how in ("At random", "To a similar class"):
        precisions, seconds = defaultdict(list), defaultdict(list)
        for seed in range(options.seeds):
            y = changed(labels, how, seed)
            for contender in (by_recorder, by_cleanlab):
                lk.set_seed(seed)
                began = time.perf_counter()
                scores = contender(x, y, options.epochs)
                seconds[contender].append(time.perf_counter() - began)
                found = {n: average_precision_score(y != labels, s) for n, s in scores.items()}
                precisions[contender].append(max(found.values()))
                print(how, seed, *(f"{name} {each:.3f}" for name, each in found.items()), sep=", ")
        rows.append(
            [how, *(spread(each, 3) for each in precisions.values())]
            + [spread(each, 0) for each in seconds.values()]
        )
    headings = ["Labels changed", "Average precision", "cleanlab's", "Seconds", "cleanlab's"]
    print_table(headings, rows)


if __name__ == "__main__":
    main()
