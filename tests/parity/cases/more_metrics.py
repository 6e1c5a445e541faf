"""Metrics of masks, scores and texts."""

import numpy as np

from tests.parity.table import Table, flattened

CASES = Table()


def flags(random, *shape):
    return random.randint(0, 2, shape).astype(np.float32)


def masks(random):
    return *(random.uniform(size=(2, 7, 8)) < [[[0.3]], [[0.8]]]).astype(np.int32), 1


def sentences(random, count):
    return [list(map(str, random.randint(0, 3, random.randint(8, 15)))) for _ in range(count)]


BATCHES = {
    "flags": lambda random: (flags(random, 3, 3, 5), flags(random, 3, 3, 5)),
    "masks": masks,
    "scores": lambda random: (random.randint(0, 5, 12) / 4, random.permutation(12) % 3),
    "classes": lambda random: (random.uniform(size=(4, 4)), random.permutation(4)),
    "rows": lambda random: (random.uniform(size=(4, 3)),),
    "texts": lambda random: (sentences(random, 2), [sentences(random, 2), sentences(random, 3)]),
}


def metric_case(name, arguments, options, ms, random):
    """The figure after two batches, whose inputs are given backwards and put right by index."""
    kind, *settings = arguments
    metric = getattr(ms.nn if ms.__name__ == "labkit" else ms.train, name)
    metric = metric(*settings, **options)
    for _ in range(2):
        batch = BATCHES[kind](random)
        metric.set_indexes(list(range(len(batch)))[::-1]).update(*batch[::-1])
    return [np.asarray(each, np.float64) for each in flattened(metric.eval())]


def metric(name, *arguments, **options):
    CASES.add("metric", name, metric_case, *arguments, **options)


metric("Dice", "flags", 0.1)
metric("Accuracy", "classes")
FIGURES = "tpr tnr ppv npv fnr fpr fdr for pt ts acc ba f1 mcc fm bm mk"
for figure in FIGURES.split():
    metric("ConfusionMatrixMetric", "flags", True, figure)
for decrease in ("mean", "sum"):
    metric("ConfusionMatrixMetric", "flags", False, "Hit rate", True, decrease)
for distance in ("euclidean", "chessboard", "taxicab"):
    metric("HausdorffDistance", "masks", distance)
    metric("MeanSurfaceDistance", "masks", True, distance)
metric("HausdorffDistance", "masks", percentile=80.0, directed=True, crop=False)
metric("MeanSurfaceDistance", "masks")
metric("RootMeanSquareDistance", "masks")
metric("RootMeanSquareDistance", "masks", True)
metric("ROC", "scores", pos_label=2)
metric("ROC", "classes", 4)
metric("CosineSimilarity", "rows")
metric("CosineSimilarity", "rows", "dot", "mean", False)
metric("Perplexity", "classes")
metric("Perplexity", "classes", 1)
metric("BleuScore", "texts")
metric("BleuScore", "texts", 2, True)
