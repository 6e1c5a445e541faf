import numpy as np
import pytest

import labkit as lk
from labkit import Tensor, amp, models, nn


@pytest.mark.filterwarnings("ignore:No GPU")
@pytest.mark.parametrize(
    "loss_options",
    [{"is_grad": False}, {"reduction": "mean"}, {}],
    ids=["0.x", "mean", "unreduced"],
)
@pytest.mark.parametrize(
    ("depth", "width", "side"),
    [(18, 0.125, 32), pytest.param(50, 1, 224, marks=pytest.mark.slow, id="ResNet-50")],
)
def test_o2_finds_its_scale_in_time_to_learn_within_18_steps(depth, width, side, loss_options):
    lk.set_context(mode=lk.GRAPH_MODE, device_target="GPU", enable_mem_reuse=False)
    net = models.ResNet(10, depth=depth, width=width)
    loss_fn = nn.SoftmaxCrossEntropyWithLogits(sparse=True, **loss_options)
    optimizer = nn.Momentum(net.trainable_params(), 0.1, 0.9)
    step = amp.build_train_network(net, optimizer, loss_fn, level="O2").set_train()
    batch = Tensor(np.full((16, 3, side, side), 0.01, np.float32)), Tensor(np.ones(16, np.int32))
    results = [[each.asnumpy() for each in step(*batch)] for _ in range(18)]
    print([(loss.max().item(), bool(overflow), scale.item()) for loss, overflow, scale in results])
    loss, overflow, scale = results[-1]
    assert results[0][1]
    assert (loss.max() < 1, overflow, scale > 1) == (True, False, True)
