"""Writing and reading MindSpore's MindRecord files. To train on them, use `dataset.MindDataset`."""

from labkit.mindrecord.reader import FileReader
from labkit.mindrecord.writer import FileWriter

__all__ = ["FileReader", "FileWriter"]
