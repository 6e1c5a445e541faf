"""`audit`: from a model and two sets of rows to a report."""

import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from labkit.dataset import blocks
from labkit.dataset.dataset import Dataset
from labkit.privacy import caveats, language
from labkit.privacy.data.coding import Coding
from labkit.privacy.data.groups import Groups
from labkit.privacy.data.pool import Pool
from labkit.privacy.data.roster import Roster
from labkit.privacy.data.rows import as_rows
from labkit.privacy.references.copies import Copied, FittedAtFirstError
from labkit.privacy.references.recipes import MODELS_OWN, UnknownRecipeError
from labkit.privacy.references.request import HOW_TO_TELL, Request, check_suit
from labkit.privacy.references.table import References
from labkit.privacy.references.trainer import Trainer
from labkit.privacy.report.findings import Findings, Subject
from labkit.privacy.report.report import AuditReport
from labkit.privacy.scoring import tasks
from labkit.privacy.scoring.outputs import Scorer
from labkit.privacy.scoring.scores import scores_of
from labkit.privacy.scoring.task_choice import task_of
from labkit.privacy.subjects import check_model, left_as_it_is, receiver_of
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.data.known_data import check_classes, classes_of
from labkit.train.model import Model
from labkit.train.wrapper import ModelWrapper, core_of, data_for

_OWNER = "audit"


