"""Whatever form the data has, a record belongs to its input row."""

import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.utils import data as td

from labkit.dataset import (
    GeneratorDataset,
    ImageFolderDataset,
    NumpySlicesDataset,
    transforms,
    vision,
)
from labkit.privacy import audit
from labkit.privacy.data import union
from tests.privacy.subjects import CLASSES, first_features, loss_of_first_features, rows

MEMBERS, OTHERS = rows(50), rows(45, seed=1)
pytestmark = pytest.mark.filterwarnings("error")


def slices(x, y, **options):
    return NumpySlicesDataset((x, y), ["x", "y"], **options)


def tensors(x, y):
    return td.TensorDataset(torch.from_numpy(x), torch.from_numpy(y))


def pairs(x, y):
    return list(zip(x, y, strict=True))


def batches(x, y):
    return [(x[at : at + 16], y[at : at + 16]) for at in range(0, len(x), 16)]


FORMS = {
    "arrays": lambda x, y: (x, y),
    "doubles and float labels": lambda x, y: (x.astype(float), y[:, None].astype(float)),
    "tensors": lambda x, y: (torch.from_numpy(x), torch.from_numpy(y)),
    "frames": lambda x, y: (pd.DataFrame(x), pd.Series(y)),
    "one-hot": lambda x, y: (x, np.eye(CLASSES)[y]),
    "unbatched": slices,
    "shuffled": lambda x, y: slices(x, y).shuffle(10).batch(16, drop_remainder=True),
    "repeated": lambda x, y: slices(x, y).batch(16).repeat(3),
    "endless": lambda x, y: slices(x, y).repeat().batch(16),
    "joined batches": lambda x, y: (
        slices(x[:20], y[:20], shuffle=False).batch(8)
        + slices(x[20:], y[20:], shuffle=False).batch(8)
    ),
    "mapped": lambda x, y: slices(x - 1, y).map(lambda v: v + 1).batch(16),
    "mapped batches": lambda x, y: slices(x - 1, y).batch(16, True).map(lambda v: v + 1),
    "smoothed": lambda x, y: slices(x, y).map(transforms.OneHot(CLASSES, 0.1), "y").batch(7),
    "indexed": lambda x, y: GeneratorDataset(pairs(x, y), ["x", "y"]).batch(16),
    "stream": lambda x, y: GeneratorDataset(lambda: pairs(x, y), ["x", "y"]).shuffle(9).batch(8),
    "unbatched stream": lambda x, y: GeneratorDataset(iter(pairs(x, y)), ["x", "y"]),
    "stream of batches": lambda x, y: GeneratorDataset(iter(batches(x, y)), ["x", "y"]),
    "indexed batches": lambda x, y: GeneratorDataset(batches(x, y), ["x", "y"]),
    "loader": lambda x, y: td.DataLoader(tensors(x, y), 16, shuffle=True, drop_last=True),
    "loader of rows": lambda x, y: td.DataLoader(pairs(x, y), 16, shuffle=True),
    "loader of dicts": lambda x, y: td.DataLoader([{"y": b, "x": a} for a, b in pairs(x, y)], 16),
    "loader of batches": lambda x, y: td.DataLoader(batches(x, y), None),
    "list of batches": batches,
}


@pytest.mark.parametrize("is_small", [True, False])
@pytest.mark.parametrize("form", FORMS)
def test_records_come_in_input_order(form, is_small, monkeypatch):
    if not is_small:
        monkeypatch.setattr(union, "_MOST_KEPT_BYTES", 0)
    records = audit(first_features, FORMS[form](*MEMBERS), OTHERS).records
    np.testing.assert_allclose(records.loss, loss_of_first_features(MEMBERS, OTHERS), atol=1e-6)
    assert records.row.tolist() == [*range(50), *range(45)]
    assert records.member.tolist() == [True] * 50 + [False] * 45


@pytest.mark.parametrize("form", FORMS)
def test_a_row_in_both_sets_is_named(form):
    others = tuple(np.concatenate([o, m[[3, 7]]]) for o, m in zip(OTHERS, MEMBERS, strict=True))
    if "mapped" in form:  # Subtracting and adding 1 rounds.
        others = others[0] - 1 + 1, others[1]
    message = "rows 3, 7 of 'members', and rows 45, 46 of 'non_members'"
    with pytest.raises(ValueError, match=message):
        audit(first_features, FORMS[form](*MEMBERS), others)
    report = audit(first_features, FORMS[form](*MEMBERS), others, allow_overlap=True)
    assert message in report.warnings[0]


