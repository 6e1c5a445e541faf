"""The formulas of the update operators. Each maps (weight, state..., gradient) to new values.

The optimizers have rules of their own, which work in place on whole lists.
"""

import torch
from torch import Tensor

Number = Tensor | float
Values = tuple[Tensor, ...]


def momentum(w: Tensor, accum: Tensor, g: Tensor, lr: Number, mu: Number, nesterov: bool) -> Values:
    accum = mu * accum + g
    return w - lr * (g + mu * accum if nesterov else accum), accum


def moments(m: Tensor, v: Tensor, g: Tensor, beta1: Number, beta2: Number) -> Values:
    return m + (1 - beta1) * (g - m), v + (1 - beta2) * (g * g - v)


def adam(
    w: Tensor,
    m: Tensor,
    v: Tensor,
    g: Tensor,
    powers: tuple[Tensor, Tensor],
    lr: Tensor,
    betas: tuple[Tensor, Tensor],
    epsilon: Tensor,
    nesterov: bool,
) -> Values:
    m, v = moments(m, v, g, *betas)
    direction = m.lerp(g, 1 - betas[0].to(m.dtype)) if nesterov else m
    return w - corrected(lr, *powers) * direction / (v.sqrt() + epsilon), m, v


def corrected(lr: Tensor, beta1_power: Tensor, beta2_power: Tensor) -> Tensor:
    return lr * (1 - beta2_power).sqrt() / (1 - beta1_power)


def adagrad(
    w: Tensor, accum: Tensor, g: Tensor, lr: Number, epsilon: float, accumulates: bool
) -> Values:
    accum = accum + g * g if accumulates else accum
    return w - lr * g / (accum.sqrt() + epsilon), accum


def adadelta(
    w: Tensor, accum: Tensor, steps: Tensor, g: Tensor, lr: Number, rho: Number, epsilon: Number
) -> Values:
    accum = rho * accum + (1 - rho) * g * g
    step = g * ((steps + epsilon) / (accum + epsilon)).sqrt()
    return w - lr * step, accum, rho * steps + (1 - rho) * step * step


def rms_prop(
    w: Tensor,
    square: Tensor,
    moment: Tensor,
    g: Tensor,
    lr: Number,
    decay: Number,
    mu: Number,
    epsilon: Number,
) -> Values:
    square = decay * square + (1 - decay) * g * g
    moment = mu * moment + lr * g / (square + epsilon).sqrt()
    return w - moment, square, moment


def proximal(w: Tensor, g: Tensor, lr: Tensor, l1: Number, l2: Number) -> Values:
    return (shrunk(w - lr * g, lr * l1) / (1 + lr * l2),)


def proximal_adagrad(
    w: Tensor, accum: Tensor, g: Tensor, lr: Number, l1: Number, l2: Number
) -> Values:
    accum = accum + g * g
    return *proximal(w, g, lr * accum.rsqrt(), l1, l2), accum


def ftrl(
    w: Tensor,
    accum: Tensor,
    linear: Tensor,
    g: Tensor,
    lr: Number,
    l1: Number,
    l2: Number,
    power: Number,
    shrinkage: float = 0,
) -> Values:
    before, accum = accum**-power, accum + g * g
    after = accum**-power
    linear = linear + g + 2 * shrinkage * w - (after - before) / lr * w
    return (
        torch.where(linear.abs() > l1, -shrunk(linear, l1) / (after / lr + 2 * l2), 0),
        accum,
        linear,
    )


def shrunk(x: Tensor, amount: Number) -> Tensor:
    return x.sign() * (x.abs() - amount).clamp_min(0)
