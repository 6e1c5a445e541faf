"""The methods of `Cell` that both torch and MindSpore 2 have, with small differences."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch.utils.hooks import RemovableHandle

from labkit.core import dialect


def _by_dialect(name: str) -> Any:
    torchs = getattr(torch.nn.Module, name)

    @functools.wraps(torchs)
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return (dialect.current.method(name) or torchs)(self, *args, **kwargs)

    return method


def _with_hook_fn(name: str) -> Any:
    torchs = getattr(torch.nn.Module, name)

    @functools.wraps(torchs)
    def method(
        self: Any, *args: Any, hook_fn: Callable[..., Any] | None = None, **kwargs: Any
    ) -> RemovableHandle:
        return torchs(self, *([] if hook_fn is None else [hook_fn]), *args, **kwargs)

    return method


class SharedMethods:
    """Methods of `Cell`."""

    register_buffer = _by_dialect("register_buffer")
    named_buffers = _by_dialect("named_buffers")
    get_buffer = _by_dialect("get_buffer")
    state_dict = _by_dialect("state_dict")
    load_state_dict = _by_dialect("load_state_dict")
    register_forward_hook = _with_hook_fn("register_forward_hook")
    register_forward_pre_hook = _with_hook_fn("register_forward_pre_hook")

    def get_sub_cell(self: Any, target: str) -> Any:
        """Return the part at an attribute path, such as `"stages.0"`."""
        return functools.reduce(getattr, target.split(".") if target else (), self)


def all_buffers(module: torch.nn.Module) -> list[torch.Tensor]:
    """Return torch's buffers, whatever a cell's own `named_buffers` gives."""
    return [each for _, each in torch.nn.Module.named_buffers(module)]
