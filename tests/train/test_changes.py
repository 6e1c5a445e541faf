"""What a user changes between two calls takes effect, or is refused."""

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import nn
from labkit.train import EarlyStopping, LambdaCallback

RNG = np.random.default_rng(0)
DATA = RNG.normal(size=(16, 3)).astype("f"), RNG.normal(size=(16, 1)).astype("f")


class Decaying(nn.Optimizer):
    def __init__(self, weights):
        super().__init__(0.1, weights, weight_decay=0.1)

    def construct(self, gradients):
        for weight, gradient in zip(self.parameters, self.decay_weight(gradients), strict=True):
            weight.set_data(weight - self.get_lr() * gradient)


def layers(kind=nn.Dense):
    joined = nn.SequentialCell if kind is nn.Dense else torch.nn.Sequential
    return joined(kind(3, 3), kind(3, 1))


def model_of(net, optimizer=None):
    weights = [each for each in net.parameters() if each.requires_grad]
    return lk.Model(net, nn.MSELoss(), optimizer or torch.optim.SGD(weights, 0.1))


@pytest.mark.parametrize(
    "make",
    [
        lambda weights: nn.Momentum(weights, 0.1, 0.9, weight_decay=0.1),
        lambda weights: nn.LARS(nn.Momentum(weights, 0.1, 0.9)),
        *(nn.Adam, nn.AdaFactor, nn.FTRL, nn.LazyAdam, Decaying),
        lambda weights: nn.Lamb(weights, 0.1),
    ],
)
def test_a_weight_that_is_frozen_stays_and_can_train_again(make):
    net = layers()
    model = model_of(net, make(net.trainable_params()))
    for is_trained in (True, False, True):
        net[0].weight.requires_grad, before = is_trained, net[0].weight.value()
        model.train(2, DATA)
        assert (net[0].weight != before).any() == is_trained


@pytest.mark.parametrize("kind", [nn.Dense, torch.nn.Linear])
def test_a_head_that_is_replaced_is_refused(kind):
    net = layers(kind)
    optimizer = torch.optim.SGD(net.parameters(), 0.1)
    (model := model_of(net, optimizer)).train(1, DATA)
    net[1] = kind(3, 1)
    for each in (model, model_of(net, optimizer)):
        with pytest.raises(ValueError, match=r"1\.weight.*never train"):
            each.train(1, DATA)
    model_of(net).train(1, DATA)


@pytest.mark.parametrize("kind", [nn.Dense, torch.nn.Linear])
def test_a_layer_that_is_unfrozen_is_refused(kind):
    def thaw(run=None):
        net[0].weight.requires_grad = True

    net = layers(kind)
    net[0].weight.requires_grad = False
    optimizer = torch.optim.SGD([each for each in net.parameters() if each.requires_grad], 0.1)
    model = model_of(net, optimizer)
    with pytest.raises(ValueError, match=r"0\.weight.*never train"):
        model.train(2, DATA, LambdaCallback(on_train_epoch_end=thaw))
    for each in (model, model_of(net, optimizer)):
        with pytest.raises(ValueError, match=r"0\.weight.*never train"):
            each.train(1, DATA)
    optimizer.add_param_group({"params": [next(net.parameters())]})
    model.train(1, DATA)
    assert len(model.history) == 2


def test_a_layer_that_is_added_is_refused_by_a_new_model_too():
    net = layers()
    model_of(net, optimizer := nn.SGD(net.trainable_params())).train(1, DATA)
    net.append(nn.Dense(1, 1))
    with pytest.raises(ValueError, match="never train"):
        model_of(net, optimizer).train(1, DATA)


def test_unfreezing_everything_does_not_stumble_over_moving_statistics():
    model = model_of(net := nn.SequentialCell(nn.BatchNorm1d(3), nn.Dense(3, 1)))
    for each in net.get_parameters():
        each.requires_grad = True
    model.train(1, DATA)
    assert net[0].moving_mean.asnumpy() == pytest.approx(0.1 * DATA[0].mean(0), abs=1e-6)


def test_freezing_a_cell_by_its_attribute_is_refused():
    with pytest.raises(ValueError, match=r"freezes no weight.*requires_grad_\(False\)"):
        layers()[0].requires_grad = False


def test_class_weights_can_be_assigned():
    (loss := nn.CrossEntropyLoss()).weight = lk.Tensor([1.0, 0.0])
    assert loss(lk.Tensor([[0.0, 0], [9, 0]]), lk.Tensor([0, 1])).item() == pytest.approx(np.log(2))


def test_an_optimizer_may_leave_layers_out_on_purpose():
    net = layers()
    before = net[0].weight.value()
    model_of(net, nn.SGD(net[1].trainable_params())).train(2, DATA)
    assert (net[0].weight == before).all()


def test_a_models_parts_cannot_be_swapped():
    with pytest.raises(AttributeError, match="Build a new Model"):
        model_of(layers()).optimizer = None


def test_a_list_of_rates_that_is_too_short_is_refused_before_the_first_step():
    net = layers()
    model = model_of(net, nn.SGD(net.trainable_params(), [0.1] * 6))
    model.train(1, DATA, batch_size=4)
    with pytest.raises(ValueError, match="2 entries left, but this run needs 4"):
        model.train(1, DATA, batch_size=4)
    assert len(model.history) == 4


@pytest.mark.parametrize("rates", [4, 6])
def test_a_run_of_unknown_length_stops_where_its_rates_end(rates):
    class Batches:
        def __iter__(self):
            return iter([DATA] * 4)

    net = layers()
    model = model_of(net, nn.SGD(net.trainable_params(), [0.125] * rates))
    with pytest.warns(UserWarning, match=f"stopped after {rates} steps"):
        model.train(3, Batches())
    assert model.history.lr.tolist() == [0.125] * rates


def overshooting():
    """The weight goes 0.5, 0.75, 0.875, 0.9375 toward 1, while validation wants 0.75."""
    net = nn.Dense(1, 1, "zeros", has_bias=False)
    return net, lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.25))


@pytest.mark.parametrize("has_a_saver", [False, True])
def test_the_best_weights_are_restored_when_the_epochs_run_out(has_a_saver, tmp_path):
    one = np.ones((1, 1))
    for epochs in (3, 3, 4):
        net, model = overshooting()
        callbacks = [EarlyStopping(patience=9, restore_best_weights=True)]
        callbacks += [lk.ModelCheckpoint("run", tmp_path, lk.CheckpointConfig(99))] * has_a_saver
        model.fit(epochs, (one, one), (one, 0.75 * one), callbacks=callbacks, resume=tmp_path)
        assert net.weight.item() == 0.75
    assert model.history.loss.tolist() == [1, 1 / 4, 1 / 16, 1 / 64]
