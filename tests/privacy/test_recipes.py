"""References are set up, and train, as the target did."""

import numpy as np
import pytest
import torch

import labkit as lk
from labkit import nn, train
from labkit.privacy import audit
from tests.privacy.subjects import CLASSES, FEATURES, MEMBERS, OTHERS

pytestmark = pytest.mark.filterwarnings("ignore:The references are much")
PROGRAM = """
import types
SCALE, WIDTHS, config = 1.0, [20, 3], types.SimpleNamespace(epochs=2)
def squashed(x):
    return x.tanh()
class Net(nn.Dense):
    def __init__(self):
        super().__init__(*WIDTHS, weight_init="normal")
        self.calls, self.noise = 0, None
    def construct(self, x):
        self.calls += 1
        return super().construct(squashed(x)) * SCALE
def build():
    net = nn.SequentialCell(nn.Dropout(p=0.1), Net())
    loss = nn.CrossEntropyLoss(lk.Tensor([1.0, 1.0, 1.0]))
    return lk.Model(net, loss, nn.SGD(net.trainable_params(), 0.1, weight_decay=0.0))
def train(data):
    model = build()
    model.train(config.epochs, data)
    return model
"""
EDITS = {
    "a construct": ("squashed(x)) *", "squashed(-x)) *", "code"),
    "a function that it calls": ("x.tanh()", "x.abs()", "code"),
    "a global": ("config = 1.0", "config = 2.0", "code"),
    "dropout": ("p=0.1", "p=0.5", "keep_prob is 0.9 in the target, and 0.5"),
    "decay": ("decay=0.0", "decay=0.01", "weight_decay is 0.0 in the target, and 0.01"),
    "class weights": ("[1.0, 1.0,", "[1.0, 5.0,", "loss_fn.weight"),
    "a layer": ("nn.Dropout(p=0.1),", "nn.Dropout(p=0.1), nn.ReLU(),", "class is"),
    "a setting that was None": ("0, None", "0, 0.5", "noise is None in the target, and 0.5"),
    "accumulation": ("decay=0.0))", "decay=0.0), accumulate_grad_batches=2)", "accumulate"),
    "the optimizer": ("nn.SGD", "nn.Adam", "Adam"),
}


def notebook(old="", new=""):
    """Return the names of a notebook that has been run, perhaps after an edit."""
    names = {"__name__": "__main__", "nn": nn, "lk": lk}
    exec(PROGRAM.replace(old, new) if old else PROGRAM, names)
    names["model"] = names["train"](MEMBERS)
    return names


@pytest.mark.parametrize("edit", EDITS)
def test_a_build_that_differs_from_the_target_is_refused(edit):
    old, new, words = EDITS[edit]
    with pytest.raises(ValueError, match=f"does not set a model up as the target was.*{words}"):
        audit(notebook()["model"], MEMBERS, OTHERS, build=notebook(old, new)["build"])


@pytest.mark.parametrize("way", ["build", "train"])
def test_saved_references_are_refused_after_any_edit_but_a_comment(way, tmp_path):
    def audited(*edit):
        names = notebook(*edit)
        options = {way: names[way], "references": 2, "save_to": tmp_path / "r.npz"}
        return audit(names["model"], MEMBERS, OTHERS, **options).references.log_odds

    first = audited()
    assert (audited("def build():", "\n\ndef build():  # The same.") == first).all()
    assert (audited("def construct", "def plot(self): ...\n    def construct") == first).all()
    for old, new, *_ in (*EDITS.values(), ('"normal"', '"ones"'), ("epochs=2", "epochs=3")):
        with pytest.raises(ValueError, match="trained in another way"):
            audited(old, new)


def plain(optimizer):
    net = nn.SequentialCell(nn.Dropout(p=0.0), nn.Dense(FEATURES, CLASSES))
    return lk.Model(net, nn.CrossEntropyLoss(), optimizer(net))


def references_of(target, build, **options):
    built = []
    audit(
        target,
        MEMBERS,
        OTHERS,
        build=lambda: built.append(build()) or built[-1],
        references=2,
        **options,
    )
    return [each for each in built if len(each.history)]


@pytest.mark.parametrize("way", ["a callback", "a torch scheduler", "a list", "two calls"])
def test_references_follow_the_targets_rates(way):
    rates = [0.4, 0.2, 0.1, 0.05]

    def build():
        if way == "a torch scheduler":
            return plain(lambda net: torch.optim.SGD(net.parameters(), 0.4))
        return plain(lambda net: nn.SGD(net.trainable_params(), rates if way == "a list" else 0.4))

    target, callbacks = build(), []
    optimizer = target.train_network.optimizer
    if way == "a callback":
        callbacks = [train.LearningRateScheduler(lambda rate, step: rate / 2)]
    elif way == "a torch scheduler":
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer.optimizer, 0.5)
        callbacks = [train.LambdaCallback(on_train_step_end=lambda run: scheduler.step())]
    for rate in rates:
        if way == "two calls":
            optimizer.learning_rate = rate
        target.train(1, MEMBERS, callbacks, batch_size=200)
    references = references_of(target, build, batch_size=100)
    assert len(references) == 2
    for each in references:
        assert each.history.lr.tolist() == pytest.approx(np.repeat(rates, 2))


def sgd():
    return plain(lambda net: nn.SGD(net.trainable_params()))


def test_references_repeat_what_a_callback_did_to_the_settings():
    def harden(run):
        calls.append(run)
        run.original_args().network[0].p += 0.25

    target, calls = sgd(), []
    target.train(3, MEMBERS, train.LambdaCallback(on_train_epoch_begin=harden))
    assert [each.predict_network[0].p for each in references_of(target, sgd)] == [0.75, 0.75]
    assert len(calls) == 3


def test_a_callback_that_changed_the_weights_needs_train():
    class Clip(lk.Callback):
        def step_end(self, run_context):
            run_context.original_args().network[1].weight.astorch().data.clamp_(-0.01, 0.01)

    (target := sgd()).train(1, MEMBERS, Clip())
    with pytest.raises(ValueError, match=r"callback Clip changed the network.*pass 'train'"):
        audit(target, MEMBERS, OTHERS, build=sgd)
