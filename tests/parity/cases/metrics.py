import numpy as np

from tests.parity.table import Table, normal

CASES = Table()


def metric_case(name, arguments, options, ms, random):
    metric = getattr(ms.train, name)(*arguments)
    metric.clear()
    for rows in (7, 3):
        scores = normal(random, rows, 6)
        labels = normal(random, rows, 6) if name in ("MAE", "MSE") else random.randint(0, 6, rows)
        if "multilabel" in arguments:
            scores, labels = random.randint(0, 2, (2, rows, 6))
        inputs = [scores[:, 0]] if name == "Loss" else [scores, labels]
        metric.update(*map(ms.Tensor, inputs))
    return [np.asarray(metric.eval(), np.float64)]


for plain in (
    "Accuracy",
    "Top5CategoricalAccuracy",
    "MAE",
    "MSE",
    "Loss",
    "Precision",
    "Recall",
    "F1",
):
    CASES.add("metric", plain, metric_case)
CASES.add("metric", "TopKCategoricalAccuracy", metric_case, 2)


CASES.add("metric", "Fbeta", metric_case, 2.0)
for plain in ("Accuracy", "Precision", "Recall"):
    CASES.add("metric", plain, metric_case, "multilabel")
for divisor in ("no_norm", "target", "prediction", "all"):
    CASES.add("metric", "ConfusionMatrix", metric_case, 6, divisor)
