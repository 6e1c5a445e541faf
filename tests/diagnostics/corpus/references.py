"""Healthy runs of every network in `labkit.models`, and of pretrained transformers."""

import functools

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import models, nn
from labkit.analysis import GradientRecorder
from labkit.dataset import NumpySlicesDataset
from tests.diagnostics.corpus.healthy import Lora, drawn, seeded, watched
from tests.diagnostics.corpus.recipes import fashion, sentences
from tests.models.test_bert import TINY, pretraining_rows, texts
from tests.models.test_image_classifiers import SMALL
from tests.models.test_yolo import shapes

IMAGE_CLASSIFIERS = SMALL | {
    "vgg16": (functools.partial(models.vgg16, width=1 / 16, image_size=32, batch_norm=True), 32),
    "vgg19": (functools.partial(models.vgg19, width=1 / 16, image_size=32, batch_norm=True), 32),
    "resnet34": (functools.partial(models.resnet34, width=1 / 16), 32),
    "resnet101": (functools.partial(models.resnet101, width=1 / 16), 32),
}
GOOD = ["wonderful", "moving", "clever", "a delight", "superb", "funny", "warm", "memorable"]
BAD = ["dull", "a mess", "tedious", "awful", "clumsy", "lifeless", "shallow", "forgettable"]
THINGS = ["film", "plot", "acting", "script", "ending", "music", "dialogue", "cast"]


def fitted(network, loss, data, valid=None, epochs=3, rate=3e-3):
    model = lk.Model(network, loss, nn.Adam(network.trainable_params(), rate))
    model.fit(epochs, data, valid, callbacks=(recorder := GradientRecorder()))
    return recorder.verdict


def image_classifier(build, side):
    x, y, vx, vy = fashion(1)
    x, vx = (torch.nn.functional.interpolate(torch.tensor(e), side).numpy() for e in (x, vx))
    return fitted(build(10, in_channels=1), nn.CrossEntropyLoss(), (x, y), (vx, vy), 2)


def text_classifier(network):
    return fitted(network, nn.CrossEntropyLoss(), sentences()[:2], sentences()[2:])


def bert_classifier():
    data, valid = ((*x, (x[0] == 7).any(1) * 1) for x in (texts(512), texts(200, 1)))
    return fitted(models.BertClassifier(2, TINY), nn.CrossEntropyLoss(), data, valid, 5)


def bert_tagger(crf):
    ids, mask, segments = texts(512)
    data = ids, mask, segments, mask == 1, np.where(mask, (ids + segments) % 3, -1)
    return fitted(models.BertTagger(3, TINY, crf=crf), None, data, epochs=5, rate=0.01)


def detector():
    network = models.yolov3_resnet18(2, width=1 / 8, anchors=[(16, 16), (24, 24), (48, 48)])
    return fitted(
        models.YOLOv3WithLoss(network), None, NumpySlicesDataset(shapes(480)).batch(8), epochs=2
    )


def reviews(name):
    """Return the tokens of made-up reviews, and whether each is kind."""
    tokenizer = pytest.importorskip("transformers").AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    written = [f"The {thing} was {word}." for word in (*BAD, *GOOD) for thing in THINGS]
    tokens = tokenizer(written, padding=True, return_tensors="pt")
    return tokens.input_ids, tokens.attention_mask, torch.arange(128) // 64


def fine_tuned_distilbert():
    columns = reviews(name := "distilbert/distilbert-base-uncased")
    network = (
        pytest.importorskip("transformers")
        .AutoModelForSequenceClassification.from_pretrained(name)
        .train()
    )

    def loss_of(_):
        ids, mask, labels = drawn(*columns, size=8)
        return network(input_ids=ids, attention_mask=mask, labels=labels).loss

    return watched(network, 30, loss_of, optimizer=torch.optim.AdamW(network.parameters(), 2e-5))


def distilgpt2_with_lora():
    columns = reviews(name := "distilbert/distilgpt2")
    network = (
        pytest.importorskip("transformers")
        .AutoModelForCausalLM.from_pretrained(name)
        .requires_grad_(False)
    )
    for block in network.transformer.h:
        base = block.attn.c_attn
        base.in_features, base.out_features = base.weight.shape
        block.attn.c_attn = Lora(base)

    def loss_of(_):
        ids, mask, _ = drawn(*columns, size=8)
        return network(ids, attention_mask=mask, labels=ids.masked_fill(mask == 0, -100)).loss

    return watched(network.train(), 30, loss_of, 3e-4)


RUNS = {
    name: functools.partial(image_classifier, *each) for name, each in IMAGE_CLASSIFIERS.items()
} | {
    "TextCNN": lambda: text_classifier(models.TextCNN(181, 16, 4, channels=16)),
    "TextLSTM": lambda: text_classifier(models.TextLSTM(181, 16, 4, hidden_size=16)),
    "BertClassifier": bert_classifier,
    "BertPretrainer": lambda: fitted(
        models.BertPretrainer(TINY), None, pretraining_rows(1024), epochs=5
    ),
    "BertPretrainer, on words alone": lambda: fitted(
        models.BertPretrainer(TINY), None, pretraining_rows(512)[:-1]
    ),
    "BertTagger": lambda: bert_tagger(False),
    "BertTagger with a CRF": lambda: bert_tagger(True),
    "YOLOv3": detector,
    "distilbert": fine_tuned_distilbert,
    "distilgpt2 with LoRA": distilgpt2_with_lora,
}
REFERENCES = {name: seeded(each) for name, each in RUNS.items()}
