"""scikit-learn models with the data that they take, which need not be dense numbers."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from labkit.privacy import audit

pytestmark = pytest.mark.filterwarnings("error")
RANDOM = np.random.default_rng(0)
X, Y = RANDOM.normal(size=(400, 3)), RANDOM.integers(2, size=400)
TABLE = pd.DataFrame(X, columns=list("abc")).assign(city=RANDOM.choice(["Oslo", "Rome"], 400))
TEXTS = [f"word{n} word{n % 7}" for n in RANDOM.permutation(400)]
CITIES = make_column_transformer((OneHotEncoder(), ["city"]), remainder="passthrough")
CASES = {
    "a column of text": (CITIES, TABLE, Y),
    "a column of categories": (CITIES, TABLE.astype({"city": "category"}), pd.Series(Y)),
    "columns by name": (make_column_transformer((StandardScaler(), ["a"])), TABLE[["a", "b"]], Y),
    "texts": (TfidfVectorizer(), TEXTS, Y),
    "a Series of texts": (TfidfVectorizer(), pd.Series(TEXTS), Y),
    "sparse rows": ("passthrough", sparse.csr_matrix(X), Y),
    "timestamps": (StandardScaler(), 1.7e9 + 10.0 * RANDOM.permutation(400)[:, None], Y),
    "named classes": ("passthrough", X, np.array(["no", "yes"])[Y]),
    "signs as classes": ("passthrough", X, 2 * Y - 1),
}


def fitted(name):
    step, x, y = CASES[name]
    model = make_pipeline(step, ExtraTreesClassifier(5, bootstrap=True, random_state=0))
    return model.fit(x[:200], y[:200]), (x[:200], y[:200]), (x[200:], y[200:])


@pytest.mark.parametrize("name", CASES)
def test_the_estimator_and_its_clones_get_the_users_own_values(name):
    (model, *sets), (_, x, y) = fitted(name), CASES[name]
    report = audit(model, *sets, references=2, progress=False)
    assert list(model.classes_[report.records.predicted]) == list(model.predict(x))
    assert list(model.classes_[report.records.label]) == list(y)
    assert list(report.by_class["name"]) == list(map(str, model.classes_))
    assert report.summary.auc["combined"] > 0.65
    assert "epochs" not in report.verdict


@pytest.mark.parametrize(("name", "shown"), [("texts", "word"), ("a column of text", "city Oslo")])
def test_a_page_shows_those_values(name, shown, tmp_path):
    report = audit(*fitted(name), progress=False)
    report.save(tmp_path / "report.html", show_inputs=True)
    assert shown in (tmp_path / "report.html").read_text("utf-8")


def test_a_text_in_both_sets_is_found():
    model, members, (x, y) = fitted("texts")
    with pytest.raises(ValueError, match="in both sets"):
        audit(model, members, ([TEXTS[0], *x[1:]], np.r_[Y[0], y[1:]]))


def test_train_is_refused_where_it_would_get_stand_ins():
    with pytest.raises(ValueError, match="'train' is given a Dataset"):
        audit(*fitted("texts"), train=lambda data: None)
