import datetime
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
    return audit(trained(MEMBERS), members, OTHERS, class_names=NAMES, references=4)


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


def test_a_quick_look_may_report_a_leak_but_never_reassures():
    leaking = audit(trained(MEMBERS), MEMBERS, OTHERS, references=0)
    assert leaking.is_quick and leaking.headline == "loss"
    assert leaking.verdict.startswith("This model leaks") and "understates" in leaking.verdict
    assert leaking.verdict.endswith("Next, run the full audit: leave out references=0.")
    assert leaking.summary.tpr_at_0_1pct.isna().all() and "not measurable" in repr(leaking)
    unknown = audit(first_features, MEMBERS, OTHERS).verdict
    assert unknown.startswith("This quick look cannot tell") and "no leak" not in unknown
    assert "did not train as a labkit Model" in unknown and "pass 'build'" in unknown


def test_each_verdict_names_its_score_and_ends_with_a_next_step(report):
    assert f"the score 'combined' flags {len(report.exposed())} of 200" in report.verdict
    assert re.search(r"\. Next, [^.]*privacy.compare_defences\.$", report.verdict)
    assert (report.epsilon.confidence, report.epsilon.delta) == (0.95, 0)


def test_exposed_rows_carry_the_score_that_was_asked_for(report):
    exposed = report.exposed(0.1, "lira")
    np.testing.assert_array_equal(exposed.score, report.scores.lira[exposed.index])
    assert exposed.risk.min() >= 0.9


def test_without_a_leak_the_page_lists_nobody(tmp_path):
    audit(first_features, MEMBERS, OTHERS).save(tmp_path / "r.html", show_inputs=True)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "None is listed" in page and ">Row<" not in page


def test_the_page_names_the_model_and_the_date_and_explains_its_terms(report, tmp_path):
    report.name = "<b>ward 7</b>"
    report.save(tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "Privacy audit of &lt;b&gt;ward 7" in page and str(report.date) in page
    assert abs(report.date - datetime.date.today()).days <= 1
    assert {"AUC", "References", "ε and δ"} <= set(re.findall("<dt>(.*)</dt>", page))


def test_a_leak_that_only_another_score_shows_is_reported():
    """Members are given less extreme outputs, with the same median loss."""
    (x, y), (z, w) = rows(1500), rows(1500, seed=1)
    x[:, 5] /= 3
    report = audit(lambda x: x[:, 5], (x, y * 0), (z, w * 0))
    assert "'loss' does not show it, but 'classifier' does" in report.verdict


def test_swapped_sets_are_suspected():
    assert "not swapped" in audit(trained(MEMBERS), OTHERS, MEMBERS, references=0).verdict


def test_the_page_stands_alone_and_keeps_text_as_text(report, tmp_path):
    report.save(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="([^"]*)', page)
    )
    assert "<script" not in page and "&lt;script&gt;" in page and "not measurable" in page
    assert ";age" not in page
    report.save(tmp_path / "report.html", show_inputs=True)
    first = MEMBERS[0][report.exposed(1).row.iloc[0], 0]
    assert f"&lt;i&gt;age {first:.4g}" in (tmp_path / "report.html").read_text("utf-8")
    with pytest.raises(ValueError, match=r"ends in \.html"):
        report.save(tmp_path / "report.pdf")


@pytest.mark.parametrize("shape", [(8, 9), (1, 8, 9), (8, 9, 3), (3, 8, 9)])
def test_images_are_shown_as_images(shape, tmp_path):
    sets = [(np.random.rand(200, *shape) - 1, np.arange(200) % 3) for _ in range(2)]
    known = {x.tobytes(): y for x, y in zip(*sets[0], strict=True)}
    by_heart = audit(
        lambda x: 2 * np.eye(4, 3)[[known.get(each.tobytes(), 3) for each in x]], *sets
    )
    by_heart.save(tmp_path / "r.html", show_inputs=True)
    assert (tmp_path / "r.html").read_text("utf-8").count('alt="Row') == 12


@pytest.mark.parametrize("count", [1, 2, 150])
def test_few_rows_and_constant_scores_can_be_drawn(count):
    report = audit(lambda x: np.zeros((len(x), 30)), rows(count), rows(count, seed=1))
    assert as_png(report.figure()).startswith(b"\x89PNG")
    assert "cannot tell" in report._repr_html_()


def test_a_report_pickles(report):
    assert pickle.loads(pickle.dumps(report))._repr_html_() == report._repr_html_()


def test_sorting_the_records_changes_no_result(report):
    before = report.exposed(0.1)
    report.records.iloc[:] = report.records.iloc[::-1].reset_index(drop=True)
    pd.testing.assert_frame_equal(report.exposed(0.1), before)


def test_class_names_may_come_as_a_datasets_class_indexing():
    report = audit(first_features, MEMBERS, OTHERS, class_names={"c": 2, "a": 0, "b": 1})
    assert report.by_class.name.tolist() == ["a", "b", "c"]
