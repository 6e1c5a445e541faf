"""A resumed run keeps what its callbacks did, takes what its user changed, and mixes nothing."""

import numpy as np
import pytest
import torch
from torch.optim import lr_scheduler
from torch.utils.data import DataLoader, TensorDataset, random_split

import labkit as lk
from labkit import analysis, nn, train
from labkit.dataset import GeneratorDataset, NumpySlicesDataset

RNG = np.random.default_rng(0)
X, Y = RNG.normal(size=(16, 3)).astype("f"), RNG.integers(0, 2, 16)


class Tempered(nn.Dense):
    def __init__(self):
        super().__init__(3, 2)
        self.temperature = 1.0

    def construct(self, x):
        return super().construct(x) / self.temperature


def build(rate=0.5, optimizer=lambda weights, rate: nn.Momentum(weights, rate, 0.5)):
    lk.set_seed(0)
    net = Tempered()
    return lk.Model(net, nn.CrossEntropyLoss(), optimizer(net.trainable_params(), rate), ["acc"])


def in_groups(weights, rate):
    return nn.SGD([{"params": weights[:1], "lr": rate}, {"params": weights[1:], "lr": 0.1}])


def torchs(weights, rate):
    return torch.optim.SGD([each.astorch() for each in weights], rate, 0.5)


@pytest.mark.parametrize("optimizer", [nn.Adam, in_groups, torchs])
def test_a_rate_that_the_user_has_changed_wins_and_is_recorded(optimizer, tmp_path):
    for epochs, rate in enumerate([0.5, 0.25, 0.25, 0.5], 1):
        (model := build(rate, optimizer)).train(epochs, (X, Y), resume=tmp_path)
    assert model.history.lr.tolist() == [0.5, 0.25, 0.25, 0.5]
    changes = model.history.attrs["changes"]
    assert [(c["step"], c["old"], c["new"]) for c in changes] == [(2, 0.5, 0.25), (4, 0.25, 0.5)]


def test_changes_to_a_live_model_win_too(tmp_path):
    model, halve = build(), train.LearningRateScheduler(lambda rate, step: rate / 2)
    model.train(2, (X, Y), halve, resume=tmp_path)
    model.train(3, (X, Y), halve, resume=tmp_path)
    model.train_network.optimizer.learning_rate = 0.5
    model.predict_network.bias.requires_grad, bias = False, model.predict_network.bias.value()
    model.train(5, (X, Y), halve, resume=tmp_path, batch_size=16)
    assert model.history.lr.tolist() == [0.5, 0.25, 0.125, 0.5, 0.25]
    assert model.history.attrs["settings"]["learning_rate"] == 0.5
    assert (model.predict_network.bias == bias).all()


def test_new_settings_for_a_finished_run_are_refused(tmp_path):
    build().train(2, (X, Y), resume=tmp_path)
    with pytest.raises(ValueError, match=r"has finished .*learning_rate 0\.5 is now 0\.25"):
        (model := build(0.25)).train(2, (X, Y), resume=tmp_path)
    assert model.history.empty


def test_a_checkpoint_with_only_the_summary_of_its_settings(tmp_path, monkeypatch):
    """The first release saved no more."""
    from labkit.train.checkpoints import trees

    def as_released(state, flattened=trees.flattened):
        later = ("hyperparameters", "data_digest")
        return flattened({name: each for name, each in state.items() if name not in later})

    halve = train.LearningRateScheduler(lambda rate, step: rate / 2)
    monkeypatch.setattr(trees, "flattened", as_released)
    for epochs, rate in enumerate([0.5, 0.5, 2.0], 1):
        (model := build(rate)).train(epochs, (X, Y), halve, resume=tmp_path)
    assert model.history.lr.tolist() == [0.5, 0.25, 2.0]


def anneal(run):
    run.original_args().network.temperature *= 2


CALLBACKS = {
    "EarlyStopping": lambda _: train.EarlyStopping(patience=9),
    "ReduceLROnPlateau": lambda _: train.ReduceLROnPlateau(min_delta=9, patience=2, cooldown=1),
    "LearningRateScheduler": lambda _: train.LearningRateScheduler(lambda rate, step: rate * 0.9),
    "History": lambda _: train.History(),
    "LambdaCallback": lambda _: train.LambdaCallback(on_train_epoch_end=anneal),
    "LossMonitor": lambda _: lk.LossMonitor(),
    "TimeMonitor": lambda _: lk.TimeMonitor(),
    "ModelCheckpoint": lambda folder: lk.ModelCheckpoint(directory=folder),
    "SummaryCollector": lk.SummaryCollector,
    "GradientRecorder": lambda _: analysis.GradientRecorder(),
    "GradientInspector": lambda _: lk.widgets.GradientInspector(),
    "LivePlot": lambda _: lk.widgets.LivePlot(),
}


