import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers

import labkit as lk
from labkit.integrations.huggingface import LabkitCallback
from tests.integrations.steering import At
from tests.integrations.transformers_parts import (
    assert_same_weights,
    classifier,
    language_model,
    padded,
    reviews,
    sequences,
    with_lora,
)

pytestmark = pytest.mark.cpu


@pytest.fixture
def trainer_of(tmp_path):
    def make(network, callback=None, *, kind=transformers.Trainer, parts=(), **arguments):
        rows = sequences if network.config.model_type == "gpt2" else reviews
        usual = {"max_steps": 12, "learning_rate": 2e-3, "logging_steps": 1, "save_strategy": "no"}
        quiet = {"disable_tqdm": True, "use_cpu": True}
        args = transformers.TrainingArguments(tmp_path, **quiet, **usual | arguments)
        data = {"train_dataset": rows(), "eval_dataset": rows(32, 1)} | dict(parts)
        return kind(network, args, padded, callbacks=[callback] if callback else [], **data)

    return make


def logged(trainer, name):
    return [each[name] for each in trainer.state.log_history if name in each]


class WithPenalty(transformers.Trainer):
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        outputs = model(**inputs)
        loss = outputs.loss + outputs.logits.square().mean()
        return (loss, outputs) if return_outputs else loss


CHECKPOINTED = {"gradient_checkpointing": True}
CASES = {
    "plain": (classifier, {}),
    "accumulated": (classifier, {"gradient_accumulation_steps": 3}),
    "accumulated tokens": (language_model, {"gradient_accumulation_steps": 3}),
    "clipped": (language_model, {"max_grad_norm": 0.3, "warmup_steps": 4}),
    "bfloat16": (language_model, {"bf16": True}),
    "evaluated": (classifier, {"eval_strategy": "steps", "eval_steps": 5, "eval_on_start": True}),
    "checkpointed": (language_model, CHECKPOINTED),
    "reentrant": (
        classifier,
        CHECKPOINTED | {"gradient_checkpointing_kwargs": {"use_reentrant": True}},
    ),
    "checkpointed lora": (lambda: with_lora(language_model()), CHECKPOINTED),
    "smoothed labels": (classifier, {"label_smoothing_factor": 0.1}),
    "own loss": (classifier, {"kind": WithPenalty}),
    "adafactor": (classifier, {"optim": "adafactor"}),
}


@pytest.mark.parametrize("case", CASES)
def test_it_has_the_trainers_figures_and_changes_no_bit(trainer_of, case):
    make, arguments = CASES[case]
    (plain := trainer_of(make(), **arguments)).train()
    (trainer := trainer_of(make(), callback := LabkitCallback(), **arguments)).train()
    assert_same_weights(trainer.model, plain.model)
    history = callback.run.history
    assert history.loss.tolist() == logged(plain, "loss")
    assert history.grad_norm.tolist() == logged(plain, "grad_norm")
    assert history.lr.tolist() == pytest.approx(logged(plain, "learning_rate"))
    assert (callback.run.status, callback.run.findings) == ("finished", ())
    assert callback.run.verdict.notes == ()
    frame = callback.gradients.frame
    norms = frame.assign(square=frame.grad_norm**2).groupby("step").square.sum() ** 0.5
    clipped = history.set_index("step").grad_norm.clip(upper=plain.args.max_grad_norm)
    assert {1, 2, 5, 10} <= set(norms.index)
    assert norms.tolist() == pytest.approx(clipped[norms.index].tolist(), rel=1e-3)
    assert "training_step" not in vars(trainer)


def test_a_loss_scale_and_its_skipped_steps_are_recorded(trainer_of):
    def trained(callback):
        trainer = trainer_of(classifier(), callback)
        # Accelerate makes a scaler only for a GPU.
        trainer.accelerator.scaler = torch.amp.GradScaler("cpu", 2.0**20)
        trainer.accelerator.native_amp, trainer.accelerator.state._mixed_precision = True, "fp16"
        trainer.train()
        return trainer

    plain, trainer = trained(None), trained(callback := LabkitCallback())
    assert_same_weights(trainer.model, plain.model)
    history = callback.run.history
    assert history.loss.tolist() == logged(plain, "loss")
    assert history.overflow.tolist() == (~np.isfinite(logged(plain, "grad_norm"))).tolist()
    assert 0 < history.overflow.sum() < 12
    assert history.loss_scale.iloc[-1] == 2.0 ** (20 - history.overflow[:-1].sum())
    assert callback.run.findings == ()


