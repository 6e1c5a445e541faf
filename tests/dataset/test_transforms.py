"""How transforms run and draw. Their values are compared with MindSpore's in tests/parity."""

import io
import re
import threading

import numpy as np
import pytest
from PIL import Image, ImageOps
from scipy import stats

import labkit as lk
from labkit.dataset import (
    GeneratorDataset,
    ImageFolderDataset,
    NumpySlicesDataset,
    transforms,
    vision,
)
from labkit.dataset.transform import Operator

ROWS = 1500
RANDOM = [
    vision.RandomHorizontalFlip(),
    vision.RandomVerticalFlip(),
    vision.RandomCrop(9, 2),
    vision.RandomResizedCrop(7),
    vision.RandomRotation(40, expand=True),
    vision.RandomAffine(20, (-0.1, 0.1), (0.8, 1.2), 5, vision.Inter.BILINEAR),
    vision.RandomColorAdjust(0.4, 0.4, 0.4, 0.1),
    vision.RandomColor(),
    vision.RandomSharpness(),
    vision.RandomGrayscale(0.5),
    vision.RandomPosterize((1, 8)),
    vision.RandomSolarize(),
    vision.CutOut(4, 2),
    transforms.Compose([vision.ToTensor(), vision.RandomErasing(value="random")]),
    transforms.RandomApply([vision.Invert(), vision.RandomCrop(5)]),
    transforms.RandomChoice([vision.Equalize(), transforms.Compose([vision.RandomColor()])]),
    vision.RandomSelectSubpolicy([[(vision.Invert(), 0.5)], [(vision.RandomRotation(9), 1)]]),
]


def noise(*shape):
    return np.random.default_rng(0).integers(0, 256, shape, np.uint8)


def rows_of(dataset):
    return list(dataset.create_tuple_iterator(num_epochs=1, output_numpy=True))


def mapped(steps, images, **options):
    lk.set_seed(0)
    dataset = NumpySlicesDataset(images, ["image"], shuffle=False).map(steps, **options)
    return [image for (image,) in rows_of(dataset)]


def sample(steps, image):
    return np.array(mapped(steps, image[None].repeat(ROWS, 0)))


def coordinates(height, width):
    """An image whose two channels are each pixel's x and y."""
    return np.dstack(np.meshgrid(np.arange(width), np.arange(height))).astype(np.float32)


