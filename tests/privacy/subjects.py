"""Small data that a small network learns by heart."""

import numpy as np

from labkit import Model, nn

FEATURES, CLASSES = 20, 3


def rows(count=200, seed=0):
    """The first features tell the class, but a third of the labels are noise."""
    random = np.random.default_rng(seed)
    x = random.standard_normal((count, FEATURES), np.float32)
    is_noise = random.random(count) < 1 / 3
    return x, np.where(
        is_noise, random.integers(CLASSES, size=count), x[:, :CLASSES].argmax(axis=1)
    )


def build(rate=0.03):
    net = nn.SequentialCell(nn.Dense(FEATURES, 48, activation="relu"), nn.Dense(48, CLASSES))
    return Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), rate))


def trained(data, epochs=12):
    model = build()
    model.train(epochs, data, batch_size=100)
    return model


def first_features(x):
    """A model with known outputs."""
    return x.reshape(len(x), -1)[:, :CLASSES]


def loss_of_first_features(*sets):
    logits = np.concatenate([first_features(x) for x, _ in sets]).astype(float)
    labels = np.concatenate([y for _, y in sets])
    return np.log(np.exp(logits).sum(axis=1)) - logits[np.arange(len(labels)), labels]


MEMBERS, OTHERS = rows(), rows(seed=1)
