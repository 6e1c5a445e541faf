"""The built-in rules.

Each compares a network with itself, by depth or over time, where it can: the sizes of healthy
gradients differ by many powers of ten between networks.
"""

from labkit.diagnostics.rules import (
    data,
    dead_units,
    exploding,
    learning,
    losses,
    network,
    no_gradient,
    non_finite,
    optimizer,
    rates,
    regularisation,
    spikes,
    vanishing,
)

# In the order in which they run, and in which their findings are shown: the certain ones first.
BUILT_IN = (
    optimizer.cleared_too_early,
    optimizer.not_zeroed,
    losses.output_mismatch,
    losses.broadcast_loss,
    network.unregistered,
    network.batch_mixing,
    network.wrong_mode,
    data.repeated_batch,
    data.unshuffled,
    data.input_scale,
    data.validation_leak,
    rates.rate_collapsed,
    network.symmetric_init,
    regularisation.always_clipped,
    exploding.exploding,
    dead_units.dead_units,
    regularisation.decay_too_high,
    spikes.loss_spike,
    rates.rate_too_high,
    non_finite.non_finite,
    optimizer.not_updated,
    vanishing.vanishing,
    no_gradient.no_gradient,
    rates.rate_too_low,
    learning.no_signal,
    learning.one_class,
    learning.overfitting,
)
