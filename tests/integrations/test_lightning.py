import lightning
import pytest
import pytorch_lightning
import torch
import torch.nn.functional as F
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins import MixedPrecision
from torch.utils.checkpoint import checkpoint
from torch.utils.data import DataLoader, TensorDataset

from labkit.integrations.lightning import LabkitCallback
from tests.integrations.steering import At
from tests.integrations.transformers_parts import (
    assert_same_weights,
    classifier,
    padded,
    reviews,
    with_lora,
)

pytestmark = [
    pytest.mark.cpu,
    pytest.mark.filterwarnings("ignore::UserWarning:(pytorch_)?lightning"),
]


def loader(seed=0, count=160, scale=1, **options):
    x = torch.randn(count, 8, generator=torch.Generator().manual_seed(seed))
    return DataLoader(TensorDataset(scale * x, (x[:, 0] > x[:, 1]).long()), 16, **options)


class Steps:
    def __init__(self, rate=0.01, last=torch.nn.Identity):
        torch.manual_seed(0)
        super().__init__()
        hidden = torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Dropout(0.1)
        self.net = torch.nn.Sequential(*hidden, torch.nn.Linear(32, 2), last())
        self.hparams["rate"] = rate
        self.losses, self.rates, self.validated = [], [], []

    def forward(self, x):
        return self.net(x)

    def training_step(self, batch):
        loss = F.cross_entropy(self(batch[0]), batch[1])
        self.losses.append(loss.item())
        self.log("loss", loss)
        return loss

    def on_before_optimizer_step(self, optimizer):
        self.rates.append(optimizer.param_groups[0]["lr"])

    def validation_step(self, batch):
        self.log("val_loss", F.cross_entropy(self(batch[0]), batch[1]))

    def on_validation_end(self):
        if not self.trainer.sanity_checking:
            self.validated.append(self.trainer.callback_metrics["val_loss"].item())

    def configure_optimizers(self):
        optimizer = torch.optim.Adam(self.parameters(), self.hparams.rate)
        return [optimizer], [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.9)]


class Plain(Steps, lightning.LightningModule):
    pass


class Checkpointed(Plain):
    def forward(self, x):
        return checkpoint(self.net, x, use_reentrant=False)


class WarmedUp(Plain):
    """It sets the rate within the optimizer's closure."""

    def on_before_optimizer_step(self, optimizer):
        optimizer.param_groups[0]["lr"] += 0.001
        super().on_before_optimizer_step(optimizer)


class Manual(Plain):
    automatic_optimization = False

    def training_step(self, batch):
        self.optimizers().zero_grad()
        self.manual_backward(super().training_step(batch))
        self.optimizers().step()


def fitted(module, *callbacks, data=None, valid=None, resume=None, package=lightning, **options):
    quiet = dict.fromkeys(["logger", "enable_progress_bar", "enable_model_summary"], False)
    quiet["enable_checkpointing"] = any(isinstance(each, ModelCheckpoint) for each in callbacks)
    options = {"max_epochs": 2, "accelerator": "cpu", **quiet, **options}
    trainer = package.Trainer(callbacks=list(callbacks), **options)
    trainer.fit(module, data or loader(shuffle=True), valid or loader(1, 48), ckpt_path=resume)
    return module


def scaled():
    return {"plugins": MixedPrecision("16-mixed", "cpu", torch.amp.GradScaler("cpu", 2.0**20))}


CASES = {
    "plain": (Plain, dict),
    "accumulated": (Plain, lambda: {"accumulate_grad_batches": 4}),
    "clipped": (Plain, lambda: {"gradient_clip_val": 0.3}),
    "bfloat16": (Plain, lambda: {"precision": "bf16-mixed"}),
    "float16": (Plain, scaled),
    "checkpointed": (Checkpointed, dict),
    "warmed up": (WarmedUp, dict),
    "manual": (Manual, dict),
    "manual float16": (Manual, scaled),
}


@pytest.mark.parametrize("case", CASES)
def test_it_has_the_modules_figures_and_changes_no_bit(case):
    kind, options = CASES[case]
    plain = fitted(kind(), **options())
    assert_same_weights(fitted(kind(), callback := LabkitCallback(), **options()), plain)
    history, size = callback.run.history, plain.trainer.accumulate_grad_batches
    epochs = torch.tensor(plain.losses).split(10)
    means = [group.mean().item() for epoch in epochs for group in epoch.split(size)]
    assert history.loss.tolist() == pytest.approx(means, rel=1e-6)
    assert history.lr.tolist() == pytest.approx(plain.rates)
    assert history.val_loss.dropna().tolist() == plain.validated
    assert history.groupby("epoch").size().to_dict() == {1: len(means) / 2, 2: len(means) / 2}
    assert (callback.run.status, callback.run.findings) == ("finished", ())
    assert callback.run.verdict.notes == ()
    assert callback.gradients.frame.grad_norm.max() < 10
    if "plugins" in options():
        assert history.overflow[0] and not history.overflow.iloc[-1]
        assert history.loss_scale.iloc[-1] == 2.0 ** (20 - history.overflow.sum())


