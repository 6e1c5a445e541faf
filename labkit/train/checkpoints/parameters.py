"""`load_param_into_net`: matching saved names to a network's, all or nothing."""

import warnings
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import torch

from labkit.core import naming
from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.tensor import Tensor, to_torch
from labkit.optim.optimizer import Optimizer
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse
from labkit.runtime.settings import is_classic

_OWNER = "load_param_into_net"
# `moments.fc.weight` has the shape of `fc.weight`, and must never stand in for it.
_OPTIMIZER_STATES = {
    *("accum", "adam_m", "adam_v", "lamb_m", "lamb_v", "mean_grad", "mean_square"),
    *("moment", "moment1", "moment2", "moments", "stat", "vhat"),
}


def is_optimizer_state(name: str) -> bool:
    return name.partition(".")[0] in _OPTIMIZER_STATES


def named_parameters(
    owner: str, name: str, network: Any, saved: Collection[str] = (), is_for_a_run: bool = False
) -> dict[str, Parameter]:
    """Return a network's parameters by `name`; by attribute path, those that share a name.

    If the `saved` names have more of labkit's names, or of MindSpore's, those are used instead.
    Only a run's state has the parameters that MindSpore's checkpoints are not expected to restore.
    """
    checks.instance(owner, name, network, torch.nn.Module, "a Cell or a torch module")
    if not isinstance(network, Cell):  # Not `as_cell`, which would move it to the compute device.
        network = TorchCell(network)
        network._rename("")
    found = list(network.parameters_and_names())
    if isinstance(network, Optimizer):  # In MindSpore its weights count as its own.
        found += [(f"parameters.{i}", weight) for i, weight in enumerate(network.parameters)]
    found = [pair for pair in found if is_for_a_run or not pair[1]._is_only_for_runs]
    named = _by_name(owner, found, [parameter.name for _, parameter in found])
    if not saved or all(key in saved for key in named):
        return named
    spellings = list(zip(*(naming.names_of(each) for _, each in found), strict=True))
    if len(set(spellings[-1])) < len(found):  # MindSpore then renames all, at the first call.
        paths = naming.mindspores_paths(network)
        spellings.append(tuple(paths.get(id(each._leaf), (path,))[0] for path, each in found))
    others = [_by_name(owner, found, names) for names in spellings]
    return max(named, *others, key=lambda each: sum(key in saved for key in each))


def _by_name(
    owner: str, found: list[tuple[str, Parameter]], names: Sequence[str]
) -> dict[str, Parameter]:
    counts = Counter(names)
    named = {
        name if counts[name] == 1 else path: parameter
        for (path, parameter), name in zip(found, names, strict=True)
    }
    if len(named) < len(found):
        repeated = [name for name, count in counts.items() if count > 1]
        raise ValueError(f"{owner}: several parameters are named {checks.describe(repeated)}.")
    return named


def load_param_into_net(
    net: torch.nn.Module,
    parameter_dict: Mapping[str, Any],
    strict_load: bool = False,
    remove_redundancy: bool = False,
) -> Any:
    """Copy values into the parameters of the same names. If one does not fit, none is copied.

    Unless `strict_load` is set, names are also looked for under a common prefix, so that
    `net.fc.weight` loads into `fc.weight`, and floats and integers convert to other widths.

    Returns:
        The names of the parameters that were left as they are, of which it also warns. In the
        current profile, a pair of those and of the saved names that were not used.
    """
    checks.unsupported(_OWNER, remove_redundancy=remove_redundancy or None)
    checks.boolean(_OWNER, "strict_load", strict_load)
    saved = tensors_in(_OWNER, parameter_dict)
    own = named_parameters(_OWNER, "net", net, saved)
    sources = {name: name for name in own if name in saved}
    while not strict_load and (prefix := _common_prefix(own, saved, sources)):
        found = {n: prefix + n for n in own if n not in sources and prefix + n in saved}
        if sources:
            refuse(
                f"{checks.describe(list(found))} would load from under the prefix '{prefix}', "
                "unlike the other parameters. If that is another layer, pass strict_load=True; "
                "if not, take the prefix off those names."
            )
        sources |= found
    if own and not sources:
        raise ValueError(
            f"{_OWNER}: no name matches, so nothing would be loaded. The network has "
            f"{checks.describe(list(own))}, and the checkpoint {checks.describe(list(saved))}."
        )
    assign(
        _OWNER,
        [(own[name], saved[source], source) for name, source in sources.items()],
        strict_load,
    )
    missing = [name for name in own if name not in sources]
    used = set(sources.values())
    unused = [name for name in parameter_dict if name not in used]
    if missing:
        warnings.warn(
            f"{len(missing)} of {len(own)} parameters are not in the checkpoint, and keep their "
            f"values: {checks.describe(missing)}.",
            stacklevel=2,
        )
    return missing if is_classic() else (missing, unused)