def assert_same(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(one, other, strict=True)


def assert_uniform(values, least, most):
    assert stats.kstest(values, stats.uniform(least, most - least).cdf).pvalue > 1e-3


def assert_shares(outcomes, shares):
    counts = np.unique(outcomes, return_counts=True)[1]
    assert stats.chisquare(counts, np.multiply(shares, len(outcomes))).pvalue > 1e-3


@pytest.mark.parametrize("pillow", [False, True])
@pytest.mark.parametrize("step", RANDOM, ids=lambda step: type(step).__name__)
def test_draws_depend_on_neither_blocks_nor_threads(step, pillow, monkeypatch):
    steps, images = [vision.ToPIL()] * pillow + [step], noise(1, 12, 10, 3).repeat(13, 0)
    together = mapped(steps, images)
    assert len({image.tobytes() for image in together}) > 1
    assert (images == images[0]).all()
    monkeypatch.setattr("labkit.dataset.steps._LARGE_IMAGE_BYTES", 0)
    assert_same(mapped(steps, images, num_parallel_workers=3), together)
    monkeypatch.setattr("labkit.dataset.planner.BLOCK_BYTES", 1)
    assert_same(mapped(steps, images), together)


def test_every_transform_says_whether_it_is_random():
    for module in (vision, transforms):
        for name in module.__all__:
            kind = getattr(module, name)
            if issubclass(kind, Operator):
                assert kind._is_random == bool(re.search("^Rand|^Cut|^MixUp|Augment", name)), name


def test_rows_of_different_sizes_match_direct_calls():
    images = [noise(120 + 7 * (index // 3), 130, 3) for index in range(7)]
    steps = [vision.Resize(110), vision.AutoContrast(), vision.Pad(1), vision.ToTensor()]
    dataset = GeneratorDataset(images, ["image"], shuffle=False).map(steps, None, None, 2)
    batches = rows_of(dataset.map(transforms.PadEnd([3, 99, 99])).batch(7))
    expected = [transforms.Compose(steps)(image)[:, :99, :99] for image in images]
    assert_same(batches[0][0], expected)


def test_large_images_use_threads_that_end_with_the_block():
    seen = set()

    class Spy(vision.Equalize):
        def _on_array(self, image, random):
            seen.add(threading.current_thread())
            return super()._on_array(image, random)

    mapped(Spy(), noise(8, 128, 128, 3), num_parallel_workers=2)
    helpers = seen - {threading.current_thread()}
    assert 1 <= len(helpers) <= 2 and not any(thread.is_alive() for thread in helpers)


def test_functions_in_containers_are_seeded_and_see_pillows_images():
    def jitter(image):
        shift = np.random.randint(9)
        return image.point(lambda level: level // 2 + shift)

    steps = [vision.ToPIL(), transforms.RandomApply([jitter]), lambda image: image.convert("L")]
    images = np.full((12, 2, 2, 3), 100, np.uint8)
    alone = mapped(steps, images)
    assert {100} < set(np.ravel(alone)) <= {100, *range(50, 59)}
    assert_same(mapped(steps, images, num_parallel_workers=2), alone)


@pytest.mark.parametrize("step", [*RANDOM[:3], vision.RandomResizedCrop(7)], ids=repr)
def test_an_image_and_its_mask_get_the_same_draws(step):
    images = noise(9, 12, 10, 3)
    both = NumpySlicesDataset({"image": images, "mask": images[..., 0]})
    for image, mask in rows_of(both.map(step, ["image", "mask"])):
        np.testing.assert_array_equal(image[..., 0], mask)
    with pytest.raises(ValueError, match="need one height and width"):
        step(images[0], images[0, 1:])


@pytest.mark.parametrize("step", RANDOM[:9], ids=lambda step: type(step).__name__)
def test_the_frames_of_a_video_get_the_same_draws(step):
    for video in mapped(step, noise(4, 1, 12, 10, 3).repeat(2, 1)):
        assert video.ndim == 4
        np.testing.assert_array_equal(video[0], video[1])


def test_a_direct_call_keeps_pillows_images_and_their_palettes():
    file = io.BytesIO()
    Image.fromarray(noise(8, 8, 3)).save(file, "PNG")
    image = vision.Decode(to_pil=True)(file.getvalue()).quantize(8)
    padded = vision.Pad(1, padding_mode=vision.Border.EDGE)(image)
    assert padded.mode == "P"
    assert_same(np.array(padded.convert("RGB"))[1:-1, 1:-1], np.array(image.convert("RGB")))


def test_a_broken_file_is_named_when_a_map_decodes_it(tmp_path):
    (tmp_path / "cats").mkdir()
    Image.new("RGB", (4, 4)).save(tmp_path / "cats" / "good.png")
    (tmp_path / "cats" / "torn.png").write_bytes(b"\x89PNG")
    with pytest.raises(ValueError, match=r"torn\.png"):
        rows_of(ImageFolderDataset(tmp_path).map(vision.RandomCropDecodeResize(2)).batch(2))


def test_crops_are_uniform_over_all_places():
    corners = sample(vision.RandomCrop(2), coordinates(4, 5))[:, 0, 0]
    assert_shares(corners @ [1, 10], [1 / 12] * 12)


def test_resized_crops_have_a_uniform_area_and_a_log_uniform_ratio():
    step = vision.RandomResizedCrop(2, (0.1, 0.4), (0.5, 2), vision.Inter.AREA)
    image = coordinates(300, 300)
    np.random.seed(0)
    crops = np.array([step(image) for _ in range(500)])
    width, height = 2 * (crops[:, 1, 1] - crops[:, 0, 0]).T
    assert_uniform(width * height / 300**2, 0.1, 0.4)
    assert_uniform(np.log2(width / height), -1, 1)


def test_angles_scales_and_shifts_are_uniform_and_independent():
    smooth, image = vision.Inter.BILINEAR, coordinates(21, 21)
    x, y = (sample(vision.RandomRotation((-10, 50), smooth), image)[:, 10, 18] - 10).T
    assert_uniform(np.degrees(np.arctan2(y, x)), -10, 50)

    warped = sample(vision.RandomAffine(30, None, (1, 2), resample=smooth), image)
    x, y = (warped[:, 10, 18] - 10).T
    angles, scales = np.degrees(np.arctan2(y, x)), 8 / np.hypot(x, y)
    assert_uniform(angles, -30, 30)
    assert_uniform(scales, 1, 2)
    assert abs(np.corrcoef(angles, scales)[0, 1]) < 0.1

    shifted = sample(vision.RandomAffine(0, (-0.1, 0.3, 0, 0.2), resample=smooth), image)
    x, y = (10 - shifted[:, 10, 10]).T / 21
    assert_uniform(x, -0.1, 0.3)
    assert_uniform(y, 0, 0.2)


def test_colour_factors_are_uniform():
    red = np.array([[[1, 0, 0]]], np.float32)
    assert_uniform(sample(vision.RandomColorAdjust(1.5), red)[:, 0, 0, 0], 0, 2.5)
    assert_uniform(sample(vision.RandomColor(), red)[:, 0, 0] @ [1, -1, 0], 0.1, 1.9)
    # A sixth of the circle from red is yellow, or magenta the other way.
    turned = sample(vision.RandomColorAdjust(hue=0.1), red)[:, 0, 0]
    assert_uniform(turned @ [0, 1, -1] / 6, -0.1, 0.1)
    spot = np.pad(np.float32([[13]]), 1)  # Blurred, its middle is 5.
    assert_uniform((sample(vision.RandomSharpness(), spot)[:, 1, 1] - 5) / 8, 0.1, 1.9)


def test_choices_have_their_probabilities():
    fill, zero = transforms.Fill, np.zeros(())
    assert_shares(sample(transforms.RandomApply([fill(1)], 0.3), zero), [0.7, 0.3])
    assert_shares(sample(transforms.RandomChoice([fill(1), fill(2), fill(3)]), zero), [1 / 3] * 3)
    policy = [[(fill(1), 0.5), (fill(2), 0.2)], [(fill(3), 1)]]
    assert_shares(sample(vision.RandomSelectSubpolicy(policy), zero), [0.2, 0.2, 0.1, 0.5])
    white = np.full((1, 1), 255, np.uint8)
    assert_shares(sample(vision.RandomPosterize((3, 6)), white), [1 / 4] * 4)
    flips = [vision.RandomHorizontalFlip(0.2), vision.RandomVerticalFlip()]
    assert_shares(sample(flips, np.arange(4).reshape(2, 2))[:, 0, 0], [0.4, 0.1, 0.4, 0.1])


def test_erased_parts_have_a_uniform_area_and_ratio():
    step = vision.RandomErasing(1, (0.1, 0.2), (0.5, 2), "random")
    np.random.seed(0)
    images = np.array([step(np.zeros((1, 100, 100), np.float32))[0] for _ in range(300)])
    width, height = (images.any(axis).sum(1) for axis in (1, 2))
    assert_uniform(width * height / 100**2, 0.1, 0.2)
    assert_uniform(width / height, 0.5, 2)
    assert images[images != 0].std() == pytest.approx(1, abs=0.01)


def test_erasing_in_place_changes_an_argument_but_no_source():
    step, images = vision.RandomErasing(1, (0.2, 0.3), (1, 1), inplace=True), np.ones((2, 3, 8, 8))
    assert not np.all(mapped(step, images)) and images.all()
    step(images[0])
    assert not images[0].all()


def test_mixup_blends_images_and_labels_by_one_beta_share():
    lk.set_seed(0)
    labels = np.tile(np.eye(8, dtype=np.int32), (300, 1))
    levels = np.arange(8) * 30
    images = (labels @ levels).astype(np.uint8).reshape(-1, 1, 1, 1)
    batches = NumpySlicesDataset((images, labels), ["image", "label"], shuffle=False).batch(8)
    shares = []
    for blend, targets in rows_of(batches.map(vision.MixUpBatch(2), ["image", "label"])):
        assert (blend.dtype, targets.dtype) == (np.uint8, np.float32)
        np.testing.assert_allclose(blend.ravel(), targets @ levels, atol=0.501)
        np.testing.assert_allclose(targets.sum(0), 1, atol=1e-6)
        shares.append(targets.diagonal().min())
    assert stats.kstest(shares, stats.beta(2, 2).cdf).pvalue > 1e-3


def test_where_mindspore_departs_from_its_manual_the_manual_holds():
    image = noise(9, 9, 3)
    padded = vision.NormalizePad([1, 2, 3], [2, 2, 2])(image)
    np.testing.assert_array_equal(padded, np.dstack([(image - [1, 2, 3]) / 2, np.zeros((9, 9))]))
    for warp in (vision.RandomRotation, vision.RandomAffine):
        for form in (image, Image.fromarray(image)):
            assert np.array(warp((45, 45), fill_value=(1, 2, 3))(form))[0, 0].tolist() == [1, 2, 3]
    shifted = vision.RandomAffine(0, (0, 0, 1 / 3, 1 / 3))(Image.fromarray(image))
    np.testing.assert_array_equal(np.array(shifted)[3:], image[:6])


def test_a_fraction_of_cutoff_counts_as_in_pillow():
    image = np.random.default_rng(0).normal(128, 20, (40, 50)).astype(np.uint8)
    expected = np.array(ImageOps.autocontrast(Image.fromarray(image), 0.5), int)
    np.testing.assert_allclose(vision.AutoContrast(0.5)(image), expected, atol=1)


def test_served_programs_drop_the_fraction_of_cutoff(as_mindspore):
    image = noise(40, 50) // 2
    with pytest.warns(UserWarning, match="drops the fraction of 'cutoff'"):
        np.testing.assert_array_equal(vision.AutoContrast(0.9)(image), vision.AutoContrast()(image))


def test_duplicate_and_concatenate_change_the_columns():
    vectors = GeneratorDataset([np.array([1]), np.array([2, 3])], ["x"], shuffle=False)
    twice = vectors.map(transforms.Duplicate(), "x", ["x", "y"])
    joined = twice.map(transforms.Concatenate(append=np.array([0])), ["x", "y"], "z")
    assert [z.tolist() for (z,) in rows_of(joined)] == [[1, 1, 0], [2, 3, 2, 3, 0]]


def test_a_repr_shows_the_settings_and_no_address():
    assert repr(transforms.RandomApply([vision.Pad(1), noise], 0.25)) == (
        "RandomApply([Pad((1, 1, 1, 1), (0, 0, 0), Border.CONSTANT), noise], 0.25)"
    )
    assert repr(vision.Normalize([1], [2], False)) == "Normalize([1.0], [2.0], is_hwc=False)"


IMAGE = noise(6, 6, 3)


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda: vision.RandomCrop(7)(IMAGE), ValueError, "pass pad_if_needed=True"),
        (lambda: vision.Crop((1, 1), 6)(IMAGE), ValueError, "at least 7 × 7"),
        (lambda: vision.Resize(2)(IMAGE.ravel()), ValueError, "apply Decode first"),
        (lambda: vision.Decode()(IMAGE), ValueError, "decoded already"),
        (lambda: vision.Invert()(IMAGE / 2), TypeError, "expected uint8, but got float64"),
        (lambda: vision.RandomColor()(IMAGE[..., 0]), ValueError, "where C is 3"),
        (lambda: vision.ToPIL()(IMAGE / 2), ValueError, "only 0 to 1"),
        (lambda: vision.CutOut(4)(IMAGE.T), ValueError, "pass is_hwc=False"),
        (lambda: vision.RandomErasing()(IMAGE), ValueError, "after ToTensor"),
        (lambda: vision.MixUpBatch()(IMAGE[None], [1]), ValueError, "Apply OneHot"),
        (lambda: vision.Resize(2)(IMAGE, IMAGE), ValueError, "Resize takes one column"),
        (lambda: vision.RandomResizedCrop(2, (1, 0.5)), ValueError, "order (least, most)"),
        (lambda: vision.RandomColorAdjust(hue=0.6), ValueError, "'hue' must be at least -0.5"),
        (lambda: vision.Pad((1, 2, 3)), ValueError, "an int, or 2 or 4 ints"),
        (lambda: vision.Pad(1, 256), ValueError, "at most 255"),
        (lambda: vision.Pad(1, 0, "edge"), TypeError, "a member of vision.Border"),
        (lambda: vision.RandomRotation(1, vision.Inter.PILCUBIC), ValueError, "'resample'"),
        (lambda: vision.RandomSelectSubpolicy([[]]), ValueError, "none of them empty"),
        (lambda: transforms.Slice(6)(IMAGE), ValueError, "axis 0 to have the indices [6]"),
        (lambda: transforms.Slice(1.5), TypeError, "'slices' must be"),
        (lambda: transforms.PadEnd([2])(IMAGE), ValueError, "as in 'pad_shape'"),
        (lambda: transforms.Fill(1)(["a"]), TypeError, "a str, like the column's values"),
        (lambda: transforms.Concatenate()([1], [1.5]), TypeError, "int64, float64"),
    ],
)
def test_bad_input_is_explained(call, kind, message):
    with pytest.raises(kind, match=re.escape(message)):
        call()


@pytest.mark.parametrize(
    "steps",
    [
        [vision.ToTensor()],
        [vision.ToPIL(), vision.ToTensor()],
        [vision.ToPIL(), vision.Grayscale(), vision.ToTensor()],
        [Image.fromarray, vision.ToTensor()],
        [Image.fromarray, vision.ToPIL(), vision.ToTensor()],
        [Image.fromarray, vision.Grayscale(), vision.ToTensor()],
        [Image.fromarray, vision.RandomGrayscale(1), vision.ToTensor()],
        [lambda x: np.dstack([x] * 3), vision.ToPIL(), vision.ToTensor()],
        [lambda x: x / 65535, vision.ToPIL(), vision.ToTensor()],
    ],
)
def test_16_bits_give_the_same_picture_on_every_path(steps):
    deep = np.random.default_rng(0).integers(0, 1 << 16, (5, 6), np.uint16)
    np.testing.assert_allclose(transforms.Compose(steps)(deep)[0], deep / 65535, atol=1 / 255)


def test_served_programs_keep_deep_images_as_mindspore_does(as_mindspore):
    deep = np.uint16([[510, 25500]])
    assert vision.ToTensor()(vision.ToPIL()(deep)).tolist() == [[[2, 100]]]


def pictures(*shape):
    return NumpySlicesDataset({"image": np.zeros((4, *shape), np.uint8), "label": range(4)})


def channels_last(image, *others):
    return image.transpose(1, 2, 0), *others


FLIP = vision.HorizontalFlip()


@pytest.mark.parametrize(
    "make",
    [
        lambda: pictures(4, 4, 3).map([vision.HWC2CHW(), FLIP]),
        lambda: pictures(4, 4, 3).map([vision.HWC2CHW(), vision.ToTensor()]),
        lambda: pictures(4, 4, 3).map([vision.ToTensor(), vision.NormalizePad([0], [1])]),
        lambda: pictures(4, 4, 3).map(vision.ToTensor()).rename("image", "x").batch(2).map(FLIP),
        lambda: pictures(3, 8, 8).map(FLIP),
        lambda: pictures(1, 8, 8).map(vision.HWC2CHW()),
        lambda: pictures(8, 8, 3).map([lambda x: x.transpose(2, 0, 1), vision.Resize(4)]),
        lambda: pictures(8, 8).batch(4).map(FLIP),
        lambda: transforms.Compose([vision.ToTensor(), FLIP])(noise(8, 8)),
    ],
)
def test_a_transform_on_the_wrong_axes_is_refused(make):
    with pytest.raises(ValueError, match=r"takes images as \(H, W, C\)"):
        list(make())


def test_a_function_may_move_the_channels_back():
    moved = pictures(4, 5, 3).map(vision.HWC2CHW())
    for dataset in (
        moved.map([channels_last, FLIP]),
        moved.map(channels_last, ["image", "label"]).map(FLIP),
        moved.batch(1, per_batch_map=lambda x, y, _: ([channels_last(*x)[0]], y)).map(FLIP),
    ):
        assert dataset.output_shapes()[0][-3:] == [4, 5, 3]


def test_served_programs_are_warned_of_the_wrong_axes(as_mindspore):
    with pytest.warns(UserWarning, match="comes after ToTensor"):
        dataset = pictures(8, 8, 3).map(vision.ToTensor()).map(FLIP)
    assert dataset.output_shapes()[0] == [3, 8, 8]
