"""Hooks on every call of a cell, a torch module or an optimizer, none of which is stored on one."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.nn.modules import module as torch_modules
from torch.optim import optimizer as torch_optimizers

from labkit.core.scope import scope
from labkit.diagnostics.layers import LayerMap
from labkit.optim.torch_adapter import TorchUpdater
from labkit.optim.updater import Updater
from labkit.runtime.torch_internals import is_in_a_transform

Module = torch.nn.Module
Args = tuple[Any, ...]


class CallTap:
    """Tells a subclass of the calls that a training pass makes of some modules."""

    _sees_evaluation = False

    def __init__(self, modules: dict[int, Any], has_torch_modules: bool) -> None:
        self._modules = modules  # By id.
        self._has_torch_modules = has_torch_modules
        self._handles: list[torch.utils.hooks.RemovableHandle] = []
        self._hook()

    def _hook(self) -> None:
        scope.call_taps += (self._around_cell,)
        if self._has_torch_modules:
            self._handles += [
                torch_modules.register_module_forward_pre_hook(self._before_module),
                torch_modules.register_module_forward_hook(self._after_module),
            ]

    def remove(self) -> None:
        if taps := scope.call_taps:
            scope.call_taps = tuple(tap for tap in taps if tap != self._around_cell)
        while self._handles:
            self._handles.pop().remove()

    def entered(self, module: Module, args: Args, kwargs: dict[str, Any] | None) -> None:
        """Torch does not show keywords here, so for its modules they are None."""

    def left(self, module: Module, output: Any) -> None:
        pass

    def _around_cell(self, cell: Module, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not ((scope.recording or self._sees_evaluation) and self._wants(cell)):
            return run(*args, **kwargs)
        self.entered(cell, args, kwargs)
        output = run(*args, **kwargs)
        self.left(cell, output)
        return output

    def _before_module(self, module: Module, args: Args) -> None:
        if self._wants(module):
            self.entered(module, args, None)

    def _after_module(self, module: Module, args: Args, output: Any) -> None:
        if self._wants(module):
            self.left(module, output)

    def _wants(self, module: Module) -> bool:
        """Evaluation and export are no part of training."""
        return (
            id(module) in self._modules
            and (torch.is_grad_enabled() or self._sees_evaluation)
            and not (torch.compiler.is_compiling() or torch.jit.is_tracing())  # type: ignore[attr-defined]
            and not is_in_a_transform()
        )


class NestingTap(CallTap):
    """Also knows which modules are running, the outermost first."""

    def __init__(self, layers: LayerMap) -> None:
        super().__init__(layers.modules, layers.has_torch_modules)
        self._layers, self._open = layers, list[Module]()

    def entered(self, module: Module, args: Args, kwargs: dict[str, Any] | None) -> None:
        self._open.append(module)

    def left(self, module: Module, output: Any) -> None:
        if module in self._open:
            del self._open[len(self._open) - 1 - self._open[::-1].index(module) :]


class UpdateTap:
    """Shows each update's gradients, as the optimizer is given them, just before it is made.

    `before` gets the weights and their gradients, as tensors of either kind, and what the gradients
    are still multiplied by. Neither it nor `after` hears of an update that is skipped.
    """

    def __init__(
        self,
        optimizers: Sequence[Updater],
        before: Callable[[Sequence[Any], Sequence[Any], float], None],
        after: Callable[[Updater], None],
        is_skipped: Callable[[Any], bool] = bool,
    ) -> None:
        self._before, self._after, self._is_skipped = before, after, is_skipped
        self._optimizers = {
            id(each.optimizer if isinstance(each, TorchUpdater) else each): each
            for each in optimizers
        }
        self._handles = []
        scope.update_taps += (self._around_update,)
        if any(isinstance(each, TorchUpdater) for each in optimizers):
            self._handles = [
                torch_optimizers.register_optimizer_step_pre_hook(self._before_step),
                torch_optimizers.register_optimizer_step_post_hook(self._after_step),
            ]

    def remove(self) -> None:
        scope.update_taps = tuple(tap for tap in scope.update_taps if tap != self._around_update)
        while self._handles:
            self._handles.pop().remove()

    def _around_update(self, cell: Any, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if id(cell) not in self._optimizers:
            return run(*args, **kwargs)
        gradients: Any
        gradients, skip = (*args, *kwargs.values(), None, None)[:2]
        weights = cell.parameters
        is_usual = isinstance(gradients, tuple | list) and len(gradients) == len(weights)
        if not is_usual or (skip is not None and cell._takes_skip and self._is_skipped(skip)):
            return run(*args, **kwargs)
        self._before(weights, gradients, cell.loss_scale)
        result = run(*args, **kwargs)
        self._after(cell)
        return result

    def _before_step(self, optimizer: Any, args: Args, kwargs: dict[str, Any]) -> Any:
        if not self._updates(optimizer):
            return None
        return just_before_update(lambda: self._show(optimizer), args, kwargs)

    def _show(self, optimizer: Any) -> None:
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        scale = getattr(optimizer, "grad_scale", None)  # A fused one unscales by itself.
        self._before(weights, [w.grad for w in weights], 1.0 if scale is None else float(scale))

    def _after_step(self, optimizer: Any, args: Args, kwargs: dict[str, Any]) -> None:
        if self._updates(optimizer):
            self._after(self._optimizers[id(optimizer)])

    def _updates(self, optimizer: Any) -> bool:
        return id(optimizer) in self._optimizers and not getattr(optimizer, "found_inf", False)


def just_before_update(action: Callable[[], None], args: Args, kwargs: dict[str, Any]) -> Any:
    """For a hook before a torch optimizer's step, to return. A closure comes before the action.

    Only after that are there gradients, and it may also set the rate.
    """
    closure = args[1] if len(args) > 1 else kwargs.get("closure")
    if closure is None:
        return action()

    def closure_then_action() -> Any:
        loss = closure()
        action()
        return loss

    return args[:1], kwargs | {"closure": closure_then_action}
