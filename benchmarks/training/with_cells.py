"""One program for labkit and for MindSpore's graph mode, but for the reference networks."""

import importlib
import os

from benchmarks.training.tasks import MEAN, STD, WORDS, Task, resnet_blocks

ms = importlib.import_module(os.environ.get("BENCHMARK_PACKAGE", "labkit"))
dataset = importlib.import_module(f"{ms.__name__}.dataset")
nn, ops, IS_LABKIT = ms.nn, ms.ops, ms.__name__ == "labkit"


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


def conv_bn(inputs, outputs, kernel, stride):
    return [nn.Conv2d(inputs, outputs, kernel, stride, "pad", kernel // 2), nn.BatchNorm2d(outputs)]


class Block(nn.Cell):
    def __init__(self, convolutions, stride) -> None:
        super().__init__()
        first, second = convolutions
        self.branch = nn.SequentialCell([*conv_bn(*first), nn.ReLU(), *conv_bn(*second)])
        shortcut = [nn.Identity()] if stride == 1 else conv_bn(*first[:2], 1, stride)
        self.shortcut = nn.SequentialCell(shortcut)

    def construct(self, x):
        return ops.relu(self.branch(x) + self.shortcut(x))


class Reader(nn.Cell):
    def __init__(self, task: Task) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, task.width)
        self.lstm = nn.LSTM(
            task.width, task.width, task.depth, batch_first=True, bidirectional=True
        )
        self.head = nn.Dense(2 * task.width, 10)

    def construct(self, ids):
        _, (states, _) = self.lstm(self.words(ids))
        return self.head(ops.concat((states[-2], states[-1]), 1))


class Bert(nn.Cell):
    def __init__(self, task: Task) -> None:
        super().__init__()
        width = task.width
        self.words, self.places, self.segments = (nn.Embedding(n, width) for n in (WORDS, 512, 2))
        self.entry = nn.SequentialCell(nn.LayerNorm((width,)), nn.Dropout(p=0.1))
        self.layers = nn.CellList()
        for _ in range(task.depth):
            layer = nn.TransformerEncoderLayer(
                width, width // 64, 4 * width, 0.1, "gelu", batch_first=True
            )
            layer.dropout = nn.Identity()
            self.layers.append(layer)
        self.head = nn.SequentialCell(
            nn.Dense(width, width), nn.Tanh(), nn.Dropout(p=0.1), nn.Dense(width, 10)
        )

    def construct(self, ids):
        x = self.words(ids) + self.places.embedding_table[: ids.shape[1]] + self.segments(ids * 0)
        x = self.entry(x)
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=ids == 0)
        return self.head(x[:, 0])


def network(task: Task):
    if task.kind == "mlp":
        hidden = nn.Dense(784, 256, activation="relu"), nn.Dense(256, 128, activation="relu")
        return nn.SequentialCell(*hidden, nn.Dense(128, 10))
    if task.kind == "resnet" and IS_LABKIT:
        return ms.models.ResNet(10, depth=task.depth, small_images=task.size == 32)
    if task.kind == "resnet":
        blocks = [Block(*each) for each in resnet_blocks(task.depth)]
        head = nn.AvgPool2d(4), nn.Flatten(), nn.Dense(512, 10)
        return nn.SequentialCell(*conv_bn(3, 64, 3, 1), nn.ReLU(), *blocks, *head)
    if task.kind == "bert" and IS_LABKIT:
        sizes = {"hidden_size": task.width, "intermediate_size": 4 * task.width}
        counts = {"vocab_size": WORDS, "num_layers": task.depth, "num_heads": task.width // 64}
        return ms.models.BertClassifier(10, ms.models.BertConfig(**sizes, **counts))
    return LeNet5() if task.kind == "lenet" else {"lstm": Reader, "bert": Bert}[task.kind](task)


def model_and_data(task: Task, images, labels):
    data = dataset.NumpySlicesDataset((images, labels), ["image", "label"])
    if task.kind == "lenet":
        vision = importlib.import_module(f"{ms.__name__}.dataset.vision")
        scaling = vision.Rescale(1 / 255, 0), vision.Normalize([MEAN], [STD])
        data = data.map([vision.Resize((32, 32)), *scaling, vision.HWC2CHW()], "image")
    net, loss = network(task), nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    weights = net.trainable_params()
    optimizer = nn.Adam(weights, 1e-4) if task.uses_adam else nn.Momentum(weights, 0.01, 0.9)
    model = ms.Model(net, loss, optimizer, amp_level="O2" if task.is_mixed else "O0")
    return model, data.batch(task.batch)


def train(task: Task, images, labels, epochs: int, after_step) -> None:
    class Report(ms.train.Callback):
        def on_train_step_end(self, run_context) -> None:
            outputs = run_context.original_args().net_outputs
            loss = outputs[0] if isinstance(outputs, tuple) else outputs
            after_step(loss if IS_LABKIT else loss.asnumpy())  # Its steps are asynchronous.

    if not IS_LABKIT:
        ms.set_context(mode=ms.GRAPH_MODE)
    model, data = model_and_data(task, images, labels)
    model.train(epochs, data, [Report()], dataset_sink_mode=False)
