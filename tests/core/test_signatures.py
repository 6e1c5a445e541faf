import inspect

import pytest

import labkit as lk
from labkit import nn, ops


@pytest.mark.parametrize(
    ("called", "shown"),
    [
        (ops.gather_nd, "(input_x: Tensor, indices: Tensor) -> Tensor"),
        (ops.select, "(condition: Tensor, input: Any, other: Any) -> Tensor"),
        (ops.Gather, "(batch_dims: int = 0) -> None"),
        (ops.GatherNd(), "(input_x: Tensor, indices: Tensor)"),
        (ops.Add(), "(input, other)"),
        (nn.Dense(1, 1), "(x: Tensor) -> Tensor"),
        (lk.Tensor([1.0]).reshape, "(*sizes: Any, shape: Any = None) -> Tensor"),
    ],
)
def test_help_shows_what_a_user_passes(called, shown):
    assert str(inspect.signature(called)) == shown


def test_a_cell_of_the_users_shows_its_own_arguments():
    class Net(nn.Cell):
        def __init__(self, width=2):
            super().__init__()

        def construct(self, image, mask: [int] = ()):
            return image

    assert list(inspect.signature(Net).parameters) == ["width"]
    assert list(inspect.signature(Net()).parameters) == ["image", "mask"]


def test_completion_offers_what_is_imported_lazily():
    assert {"watch", "launch", "widgets", "privacy"} <= set(dir(lk))
    assert all(hasattr(lk, name) for name in dir(lk))
