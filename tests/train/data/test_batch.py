import numpy as np
import pytest

import labkit as lk
from labkit import nn
from labkit.train.data.arguments import Receiver
from labkit.train.data.epochs import Epochs
from labkit.train.data.feeds import as_feed

X = np.arange(10, dtype=np.float32)[:, None]


class Masked(nn.Cell):
    def construct(self, x, other=None, mask=None):
        return x * mask


def epochs_of(data, count=1, batch_size=None):
    receiver = Receiver(nn.WithLossCell(Masked(), nn.MSELoss()))
    return Epochs(as_feed("Model", "data", data, receiver, batch_size, True), True, count)


@pytest.mark.parametrize("count", [1, 3])
def test_ids_are_the_rows_places_in_every_epoch(count):
    epochs, orders = epochs_of((X, 2 * X), count, 3), []
    for _ in range(2):
        parts = [part for batch in epochs.rest_of_epoch() for part in batch.parts or [batch]]
        for part in parts:
            assert part.args[0].flatten().tolist() == part.ids.tolist()
            assert part.label.flatten().tolist() == (2 * part.ids).tolist()
        orders.append(np.concatenate([part.ids for part in parts]).tolist())
    assert orders[0] != orders[1] and sorted(orders[1]) == list(range(10))


def test_keywords_and_the_label_stand_apart():
    (batch,) = epochs_of([{"y": 3 * X, "mask": 2 * X, "x": X}]).rest_of_epoch()
    assert [each.sum().item() for each in (*batch.args, batch.label)] == [45, 135]
    assert {name: each.sum().item() for name, each in batch.kwargs.items()} == {"mask": 90}
    assert (batch.ids, batch.rows) == (None, 10)


@pytest.mark.parametrize("count", [1, 2])
def test_the_guard_names_the_row_in_the_users_data(count):
    x, net = X.copy(), nn.Dense(1, 1)
    x[7] = np.nan
    optimizer = nn.SGD(net.trainable_params(), 1e-3)
    model = lk.Model(net, nn.MSELoss(), optimizer, accumulate_grad_batches=count)
    with pytest.raises(FloatingPointError, match="which is row 7 of 'train_dataset', holds NaN"):
        model.train(1, (x, X), batch_size=3)
