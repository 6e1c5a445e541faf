import copy
import functools

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import Parameter, Tensor, nn

OPTIMIZERS = {
    "Momentum": lambda weights, rate=0.1: nn.Momentum(weights, rate, 0.9, weight_decay=0.1),
    "SGD": lambda weights, rate=0.1: nn.SGD(weights, rate, 0.9, dampening=0.5),
    "Adam": lambda weights, rate=0.1: nn.Adam(weights, rate),
    "Nesterov Adam": lambda weights, rate=0.1: nn.Adam(weights, rate, use_nesterov=True),
    "AdamWeightDecay": lambda weights: nn.AdamWeightDecay(weights, 0.1, weight_decay=0.1),
    "Lamb": lambda weights: nn.Lamb(weights, 0.1, eps=1e-4),
    "RMSProp": lambda weights: nn.RMSProp(weights, momentum=0.5, centered=True),
    "Adagrad": lambda weights: nn.Adagrad(weights, 0.1, 0.1),
    "FTRL": lambda weights: nn.FTRL(weights, learning_rate=0.1),
    "ProximalAdagrad": lambda weights: nn.ProximalAdagrad(weights, 0.1, 0.1, 0.01, 0.01),
    "LazyAdam": lambda weights: nn.LazyAdam(weights, 0.1),
    "Adadelta": lambda weights: nn.Adadelta(weights, epsilon=1e-2),
    "AdaMax": lambda weights: nn.AdaMax(weights, 0.1),
    "ASGD": nn.ASGD,
    "Rprop": nn.Rprop,
    "AdaFactor": lambda weights: nn.AdaFactor(weights, 0.8, relative_step=False),
    "LARS": lambda weights: nn.LARS(nn.SGD(weights, 0.1), coefficient=1.0),
}
each_optimizer = pytest.mark.parametrize("build", OPTIMIZERS.values(), ids=OPTIMIZERS)


def one_weight(name="w"):
    return Parameter([1.0], name)


def descend(optimizer, steps, gradient=1.0):
    """Return the first weight after each step."""
    trail = []
    for _ in range(steps):
        optimizer(tuple(Tensor([gradient]) for _ in optimizer.parameters))
        trail.append(optimizer.parameters[0].item())
    return trail


def test_nesterov_momentum_follows_the_formula():
    trail = descend(nn.Momentum([one_weight()], 0.1, 0.5, use_nesterov=True), 2)
    assert trail == pytest.approx([1 - 0.1 * 1.5, 1 - 0.1 * 1.5 - 0.1 * 1.75])


@each_optimizer
def test_a_skipped_update_leaves_no_trace(build):
    plain, skipping = build([one_weight()]), build([one_weight()])
    for gradient in (1.0, 2.0):
        skipping((Tensor([np.nan]),), skip=Tensor(True))
        skipping((Tensor([gradient]),), skip=Tensor(False))
        plain((Tensor([gradient]),))
    assert skipping.parameters[0].item() == plain.parameters[0].item()
    torch.testing.assert_close(skipping.state_dict(), plain.state_dict(), rtol=0, atol=0)


@each_optimizer
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64])
def test_every_element_moves_in_every_precision(build, dtype):
    weights = [Parameter(torch.ones(100, dtype=kind)) for kind in (dtype, torch.float32)]
    build(weights)((Tensor(torch.ones(100, dtype=dtype)), Tensor(torch.ones(100))))
    assert weights[1].max() < 0.95
    np.testing.assert_allclose(weights[0], weights[1], atol=0.01)


@each_optimizer
def test_a_gradients_layout_does_not_matter_and_it_is_not_changed(build):
    transposed = torch.randn(3, 4).T
    original, results = transposed.clone(), []
    for gradient in (transposed, transposed.contiguous()):
        results.append(Parameter(torch.zeros(4, 3)))
        build(results[-1:])((Tensor(gradient),))
    assert results[0].tolist() == results[1].tolist()
    assert transposed.equal(original)


class Halving(nn.Cell):
    def construct(self, step):
        return 0.5 ** (step + 1).astype(lk.float32)


@pytest.mark.parametrize(
    "make_rate",
    [lambda: [0.5, 0.25], lambda: iter((0.5, 0.25)), lambda: Tensor([0.5, 0.25]), Halving],
)
def test_each_form_of_schedule(make_rate):
    optimizer = nn.SGD([one_weight()], make_rate())
    assert optimizer.dynamic_lr
    assert optimizer.get_lr().item() == 0.5
    assert descend(optimizer, 2) == [0.5, 0.25]


