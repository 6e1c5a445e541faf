import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import labkit as lk
from labkit import Model, Parameter, Tensor, amp, nn, ops


def scales_by_the_formula(start, factor, window, overflows):
    scale, calm = start, 0
    for overflow in overflows:
        calm = 0 if overflow else calm + 1
        if overflow:
            scale = max(scale / factor, 1)
        elif calm == window:
            scale, calm = scale * factor, 0
        yield scale


def line():
    """f(x) = w·x, with w = 1: its gradient is x."""
    return nn.Dense(1, 1, "ones", has_bias=False)


@given(st.lists(st.booleans(), max_size=20), st.sampled_from([2, 4]), st.integers(1, 4))
def test_cell_manager_and_scaler_follow_the_formula(overflows, factor, window):
    manager = amp.DynamicLossScaleManager(8, factor, window)
    cell, scale = manager.get_update_cell(), Parameter(8.0)
    scaler = amp.DynamicLossScaler(8, factor, window)
    for overflow, expected in zip(
        overflows, scales_by_the_formula(8, factor, window, overflows), strict=True
    ):
        manager.update_loss_scale(overflow)
        scaler.adjust(Tensor(not overflow))
        assert cell(scale, Tensor(overflow)).item() is overflow
        assert scale.item() == manager.get_loss_scale() == scaler.scale_value.item() == expected


def test_the_scale_never_grows_to_infinity():
    scale = Parameter(2.0**127)
    nn.DynamicLossScaleUpdateCell(1, 2, 1)(scale, Tensor(False))
    assert scale.item() == 2.0**127


def test_float16_really_overflows_where_numpys_does():
    net = line()
    step = amp.build_train_network(net, nn.SGD([net.weight], 0.125), level="O2")
    scale, weight = 2.0**24, 1.0
    for _ in range(14):
        with np.errstate(over="ignore"):
            expected = bool(np.isinf(np.float16(scale) * np.float16(3)))
        loss, overflow, new_scale = step(Tensor([[3.0]]))
        assert (loss.item(), overflow.item()) == (3 * weight, expected)
        scale, weight = (scale / 2, weight) if expected else (scale, weight - 3 * 0.125)
        assert (new_scale.item(), net.weight.item()) == (scale, weight)
    assert (scale, step.optimizer.global_step.item()) == (2**14, 4)


def test_a_scale_saves_a_gradient_that_would_underflow():
    def moved(manager):
        net = line()
        loss_fn, optimizer = (
            (lambda output, label: output * 2.0**-30),
            nn.SGD([net.weight], 2.0**28),
        )
        step = amp.build_train_network(net, optimizer, loss_fn, "O2", loss_scale_manager=manager)
        step(Tensor([[1.0]]), Tensor(0))
        return 1 - net.weight.item()

    assert (moved(None), moved(amp.FixedLossScaleManager(2**20))) == (0, 0.25)


class Plain(nn.Optimizer):
    def construct(self, gradients):
        for weight, gradient in zip(self.parameters, gradients, strict=True):
            ops.assign_sub(weight, self.get_lr() * gradient)


@pytest.mark.parametrize(
    "build",
    [
        lambda w: nn.Momentum([w], 0.5, 0.9),
        lambda w: Plain(0.5, [w]),
        lambda w: nn.LARS(Plain(0.5, [w]), lars_filter=lambda p: False),
        lambda w: torch.optim.SGD([w.astorch()], 0.5),
    ],
)
@pytest.mark.parametrize("bad", [np.inf, -np.inf, np.nan])
def test_every_kind_of_optimizer_skips(build, bad):
    net = line()
    step = nn.TrainOneStepWithLossScaleCell(net, build(net.weight), Tensor([4.0]))
    assert (step(Tensor([[bad]]))[1].item(), net.weight.item()) == (True, 1)
    step.set_sense_scale(Tensor(8.0))
    _, overflow, scale = step(Tensor([[1.0]]))
    assert (overflow.item(), scale.tolist(), net.weight.item()) == (False, [8], 0.5)


