"""Hooks on the gradient of a single tensor."""

import collections
from collections.abc import Callable

import torch
from torch.utils.hooks import RemovableHandle

_WAITING = "_labkit_hooks"


def add(data: torch.Tensor, hook: Callable[[torch.Tensor], torch.Tensor | None]) -> RemovableHandle:
    """Hook a tensor. One that is not on record keeps the hook until it is a gradient's input."""
    if data.requires_grad:
        return data.register_hook(hook)
    waiting = vars(data).setdefault(_WAITING, collections.OrderedDict())
    handle = RemovableHandle(waiting)
    waiting[handle.id] = hook
    return handle


def hand_on(data: torch.Tensor, tracked: torch.Tensor) -> None:
    """Give the hooks that a tensor has kept to the one that stands for it in a recorded pass."""
    if tracked.requires_grad:
        for hook in vars(data).get(_WAITING, {}).values():
            tracked.register_hook(hook)