def test_a_batch_that_is_passed_over_has_no_row():
    class Choosy(Plain):
        def training_step(self, batch, number):
            return super().training_step(batch) if number % 3 else None

    module = fitted(Choosy(), callback := LabkitCallback())
    assert callback.run.history.loss.tolist() == module.losses
    assert callback.run.findings == ()


@pytest.mark.parametrize("is_whole", [False, True])
def test_a_compiled_module_is_compiled_no_more_often(is_whole):
    class Quiet(Plain):
        def training_step(self, batch):
            return F.cross_entropy(self(batch[0]), batch[1])

    def graphs(*callbacks):
        def backend(graph, inputs):
            seen.append(graph)
            return graph

        torch.compiler.reset()
        module, seen = Quiet(), []
        if not is_whole:
            module.net = torch.compile(module.net, backend=backend)
        given = torch.compile(module, backend=backend) if is_whole else module
        fitted(given, *callbacks, limit_val_batches=0)
        return len(seen)

    assert graphs(callback := LabkitCallback()) == graphs() > 0
    assert len(callback.run.history) == 20
    assert callback.run.verdict.notes == ("The inspector is off, because the network is compiled.",)


def test_the_older_package_takes_it_too():
    class Older(Steps, pytorch_lightning.LightningModule):
        pass

    module = fitted(Older(), callback := LabkitCallback(), package=pytorch_lightning)
    assert callback.run.history.loss.tolist() == module.losses


def test_logged_figures_stand_at_their_own_steps_and_settings_are_kept():
    class Logging(Plain):
        def training_step(self, batch):
            self.log("both", float(self.global_step), on_epoch=True)
            if self.global_step % 7 == 0:
                self.log("seldom", 1.0)
            return super().training_step(batch)

        def on_train_epoch_end(self):
            self.log("late", float(self.current_epoch))

    module = fitted(Logging(), callback := LabkitCallback(), gradient_clip_val=2)
    history = callback.run.history.set_index("step")
    assert history.both_step.tolist() == list(range(20))
    assert history.both_epoch.dropna().to_dict() == {10: 4.5, 20: 14.5}
    assert history.seldom.dropna().to_dict() == {1: 1, 8: 1, 15: 1}
    assert history.late.dropna().to_dict() == {10: 0, 20: 1}
    assert history.train_loss.tolist() == module.losses
    assert len(history.columns) == 10
    expected = {"rate": 0.01, "batch_size": 16, "clip_grad_norm": 2, "scheduler": "ExponentialLR"}
    assert expected.items() <= callback.run.settings.items()


class Gan(lightning.LightningModule):
    automatic_optimization = False

    def __init__(self):
        torch.manual_seed(0)
        super().__init__()
        self.maker, self.judge = torch.nn.Linear(4, 8), torch.nn.Linear(8, 1)
        self.losses = []

    def training_step(self, batch):
        fake = self.maker(torch.randn(16, 4))
        for optimizer, name in zip(self.optimizers(), ("g_loss", "d_loss"), strict=True):
            with self.toggled_optimizer(optimizer):
                loss = F.softplus(-self.judge(fake if name == "g_loss" else batch[0])).mean()
                loss = loss + (name == "d_loss") * F.softplus(self.judge(fake.detach())).mean()
                optimizer.zero_grad()
                self.manual_backward(loss)
                optimizer.step()
            self.log(name, loss)
            self.losses.append(loss.item())

    def configure_optimizers(self):
        return [
            torch.optim.Adam(e.parameters(), r) for e, r in [(self.maker, 0.01), (self.judge, 0.02)]
        ]


def test_several_optimizers_share_a_row():
    plain = fitted(Gan())
    assert_same_weights(fitted(Gan(), callback := LabkitCallback()), plain)
    history = callback.run.history
    assert history[["g_loss", "d_loss"]].to_numpy().ravel().tolist() == plain.losses
    assert [*history.lr.unique(), *history.lr_2.unique()] == pytest.approx([0.01, 0.02])
    assert callback.gradients.frame.dropna(subset="grad_norm").layer.nunique() == 2
    assert (callback.run.findings, callback.run.verdict.notes) == ((), ())


