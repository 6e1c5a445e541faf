"""The built-in rules.

Each compares a network with itself, by depth or over time, where it can: the sizes of healthy
gradients differ by many powers of ten between networks.
"""

from labkit.diagnostics.rules import (
    dead_units,
    exploding,
    no_gradient,
    non_finite,
    optimizer,
    vanishing,
)

# In the order in which they run, and in which their findings are shown.
BUILT_IN = (
    optimizer.not_zeroed,
    exploding.exploding,
    non_finite.non_finite,
    optimizer.not_updated,
    dead_units.dead_units,
    vanishing.vanishing,
    no_gradient.no_gradient,
)
