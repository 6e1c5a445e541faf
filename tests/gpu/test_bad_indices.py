"""No bad index reaches a GPU's kernel, which would assert and leave the GPU unusable."""

from contextlib import nullcontext

import numpy as np
import pytest

import labkit as lk
import labkit.numpy as lnp
from labkit import Model, Tensor, nn, ops
from labkit.kernels.bounds import in_a_hurry

pytestmark = pytest.mark.gpu


def table():
    return ops.ones((3, 3))


def assigned(x, index):
    x[index] = 1
    return x


def sampled(labels, drawn=None):
    values = drawn is not None and (drawn, ops.ones((2, 1)), ops.ones(2))
    loss = nn.SampledSoftmaxLoss(2, 3, sampled_values=values or None)
    return loss(table(), ops.ones(3), labels[:, None], ops.ones((2, 3)))


READS = {
    "Embedding": lambda i: nn.Embedding(3, 2)(i),
    "gather": lambda i: ops.gather(table(), i, 1),
    "gather_nd": lambda i: ops.gather_nd(table(), i[None]),
    "gather_elements": lambda i: ops.gather_elements(table(), 1, i[None]),
    "take_along_axis": lambda i: lnp.take_along_axis(table(), i[None], 1),
    "rows": lambda i: table()[i],
    "columns": lambda i: table()[..., i],
    "pairs": lambda i: table()[Tensor([0, 1]), i],
    "sampled softmax's labels": sampled,
    "sampled softmax's draws": lambda i: sampled(Tensor([0, 1]), i),
    "CrossEntropyLoss": lambda i: nn.CrossEntropyLoss()(table()[:2], i),
    "MultiMarginLoss": lambda i: nn.MultiMarginLoss()(table()[:2], i),
    "MultilabelMarginLoss": lambda i: nn.MultilabelMarginLoss()(ops.ones(2), i),
    "multilabel_margin_loss": lambda i: ops.multilabel_margin_loss(ops.ones(2), i),
    "MaxUnpool1d": lambda i: nn.MaxUnpool1d(2)(ops.ones((1, 2)), i[None]),
    "CTCLoss": lambda i: nn.CTCLoss(2)(ops.log_softmax(table(), 1), i, (3,), (2,)),
}
OTHERS = {
    "integers": lambda i: table().int()[:, i],
    "gather_elements of integers": lambda i: ops.gather_elements(table().int(), 1, i[None]),
    "assignment": lambda i: assigned(table(), (slice(None), i)),
    "an int beside an array": lambda i: table()[int(i[1]), Tensor([0, 1])],
    "scatter": lambda i: table().scatter(1, i[None], ops.ones((1, 2))),
    "tensor_scatter_elements": lambda i: ops.tensor_scatter_elements(
        table(), i[None], ops.ones((1, 2))
    ),
    "tensor_scatter_add": lambda i: ops.tensor_scatter_add(table(), i[None], ops.ones(1)),
    "index_fill": lambda i: table().index_fill(0, i, 2.0),
    "index_add": lambda i: table().index_add(0, i, table()[:2]),
    "index_put": lambda i: table().index_put((i,), ops.ones(1)),
    "masked_scatter": lambda i: ops.ones(9).masked_scatter(ops.arange(9) < i[1], ops.ones(2)),
    "RowTensor": lambda i: lk.RowTensor(i, table()[:2], (3, 3)).to_dense(),
    "NoRepeatNGram": lambda i: ops.NoRepeatNGram()(i[None, None], ops.ones((1, 1, 3))),
    "Bincount": lambda i: ops.Bincount()(1 - i, 3, ops.ones(2)),
    "bernoulli": lambda i: ops.bernoulli(ops.ones(2), i.float()),
    "multinomial": lambda i: ops.multinomial(2.0 - i.float(), 1),
}


@pytest.mark.parametrize("name", READS)
def test_a_read_of_floats_raises_or_in_a_hurry_gives_nan(name):
    with pytest.raises((IndexError, ValueError)):
        READS[name](Tensor([0, 7]))
    with in_a_hurry():
        assert READS[name](Tensor([0, 7])).isnan().any()
        assert READS[name](Tensor([0, 1])).isfinite().all()


