"""Which references an audit is asked for, and where they are to come from."""

import dataclasses
import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from labkit.privacy.data.pool import Pool
from labkit.privacy.references.copies import Copied
from labkit.privacy.references.recipes import (
    MODEL_DIGEST,
    Built,
    Cloned,
    HandTrained,
    Recipe,
    UnknownRecipeError,
    digest_of_model,
)
from labkit.privacy.references.table import References
from labkit.privacy.scoring.outputs import Scorer
from labkit.privacy.subjects import is_estimator
from labkit.runtime import checks
from labkit.train.data import feeds
from labkit.train.model import Model
from labkit.workers.pool import check_workers

_OWNER = "audit"
USUAL_REFERENCES = 8
HOW_TO_TELL = (
    "'build', a function that returns a new Model, or 'train', a function that trains a new model "
    "on the rows that it is given"
)


@dataclasses.dataclass
class Request:
    """The arguments of `audit` that concern references. Making it checks them."""

    references: Any = None
    build: Callable[[], Any] | None = None
    train: Callable[..., Any] | None = None
    epochs: int | None = None
    batch_size: int | None = None
    save_to: Path | None = None
    workers: int | None = None
    executor: Any = None

    def __post_init__(self) -> None:
        if self.build is not None and self.train is not None:
            raise ValueError(f"{_OWNER}: give either 'build' or 'train', not both.")
        for name, function in {"build": self.build, "train": self.train}.items():
            if function is not None and (isinstance(function, Model) or not callable(function)):
                expected = "a function that makes a new model on each call"
                raise TypeError(checks.complaint(_OWNER, name, expected, function))
        for name, count in {"epochs": self.epochs, "batch_size": self.batch_size}.items():
            if count is not None:
                checks.integer(_OWNER, name, count, 1)
        if self.epochs is not None and self.train is not None:
            raise ValueError(f"{_OWNER}: 'epochs' does not apply to 'train', which has its own.")
        check_workers(_OWNER, self.workers, self.executor)
        if self.save_to is not None:
            self.save_to = checks.path(_OWNER, "save_to", self.save_to)
        if self.are_given and self.save_to is not None and self.save_to.exists():
            raise ValueError(
                f"{_OWNER}: both 'references' and the file of 'save_to' hold references. Give a "
                "count as 'references' to go on from the file, or save to a new one."
            )
        if not self.are_given and self.references is not None:
            self._check_count()

    @property
    def are_given(self) -> bool:
        return isinstance(self.references, References | str | os.PathLike)

    @property
    def is_quick(self) -> bool:
        return not self.are_given and self.references == 0

    def about_training(self) -> Iterator[str]:
        """Yield the arguments that were given, of those that only training has a use for."""
        names = "build", "train", "epochs", "save_to", "workers", "executor"
        yield from (name for name in names if getattr(self, name) is not None)

    def at_hand(self, pool: Pool) -> References:
        """Return the references that need no training."""
        file, count = self.save_to, self.references or USUAL_REFERENCES
        if isinstance(self.references, References):
            return _suited(self.references, pool, "'references'")
        if self.are_given:
            return _suited(References.load(self.references), pool, str(self.references))
        if file is not None and file.exists():
            saved = _suited(References.load(file), pool, str(file))
            return dataclasses.replace(saved, planned=int(count))
        return References._none_yet(pool.digests, int(count), pool.task.name)

    def recipe(self, target: Any, scorer: Scorer, batch_size: int | None) -> Recipe:
        """Raise UnknownRecipeError if neither the arguments nor the target tell how to train."""
        batch_size = batch_size or feeds.DEFAULT_BATCH_SIZE
        if self.train is not None:
            if (coding := scorer.pool.coding).changes_inputs or coding.classes is not None:
                raise ValueError(
                    f"{_OWNER}: 'train' is given a Dataset, so it needs dense numbers as inputs, "
                    "and class numbers as labels. Encode the data, or leave 'train' out."
                )
            return HandTrained(target, self.train, batch_size, scorer.pool)
        epochs = self.epochs
        if epochs is None and isinstance(target, Model) and target._course.passes:
            epochs = max(1, round(target._course.passes))
        if self.build is not None:
            if epochs is None:
                raise ValueError(
                    f"{_OWNER}: this model did not train with Model.train or Model.fit, so the "
                    "references cannot follow its run. Pass 'epochs' and 'batch_size'; or if it "
                    "trained in a loop of your own, pass that as 'train' in place of 'build'."
                )
            return Built(target, self.build, epochs, batch_size, scorer)
        if isinstance(target, Model):
            return Copied(target, epochs or 1, batch_size, scorer)
        if not is_estimator(target):
            raise UnknownRecipeError("it did not train as a labkit Model")
        if why := Cloned.why_not(target):
            raise UnknownRecipeError(why)
        if self.epochs is not None:
            raise ValueError(f"{_OWNER}: 'epochs' does not apply to a scikit-learn model.")
        return Cloned(target, scorer.pool)

    def check_can_do_without(self, why: UnknownRecipeError) -> None:
        if self.build is not None or self.train is not None:
            raise ValueError(f"{_OWNER}: references cannot be trained, because {why}.") from None
        is_count = not self.are_given and self.references is not None
        if name := next(self.about_training(), "references" if is_count else None):
            raise ValueError(
                f"{_OWNER}: '{name}' asks for references to be trained, but the audit cannot train "
                f"others like this model, because {why}. Pass {HOW_TO_TELL}. To use saved "
                "references, pass their path as 'references'."
            ) from None

    def _check_count(self) -> None:
        if checks.integer(_OWNER, "references", self.references, 0) % 2:
            expected = "2, 4, 6 and so on, since each two train on complementary halves"
            raise ValueError(checks.complaint(_OWNER, "references", expected, self.references))
        if self.is_quick and (name := next(self.about_training(), None)):
            raise ValueError(f"{_OWNER}: references=0 trains none, so '{name}' has no use.")


def check_suit(done: References, target: Any) -> None:
    is_known = isinstance(target, Model) and target._course.steps and MODEL_DIGEST in done.recipe
    if is_known and done.recipe[MODEL_DIGEST] != digest_of_model(target):
        raise ValueError(
            f"{_OWNER}: the references were built with other layers, code or settings than this "
            "model, so they would understate its leak. Leave 'references' out to train new ones. "
            "To use these on purpose, audit the function model.predict."
        )


def _suited(references: References, pool: Pool, origin: str) -> References:
    if references.task != pool.task.name:
        raise ValueError(
            f"{_OWNER}: the references in {origin} are for the task '{references.task}', but this "
            f"model's is '{pool.task.name}'."
        )
    return references._in_order_of(pool.digests, origin)
