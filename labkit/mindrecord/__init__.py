"""Writing and reading MindSpore's MindRecord files. To train on them, use `dataset.MindDataset`."""

from labkit.formats.mindrecord.writer import FileWriter, Status
from labkit.mindrecord.reader import FileReader

SUCCESS, FAILED = Status.SUCCESS, Status.FAILED

__all__ = ["FAILED", "SUCCESS", "FileReader", "FileWriter"]
