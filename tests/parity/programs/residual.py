"""Residual and depthwise blocks in a functional loop, with a schedule and groups of weights."""

import mindspore as ms
import numpy as np
from mindspore import nn, ops

from tests.parity.whole_programs import weights_of, with_known_weights


def conv_norm(inputs, outputs, size, stride=1, group=1):
    convolution = nn.Conv2d(inputs, outputs, size, stride, group=group)
    return nn.SequentialCell(convolution, nn.BatchNorm2d(outputs, momentum=0.8))


class Block(nn.Cell):
    def __init__(self, inputs, outputs, stride):
        super().__init__()
        self.widen = conv_norm(inputs, 12, 1)
        self.depthwise = conv_norm(12, 12, 3, stride, group=12)
        self.narrow = conv_norm(12, outputs, 1)
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()
        self.relu6, self.swish = nn.ReLU6(), nn.HSwish()

    def construct(self, x):
        y = self.swish(self.depthwise(self.relu6(self.widen(x))))
        return self.narrow(y) + self.shortcut(x)


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.stem = conv_norm(3, 6, 3, 2)
        self.blocks = nn.SequentialCell([Block(6, 6, 1), Block(6, 8, 2)])
        self.head = nn.Dense(8, 4)

    def construct(self, x):
        return self.head(self.blocks(ops.relu(self.stem(x))).mean((2, 3)))


def main(folder):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    random = np.random.RandomState(0)
    images = random.randn(24, 3, 12, 12).astype(np.float32)
    labels = random.randint(0, 4, 24).astype(np.int32)
    data = ms.dataset.NumpySlicesDataset((images, labels), ["image", "label"], shuffle=False)
    data = data.batch(8)

    net, loss_fn = with_known_weights(Net()), nn.CrossEntropyLoss(label_smoothing=0.1)
    weights = net.trainable_params()
    groups = [
        {"params": [each for each in weights if each.ndim > 1], "weight_decay": 0.01},
        {"params": [each for each in weights if each.ndim == 1]},
        {"order_params": weights},
    ]
    rates = nn.cosine_decay_lr(0.005, 0.05, total_step=6, step_per_epoch=1, decay_epoch=6)
    optimizer = nn.Momentum(groups, rates, 0.9)

    def forward(x, y):
        logits = net(x)
        return loss_fn(logits, y), logits

    differentiate = ms.value_and_grad(forward, None, optimizer.parameters, has_aux=True)
    losses, guesses = [], []
    net.set_train()
    for _ in range(2):
        for x, y in data.create_tuple_iterator(num_epochs=1):
            (loss, logits), gradients = differentiate(x, y)
            optimizer(gradients)
            losses.append(loss.asnumpy())
            guesses.append(logits.argmax(1).asnumpy())
    logits = net.set_train(False)(ms.Tensor(images)).asnumpy()
    return {"losses": losses, "guesses": guesses, "logits": logits, **weights_of(net)}
