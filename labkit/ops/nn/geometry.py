"""Reading a sliding window's sizes, strides and padding, and the layout of its input."""

from typing import Any

from labkit.kernels.padding import Margins
from labkit.kernels.windows import Window
from labkit.ops.requirements import choice
from labkit.runtime import checks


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


def in_full(*spatial: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Return sizes as an operator's attributes have them: after 1s for batch and channels."""
    return [(1, 1, *each) for each in spatial]


def sides(window: Window) -> tuple[int, ...]:
    """Return the padding at each end of each axis; zeros where the input's size decides it."""
    return tuple(side for pair in window.padding or [(0, 0)] * len(window.size) for side in pair)


def margins(owner: str, value: Any, axes: int) -> Margins:
    """Read a padding for all sides, for each axis, or for each end of each axis."""
    if isinstance(value, tuple | list) and len(value) in (1, axes):
        return tuple((side, side) for side in sizes(owner, "pad", value, axes, 0))
    ends = checks.int_tuple(owner, "pad", value, 2 * axes, 0)
    return tuple(zip(ends[::2], ends[1::2], strict=True))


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
