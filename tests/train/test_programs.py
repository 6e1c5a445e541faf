"""Whole programs, written in the ways that MindSpore's users write them."""

import numpy as np
import pytest

import labkit as lk
from labkit import Model, Parameter, ParameterTuple, Tensor, amp, nn, ops
from labkit.common.initializer import TruncatedNormal, initializer
from labkit.dataset import NumpySlicesDataset

both_modes = pytest.mark.parametrize("mode", [lk.GRAPH_MODE, lk.PYNATIVE_MODE])


def trainable(net):
    return filter(lambda parameter: parameter.requires_grad, net.get_parameters())


class Classifier(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(1, 2, 3, weight_init=TruncatedNormal(0.5), pad_mode="valid")
        self.pool, self.reshape = nn.MaxPool2d(2, 2), ops.Reshape()
        self.fc = nn.Dense(8, 3)

    def construct(self, x):
        return self.fc(self.reshape(self.pool(self.conv(x)), (x.shape[0], -1)))


def images():
    return Tensor(np.random.default_rng(0).normal(size=(4, 1, 6, 6)), lk.float32)


def labels():
    return Tensor([0, 1, 2, 1], lk.int32)


def sparse_loss():
    return nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")


@both_modes
def test_a_gradient_cell_fires_every_kind_of_hook_and_feeds_an_optimizer(mode):
    fired = []

    class Doubled(nn.Cell):
        def construct(self, x):
            return x * 2

        def bprop(self, x, out, dout):
            fired.append("bprop")
            return (dout * 2,)

    class Gradients(nn.Cell):
        def __init__(self, network):
            super().__init__(auto_prefix=False)
            self.network, self.weights = network, ParameterTuple(trainable(network))

        def construct(self, *inputs):
            return ops.GradOperation(get_by_list=True)(self.network, self.weights)(*inputs)

    lk.set_context(mode=mode)
    body, tap = Classifier(), ops.HookBackward(lambda gradients: fired.append("operator"))
    body.conv.register_backward_hook(lambda *_: fired.append("cell"))
    body.register_forward_hook(lambda cell, inputs, output: tap(output))
    net, ones = nn.SequentialCell(body, Doubled()), Tensor(np.ones((4, 3), np.float32))
    optimizer = nn.Momentum(trainable(net), 0.1, 0.9)
    logits, bias = net(images()).asnumpy(), body.fc.bias.asnumpy().copy()
    gradients = Gradients(nn.WithLossCell(net, nn.SoftmaxCrossEntropyWithLogits())).set_train()
    assert optimizer(gradients(images(), ones)) == (True,) * 3
    assert fired == ["bprop", "operator", "cell"]
    softmax = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    np.testing.assert_allclose(body.fc.bias, bias - 0.1 * 2 * (softmax - 1).sum(0), rtol=1e-5)


@both_modes
def test_a_cell_that_rescales_some_gradients_with_lars(mode):
    class Step(nn.Cell):
        def __init__(self, network, optimizer):
            super().__init__(auto_prefix=False)
            self.network, self.optimizer = network, optimizer
            self.weights = ParameterTuple(optimizer.parameters)
            self.sens = Parameter(Tensor([1024.0]), name="sens", requires_grad=False)
            self.lars = ops.Lars(epsilon=1.0, hyperpara=0.5)

        def construct(self, *inputs):
            loss = self.network(*inputs)
            take = ops.GradOperation(get_by_list=True, sens_param=True)
            gradients = take(self.network, self.weights)(*inputs, self.sens)
            rescaled = self.lars(self.weights[:-1], gradients[:-1], 0.0)
            return ops.depend(loss, self.optimizer(rescaled + gradients[-1:]))

    lk.set_context(mode=mode)
    net = nn.Dense(1, 1, 3.0, 1.0)
    optimizer = nn.Momentum(net.trainable_params(), (0.5 for _ in range(2)), 0.9, 0.0, 1024)
    assert Step(net, optimizer).set_train()(Tensor([[2.0]])).item() == 7
    assert net.bias.item() == 0.5
    assert net.weight.item() == pytest.approx(3 - 0.5 * (0.5 * 3 / 2049 * 2048) / 1024)


class WarmThenDecay(nn.LearningRateSchedule):
    def __init__(self):
        super().__init__()
        self.warm, self.decay = nn.WarmUpLR(0.05, 2), nn.PolynomialDecayLR(0.05, 0.001, 20, 1.0)

    def construct(self, global_step):
        is_warming = ops.cast(global_step < 2, lk.float32)
        return is_warming * self.warm(global_step) + (1 - is_warming) * self.decay(global_step)


def groups(weights, rate):
    return [{"params": weights[:1], "lr": rate, "weight_decay": 0.1}, {"params": weights[1:]}]


@pytest.mark.parametrize(
    "build",
    [
        lambda w: nn.Momentum(w, Tensor([0.05] * 10), initializer(Tensor([0.9]), [1])),
        lambda w: nn.Adam(groups(w, nn.polynomial_decay_lr(0.01, 0.001, 10, 1, 3, 1.0)), 0.05),
        lambda w: nn.AdamWeightDecay(groups(w, 0.02), nn.PolynomialDecayLR(0.01, 0.001, 3, 1.0)),
        lambda w: nn.Lamb(groups(w, WarmThenDecay()), 0.1),
        lambda w: nn.LARS(nn.Momentum(w, 1.0, 0.9), hyperpara=0.02, decay_filter=lambda p: True),
    ],
)
def test_each_way_to_set_up_an_optimizer_learns(build):
    net = Classifier()
    step = nn.TrainOneStepCell(nn.WithLossCell(net, sparse_loss()), build(net.trainable_params()))
    losses = [step(images(), labels()).item() for _ in range(10)]
    assert losses[-1] < losses[0] * 0.7


def test_groups_can_be_read_back_in_the_order_asked_for():
    weights = Classifier().trainable_params()
    own = {"params": weights[:1], "lr": 0.8, "weight_decay": 0.3}
    optimizer = nn.SGD([{"params": weights[1:]}, own, {"order_params": weights}], 0.1)
    assert [p.name for p in optimizer.parameters] == ["conv.weight", "fc.weight", "fc.bias"]
    assert (optimizer.weight_decay, optimizer.decay_flags) == ((0.3, 0, 0), (True, False, False))
    rates = [rate.data.asnumpy() for rate in optimizer.learning_rate]
    assert rates == np.float32([0.8, 0.1, 0.1]).tolist()


def test_a_bidirectional_lstm_classifier_with_the_earliest_loss_signature():
    class Sentiment(nn.Cell):
        def __init__(self):
            super().__init__()
            self.embedding = nn.Embedding(50, 8, False, Tensor(np.ones((50, 8), np.float32)))
            self.embedding.embedding_table.requires_grad = False
            self.encoder = nn.LSTM(8, 16, 2, has_bias=True, bidirectional=True, dropout=0.0)
            self.state = (Tensor(np.zeros((4, 6, 16), np.float32)),) * 2
            self.decoder = nn.Dense(64, 2)

        def construct(self, words):
            steps, _ = self.encoder(ops.Transpose()(self.embedding(words), (1, 0, 2)), self.state)
            return self.decoder(ops.Concat(1)((steps[0], steps[-1])))

    net = Sentiment()
    loss_fn = nn.SoftmaxCrossEntropyWithLogits(is_grad=False, sparse=True)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, loss_fn), nn.Momentum(trainable(net), 0.1, 0.9))
    batch = Tensor(np.ones((6, 20), np.int32)), Tensor(np.ones(6, np.int32))
    assert [step.set_train()(*batch) for _ in range(15)][-1] < 0.01


