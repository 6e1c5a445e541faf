"""A trained Model as the recipe of its own references."""

import copy
import re
import types
from typing import Any

import torch
from scipy import stats

from labkit.dataset.plan import Plan
from labkit.privacy.references.recipes import MODELS_OWN, Built, UnknownRecipeError
from labkit.privacy.scoring.outputs import Scorer
from labkit.runtime.serialization import packed, unpacked
from labkit.train.callbacks.base import Callback
from labkit.train.course import Course
from labkit.train.model import Model
from labkit.train.replay.bytecode import reads_of
from labkit.train.settings.hyperparameters import Hyperparameters, is_rate
from labkit.train.step import builder
from labkit.workers import pickling

_BY_CHANCE = 0.001
_CORNER, _SHUFFLES, _TELLING_DEVIATIONS = (128, 512), 16, 8
_OUTWARD = re.compile(r"save|open|write|dump|export")


class FittedAtFirstError(UnknownRecipeError):
    """The target had met its members before the training that it knows of."""


class Restart:
    """Makes copies of a trained Model as it was before its first step."""

    def __init__(self, target: Model) -> None:
        course = target._course
        if why := _why_not(target):
            raise UnknownRecipeError(why)
        assert course.start is not None
        bare = copy.copy(target)
        vars(bare).update(_course=None, _loaded=Model._loaded, _why_not_train="")
        self._start, self._first = course.start, course.first
        self._batches_a_step = course.settings.get("accumulate_grad_batches", 1)
        writers = _writers(course)
        try:  # Together, so that a callback that holds the network holds its copy.
            self._packed = packed((bare, writers), pickling)
        except Exception as error:
            raise UnknownRecipeError(f"it cannot be copied ({error})") from error

    def __call__(self) -> tuple[Model, list[Callback]]:
        """Return a copy, and copies of the callbacks that changed the target's weights."""
        with pickling.classes_kept():
            model, writers = unpacked(self._packed)
        step = model.train_network
        Hyperparameters(step).write(self._first)
        self._start.put_into(step)
        if self._batches_a_step != getattr(step, "accumulate_grad_batches", 1):
            builder.set_accumulation("audit", step, self._batches_a_step)
        model._course = Course(model.predict_network, step)
        return model, writers


class Copied(Built):
    """References start from the target's first weights, shuffled unless they are pretrained."""

    argument = "model"

    def __init__(self, target: Model, epochs: int, batch_size: int, scorer: Scorer) -> None:
        self._restart = Restart(target)
        super().__init__(target, self._new, epochs, batch_size, scorer)
        first, _ = self._restart()
        self._keeps_weights = is_pretrained(first) or self._fits_already(first)
        if self._keeps_weights and _tells_members(first, scorer):
            raise FittedAtFirstError("its first weights already fitted the members better")

    def describe(self) -> dict[str, Any]:
        return super().describe() | {MODELS_OWN: "a Model"}

    def train(self, model: Model, rows: Plan, callbacks: list[Callback]) -> None:
        writers = vars(model).pop("_writers")
        super().train(model, rows, [*writers, *callbacks])
        has_written = {name for name, _ in model._course.writers_of_weights()}
        if idle := {type(each).__name__ for each in writers} - has_written:
            raise ValueError(
                f"audit: the callback {idle.pop()} changed the target's network, but not its "
                "copy's. Let it take the network from run_context.original_args(). Or pass "
                "'train': a function that builds a model, trains it, and returns it."
            )

    def _new(self) -> Model:
        model, vars(model)["_writers"] = self._restart()
        for each in () if self._keeps_weights else _trainable_matrices(model):
            each.copy_(_shuffled(each))
        return model

    def _check(self, model: Model) -> None:
        """A copy is like the target."""


def is_pretrained(model: Model, frozen_too: bool = False) -> bool:
    """Tell whether the order of some matrix's values matters, as it does not in a random one."""
    generator = torch.Generator().manual_seed(0)
    for matrix in _trainable_matrices(model, frozen_too):
        corner = matrix.flatten(1)[: _CORNER[0], : _CORNER[1]].cpu().double()
        others = (_shuffled(corner, generator) for _ in range(_SHUFFLES))
        own, *usual = ((each @ each.T).square().sum() for each in (corner, *others))
        spread, mean = torch.std_mean(torch.stack(usual))
        if abs(own - mean) > _TELLING_DEVIATIONS * spread + 1e-9 * mean:
            return True
    return False


def _trainable_matrices(model: Model, frozen_too: bool = False) -> list[torch.Tensor]:
    weights = torch.nn.Module.parameters(model.predict_network)
    return [w.detach() for w in weights if w.dim() > 1 and (w.requires_grad or frozen_too)]


def _shuffled(values: torch.Tensor, generator: torch.Generator | None = None) -> torch.Tensor:
    """This is a new draw from whichever initializer made them. Zeros stay, as for padding."""
    drawn = values[is_drawn := values != 0]
    order = torch.randperm(len(drawn), generator=generator).to(drawn.device)
    return values.masked_scatter(is_drawn, drawn[order])


def _tells_members(first: Model, scorer: Scorer) -> bool:
    loss, is_member = scorer.outputs(first, "the untrained model")["loss"], scorer.pool.is_member
    sides = loss[is_member], loss[~is_member]
    tests = stats.mannwhitneyu, stats.ttest_ind
    return min(map(len, sides)) > 1 and any(
        test(*sides, alternative="less").pvalue < _BY_CHANCE for test in tests
    )


def _why_not(target: Model) -> str:
    course = target._course
    if not course.steps:
        return "this Model has not trained"
    if course.steps_skipped:
        return "its first epochs were trained elsewhere"
    if course.start is None:
        return "its first weights are not known"
    if course.rows and max(r.start for r in course.rows) >= min(r.stop for r in course.rows):
        return "its runs were on different data"
    return course.start.why_not_for(target.train_network)


def _writers(course: Course) -> list[Callback]:
    """Return the callbacks that changed the weights, as they were at first."""
    assert course.start is not None
    written, restarted = course.writers_of_weights(), []
    for callback, attributes in course.start.callbacks:
        restarted.append(copy.copy(callback))
        restarted[-1].__dict__ = dict(attributes)
    sets_rates = any(is_rate(name) for _, values in course.changes for name in values)
    known = {type(each).__name__ for each in restarted if not _may_write_files(each)}
    for name, event in written:
        if name not in known or event == "end" or sets_rates or course.start.runs > 1:
            raise UnknownRecipeError(
                f"the callback {name} changed its weights, and cannot safely be run again"
            )
    return restarted


def _may_write_files(callback: Callback) -> bool:
    members: list[Any] = [*vars(callback).values()]
    members += [each for kind in type(callback).__mro__ for each in vars(kind).values()]
    reads = [reads_of(each.__code__) for each in members if isinstance(each, types.FunctionType)]
    names = (name for r in reads for name in (*r.attributes, *(path[0] for path in r.globals)))
    return any(map(_OUTWARD.search, names))