def assign(owner: str, changes: list[tuple[Parameter, torch.Tensor, str]], is_strict: bool) -> None:
    """Check that each value, with its saved name, fits its parameter; then copy them all."""
    faults = []
    for parameter, value, name in changes:
        leaf = parameter._leaf
        if _without_last_ones(parameter.shape) != _without_last_ones(value.shape):
            faults.append(f"'{name}' has shape {tuple(value.shape)}, not {parameter.shape}")
        elif leaf.dtype != value.dtype and (is_strict or _family(leaf) != _family(value)):
            faults.append(f"'{name}' is {Tensor(value[None][:0]).dtype}, not {parameter.dtype}")
    if faults:
        more = f"; and {len(faults) - 5} more" if len(faults) > 5 else ""
        raise RuntimeError(
            f"{owner}: the checkpoint does not fit the network, so nothing was loaded: "
            f"{'; '.join(faults[:5])}{more}."
        )
    for parameter, value, _ in changes:
        parameter.set_data(value.reshape(parameter.shape))


def tensors_in(owner: str, parameter_dict: Any) -> dict[str, torch.Tensor]:
    checks.instance(owner, "parameter_dict", parameter_dict, Mapping, "a dict of Parameters")  # type: ignore[type-abstract]
    tensors = {}
    for name, value in parameter_dict.items():
        if not isinstance(name, str) or not isinstance(value, Tensor | torch.Tensor | str):
            expected = "a Parameter, under a name that is a string"
            raise TypeError(checks.complaint(owner, f"parameter_dict[{name!r}]", expected, value))
        if not isinstance(value, str):
            tensors[name] = to_torch(value).detach()
    return tensors


def _common_prefix(
    own: Mapping[str, Any], saved: Mapping[str, Any], sources: dict[str, str]
) -> str:
    """Return the prefix under which most of the missing names were saved, or nothing."""
    used = set(sources.values())
    counts: Counter[str] = Counter()
    barred = set()
    for name in saved.keys() - used:
        for cut in (index + 1 for index, letter in enumerate(name) if letter == "."):
            if name[cut:] in used:  # A second copy of the weights, such as an average.
                barred.add(name[:cut])
            elif name[cut:] in own and name[cut:] not in sources:
                counts[name[:cut]] += 1
    ranked = sorted(
        (-count, prefix.count("."), prefix)
        for prefix, count in counts.items()
        if prefix not in barred and not is_optimizer_state(prefix)
    )
    if len(ranked) > 1 and ranked[0][:2] == ranked[1][:2]:
        if sources:
            return ""
        raise ValueError(
            f"{_OWNER}: the checkpoint has this network's names under both '{ranked[0][2]}' and "
            f"'{ranked[1][2]}'. Choose with load_checkpoint(..., specify_prefix=...)."
        )
    return ranked[0][2] if ranked else ""


def _without_last_ones(shape: tuple[int, ...]) -> list[int]:
    sizes = list(shape)
    while sizes and sizes[-1] == 1:
        sizes.pop()
    return sizes


def _family(tensor: torch.Tensor) -> tuple[bool, bool, bool]:
    return tensor.is_floating_point(), tensor.is_complex(), tensor.dtype is torch.bool
