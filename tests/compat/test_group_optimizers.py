"""`mint.optim` against torch's optimizers, and `experimental.optim` within labkit's tools."""

import numpy as np
import pytest
import torch

import labkit as lk
from labkit.widgets import LivePlot


def weights_and_gradients(steps=6):
    random = np.random.RandomState(0)
    return random.randn(2, 3).astype(np.float32), random.randn(steps, 2, 3).astype(np.float32)


@pytest.mark.parametrize(
    ("path", "options"),
    [
        ("mint.optim.Adam", {"eps": 0.1, "weight_decay": 0.2, "maximize": True}),
        ("mint.optim.Adam", {"betas": (0.5, 0.3), "amsgrad": True}),
        ("mint.optim.AdamW", {"eps": 0.1, "weight_decay": 0.2}),
        ("mint.optim.SGD", {"momentum": 0.9, "dampening": 0.4, "weight_decay": 0.1}),
        ("mint.optim.SGD", {"momentum": 0.9, "nesterov": True}),
        ("experimental.optim.Adam", {"betas": (0.5, 0.3), "amsgrad": True}),
        ("experimental.optim.SGD", {"momentum": 0.9, "dampening": 0.4}),
        *((f"experimental.optim.{name}", {}) for name in ("RAdam", "NAdam", "ASGD", "Rprop")),
    ],
)
def test_updates_are_torchs_and_a_skipped_one_changes_nothing(ms, path, options):
    start, gradients = weights_and_gradients(9)
    ours, theirs = ms.Parameter(start, "w"), torch.tensor(start, requires_grad=True)
    optimizer = eval(f"ms.{path}")([ours], 0.1, **options)
    peer = getattr(torch.optim, path.rpartition(".")[2])([theirs], 0.1, **options)
    for gradient in gradients:
        optimizer((ms.Tensor(gradient * np.nan),), ms.Tensor(True))
        optimizer((ms.Tensor(gradient),))
        theirs.grad = torch.tensor(gradient)
        peer.step()
    np.testing.assert_allclose(ours.asnumpy(), theirs.detach(), atol=1e-5)


def test_a_groups_settings_can_be_changed_between_steps(ms):
    weight = ms.Parameter([1.0], "w")
    optimizer = ms.mint.optim.SGD([{"params": []}, {"params": weight}], 0.5)
    optimizer((ms.Tensor([1.0]),))
    optimizer.param_groups[1].update(lr=0.25, weight_decay=2.0)
    optimizer((ms.Tensor([1.0]),))
    assert weight.item() == 0.5 - 0.25 * (1 + 2 * 0.5)


def test_a_programs_own_optimizer_and_scheduler(ms):
    optim = ms.experimental.optim

    class Sign(optim.Optimizer):
        def construct(self, gradients):
            for number, group in enumerate(self.param_groups):
                start = self.group_start_id[number]
                for weight, gradient in zip(group["params"], gradients[start:], strict=False):
                    weight.set_data(weight - group["lr"] * gradient.sign())

    class Halving(optim.lr_scheduler.LRScheduler):
        def get_lr(self):
            return [rate * 0.5**self.last_epoch for rate in self.base_lrs]

    first, second = ms.Parameter([0.0], "a"), ms.Parameter([0.0], "b")
    optimizer = Sign([first], {"lr": 1.0})
    optimizer.add_param_group({"params": second, "lr": 4.0})
    scheduler = Halving(optimizer)
    for _ in range(2):
        optimizer((ms.Tensor([-3.0]), ms.Tensor([2.0])))
        scheduler.step()
    assert (first.item(), second.item()) == (1.5, -6)


def scheduled_model(ms):
    lk.set_seed(1)
    net = ms.mint.nn.Linear(3, 1)
    optimizer = ms.experimental.optim.NAdam(net.trainable_params(), 0.1)
    schedule = ms.experimental.optim.lr_scheduler.CosineAnnealingWarmRestarts(optimizer, 3, 2)
    stepping = ms.train.LambdaCallback(on_train_step_end=lambda context: schedule.step())
    return lk.Model(net, ms.mint.nn.MSELoss(), optimizer), stepping


