import functools

import numpy as np

from tests.parity.table import Table

CASES = Table()


def image_case(shape, dtype, name, arguments, options, ms, random):
    vision = ms.dataset.vision
    options = {k: vision.Inter[v] if k == "interpolation" else v for k, v in options.items()}
    images = random.randint(0, 256, (3, *shape)).astype(dtype)
    rows = ms.dataset.NumpySlicesDataset(images, ["image"], shuffle=False)
    batch = rows.map(getattr(vision, name)(*arguments, **options), "image").batch(3)
    return next(iter(batch.create_tuple_iterator(num_epochs=1, output_numpy=True)))


def image(shape, name, *arguments, dtype="uint8", **options):
    run = functools.partial(image_case, shape, dtype)
    CASES.add(f"image {dtype} {shape}", name, run, *arguments, **options)


image((28, 28, 1), "Resize", (32, 32))
image((12, 10, 3), "Resize", (6, 5))
image((7, 10), "Resize", 4)
image((11, 7, 3), "Resize", 5, dtype="float32")
for method in ("NEAREST", "BICUBIC", "AREA"):
    image((12, 10, 3), "Resize", (7, 8), interpolation=method)
image((4, 5, 3), "Rescale", 1 / 255, -0.5)
image((4, 5, 3), "Normalize", [1.0, 2.0, 3.0], [4.0, 5.0, 6.0])
image((4, 5), "Normalize", [1.0], [4.0])
image((3, 4, 5), "Normalize", [1.0, 2.0, 3.0], [4.0, 5.0, 6.0], is_hwc=False)
for shape in ((4, 5, 3), (4, 5)):
    image(shape, "HWC2CHW")
    image(shape, "ToTensor")
    image(shape, "RandomHorizontalFlip", 1.0)


def one_hot_case(name, arguments, options, ms, random):
    transform = ms.dataset.transforms.OneHot(*arguments)
    # With smoothing, MindSpore 2.10 loses all but the last of several labels.
    samples = (1, [2]) if len(arguments) > 1 else (1, [2], [0, 2])
    return [transform(np.array(labels, np.int32)) for labels in samples]


CASES.add("labels", "OneHot", one_hot_case, 3)
CASES.add("labels", "OneHot", one_hot_case, 3, 0.1)
