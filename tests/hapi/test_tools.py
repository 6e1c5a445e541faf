"""labkit's widgets, callbacks and analyses, given a Paddle-style model."""

import numpy as np
import pytest
import torch

import labkit
from labkit import analysis, hapi, nn, privacy, widgets
from labkit.dataset import NumpySlicesDataset
from labkit.runs import displays
from labkit.runtime.settings import settings
from labkit.train import EarlyStopping
from tests.hapi.helpers import Rows, X, Y, network, prepared, weights


def test_the_live_plot_draws_the_loss_the_metrics_and_the_rate():
    model, plot = prepared(), widgets.LivePlot()
    model.fit(Rows(), Rows(), 16, epochs=3, verbose=0, callbacks=plot)
    loss_axes, metric_axes, rate_axes = plot.figure().axes
    drawn = [line.get_ydata() for line in loss_axes.lines]
    assert any(len(y) == 3 and np.allclose(y, model.history.val_loss.dropna()) for y in drawn)
    assert np.allclose(metric_axes.lines[0].get_ydata(), model.history.acc.dropna())
    assert np.allclose(rate_axes.lines[0].get_ydata(), 0.05)


@pytest.mark.parametrize(("verbose", "count"), [(0, 0), (1, 1), (2, 1)])
def test_a_notebook_gets_the_plot_unasked(verbose, count, monkeypatch):
    runs = []
    for module in (displays, hapi.model):
        monkeypatch.setattr(module, "in_notebook", lambda: True)
    stand_in = labkit.runs.View()
    stand_in.close = runs.append
    monkeypatch.setattr(displays, "new_plot", lambda: stand_in)
    prepared().fit(Rows(), batch_size=48, verbose=verbose)
    assert len(runs) == count


@pytest.mark.cpu
@pytest.mark.parametrize("kind", [analysis.GradientRecorder, widgets.GradientInspector])
def test_the_inspector_measures_summed_gradients_and_names_faults(kind):
    net = network()
    for at in (0, 24):
        x, y = torch.tensor(X[at : at + 24]), torch.tensor(Y[at : at + 24, 0])
        torch.nn.functional.cross_entropy(net(x), y).backward()
    expected = torch.cat([each.grad.ravel() for each in net[2].parameters()]).norm().item()
    options = {"batch_size": 24, "shuffle": False, "verbose": 0, "callbacks": (recorder := kind())}
    prepared(net, amp_configs="O1").fit(Rows(), accumulate_grad_batches=2, **options)
    assert recorder.frame.set_index("layer").grad_norm["2"] == pytest.approx(expected, rel=1e-2)
    dead = nn.SequentialCell(nn.Dense(5, 8, bias_init=-9), nn.ReLU(), nn.Dense(8, 3))
    prepared(dead).fit(Rows(), epochs=3, **options)
    assert [(finding.kind, finding.layer) for finding in recorder.findings] == [("dead_units", "0")]


def test_a_schedule_can_be_previewed():
    model, rates = prepared(rate=nn.WarmUpLR(0.5, 2)), [0.0, 0.25, 0.5, 0.5]
    assert analysis.learning_rates(model, 4).lr.tolist() == rates
    assert widgets.SchedulePreview(model, steps=4).frame.iloc[:, -1].tolist() == rates
    model.fit(Rows(), batch_size=12, verbose=0)
    assert model.history.lr.tolist() == rates


@pytest.mark.parametrize(
    "data", [Rows(), (X, Y), list(zip(X, Y, strict=True)), NumpySlicesDataset((X, Y))]
)
def test_find_lr_suggests_a_rate_and_changes_nothing(data):
    model = prepared()
    search = analysis.find_lr(model, data, steps=40, batch_size=48)
    assert search.frame.loss[0] == pytest.approx(model.eval_batch([X], [Y])[0][0])
    assert 0.005 < search.suggestion < 1
    untouched = prepared()
    for each in (model, untouched):
        each.train_batch([X], [Y])
    np.testing.assert_array_equal(weights(model), weights(untouched))


def test_find_lr_will_not_use_up_accumulated_gradients():
    (model := prepared()).train_batch([X], [Y], update=False)
    with pytest.raises(ValueError, match="wait for an update"):
        analysis.find_lr(model, Rows())


def test_runs_can_be_compared_and_a_history_outlasts_prepare():
    models = {"slow": prepared(rate=0.001), "fast": prepared(rate=0.05)}
    for model in models.values():
        model.fit(Rows(), Rows(), 16, epochs=3, verbose=0)
    table = widgets.RunComparison(models).table
    assert table["final loss"].idxmin() == "fast"
    assert table["learning_rate"].tolist() == [0.001, 0.05]
    model.prepare(hapi.SGD(0.5, model.parameters()), hapi.CrossEntropyLoss())
    model.fit(Rows(), batch_size=48, verbose=0)
    assert model.history.epoch.tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3, 4]


def test_labkits_callbacks_stop_and_save(tmp_path):
    model = prepared(rate=0.0)
    callbacks = [EarlyStopping("acc", patience=1), labkit.ModelCheckpoint(directory=str(tmp_path))]
    model.fit(Rows(), Rows(), 48, epochs=9, verbose=0, callbacks=callbacks)
    assert len(model.history) == 2
    assert list(tmp_path.glob("*.ckpt"))


def test_watch_follows_a_loop_of_train_batch():
    model = hapi.Model(network())
    model.prepare(optimizer := hapi.SGD(0.5, model.parameters()), hapi.CrossEntropyLoss())
    losses = []
    with labkit.watch(model.network, optimizer) as run:
        for _ in range(3):
            losses += model.train_batch([X], [Y])
            run.log(losses[-1])
    assert run.history.loss.tolist() == losses


def test_the_audit_finds_memorised_rows():
    x, y = np.random.randn(300, 30), np.random.randint(2, size=(300, 1))
    members, others, built = Rows(x[:150], y[:150]), Rows(x[150:], y[150:]), []

    def build():
        net = nn.SequentialCell(nn.Dense(30, 64, activation="relu"), nn.Dense(64, 2))
        built.append(prepared(net, rate=0.02))
        return built[-1]

    def train(batches):
        (model := build()).fit(batches, epochs=10, verbose=0)
        return model

    (model := build()).fit(members, batch_size=50, epochs=10, verbose=0)
    for how in ({"build": build}, {"train": train}):
        report = privacy.audit(model, members, others, references=2, progress=False, **how)
        assert report.summary.loc["combined", "auc_low"] > 0.6
        assert built[-1].history.epoch.max() == 10
    sets = [
        NumpySlicesDataset((rows.columns[0], rows.columns[1][:, 0])) for rows in (members, others)
    ]
    (attack := privacy.MembershipInference(model, 1)).train(*sets, [{"method": "lr", "params": {}}])
    settings.is_served = True  # As in MindArmour's example, on the rows that it was fitted on.
    with pytest.warns(UserWarning, match="same rows"):
        assert attack.eval(*sets, ["accuracy"])[0]["accuracy"] > 0.6


def test_the_audits_references_accumulate_as_the_model_did():
    x, y, built = np.random.randn(400, 5), np.random.randint(3, size=(400, 1)), []
    members, others = (x[:200], y[:200]), (x[200:], y[200:])

    def build():
        built.append(prepared())
        return built[-1]

    (model := prepared()).fit(members, batch_size=20, accumulate_grad_batches=2, verbose=0)
    privacy.audit(model, members, others, build=build, references=2, progress=False)
    assert len(built[-1].history) == 200 // (20 * 2)
