"""Image files: JPEG, PNG, BMP, GIF, TIFF, WebP and the PPM family."""

import contextlib
import io
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    from PIL.Image import Image

# Named, because Pillow would otherwise try every format, and runs Ghostscript for one.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
# Huffman coding spends at least one bit on each block of 8 × 8 pixels.
_MOST_JPEG_PIXELS_A_BYTE = 8 * 64
_PILLOW_FAULTS = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)


def decode_rgb(data: bytes | Array) -> Array:
    """Decode an image file's bytes to uint8 of shape (H, W, 3), or raise ValueError.

    Grey, palette and CMYK images become RGB. Transparency and the EXIF orientation are dropped.
    """
    import cv2

    encoded = _as_bytes(data)
    header = _opened(encoded)
    # MindSpore's CMYK colours are Pillow's, and not every build of OpenCV reads GIF.
    if header.mode == "CMYK" or header.format == "GIF":
        return np.array(_loaded(header))
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    with contextlib.suppress(cv2.error):
        pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
        if pixels is not None:
            return pixels
    raise _damaged(header.format)


def decode_pil(data: bytes | Array) -> "Image":
    """As `decode_rgb`, but with Pillow's decoders, and to an RGB image of Pillow's."""
    return _loaded(_opened(_as_bytes(data)))


def _as_bytes(data: bytes | Array) -> bytes:
    if not isinstance(data, np.ndarray):
        return data
    is_raw = data.dtype in (np.uint8, np.int8) and data.ndim == 1
    if is_raw or (data.dtype.kind == "S" and data.size == 1):
        return data.tobytes()
    advice = "If the image is decoded already, do not decode it again."
    if data.dtype.kind == "U":
        advice = "If this is a file's name, give Path(name).read_bytes()."
    raise ValueError(
        f"Expected the bytes of an image file, but got {data.dtype} of shape {data.shape}. {advice}"
    )


def _opened(encoded: bytes) -> "Image":
    """Read and check the header, which allocates no pixels."""
    from PIL import Image, UnidentifiedImageError

    if not encoded:
        raise ValueError("The image file is empty. Replace or remove it.")
    with _as_value_error(None):
        try:
            header = Image.open(io.BytesIO(encoded), formats=_FORMATS)
        except UnidentifiedImageError:
            header = None
    if header is None:
        raise ValueError(
            f"The data is not an image in a known format ({', '.join(_FORMATS)}), or its header "
            f"is damaged: it starts with {encoded[:16]!r}. Replace or remove it."
        )
    # A JPEG decoder would make up the missing pixels.
    is_jpeg = header.format in ("JPEG", "MPO")
    if is_jpeg and header.width * header.height > _MOST_JPEG_PIXELS_A_BYTE * len(encoded):
        claim = f"its header claims {header.width} × {header.height} pixels"
        raise _damaged(header.format, f"{claim}, which {len(encoded):,} bytes cannot hold")
    return header


def _loaded(header: "Image") -> "Image":
    with _as_value_error(header.format):
        return header.convert("RGB")


@contextlib.contextmanager
def _as_value_error(kind: str | None) -> Iterator[None]:
    from PIL import Image

    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise ValueError(
            f"The image's header claims too many pixels ({error}) If it is sound, raise "
            "PIL.Image.MAX_IMAGE_PIXELS."
        ) from None
    except _PILLOW_FAULTS as error:
        raise _damaged(kind, str(error)) from error


def _damaged(kind: str | None, detail: str = "") -> ValueError:
    subject = f"The {kind} image" if kind else "The image"
    cause = f": {detail}" if detail else ""
    return ValueError(f"{subject} is damaged or cut short{cause}. Replace or remove it.")
