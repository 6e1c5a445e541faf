"""Image and general transforms. Random ones have pinned ranges, or list all their outcomes."""

import functools
from pathlib import Path

import numpy as np

from tests.parity.table import Table

CASES = Table()
IMAGES = Path(__file__).parents[2] / "data" / "images"
RGB = (11, 14, 3)


def built(ms, name, arguments, options):
    vision = ms.dataset.vision
    kinds = {"interpolation": vision.Inter, "resample": vision.Inter, "padding_mode": vision.Border}
    options = {key: kinds[key][value] if key in kinds else value for key, value in options.items()}
    return getattr(vision, name)(*arguments, **options)


def mapped(ms, steps, images):
    rows = ms.dataset.NumpySlicesDataset(images, ["image"], shuffle=False)
    rows = rows.map(steps, "image", num_parallel_workers=1)
    return [image for (image,) in rows.create_tuple_iterator(num_epochs=1, output_numpy=True)]


def image_case(shape, dtype, pillow, repeats, name, arguments, options, ms, random):
    ms.set_seed(0)
    steps = [ms.dataset.vision.ToPIL()] * pillow + [built(ms, name, arguments, options)]
    image = random.randint(20, 230, (1, *shape)).astype(dtype)
    return [np.unique(mapped(ms, steps, image.repeat(repeats, 0)), axis=0)]


def image(name, *arguments, shape=RGB, dtype="uint8", pillow=False, repeats=1, **options):
    """With `repeats`, the case is the set of results, so it must be enough to see them all."""
    run = functools.partial(image_case, shape, dtype, pillow, repeats)
    CASES.add(f"{'pillow' if pillow else dtype} {shape}", name, run, *arguments, **options)


def both(name, *arguments, **options):
    image(name, *arguments, **options)
    image(name, *arguments, pillow=True, **options)


for method in ("NEAREST", "BILINEAR", "BICUBIC", "AREA", "PILCUBIC"):
    both("Resize", 6, interpolation=method)
    both("RandomResizedCrop", (5, 6), (2, 2), (0.5, 0.8), interpolation=method)
both("Resize", 11, shape=(11, 13))
image("Resize", (5, 17), pillow=True, interpolation="ANTIALIAS")
both("RandomResizedCrop", 4, (2, 2), (2, 3))
both("RandomResizedCrop", 2, (0.4, 0.4), (1.5, 1.5), shape=(4, 5, 3), repeats=150)
for size in (4, (6, 7), (14, 5), (16, 17)):
    both("CenterCrop", size)
image("CenterCrop", 3, shape=(2, 6, 5, 3), dtype="float32")
both("Crop", (1, 2), (3, 4))
for mode in ("CONSTANT", "EDGE", "REFLECT", "SYMMETRIC"):
    both("Pad", (1, 2, 5, 0), (7, 8, 9), shape=(3, 4, 3), padding_mode=mode)
    both("RandomCrop", (5, 3), (1, 0), True, 7, shape=(3, 2, 3), padding_mode=mode, repeats=100)
both("Pad", (1, 2), 7, shape=(3, 4))
both("RandomCrop", 2, shape=(3, 4), repeats=100)
for flip in ("RandomHorizontalFlip", "RandomVerticalFlip"):
    both(flip, shape=(2, 3, 3), repeats=30)

for method in ("NEAREST", "BILINEAR"):
    # On arrays, MindSpore's rotation swaps the fill's red and blue.
    both("RandomRotation", (33, 33), resample=method, fill_value=(1, 2, 1))
    both("RandomAffine", (20, 20), None, (1.2, 1.2), (10, 10, 5, 5), resample=method)
# On bytes, the bicubic sums of OpenCV 4 and 5 now and then round one level apart.
image("RandomRotation", (33, 33), resample="BICUBIC", shape=(9, 8), dtype="float64")
image("RandomRotation", (33, 33), resample="BICUBIC", pillow=True)
image("RandomRotation", (33, 33), resample="AREA")
image("RandomRotation", (-70, -70), resample="BILINEAR", shape=(9, 8), dtype="float32")
both("RandomRotation", (-50, -50), expand=True)
both("RandomRotation", (90, 90), expand=True)
both("RandomRotation", (100, 100), center=(4, 6))
image("RandomAffine", 0, shear=(15, 15), fill_value=(1, 2, 3))
image("RandomAffine", 0, (0.2, 0.2, -0.1, -0.1), resample="BILINEAR")
image("RandomAffine", 0, (0.2, 0.2))
image("RandomAffine", 0, (0.25, 0.3), shape=(3, 4, 3), pillow=True, repeats=250)

