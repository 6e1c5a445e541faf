"""The range test: a short run with a rising learning rate, to see which rates work."""

import contextlib
import dataclasses
import itertools
import math
import warnings
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from labkit.analysis.bars import progress_bar
from labkit.analysis.rate_figures import search_figure
from labkit.analysis.style import notebook_png
from labkit.core.state import left_as_found
from labkit.kernels.bounds import checking
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.callbacks.attachments import followed_by
from labkit.train.data import feeds
from labkit.train.data.arguments import Receiver
from labkit.train.data.batch import Batch
from labkit.train.data.epochs import Epochs
from labkit.train.data.loaders import loader_left_as_found
from labkit.train.model import Model
from labkit.train.step.train_step import Step
from labkit.train.wrapper import ModelWrapper, core_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

_OWNER = "find_lr"
_SMOOTHING_REACH = 4  # Steps on each side.
_BLOWN_UP = 4  # Times the first losses.
_CLEAR = 3  # Times the noise: a fall that is no luck.
_MARGIN = 5  # The loss is lowest just before it blows up, which is no place to train.
_MOST_OVERFLOWS_IN_A_ROW = 30
_PATIENT_SECONDS = 10


@dataclasses.dataclass(frozen=True, eq=False)
class RateSearch:
    """What `find_lr` found. A notebook shows it as its figure.

    Attributes:
        suggestion: A fifth of the rate with the lowest smoothed loss before any relapse, or None
            if the loss never fell.
        frame: A row for each step, with the columns `lr`, `loss` and `smooth`.
    """

    suggestion: float | None
    frame: "pd.DataFrame" = dataclasses.field(repr=False)

    def figure(self) -> "Figure":
        """Return the loss by learning rate, as a matplotlib figure."""
        return search_figure(self.frame, self.suggestion)

    def _repr_png_(self) -> Any:
        return notebook_png(self.figure())


def find_lr(
    model: Model | ModelWrapper,
    dataset: Any,
    start: float = 1e-6,
    end: float = 10.0,
    steps: int = 150,
    *,
    batch_size: int | None = None,
    label: Any = None,
    progress: bool = True,
) -> RateSearch:
    """Train while the rate rises from `start` to `end`, or until the loss blows up.

    All parameter groups get that one rate. Afterwards the weights, running statistics, optimizer,
    loss scale and random generators are as they were, also after an error or an interrupt.

    Args:
        model: With a loss and an optimizer. For torch's own, pass `Model(module, loss, optimizer)`.
        dataset: Training data, as for `Model.train`. It is read again if it is too short.
        steps: How many rates to try, evenly spread on a log axis.
        batch_size, label: As for `Model.train`.
        progress: Show a bar once the search has taken ten seconds.

    >>> from labkit import nn
    >>> net, x = nn.Dense(1, 1), np.random.randn(256, 1)
    >>> search = find_lr(Model(net, nn.MSELoss(), nn.SGD(net.trainable_params())), (x, 3 * x))
    >>> 0.01 < search.suggestion < 0.5
    True
    """
    import pandas as pd

    if isinstance(model, ModelWrapper):
        given, dataset = dataset, model._as_batches(_OWNER, "dataset", dataset, batch_size)
        batch_size = batch_size if dataset is given else None
    expected = "a Model, such as Model(network, loss_fn, optimizer), whose parts may be torch's"
    model = checks.instance(_OWNER, "model", core_of(model), Model, expected)
    checks.number(_OWNER, "end", end, above=checks.number(_OWNER, "start", start, above=0))
    step = Step(model.train_network)
    rates = np.geomspace(start, end, checks.integer(_OWNER, "steps", steps, 10))
    checks.boolean(_OWNER, "progress", progress)
    if not step.optimizers:
        raise ValueError(f"{_OWNER}: this Model has no optimizer.")
    if step.private is not None:
        raise ValueError(
            f"{_OWNER}: the search would show losses that no ε covers, and without noise it finds "
            "the wrong rate. Compare rates with a sweep, best on public data."
        )
    if getattr(vars(step.cell).get("_accumulate"), "has_sums", False):
        raise ValueError(f"{_OWNER}: accumulated gradients wait for an update. Make that first.")
    _, dataset, _, batch_size = model._reader.for_training(dataset, None, batch_size, label)
    feeds.check_batch_size_is_used(_OWNER, batch_size, dataset)
    if isinstance(dataset, Iterator):
        raise ValueError(f"{_OWNER}: 'dataset' is an iterator, which the search would use up.")
    with left_as_found(step.cell), loader_left_as_found(dataset), followed_by(None):
        receiver = Receiver(step.cell.set_train())
        feed = feeds.as_feed(_OWNER, "dataset", dataset, receiver, batch_size, True)
        bar = progress_bar("Trying rates", steps, progress, delay=_PATIENT_SECONDS, leave=False)
        with (
            bar,
            contextlib.closing(Epochs(feed, bool(receiver.has_label), step.batches)) as epochs,
        ):
            losses = np.array(_losses(step, epochs.endless(), rates, bar.update))
    if not np.isfinite(losses[:1]).any():
        raise ValueError(
            f"{_OWNER}: the loss is not finite, or every step overflows, at the very first rate. "
            "A GradientRecorder can tell why."
        )
    rates, smooth = rates[: len(losses)], _smoothed(losses)
    frame = pd.DataFrame({"lr": rates, "loss": losses, "smooth": smooth})
    return RateSearch(_suggestion(rates, losses, smooth, len(losses) == steps), frame)