def test_parts_of_one_source_keep_their_places_in_it():
    x, y = MEMBERS
    sampled = [
        td.DataLoader(tensors(x, y), 8, sampler=td.SubsetRandomSampler(range(first, 50, 2)))
        for first in (0, 1)
    ]
    for members, others in (slices(x, y).split([30, 20]), sampled):
        records = audit(first_features, members, others).records
        assert sorted(records.row) == list(range(50))
        np.testing.assert_allclose(records.loss, loss_of_first_features(MEMBERS)[records.row])


def test_subsets_of_a_tensor_dataset():
    parts = td.random_split(tensors(*MEMBERS), [30, 20])
    records = audit(first_features, *(td.DataLoader(part, 8) for part in parts)).records
    expected = loss_of_first_features(MEMBERS)[parts[0].indices + parts[1].indices]
    np.testing.assert_allclose(records.loss, expected)


def test_rows_that_an_unshuffled_dataset_always_drops_are_no_members():
    members = slices(*MEMBERS, shuffle=False).batch(16, drop_remainder=True)
    assert audit(first_features, members, OTHERS).records.member.sum() == 48


def test_taking_from_a_shuffle_is_refused():
    with pytest.raises(ValueError, match="takes other rows from a shuffle"):
        audit(first_features, slices(*MEMBERS).take(30).batch(8), OTHERS)
    fixed = slices(*MEMBERS, shuffle=False).take(30).shuffle(30).batch(8)
    assert not audit(first_features, fixed, OTHERS).warnings


def test_a_shuffled_shard_holds_the_rows_of_its_first_pass(as_mindspore):
    shard = slices(*MEMBERS, num_shards=2, shard_id=1)
    with pytest.warns(UserWarning, match="takes other rows"):
        records = audit(first_features, shard, OTHERS).records
    given = {float(x[0]) for x, _ in shard}
    assert given == set(MEMBERS[0][records.row[records.member], 0].tolist())


def test_folders_of_images_with_their_usual_transforms(tmp_path):
    for index in range(48):
        path = tmp_path / "ab"[index // 24] / str(index % 3) / f"{index}.png"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.randint(256, size=(12 + index % 5, 14, 3), dtype=np.uint8)).save(
            path
        )
    members, others, plain = (
        ImageFolderDataset(tmp_path / name, shuffle=shuffle)
        .map([vision.Decode(), crop, vision.ToTensor()])
        .batch(8)
        for name, crop, shuffle in [
            ("a", vision.RandomCrop(8), True),
            ("b", vision.CenterCrop(8), True),
            ("a", vision.CenterCrop(8), False),
        ]
    )
    report = audit(first_features, members, others, train=recording_train([]), references=2)
    expected = loss_of_first_features(*plain.create_tuple_iterator(output_numpy=True))
    np.testing.assert_allclose(report.records.loss[:24], expected)


def images(rows):
    return rows[0].reshape(-1, 4, 5, 1), rows[1]


def recording_train(seen):
    def train(data):
        for _ in range(8):
            seen.extend(pair for x, y in data for pair in pairs(x.asnumpy(), y.asnumpy()))
        return lambda x: first_features(x)

    return train


@pytest.mark.parametrize(
    "flip", [vision.RandomHorizontalFlip(), lambda x: x[:, :: np.random.choice([1, -1])]]
)
def test_all_rows_train_augmented_and_are_scored_plain(flip):
    members, others, seen = slices(*images(MEMBERS)).map(flip), slices(*images(OTHERS)), []
    report = audit(first_features, members, others, train=recording_train(seen), references=2)
    np.testing.assert_allclose(report.records.loss, loss_of_first_features(MEMBERS, OTHERS))
    views = {(x.tobytes(), int(y)) for x, y in seen}
    for side in (MEMBERS, OTHERS):
        plain, flipped = (
            {(x[:, ::step].tobytes(), int(y)) for x, y in pairs(*images(side))} for step in (1, -1)
        )
        assert min(len(views & plain), len(views & flipped)) > 0.9 * len(plain)
        views -= plain | flipped
    assert not views
    with pytest.raises(ValueError, match="in both sets"):
        audit(first_features, members, slices(*images(MEMBERS)))
    assert audit(first_features, images(MEMBERS), others, references=report.references).references


class Noisy(td.Dataset):
    def __init__(self, x, y):
        self.x, self.y = x, y

    def __len__(self):
        return len(self.y)

    def __getitem__(self, index):
        return torch.from_numpy(self.x[index]) + torch.randn(self.x.shape[1]) / 10, self.y[index]


def test_every_model_is_shown_the_same_draw_of_a_random_source(monkeypatch):
    monkeypatch.setattr(union, "_MOST_KEPT_BYTES", 0)
    loaders = [td.DataLoader(Noisy(*side), 8, shuffle=True) for side in (MEMBERS, OTHERS)]
    with pytest.warns(UserWarning, match="same random augmentation"):
        report = audit(first_features, *loaders, train=recording_train([]), references=2)
    for log_odds in report.references.log_odds:
        np.testing.assert_allclose(log_odds, report.scores.loss, atol=1e-6)


