"""`compare_defences`: the same recipe with each remedy for a leak, and what each costs."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Executor
from typing import Any

import numpy as np
import torch

from labkit.analysis.bars import progress_bar
from labkit.dataset.order_stages import Chosen
from labkit.layers.losses import CrossEntropyLoss, SoftmaxCrossEntropyWithLogits
from labkit.optim.optimizer import Optimizer
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.privacy.auditor import Audit
from labkit.privacy.dp_sgd.differential_privacy import DifferentialPrivacy
from labkit.privacy.references.copies import Copied
from labkit.privacy.references.recipes import UnknownRecipeError, make_private
from labkit.privacy.references.request import Request
from labkit.privacy.report.comparison import AuditComparison
from labkit.privacy.scoring.tasks import TASKS
from labkit.privacy.subjects import left_as_it_is
from labkit.runs import displays
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import temporary_seed
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.model import Model
from labkit.train.step.loss_cells import WithLossCell, as_given
from labkit.train.step.train_step import parts_of
from labkit.train.wrapper import core_of

Numbers = float | Sequence[float]
Change = Callable[[Model], Callback | None]  # To a new model. A callback may come with it.

_OWNER = "compare_defences"
_ORIGINAL = "original"
_HELD_OUT_SHARE, _PATIENCE = 0.2, 5
_DECAY_OF_GRADIENTS, _DECAY_OF_WEIGHTS = 0.003, 1.0


class _UnsuitedError(Exception):
    """A defence does not apply to this recipe."""


def compare_defences(
    model: Any,
    members: Any,
    non_members: Any,
    *,
    early_stopping: bool = True,
    weight_decay: Numbers | None = None,
    label_smoothing: Numbers = 0.1,
    epsilon: Numbers = (1, 3, 8),
    delta: float = 1e-5,
    clip: float = 1.0,
    references: int = 4,
    false_alarms: float = 0.01,
    seed: int = 0,
    task: str | None = None,
    class_names: Sequence[str] | Mapping[str, int] | None = None,
    allow_overlap: bool = False,
    progress: bool = True,
    workers: int | None = None,
    executor: Executor | None = None,
) -> AuditComparison:
    """Train a Model's recipe again with each defence, audit every model, and compare them.

    Each defence takes one training on the members, and those of its audit. The Model itself is left
    as it was. Arguments that are not described here are those of `audit`.

    Args:
        early_stopping: Stop at the epoch in which a trial run did best on a fifth of the members,
            which it held out.
        weight_decay: A value, a list of them, or `()` for none. By default it is 0.003; or 1 for an
            optimizer that shrinks the weights directly, such as AdamW.
        label_smoothing, epsilon: Likewise a value, a list or `()`.
        delta, clip: For the private models: see `DifferentialPrivacy`.
        references: For each audit.
        false_alarms: At which the members found are compared.
    """
    target = checks.instance(_OWNER, "model", core_of(model), Model, "a trained Model")
    checks.integer(_OWNER, "references", references, 2)
    checks.integer(_OWNER, "seed", seed, 0, 2**32 - 1)
    checks.number(_OWNER, "false_alarms", false_alarms, above=0, below=1)
    checks.boolean(_OWNER, "allow_overlap", allow_overlap)
    if task is not None:
        checks.one_of(_OWNER, "task", task, TASKS)
    request = Request(references, workers=workers, executor=executor)
    changes = dict(_changes(target, weight_decay, label_smoothing, epsilon, delta, clip))
    if not (checks.boolean(_OWNER, "early_stopping", early_stopping) or changes):
        raise ValueError(f"{_OWNER}: every defence is switched off.")
    with left_as_it_is(target):
        audit = Audit(model, members, non_members, task, None, class_names, allow_overlap)
        twins = _Twins(audit, seed)
        changes = ({"early stopping": twins.stop_early} if early_stopping else {}) | changes
        models, reports, skipped = {}, {}, {}
        with progress_bar("Comparing defences", len(changes) + 1, progress) as bar:
            for name, change in {_ORIGINAL: None, **changes}.items():
                try:
                    models[name] = twins.trained(change)
                    reports[name] = audit.report(models[name], request, seed, False)
                    reports[name].name = name
                except _UnsuitedError as error:
                    skipped[name] = str(error)
                bar.update()
    if len(reports) < 2:
        raise ValueError(
            f"{_OWNER}: no defence applies. {' '.join(dict.fromkeys(skipped.values()))}"
        )
    comparison = AuditComparison(reports, false_alarms)
    comparison.models, comparison.skipped = models, skipped
    return comparison


class _Twins:
    """Trains models on the members, as the target was trained but for one change."""

    def __init__(self, audit: Audit, seed: int) -> None:
        self._audit, self._seed = audit, seed
        try:
            with temporary_seed(seed):
                recipe = Request().recipe(audit.model, audit.scorer, audit.batch_size)
        except UnknownRecipeError as why:
            raise ValueError(
                f"{_OWNER} cannot train others like this model, because {why}. Train the "
                "alternatives yourself, audit each, and pass the reports to privacy.compare."
            ) from None
        assert isinstance(recipe, Copied)
        self._recipe = recipe

    def trained(self, change: Change | None, rows: Array | None = None) -> Model:
        target, pool = self._audit.model, self._audit.pool
        if change is None and all(pool.member_count in each for each in target._course.rows):
            return target  # One that trained on more rows than these would be no fair baseline.
        rows = np.arange(pool.member_count) if rows is None else rows
        with displays.hidden(), temporary_seed(self._seed):
            twin = self._recipe.fresh()
            if (usual := twin.privacy) is not None:
                make_private(twin, usual._for_a_reference(None))
            callback = None if change is None else change(twin)
            try:
                callbacks = [] if callback is None else [callback]
                self._recipe.train(twin, Chosen(pool.for_training(), rows), callbacks)
            except ValueError as error:
                if usual is None and twin.privacy is not None and not twin.privacy.steps:
                    raise _UnsuitedError(str(error)) from error
                raise
        return twin

    def stop_early(self, model: Model) -> Callback:
        """The non-members must not choose the epoch, since they then judge the model."""
        rows = np.random.default_rng(self._seed).permutation(self._audit.pool.member_count)
        held_out, rest = np.split(rows, [max(1, round(_HELD_OUT_SHARE * len(rows)))])
        losses: list[float] = []

        def is_over(trial: Model, epoch: int) -> bool:
            losses.append(self._audit.scorer.outputs(trial, "a trial", held_out)["loss"].mean())
            return epoch - 1 - int(np.argmin(losses)) >= _PATIENCE

        self.trained(lambda trial: _Stop(trial, is_over), np.sort(rest))
        if (best := int(np.argmin(losses)) + 1) == len(losses):
            raise _UnsuitedError("The loss on held-out members fell up to the last epoch.")
        return _Stop(model, lambda _, epoch: epoch >= best)


class _Stop(Callback):
    def __init__(self, model: Model, is_over: Callable[[Model, int], bool]) -> None:
        self._model, self._is_over = model, is_over

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        if self._is_over(self._model, run_context.original_args().cur_epoch_num):
            run_context.request_stop()


def _changes(
    target: Model, decays: Any, smoothings: Any, epsilons: Any, delta: float, clip: float
) -> Iterator[tuple[str, Change]]:
    if decays is None:
        decays = _DECAY_OF_WEIGHTS if _shrinks_weights(target) else _DECAY_OF_GRADIENTS
    for each in _numbers("weight_decay", decays):
        yield f"weight decay {each:g}", functools.partial(_decay, each)
    for each in _numbers("label_smoothing", smoothings, below=1):
        yield f"label smoothing {each:g}", functools.partial(_smooth, each)
    for each in _numbers("epsilon", epsilons):
        yield f"ε = {each:g}", functools.partial(_privately, DifferentialPrivacy(each, delta, clip))


def _numbers(name: str, given: Any, **limits: float) -> list[float]:
    listed = given if isinstance(given, list | tuple | range | np.ndarray) else [given]
    return [checks.number(_OWNER, name, each, above=0, **limits) for each in listed]


def _shrinks_weights(model: Model) -> bool:
    return any(
        (isinstance(each, Optimizer) and each._decays_by_itself)
        or isinstance(getattr(each, "optimizer", None), torch.optim.AdamW)
        for each in parts_of(model.train_network, Updater)
    )


def _decay(decay: float, model: Model) -> None:
    optimizer = next(iter(parts_of(model.train_network, Updater)), None)
    if isinstance(optimizer, TorchUpdater) and "weight_decay" in optimizer.optimizer.defaults:
        for group in optimizer.optimizer.param_groups:
            group["weight_decay"] = decay
    elif isinstance(optimizer, Optimizer) and optimizer.is_group:
        optimizer.decay_flags = tuple(each.ndim > 1 for each in optimizer.parameters)
        optimizer.weight_decay = (decay * optimizer.loss_scale,) * len(optimizer.parameters)
    elif isinstance(optimizer, Optimizer):
        optimizer.weight_decay = decay * optimizer.loss_scale
    else:
        raise _UnsuitedError("This optimizer's weight decay cannot be set.")


def _smooth(share: float, model: Model) -> None:
    joint = next(iter(parts_of(model.train_network, WithLossCell)), None)
    loss = None if joint is None else as_given(joint._loss_fn)
    if loss is not None and hasattr(loss, "label_smoothing"):
        loss.label_smoothing = share
    elif joint is not None and type(loss) is SoftmaxCrossEntropyWithLogits:
        joint._loss_fn = CrossEntropyLoss(reduction=loss.reduction, label_smoothing=share)
    elif joint is not None and loss is torch.nn.functional.cross_entropy:
        vars(joint._loss_fn)["loss_fn"] = functools.partial(loss, label_smoothing=share)
    else:
        raise _UnsuitedError("It needs a cross-entropy loss.")


def _privately(privacy: DifferentialPrivacy, model: Model) -> None:
    try:
        make_private(model, privacy)
    except ValueError as error:
        raise _UnsuitedError(str(error)) from error
