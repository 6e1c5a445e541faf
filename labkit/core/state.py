"""Trying something on a network, and leaving no trace."""

import contextlib
import copy
from collections.abc import Iterable, Iterator
from typing import Any

import torch

from labkit.core.scope import forget_passes
from labkit.optim.torch_adapter import TorchUpdater
from labkit.runtime.seeds import generators_restored
from labkit.train.data.feeds import generators_of


@contextlib.contextmanager
def restored(
    roots: Iterable[torch.nn.Module], generators: Iterable[torch.Generator] = ()
) -> Iterator[None]:
    """Afterwards, put back these modules' tensors and attributes, and the random generators."""
    with contextlib.ExitStack() as stack:
        stack.callback(forget_passes)
        stack.enter_context(generators_restored())
        for generator in generators:
            stack.callback(generator.set_state, generator.get_state())
        for module in {module for root in roots for module in root.modules()}:
            stack.enter_context(_module_restored(module))
            if isinstance(module, TorchUpdater):
                stack.enter_context(_optimizer_restored(module.optimizer))
        yield


@contextlib.contextmanager
def _module_restored(module: torch.nn.Module) -> Iterator[None]:
    attributes = dict(vars(module))
    tables: list[dict[str, Any]] = [module._parameters, module._buffers]
    held = [
        (table, name, tensor, tensor.detach().to("cpu", copy=True))  # A GPU may have no room.
        for table in tables
        for name, tensor in table.items()
        if tensor is not None
    ]
    try:
        yield
    finally:
        vars(module).clear()
        vars(module).update(attributes)
        for table, name, tensor, values in held:
            table[name] = tensor
            tensor.detach().copy_(values)


@contextlib.contextmanager
def _optimizer_restored(optimizer: torch.optim.Optimizer) -> Iterator[None]:
    state = {weight: copy.deepcopy(entries) for weight, entries in optimizer.state.items()}
    groups = [dict(group) for group in optimizer.param_groups]
    gradients = [(weight, weight.grad) for group in groups for weight in group["params"]]
    try:
        yield
    finally:
        optimizer.state.clear()
        optimizer.state.update(state)
        for group, before in zip(optimizer.param_groups, groups, strict=False):
            group.update(before)
        for weight, gradient in gradients:
            weight.grad = gradient


@contextlib.contextmanager
def loader_restored(data: Any) -> Iterator[None]:
    """A DataLoader may shuffle with a generator of its own, and keep its workers."""
    if not isinstance(data, torch.utils.data.DataLoader):
        yield
        return
    workers, data._iterator = data._iterator, None
    try:
        with restored([], generators_of(data)):
            yield
    finally:
        data._iterator = workers