@pytest.mark.cpu
def test_shared_sparse_and_missing_gradients_are_unscaled_once():
    class Sums(nn.Cell):
        def __init__(self):
            super().__init__()
            self.a, self.b, self.unused = (Parameter([0.0, 0.0]) for _ in range(3))
            self.table = torch.nn.Embedding(2, 1, sparse=True, _weight=torch.zeros(2, 1))

        def construct(self, ids):
            return (self.a + self.b).sum() + self.table(ids).sum()

    net = Sums()
    nn.TrainOneStepWithLossScaleCell(net, nn.SGD(net.trainable_params(), 1.0), Tensor(4.0))(
        Tensor([1, 1])
    )
    assert [p.ravel().tolist() for p in net.get_parameters()] == [
        [-1, -1],
        [-1, -1],
        [0, 0],
        [0, -2],
    ]


def test_without_dropping_the_optimizer_unscales():
    net, manager = line(), amp.FixedLossScaleManager(64, drop_overflow_update=False)
    optimizer = nn.Momentum([net.weight], 0.5, 0.9, loss_scale=64)
    step = amp.build_train_network(net, optimizer, loss_scale_manager=manager)
    assert (step(Tensor([[1.0]])).item(), net.weight.item()) == (1, 0.5)


@pytest.mark.parametrize(
    ("drops", "divisor", "words"), [(False, 1, "stay multiplied"), (True, 64, "divides them again")]
)
def test_a_scale_that_would_not_cancel_is_refused(drops, divisor, words):
    net, manager = line(), amp.FixedLossScaleManager(64, drops)
    with pytest.raises(ValueError, match=words):
        Model(net, None, nn.SGD([net.weight], loss_scale=divisor), loss_scale_manager=manager)


def test_a_hand_built_step_must_leave_in_what_its_optimizer_divides_by():
    net = line()
    optimizer = nn.SGD([net.weight], 0.5, loss_scale=64)
    with pytest.raises(ValueError, match="divides them again"):
        nn.TrainOneStepWithLossScaleCell(net, optimizer, Tensor(64.0))
    with pytest.raises(ValueError, match="multiplies them by 1"):
        nn.TrainOneStepCell(net, optimizer)
    nn.TrainOneStepCell(net, optimizer, sens=64)(Tensor([[1.0]]))
    assert net.weight.item() == 0.5


def test_the_names_of_the_state():
    net = line()
    step = amp.build_train_network(net, nn.SGD([net.weight]), level="O2")
    assert {"scale_sense", "current_iterator_step", "last_overflow_iterator_step"} < set(
        step.parameters_dict()
    )
    assert [p.name for p in step.trainable_params()] == ["weight"]


@pytest.mark.parametrize("mode", [lk.GRAPH_MODE, lk.PYNATIVE_MODE])
def test_a_subclass_with_its_own_construct_equals_the_built_in_step(mode, arrays):
    class Own(nn.TrainOneStepWithLossScaleCell):
        def __init__(self, *parts):
            super().__init__(*parts)
            self.calls = Parameter(Tensor(0), "calls", False)

        def construct(self, *inputs):
            loss = self.network(*inputs)
            self.calls += 1  # An assignment between the passes must not cause a second forward one.
            status, scale = self.start_overflow_check(loss, self.scale_sense)
            scaled = self.grad(self.network, self.weights)(*inputs, scale)
            gradients = self.hyper_map(lambda g: g / scale, self.grad_reducer(scaled))
            overflow = self.get_overflow_status(status, gradients)
            if not self.process_loss_scale(overflow):
                self.optimizer(gradients)
            return loss, overflow, scale

    def train(kind):
        lk.set_seed(0)
        net = nn.SequentialCell(nn.Dense(3, 2), nn.BatchNorm1d(2), nn.Dropout(0.9))
        with_loss = nn.WithLossCell(amp.auto_mixed_precision(net, "O2"), nn.CrossEntropyLoss())
        update = nn.DynamicLossScaleUpdateCell(2**19, 2, 3)
        model = Model(kind(with_loss, nn.Adam(net.trainable_params()), update))
        model.train(12, arrays)
        return model.history[["loss", "loss_scale", "overflow"]], [
            p.tolist() for p in net.get_parameters()
        ]

    lk.set_context(mode=mode)
    (history, weights), (expected_history, expected) = (
        train(Own),
        train(nn.TrainOneStepWithLossScaleCell),
    )
    assert history.equals(expected_history)
    assert set(history.overflow) == {True, False}
    assert weights == expected