def test_a_list_of_rates_that_has_run_out_is_an_error():
    optimizer = nn.SGD([one_weight()], [0.5])
    with pytest.raises(ValueError, match="run out after 1 entries"):
        descend(optimizer, 2)
    assert optimizer.parameters[0].item() == 0.5


@pytest.mark.usefixtures("as_mindspore")
def test_past_the_end_of_a_list_a_served_programs_rate_is_zero_with_one_warning():
    with pytest.warns(UserWarning, match="after 1 entries") as warned:
        assert descend(nn.SGD([one_weight()], [0.5]), 3) == [0.5, 0.5, 0.5]
    assert len(warned) == 1


def test_rate_and_momentum_can_be_set_between_steps():
    optimizer = nn.Momentum([one_weight()], 0.5, Tensor([0.5]))
    descend(optimizer, 1)
    optimizer.learning_rate = Tensor(0.25)
    optimizer.momentum.set_data(1.0)
    assert descend(copy.deepcopy(optimizer), 1) == descend(optimizer, 1) == [0.5 - 0.25 * 2]


@pytest.mark.parametrize(("profile", "gamma"), [("classic", 0.5), ("current", 1)])
def test_sgd_decays_gamma_only_in_the_classic_profile(profile, gamma):
    lk.set_context(profile=profile)
    assert descend(nn.SGD([one_weight("gamma")], 1, weight_decay=0.5), 1, gradient=0.0) == [gamma]


def test_gradient_centralization():
    weight = Parameter([[0.0, 0.0], [0.0, 0.0]])
    nn.SGD([{"params": [weight], "grad_centralization": True}], 1)((Tensor([[1.0, 3], [5, 5]]),))
    assert weight.tolist() == [[1, -1], [0, 0]]


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda w: nn.SGD([]), ValueError, "'params' is empty"),
        (lambda w: nn.SGD(nn.Dense(1, 1)), TypeError, r"net.trainable_params\(\)"),
        (lambda w: nn.SGD([Tensor(1.0)]), TypeError, r"'params\[0\]' must be a Parameter"),
        (lambda w: nn.SGD([w, w]), RuntimeError, "'w' is given twice"),
        (lambda w: nn.SGD([w], -1.0), ValueError, "'learning_rate' must be at least 0"),
        (lambda w: nn.SGD([w], [0.1, np.nan]), ValueError, r"'learning_rate\[1\]' must be finite"),
        (lambda w: nn.SGD([w], "0.1"), TypeError, "'learning_rate' must be a number"),
        (lambda w: nn.SGD([w], nesterov=True), ValueError, "'momentum' must be above 0"),
        (lambda w: nn.SGD([{"params": [w], "rl": 1}]), KeyError, "unknown key 'rl'"),
        (lambda w: nn.Adam([w], beta1=1.0), ValueError, "'beta1' must be above 0 and below 1"),
        (lambda w: nn.SGD([w])(()), ValueError, "a tuple of 1 tensors"),
        (lambda w: nn.SGD([w])((Tensor([1.0, 2.0]),)), ValueError, r"shape \(1,\) for 'w'"),
    ],
)
def test_bad_arguments(build, error, words):
    with pytest.raises(error, match=words):
        build(one_weight())


@pytest.mark.parametrize("rate", [lambda: Parameter(0.5), Halving])
def test_replaced_settings_take_effect(rate):
    optimizer = nn.SGD([{"params": [one_weight()], "lr": 0.0, "weight_decay": 9.0}])
    optimizer.get_lr()
    optimizer.learning_rate, optimizer.weight_decay = rate(), 0.0
    assert descend(optimizer, 1) == [0.5]


def test_frozen_tensors_from_torchs_parameters_do_not_decay():
    norm = nn.BatchNorm1d(1)
    optimizer = nn.SGD(norm.parameters(), 1.0, weight_decay=0.5)
    descend(optimizer, 1, gradient=0.0)
    assert (norm.moving_variance.item(), norm.gamma.item()) == (1, 0.5)


