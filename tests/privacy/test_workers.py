"""The references train on the sweep's workers."""

import numpy as np

import labkit as lk
from labkit import nn, privacy

X = np.random.default_rng(0).standard_normal((160, 8), np.float32)
Y = np.random.default_rng(1).integers(2, size=160)
MEMBERS, OTHERS = (X[:80], Y[:80]), (X[80:], Y[80:])


def test_workers_give_the_references_of_one_process_also_for_a_sweeps_best_model(tmp_path):
    def build(rate=0.05):
        net = nn.SequentialCell(nn.Dense(8, 16, activation="relu"), nn.Dense(16, 2))
        return lk.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), rate))

    model = lk.sweep(build, {"rate": [0.05]}, 3, MEMBERS, OTHERS, workers=0, folder=tmp_path).model
    here, there = (
        privacy.audit(model, MEMBERS, OTHERS, build=build, references=4, workers=count).references
        for count in (None, 2)
    )
    assert (here.recipe["epochs"], here.recipe["batch_size"]) == (3, 32)
    np.testing.assert_array_equal(here.trained_on, there.trained_on)
    np.testing.assert_allclose(here.log_odds, there.log_odds, atol=1e-4)
