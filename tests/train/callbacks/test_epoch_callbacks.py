import math

import pytest

from labkit import Callback, Model, nn
from labkit.train import EarlyStopping, History


class Scripted(nn.Metric):
    def __init__(self, figures):
        self.figures = iter(figures)

    def clear(self):
        pass

    def update(self, *inputs):
        pass

    def eval(self):
        return next(self.figures)


def scripted_model(name, figures):
    net = nn.Dense(3, 2)
    optimizer = nn.SGD(net.trainable_params())
    return Model(net, nn.CrossEntropyLoss(), optimizer, {name: Scripted(figures)})


@pytest.mark.parametrize(
    ("name", "figures", "options", "last_epoch"),
    [
        ("MAE_val", [3, 2, 2.5, 1], {}, 3),
        ("acc", [1, 2, 3, 4], {}, 4),
        ("acc", [1, 2, 3, 4], {"mode": "min"}, 2),
        ("mse", [3, 4, 2, 2, 2, 1], {"patience": 2}, 5),
        ("mse", [3, 2.9, 2.8, 1], {"patience": 2, "min_delta": 0.5}, 3),
        ("mse", [3, 2, 1, 0], {"patience": 2, "baseline": 1.5}, 2),
        ("acc", [1, math.nan, 3], {}, 2),
    ],
)
def test_early_stopping(data, name, figures, options, last_epoch):
    model, history = scripted_model(name, figures), History()
    model.fit(len(figures), data, data, callbacks=[EarlyStopping(name, **options), history])
    assert history.epoch == {"epoch": list(range(1, last_epoch + 1))}
    assert history.history == {
        "net_output": model.history.loss[2::3].tolist(),
        name: figures[:last_epoch],
    }


def test_the_best_weights_come_back_and_unvalidated_epochs_do_not_count(data):
    class Snapshots(Callback):
        def epoch_end(self, run_context):
            weights.append(model.predict_network.weight.tolist())

    model, weights = scripted_model("acc", [1, 2, 0]), []
    stopping = EarlyStopping("acc", restore_best_weights=True)
    model.fit(9, data, data, 2, [Snapshots(), stopping])
    assert stopping.stopped_epoch == 6
    assert model.predict_network.weight.tolist() == weights[3] != weights[5]


def test_the_default_watches_the_validation_loss(model, data, arrays):
    model.fit(9, data, (arrays[0], 1 - arrays[1]), callbacks=EarlyStopping())
    losses = model.history.val_loss.dropna().tolist()
    assert len(losses) == 2
    assert losses[1] > losses[0]


def test_a_figure_that_will_never_come_is_an_error(model, data):
    with pytest.raises(ValueError, match="the run has no validation"):
        model.train(1, data, EarlyStopping())
    with pytest.raises(ValueError, match="Did you mean 'eval_loss'"):
        model.fit(1, data, data, callbacks=EarlyStopping("evalloss"))


def test_an_unclear_figure_is_an_error(data):
    with pytest.raises(ValueError, match="Pass mode='min' or mode='max'"):
        EarlyStopping("l1")
    with pytest.raises(ValueError, match="a metric has that name too"):
        scripted_model("loss", [1]).fit(1, data, data, callbacks=EarlyStopping("loss"))
