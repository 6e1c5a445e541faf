"""Update rules over lists of tensors, in place. None reads a value back from the device."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import torch

from labkit.core.parameter import Parameter
from labkit.runtime.torch_internals import (
    foreach_add_,
    foreach_addcmul_,
    foreach_div,
    foreach_mul_,
    foreach_sqrt,
    fused_adamw_,
    fused_sgd_,
)

Tensors = list[torch.Tensor]


@dataclasses.dataclass(slots=True)
class Update:
    """One call of a rule, on parameters that share their settings."""

    weights: Tensors
    # Laid out like their weights, which torch's fused kernels assume. Never written to.
    gradients: Tensors
    positions: list[int]  # Among the optimizer's parameters.
    rate: torch.Tensor  # float32, on the weights' device, as is `skip`.
    skip: torch.Tensor | None  # Where it is 1, a rule changes nothing.
    # For rules that decay by themselves; the others find the decay in `gradients`.
    weight_decay: float | torch.Tensor = 0.0
    is_decayed: bool = False

    def state(self, of_all: Sequence[Parameter]) -> Tensors:
        """Pick these parameters' share of a state, which may be empty if it is unused."""
        return [of_all[position]._leaf for position in self.positions] if of_all else []


def momentum(update: Update, velocities: Tensors, mu: float, nesterov: bool) -> None:
    """m ← μm + g; w ← w − rate·m, or with Nesterov w ← w − rate·(g + μm)."""
    weights, gradients = update.weights, update.gradients
    if weights[0].is_cpu and not mu and update.skip is None:  # Here the fused kernel is slower.
        foreach_addcmul_(weights, gradients, [update.rate] * len(weights), value=-1)
        return
    fused_sgd_(
        weights,
        gradients,
        velocities if mu else [],
        weight_decay=0.0,
        momentum=mu,
        lr=update.rate,
        dampening=0.0,
        nesterov=nesterov,
        maximize=False,
        is_first_step=False,
        found_inf=update.skip,
    )


def adam(
    update: Update,
    means: Tensors,
    squares: Tensors,
    peak_squares: Tensors,
    betas: tuple[float, float],
    eps: float,
    nesterov: bool = False,
    step: torch.Tensor | None = None,
) -> None:
    """Move m and v; w ← w − rate·(m/(√v + eps) + λw). Nesterov uses β1·m + (1 − β1)·g for m.

    With `peak_squares`, the largest v so far stands for v (AMSGrad).

    Bias correction is the caller's, in the rate. That is where MindSpore's Adam differs from
    torch's, whose kernel is therefore given a step so late that its own correction is 1. Given the
    real `step`, a float32 counted from 1, it corrects m and v itself.
    """
    decay = update.weight_decay if update.is_decayed else 0.0
    if isinstance(decay, torch.Tensor):  # The kernel takes only a number.
        share = (
            update.rate * decay if update.skip is None else update.rate * decay * (1 - update.skip)
        )
        foreach_mul_(update.weights, 1 - share)
        decay = 0.0
    fused_adamw_(
        update.weights,
        update.gradients,
        means,
        squares,
        peak_squares,
        [constants(update.rate.device, 1e18)[0] if step is None else step] * len(means),
        lr=update.rate * betas[0] if nesterov else update.rate,
        beta1=betas[0],
        beta2=betas[1],
        weight_decay=decay,
        eps=eps,
        amsgrad=bool(peak_squares),
        maximize=False,
        found_inf=update.skip,
    )
    if nesterov:
        scales = list(foreach_sqrt(peak_squares or squares))
        foreach_add_(scales, eps)
        _descend(update, foreach_div(update.gradients, scales), update.rate * (1 - betas[0]))


def lamb(
    update: Update,
    means: Tensors,
    squares: Tensors,
    betas: tuple[float, float],
    eps: float,
    step: torch.Tensor,
) -> None:
    """Adam's step, rescaled for each tensor to the size of its weights. See `Lamb`."""
    corrections = [1 - beta**step for beta in betas]
    with undone_if(update.skip, update.weights, means, squares):
        for w, g, m, v in zip(update.weights, update.gradients, means, squares, strict=True):
            m_hat = m.lerp_(g, 1 - betas[0]) / corrections[0]
            v_hat = v.mul_(betas[1]).addcmul_(g, g, value=1 - betas[1]) / corrections[1]
            size = w.norm()
            pull = w * update.weight_decay
            measure = (v_hat + eps).rsqrt_().mul_(m_hat).add_(pull).norm()
            trust = torch.where((size > 0) & (g.norm() > 0), size / measure, 1.0).clamp(0, 10)
            direction = m_hat.div_(v_hat.sqrt_().add_(eps))
            if update.is_decayed:
                direction.add_(pull)
            w.addcmul_(direction, trust * update.rate, value=-1)


def rmsprop(
    update: Update,
    squares: Tensors,
    means: Tensors,
    velocities: Tensors,
    decay: float,
    mu: float,
    eps: float,
) -> None:
    """Move v; m ← μm + rate·g/√(v + eps); w ← w − m. With `means`, v is centred."""
    with undone_if(update.skip, update.weights, squares, means, velocities):
        for index, (w, g) in enumerate(zip(update.weights, update.gradients, strict=True)):
            variance = squares[index].mul_(decay).addcmul_(g, g, value=1 - decay)
            if means:
                mean = means[index].lerp_(g, 1 - decay)
                variance = variance.addcmul(mean, mean, value=-1).clamp_min_(0)
            step = (variance + eps).rsqrt_().mul_(g)
            w.sub_(velocities[index].mul_(mu).addcmul_(step, update.rate))


