import copy
import pickle

import numpy as np
import pandas as pd
import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, TensorDataset

import labkit as lk
from labkit import Model, Tensor, nn
from labkit.dataset import GeneratorDataset, NumpySlicesDataset
from tests.devices import called


def torch_twin(dense):
    module = torch.nn.Linear(3, 2)
    module.load_state_dict(dense.state_dict())
    return module


def loader(arrays):
    return DataLoader(TensorDataset(torch.tensor(arrays[0]), torch.tensor(arrays[1]).long()), 4)


def torch_losses(module, optimizer, arrays, epochs):
    losses = []
    for x, y in list(loader(arrays)) * epochs:
        optimizer.zero_grad()
        (loss := F.cross_entropy(module(x), y)).backward()
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_history_matches_a_torch_loop_and_goes_on_across_calls(model, data, arrays):
    twin = torch_twin(model.predict_network)
    model.fit(2, data, data, valid_frequency=2)
    model.train(1, data)
    history = model.history
    assert list(history) == ["step", "epoch", "loss", "lr", "seconds", "val_loss", "acc"]
    assert history.step.tolist() == list(range(1, 10))
    assert history.epoch.tolist() == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    assert (history.lr == 0.1).all()
    assert (np.diff(history.seconds, prepend=0) > 0).all()
    assert history.dropna().step.tolist() == [6]

    optimizer = torch.optim.SGD(twin.parameters(), 0.1, 0.9)
    expected = torch_losses(twin, optimizer, arrays, 2)
    logits, labels = twin(torch.tensor(arrays[0])), torch.tensor(arrays[1]).long()
    assert history.val_loss[5] == pytest.approx(F.cross_entropy(logits, labels).item(), abs=1e-6)
    assert history.acc[5] == (logits.argmax(1) == labels).sum().item() / 10
    expected += torch_losses(twin, optimizer, arrays, 1)
    np.testing.assert_allclose(history.loss, expected, atol=1e-6)


def test_history_survives_growth_and_pickling(model, arrays):
    assert model.history.empty
    model.train(130, arrays, batch_size=1)
    assert pickle.loads(pickle.dumps(model)).history.equals(model.history)
    assert model.history.epoch.tolist() == np.arange(1, 131).repeat(10).tolist()


def test_history_holds_the_scheduled_rate(data):
    net, rates = nn.Dense(3, 2), [0.5, 0.25, 0.125]
    model = Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), rates))
    model.train(1, data)
    assert model.history.lr.tolist() == rates


@pytest.mark.parametrize(
    "loss", [F.cross_entropy, torch.nn.CrossEntropyLoss(), nn.CrossEntropyLoss()]
)
@pytest.mark.parametrize("optimizer", [torch.optim.SGD, nn.Momentum])
@pytest.mark.parametrize("source", ["DataLoader", "Dataset"])
def test_a_torch_module_with_either_kind_of_part(loss, optimizer, source, arrays, data):
    module = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    twin = copy.deepcopy(module)
    model = Model(module, loss, optimizer(module.parameters(), 0.1, 0.9), {"acc"})
    batches = loader(arrays) if source == "DataLoader" else data
    model.fit(2, batches, batches)
    torch_losses(twin, torch.optim.SGD(twin.parameters(), 0.1, 0.9), arrays, 2)
    torch.testing.assert_close(module.state_dict(), twin.state_dict(), check_device=False)
    assert (model.history.lr == 0.1).all()


def test_arrays_are_batched_shuffled_and_narrowed(model, arrays):
    class Rows(lk.Callback):
        def step_end(self, run_context):
            seen.append(run_context.original_args().train_dataset_element[0][:, 0].tolist())

    seen, x = [], np.arange(30.0).reshape(10, 3)
    model.train(2, (x, arrays[1]), Rows(), batch_size=5)
    assert sorted(seen[0] + seen[1]) == sorted(seen[2] + seen[3]) == x[:, 0].tolist()
    assert seen[0] != seen[2]
    assert model.predict(x).dtype is lk.float32


def test_the_same_seed_gives_the_same_run_however_the_epochs_are_divided(arrays):
    def losses(*epoch_counts):
        lk.set_seed(7)
        net = nn.SequentialCell(nn.Dense(3, 2), nn.Dropout())
        model = Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params()))
        for epochs in epoch_counts:
            model.train(epochs, NumpySlicesDataset(arrays).batch(4))
        return model.history.loss.tolist()

    assert losses(3) == losses(1, 2)


def test_eval_and_predict_turn_training_off(arrays):
    net = nn.SequentialCell(nn.Dropout(0.5)).set_train()
    x = arrays[0]
    model = Model(net, nn.MSELoss(), metrics={"mae", "loss"})
    assert model.eval((x, x)) == {"loss": 0, "mae": 0}
    assert not net.training
    net.set_train()
    np.testing.assert_array_equal(model.predict(x), x)


