import functools

import numpy as np

from tests.parity.table import Table, arrays, normal

CASES = Table()


def loss_case(labels, name, arguments, options, ms, random):
    options = {k: ms.Tensor(np.float32(v)) if "weight" in k else v for k, v in options.items()}
    loss = getattr(ms.nn, name)(*arguments, **options)
    logits = random.uniform(0.05, 0.95, (4, 3)) if name == "BCELoss" else normal(random, 4, 3)
    target = random.uniform(size=(4, 3)).astype(np.float32) if labels is None else np.int32(labels)
    inputs = ms.Tensor(logits.astype(np.float32)), ms.Tensor(target)
    return arrays([loss(*inputs), ms.ops.GradOperation()(loss)(*inputs)])


def loss(labels, name, *arguments, **options):
    CASES.add(f"loss {labels}", name, functools.partial(loss_case, labels), *arguments, **options)


CLASSES = [0, 2, 1, 2]
loss(None, "SoftmaxCrossEntropyWithLogits")
for reduction in ("none", "mean", "sum"):
    loss(CLASSES, "SoftmaxCrossEntropyWithLogits", True, reduction)
    loss(CLASSES, "CrossEntropyLoss", weight=[1, 2, 3], ignore_index=1, reduction=reduction)
loss([0, -1, 1, 2], "SoftmaxCrossEntropyWithLogits", True)
loss(CLASSES, "CrossEntropyLoss", label_smoothing=0.2)
loss(CLASSES, "NLLLoss", weight=[1, 2, 3])
for plain in ("CrossEntropyLoss", "MSELoss", "L1Loss", "SmoothL1Loss", "BCELoss"):
    loss(None, plain)
loss(None, "SmoothL1Loss", 0.3, "sum")
loss(None, "BCEWithLogitsLoss", weight=[1, 2, 3], pos_weight=[3, 1, 2])
