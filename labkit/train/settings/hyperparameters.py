"""The plain values that steer a step, and that a user or a callback may change as it trains."""

import functools
import numbers
import re
import types
import zlib
from collections.abc import Iterator
from typing import Any

import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.optim.optimizer import Optimizer
from labkit.optim.rates import RateTable, as_written
from labkit.optim.torch_adapter import TorchUpdater
from labkit.runtime.torch_internals import SCHEDULER_PROGRESS, own_buffers, own_parameters
from labkit.train.settings.fingerprints import RunningCode, digest_of_code, is_users
from labkit.train.settings.schedulers import Schedulers
from labkit.train.step.loss_cells import WithLossCell

Values = dict[str, Any]

# Modes, and what follows from the device or the number of ranks.
_NO_SETTINGS = frozenset(
    {"training", "auto_prefix", "requires_grad", "gpu_target"}
    | {"degree", "mean", "reducer_flag", "is_distributed", "phase", "parallel_mode"}
)
_MOST_CLASS_WEIGHTS = 100_000
SCHEDULERS = "torch's schedulers"


class Hyperparameters:
    """Rates, momentum, which weights are frozen, and the numbers that cells and schedulers hold."""

    def __init__(self, step: Cell) -> None:
        self._step = step
        self.schedulers = Schedulers()

    def read(self) -> Values:
        values: Values = {}
        for prefix, table in self._tables():
            is_scheduler = prefix[:-1] in self.schedulers.by_name
            for key, value in table.items():
                if (is_scheduler or _is_a_setting(key)) and (plain := _plain(value)) is not None:
                    values[prefix + key] = plain
        values |= {name: as_written(each) for name, each in self._constants()}
        values |= {name: each.flatten().tolist() for name, each in self._class_weights()}
        values |= {name: each.requires_grad for name, each in self._weights()}
        for path, cell in self._step.cells_and_names():
            if isinstance(cell, RateTable):  # It can be compared, but not written.
                digest = zlib.crc32(cell.learning_rate.asnumpy().tobytes())
                values[f"{path}.rates"] = f"a list of {len(cell.learning_rate)} (CRC {digest:08x})"
        return values

    def traits(self) -> Values:
        """Return what else sets the step up, and cannot be written: classes, code and words."""
        traits: Values = {SCHEDULERS: ", ".join(self.schedulers.by_name) or None}
        kinds = {type(module) for _, module in self._modules()}
        codes = {kind: f" (code {self._code.digest(kind)})" for kind in filter(is_users, kinds)}
        for prefix, module in self._modules():
            traits[f"{prefix}class"] = type(module).__name__ + codes.get(type(module), "")
            tensors = {} if getattr(module, "_is_exact", False) else own_parameters(module)
            for name, each in (
                tensors | own_buffers(module) if _is_loss(module) else tensors
            ).items():
                if each is None or not torch.nn.parameter.is_lazy(each):
                    traits[f"{prefix}{name}.shape"] = None if each is None else str([*each.shape])
        tables = [(prefix, vars(module)) for prefix, module in self._modules()]
        tables += [(f"{name}.", vars(each)) for name, each in self.schedulers.by_name.items()]
        for prefix, table in tables:
            for key, value in table.items():
                if isinstance(value, str | None) and _is_a_setting(key):
                    traits[prefix + key] = value
                elif _is_function(value) and key != "step":
                    traits[prefix + key] = f"a function (code {digest_of_code(value)})"
                elif prefix[:-1] in self.schedulers.by_name and key in ("milestones", "lr_lambdas"):
                    held = tuple(value.items() if isinstance(value, dict) else value)
                    traits[prefix + key] = f"a schedule (code {digest_of_code(held)})"
        return {name: each for name, each in traits.items() if not self.is_state(name)}

    def is_state(self, name: str) -> bool:
        """Tell a scheduler's progress, and what a network notes as it runs, from settings."""
        owner, _, key = name.rpartition(".")
        if owner in self.schedulers.by_name:
            return key in SCHEDULER_PROGRESS
        return key in self._code.reads.written_attributes and name.startswith(("network.", "loss"))

    @functools.cached_property
    def _code(self) -> RunningCode:
        return RunningCode({type(module): None for _, module in self._modules()})

    def write(self, values: Values) -> None:
        for name, weights in (class_weights := dict(self._class_weights())).items():
            if len(values.get(name, ())) == weights.numel():
                weights.copy_(torch.tensor(values[name], dtype=weights.dtype).view_as(weights))
        for name, constant in self._constants():
            if name in values:
                constant.set_data(values[name])
        for name, weight in self._weights():
            if name in values:
                weight.requires_grad = values[name]
        by_prefix: dict[str, Values] = {}
        constants = dict(self._constants()) | class_weights
        for name, value in values.items():
            prefix, dot, key = name.rpartition(".")
            if name in constants or key in _NO_SETTINGS or isinstance(value, str):
                continue
            by_prefix.setdefault(prefix + dot, {})[key] = value
        for prefix, table in self._tables():
            table.update(by_prefix.get(prefix, ()))

    def find_schedulers(self) -> None:
        self.schedulers = Schedulers([each.optimizer for each in self._parts(TorchUpdater)])

    def _modules(self) -> Iterator[tuple[str, torch.nn.Module]]:
        for path, module in torch.nn.Module.named_modules(self._step._module_that_runs):
            is_joint = path == "network" and isinstance(module, WithLossCell)
            yield "loss." if is_joint else shortened(f"{path}.") if path else "step.", module

    def _class_weights(self) -> Iterator[tuple[str, torch.Tensor]]:
        """Yield the tensors of losses that do not change them. Those of the others are state."""
        for prefix, module in self._modules():
            if own_buffers(module) and (prefix.startswith("loss_fn.") or _is_loss(module)):
                reads = RunningCode([type(module)]).reads
                is_in_place = any(re.fullmatch(r"[a-z_]*[a-z]_", each) for each in reads.attributes)
                if not (is_in_place or reads.assigns_items or reads.written_attributes):
                    for name, each in own_buffers(module).items():
                        if each is not None and each.numel() <= _MOST_CLASS_WEIGHTS:
                            yield prefix + name, each

    def _tables(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for prefix, module in self._modules():
            yield prefix, vars(module)
            holder = module.optimizer if isinstance(module, TorchUpdater) else module
            for number, group in enumerate(getattr(holder, "param_groups", ())):
                yield f"{prefix}param_groups[{number}].", group
        for name, scheduler in self.schedulers.by_name.items():
            yield f"{name}.", vars(scheduler)

    def _constants(self) -> Iterator[tuple[str, Parameter]]:
        for path, cell in self._step.cells_and_names():
            for each in cell._params.values() if isinstance(cell, Optimizer) else ():
                if each.size == 1 and (
                    each.name.startswith("learning_rate") or each.name == "momentum"
                ):
                    yield f"{path}.{each.name}", each

    def _weights(self) -> Iterator[tuple[str, Parameter]]:
        for path, cell in self._step.cells_and_names():
            for name, each in () if cell._is_exact else cell._params.items():
                yield shortened(f"{path}.{name}.requires_grad"), each

    def _parts(self, kind: type) -> list[Any]:
        return [cell for _, cell in self._step.cells_and_names() if isinstance(cell, kind)]


def changed(before: Values, now: Values) -> Values:
    """Return the values that both have, and that differ now."""
    return {
        name: now[name] for name in now if name in before and repr(before[name]) != repr(now[name])
    }


def is_rate(name: str) -> bool:
    key = name.rpartition(".")[2]
    return key in ("lr", "initial_lr") or key.startswith("learning_rate")


def is_schedule(name: str) -> bool:
    """Tell a list of rates, and what a schedule cell or a torch scheduler holds."""
    *owners, key = name.split(".")
    is_within = any(each == "learning_rate" or each.startswith("_rate_") for each in owners)
    is_torchs = key == "initial_lr" or (len(owners) == 1 and owners[0][:1].isupper())
    return is_within or is_torchs or key == "rates"


def shortened(path: str) -> str:
    """Name a part as the user knows it, without the wrapper that joins the loss to it."""
    path = re.sub(r"^network\._backbone\.", "network.", path)
    return re.sub(r"^network\._loss_fn\.", "loss_fn.", path)


def _plain(value: Any) -> Any:
    """Return a number, or a list or tuple of them, in Python's own types; else None."""
    if isinstance(value, bool | int):
        return value
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    if type(value) in (list, tuple) and 0 < len(value) <= 1000:
        items = type(value)(map(_plain, value))
        return None if None in items else items
    return None


@functools.cache
def _is_a_setting(key: str) -> bool:
    return not (key.startswith("_") or key in _NO_SETTINGS)


def _is_loss(module: torch.nn.Module) -> bool:
    return isinstance(getattr(module, "reduction", None), str)


def _is_function(value: Any) -> bool:
    return isinstance(value, types.FunctionType | functools.partial)
