"""Dropout. The classes take the probability of **keeping**, the functions that of dropping."""

import math
from typing import Any, ClassVar

import torch

from labkit.kernels import random_draws
from labkit.kernels.reductions import Pair
from labkit.ops.base import Operator, function
from labkit.ops.inputs import Floats, Integers, Ints, Reals, TensorOrNumber
from labkit.ops.random.seeded import Seeded
from labkit.ops.requirements import require_rank
from labkit.ops.settings import StrictFloat
from labkit.runtime import checks
from labkit.runtime.settings import compute_device

_MASK_BLOCK = 128  # A packed mask has a multiple of so many bits.


class _SeededMask(Seeded):
    def _seeds(self: Any) -> dict[str, int]:
        return {"Seed0": self.Seed0, "Seed1": self.Seed1}


class Dropout(_SeededMask):
    """Return (output, mask), **keeping** each element with `keep_prob`, whether training or not."""

    keep_prob: float = 0.5
    Seed0: int = 0
    Seed1: int = 0

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "keep_prob", self.keep_prob, above=0, maximum=1)

    def compute(self, x: Floats) -> Pair:
        output, mask = _dropped(x, self.keep_prob, self._generator())
        return output, mask.to(x.dtype)


class Dropout2D(Operator):
    """Return (output, a Bool mask), **keeping** each channel of each image with `keep_prob`."""

    _rank: ClassVar[int] = 4
    keep_prob: StrictFloat = 0.5

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.number(self.name, "keep_prob", self.keep_prob, minimum=0, maximum=1)

    def compute(self, x: Reals) -> Pair:
        require_rank(self.name, "x", x, self._rank)
        return _channels_dropped(x, self.keep_prob, 2)


class Dropout3D(Dropout2D):
    """`Dropout2D` for (N, C, D, H, W) volumes."""

    _rank = 5


class DropoutGenMask(_SeededMask):
    """Draw a mask for `DropoutDoMask`: a bit for each element of a shape, packed into uint8."""

    Seed0: int = 0
    Seed1: int = 0

    def compute(self, shape: Ints, keep_prob: TensorOrNumber) -> torch.Tensor:
        size, device = _packed_size(math.prod(shape)), compute_device()
        is_kept = torch.rand(size, 8, generator=self._generator(), device=device) < keep_prob
        return (is_kept << torch.arange(8, device=device)).sum(1).to(torch.uint8)


class DropoutDoMask(Operator):
    """Zero what a mask from `DropoutGenMask` drops, and divide the rest by `keep_prob`."""

    def compute(self, input_x: Reals, mask: Integers, keep_prob: TensorOrNumber) -> torch.Tensor:
        count = input_x.numel()
        if mask.shape != (_packed_size(count),):
            expected = f"from DropoutGenMask for the shape {tuple(input_x.shape)}"
            raise ValueError(checks.complaint(self.name, "mask", expected, mask))
        bits = (mask[:, None] >> torch.arange(8, device=mask.device)) & 1
        is_kept = bits.flatten()[:count].reshape(input_x.shape).bool()
        return torch.where(is_kept, input_x / keep_prob.reshape(()), 0).to(input_x.dtype)


@function
def dropout(
    input: Floats, p: float = 0.5, training: bool = True, seed: int | None = None
) -> torch.Tensor:
    """**Drop** each element with probability `p`, and scale the others up to keep the mean.

    A seed other than 0 gives the same mask at each call.
    """
    checks.number("dropout", "p", p, minimum=0, maximum=1)
    if not (seed and training):
        return torch.dropout(input, p, training)
    return _dropped(input, 1 - p, random_draws.fixed_by(seed))[0]


@function
def dropout1d(input: Reals, p: float = 0.5, training: bool = True) -> torch.Tensor:
    """`dropout2d` for input of shape (N, C, L) or (C, L)."""
    return _drop_channels("dropout1d", input, p, training, 1)


@function
def dropout2d(input: Reals, p: float = 0.5, training: bool = True) -> torch.Tensor:
    """**Drop** each channel of each image with probability `p`, and scale the others up."""
    return _drop_channels("dropout2d", input, p, training, 2)


@function
def dropout3d(input: Reals, p: float = 0.5, training: bool = True) -> torch.Tensor:
    """`dropout2d` for (N, C, D, H, W) volumes."""
    return _drop_channels("dropout3d", input, p, training, 3)


def _drop_channels(
    owner: str, x: torch.Tensor, p: float, training: bool, axes: int
) -> torch.Tensor:
    checks.number(owner, "p", p, minimum=0, maximum=1)
    require_rank(owner, "input", x, *((2, 3) if axes == 1 else (axes + 2,)))
    return _channels_dropped(x, 1 - p, x.dim() - axes)[0] if training else x


def _dropped(x: torch.Tensor, keep: float, generator: random_draws.Generator) -> Pair:
    if generator is None:
        return torch.native_dropout(x, 1 - keep, True)
    return _masked(x, torch.rand(x.shape, generator=generator, device=x.device) < keep, keep)


def _channels_dropped(x: torch.Tensor, keep: float, leading: int) -> Pair:
    shape = x.shape[:leading] + (1,) * (x.dim() - leading)
    return _masked(x, (torch.rand(shape, device=x.device) < keep).expand_as(x).contiguous(), keep)


def _masked(x: torch.Tensor, is_kept: torch.Tensor, keep: float) -> Pair:
    return torch.where(is_kept, x / (keep or 1), 0).to(x.dtype), is_kept


def _packed_size(bits: int) -> int:
    return math.ceil(bits / _MASK_BLOCK) * _MASK_BLOCK // 8