def audit(
    model: Any,
    members: Any,
    non_members: Any,
    *,
    references: int | References | str | os.PathLike[str] | None = None,
    build: Callable[[], Model | ModelWrapper] | None = None,
    train: Callable[[Dataset], Any] | None = None,
    task: str | None = None,
    tokenizer: Any = None,
    base: Any = None,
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
    """Measure how well an attacker can tell which rows a model was trained on.

    Reference models train on random halves of all the rows, and show what is usual for each row.
    For a trained Model and for a scikit-learn model, the audit trains them by itself. The model's
    weights and mode, and the random generators, are left as they were.

    Args:
        model: A Model, Cell, torch module or scikit-learn model, or a function of arrays.
        members: The rows that it trained on: a Dataset, a DataLoader, or arrays such as `(x, y)`.
            For a language model, a list of texts or of sequences of token ids.
        non_members: Rows of the same kind that it never saw.
        references: How many to train: an even number, by default 8. With 0 the audit is a quick
            look, which misses most of a leak; so it is too if the model's recipe is not known.
            Or earlier references, or the path of their file.
        build: Returns a new, untrained Model, set up as the target was; another is refused. The
            references follow the target's rates, and its callbacks' changes to its settings.
        train: Instead of `build`: trains a new model on the Dataset it is given, and returns it.
            In a torch loop, write `for x, y in data.torch_batches()`.
        task: "classes", "labels" (several for a row), "regression", "tokens" (a class for each
            token or pixel) or "language". By default the loss and the labels tell.
        tokenizer: Turns a text into a language model's token ids.
        base: The language model as it was before it was fine-tuned. A Model knows its own.
        seed: Decides the references' halves, and their randomness.
        epochs, batch_size: For the references; by default, those of the target's own training.
        save_to: A file to which each reference is added. Those that it holds are not trained again.
        class_names: A list of them, or a dict of numbers by name, as `get_class_indexing` gives.
        allow_overlap: Accept rows that are in both sets, for data in which rows repeat by nature.
        progress: Show a bar while the references train.
        workers, executor: Train several references at once, as `sweep` runs its trials. By default
            copies of a Model that trained for long use all cores, and others use this process.

    >>> from labkit import nn
    >>> x, y = np.random.randn(400, 30), np.random.randint(2, size=400)
    >>> net = nn.SequentialCell(nn.Dense(30, 64, activation="relu"), nn.Dense(64, 2))
    >>> model = Model(net, nn.CrossEntropyLoss(), nn.Adam(net.trainable_params(), 0.02))
    >>> model.train(10, (x[:200], y[:200]))
    >>> report = audit(model, (x[:200], y[:200]), (x[200:], y[200:]), references=4)
    >>> bool(report.summary.loc["combined", "auc_low"] > 0.7)
    True
    """
    check_model(_OWNER, "model", core_of(model))
    checks.integer(_OWNER, "seed", seed, 0, 2**32 - 1)
    checks.boolean(_OWNER, "progress", progress)
    checks.boolean(_OWNER, "allow_overlap", allow_overlap)
    if task is not None:
        checks.one_of(_OWNER, "task", task, [*tasks.TASKS, language.TASK])
    request = Request(references, build, train, epochs, batch_size, save_to, workers, executor)  # type: ignore[arg-type]
    with left_as_it_is(core_of(model)):
        if task == language.TASK or (task is None and language.is_meant(members, tokenizer, base)):
            if class_names is not None:
                raise ValueError(f"{_OWNER}: 'class_names' does not apply to a language model.")
            texts = language.Texts(members, non_members, tokenizer)
            remarks = list(caveats.about_overlap(texts, allow_overlap))
            found = language.findings(core_of(model), base, texts, request, progress)
            return AuditReport(found, remarks + _warned(_about_the_sets(texts, found.groups), 3))
        if tokenizer is not None or base is not None:
            raise ValueError(f"{_OWNER}: 'tokenizer' and 'base' are for the task 'language'.")
        audited = Audit(model, members, non_members, task, batch_size, class_names, allow_overlap)
        return audited.report(audited.model, request, seed, progress)


class Audit:
    """Two sets of rows, read and checked once, on which several models can be audited."""

    def __init__(
        self,
        model: Any,
        members: Any,
        non_members: Any,
        task: str | None = None,
        batch_size: int | None = None,
        class_names: Any = None,
        allow_overlap: bool = False,
    ) -> None:
        given = {"members": members, "non_members": non_members}
        sets = {name: data_for(model, name, data) for name, data in given.items()}
        self.model = model = core_of(model)
        check_classes(_OWNER, "non_members", *map(classes_of, reversed(sets.values())))
        coding = Coding()
        if isinstance(model, BaseEstimator):
            sets = coding.coded(_OWNER, model, sets)
        if class_names is None and coding.classes is not None:
            class_names = list(coding.classes)
        if batch_size is None and isinstance(model, Model):
            batch_size = model._course.batch_size
        rows = {
            name: as_rows(_OWNER, name, data, receiver_of(model)) for name, data in sets.items()
        }
        batch_size = batch_size or rows["members"].batch_size
        task_in = functools.partial(task_of, model, task, batch_size)
        self.pool = pool = Pool(_OWNER, rows, task_in, coding)
        self.batch_size, self.scorer = batch_size, Scorer(pool, batch_size)
        self._remarks = list(caveats.about_overlap(pool, allow_overlap))
        self._known = model, self.scorer.outputs(model, "the model")
        own = model.class_names if isinstance(model, Model) else []
        if class_names is None and own and len(own) == self.scorer.classes:
            class_names = own if isinstance(pool.task, tasks.Classes) else None
        self._groups = _groups_of(pool, class_names, self.scorer.classes)
        self._remarks += _warned(_about_the_sets(pool, self._groups), 4)

    def report(self, model: Any, request: Request, seed: int, progress: bool) -> AuditReport:
        pool, remarks = self.pool, list(self._remarks)
        is_known = model is self._known[0]
        outputs = self._known[1] if is_known else self.scorer.outputs(model, "the model")
        quality = pool.task.quality(outputs["signal"], outputs["is_correct"])
        subject = Subject.of(model)
        with contextlib.ExitStack() as stack:
            done = self._references(model, request, subject, stack, seed, progress)
            if done is not None:
                done, doubts = _whole_pairs(done)
                doubts += caveats.about_references(done, pool.task, quality, pool.is_member)
                remarks += _warned(doubts, 4)
            scores = scores_of(outputs, done, pool, self._groups, seed)
        is_labelled = "predicted" in outputs
        columns = {"label": pool.labels, "predicted": outputs["predicted"]} if is_labelled else {}
        found = Findings(
            subject=subject,
            roster=pool,
            groups=self._groups,
            task=pool.task,
            columns=columns | {"loss": outputs["loss"]},
            quality=quality,
            scores=scores,
            headline="loss" if done is None else "combined",
            references=done,
            inputs=functools.partial(_inputs_to_show, pool),
            feature_names=pool.feature_names,
        )
        return AuditReport(found, remarks)

    def _references(
        self,
        model: Any,
        request: Request,
        subject: Subject,
        stack: contextlib.ExitStack,
        seed: int,
        progress: bool,
    ) -> References | None:
        """Where there can be none, tell `subject` why, and what a full audit would take."""
        if request.is_quick:
            subject.for_a_full_audit = "leave out references=0"
            return None
        done = request.at_hand(self.pool)
        if request.are_given and request.build is None and request.train is None:
            check_suit(done, model)
            can_go_on = len(done) < done.planned and MODELS_OWN in done.recipe
            if not (can_go_on or any(request.about_training())):
                return done
        try:
            recipe = request.recipe(model, self.scorer, self.batch_size)
        except UnknownRecipeError as why:
            request.check_can_do_without(why)
            if isinstance(why, FittedAtFirstError):
                subject.withdraw_epsilon("that does not cover what its first weights had learnt")
            subject.why_quick = f"It cannot train others like this model, because {why}."
            subject.for_a_full_audit = f"pass {HOW_TO_TELL}"
            return done if request.are_given else None
        subject.can_be_defended = isinstance(recipe, Copied)
        trainer = Trainer(done, recipe, self.scorer, seed, request.save_to)
        stack.enter_context(trainer.kept_if_interrupted())
        return trainer.finished(progress, request.workers, request.executor)


def _inputs_to_show(pool: Pool, positions: Array) -> list[Any]:
    column = pool.inputs(positions)[0]
    if pool.coding.changes_inputs:
        return pool.coding.shown(np.asarray(column))
    return [np.array(each) for each in blocks.rows_of(column)]


def _warned(messages: Iterable[str], stacklevel: int) -> list[str]:
    for message in (listed := list(messages)):
        warnings.warn(message, stacklevel=stacklevel)
    return listed


def _about_the_sets(roster: Roster, groups: Groups) -> list[str]:
    distinct, _ = roster.distinct
    roster.differences += caveats.about_the_mix(groups.at(distinct), roster.is_member[distinct])
    return [*roster.differences, *roster.doubts, *caveats.about_copies(len(roster), len(distinct))]


def _groups_of(pool: Pool, class_names: Any, classes: int) -> Groups:
    if isinstance(pool.task, tasks.Classes):
        return Groups(pool.labels, _class_names(class_names, classes))
    if class_names is not None:
        raise ValueError(f"{_OWNER}: 'class_names' does not apply to the task '{pool.task.name}'.")
    return Groups.by_range(pool.labels, pool.task.grouped_by)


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


def _whole_pairs(done: References) -> tuple[References, list[str]]:
    usable = min(done.planned, len(done) - len(done) % 2)
    unfinished = f"Only {len(done)} of {done.planned} references are finished"
    advice = "Pass 'build' or 'train' as well, to train the rest."
    if usable < 2:
        raise ValueError(f"{_OWNER}: {unfinished}, and 2 are needed. {advice}")
    doubts = [f"{unfinished}, so {usable} are used. {advice}"] if usable < done.planned else []
    return done._first(usable), doubts
