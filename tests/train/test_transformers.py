import copy
import math
from pathlib import Path

import datasets
import numpy as np
import peft
import pytest
import torch
import torch.nn.functional as F
import transformers
from torch.utils.data import DataLoader

import labkit as lk
from labkit import Model
from labkit.analysis import ExampleRecorder, find_lr
from labkit.privacy import audit
from labkit.train import LambdaCallback, ModelCheckpoint
from labkit.widgets import ExampleBrowser
from tests.integrations.transformers_parts import (
    VOCABULARY,
    assert_same_weights,
    classifier,
    language_model,
    padded,
    reviews,
    sequences,
    with_lora,
)

pytestmark = pytest.mark.cpu


def model_of(network, rate=2e-3, **options):
    optimizer = torch.optim.AdamW(network.parameters(), rate)
    return Model(network, optimizer=optimizer, **{"collate_fn": padded} | options)


def rows_for(network, *args):
    return (sequences if network.config.model_type == "gpt2" else reviews)(*args)


def lora_gpt():
    return with_lora(language_model())


def untyped_lora():
    return peft.get_peft_model(classifier(), peft.LoraConfig(target_modules=["v_lin"]))


NETWORKS = [classifier, language_model, lora_gpt, lambda: with_lora(classifier()), untyped_lora]


@pytest.mark.parametrize("make", NETWORKS)
def test_it_trains_and_validates_as_a_torch_loop_does(make):
    batches = list(DataLoader(rows_for(make(), 24), 8, collate_fn=padded))
    plain = make().train()
    optimizer, losses = torch.optim.AdamW(plain.parameters(), 2e-3), []
    for batch in batches:
        optimizer.zero_grad()
        losses.append(plain(**batch).loss)
        losses[-1].backward()
        optimizer.step()
    model, valid = model_of(make()), rows_for(plain, 20, 1)
    model.fit(1, batches, valid, batch_size=8)
    assert_same_weights(model.network, plain)
    assert model.history.loss.tolist() == [each.item() for each in losses]
    whole = plain.eval()(**padded(list(valid))).loss.item()
    assert model.history.val_loss.iloc[-1] == pytest.approx(whole, rel=1e-5)


def tagger():
    config = classifier().config
    config.num_labels = 5
    return transformers.DistilBertForTokenClassification(config)


@pytest.mark.parametrize(("make", "shift"), [(language_model, 1), (tagger, 0)])
def test_metrics_skip_ignored_labels_and_follow_the_models_shift(make, shift):
    network = make().eval()
    classes = VOCABULARY if shift else 5  # As many as there are tokens, so shapes cannot tell.
    ids = torch.randint(2, VOCABULARY, (12, classes + shift))
    labels = (ids % classes).where(torch.rand(ids.shape) < 0.7, -100)
    logits = network(ids).logits.detach()[:, :classes].flatten(0, 1)
    targets = labels[:, shift:].flatten()
    counts = targets != -100
    batches = [
        {"input_ids": a, "labels": b} for a, b in zip(ids.split(5), labels.split(5), strict=True)
    ]
    found = Model(network, metrics=["acc", "perplexity", "loss", "macro_f1"]).eval(batches)
    assert found["acc"] == pytest.approx(
        (logits.argmax(1) == targets)[counts].double().mean().item()
    )
    assert found["loss"] == pytest.approx(loss := F.cross_entropy(logits, targets).item(), 1e-5)
    assert found["perplexity"] == pytest.approx(math.exp(loss), 1e-4)


def test_a_dataset_is_shuffled_split_and_predicted_in_order():
    data = reviews(100).cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
    model = model_of(classifier(), metrics=["acc"])
    model.fit(4, data, validation_split=0.2, batch_size=8)
    train, valid = model.splits
    assert (len(train), len(valid), len(model.history)) == (80, 20, 40)
    assert set(train["text"]).isdisjoint(valid["text"])
    assert model.class_names == ["bad", "good"]
    expected = model.network.eval()(**padded(list(valid))).logits.detach()
    np.testing.assert_allclose(model.predict(valid, batch_size=6).logits, expected, atol=1e-5)
    share = np.mean(expected.argmax(1).numpy() == valid["label"][:])
    assert model.eval(valid)["acc"] == model.history.acc.iloc[-1] == share > 0.8