@pytest.mark.filterwarnings("ignore:No GPU")
@pytest.mark.usefixtures("as_mindspore")
def test_a_sunk_step_of_ones_own_reports_its_scale_once_an_epoch():
    """A window of 3 makes a cycle of four steps, so every eighth one is the same overflow."""

    class Reports(lk.Callback):
        def step_end(self, run_context):
            run = run_context.original_args()
            seen.append((run.cur_step_num, *(each.item() for each in run.net_outputs[1:])))

    lk.set_context(mode=lk.GRAPH_MODE, device_target="Ascend", reserve_class_name_in_scope=False)
    net, seen = nn.Dense(1, 1, has_bias=False).to_float(lk.float16), []
    update = amp.DynamicLossScaleManager(2**15, 2, 3).get_update_cell()
    step = nn.TrainOneStepWithLossScaleCell(net, nn.Lamb([net.weight], WarmThenDecay()), update)
    data = NumpySlicesDataset(np.ones((5, 1, 1), np.float32))
    Model(step).train(3, data, Reports(), dataset_sink_mode=True, sink_size=8)
    assert seen == [(8, True, 2**15), (16, True, 2**15), (24, True, 2**15)]


def test_a_wrapper_that_scales_by_sens_equals_an_unscaled_step():
    class Wrapper(nn.Cell):
        def __init__(self, network, optimizer, sens):
            super().__init__(auto_prefix=False)
            self.network, self.optimizer, self.sens = network.set_grad(), optimizer, sens
            self.grad = ops.GradOperation(get_by_list=True, sens_param=True)

        @lk.ms_function
        def construct(self, *inputs):
            loss = self.network(*inputs)
            sens = ops.Fill()(ops.DType()(loss), ops.Shape()(loss), self.sens)
            self.optimizer(self.grad(self.network, self.optimizer.parameters)(*inputs, sens))
            return loss

    def losses(kind, scale):
        lk.set_seed(0)
        net = nn.WithLossCell(Classifier(), sparse_loss())
        model = Model(kind(net, nn.Adam(trainable(net), 0.01, loss_scale=scale), scale))
        model.train(5, [(images(), labels())])
        return model.history.loss.tolist()

    assert losses(Wrapper, 1024.0) == losses(nn.TrainOneStepCell, 1.0)


