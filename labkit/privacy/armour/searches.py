"""MindArmour's attack configurations, as searches over today's scikit-learn."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, ParameterGrid, ParameterSampler
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier

from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_OWNER = "MembershipInference"
_FOLDS = 3
_FOREST_DRAWS = 7
_ESTIMATORS: dict[str, Callable[[], Any]] = {
    "knn": KNeighborsClassifier,
    "lr": lambda: LogisticRegression(max_iter=300),
    "mlp": lambda: MLPClassifier(random_state=1, max_iter=300),
    "rf": lambda: RandomForestClassifier(max_depth=2, random_state=0),
}
_DROPPED_PARAMETERS = {"lr": {"penalty"}, "rf": {"min_impurity_split"}}
_L1_RATIOS = {"l2": 0.0, "l1": 1.0, "elasticnet": 0.5}


def as_search(config: Any, n_jobs: int) -> Any:
    """Check one entry of `attack_config`, and return the search that it asks for."""
    checks.instance(_OWNER, "each entry of attack_config", config, dict)
    if config.keys() != {"method", "params"}:
        raise KeyError(f"{_OWNER}: a config needs the keys 'method' and 'params': {list(config)}.")
    method = checks.instance(_OWNER, "method", config["method"], str).lower()
    if method not in _ESTIMATORS:
        raise NameError(checks.complaint(_OWNER, "method", "knn, lr, mlp or rf", config["method"]))
    grid = _grid(method, checks.instance(_OWNER, "params", config["params"], dict))
    choices = ParameterGrid(grid)
    if method == "rf" and len(choices) > _FOREST_DRAWS:
        choices = ParameterSampler(grid, _FOREST_DRAWS, random_state=0)
    candidates = [_estimator(method, dict(choice)) for choice in choices]
    return GridSearchCV(_Candidate(), {"estimator": candidates}, cv=_FOLDS, n_jobs=n_jobs)


def _grid(method: str, params: dict[str, Any]) -> dict[str, list[Any]]:
    known = {*_ESTIMATORS[method]().get_params(), *_DROPPED_PARAMETERS.get(method, ())}
    for name, values in params.items():
        if name not in known:
            hint = checks.suggestion(name, known)
            raise KeyError(f"{_OWNER}: the method {method} has no parameter {name!r}.{hint}")
        if not isinstance(values, list | tuple | range | np.ndarray):
            raise TypeError(checks.complaint(_OWNER, name, "a list of values to try", values))
    return {name: list(values) for name, values in params.items()}


def _estimator(method: str, params: dict[str, Any]) -> Any:
    estimator = _ESTIMATORS[method]()
    if params.get("max_features") == "auto":
        params["max_features"] = "sqrt"
    if "penalty" in params:
        params |= _penalty(params.pop("penalty"), params, estimator.get_params().get("penalty"))
    purity = params.pop("min_impurity_split", None)
    estimator.set_params(**params)._validate_params()  # Or the search would skip a bad value.
    if purity is None:
        return estimator
    return _PrunedForest(estimator, checks.number(_OWNER, "min_impurity_split", purity, minimum=0))


def _penalty(penalty: Any, params: dict[str, Any], default: str | None) -> dict[str, Any]:
    if penalty not in ("none", None):
        checks.one_of(_OWNER, "penalty", penalty, _L1_RATIOS)
    ratio = params.get("l1_ratio") if penalty == "elasticnet" else None
    ratio = _L1_RATIOS.get(penalty) if ratio is None else ratio
    if default == "l2":  # Before scikit-learn 1.8.
        settings = {"penalty": None if ratio is None else penalty}
        return settings | ({"l1_ratio": ratio} if penalty == "elasticnet" else {})
    return {"C": np.inf} if ratio is None else {"l1_ratio": ratio}


class _Candidate(ClassifierMixin, BaseEstimator):
    """Lets a search choose among whole estimators."""

    def __init__(self, estimator: Any = None) -> None:
        self.estimator = estimator

    def fit(self, features: Array, labels: Array) -> Self:
        self.fitted_ = clone(self.estimator).fit(features, labels)
        self.classes_ = self.fitted_.classes_
        return self

    def predict(self, features: Array) -> Array:
        return self.fitted_.predict(features)


class _PrunedForest(_Candidate):
    """`min_impurity_split`: a node that is at least so pure is a leaf."""

    def __init__(self, estimator: Any = None, min_impurity_split: float = 0.0) -> None:
        super().__init__(estimator)
        self.min_impurity_split = min_impurity_split

    def fit(self, features: Array, labels: Array) -> Self:
        super().fit(features, labels)
        for tree in (each.tree_ for each in self.fitted_.estimators_):
            is_leaf = tree.impurity <= self.min_impurity_split
            tree.children_left[is_leaf] = tree.children_right[is_leaf] = -1
        return self
