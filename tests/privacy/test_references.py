import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from labkit.privacy import References, audit, unfinished_references
from tests.privacy.subjects import MEMBERS, OTHERS, build, first_features, rows, trained

SAMPLE = Path(__file__).parents[1] / "data" / "references" / "format-1.npz"
pytestmark = pytest.mark.filterwarnings("error")


def interrupted_at(number, calls):
    def train(data):
        calls.append(data)
        if len(calls) == number:
            raise KeyboardInterrupt
        model = build()
        model.train(12, data)
        return model

    return train


def test_saved_references_serve_another_target_on_another_split(tmp_path):
    first = audit(trained(MEMBERS), MEMBERS, OTHERS, build=build, references=4)
    first.references.save(tmp_path / "kept")
    members, others = (tuple(column[::-1] for column in side) for side in (OTHERS, MEMBERS))
    model = trained(members)
    for references in (tmp_path / "kept", first.references):
        second = audit(model, members, others, references=references)
        np.testing.assert_array_equal(
            second.references.log_odds, first.references.log_odds[:, ::-1]
        )
        assert second.summary.auc["rmia"] > second.summary.auc["loss"]
    with pytest.raises(ValueError, match=r"other rows\. They cover 400 rows, and 200 of these 400"):
        audit(model, members, rows(seed=9), references=tmp_path / "kept")


@pytest.mark.parametrize("has_file", [True, False])
def test_an_interrupted_audit_goes_on_to_the_same_result(has_file, tmp_path):
    model, calls = trained(MEMBERS), []
    options = {"train": interrupted_at(4, calls), "references": 6}
    options |= {"save_to": tmp_path / "r.npz"} if has_file else {}
    with pytest.raises(KeyboardInterrupt) as caught:
        audit(model, MEMBERS, OTHERS, **options)
    assert "3 of 6 references are finished" in caught.value.__notes__[0]
    with pytest.warns(UserWarning, match="Only 3 of 6 references are finished, so 2 are used"):
        audit(model, MEMBERS, OTHERS, references=unfinished_references())
    options |= {} if has_file else {"references": unfinished_references()}
    resumed = audit(model, MEMBERS, OTHERS, **options)
    assert len(calls) == 4 + 3
    unbroken = audit(model, MEMBERS, OTHERS, train=interrupted_at(0, []), references=6)
    pd.testing.assert_frame_equal(resumed.scores, unbroken.scores)


def test_a_file_grows_and_never_shrinks(tmp_path):
    model, calls, file = trained(MEMBERS), [], tmp_path / "r.npz"
    for count, held in ((2, 2), (4, 4), (2, 4)):
        train = interrupted_at(0, calls)
        report = audit(model, MEMBERS, OTHERS, train=train, references=count, save_to=file)
        assert (len(report.references), len(References.load(file)), len(calls)) == (
            count,
            held,
            held,
        )


def test_references_of_two_recipes_are_not_mixed(tmp_path):
    model, options = trained(MEMBERS), {"references": 2, "save_to": tmp_path / "r.npz"}
    audit(model, MEMBERS, OTHERS, build=build, **options)
    with pytest.raises(ValueError, match="seed 0 is now 1"):
        audit(model, MEMBERS, OTHERS, build=build, seed=1, **options)
    (slower := build(0.01)).train(12, MEMBERS, batch_size=100)
    with pytest.raises(ValueError, match=r"learning_rate 0\.03 is now 0\.01"):
        audit(slower, MEMBERS, OTHERS, build=lambda: build(0.01), **options)
    with pytest.raises(ValueError, match="built with other layers, code or settings"):
        audit(slower, MEMBERS, OTHERS, references=options["save_to"])


def test_a_bad_file_fails_before_any_training_and_is_left_alone(tmp_path):
    (tmp_path / "notes").write_text("mine")
    for name, error in (("notes", ValueError), ("missing/r.npz", FileNotFoundError)):
        with pytest.raises(error, match=name):
            audit(first_features, MEMBERS, OTHERS, train=pytest.fail, save_to=tmp_path / name)
    assert (tmp_path / "notes").read_text() == "mine"


def sample_rows():
    """The sample's two references give the logits (x, 0) and (2x, 0)."""
    x = np.arange(8, dtype=np.float32)[:, None] * [1, 0]
    return (x[:4], np.zeros(4, int)), (x[4:], np.zeros(4, int))


def test_format_1_opens_and_finds_its_rows():
    references = audit(lambda x: x, *sample_rows(), references=SAMPLE).references
    np.testing.assert_array_equal(references.log_odds, np.outer([1, 2], np.arange(8)))
    assert references.is_correct.all() and (references.trained_on.sum(axis=0) == 1).all()
    assert (references.planned, references.recipe) == (
        2,
        {"train": "train", "batch_size": 32, "seed": 0, "transforms": []},
    )


def test_format_2_opens_and_finds_its_rows():
    """The sample's references predict x and 2x, for a label of 0.5."""
    sets = [(x, y + 0.5) for x, y in sample_rows()]
    path = SAMPLE.with_name("format-2.npz")
    references = audit(lambda x: x[:, 0], *sets, references=path).references
    for table in (references.log_odds, references.averaged):
        np.testing.assert_array_equal(table, np.outer([1, 2], np.arange(8)) - 0.5)
    assert (references.task, references.planned) == ("regression", 2)
    with pytest.raises(
        ValueError, match="for the task 'regression', but this model's is 'classes'"
    ):
        audit(lambda x: x, *sample_rows(), references=path)


def test_a_newer_format_is_refused(tmp_path):
    header = json.dumps({"kind": "labkit reference scores", "format": 3})
    np.savez(tmp_path / "r.npz", header=header)
    with pytest.raises(ValueError, match=r"format 3.*Upgrade labkit"):
        References.load(tmp_path / "r.npz")


def test_a_damaged_file_never_loads_as_something_else(tmp_path):
    whole, file, expected = SAMPLE.read_bytes(), tmp_path / "r.npz", vars(References.load(SAMPLE))
    cut = (whole[:length] for length in range(len(whole)))
    flipped = (whole[:i] + bytes([byte ^ 0x41]) + whole[i + 1 :] for i, byte in enumerate(whole))
    for damaged in (*cut, *flipped):
        file.write_bytes(damaged)
        try:
            np.testing.assert_equal(vars(References.load(file)), expected)
        except ValueError as error:
            assert "is damaged" in str(error)
