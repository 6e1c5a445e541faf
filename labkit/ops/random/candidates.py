"""Drawing negative classes for sampled losses."""

import math
from typing import Any

import torch

from labkit.ops.base import Operator
from labkit.ops.inputs import Integers
from labkit.ops.random.seeded import Seeded
from labkit.ops.settings import Positive
from labkit.runtime import checks
from labkit.runtime.devices import widened, widest_float

_Triple = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class _CandidateSampler(Seeded):
    num_true: int
    num_sampled: int
    unique: bool
    range_max: int

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.integer(self.name, "num_true", self.num_true, minimum=1)
        checks.integer(self.name, "range_max", self.range_max, minimum=1)
        most = self.range_max if self.unique else None
        checks.integer(self.name, "num_sampled", self.num_sampled, 1, most)

    def _sample(self, true_classes: torch.Tensor, weights: torch.Tensor) -> _Triple:
        _check_rows(self.name, true_classes, self.num_true)
        generator, chances = self._generator(), weights / weights.sum()
        if self.unique:
            sampled, tries = _distinct(chances, self.num_sampled, generator)
        else:
            sampled, tries = chances.multinomial(self.num_sampled, True, generator=generator), None

        def expected(classes: torch.Tensor) -> torch.Tensor:
            chance = self._chance(widened(classes))
            if tries is None:
                return (chance * self.num_sampled).float()
            at_least_once = -torch.expm1(tries * torch.log1p(-chance))
            return torch.where(tries == self.num_sampled, chance * tries, at_least_once).float()

        return sampled.to(true_classes.dtype), expected(true_classes), expected(sampled)

    def _chance(self, classes: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError

    def _all_chances(self, device: torch.device) -> torch.Tensor:
        return self._chance(torch.arange(self.range_max, dtype=widest_float(device), device=device))


class UniformCandidateSampler(_CandidateSampler):
    """Return (classes drawn evenly, the expected counts of the true ones, those of the drawn)."""

    seed: int = 0
    remove_accidental_hits: bool = False

    def compute(self, true_classes: Integers) -> _Triple:
        weights = self._all_chances(true_classes.device)
        if self.remove_accidental_hits:
            classes = torch.arange(self.range_max, device=weights.device)
            weights = weights.masked_fill(torch.isin(classes, true_classes), 0)
            if weights.count_nonzero() < (self.num_sampled if self.unique else 1):
                raise ValueError(f"{self.name}: too few classes are left beside the true ones.")
        return self._sample(true_classes, weights)

    def _chance(self, classes: torch.Tensor) -> torch.Tensor:
        return torch.full_like(classes, 1 / self.range_max)


class LogUniformCandidateSampler(_CandidateSampler):
    """As `UniformCandidateSampler`; class c has a chance proportional to log((c + 2)/(c + 1))."""

    num_true: int = 1
    num_sampled: int = 5
    unique: bool = True
    range_max: int = 5
    seed: int = 0

    def compute(self, true_classes: Integers) -> _Triple:
        return self._sample(true_classes, self._all_chances(true_classes.device))

    def _chance(self, classes: torch.Tensor) -> torch.Tensor:
        return torch.log1p(1 / (classes + 1)) / math.log1p(self.range_max)


class ComputeAccidentalHits(Operator):
    """Return (row, position among the candidates, −float32's maximum) for each true candidate."""

    num_true: Positive = 1

    def compute(self, true_classes: Integers, sampled_candidates: Integers) -> _Triple:
        _check_rows(self.name, true_classes, self.num_true)
        hits = (true_classes[..., None] == sampled_candidates).nonzero().to(true_classes.dtype)
        weights = hits.new_full((len(hits),), torch.finfo(torch.float32).min, dtype=torch.float32)
        return hits[:, 0], hits[:, 2], weights


def uniform_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    seed: int = 0,
    remove_accidental_hits: bool = False,
) -> Any:
    """Call a new `UniformCandidateSampler`."""
    settings = num_true, num_sampled, unique, range_max, seed, remove_accidental_hits
    return UniformCandidateSampler(*settings)(true_classes)


def log_uniform_candidate_sampler(
    true_classes: Any,
    num_true: int = 1,
    num_sampled: int = 5,
    unique: bool = True,
    range_max: int = 5,
    seed: int = 0,
) -> Any:
    """Call a new `LogUniformCandidateSampler`."""
    return LogUniformCandidateSampler(num_true, num_sampled, unique, range_max, seed)(true_classes)


def _distinct(
    chances: torch.Tensor, count: int, generator: torch.Generator | None
) -> tuple[torch.Tensor, torch.Tensor]:
    """Return different classes, and how many draws with repeats it would have taken."""
    sampled = chances.multinomial(count, generator=generator)
    taken = chances[sampled].cumsum(0) - chances[sampled]
    luck = 1 - torch.rand(count, generator=generator, dtype=taken.dtype, device=taken.device)
    repeats = (luck.log() / taken.log()).floor()  # Geometric: draws that hit a class already taken.
    return sampled, count + repeats.sum()


def _check_rows(owner: str, true_classes: torch.Tensor, num_true: int) -> None:
    if true_classes.dim() != 2 or true_classes.size(1) != num_true:
        expected = f"of shape (N, {num_true})"
        raise ValueError(checks.complaint(owner, "true_classes", expected, true_classes))