@pytest.mark.parametrize("name", OTHERS)
def test_anything_else_raises(name):
    with in_a_hurry(), pytest.raises((IndexError, ValueError)):
        OTHERS[name](Tensor([0, 7]))
    assert OTHERS[name](Tensor([0, 1])).float().isfinite().all()


@pytest.mark.parametrize("name", ["gather", "gather_elements", "pairs"])
def test_the_gradient_is_nan_too(name):
    read = {
        "gather": lambda x, i: ops.gather(x, i, 0),
        "gather_elements": lambda x, i: ops.gather_elements(x, 0, i[None]),
        "pairs": lambda x, i: x[i, i],
    }[name]
    assert lk.grad(lambda x: read(x, Tensor([0, 7])).sum())(table()).isnan().any()


class Signs(nn.Cell):
    def construct(self, x):
        return (x > 0).astype(lk.float32)


def reader(after=nn.Identity, **options):
    net = nn.SequentialCell(nn.Embedding(5, 4), after(), nn.Flatten(), nn.Dense(8, 3))
    return Model(
        net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), {"accuracy"}, **options
    )


def batches(bad_id=0, bad_label=0):
    ids, labels = np.ones((6, 2, 2), int), np.ones((6, 2), int)
    ids[4, 1, 0], labels[4, 1] = bad_id, bad_label
    return list(zip(ids, labels, strict=True))


CALLS = {
    "train": lambda data: reader().train(1, data),
    "train with a loss scale": lambda data: reader(amp_level="O2").train(1, data),
    "train without the guard": lambda data: reader().train(1, data, stop_on_nan=False),
    "train, where a comparison erases NaN": lambda data: reader(Signs).train(1, data),
    "check": lambda data: reader().check(data),
    "find_lr": lambda data: lk.analysis.find_lr(reader(), data),
    "eval": lambda data: reader().eval(data),
}


@pytest.mark.parametrize("call", CALLS)
def test_a_model_raises_what_it_does_on_the_cpu(call):
    with pytest.raises(ValueError, match="expected ids from 0 to 4, but got ids from 1 to 5"):
        CALLS[call](batches(bad_id=5))
    with pytest.raises(ValueError, match="row 1 of the batch has the label 3"):
        CALLS[call](batches(bad_label=3))


def test_a_prediction_raises():
    with pytest.raises(ValueError, match="expected ids from 0 to 4"):
        reader().predict(np.array([[0, 5]]))


@pytest.mark.parametrize("capture", ["off", "on"])
@pytest.mark.parametrize("after", [nn.Identity, Signs])
def test_a_bad_id_does_not_reach_the_weights_without_the_guard(after, capture):
    lk.set_context(capture=capture)
    data, weights = batches(bad_id=5), []
    for own, outcome in ((data[:4], nullcontext()), (data, pytest.raises(ValueError, match="ids"))):
        lk.set_seed(0)
        model = reader(after)
        with outcome:
            model.train(1, own, stop_on_nan=False)
        weights.append(model.predict_network[-1].weight.asnumpy())
    np.testing.assert_allclose(*weights, atol=1e-6)


def test_a_step_of_ones_own_stops_at_a_bad_id():
    class OwnStep(nn.Cell):
        def __init__(self):
            super().__init__()
            self.table = nn.Embedding(5, 4)

        def construct(self, ids, labels):
            return self.table(ids).sum()

    with pytest.raises(IndexError, match="step 5, where an id"):
        Model(OwnStep()).train(1, batches(bad_id=5))


def test_a_callback_gets_the_error_at_once():
    class Reading(lk.Callback):
        def on_train_step_end(self, run_context):
            ops.gather(table(), Tensor([7]), 0)

    with pytest.raises(IndexError, match="the index 7"):
        reader().train(1, batches(), Reading())


def test_a_negative_poisson_rate_is_refused():
    with pytest.raises(ValueError, match="negative"):
        ops.random_poisson(Tensor([2]), Tensor([-1.0]))
