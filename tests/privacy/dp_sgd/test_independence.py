"""No row may change another's gradient: by padding, by a `collate_fn`, or by its place."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn as tn
from torch.nn.utils.rnn import pack_padded_sequence, pad_sequence
from torch.utils.data import DataLoader, TensorDataset, default_collate

from labkit import Model, nn
from labkit.dataset import GeneratorDataset
from labkit.privacy import DifferentialPrivacy
from tests.privacy.dp_sgd.updates import ROWS, Net, check_update, cross_entropy, flat, leaves


@pytest.fixture(autouse=True)
def no_accountant(monkeypatch):
    monkeypatch.setattr(DifferentialPrivacy, "epsilon", 0.0)


def private(net, loss=F.cross_entropy):
    return Model(net, loss, torch.optim.SGD(leaves(net), 0.1), privacy=DifferentialPrivacy(noise=1))


def check_refused(net, data, message, loss=F.cross_entropy, **options):
    model = private(net, loss)
    before = flat(leaves(net))
    with pytest.raises(ValueError, match=message):
        model.train(1, data, **options)
    assert torch.equal(flat(leaves(net)), before) and not model.privacy.steps


def texts(lengths):
    return [(torch.randint(1, 9, (n,)), torch.tensor(at % 3)) for at, n in enumerate(lengths)]


def padded(rows):
    x, y = zip(*rows, strict=True)
    return pad_sequence(x, batch_first=True), torch.stack(y)


def longest_first(rows):
    return padded(sorted(rows, key=lambda row: -len(row[0])))


def of_tokens(run, padding=0, **parts):
    return Net(run, e=tn.Embedding(9, 4, padding), head=tn.Linear(4, 3), **parts)


def packed(m, x):
    return m.head(m.r(pack_padded_sequence(m.e(x), (x != 0).sum(1).cpu(), True))[1][0])


def sorted_and_back(m, x):
    order = (x != 0).sum(1).argsort(descending=True, stable=True)
    return packed(m, x[order])[order.argsort()]


def attending(m, x):
    hidden = m.a(m.e(x), src_key_padding_mask=x == 0)
    return m.head(hidden[torch.arange(len(x)), (x != 0).sum(1) - 1])


UNMASKED = {
    "mean": lambda: of_tokens(lambda m, x: m.head(m.e(x).mean(1))),
    "last step": lambda: of_tokens(
        lambda m, x: m.head(m.r(m.e(x))[0][:, -1]), r=tn.GRU(4, 4, batch_first=True)
    ),
    "a padding vector that learns": lambda: of_tokens(lambda m, x: m.head(m.e(x).sum(1)), None),
    "a kernel longer than a row": lambda: of_tokens(
        lambda m, x: m.head(m.c(m.e(x).mT).amax(2)), c=tn.Conv1d(4, 4, 3)
    ),
}


@pytest.mark.parametrize("name", UNMASKED)
@pytest.mark.parametrize("lengths", [[2, 5, 9, 4] * 10, [2] + [6] * 4 + [9] + [6] * 194])
@pytest.mark.parametrize("source", [DataLoader, GeneratorDataset])
def test_padding_that_the_network_sees_is_refused(name, lengths, source):
    net, rows = UNMASKED[name](), texts(lengths[::-1])
    for each in net.parameters():
        each.detach().mul_(0.01)  # All losses are then about equal.
    if source is DataLoader:
        data = DataLoader(rows, len(rows), collate_fn=padded)
    else:
        arrays = [(x.numpy(), y.numpy()) for x, y in rows]
        data = GeneratorDataset(arrays, ["x", "y"]).padded_batch(len(rows), pad_info={})
    check_refused(net, data, "changes with its padding.*one fixed length")


def test_padding_to_a_fixed_length_needs_no_mask():
    arrays = [(x.numpy(), y.numpy()) for x, y in texts([2, 5, 9, 4] * 3)]
    data = GeneratorDataset(arrays, ["x", "y"]).padded_batch(ROWS, pad_info={"x": ([9], 0)})
    (model := private(UNMASKED["mean"]())).train(1, data)
    assert model.privacy.steps == 1


@pytest.mark.parametrize(
    ("build", "collate"),
    [
        (lambda: of_tokens(lambda m, x: m.e(x).sum(1), 0), padded),
        (lambda: of_tokens(packed, r=tn.GRU(4, 4)), longest_first),
        (lambda: of_tokens(sorted_and_back, r=tn.GRU(4, 4)), padded),
        (
            lambda: of_tokens(
                attending, None, a=tn.TransformerEncoderLayer(4, 2, 8, 0.0, batch_first=True)
            ),
            padded,
        ),
    ],
)
def test_rows_that_a_loader_pads_count_as_they_would_alone(build, collate):
    data = DataLoader(texts(2 + n % 5 for n in range(ROWS)), ROWS, collate_fn=collate)
    check_update(build(), F.cross_entropy, data, cross_entropy)


def test_a_network_may_sort_rows_that_the_trial_found_in_order():
    x, y = torch.randint(1, 9, (100, 6)), torch.arange(100) % 3
    x[1, 2:] = 0
    check_update(of_tokens(sorted_and_back, r=tn.GRU(4, 4)), F.cross_entropy, (x, y), cross_entropy)


def mixup(x, y):
    share = np.random.beta(1, 1)
    return share * x + (1 - share) * x.roll(1, 0), y


def cutmix(x, y):
    return torch.cat([x[:, :2], x.roll(1, 0)[:, 2:]], 1), y


def loader(change):
    rows = TensorDataset(torch.randn(40, 4), torch.arange(40) % 3)
    return DataLoader(rows, 20, collate_fn=lambda some: change(*default_collate(some)))


@pytest.mark.parametrize(
    "change", [mixup, cutmix, lambda x, y: (x / x.abs().max(), y), lambda x, y: (x, y.roll(1))]
)
def test_a_collate_fn_that_blends_rows_is_refused(change):
    check_refused(tn.Linear(4, 3), loader(change), "collate_fn gives a row other values")


def test_every_batch_is_checked_before_its_step():
    model = private(tn.Linear(4, 3))
    data = loader(lambda x, y: mixup(x, y) if model.privacy.steps == 3 else (x, y))
    with pytest.raises(ValueError, match="collate_fn"):
        model.train(5, data)
    assert model.privacy.steps == 3


def test_a_gate_that_starts_closed_hides_nothing():
    net = Net(
        lambda m, x: m.head(x + m.gate * x.mean(0)),
        gate=tn.Parameter(torch.zeros(1)),
        head=tn.Linear(4, 3),
    )
    check_refused(net, (torch.randn(40, 4), torch.arange(40) % 3), "do not affect each other")


@pytest.mark.parametrize("kind", [tn.Embedding, tn.EmbeddingBag])
def test_an_embedding_that_rescales_what_it_looks_up_is_refused(kind):
    net = tn.Sequential(kind(9, 3, max_norm=100.0), tn.Flatten())
    check_refused(net, (torch.randint(9, (40, 1)), torch.arange(40) % 3), "max_norm")


def test_ids_as_inputs_do_not_excuse_a_loss_that_couples_rows():
    net = tn.Sequential(tn.Embedding(9, 1), tn.Flatten())
    data = torch.randint(9, (40, 2)), torch.randn(40, 2).exp()
    check_refused(net, data, "does not couple the rows", nn.RMSELoss())


def test_a_loaders_workers_are_not_dropped_in_silence():
    data = DataLoader(TensorDataset(torch.randn(40, 4), torch.arange(40) % 3), 20, num_workers=1)
    with pytest.warns(UserWarning, match="none of the loader's workers"):
        private(tn.Linear(4, 3)).train(1, data)
