"""Images, figures and texts that are logged to a run."""

import dataclasses
import io
import math
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_CHANNELS = 1, 3, 4
_MOST_PIXELS = 25_000_000
_KINDS = "one number, a text, an image, a batch of images or a matplotlib figure"


@dataclasses.dataclass(frozen=True, repr=False)
class Media:
    """An image or a text that was logged after `step`. In a notebook it displays as itself.

    Attributes:
        content: The text, or the image as the bytes of a PNG file. A kept run has the file's path.
    """

    step: int
    name: str
    content: str | bytes | Path

    @property
    def text(self) -> str | None:
        """The text, or None for an image."""
        return self.content if isinstance(self.content, str) else None

    @property
    def png(self) -> bytes | None:
        """The image as the bytes of a PNG file, or None for a text."""
        if isinstance(self.content, Path):
            return self.content.read_bytes()
        return self.content if isinstance(self.content, bytes) else None

    def _repr_png_(self) -> bytes | None:
        return self.png

    def __repr__(self) -> str:
        shown = "an image" if self.text is None else repr(self.text)
        return f"Media({self.name!r} at step {self.step:,}: {shown})"


def content_of(name: str, value: Any) -> str | bytes:
    """Return a text as it is, and any kind of image as PNG."""
    file = io.BytesIO()
    if isinstance(value, str):
        return value
    if hasattr(value, "savefig"):
        value.savefig(file, format="png", bbox_inches="tight")
    else:
        from PIL import Image

        is_image = isinstance(value, Image.Image)
        image = value.convert("RGBA") if is_image else Image.fromarray(_pixels(name, value))
        image.save(file, "png")
    return file.getvalue()


def pixels_of(array: Array) -> Array | None:
    """Return one image as bytes, (H, W) or (H, W, C), or None if the array is no image."""
    if array.dtype.kind not in "biuf" or array.ndim > 3 or (images := _as_batch(array)) is None:
        return None
    image = _as_bytes(images)[0]
    return image[..., 0] if image.shape[-1] == 1 else image


def _pixels(name: str, value: Any) -> Array:
    if isinstance(value, torch.Tensor):
        value = value.detach().to("cpu", torch.float32 if value.is_floating_point() else None)
    if not hasattr(value, "shape") or (array := np.asarray(value)).dtype.kind not in "biuf":
        raise TypeError(checks.complaint("run.log", name, _KINDS, value))
    if (images := _as_batch(array)) is None or min(images.shape[1:3]) < 2 or not array.size:
        raise TypeError(
            f"run.log: '{name}' has the shape {array.shape}, but must be {_KINDS}. An image is "
            "(H, W), (H, W, C) or (C, H, W), and a batch is (N, H, W, C) or (N, C, H, W), with 1, "
            "3 or 4 channels. For one number, log the mean."
        )
    if math.prod(images.shape[:3]) > _MOST_PIXELS:
        raise ValueError(f"run.log: '{name}' has over {_MOST_PIXELS:,} pixels. Log fewer images.")
    grid = _as_grid(_as_bytes(images))
    return grid[..., 0] if grid.shape[-1] == 1 else grid


def _as_batch(array: Array) -> Array | None:
    """Return it as (N, H, W, C). Where either end may hold the channels, the smaller one does."""
    if array.ndim == 2:
        return array[None, ..., None]
    if array.ndim not in (3, 4):
        return None
    batch = array if array.ndim == 4 else array[None]
    first, last = batch.shape[1], batch.shape[3]
    if first in _CHANNELS and (last not in _CHANNELS or first < last):
        return batch.transpose(0, 2, 3, 1)
    return batch if last in _CHANNELS else None


def _as_bytes(images: Array) -> Array:
    """Floats from 0 to 1 and bytes keep their meaning. Other values are stretched to fill that."""
    if images.dtype == np.uint8:
        return images
    values = images.astype(np.float64)
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    if low < 0 or high > 1:
        values = (values - low) / (high - low or 1)
    return (np.nan_to_num(values).clip(0, 1) * 255).round().astype(np.uint8)


def _as_grid(images: Array) -> Array:
    count, height, width, channels = images.shape
    columns = math.ceil(math.sqrt(count))
    rows = math.ceil(count / columns)
    tiles = np.pad(images, ((0, rows * columns - count), (0, 1), (0, 1), (0, 0)))
    grid = tiles.reshape(rows, columns, height + 1, width + 1, channels).swapaxes(1, 2)
    return grid.reshape(rows * (height + 1), columns * (width + 1), channels)[:-1, :-1]
