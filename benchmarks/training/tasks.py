"""What is trained, in words and arrays that every framework can read."""

import dataclasses
from pathlib import Path

import numpy as np

MEAN, STD = 0.286, 0.353  # Of Fashion-MNIST.
WORDS = 5000


@dataclasses.dataclass(frozen=True)
class Task:
    kind: str
    batch: int
    steps: int  # In an epoch.
    turn: int  # Steps that a contender takes at a time.
    size: int = 0  # An image's side, or a text's length.
    depth: int = 0
    width: int = 0
    is_mixed: bool = False  # In precision. These are for a GPU.

    @property
    def uses_adam(self) -> bool:
        """Otherwise SGD with momentum."""
        return self.kind not in ("lenet", "resnet")


TASKS = {
    "MLP": Task("mlp", 64, 300, 100),
    "LeNet-5": Task("lenet", 32, 600, 50),
    "ResNet-18": Task("resnet", 32, 3, 1, size=32, depth=18),
    "LSTM": Task("lstm", 32, 20, 4, size=64, depth=2, width=100),
    "BERT, small": Task("bert", 16, 10, 2, size=64, depth=4, width=256),
    "ResNet-50": Task("resnet", 128, 20, 10, size=224, depth=50, is_mixed=True),
    "BERT-base": Task("bert", 32, 40, 20, size=128, depth=12, width=768, is_mixed=True),
}


def task_on(device: str, name: str) -> Task:
    """A GPU needs longer epochs and turns, for a first epoch to warm it up and a turn to count."""
    task = TASKS[name]
    if device == "cpu" or task.is_mixed:
        return task
    steps = max(task.steps, 100)
    return dataclasses.replace(task, steps=steps, turn=steps // 2)


def save_data(task: Task, path: Path, is_made_up: bool = False) -> None:
    """Fashion-MNIST where it fits. The others' speed does not depend on the values."""
    rows, rng = task.batch * task.steps, np.random.default_rng(0)
    labels = rng.integers(0, 10, rows, np.int32)
    if task.kind == "mlp" and is_made_up:
        inputs = rng.random((rows, 784), np.float32)
    elif task.kind == "lenet" and is_made_up:
        inputs = rng.integers(0, 256, (rows, 28, 28, 1), np.uint8)
    elif task.kind in ("mlp", "lenet"):
        from labkit.dataset import fashion_mnist

        whole = fashion_mnist("train", full=True, shuffle=False).batch(rows)
        inputs, labels = next(whole.create_tuple_iterator(output_numpy=True))
        if task.kind == "mlp":
            inputs = inputs.reshape(rows, -1).astype(np.float32) / 255
    elif task.kind == "resnet":
        inputs = rng.standard_normal((rows, 3, task.size, task.size), np.float32)
    else:
        inputs = rng.integers(1, WORDS, (rows, task.size), np.int32)
    np.savez(path, images=inputs, labels=labels)


def resnet_blocks(depth: int):
    """Yield each block's convolutions, as (in, out, kernel, stride)."""
    channels = 64
    counts = (2, 2, 2, 2) if depth == 18 else (3, 4, 6, 3)
    for inner, count in zip((64, 128, 256, 512), counts, strict=True):
        for stride in [1 if inner == 64 else 2] + [1] * (count - 1):
            if depth == 18:
                block = [(channels, inner, 3, stride), (inner, inner, 3, 1)]
            else:
                block = [
                    (channels, inner, 1, 1),
                    (inner, inner, 3, stride),
                    (inner, 4 * inner, 1, 1),
                ]
            yield block, stride
            channels = block[-1][1]
