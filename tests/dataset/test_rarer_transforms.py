"""What MindSpore's recordings cannot show: where labkit differs, and what it refuses."""

import numpy as np
import pytest

from labkit import dataset as ds
from labkit import mindrecord
from labkit.dataset import vision


def mapped(step, *columns, repeats):
    names = ["image", "boxes"][: len(columns)]
    data = tuple(each[None].repeat(repeats, 0) for each in columns)
    ds.config.set_seed(0)
    rows = ds.NumpySlicesDataset(data, names).map(step, names)
    return list(rows.create_tuple_iterator(num_epochs=1, output_numpy=True))


def test_a_box_stays_on_its_object_when_a_crop_needs_padding():
    image = np.zeros((4, 5, 1), np.uint8)
    image[1:3, 2:3] = 1
    step = vision.RandomCropWithBBox((7, 6), (1, 0, 0, 1), pad_if_needed=True)
    for cropped, boxes in mapped(step, image, np.float32([[2, 1, 1, 2]]), repeats=20):
        left, top, width, height = boxes[0].astype(int)
        assert cropped[top : top + height, left : left + width].sum() == width * height == 2


def test_a_box_outside_its_image_is_refused():
    with pytest.raises(ValueError, match="out of the bounds"):
        vision.ResizeWithBBox(4)(np.zeros((4, 4, 3), np.uint8), np.float32([[2, 0, 3, 1]]))


@pytest.mark.parametrize(
    ("step", "pixels"),
    [(vision.RandAugment(1, 30), round(40 * 150 / 331)), (vision.TrivialAugmentWide(2), 32)],
)
def test_searched_augmentations_translate_by_pixels(step, pixels):
    image = np.random.default_rng(0).integers(1, 256, (3, 40, 3), np.uint8)
    shifted = np.pad(image, ((0, 0), (pixels, 0), (0, 0)))[:, :40]
    assert any(np.array_equal(found, shifted) for (found,) in mapped(step, image, repeats=300))


def test_random_rows_follow_the_seed_and_can_be_shared_out():
    def rows(**options):
        ds.config.set_seed(3)
        found = ds.RandomDataset(8, shuffle=False, **options)
        return [row[0].tolist() for row in found.create_tuple_iterator(output_numpy=True)]

    assert rows(num_samples=3) == rows()[:3]
    assert rows(num_shards=2, shard_id=1) == rows()[1::2]


def test_saving_keeps_an_existing_file_and_refuses_what_it_cannot_store(tmp_path):
    rows = ds.NumpySlicesDataset(np.arange(5), ["x"])
    rows.save(tmp_path / "part", 2)
    assert ds.MindDataset(tmp_path / "part0").get_dataset_size() == 5
    with pytest.raises(FileExistsError):
        rows.save(tmp_path / "part", 2)
    with pytest.raises(TypeError, match="no type for 'x'"):
        ds.NumpySlicesDataset(np.ones(2, np.uint64), ["x"]).save(tmp_path / "wide")


def test_a_writer_reports_success(tmp_path):
    writer = mindrecord.FileWriter(tmp_path / "rows")
    writer.add_schema({"x": {"type": "int32"}})
    statuses = writer.add_index(["x"]), writer.write_raw_data([{"x": 1}]), writer.commit()
    assert set(statuses) == {mindrecord.SUCCESS} != {mindrecord.FAILED}


def test_a_random_order_is_even_and_blind_to_the_batch_size():
    def appending(digit):
        return lambda x: 10 * x + digit

    def orders(batch_size):
        ds.config.set_seed(0)
        step = ds.transforms.RandomOrder([appending(digit) for digit in (1, 2, 3)])
        rows = ds.NumpySlicesDataset(np.zeros(600, int)).map(step).batch(batch_size)
        return np.concatenate([x.asnumpy() for (x,) in rows])

    found, counts = np.unique(orders(7), return_counts=True)
    assert found.tolist() == [123, 132, 213, 231, 312, 321]
    assert counts.min() > 70  # 100 ± 9 are expected.
    np.testing.assert_array_equal(orders(7), orders(50))


def test_a_byte_order_mark_is_no_part_of_the_first_token(tmp_path):
    (tmp_path / "vocab.txt").write_text("<pad>\na\n", "utf-8-sig")
    assert ds.text.Vocab.from_file(tmp_path / "vocab.txt").vocab() == {"<pad>": 0, "a": 1}


def test_ids_cannot_be_of_a_type_that_numpy_lacks():
    with pytest.raises(TypeError, match="lack BFloat16"):
        ds.text.Lookup(ds.text.Vocab.from_list(["a"]), data_type="bfloat16")


def test_gamma_does_not_cut_wider_integers_to_bytes():
    with pytest.raises(TypeError, match="expected uint8 or float"):
        vision.AdjustGamma(1)(np.full((1, 1, 3), 1000, np.uint16))