def test_the_rows_of_a_random_source_are_known_again():
    warnings.filterwarnings("ignore", "The two sets cannot")
    members, others, strangers = (
        td.DataLoader(Noisy(*s), 8) for s in (MEMBERS, OTHERS, rows(45, 3))
    )
    with pytest.raises(ValueError, match="in both sets"):
        audit(first_features, members, members)
    references = audit(first_features, members, others, train=recording_train([])).references
    assert audit(first_features, others, members, references=references).references
    with pytest.raises(ValueError, match="other rows"):
        audit(first_features, members, strangers, references=references)


def test_transforms_are_not_swapped_between_rows_stored_on_other_scales():
    x, y = images(MEMBERS)
    members = slices(255 * x, y).map([vision.RandomHorizontalFlip(0), vision.Rescale(1 / 255, 0)])
    with pytest.warns(UserWarning, match="same random augmentation|known again"):
        records = audit(first_features, members, slices(*images(OTHERS))).records
    np.testing.assert_allclose(records.loss, loss_of_first_features(MEMBERS, OTHERS), atol=1e-5)


def test_sets_that_are_prepared_differently_give_no_verdict():
    with pytest.warns(UserWarning, match="differ in level or spread"):
        report = audit(first_features, rows(500), (rows(500, 1)[0] / 3, rows(500, 1)[1]))
    assert "inconclusive" in report.verdict


def test_columns_in_another_order_are_refused():
    members, others = ((pd.DataFrame(x), y) for x, y in (MEMBERS, OTHERS))
    with pytest.raises(ValueError, match="same columns in the same order"):
        audit(first_features, members, (others[0].iloc[:, ::-1], others[1]))


def test_copies_count_once_and_train_together():
    thrice = tuple(np.concatenate([column] * 3) for column in MEMBERS)
    with pytest.warns(UserWarning, match="100 of the 195 rows are copies"):
        report = audit(first_features, thrice, OTHERS, train=recording_train([]), references=2)
    once = audit(first_features, MEMBERS, OTHERS, train=recording_train([]), references=2)
    pd.testing.assert_frame_equal(report.summary, once.summary)
    assert report.records.risk[:150].tolist() == once.records.risk[:50].tolist() * 3
    assert (report.references.trained_on[:, :50] == report.references.trained_on[:, 50:100]).all()


def test_rows_that_a_sampler_never_draws_are_no_members():
    sampler = td.WeightedRandomSampler(np.arange(50) % 2, 100)
    records = audit(
        first_features, td.DataLoader(tensors(*MEMBERS), 8, sampler=sampler), OTHERS
    ).records
    assert records.row[records.member].tolist() == list(range(1, 50, 2))


X, Y = OTHERS


@pytest.mark.parametrize(
    ("others", "error", "message"),
    [
        ((X[:0], Y[:0]), ValueError, "'non_members' is empty"),
        (GeneratorDataset(iter([]), ["x", "y"]), ValueError, "'non_members' is empty"),
        (slices(X[:0], Y[:0]).batch(4), ValueError, "'non_members' is empty"),
        (td.DataLoader(tensors(X[:0], Y[:0])), ValueError, "'non_members' is empty"),
        ((X,), ValueError, "needs an input and a label"),
        (X, TypeError, "a Dataset, a torch DataLoader"),
        (tensors(X, Y), TypeError, "Wrap it in a DataLoader"),
        ((X, Y[1:]), ValueError, "same number of rows"),
        ((X[:, 1:], Y), ValueError, r"float32 \(19,\). Prepare both sets alike"),
        ((X.astype(np.uint8), Y), ValueError, "uint8 .* Prepare both sets alike"),
        ((X, np.where(np.arange(45) == 4, 3, Y)), ValueError, "0 to 2.* row 4 of 'non_members'"),
        ((X, np.where(np.arange(45) == 4, -1, Y)), ValueError, "-1 in row 4 of 'non_members'"),
        ((X, Y + 0.5), ValueError, "a class number from 0"),
        ((X, np.ones((45, 3))), ValueError, "one-hot"),
        ((np.where(np.arange(45)[:, None] == 9, np.nan, X), Y), ValueError, "non-finite.* row 9"),
    ],
)
def test_bad_data_is_named(others, error, message):
    with pytest.raises(error, match=message):
        audit(first_features, MEMBERS, others)


def test_a_different_class_mix_is_doubted():
    x, y = rows(600, seed=2)
    with pytest.warns(UserWarning, match="differ in class mix: class 0"):
        audit(first_features, rows(600), (x[y > 0], y[y > 0]))