for factor in (0.37, 1.63):
    for setting in ("brightness", "contrast", "saturation"):
        both("RandomColorAdjust", repeats=30, **{setting: (factor, factor)})
    both("RandomColor", (factor, factor))
    both("RandomSharpness", (factor, factor))
for hue in (0.13, -0.31):
    both("RandomColorAdjust", hue=(hue, hue))
image("RandomColorAdjust", (1.63, 1.63), (0.37, 0.37), (1.41, 1.41), shape=(2, 3, 3), repeats=100)
image("RandomColorAdjust", contrast=(0.37, 0.37), shape=(2, 3, 3), dtype="float32")
image("RandomSharpness", (1.63, 1.63), shape=(5, 6))
image("RandomGrayscale", 0.5, pillow=True, repeats=30)
for settings in ((), (10.0,), (2.9,), (5.0, [20, 21, 229])):
    both("AutoContrast", *settings)
image("AutoContrast", 2.9, shape=(20, 30))
both("Equalize", shape=(20, 30))
both("Equalize")
both("Invert", shape=(2, 3, 3))
both("RandomPosterize", (2, 5), shape=(2, 3, 3), repeats=80)
both("RandomSolarize", (100, 100), shape=(4, 5, 3))
image("RandomSolarize", (100, 102), shape=(20, 20, 3), repeats=150)

image("CutOut", 2, shape=(3, 4, 3), repeats=600)
image("CutOut", 2, is_hwc=False, shape=(3, 2, 3), repeats=500)
image("RandomErasing", 0.8, (0.3, 0.3), (1.5, 1.5), (1, 2, 3), shape=(3, 4, 5), repeats=200)
image("RandomErasing", 1.0, (0.9, 0.9), (3, 3), shape=(3, 4, 5))
image("NormalizePad", [1.0, 2.0, 3.0], [4.0, 5.0, 6.0], "float16", False, shape=(3, 2, 4))
image("ToTensor", shape=(2, 4, 3), pillow=True)


def file_case(file, name, arguments, options, ms, random):
    encoded = np.fromfile(IMAGES / file, np.uint8)
    return mapped(ms, [built(ms, name, arguments, options)], encoded[None])


for path in sorted(IMAGES.iterdir()):
    for to_pil in (False, True):
        CASES.add(path.name, "Decode", functools.partial(file_case, path.name), to_pil)
for file in ("colour.jpg", "alpha.png"):
    run = functools.partial(file_case, file)
    CASES.add(file, "RandomCropDecodeResize", run, (7, 9), (2, 2), (0.5, 2))


def general_case(inputs, name, arguments, options, ms, random):
    transforms = ms.dataset.transforms
    if name == "Mask":
        arguments = (transforms.Relational[arguments[0]], *arguments[1:])
    options = {
        key: getattr(ms, value) if key == "dtype" else value for key, value in options.items()
    }
    result = getattr(transforms, name)(*arguments, **options)(*map(np.array, inputs))
    return result if isinstance(result, tuple) else [result]


def general(inputs, name, *arguments, **options):
    CASES.add(str(inputs), name, functools.partial(general_case, inputs), *arguments, **options)


VECTOR, MATRIX, WORDS = [1, 2, 3, 4], [[1, 2, 3], [4, 5, 6]], ["a", "bc"]
for slices in ((1,), ([1, -2],), (slice(3, 0, -2),), (slice(1, 9),), (None,)):
    general([VECTOR], "Slice", *slices)
for slices in ((1,), ([1, 0], [2, 0]), (..., 1), (True, slice(0, 2))):
    general([MATRIX], "Slice", *slices)
general([VECTOR], "PadEnd", [6])
general([MATRIX], "PadEnd", [3, 2], 7.5)
general([WORDS], "PadEnd", [4], "<pad>")
general([WORDS], "PadEnd", [3])
general([MATRIX], "Fill", 1.7)
general([WORDS], "Fill", "longer")
for relation in ("EQ", "NE", "GT", "GE", "LT", "LE"):
    general([VECTOR], "Mask", relation, 2)
general([VECTOR], "Mask", "EQ", 2.5, dtype="float32")
general([WORDS], "Mask", "GT", "b")
general([VECTOR, [7]], "Concatenate", -1, np.array([8, 9]), np.array([0]))
general([WORDS], "Concatenate", 0, np.array(["<start>"]))
general([MATRIX], "Duplicate")
