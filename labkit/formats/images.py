"""Image files: JPEG, PNG, BMP, GIF, TIFF, WebP and the PPM family."""

import contextlib
import io
import struct
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from labkit.formats.pixels import OWN_READER, in_8_bits, is_deep
from labkit.runtime.dtypes import Array
from labkit.runtime.settings import is_served

if TYPE_CHECKING:
    from PIL.Image import Image

# Named, because Pillow would otherwise try every format, and runs Ghostscript for one.
_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "TIFF", "WEBP")
# Huffman coding spends at least one bit on each block of 8 × 8 pixels.
_MOST_JPEG_PIXELS_A_BYTE = 8 * 64
_PILLOW_FAULTS = (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error)
_ORIENTATION, _TIFF_BITS, _TIFF_PHOTOMETRIC = 274, 258, 262
# By EXIF orientation: the transposition that shows the stored pixels upright, and its inverse.
_TURNS = {
    2: ("FLIP_LEFT_RIGHT", "FLIP_LEFT_RIGHT"),
    3: ("ROTATE_180", "ROTATE_180"),
    4: ("FLIP_TOP_BOTTOM", "FLIP_TOP_BOTTOM"),
    5: ("TRANSPOSE", "TRANSPOSE"),
    6: ("ROTATE_270", "ROTATE_90"),
    7: ("TRANSVERSE", "TRANSVERSE"),
    8: ("ROTATE_90", "ROTATE_270"),
}


class Pose(NamedTuple):
    """An image's EXIF orientation, 1 if it is stored upright, and its (width, height) both ways."""

    orientation: int
    stored: tuple[int, int]
    upright: tuple[int, int]


def decode_rgb(data: bytes | Array, upright: bool | None = None) -> Array:
    """Decode an image file's bytes to uint8 of shape (H, W, 3), or raise ValueError.

    Grey, palette and CMYK images become RGB, and transparency is dropped. `upright` says whether
    the EXIF orientation applies. By default it does, but for a served program only to TIFF.
    """
    import cv2

    encoded = _as_bytes(data)
    header = _opened(encoded)
    if not _suits_opencv(header) or _turn(header, upright):
        return np.array(_decoded(header, upright))
    flags = cv2.IMREAD_COLOR_RGB | cv2.IMREAD_IGNORE_ORIENTATION
    with contextlib.suppress(cv2.error):
        pixels = cv2.imdecode(np.frombuffer(encoded, np.uint8), flags)
        if pixels is not None:
            return pixels
    raise _damaged(header.format)


def decode_pil(data: bytes | Array, upright: bool | None = None) -> "Image":
    """As `decode_rgb`, but with Pillow's decoders, and to an RGB image of Pillow's."""
    return _decoded(_opened(_as_bytes(data)), upright)


def pose_of(data: bytes | Array) -> Pose:
    """Read the orientation and the size from the header."""
    header = _opened(_as_bytes(data))
    orientation, size = _orientation(header), header.size
    if header.format == "TIFF":  # Pillow gives the size of these as they are shown.
        size = header.getexif()[256], header.getexif()[257]
    return Pose(orientation, size, size[::-1] if orientation > 4 else size)


def without_orientation(data: bytes | Array, upright: bool) -> bytes:
    """Return a lossless file of the upright or the stored pixels, which no decoder will turn."""
    file = io.BytesIO()
    decode_pil(data, upright).save(file, "BMP")
    return file.getvalue()


def _suits_opencv(header: "Image") -> bool:
    # MindSpore's CMYK colours are Pillow's, and not every build of OpenCV reads GIF.
    if header.mode == "CMYK" or header.format == "GIF":
        return False
    if is_served():
        return header.mode != "F"
    # OpenCV ignores the white level of a PPM, and multiplies a TIFF by its transparency.
    return not (header.format in ("PPM", "TIFF") or is_deep(header) or "A" in header.mode)


def _decoded(header: "Image", upright: bool | None) -> "Image":
    from PIL import Image

    turn = _turn(header, upright)
    with _as_value_error(header.format):
        header.load()
    image = _narrowed(header) if is_deep(header) else header
    with _as_value_error(header.format):
        image = image.convert("RGB")
    is_drawn_in_alpha = "A" in header.mode and _is_flat(image) and not _is_flat(header)
    if is_drawn_in_alpha and not is_served():
        raise ValueError(f"The picture is only in its transparency, which RGB drops. {OWN_READER}")
    return image.transpose(Image.Transpose[turn]) if turn else image


def _narrowed(image: "Image") -> "Image":
    from PIL import Image, TiffImagePlugin

    if is_served():  # MindSpore does not scale, so a mask keeps its numbers.
        if image.mode == "F" or np.asarray(image).max() > 255:
            warnings.warn(
                "As in MindSpore, pixels of over 8 bits are clipped to whole numbers from 0 to "
                f"255, and not scaled. {OWN_READER}",
                stacklevel=1,
            )
        return image
    if isinstance(image, TiffImagePlugin.TiffImageFile) and image.mode.startswith("I;16"):
        tags = image.tag_v2  # Pillow leaves 12 bits unscaled, and ignores that 0 may be white.
        pixels = np.asarray(image).astype(np.uint16) << (4 if tags.get(_TIFF_BITS) == (12,) else 0)
        image = Image.fromarray(~pixels if tags.get(_TIFF_PHOTOMETRIC) == 0 else pixels)
    return in_8_bits(image)


def _is_flat(image: "Image") -> bool:
    return image.getcolors(1) is not None


def _turn(header: "Image", upright: bool | None) -> str | None:
    """Name the transposition that is left to do. The decoders of TIFF turn it by themselves."""
    if upright is None and is_served():
        return None
    upright = upright is not False
    if upright == (header.format == "TIFF") or (orientation := _orientation(header)) == 1:
        return None
    return _TURNS[orientation][not upright]


def _orientation(header: "Image") -> int:
    from PIL import Image

    # Viewers show a picture with damaged EXIF as it is stored.
    with contextlib.suppress(*_PILLOW_FAULTS):
        # The base class's method, because PNG's own would decode all the pixels.
        if (orientation := Image.Image.getexif(header).get(_ORIENTATION)) in _TURNS:
            return int(orientation)
    return 1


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
