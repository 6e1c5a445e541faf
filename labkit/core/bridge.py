"""Plain torch modules, seen as cells."""

import contextlib
from collections.abc import Callable
from typing import Any, Self

import torch
from torch.utils.hooks import RemovableHandle

from labkit.core.cell import Cell, join_path
from labkit.core.parameter import Parameter
from labkit.core.scope import forget_passes, scope
from labkit.core.tensor import Tensor, unwrap_all, wrap_all
from labkit.core.torch_calls import autocast
from labkit.runtime import checks
from labkit.runtime.settings import compute_device
from labkit.runtime.torch_internals import own_buffers, own_modules, own_parameters, share_tables

_TORCH_DICTS = (torch.nn.ModuleDict, torch.nn.ParameterDict)


def as_cell(module: Any, owner: str, name: str) -> Cell:
    """Return a cell as it is, and a torch module behind a bridge."""
    if isinstance(module, Cell):
        module._require_init()
        return module
    checks.instance(owner, name, module, torch.nn.Module, "a Cell or a torch module")
    cell = TorchCell(module.to(compute_device()))
    cell._rename("")
    return cell


class TorchCell(Cell):
    """A cell that runs a torch module. Its parts and attributes are the module's, live."""

    _module: torch.nn.Module
    _is_called_by_torch = False  # Its parent calls the module, and passes this bridge by.

    def __init__(self, module: torch.nn.Module) -> None:
        super().__init__()
        del vars(self)["training"]
        vars(self)["_module"] = module
        share_tables(self, module)

    @property
    def _params(self) -> dict[str, Parameter]:  # type: ignore[override]
        known = vars(self)["_params"]
        params = {}
        for table in (own_parameters(self), own_buffers(self)):
            for name, tensor in table.items():
                if tensor is not None and name in known:
                    params[name] = known[name]
                elif tensor is not None:
                    params[name] = Parameter._over(table, name, join_path(self._path, name))
        return self._renewed("_params", params)

    @property
    def _cells(self) -> dict[str, Cell]:  # type: ignore[override]
        known = vars(self)["_cells"]
        cells = {}
        for name, child in own_modules(self).items():
            if name in known and known[name]._module_that_runs is child:
                cells[name] = known[name]
            elif child is not None:
                cells[name] = child if isinstance(child, Cell) else TorchCell(child)
                is_list = isinstance(self._module, torch.nn.ModuleList | torch.nn.ModuleDict)
                if cells[name] is not child:
                    vars(cells[name])["_is_called_by_torch"] = (
                        self._is_called_by_torch or not is_list
                    )
                cells[name]._rename(join_path(self._path, name))
        return self._renewed("_cells", cells)

    def _renewed(self, name: str, members: dict[str, Any]) -> dict[str, Any]:
        """Keep the older dict if it is still right: a new one would count as a change of state."""
        known = vars(self)[name]
        if list(known) != list(members) or any(known[key] is not members[key] for key in known):
            vars(self)[name] = members
        return vars(self)[name]

    def construct(self, *args: Any, **kwargs: Any) -> Any:
        # Contiguous, because convolutions leave channels last and torch code calls `view`.
        inputs = [unwrap_all(arg, torch.Tensor.contiguous) for arg in args]
        options = {key: unwrap_all(arg, torch.Tensor.contiguous) for key, arg in kwargs.items()}
        if scope.used is not None:
            scope.used.update(map(id, (*self._module.parameters(), *self._module.buffers())))
        with (
            torch.set_grad_enabled(scope.recording and torch.is_grad_enabled()),
            contextlib.nullcontext() if scope.precision is None else autocast(scope.precision),
        ):
            return wrap_all(self._module(*inputs, **options))

    def set_train(self, mode: bool = True) -> Self:
        self._module.train(checks.boolean("set_train", "mode", mode))
        forget_passes()
        return self

    def to_float(self, dst_type: Any) -> Self:
        if self._is_called_by_torch:
            raise NotImplementedError(
                f"{self._label} is part of a torch module, which has one precision as a whole."
            )
        return super().to_float(dst_type)

    @property
    def _module_that_runs(self) -> torch.nn.Module:
        return self._module

    # Hooks go to the module, since its parent may call it without passing this bridge. They
    # follow torch's rules, and are given torch tensors.
    def register_forward_hook(self, *args: Any, **kwargs: Any) -> RemovableHandle:
        return self._module.register_forward_hook(*args, **kwargs)

    def register_forward_pre_hook(self, *args: Any, **kwargs: Any) -> RemovableHandle:
        return self._module.register_forward_pre_hook(*args, **kwargs)

    def register_backward_hook(self, hook_fn: Callable[..., Any]) -> RemovableHandle:
        return self._module.register_full_backward_hook(hook_fn)

    def register_backward_pre_hook(self, hook_fn: Callable[..., Any]) -> RemovableHandle:
        return self._module.register_full_backward_pre_hook(hook_fn)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or "_module" not in vars(self):  # As while it is unpickled.
            raise AttributeError(name)
        if name in ("items", "values") and isinstance(self._module, _TORCH_DICTS):
            return getattr({key: self[key] for key in self._module}, name)
        return self._bridged(getattr(self._module, name))

    def __setattr__(self, name: str, value: Any) -> None:
        if name in ("_path", "_updates_weights", "auto_prefix", "requires_grad"):
            vars(self)[name] = value
        elif isinstance(value, Parameter | TorchCell):
            held = value._leaf if isinstance(value, Parameter) else value._module
            setattr(self._module, name, held)
        elif isinstance(value, Tensor) and name in self._params:
            self._params[name].set_data(value)
        else:
            setattr(self._module, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(self._module, name)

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
        """Return the labkit face of one of the module's parts or tensors."""
        if isinstance(item, torch.Tensor):
            return next((each for each in self._params.values() if each._leaf is item), item)
        if not isinstance(item, torch.nn.Module):
            return item
        known = (cell for cell in self._cells.values() if cell._module_that_runs is item)
        bridge = next(known, None)
        return TorchCell(item) if bridge is None else bridge
