"""`audit`: from a model and two sets of rows to a report."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import numpy as np

from labkit.dataset.dataset import Dataset
from labkit.privacy import caveats
from labkit.privacy.data.pool import Pool
from labkit.privacy.data.rows import as_rows
from labkit.privacy.references.recipes import (
    MODEL_DIGEST,
    Built,
    HandTrained,
    Recipe,
    digest_of_model,
)
from labkit.privacy.references.table import References
from labkit.privacy.references.trainer import Trainer
from labkit.privacy.report.report import AuditReport
from labkit.privacy.scoring import attacks
from labkit.privacy.scoring.combined import combined
from labkit.privacy.scoring.outputs import Outputs, Scorer
from labkit.privacy.subjects import check_model, left_as_it_is, receiver_of
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.data import feeds
from labkit.train.data.known_data import check_classes, classes_of
from labkit.train.model import Model
from labkit.train.wrapper import ModelWrapper, core_of, data_for
from labkit.workers.pool import check_workers

_OWNER = "audit"
_USUAL_REFERENCES = 8


def audit(
    model: Any,
    members: Any,
    non_members: Any,
    *,
    build: Callable[[], Model | ModelWrapper] | None = None,
    train: Callable[[Dataset], Any] | None = None,
    references: int | References | str | os.PathLike[str] = _USUAL_REFERENCES,
    seed: int = 0,
    epochs: int | None = None,
    batch_size: int | None = None,
    save_to: str | os.PathLike[str] | None = None,
    class_names: Sequence[str] | Mapping[str, int] | None = None,
    allow_overlap: bool = False,
    progress: bool = True,
    workers: int | None = None,
    executor: Executor | None = None,
) -> AuditReport:
    """Measure how well an attacker can tell which rows a classifier was trained on.

    With `build` or `train`, reference models train on random halves of all the rows, and show what
    is usual for each row. Attacks without them miss most of a leak. The model's weights and mode,
    and the random generators, are left as they were.

    Args:
        model: A Model, Cell, torch module or scikit-learn classifier, or a function of arrays. It
            gives logits or probabilities.
        members: The rows that it trained on: a Dataset, a DataLoader, or arrays such as `(x, y)`.
        non_members: Rows of the same kind that it never saw.
        build: Returns a new, untrained Model, set up as the target was; another is refused. The
            references follow the target's rates, and its callbacks' changes to its settings.
        train: Instead of `build`: trains a new model on the Dataset it is given, and returns it.
            In a torch loop, write `for x, y in data.torch_batches()`.
        references: How many to train, an even number. Or earlier ones, or the path of their file.
        seed: Decides the references' halves, and their randomness.
        epochs, batch_size: For the references; by default, those of the target's own training.
        save_to: A file to which each reference is added. Those that it holds are not trained again.
        class_names: A list of them, or a dict of numbers by name, as `get_class_indexing` gives.
        allow_overlap: Accept rows that are in both sets, for data in which rows repeat by nature.
        progress: Show a bar while the references train.
        workers, executor: Train several references at once, as `sweep` runs its trials. By default
            they train one after another in this process.

    >>> from labkit import nn
    >>> x, y = np.random.randn(400, 30), np.random.randint(2, size=400)
    >>> def build():
    ...     net = nn.SequentialCell(nn.Dense(30, 64, activation="relu"), nn.Dense(64, 2))
    ...     return Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.02))
    >>> model = build()
    >>> model.train(10, (x[:200], y[:200]))
    >>> report = audit(model, (x[:200], y[:200]), (x[200:], y[200:]), build=build, references=4)
    >>> bool(report.summary.loc["combined", "auc_low"] > 0.7)
    True
    """
    members, non_members = data_for(model, members), data_for(model, non_members)
    model = core_of(model)
    check_model(_OWNER, "model", model)
    checks.integer(_OWNER, "seed", seed, 0, 2**32 - 1)
    checks.boolean(_OWNER, "progress", progress)
    file = None if save_to is None else checks.path(_OWNER, "save_to", save_to)
    _check_training_arguments(build, train, references, epochs, batch_size, file)
    check_workers(_OWNER, workers, executor)
    if build is None and train is None and (workers, executor) != (None, None):
        raise ValueError(f"{_OWNER}: 'workers' and 'executor' need 'build' or 'train'.")
    workers = workers or (0 if executor is None else None)
    remarks: list[str] = []

    def warn(messages: Iterable[str]) -> None:
        for message in messages:
            remarks.append(message)
            warnings.warn(message, stacklevel=3)

    with left_as_it_is(model), contextlib.ExitStack() as stack:
        sets = {"members": members, "non_members": non_members}
        check_classes(_OWNER, "non_members", classes_of(non_members), classes_of(members))
        receiver = receiver_of(model)
        pool = Pool(_OWNER, {n: as_rows(_OWNER, n, data, receiver) for n, data in sets.items()})
        remarks += _about_overlap(pool, checks.boolean(_OWNER, "allow_overlap", allow_overlap))
        trained_with = model._course.batch_size if isinstance(model, Model) else None
        batch_size = batch_size or trained_with or pool.batch_size
        scorer = Scorer(pool, batch_size)
        outputs = scorer.outputs(model, "the model")
        names = _class_names(class_names, outputs.classes)
        distinct, _ = pool.distinct
        pool.differences += caveats.about_class_mix(pool.labels[distinct], pool.is_member[distinct])
        warn([*pool.differences, *pool.doubts, *caveats.about_copies(len(pool), len(distinct))])
        recipe = _recipe(model, build, train, epochs, batch_size, scorer)
        done = _at_hand(references, file, pool, recipe is not None)
        if done is not None and recipe is not None:
            trainer = Trainer(done, recipe, scorer, seed, file)
            stack.enter_context(trainer.kept_if_interrupted())
            done = trainer.finished(progress, workers, executor)
        elif done is not None:
            _check_suit(done, model)
        if done is not None:
            done = _whole_pairs(done, warn)
            warn(caveats.about_references(done, outputs.predicted == pool.labels, pool.is_member))
        scores = _scores(outputs, done, pool, distinct, seed)
        return AuditReport(pool, outputs, scores, done, names, remarks)


def _check_training_arguments(
    build: Any, train: Any, references: Any, epochs: Any, batch_size: Any, file: Path | None
) -> None:
    if build is not None and train is not None:
        raise ValueError(f"{_OWNER}: give either 'build' or 'train', not both.")
    for name, function in {"build": build, "train": train}.items():
        if function is not None and (isinstance(function, Model) or not callable(function)):
            expected = "a function that makes a new model on each call"
            raise TypeError(checks.complaint(_OWNER, name, expected, function))
    for name, count in {"epochs": epochs, "batch_size": batch_size}.items():
        if count is not None:
            checks.integer(_OWNER, name, count, 1)
    if epochs is not None and build is None:
        raise ValueError(f"{_OWNER}: 'epochs' applies only to references that come from 'build'.")
    is_count = not isinstance(references, References | str | os.PathLike)
    if is_count:
        checks.integer(_OWNER, "references", references, 0)
    if build is None and train is None:
        if file is not None or (is_count and references not in (0, _USUAL_REFERENCES)):
            name = "references" if file is None else "save_to"
            raise ValueError(
                f"{_OWNER}: '{name}' needs 'build' or 'train', to train references with. To use "
                "saved ones, pass their path as 'references'."
            )
    elif is_count and (references % 2 or not references):
        expected = "2, 4, 6 and so on, since each two train on complementary halves"
        raise ValueError(checks.complaint(_OWNER, "references", expected, references))
    elif file is not None and not is_count and file.exists():
        raise ValueError(
            f"{_OWNER}: both 'references' and the file of 'save_to' hold references. Give a count "
            "as 'references' to go on from the file, or save to a new one."
        )


def _about_overlap(pool: Pool, is_allowed: bool) -> list[str]:
    shared = pool.in_both_sets()
    if not shared.size:
        return []
    fact = f"Some rows are in both sets: {pool.describe(shared)}."
    if not is_allowed:
        raise ValueError(
            f"{_OWNER}: {fact} No attack can tell those apart, so the risk would come out too low. "
            "Remove them from 'non_members'; or if rows repeat by nature, pass allow_overlap=True."
        )
    return [f"{fact} No attack can tell those apart."]


def _class_names(names: Any, classes: int) -> list[str]:
    if names is None:
        return [str(number) for number in range(classes)]
    if isinstance(names, Mapping) and set(names.values()) == set(range(len(names))):
        names = sorted(names, key=names.__getitem__)
    if (
        isinstance(names, str | Mapping | set)
        or not hasattr(names, "__len__")
        or len(names) != classes
    ):
        expected = f"a list of {classes} names, one for each of the model's classes"
        raise ValueError(checks.complaint(_OWNER, "class_names", expected, names))
    return [str(name) for name in names]


def _recipe(
    target: Any, build: Any, train: Any, epochs: int | None, batch_size: int | None, scorer: Scorer
) -> Recipe | None:
    if train is not None:
        return HandTrained(target, train, batch_size or feeds.DEFAULT_BATCH_SIZE)
    if build is None:
        return None
    if epochs is None and isinstance(target, Model) and target._course.passes:
        epochs = max(1, round(target._course.passes))
    if epochs is None:
        raise ValueError(
            f"{_OWNER}: this model did not train with Model.train or Model.fit, so the references "
            "cannot follow its run. Pass 'epochs' and 'batch_size'; or if it trained in a loop "
            "of your own, pass that as 'train' in place of 'build'."
        )
    return Built(target, build, epochs, batch_size or feeds.DEFAULT_BATCH_SIZE, scorer)


def _at_hand(references: Any, file: Path | None, pool: Pool, can_train: bool) -> References | None:
    """Return the references that need no training, or None if there are to be none."""
    if isinstance(references, References):
        return references._in_order_of(pool.digests, "'references'")
    if not checks.is_int(references):
        return References.load(references)._in_order_of(pool.digests, str(references))
    if file is not None and file.exists():
        saved = References.load(file)._in_order_of(pool.digests, str(file))
        return dataclasses.replace(saved, planned=int(references))
    return References._none_yet(pool.digests, int(references)) if can_train else None


def _check_suit(done: References, target: Any) -> None:
    is_known = isinstance(target, Model) and target._course.steps and MODEL_DIGEST in done.recipe
    if is_known and done.recipe[MODEL_DIGEST] != digest_of_model(target):
        raise ValueError(
            f"{_OWNER}: the references were built with other layers, code or settings than this "
            "model, so they would understate its leak. Pass 'build' to train new ones. To use "
            "these on purpose, audit the function model.predict."
        )


def _whole_pairs(done: References, warn: Callable[[Iterable[str]], None]) -> References:
    usable = min(done.planned, len(done) - len(done) % 2)
    unfinished = f"Only {len(done)} of {done.planned} references are finished"
    advice = "Pass 'build' or 'train' as well, to train the rest."
    if usable < 2:
        raise ValueError(f"{_OWNER}: {unfinished}, and 2 are needed. {advice}")
    if usable < done.planned:
        warn([f"{unfinished}, so {usable} are used. {advice}"])
    return done._first(usable)


def _scores(
    outputs: Outputs, references: References | None, pool: Pool, distinct: Array, seed: int
) -> dict[str, Array]:
    """Score the distinct rows. A row's copy would give it away to the methods that learn."""
    outputs, labels = outputs.at(distinct), pool.labels[distinct]
    scores = attacks.without_references(outputs, labels, pool.is_member[distinct], seed)
    if references is None:
        return scores
    target, theirs = outputs.log_odds, references._of_rows(distinct)
    calibrated = attacks.calibrated(np.vstack([target, theirs.log_odds], dtype=np.float32), labels)
    return scores | {
        "lira": attacks.lira(target, theirs.log_odds, theirs.trained_on),
        "rmia": attacks.rmia(target, theirs.log_odds),
        "rmia_calibrated": attacks.rmia(calibrated[0], calibrated[1:], attacks.TEMPERATURE),
        "combined": combined(
            calibrated, theirs.trained_on, labels, lambda rows: pool.inputs(distinct[rows]), seed
        ),
    }
