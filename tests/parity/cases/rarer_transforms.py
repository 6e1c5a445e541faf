"""Fixed adjustments, crops, boxes and mixes. Random ones list all their outcomes."""

import functools
import tempfile

import numpy as np

from tests.parity.cases.augmentation import RGB, image_case, mapped
from tests.parity.table import Table

CASES = Table()


def image(name, *arguments, shape=RGB, dtype="uint8", pillow=False, repeats=1, **options):
    run = functools.partial(image_case, shape, dtype, pillow, repeats)
    CASES.add(f"{'pillow' if pillow else dtype} {shape}", name, run, *arguments, **options)


def both(name, *arguments, **options):
    image(name, *arguments, **options)
    image(name, *arguments, pillow=True, **options)


for setting in ("Brightness", "Contrast", "Saturation", "Sharpness"):
    both(f"Adjust{setting}", 1.63)
    image(f"Adjust{setting}", 0.37)
both("AdjustHue", -0.31)
both("AdjustGamma", 0.7, 1.2)
image("AdjustGamma", 2.0, 1e-4, dtype="float32")
both("Posterize", 3)
image("Posterize", 0)
both("Solarize", 100)
image("Solarize", (60.5, 150.5))
both("RandomInvert", repeats=30)
both("RandomEqualize", repeats=30)
both("RandomAutoContrast", 5.0, [20], repeats=30)
both("RandomAdjustSharpness", 1.63, repeats=30)
both("GaussianBlur", 3)
image("GaussianBlur", (5, 3), (1.5, 0.7))
image("GaussianBlur", (3, 7), dtype="float32", shape=(9, 8))
both("Rotate", 33, resample="BILINEAR", fill_value=9)
image("Rotate", -50, expand=True)
image("Rotate", 100, center=(4, 6))
both("Affine", 20, (0.2, -0.1), 1.2, (10, 5), resample="BILINEAR")
image("Affine", 0, (0, 0), 1, 15, fill_value=(1, 2, 3))
both("ResizedCrop", 1, 2, 6, 9, (5, 4), interpolation="BILINEAR")
image("ResizedCrop", 1, 2, 6, 9, 4)
both("PadToSize", (14, 17), fill_value=(1, 2, 3))
image("PadToSize", 16, (4, 1), padding_mode="REFLECT")
image("Erase", 2, 10, 3, 9, (1, 2, 3))
image("ToType", "float16")


def perspective_case(name, arguments, options, ms, random):
    """Leave out the rim, where rounding decides whether a pixel on the very edge is inside."""
    (found,) = image_case((5, 7), "float32", True, 250, name, arguments, options, ms, random)
    return [found[:, 1:-1, 1:-1]]


CASES.add("inside", "RandomPerspective", perspective_case, 0.3, 1.0)


def called(inputs, name, arguments, options, ms, random):
    dataset = ms.dataset
    transform = getattr(dataset.transforms if name == "Unique" else dataset.vision, name)
    if name == "ConvertColor":
        arguments = [dataset.vision.ConvertMode[f"COLOR_{arguments[0]}"]]
    if name == "LinearTransformation":
        arguments = random.randn(12, 12), random.randn(12)
    np.random.seed(0)
    step, data = transform(*arguments), inputs(ms, random)
    results = [step(*data) for _ in range(options.get("calls", 1))][-1]
    return results if isinstance(results, tuple) else [results]


def call(inputs, name, *arguments, **options):
    CASES.add(inputs.__name__, name, functools.partial(called, inputs), *arguments, **options)


def pixels(ms, random):
    return [random.randint(0, 256, RGB).astype(np.uint8)]


def picture(ms, random):
    return [ms.dataset.vision.ToPIL()(*pixels(ms, random))]


def shares(ms, random):
    return [random.randint(0, 5, (3, 4, 3)).astype(np.float32) / 4]


def planes(ms, random):
    return [random.rand(3, 2, 2)]


def tokens(ms, random):
    return [random.randint(0, 5, (2, 4))]


def batch(ms, random):
    return random.rand(3, 2, 2, 1).astype(np.float32), np.eye(3, dtype=np.int32)


call(picture, "FiveCrop", (4, 5))
call(picture, "TenCrop", 4)
call(picture, "TenCrop", (3, 4), True)
for mode in ("RGB2GRAY", "RGB2BGR", "BGR2RGBA"):
    call(pixels, "ConvertColor", mode)
for conversion in ("RgbToHsv", "HsvToRgb"):
    call(shares, conversion, True)
    call(planes, conversion)
call(planes, "LinearTransformation")
call(tokens, "Unique")
call(batch, "MixUp", 3, 0.7)
call(batch, "MixUp", 3, 0.7, False, calls=3)


def outcomes(ms, step, columns, repeats):
    """Return the distinct rows that a step makes of one."""
    ms.set_seed(0)
    data = tuple(each[None].repeat(repeats, 0) for each in columns)
    rows = ms.dataset.NumpySlicesDataset(data, ["image", "other"], shuffle=False)
    rows = rows.map(step, ["image", "other"], num_parallel_workers=1)
    found = rows.create_tuple_iterator(num_epochs=1, output_numpy=True)
    distinct = {str([np.round(each, 3).tolist() for each in row]): row for row in found}
    return [each for key in sorted(distinct) for each in distinct[key]]


