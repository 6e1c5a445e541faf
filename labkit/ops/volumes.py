"""Resizing volumes."""

from typing import Annotated, Any

import torch
import torch.nn.functional as F

from labkit.ops._checks import require_rank
from labkit.ops.base import Operator
from labkit.ops.inputs import Floats, Ints, Reals
from labkit.runtime import checks


def _three_factors(owner: str, name: str, value: Any) -> tuple[float, ...]:
    if not isinstance(value, tuple | list):
        raise TypeError(checks.complaint(owner, name, "a tuple of floats", value))
    return tuple(checks.number(owner, name, each, above=0) for each in value)


_Factors = Annotated[tuple[float, ...], _three_factors]


class _Upsampling(Operator):
    output_size: Ints | None = None
    scales: _Factors | None = None

    def _resized(self, x: torch.Tensor, size: Any, scales: Any, *options: Any) -> torch.Tensor:
        require_rank(self.name, "x", x, 5)
        given = [each for each in (size, self.output_size, scales, self.scales) if each]
        if len(given) != 1 or len(given[0]) != 3:
            raise ValueError(f"{self.name}: give 'output_size' or 'scales', as three numbers.")
        return F.interpolate(
            x, size or self.output_size or None, scales or self.scales or None, *options
        )


class UpsampleNearest3D(_Upsampling):
    """Resize (N, C, D, H, W) by repeating values. The size or scales can come with the call."""

    def compute(
        self, x: Reals, output_size: Ints | None = None, scales: _Factors | None = None
    ) -> torch.Tensor:
        return self._resized(x, output_size, scales, "nearest")


class UpsampleTrilinear3D(_Upsampling):
    """Resize (N, C, D, H, W) linearly. The size or scales can come with the call."""

    align_corners: bool = False

    def __post_init__(self) -> None:
        if isinstance(self.output_size, bool):  # Since MindSpore 2.1, it is the only setting.
            self.output_size, self.align_corners = None, self.output_size
        super().__post_init__()

    def compute(
        self, x: Floats, output_size: Ints | None = None, scales: _Factors | None = None
    ) -> torch.Tensor:
        return self._resized(x, output_size, scales, "trilinear", self.align_corners)
