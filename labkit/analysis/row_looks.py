"""How a row looks to a reader: as a small picture, as text, or as the cells of a table."""

import contextlib
import dataclasses
import io
import numbers
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from labkit.core.tensor import Tensor, to_torch
from labkit.dataset.transform import is_pillow
from labkit.formats.images import decode_rgb
from labkit.runs.media import content_of, pixels_of
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.runtime.seeds import generators_restored
from labkit.train.data.row_lookup import Row

_SMALLEST_SIDE, _LARGEST_SIDE = 5, 192  # In pixels. Anything narrower is a small table.
_MOST_FIELDS, _MOST_VALUES, _MOST_LETTERS = 40, 64, 2000


@dataclasses.dataclass(frozen=True)
class Look:
    pixels: Array | None  # RGB.
    fields: dict[str, str]

    def png(self) -> bytes:
        from PIL import Image

        assert self.pixels is not None
        Image.fromarray(self.pixels).save(file := io.BytesIO(), "png")
        return file.getvalue()


def look_of(row: Row, show: Callable[..., Any] | None) -> Look:
    """Prefer the row as it is stored, unless only a dataset's maps make an image of it."""
    if show is not None:
        with generators_restored():
            return _shown(show(*row.inputs()))
    look = _look_of(row.stored)
    if look.pixels is None:
        with contextlib.suppress(Exception):  # A map may need whole batches.
            if (pixels := _look_of(dict(enumerate(row.inputs()))).pixels) is not None:
                return Look(pixels, look.fields if len(look.fields) == 1 else {})
    return look


def number_text(value: Any) -> str:
    if isinstance(value, numbers.Integral | np.bool_):
        return str(value)
    return f"{value:.0f}" if 1e4 <= abs(value) < 1e12 else f"{value:.4g}"


def _shown(value: Any) -> Look:
    if isinstance(value, str):
        return Look(None, {"text": _text_of(value)})
    if isinstance(value, Tensor | torch.Tensor):
        data = to_torch(value)
        value = (data.float() if data.is_floating_point() else data).numpy(force=True)
    image = _image_of(content_of("show", value) if hasattr(value, "savefig") else value, 1)
    if image is None:
        raise TypeError(
            f"ExampleBrowser: 'show' must return a text or an image, but gave "
            f"{checks.describe(value)}. An image is (H, W), (H, W, C) or (C, H, W)."
        )
    return Look(image, {})


def _look_of(columns: Mapping[Any, Any]) -> Look:
    images, fields = [], dict[str, str]()
    for name, value in _flattened(columns):
        if (image := _image_of(value, _SMALLEST_SIDE)) is not None:
            images.append(image)
        elif isinstance(value, np.ndarray) and value.dtype.kind == "f" and value.size > 1:
            prefix = "" if len(columns) == 1 else name  # Features, each in a column of its own.
            values = enumerate(value.flat[: _MOST_FIELDS + 1])
            fields |= {f"{prefix}[{at}]": number_text(each) for at, each in values}
        else:
            fields[name] = _text_of(value)
    if len(fields) > _MOST_FIELDS:
        fields = dict(list(fields.items())[:_MOST_FIELDS]) | {"…": "…"}
    return Look(_side_by_side(images) if images else None, fields)


def _flattened(columns: Any) -> Iterator[tuple[str, Any]]:
    for name, value in columns.items():
        if hasattr(value, "items"):  # A dict, or a row of a DataFrame.
            yield from _flattened(value)
        elif isinstance(value, list | tuple) and not all(map(np.isscalar, value)):
            yield from _flattened({f"{name}[{at}]": each for at, each in enumerate(value)})
        else:
            yield str(name), np.asarray(value) if isinstance(value, list | tuple) else value


def _text_of(value: Any) -> str:
    if isinstance(value, np.ndarray):
        words = [_text_of(each) for each in value.flat[:_MOST_VALUES]]
        text = " ".join(words) + " …" * (value.size > _MOST_VALUES)
    elif isinstance(value, bytes):
        text = value.decode(errors="replace")
    else:
        text = number_text(value) if isinstance(value, numbers.Real) else str(value)
    text = text[:_MOST_LETTERS] + "…" * (len(text) > _MOST_LETTERS)
    return text.encode(errors="replace").decode()  # Half a surrogate pair cannot be sent.


def _image_of(value: Any, smallest_side: int) -> Array | None:
    from PIL import Image

    if isinstance(value, bytes):
        value = np.frombuffer(value, np.uint8)
    if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype == np.uint8:
        with contextlib.suppress(ValueError):  # It may be a file's bytes.
            value = decode_rgb(value)
    if isinstance(value, np.ndarray) and value.size and (pixels := pixels_of(value)) is not None:
        value = Image.fromarray(pixels) if min(pixels.shape[:2]) >= smallest_side else None
    if not is_pillow(value):
        return None
    image = value.convert("RGBA")
    image.thumbnail((_LARGEST_SIDE, _LARGEST_SIDE))
    ground = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(ground, image).convert("RGB"))


def _side_by_side(images: list[Array]) -> Array:
    height = max(map(len, images))
    padded = [np.pad(each, [(0, height - len(each)), (0, 2), (0, 0)]) for each in images]
    return np.hstack(padded)[:, :-2]