def test_each_step_has_a_row_however_seldom_the_trainer_logs(trainer_of):
    arguments = {"max_steps": -1, "num_train_epochs": 2, "logging_steps": 16}
    metric = {"compute_metrics": lambda p: {"acc": (p[0].argmax(1) == p[1]).mean()}}
    callback = LabkitCallback()
    trainer = trainer_of(classifier(), callback, eval_strategy="epoch", parts=metric, **arguments)
    trainer.train()
    history = callback.run.history
    assert list(history)[5:] == ["grad_norm", "val_loss", "val_acc"]
    assert history.groupby("epoch").loss.mean().tolist() == pytest.approx(logged(trainer, "loss"))
    assert history.dropna().step.tolist() == [16, 32]
    assert history.val_loss.dropna().tolist() == logged(trainer, "eval_loss")
    assert history.val_acc.dropna().tolist() == logged(trainer, "eval_acc")
    trainer.evaluate()
    assert callback.run.history.equals(history)


def test_the_run_is_kept_with_the_trainers_settings_and_no_secret(trainer_of, tmp_path):
    lk.set_context(runs=tmp_path / "runs")
    callback = LabkitCallback(name="first", settings={"data": "reviews"})
    arguments = {"weight_decay": 0.1, "warmup_steps": 2, "hub_token": "hf_secret"}
    trainer_of(classifier(), callback, max_steps=3, **arguments).train()
    kept = lk.Runs()["first"]
    expected = {"learning_rate": 2e-3, "weight_decay": 0.1, "warmup_steps": 2, "batch_size": 8}
    expected |= {"data": "reviews", "clip_grad_norm": 1.0, "lr_scheduler_type": "linear"}
    assert expected.items() <= kept.settings.items()
    assert "hf_secret" not in str(kept.settings)
    assert kept.history.loss.tolist() == callback.run.history.loss.tolist()


@pytest.mark.parametrize("restores", [False, True])
def test_the_trainers_own_resuming_goes_on_with_the_history(trainer_of, tmp_path, restores):
    arguments = {"save_strategy": "steps", "save_steps": 5, "eval_strategy": "steps"}
    arguments |= {"eval_steps": 5, "restore_callback_states_from_checkpoint": restores}
    (whole := trainer_of(classifier(), first := LabkitCallback(), **arguments)).train()
    trainer = trainer_of(classifier(), second := LabkitCallback(), **arguments)
    trainer.train(resume_from_checkpoint=str(tmp_path / "checkpoint-5"))
    assert_same_weights(trainer.model, whole.model)
    assert second.run.history.drop(columns="seconds").equals(
        first.run.history.drop(columns="seconds")
    )
    assert (second.run.parent, second.run.steps_done) == (first.run.id, 12)


@pytest.mark.parametrize("has_history", [False, True])
def test_a_checkpoint_without_a_history_or_with_one_of_format_1(trainer_of, tmp_path, has_history):
    (whole := trainer_of(classifier(), save_strategy="steps", save_steps=5)).train()
    if has_history:
        sample = Path(__file__).parents[1] / "data/histories/trainer-format-1.pt"
        shutil.copy(sample, tmp_path / "checkpoint-5/labkit_history.pt")
    trainer_of(classifier(), callback := LabkitCallback()).train(str(tmp_path / "checkpoint-5"))
    expected = logged(whole, "loss")[0 if has_history else 5 :]
    assert callback.run.history.loss.tolist() == pytest.approx(expected, rel=1e-3)
    assert callback.run.steps_done == 12


