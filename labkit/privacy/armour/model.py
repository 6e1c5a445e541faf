"""MindArmour's `DPModel`, as labkit's own private training."""

from typing import Any

import numpy as np
import torch

from labkit.core.state import Copier
from labkit.optim.adam import Adam
from labkit.optim.sgd import SGD, Momentum
from labkit.privacy.armour.mechanisms import (
    AdaClippingWithGaussianRandom,
    NoiseGaussianRandom,
    NoiseMechanismsFactory,
    decayed,
    known_name,
)
from labkit.privacy.dp_sgd.differential_privacy import DifferentialPrivacy
from labkit.privacy.dp_sgd.ledger import Kind
from labkit.privacy.dp_sgd.sampling import PoissonFeed
from labkit.runtime import checks
from labkit.train.model import Model

_OWNER = "DPModel"
_OPTIMIZERS = {"sgd": SGD, "momentum": Momentum, "adam": Adam}


class DPModel(Model):
    """A `Model` that trains with DP-SGD. Its `privacy.epsilon` is what has been spent.

    Args:
        micro_batches: In how many parts a batch is computed. Each row is clipped by itself.
        norm_bound: The largest norm of a row's gradient, or with `clip_mech` the first.
        noise_mech: From `NoiseMechanismsFactory`; or None, with an optimizer from
            `DPOptimizerClassFactory`.
        clip_mech: From `ClipMechanismsFactory`. The noise then follows the clip.
        kwargs: The arguments of `Model`.
    """

    def __init__(
        self,
        micro_batches: int | None = 2,
        norm_bound: float = 1.0,
        noise_mech: NoiseGaussianRandom | None = None,
        clip_mech: AdaClippingWithGaussianRandom | None = None,
        optimizer: Any = None,
        **kwargs: Any,
    ) -> None:
        parts = checks.integer(_OWNER, "micro_batches", micro_batches or 1, 1)
        clip = checks.number(_OWNER, "norm_bound", norm_bound, above=0)
        if optimizer is None:
            raise ValueError(f"{_OWNER} needs an 'optimizer'.")
        own = optimizer if isinstance(optimizer, _NeedsNoise) else None
        if (own is None) == (noise_mech is None):
            raise ValueError(
                f"{_OWNER} needs either 'noise_mech' or an optimizer from DPOptimizerClassFactory, "
                "and not both."
            )
        noise = noise_mech if own is None else own._mechanism[0]
        noise = checks.instance(_OWNER, "noise_mech", noise, NoiseGaussianRandom)
        if clip_mech is not None:
            checks.instance(_OWNER, "clip_mech", clip_mech, AdaClippingWithGaussianRandom)
        privacy = _ByMechanisms(clip, noise, clip_mech)
        privacy._parts_of_a_batch = parts if own is None else max(parts, own._micro_batches)
        super().__init__(optimizer=optimizer, privacy=privacy, **kwargs)
        if own is not None:
            own._gets_noise = True


class DPOptimizerClassFactory:
    """Makes optimizers that bring their noise along to a `DPModel`."""

    def __init__(self, micro_batches: int = 2) -> None:
        self._micro_batches = checks.integer(type(self).__name__, "micro_batches", micro_batches, 1)
        self._mechanism: NoiseGaussianRandom | None = None

    def set_mechanisms(self, policy: str, *args: Any, **kwargs: Any) -> None:
        """It takes the arguments of `NoiseMechanismsFactory.create`."""
        self._mechanism = NoiseMechanismsFactory.create(policy, *args, **kwargs)

    def create(self, policy: str) -> type:
        """Return the class for "SGD", "Momentum" or "Adam"."""
        owner = type(self).__name__
        kind = _OPTIMIZERS[known_name(owner, "policy", str(policy).lower(), tuple(_OPTIMIZERS))]
        if self._mechanism is None:
            raise ValueError(f"{owner}: call set_mechanisms before create.")
        members = {"_mechanism": (self._mechanism,), "_micro_batches": self._micro_batches}
        return type("DPOptimizer", (_NeedsNoise, kind), members)


class _NeedsNoise:
    _mechanism: tuple[NoiseGaussianRandom]
    _micro_batches: int
    _gets_noise = False

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        if not self._gets_noise:
            raise RuntimeError(
                "A DPOptimizer is private only within a DPModel, which clips each row's gradient."
            )
        return super().construct(*args, **kwargs)  # type: ignore[misc]


class _ByMechanisms(DifferentialPrivacy):
    def __init__(
        self,
        clip: float,
        noise: NoiseGaussianRandom,
        adaptive: AdaClippingWithGaussianRandom | None,
    ) -> None:
        seeds = noise._seed, 0 if adaptive is None else adaptive._seed
        super().__init__(noise=noise._spread / clip, clip=clip, seed=sum(seeds) or None)
        self._decay, self._adaptive, self._clip_now = noise._decay, adaptive, clip

    def capture(self, copier: Copier) -> dict[str, Any]:
        return super().capture(copier) | {"clip": self._clip_now}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._clip_now = state.get("clip", self._clip)

    def _begin_anew(self) -> None:
        super()._begin_anew()
        self._clip_now = self._clip

    def _noise_and_clip(self) -> tuple[float, float]:
        return super()._noise_and_clip()[0] * decayed(*self._decay, self.steps), self._clip_now

    def _spend(self, feed: PoissonFeed, norms: torch.Tensor, random: np.random.Generator) -> None:
        noise, clip = self._noise_and_clip()
        if self._adaptive is not None:
            # A row adds ±½ to the count. Both sums are one Gaussian mechanism (Andrew et al. 2021).
            spread = self._adaptive._spread * feed.usual_rows
            count = int((norms <= clip).sum()) - len(norms) / 2 + random.normal(0, spread)
            self._clip_now = self._adaptive._moved(clip, count / feed.usual_rows + 0.5)
            noise = (noise**-2 + (2 * spread) ** -2) ** -0.5
        self._ledger.add(Kind(noise, feed.rate))
