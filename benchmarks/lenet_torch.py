"""The same LeNet-5 in torch: as its tutorials write it, and tuned by hand."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset


def lenet() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 6, 5, bias=False),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Conv2d(6, 16, 5, bias=False),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Linear(16 * 5 * 5, 120),
        nn.ReLU(),
        nn.Linear(120, 84),
        nn.ReLU(),
        nn.Linear(84, 10),
    )


def prepare(images: torch.Tensor) -> torch.Tensor:
    """Resize and normalise a batch of (N, H, W, 1) bytes."""
    resized = F.interpolate(images.permute(0, 3, 1, 2).float(), (32, 32), mode="bilinear")
    return resized.mul_(1 / (255 * 0.353)).sub_(0.286 / 0.353)


class Rows(Dataset):
    def __init__(self, images: torch.Tensor, labels: torch.Tensor) -> None:
        self.images, self.labels = images, labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int):
        return prepare(self.images[index : index + 1])[0], self.labels[index]


def train_plain(images, labels, epochs: int, after_step) -> None:
    rows = Rows(torch.from_numpy(images), torch.from_numpy(labels).long())
    loader = DataLoader(rows, batch_size=32, shuffle=True)
    net = lenet()
    _run(net, torch.optim.SGD(net.parameters(), 0.01, 0.9), lambda: loader, epochs, after_step)


def train_tuned(images, labels, epochs: int, after_step) -> None:
    """Data resident, transforms batched, channels last, fused SGD."""
    images, labels = torch.from_numpy(images), torch.from_numpy(labels).long()

    def batches():
        for rows in torch.randperm(len(labels)).split(32):
            yield prepare(images[rows]).to(memory_format=torch.channels_last), labels[rows]

    net = lenet().to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(net.parameters(), 0.01, 0.9, fused=True)
    _run(net, optimizer, batches, epochs, after_step)


def train_tuned_retaining(images, labels, epochs: int, after_step) -> None:
    """With labkit's way to keep freed memory too, so that the other differences stand alone."""
    torch.empty(31 << 20, dtype=torch.uint8)
    train_tuned(images, labels, epochs, after_step)


def _run(net, optimizer, batches, epochs: int, after_step) -> None:
    for _ in range(epochs):
        for x, y in batches():
            optimizer.zero_grad()
            loss = F.cross_entropy(net(x), y)
            loss.backward()
            optimizer.step()
            after_step(loss.detach())
