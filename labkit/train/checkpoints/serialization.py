"""`save_checkpoint` and `load_checkpoint`."""

import contextlib
import numbers
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import torch

from labkit.core.conversion import share_array
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor
from labkit.formats.checkpoints import files
from labkit.formats.checkpoints.contents import Contents, Value, Wanted
from labkit.runtime import checks
from labkit.runtime.devices import fitting
from labkit.runtime.settings import compute_device
from labkit.train.checkpoints.parameters import load_param_into_net, named_parameters

Prefixes = str | list[str] | tuple[str, ...] | None
_CIPHERS = ("AES-GCM", "AES-CBC", "SM4-CBC")
_is_suspended = ContextVar("is_suspended", default=False)


class _MissingCheckpointError(FileNotFoundError, ValueError):
    """MindSpore raises the second."""


def save_checkpoint(
    save_obj: Any,
    ckpt_file_name: str | os.PathLike[str],
    integrated_save: bool = True,
    async_save: bool | str = False,
    append_dict: dict[str, Any] | None = None,
    enc_key: None = None,
    enc_mode: str = "AES-GCM",
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    format: str = "ckpt",
) -> None:
    """Write a checkpoint atomically, durably and with a checksum.

    Args:
        save_obj: A Cell or a torch module; a dict by name; or a list of Parameters, or of dicts
            with `name` and `data`.
        ckpt_file_name: The suffix of `format` is added, unless it has either format's.
        integrated_save, async_save: Accepted. The file is whole when this returns.
        append_dict: More numbers, strings and tensors, by name.
        choice_func: Tells by its name whether to save a parameter.
        crc_check: Also add MindSpore's own checksum, which its releases up to 2.0 cannot read.

    >>> import tempfile
    >>> from labkit import nn
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save_checkpoint(nn.Dense(2, 3), f"{folder}/net", append_dict={"epoch": 7})
    ...     list(load_checkpoint(f"{folder}/net.ckpt"))
    ['weight', 'bias', 'epoch']
    """
    owner = "save_checkpoint"
    check_options(owner, integrated_save, async_save, enc_key, enc_mode, crc_check)
    path = with_suffix(owner, checks.path(owner, "ckpt_file_name", ckpt_file_name), format)
    wanted = _chooser(owner, choice_func)
    values = {name: value for name, value in values_of(owner, save_obj).items() if wanted(name)}
    values = with_appended(owner, values, append_dict)
    write_checkpoint(path, Contents(values), crc_check)


def write_checkpoint(path: Path, contents: Contents, crc_check: bool = False) -> None:
    if not _is_suspended.get():
        path.parent.mkdir(parents=True, exist_ok=True)
        files.write(path, contents, crc_check)


@contextlib.contextmanager
def saving_suspended() -> Iterator[None]:
    """For steps that are taken again: a callback must not put old weights over its newer file."""
    token, save = _is_suspended.set(True), torch.save

    def save_unless_suspended(obj: Any, f: Any, *args: Any, **kwargs: Any) -> None:
        if not (_is_suspended.get() and isinstance(f, str | os.PathLike)):
            save(obj, f, *args, **kwargs)

    torch.save = save_unless_suspended
    try:
        yield
    finally:
        torch.save = save
        _is_suspended.reset(token)


def load_checkpoint(
    ckpt_file_name: str | os.PathLike[str],
    net: torch.nn.Module | None = None,
    strict_load: bool = False,
    filter_prefix: Prefixes = None,
    dec_key: None = None,
    dec_mode: str = "AES-GCM",
    specify_prefix: Prefixes = None,
    choice_func: Callable[[str], bool] | None = None,
    crc_check: bool = False,
    remove_redundancy: bool = False,
    format: str = "ckpt",
) -> dict[str, Any]:
    """Return a checkpoint's Parameters and strings by name; with `net`, load them into it too.

    Args:
        filter_prefix, specify_prefix, choice_func: Leave out names that start so, keep only names
            that start so, or keep those that the function accepts.
        crc_check: Accepted. Every checksum that a file has is always compared.
    """
    owner = "load_checkpoint"
    checks.unsupported(owner, dec_key=dec_key, remove_redundancy=remove_redundancy or None)
    checks.one_of(owner, "dec_mode", dec_mode, _CIPHERS)
    checks.boolean(owner, "crc_check", crc_check)
    checks.boolean(owner, "strict_load", strict_load)
    path = existing_file(owner, checks.path(owner, "ckpt_file_name", ckpt_file_name), format)
    unwanted = _prefixes(owner, "filter_prefix", filter_prefix) or ()
    only = _prefixes(owner, "specify_prefix", specify_prefix) or ("",)
    chosen = _chooser(owner, choice_func)
    contents = files.read(
        path, lambda n: n.startswith(only) and not n.startswith(unwanted) and chosen(n)
    )
    if not contents.values:
        raise ValueError(f"{owner}: {path} holds nothing that passes the filters.")
    loaded = {name: _as_parameter(name, value) for name, value in contents.values.items()}
    if net is not None:
        load_param_into_net(net, loaded, strict_load)
    return loaded


