"""Datasets: sources, transforms, and the planner that runs them a batch at a time."""

from labkit.dataset import config, text, transforms, vision
from labkit.dataset.annotated import CelebADataset, IMDBDataset, ManifestDataset
from labkit.dataset.batching import BatchInfo
from labkit.dataset.cache import DatasetCache
from labkit.dataset.cifar import Cifar10Dataset, Cifar100Dataset
from labkit.dataset.clue import CLUEDataset
from labkit.dataset.dataset import BatchDataset, Dataset
from labkit.dataset.dataset import zip_datasets as zip
from labkit.dataset.detection import CocoDataset, VOCDataset
from labkit.dataset.image_folder import ImageFolderDataset
from labkit.dataset.loaders import GeneratorDataset, NumpySlicesDataset, PaddedDataset
from labkit.dataset.mind_dataset import MindDataset
from labkit.dataset.mnist import FashionMnistDataset, MnistDataset, fashion_mnist
from labkit.dataset.random_dataset import RandomDataset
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
from labkit.dataset.schema import Schema
from labkit.dataset.shuffle_mode import Shuffle
from labkit.dataset.text_files import CSVDataset, TextFileDataset
from labkit.dataset.tfrecord_dataset import TFRecordDataset

__all__ = [
    "BatchDataset",
    "BatchInfo",
    "CLUEDataset",
    "CSVDataset",
    "CelebADataset",
    "Cifar10Dataset",
    "Cifar100Dataset",
    "CocoDataset",
    "Dataset",
    "DatasetCache",
    "DistributedSampler",
    "FashionMnistDataset",
    "GeneratorDataset",
    "IMDBDataset",
    "ImageFolderDataset",
    "ManifestDataset",
    "MindDataset",
    "MnistDataset",
    "NumpySlicesDataset",
    "PKSampler",
    "PaddedDataset",
    "RandomDataset",
    "RandomSampler",
    "Sampler",
    "Schema",
    "SequentialSampler",
    "Shuffle",
    "SubsetRandomSampler",
    "SubsetSampler",
    "TFRecordDataset",
    "TextFileDataset",
    "VOCDataset",
    "WeightedRandomSampler",
    "config",
    "fashion_mnist",
    "text",
    "transforms",
    "vision",
    "zip",
]
