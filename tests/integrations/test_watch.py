import copy
import pickle
import tracemalloc

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import labkit as lk
from labkit import nn
from labkit.analysis import Comparison
from tests.analysis.networks import Convolutional, Functional, images


def batches(count=20):
    x, y = map(torch.tensor, images())
    return list(zip(x.split(32), y.split(32), strict=True))[:count]


def step(module, optimizer, x, y, log=lambda loss: None, logs_first=False):
    loss = F.cross_entropy(module(x), y)
    if logs_first:
        log(loss)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    if not logs_first:
        log(loss)
    return loss.item()


def parts(kind=Functional):
    torch.manual_seed(0)
    module = kind()
    return module, torch.optim.Adam(module.parameters(), 0.003)


@pytest.mark.cpu
@pytest.mark.parametrize("kind", [Functional, Convolutional])
@pytest.mark.parametrize("logs_first", [False, True])
def test_a_watched_loop_is_recorded_and_unchanged(kind, logs_first):
    plain, optimizer = parts(kind)
    losses, norms = [], []
    for batch in batches():
        losses.append(step(plain, optimizer, *batch))
        norms.append(
            torch.cat([p.grad.ravel() for p in list(plain.parameters())[-2:]]).norm().item()
        )
    module, optimizer = parts(kind)
    with lk.watch(module, optimizer, every=5) as run:
        for batch in batches():
            step(module, optimizer, *batch, run.log, logs_first)
    torch.testing.assert_close(module.state_dict(), plain.state_dict(), rtol=0, atol=0)
    assert run.history.loss.tolist() == losses
    last_layer = run.gradients.frame.groupby("step").grad_norm.last().to_dict()
    assert last_layer == pytest.approx({n: norms[n - 1] for n in (1, 5, 10, 15, 20)}, rel=1e-5)
    assert run.gradients.findings == []


def test_epochs_metrics_validation_and_a_scheduler():
    module, optimizer = parts()
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
    with lk.watch(module, optimizer, every=1) as run:
        for epoch in (1, 2):
            for x, y in batches(2):
                loss = step(module, optimizer, x, y)
                run.log(loss=loss, epoch=epoch, size=torch.tensor(len(x)))
            scheduler.step()
            with torch.no_grad():
                run.log(val_loss=module(x * 1e6).isnan().sum() + epoch)
            saved = pickle.dumps(copy.deepcopy(module))
    history = run.history
    assert (history.epoch.tolist(), history["size"].tolist()) == ([1, 1, 2, 2], [32] * 4)
    np.testing.assert_allclose(history.lr, [0.003, 0.003, 0.0015, 0.0015])
    assert history.val_loss.dropna().to_dict() == {1: 1, 3: 2}
    assert run.gradients.frame.activation_std.max() < 10  # Validation is not measured.
    assert b"labkit" not in saved
    assert Comparison({"loop": run}).table.optimizer["loop"] == "torch.optim.Adam"


def test_faults_are_found():
    module, _ = parts()
    optimizer = torch.optim.SGD([*module.conv.parameters(), *module.head.parameters()], 0.01)
    with lk.watch(module, optimizer) as run:
        for number, (x, y) in enumerate(batches(), 1):
            step(module, optimizer, x * (np.inf if number == 13 else 1), y, run.log)
    found = [(each.kind, each.layer, each.step) for each in run.gradients.findings]
    assert found == [("non_finite", "", 13), ("not_updated", "fc", 1)]


def test_a_nan_is_traced_through_keyword_arguments():
    class Roots(torch.nn.Linear):
        def forward(self, *, x, power):
            return super().forward(x) ** power

    module = torch.nn.Sequential()
    module.part = Roots(1, 8)
    module.forward = lambda **named: module.part(**named)
    optimizer = torch.optim.SGD(module.parameters(), 0.01)
    with lk.watch(module, optimizer) as run:
        for power in (1, 1, 0.5):
            (loss := module(x=torch.ones(1), power=power).sum()).backward()
            optimizer.step()
            run.log(loss)
    assert [(each.layer, each.step) for each in run.gradients.findings] == [("part", 3)]


@pytest.mark.parametrize("fused", [False, True])
def test_gradients_under_a_grad_scaler_are_unscaled(fused):
    def first_norms(scaler):
        module, _ = parts()
        optimizer = torch.optim.Adam(module.parameters(), fused=fused)
        with lk.watch(module, optimizer) as run:
            for x, y in batches(1) * 12:
                loss = F.cross_entropy(module(x).half().float(), y)
                optimizer.zero_grad()
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
                run.log(loss)
        assert "non_finite" in run.verdict.checked
        return run.gradients.frame.head(3)

    scaled = first_norms(torch.amp.GradScaler("cpu", 2.0**26))
    assert scaled.step[0] > 1
    plain = first_norms(torch.amp.GradScaler("cpu", enabled=False))
    np.testing.assert_allclose(scaled.grad_norm, plain.grad_norm, rtol=1e-2)


