"""A model's weights and optimizer in one ordinary checkpoint.

The optimizer's values are named `optimizer.<state>` or `optimizer.<state>.<the weight's name>`,
and the string `optimizer` names its class. `hapi_format` is the version of this naming. Rates are
settings, and are not saved.
"""

import os
import warnings
from pathlib import Path
from typing import Any

import torch

from labkit.core.parameter import Parameter, ParameterTuple
from labkit.hapi.core import Core
from labkit.optim.optimizer import Optimizer
from labkit.optim.torch_adapter import TorchUpdater
from labkit.runtime import checks
from labkit.train.checkpoints.parameters import assign, named_parameters
from labkit.train.checkpoints.serialization import load_checkpoint, save_checkpoint
from labkit.train.step.train_step import parts_of

_OWNER = "Model.load"
_KIND = "optimizer"
_FORMAT_KEY, _FORMAT = "hapi_format", 1
_SETTINGS = ("learning_rate", "momentum")
_AFRESH = "To load the weights alone, pass reset_optimizer=True."


def as_prefix(owner: str, path: Any) -> Path:
    prefix = checks.path(owner, "path", path)
    if prefix.name in ("", "..") or os.fspath(path).endswith(("/", os.sep)):
        raise ValueError(
            checks.complaint(owner, "path", "a prefix such as 'runs/lenet'", str(path))
        )
    return prefix


def save(core: Core, prefix: Path) -> None:
    weights = named_parameters("Model.save", "network", core.predict_network)
    state: dict[str, Any] = {_FORMAT_KEY: _FORMAT}
    if core._optimizer is not None:
        names = _names_by_tensor(weights)
        state |= {_KIND: _kind(core), **_own_state(core, names)}
        if isinstance(core.step.optimizer, TorchUpdater):
            for position, tensor in enumerate(core.step.optimizer._tensors()):
                for key, value in core._optimizer.state.get(tensor, {}).items():
                    if value is not None:
                        state[f"{_KIND}.{key}.{names.get(id(tensor), position)}"] = value
    save_checkpoint(weights, prefix, append_dict=state)


def load(core: Core, prefix: Path, skip_mismatch: bool, reset_optimizer: bool) -> None:
    """Load all that is asked for, or raise and change nothing."""
    saved = load_checkpoint(prefix)
    if (found := int(saved.get(_FORMAT_KEY, _FORMAT))) > _FORMAT:
        raise ValueError(
            f"{_OWNER}: {prefix} has format {found}, and this labkit reads up to {_FORMAT}. "
            "Upgrade labkit."
        )
    weights = named_parameters(_OWNER, "network", core.predict_network, saved)
    faults = {name: fault for name, p in weights.items() if (fault := _misfit(name, p, saved))}
    if faults:
        account = "; ".join(list(faults.values())[:5]) + "; and more" * (len(faults) > 5)
        if not skip_mismatch or len(faults) == len(weights):
            advice = "" if skip_mismatch else " To load the rest, pass skip_mismatch=True."
            raise ValueError(f"{_OWNER}: nothing was loaded from {prefix}: {account}.{advice}")
        warnings.warn(f"{_OWNER}: {len(faults)} weight(s) were skipped: {account}.", stacklevel=3)
    wanted = {name: weight for name, weight in weights.items() if name not in faults}
    with_optimizer = core._optimizer is not None and _KIND in saved and not reset_optimizer
    names = _names_by_tensor(weights)
    if with_optimizer:
        if saved[_KIND] != _kind(core):
            raise ValueError(
                f"{_OWNER}: {prefix} has the state of {saved[_KIND]}, not {_kind(core)}. {_AFRESH}"
            )
        for name, state in _own_state(core, names).items():
            is_of_scale = name.startswith(f"{_KIND}.scale_")  # It may have had no mixed precision.
            if name.split(".", 2)[-1] in faults or (is_of_scale and name not in saved):
                continue
            if fault := _misfit(name, state, saved):
                raise ValueError(f"{_OWNER}: nothing was loaded from {prefix}: {fault}. {_AFRESH}")
            wanted[name] = state
    assign(_OWNER, [(each, saved[name]._stored, name) for name, each in wanted.items()], False)
    if with_optimizer:
        for optimizer in parts_of(core.step, Optimizer):
            optimizer._steps_counted = int(optimizer.global_step)
        if isinstance(core.step.optimizer, TorchUpdater):
            _load_torch_state(core.step.optimizer, saved, names, set(faults))


def _own_state(core: Core, names: dict[int, str]) -> dict[str, Parameter]:
    """Name state by its weight, since `net.parameters()` gives the optimizer only positions."""
    state: dict[str, Parameter] = {}
    for optimizer in parts_of(core.step, Optimizer):
        owners = [names.get(id(w._leaf), str(i)) for i, w in enumerate(optimizer.parameters)]
        for key, held in vars(optimizer).items():
            if key in ("parameters", *_SETTINGS) or key.startswith("_"):
                continue
            if isinstance(held, Parameter):
                state[key] = held
            elif isinstance(held, ParameterTuple) and len(held) == len(owners):
                state |= {f"{key}.{owner}": each for owner, each in zip(owners, held, strict=True)}
    if core._mixed is not None:
        state["scale_sense"] = core.step.scale_sense
        state |= {
            f"scale_{p.name.rpartition('.')[2]}": p
            for p in core._mixed.scale_update.get_parameters()
        }
    return {f"{_KIND}.{name}": each for name, each in state.items()}


def _load_torch_state(
    updater: TorchUpdater, saved: dict[str, Any], names: dict[int, str], skipped: set[str]
) -> None:
    by_weight: dict[str, dict[str, torch.Tensor]] = {}
    for name, value in saved.items():
        if name.startswith(f"{_KIND}.") and name.count(".") > 1:
            _, key, weight = name.split(".", 2)
            by_weight.setdefault(weight, {})[key] = value._stored
    whole = updater.optimizer.state_dict()
    for position, tensor in enumerate(updater._tensors()):
        if (weight := names.get(id(tensor), str(position))) not in skipped:
            whole["state"][position] = by_weight.get(weight, {})
    updater.optimizer.load_state_dict(whole)


def _misfit(name: str, parameter: Parameter, saved: dict[str, Any]) -> str:
    if not isinstance(saved.get(name), Parameter):
        return f"'{name}' is not in the file"
    shape = saved[name].shape
    if shape == parameter.shape or saved[name].size == parameter.size == 1:
        return ""
    return f"'{name}' has shape {shape}, not {parameter.shape}"


def _names_by_tensor(weights: dict[str, Parameter]) -> dict[int, str]:
    return {id(weight._leaf): name for name, weight in weights.items()}


def _kind(core: Core) -> str:
    kind = type(core._optimizer)
    library = {"torch": "torch.optim", "labkit": "nn"}.get(kind.__module__.partition(".")[0], "")
    library = "hapi" if kind.__module__.startswith("labkit.hapi") else library
    return f"{library}.{kind.__name__}".lstrip(".")
