"""Datasets: sources, transforms, and the planner that runs them a batch at a time."""

from labkit.dataset import config, text, transforms, vision
from labkit.dataset.arguments import Shuffle
from labkit.dataset.batch_stages import BatchInfo
from labkit.dataset.cache import DatasetCache
from labkit.dataset.dataset import BatchDataset, Dataset
from labkit.dataset.dataset import zip_datasets as zip
from labkit.dataset.fashion import fashion_mnist
from labkit.dataset.files.annotated import CelebADataset, IMDBDataset, ManifestDataset
from labkit.dataset.files.cifar import Cifar10Dataset, Cifar100Dataset
from labkit.dataset.files.clue import CLUEDataset
from labkit.dataset.files.detection import CocoDataset, VOCDataset
from labkit.dataset.files.image_folder import ImageFolderDataset
from labkit.dataset.files.mindrecord import MindDataset
from labkit.dataset.files.mnist import FashionMnistDataset, MnistDataset
from labkit.dataset.files.text_files import CSVDataset, TextFileDataset
from labkit.dataset.files.tfrecord import TFRecordDataset
from labkit.dataset.loaders import GeneratorDataset, NumpySlicesDataset, PaddedDataset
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