@pytest.mark.parametrize("name", CALLBACKS)
def test_each_callback_resumes_as_an_unbroken_run(name, tmp_path):
    def fitted(epochs, resume):
        model, callback = build(), CALLBACKS[name](tmp_path / "own")
        model.fit(epochs, (X, Y), (X, Y), callbacks=callback, batch_size=8, resume=resume)
        return model.history.drop(columns="seconds")

    fitted(2, tmp_path / "run")
    assert fitted(7, tmp_path / "run").equals(fitted(7, None))


def test_every_public_callback_is_tried():
    public = (getattr(module, name) for module in (train, lk) for name in module.__all__)
    kinds = {
        each.__name__ for each in public if isinstance(each, type) and issubclass(each, lk.Callback)
    }
    assert kinds - {"Callback"} <= CALLBACKS.keys()


SCHEDULERS = {
    "StepLR": lambda optimizer: lr_scheduler.StepLR(optimizer, 2, 0.5),
    "MultiStepLR": lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [1, 4]),
    "LambdaLR": lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: step / 8),
    "OneCycleLR": lambda optimizer: lr_scheduler.OneCycleLR(optimizer, optimizer.defaults["lr"], 8),
    "SequentialLR": lambda optimizer: lr_scheduler.SequentialLR(
        optimizer,
        [lr_scheduler.LinearLR(optimizer, start, total_iters=3) for start in (0.1, 0.5)],
        [4],
    ),
}


@pytest.mark.parametrize("later_rate", [0.5, 0.125])
@pytest.mark.parametrize("name", SCHEDULERS)
def test_a_torch_scheduler_goes_on_unasked(name, later_rate, tmp_path):
    def trained(epochs, rate):
        model = build(rate, torchs)
        scheduler = SCHEDULERS[name](model.train_network.optimizer.optimizer)
        stepping = train.LambdaCallback(on_train_step_end=lambda run: scheduler.step())
        model.train(epochs, (X, Y), stepping, resume=tmp_path)
        return model

    optimizer = torch.optim.SGD([torch.zeros(1)], later_rate, 0.5)
    scheduler, expected = SCHEDULERS[name](optimizer), []
    for _ in range(7):
        expected.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    trained(3, 0.5)
    trained(5, later_rate)
    assert trained(7, later_rate).history.lr.tolist()[3:] == pytest.approx(expected[3:])


SCHEDULERS_AGAIN = SCHEDULERS | {
    "CosineAnnealingLR": lambda optimizer: lr_scheduler.CosineAnnealingLR(optimizer, 7),
    "LinearLR": lambda optimizer: lr_scheduler.LinearLR(optimizer, 0.25),
}
CHANGED_SCHEDULERS = {
    "StepLR": lambda optimizer: lr_scheduler.StepLR(optimizer, 2, 0.9),
    "MultiStepLR": lambda optimizer: lr_scheduler.MultiStepLR(optimizer, [5]),
    "LambdaLR": lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda step: step / 16),
    "LinearLR": lambda optimizer: lr_scheduler.LinearLR(optimizer, 0.5),
}