def test_two_optimizers_and_labkits_own():
    net = nn.SequentialCell(nn.Dense(2, 2), nn.Dense(2, 1))
    optimizers = [nn.SGD(part.trainable_params(), 0.25) for part in net]
    with lk.watch(net, optimizers, every=1) as run:
        for _ in range(3):
            for optimizer in optimizers:
                loss, gradients = lk.value_and_grad(net, None, optimizer.parameters)(
                    lk.Tensor([[1.0, 2.0]])
                )
                optimizer(gradients)
            run.log(loss)
    assert run.gradients.frame.groupby("step").grad_norm.count().to_dict() == {1: 2, 2: 2, 3: 2}
    assert (run.history.lr.tolist(), run.gradients.findings) == ([0.25] * 3, [])


def test_the_controls_scale_the_rate_and_leave_the_loop():
    weight = torch.nn.Linear(1, 1, bias=False)
    torch.nn.init.zeros_(weight.weight)
    optimizer = torch.optim.SGD(weight.parameters(), 1.0)
    view = lk.runs.View()
    view.open = lambda run, controls: setattr(view, "controls", controls)
    with lk.watch(weight, optimizer, views=[view]) as run:
        while True:
            optimizer.zero_grad()
            (loss := weight(torch.ones(1))).backward()
            optimizer.step()
            view.controls.multiplier = 0.25
            if len(run.history) == 2:
                view.controls.stop = True
            run.log(loss)
    assert (run.history.lr.tolist(), weight.weight.item()) == ([1, 0.25, 0.25], -1.5)
    assert optimizer.param_groups[0]["lr"] == 1


def test_an_error_passes_through_and_keeps_the_history():
    module, optimizer = parts()
    with pytest.raises(RuntimeError, match="channels"), lk.watch(module, optimizer) as run:
        step(module, optimizer, *batches(1)[0], run.log)
        module(torch.ones(1, 2, 14, 14))
    assert len(run.history) == 1
    assert not module._forward_hooks


@pytest.mark.parametrize("logs_first", [False, True])
@pytest.mark.parametrize("is_in_place", [False, True])
def test_a_compiled_module_is_inspected_and_runs_compiled_between_samples(is_in_place, logs_first):
    def counting(graph, inputs):
        graphs.append(graph)
        return lambda *given: calls.append(1) or graph(*given)

    def watched(module, optimizer):
        with lk.watch(module, optimizer, every=5) as run:
            for batch in batches(12):
                step(module, optimizer, *batch, run.log, logs_first)
        return run.gradients.frame

    torch.compiler.reset()
    (module, optimizer), graphs, calls = parts(), [], []
    compiled = (
        module.compile(backend=counting) or module
        if is_in_place
        else torch.compile(module, backend=counting)
    )
    assert watched(compiled, optimizer).equals(watched(*parts()))
    assert (len(graphs), len(calls)) == (1, 12 - len([1, 5, 10]))


@pytest.mark.parametrize("logs_first", [False, True])
@pytest.mark.parametrize("batches_a_step", [1, 3])
def test_a_step_has_its_own_rate_wherever_it_is_logged(logs_first, batches_a_step):
    module = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(module.parameters(), 0.5)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    with lk.watch(module, optimizer, gradients=False) as run:
        for number in range(1, 3 * batches_a_step + 1):
            (loss := module(torch.ones(1)).sum()).backward()
            if logs_first:
                run.log(loss=loss.item())
            if not number % batches_a_step:
                optimizer.step()
                scheduler.step()
            if not logs_first:
                run.log(loss=loss.item())
    assert run.history.lr.tolist() == np.repeat([0.5, 0.25, 0.125], batches_a_step).tolist()


def test_a_step_of_labkits_optimizer_has_its_own_rate_when_logged_first():
    net = nn.Dense(1, 1)
    optimizer = nn.SGD(net.trainable_params(), [0.5, 0.25, 0.125])
    with lk.watch(net, optimizer) as run:
        for _ in range(3):
            loss, gradients = lk.value_and_grad(net, None, optimizer.parameters)(lk.Tensor([[1.0]]))
            run.log(loss=loss)
            optimizer(gradients)
    assert run.history.lr.tolist() == [0.5, 0.25, 0.125]


def test_a_history_with_a_metric_takes_under_100_bytes_a_step():
    with lk.watch(*parts(), gradients=False) as run:
        tracemalloc.start()
        for number in range(1, 20_001):
            run.log(1.0, acc=0.5)
            if number % 1024 == 0 and number > 5000:
                assert tracemalloc.get_traced_memory()[0] < 100 * number
        tracemalloc.stop()