def existing_file(owner: str, given: Path, format: str = "ckpt") -> Path:
    named = with_suffix(owner, given, format)
    if path := next((each for each in (named, given) if each.is_file()), None):
        return path
    near = given.parent.iterdir() if given.parent.is_dir() else ()
    hint = checks.suggestion(named.name, (each.name for each in near))
    raise _MissingCheckpointError(f"{owner}: there is no file {named}.{hint}")


def check_options(
    owner: str, integrated_save: Any, async_save: Any, enc_key: Any, enc_mode: Any, crc_check: Any
) -> None:
    checks.boolean(owner, "integrated_save", integrated_save)
    if isinstance(async_save, str):
        checks.one_of(owner, "async_save", async_save, ("process", "thread"))
    else:
        checks.boolean(owner, "async_save", async_save)
    if enc_key is not None:  # Not `unsupported`, which would print the key.
        raise NotImplementedError(f"{owner}: labkit does not encrypt checkpoints.")
    checks.one_of(owner, "enc_mode", enc_mode, _CIPHERS)
    checks.boolean(owner, "crc_check", crc_check)


def values_of(owner: str, source: Any) -> dict[str, Value]:
    pairs: Iterable[tuple[Any, Any]]
    if isinstance(source, torch.nn.Module):
        pairs = named_parameters(owner, "save_obj", source).items()
    elif isinstance(source, Mapping):
        pairs = source.items()
    elif isinstance(source, list | tuple):
        pairs = (_as_pair(owner, item) for item in source)
    else:
        expected = "a Cell, a torch module, a dict or a list"
        hint = " Pass its train_network or predict_network." * hasattr(source, "train_network")
        raise TypeError(checks.complaint(owner, "save_obj", expected, source) + hint)
    return _added(owner, {}, pairs)


def with_appended(owner: str, values: dict[str, Value], more: Any) -> dict[str, Value]:
    if more is None:
        return values
    return _added(owner, dict(values), checks.instance(owner, "append_dict", more, dict).items())


def _added(
    owner: str, values: dict[str, Value], pairs: Iterable[tuple[Any, Any]]
) -> dict[str, Value]:
    for name, value in pairs:
        if checks.instance(owner, "each name", name, str) in values:
            raise ValueError(f"{owner}: two values are named '{name}', so one would be lost.")
        values[name] = _as_value(owner, name, value)
    return values


def _as_pair(owner: str, item: Any) -> tuple[Any, Any]:
    if isinstance(item, Parameter):
        return item.name, item
    if isinstance(item, dict) and {"name", "data"} <= item.keys():
        return item["name"], item["data"]
    expected = "a Parameter, or a dict with 'name' and 'data'"
    raise TypeError(checks.complaint(owner, "each item of save_obj", expected, item))


def _as_value(owner: str, name: str, value: Any) -> Value:
    if isinstance(value, str | torch.Tensor):
        return value
    if isinstance(value, Tensor):
        return value._stored
    if isinstance(value, np.ndarray | np.generic):
        return share_array(np.asarray(value))
    if isinstance(value, numbers.Real):
        dtype = torch.float32 if isinstance(value, float) else None
        return torch.tensor(value, dtype=dtype, device="cpu")
    raise TypeError(checks.complaint(owner, name, "a tensor, a number or a string", value))


def _as_parameter(name: str, value: Value) -> Parameter | str:
    if isinstance(value, str):
        return value
    if fitting(value.dtype, device := compute_device()) is value.dtype:  # Or it would be rounded.
        value = value.to(device)
    leaf = torch.nn.Parameter(value, value.is_floating_point())
    return Parameter._over_tensor(leaf, name)


def with_suffix(owner: str, path: Path, format: str) -> Path:
    suffix = "." + checks.one_of(owner, "format", format, files.FORMATS)
    if path.suffix == ".ckpt" != suffix:
        raise ValueError(f"{owner}: the format is {format}, but the name {path.name} says ckpt.")
    return path if path.suffix in files.SUFFIXES else Path(f"{path}{suffix}")


def _chooser(owner: str, choice_func: Any) -> Wanted:
    if choice_func is None:
        return lambda name: True
    return checks.function(owner, "choice_func", choice_func)


def _prefixes(owner: str, name: str, value: Any) -> tuple[str, ...] | None:
    if value is None:
        return None
    listed = (value,) if isinstance(value, str) else value
    if not isinstance(listed, list | tuple) or not all(isinstance(each, str) for each in listed):
        raise TypeError(checks.complaint(owner, name, "a string or a list of them", value))
    if not listed or not all(listed):
        raise ValueError(checks.complaint(owner, name, "not empty", value))
    return tuple(listed)
