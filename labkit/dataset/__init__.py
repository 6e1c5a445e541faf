"""Datasets: sources, transforms, and the planner that runs them a batch at a time."""

from labkit.dataset import transforms, vision
from labkit.dataset.dataset import Dataset
from labkit.dataset.loaders import GeneratorDataset, NumpySlicesDataset
from labkit.dataset.mnist import MnistDataset, fashion_mnist

__all__ = [
    "Dataset",
    "GeneratorDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "fashion_mnist",
    "transforms",
    "vision",
]
