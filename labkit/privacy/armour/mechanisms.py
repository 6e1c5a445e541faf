"""MindArmour's mechanisms, which here say how much noise to add and how far to clip."""

import math
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.tensor import Tensor, to_torch, wrap
from labkit.runtime import checks

DECAYS = ("Time", "Step", "Exp")
_GRID = 1.01  # The accountant's time grows with the number of different noises.
_LEAST_SHARE = 1e-3


def decayed(policy: str | None, rate: float, step: int) -> float:
    """Return the share of the first noise that is left at a step, in steps of 1%."""
    if policy is None:
        return 1.0
    shares = {"Time": 1 / (1 + rate * step), "Step": (1 - rate) ** step}
    share = max(shares.get(policy, math.exp(-rate * step)), _LEAST_SHARE)
    return _GRID ** round(math.log(share, _GRID))


class NoiseGaussianRandom(Cell):
    """Noise with the standard deviation `norm_bound * initial_noise_multiplier`.

    With `seed=0` private training draws it from the system's entropy.
    """

    def __init__(
        self,
        norm_bound: float = 1.0,
        initial_noise_multiplier: float = 1.0,
        seed: int = 0,
        decay_policy: str | None = None,
    ) -> None:
        super().__init__()
        owner = type(self).__name__
        self._spread = checks.number(owner, "norm_bound", norm_bound, above=0) * checks.number(
            owner, "initial_noise_multiplier", initial_noise_multiplier, above=0
        )
        self._seed = checks.integer(owner, "seed", seed, 0)
        if decay_policy is not None:
            expected = "None, since only 'AdaGaussian' noise decays"
            raise ValueError(checks.complaint(owner, "decay_policy", expected, decay_policy))
        self._decay: tuple[str | None, float] = None, 0.0
        self._generator = _generator(self._seed)

    def construct(self, gradients: Tensor) -> Tensor:
        """Return noise of this shape."""
        drawn = torch.randn(gradients.shape, generator=self._generator) * self._spread
        return wrap(drawn.to(to_torch(gradients).device))


class NoiseAdaGaussianRandom(NoiseGaussianRandom):
    """Noise that decays with the step t.

    By `decay_policy` it is divided by 1 + rate·t ("Time"), or multiplied by (1 − rate)^t ("Step")
    or by exp(−rate·t) ("Exp").
    """

    def __init__(
        self,
        norm_bound: float = 1.0,
        initial_noise_multiplier: float = 1.0,
        seed: int = 0,
        noise_decay_rate: float = 6e-6,
        decay_policy: str | None = "Exp",
    ) -> None:
        super().__init__(norm_bound, initial_noise_multiplier, seed)
        owner = type(self).__name__
        rate = checks.number(owner, "noise_decay_rate", noise_decay_rate, above=0, below=1)
        self._decay = known_name(owner, "decay_policy", decay_policy, DECAYS), rate


class AdaClippingWithGaussianRandom(Cell):
    """Moves the clip towards a quantile of the rows' norms (Andrew et al. 2021).

    Args:
        decay_policy: "Linear" subtracts from the clip, and "Geometric" multiplies it.
        fraction_stddev: Of the noise on the share of rows that were not clipped.
    """

    def __init__(
        self,
        decay_policy: str = "Linear",
        learning_rate: float = 0.001,
        target_unclipped_quantile: float = 0.9,
        fraction_stddev: float = 0.01,
        seed: int = 0,
    ) -> None:
        super().__init__()
        owner = type(self).__name__
        self._policy = checks.one_of(owner, "decay_policy", decay_policy, ("Linear", "Geometric"))
        self._rate = checks.number(owner, "learning_rate", learning_rate, above=0)
        self._quantile = checks.number(
            owner, "target_unclipped_quantile", target_unclipped_quantile, minimum=0, maximum=1
        )
        self._spread = checks.number(owner, "fraction_stddev", fraction_stddev, above=0)
        self._seed = checks.integer(owner, "seed", seed, 0)
        self._generator = _generator(self._seed)

    def construct(self, empirical_fraction: Any, norm_bound: Any) -> Tensor:
        """Return the next clip."""
        noise = torch.randn((), generator=self._generator).item() * self._spread
        return Tensor([self._moved(float(norm_bound), float(empirical_fraction) + noise)])

    def _moved(self, clip: float, unclipped: float) -> float:
        step = self._rate * (self._quantile - unclipped)
        return max(clip + step, clip / 2) if self._policy == "Linear" else clip * math.exp(step)


class NoiseMechanismsFactory:
    """Makes the `noise_mech` of a `DPModel`."""

    @staticmethod
    def create(
        mech_name: str,
        norm_bound: float = 1.0,
        initial_noise_multiplier: float = 1.0,
        seed: int = 0,
        noise_decay_rate: float = 6e-6,
        decay_policy: str | None = None,
    ) -> NoiseGaussianRandom:
        """`mech_name` is "Gaussian", or "AdaGaussian" for noise that decays."""
        known_name("NoiseMechanismsFactory", "mech_name", mech_name, ("Gaussian", "AdaGaussian"))
        shared = norm_bound, initial_noise_multiplier, seed
        if mech_name == "Gaussian":
            return NoiseGaussianRandom(*shared, decay_policy)
        return NoiseAdaGaussianRandom(*shared, noise_decay_rate, decay_policy)


class ClipMechanismsFactory:
    """Makes the `clip_mech` of a `DPModel`."""

    @staticmethod
    def create(mech_name: str, *args: Any, **kwargs: Any) -> AdaClippingWithGaussianRandom:
        """`mech_name` is "Gaussian". The rest goes to `AdaClippingWithGaussianRandom`."""
        known_name("ClipMechanismsFactory", "mech_name", mech_name, ("Gaussian",))
        return AdaClippingWithGaussianRandom(*args, **kwargs)


def known_name(owner: str, name: str, value: Any, choices: tuple[str, ...]) -> str:
    """MindArmour raises NameError for these."""
    try:
        return checks.one_of(owner, name, value, choices)
    except ValueError as error:
        raise NameError(str(error)) from None


def _generator(seed: int) -> torch.Generator | None:
    return torch.Generator().manual_seed(seed) if seed else None