def run_with_numpy_twin(build, numpy_step):
    """Three steps on a weight and a `gamma`, which flat lists exempt from decay."""
    random = np.random.default_rng(0)
    expected = {name: random.normal(size=(3, 2)) for name in ("weight", "gamma")}
    optimizer = build([Parameter(values, name) for name, values in expected.items()])
    states = {name: {"m": 0.0, "v": 0.0} for name in expected}
    for t in (1, 2, 3):
        gradients = {name: random.normal(size=(3, 2)) for name in expected}
        optimizer(tuple(map(Tensor, gradients.values())))
        for name, w in expected.items():
            w -= numpy_step(w, gradients[name], states[name], t, is_decayed=name == "weight")
    for parameter in optimizer.parameters:
        np.testing.assert_allclose(parameter, expected[parameter.name], rtol=1e-5)


@pytest.mark.parametrize(("rate", "head_start"), [(0.1, 0), ([0.1] * 3, 1)])
def test_lamb_follows_the_formula(rate, head_start):
    def step(w, g, state, t, is_decayed):
        state["m"], state["v"] = 0.8 * state["m"] + 0.2 * g, 0.9 * state["v"] + 0.1 * g * g
        m, v = (
            state["m"] / (1 - 0.8 ** (t + head_start)),
            state["v"] / (1 - 0.9 ** (t + head_start)),
        )
        trust = np.linalg.norm(w) / np.linalg.norm(m / np.sqrt(v + 0.01) + 0.3 * w)
        return 0.1 * min(trust, 10) * (m / (np.sqrt(v) + 0.01) + 0.3 * w * is_decayed)

    run_with_numpy_twin(lambda weights: nn.Lamb(weights, rate, 0.8, 0.9, 0.01, 0.3), step)


@pytest.mark.parametrize("use_clip", [False, True])
def test_lars_follows_the_formula(use_clip):
    def step(w, g, state, t, is_decayed):
        g, decay, size = g / 4, 0.3 * is_decayed, np.linalg.norm(w)
        trust = 0.02 * size / (np.linalg.norm(g) + decay * size + 0.01)
        state["m"] = 0.9 * state["m"] + (min(trust / 0.1, 1) if use_clip else trust) * (
            g + decay * w
        )
        return 0.1 * state["m"]

    def build(weights):
        return nn.LARS(nn.Momentum(weights, 0.1, 0.9, 0.3, 4.0), 0.01, 0.02, use_clip)

    run_with_numpy_twin(build, step)


def test_lars_passes_a_bias_through_and_takes_its_early_keywords():
    inner = nn.SGD([one_weight("bias"), one_weight()], 0.5, weight_decay=9.0)
    lars = nn.LARS(inner, 0, hyperpara=0.5, decay_filter=lambda parameter: False)
    descend(lars, 1, gradient=4.0)
    assert [parameter.item() for parameter in lars.parameters] == [1 - 0.5 * 4, 1 - 0.5 * 0.5]
    assert (lars.global_step.item(), lars.dynamic_lr) == (1, False)


@pytest.mark.parametrize("counts_itself", [False, True])
def test_a_users_optimizer_gets_decay_scale_and_schedule(counts_itself):
    class Plain(nn.Optimizer):
        def construct(self, gradients):
            gradients = self.scale_grad(self.gradients_centralization(self.decay_weight(gradients)))
            self.parameters[0].set_data(self.parameters[0] - self.get_lr() * gradients[0])
            if counts_itself:
                self.global_step += 1

    optimizer = Plain([0.5, 0.25], [one_weight()], weight_decay=0.5, loss_scale=4.0)
    assert descend(optimizer, 2) == [0.625, 0.625 - 0.25 * (1 / 4 + 0.5 * 0.625)]
    with pytest.raises(ValueError, match="run out"):
        descend(optimizer, 1)


def test_adagrad_without_slot_updates_keeps_its_divisor():
    """As documented. MindSpore's CPU kernel ignores the flag."""
    assert descend(nn.Adagrad([one_weight()], 4.0, 0.5, update_slots=False), 2) == [0.75, 0.5]


def test_small_half_precision_gradients_do_not_underflow():
    weights = [Parameter(torch.ones(1, dtype=kind)) for kind in (torch.float16, torch.float32)]
    descend(nn.AdamWeightDecay(weights, 0.01), 20, gradient=1e-4)
    assert weights[0].item() == pytest.approx(weights[1].item(), abs=0.01)


