"""Rounding to an integer grid, as ONNX's QuantizeLinear and DequantizeLinear do."""

import dataclasses

import torch

_SMALLEST_SCALE = 2.0**-40  # Of a range that is empty, as for a channel of zeros.


@dataclasses.dataclass(frozen=True)
class Grid:
    """The values scale·(level − zero_point), for the whole numbers from `lowest` to `highest`."""

    scale: torch.Tensor
    zero_point: torch.Tensor
    lowest: int
    highest: int

    @classmethod
    def spanning(
        cls, low: torch.Tensor, high: torch.Tensor, bits: int, symmetric: bool, narrow: bool
    ) -> "Grid":
        """Cover a range, shifted by less than a level so that 0 is exact."""
        lowest, highest = int(narrow) - 2 ** (bits - 1), 2 ** (bits - 1) - 1
        low, high = low.clamp_max(0), high.clamp_min(0)
        width = 2 * torch.maximum(-low, high) if symmetric else high - low
        scale = (width / (highest - lowest)).clamp_min(_SMALLEST_SCALE)
        if symmetric:
            return cls(scale, torch.zeros_like(scale), lowest, highest)
        return cls(scale, (-low / scale).round() + lowest, lowest, highest)

    @property
    def ends(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self.value_of(self.lowest), self.value_of(self.highest)

    def level_of(self, x: torch.Tensor) -> torch.Tensor:
        return (x / self.scale).round_().add_(self.zero_point).clamp_(self.lowest, self.highest)

    def value_of(self, level: torch.Tensor | int) -> torch.Tensor:
        return (level - self.zero_point) * self.scale


def fake_quantise(
    x: torch.Tensor, grid: Grid, low: torch.Tensor, high: torch.Tensor
) -> torch.Tensor:
    """Round `x` to a grid that spans (low, high). Within both, the gradient passes unchanged."""
    plain = x.detach()
    rounded = grid.value_of(grid.level_of(plain))
    if not (x.requires_grad and torch.is_grad_enabled()):
        return rounded
    # The grid alone may end just short of the largest weight, which would then never train.
    first, last = grid.ends
    is_inside = (plain >= torch.minimum(first, low)) & (plain <= torch.maximum(last, high))
    return rounded.addcmul(x - plain, is_inside)
