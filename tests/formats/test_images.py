import io
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from labkit.formats.images import decode_pil, decode_rgb

SAMPLES = sorted((Path(__file__).parents[1] / "data" / "images").iterdir())
DECODERS = [decode_rgb, decode_pil]


def encoded(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


@pytest.mark.parametrize("decode", DECODERS)
@pytest.mark.parametrize("kind", ["PNG", "BMP", "TIFF", "PPM", "WEBP", "GIF"])
def test_lossless_formats_round_trip(kind, decode):
    random = np.random.default_rng(0)
    for height, width in random.integers(1, 16, (5, 2)):  # Few enough colours for a GIF.
        pixels = random.integers(0, 256, (height, width, 3), np.uint8)
        data = encoded(Image.fromarray(pixels), kind, lossless=True)
        for form in (data, np.frombuffer(data, np.uint8), np.array(data)):
            np.testing.assert_array_equal(np.asarray(decode(form)), pixels, strict=True)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("decode", DECODERS)
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_cut_file_is_refused_or_lacks_no_pixel(path, decode):
    data = path.read_bytes()
    whole = np.asarray(decode(data))
    for length in range(0, len(data), 3):
        try:
            pixels = np.asarray(decode(data[:length]))
        except ValueError as error:
            assert "Replace or remove it" in str(error)
        else:
            np.testing.assert_array_equal(pixels, whole)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("decode", DECODERS)
@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.name)
def test_a_damaged_file_gives_a_value_error_or_a_modest_image(path, decode):
    random = np.random.default_rng(0)
    for _ in range(100):
        data = np.fromfile(path, np.uint8)
        data[random.integers(len(data), size=2)] = random.integers(256, size=2)
        try:
            pixels = np.asarray(decode(data))
        except ValueError as error:
            assert "image" in str(error)
        else:
            assert pixels.dtype == np.uint8 and pixels.shape[2] == 3 and pixels.nbytes < 1 << 24


@pytest.mark.parametrize("decode", DECODERS)
def test_a_header_that_claims_too_much_is_refused(decode):
    jpeg = bytearray(encoded(Image.new("RGB", (8, 8)), "JPEG"))
    struct.pack_into(">HH", jpeg, jpeg.index(b"\xff\xc0") + 5, 9000, 9000)
    with pytest.raises(ValueError, match="claims 9000 × 9000 pixels"):
        decode(bytes(jpeg))
    png = bytearray(encoded(Image.new("RGB", (8, 8)), "PNG"))
    struct.pack_into(">II", png, 16, 10**6, 10**6)
    struct.pack_into(">I", png, 29, zlib.crc32(png[12:29]))
    with pytest.raises(ValueError, match="claims too many pixels"):
        decode(bytes(png))


def test_the_most_compressible_jpeg_is_not_taken_for_a_false_claim():
    data = encoded(Image.new("L", (2000, 2000)), "JPEG", progressive=True, optimize=True)
    assert decode_rgb(data).shape == (2000, 2000, 3)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html>", "not an image.*DOCTYPE"),
        (np.zeros((2, 2, 3), np.uint8), "decoded already"),
    ],
)
def test_other_data_is_explained(data, message):
    with pytest.raises(ValueError, match=message):
        decode_rgb(data)