@pytest.mark.usefixtures("views_see_each_step")
def test_the_controls_scale_the_rate_and_stop(trainer_of):
    callback = LabkitCallback(views=[At(3, multiplier=0.5), At(6, stop=True)])
    (trainer := trainer_of(classifier(), callback, lr_scheduler_type="constant")).train()
    optimizer = torch.optim.AdamW((net := classifier()).parameters(), 2e-3, weight_decay=0)
    halved = torch.optim.lr_scheduler.StepLR(optimizer, 3, 0.5)
    trainer_of(net, max_steps=6, parts={"optimizers": (optimizer, halved)}).train()
    torch.testing.assert_close(trainer.model.state_dict(), net.state_dict(), atol=1e-4, rtol=0)
    assert callback.run.history.lr.tolist() == pytest.approx([2e-3] * 3 + [1e-3] * 3)
    assert (callback.run.status, trainer.state.global_step) == ("stopped", 6)


@pytest.mark.parametrize(
    ("error", "status"), [(ZeroDivisionError, "failed"), (KeyboardInterrupt, "interrupted")]
)
def test_an_error_ends_the_run_and_the_callback_serves_again(trainer_of, error, status):
    def fail(*_):
        if trainer.state.global_step == 4:
            raise error

    trainer = trainer_of(classifier())
    trainer.add_callback(callback := LabkitCallback())
    with trainer.model.classifier.register_forward_hook(fail), pytest.raises(error):
        trainer.train()
    failed = callback.run
    assert (failed.status, len(failed.history)) == (status, 4)
    trainer.train()
    assert (callback.run.status, len(callback.run.history)) == ("finished", 12)


@pytest.mark.slow
def test_a_compiled_network_gives_the_same_bits(trainer_of):
    (plain := trainer_of(classifier(n_layers=1), torch_compile=True)).train()
    trainer = trainer_of(classifier(n_layers=1), callback := LabkitCallback(), torch_compile=True)
    trainer.train()
    assert_same_weights(trainer.model, plain.model)
    with pytest.raises(RuntimeError, match="the network is compiled"):
        callback.gradients  # noqa: B018


def detached(network):
    network.pre_classifier.register_forward_pre_hook(lambda _, args: args[0].detach())
    return network


def with_softmax(network):
    network.classifier = torch.nn.Sequential(network.classifier, torch.nn.Softmax(1))
    return network


def with_nan(network):
    network.distilbert.transformer.layer[1].ffn.activation = torch.nn.Threshold(0, torch.nan)
    return network


@pytest.mark.parametrize(
    ("bug", "arguments", "kind"),
    [
        (lambda net: net, {"learning_rate": 0.5}, "rate_too_high"),
        (detached, {}, "no_gradient"),
        (with_softmax, {}, "output_mismatch"),
        (with_nan, {}, "non_finite"),
        (lambda net: net, {"parts": {"eval_dataset": reviews(32)}}, "validation_leak"),
    ],
)
def test_a_planted_bug_is_named(trainer_of, bug, arguments, kind):
    callback = LabkitCallback()
    trainer_of(
        bug(classifier()), callback, max_steps=48, eval_strategy="epoch", **arguments
    ).train()
    assert callback.run.findings[0].kind == kind


@pytest.mark.parametrize("make", [classifier, language_model])
def test_a_healthy_lora_run_raises_nothing(trainer_of, make):
    arguments = {"max_steps": 64, "eval_strategy": "epoch", "warmup_steps": 6}
    network = with_lora(make(initializer_range=0.15))  # So that the frozen layers pass signal on.
    trainer_of(network, callback := LabkitCallback(), **arguments).train()
    assert (np.diff(callback.run.history.val_loss.dropna()) < 0).all()
    assert (callback.run.findings, callback.run.verdict.notes) == ((), ())
    assert {"no_gradient", "validation_leak", "rate_too_low"} <= set(callback.run.verdict.checked)


def test_a_leak_of_texts_shows_however_they_are_padded(trainer_of):
    data = {"eval_dataset": sequences(32)}
    callback = LabkitCallback()
    trainer_of(language_model(), callback, max_steps=32, eval_strategy="epoch", parts=data).train()
    assert callback.run.findings[0].rows[:5] == (0, 1, 2, 3, 4)
    assert callback.run.findings[0].message.startswith("32 of the 32 validation rows")
