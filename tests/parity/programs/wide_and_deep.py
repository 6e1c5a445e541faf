"""A recommender of primitives in graph mode: FTRL and Adam in one step, with scaled gradients."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops
from mindspore.train import LambdaCallback, Model

from tests.parity.whole_programs import weights_of, with_known_weights

FEATURES, FIELDS, WIDTH, SCALE = 15, 3, 4, 128.0


class WideAndDeep(nn.Cell):
    def __init__(self):
        super().__init__()
        self.wide = ms.Parameter(ops.zeros((FEATURES, 1), ms.float32), name="wide")
        self.table = ms.Parameter(ops.zeros((FEATURES, WIDTH), ms.float32), name="table")
        self.deep = nn.SequentialCell(nn.Dense(FIELDS * WIDTH, 8), nn.Tanh(), nn.Dense(8, 1))
        self.gather, self.reshape = ops.Gather(), ops.Reshape()
        self.sum, self.mean = ops.ReduceSum(), ops.ReduceMean()
        self.entropy = ops.SigmoidCrossEntropyWithLogits()

    def construct(self, ids, values, clicks):
        values = ops.ExpandDims()(values, 2)
        wide = self.sum(self.gather(self.wide, ids, 0) * values, 1)
        vectors = self.gather(self.table, ids, 0) * values
        logits = wide + self.deep(self.reshape(vectors, (-1, FIELDS * WIDTH)))
        return self.mean(self.entropy(logits, clicks)) + 0.01 * self.sum(ops.Square()(self.table))


class Step(nn.Cell):
    def __init__(self, net):
        super().__init__(auto_prefix=False)
        self.net = net
        deep = [each for each in net.trainable_params() if each.name != "wide"]
        self.ftrl = nn.FTRL([net.wide], learning_rate=0.1, l2=0.01, loss_scale=SCALE)
        self.adam = nn.Adam(deep, 0.01, loss_scale=SCALE)
        self.wide_weights, self.deep_weights = self.ftrl.parameters, self.adam.parameters
        self.gradients_of = ops.GradOperation(get_by_list=True, sens_param=True)

    def construct(self, ids, values, clicks):
        loss = self.net(ids, values, clicks)
        scale = ops.fill(loss.dtype, loss.shape, SCALE)
        wide = self.gradients_of(self.net, self.wide_weights)(ids, values, clicks, scale)
        deep = self.gradients_of(self.net, self.deep_weights)(ids, values, clicks, scale)
        return ops.depend(loss, (self.ftrl(wide), self.adam(deep)))


def main(folder):
    ms.set_context(mode=ms.GRAPH_MODE)
    random = np.random.RandomState(0)
    columns = {
        "ids": random.randint(0, FEATURES, (32, FIELDS)).astype(np.int32),
        "values": random.uniform(0.5, 1.5, (32, FIELDS)).astype(np.float32),
        "clicks": random.randint(0, 2, (32, 1)).astype(np.float32),
    }
    data = ms.dataset.NumpySlicesDataset(columns, shuffle=False).batch(8)
    step, losses = Step(with_known_weights(WideAndDeep())), []

    def note(run_context):
        losses.append(run_context.original_args().net_outputs.asnumpy().copy())

    Model(step).train(2, data, LambdaCallback(on_train_step_end=note), dataset_sink_mode=False)
    return {"losses": losses, **weights_of(step.net)}
