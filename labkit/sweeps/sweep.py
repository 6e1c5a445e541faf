"""`sweep`: checking its arguments, and finding its folder."""

import contextlib
import inspect
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from pathlib import Path
from typing import Any

import filelock
import optuna

from labkit.runs import folders
from labkit.runs.history import VALIDATION_LOSS, modes_by_name
from labkit.runs.values import checked_name
from labkit.runtime import checks
from labkit.runtime.seeds import get_seed
from labkit.sweeps.driver import drive
from labkit.sweeps.identity import identity_of
from labkit.sweeps.journal import Journal
from labkit.sweeps.result import Sweep
from labkit.sweeps.search import Search
from labkit.sweeps.space import Space
from labkit.sweeps.trial import FIT_SETTINGS, Job, arguments_of
from labkit.train.data.reader import needs_batching
from labkit.train.model import Model
from labkit.workers.pickling import Copies
from labkit.workers.pool import check_workers

_OWNER = "sweep"
_MOST_TRIALS = 2000


def sweep(
    build: Callable[..., Any],
    space: dict[str, Any],
    epochs: int | None = None,
    data: Any = None,
    valid: Any = None,
    metric: str = VALIDATION_LOSS,
    seeds: int | Sequence[int] = 1,
    trials: int | None = None,
    workers: int | None = None,
    executor: Executor | None = None,
    folder: str | os.PathLike[str] | None = None,
    *,
    prune: Any = True,
    mode: str = "auto",
    batch_size: int | None = None,
    label: Any = None,
    validation_split: float | None = None,
    class_weight: Any = None,
    name: str | None = None,
    progress: bool = True,
) -> Sweep:
    """Train a model with many settings, side by side, and tell which is the best.

    After an interrupt or a kill, the same call goes on, and repeats no trial that has ended. A call
    with other code, data or settings is a new sweep.

    Args:
        build: Called with a trial's settings by name, it returns a new `Model`. Without `data`, it
            is your own loop, which trains within `watch` or `fit` and logs or returns the metric.
        space: For each setting a list of choices, or a range `(low, high)` or `(low, high, "log")`.
            A range between two ints gives ints. `batch_size` and `epochs` are passed to `fit`.
        epochs, data, valid, batch_size, label, validation_split, class_weight: As for `Model.fit`.
        metric: The figure whose last value decides, such as `"val_loss"`, `"acc"` or `"loss"`.
        seeds: How many seeds each setting trains with, or a list of them.
        trials: How many settings to try. Without it, the lists in `space` are a grid.
        workers: How many trials run at once: by default one for each GPU, or else for each core.
            With 0 they run in this process, where a debugger can follow them.
        executor: Any `concurrent.futures` executor, in place of labkit's own processes. Its
            workers must see `folder`.
        folder: Where the runs are kept. By default that is where `Runs` looks.
        prune: Whether to end a trial whose metric is worse than the median of the finished ones at
            the same epoch. Or one of Optuna's pruners.
        mode: "min" or "max", if the metric's name does not tell which is better.
        name: For the trials' runs. Another name also makes it a new sweep.
        progress: Show the live board in a notebook, and a bar on a terminal.

    >>> import numpy as np
    >>> from labkit import nn
    >>> def build(rate):
    ...     net = nn.Dense(1, 1, "zeros", has_bias=False)
    ...     return Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), rate))
    >>> rows = np.ones((4, 1)), np.ones((4, 1))
    >>> with tempfile.TemporaryDirectory() as runs:
    ...     sweep(build, {"rate": [0.1, 0.4]}, 2, rows, rows, workers=0, folder=runs).best
    {'rate': 0.4}
    """
    if isinstance(build, Model) or not callable(build):
        raise TypeError(checks.complaint(_OWNER, "build", "a function of the settings", build))
    choices = Space(space)
    more = {"label": label, "validation_split": validation_split, "class_weight": class_weight}
    given = {"epochs": epochs, "data": data, "valid": valid, "batch_size": batch_size}
    fit = _checked_fit(
        given | {n: each for n, each in more.items() if each is not None}, space, metric
    )
    count, listed, mode = _count_of(choices, trials), _seeds_of(seeds), _mode_of(metric, mode)
    pruner, name = _pruner_of(prune), checked_name(_OWNER, name) or "sweep"
    check_workers(_OWNER, workers, executor)
    checks.boolean(_OWNER, "progress", progress)
    temporary = None
    if folder is None and folders.chosen_folder() is False:
        folder = (temporary := tempfile.TemporaryDirectory(prefix="labkit-")).name
    runs = folders.usual_folder() if folder is None else checks.path(_OWNER, "folder", folder)
    pruning = type(pruner), [v for v in vars(pruner).values() if isinstance(v, int | float)]
    identity = identity_of(build, dict(space), fit, metric, mode, listed, pruning, name)
    journal = Journal(own := runs.absolute() / "sweeps" / identity, mode, pruner)
    copies = Copies((build, choices))
    job = Job(copies, fit, metric, listed, name, runs.absolute(), journal)
    _check_takes(build, fit, space)
    with _taken(runs, own):
        result = Sweep(job, Search(job.journal, choices, count, listed[0]), temporary)
        drive(result, workers, executor, progress)
    return result


