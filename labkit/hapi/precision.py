"""Reading `amp_configs`: a level of labkit's, and Paddle's rule for the loss scale."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import torch

from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.precision import Precision
from labkit.core.tensor import Tensor, to_torch
from labkit.runtime import checks, dtypes
from labkit.train.step import levels
from labkit.train.step.scaled_step import FixedLossScaleUpdateCell

_OWNER = "amp_configs"
_DEFAULTS: dict[str, Any] = {
    "level": "O1",
    "dtype": "float16",
    # Paddle starts at 65536, where a float16 gradient of 1 overflows, as a summed loss's do.
    "init_loss_scaling": 1024.0,
    "use_dynamic_loss_scaling": True,
    "incr_ratio": 2.0,
    "decr_ratio": 0.5,
    "incr_every_n_steps": 2000,
    "decr_every_n_nan_or_inf": 1,
    "custom_white_list": None,
    "custom_black_list": None,
    "custom_black_varnames": None,
    "use_fp16_guard": False,
}


@dataclasses.dataclass(frozen=True)
class MixedPrecision:
    label: str
    level: levels.Level
    scale_update: Cell


def read_amp_configs(configs: Any, network: Cell) -> MixedPrecision | None:
    if not isinstance(configs, str | Mapping | None):
        raise TypeError(checks.complaint("Model.prepare", _OWNER, "a level or a dict", configs))
    given = configs if configs and isinstance(configs, Mapping) else {"level": configs or "O0"}
    for key in given:
        checks.one_of(_OWNER, "each key", key, _DEFAULTS)
    options = {**_DEFAULTS, **given}
    name = checks.one_of(_OWNER, "level", options["level"], ("O0", "O1", "O2"))
    half = checks.one_of(
        _OWNER, "dtype", dtypes.as_dtype(options["dtype"], _OWNER), levels.HALF_TYPES
    )
    checks.unsupported(
        _OWNER,
        use_fp16_guard=options["use_fp16_guard"] or None,
        custom_black_varnames=options["custom_black_varnames"] or None,
    )
    update: Cell = _ScaleUpdate(options)
    if not checks.boolean(_OWNER, "use_dynamic_loss_scaling", options["use_dynamic_loss_scaling"]):
        update = FixedLossScaleUpdateCell(options["init_loss_scaling"])
    white, black = (
        _layers(key, options[key], network) for key in _DEFAULTS if key.endswith("list")
    )
    if set(white) & set(black):
        raise ValueError(f"{_OWNER}: a layer cannot be in both custom lists.")
    if name == "O0":
        return None
    if name == "O1":
        precision = levels.half_only_in(
            network, (*levels.get_white_list(), *white), half.torch, True
        )
    else:
        exempt = [kind for kind in levels.get_black_list() if kind not in white]
        precision = levels.half_except_in(network, exempt, half.torch)
    exact = Precision(torch.float32, torch.float32, output=precision.dtype)
    precision = dataclasses.replace(precision, exceptions=((black, exact), *precision.exceptions))
    return MixedPrecision(f"{name}, {half}", levels.Level(network, precision), update)


class _ScaleUpdate(FixedLossScaleUpdateCell):
    """Moves the scale after so many calm steps in a row, or so many overflows in a row."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        super().__init__(
            checks.number(_OWNER, "init_loss_scaling", options["init_loss_scaling"], minimum=1)
        )
        self.rise = checks.number(_OWNER, "incr_ratio", options["incr_ratio"], above=1)
        self.fall = checks.number(_OWNER, "decr_ratio", options["decr_ratio"], above=0, below=1)
        self.rises_after, self.falls_after = (
            checks.integer(_OWNER, key, options[key], 1)
            for key in ("incr_every_n_steps", "decr_every_n_nan_or_inf")
        )
        self.calm_steps = Parameter(Tensor(0, dtypes.int32), "calm_steps", False)
        self.overflows = Parameter(Tensor(0, dtypes.int32), "overflows", False)

    def construct(self, loss_scale: Parameter, overflow: Tensor) -> Tensor:
        scale, failed = loss_scale._data, to_torch(overflow).reshape(()).bool()
        calm, overflows = (self.calm_steps._data + 1) * ~failed, (self.overflows._data + 1) * failed
        rises, falls = calm >= self.rises_after, overflows >= self.falls_after
        grown = torch.where(rises & (scale * self.rise).isfinite(), scale * self.rise, scale)
        loss_scale.set_data(torch.where(falls, (scale * self.fall).clamp_min(1), grown))
        self.calm_steps.set_data(calm * ~rises)
        self.overflows.set_data(overflows * ~falls)
        return overflow


def _layers(key: str, kinds: Any, network: Cell) -> tuple[type, ...]:
    if kinds is None:
        return ()
    if not isinstance(kinds, list | tuple | set) or not all(isinstance(k, type) for k in kinds):
        expected = "a list of layer classes such as nn.Dense, since labkit has no Paddle operators"
        raise TypeError(checks.complaint(_OWNER, key, expected, kinds))
    parts = [
        part._module_that_runs
        for path, part in network.cells_and_names()
        if path and not (isinstance(part, TorchCell) and part._is_called_by_torch)
    ]
    for kind in kinds:
        if not any(isinstance(part, kind) for part in parts):
            raise ValueError(
                f"{_OWNER}: '{key}' names {kind.__name__}, but the network has no such part that "
                "can take a precision of its own. A torch module has one as a whole."
            )
    return tuple(kinds)
