import itertools
import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.optim import lr_scheduler

import labkit as lk
from labkit import Model, Parameter, Tensor, nn
from labkit.analysis import learning_rates
from labkit.analysis.designs import FAMILIES, Design
from labkit.analysis.rates import read_rates

STEPS = 12


def halving(start, count):
    for step in range(count):
        yield start / 2**step


class Counting(nn.LearningRateSchedule):
    """It keeps a count of its own, and takes a branch."""

    def __init__(self):
        super().__init__()
        self.calls = Parameter(0.0, "calls", False)

    def construct(self, global_step):
        self.calls += 1
        return self.calls / 64 if global_step < 5 else Tensor(0.01)


SOURCES = {
    "number": lambda: 0.25,
    "list": lambda: nn.cosine_decay_lr(0.01, 0.1, STEPS, 3, 3),
    "array": lambda: np.linspace(0.1, 0, STEPS),
    "Tensor": lambda: Tensor(np.linspace(0.1, 0.2, STEPS)),
    "iterator": lambda: iter([0.1, 0.2, 0.3] * 4),
    "cell": lambda: nn.PolynomialDecayLR(0.1, 0.001, 8, 2.0),
    "cell with state": Counting,
}


def rates_used(optimizer, steps):
    """With a gradient of 1, plain descent moves each weight by its rate."""
    moves = []
    for _ in range(steps):
        for weight in optimizer.parameters:
            weight.set_data(0.0)
        optimizer(tuple(Tensor([1.0]) for _ in optimizer.parameters))
        moves.append([-weight.item() for weight in optimizer.parameters])
    return np.float32(moves)


@pytest.mark.parametrize("name", SOURCES)
def test_these_are_the_rates_that_training_then_uses(name):
    source, net = SOURCES[name](), nn.Dense(1, 1)
    of_source = learning_rates(source, STEPS)
    model = Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), source))
    of_model = learning_rates(model, STEPS)
    model.train(STEPS, (np.ones((1, 1)),) * 2)
    used = model.history.set_index("step").lr
    for preview in (of_source, of_model):
        assert preview.columns.tolist() == ["lr"]
        assert preview.lr.astype(np.float32).to_dict() == used.to_dict()


def test_each_group_has_a_column_from_the_optimizers_next_step_on():
    a, b, c = weights = [Parameter([0.0], name) for name in "abc"]
    groups = [
        {"params": [c], "lr": nn.WarmUpLR(0.5, 6)},
        {"params": [b], "lr": list(halving(1, 20))},
    ]
    optimizer = nn.SGD([*groups, {"params": [a]}, {"order_params": weights}], 0.125)
    rates_used(optimizer, 3)
    preview = learning_rates(optimizer, STEPS)
    assert preview.columns.tolist() == ["group_0", "group_1", "group_2"]
    np.testing.assert_array_equal(np.float32(preview)[:, ::-1], rates_used(optimizer, STEPS))


@pytest.mark.parametrize(
    "build",
    [
        lambda o: lr_scheduler.OneCycleLR(o, [1.0, 0.1], total_steps=STEPS + 2),
        lambda o: lr_scheduler.LambdaLR(o, lambda step: 1 / (1 + step)),
        lambda o: lr_scheduler.SequentialLR(
            o,
            [lr_scheduler.LinearLR(o, 0.1, total_iters=4), lr_scheduler.CosineAnnealingLR(o, 9)],
            [4],
        ),
    ],
)
def test_a_torch_scheduler_is_not_advanced(build):
    groups = [{"params": [torch.zeros(1, requires_grad=True)], "lr": rate} for rate in (0.5, 0.1)]
    optimizer = torch.optim.SGD(groups, momentum=0.9)
    scheduler, used = build(optimizer), []
    for step in range(STEPS + 2):
        if step == 2:
            preview = learning_rates(scheduler, STEPS)
        used.append([group["lr"] for group in optimizer.param_groups])
        optimizer.step()
        scheduler.step()
    assert preview.to_numpy().tolist() == used[2:]


def test_functions_endless_iterators_and_torch_optimizers():
    assert learning_rates(lambda step: step / 4, 3).lr.tolist() == [0, 0.25, 0.5]
    assert learning_rates(itertools.cycle([1, 0.5]), 3).lr.tolist() == [1, 0.5, 1]
    assert learning_rates(torch.optim.Adam([torch.zeros(1)], 0.5), 2).lr.tolist() == [0.5, 0.5]


