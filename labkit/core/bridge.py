"""Plain torch modules, seen as cells."""

from typing import Any, Self

import torch

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.core.scope import scope
from labkit.core.tensor import unwrap_all, wrap_all
from labkit.runtime import checks
from labkit.runtime.settings import compute_device


def as_cell(module: Any, owner: str, name: str) -> Cell:
    """Return a cell as it is, and a torch module behind a bridge."""
    if isinstance(module, Cell):
        module._require_init()
        return module
    checks.instance(owner, name, module, torch.nn.Module, "a Cell or a torch module")
    cell = TorchCell(module.to(compute_device()))
    cell.update_parameters_name()
    for path, inner in cell.cells_and_names():
        inner._path = path
    return cell


class TorchCell(Cell):
    """A cell that runs a torch module, and shares its parameters, buffers and parts."""

    _module: torch.nn.Module

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        members = vars(self)
        del members["training"]  # Read from the module, like any other attribute of it.
        members.update(
            _module=module,
            _parameters=module._parameters,
            _buffers=module._buffers,
            _modules=module._modules,
        )
        for table in (module._parameters, module._buffers):
            for name, tensor in table.items():
                if tensor is not None:
                    self._params[name] = Parameter._over(table, name, name)
        for name, child in module._modules.items():
            if child is not None:
                self._cells[name] = child if isinstance(child, Cell) else TorchCell(child)
        members.update(self._params | self._cells)

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        # Contiguous, because convolutions leave channels last and torch code calls `view`.
        inputs = [unwrap_all(arg, torch.Tensor.contiguous) for arg in args]
        options = {key: unwrap_all(arg, torch.Tensor.contiguous) for key, arg in kwargs.items()}
        with torch.set_grad_enabled(scope.recording and torch.is_grad_enabled()):
            return wrap_all(self._module(*inputs, **options))

    def set_train(self, mode: bool = True) -> Self:
        self._module.train(checks.boolean("set_train", "mode", mode))
        return self

    train = set_train

    @property
    def _module_that_runs(self) -> torch.nn.Module:
        return self._module

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_module" not in vars(self):  # As while it is unpickled.
            raise AttributeError(name)
        return getattr(self._module, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) or hasattr(Cell, name) or isinstance(value, torch.nn.Module):
            super().__setattr__(name, value)
        else:
            setattr(self._module, name, value)

    def __getitem__(self, key: Any) -> Any:
        """Index a torch container, such as a ModuleList."""
        return self._bridged(self._module[key])  # type: ignore[index]

    def __iter__(self) -> Any:
        return map(self._bridged, self._module)  # type: ignore[call-overload]

    def __len__(self) -> int:
        return len(self._module)  # type: ignore[arg-type]

    def __bool__(self) -> bool:
        return bool(self._module)

    def __repr__(self) -> str:
        return repr(self._module)

    def _bridged(self, item: Any) -> Any:
        if not isinstance(item, torch.nn.Module):
            return item
        known = (cell for cell in self._cells.values() if cell._module_that_runs is item)
        bridge = next(known, None)
        return TorchCell(item) if bridge is None else bridge
