import numpy as np
import pytest
from scipy import special
from sklearn import metrics
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from labkit import Model, nn
from labkit.dataset import GeneratorDataset, NumpySlicesDataset
from labkit.privacy import MembershipInference
from tests.privacy.subjects import MEMBERS, OTHERS, build, rows, trained

METRICS = ["precision", "accuracy", "recall"]
KNN = [{"method": "KNN", "params": {"n_neighbors": [3, 5, 7]}}]
pytestmark = pytest.mark.filterwarnings("error")


def data(rows, part=slice(None)):
    return NumpySlicesDataset(tuple(column[part] for column in rows)).batch(32)


def features(model, part):
    x, y = (np.concatenate([m[part], o[part]]) for m, o in zip(MEMBERS, OTHERS, strict=True))
    logits = model.predict(x).asnumpy().astype(float)
    loss = -special.log_softmax(logits, axis=1)[np.arange(len(y)), y]
    return np.column_stack([loss, logits]), np.arange(len(y)) < len(y) // 2


@pytest.mark.parametrize(
    ("method", "params", "peer"),
    [
        ("kNN", {"n_neighbors": (5,)}, KNeighborsClassifier(5)),
        ("lr", {"C": np.array([0.01]), "penalty": ["l2"]}, LogisticRegression(C=0.01)),
        ("LR", {"C": [1e-9], "penalty": ["none"]}, LogisticRegression(C=1e30)),
    ],
)
def test_results_are_those_of_scikit_learn(method, params, peer):
    model, fitted, held_out = trained(MEMBERS), slice(100), slice(100, None)
    attack = MembershipInference(model, 1)
    config = [{"method": method, "params": params}]
    attack.train(data(MEMBERS, fitted), data(OTHERS, fitted), config)
    x, truth = features(model, held_out)
    guessed = peer.fit(*features(model, fitted)).predict(x)
    expected = {name: getattr(metrics, f"{name}_score")(truth, guessed) for name in METRICS}
    results = attack.eval(data(MEMBERS, held_out), data(OTHERS, held_out), METRICS)
    assert results == [pytest.approx(expected)]


def test_each_config_adds_an_attacker_and_dropped_options_work():
    attack = MembershipInference(trained(MEMBERS), 1)
    forest = {"n_estimators": [3, 4], "max_features": ["auto", None], "max_depth": [2, 3, None]}
    configs = [
        {"method": "mlp", "params": {"hidden_layer_sizes": [(4,), (4, 4)], "max_iter": [5]}},
        {"method": "rf", "params": forest | {"min_impurity_split": [None, 1e-7]}},
        {"method": "lr", "params": {"penalty": ["l1", "elasticnet"], "solver": ["saga"]}},
    ]
    with pytest.warns(ConvergenceWarning):
        attack.train(data(MEMBERS), data(OTHERS), configs)
    attack.train(data(MEMBERS), data(OTHERS), KNN)
    results = attack.eval(data(rows(seed=2)), data(rows(seed=3)), ("recall",))
    assert [list(result) for result in results] == [["recall"]] * 4
    assert len(attack._attackers[1].cv_results_["params"]) == 7


def test_min_impurity_split_makes_pure_nodes_leaves():
    """No node is less pure than 0.5, so the forest says one thing of all rows."""
    attack = MembershipInference(trained(MEMBERS), 1)
    params = {"n_estimators": [5], "min_impurity_split": [0.5], "bootstrap": [False]}
    attack.train(data(MEMBERS, slice(150)), data(OTHERS), [{"method": "rf", "params": params}])
    results = attack.eval(data(rows(seed=2)), data(rows(seed=3)), METRICS)
    assert results == [{"precision": -1, "accuracy": 0.5, "recall": 0}]


def test_generators_of_whole_batches_on_two_processes():
    def one_batch():
        yield np.random.randint(9, size=(16, 1, 10)), np.random.randint(10, size=16)

    model = Model(nn.SequentialCell(nn.Flatten(), nn.Dense(10, 10)))
    attack = MembershipInference(model, 2)
    called, uncalled = (
        [GeneratorDataset(source(), ["image", "label"]) for _ in range(2)]
        for source in (one_batch, lambda: one_batch)
    )
    assert attack.eval(*called, METRICS) == []
    attack.train(*uncalled, KNN)
    assert 0 <= attack.eval(*called, METRICS)[0]["accuracy"] <= 1


def test_it_names_the_two_ways_in_which_it_misleads():
    attack = MembershipInference(build(), 1)
    attack.train(data(MEMBERS), data(OTHERS), KNN)
    with pytest.raises(ValueError, match="200 of these 400 rows are the same rows"):
        attack.eval(data(MEMBERS), data(rows(seed=2)), METRICS)
    with pytest.warns(UserWarning, match=r"imbalanced.*accuracy 0\.86"):
        attack.eval(data(rows(600, seed=2)), data(rows(100, seed=3)), METRICS)


@pytest.mark.parametrize(
    ("config", "error"),
    [
        ({"method": "knn"}, KeyError),
        ({"method": "knn", "params": {}, "more": 1}, KeyError),
        ({"method": "svm", "params": {}}, NameError),
        ({"method": "knn", "params": {"neighbours": [3]}}, KeyError),
        ({"method": "knn", "params": {"n_neighbors": 3}}, TypeError),
        ({"method": "knn", "params": {"n_neighbors": [3, -1]}}, ValueError),
        ({"method": "lr", "params": {"penalty": ["l3"]}}, ValueError),
        ("knn", TypeError),
    ],
)
def test_a_bad_config_adds_nothing(config, error):
    attack = MembershipInference(build())
    with pytest.raises(error):
        attack.train(data(MEMBERS), data(OTHERS), [*KNN, config])
    assert attack.eval(data(MEMBERS), data(OTHERS), METRICS) == []


def test_bad_arguments():
    model, sets = build(), (data(MEMBERS), data(OTHERS))
    for error, call in [
        (TypeError, lambda: MembershipInference(model.predict_network)),
        (TypeError, lambda: MembershipInference(model, 1.0)),
        (ValueError, lambda: MembershipInference(model, 0)),
        (ValueError, lambda: MembershipInference(model, -2)),
        (TypeError, lambda: MembershipInference(model).train(MEMBERS, OTHERS, KNN)),
        (TypeError, lambda: MembershipInference(model).train(*sets, KNN[0])),
        (TypeError, lambda: MembershipInference(model).eval(*sets, "recall")),
        (ValueError, lambda: MembershipInference(model).eval(*sets, ["f1"])),
    ]:
        with pytest.raises(error, match="MembershipInference"):
            call()
