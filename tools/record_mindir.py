"""Have real MindSpore export a network, and record its outputs, for tests/data/mindir.

Run it from the project's root, in each environment that tools/record_mindspore.py describes.
"""

from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn, ops


class Net(nn.Cell):
    """The layers of the reference convolutional networks, and some more."""

    def __init__(self):
        super().__init__()
        self.stem = nn.SequentialCell(
            nn.Conv2d(3, 4, 3, 2, has_bias=True), nn.BatchNorm2d(4), nn.MaxPool2d(3, 2, "same")
        )
        self.depthwise = nn.Conv2d(4, 4, 3, pad_mode="pad", padding=1, group=4)
        kinds = nn.ReLU, nn.ReLU6, nn.HSwish, nn.HSigmoid, nn.LeakyReLU, nn.Tanh, nn.Sigmoid
        self.activations = nn.SequentialCell([kind() for kind in kinds])
        self.pool = nn.SequentialCell(nn.Pad(((0, 0), (0, 0), (1, 0), (0, 1))), nn.AvgPool2d(2, 1))
        self.enlarge = ops.ResizeNearestNeighbor((8, 8))
        self.head = nn.SequentialCell(nn.Flatten(), nn.Dense(8, 3), nn.Softmax())

    def construct(self, x):
        x = self.stem(x)
        y = self.activations(self.depthwise(x))
        x = self.pool(ops.concat((x + y, 2 * y - x / 3), 1))
        features = self.enlarge(x[:, 1:5]).transpose(0, 2, 3, 1).reshape(-1, 16)
        return self.head(x.mean((2, 3), True)), features


def main():
    ms.set_context(mode=ms.GRAPH_MODE)
    rng, net = np.random.default_rng(0), Net()
    for parameter in net.get_parameters():
        low = 0.5 if "variance" in parameter.name else -1
        parameter.set_data(ms.Tensor(rng.uniform(low, 1, parameter.shape), ms.float32))
    x = rng.normal(size=(2, 3, 16, 16)).astype(np.float32)
    stem = Path("tests/data/mindir", f"mindspore-{ms.__version__}")
    np.savez(f"{stem}.npz", x, *(each.asnumpy() for each in net(ms.Tensor(x))))
    ms.export(net, ms.Tensor(x), file_name=f"{stem}.mindir", file_format="MINDIR")


if __name__ == "__main__":
    main()
