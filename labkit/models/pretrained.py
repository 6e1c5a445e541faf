"""Published weights, from a folder or from the Hugging Face Hub."""

import json
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from labkit import Tensor, load_checkpoint, nn
from labkit.runtime import checks, extras

Source = str | os.PathLike[str]
_HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


def source_of(owner: str, value: bool | Source, default: str) -> Source | None:
    """Read a `pretrained` argument, in which True stands for `default`."""
    if isinstance(value, bool):
        return default if value else None
    if not isinstance(value, str | os.PathLike):
        expected = "True, False, a name on Hugging Face or a folder"
        raise TypeError(checks.complaint(owner, "pretrained", expected, value))
    return value


def locate(source: Source, file_name: str) -> Path:
    """Return one file of a model: from the folder `source`, or else from the Hub's cache."""
    folder = checks.path("A pretrained model", "source", source)
    if source and folder.is_dir():  # An empty path would mean the working folder.
        if not (folder / file_name).is_file():
            raise FileNotFoundError(f"The folder {folder} has no {file_name}.")
        return folder / file_name
    if not (isinstance(source, str) and _HUB_NAME.fullmatch(source)):
        raise FileNotFoundError(
            f"{os.fspath(source)!r} is neither a folder nor a name such as 'microsoft/resnet-50'."
        )
    hub = extras.require("huggingface_hub", "pretrained", "Downloading a model")
    try:
        return Path(hub.hf_hub_download(source, file_name))
    except (OSError, ValueError) as error:
        raise FileNotFoundError(
            f"{source!r} is no folder, and Hugging Face did not give its {file_name}: {error}"
        ) from error


def read_config(source: Source, file_name: str = "config.json") -> dict[str, Any]:
    path = locate(source, file_name)
    try:
        config = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    return checks.instance(str(path), "contents", config, dict, "a JSON object")


def read_weights(source: Source, renamings: Sequence[tuple[str, str]] = ()) -> dict[str, Tensor]:
    """Return the tensors, with each (pattern, replacement) applied to their names in turn.

    Pickled weights are never opened.
    """
    weights = dict(load_checkpoint(locate(source, "model.safetensors"), format="safetensors"))
    for pattern, replacement in renamings:
        weights = {re.sub(pattern, replacement, name): each for name, each in weights.items()}
    return weights


def fill(network: nn.Cell, weights: Mapping[str, Tensor], source: Source) -> None:
    """Set every parameter from `weights`, by its attribute path; or set none, and say why."""
    parameters = dict(network.parameters_and_names())
    misfits = [
        f"{path} is {weights[path].shape}, not {parameter.shape}"
        if path in weights
        else f"{path} is missing"
        for path, parameter in parameters.items()
        if path not in weights or weights[path].shape != parameter.shape
    ]
    if misfits:
        more = f"; and {len(misfits) - 3} more" if len(misfits) > 3 else ""
        raise ValueError(
            f"{os.fspath(source)} does not fit {type(network).__name__}: "
            f"{'; '.join(misfits[:3])}{more}."
        )
    for path, parameter in parameters.items():
        parameter.set_data(weights[path])
