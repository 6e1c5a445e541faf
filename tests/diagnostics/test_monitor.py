"""The checks that every run gets, what a verdict says, and that looking changes nothing."""

import weakref

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.overrides import TorchFunctionMode

import labkit as lk
from labkit import nn
from labkit.analysis import GradientRecorder
from labkit.dataset import NumpySlicesDataset
from labkit.diagnostics import Finding, Verdict
from labkit.diagnostics.rules import BUILT_IN
from labkit.runtime.torch_internals import function_modes
from tests.diagnostics.corpus import faults
from tests.diagnostics.corpus.recipes import Attention, Perceptron, cells, digits, sentences


def run_of(net=None, change=lambda *data: data, shuffle=True, epochs=3, rate=3e-3, **options):
    lk.set_seed(0)
    net, (x, y, *valid) = net() if net else cells(64, 32, 10), change(*digits())
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), rate))
    model.fit(
        epochs, NumpySlicesDataset((x, y), shuffle=shuffle).batch(32), tuple(valid), **options
    )
    return model.run


@pytest.mark.parametrize(
    ("kind", "bug"),
    [
        ("output_mismatch", {"net": lambda: cells(64, 32, 10, last=[nn.Softmax()])}),
        (
            "symmetric_init",
            {"net": lambda: cells(64, 32, 10, weight_init="zeros", bias_init="zeros")},
        ),
        ("input_scale", {"change": faults.inputs_times(1000)}),
        ("unshuffled", {"change": faults.sorted_by_class, "shuffle": False}),
        ("validation_leak", {"change": faults.leaked(50)}),
        ("no_signal", {"change": faults.labels_shuffled}),
        ("overfitting", {"change": faults.noisy(256, 0.3), "epochs": 80, "rate": 0.02}),
        ("loss_spike", {"change": faults.outlier(7, 0, 1e4)}),
        ("rate_collapsed", {"rate": [0.01 * 0.7**step for step in range(132)]}),
    ],
)
def test_these_need_no_inspector(kind, bug):
    assert [each.kind for each in run_of(**bug).findings] == [kind]


def test_a_leak_names_its_rows():
    (finding,) = run_of(change=faults.leaked(50)).findings
    assert finding.rows == tuple(range(389, 439))


def test_no_fault_found_accounts_for_every_rule():
    plain, inspected = run_of().verdict, run_of(callbacks=GradientRecorder()).verdict
    for verdict in (plain, inspected):
        assert sorted([*verdict.checked, *verdict.unchecked]) == sorted(e.name for e in BUILT_IN)
    assert plain.unchecked["dead_units"] == "that takes the inspector"
    assert str(inspected).startswith("No fault found.\nChecked: cleared_too_early, ")
    assert str(inspected).endswith(
        "Not checked, as it takes four validations of the loss: overfitting."
    )


def test_a_kept_run_has_its_verdict(tmp_path, monkeypatch):
    monkeypatch.setenv("LABKIT_RUNS", str(tmp_path))
    for run in (run_of(), run_of(change=faults.leaked(50))):
        assert lk.Runs()[run.id].verdict == run.verdict


def test_users_text_stays_text():
    page = Verdict((Finding("<i>", "", 1, "<b>$x$</b>"),), notes=("<u>",))._repr_html_()
    assert ("&lt;b&gt;$x$" in page, "<i>" in page, "<u>" in page) == (True, False, False)


def test_a_finding_keeps_the_figures_of_the_step_that_it_names():
    net = cells(64, *[16] * 7, 10, activation=nn.Sigmoid)
    model = lk.Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()))
    model.train(3, digits()[:2], recorder := GradientRecorder())
    (finding,), frame = recorder.findings, recorder.frame
    (norm,) = frame.grad_norm[(frame.step == finding.step) & (frame.layer == finding.layer)]
    assert f"is {norm:.1e}, against" in finding.message


