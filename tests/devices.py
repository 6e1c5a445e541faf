"""For tests whose expected values torch computes on the host, whatever device labkit uses."""

import torch
from torch.utils._pytree import tree_map_only

from labkit.runtime.settings import compute_device


def on_device(nest):
    return tree_map_only(torch.Tensor, lambda each: each.to(compute_device()), nest)


def called(module, *inputs):
    """Call a module with tensors from the host, and bring its outputs there."""
    device = next(
        torch.nn.Module.parameters(module), torch.empty(0, device=compute_device())
    ).device
    outputs = module(*tree_map_only(torch.Tensor, lambda each: each.to(device), inputs))
    return tree_map_only(torch.Tensor, torch.Tensor.cpu, outputs)