@pytest.mark.cpu
def test_lars_with_torchs_parameters_and_run_twice():
    module = torch.nn.Linear(1, 1)
    inner, bias = nn.SGD(module.parameters(), 0.5), module.bias.item()
    nn.LARS(inner)((Tensor([[1.0]]), Tensor([1.0])))
    assert module.bias.item() == pytest.approx(bias - 0.5)
    with pytest.raises(ValueError, match="Build the optimizer again"):
        nn.LARS(inner)


def test_the_names_of_lambs_state_and_of_a_groups_rate():
    first, second = Parameter([1.0], "a"), Parameter([1.0], "b")
    optimizer = nn.Lamb([{"params": [first]}, {"params": [second], "lr": 0.2}], 0.1)
    names = {"lamb_m.a", "lamb_v.b", "learning_rate", "learning_rate_group_1", "global_step"}
    assert names < set(optimizer.parameters_dict())
    assert isinstance(optimizer.learning_rate, lk.ParameterTuple)


@pytest.mark.parametrize(
    "build", [nn.LazyAdam, functools.partial(nn.Adam, use_lazy=True), nn.FTRL, nn.ProximalAdagrad]
)
def test_rows_that_a_sparse_table_did_not_look_up_stay(build):
    def trained(sparse):
        table = nn.EmbeddingLookup(3, 2, "ones", "DEVICE", sparse=sparse)
        optimizer = build(table.trainable_params(), learning_rate=0.1, weight_decay=0.5)
        nn.TrainOneStepCell(table, optimizer)(Tensor([0, 0, 2]))
        return table.embedding_table.asnumpy()

    lazy, dense = trained(True), trained(False)
    np.testing.assert_array_equal(lazy[[0, 2]], dense[[0, 2]])
    assert (lazy[1] == 1).all()
    assert (dense[1] < 1).all()


@pytest.mark.parametrize("use_offload", [False, True])
def test_adam_that_is_not_lazy_moves_every_row(use_offload):
    table = nn.EmbeddingLookup(3, 2, "ones", "DEVICE", sparse=True)
    optimizer = nn.Adam(table.trainable_params(), 0.1, weight_decay=0.5, use_offload=use_offload)
    nn.TrainOneStepCell(table, optimizer)(Tensor([0, 0, 2]))
    np.testing.assert_allclose(table.embedding_table.asnumpy(), 0.9, rtol=1e-5)


def test_the_variants_of_adam_exclude_each_other():
    with pytest.raises(ValueError, match="only one of"):
        nn.Adam([one_weight()], use_lazy=True, use_amsgrad=True)


def test_a_subclass_finds_the_attributes_of_mindspores_base_class():
    class Plain(nn.Optimizer):
        def construct(self, gradients):
            def update(weight, gradient, is_own):
                weight.set_data(weight - gradient * self.reciprocal_scale * float(is_own))

            self.map_(update, self.parameters, gradients, self.optim_filter)

    weight = one_weight()
    optimizer = Plain(1.0, [weight], loss_scale=4.0)
    optimizer.target = "CPU"
    optimizer((Tensor([2.0]),))
    assert weight.item() == 0.5
    assert (optimizer.need_scale, optimizer.exec_weight_decay) == (True, False)


def test_ftrl_shrinks_both_signs_by_l1():
    """MindSpore's CPU kernel moves positive weights away from 0 instead, against its formula."""
    w, g = np.float32([1, -1, 0.001]), np.float32([0.3, -0.3, 0.01])
    weight = Parameter(w, "w")
    nn.FTRL([weight], 0.2, 0.1, l1=0.05, l2=0.3)((Tensor(g),))
    root = np.sqrt(0.2 + g * g)
    z = g - (root - np.sqrt(0.2)) * w / 0.1
    expected = np.where(abs(z) > 0.05, (np.sign(z) * 0.05 - z) / (root / 0.1 + 0.6), 0)
    np.testing.assert_allclose(weight.asnumpy(), expected, atol=1e-6)


def test_a_row_tensor_is_summed_by_row():
    gradient = lk.RowTensor(Tensor([2, 2], lk.int32), Tensor([[1.0], [2.0]]), (3, 1))
    plain, lazy = (Parameter(np.ones((3, 1), np.float32), "w") for _ in range(2))
    nn.SGD([plain], 0.25)((gradient,))
    nn.FTRL([lazy], learning_rate=0.1)((gradient,))
    assert plain.asnumpy().ravel().tolist() == [1, 1, 0.25]
    assert (lazy.asnumpy().ravel() == 1).tolist() == [True, True, False]
