"""DataFrames and lists as sources."""

import numpy as np
import pandas as pd
import pytest

from labkit.dataset import NumpySlicesDataset, transforms


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([1.5, None], "float32", np.float32([1.5, np.nan])),
        ([1.5, None], "Float32", np.float32([1.5, np.nan])),
        ([2**60 + 1, 2], "Int64", np.int64([2**60 + 1, 2])),
        ([1, None], "Int64", np.float64([1, np.nan])),
        ([True, False], "boolean", np.array([True, False])),
        ([True, None], "boolean", np.float64([1, np.nan])),
        ([1, 2], object, np.int64([1, 2])),
        ([1.5, None], object, np.float64([1.5, np.nan])),
        (["007", "nan"], "string", np.array(["007", "nan"])),
        (["007", "=1"], object, np.array(["007", "=1"])),
        (["b", "a"], "category", np.array(["b", "a"])),
        ([7, 3], "category", np.int64([7, 3])),
        ([[1, 2], [3, 4]], object, np.int64([[1, 2], [3, 4]])),
    ],
)
def test_each_column_keeps_its_own_values(values, dtype, expected):
    frame = pd.DataFrame({"x": pd.Series(values, [5, 3], dtype), "y": np.int8([1, 2])})
    dataset = NumpySlicesDataset(frame, shuffle=False).batch(2)
    x, y = next(dataset.create_tuple_iterator(output_numpy=True))
    np.testing.assert_array_equal(x, expected, strict=True)
    np.testing.assert_array_equal(y, np.int8([1, 2]), strict=True)


@pytest.mark.parametrize(
    ("data", "error", "words"),
    [
        (pd.DataFrame({"x": ["a", None]}, [4, 9]), ValueError, "'x' has 1 missing .* index 9"),
        (pd.DataFrame({"x": pd.Categorical(["a", None])}), ValueError, "fillna"),
        (pd.DataFrame({"x": [1, "n/a"]}), TypeError, "mixes text and numbers: row 1 is 'n/a'"),
        ({"x": ["a", np.nan]}, TypeError, "mixes text and numbers"),
        ({"x": [1, None]}, TypeError, "'x', row 1"),
        (pd.DataFrame({"x": pd.to_datetime(["2024-01-02"])}), TypeError, "'x' holds dates"),
        (pd.DataFrame([[1, 2]], columns=["x", "x"]), ValueError, "repeat a name"),
    ],
)
def test_what_would_be_misread_is_refused(data, error, words):
    with pytest.raises(error, match=words):
        NumpySlicesDataset(data)


def test_a_row_of_mixed_types_is_explained():
    row = pd.DataFrame({"a": [1.5], "b": [True]}).iloc[0]
    with pytest.raises(TypeError, match=r"iloc\[\[n\]\]"):
        transforms.TypeCast("float32")(row)
