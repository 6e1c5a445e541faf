"""Reading and writing a checkpoint in the format that its suffix names."""

from pathlib import Path

from labkit.formats.checkpoints import ckpt_reader, ckpt_writer, safetensors_file
from labkit.formats.checkpoints.contents import Contents, Value, Wanted

FORMATS = ("ckpt", "safetensors")
SUFFIXES = tuple(f".{name}" for name in FORMATS)


def write(path: Path, contents: Contents, has_trailer: bool = False) -> None:
    try:
        if _is_safetensors(path):
            safetensors_file.write_safetensors(path, contents)
        else:
            ckpt_writer.write_ckpt(path, contents, has_trailer)
    except OSError as error:
        error.add_note(f"{path} was not saved. Earlier files and the model in memory are unharmed.")
        raise


def read(path: Path, wanted: Wanted = lambda name: True, with_private: bool = False) -> Contents:
    reader = safetensors_file.read_safetensors if _is_safetensors(path) else ckpt_reader.read_ckpt
    return reader(path, wanted, with_private)


def peek(path: Path, name: str) -> Value | None:
    reader = safetensors_file.peek_safetensors if _is_safetensors(path) else ckpt_reader.peek_ckpt
    return reader(path, name)


def _is_safetensors(path: Path) -> bool:
    return path.suffix == ".safetensors"
