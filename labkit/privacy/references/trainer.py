"""Training the references that are still missing."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from concurrent import futures
from pathlib import Path
from typing import Any

import numpy as np
from tqdm import tqdm

from labkit.analysis.bars import progress_bar
from labkit.dataset.order_stages import Chosen
from labkit.privacy.references.copies import Copied
from labkit.privacy.references.recipes import Recipe
from labkit.privacy.references.table import References
from labkit.privacy.scoring.outputs import Scorer
from labkit.runs import displays
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import temporary_seed
from labkit.workers.pool import Pool, usual_size

_MOST_LOOKS, _EPOCHS_A_LOOK = 8, 4
_SECONDS_WORTH_WORKERS = 30  # They take several seconds to start.
_SECONDS_BETWEEN_DRAWS = 0.5

_unfinished: References | None = None


def unfinished_references() -> References:
    """Return the references that the latest audit had finished when it was interrupted, or failed.

    Pass them as `references`, with the other arguments as they were, to train only the rest.
    """
    if _unfinished is None:
        raise RuntimeError("No audit has been interrupted after finishing a reference.")
    return _unfinished


@dataclasses.dataclass
class _Job:
    recipe: Recipe
    scorer: Scorer
    seed: int
    planned: int
    bar: "tqdm[Any] | None"  # Only this process can move it within a reference.

    def __call__(self, number: int, half: Array) -> dict[str, Array]:
        """Return the reference's row of each table."""
        rows = Chosen(self.scorer.pool.for_training(), np.flatnonzero(half))
        who, signals = f"reference {number + 1} of {self.planned}", []

        def after_epoch(model: Any, epoch: int, epochs: int) -> None:
            if epoch in _looked_at(epochs):
                signals.append(self.scorer.outputs(model, who)["signal"])
            if self.bar is not None:
                self.bar.update(number + epoch / epochs - self.bar.n)

        # A reference depends on the seed and its number alone, not on earlier interruptions.
        seed = int(np.random.SeedSequence((self.seed, number)).generate_state(1)[0])
        with displays.hidden(), temporary_seed(seed):
            outputs = self.scorer.outputs(self.recipe.trained(rows, after_epoch), who)
        return {
            "log_odds": outputs["signal"],
            "averaged": np.mean([*signals, outputs["signal"]], axis=0),
            "is_correct": outputs["is_correct"],
            "trained_on": half,
        }


def _looked_at(epochs: int) -> set[int]:
    """Several late epochs of one reference average out some of the luck that more would."""
    looks = min(_MOST_LOOKS, epochs // _EPOCHS_A_LOOK)
    return {round(epochs * (1 - back / looks / 2)) for back in range(1, looks)}


class Trainer:
    """Adds references to those that are `done`, and saves each to `file` if there is one."""

    def __init__(
        self, done: References, recipe: Recipe, scorer: Scorer, seed: int, file: Path | None
    ) -> None:
        self._done, self._recipe, self._scorer = done, recipe, scorer
        self._seed, self._file = seed, file

    def finished(self, progress: bool, workers: int | None, executor: Any) -> References:
        with displays.hidden(), temporary_seed(self._seed):
            self._note_recipe()
        if (planned := self._done.planned) > len(self._done):
            self._save()  # A file that cannot be written should fail before the training.
            title = f"Training {planned} references"
            bar = progress_bar(title, planned, progress, initial=len(self._done))
            with bar, self._pool(workers, executor, bar) as pool:
                self._train_the_rest(pool, bar)
        return self._done

    def _pool(self, workers: int | None, executor: Any, bar: "tqdm[Any]") -> Pool:
        """The user's own functions run in this process, unless the user asks otherwise."""
        missing = self._done.planned - len(self._done)
        job = _Job(self._recipe, self._scorer, self._seed, self._done.planned, None)
        if workers or executor is not None:
            return Pool("audit", job, workers, executor, missing)
        is_long = self._recipe.seconds * missing > _SECONDS_WORTH_WORKERS
        if workers is None and isinstance(self._recipe, Copied) and is_long and usual_size() > 1:
            with contextlib.suppress(TypeError):  # The data cannot be sent.
                return Pool("audit", job, None, None, missing)
        return Pool("audit", dataclasses.replace(job, bar=bar), 0, None, missing)

    def _train_the_rest(self, pool: Pool, bar: "tqdm[Any]") -> None:
        """They are added in the order of their numbers, so that each pair stays together."""
        digests, halves = self._scorer.pool.digests, list(self._done.trained_on)
        running: dict[futures.Future[Any], tuple[int, float]] = {}  # Its number and its start.
        ahead: dict[int, dict[str, Array]] = {}
        usual = self._recipe.seconds * pool.size or np.inf  # Until one has finished.
        while len(self._done) < self._done.planned:
            while len(running) < pool.size and (number := len(halves)) < self._done.planned:
                halves.append(~halves[-1] if number % 2 else _half(digests, self._seed, number))
                running[pool.submit(number, halves[-1])] = number, time.monotonic()
            waited = futures.wait(running, _SECONDS_BETWEEN_DRAWS, futures.FIRST_COMPLETED)
            for future in waited.done:
                number, began = running.pop(future)
                ahead[number], usual = pool.result_of(future), time.monotonic() - began
            while (number := len(self._done)) in ahead:
                self._done = self._done._with(**ahead.pop(number))
                self._save()
            shares = (min((time.monotonic() - at) / usual, 0.9) for _, at in running.values())
            bar.update(max(len(self._done) + len(ahead) + sum(shares) - bar.n, 0))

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
