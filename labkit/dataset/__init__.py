"""Datasets: sources, transforms, and the planner that runs them a batch at a time."""

from labkit.dataset import config, transforms, vision
from labkit.dataset.batching import BatchInfo
from labkit.dataset.cifar import Cifar10Dataset, Cifar100Dataset
from labkit.dataset.dataset import Dataset
from labkit.dataset.dataset import zip_datasets as zip
from labkit.dataset.image_folder import ImageFolderDataset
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
from labkit.dataset.text_files import CSVDataset, TextFileDataset

__all__ = [
    "BatchInfo",
    "CSVDataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "Dataset",
    "DistributedSampler",
    "FashionMnistDataset",
    "GeneratorDataset",
    "ImageFolderDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "PKSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "Shuffle",
    "SubsetRandomSampler",
    "SubsetSampler",
    "TextFileDataset",
    "WeightedRandomSampler",
    "config",
    "fashion_mnist",
    "transforms",
    "vision",
    "zip",
]
