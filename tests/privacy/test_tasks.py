"""Audits of regressions, of several labels a row, and of rows that vary in length."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import root_mean_squared_error
from torch.nn.utils.rnn import pad_sequence
from torch.utils.data import DataLoader

import labkit as lk
from labkit import nn
from labkit.dataset import GeneratorDataset
from labkit.privacy import audit
from tests.devices import called
from tests.privacy.subjects import FEATURES, MEMBERS, OTHERS

pytestmark = pytest.mark.filterwarnings("error")


def quantities(seed, outputs=()):
    random = np.random.default_rng(seed)
    x = random.standard_normal((400, FEATURES), np.float32)
    return x, (x[:, 0] + random.standard_normal((*outputs, 400))).T.astype(np.float32)


def tags(seed):
    x, y = quantities(seed, (4,))
    return x, (y > 0).astype(np.float32)


def fitted(data, loss):
    width = data[1][0].size
    net = nn.SequentialCell(nn.Dense(FEATURES, 48, activation="relu"), nn.Dense(48, width))
    model = lk.Model(net, loss, nn.Adam(net.trainable_params(), 0.02))
    model.train(12, data, batch_size=100)
    return model


@pytest.mark.parametrize(
    ("data", "loss", "measure", "task"),
    [
        (quantities, nn.MSELoss(), "RMSE", "regression"),
        (lambda seed: quantities(seed, (3,)), nn.MSELoss(), "RMSE", "regression"),
        (tags, nn.BCEWithLogitsLoss(), "loss", "labels"),
    ],
)
def test_references_beat_the_loss_and_a_stranger_scores_as_chance(
    data, loss, measure, task, tmp_path
):
    members, others = data(0), data(1)
    report = audit(fitted(members, loss), members, others, references=4)
    assert (report.measure, report.references.task) == (measure, task)
    assert report.summary.auc["combined"] > report.summary.auc["loss"] > 0.55
    assert report.summary.tpr_at_1pct["combined"] > report.summary.tpr_at_1pct["loss"]
    report.save(tmp_path / "r.html", show_inputs=True)
    assert "Accuracy" not in (tmp_path / "r.html").read_text("utf-8")
    with pytest.warns(UserWarning, match="more accurate"):
        stranger = audit(fitted(data(2), loss), members, others, references=report.references)
    assert stranger.summary.auc_low["combined"] < 0.5 < stranger.summary.auc_high["combined"]


def test_a_regressions_figures_follow_their_formulas():
    (x, y), (z, w) = quantities(0), quantities(1)
    report = audit(lambda x: x[:, :1], (x, y), (z, w))
    np.testing.assert_allclose(report.records.loss[:400], (x[:, 0] - y) ** 2, rtol=1e-5)
    np.testing.assert_allclose(report.records[["label", "predicted"]][:400].T, [y, x[:, 0]])
    assert report.quality.new_rows["target"] == pytest.approx(root_mean_squared_error(w, z[:, 0]))
    assert report.by_class.members.sum() == 400 and len(report.by_class) == 5
    with pytest.raises(AttributeError, match="judged by its RMSE"):
        _ = report.accuracy


def test_the_unit_of_a_quantity_changes_nothing():
    def summary(unit):
        sets = [(x, y.astype(float) * unit) for x, y in map(quantities, (0, 1))]
        forest = RandomForestRegressor(5, random_state=0).fit(*sets[0])
        return audit(forest, *sets, references=4).summary.auc["combined"]

    np.testing.assert_allclose(summary(1), summary(2.0**20), atol=0.03)


def test_whole_numbers_are_quantities_for_one_output():
    assert audit(lambda x: x[:, :1], MEMBERS, OTHERS).measure == "RMSE"


@pytest.mark.parametrize("head", [lambda z: z, torch.sigmoid])
def test_several_labels_have_the_summed_loss(head):
    members, others = tags(0), tags(1)
    loss = audit(lambda x: head(torch.from_numpy(x[:, :4])), members, others).records.loss[:400]
    pair = torch.from_numpy(members[0][:, :4]), torch.from_numpy(members[1])
    expected = F.binary_cross_entropy_with_logits(*pair, reduction="none").sum(1)
    np.testing.assert_allclose(loss, expected, rtol=1e-4)


def test_scikit_learns_several_labels():
    report = audit(RandomForestClassifier(10).fit(*tags(0)), tags(0), tags(1), references=2)
    assert report.references.task == "labels" and report.summary.auc_low["combined"] > 0.8


def sequences(seed, are_tagged=False):
    random = np.random.default_rng(seed)
    ids = [random.integers(1, 300, random.integers(4, 12)) for _ in range(200)]
    return [(each, random.integers(3, size=len(each) if are_tagged else None)) for each in ids]


class Bag(torch.nn.Module):
    def __init__(self, is_pooled):
        super().__init__()
        self.embedding, self.head = torch.nn.Embedding(300, 16, 0), torch.nn.Linear(16, 3)
        self.is_pooled = is_pooled

    def forward(self, ids):
        vectors = self.embedding(ids)
        return self.head(vectors.sum(1)) if self.is_pooled else self.head(vectors).mT


def in_a_dataset(rows, are_tagged):
    padding = {"ids": (None, 0)} | ({"label": (None, -100)} if are_tagged else {})
    return GeneratorDataset(rows, ["ids", "label"]).padded_batch(50, pad_info=padding)


def in_a_loader(rows, are_tagged):
    def collate(batch):
        ids, labels = (
            [torch.as_tensor(each) for each in part] for part in zip(*batch, strict=True)
        )
        labels = pad_sequence(labels, True, -100) if are_tagged else torch.stack(labels)
        return pad_sequence(ids, True), labels

    return DataLoader(rows, 50, shuffle=True, collate_fn=collate)


@pytest.mark.parametrize("are_tagged", [False, True])
@pytest.mark.parametrize("batched", [in_a_dataset, in_a_loader])
def test_rows_of_varying_length(batched, are_tagged, tmp_path):
    rows, net = [sequences(seed, are_tagged) for seed in (0, 1)], Bag(not are_tagged)
    model = lk.Model(net, torch.nn.CrossEntropyLoss(), torch.optim.Adam(net.parameters(), 0.05))
    model.train(8, batched(rows[0], are_tagged))
    report = audit(model, *(batched(each, are_tagged) for each in rows), references=4)
    alone = [
        F.cross_entropy(called(net, torch.tensor(ids)[None]), torch.tensor(label)[None]).item()
        for ids, label in rows[0] + rows[1]
    ]
    np.testing.assert_allclose(report.records.loss, alone, rtol=1e-3, atol=1e-5)
    assert report.summary.auc_low["combined"] > 0.7
    report.save(tmp_path / "r.html", show_inputs=True)


def test_lists_of_rows_are_scored_without_padding():
    sets = [tuple(map(list, zip(*sequences(seed), strict=True))) for seed in (0, 1)]
    report = audit(lambda ids: np.stack([ids.min(1), 0 * ids[:, 0], 0 * ids[:, 0]], 1) * 1.0, *sets)
    assert (report.records.predicted == 0).all()
    logits = torch.tensor([[each.min(), 0, 0] for each in sets[0][0]], dtype=torch.float64)
    expected = F.cross_entropy(logits, torch.tensor(sets[0][1]), reduction="none")
    np.testing.assert_allclose(report.records.loss[:200], expected, atol=1e-9)


def test_sets_that_differ_in_length_are_doubted():
    members, others = sequences(0, True), [(x[:5], y[:5]) for x, y in sequences(1, True)]
    with pytest.warns(UserWarning, match="differ in length"):
        audit(Bag(False), in_a_loader(members, True), in_a_loader(others, True))