def test_a_network_that_is_its_own_step_and_an_eval_network(data):
    net = nn.Dense(3, 2)
    with_loss = nn.WithLossCell(net, nn.CrossEntropyLoss())
    step = nn.TrainOneStepCell(with_loss, nn.SGD(net.trainable_params(), 0.5))
    evaluation = nn.WithEvalCell(net, nn.CrossEntropyLoss())
    metrics = {"loss": nn.Loss(), "right": nn.Accuracy()}
    model = Model(step, metrics=metrics, eval_network=evaluation, eval_indexes=[0, 1, 2])
    model.fit(20, data, data, valid_frequency=[20])
    last = model.history.iloc[-1]
    assert (last.lr, last.right) == (0.5, 1)
    batch_losses = [evaluation(*batch)[0].item() for batch in data]
    assert last.val_loss == pytest.approx(np.average(batch_losses, weights=[4, 4, 2]))
    assert model.eval(data)["loss"] == pytest.approx(last.val_loss)


def test_a_generator_object_serves_every_epoch(model, arrays):
    rows = GeneratorDataset(zip(*arrays, strict=True), ["x", "y"])
    model.train(3, rows.batch(5))
    assert len(model.history) == 6


def test_an_endless_dataset_gives_one_pass_an_epoch(model, data):
    model.train(2, data.repeat())
    assert model.history.epoch.tolist() == [1, 1, 1, 2, 2, 2]


def test_repr(model, data):
    model.train(2, data)
    assert repr(model).splitlines() == [
        "Model",
        "  network: Dense, 8 trainable parameters",
        "  loss: CrossEntropyLoss",
        "  optimizer: Momentum, learning rate 0.1",
        "  metrics: acc",
        "  trained: 6 steps, to epoch 2",
    ]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"metrics": "acc"}, TypeError, "a list, such as"),
        ({"metrics": {"acc": nn.Accuracy}}, TypeError, "a Metric object"),
        ({"metrics": ["acc", "acc"]}, ValueError, "have one name"),
        ({"metrics": {"Accuracy"}}, KeyError, "Did you mean 'accuracy'"),
        ({"metrics": {"acc"}, "loss_fn": None}, ValueError, "need a 'loss_fn'"),
        ({"loss_fn": nn.MSELoss}, TypeError, "the class MSELoss itself"),
        ({"loss_fn": nn.SGD([lk.Parameter(1.0)])}, TypeError, "'loss_fn' must be a loss"),
        ({"optimizer": torch.optim.LBFGS([torch.zeros(1)])}, TypeError, "LBFGS"),
        ({"optimizer": "adam"}, TypeError, "'optimizer' must be an optimizer"),
    ],
)
def test_bad_parts(options, error, words):
    with pytest.raises(error, match=words):
        Model(nn.Dense(3, 2), **{"loss_fn": nn.MSELoss()} | options)


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda m, d, a: m.train(0, d), ValueError, "'epoch' must be at least 1"),
        (lambda m, d, a: m.train(d, 1), TypeError, "'epoch' must be an int"),
        (lambda m, d, a: m.train(1, a[0]), TypeError, "'train_dataset' must be a Dataset"),
        (lambda m, d, a: m.train(1, (a[0], a[1][:3])), ValueError, r"\(10, 3\), \(3,\)"),
        (lambda m, d, a: m.train(1, (["cat"] * 10, a[1])), TypeError, "holds text"),
        (lambda m, d, a: m.train(1, [{"a": a[0], "b": a[1]}]), ValueError, "to mark its label"),
        (lambda m, d, a: m.fit(1, d, [lk.LossMonitor()]), TypeError, "'valid_dataset' must be"),
        (lambda m, d, a: m.train(1, d, batch_size=2), ValueError, "makes its own batches"),
        (lambda m, d, a: m.train(1, d, [lk.LossMonitor]), TypeError, "the class LossMonitor"),
        (lambda m, d, a: m.train(1, d.batch(9, True)), ValueError, "has no batches"),
        (lambda m, d, a: m.train(2, iter(d)), ValueError, "for one epoch only"),
        (lambda m, d, a: m.train(1, loader(a).dataset), TypeError, "Wrap it in a DataLoader"),
        (lambda m, d, a: m.fit(1, d, d.repeat()), ValueError, "repeats without end"),
        (lambda m, d, a: m.fit(1, d, d, [lk.LossMonitor()]), TypeError, "'valid_frequency'"),
        (lambda m, d, a: Model(nn.ReLU(), nn.MSELoss()).eval(d), ValueError, "needs metrics"),
    ],
)
def test_bad_calls_fail_before_any_step(call, error, words, model, data, arrays):
    with pytest.raises(error, match=words):
        call(model, data, arrays)
    assert model.history.empty


def test_an_optimizer_of_an_older_network_is_an_error(data):
    stale = nn.SGD(nn.Dense(3, 2).trainable_params())
    with pytest.raises(ValueError, match="holds none of this network's parameters"):
        Model(nn.Dense(3, 2), nn.CrossEntropyLoss(), stale).train(1, data)


