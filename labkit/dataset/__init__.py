"""Datasets: sources, transforms, and the planner that runs them a batch at a time."""

from labkit.dataset import transforms, vision
from labkit.dataset.dataset import Dataset
from labkit.dataset.loaders import GeneratorDataset, NumpySlicesDataset
from labkit.dataset.mnist import FashionMnistDataset, MnistDataset, fashion_mnist
from labkit.dataset.samplers import (
    DistributedSampler,
    PKSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    SubsetRandomSampler,
    SubsetSampler,
    WeightedRandomSampler,
)
from labkit.dataset.shuffle_mode import Shuffle

__all__ = [
    "Dataset",
    "DistributedSampler",
    "FashionMnistDataset",
    "GeneratorDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "PKSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Shuffle",
    "SubsetRandomSampler",
    "SubsetSampler",
    "WeightedRandomSampler",
    "fashion_mnist",
    "transforms",
    "vision",
]