def test_a_loss_of_ones_own_gets_the_logits_so_rows_can_be_followed():
    data = reviews(48).cast_column("label", datasets.ClassLabel(names=["bad", "good"]))
    model = model_of(classifier(), loss_fn=torch.nn.CrossEntropyLoss(), metrics=["acc"])
    model.fit(2, data, data, callbacks=(recorder := ExampleRecorder()), class_weight="balanced")
    logits = model.network.eval()(**padded(list(data))).logits
    losses = F.cross_entropy(logits, torch.tensor(data["label"][:]), reduction="none")
    assert model.predictions(data).loss.tolist() == pytest.approx(losses.tolist(), abs=1e-5)
    assert "good" in ExampleBrowser(recorder)._caption()


def test_rows_of_one_length_need_no_collator():
    data = datasets.Dataset.from_dict({"input_ids": [[1, 2], [3, 4]] * 4, "mood": [0, 1] * 4})
    model = model_of(classifier(dropout=0, attention_dropout=0), rate=0, collate_fn=None)
    model.fit(1, data, data.to_iterable_dataset(), label="mood")
    expected = model.network.eval()(torch.tensor([[1, 2], [3, 4]]), labels=torch.tensor([0, 1]))
    assert model.history.val_loss[0] == pytest.approx(expected.loss.item())


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (reviews, "'input_ids' differ in length.*collate_fn"),
        (lambda: reviews().remove_columns("input_ids"), "'text' does not hold numbers"),
        (lambda: reviews().train_test_split(0.5), r"splits \['train', 'test'\]"),
        (lambda: datasets.Dataset.from_dict({"input_ids": [[1, 2]]}), "'logits' and no 'loss'"),
    ],
)
def test_data_that_cannot_serve_is_named(data, message):
    with pytest.raises((TypeError, ValueError), match=message):
        model_of(classifier(), collate_fn=None).train(1, data())


def test_a_split_of_plain_numbers_is_stratified_and_outlasts_a_shuffle():
    data = reviews(50).map(lambda _, at: {"label": int(at < 10)}, with_indices=True)
    model, held_out = model_of(classifier()), []
    for seed in range(2):
        model.fit(1, data.shuffle(seed), validation_split=0.2)
        held_out.append(set(model.splits.valid["text"]))
        assert sum(model.splits.valid["label"]) == 2
    assert held_out[0] == held_out[1]


def test_a_stream_is_shuffled_anew_in_each_epoch():
    stream, firsts = reviews(32).to_iterable_dataset(4).shuffle(seed=0, buffer_size=8), []
    spy = LambdaCallback(
        on_train_step_end=lambda run: firsts.append(
            str(run.original_args().train_dataset_element[0])
        )
    )
    model_of(classifier()).train(3, stream, spy)
    assert len(set(firsts)) == 3


def test_predict_needs_no_labels_and_leaves_out_a_cache():
    rows = datasets.Dataset.from_dict({"input_ids": [[1, 2, 3]] * 5, "label": [-1] * 5})
    for network in (classifier(), language_model()):
        expected = network.eval()(torch.tensor(rows["input_ids"][:])).logits.detach()
        found = Model(network).predict(rows, batch_size=2).logits
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_prompt_tuning_has_metrics():
    config = peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=3)
    model = model_of(peft.get_peft_model(language_model(), config), metrics=["perplexity"])
    rows = sequences(4)
    logits = model.network.eval()(**(batch := padded(list(rows)))).logits[:, 3:-1]
    loss = F.cross_entropy(logits.flatten(0, 1), batch["labels"][:, 1:].flatten())
    assert model.eval(rows)["perplexity"] == pytest.approx(loss.exp().item(), 1e-4)


def test_a_built_in_loss_is_refused_for_labels_of_tokens():
    with pytest.raises(ValueError, match="Leave 'loss_fn' out"):
        model_of(language_model(), loss_fn=torch.nn.CrossEntropyLoss()).train(1, sequences(4))


def test_the_check_and_the_rate_search_take_a_dataset():
    model = model_of(network := classifier())
    before = copy.deepcopy(network)
    assert model.check(reviews(), batch_size=8).findings == ()
    assert len(find_lr(model, reviews(), steps=10, batch_size=8).frame) > 3
    assert_same_weights(network, before)


