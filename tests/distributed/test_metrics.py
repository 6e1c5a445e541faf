import numpy as np
import pytest

import labkit as lk
from labkit import nn
from labkit.communication import get_group_size, get_rank
from labkit.dataset import GeneratorDataset, NumpySlicesDataset
from tests.distributed.common import (
    assert_as_one_process,
    assert_refused,
    model_of,
    network,
    on_rank,
    own_batches,
    shard,
    table,
    together,
)


class Scores(nn.Metric):
    """It can be merged by no rule, and shows a row that is lost or comes twice."""

    def clear(self):
        self.seen = []

    def update(self, scores, labels):
        self.seen += scores.asnumpy()[:, 0].tolist()

    def eval(self):
        return np.sort(self.seen)


def judged():
    return model_of(network(), metrics={"acc": nn.Accuracy(), "scores": Scores()})


def place():
    return {"num_shards": get_group_size(), "shard_id": get_rank()}


DATA = {
    "padded shards": lambda: shard(table(17)),
    "shuffled shards": lambda: shard(table(17), shuffle=True),
    "fewer rows than ranks": lambda: shard(table(1)),
    "a stream": lambda: GeneratorDataset(
        lambda: zip(*table(17), strict=True), ["x", "y"], **place()
    ).batch(4),
    "a filter": lambda: (
        NumpySlicesDataset(table(31), ["x", "y"], **place()).filter(lambda y: y > 0, "y").batch(2)
    ),
    "a concat": lambda: shard(table(5)) + shard(table(7, 1)),
    "cut by hand": lambda: own_batches(table(19)),
    "whole arrays": lambda: table(17),
    "whole, in any order": lambda: (
        lk.set_seed(get_rank()) or NumpySlicesDataset(table(17), shuffle=True).batch(4)
    ),
}


@pytest.mark.parametrize("name", DATA)
def test_each_row_counts_once(pair, name):
    assert_as_one_process(pair, lambda: together() or judged().eval(DATA[name]()))


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_the_loss_is_that_of_the_joined_batches(pair, reduction):
    def program():
        together()
        return model_of(network(), None, reduction, metrics={"loss"}).eval(shard(table(19)))

    assert_as_one_process(pair, program)


def test_the_paddle_api(pair):
    def program():
        together()
        model = lk.hapi.Model(net := network())
        model.prepare(nn.SGD(net.trainable_params()), nn.CrossEntropyLoss(), lk.hapi.Accuracy())
        model.fit(shard(), shard(table(1)), verbose=0)
        return model.evaluate(shard(table(21, 1)), verbose=0)

    assert_as_one_process(pair, program)


def test_one_rank_may_evaluate_by_itself(pair):
    def program():
        together()
        model, found = judged(), {}
        alone = on_rank(0, on_train_epoch_end=lambda _: found.update(model.eval(table(9))))
        model.train(2, shard(), callbacks=alone)
        if get_rank() == 0:
            found["later"] = model.eval(table(7))["scores"]
        return found | {"all": model.eval(shard(table(5)))["scores"]}

    (first, second), expected = pair(program), program()
    for name, value in expected.items():
        np.testing.assert_allclose(first[name], value, atol=1e-5)
    np.testing.assert_allclose(second["all"], expected["all"], atol=1e-5)


def test_metrics_of_a_part_say_so(pair):
    assert_refused(pair, lambda: together() or get_rank() or judged().eval(shard()), "rank 0 alone")

    def split_after_sharding():
        together()
        rows = NumpySlicesDataset(table(9), shuffle=False, **place())
        judged().eval(rows.split([3, 2], randomize=False)[1].batch(2))

    def padded_by_hand():
        together()
        filler = lk.dataset.PaddedDataset([{"x": table()[0][0], "y": table()[1][0]}])
        rows = NumpySlicesDataset(table(9), ["x", "y"], shuffle=False) + filler
        rows.use_sampler(lk.dataset.DistributedSampler(2, get_rank(), shuffle=False))
        judged().eval(rows.batch(2))

    assert_refused(pair, split_after_sharding, "count twice")
    assert_refused(pair, padded_by_hand, "padded samples count in the metrics")


def test_plain_batch_norm_is_evaluated_as_it_is_saved(pair, tmp_path):
    def program():
        together()
        model = model_of(network(nn.BatchNorm1d(8)), metrics={"scores": Scores()})
        model.train(1, shard(), callbacks=[lk.ModelCheckpoint("net", tmp_path)])
        return model.eval(shard())["scores"]

    found, net = pair(program), network(nn.BatchNorm1d(8))
    lk.load_checkpoint(tmp_path / "net-1_6.ckpt", net)
    expected = np.sort(net(lk.Tensor(table()[0])).asnumpy()[:, 0])
    np.testing.assert_allclose(found, [expected] * 2, atol=1e-5)