def boxes_case(name, arguments, options, ms, random):
    vision = ms.dataset.vision
    if name == "BoundingBoxAugment":
        arguments = getattr(vision, arguments[0])(*arguments[1]), arguments[2]
    boxes = np.float32([[0, 1, 2, 2, 7], [2.5, 0, 3.5, 3.5, 8], [5, 3.5, 1, 1.5, 9]])
    columns = random.randint(0, 256, (5, 6, 3)).astype(np.uint8), boxes
    return outcomes(ms, getattr(vision, name)(*arguments), columns, 400)


for name, *arguments in (
    ("RandomHorizontalFlipWithBBox",),
    ("RandomVerticalFlipWithBBox", 0.7),
    ("ResizeWithBBox", (7, 4)),
    ("ResizeWithBBox", 10),
    ("RandomResizeWithBBox", (3, 4)),
    ("RandomCropWithBBox", (3, 4)),
    ("RandomCropWithBBox", (7, 4), (1, 2, 0, 1), True, 9),
    ("RandomResizedCropWithBBox", (6, 2), (0.4, 0.4), (1.3, 1.3)),
    ("BoundingBoxAugment", "Invert", (), 0.5),
    ("BoundingBoxAugment", "CenterCrop", (1,), 1.0),
):
    CASES.add("boxes", name, boxes_case, *arguments)


def cut_mix_case(name, arguments, options, ms, random):
    """Compare the places that can be pasted over, with the labels that go with each."""
    vision, is_last = ms.dataset.vision, arguments[0] == "NHWC"
    images = np.uint8([0, 1]).repeat(15).reshape((2, 3, 5, 1) if is_last else (2, 1, 3, 5))
    step = vision.CutMixBatch(vision.ImageBatchFormat[arguments[0]], 0.9)
    found = outcomes(ms, step, (images, np.eye(2, dtype=np.int32)), 3000)
    firsts = [np.append(a[0], b[0].round(4)) for a, b in zip(found[::2], found[1::2])]  # noqa: B905
    return [np.unique(firsts, axis=0)]


for layout in ("NHWC", "NCHW"):
    CASES.add("batch", "CutMixBatch", cut_mix_case, layout)


def mean_share_case(name, arguments, options, ms, random):
    """The share of a label that stays tells the distribution of the rectangles' sizes."""
    ms.set_seed(0)
    step = ms.dataset.vision.CutMixBatch(ms.dataset.vision.ImageBatchFormat.NHWC)
    _, labels = step(np.zeros((1000, 40, 40, 1), np.uint8), np.eye(1000, dtype=np.float32))
    return [labels.diagonal().mean().round(1)]


CASES.add("batch", "CutMixBatch", mean_share_case)


def searched_case(shape, repeats, name, arguments, options, ms, random):
    """Leave out translations: MindSpore's move the whole image out of sight."""
    (found,) = image_case(shape, "uint8", False, repeats, name, arguments, options, ms, random)
    is_fill = (found == options["fill_value"]).all(-1)
    return [found[~(is_fill.all(1).any(1) | is_fill.all(2).any(1))]]


CASES.add("all", "RandAugment", functools.partial(searched_case, RGB, 400), 1, 20, fill_value=255)
CASES.add(
    "all", "TrivialAugmentWide", functools.partial(searched_case, RGB, 900), 3, fill_value=255
)


def uniform_case(name, arguments, options, ms, random):
    ms.set_seed(0)
    vision = ms.dataset.vision
    steps = [vision.Invert(), vision.Posterize(2), vision.HorizontalFlip()]
    images = random.randint(0, 256, (1, 2, 2, 3)).astype(np.uint8).repeat(300, 0)
    return [np.unique(mapped(ms, [vision.UniformAugment(steps, 2)], images), axis=0)]


CASES.add("choices", "UniformAugment", uniform_case)


def random_rows_case(name, arguments, options, ms, random):
    schema = ms.dataset.Schema()
    schema.add_column("image", ms.uint8, [3, 2])
    schema.add_column("weight", ms.float32, [1])
    rows = ms.dataset.RandomDataset(schema=schema, **options)
    found = list(rows.create_dict_iterator(num_epochs=1, output_numpy=True))
    return [len(found), sorted(found[0]), *(np.zeros_like(found[0][k]) for k in sorted(found[0]))]


CASES.add("rows", "RandomDataset", random_rows_case, total_rows=7)
CASES.add("rows", "RandomDataset", random_rows_case, total_rows=7, columns_list=["image"])


def saved_case(name, arguments, options, ms, random):
    def rows():
        for n in range(1, 4):
            yield tuple(
                np.full(shape, n, dtype) for dtype, shape in (*arguments, ("int16", (n, 2)))
            )

    columns = [f"c{n}" for n in range(len(arguments) + 1)]
    with tempfile.TemporaryDirectory() as folder:
        ms.dataset.GeneratorDataset(rows, columns, shuffle=False).save(f"{folder}/saved")
        saved = ms.dataset.MindDataset(f"{folder}/saved", shuffle=False)
        found = saved.create_dict_iterator(num_epochs=1, output_numpy=True)
        return [row[column] for row in found for column in columns]


CASES.add("rows", "save", saved_case, ("uint8", 3), ("uint32", ()), ("float16", 2), ("U1", ()))
CASES.add("rows", "save", saved_case, ("int64", 1), ("float64", (2, 2)))
CASES.add("rows", "save", saved_case, ("uint8", (2, 2)))
CASES.add("rows", "save", saved_case, ("bool", ()), ("uint8", ()))
CASES.add("rows", "save", saved_case, ("uint8", 3), ("uint16", ()), profiles=("classic",))