def test_ones_own_eval_network_runs_at_the_models_level():
    class Smoothed(nn.LossBase):
        def construct(self, logits, label):
            dense = ops.OneHot()(label, 3, Tensor(0.9), Tensor(0.05))
            kinds.append(logits.dtype)
            return self.get_loss(ops.SoftmaxCrossEntropyWithLogits()(logits, dense)[0])

    net, loss, kinds = Classifier(), Smoothed(), []
    net.fc.register_forward_hook(lambda cell, inputs, output: kinds.append(output.dtype))
    model = Model(
        net,
        loss,
        nn.Momentum(net.get_parameters(), 0.1, 0.9),
        {"Loss": nn.Loss(), "Top1": nn.Top1CategoricalAccuracy()},
        nn.WithEvalCell(net, loss, True),
        [0, 1, 2],
        amp_level="O3",
        keep_batchnorm_fp32=False,
    )
    model.train(30, [(images(), labels())])
    kinds.clear()
    assert model.eval([(images(), labels())])["Top1"] == 1
    assert kinds == [lk.float16, lk.float32]


def test_a_model_may_build_its_evaluation_itself():
    class Inverted(Model):
        def _build_eval_network(self, metrics, eval_network, eval_indexes):
            self._metric_fns = nn.get_metrics(metrics)
            if self._metric_fns and self._parallel_mode == "stand_alone":
                flipped = nn.SequentialCell(self._network, nn.Dense(1, 1, -1.0, has_bias=False))
                self._eval_network = nn.WithEvalCell(
                    flipped, self._loss_fn, self._amp_level == "O2"
                )
                self._eval_indexes = [0, 1, 2]

    data = (np.ones((2, 1), np.float32),) * 2
    assert Inverted(nn.ReLU(), nn.MSELoss(), metrics={"mae"}).eval(data) == {"mae": 2}
    with pytest.raises(ValueError, match="needs metrics"):
        Inverted(nn.ReLU(), nn.MSELoss(), metrics={}).eval(data)


def test_data_that_is_its_own_iterator_is_reset_after_each_pass():
    class Batches:
        taken = resets = 0

        def __iter__(self):
            return self

        def __next__(self):
            if self.taken == 3:
                raise StopIteration
            self.taken += 1
            return lk.Tensor([[1.0]]), lk.Tensor([[float(self.taken)]])

        def reset(self):
            self.taken, self.resets = 0, self.resets + 1

        def get_dataset_size(self):
            return 3

    net, data = nn.Dense(1, 1, "zeros", has_bias=False), Batches()
    model = lk.Model(net, nn.MSELoss(), nn.SGD(net.trainable_params(), 0.0), {"mae"})
    model.train(2, data)
    assert (model.history["loss"].tolist(), data.resets) == ([1, 4, 9] * 2, 2)
    assert model.eval(data) == model.eval(data) == {"mae": 2}
