"""The nonlinearities that are not one call of torch's."""

import torch


def fast_gelu(x: torch.Tensor) -> torch.Tensor:
    return x * torch.sigmoid(1.702 * x)


def randomly_leaky(x: torch.Tensor, lower: float, upper: float) -> torch.Tensor:
    return torch.where(x < 0, x * torch.empty_like(x).uniform_(lower, upper), x)
