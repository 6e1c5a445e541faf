import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from labkit.analysis.style import as_png
from labkit.privacy import audit
from tests.privacy.subjects import MEMBERS, OTHERS, first_features, rows, trained

NAMES = ["<script>alert(1)</script>", r"$\\broken{$", "plain"]
pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture
def report():
    members = pd.DataFrame(MEMBERS[0]).rename(columns={0: "<i>age"}), MEMBERS[1]
    return audit(trained(MEMBERS), members, OTHERS, class_names=NAMES)


def test_risk_exposure_and_classes_agree_with_the_records(report):
    records = report.records
    others = records.score[~records.member].to_numpy()
    np.testing.assert_allclose(
        records.risk, (others < records.score.to_numpy()[:, None]).mean(axis=1)
    )
    exposed = report.exposed(0.1)
    with pytest.raises(ValueError, match="not measurable"):
        report.exposed(0.001)
    assert set(exposed.index) == set(records.index[records.member & (records.risk >= 0.9)])
    assert exposed.score.is_monotonic_decreasing
    for label, part in records.groupby("label"):
        row = report.by_class.loc[label]
        assert (row["name"], row.members) == (NAMES[label], part.member.sum())
        assert row.auc == pytest.approx(roc_auc_score(part.member, part.score))
        assert row.exposed == (part.risk[part.member] >= 0.99).mean()


def test_alone_the_verdict_says_that_it_understates(report):
    assert report.headline == "loss" and "understate the risk" in report.verdict
    assert report.summary.tpr_at_0_1pct.isna().all() and "not measurable" in repr(report)
    assert report.epsilon.confidence == 0.95 and "δ is 0" in report.epsilon.assumptions


def test_a_leak_that_only_another_score_shows_is_reported():
    """Members are given less extreme outputs, with the same median loss."""
    (x, y), (z, w) = rows(1500), rows(1500, seed=1)
    x[:, 5] /= 3
    report = audit(lambda x: x[:, 5], (x, y * 0), (z, w * 0))
    assert "'loss' does not show it, but 'classifier' does" in report.verdict


def test_swapped_sets_are_suspected():
    assert "not swapped" in audit(trained(MEMBERS), OTHERS, MEMBERS).verdict


def test_the_page_stands_alone_and_keeps_text_as_text(report, tmp_path):
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    assert all(link.startswith("data:") for link in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "<script" not in page and "&lt;script&gt;" in page and "not measurable" in page
    assert "age" not in re.sub(r'"data:[^"]*', "", page).replace("image", "")
    report.save(tmp_path / "report.html", show_inputs=True)
    first = MEMBERS[0][report.exposed(1).row.iloc[0], 0]
    assert f"&lt;i&gt;age {first:.4g}" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ValueError, match=r"ends in \.html"):
        report.save(tmp_path / "report.pdf")


@pytest.mark.parametrize("shape", [(8, 9), (1, 8, 9), (8, 9, 3), (3, 8, 9)])
def test_images_are_shown_as_images(shape, tmp_path):
    sets = [(np.random.rand(20, *shape) - 1, np.arange(20) % 3) for _ in range(2)]
    audit(first_features, *sets).save(tmp_path / "r.html", show_inputs=True)
    assert (tmp_path / "r.html").read_text("utf-8").count('alt="Row') == 12


@pytest.mark.parametrize("count", [1, 2, 150])
def test_few_rows_and_constant_scores_can_be_drawn(count):
    report = audit(lambda x: np.zeros((len(x), 30)), rows(count), rows(count, seed=1))
    assert as_png(report.figure()).startswith(b"\x89PNG")
    assert "found no leak" in report._repr_html_()


def test_a_report_pickles(report):
    assert pickle.loads(pickle.dumps(report))._repr_html_() == report._repr_html_()


def test_sorting_the_records_changes_no_result(report):
    before = report.exposed(0.1)
    report.records.iloc[:] = report.records.iloc[::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(report.exposed(0.1), before)


def test_class_names_may_come_as_a_datasets_class_indexing():
    report = audit(first_features, MEMBERS, OTHERS, class_names={"c": 2, "a": 0, "b": 1})
    assert report.by_class.name.tolist() == ["a", "b", "c"]


def test_a_regression_with_whole_targets_is_refused_as_such():
    with pytest.raises(ValueError, match="Regression cannot be audited"):
        audit(lambda x: x[:, :1], MEMBERS, OTHERS)
