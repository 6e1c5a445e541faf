"""Starting a fusion network, or a quantised one, from a checkpoint of its plain form."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.runtime import checks
from labkit.runtime.settings import is_served
from labkit.train.checkpoints.parameters import (
    assign,
    is_optimizer_state,
    named_parameters,
    tensors_in,
)

_OWNER = "load_nonquant_param_into_quant_net"
_OF_QUANTISATION = ("minq", "maxq", "step")
_OF_LAYERS = ("weight", "bias", "gamma", "beta", "moving_mean", "moving_variance")
_INNER_PARTS = ("conv", "dense", "batchnorm", "act", "subcell")


def load_nonquant_param_into_quant_net(
    quant_model: Cell,
    params_dict: Mapping[str, Any],
    quant_new_params: Collection[str] | None = None,
) -> None:
    """Copy weights between two forms of a network. If one does not fit or is spare, none is copied.

    Within each kind (`weight`, `bias`, `gamma` and so on), parameters pair by name if they all can,
    with `conv1.conv.weight` standing for `conv1.weight`. Otherwise they pair in their order.

    Args:
        quant_new_params: Further kinds that the checkpoint lacks, and that stay as they are.
    """
    tensors = tensors_in(_OWNER, params_dict)
    if isinstance(quant_new_params, str):
        raise TypeError(checks.complaint(_OWNER, "quant_new_params", "a list", quant_new_params))
    own = named_parameters(_OWNER, "quant_model", quant_model)
    saved = _by_kind([name for name in tensors if not is_optimizer_state(name)])
    pairs: list[tuple[Parameter, Any, str]] = []
    for kind, names in _by_kind(list(own)).items():
        is_optional = kind in _OF_QUANTISATION or kind in (quant_new_params or ())
        sources = _sources(kind, names, saved[kind], is_optional)
        pairs += [(own[name], tensors[source], source) for name, source in sources.items()]
    used = {source for _, _, source in pairs}
    kinds = {*_OF_LAYERS, *_by_kind(list(own))} - {*_OF_QUANTISATION, *(quant_new_params or ())}
    _object_to_unused([name for kind in sorted(kinds) for name in saved[kind] if name not in used])
    try:
        assign(_OWNER, pairs, False)
    except RuntimeError as error:
        error.add_note("Where names differ, both networks must define their layers in one order.")
        raise


def _object_to_unused(names: list[str]) -> None:
    """A surplus entry shifts all that pair by order, or is a layer that the network lacks."""
    if not names:
        return
    problem = f"{_OWNER}: the network has no place for the checkpoint's {checks.describe(names)}."
    if not is_served():
        raise ValueError(
            f"{problem} Build it with the same layers, or delete from 'params_dict' the entries "
            "that are not wanted."
        )
    warnings.warn(f"{problem} They were not used.", stacklevel=3)


def _sources(kind: str, names: list[str], saved: list[str], is_optional: bool) -> dict[str, str]:
    if set(names) <= set(saved):
        return {name: name for name in names}
    by_stem = {_stem(name): name for name in saved}
    stems = [_stem(name) for name in names]
    if len(by_stem) == len(saved) and len(set(stems)) == len(names) and set(stems) <= set(by_stem):
        return {name: by_stem[stem] for name, stem in zip(names, stems, strict=True)}
    if is_optional and len(saved) != len(names):
        return {}
    if len(saved) < len(names):
        raise ValueError(
            f"{_OWNER}: the network has {len(names)} parameters that end in '{kind}', but the "
            f"checkpoint has {len(saved)}. If all are new, list the kind in 'quant_new_params'."
        )
    return dict(zip(names, saved, strict=False))


def _by_kind(names: list[str]) -> dict[str, list[str]]:
    kinds = defaultdict(list)
    for name in names:
        kinds[name.rpartition(".")[2]].append(name)
    return kinds


def _stem(name: str) -> str:
    return ".".join(part for part in name.split(".") if part not in _INNER_PARTS)
