"""Rules on evidence that is written down, with no network; and rules of the user's own."""

import numpy as np
import pytest

import labkit as lk
from labkit import nn
from labkit.analysis import GradientRecorder
from labkit.diagnostics import Evidence, Finding, LayerFacts, Observation, diagnosis, rule
from labkit.diagnostics.rules import dead_units, exploding, no_gradient, vanishing

LAYERS = [LayerFacts(name, name.upper()) for name in "abc"]


def evidence_of(*norms, losses=None, dead=None, is_final=False):
    evidence = Evidence(layers=LAYERS, is_final=is_final)
    for step, each in enumerate(norms, 1):
        (seen := Observation.of(step, grad_norm=each)).dead.update(dead or {})
        evidence.samples = [*evidence.samples, seen][-3:]
        evidence.gradients.add(step, dict(enumerate(each)), losses[step - 1] if losses else 1.0)
    return evidence


def places(findings):
    return [(each.layer, each.step) for each in findings]


def test_vanishing_must_last_unless_the_run_is_over():
    faint = 1e-6, 1e-4, 1.0
    assert places(vanishing.vanishing(evidence_of(faint, faint))) == []
    assert places(vanishing.vanishing(evidence_of(faint, faint, is_final=True))) == [("a", 1)]
    assert places(vanishing.vanishing(evidence_of(faint, (1, 1, 1), faint))) == []
    assert places(vanishing.vanishing(evidence_of((1, 1, 1), *[faint] * 3))) == [("a", 2)]


def test_slow_growth_is_an_explosion_only_once_the_loss_suffers():
    norms = [(size / 2, size, size / 2) for size in (1, 50, 2000, 9000)]
    assert exploding.exploding(evidence_of(*norms)) == []
    assert places(exploding.exploding(evidence_of(*norms, losses=[1, 1, 1, 3]))) == [("b", 3)]


@pytest.mark.parametrize(("count", "found"), [(8, []), (9, [("b", 1)])])
def test_nine_units_in_ten_are_a_dead_layer(count, found):
    evidence = evidence_of(*[(1, 1, 1)] * 3, dead={1: np.arange(10) < count})
    assert places(dead_units.dead_units(evidence)) == found


def test_a_perfect_fit_is_no_missing_gradient():
    assert no_gradient.no_gradient(evidence_of((1, 1, 1), *[(0, 0, 0)] * 60)) == []
    assert places(no_gradient.no_gradient(evidence_of((1, 1, 1), *[(1, 0, 1)] * 60))) == [("b", 2)]


@pytest.fixture
def findings_with(monkeypatch):
    monkeypatch.setattr(diagnosis, "_added", {})

    def train(*rules):
        for each in rules:
            lk.diagnostics.add_rule(each)
        net = nn.SequentialCell(nn.Dense(2, 8, bias_init=-9), nn.ReLU(), nn.Dense(8, 1))
        model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params()))
        model.train(9, (np.ones((8, 2)), np.ones((8, 1))), recorder := GradientRecorder())
        return [(each.kind, each.step) for each in recorder.findings]

    return train


def test_a_rule_of_ones_own_takes_the_place_of_what_it_explains(findings_with):
    @rule(needs=["samples"], explains=["dead_units"])
    def heavy(evidence):
        if evidence.samples[-1]["weight_norm"][0] > 20:  # The bias alone has 9·√8.
            yield Finding("heavy", "0", evidence.step, "Too heavy.")

    assert findings_with(heavy, heavy) == [("heavy", 1)]
    lk.diagnostics.remove_rule(heavy)
    assert findings_with() == [("dead_units", 1)]


@pytest.mark.parametrize(("stays", "found"), [(True, [("early", 2)]), (False, [])])
def test_a_finding_goes_with_its_cause_unless_it_stays(findings_with, stays, found):
    @rule(stays=stays)
    def early(evidence):
        if len(evidence.run.history) == 2:
            yield Finding("early", "", evidence.step, "The second step.")

    assert findings_with(early)[1:] == found


def test_a_failing_rule_is_named_and_ends_neither_the_run_nor_the_other_rules(findings_with):
    @rule()
    def wrong(evidence):
        yield "text"

    with pytest.warns(UserWarning, match="rule 'wrong' failed.*must be a Finding") as caught:
        assert findings_with(wrong) == [("dead_units", 1)]
    assert len(caught) == 1


def test_a_misspelt_column_is_named_at_the_rules_own_line(findings_with):
    @rule(needs=["samples"])
    def misspelt(evidence):
        evidence.samples[-1]["weights_norm"]

    with pytest.warns(UserWarning, match="weight_norm.*weights_norm") as caught:
        findings_with(misspelt)
    assert caught[0].filename == __file__


def test_at_the_end_the_step_is_the_runs_last():
    @rule(needs=["is_final"])
    def last(evidence):
        yield Finding("last", "", evidence.step, "The end.")

    net, recorder = nn.Dense(1, 1), GradientRecorder()
    lk.diagnostics.add_rule(last)
    try:
        model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.001))
        model.train(30, (np.ones((1, 1)), np.ones((1, 1))), recorder)
    finally:
        lk.diagnostics.remove_rule(last)
    assert places(recorder.findings) == [("", 30)]


def test_bad_declarations():
    with pytest.raises(ValueError, match=r"'needs' must be .*'samples'"):
        rule(needs=["sample"])
    with pytest.raises(TypeError, match="has decorated"):
        lk.diagnostics.add_rule(lambda evidence: ())