class Restless(Attention):
    """It has a frozen block on torch's fast path, a generator of its own, and a count."""

    def __init__(self):
        super().__init__()
        self.random = np.random.default_rng(0)
        self.register_buffer("calls", torch.zeros(()))
        self.embed.requires_grad_(False), self.block.requires_grad_(False)

    def forward(self, x):
        self.block.eval(), self.calls.add_(1)
        return F.dropout(super().forward(x), 0.1, self.training) * (
            self.random.random() + self.calls
        )


@pytest.mark.parametrize("is_watched", [False, True])
def test_looking_changes_no_bit(is_watched):
    x, y = (torch.tensor(each[:640]) for each in sentences()[:2])
    batches = list(zip(x.split(32), y.split(32), strict=True))

    def loop(log=lambda **_: None):
        for inputs, labels in batches:
            optimizer.zero_grad()
            (loss := F.cross_entropy(net(inputs), labels)).backward()
            optimizer.step()
            log(loss=loss)

    results = []
    for is_inspected in (False, True):
        torch.manual_seed(0)
        optimizer = torch.optim.SGD((net := Restless()).head.parameters(), 0.001)
        if not is_inspected:
            loop()
        elif is_watched:
            with lk.watch(net, optimizer) as run:
                loop(run.log)
        else:
            lk.Model(net, F.cross_entropy, optimizer).train(1, batches, GradientRecorder())
        results.append([net.head.weight, net.calls, torch.get_rng_state(), net.random.random()])
    torch.testing.assert_close(*results, rtol=0, atol=0, check_device=False)


def test_the_users_own_modes_may_begin_and_end_within_a_step():
    class Passing(TorchFunctionMode):
        def __torch_function__(self, func, types, args=(), kwargs=None):
            return func(*args, **(kwargs or {}))

    net, x, y = Perceptron(64, 8, 10, last=torch.sigmoid), *map(torch.tensor, digits()[:2])
    optimizer, modes = torch.optim.SGD(net.parameters(), 0.1), function_modes()
    with lk.watch(net, optimizer) as run:
        for _ in range(3):
            with torch.device("cpu"), Passing():
                outputs = net(x)
            optimizer.zero_grad()
            (loss := F.cross_entropy(outputs, y)).backward()
            optimizer.step()
            run.log(loss=loss)
    assert ([each.kind for each in run.findings], function_modes()) == (["output_mismatch"], modes)


def test_a_healthy_network_is_never_called_but_by_its_loop():
    net, x, y = Perceptron(64, 8, 10), *map(torch.tensor, digits()[:2])
    optimizer, calls = torch.optim.SGD(net.parameters(), 0.1), []
    net.head.register_forward_hook(lambda *_: calls.append(1))
    with lk.watch(net, optimizer) as run:
        for inputs, labels in zip(x.split(32), y.split(32), strict=True):
            optimizer.zero_grad()
            (loss := F.cross_entropy(net(inputs), labels)).backward()
            optimizer.step()
            run.log(loss=loss)
    assert (len(calls), "batch_mixing" in run.verdict.checked) == (44, True)


def test_calls_that_no_backward_pass_follows_are_let_go():
    net = Perceptron(64, 8, 10)
    with lk.watch(net, optimizer := torch.optim.SGD(net.parameters(), 0.1)) as run:
        (loss := net(torch.ones(4, 64)).sum()).backward()
        optimizer.step()
        run.log(loss=loss)
        outputs = [weakref.ref(net(torch.ones(4, 64))) for _ in range(9)]
        assert [each() for each in outputs[:-1]] == [None] * 8


def test_a_zero_layer_that_waits_for_its_first_update_is_no_fault():
    net = cells(64, 32, 10)
    net[3].weight.set_data(0)
    scale = lk.amp.DynamicLossScaleManager(2**40, 2, 1000)
    optimizer = nn.Adam(net.trainable_params())
    model = lk.Model(
        net, nn.CrossEntropyLoss(), optimizer, amp_level="O2", loss_scale_manager=scale
    )
    model.train(2, digits()[:2])
    assert (model.history.overflow[:20].all(), model.run.findings) == (True, ())
