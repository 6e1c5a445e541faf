import io
import struct
import zlib
from pathlib import Path

import cv2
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


DEEP = np.random.default_rng(0).integers(0, 1 << 16, (4, 6, 4), np.uint16)
LEVELS = (DEEP >> 8).astype(np.uint8)
GREY = LEVELS[..., :1].repeat(3, 2)


def by_opencv(pixels, suffix):
    return cv2.imencode(suffix, np.ascontiguousarray(pixels))[1].tobytes()


def tiff(pixels, **options):
    return encoded(Image.fromarray(pixels), "TIFF", **options)


DEEP_FILES = {
    **{f"grey {s}": (by_opencv(DEEP[..., 0], s), GREY) for s in (".png", ".tiff", ".pgm")},
    **{f"RGB {s}": (by_opencv(DEEP[..., 2::-1], s), LEVELS) for s in (".png", ".tiff", ".ppm")},
    **{f"RGBA {s}": (by_opencv(DEEP[..., [2, 1, 0, 3]], s), LEVELS) for s in (".png", ".tiff")},
    "big-endian": (tiff(DEEP[..., 0].astype(">u2")), GREY),
    "white is zero": (tiff(~DEEP[..., 0], tiffinfo={262: 0}), GREY),
    "12 bits": (b"P5 6 4 4095\n" + (DEEP[..., 0] >> 4).astype(">u2").tobytes(), GREY),
    "7 bits": (b"P5 6 4 127\n" + (LEVELS[..., 0] >> 1).tobytes(), GREY),
    "int32": (tiff(LEVELS[..., 0].astype(np.int32)), GREY),
    "float": (tiff(LEVELS[..., 0] / np.float32(255)), GREY),
    "8 bits with alpha": (tiff(LEVELS), LEVELS),
}


@pytest.mark.parametrize("name", DEEP_FILES)
def test_every_depth_gives_the_same_picture_on_both_paths(name):
    data, expected = DEEP_FILES[name]
    np.testing.assert_array_equal(decode_rgb(data), decode_pil(data), strict=True)
    np.testing.assert_allclose(decode_rgb(data), expected[..., :3].astype(int), atol=1)


@pytest.mark.parametrize("decode", DECODERS)
@pytest.mark.parametrize(
    ("data", "words"),
    [
        (tiff(DEEP[..., 0].astype(np.int32)), "int32 .* no fixed range"),
        (tiff(DEEP[..., 0].astype(np.float32)), "float32 .* no fixed range"),
        (tiff(np.float32([[0.5, np.nan]])), "no fixed range"),
        (by_opencv(np.int16([[-1000, 40]]), ".tiff"), "from -1000 to 40"),
        (by_opencv(DEEP[..., 0] % 20, ".png"), "would be black"),
        (by_opencv(LEVELS * np.uint8([0, 0, 0, 1]), ".png"), "only in its transparency"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_picture_that_8_bit_rgb_would_lose_is_refused(decode, data, words):
    with pytest.raises(ValueError, match=f"{words}.*your own"):
        decode(data)


def test_served_programs_keep_the_numbers_in_a_16_bit_mask(as_mindspore):
    mask = DEEP[..., 0] % 20
    np.testing.assert_array_equal(np.asarray(decode_pil(by_opencv(mask, ".png")))[..., 0], mask)
    with pytest.warns(UserWarning, match="clipped"):
        clipped = np.asarray(decode_pil(DEEP_FILES["grey .png"][0]))
    np.testing.assert_array_equal(clipped[..., 0], DEEP[..., 0].clip(0, 255))


# How EXIF says that the stored rows and columns are to be shown.
SHOWN = {
    1: lambda x: x,
    2: lambda x: x[:, ::-1],
    3: lambda x: x[::-1, ::-1],
    4: lambda x: x[::-1],
    5: lambda x: x.swapaxes(0, 1),
    6: lambda x: np.rot90(x, -1),
    7: lambda x: x[::-1, ::-1].swapaxes(0, 1),
    8: np.rot90,
}


def oriented(kind, mode, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    return encoded(Image.fromarray(LEVELS[..., :3]).convert(mode), kind, exif=exif)


@pytest.mark.parametrize("decode", DECODERS)
@pytest.mark.parametrize(
    ("kind", "mode"),
    [("JPEG", "RGB"), ("JPEG", "CMYK"), ("PNG", "L"), ("WEBP", "RGB"), ("TIFF", "RGB")],
)
def test_every_format_is_turned_upright_unless_asked_not_to(decode, kind, mode):
    stored = np.asarray(decode(oriented(kind, mode, 1)))
    for orientation, shown in SHOWN.items():
        data = oriented(kind, mode, orientation)
        np.testing.assert_array_equal(decode(data), shown(stored))
        np.testing.assert_array_equal(decode(data, upright=False), stored)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("decode", DECODERS)
@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_a_damaged_orientation_leaves_the_picture_as_stored(decode, kind):
    damaged = encoded(Image.new("L", (6, 4)), kind, exif=b"Exif\0\0nonsense")
    for data in (damaged, oriented(kind, "L", 0), oriented(kind, "L", 9)):
        assert np.shape(decode(data)) == (4, 6, 3)


@pytest.mark.parametrize("decode", DECODERS)
def test_served_programs_turn_only_tiff_as_mindspore_does(decode, as_mindspore):
    shapes = [np.shape(decode(oriented(kind, "RGB", 6))) for kind in ("JPEG", "PNG", "TIFF")]
    assert shapes == [(4, 6, 3), (4, 6, 3), (6, 4, 3)]