@pytest.mark.parametrize(
    ("scores", "labels", "words"),
    [
        (np.eye(2), [0, 2], "from 0 to 1, but got 2"),
        (np.eye(2), [0, 1, 1], r"labels of shape \(3,\)"),
        (np.ones((2, 1)), [0, 2], "from 0 to 1, but got 2"),
    ],
)
def test_accuracy_refuses_what_it_would_miscount(scores, labels, words):
    with pytest.raises(ValueError, match=words):
        nn.Accuracy()(Tensor(scores), Tensor(labels))


def test_accuracy_of_one_hot_and_multilabel_rows():
    assert nn.Accuracy()([[0.1, 0.9], [0.2, 0.8]], [[0, 1], [1, 0]]) == 0.5
    assert nn.Accuracy("multilabel")([[1, 1], [0, 1]], [[1, 1], [1, 1]]) == 0.5


@pytest.mark.parametrize(
    "form",
    [
        lambda x, y: (x.tolist(), y.tolist()),
        lambda x, y: [{"label": y, "features": x}],
        lambda x, y: (pd.DataFrame(x).astype({2: bool}), pd.Series(y)),
    ],
)
def test_other_forms_of_data(form, arrays):
    x, y = arrays
    x[:, 2] = x[:, 2] > 0
    net = nn.Dense(3, 2)
    expected = F.cross_entropy(called(net, torch.tensor(x)), torch.tensor(y).long()).item()
    model = Model(net, F.cross_entropy, nn.SGD(net.trainable_params()))
    model.train(1, form(x, y))
    assert model.history.loss.tolist() == pytest.approx([expected])


@pytest.mark.cpu
def test_a_torch_optimizer_with_sparse_gradients_and_a_late_group():
    module = torch.nn.Sequential(torch.nn.Embedding(2, 1, sparse=True))
    optimizer = torch.optim.SparseAdam([torch.zeros(1, requires_grad=True)], lr=0.5)
    model = Model(module, torch.nn.L1Loss(), optimizer)
    optimizer.add_param_group({"params": list(module.parameters())})
    before = module[0].weight.detach().clone()
    model.train(1, (np.array([0]), np.array([[100.0]])))
    torch.testing.assert_close(module[0].weight - before, torch.tensor([[0.5], [0]]))


def test_runs_that_would_do_less_than_asked_say_so(model, data):
    with pytest.raises(ValueError, match="changed no weight"):
        Model(nn.WithLossCell(nn.Dense(3, 2), nn.CrossEntropyLoss())).train(1, data)
    with pytest.warns(UserWarning, match="picks no epoch"):
        model.fit(2, data, data, valid_frequency=[5])
    with pytest.raises(TypeError, match="Did you mean 'on_train_epoch_end'"):
        model.train(1, data, type("KerasHabit", (lk.Callback,), {"on_epoch_end": print})())
    with pytest.raises(ValueError, match="will change no weight"):
        Model(nn.Dense(3, 2), nn.CrossEntropyLoss()).train(1, data)


def test_nan_scores_are_never_right():
    assert (
        nn.Accuracy()([[np.nan, np.nan]], [0])
        == nn.Top5CategoricalAccuracy()([[np.nan, 0]], [0])
        == 0
    )


def test_confusion_matrix_of_probabilities_and_of_a_bad_class():
    matrix = nn.ConfusionMatrix(2, threshold=0.3)
    assert matrix([0.1, 0.4, 0.9], [0, 0, 1]).tolist() == [[1, 1], [0, 1]]
    with pytest.raises(ValueError, match="from 0 to 1, but got 2"):
        matrix([0, 1], [0, 2])
    assert matrix([[0.1], [0.4]], [0, 1]).tolist() == [[1, 0], [0, 1]]
    assert nn.ConfusionMatrix(3)([2.0], [2])[2, 2] == 1
    with pytest.raises(ValueError, match="or 3 scores"):
        nn.ConfusionMatrix(3)([[0.1, 0.9]], [1])


def test_the_names_of_ranked_accuracies():
    scores, labels = np.tile(np.arange(6.0), (3, 1)), np.array([5, 1, 0])
    model = Model(
        nn.Identity(), nn.CrossEntropyLoss(), metrics={"top_1_accuracy", "top_5_accuracy"}
    )
    assert model.eval((scores, labels)) == {"top_1_accuracy": 1 / 3, "top_5_accuracy": 2 / 3}
    with pytest.raises(TypeError, match="'topk' needs its k"):
        nn.get_metrics({"topk"})


def test_a_served_loss_without_an_optimizer_is_only_measured(as_mindspore):
    net = nn.Dense(1, 1, weight_init="ones", bias_init="zeros")
    model = Model(net, nn.MSELoss())
    rows = np.ones((4, 1), np.float32), np.full((4, 1), 3, np.float32)
    with pytest.warns(UserWarning, match="will change no weight") as caught:
        model.train(2, rows, batch_size=4)
    assert (len(caught), list(model.history["loss"]), net.weight.item()) == (1, [4, 4], 1)
