"""`Model.save` and `Model.load`: a plain checkpoint of the network, with its run's settings."""

import json
from typing import Any

from labkit.core.cell import Cell
from labkit.formats.checkpoints import files
from labkit.formats.checkpoints.contents import Contents, DamagedCheckpointError, NewerFormatError
from labkit.runtime import checks
from labkit.train.checkpoints import serialization
from labkit.train.checkpoints.parameters import load_param_into_net, named_parameters

FORMAT = 1  # Of the private entry.
_ENTRY = "settings"


def save_model(network: Cell, settings: dict[str, Any], path: Any) -> None:
    owner = "Model.save"
    file = serialization.with_suffix(owner, checks.path(owner, "path", path), "ckpt")
    entry = json.dumps({"format": FORMAT, "settings": settings}, default=str)
    values = serialization.values_of(owner, network)
    serialization.write_checkpoint(file, Contents(values, {_ENTRY: entry}))


def load_model(network: Cell, path: Any) -> dict[str, Any]:
    owner = "Model.load"
    file = serialization.existing_file(owner, checks.path(owner, "path", path))
    contents = files.read(file, with_private=True)
    try:
        entry = json.loads(str(contents.private.get(_ENTRY, '{"format": 1, "settings": {}}')))
        is_newer, settings = entry["format"] > FORMAT, dict(entry["settings"])
    except (ValueError, LookupError, TypeError):
        raise DamagedCheckpointError(file, "its settings cannot be read") from None
    if is_newer:
        raise NewerFormatError(f"{file} was written by a newer labkit. Upgrade labkit.")
    own = named_parameters(owner, "network", network, contents.values).keys()
    if missing := sorted(own - contents.values.keys()):
        raise ValueError(
            f"{owner}: {file} is of another network, so nothing was loaded: it lacks "
            f"{checks.describe(missing)}. To take the weights that it has, use load_checkpoint."
        )
    if _ENTRY in contents.private and (surplus := sorted(contents.values.keys() - own)):
        raise ValueError(
            f"{owner}: {file} is of another network, so nothing was loaded: this one has no "
            f"{checks.describe(surplus)}. To take the weights that fit, use load_checkpoint."
        )
    load_param_into_net(network, contents.values)
    return settings
