"""Padding."""

from typing import Any, Literal

import torch

from labkit.kernels import padding as kernels
from labkit.kernels.padding import Margins
from labkit.ops.base import Operator, function
from labkit.ops.forms import calls
from labkit.ops.inputs import Ints
from labkit.ops.settings import Positive, Word, no_list
from labkit.runtime import checks


@function
def pad(
    input_x: torch.Tensor, padding: Any, mode: str = "constant", value: float | None = None
) -> torch.Tensor:
    """Pad by (before, after, before, ...), from the last axis backwards. Less than 0 cuts.

    Pairs, as MindSpore 1 took them, begin with the first axis instead.
    """
    checks.one_of("pad", "mode", mode, ("constant", "reflect", "replicate", "circular"))
    if mode != "constant" and value is not None:
        raise ValueError(f"pad: mode {mode!r} takes no 'value'.")
    listed = padding.tolist() if isinstance(padding, torch.Tensor) else padding
    if isinstance(listed, tuple | list) and listed and isinstance(listed[0], tuple | list):
        margins = _for_each_axis("pad", input_x, kernels.as_margins("pad", "padding", listed))
    else:
        margins = _last_axis_first("pad", listed)
    return kernels.checked_pad("pad", input_x, margins, mode, value or 0)


@function
def padding(x: torch.Tensor, pad_dim_size: int = 8) -> torch.Tensor:
    """Extend a last axis of size 1 with zeros."""
    if x.dim() < 2 or x.shape[-1] != 1:
        expected = "of rank 2 or more, with a last axis of size 1"
        raise ValueError(checks.complaint("padding", "x", expected, x))
    return kernels.pad(x, ((0, checks.integer("padding", "pad_dim_size", pad_dim_size, 1) - 1),))


class Pad(Operator):
    """Pad with zeros, by one (before, after) for each axis, the first axis first."""

    paddings: Any

    def __post_init__(self) -> None:
        super().__post_init__()
        self._margins = kernels.as_margins(self.name, "paddings", self.paddings)
        no_list(self.name, "paddings", self.paddings)

    def compute(self, x: torch.Tensor) -> torch.Tensor:
        return kernels.pad(x, _for_each_axis(self.name, x, self._margins))


class MirrorPad(Operator):
    """Pad by (x, a pair for each axis) with mirror images. "SYMMETRIC" repeats the edge."""

    mode: Word = "REFLECT"

    def __post_init__(self) -> None:
        super().__post_init__()
        checks.one_of(self.name, "mode", self.mode, ("REFLECT", "SYMMETRIC"))

    def compute(self, x: torch.Tensor, paddings: Any) -> torch.Tensor:
        margins = _for_each_axis(self.name, x, kernels.as_margins(self.name, "paddings", paddings))
        return kernels.checked_pad(self.name, x, margins, self.mode.lower())


class PadV3(Operator):
    """Pad by (x, amounts, constant), from the last axis backwards.

    Unless `paddings_contiguous`, all amounts before come first, and then all amounts after.
    """

    mode: Literal["constant", "reflect", "edge", "circular"] = "constant"
    paddings_contiguous: bool = True

    def compute(
        self, x: torch.Tensor, paddings: Ints, constant_value: float | None = None
    ) -> torch.Tensor:
        margins = _last_axis_first(self.name, paddings)
        if not self.paddings_contiguous:
            half = len(margins)
            margins = tuple(zip(paddings[:half], paddings[half:], strict=True))[::-1]
        mode = "replicate" if self.mode == "edge" else self.mode
        if mode != "constant" and constant_value:
            raise ValueError(f"{self.name}: mode {self.mode!r} takes no 'constant_value'.")
        return kernels.checked_pad(self.name, x, margins, mode, constant_value or 0)


class Padding(Operator):
    """Extend a last axis of size 1 with zeros."""

    pad_dim_size: Positive = 8
    compute = calls(padding, "pad_dim_size")


@function
def mirror_pad(input_x: torch.Tensor, paddings: Any, mode: str) -> torch.Tensor:
    """The function of `MirrorPad`."""
    return MirrorPad(mode).compute(input_x, paddings)


def _for_each_axis(owner: str, x: torch.Tensor, margins: Margins) -> Margins:
    if len(margins) != x.dim():
        expected = f"a pair for each axis of shape {tuple(x.shape)}"
        raise ValueError(checks.complaint(owner, "paddings", expected, margins))
    return margins


def _last_axis_first(owner: str, amounts: Any) -> Margins:
    if not isinstance(amounts, tuple | list) or not all(map(checks.is_int, amounts)):
        raise TypeError(checks.complaint(owner, "padding", "a tuple of ints", amounts))
    if len(amounts) % 2:
        raise ValueError(checks.complaint(owner, "padding", "of even length", amounts))
    return tuple(zip(amounts[::2], amounts[1::2], strict=True))[::-1]