def _checked_fit(fit: dict[str, Any], space: dict[str, Any], metric: Any) -> dict[str, Any] | None:
    given = [name for name, value in fit.items() if value is not None]
    if fit["data"] is None:
        if given:
            raise ValueError(f"{_OWNER}: '{given[0]}' needs 'data'. Your own loop takes neither.")
        return None
    for name in FIT_SETTINGS:
        if name in given and name in space:
            raise ValueError(f"{_OWNER}: '{name}' is both an argument and in 'space'.")
        if name in given or (name == "epochs" and name not in space):
            checks.integer(_OWNER, name, fit[name], 1)
    for name in ("data", "valid"):
        if isinstance(fit[name], Iterator):
            raise ValueError(f"{_OWNER}: '{name}' is an iterator, but each trial reads it anew.")
    if fit["valid"] is None and "validation_split" not in fit and metric == VALIDATION_LOSS:
        raise ValueError(f"{_OWNER}: {metric!r} needs 'valid'. Without it, pass metric='loss'.")
    return fit


def _count_of(space: Space, trials: Any) -> int:
    if trials is not None:
        return int(min(checks.integer(_OWNER, "trials", trials, 1, _MOST_TRIALS), space.size))
    if not space.is_grid:
        raise ValueError(f"{_OWNER}: 'space' has a range, so say how many 'trials' to draw.")
    if space.size > _MOST_TRIALS:
        raise ValueError(
            f"{_OWNER}: the grid has {space.size:,} settings, and the limit is {_MOST_TRIALS:,}. "
            "Pass 'trials' to try some of them."
        )
    return int(space.size)


def _seeds_of(seeds: Any) -> list[int]:
    if not isinstance(seeds, list | tuple | range):
        count, first = checks.integer(_OWNER, "seeds", seeds, 1, 1000), int(get_seed() or 0)
        return [(first + number) % 2**32 for number in range(count)]
    listed = [int(checks.integer(_OWNER, "seeds", each, 0, 2**32 - 1)) for each in seeds]
    if not listed or len(set(listed)) < len(listed):
        raise ValueError(checks.complaint(_OWNER, "seeds", "a count, or different seeds", seeds))
    return listed


def _mode_of(metric: Any, mode: Any) -> str:
    modes = modes_by_name(checks.instance(_OWNER, "metric", metric, str))
    if checks.one_of(_OWNER, "mode", mode, ("auto", "min", "max")) == "auto" and len(modes) != 1:
        raise ValueError(
            f"{_OWNER} cannot tell whether {metric!r} is better when lower or higher. Pass "
            "mode='min' or mode='max'."
        )
    return modes[0] if mode == "auto" else mode


def _pruner_of(prune: Any) -> Any:
    if isinstance(prune, optuna.pruners.BasePruner):
        return prune
    if not isinstance(prune, bool):
        raise TypeError(checks.complaint(_OWNER, "prune", "a bool or an Optuna pruner", prune))
    # The first epoch is spared, since slow starters are often the best.
    return optuna.pruners.MedianPruner(n_warmup_steps=2) if prune else optuna.pruners.NopPruner()


def _check_takes(build: Any, fit: dict[str, Any] | None, space: dict[str, Any]) -> None:
    arguments = arguments_of(build, fit, space)
    is_for_fit = "batch_size" in space.keys() - inspect.signature(build).parameters.keys()
    if fit and is_for_fit and not needs_batching(fit["data"]):
        raise ValueError(
            f"{_OWNER}: 'batch_size' is in 'space', but 'data' makes its own batches. Give arrays, "
            "or a Dataset without its batch()."
        )
    try:
        inspect.signature(build).bind(**arguments)
    except TypeError as error:
        raise TypeError(
            f"{_OWNER}: 'build' cannot take the settings of 'space': {error}."
        ) from None


@contextlib.contextmanager
def _taken(runs: Path, own: Path) -> Iterator[None]:
    try:
        folders.make_folder(runs)
        own.mkdir(parents=True, exist_ok=True)
        held = filelock.FileLock(own / "sweep.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(
            f"{_OWNER}: the same sweep is running in another process. Wait for it, or give this "
            "one another 'name'."
        ) from None
    except OSError as error:
        error.add_note(f"A sweep needs a folder that it can write to, and {runs} is none.")
        raise
    with held:
        yield
