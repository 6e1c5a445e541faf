"""The private side of one training step."""

import contextlib
import functools
import math
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from labkit.core.gradients import Gradients
from labkit.core.scope import scope
from labkit.core.tensor import wrap
from labkit.privacy.dp_sgd.clipping import clipped_sum
from labkit.privacy.dp_sgd.collation import check_padding_is_ignored
from labkit.privacy.dp_sgd.objective import Objective, Weights
from labkit.privacy.dp_sgd.sampling import PoissonFeed
from labkit.privacy.dp_sgd.trial import OWNER, Plan, plan_for
from labkit.train.data.batch import rows_in
from labkit.train.data.feeds import Feed
from labkit.train.step.privacy import PrivateTraining
from labkit.train.step.train_step import TrainOneStepCell

if TYPE_CHECKING:
    from labkit.privacy.dp_sgd.differential_privacy import DifferentialPrivacy

_SAMPLE, _NOISE = range(2)


class DpSgd(PrivateTraining):
    """DP-SGD (Abadi et al. 2016). Nothing comes between the clipping and the noise."""

    privacy: "DifferentialPrivacy"
    _feed: PoissonFeed | None = None
    _planned: tuple[Any, Objective, Plan] | None = None
    _loss: torch.Tensor | None = None
    _left: list[float] | None = None  # The sums of the weights after the latest run.
    _tried_padding = 0

    def __init__(self, privacy: "DifferentialPrivacy", step: TrainOneStepCell) -> None:
        self.privacy, self._step = privacy, step
        self._unseeded: dict[int, np.random.Generator] = {}  # They would reveal earlier draws.

    def __getstate__(self) -> dict[str, Any]:
        """A copy of a model does not take its data or its generators along."""
        return vars(self) | {"_feed": None, "_planned": None, "_unseeded": {}}

    def feed(self, plain: Feed, group: int) -> Feed:
        parts, random = self.privacy._parts_of_a_batch, functools.partial(self._random, _SAMPLE)
        return PoissonFeed(plain, group, parts, random, self._try_early)

    def begin_run(self, feed: Feed, steps: int) -> None:
        assert isinstance(feed, PoissonFeed) and feed.steps is not None
        self.privacy._allow(feed.rate, steps, feed.steps)
        if (delta := self.privacy.delta) * feed.rows >= 1:
            warnings.warn(
                f"{OWNER}: with {feed.rows:,} rows, δ = {delta:g} would allow whole rows to be "
                f"revealed. Give a 'delta' well below {1 / feed.rows:.1g}.",
                stacklevel=1,
            )
        self._feed, self._planned = feed, None

    def end_run(self) -> None:
        self._feed = self._planned = self._loss = None
        self._unseeded.clear()
        self._left = self._sums_of_weights()

    def has_its_weights(self) -> bool:
        return self._left == self._sums_of_weights()

    def gradients(self, columns: Sequence[Any]) -> tuple[Any, Gradients]:
        feed, privacy, weights = self._feed, self.privacy, self._weights()
        drawn = None if feed is None else feed.latest
        if feed is None or drawn is None or list(map(id, columns)) != list(map(id, drawn.columns)):
            raise RuntimeError(
                f"{OWNER} takes only the batches that it has drawn itself, and each only once. "
                "Train with the Model's train or fit, and let no callback replace a batch."
            )
        objective, plan = self._plan(feed)
        feed.latest = None
        noise, clip = privacy._noise_and_clip()
        sums: dict[int, torch.Tensor] = {}
        norms = torch.empty(0)
        if rows_in(columns):
            tapped = {number: weights[number] for number in sorted(plan.tapped)}
            sums, losses, norms = clipped_sum(
                objective, columns, weights, tapped, clip, feed.most_at_once
            )
            self._loss = losses.nansum() if plan.is_summed else losses.nanmean()
        # By the expected number of rows: the real one is a secret.
        factor = self._step.sens / (1 if plan.is_summed else feed.usual_rows)
        random = self._random(_NOISE)
        draws = _gaussian(random, list(weights.values()))
        values: Gradients = [None] * len(self._step.optimizer.parameters)
        for (number, weight), each in zip(weights.items(), draws, strict=True):
            each = each.mul_(noise * clip * factor)
            values[number] = (each.add_(sums[number], alpha=factor) if number in sums else each).to(
                weight.dtype
            )
        privacy._spend(feed, norms, random)
        if scope.on_gradients is not None:
            scope.on_gradients([each for each in values if each is not None])
        # An empty batch has no loss, so it repeats the latest.
        return wrap(plan.loss if self._loss is None else self._loss), values

    def _try_early(self, feed: PoissonFeed) -> None:
        # Tried now, no inspector takes the trial for a step. A callback may yet mend a refusal.
        if self._planned is None or self._has_more_padding(feed):
            with contextlib.suppress(Exception):
                self._plan(feed)

    def _random(self, purpose: int) -> np.random.Generator:
        """With a seed, the draws go by the steps paid for, so a rewind never repeats its noise."""
        if (seed := self.privacy._seed) is not None:
            return np.random.default_rng((purpose, self.privacy.steps, seed))
        if purpose not in self._unseeded:
            self._unseeded[purpose] = np.random.default_rng()
        return self._unseeded[purpose]

    def _plan(self, feed: PoissonFeed) -> tuple[Objective, Plan]:
        """A callback may unfreeze a layer, or switch one to training mode."""
        modules = torch.nn.Module.modules(self._step.network)
        weights = self._weights()
        setup = list(weights), [each.training for each in modules]
        if self._planned is None or self._planned[0] != setup:
            objective = Objective(self._step)
            self._planned = setup, objective, plan_for(objective, feed.specimen(), weights)
            self._tried_padding = 0
        _, objective, plan = self._planned
        if weights and feed.latest is not None and self._has_more_padding(feed):
            check_padding_is_ignored(objective, feed.latest, weights)
            self._tried_padding = feed.latest.padding.max()
        return objective, plan

    def _has_more_padding(self, feed: PoissonFeed) -> bool:
        """A little padding may change too little to show, so each doubling is tried."""
        most = 0 if feed.latest is None else feed.latest.padding.max(initial=0)
        return bool(most > 2 * self._tried_padding)

    def _sums_of_weights(self) -> list[float]:
        held = torch.nn.Module.parameters(self._step.network)
        weights = (each for each in held if not torch.nn.parameter.is_lazy(each))
        return [float(each.detach().cpu().float().numpy().sum(dtype=float)) for each in weights]

    def _weights(self) -> Weights:
        leaves = (each._leaf for each in self._step.optimizer.parameters)
        return {number: leaf for number, leaf in enumerate(leaves) if leaf.requires_grad}


