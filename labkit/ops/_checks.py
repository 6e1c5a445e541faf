"""Checks that the operators of networks share."""

from typing import Annotated, Any

import torch

from labkit.kernels.padding import Margins
from labkit.kernels.windows import Window
from labkit.runtime import checks


def _only_float(owner: str, name: str, value: Any) -> float:
    return checks.instance(owner, name, value, float)


OnlyFloat = Annotated[float, _only_float]  # Every release refuses an int here.


def choice(owner: str, name: str, value: Any, choices: tuple[str, ...]) -> str:
    """Return the one of the lower-case choices that a string is, in any case."""
    return checks.one_of(owner, name, checks.instance(owner, name, value, str).lower(), choices)


def require_rank(owner: str, name: str, x: torch.Tensor, *ranks: int) -> None:
    if x.dim() not in ranks:
        expected = f"of rank {' or '.join(map(str, ranks))}"
        raise ValueError(checks.complaint(owner, name, expected, x))


def require_shape(owner: str, name: str, x: torch.Tensor, *shape: int | str) -> None:
    """Check a shape, in which a letter stands for any size."""
    sizes = zip(shape, x.shape, strict=False)
    if x.dim() != len(shape) or any(isinstance(a, int) and a != b for a, b in sizes):
        expected = f"of shape ({', '.join(map(str, shape))})"
        raise ValueError(checks.complaint(owner, name, expected, x))


def require_one_type(owner: str, **tensors: torch.Tensor) -> None:
    if len({each.dtype for each in tensors.values()}) > 1:
        found = ", ".join(f"'{name}' is {each.dtype}" for name, each in tensors.items())
        raise TypeError(f"{owner}: the inputs must have one type, but {found}.")


def is_channels_last(owner: str, data_format: Any, axes: int = 2) -> bool:
    formats = ("ncdhw",) if axes == 3 else ("nchw", "nhwc")
    return choice(owner, "data_format", data_format, formats) == "nhwc"


def sizes(owner: str, name: str, value: Any, axes: int, minimum: int = 1) -> tuple[int, ...]:
    """Read an int for all spatial axes or one for each, maybe after 1s for batch and channels."""
    if isinstance(value, tuple | list):
        if len(value) == axes + 2 and tuple(value[:2]) == (1, 1):
            value = value[2:]
        elif len(value) == 1:
            value = value[0]
    return checks.int_tuple(owner, name, value, axes, minimum)


def margins(owner: str, value: Any, axes: int) -> Margins:
    """Read a padding for all sides, for each axis, or for each end of each axis."""
    if isinstance(value, tuple | list) and len(value) in (1, axes):
        return tuple((side, side) for side in sizes(owner, "pad", value, axes, 0))
    sides = checks.int_tuple(owner, "pad", value, 2 * axes, 0)
    return tuple(zip(sides[::2], sides[1::2], strict=True))


def window(
    owner: str,
    axes: int,
    kernel_size: Any,
    stride: Any,
    pad_mode: Any = "pad",
    pad: Any = 0,
    dilation: Any = 1,
) -> Window:
    mode = choice(owner, "pad_mode", pad_mode, ("valid", "same", "pad"))
    padding = margins(owner, pad, axes)
    if mode != "pad" and any(map(any, padding)):
        expected = f"0 with pad_mode={pad_mode!r} (use pad_mode='pad' to set it)"
        raise ValueError(checks.complaint(owner, "pad", expected, pad))
    return Window(
        sizes(owner, "kernel_size", kernel_size, axes),
        sizes(owner, "stride", stride, axes),
        sizes(owner, "dilation", dilation, axes),
        None if mode == "same" else padding,
    )