def test_bad_use():
    module, optimizer = parts()
    with pytest.warns(UserWarning, match="Nothing was logged"), lk.watch(module, optimizer) as run:
        with pytest.raises(ValueError, match="give a 'loss'"):
            run.log()
        with pytest.raises(TypeError, match=r"'acc' has the shape .* must be one number"):
            run.log(1.0, acc=torch.ones(2))
    with pytest.raises(RuntimeError, match="within `with"):
        run.log(1.0)
    with pytest.warns(UserWarning, match="took no step"), lk.watch(module, optimizer) as run:
        run.log(1.0)
    with pytest.raises(ValueError, match="Log the loss first"), lk.watch(module, optimizer) as run:
        run.log(acc=1)
        run.log(1.0)
    with pytest.raises(TypeError, match="'optimizer' must be an optimizer"):
        lk.watch(module, module.parameters())


def test_a_step_with_a_closure():
    def closure():
        optimizer.zero_grad()
        (loss := module(torch.full((1,), float(len(run.history) + 1))).sum()).backward()
        return loss

    module = torch.nn.Linear(1, 1, bias=False)
    optimizer = torch.optim.SGD(module.parameters(), 0.1)
    with lk.watch(module, optimizer, every=1) as run:
        run.log(optimizer.step(closure))
        run.log(optimizer.step(closure=closure))
    assert run.gradients.frame.grad_norm.tolist() == [1, 2]


def test_layers_that_are_unfrozen_late():
    module, _ = parts()
    module.conv.requires_grad_(False), module.fc.requires_grad_(False)
    optimizer = torch.optim.SGD(module.head.parameters(), 0.01)
    with lk.watch(module, optimizer) as run:
        for number, batch in enumerate(batches(19), 1):
            if number == 8:
                module.fc.requires_grad_(True)
            if number == 15:
                optimizer.add_param_group({"params": module.conv.requires_grad_().parameters()})
            step(module, optimizer, *batch, run.log)
    assert [(f.kind, f.layer, f.step) for f in run.gradients.findings] == [
        ("not_updated", "fc", 10)
    ]


def test_optimizers_that_take_turns_are_each_sampled():
    pair = torch.nn.ModuleDict({"maker": torch.nn.Linear(2, 2), "judge": torch.nn.Linear(2, 1)})
    rarely, always = (torch.optim.SGD(part.parameters(), 0.01) for part in pair.values())
    with lk.watch(pair, [always, rarely]) as run:
        for number in range(120):
            pair.zero_grad()
            (loss := pair.judge(pair.maker(torch.ones(2)).detach()).sum()).backward()
            for optimizer in (always, rarely) if number % 5 == 2 else (always,):
                optimizer.step()
            run.log(loss)
    assert run.gradients.frame.query("layer == 'maker'").grad_norm.dropna().size >= 4
    assert [(each.kind, each.layer) for each in run.gradients.findings] == [
        ("no_gradient", "maker")
    ]


def by_hand(module, optimizer):
    for weight in module.parameters():
        if weight.grad is not None:
            weight.grad.data.zero_()


@pytest.mark.parametrize("batches_a_step", [1, 3])
@pytest.mark.parametrize(
    ("clear", "kinds"),
    [
        (lambda module, optimizer: None, ["not_zeroed"]),
        (lambda module, optimizer: optimizer.zero_grad(), []),
        (lambda module, optimizer: module.zero_grad(set_to_none=False), []),
        (by_hand, []),
    ],
)
def test_a_forgotten_zero_grad_is_named_and_accumulation_is_not(clear, kinds, batches_a_step):
    module, optimizer = parts()
    with lk.watch(module, optimizer) as run:
        for number, (x, y) in enumerate(batches(18), 1):
            (loss := F.cross_entropy(module(x), y)).backward()
            if number % batches_a_step == 0:
                optimizer.step()
                pickle.dumps(copy.deepcopy(module))
                clear(module, optimizer)
            run.log(loss)
    assert [finding.kind for finding in run.gradients.findings] == kinds
    assert not any(w._backward_hooks or w._post_accumulate_grad_hooks for w in module.parameters())


def test_gradients_that_are_set_by_hand_are_not_left_over():
    module, optimizer = parts()
    weights = list(module.parameters())
    with lk.watch(module, optimizer) as run:
        for x, y in batches(6):
            loss = F.cross_entropy(module(x), y)
            for weight, gradient in zip(weights, torch.autograd.grad(loss, weights), strict=True):
                weight.grad = gradient
            optimizer.step()
            run.log(loss)
    assert run.gradients.findings == []


def test_what_is_recorded_unasked_cannot_be_logged_as_a_metric():
    with pytest.raises(ValueError, match="records 'lr' by itself"), lk.watch(*parts()) as run:
        run.log(1.0, lr=0.1)
