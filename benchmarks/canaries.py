"""The audit's lower bound on ε for private training, as it is and when it is broken on purpose.

Canaries are pictures of noise with random labels. Half of them are planted among the training rows.
"""

import contextlib
from unittest import mock

import numpy as np

import labkit as lk
from benchmarks.privacy_tasks import fashion, perceptron
from benchmarks.report import print_table
from labkit import nn
from labkit.privacy import DifferentialPrivacy, audit
from labkit.privacy.dp_sgd import training

EPSILON, ORDINARY_ROWS, CANARIES, EPOCHS = 3, 2000, 1000, 40


def without_noise():
    draw = training._gaussian
    return mock.patch.object(training, "_gaussian", lambda *given: [0 * x for x in draw(*given)])


def without_clipping():
    clip = training.clipped_sum
    return mock.patch.object(training, "clipped_sum", lambda *a: clip(*a[:4], 1e9, *a[5:]))


FAULTS = {
    "none": contextlib.nullcontext,
    "no noise": without_noise,
    "no clipping": without_clipping,
}


def audited(fault: str, seed: int, rows, network=lambda: perceptron(784, 256, 10), epochs=EPOCHS):
    random = np.random.default_rng(seed)
    x, y = random.standard_normal((CANARIES, 784), np.float32), random.integers(10, size=CANARIES)
    planted, others = ((x[half::2], y[half::2]) for half in (0, 1))
    lk.set_seed(seed)
    net, privacy = network(), DifferentialPrivacy(EPSILON, seed=seed)
    optimizer = nn.Adam(net.trainable_params(), 0.003)
    model = lk.Model(net, nn.CrossEntropyLoss(), optimizer, privacy=privacy)
    data = tuple(np.concatenate(pair) for pair in zip(rows, planted, strict=True))
    with FAULTS[fault]():
        model.train(epochs, data, batch_size=250, progress=False)
    return audit(model, planted, others, references=0)


def main() -> None:
    rows = [column[:ORDINARY_ROWS] for column in fashion()]
    table = [
        [fault, ", ".join(f"{audited(fault, seed, rows).epsilon.value:.2f}" for seed in range(3))]
        for fault in FAULTS
    ]
    print_table(["Fault", f"Lower bounds, for a claim of ε = {EPSILON}"], table)


if __name__ == "__main__":
    main()