def test_other_networks_are_still_replayed_once_transformers_has_made_one():
    classifier()  # This adds a method to torch's Module.
    lk.set_context(capture="on")
    net = lk.nn.Dense(1, 1)
    model = Model(net, lk.nn.MSELoss(), lk.nn.SGD(net.trainable_params()))
    model.train(20, (np.ones((4, 1)), np.ones((4, 1))))
    assert "replayed whole" in model.explain()


def bytes_that_train(network):
    return sum(each.nbytes for each in network.parameters() if each.requires_grad)


def test_with_peft_checkpoints_and_snapshots_hold_only_what_trains(tmp_path):
    def make():
        return model_of(with_lora(language_model(n_embd=256)))

    (whole := make()).train(2, sequences(16), batch_size=8)
    make().train(1, sequences(16), batch_size=8, resume=tmp_path)
    (resumed := make()).train(2, sequences(16), batch_size=8, resume=tmp_path)
    assert_same_weights(resumed.network, whole.network)
    adapters = 3 * bytes_that_train(whole.network)  # With Adam's two averages.
    assert max(each.stat().st_size for each in tmp_path.glob("*.ckpt")) < adapters + 150_000
    assert max(each.size for each in whole._course.timeline.legs[0].snapshots) < adapters + 50_000
    whole.rewind(1)
    whole.resume()
    assert_same_weights(resumed.network, whole.network)


def test_another_base_is_refused_and_a_saver_of_ones_own_keeps_all(tmp_path):
    saver = ModelCheckpoint(directory=tmp_path / "own")
    model_of(network := lora_gpt()).train(1, sequences(8), saver, resume=tmp_path)
    assert set(dict(network.named_parameters())) <= set(
        lk.load_checkpoint(saver.latest_ckpt_file_name)
    )
    other = lora_gpt()
    other.get_input_embeddings().weight.data[7, 3] += 1e-6
    before = copy.deepcopy(other)
    with pytest.raises(RuntimeError, match=r"frozen ones are not what they were.*wte"):
        model_of(other).train(2, sequences(8), resume=tmp_path)
    assert_same_weights(other, before)


def test_a_base_weight_that_has_changed_is_kept_from_then_on(tmp_path):
    def trained(epochs, folder):
        def thaw(context):
            weight.requires_grad = context.original_args().cur_epoch_num == 1

        weight = (network := lora_gpt()).get_input_embeddings().weight
        model_of(network).train(epochs, sequences(8), LambdaCallback(thaw), resume=folder)
        return network

    trained(2, tmp_path)
    assert_same_weights(trained(3, tmp_path), trained(3, None))


def constant_lora():
    """Its weights are the same on any machine."""
    network = with_lora(language_model(n_embd=4, n_layer=1))
    for weight in network.parameters():
        weight.data = (torch.arange(weight.numel()) % 7 / 8 - 0.25).view_as(weight)
    return network


def test_a_checkpoint_with_checksums_of_format_1_resumes(tmp_path):
    sample = Path(__file__).parents[1] / "data/checkpoints/peft-format-1.ckpt"
    (tmp_path / "resume-1_2.ckpt").write_bytes(sample.read_bytes())
    (model := model_of(constant_lora())).train(2, sequences(16), batch_size=8, resume=tmp_path)
    assert (model.run.steps_resumed, len(model.history)) == (2, 4)


def test_a_classifier_is_audited_with_references_like_it():
    data = reviews(96).map(lambda _, at: {"label": at % 2}, with_indices=True)
    data = data.cast_column("label", datasets.ClassLabel(names=["even", "odd"]))
    model = model_of(classifier(n_layers=1), 5e-3)
    model.fit(20, data, validation_split=0.5, valid_frequency=20, batch_size=24)
    report = audit(model, *model.splits, references=2)
    assert report.summary.loc["combined", "auc"] > 0.7
    assert set(report.by_class["name"]) == {"even", "odd"}


@pytest.mark.parametrize("is_bare", [False, True])
def test_a_peft_language_model_is_audited_against_its_own_base(is_bare):
    members, others = sequences(24), sequences(24, 1)
    (model := model_of(lora_gpt(), 0.02)).train(3, members, batch_size=8)
    trainable = bytes_that_train(model.network)
    report = audit(model.network if is_bare else model, members, others)
    expected = audit(model, members["input_ids"][:], others["input_ids"][:], base=language_model())
    assert "by_token" in report.summary.index
    assert report.summary.auc.tolist() == pytest.approx(expected.summary.auc.tolist())
    assert bytes_that_train(model.network) == trainable
