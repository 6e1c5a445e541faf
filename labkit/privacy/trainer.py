"""Training the references that are still missing, one after another."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from labkit.analysis.bars import progress_bar
from labkit.dataset.order_stages import Chosen
from labkit.privacy.outputs import Scorer
from labkit.privacy.recipes import Recipe
from labkit.privacy.references import References
from labkit.runs import displays
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import temporary_seed

_unfinished: References | None = None


def unfinished_references() -> References:
    """Return the references that the latest audit had finished when it was interrupted, or failed.

    Pass them as `references`, with the same `build` or `train`, to train only the rest.
    """
    if _unfinished is None:
        raise RuntimeError("No audit has been interrupted after finishing a reference.")
    return _unfinished


class Trainer:
    """Adds references to those that are `done`, and saves each to `file` if there is one."""

    def __init__(
        self, done: References, recipe: Recipe, scorer: Scorer, seed: int, file: Path | None
    ) -> None:
        self._done, self._recipe, self._scorer = done, recipe, scorer
        self._seed, self._file = seed, file

    def finished(self, progress: bool) -> References:
        with displays.hidden():
            with temporary_seed(self._seed):
                self._note_recipe()
            if len(self._done) < self._done.planned:
                self._save()  # A file that cannot be written should fail before the training.
                planned = self._done.planned
                title = f"Training {planned} references"
                with progress_bar(title, planned, progress, initial=len(self._done)) as bar:
                    while len(self._done) < planned:
                        self._train_one(bar)
        return self._done

    def _train_one(self, bar: "tqdm[Any]") -> None:
        done, pool = self._done, self._scorer.pool
        number = len(done)
        half = ~done.trained_on[-1] if number % 2 else _half(pool.digests, self._seed, number)
        rows = Chosen(pool.for_training(), np.flatnonzero(half))
        # A reference depends on the seed and its number alone, not on earlier interruptions.
        with temporary_seed(int(np.random.SeedSequence((self._seed, number)).generate_state(1)[0])):
            model = self._recipe.trained(rows, lambda share: bar.update(number + share - bar.n))
            outputs = self._scorer.outputs(model, f"reference {number + 1} of {done.planned}")
        self._done = done._with(outputs.log_odds, outputs.predicted == pool.labels, half)
        self._save()
        bar.update(number + 1 - bar.n)

    def _note_recipe(self) -> None:
        """References that were trained in another way are never mixed in."""
        shared = {"seed": int(self._seed), "transforms": self._scorer.pool.transforms}
        now, then = self._recipe.describe() | shared, self._done.recipe
        # An earlier release's file says less about its references.
        changed = [name for name in then if now.get(name) != then[name]]
        if len(self._done) and changed:
            changes = ", ".join(f"{n} {then.get(n)} is now {now.get(n)}" for n in changed)
            raise ValueError(
                f"audit: the finished references were trained in another way ({changes}). Start "
                "afresh, with a new file if they come from one."
            )
        self._done = dataclasses.replace(self._done, recipe=now)

    def _save(self) -> None:
        if self._file is not None:
            self._done.save(self._file)

    @contextlib.contextmanager
    def kept_if_interrupted(self) -> Iterator[None]:
        global _unfinished
        before = len(self._done)
        try:
            yield
        except BaseException as error:
            if not len(self._done):
                _unfinished = None
            elif len(self._done) > before:
                _unfinished = self._done
                error.add_note(
                    f"{len(self._done)} of {self._done.planned} references are finished. To go on "
                    "from there, pass references=labkit.privacy.unfinished_references()."
                )
            raise


def _half(digests: Array, seed: int, number: int) -> Array:
    """Choose half of the rows, the same whichever of them are the members. Copies stay together."""
    distinct, which = np.unique(digests, return_inverse=True)
    places = np.random.default_rng((seed, number)).permutation(len(distinct))
    return (places < len(distinct) // 2)[which]
