"""Update formulas, for optimizers that programs write."""