def test_a_step_written_with_a_scaler():
    net, scaler = line().to_float(lk.float16), amp.DynamicLossScaler(2**16, 2, 100)
    optimizer = nn.SGD([net.weight], 0.5)
    gradient_of = lk.grad(lambda x: scaler.scale(net(x).float()), None, optimizer.parameters)
    for expected in (1, 0.5):
        gradients = scaler.unscale(gradient_of(Tensor([[1.0]])))
        is_finite = amp.all_finite(gradients)
        optimizer(gradients, ~is_finite)
        scaler.adjust(is_finite)
        assert net.weight.item() == expected


def fit(manager, steps, x=1.0, rate=0.001):
    net = line()
    model = Model(net, None, nn.SGD([net.weight], rate), amp_level="O2", loss_scale_manager=manager)
    model.train(1, (np.full((steps, 1), x),), batch_size=1)
    return model


def test_the_history_and_the_manager_follow_the_step():
    manager = amp.DynamicLossScaleManager(2**17, 2, 2)
    history = fit(manager, 6).history
    assert history.loss_scale.tolist() == [2**17, 2**16, 2**15, 2**15, 2**16, 2**15]
    assert history.overflow.tolist() == [True, True, False, False, True, False]
    assert manager.get_loss_scale() == 2**15


def test_a_users_manager_hears_of_each_step():
    class Listening(amp.FixedLossScaleManager):
        def update_loss_scale(self, overflow):
            heard.append(overflow)

    heard = []
    fit(Listening(), 2)
    assert heard == [False, False]


def test_skipped_steps_use_up_no_rate():
    model = fit(amp.DynamicLossScaleManager(2**17), 4, rate=[0.5, 0.25, 9.0, 9.0])
    assert model.predict(np.ones((1, 1))).item() == 0.25


@pytest.mark.cpu
def test_runs_that_only_overflow_say_so():
    with pytest.warns(UserWarning, match="All 3 steps overflowed"):
        fit(amp.DynamicLossScaleManager(), 3)
    with pytest.raises(ValueError, match="The last 60 steps all overflowed"):
        fit(amp.FixedLossScaleManager(2**16), 60)
    with pytest.raises(RuntimeError, match="More than 1000 steps"):
        fit(amp.DynamicLossScaleManager(), 1001, x=np.nan)


@pytest.mark.parametrize(
    ("build", "error"),
    [
        (lambda: amp.FixedLossScaleManager(0.5), ValueError),
        (lambda: amp.DynamicLossScaleManager(0), ValueError),
        (lambda: amp.DynamicLossScaleManager(scale_factor=0), ValueError),
        (lambda: amp.DynamicLossScaleManager(scale_window=0), ValueError),
        (lambda: amp.DynamicLossScaleManager(scale_window=1.5), TypeError),
        (lambda: nn.TrainOneStepWithLossScaleCell(n := line(), nn.SGD([n.weight]), 8), TypeError),
        (
            lambda: nn.TrainOneStepWithLossScaleCell(
                n := line(), nn.SGD([n.weight]), Tensor([1, 2])
            ),
            ValueError,
        ),
        (lambda: nn.TrainOneStepCell(n := line(), nn.SGD([n.weight]), 0), ValueError),
    ],
)
def test_bad_arguments(build, error):
    with pytest.raises(error, match="but got"):
        build()
