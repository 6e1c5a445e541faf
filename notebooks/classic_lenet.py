"""LeNet-5, as it would have been written for MindSpore 1.x. It knows nothing of labkit."""

import argparse

import mindspore.dataset as ds
import mindspore.dataset.transforms.c_transforms as C
import mindspore.dataset.vision.c_transforms as CV
from mindspore import context, nn
from mindspore.common import dtype as mstype
from mindspore.common import set_seed
from mindspore.common.initializer import Normal
from mindspore.ops import operations as P
from mindspore.train import Model


def read(folder, usage):
    data = ds.MnistDataset(folder, usage=usage, shuffle=usage == "train")
    steps = [CV.Resize((32, 32)), CV.Rescale(1 / 90, -0.8), CV.HWC2CHW()]
    data = data.map(operations=steps, input_columns="image")
    data = data.map(operations=C.TypeCast(mstype.int32), input_columns="label")
    return data.batch(32, drop_remainder=True)


class LeNet5(nn.Cell):
    def __init__(self, sigma):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, 5, pad_mode="valid", weight_init=Normal(sigma))
        self.conv2 = nn.Conv2d(6, 16, 5, pad_mode="valid", weight_init=Normal(sigma))
        self.fc1 = nn.Dense(400, 120, weight_init=Normal(sigma))
        self.fc2 = nn.Dense(120, 84, weight_init=Normal(sigma))
        self.fc3 = nn.Dense(84, 10, weight_init=Normal(sigma))
        self.relu = P.ReLU()
        self.pool = P.MaxPool(kernel_size=2, strides=2)
        self.flatten = P.Flatten()

    def construct(self, x):
        x = self.pool(self.relu(self.conv1(x)))
        x = self.flatten(self.pool(self.relu(self.conv2(x))))
        return self.fc3(self.relu(self.fc2(self.relu(self.fc1(x)))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--data_path", required=True)
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--sigma", type=float, default=0.01, help="of the first weights")
    args = parser.parse_args()

    context.set_context(mode=context.GRAPH_MODE, save_graphs=False)
    set_seed(1)
    net = LeNet5(args.sigma)
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    model = Model(net, loss, nn.Momentum(net.trainable_params(), 0.01, 0.9), metrics={"acc"})
    model.train(args.epochs, read(args.data_path, "train"), dataset_sink_mode=False)
    accuracy = model.eval(read(args.data_path, "test"))["acc"]
    print(f"Accuracy: {accuracy:.2f}")