def test_a_resumed_run_goes_on_with_its_schedule(ms, tmp_path):
    x = np.random.RandomState(0).randn(8, 3).astype(np.float32)
    rows = x, x[:, :1]
    whole, stepping = scheduled_model(ms)
    whole.fit(4, rows, batch_size=4, callbacks=[stepping])
    for epochs in (2, 4):
        model, stepping = scheduled_model(ms)
        model.fit(epochs, rows, batch_size=4, callbacks=[stepping], resume=tmp_path)
    phases = [0, 1 / 3, 2 / 3, 0, 1 / 6, 2 / 6, 3 / 6, 4 / 6]
    rates = [0.05 * (1 + np.cos(np.pi * phase)) for phase in phases]
    assert model.history["lr"].tolist() == pytest.approx(rates, rel=1e-5)
    assert model.predict(x).tolist() == whole.predict(x).tolist()


def test_a_scheduler_that_steps_within_a_replayed_cell_keeps_counting(ms):
    lk.set_context(capture="on")
    net = ms.mint.nn.Linear(3, 1)
    optimizer = ms.experimental.optim.SGD(net.trainable_params(), 0.1)

    class Step(ms.nn.TrainOneStepCell):
        def construct(self, *batch):
            loss = super().construct(*batch)
            self.schedule.step()
            return loss

    step = Step(ms.nn.WithLossCell(net, ms.mint.nn.MSELoss()), optimizer)
    step.schedule = ms.experimental.optim.lr_scheduler.StepLR(optimizer, 10, 0.5)
    x = np.ones((80, 3), np.float32)
    lk.Model(step).fit(1, (x, x[:, :1]), batch_size=2)
    assert optimizer.lrs[0].item() == pytest.approx(0.1 / 16)


def test_a_plain_checkpoint_leaves_the_schedule_to_the_program(ms, tmp_path):
    """In MindSpore 2.10 it holds neither the rate nor the scheduler's place."""
    file = str(tmp_path / "optimizer.ckpt")
    for is_restarted in (False, True):
        optimizer = ms.mint.optim.AdamW([ms.Parameter([1.0], "w")], 0.1)
        scheduler = ms.experimental.optim.lr_scheduler.StepLR(optimizer, 1, 0.5)
        if is_restarted:
            assert ms.load_param_into_net(optimizer, ms.load_checkpoint(file)) == ([], [])
        scheduler.step()
        ms.save_checkpoint(optimizer, file)
    assert scheduler.get_last_lr()[0].item() == pytest.approx(0.05)
    assert ms.load_checkpoint(file).keys() == {"w", "exp_avg.w", "exp_avg_sq.w", "state_step"}


def test_a_rewind_undoes_what_a_callback_has_put_into_the_groups(ms):
    net, x = ms.mint.nn.Linear(3, 1), np.random.RandomState(0).randn(8, 3).astype(np.float32)
    optimizer = ms.mint.optim.AdamW(net.trainable_params(), 0.1)

    def change(context):
        if context.original_args().cur_step_num == 5:
            optimizer.param_groups[0].update(lr=0.05, weight_decay=0.3, betas=(0.5, 0.9))

    model = lk.Model(net, ms.mint.nn.MSELoss(), optimizer)
    callbacks = [ms.train.LambdaCallback(on_train_step_end=change)]
    model.fit(4, (x, x[:, :1]), batch_size=4, callbacks=callbacks)
    model.rewind(2)
    group = optimizer.param_groups[0]
    assert (float(group["lr"]), group["weight_decay"]) == pytest.approx((0.1, 0.01))


def test_an_update_is_replayed(ms):
    lk.set_context(capture="on")
    net, x = ms.mint.nn.Linear(3, 1), np.ones((80, 3), np.float32)
    model = lk.Model(net, ms.mint.nn.MSELoss(), ms.mint.optim.AdamW(net.trainable_params()))
    model.fit(1, (x, x[:, :1]), batch_size=2)
    assert "eagerly" not in str(model.explain())


def test_a_programs_own_loop_plots_its_losses_and_scheduled_rates(ms):
    weight, plot = ms.Parameter([4.0], "w"), LivePlot()
    optimizer = ms.mint.optim.SGD([weight], 0.25)
    scheduler = ms.experimental.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
    with lk.attach(plot):
        for _ in range(3):
            optimizer(ms.grad(lambda: ms.mint.square(weight).sum(), None, [weight])())
            scheduler.step()
    history = plot._chart.run.history
    assert history["lr"].tolist() == [0.25, 0.125, 0.0625]
    assert history["loss"].tolist() == [16, 4, 2.25]