def _gaussian(random: np.random.Generator, weights: Sequence[torch.Tensor]) -> list[torch.Tensor]:
    """Draw for each weight. Torch's generator for the CPU has only 32 bits of seed to guess."""
    if not weights:
        return []
    sizes, device = [each.numel() for each in weights], weights[0].device
    if device.type == "cpu" and any(each.dtype is torch.float64 for each in weights):
        flat = torch.from_numpy(random.standard_normal(sum(sizes)))
    elif device.type == "cpu":
        flat = _box_muller(random, sum(sizes))
    else:
        generator = torch.Generator(device).manual_seed(
            int(random.integers(2**64, dtype=np.uint64))
        )
        flat = torch.randn(sum(sizes), generator=generator, device=device)
    return [part.view(each.shape) for part, each in zip(flat.split(sizes), weights, strict=True)]


def _box_muller(random: np.random.Generator, count: int) -> torch.Tensor:
    """This takes a third of NumPy's time. Its tails reach 6.6 deviations, and torch's 5.8."""
    bits = np.asarray(random.bit_generator.random_raw((count + 1) // 2)).view(np.int32)
    radii, angles = draws = torch.from_numpy(bits).view(2, -1).float()
    radii.abs_().add_(0.5).mul_(2.0**-31).log_().mul_(-2).sqrt_()
    cosines = angles.mul_(math.pi * 2.0**-31).cos()
    angles.sin_().mul_(radii)
    radii.mul_(cosines)
    return draws.view(-1)[:count]
