"""Torch: as its tutorials write it, and tuned by hand."""

import os

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset

from benchmarks.training.tasks import MEAN, STD, WORDS, Task, resnet_blocks

DEVICE = torch.device(os.environ.get("LABKIT_DEVICE", "cpu"))


def conv_bn(inputs, outputs, kernel, stride):
    conv = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


class Block(nn.Module):
    def __init__(self, convolutions, stride) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            *[each for conv in convolutions for each in conv_bn(*conv)][:-1]
        )
        inputs, outputs = convolutions[0][0], convolutions[-1][1]
        is_same = stride == 1 and inputs == outputs
        self.shortcut = nn.Sequential(*[] if is_same else conv_bn(inputs, outputs, 1, stride)[:-1])

    def forward(self, x):
        return self.branch(x).add_(self.shortcut(x)).relu_()


class Reader(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, task.width)
        self.lstm = nn.LSTM(
            task.width, task.width, task.depth, batch_first=True, bidirectional=True
        )
        self.head = nn.Linear(2 * task.width, 10)

    def forward(self, ids):
        _, (states, _) = self.lstm(self.words(ids))
        return self.head(torch.cat([states[-2], states[-1]], 1))


class Bert(nn.Module):
    def __init__(self, task: Task) -> None:
        super().__init__()
        width = task.width
        self.words, self.places, self.segments = (nn.Embedding(n, width) for n in (WORDS, 512, 2))
        self.entry = nn.Sequential(nn.LayerNorm(width), nn.Dropout(0.1))
        self.layers = nn.ModuleList()
        for _ in range(task.depth):
            layer = nn.TransformerEncoderLayer(
                width, width // 64, 4 * width, 0.1, "gelu", batch_first=True
            )
            layer.dropout = nn.Identity()  # BERT has none within its feed-forward block.
            self.layers.append(layer)
        self.head = nn.Sequential(
            nn.Linear(width, width), nn.Tanh(), nn.Dropout(0.1), nn.Linear(width, 10)
        )

    def forward(self, ids):
        x = self.words(ids) + self.places.weight[: ids.shape[1]] + self.segments(ids * 0)
        x, is_padding = self.entry(x), ids == 0
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=is_padding)
        return self.head(x[:, 0])


def network(task: Task) -> nn.Module:
    if task.kind == "mlp":
        return nn.Sequential(
            nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 10)
        )
    if task.kind == "lenet":
        return nn.Sequential(
            *(nn.Conv2d(1, 6, 5, bias=False), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Conv2d(6, 16, 5, bias=False), nn.ReLU(), nn.MaxPool2d(2)),
            *(nn.Flatten(), nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU()),
            nn.Linear(84, 10),
        )
    if task.kind == "resnet":
        is_small = task.size == 32
        stem = conv_bn(3, 64, 3, 1) if is_small else [*conv_bn(3, 64, 7, 2), nn.MaxPool2d(3, 2, 1)]
        blocks = [Block(*each) for each in resnet_blocks(task.depth)]
        head = nn.Linear(512 if task.depth == 18 else 2048, 10)
        return nn.Sequential(*stem, *blocks, nn.AdaptiveAvgPool2d(1), nn.Flatten(), head)
    return Reader(task) if task.kind == "lstm" else Bert(task)


def optimizer_for(task: Task, net: nn.Module, **options) -> torch.optim.Optimizer:
    if task.uses_adam:
        return torch.optim.Adam(net.parameters(), 1e-4, **options)
    return torch.optim.SGD(net.parameters(), 0.01, 0.9, **options)


def prepared(task: Task, inputs: torch.Tensor) -> torch.Tensor:
    """LeNet's batch of (N, H, W, 1) bytes is resized and normalised."""
    if task.kind != "lenet":
        return inputs
    resized = F.interpolate(inputs.permute(0, 3, 1, 2).float(), (32, 32), mode="bilinear")
    return resized.mul_(1 / (255 * STD)).sub_(MEAN / STD)


class Rows(Dataset):
    def __init__(self, task: Task, images, labels) -> None:
        self.task, self.inputs = task, torch.from_numpy(images)
        self.labels = torch.from_numpy(labels).long()

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int):
        return prepared(self.task, self.inputs[index : index + 1])[0], self.labels[index]


def train_plain(task: Task, images, labels, epochs: int, after_step) -> None:
    loader = DataLoader(Rows(task, images, labels), task.batch, shuffle=True)
    net = network(task).to(DEVICE)
    _run(task, net, optimizer_for(task, net), lambda: loader, epochs, after_step)


def train_tuned(task: Task, images, labels, epochs: int, after_step, compiles=False) -> None:
    """Data resident, transforms batched, channels last, a fused optimizer."""
    inputs, labels = torch.from_numpy(images).to(DEVICE), torch.from_numpy(labels).long().to(DEVICE)
    torch.backends.cudnn.benchmark = True

    def batches():
        for rows in torch.randperm(len(labels), device=DEVICE).split(task.batch):
            x = prepared(task, inputs[rows])
            yield x.to(memory_format=torch.channels_last) if x.dim() == 4 else x, labels[rows]

    net = network(task).to(DEVICE, memory_format=torch.channels_last)
    optimizer = optimizer_for(task, net, fused=True)
    _run(task, net, optimizer, batches, epochs, after_step, compiles)


def train_compiled(*arguments, **named) -> None:
    """Hand-tuned, with the network and its loss compiled to CUDA graphs."""
    train_tuned(*arguments, **named, compiles=True)


def train_tuned_retaining(*arguments, **named) -> None:
    """With labkit's way to keep freed memory too, so that the other differences stand alone."""
    from labkit.runtime.allocator import all_freed_memory_kept

    with all_freed_memory_kept():
        train_tuned(*arguments, **named)


def _run(task: Task, net, optimizer, batches, epochs: int, after_step, compiles=False) -> None:
    def loss_of(x, y):
        return F.cross_entropy(net(x), y)

    if compiles:
        loss_of = torch.compile(loss_of, mode="reduce-overhead")
    scaler = torch.amp.GradScaler(DEVICE.type) if task.is_mixed else None
    for _ in range(epochs):
        for x, y in batches():
            optimizer.zero_grad()
            if scaler is None:
                loss = loss_of(x.to(DEVICE), y.to(DEVICE))
                loss.backward()
                optimizer.step()
            else:
                with torch.autocast(DEVICE.type, torch.float16):
                    loss = loss_of(x.to(DEVICE), y.to(DEVICE))
                scaler.scale(loss).backward()
                scaler.step(optimizer)
                scaler.update()
            after_step(loss.detach())
