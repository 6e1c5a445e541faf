"""Refusing an optimizer that does not fit the network or the step that it was given to."""

import math

from labkit.core.cell import Cell
from labkit.core.gradients import Gradients
from labkit.core.parameter import ParameterTuple
from labkit.optim.updater import Updater, loss_scale_of
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse


def check_that_it_trains(network: Cell, weights: ParameterTuple, gradients: Gradients) -> None:
    own = {id(parameter._leaf) for parameter in network.get_parameters()}
    idle = [w for w, gradient in zip(weights, gradients, strict=True) if gradient is None]
    strangers = [weight.name for weight in idle if id(weight._leaf) not in own]
    if len(strangers) == len(weights):
        raise ValueError(
            "The optimizer holds none of this network's parameters. If you built the network "
            "again, as by running its cell again, build the optimizer again too."
        )
    if len(idle) == len(weights):
        raise ValueError(
            "The loss depends on none of the optimizer's parameters, so nothing would train. "
            "They may all be frozen, or the path be cut by asnumpy(), argmax or stop_gradient."
        )
    held = {id(weight._leaf) for weight in weights}
    left_out = [w.name for w in Cell.trainable_params(network) if id(w._leaf) not in held]
    if strangers and left_out:
        refuse(
            f"The optimizer holds {checks.describe(strangers)}, which the network no longer "
            f"has, and lacks {checks.describe(left_out)}, which would never train. After "
            "replacing a layer, build the optimizer and the Model again. If those are not "
            "meant to train, freeze them."
        )


def check_loss_scale(optimizer: Updater, sens: float) -> None:
    """An optimizer divides by its `loss_scale`, so the step must leave just that much in."""
    divisor = loss_scale_of(optimizer)
    if divisor != 1 and not math.isclose(divisor, sens, rel_tol=1e-6):
        refuse(
            f"The optimizer divides gradients by its loss_scale of {divisor:g}, but the step "
            f"multiplies them by {sens:g}. Leave 'loss_scale' out. Or give the step "
            f"sens={divisor:g}, or the Model a FixedLossScaleManager({divisor:g}, False)."
        )


def check_is_unscaled(optimizer: Updater) -> None:
    if (divisor := loss_scale_of(optimizer)) != 1:
        refuse(
            "The step unscales its gradients, and the optimizer divides them again by its "
            f"loss_scale of {divisor:g}. Leave that out, or give the Model "
            f"loss_scale_manager=FixedLossScaleManager({divisor:g}, False)."
        )
