import logging
import math
import re

import numpy as np
import pytest

from labkit import Model, Tensor, nn
from labkit.compat.served.armour import (
    ClipMechanismsFactory,
    DPModel,
    DPOptimizerClassFactory,
    LogUtil,
    NoiseMechanismsFactory,
    PrivacyMonitorFactory,
)
from labkit.privacy.dp_sgd.ledger import accountants
from tests.privacy.subjects import MEMBERS

noise_of, monitor_of = NoiseMechanismsFactory().create, PrivacyMonitorFactory.create


def by_opacus(kind, history, delta=1e-5):
    with accountants() as opacus:
        accountant = opacus.create_accountant(kind)
        accountant.history = history
        return accountant.get_epsilon(delta)


def dp_model(optimizer=nn.SGD, rate=0.1, **options):
    net = nn.Dense(20, 3)
    optimizer = optimizer(net.trainable_params(), rate)
    return DPModel(network=net, loss_fn=nn.CrossEntropyLoss(), optimizer=optimizer, **options)


def test_the_monitor_prints_what_was_really_spent(capsys):
    model = dp_model(norm_bound=0.5, noise_mech=noise_of("Gaussian", 1.0, 0.7))
    monitor = monitor_of("rdp", 60_000, 50, 9.0, target_delta=1e-5, per_print_times=6)
    model.train(2, MEMBERS, monitor, batch_size=50, progress=False)
    printed = re.fullmatch(
        r"epoch: 2 step: 2, delta is 1e-05, eps is (.*)\n", capsys.readouterr().out
    )
    assert float(printed[1]) == pytest.approx(by_opacus("rdp", [(1.4, 0.25, 6)]))
    assert model.privacy.epsilon == pytest.approx(by_opacus("prv", [(1.4, 0.25, 8)]))


@pytest.mark.parametrize(
    ("policy", "share"),
    [
        ("Time", lambda t: 1 / (1 + t / 5)),
        ("Step", lambda t: 0.8**t),
        ("Exp", lambda t: math.exp(-t / 5)),
    ],
)
def test_decayed_noise_costs_more(policy, share):
    model = dp_model(noise_mech=noise_of("AdaGaussian", 1.0, 4.0, 0, 0.2, policy))
    model.train(1, MEMBERS, batch_size=50, progress=False)
    history = [(4 * share(step), 0.25, 1) for step in range(4)]
    assert model.privacy.epsilon == pytest.approx(by_opacus("prv", history), rel=0.02)


@pytest.mark.parametrize("policy", ["Linear", "Geometric"])
def test_the_clip_finds_the_quantile_and_the_search_is_paid_for(policy):
    clip = ClipMechanismsFactory().create("Gaussian", policy, 0.5, 0.3, 0.02, seed=1)
    model = dp_model(rate=1e-9, noise_mech=noise_of("Gaussian", 1.0, 6.0), clip_mech=clip)
    model.train(40, MEMBERS, batch_size=100, progress=False)
    x, y = MEMBERS
    errors = model.predict(x).softmax(1).asnumpy() - np.eye(3)[y]
    norms = np.linalg.norm(errors, axis=1) * np.sqrt((x**2).sum(1) + 1)
    assert (norms <= model.privacy._clip_now).mean() == pytest.approx(0.3, abs=0.1)
    together = (6**-2 + (2 * 0.02 * 100) ** -2) ** -0.5
    assert model.privacy.epsilon == pytest.approx(by_opacus("prv", [(together, 0.5, 80)]), 0.003)


def test_an_optimizer_can_bring_the_noise_and_parts_change_nothing():
    def trained(parts, **options):
        factory = DPOptimizerClassFactory(parts)
        factory.set_mechanisms("Gaussian", norm_bound=1.0, initial_noise_multiplier=1.1, seed=4)
        net = nn.Dense(20, 3, "zeros", "zeros")
        kind = nn.Momentum if options else factory.create("Momentum")
        optimizer = kind(net.trainable_params(), 0.1, 0.9)
        model = DPModel(
            parts, network=net, loss_fn=nn.CrossEntropyLoss(), optimizer=optimizer, **options
        )
        model.train(1, MEMBERS, batch_size=50, progress=False)
        return net.weight.asnumpy()

    plain = trained(1, noise_mech=noise_of("Gaussian", 1.0, 1.1, 4))
    np.testing.assert_allclose(trained(5), plain, atol=1e-6)


def test_such_an_optimizer_never_trains_without_its_noise():
    (factory := DPOptimizerClassFactory()).set_mechanisms("Gaussian")
    net = nn.Dense(20, 3)
    model = Model(net, nn.CrossEntropyLoss(), factory.create("sgd")(net.trainable_params()))
    with pytest.raises(RuntimeError, match="only within a DPModel"):
        model.train(1, MEMBERS)
    with pytest.raises(ValueError, match="not both"):
        dp_model(factory.create("Adam"), noise_mech=noise_of("Gaussian"))


@pytest.mark.parametrize("policy", ["rdp", "zcdp"])
def test_the_suggested_epochs_are_the_most_within_the_budget(policy):
    monitor = monitor_of(policy, 1000, 100, 1.5, 4.0, 1e-5, noise_decay_mode=None)
    epochs = monitor.max_epoch_suggest()
    within, beyond = (by_opacus("rdp", [(1.5, 0.1, 10 * n)]) for n in (epochs, epochs + 1))
    assert within <= 4 < beyond


def test_delta_can_be_asked_for_in_place_of_epsilon():
    epsilon = by_opacus("rdp", [(1.5, 0.1, 75)])
    options = {"target_delta": None, "target_eps": epsilon, "max_delta": 1e-5}
    assert monitor_of("rdp", 1000, 100, noise_decay_mode=None, **options).max_epoch_suggest() == 7


def test_mechanisms_can_be_called():
    drawn = noise_of("Gaussian", 2.0, 1.5)(Tensor(np.zeros((100, 100), np.float32))).asnumpy()
    assert drawn.std() == pytest.approx(3, rel=0.03)
    clip = ClipMechanismsFactory.create("Gaussian", "Linear", 0.1, 0.9, 1e-9)
    assert float(clip(Tensor(0.5), Tensor(1.0))) == pytest.approx(1.04)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda: noise_of("Laplace"), NameError),
        (lambda: noise_of("AdaGaussian"), NameError),
        (lambda: noise_of("Gaussian", decay_policy="Exp"), ValueError),
        (lambda: ClipMechanismsFactory.create("Gaussian", fraction_stddev=0.0), ValueError),
        (lambda: DPOptimizerClassFactory().create("SGD"), ValueError),
        (lambda: monitor_of("rdp", 10, 10), ValueError),
        (lambda: monitor_of("moments", 100, 10), ValueError),
        (dp_model, ValueError),
    ],
)
def test_bad_settings_are_refused(call, error):
    with pytest.raises(error):
        call()


def test_the_logger_tags_its_messages(capsys):
    logger = LogUtil.get_instance()
    logger.set_level(logging.INFO)
    logger.debug("tag", "hidden")
    logger.info("5%", "accuracy %s", {"acc": 1})
    assert re.fullmatch(r"\[INFO\] .* \[5%\] accuracy {'acc': 1}\n", capsys.readouterr().err)