def test_a_long_run_of_a_cell_follows_the_formula():
    found = learning_rates(nn.CosineDecayLR(0.001, 0.1, 80_000), 100_000).lr
    expected = 0.001 + 0.099 * (1 + np.cos(np.pi * np.minimum(np.arange(100_000) / 80_000, 1))) / 2
    np.testing.assert_allclose(found, expected, rtol=1e-5)


def test_past_the_end_of_a_list_the_rate_is_zero_as_in_training():
    with pytest.warns(UserWarning, match="has 2 rates.*the run has 3 steps"):
        assert learning_rates([0.5, 0.5], 3).lr.tolist() == [0.5, 0.5, 0]


def test_a_generator_is_refused_unread_and_its_optimizer_can_be_read():
    with pytest.raises(TypeError, match=r"would use it up\. Make a list"):
        learning_rates(generator := halving(1, 3), 3)
    optimizer = nn.SGD([Parameter([0.0], "w")], generator)
    assert learning_rates(optimizer, 3).lr.tolist() == list(halving(1, 3))


@pytest.mark.parametrize(
    ("source", "error", "words"),
    [
        (lambda step: 1 / (2 - step), ValueError, "fails at step 3, with ZeroDivisionError"),
        (lambda step: math.nan if step else 1, ValueError, "for step 2 it is nan"),
        ([0.1, 0.1, -0.1, 0], ValueError, "for step 3 it is -0.1"),
        (lambda step: None, TypeError, "the rate for step 1' must be a number"),
        ("cosine", TypeError, "but got 'cosine'"),
        (nn.CosineDecayLR, TypeError, "the class CosineDecayLR itself"),
        (
            lr_scheduler.ReduceLROnPlateau(torch.optim.SGD([torch.zeros(1)])),
            TypeError,
            "follows the loss",
        ),
        (Model(nn.ReLU()), ValueError, "no optimizer"),
    ],
)
def test_bad_sources(source, error, words):
    with pytest.raises(error, match=words):
        learning_rates(source, 4)


@pytest.mark.parametrize(
    ("source", "words"),
    [
        (0.1, None),
        (nn.WarmUpLR(0.1, 10), None),
        (nn.CosineDecayLR(0.0, 0.1, 100), None),
        (nn.ExponentialDecayLR(0.1, 0.5, 20), None),
        (nn.piecewise_constant_lr([60, 80, 100], [0.1, 0.01, 0.001]), None),
        (nn.CosineDecayLR(0.0, 0.1, 10), "ends at step 11, long before"),
        (nn.PolynomialDecayLR(0.1, 0.0, 400, 1.0), "long after the run"),
        (nn.CosineDecayLR(0.0, 0.1, 100_000), "long after the run"),
        (nn.piecewise_constant_lr([5000, 6000], [0.1, 0.01]), "long after the run"),
        (nn.WarmUpLR(0.1, 1000), "warm-up lasts beyond the run"),
        ([0.1] * 10, "has 10 rates"),
    ],
)
def test_a_schedule_that_does_not_fit_a_run_of_100_steps(source, words):
    problems = read_rates(source, 100)["lr"].problems()
    assert [words in problem for problem in problems] == [True] * bool(words)


@given(
    st.sampled_from(FAMILIES),
    st.integers(1, 300),
    st.floats(0, 0.5),
    st.floats(0.05, 3),
    st.integers(1, 8),
)
def test_a_designs_code_makes_its_rates(family, steps, warm_up, decay, drops):
    design = Design(family, steps, 0.3, 0.003, int(warm_up * steps), decay, drops=drops)
    exec(design.code(), names := {"nn": lk.nn})
    assert names["schedule"] == design.rates()
    assert (len(design.rates()), max(design.rates())) == (steps, pytest.approx(0.3))


@pytest.mark.parametrize("family", FAMILIES[:-1])
def test_warm_up_joined_to_a_decay_has_its_true_peak_and_floor(family):
    rates = np.array(Design(family, 200, 0.3, 0.003, warm_up=20).rates())
    assert (rates.argmax(), rates.max(), rates[-1]) == (
        20,
        pytest.approx(0.3),
        pytest.approx(0.003),
    )
    assert (np.diff(rates[:21]) > 0).all() and (np.diff(rates[20:]) <= 0).all()


def test_an_object_that_holds_its_rate_is_not_advanced():
    class Halving:
        rate = 1.0

        def __call__(self, step):
            self.rate /= 2
            return self.rate

    holder = Halving()
    for source in (holder, holder.__call__):
        assert (learning_rates(source, 2).lr.tolist(), holder.rate) == ([0.5, 0.25], 1)
