"""Regression on DataFrames, as people first write it."""

import traceback

import numpy as np
import pandas as pd
import pytest
import torch

import labkit as lk
from labkit import analysis, nn
from labkit.train import EarlyStopping, tracebacks

X = pd.DataFrame(np.random.default_rng(0).normal(size=(64, 2)), columns=["age", "bmi"])
Y = 3 * X.age - X.bmi


def regression(loss=None):
    net = nn.Dense(2, 1)
    return lk.Model(net, loss or nn.MSELoss(), nn.SGD(net.trainable_params(), 0.2), {"mse"})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("loss", [nn.MSELoss(), torch.nn.MSELoss(), torch.nn.functional.mse_loss])
def test_a_vector_of_labels_is_lined_up_with_one_output(loss):
    model = regression(loss)
    assert analysis.find_lr(model, (X, Y)).suggestion is not None
    model.fit(20, (X, Y), (X, Y))
    np.testing.assert_allclose(model.predict_network.weight, [[3, -1]], atol=1e-3)
    first = model.history.dropna().iloc[0]
    assert first.val_loss == pytest.approx(first.mse, rel=1e-4)


def test_a_loss_of_the_users_gets_the_labels_as_they_are():
    shapes = set()
    regression(lambda output, label: shapes.add(label.shape) or output.mean()).train(1, (X, Y))
    assert shapes == {(32,)}


def test_a_mindspore_program_keeps_its_broadcast():
    lk.compat.install()
    try:
        net = nn.Dense(1, 1, "ones", "zeros")
        with pytest.warns(UserWarning, match="every prediction with every label"):
            loss = nn.WithLossCell(net, nn.MSELoss())(lk.Tensor([[0.0], [2]]), lk.Tensor([0.0, 2]))
    finally:
        lk.compat.uninstall()
    assert loss.item() == (0 + 4 + 4 + 0) / 4


def test_other_columns_than_in_training_are_refused():
    model, swapped = regression(), X[["bmi", "age"]]
    with pytest.raises(ValueError, match=r"'valid_dataset'.* in the order \['age', 'bmi'\]"):
        model.fit(1, (X, Y), (swapped, Y))
    for call in (model.predict, lambda x: model.eval((x, Y)), lambda x: model.train(1, (x, Y))):
        with pytest.raises(ValueError, match="in the order"):
            call(swapped)
        with pytest.raises(ValueError, match=r"only one of the two has \['mass', 'bmi'\]"):
            call(X.rename(columns={"bmi": "mass"}))
    assert model.predict(swapped.to_numpy()).shape == (64, 1)


def test_early_stopping_takes_the_historys_name_for_the_validation_loss():
    model = regression()
    model.fit(9, (X, Y), (X, Y), callbacks=EarlyStopping("val_loss", min_delta=1e6, patience=2))
    assert model.history.epoch.max() == 3


def test_slips_get_their_cure():
    model = regression()
    rows = lk.dataset.NumpySlicesDataset(X.assign(y=Y).astype("float32")).batch(8)
    with pytest.raises(TypeError, match=r"one tuple, \(x, y\)"):
        model.train(1, X, Y)
    with pytest.raises(TypeError, match="A batch has 3 columns"):
        model.train(1, rows)
    for one, other in ((model.predict(X), Y), (Y, model.predict(X))):
        with pytest.raises(TypeError, match="a Tensor and a pandas Series"):
            one - other


def test_a_notebooks_traceback_skips_the_plumbing(monkeypatch):
    class Broken(nn.Dense):
        def construct(self, x):
            return super().construct(x[:, :1])

    def names():
        net = Broken(2, 1)
        with pytest.raises(ValueError, match="last axis") as caught:
            lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params())).train(1, (X, Y))
        return [frame.name for frame in traceback.extract_tb(caught.tb)]

    whole = names()
    monkeypatch.setattr(tracebacks, "in_notebook", lambda: True)
    assert names() == ["names", "train", "fit", "construct", whole[-1]]
    monkeypatch.setenv("LABKIT_FULL_TRACEBACK", "1")
    assert names() == whole