def _losses(
    step: Step, batches: Iterator[Batch], rates: Array, on_step: Callable[[], object]
) -> list[float]:
    losses: list[float] = []
    for rate in rates:
        for optimizer in step.optimizers:
            optimizer._use_rate(float(rate))
        for batch in itertools.islice(batches, _MOST_OVERFLOWS_IN_A_ROW):
            with checking():  # Or on a GPU a bad label would pass for a rate that is too high.
                result = step.take(batch)
            if not result.overflow:  # A skipped step has not tried the rate.
                break
        else:
            break
        losses.append(loss := float(result.loss))
        on_step()
        first = losses[: 2 * _SMOOTHING_REACH]
        ceiling = max(first) + (_BLOWN_UP - 1) * max(map(abs, first))
        if not math.isfinite(loss) or min(losses[-2:]) > ceiling:
            break
    return losses


def _smoothed(losses: Array) -> Array:
    finite = losses[np.isfinite(losses)]  # Only the last can be otherwise.
    weights = np.bartlett(2 * _SMOOTHING_REACH + 3)[1:-1]
    smooth = np.convolve(np.pad(finite, _SMOOTHING_REACH, "symmetric"), weights, "valid")
    return np.append(smooth / weights.sum(), [np.nan] * (len(losses) - len(finite)))


def _suggestion(rates: Array, losses: Array, smooth: Array, is_whole: bool) -> float | None:
    early = losses[: max(2, len(losses) // 8)]
    # Differences between neighbours leave out a fall that begins at the very first rate.
    noise = math.sqrt(np.mean(np.diff(early) ** 2) / 2)
    lowest = int(np.nanargmin(smooth[: _relapse(losses, smooth[0], noise)]))
    if not smooth[lowest] < max(early.mean() - 1.5 * early.std(), smooth[0] - _CLEAR * noise):
        warnings.warn(
            "The loss fell at no rate by more than it varies from batch to batch. The model may be "
            "trained already; if not, try a lower 'start', more 'steps', or a GradientRecorder.",
            stacklevel=3,
        )
        return None
    if is_whole and lowest == len(losses) - 1:
        warnings.warn("The loss still falls at the last rate: try a higher 'end'.", stacklevel=3)
    return float(f"{rates[lowest] / _MARGIN:.2g}")


def _relapse(losses: Array, start: float, noise: float) -> int | None:
    """Return where a clear fall has been undone.

    A blow-up may only kill the hidden units. What is left then learns at far higher rates.
    """
    padded = np.pad(losses, _SMOOTHING_REACH, "symmetric")
    level = np.median(sliding_window_view(padded, 2 * _SMOOTHING_REACH + 1), axis=1)
    fall = start - np.fmin.accumulate(level)
    is_undone = (fall > max(_CLEAR * noise, abs(start) / 2)) & (level > start - fall / 4)
    return int(is_undone.argmax()) if is_undone.any() else None