def test_lightnings_own_resuming_goes_on_with_the_history(tmp_path):
    saver = ModelCheckpoint(tmp_path, "{epoch}", save_top_k=-1)
    fitted(Plain(), first := LabkitCallback(), saver)
    resume = tmp_path / "epoch=0.ckpt"
    plain = fitted(Plain(), resume=resume)
    assert_same_weights(fitted(Plain(), second := LabkitCallback(), resume=resume), plain)
    history = second.run.history
    assert history.loss.tolist() == [*first.run.history.loss[:10], *plain.losses]
    assert history.val_loss.dropna().index.tolist() == [9, 19]
    assert (second.run.parent, second.run.steps_done) == (first.run.id, 20)
    assert torch.load(resume, weights_only=True)["global_step"] == 10


def test_an_epochs_figures_are_in_its_checkpoint(tmp_path):
    class Logging(Plain):
        def on_train_epoch_end(self):
            self.log("late", float(self.current_epoch))

    saver = ModelCheckpoint(tmp_path, save_on_train_epoch_end=True)
    fitted(Logging(), LabkitCallback(), saver, max_epochs=1)
    fitted(Logging(), callback := LabkitCallback(), resume=saver.best_model_path)
    assert callback.run.history.late.dropna().to_dict() == {9: 0, 19: 1}


def test_half_a_steps_logs_and_a_pass_without_gradients_are_left_out():
    fitted(Plain(), callback := LabkitCallback(), accumulate_grad_batches=4, val_check_interval=5)
    assert list(callback.run.history)[5:] == ["train_loss", "val_loss"]
    (module := Plain()).net[2] = torch.nn.BatchNorm1d(32)
    fitted(module, callback, lightning.pytorch.callbacks.StochasticWeightAveraging(0.01, 1))
    assert callback.run.history.loss.tolist() == module.losses[:20]


def test_a_second_fit_goes_on_and_a_new_trainer_starts_afresh():
    module = fitted(Plain(), callback := LabkitCallback())
    module.trainer.fit_loop.max_epochs = 3
    module.trainer.fit(module, loader(shuffle=True), loader(1, 48))
    assert callback.run.history.loss.tolist() == module.losses
    fitted(Plain(), callback, max_epochs=1)
    assert len(callback.run.history) == 10


@pytest.mark.usefixtures("views_see_each_step")
def test_the_controls_scale_the_rate_and_stop_before_the_least_epochs():
    callback = LabkitCallback(views=[At(3, multiplier=0.5), At(6, stop=True)])
    module = fitted(Plain(), callback, min_epochs=2, min_steps=15)

    class Halved(Plain):
        def on_train_batch_start(self, batch, number):
            self.optimizers().param_groups[0]["lr"] = 0.01 if number < 3 else 0.005

    assert_same_weights(module, fitted(Halved(), max_steps=6))
    assert callback.run.history.lr.tolist() == pytest.approx([0.01] * 3 + [0.005] * 3)
    assert (callback.run.status, module.trainer.min_epochs) == ("stopped", 2)


def test_an_error_ends_the_run():
    class Failing(Plain):
        def training_step(self, batch):
            return super().training_step(batch) * (1 / (4 - self.global_step))

    with pytest.raises(ZeroDivisionError):
        fitted(Failing(), callback := LabkitCallback())
    assert (callback.run.status, len(callback.run.history)) == ("failed", 4)


class HalfUpdated(Plain):
    def configure_optimizers(self):
        return torch.optim.Adam(self.net[0].parameters())


@pytest.mark.parametrize(
    ("make", "options", "kind"),
    [
        (lambda: Plain(last=lambda: torch.nn.Softmax(1)), {}, "output_mismatch"),
        (HalfUpdated, {}, "not_updated"),
        (Plain, {"data": loader(scale=255, shuffle=True)}, "input_scale"),
        (Plain, {"valid": loader(count=48)}, "validation_leak"),
    ],
)
def test_a_planted_bug_is_named(make, options, kind):
    fitted(make(), callback := LabkitCallback(), max_epochs=3, **options)
    assert callback.run.findings[0].kind == kind


def test_a_healthy_lora_run_raises_nothing():
    class Tuned(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = with_lora(classifier(initializer_range=0.15)).train()

        def training_step(self, batch):
            return self.net(**batch).loss

        def validation_step(self, batch):
            self.log("val_loss", self.net(**batch).loss, batch_size=8)

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters(), 2e-3)

    data = DataLoader(reviews(), 8, shuffle=True, collate_fn=padded)
    valid = DataLoader(reviews(32, 1), 8, collate_fn=padded)
    fitted(Tuned(), callback := LabkitCallback(), data=data, valid=valid, max_epochs=4)
    assert (callback.run.findings, callback.run.verdict.notes) == ((), ())
    assert "no_gradient" in callback.run.verdict.checked
