"""The plain values that steer a step, and that a user or a callback may change as it trains."""

import gc
import numbers
import warnings
import zlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.optim.optimizer import Optimizer
from labkit.optim.rates import RateTable, as_written
from labkit.optim.torch_adapter import TorchUpdater
from labkit.train.loss_cells import WithLossCell

Values = dict[str, Any]

# Modes, and what follows from the device or the number of ranks.
_NO_SETTINGS = frozenset(
    {"training", "auto_prefix", "requires_grad", "gpu_target"}
    | {"degree", "mean", "reducer_flag", "is_distributed"}
)


class Hyperparameters:
    """Rates, momentum, which weights are frozen, and the numbers that cells and schedulers hold."""

    def __init__(self, step: Cell) -> None:
        self._step = step
        self._schedulers: dict[str, LRScheduler] = {}
        self._outermost: list[LRScheduler] = []

    def read(self) -> Values:
        values: Values = {}
        for prefix, table in self._tables():
            is_scheduler = prefix[:-1] in self._schedulers
            for key, value in table.items():
                is_setting = is_scheduler or not (key.startswith("_") or key in _NO_SETTINGS)
                if is_setting and (plain := _plain(value)) is not None:
                    values[prefix + key] = plain
        values |= {name: as_written(each) for name, each in self._constants()}
        values |= {name: each.requires_grad for name, each in self._weights()}
        for path, cell in self._step.cells_and_names():
            if isinstance(cell, RateTable):  # It can be compared, but not written.
                digest = zlib.crc32(cell.learning_rate.asnumpy().tobytes())
                values[f"{path}.rates"] = f"a list of {len(cell.learning_rate)} (CRC {digest:08x})"
        return values

    def write(self, values: Values) -> None:
        for name, constant in self._constants():
            if name in values:
                constant.set_data(values[name])
        for name, weight in self._weights():
            if name in values:
                weight.requires_grad = values[name]
        by_prefix: dict[str, Values] = {}
        constants = dict(self._constants())
        for name, value in values.items():
            prefix, dot, key = name.rpartition(".")
            if name in constants or key in _NO_SETTINGS or isinstance(value, str):
                continue
            by_prefix.setdefault(prefix + dot, {})[key] = value
        for prefix, table in self._tables():
            table.update(by_prefix.get(prefix, ()))

    def find_schedulers(self) -> None:
        """Model is never given a torch scheduler, and an optimizer does not know its own."""
        optimizers = [each.optimizer for each in self._parts(TorchUpdater)]
        found = [
            each
            for each in (gc.get_objects() if optimizers else ())
            if issubclass(type(each), LRScheduler) and vars(each).get("optimizer") in optimizers
        ]
        inner = {id(part) for each in found for part in _parts_of(each)}
        self._outermost = [each for each in found if id(each) not in inner]
        self._outermost.sort(key=lambda each: optimizers.index(each.optimizer))
        self._schedulers, waiting = {}, list(self._outermost)
        for each in waiting:
            kind = type(each).__name__
            count = sum(type(other).__name__ == kind for other in self._schedulers.values())
            self._schedulers[f"{kind} {count + 1}" if count else kind] = each
            waiting += _parts_of(each)

    def is_of_a_scheduler(self, name: str) -> bool:
        return name.rpartition(".")[0] in self._schedulers or name.endswith("].initial_lr")

    def is_scheduled(self, name: str) -> bool:
        """Tell what a torch scheduler that goes by the count of its steps holds, or sets."""
        is_counted = any(not isinstance(each, ReduceLROnPlateau) for each in self._outermost)
        return is_counted and (self.is_of_a_scheduler(name) or name.endswith("].lr"))

    def step_schedulers_to(self, values: Values) -> None:
        """Bring schedulers that are set up anew as far as the ones in `values` had come."""
        for name, each in self._schedulers.items():
            if each in self._outermost and not isinstance(each, ReduceLROnPlateau):
                with warnings.catch_warnings(action="ignore"):  # That no update came between.
                    for _ in range(values.get(f"{name}.last_epoch", 0) - each.last_epoch):
                        each.step()

    def _tables(self) -> Iterator[tuple[str, dict[str, Any]]]:
        for path, module in torch.nn.Module.named_modules(self._step._module_that_runs):
            if path != "network" or not isinstance(module, WithLossCell):
                yield shortened(f"{path}.") if path else "step.", vars(module)
            if isinstance(module, TorchUpdater):
                for number, group in enumerate(module.optimizer.param_groups):
                    yield f"{path}.param_groups[{number}].", group
        for name, scheduler in self._schedulers.items():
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
    return path.replace("network._backbone.", "network.", 1).replace(
        "network._loss_fn.", "loss_fn.", 1
    )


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


def _parts_of(scheduler: LRScheduler) -> list[LRScheduler]:
    lists = (each for each in vars(scheduler).values() if isinstance(each, list | tuple))
    return [part for each in lists for part in each if isinstance(part, LRScheduler)]
