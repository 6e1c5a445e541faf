"""Real pretrained models with LoRA, through Model and through Trainer, with an audit of each."""

import pytest
import torch
import transformers
from torch.utils.data import DataLoader

from benchmarks.fine_tuning import BERT, GPT, pretrained, texts
from labkit import Model
from labkit.analysis import GradientRecorder
from labkit.integrations.huggingface import LabkitCallback
from labkit.privacy import audit
from tests.integrations.transformers_parts import assert_same_weights

pytestmark = [pytest.mark.slow, pytest.mark.cpu]

EPOCHS, RATE, STEPS = 4, 1e-3, 64


def parts_of(name):
    network, tokenizer, collator = pretrained(name)
    return network, collator, *texts(name, tokenizer, 256).train_test_split(0.5, seed=0).values()


def model_of(name):
    network, _, collator = pretrained(name)
    optimizer = torch.optim.AdamW(network.parameters(), RATE)
    scheduler = transformers.get_linear_schedule_with_warmup(optimizer, 6, STEPS)
    options = {"scheduler": scheduler, "collate_fn": collator, "clip_grad_norm": 1.0}
    return Model(network, optimizer=optimizer, metrics=["acc", "loss"], **options)


def assert_shows_a_leak(report, name):
    if name == GPT:
        assert report.summary.auc_low["by_token"] > 0.5
        assert report.summary.auc["by_token"] > report.summary.auc["loss"]
    else:
        assert report.summary.auc["combined"] > 0.5


@pytest.mark.parametrize("name", [BERT, GPT])
def test_through_model(name, tmp_path):
    *_, members, others = parts_of(name)
    before = (model := model_of(name)).eval(others)
    recorder = GradientRecorder()
    model.fit(EPOCHS, members, others, callbacks=recorder, batch_size=8, resume=tmp_path)
    assert [each.kind for each in recorder.findings if each.kind != "overfitting"] == []
    assert model.history.val_loss.min() < before["loss"]
    assert model.history.acc.iloc[-1] > before["acc"]
    trained = sum(each.nbytes for each in model.network.parameters() if each.requires_grad)
    assert max(each.stat().st_size for each in tmp_path.glob("*.ckpt")) < 3 * trained + 300_000
    references = {"references": 2} if name == BERT else {}
    assert_shows_a_leak(audit(model, members, others, **references), name)


@pytest.mark.parametrize("name", [BERT, GPT])
def test_through_trainer(name, tmp_path):
    def trained(*callbacks):
        network, collator, members, others = parts_of(name)
        schedule = {"num_train_epochs": EPOCHS, "learning_rate": RATE, "warmup_steps": 6}
        strategies = {"eval_strategy": "epoch", "save_strategy": "no", "logging_steps": 1}
        args = transformers.TrainingArguments(tmp_path, use_cpu=True, **schedule, **strategies)
        trainer = transformers.Trainer(
            network, args, collator, members, others, callbacks=[*callbacks]
        )
        trainer.train()
        return trainer

    plain, trainer = trained(), trained(callback := LabkitCallback())
    assert_same_weights(trainer.model, plain.model)
    losses = [each["loss"] for each in plain.state.log_history if "loss" in each]
    assert callback.run.history.loss.tolist() == losses
    assert [each.kind for each in callback.run.findings if each.kind != "overfitting"] == []
    sets, options = (trainer.train_dataset, trainer.eval_dataset), {}
    if name == BERT:
        sets = [DataLoader(each, 8, collate_fn=trainer.data_collator) for each in sets]
        options = {"build": lambda: model_of(name), "epochs": EPOCHS, "references": 2}
    assert_shows_a_leak(audit(trainer.model, *sets, **options), name)