def rates_of(make):
    optimizer = torch.optim.SGD([torch.zeros(1)], 0.5, 0.5)
    scheduler, rates = make(optimizer), []
    for _ in range(7):
        rates.append(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()
    return rates


def scheduled(model, make, epochs, folder):
    """Run a notebook's training cell. Return the scheduler, which a traceback may keep alive."""
    scheduler = make(model.train_network.optimizer.optimizer)
    stepping = train.LambdaCallback(on_train_step_end=lambda run: scheduler.step())
    model.train(epochs, (X, Y), stepping, resume=folder)
    return scheduler


@pytest.mark.parametrize("name", SCHEDULERS_AGAIN)
def test_a_cell_that_makes_its_scheduler_can_be_run_again(name, tmp_path):
    model, make = build(0.5, torchs), SCHEDULERS_AGAIN[name]
    kept = [scheduled(model, make, epochs, tmp_path) for epochs in (3, 5, 7, 7)]
    assert model.history.lr.tolist() == pytest.approx(rates_of(make))
    assert kept[-1].last_epoch == 7 and not model.history.attrs.get("changes")


@pytest.mark.parametrize("is_live", [False, True])
@pytest.mark.parametrize("name", CHANGED_SCHEDULERS)
def test_a_changed_schedule_wins(name, is_live, tmp_path):
    scheduled(model := build(0.5, torchs), SCHEDULERS_AGAIN[name], 3, tmp_path)
    for epochs in (5, 7):
        model = model if is_live else build(0.5, torchs)
        scheduled(model, CHANGED_SCHEDULERS[name], epochs, tmp_path)
    assert model.history.lr.tolist()[3:] == pytest.approx(rates_of(CHANGED_SCHEDULERS[name])[3:])
    assert {each["step"] for each in model.history.attrs["changes"]} == {4}


def test_without_its_scheduler_a_run_goes_on_at_the_rate_that_it_is_given(tmp_path):
    scheduled(build(0.5, torchs), SCHEDULERS["StepLR"], 3, tmp_path)
    (model := build(0.5, torchs)).train(4, (X, Y), resume=tmp_path)
    assert model.history.lr.tolist() == [0.5, 0.5, 0.25, 0.5]


def set_up(activation=torch.nn.ReLU, weights=(1.0, 1.0), reduction="mean", scale=1, p=None):
    class Net(torch.nn.Sequential):
        def forward(self, x):
            self.rows = len(x)
            return super().forward(x) * scale

    net = Net(torch.nn.Linear(3, 2), activation())
    net.p, net.rows = p, 0
    loss = torch.nn.CrossEntropyLoss(torch.tensor(weights), reduction=reduction)
    return lk.Model(net, loss, torch.optim.SGD(net.parameters(), 0.1)), loss


@pytest.mark.parametrize(
    ("change", "setting"),
    [
        ({"activation": torch.nn.Tanh}, "network.1.class"),
        ({"weights": (1.0, 9.0)}, "loss_fn.loss_fn.weight"),
        ({"reduction": "sum"}, "loss_fn.loss_fn.reduction"),
        ({"scale": 2}, "network.class"),
        ({"p": 0.5}, "network.p"),
    ],
)
def test_changes_that_are_no_plain_numbers(change, setting, tmp_path):
    (model := set_up()[0]).train(1, (X, Y), resume=tmp_path)
    model.predict(X[:3])
    model.train(1, (X, Y), resume=tmp_path)
    with pytest.raises(ValueError, match=f"has finished .*{setting}"):
        set_up(**change)[0].train(1, (X, Y), resume=tmp_path)
    for epochs in (2, 3):
        model, loss = set_up(**change)
        model.train(epochs, (X, Y), resume=tmp_path)
    assert [each["setting"] for each in model.history.attrs["changes"]] == [setting]
    assert tuple(loss.weight.tolist()) == change.get("weights", (1, 1))


def test_a_new_model_around_a_used_optimizer_has_changed_nothing(tmp_path):
    net = Tempered()
    optimizer = nn.Momentum(net.trainable_params(), 0.5, 0.5)
    for epochs in (2, 2, 3):
        model = lk.Model(net, nn.CrossEntropyLoss(), optimizer)
        halve = train.LearningRateScheduler(lambda rate, step: rate / 2)
        model.train(epochs, (X, Y), halve, resume=tmp_path)
    assert model.history.lr.tolist() == [0.5, 0.25, 0.125]


def tensors():
    return TensorDataset(torch.tensor(X), torch.tensor(Y))


def ordered(number):
    return np.random.default_rng(number).permutation(16)[:12]


OTHER_DATA = {
    "arrays": lambda n: (X[ordered(n)], Y[ordered(n)]),
    "one value": lambda n: (X + n * np.eye(16, 3, -7), Y),
    "a split": lambda n: lk.set_seed(n) or NumpySlicesDataset((X, Y)).split([12, 4])[0],
    "a torch split": lambda n: DataLoader(
        random_split(tensors(), [12, 4], torch.Generator().manual_seed(n))[0], 4, shuffle=True
    ),
    "batches": lambda n: [(X[ordered(n)], Y[ordered(n)])],
    "rows of the user's": lambda n: GeneratorDataset(
        [(X[i], Y[i]) for i in ordered(n)], ["x", "y"]
    ),
}


@pytest.mark.parametrize("kind", OTHER_DATA)
def test_other_data_is_refused_and_the_model_left_as_it_was(kind, tmp_path):
    build().train(1, OTHER_DATA[kind](0), resume=tmp_path)
    model = build()
    before = model.predict_network.weight.value()
    with pytest.raises(ValueError, match="the data is not that of"):
        model.train(2, OTHER_DATA[kind](1), resume=tmp_path)
    assert model.history.empty and (model.predict_network.weight == before).all()
    model.train(2, OTHER_DATA[kind](0), resume=tmp_path)
    assert model.history.epoch.max() == 2


def test_another_batch_size_is_no_other_data(tmp_path):
    build().train(1, (X, Y), batch_size=8, resume=tmp_path)
    (model := build()).train(2, (X, Y), batch_size=4, resume=tmp_path)
    assert model.history.epoch.tolist() == [1, 1, 2, 2, 2, 2]


def test_training_that_no_file_holds_is_not_replaced(tmp_path):
    for _ in range(2):  # A notebook is run twice from the top.
        (model := build()).train(1, (X, Y))
        model.train(2, (X, Y), resume=tmp_path)
    model.train(1, (X, Y))
    with pytest.raises(ValueError, match="has trained for 4 steps in another run"):
        model.train(3, (X, Y), resume=tmp_path)
    assert len(model.history) == 4
