"""What a checkpoint holds, whatever its format, and the errors of reading one."""

import dataclasses
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

FORMAT = 1  # Of all that labkit adds to a file: its seal, and the state of a run.

Value = torch.Tensor | str
Wanted = Callable[[str], bool]

_SIGNATURES = {
    b"PK\x03\x04": "a zip archive, such as torch.save and Lightning write; use torch.load",
    b"\x80\x02": "a pickle, such as an old torch.save writes; labkit never unpickles",
    b"\x80\x03": "a pickle; labkit never unpickles",
    b"\x80\x04": "a pickle; labkit never unpickles",
    b"\x80\x05": "a pickle; labkit never unpickles",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"\x89HDF": "an HDF5 file, such as Keras writes",
    b"\x93NUMPY": "a NumPy array; use numpy.load",
    b"version https://git-lfs": "a Git LFS pointer; fetch the real file with `git lfs pull`",
}
_PAGE_STARTS = ("<!doctype", "<html", "<?xml", "<head")


@dataclasses.dataclass
class Contents:
    values: dict[str, Value]
    private: dict[str, Value] = dataclasses.field(default_factory=dict)  # Only labkit reads these.


class DamagedCheckpointError(ValueError):
    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause)

    def __str__(self) -> str:
        path, cause = self.args
        if (kind := _kind_of(path)) is not None:
            return f"{path} is not a checkpoint of this format: it is {kind}."
        return (
            f"{path} is damaged, or is no checkpoint: {cause}. Use an earlier one, or a new copy."
        )


class NewerFormatError(ValueError):
    pass


def check_format(path: Path, version: int) -> None:
    if version > FORMAT:
        raise NewerFormatError(
            f"{path} was written by a newer labkit, in format {version}; this one reads up to "
            f"{FORMAT}. Upgrade labkit."
        )


def bytes_of(tensor: torch.Tensor) -> memoryview:
    """Return the elements in C order, without a copy where they lie so on the CPU."""
    plain = tensor.detach().cpu().resolve_conj().resolve_neg().contiguous().reshape(-1)
    if not plain.numel():
        return np.empty(0, np.uint8).data
    return plain.as_strided((plain.numel(),), (1,)).view(torch.uint8).numpy().data


def _kind_of(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            start = file.read(256)
    except OSError:
        return None
    if not start:
        return "empty"
    if start.decode("utf-8-sig", "replace").lstrip().lower().startswith(_PAGE_STARTS):
        return "an HTML page, as a failed download leaves"
    if start[8:10] == b'{"' and path.suffix != ".safetensors":
        return "in the safetensors format; name it .safetensors"
    return next((kind for mark, kind in _SIGNATURES.items() if start.startswith(mark)), None)
