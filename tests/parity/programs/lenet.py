"""A small LeNet in graph mode: MNIST's files, `Model`, callbacks, and a checkpoint read back."""

import gzip
from pathlib import Path

import mindspore as ms
from mindspore import nn
from mindspore.dataset import MnistDataset, transforms, vision
from mindspore.train import Callback, CheckpointConfig, Model, ModelCheckpoint

from tests.parity.whole_programs import weights_of, with_known_weights

SAMPLE = Path(__file__).parents[3] / "labkit" / "dataset" / "fashion_sample"


class LeNet(nn.Cell):
    def __init__(self):
        super().__init__()
        self.conv1 = nn.Conv2d(1, 4, 5, pad_mode="valid")
        self.conv2 = nn.Conv2d(4, 6, 5, pad_mode="valid")
        self.fc1 = nn.Dense(6 * 5 * 5, 16, activation="relu")
        self.fc2 = nn.Dense(16, 10)
        self.relu = nn.ReLU()
        self.pool = nn.MaxPool2d(2, 2)
        self.flatten = nn.Flatten()

    def construct(self, x):
        x = self.pool(self.relu(self.conv1(x)))
        x = self.pool(self.relu(self.conv2(x)))
        return self.fc2(self.fc1(self.flatten(x)))


class Losses(Callback):
    def __init__(self):
        super().__init__()
        self.seen = []

    def on_train_step_end(self, run_context):
        self.seen.append(run_context.original_args().net_outputs.asnumpy().copy())


def read(folder):
    steps = [
        vision.Pad(2),
        vision.Rescale(1 / 255, 0),
        vision.Normalize([0.286], [0.353]),
        vision.HWC2CHW(),
    ]
    data = MnistDataset(str(folder), "test", shuffle=False).map(steps, "image")
    return data.map(transforms.TypeCast(ms.int32), "label")


def main(folder):
    ms.set_context(mode=ms.GRAPH_MODE)
    for packed in SAMPLE.glob("t10k-*.gz"):
        (folder / packed.stem).write_bytes(gzip.decompress(packed.read_bytes()))
    train = read(folder).take(70).batch(16, drop_remainder=True)
    test = read(folder).skip(70).take(40).batch(20)
    net, losses = with_known_weights(LeNet()), Losses()
    loss = nn.SoftmaxCrossEntropyWithLogits(sparse=True, reduction="mean")
    config = CheckpointConfig(save_checkpoint_steps=4, keep_checkpoint_max=2)
    saver = ModelCheckpoint("lenet", str(folder / "saved"), config)
    model = Model(net, loss, nn.Momentum(net.trainable_params(), 0.02, 0.9))
    model.train(3, train, [losses, saver], dataset_sink_mode=False)

    restored, saved = LeNet(), ms.load_checkpoint(saver.latest_ckpt_file_name)
    ms.load_param_into_net(restored, saved)
    scores = Model(restored, loss, metrics={"acc", "top_5_accuracy", "loss"}).eval(test)
    return {
        "losses": losses.seen,
        "files": sorted(path.name for path in (folder / "saved").glob("*.ckpt")),
        "saved names": sorted(saved),
        **{f"score {name}": float(scores[name]) for name in sorted(scores)},
        **weights_of(restored),
    }
