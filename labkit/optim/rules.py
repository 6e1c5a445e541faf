"""Update rules over lists of tensors, in place.

`rate` and `skip` are float32 tensors on the weights' device, so that no rule reads a value back.
Where `skip` is 1, a rule changes nothing. Gradients are laid out like their weights, which
torch's fused kernels assume, and are never written to.
"""

import functools

import torch

Tensors = list[torch.Tensor]


def momentum(
    weights: Tensors,
    gradients: Tensors,
    velocities: Tensors,
    rate: torch.Tensor,
    skip: torch.Tensor | None,
    *,
    mu: float,
    nesterov: bool,
) -> None:
    """m ← μm + g; w ← w − rate·m, or with Nesterov w ← w − rate·(g + μm)."""
    if weights[0].is_cpu and weights[0].element_size() == 2:
        # torch 2.13's CPU kernel leaves most elements of a half-precision tensor unchanged.
        wide = [[each.float() for each in tensors] for tensors in (weights, gradients, velocities)]
        momentum(wide[0], wide[1], wide[2], rate, skip, mu=mu, nesterov=nesterov)
        torch._foreach_copy_(weights + velocities, wide[0] + wide[2])
        return
    torch._fused_sgd_(
        weights,
        gradients,
        velocities if mu else [],
        weight_decay=0.0,
        momentum=mu,
        lr=rate,
        dampening=0.0,
        nesterov=nesterov,
        maximize=False,
        is_first_step=False,
        found_inf=skip,
    )


def adam(
    weights: Tensors,
    gradients: Tensors,
    means: Tensors,
    squares: Tensors,
    peak_squares: Tensors,
    rate: torch.Tensor,
    skip: torch.Tensor | None,
    *,
    beta1: float,
    beta2: float,
    eps: float,
    nesterov: bool,
) -> None:
    """Move m and v; w ← w − rate·m/(√v + eps), with Nesterov using β1·m + (1 − β1)·g for m.

    With `peak_squares`, the largest v so far stands for v (AMSGrad).

    Bias correction is the caller's, in `rate`. That is where MindSpore's Adam differs from
    torch's, whose kernel is therefore given a step so late that its own correction is 1.
    """
    torch._fused_adam_(
        weights,
        gradients,
        means,
        squares,
        peak_squares,
        [_endless_step(rate.device)] * len(weights),
        lr=rate * beta1 if nesterov else rate,
        beta1=beta1,
        beta2=beta2,
        weight_decay=0.0,
        eps=eps,
        amsgrad=bool(peak_squares),
        maximize=False,
        found_inf=skip,
    )
    if nesterov:
        scales = list(torch._foreach_sqrt(peak_squares or squares))
        torch._foreach_add_(scales, eps)
        look_ahead = list(torch._foreach_div(gradients, scales))
        momentum(weights, look_ahead, [], rate * (1 - beta1), skip, mu=0.0, nesterov=False)


@functools.cache
def _endless_step(device: torch.device) -> torch.Tensor:
    return torch.tensor(1e18, device=device)