def adagrad(update: Update, sums: Tensors, update_slots: bool) -> None:
    """a ← a + g²; w ← w − rate·g/√a. Where a is still 0, so is g, and w stays."""
    with undone_if(update.skip, update.weights, sums):
        for w, g, total in zip(update.weights, update.gradients, sums, strict=True):
            if update_slots:
                total.addcmul_(g, g)
            step = total.clamp_min(torch.finfo(total.dtype).tiny).rsqrt_().mul_(g)
            w.addcmul_(step, update.rate, value=-1)


def adadelta(update: Update, squares: Tensors, moves: Tensors, rho: float, eps: float) -> None:
    """See `Adadelta`."""
    with undone_if(update.skip, update.weights, squares, moves):
        for w, g, a, d in zip(update.weights, update.gradients, squares, moves, strict=True):
            a.mul_(rho).addcmul_(g, g, value=1 - rho)
            step = (d + eps).div_(a + eps).sqrt_().mul_(g)
            d.mul_(rho).addcmul_(step, step, value=1 - rho)
            w.addcmul_(step, update.rate, value=-1)


def adamax(
    update: Update, means: Tensors, peaks: Tensors, betas: tuple[float, float], eps: float
) -> None:
    """See `AdaMax`. Bias correction is the caller's, in the rate."""
    with undone_if(update.skip, update.weights, means, peaks):
        for w, g, m, v in zip(update.weights, update.gradients, means, peaks, strict=True):
            v.mul_(betas[1]).clamp_min_(g.abs())
            w.addcmul_(m.lerp_(g, 1 - betas[0]) / (v + eps), update.rate, value=-1)


def ftrl(
    update: Update, sums: Tensors, linear: Tensors, power: float, l1: float, l2: float
) -> None:
    """See `FTRL`."""
    with undone_if(update.skip, update.weights, sums, linear):
        for w, g, a, z in zip(update.weights, update.gradients, sums, linear, strict=True):
            before = a**power
            after = a.addcmul_(g, g) ** power
            z.add_(g).sub_((after - before) / update.rate * w)
            solved = (z.clamp(-l1, l1) - z) / (after / update.rate + 2 * l2)
            w.copy_(solved.masked_fill_(z.abs() <= l1, 0))


def proximal_adagrad(update: Update, sums: Tensors, l1: float, l2: float) -> None:
    """See `ProximalAdagrad`."""
    with undone_if(update.skip, update.weights, sums):
        for w, g, a in zip(update.weights, update.gradients, sums, strict=True):
            rate = a.addcmul_(g, g).clamp_min(torch.finfo(a.dtype).tiny).rsqrt_().mul_(update.rate)
            w.addcmul_(rate, g, value=-1)
            w.sub_(w.clamp(-l1 * rate, l1 * rate)).div_(1 + l2 * rate)


def rprop(
    update: Update,
    previous: Tensors,
    sizes: Tensors,
    is_first: torch.Tensor,
    factors: tuple[float, float],
    limits: tuple[float, float],
) -> None:
    """See `Rprop`. Where a sign flips, the weight rests for a step."""
    with undone_if(update.skip, update.weights, previous, sizes):
        for w, g, last, size in zip(update.weights, update.gradients, previous, sizes, strict=True):
            trend = g * last
            factor = torch.where(trend < 0, factors[0], torch.where(trend > 0, factors[1], 1.0))
            size.copy_(torch.where(is_first, update.rate, size * factor).clamp_(*limits))
            w.addcmul_(last.copy_(g).masked_fill_(trend < 0, 0).sign(), size, value=-1)


def averaged(
    update: Update,
    averages: Tensors,
    shares: Tensors,
    rates: Tensors,
    step: torch.Tensor,
    settings: tuple[float, float, float],
) -> None:
    """See `ASGD`, whose lambd, alpha and t0 are the `settings`. `step` counts from 1."""
    decay, power, start = settings
    members = zip(update.weights, update.gradients, averages, shares, rates, strict=True)
    with undone_if(update.skip, update.weights, averages, shares, rates):
        for w, g, average, share, stored in members:
            rate = torch.where(step == 1, update.rate, stored)
            w.mul_(1 - decay * rate).addcmul_(g, rate, value=-1)
            average.lerp_(w, share.to(w.dtype))
            stored.copy_(update.rate / (1 + decay * update.rate * step) ** power)
            share.copy_(1 / (step - start).clamp_min(1))


def _descend(update: Update, directions: Sequence[torch.Tensor], rate: torch.Tensor) -> None:
    momentum(dataclasses.replace(update, gradients=list(directions), rate=rate), [], 0.0, False)


@contextmanager
def undone_if(skip: torch.Tensor | None, *lists: Tensors) -> Iterator[None]:
    """Give a rule without a fused kernel the skipping that those have."""
    changed = [] if skip is None else [tensor for tensors in lists for tensor in tensors]
    before = [tensor.clone() for tensor in changed]
    yield
    for tensor, old in zip(changed, before, strict=True):
        assert skip is not None
        tensor.copy_(torch.where(skip.bool(), old, tensor))


@functools.lru_cache(64)
def constants(device: torch.device, *values: float) -> tuple[torch.Tensor, ...]:
    """A kernel would convert a Python number anew in each step, which costs more than its work."""
    return tuple(torch.full((), each, dtype=torch.float32, device=device) for each in values)
