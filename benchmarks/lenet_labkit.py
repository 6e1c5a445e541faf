"""LeNet-5 as labkit's tutorial writes it."""

import labkit as lk
from labkit import nn
from labkit.dataset import Dataset, NumpySlicesDataset, transforms, vision


class LeNet5(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(1, 6, 5, pad_mode="valid")
        self.conv2 = nn.Conv2d(6, 16, 5, pad_mode="valid")
        self.fc1 = nn.Dense(16 * 5 * 5, 120)
        self.fc2 = nn.Dense(120, 84)
        self.fc3 = nn.Dense(84, 10)
        self.relu = nn.ReLU()
        self.pool = nn.MaxPool2d(kernel_size=2, stride=2)
        self.flatten = nn.Flatten()

    def construct(self, x):
        x = self.pool(self.relu(self.conv1(x)))
        x = self.pool(self.relu(self.conv2(x)))
        x = self.relu(self.fc1(self.flatten(x)))
        return self.fc3(self.relu(self.fc2(x)))


def model_and_data(images, labels) -> tuple[lk.Model, Dataset]:
    steps = [
        vision.Resize((32, 32)),
        vision.Rescale(1 / 255, 0),
        vision.Normalize([0.286], [0.353]),
        vision.HWC2CHW(),
    ]
    data = NumpySlicesDataset((images, labels), ["image", "label"])
    data = data.map(steps, "image").map(transforms.TypeCast(lk.int32), "label").batch(32)
    net = LeNet5()
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    return lk.Model(net, loss, nn.Momentum(net.trainable_params(), 0.01, 0.9)), data


def train(images, labels, epochs: int, after_step) -> None:
    class Report(lk.Callback):
        def step_end(self, run_context) -> None:
            after_step(run_context.original_args().net_outputs)

    model, data = model_and_data(images, labels)
    model.train(epochs, data, callbacks=[Report()], progress=False)
