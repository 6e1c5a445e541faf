"""`MembershipInference`, as MindArmour has it."""

import os
import warnings
from typing import Any

import numpy as np
import torch
from sklearn import metrics as sklearn_metrics

from labkit.dataset.dataset import Dataset
from labkit.privacy.armour.searches import as_search
from labkit.privacy.data.pool import Pool
from labkit.privacy.data.rows import as_rows
from labkit.privacy.scoring.outputs import Scorer
from labkit.privacy.scoring.tasks import Classes, as_logits
from labkit.privacy.subjects import left_as_it_is, receiver_of
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.pitfalls import refuse
from labkit.train.model import Model
from labkit.train.wrapper import ModelWrapper, core_of

_OWNER = "MembershipInference"
_METRICS = ("precision", "accuracy", "recall")
_MOST_EVEN_SHARE = 0.6  # Of the larger set.


class MembershipInference:
    """Fits classifiers that tell members by a row's cross-entropy and logits.

    This is here for programs written against MindArmour. `audit` finds far more.

    Args:
        model: The trained classifier.
        n_jobs: Processes for the parameter search; -1 for one on each core.
    """

    def __init__(self, model: Model | ModelWrapper, n_jobs: int = -1) -> None:
        self._model = checks.instance(_OWNER, "model", core_of(model), Model)
        if checks.integer(_OWNER, "n_jobs", n_jobs) != -1 and n_jobs < 1:
            raise ValueError(checks.complaint(_OWNER, "n_jobs", "-1 or above 0", n_jobs))
        self._n_jobs = min(n_jobs, os.cpu_count() or 1)
        self._attackers: list[Any] = []
        self._fitted_rows = np.empty(0, np.uint64)

    def train(self, dataset_train: Dataset, dataset_test: Dataset, attack_config: Any) -> None:
        """Add an attacker for each config, such as `{"method": "lr", "params": {"C": [0.1, 1]}}`.

        The methods are `knn`, `lr` and `mlp`, which try every combination of `params` in three
        folds, and `rf`, which tries seven. `dataset_train` holds members, and `dataset_test` none.
        """
        _check_datasets(dataset_train, dataset_test)
        configs = _listed("attack_config", attack_config)
        searches = [as_search(config, self._n_jobs) for config in configs]
        pool, features = self._features(dataset_train, dataset_test)
        order = np.random.default_rng(0).permutation(len(pool))
        self._attackers += [each.fit(features[order], pool.is_member[order]) for each in searches]
        self._fitted_rows = np.union1d(self._fitted_rows, pool.digests)

    def eval(
        self, dataset_train: Dataset, dataset_test: Dataset, metrics: Any
    ) -> list[dict[str, float]]:
        """Return `precision`, `accuracy` or `recall` for each attacker; -1 where undefined."""
        _check_datasets(dataset_train, dataset_test)
        names = [checks.one_of(_OWNER, "metrics", m, _METRICS) for m in _listed("metrics", metrics)]
        if not self._attackers:
            return []
        pool, features = self._features(dataset_train, dataset_test)
        self._check_rows(pool)
        guesses = [attacker.predict(features) for attacker in self._attackers]
        return [{name: _metric(name, pool.is_member, each) for name in names} for each in guesses]

    def _features(self, members: Dataset, others: Dataset) -> tuple[Pool, Array]:
        sets = {"dataset_train": members, "dataset_test": others}
        receiver = receiver_of(self._model)
        rows = {name: as_rows(_OWNER, name, data, receiver) for name, data in sets.items()}
        pool = Pool(_OWNER, rows, lambda _: Classes())
        with left_as_it_is(self._model):
            scorer = Scorer(pool, pool.batch_size)
            spans, values, _ = zip(
                *scorer.raw(self._predict, "the model", np.arange(len(pool))), strict=True
            )
        logits = as_logits(torch.cat(values)[np.argsort(np.concatenate(spans))], False)
        for doubt in pool.doubts:
            warnings.warn(doubt, stacklevel=3)
        labels = torch.from_numpy(pool.labels)
        loss = torch.nn.functional.cross_entropy(logits, labels, reduction="none")
        return pool, torch.column_stack([loss, logits]).numpy()

    def _predict(self, *inputs: Array) -> Any:
        """Inputs become float32, as in MindArmour, unless the network looks them up."""
        cells = self._model.predict_network.modules()
        if not any("Embedding" in type(cell).__name__ for cell in cells):
            inputs = tuple(values.astype(np.float32) for values in inputs)
        return self._model.predict(*inputs)

    def _check_rows(self, pool: Pool) -> None:
        if seen := np.isin(pool.digests, self._fitted_rows).sum():
            refuse(
                f"{seen:,} of these {len(pool):,} rows are the same rows that the attackers were "
                "fitted on. An attacker remembers those, so it scores well even against a model "
                "that leaks nothing. Evaluate on held-out rows, or use labkit.privacy.audit."
            )
        members = pool.member_count
        if (share := max(members, len(pool) - members) / len(pool)) > _MOST_EVEN_SHARE:
            warnings.warn(
                f"The sets are imbalanced, with {members:,} members and {len(pool) - members:,} "
                f"non-members: always giving the same answer has accuracy {share:.2f}. Use sets of "
                "equal size, or labkit.privacy.audit.",
                stacklevel=3,
            )


def _check_datasets(members: Any, others: Any) -> None:
    checks.instance(_OWNER, "dataset_train", members, Dataset)
    checks.instance(_OWNER, "dataset_test", others, Dataset)


def _listed(name: str, value: Any) -> list[Any]:
    if not isinstance(value, list | tuple):
        raise TypeError(checks.complaint(_OWNER, name, "a list or a tuple", value))
    return list(value)


def _metric(name: str, is_member: Array, guessed: Array) -> float:
    if name == "precision" and not guessed.any():
        return -1
    return float(getattr(sklearn_metrics, f"{name}_score")(is_member, guessed))
